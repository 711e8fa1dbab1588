"""Fused softmax and cross-entropy, in float32 with float64 sums. NumPy serves float64.

An array is seen as (outer, classes, inner). It has rows if `inner` is 1, and columns otherwise.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.operator.arguments import around, reduced_shape
from ndgrad.operator.cpu.runtime.compiling import destination, helper, ordered_kernel, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.functions import exp32, exp_below_88, expm1_32, log32
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    load,
    max_lanes,
    maximum,
    prefetch,
    splat,
    store,
    sum_lanes,
    wide,
)
from ndgrad.operator.tiers import DECLINED, Declined, tuned, widened

_F = np.float32
_ZERO, _INF = _F(0), _F(math.inf)
_BLOCK = 1 << 10  # entries of short rows that take each pass together, so that their waits overlap
_TILE = 1 << 11  # inner positions handled together
_NO_LENGTHS = np.empty(0, np.int64)


@helper
def _extent(x: Buffer, lengths: Buffer, row: int) -> tuple[int, int]:
    """The flat positions at which a row's entries begin and end."""
    begin = row * x.shape[1]
    return begin, begin + (lengths[row] if len(lengths) else x.shape[1])


@helper
def _row_partitions(
    first: int, last: int, x: Any, lengths: Any, scale: Any, keep: bool, found: Any, out: Any
) -> None:
    """Find some rows' peaks and sums of exponentials. With `keep`, leave those in `out`."""
    sign = _F(1) if scale > 0 else _F(-1)
    absent, ahead = -_INF * sign, (last - first) * x.shape[1]
    for row in range(first, last):
        (begin, end), best = _extent(x, lengths, row), splat(-_INF)
        for at in range(begin, end, LANES):
            best = maximum(best, load(x, at, end, absent) * sign)
        found[0, row] = max_lanes(best) * sign
    for row in range(first, last):
        (begin, end), peak, sums = _extent(x, lengths, row), _F(found[0, row]), splat(0.0)
        for at in range(begin, end, LANES):
            # This pass is the one that computes, so memory can work ahead meanwhile.
            prefetch(x, at + ahead)
            prefetch(out, at + ahead * keep)
            values = exp_below_88((load(x, at, end, absent) - peak) * scale)
            sums += wide(values)
            if keep:
                store(out, at, end, values)
        found[1, row] = sum_lanes(sums)


@helper
def _log(exp_sum: float) -> Any:
    """The logarithm of a sum that is at least 1, or NaN, with the digits that float32 drops."""
    rounded = _F(exp_sum)
    return log32(rounded) + _F(exp_sum - rounded) / rounded


@helper
def _clear(out: Buffer, begin: int, end: int) -> None:
    for at in range(begin, end, LANES):
        store(out, at, end, _ZERO)


