"""Fused kernels for norms and their gradients.

An array is seen as (outer, reduced, inner). Squares are summed in float64 without scaling. That is
always safe for float32; where a float64 sum comes out of the safe range, the portable kernel runs.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.storage import Csr, Storage
from ndgrad.operator.arguments import Axes, around, reduced_shape
from ndgrad.operator.cpu.runtime.compiling import (
    COMPILED_DTYPES,
    destination,
    helper,
    row_kernel,
)
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    Vector,
    is_double,
    load,
    maximum,
    prefetch,
    splat,
    store,
    sum_lanes,
    where,
)
from ndgrad.operator.cpu.vector.streaming import AHEAD, put, spans
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_BLOCK = 1 << 14  # entries in one partial sum, fixed so that threads do not change the result
TILE = 1 << 11  # inner positions handled together
_STREAMS = 4  # read side by side, since memory serves several faster than one
_LONG = 1 << 12  # entries in a row that is cut into so many streams
_TRACE = 1e-305  # added for each non-zero float64, so that only a slice of zeros sums to zero


@helper
def magnitudes(x: Buffer, values: Vector, ord: int) -> Vector:
    """The magnitudes or squares of a vector that was read from `x`."""
    if ord == 1:
        return maximum(values, 0 - values)  # type: ignore[no-any-return]
    if is_double(x):
        return values * values + where(values != 0, splat(_TRACE), splat(0.0))  # type: ignore[no-any-return]
    return values * values  # type: ignore[no-any-return]


@helper
def row_sum(x: Buffer, begin: int, end: int, ord: int) -> Any:
    total = splat(0.0)
    if end - begin >= _LONG:
        part = (end - begin) // (_STREAMS * LANES) * LANES
        for offset in range(begin, begin + part, LANES):
            some = splat(0.0)
            for stream in range(_STREAMS):
                at = offset + stream * part
                prefetch(x, at + AHEAD // _STREAMS)
                some += magnitudes(x, load(x, at, at + LANES, 0.0), ord)
            total += some
        begin += _STREAMS * part
    for at in range(begin, end, LANES):
        prefetch(x, at + AHEAD)
        total += magnitudes(x, load(x, at, end, 0.0), ord)
    return sum_lanes(total)


@helper
def add_columns(
    dy: Buffer | None,
    x: Buffer,
    corner: int,
    height: int,
    width: int,
    ord: int,
    sums: Buffer,
    along: Buffer,
) -> None:
    """Add a tile's powers, by column, to `sums`; with `dy`, add the tile of `dy * x` to `along`."""
    pitch = x.shape[2]
    ahead = _STREAMS * pitch * max(1, AHEAD // (_STREAMS * width))
    for top in range(0, height, _STREAMS):
        for i in range(0, width, LANES):
            powers = products = splat(0.0)
            for row in range(top, min(top + _STREAMS, height)):
                at = corner + row * pitch + i
                prefetch(x, at + ahead)
                values = load(x, at, at - i + width, 0.0)
                powers += magnitudes(x, values, ord)
                if dy is not None:
                    prefetch(dy, at + ahead)
                    products += values * load(dy, at, at - i + width, 0.0)
            store(sums, i, width, load(sums, i, width, 0.0) + powers)
            if dy is not None:
                store(along, i, width, load(along, i, width, 0.0) + products)


@row_kernel
def _sum_rows(start: int, stop: int, x: Buffer, ord: int, sums: Buffer) -> None:
    n, blocks = x.shape[1], sums.shape[1]
    row, block = divmod(start, blocks)
    for _ in range(start, stop):
        begin = row * n + block * _BLOCK
        sums[row, block] = row_sum(x, begin, min(begin + _BLOCK, (row + 1) * n), ord)
        row, block = (row + 1, 0) if block + 1 == blocks else (row, block + 1)


@row_kernel
def _sum_columns(start: int, stop: int, x: Buffer, ord: int, depth: int, sums: Buffer) -> None:
    (_, length, inner), blocks, tiles = x.shape, sums.shape[1], -(-x.shape[2] // TILE)
    for item in range(start, stop):
        outer, block, left = item // tiles // blocks, item // tiles % blocks, item % tiles * TILE
        total, top = sums[outer, block, left : left + TILE], block * depth
        corner = (outer * length + top) * inner + left
        add_columns(None, x, corner, min(depth, length - top), len(total), ord, total, total)


def last_run(axes: Axes) -> int:
    """The first axis of the last run of adjacent `axes`."""
    return next(axis for axis in reversed(axes) if axis - 1 not in axes)


def _in_range(x: Storage, sums: Buffer) -> bool:
    return bool(x.dtype == FLOAT32 or (((sums > 1e-270) | (sums == 0)) & (sums < 1e290)).all())


def floor_in_range(floor: float) -> bool:
    return floor == 0 or 1e-135 < floor < 1e135


@tuned
def power_sums(
    xp: Xp, x: Buffer, axes: Axes, ord: int, floor: float
) -> Declined | tuple[float, Buffer]:
    if x.dtype not in COMPILED_DTYPES or not axes or not floor_in_range(floor):
        return DECLINED
    first = last_run(axes)
    outer, length, inner = around(x.shape, first, axes[-1])
    if inner == 1:
        sums = np.empty((outer, -(-length // _BLOCK)))
        parallel_for(_sum_rows, sums.size, x.size, x.reshape(outer, length), ord, sums)
    else:
        depth = max(256, _BLOCK // inner)
        sums = np.zeros((outer, -(-length // depth), inner))
        count = outer * sums.shape[1] * -(-inner // TILE)
        parallel_for(_sum_columns, count, x.size, x.reshape(outer, length, inner), ord, depth, sums)
    total = sums if sums.shape[1] == 1 else sums.sum(axis=1)
    total = total.reshape(reduced_shape(x.shape, tuple(range(first, axes[-1] + 1))))
    if first != axes[0]:
        total = total.sum(axis=axes, keepdims=True)
    return (1.0, total) if _in_range(x, total) else DECLINED


@row_kernel
def _sum_segments(
    start: int, stop: int, data: Buffer, indptr: Buffer, ord: int, sums: Buffer
) -> None:
    for row in range(start, stop):
        sums[row] = row_sum(data, indptr[row], indptr[row + 1], ord)


@row_kernel
def _sum_by_column(data: Buffer, columns: Buffer, ord: int, sums: Buffer) -> None:
    for i in range(len(data)):
        value = np.float64(data[i])
        trace = _TRACE if is_double(data) and value != 0 else 0.0
        sums[columns[i]] += value * value + trace if ord == 2 else abs(value)


@tuned
def csr_power_sums(
    xp: Xp, x: Csr, axis: int, ord: int, floor: float
) -> Declined | tuple[float, Buffer]:
    if x.dtype not in COMPILED_DTYPES or not floor_in_range(floor):
        return DECLINED
    if axis == 1:
        sums = np.empty(x.shape[0])
        parallel_for(_sum_segments, len(sums), x.size + 8 * len(sums), x.data, x.indptr, ord, sums)
    else:
        sums = np.zeros(x.shape[1])
        _sum_by_column(x.data, x.indices, ord, sums)
    return (1.0, sums) if _in_range(x, sums) else DECLINED


@helper
def _directions(x: Buffer, at: int, end: int, ord: int) -> Vector:
    """Some entries, or for the L1 norm their signs."""
    prefetch(x, at + AHEAD)
    values = load(x, at, end, 0.0)
    if ord == 2:
        return values  # type: ignore[no-any-return]
    signs = where(values >= 0, splat(1.0), where(splat(0.0) >= values, splat(-1.0), values))
    return where(values != 0, signs, splat(0.0))  # type: ignore[no-any-return]


@row_kernel
def _scale_rows(start: int, stop: int, x: Buffer, slopes: Buffer, ord: int, out: Buffer) -> None:
    n, blocks = x.shape[1], -(-x.shape[1] // _BLOCK)
    row, block = divmod(start, blocks)
    for _ in range(start, stop):
        begin, slope = row * n + block * _BLOCK, slopes[row]
        for first, last in spans(out, begin, min(begin + _BLOCK, (row + 1) * n)):
            for at in range(first, last, LANES):
                put(out, at, last, _directions(x, at, last, ord) * slope)
        row, block = (row + 1, 0) if block + 1 == blocks else (row, block + 1)


@row_kernel
def _scale_columns(start: int, stop: int, x: Buffer, slopes: Buffer, ord: int, out: Buffer) -> None:
    _, length, inner = x.shape
    for item in range(start, stop):
        shift = (item // length - item) * inner
        for first, last in spans(out, item * inner, (item + 1) * inner):
            for at in range(first, last, LANES):
                slope = load(slopes, at + shift, last + shift, 0.0)
                put(out, at, last, _directions(x, at, last, ord) * slope)


@tuned
def spread_slopes(
    xp: Xp, x: Buffer, scale: Buffer | float, slopes: Buffer, ord: int, out: Buffer | None
) -> Buffer | Declined:
    axes = tuple(axis for axis, size in enumerate(slopes.shape) if size != x.shape[axis])
    if x.dtype not in COMPILED_DTYPES or not isinstance(scale, float) or not axes:
        return DECLINED
    first, last = last_run(axes), axes[-1]
    outer, length, inner = shape = around(x.shape, first, last)
    if first != axes[0]:
        slopes = np.broadcast_to(
            slopes, reduced_shape(x.shape, tuple(range(first, last + 1)))
        ).copy()
    out = destination(out, x)
    if inner == 1:
        views = x.reshape(outer, length), slopes.reshape(outer), ord, out.reshape(outer, length)
        parallel_for(_scale_rows, outer * -(-length // _BLOCK), 2 * x.size, *views)
    else:
        blocks = x.reshape(shape), slopes.reshape(outer, inner), ord, out.reshape(shape)
        parallel_for(_scale_columns, outer * length, 2 * x.size, *blocks)
    return out
