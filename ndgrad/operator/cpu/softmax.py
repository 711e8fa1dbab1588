"""Fused softmax and cross-entropy, in float32 with float64 sums. NumPy serves float64.

An array is seen as (outer, classes, inner). Short rows are gathered into blocks, so that `exp`
runs over whole vectors however few the classes are.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.threads import parallel
from ndgrad.operator.arguments import around, reduced_shape
from ndgrad.operator.cpu.compiling import destination, helper, kernel, ordered_kernel
from ndgrad.operator.cpu.vectormath import exp32
from ndgrad.operator.tiers import widened

_F = np.float32
_BLOCK = 1 << 11  # entries of short rows that are exponentiated together
_TILE = 1 << 9  # inner positions handled together
_NO_LENGTHS = np.empty(0, np.int64)


@helper
def _ordered(bits: Any) -> Any:
    """Turns a float's bits into an integer that sorts as it does, and back."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@helper
def _peak(x: Any, sign: Any) -> Any:
    """The entry for which `sign * x` is largest. A maximum vectorises only over integers."""
    best = np.int32(-(2**31))
    for i in range(len(x)):
        best = max(best, _ordered(_F(x[i] * sign).view(np.int32)))
    return np.int32(_ordered(best)).view(np.float32) * sign


@helper
def _exponentiate(values: Any) -> None:
    for i in range(len(values)):
        values[i] = exp32(values[i])


@kernel
def _sum(values: Any) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _dot(a: Any, b: Any) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _length(x: Any, lengths: Any, row: int) -> Any:
    return lengths[row] if len(lengths) else x.shape[1]


@helper
def _zero(values: Any) -> None:
    for i in range(len(values)):
        values[i] = 0


@helper
def _block(x: Any, lengths: Any, first: int, last: int, scale: Any, peaks: Any, exps: Any) -> None:
    """Fill `exps`, end to end, with the exponentials of some rows below their `peaks`."""
    filled, sign = 0, _F(1) if scale > 0 else _F(-1)
    for row in range(first, last):
        source, target = x[row, : _length(x, lengths, row)], exps[filled:]
        peak = peaks[row - first] = _peak(source, sign)
        for i in range(len(source)):
            target[i] = (source[i] - peak) * scale
        filled += len(source)
    _exponentiate(exps[:filled])


