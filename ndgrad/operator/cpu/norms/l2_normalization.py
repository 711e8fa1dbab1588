"""Fused kernels for L2 normalisation. They see arrays and sum squares as those for norms do."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.threads import get_num_threads
from ndgrad.operator.arguments import Axes, around
from ndgrad.operator.cpu.kernels.power_sums import (
    TILE,
    add_columns,
    floor_in_range,
    last_run,
    magnitudes,
    power_sums,
    row_sum,
    spread_slopes,
)
from ndgrad.operator.cpu.runtime.compiling import (
    COMPILED_DTYPES,
    destination,
    helper,
    ordered_kernel,
    row_kernel,
)
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    Vector,
    is_double,
    load,
    prefetch,
    splat,
    sum_lanes,
)
from ndgrad.operator.cpu.vector.streaming import AHEAD, put, spans
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_CACHED = 1 << 20  # entries in a slice up to which one thread normalises it in a single visit


@helper
def _factors(
    x: Buffer, total: float, along: float, eps: float, clamp: bool
) -> tuple[bool, float, float]:
    """Whether a slice's sums of `x * x` and `dy * x` are safe, its inverse length, and its pull."""
    safe = not is_double(x) or (_is_moderate(total) and _is_moderate(abs(along)))
    inverse = 1 / math.sqrt((eps if total < eps else total) if clamp else total + eps)
    return safe, inverse, 0.0 if clamp and total < eps else along * inverse * inverse


@helper
def _is_moderate(total: float) -> bool:
    return total == 0 or 1e-200 < total < 1e200


@helper
def _row_sums(dy: Buffer | None, x: Buffer, begin: int, end: int) -> tuple[float, float]:
    if dy is None:
        return row_sum(x, begin, end, 2), 0.0
    total = along = splat(0.0)
    for at in range(begin, end, LANES):
        prefetch(x, at + AHEAD)
        prefetch(dy, at + AHEAD)
        values = load(x, at, end, 0.0)
        total += magnitudes(x, values, 2)
        along += values * load(dy, at, end, 0.0)
    return sum_lanes(total), sum_lanes(along)


@helper
def _tangent(
    dy: Buffer | None, x: Buffer, at: int, end: int, pull: Vector | float, ahead: int
) -> Vector:
    """Some of `x`; with `dy`, the part of that which is at right angles to `x`."""
    prefetch(x, at + ahead)
    if dy is None:
        return load(x, at, end, 0.0)  # type: ignore[no-any-return]
    prefetch(dy, at + ahead)
    return load(dy, at, end, 0.0) - load(x, at, end, 0.0) * pull  # type: ignore[no-any-return]


@row_kernel
def _rows(start: int, stop: int, dy: Any, x: Any, eps: float, clamp: bool, out: Any) -> bool:
    n = x.shape[1]
    for begin in range(start * n, stop * n, n):
        total, along = _row_sums(dy, x, begin, begin + n)
        safe, inverse, pull = _factors(x, total, along, eps, clamp)
        if not safe:
            return False
        for first, last in spans(out, begin, begin + n):
            for at in range(first, last, LANES):
                put(out, at, last, _tangent(dy, x, at, last, pull, n + AHEAD) * inverse)
    return True


@ordered_kernel
def _columns(
    start: int,
    stop: int,
    dy: Buffer | None,
    x: Buffer,
    eps: float,
    clamp: bool,
    out: Buffer,
    tile: int,
) -> bool:
    (_, length, inner), tiles = x.shape, -(-x.shape[2] // tile)
    for item in range(start, stop):
        outer, left = item // tiles, item % tiles * tile
        corner, width = outer * length * inner + left, min(tile, inner - left)
        inverses, pulls = np.zeros(width), np.zeros(width)
        add_columns(dy, x, corner, length, width, 2, inverses, pulls)
        for i in range(width):
            safe, inverses[i], pulls[i] = _factors(x, inverses[i], pulls[i], eps, clamp)
            if not safe:
                return False
        for row in range(length - 1, -1, -1):  # the rows read last are still in the cache
            begin = corner + row * inner
            for first, last in spans(out, begin, begin + width):
                for at in range(first, last, LANES):
                    pull = load(pulls, at - begin, width, 0.0)
                    values = _tangent(dy, x, at, last, pull, -inner)
                    put(out, at, last, values * load(inverses, at - begin, width, 0.0))
    return True


def _tile_width(outer: int, inner: int) -> int:
    """As wide as may be, since memory serves long runs fastest, but with a tile for each thread."""
    tiles = max(-(-inner // TILE), -(-get_num_threads() // max(1, outer)))
    return max(1, -(-inner // (tiles * LANES))) * LANES


def _by_slices(
    dy: Buffer | None, x: Buffer, axes: Axes, eps: float, clamp: bool, out: Buffer | None
) -> Buffer | Declined:
    """The result, or with `dy` the gradient, if `axes` are adjacent."""
    if x.dtype not in COMPILED_DTYPES or not axes or not floor_in_range(math.sqrt(eps)):
        return DECLINED
    if last_run(axes) != axes[0]:
        return DECLINED
    outer, length, inner = around(x.shape, axes[0], axes[-1])
    shape = (outer, length) if inner == 1 else (outer, length, inner)
    out = destination(out, x)
    arguments = None if dy is None else dy.reshape(shape), x.reshape(shape), eps, clamp
    if inner == 1:
        done = parallel_for(_rows, outer, 3 * x.size, *arguments, out.reshape(shape))
    else:
        tile = _tile_width(outer, inner)
        count = outer * -(-inner // tile)
        done = parallel_for(_columns, count, 3 * x.size, *arguments, out.reshape(shape), tile)
    return out if done else DECLINED


@tuned
def unit(xp: Xp, x: Buffer, axes: Axes, eps: float, clamp: bool) -> Buffer | Declined:
    if axes and (last_run(axes) != axes[0] or math.prod(x.shape[i] for i in axes) > _CACHED):
        sums = power_sums(xp, x, axes, 2, math.sqrt(eps))
        if sums is DECLINED:
            return sums
        squared = np.maximum(sums[1], eps) if clamp else sums[1] + eps
        return spread_slopes(xp, x, 1.0, 1 / np.sqrt(squared), 2, None)
    return _by_slices(None, x, axes, eps, clamp, None)


@tuned
def unit_gradient(
    xp: Xp, dy: Buffer, x: Buffer, axes: Axes, eps: float, clamp: bool, out: Buffer | None
) -> Buffer | Declined:
    return _by_slices(dy, x, axes, eps, clamp, out)
