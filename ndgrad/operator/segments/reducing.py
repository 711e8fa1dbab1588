"""Reducing and normalising the rows that share an id."""

from __future__ import annotations

import math

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_axis, as_int, one_of
from ndgrad.operator.backward import CHOICE, OUTPUT, Gradients, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.kernels import runs
from ndgrad.operator.kernels.formula import refuse_bool
from ndgrad.operator.kernels.rows import gathered
from ndgrad.operator.registry import public

__all__ = ["index_add", "segment_reduce", "segment_softmax"]

MODES = ("sum", "mean", "max")


def as_matrix(x: Buffer) -> Buffer:
    return x.reshape(len(x), math.prod(x.shape[1:]))


def _check_segments(x: Shaped, ids: Shaped, num_segments: int) -> int:
    refuse_bool(x.dtype)
    if ids.shape != x.shape[:1]:
        raise ValueError(f"ids must be a vector with an entry for each of the {x.shape[0]} rows")
    return as_int(num_segments, "num_segments", 0)


@public("segment_reduce")
def segment_reduce(
    data: Array[A],
    ids: Array[A],
    num_segments: int,
    mode: str = "sum",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Take the sum, mean or maximum of the rows that share an id.

    Row `s` of the result reduces `data[ids == s]`, and is 0 if there are no such rows. The gradient
    of a maximum goes to the first row that has it.

    Storage types: dense only.

    Args:
        data: An array of shape `(rows, ...)`.
        ids: Each row's segment, from 0 to `num_segments - 1`, of shape `(rows,)`. They need not be
            sorted.
        num_segments: The number of segments.
        mode: "sum", "mean" or "max".

    Returns:
        An array of shape `(num_segments, ...)`.

    Examples:
        >>> mx.nd.segment_reduce(mx.nd.array([1, 2, 4]), mx.nd.array([2, 0, 2]), 3).asnumpy()
        array([2., 0., 5.], dtype=float32)
    """
    return _segment_reduce(data, ids, params=(num_segments, mode), out=out)


@builtin("segment_reduce", lambda x, ids, count, mode: (count, *x.shape[1:]), indices=(1,))
def _segment_reduce(xp: Xp, x: Buffer, ids: Buffer, num_segments: int, mode: str) -> Kept:
    ids = runs.checked_ids(xp, ids, num_segments, "segment id")
    groups, shape = runs.grouped(xp, ids, num_segments), (num_segments, *x.shape[1:])
    rows, starts = as_matrix(x), groups.with_empty_runs(xp, num_segments)
    if mode == "max":
        peaks, winners = runs.run_maxima(xp, rows, groups.picks, starts)
        return Kept(peaks.reshape(shape), (groups.picks, winners))
    shares = runs.mean_weights(xp, groups.picks, starts, x.dtype) if mode == "mean" else None
    y = runs.run_sums(xp, rows[:, None], groups.picks, starts, shares)
    return Kept(y.reshape(shape), (ids, starts))


@_segment_reduce.check
def _check_reduce(x: Shaped, ids: Shaped, num_segments: int, mode: str) -> tuple[int, str]:
    one_of(mode, MODES, "mode")
    if mode == "mean" and x.dtype.kind != "f":
        raise TypeError(f"a mean needs a floating-point dtype, not {x.dtype}")
    return _check_segments(x, ids, num_segments), mode


@_segment_reduce.backward(saves=(CHOICE,))
def _backward_segment_reduce(
    xp: Xp, wrt: Wrt, dy: Buffer, kept: tuple[Buffer, Buffer], num_segments: int, mode: str
) -> Gradients:
    if wrt[0] is None:
        return None, None
    rows = as_matrix(dy)
    if mode == "max":
        picks, winners = kept
        dx = runs.maxima_gradient(xp, rows, winners, picks, len(picks))
    else:
        ids, starts = kept
        if mode == "mean":
            rows = (rows * runs.run_shares(xp, starts, dy.dtype)).astype(dy.dtype, copy=False)
        dx = gathered(xp, rows, ids)
    return dx.reshape(wrt[0].shape), None


@public("segment_softmax")
def segment_softmax(
    data: Array[A], ids: Array[A], num_segments: int, out: A | None = None, name: str | None = None
) -> A:
    """Apply softmax over the rows that share an id, for each column separately.

    Row `i` of the result is `exp(data[i]) / sum(exp(data[ids == ids[i]]))`.

    Storage types: dense only.

    Args:
        data: Floats of shape `(rows, ...)`.
        ids: Each row's segment, from 0 to `num_segments - 1`, of shape `(rows,)`. They need not be
            sorted.
        num_segments: The number of segments.

    Returns:
        An array with the shape of `data`.

    Examples:
        >>> scores, ids = mx.nd.array([900, 5, 900]), mx.nd.array([1, 0, 1])
        >>> mx.nd.segment_softmax(scores, ids, 2).asnumpy()
        array([0.5, 1. , 0.5], dtype=float32)
    """
    return _segment_softmax(data, ids, params=(num_segments,), out=out)


@builtin("segment_softmax", like_input, dtypes="float", indices=(1,))
def _segment_softmax(xp: Xp, x: Buffer, ids: Buffer, num_segments: int) -> Kept:
    ids = runs.checked_ids(xp, ids, num_segments, "segment id")
    picks, starts, _ = runs.grouped(xp, ids, num_segments)
    return Kept(runs.run_softmax(xp, as_matrix(x), picks, starts).reshape(x.shape), (picks, starts))


_segment_softmax.check(lambda x, ids, num_segments: (_check_segments(x, ids, num_segments),))


@_segment_softmax.backward(saves=(OUTPUT, CHOICE))
def _backward_segment_softmax(
    xp: Xp, wrt: Wrt, dy: Buffer, y: Buffer, kept: tuple[Buffer, Buffer], num_segments: int
) -> Gradients:
    return runs.run_softmax_gradient(xp, as_matrix(dy), as_matrix(y), *kept).reshape(y.shape), None


@public("index_add")
def index_add(
    data: Array[A],
    indices: Array[A],
    values: Array[A],
    axis: int = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Add slices to a copy of an array: `result[indices[i]] += values[i]`, along an axis.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        indices: A vector of positions on `axis`. They may repeat. One that is negative or too large
            is refused.
        values: An array shaped like `data`, but with `len(indices)` slices on `axis`.
        axis: The axis that `indices` refers to.

    Returns:
        An array with the shape of `data`.

    Examples:
        >>> mx.nd.index_add(mx.nd.ones(3), mx.nd.array([2, 2]), mx.nd.array([3, 4])).asnumpy()
        array([1., 1., 8.], dtype=float32)
    """
    return _index_add(data, indices, values, params=(axis,), out=out)


@builtin("index_add", like_input, indices=(1,))
def _index_add(xp: Xp, x: Buffer, indices: Buffer, values: Buffer, axis: int) -> Kept:
    ids = runs.checked_ids(xp, indices, x.shape[axis], "position")
    picks, starts, distinct = runs.grouped(xp, ids, x.shape[axis])
    slices = values.swapaxes(0, axis)
    sums = runs.run_sums(xp, as_matrix(slices)[:, None], picks, starts, None)
    y = x.copy()
    y.swapaxes(0, axis)[distinct] += sums.reshape(len(distinct), *slices.shape[1:])
    return Kept(y, ids)


@_index_add.check
def _check_index_add(x: Shaped, indices: Shaped, values: Shaped, axis: int) -> tuple[int]:
    refuse_bool(x.dtype)
    axis = as_axis(axis, x.ndim)
    if indices.ndim != 1:
        raise ValueError("indices must be a vector")
    wanted: Shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if values.shape != wanted:
        raise ValueError(f"values must have shape {wanted}, with a slice for each index")
    return (axis,)


@_index_add.backward(saves=(CHOICE,))
def _backward_index_add(xp: Xp, wrt: Wrt, dy: Buffer, ids: Buffer, axis: int) -> Gradients:
    return dy, None, wrt[2] and (dy.take(ids, axis=axis) if axis else gathered(xp, dy, ids))