@row_kernel
def _rows(
    start: int,
    stop: int,
    x: Buffer,
    lengths: Buffer,
    found: Buffer,
    scale: float,
    log: bool,
    out: Buffer,
) -> None:
    depth = max(1, _BLOCK // x.shape[1])
    for first in range(start, stop, depth):
        last = min(first + depth, stop)
        _row_partitions(first, last, x, lengths, scale, not log, found, out)
        for row in range(first, last):
            begin, end = _extent(x, lengths, row)
            if log:
                peak, log_sum = found[0, row], _log(found[1, row])
                for at in range(begin, end, LANES):
                    store(out, at, end, (load(x, at, end, _ZERO) - peak) * scale - log_sum)
            else:
                inverse = 1 / found[1, row]
                for at in range(begin, end, LANES):
                    store(out, at, end, load(out, at, end, _ZERO) * inverse)
                _clear(out, end, begin + x.shape[1])


@row_kernel
def _partition_rows(start: int, stop: int, x: Any, lengths: Any, found: Any) -> None:
    depth = max(1, _BLOCK // x.shape[1])
    for first in range(start, stop, depth):
        _row_partitions(first, min(first + depth, stop), x, lengths, _F(1), False, found, x)


@helper
def _column_partition(x: Any, left: int, right: int, scale: Any) -> tuple[Any, Any]:
    """The peaks and the sums of exponentials of some columns of a matrix."""
    peaks, sums = x[0, left:right].copy(), np.zeros(right - left)
    sign = _F(1) if scale > 0 else _F(-1)
    for row in range(1, len(x)):
        source = x[row, left:right]
        for i in range(len(source)):
            value, peak = source[i], peaks[i]
            peaks[i] = value if value * sign > peak * sign else peak
    for row in range(len(x)):
        source = x[row, left:right]
        for i in range(len(source)):
            sums[i] += exp32((source[i] - peaks[i]) * scale)
    return peaks, sums


@helper
def _tile(item: int, inner: int) -> tuple[int, int, int]:
    outer, tile = divmod(item, -(-inner // _TILE))
    return outer, tile * _TILE, min((tile + 1) * _TILE, inner)


@ordered_kernel
def _columns(start: int, stop: int, x: Buffer, scale: float, log: bool, out: Buffer) -> None:
    for item in range(start, stop):
        outer, left, right = _tile(item, x.shape[2])
        peaks, sums = _column_partition(x[outer], left, right, scale)
        factors = np.empty_like(peaks)
        for i in range(len(sums)):
            factors[i] = _log(sums[i]) if log else 1 / sums[i]
        for row in range(x.shape[1]):
            source, target = x[outer, row, left:right], out[outer, row, left:right]
            if log:
                for i in range(len(source)):
                    target[i] = (source[i] - peaks[i]) * scale - factors[i]
            else:
                for i in range(len(source)):
                    target[i] = exp32((source[i] - peaks[i]) * scale) * factors[i]


@ordered_kernel
def _partition_columns(start: int, stop: int, x: Any, found: Buffer) -> None:
    for item in range(start, stop):
        outer, left, right = _tile(item, x.shape[2])
        peaks, sums = _column_partition(x[outer], left, right, _F(1))
        for i in range(len(sums)):
            found[0, outer, left + i], found[1, outer, left + i] = peaks[i], sums[i]


@row_kernel
def _gradient_rows(
    start: int,
    stop: int,
    dy: Buffer,
    y: Buffer,
    lengths: Buffer,
    scale: float,
    log: bool,
    out: Buffer,
) -> None:
    for row in range(start, stop):
        (begin, end), sums = _extent(y, lengths, row), splat(0.0)
        for at in range(begin, end, LANES):
            head = load(dy, at, end, _ZERO)
            sums += wide(head if log else head * load(y, at, end, _ZERO))
        pull = _F(sum_lanes(sums))
        for at in range(begin, end, LANES):
            prefetch(dy, at + y.shape[1])
            head, result = load(dy, at, end, _ZERO), load(y, at, end, _ZERO)
            slope = head - exp_below_88(result) * pull if log else result * (head - pull)
            store(out, at, end, slope * scale)
        _clear(out, end, begin + y.shape[1])


@ordered_kernel
def _gradient_columns(
    start: int, stop: int, dy: Buffer, y: Buffer, scale: float, log: bool, out: Buffer
) -> None:
    for item in range(start, stop):
        outer, left, right = _tile(item, y.shape[2])
        sums = np.zeros(right - left)
        for row in range(y.shape[1]):
            head, result = dy[outer, row, left:right], y[outer, row, left:right]
            for i in range(len(head)):
                sums[i] += head[i] if log else head[i] * result[i]
        for row in range(y.shape[1]):
            head, result = dy[outer, row, left:right], y[outer, row, left:right]
            target = out[outer, row, left:right]
            for i in range(len(head)):
                given, value, total = head[i], result[i], _F(sums[i])
                target[i] = (
                    given - exp32(value) * total if log else value * (given - total)
                ) * scale


@row_kernel
def _picked_rows(
    start: int,
    stop: int,
    dy: Buffer,
    x: Buffer,
    picks: Buffer,
    peaks: Buffer,
    log_sums: Buffer,
    out: Buffer,
) -> None:
    for row in range(start, stop):
        begin, end = row * x.shape[1], (row + 1) * x.shape[1]
        peak, log_sum, head, pick = peaks[row], log_sums[row], dy[row], picks[row]
        for at in range(begin, end, LANES):
            store(out, at, end, exp_below_88(load(x, at, end, peak) - peak - log_sum) * -head)
        out[row, pick] = -expm1_32(x[row, pick] - peak - log_sum) * head


@row_kernel
def _picked_columns(
    start: int,
    stop: int,
    dy: Buffer,
    x: Buffer,
    picks: Buffer,
    peaks: Buffer,
    log_sums: Buffer,
    out: Buffer,
) -> None:
    for item in range(start, stop):
        outer, row = divmod(item, x.shape[1])
        source, target, head = x[outer, row], out[outer, row], dy[outer]
        pick, peak, log_sum = picks[outer], peaks[outer], log_sums[outer]
        for i in range(len(source)):
            target[i] = (_F(pick[i] == row) - exp32(source[i] - peak[i] - log_sum[i])) * head[i]


def _view(x: Buffer, axis: int) -> tuple[Shape, int]:
    """The shape in which kernels see `x`, with two axes for rows, and the items of work."""
    outer, classes, inner = around(x.shape, axis, axis)
    if inner == 1:
        return (outer, classes), outer
    return (outer, classes, inner), outer * -(-inner // _TILE)


def _by_slices(
    loops: Any,
    arrays: list[Buffer],
    lengths: Buffer | None,
    axis: int,
    scale: float,
    log: bool,
    out: Buffer | None,
) -> Buffer | Declined:
    x = arrays[-1]
    shape, count = _view(x, axis)
    strided = len(shape) == 3
    if x.dtype != FLOAT32 or (strided and lengths is not None):
        return DECLINED
    out, views = destination(out, x), [array.reshape(shape) for array in arrays]
    if not strided:
        views.append(_NO_LENGTHS if lengths is None else lengths.ravel())
    if loops[strided] is _rows:
        views.append(np.empty((2, count)))
    parallel_for(loops[strided], count, 3 * x.size, *views, _F(scale), log, out.reshape(shape))
    return out


@tuned
@widened
def normalized_exp(
    xp: Xp, x: Buffer, lengths: Buffer | None, axis: int, scale: float, log: bool
) -> Buffer | Declined:
    return _by_slices((_rows, _columns), [x], lengths, axis, scale, log, None)


@tuned
@widened
def normalized_exp_gradient(xp: Xp, dy: Buffer, y: Buffer, *settings: Any) -> Buffer | Declined:
    return _by_slices((_gradient_rows, _gradient_columns), [dy, y], *settings)


@tuned
def log_partition(xp: Xp, x: Buffer, axis: int) -> Declined | tuple[Buffer, Buffer]:
    if x.dtype != FLOAT32:
        return DECLINED
    shape, count = _view(x, axis)
    found = np.empty((2, *shape[::2]))
    if len(shape) == 2:
        parallel_for(_partition_rows, count, 2 * x.size, x.reshape(shape), _NO_LENGTHS, found)
    else:
        parallel_for(_partition_columns, count, 2 * x.size, x.reshape(shape), found)
    peaks, sums = found.reshape(2, *reduced_shape(x.shape, (axis,)))
    return peaks.astype(np.float32), np.log(sums).astype(np.float32)


@tuned
def picked_gradient(
    xp: Xp,
    dy: Buffer,
    x: Buffer,
    picks: Buffer,
    peak: Buffer,
    log_sum: Buffer,
    axis: int,
    out: Buffer | None,
) -> Buffer | Declined:
    if x.dtype != FLOAT32:
        return DECLINED
    shape, out = _view(x, axis)[0], destination(out, x)
    dy, *others = (each.reshape(shape[::2]) for each in (dy, picks, peak, log_sum))
    loop, count = (
        (_picked_rows, shape[0]) if len(shape) == 2 else (_picked_columns, shape[0] * shape[1])
    )
    parallel_for(loop, count, 3 * x.size, dy, x.reshape(shape), *others, out.reshape(shape))
    return out
