"""Reading and writing record files, in order or by key."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Hashable
from typing import Self

from ndgrad.core.disk import Path, accessing, as_path
from ndgrad.core.errors import MissingKeyError, MXNetError, naming, warn
from ndgrad.operator.arguments import one_of
from ndgrad.recordio.framing import RecordFile, framed, index_line, read_index

Content = bytes | bytearray | memoryview


class _Log:
    """A new file that holds whole entries after each write, even if the program then dies."""

    def __init__(self, caller: str, path: str) -> None:
        self._caller, self._path, self._process, self.size = caller, path, os.getpid(), 0
        with accessing(caller, path):
            self._stream = open(path, "wb", buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._stream.close)

    def append(self, entry: bytes) -> None:
        if self._process != os.getpid():
            raise MXNetError(f"{self._caller}: only the process that opened {self._path} may write")
        with accessing(self._caller, self._path):
            try:
                rest = memoryview(entry)
                while rest:
                    rest = rest[self._stream.write(rest) :]
            except BaseException:
                self._stream.truncate(self.size)
                self._stream.seek(self.size)
                raise
        self.size += len(entry)

    def __reduce__(self) -> str:
        raise MXNetError(f"{self._caller}: {self._path} is being written, so it cannot be pickled")


class MXRecordIO:
    """A file of records, each a string of bytes, which is read or written in order.

    It may be used in a `with` block, and a reader may be forked or pickled. The file holds whole
    records after every write, even if the program is then killed.

    Args:
        uri: The file's path.
        flag: "r" to read it, or "w" to empty it and write.
    """

    def __init__(self, uri: Path, flag: str) -> None:
        self._name = type(self).__name__
        with naming(self._name):
            one_of(flag, ("r", "w"), "flag")
        self.uri, self.flag, self.writable = as_path(self._name, uri), flag, flag == "w"
        self._file: RecordFile | _Log | None = None
        self.open()

    @property
    def is_open(self) -> bool:
        """Whether it has not been closed."""
        return self._file is not None

    def open(self) -> None:
        """Open the file at its start. A writer empties it."""
        self._file = (_Log if self.writable else RecordFile)(self._name, self.uri)
        self._position = 0

    def close(self) -> None:
        """Close the file."""
        if self._file is not None:
            self._file.close()
        self._file = None

    def reset(self) -> None:
        """Close the file, and open it again."""
        self.close()
        self.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _reader(self) -> RecordFile:
        if not isinstance(self._file, RecordFile):
            raise MXNetError(f"{self._name}: {self.uri} is not open for reading")
        return self._file

    def _writer(self) -> _Log:
        if not isinstance(self._file, _Log):
            raise MXNetError(f"{self._name}: {self.uri} is not open for writing")
        return self._file

    def write(self, buf: Content) -> None:
        """Add a record at the end of the file.

        Args:
            buf: Its bytes, fewer than 512 MiB.
        """
        with naming(self._name):
            self._writer().append(framed(bytes(memoryview(buf))))

    def read(self) -> bytes | None:
        """Give the next record's bytes, or None at the end. A damaged record is an error."""
        if self._position >= self._reader().size:
            return None
        content, self._position = self._reader().read(self._position)
        return content


class MXIndexedRecordIO(MXRecordIO):
    """A file of records with an index, so that any record can be read by its key.

    The list `keys` has the keys in the index's order, and the dict `idx` has their positions.

    Args:
        idx_path: The path of the index: a text file with a key, a tab and a position on each line.
        uri: The path of the record file.
        flag: "r" to read them, or "w" to empty them and write.
        key_type: Makes a key from its text; usually `int` or `str`.
    """

    def __init__(
        self, idx_path: Path, uri: Path, flag: str, key_type: Callable[..., Hashable] = int
    ) -> None:
        self.idx_path, self.key_type = as_path(type(self).__name__, idx_path), key_type
        self._index: _Log | None = None
        super().__init__(uri, flag)

    def open(self) -> None:
        entries = [] if self.writable else read_index(self._name, self.idx_path, self.key_type)
        self.idx, self.keys = dict(entries), [key for key, _ in entries]
        if repeats := len(self.keys) - len(self.idx):
            warn(
                f"{self._name}: {self.idx_path} repeats {repeats} keys; each gives its last record"
            )
        self._index = _Log(self._name, self.idx_path) if self.writable else None
        super().open()

    def close(self) -> None:
        super().close()
        if self._index is not None:
            self._index.close()
        self._index = None

    def _position_of(self, key: Hashable) -> int:
        if key not in self.idx:
            raise MissingKeyError(f"{self._name}: {self.idx_path} has no key {key!r}")
        return self.idx[key]

    def seek(self, idx: Hashable) -> None:
        """Choose the record that `read` gives next.

        Args:
            idx: Its key.
        """
        self._reader()
        self._position = self._position_of(idx)

    def tell(self) -> int:
        """The position of the next record, in bytes."""
        return self._writer().size if self.writable else self._position

    def read_idx(self, idx: Hashable) -> bytes:
        """Give the bytes of one record. Several threads may call this at once.

        Args:
            idx: Its key.
        """
        content, self._position = self._reader().read(self._position_of(idx))
        return content

    def write_idx(self, idx: Hashable, buf: Content) -> None:
        """Add a record at the end of the file, and its key to the index.

        Args:
            idx: The key.
            buf: The record's bytes, fewer than 512 MiB.
        """
        with naming(self._name):
            key, position = self.key_type(idx), self._writer().size
            line = index_line(key, position)
        self.write(buf)
        assert self._index is not None
        self._index.append(line)
        self.idx[key] = position
        self.keys.append(key)
