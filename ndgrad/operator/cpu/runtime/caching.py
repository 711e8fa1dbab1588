"""Compiled kernels on disk. A cache that is damaged or full only costs a compile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import zlib
from pathlib import Path

import numba
from numba.core import caching, serialize

from ndgrad.core.disk import replacing


class _Files:
    """A checked file for each compiled form, in place of Numba's shared index.

    With an index, one bad write breaks every form, and two processes can take the same number.
    """

    def __init__(self, stem: str, sources: int) -> None:
        self._stem = stem
        self._stamp = zlib.crc32(f"{numba.__version__} {sources}".encode())

    def _path(self, key: object) -> str:
        return f"{self._stem}.{hashlib.blake2b(repr(key).encode(), digest_size=8).hexdigest()}.nbc"

    def _checksum(self, data: bytes) -> bytes:
        return zlib.crc32(data, self._stamp).to_bytes(4)

    def load(self, key: object) -> object:
        with contextlib.suppress(OSError):
            content = Path(self._path(key)).read_bytes()
            if content[4:] and content[:4] == self._checksum(content[4:]):
                return pickle.loads(content[4:])
        return None

    def save(self, key: object, compiled: object) -> None:
        data = serialize.dumps(compiled)
        with replacing("the kernel cache", self._path(key), durable=False) as stream:
            stream.write(self._checksum(data) + data)


class KernelCache(caching.FunctionCache):
    """That of one function. `sources` is a checksum of all the code that is compiled into it."""

    def __init__(self, function: object, sources: int) -> None:
        super().__init__(function)
        self._cache_file = _Files(os.path.join(self.cache_path, self._impl.filename_base), sources)

    def save_overload(self, signature: object, compiled: object) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
