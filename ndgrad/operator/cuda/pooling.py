"""The launches of `pooling.cu`."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cuda.launch import ELEMENTS, kernel
from ndgrad.operator.cuda.totals import real_totals
from ndgrad.operator.cuda.windows import geometry
from ndgrad.operator.spatial.windows import Windows
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_MOST_ALONE = 256  # entries of a lone window that one thread takes; CuPy's reductions share more


def _suits(source: Buffer, windows: Windows) -> bool:
    return source.dtype in ELEMENTS and geometry(windows, source.shape[4]) is not None


def _is_global(windows: Windows) -> bool:
    return math.prod(windows.count) == 1 and math.prod(windows.extent) > _MOST_ALONE


def _volumes(xp: Xp, like: Buffer, sizes: tuple[int, ...], out: Buffer | None = None) -> Buffer:
    return xp.empty((len(like), *sizes, like.shape[4]), like.dtype) if out is None else out


def _launch(
    xp: Xp, name: str, size: int, windows: Windows, source: Buffer, *args: Buffer | None
) -> None:
    run = kernel(xp, "pooling.cu", name, source.dtype)
    run(size, size, geometry(windows, source.shape[4]), source, *args)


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
    if not _suits(x, windows):
        return DECLINED
    if windows.is_global() and (sums := real_totals(xp, x, (1, 2, 3))) is not DECLINED:
        return (sums / divisors[..., None]).astype(x.dtype, copy=False)  # type: ignore[no-any-return]
    if _is_global(windows):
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
