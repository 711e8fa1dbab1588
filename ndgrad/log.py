"""Loggers with MXNet's line format."""

import logging
from logging import CRITICAL, DEBUG, ERROR, INFO, NOTSET, WARNING

__all__ = ["CRITICAL", "DEBUG", "ERROR", "INFO", "NOTSET", "WARNING", "getLogger", "get_logger"]

_FORMAT = "%(levelname).1s%(asctime)s %(process)d %(pathname)s:%(funcName)s:%(lineno)d] %(message)s"


def get_logger(
    name: str | None = None,
    filename: str | None = None,
    filemode: str | None = None,
    level: int = WARNING,
) -> logging.Logger:
    """The logger `name`, which the first call sends to `filename` or else to standard error.

    `filemode` is "a" by default. Without a name it gives the root logger as it is.
    """
    logger = logging.getLogger(name)
    if name is not None and not any(each.name == __name__ for each in logger.handlers):
        handler = (
            logging.FileHandler(filename, filemode or "a") if filename else logging.StreamHandler()
        )
        handler.name, handler.formatter = __name__, logging.Formatter(_FORMAT, "%m%d %H:%M:%S")
        logger.addHandler(handler)
        logger.setLevel(level)
    return logger


getLogger = get_logger
