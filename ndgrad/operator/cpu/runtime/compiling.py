"""How CPU kernels are compiled, and what they share."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba.core.registry import CPUDispatcher

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer
from ndgrad.core.critical import critical_section
from ndgrad.core.dtypes import FLOAT32, FLOAT64
from ndgrad.operator.cpu.runtime.caching import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

COMPILED_DTYPES = (FLOAT32, FLOAT64)  # Numba has no float16
# Numba's cache on disk watches a kernel's own file, but not those of the helpers compiled into it.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


class _Dispatcher(CPUDispatcher):
    def compile(self, signature: object) -> object:
        with critical_section():
            return super().compile(signature)


def _compiler(*flags: str, **options: Any) -> Callable[[F], F]:
    # `fastmath=True` would assume that there is no NaN or infinity, so the flags are named.
    settings = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": set(flags),
        **options,
    }

    def compile_lazily(function: F) -> F:
        dispatcher = _Dispatcher(function, targetoptions=dict(settings))
        with contextlib.suppress(RuntimeError):  # no folder for the cache is writable
            dispatcher._cache = KernelCache(function, _SOURCES)
        return cast(F, dispatcher)

    return compile_lazily


# Sums may be reordered, which lets them vectorise.
kernel = _compiler("reassoc", "contract")
# Arithmetic runs in the order written.
ordered_kernel = _compiler("contract")
# An `ordered_kernel` that allocates nothing, and so need not count references to arrays. Counting
# them is an atomic operation each time that one is sliced or passed to a helper.
row_kernel = _compiler("contract", _nrt=False)
# A scalar or row helper for kernels. It is compiled into its callers, in the order written.
helper = _compiler("contract", forceinline=True)


def destination(out: Buffer | None, like: Buffer) -> Buffer:
    """`out`, or a new buffer like `like`."""
    return allocator.empty(like.shape, like.dtype) if out is None else out
