"""Fused kernels for the normalisations.

Sums are taken in float64 over the differences to a pivot, which is a slice's first entry. That
leaves digits to spare for float32. For float64 they are taken again about the mean, and where they
leave the safe range the portable kernel runs.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, Shape
from ndgrad.operator.arguments import Axes
from ndgrad.operator.cpu.runtime.compiling import destination, helper, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    Vector,
    load,
    prefetch_near,
    splat,
    store,
    sum_lanes,
)
from ndgrad.operator.cpu.vector.streaming import AHEAD, put, spans
from ndgrad.operator.nn.standardization import first_entries
from ndgrad.operator.tiers import DECLINED, tuned

_BLOCK = 1 << 16  # entries in one partial sum, fixed so that threads do not change the result
_SHORT = 32  # runs of one channel shorter than this are vectorised across channels instead
_LEAST, _MOST = 1e-200, 1e200  # the safe range of a float64 variance


@helper
def _sums(
    dy: Buffer | None, x: Buffer, gamma: Buffer | None, row: int, pivot: float
) -> tuple[float, float, float, float]:
    """A row's sums of `d`, `d²`, `g` and `g d`, where `d = x - pivot` and `g = dy * gamma`."""
    n = x.shape[1]
    begin, end = row * n, (row + 1) * n
    first = second = level = tilt = splat(0.0)
    for at in range(begin, end, LANES):
        prefetch_near(x, at + min(n, AHEAD))
        d = load(x, at, end, pivot) - pivot
        first += d
        second += d * d
        if dy is not None:
            prefetch_near(dy, at + min(n, AHEAD))
            g = load(dy, at, end, 0.0)
            if gamma is not None:
                g *= load(gamma, at - begin, n, 0.0)
            level += g
            tilt += g * d
    return sum_lanes(first), sum_lanes(second), sum_lanes(level), sum_lanes(tilt)


@helper
def _row_moments(
    dy: Buffer | None, x: Buffer, gamma: Buffer | None, row: int
) -> tuple[float, float, float, float, float]:
    """A pivot, the mean beyond it, the variance, the mean of `g` and its covariance with `x`."""
    pivot, share = np.float64(x[row, 0]), 1 / x.shape[1]
    if x.itemsize == 8:
        pivot += _sums(None, x, None, row, pivot)[0] * share
    first, second, level, tilt = _sums(dy, x, gamma, row, pivot)
    offset = first * share
    variance = abs(second * share - offset * offset)
    return pivot, offset, variance, level * share, (tilt - level * offset) * share + (level - level)


@row_kernel
def _layer(
    start: int,
    stop: int,
    x: Buffer,
    gamma: Buffer,
    beta: Buffer,
    eps: float,
    statistics: Buffer,
    out: Buffer,
) -> bool:
    n = x.shape[1]
    for row in range(start, stop):
        pivot, offset, variance, _, _ = _row_moments(None, x, None, row)
        if x.itemsize == 8 and not _LEAST < variance + eps < _MOST:
            return False
        statistics[0, row], statistics[1, row] = pivot + offset, math.sqrt(variance)
        inverse, begin = 1 / math.sqrt(variance + eps), row * n
        for first, last in spans(out, begin, begin + n):
            for at in range(first, last, LANES):
                i, score = at - begin, (load(x, at, last, 0.0) - pivot) * inverse - offset * inverse
                put(out, at, last, score * load(gamma, i, n, 0.0) + load(beta, i, n, 0.0))
    return True


