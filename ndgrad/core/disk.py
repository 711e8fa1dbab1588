"""Opening and replacing files, with errors that name them."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from ndgrad.core.errors import FileError, InvalidTypeError, MissingFileError

Path: TypeAlias = str | os.PathLike[str]


def as_path(caller: str, path: Path) -> str:
    if not isinstance(path, (str, os.PathLike)):
        raise InvalidTypeError(f"{caller}: the file name must be a path, not {type(path).__name__}")
    return os.fspath(path)


@contextlib.contextmanager
def accessing(caller: str, path: Path) -> Iterator[str]:
    """Give the path as a string, and turn the system's errors into ones that name it."""
    name = as_path(caller, path)
    try:
        yield name
    except FileError:
        raise
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        problem = kind(f"{caller}: {name}: {error.strerror or error}")
        problem.errno = error.errno
        raise problem from error


@contextlib.contextmanager
def replacing(caller: str, path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is whole and on the disk."""
    with accessing(caller, path) as name:
        target = os.path.realpath(name)  # through a link, not over it
        if os.path.exists(target) and not os.path.isfile(target):
            raise FileError(f"{caller}: {name} exists and is not a regular file")
        draft = os.path.join(os.path.dirname(target), f".ndgrad-{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb") as stream:
                if os.path.exists(target):
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, target)
        except BaseException:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)
            raise
