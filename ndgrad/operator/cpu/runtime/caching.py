"""Compiled kernels on disk. A cache that is damaged or full only costs a compile."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from ndgrad.core.disk import replacing

_IMPORT = re.compile(r"^from (ndgrad\S*) import (.*)", re.MULTILINE)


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


@functools.cache
def _source(module: str) -> bytes:
    path = getattr(sys.modules.get(module), "__file__", None)
    return Path(path).read_bytes() if path else b""


def source_checksum(*modules: str) -> int:
    """That of some modules, of those that they import, and so on within the CPU tier."""
    found, pending = set(modules), list(modules)
    while pending:
        for package, names in _IMPORT.findall(_source(pending.pop()).decode()):
            for module in {package, *(f"{package}.{name}" for name in names.split(", "))} - found:
                found.add(module)
                pending += [module] * (".cpu." in module)
    return zlib.crc32(b"".join(map(_source, sorted(found))))


def files_of(function: Callable[..., object]) -> _Files | None:
    """Where to keep what a function compiles without Numba. None if no folder is writable."""
    try:
        return KernelCache(function, function.__module__)._cache_file
    except RuntimeError:
        return None


class KernelCache(caching.FunctionCache):
    """That of one function, into which the code of `module` is compiled."""

    def __init__(self, function: Callable[..., object], module: str) -> None:
        super().__init__(function)
        stem = os.path.join(self.cache_path, self._impl.filename_base)
        self._cache_file = _Files(stem, source_checksum(module, function.__module__))

    def _index_key(self, signature: object, codegen: Any) -> object:
        return signature, codegen.magic_tuple()  # without closures, which `named_after` covers

    def save_overload(self, signature: object, compiled: object) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
