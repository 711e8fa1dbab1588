"""How CPU kernels are compiled, and what they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import FLOAT32, FLOAT64

F = TypeVar("F", bound=Callable[..., Any])

COMPILED_DTYPES = (FLOAT32, FLOAT64)  # Numba has no float16


def _compiler(*flags: str, **options: Any) -> Callable[[F], F]:
    # `fastmath=True` would assume that there is no NaN or infinity, so the flags are named.
    settings = {"nogil": True, "error_model": "numpy", "fastmath": set(flags), **options}

    def compile_lazily(function: F) -> F:
        try:
            return cast(F, numba.njit(cache=True, **settings)(function))
        except RuntimeError:  # no folder for the cache is writable
            return cast(F, numba.njit(**settings)(function))

    return compile_lazily


# Sums may be reordered, which lets them vectorise.
kernel = _compiler("reassoc", "contract")
# Arithmetic runs in the order written.
ordered_kernel = _compiler("contract")
# A scalar or row helper for kernels. It is compiled into its callers, in the order written.
helper = _compiler("contract", forceinline=True)


def destination(out: Buffer | None, like: Buffer) -> Buffer:
    """`out`, or a new buffer like `like`."""
    return np.empty(like.shape, like.dtype) if out is None else out