@row_kernel
def _layer_gradient(
    start: int,
    stop: int,
    dy: Buffer,
    x: Buffer,
    gamma: Buffer,
    eps: float,
    depth: int,
    sums: Buffer,
    out: Buffer,
) -> bool:
    """Each item is `depth` rows. `sums` or `out` is empty if those gradients are not wanted."""
    n = x.shape[1]
    for row in range(start * depth, min(stop * depth, len(x))):
        pivot, offset, variance, level, tilt = _row_moments(dy, x, gamma, row)
        if x.itemsize == 8 and not (_LEAST < variance + eps < _MOST and abs(tilt) < _MOST):
            return False
        inverse, begin, block = 1 / math.sqrt(variance + eps), row * n, (row // depth * 2 - row) * n
        for first, last in spans(out, begin, begin + n):
            for at in range(first, last, LANES):
                head = load(dy, at, last, 0.0)
                score = (load(x, at, last, 0.0) - pivot) * inverse - offset * inverse
                if len(out):
                    slope = (
                        head * load(gamma, at - begin, n, 0.0) - level - score * (tilt * inverse)
                    )
                    put(out, at, last, slope * inverse)
                if len(sums):
                    _accumulate(sums, block + at, block + last, head * score)
                    _accumulate(sums, block + n + at, block + n + last, head)
    return True


@helper
def _accumulate(sums: Buffer, at: int, end: int, terms: Vector) -> None:
    store(sums, at, end, load(sums, at, end, 0.0) + terms)


@row_kernel
def _run_sums(
    start: int, stop: int, dy: Buffer | None, x: Buffer, pivots: Buffer, sums: Buffer
) -> None:
    for row in range(start, stop):
        found = _sums(dy, x, None, row, pivots[row % len(pivots)])
        sums[0, row], sums[1, row], sums[2, row], sums[3, row] = found


@row_kernel
def _column_sums(
    start: int, stop: int, dy: Buffer | None, x: Buffer, pivots: Buffer, depth: int, sums: Buffer
) -> None:
    for row in range(start * depth, min(stop * depth, len(x))):
        source, first, second = x[row], sums[0, row // depth], sums[1, row // depth]
        for i in range(len(source)):
            d = source[i] - pivots[i]
            first[i] += d
            second[i] += d * d
        if dy is not None:
            head, level, tilt = dy[row], sums[2, row // depth], sums[3, row // depth]
            for i in range(len(source)):
                given, d = np.float64(head[i]), source[i] - pivots[i]
                level[i] += given
                tilt[i] += given * d


@row_kernel
def _combine_runs(
    start: int, stop: int, dy: Buffer | None, x: Buffer, terms: Buffer, out: Buffer
) -> None:
    for row in range(start, stop):
        k, end = row % terms.shape[1], (row + 1) * x.shape[1]
        pivot, slope, shift, gain = terms[0, k], terms[1, k], terms[2, k], terms[3, k]
        for at in range(row * x.shape[1], end, LANES):
            values = (load(x, at, end, 0.0) - pivot) * slope + shift
            if dy is not None:
                values = (values + load(dy, at, end, 0.0)) * gain
            store(out, at, end, values)


@row_kernel
def _combine_columns(
    start: int, stop: int, dy: Buffer | None, x: Buffer, terms: Buffer, out: Buffer
) -> None:
    pivot, slope, shift, gain = terms[0], terms[1], terms[2], terms[3]
    for row in range(start, stop):
        source, target = x[row], out[row]
        if dy is None:
            for i in range(len(source)):
                target[i] = (source[i] - pivot[i]) * slope[i] + shift[i]
        else:
            head = dy[row]
            for i in range(len(source)):
                target[i] = ((source[i] - pivot[i]) * slope[i] + shift[i] + head[i]) * gain[i]


def _depth(width: int) -> int:
    """Rows in one partial sum: enough that the partial sums are small beside the data."""
    return max(64, _BLOCK // width)


def _matrices(shape: Shape, axes: Axes, *arrays: Buffer | None) -> tuple[bool, list[Any]]:
    """Whether each row is an example, with channels in columns, or one run of a channel."""
    columns = 0 in axes and shape[2] < _SHORT
    width = shape[1] * shape[2] if columns else shape[2]
    return columns, [None if array is None else array.reshape(-1, width) for array in arrays]


def _channel_means(dy: Any, x: Buffer, shape: Shape, axes: Axes, pivots: Buffer) -> Buffer:
    """The four `_sums` of each slice, as means. Slices are flat, with channels varying fastest."""
    columns, (dy, x) = _matrices(shape, axes, dy, x)
    if columns:
        depth = _depth(x.shape[1])
        sums = np.zeros((4, -(-len(x) // depth), x.shape[1]))
        spread = pivots.repeat(shape[2])
        parallel_for(_column_sums, sums.shape[1], 2 * x.size, dy, x, spread, depth, sums)
        sums = sums.sum(axis=1).reshape(4, *shape[1:]).sum(axis=2)
    else:
        sums = np.empty((4, len(x)))
        parallel_for(_run_sums, len(x), 2 * x.size, dy, x, pivots, sums)
        sums = sums.reshape(4, -1, len(pivots)).sum(axis=1)
    return sums * (len(pivots) / x.size)  # type: ignore[no-any-return]


def _channel_moments(
    dy: Buffer | None, x: Buffer, shape: Shape, axes: Axes, eps: float
) -> tuple[Buffer, Buffer, Buffer, Buffer, Buffer] | None:
    """`_row_moments` of each slice, as (slices of a channel, channels); None if they are unsafe."""
    pivots = first_entries(x.reshape(shape), axes).astype(np.float64).ravel()
    if x.itemsize == 8:
        pivots += _channel_means(None, x, shape, axes, pivots)[0]
    offset, square, level, tilt = _channel_means(dy, x, shape, axes, pivots).reshape(
        4, -1, shape[1]
    )
    variance = abs(square - offset * offset)
    if x.itemsize == 8 and not ((variance + eps > _LEAST) & (variance + abs(tilt) < _MOST)).all():
        return None
    return (
        pivots.reshape(offset.shape),
        offset,
        variance,
        level,
        tilt - level * offset + (level - level),
    )


def _combine(
    dy: Any, x: Buffer, shape: Shape, axes: Axes, given: tuple[Buffer, ...], out: Buffer
) -> Buffer:
    """`(x - pivot) * slope + shift`; with `dy`, that plus `dy`, times `gain`."""
    terms = np.empty((4, given[0].size))
    for term, values in zip(terms, given, strict=False):
        term[:] = values.ravel()
    columns, (dy, x, target) = _matrices(shape, axes, dy, x, out)
    loop = _combine_columns if columns else _combine_runs
    parallel_for(
        loop, len(x), 2 * x.size, dy, x, terms.repeat(shape[2], 1) if columns else terms, target
    )
    return out


def _finite(gamma: Buffer) -> bool:
    """`_combine` multiplies terms by gamma that are meant to cancel."""
    return math.isfinite(gamma.sum())


def _computable(x: Buffer) -> Buffer:
    return x.astype(np.float32) if x.dtype == FLOAT16 else x


def _as_rows(x: Buffer, shape: Shape) -> Buffer:
    """LayerNorm's slices as the rows of a matrix; a copy unless they lie on the last axis."""
    return np.ascontiguousarray(x.reshape(shape).swapaxes(1, 2)).reshape(-1, shape[1])


def _from_rows(rows: Buffer, shape: Shape, like: Buffer) -> Buffer:
    swapped = rows.reshape(shape[0], shape[2], shape[1]).swapaxes(1, 2)
    return np.ascontiguousarray(swapped).reshape(like.shape)


@tuned
def standardize(
    xp: Xp, x: Buffer, gamma: Buffer, beta: Buffer, shape: Shape, axes: Axes, eps: float
) -> Any:
    dtype, x = x.dtype, _computable(x)
    gamma, beta, y = gamma.astype(np.float64), beta.astype(np.float64), destination(None, x)
    if axes == (1,):
        rows = _as_rows(x, shape)
        statistics, target = np.empty((2, len(rows))), y.reshape(rows.shape)
        if not parallel_for(
            _layer, len(rows), 3 * x.size, rows, gamma, beta, eps, statistics, target
        ):
            return DECLINED
        y = y if shape[2] == 1 else _from_rows(y, shape, x)
        return y.astype(dtype, copy=False), *statistics.reshape(2, shape[0], 1, shape[2])
    if (moments := _channel_moments(None, x, shape, axes, eps)) is None or not _finite(gamma):
        return DECLINED
    pivot, offset, variance, _, _ = moments
    slope = gamma / np.sqrt(variance + eps)
    _combine(None, x, shape, axes, (pivot, slope, beta - offset * slope), y)
    return y.astype(dtype, copy=False), (pivot + offset)[..., None], np.sqrt(variance)[..., None]


@tuned
def standardize_gradient(
    xp: Xp,
    dy: Buffer,
    x: Buffer,
    gamma: Buffer,
    shape: Shape,
    axes: Axes,
    eps: float,
    for_data: bool,
    for_parameters: bool,
    out: Buffer | None,
) -> Any:
    out = None if x.dtype == FLOAT16 else out
    dy, x, gamma = _computable(dy), _computable(x), gamma.astype(np.float64)
    dx = destination(out, x) if for_data else None
    if axes == (1,):
        heads, rows, depth = _as_rows(dy, shape), _as_rows(x, shape), _depth(shape[1])
        blocks = -(-len(rows) // depth)
        sums = np.zeros((blocks if for_parameters else 0, 2, shape[1]))
        target = np.empty((0, 0), x.dtype) if dx is None else dx.reshape(rows.shape)
        arguments = heads, rows, gamma, eps, depth, sums, target
        if not parallel_for(_layer_gradient, blocks, 4 * x.size, *arguments):
            return DECLINED
        return dx if dx is None or shape[2] == 1 else _from_rows(dx, shape, x), *sums.sum(axis=0)
    if (moments := _channel_moments(dy, x, shape, axes, eps)) is None or not _finite(gamma):
        return DECLINED
    pivot, offset, variance, level, tilt = moments
    inverse, count = 1 / np.sqrt(variance + eps), x.size // pivot.size
    if dx is not None:
        pull = tilt * inverse * inverse
        _combine(dy, x, shape, axes, (pivot, -pull, offset * pull - level, gamma * inverse), dx)
    return dx, (tilt * inverse).sum(axis=0) * count, level.sum(axis=0) * count


@tuned
def rescale(xp: Xp, x: Buffer, mean: Buffer, scale: Buffer, beta: Buffer, shape: Shape) -> Buffer:
    source = _computable(x)
    y = _combine(None, source, shape, (0, 2), (mean, scale, beta), destination(None, source))
    return y.astype(x.dtype, copy=False)
