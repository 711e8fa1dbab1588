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
    """Give a standard logger whose lines start with the level, time, process and source line.

    Only the first call for a name sets it up; later ones give it as it is.

    Args:
        name: The logger's name. None gives the root logger, unchanged.
        filename: The file to write to; by default, standard error.
        filemode: How to open it: "a", the default, to add to it, or "w" to empty it.
        level: The least level that is logged.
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
