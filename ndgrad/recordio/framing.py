"""How records lie in a file. `docs/formats.md` describes the format."""

from __future__ import annotations

import os
import struct
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TypeVar

from ndgrad.core.disk import Path, accessing, as_path
from ndgrad.core.errors import InvalidValueError

Key = TypeVar("Key")

MAX_RECORD = (1 << 29) - 1  # bytes

_MAGIC = struct.pack("<I", 0xCED7230A)
_HEADER = struct.Struct("<4sI")
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_MAX_INDEX_LINE = 1 << 16


def framed(content: bytes) -> bytes:
    """A record as it is stored: cut at each aligned magic number, so that none is in its parts."""
    if len(content) > MAX_RECORD:
        raise ValueError(f"a record may have {MAX_RECORD:,} bytes, not {len(content):,}")
    parts, start, found = [], 0, -1
    while (found := content.find(_MAGIC, found + 1)) >= 0:
        if found % 4 == 0:
            parts.append(content[start:found])
            start = found + 4
    kinds = [_FIRST, *[_MIDDLE] * (len(parts) - 1), _LAST] if parts else [_WHOLE]
    return b"".join(
        piece
        for kind, part in zip(kinds, [*parts, content[start:]], strict=True)
        for piece in (_HEADER.pack(_MAGIC, kind << 29 | len(part)), part, bytes(-len(part) % 4))
    )


class RecordFile:
    """Reads records by position. Threads may share it, and it may be forked or pickled."""

    def __init__(self, caller: str, path: Path) -> None:
        self.caller, self.path = caller, as_path(caller, path)
        self._absolute = os.path.abspath(self.path)
        self._open()

    def _open(self) -> None:
        with accessing(self.caller, self.path):
            self._stream = open(self._absolute, "rb", buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._stream.close)
        self._lock, self._process = threading.Lock(), os.getpid()

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return RecordFile, (self.caller, self._absolute)

    @property
    def size(self) -> int:
        return os.fstat(self._stream.fileno()).st_size

    def place(self, position: int) -> str:
        """What an error about the record at this position starts with."""
        return f"{self.caller}: {self.path}, record at byte {position}"

    def _cut(self, position: int, sign: str) -> InvalidValueError:
        return InvalidValueError(
            f"{self.place(position)}: {sign}, so the file is damaged or was cut short, as happens "
            "when its writer is killed"
        )

    def _bytes(self, start: int, count: int) -> bytes:
        if self._process != os.getpid():  # a forked child shares its parent's file position
            self.close()
            self._open()
        with self._lock:
            self._stream.seek(start)
            return self._stream.read(count)

    def _parts(self, position: int) -> Iterator[tuple[int, int]]:
        """The start and length of each part of a record, once it is known to lie in the file."""
        at, size, expected = position, self.size, (_WHOLE, _FIRST)
        while True:
            if at + _HEADER.size > size:
                raise self._cut(position, f"the file ends at byte {size}")
            magic, word = _HEADER.unpack(self._bytes(at, _HEADER.size))
            kind, length, at = word >> 29, word & MAX_RECORD, at + _HEADER.size
            if magic != _MAGIC or kind not in expected:
                raise InvalidValueError(
                    f"{self.place(position)}: it has no valid header, so the file is damaged, is "
                    "not a record file, or does not go with its index"
                )
            if at + length > size:
                raise self._cut(position, f"it claims {length} bytes, but {size - at} are left")
            yield at, length
            if kind in (_WHOLE, _LAST):
                return
            at, expected = _aligned(at + length), (_MIDDLE, _LAST)

    def read(self, position: int) -> tuple[bytes, int]:
        """The record at this position, and the position of the next."""
        parts = list(self._parts(position))
        return _MAGIC.join([self._bytes(*part) for part in parts]), _aligned(sum(parts[-1]))

    def positions(self) -> list[int]:
        """Where every record starts, found from their headers alone."""
        found, at, size = [], 0, self.size
        while at < size:
            found.append(at)
            *_, last = self._parts(at)
            at = _aligned(sum(last))
        return found


def _aligned(position: int) -> int:
    return position + -position % 4


def read_index(caller: str, path: Path, key_type: Callable[[str], Key]) -> list[tuple[Key, int]]:
    """The keys and positions in an index file."""
    entries: list[tuple[Key, int]] = []
    with (
        accessing(caller, path) as name,
        open(name, encoding="utf-8-sig", errors="surrogateescape") as stream,
    ):
        for number, line in enumerate(iter(lambda: stream.readline(_MAX_INDEX_LINE), ""), 1):
            if not line.strip():
                continue
            try:
                key, position = line.rstrip().rsplit("\t" if "\t" in line.strip() else None, 1)
                if not position.strip().isdecimal():
                    raise ValueError
                entries.append((key_type(key.rstrip()), int(position)))
            except ValueError:
                raise InvalidValueError(
                    f"{caller}: {name}, line {number}: needs a key, a tab and a position, not "
                    f"{line.strip()[:60]!r}"
                ) from None
            # The first digits of one position may be another record's.
            if not line.endswith("\n") and entries[-1][1] in (at for _, at in entries[:-1]):
                raise InvalidValueError(
                    f"{caller}: {name}, line {number}: it has no end and repeats a position, so "
                    "the index was cut short"
                )
    return entries


def index_line(key: object, position: int) -> bytes:
    text = str(key)
    if not text or text != text.rstrip() or "\n" in text or "\r" in text:
        raise ValueError(f"the key {text!r} would not read back from an index")
    return f"{text}\t{position}\n".encode()
