"""Fused kernels for norms and L2 normalisation.

An array is seen as (outer, reduced, inner). Squares are summed in float64 without scaling. That is
always safe for float32; where a float64 sum comes out of the safe range, the portable kernel runs.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.storage import Csr
from ndgrad.core.threads import parallel
from ndgrad.operator.arguments import Axes, around, reduced_shape
from ndgrad.operator.cpu.compiling import COMPILED_DTYPES, destination, helper, kernel

_BLOCK = 1 << 14  # entries in one partial sum, fixed so that threads do not change the result
_TILE = 1 << 11  # inner positions handled together
_CACHED = 1 << 20  # entries in a slice up to which one thread normalises it in a single visit
_TRACE = 1e-305  # added for each non-zero float64, so that only a slice of zeros sums to zero


@helper
def _square(x: Any, i: int) -> Any:
    value = np.float64(x[i])
    return value * value + _TRACE * (value != 0) if x.itemsize == 8 else value * value


@kernel
def _row_sum(x: Any, ord: int) -> float:
    total = 0.0
    if ord == 2:
        for i in range(len(x)):
            total += _square(x, i)
    else:
        for i in range(len(x)):
            total += abs(np.float64(x[i]))
    return total


@helper
def _add_row(sums: Any, x: Any, ord: int) -> None:
    if ord == 2:
        for i in range(len(x)):
            sums[i] += _square(x, i)
    else:
        for i in range(len(x)):
            sums[i] += abs(np.float64(x[i]))


@kernel
def _sum_rows(start: int, stop: int, x: Any, ord: int, sums: Any) -> None:
    blocks = sums.shape[1]
    for item in range(start, stop):
        row, block = divmod(item, blocks)
        sums[row, block] = _row_sum(x[row, block * _BLOCK : (block + 1) * _BLOCK], ord)


@kernel
def _sum_columns(start: int, stop: int, x: Any, ord: int, depth: int, sums: Any) -> None:
    blocks, tiles = sums.shape[1], -(-x.shape[2] // _TILE)
    for item in range(start, stop):
        outer, block, left = item // tiles // blocks, item // tiles % blocks, item % tiles * _TILE
        total = sums[outer, block, left : left + _TILE]
        for row in range(block * depth, min((block + 1) * depth, x.shape[1])):
            _add_row(total, x[outer, row, left : left + _TILE], ord)


def _last_run(axes: Axes) -> int:
    """The first axis of the last run of adjacent `axes`."""
    return next(axis for axis in reversed(axes) if axis - 1 not in axes)


def _in_range(x: Any, sums: Buffer) -> bool:
    return bool(x.dtype == FLOAT32 or (((sums > 1e-270) | (sums == 0)) & (sums < 1e290)).all())


def _floor_in_range(floor: float) -> bool:
    return floor == 0 or 1e-135 < floor < 1e135


def power_sums(xp: Xp, x: Buffer, axes: Axes, ord: int, floor: float) -> Any:
    if x.dtype not in COMPILED_DTYPES or not axes or not _floor_in_range(floor):
        return NotImplemented
    first = _last_run(axes)
    outer, length, inner = around(x.shape, first, axes[-1])
    if inner == 1:
        sums = np.empty((outer, -(-length // _BLOCK)))
        parallel(_sum_rows, sums.size, x.size, x.reshape(outer, length), ord, sums)
    else:
        depth = max(256, _BLOCK // inner)
        sums = np.zeros((outer, -(-length // depth), inner))
        count = outer * sums.shape[1] * -(-inner // _TILE)
        parallel(_sum_columns, count, x.size, x.reshape(outer, length, inner), ord, depth, sums)
    total = sums if sums.shape[1] == 1 else sums.sum(axis=1)
    total = total.reshape(reduced_shape(x.shape, tuple(range(first, axes[-1] + 1))))
    if first != axes[0]:
        total = total.sum(axis=axes, keepdims=True)
    return (1.0, total) if _in_range(x, total) else NotImplemented


@kernel
def _sum_segments(start: int, stop: int, data: Any, indptr: Any, ord: int, sums: Any) -> None:
    for row in range(start, stop):
        at, end = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        sums[row] = _row_sum(data[at:end], ord)


@kernel
def _sum_by_column(data: Any, columns: Any, ord: int, sums: Any) -> None:
    for i in range(len(data)):
        sums[columns[i]] += _square(data, i) if ord == 2 else abs(np.float64(data[i]))


def csr_power_sums(xp: Xp, x: Csr, axis: int, ord: int, floor: float) -> Any:
    if x.dtype not in COMPILED_DTYPES or not _floor_in_range(floor):
        return NotImplemented
    if axis == 1:
        sums = np.empty(x.shape[0])
        parallel(_sum_segments, len(sums), x.size + 8 * len(sums), x.data, x.indptr, ord, sums)
    else:
        sums = np.zeros(x.shape[1])
        _sum_by_column(x.data, x.indices, ord, sums)
    return (1.0, sums) if _in_range(x, sums) else NotImplemented


@helper
def _direction(value: Any, ord: int) -> Any:
    return value if ord == 2 or value != value else np.float64(value > 0) - np.float64(value < 0)


@kernel
def _scale_rows(start: int, stop: int, x: Any, slopes: Any, ord: int, out: Any) -> None:
    blocks = -(-x.shape[1] // _BLOCK)
    for item in range(start, stop):
        row, left = item // blocks, item % blocks * _BLOCK
        source, target = x[row, left : left + _BLOCK], out[row, left : left + _BLOCK]
        slope = slopes[row]
        for i in range(len(source)):
            target[i] = _direction(np.float64(source[i]), ord) * slope


@kernel
def _scale_columns(start: int, stop: int, x: Any, slopes: Any, ord: int, out: Any) -> None:
    for item in range(start, stop):
        outer, row = divmod(item, x.shape[1])
        source, target, slope = x[outer, row], out[outer, row], slopes[outer]
        for i in range(len(source)):
            target[i] = _direction(np.float64(source[i]), ord) * slope[i]


def spread_slopes(xp: Xp, x: Buffer, scale: Any, slopes: Buffer, ord: int, out: Any) -> Any:
    axes = tuple(axis for axis, size in enumerate(slopes.shape) if size != x.shape[axis])
    if x.dtype not in COMPILED_DTYPES or not isinstance(scale, float) or not axes:
        return NotImplemented
    first, last = _last_run(axes), axes[-1]
    outer, length, inner = shape = around(x.shape, first, last)
    if first != axes[0]:
        slopes = np.broadcast_to(
            slopes, reduced_shape(x.shape, tuple(range(first, last + 1)))
        ).copy()
    out = destination(out, x)
    if inner == 1:
        views = x.reshape(outer, length), slopes.reshape(outer), ord, out.reshape(outer, length)
        parallel(_scale_rows, outer * -(-length // _BLOCK), 2 * x.size, *views)
    else:
        views = x.reshape(shape), slopes.reshape(outer, inner), ord, out.reshape(shape)
        parallel(_scale_columns, outer * length, 2 * x.size, *views)
    return out


@helper
def _inverse_length(total: float, eps: float, clamp: bool) -> float:
    return 1 / math.sqrt((eps if total < eps else total) if clamp else total + eps)


@helper
def _unsafe(x: Any, total: float) -> bool:
    return bool(x.itemsize == 8 and not (total == 0 or 1e-200 < total < 1e200))


@kernel
def _row_sums(dy: Any, x: Any) -> tuple[float, float]:
    total = along = 0.0
    for i in range(len(x)):
        total += _square(x, i)
        along += np.float64(dy[i]) * np.float64(x[i])
    return total, along


@kernel
def _unit_rows(start: int, stop: int, x: Any, eps: float, clamp: bool, out: Any) -> bool:
    for row in range(start, stop):
        source, target = x[row], out[row]
        total = _row_sum(source, 2)
        if _unsafe(x, total):
            return False
        inverse = _inverse_length(total, eps, clamp)
        for i in range(len(source)):
            target[i] = source[i] * inverse
    return True


@kernel
def _unit_gradient_rows(
    start: int, stop: int, dy: Any, x: Any, eps: float, clamp: bool, out: Any
) -> bool:
    for row in range(start, stop):
        head, source, target = dy[row], x[row], out[row]
        total, along = _row_sums(head, source)
        if _unsafe(x, total) or _unsafe(x, abs(along)):
            return False
        inverse = _inverse_length(total, eps, clamp)
        pull = 0.0 if clamp and total < eps else along * inverse * inverse
        for i in range(len(source)):
            target[i] = (head[i] - source[i] * pull) * inverse
    return True


@kernel
def _unit_columns(start: int, stop: int, x: Any, eps: float, clamp: bool, out: Any) -> bool:
    tiles = -(-x.shape[2] // _TILE)
    for item in range(start, stop):
        outer, left = item // tiles, item % tiles * _TILE
        inverse = np.zeros(min(_TILE, x.shape[2] - left))
        for row in range(x.shape[1]):
            _add_row(inverse, x[outer, row, left : left + _TILE], 2)
        for i in range(len(inverse)):
            if _unsafe(x, inverse[i]):
                return False
            inverse[i] = _inverse_length(inverse[i], eps, clamp)
        for row in range(x.shape[1] - 1, -1, -1):  # the rows read last are still in the cache
            source, target = (
                x[outer, row, left : left + _TILE],
                out[outer, row, left : left + _TILE],
            )
            for i in range(len(inverse)):
                target[i] = source[i] * inverse[i]
    return True


@kernel
def _unit_gradient_columns(
    start: int, stop: int, dy: Any, x: Any, eps: float, clamp: bool, out: Any
) -> bool:
    tiles = -(-x.shape[2] // _TILE)
    for item in range(start, stop):
        outer, left = item // tiles, item % tiles * _TILE
        right = min(left + _TILE, x.shape[2])
        inverse, pull = np.zeros(right - left), np.zeros(right - left)
        for row in range(x.shape[1]):
            head, source = dy[outer, row, left:right], x[outer, row, left:right]
            for i in range(len(source)):
                inverse[i] += _square(source, i)
                pull[i] += np.float64(head[i]) * np.float64(source[i])
        for i in range(len(inverse)):
            total = inverse[i]
            if _unsafe(x, total) or _unsafe(x, abs(pull[i])):
                return False
            inverse[i] = _inverse_length(total, eps, clamp)
            pull[i] = 0.0 if clamp and total < eps else pull[i] * inverse[i] * inverse[i]
        for row in range(x.shape[1] - 1, -1, -1):
            head, source = dy[outer, row, left:right], x[outer, row, left:right]
            target = out[outer, row, left:right]
            for i in range(len(source)):
                target[i] = (head[i] - source[i] * pull[i]) * inverse[i]
    return True


def _by_slices(
    kernels: tuple[Any, Any], arrays: list[Buffer], axes: Axes, eps: float, clamp: bool, out: Any
) -> Any:
    """Run the kernel for rows or the one for columns, if `axes` are adjacent."""
    x = arrays[-1]
    if x.dtype not in COMPILED_DTYPES or not axes or not _floor_in_range(math.sqrt(eps)):
        return NotImplemented
    if _last_run(axes) != axes[0]:
        return NotImplemented
    outer, length, inner = around(x.shape, axes[0], axes[-1])
    shape = (outer, length) if inner == 1 else (outer, length, inner)
    out = destination(out, x)
    views = [array.reshape(shape) for array in arrays]
    count, work = outer * -(-inner // _TILE), x.size * (len(arrays) + 1)
    done = parallel(kernels[inner > 1], count, work, *views, eps, clamp, out.reshape(shape))
    return out if all(done) else NotImplemented


def unit(xp: Xp, x: Buffer, axes: Axes, eps: float, clamp: bool) -> Any:
    if axes and (_last_run(axes) != axes[0] or math.prod(x.shape[i] for i in axes) > _CACHED):
        sums = power_sums(xp, x, axes, 2, math.sqrt(eps))
        if sums is NotImplemented:
            return sums
        squared = np.maximum(sums[1], eps) if clamp else sums[1] + eps
        return spread_slopes(xp, x, 1.0, 1 / np.sqrt(squared), 2, None)
    return _by_slices((_unit_rows, _unit_columns), [x], axes, eps, clamp, None)


def unit_gradient(
    xp: Xp, dy: Buffer, x: Buffer, axes: Axes, eps: float, clamp: bool, out: Any
) -> Any:
    return _by_slices((_unit_gradient_rows, _unit_gradient_columns), [dy, x], axes, eps, clamp, out)
