"""Opening and replacing files, with errors that name them."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from ndgrad.core.errors import FileError, InvalidTypeError, MissingFileError

Path: TypeAlias = str | os.PathLike[str]

_DRAFT = re.compile(r"\.ndgrad-[0-9a-f]{16}\.tmp")
_NAMES_PER_SAVE = 1000  # that a save may list, on average, in looking for abandoned drafts
_saves_until_sweep: dict[str, int] = {}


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
def replacing(caller: str, path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """A new file that replaces `path` only once it is whole and, if `durable`, on the disk."""
    with accessing(caller, path) as name:
        target = os.path.realpath(name)  # through a link, not over it
        if os.path.exists(target) and not os.path.isfile(target):
            raise FileError(f"{caller}: {name} exists and is not a regular file")
        folder = os.path.dirname(target)
        _remove_abandoned_drafts(folder)
        with _draft(folder) as draft:
            with open(draft, "r+b") as stream:
                if os.path.exists(target):
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                if durable:
                    os.fsync(stream.fileno())
            os.replace(draft, target)
        if durable:
            sync_folder(folder)


def sync_folder(folder: str) -> None:
    """Make a folder's new names survive a power cut, where the system can."""
    with contextlib.suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _lock(file: BinaryIO) -> None:
    """Hold a file until it is closed or this process dies; raise if another holds it."""
    if sys.platform != "win32":  # which does not let an open file be removed anyway
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def _draft(folder: str) -> Iterator[str]:
    """The path of a new, empty file that is locked while the block runs and gone after it."""
    while True:
        path = os.path.join(folder, f".ndgrad-{os.urandom(8).hex()}.tmp")
        with open(path, "xb") as holder:
            try:
                _lock(holder)
            except BlockingIOError:  # another save took it for abandoned
                continue
            except OSError:  # without locks, nobody can take it for abandoned
                pass
            if not os.path.exists(path):
                continue
            if sys.platform == "win32":
                holder.close()  # or it could not be renamed
            try:
                yield path
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
            return


def _remove_abandoned_drafts(folder: str) -> None:
    """Remove what killed saves left: the drafts that no process holds."""
    if waiting := _saves_until_sweep.pop(folder, 0):
        _saves_until_sweep[folder] = waiting - 1
        return
    with contextlib.suppress(OSError):
        names = os.listdir(folder)
        if len(names) >= _NAMES_PER_SAVE:
            _saves_until_sweep[folder] = len(names) // _NAMES_PER_SAVE
        for path in (os.path.join(folder, name) for name in filter(_DRAFT.fullmatch, names)):
            with contextlib.suppress(OSError), open(path, "r+b") as draft:
                _lock(draft)
                if sys.platform == "win32":
                    draft.close()
                os.unlink(path)
