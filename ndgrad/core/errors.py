"""The exceptions and warnings that ndgrad raises."""

from __future__ import annotations

import functools
import sys
import warnings
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent.parent / "_")[:-1]
_EXAMPLES = _PACKAGE + "examples"


class MXNetError(RuntimeError):
    """The base class of the errors that ndgrad raises.

    Most are also a `ValueError`, `TypeError`, `IndexError`, `NotImplementedError` or `OSError`, as
    suits the cause. An operator's error is raised by the call itself, and names the operator.
    """


class InvalidValueError(MXNetError, ValueError):
    """An argument has an impossible value or shape, or a file is malformed."""


class InvalidTypeError(MXNetError, TypeError):
    """An argument has the wrong type, dtype or storage type."""


class InvalidIndexError(MXNetError, IndexError):
    """An index is out of range."""


class MissingKeyError(InvalidIndexError, KeyError):
    """A table does not list a key."""

    __str__ = Exception.__str__  # a KeyError would quote its message


class UnsupportedError(MXNetError, NotImplementedError):
    """The request makes sense, but ndgrad does not implement it."""


class FileError(MXNetError, OSError):
    """A file could not be read or written."""

    def __str__(self) -> str:
        return str(self.args[0])


class MissingFileError(FileError, FileNotFoundError):
    """A file, or the folder for a new one, does not exist."""


class StorageFallbackWarning(UserWarning):
    """An operator had no kernel for its sparse inputs, and made them dense.

    It is given once for each operator and line of your code. To forbid such calls, use
    `warnings.simplefilter("error", mx.StorageFallbackWarning)`.
    """


# What a kernel may raise for bad input. A NumPy AxisError is a ValueError first.
_COUNTERPARTS: dict[type[Exception], type[MXNetError]] = {
    ValueError: InvalidValueError,
    OverflowError: InvalidValueError,
    TypeError: InvalidTypeError,
    IndexError: InvalidIndexError,
    NotImplementedError: UnsupportedError,
}
INPUT_ERRORS = tuple(_COUNTERPARTS)


def reworded(error: Exception, message: str) -> MXNetError:
    """An `MXNetError` with this message, of the same built-in kind as `error`."""
    for builtin, counterpart in _COUNTERPARTS.items():
        if isinstance(error, builtin):
            return counterpart(message)
    return MXNetError(message)


class naming:
    """A `with` block that rewords errors of bad input as `MXNetError`s that start with `name`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, INPUT_ERRORS):
            cause = str(error).removeprefix(f"{self.name}: ")
            raise reworded(error, f"{self.name}: {cause}") from error


def call_site() -> tuple[FrameType, int]:
    """The innermost frame outside ndgrad, and the `stacklevel` at which our caller finds it."""
    frame, level = sys._getframe(1), 1
    while frame.f_back is not None:
        path = frame.f_code.co_filename
        # A `cached_property` puts a frame of its own between ours.
        if not path.startswith((_PACKAGE, functools.__file__)) or path.startswith(_EXAMPLES):
            break
        frame, level = frame.f_back, level + 1
    return frame, level


_warned: dict[tuple[str, int, str], tuple[object, list[object]]] = {}


def warn(message: str, category: type[Warning] = UserWarning, topic: str | None = None) -> None:
    """Warn at the user's line, and once for each line and `topic`, which defaults to `message`."""
    frame, level = call_site()
    site = frame.f_code.co_filename, frame.f_lineno, topic or message
    # New filters earn a new warning, so that turning it into an error always takes effect.
    filters, contents = _warned.get(site, (None, None))
    if filters is not warnings.filters or contents != warnings.filters:
        warnings.warn(message, category, stacklevel=level)
        _warned[site] = warnings.filters, list(warnings.filters)