@ordered_kernel
def _rows(start: int, stop: int, x: Any, lengths: Any, scale: Any, log: bool, out: Any) -> None:
    depth = max(1, _BLOCK // x.shape[1])
    peaks, exps = np.empty(depth, np.float32), np.empty(depth * x.shape[1], np.float32)
    for first in range(start, stop, depth):
        last, at = min(first + depth, stop), 0
        _block(x, lengths, first, last, scale, peaks, exps)
        for row in range(first, last):
            length = _length(x, lengths, row)
            values, source, target = exps[at : at + length], x[row], out[row]
            at += length
            if log:
                peak, log_sum = peaks[row - first], _F(math.log(_sum(values)))
                for i in range(len(source)):
                    target[i] = (source[i] - peak) * scale - log_sum
            else:
                inverse = _F(1 / _sum(values))
                for i in range(len(values)):
                    target[i] = values[i] * inverse
                _zero(target[length:])


@ordered_kernel
def _partition_rows(start: int, stop: int, x: Any, lengths: Any, peaks: Any, log_sums: Any) -> None:
    n = x.shape[1]
    depth = max(1, _BLOCK // n)
    exps = np.empty(depth * n, np.float32)
    for first in range(start, stop, depth):
        last = min(first + depth, stop)
        _block(x, lengths, first, last, _F(1), peaks[first:last], exps)
        for row in range(last - first):
            log_sums[first + row] = math.log(_sum(exps[row * n : (row + 1) * n]))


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
def _columns(start: int, stop: int, x: Any, scale: Any, log: bool, out: Any) -> None:
    for item in range(start, stop):
        outer, left, right = _tile(item, x.shape[2])
        peaks, sums = _column_partition(x[outer], left, right, scale)
        factors = np.empty_like(peaks)
        for i in range(len(sums)):
            factors[i] = math.log(sums[i]) if log else 1 / sums[i]
        for row in range(x.shape[1]):
            source, target = x[outer, row, left:right], out[outer, row, left:right]
            for i in range(len(source)):
                shifted = (source[i] - peaks[i]) * scale
                target[i] = shifted - factors[i] if log else exp32(shifted) * factors[i]


@ordered_kernel
def _partition_columns(start: int, stop: int, x: Any, peaks: Any, log_sums: Any) -> None:
    for item in range(start, stop):
        outer, left, right = _tile(item, x.shape[2])
        found, sums = _column_partition(x[outer], left, right, _F(1))
        for i in range(len(sums)):
            peaks[outer, left + i], log_sums[outer, left + i] = found[i], math.log(sums[i])


@ordered_kernel
def _gradient_rows(
    start: int, stop: int, dy: Any, y: Any, lengths: Any, scale: Any, log: bool, out: Any
) -> None:
    for row in range(start, stop):
        length = _length(y, lengths, row)
        head, result, target = dy[row, :length], y[row], out[row]
        if log:
            total = _F(_sum(head))
            for i in range(len(head)):
                target[i] = (head[i] - exp32(result[i]) * total) * scale
        else:
            total = _F(_dot(head, result))
            for i in range(len(head)):
                target[i] = result[i] * (head[i] - total) * scale
            _zero(target[length:])


@ordered_kernel
def _gradient_columns(
    start: int, stop: int, dy: Any, y: Any, scale: Any, log: bool, out: Any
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


@ordered_kernel
def _picked_rows(
    start: int, stop: int, dy: Any, x: Any, picks: Any, peaks: Any, log_sums: Any, out: Any
) -> None:
    n = x.shape[1]
    depth = max(1, _BLOCK // n)
    for first in range(start, stop, depth):
        last = min(first + depth, stop)
        for row in range(first, last):
            source, target, peak, log_sum = x[row], out[row], peaks[row], log_sums[row]
            for i in range(n):
                target[i] = source[i] - peak - log_sum
        _exponentiate(out[first:last].reshape(-1))
        for row in range(first, last):
            target, weight = out[row], -dy[row]
            target[picks[row]] -= _F(1)
            for i in range(n):
                target[i] *= weight


@ordered_kernel
def _picked_columns(
    start: int, stop: int, dy: Any, x: Any, picks: Any, peaks: Any, log_sums: Any, out: Any
) -> None:
    for item in range(start, stop):
        outer, row = divmod(item, x.shape[1])
        source, target, head = x[outer, row], out[outer, row], dy[outer]
        pick, peak, log_sum = picks[outer], peaks[outer], log_sums[outer]
        for i in range(len(source)):
            target[i] = (_F(pick[i] == row) - exp32(source[i] - peak[i] - log_sum[i])) * head[i]


def _view(x: Buffer, axis: int) -> tuple[Any, int]:
    """The shape in which kernels see `x`, with two axes for rows, and the items of work."""
    outer, classes, inner = around(x.shape, axis, axis)
    if inner == 1:
        return (outer, classes), outer
    return (outer, classes, inner), outer * -(-inner // _TILE)


def _by_slices(
    loops: Any, arrays: list[Buffer], lengths: Any, axis: int, scale: float, log: bool, out: Any
) -> Any:
    x = arrays[-1]
    shape, count = _view(x, axis)
    strided = len(shape) == 3
    if x.dtype != FLOAT32 or (strided and lengths is not None):
        return NotImplemented
    out, views = destination(out, x), [array.reshape(shape) for array in arrays]
    if not strided:
        views.append(_NO_LENGTHS if lengths is None else lengths.ravel())
    parallel(loops[strided], count, 3 * x.size, *views, _F(scale), log, out.reshape(shape))
    return out


@widened
def normalized_exp(xp: Xp, x: Buffer, *settings: Any) -> Any:
    return _by_slices((_rows, _columns), [x], *settings, None)


@widened
def normalized_exp_gradient(xp: Xp, dy: Buffer, y: Buffer, *settings: Any) -> Any:
    return _by_slices((_gradient_rows, _gradient_columns), [dy, y], *settings)


def log_partition(xp: Xp, x: Buffer, axis: int) -> Any:
    if x.dtype != FLOAT32:
        return NotImplemented
    shape, count = _view(x, axis)
    found = np.empty((2, *shape[::2]), np.float32)
    if len(shape) == 2:
        parallel(_partition_rows, count, 2 * x.size, x.reshape(shape), _NO_LENGTHS, *found)
    else:
        parallel(_partition_columns, count, 2 * x.size, x.reshape(shape), *found)
    return tuple(found.reshape(2, *reduced_shape(x.shape, (axis,))))


def picked_gradient(
    xp: Xp, dy: Buffer, x: Buffer, picks: Buffer, peak: Buffer, log_sum: Buffer, axis: int, out: Any
) -> Any:
    if x.dtype != FLOAT32:
        return NotImplemented
    shape, out = _view(x, axis)[0], destination(out, x)
    dy, *others = (each.reshape(shape[::2]) for each in (dy, picks, peak, log_sum))
    loop, count = (
        (_picked_rows, shape[0]) if len(shape) == 2 else (_picked_columns, shape[0] * shape[1])
    )
    parallel(loop, count, 3 * x.size, dy, x.reshape(shape), *others, out.reshape(shape))
    return out
