"""The launches of `pooling.cu`."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cuda.launch import ELEMENTS, kernel
from ndgrad.operator.spatial.windows import Windows
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_MOST_ALONE = 256  # entries of a lone window that one thread takes; CuPy's reductions share more


@functools.lru_cache(256)
def _geometry(windows: Windows, inner: int) -> Any:
    """The kernels' `Windows`; None if positions may not fit in its ints."""
    extent, size, stride, _, before, count = windows
    reach = max(count) * max(stride) + max(size) + max(extent) + max(before)
    if max(math.prod(extent), math.prod(count), reach, inner) >= 1 << 31:
        return None
    return np.array([*extent, *size, *stride, *before, *count, inner], np.int32)


def _suits(source: Buffer, windows: Windows) -> bool:
    fits = _geometry(windows, source.shape[4]) is not None
    return fits and source.dtype in ELEMENTS and 0 not in (*windows.extent, *windows.count)


def _is_global(windows: Windows) -> bool:
    return math.prod(windows.count) == 1 and math.prod(windows.extent) > _MOST_ALONE


def _volumes(xp: Xp, like: Buffer, sizes: tuple[int, ...], out: Buffer | None = None) -> Buffer:
    return xp.empty((len(like), *sizes, like.shape[4]), like.dtype) if out is None else out


def _launch(
    xp: Xp, name: str, size: int, windows: Windows, source: Buffer, *args: Buffer | None
) -> None:
    geometry = _geometry(windows, source.shape[4])
    kernel(xp, "pooling.cu", name, source.dtype)(size, size, geometry, source, *args)


@tuned
def max_pool(
    xp: Xp, x: Buffer, windows: Windows, locate: bool
) -> tuple[Buffer, Buffer | None] | Declined:
    if not _suits(x, windows) or _is_global(windows):
        return DECLINED
    out = _volumes(xp, x, windows.count)
    places = xp.empty(out.shape, np.int32) if locate else None
    _launch(xp, "max_pool", out.size, windows, x, places, out)
    return out, places


@tuned
def max_pool_gradient(
    xp: Xp, dy: Buffer, places: Buffer, windows: Windows, out: Buffer | None
) -> Buffer | Declined:
    if not _suits(dy, windows):
        return DECLINED
    out = _volumes(xp, dy, windows.extent, out)
    axes = zip(windows.size, windows.stride, windows.count, strict=True)
    if all(size <= stride or count == 1 for size, stride, count in axes):
        out.fill(0)
        _launch(xp, "max_pool_scatter", dy.size, windows, dy, places, out)
    else:
        _launch(xp, "max_pool_gradient", out.size, windows, dy, places, out)
    return out


@tuned
def sum_pool(xp: Xp, x: Buffer, windows: Windows, divisors: Buffer) -> Buffer | Declined:
    if not _suits(x, windows) or _is_global(windows):
        return DECLINED
    out = _volumes(xp, x, windows.count)
    _launch(xp, "sum_pool", out.size, windows, x, divisors, out)
    return out


@tuned
def sum_pool_gradient(
    xp: Xp, dy: Buffer, windows: Windows, divisors: Buffer, out: Buffer | None
) -> Buffer | Declined:
    if not _suits(dy, windows):
        return DECLINED
    out = _volumes(xp, dy, windows.extent, out)
    _launch(xp, "sum_pool_gradient", out.size, windows, dy, divisors, out)
    return out
