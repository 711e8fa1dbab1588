"""The log-probability of labels under a softmax, with no full-size result."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import around, as_axis, reduced_shape
from ndgrad.operator.backward import CACHE, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.nn.probabilities import along, check_one_per_slice, clipped_indices
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["softmax_cross_entropy"]

_SHORT_ROW = 32  # NumPy starts a loop for each row, so it finds the maxima of columns sooner


@public("picked_log_softmax")
def picked_log_softmax(
    data: Array[A],
    label: Array[A],
    axis: int = -1,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """`pick(log_softmax(data, axis), label, axis, keepdims=True)` in one step. Labels are clipped.

    >>> picked_log_softmax(mx.nd.array([[0, -1000]]), mx.nd.array([1])).asnumpy()
    array([[-1000.]], dtype=float32)
    """
    return _picked(data, label, params=(axis,), out=out)


@public("softmax_cross_entropy")
def softmax_cross_entropy(
    data: Array[A], label: Array[A], out: A | None = None, name: str | None = None
) -> A:
    """Compute the cross-entropy loss of a batch: `-sum(log_softmax(data)[i, label[i]] for i)`.

    Storage types: dense only.

    Args:
        data: Scores before softmax, of shape `(batch, classes)`.
        label: Class numbers from 0 to `classes - 1`, of shape `(batch,)`. Others are refused.

    Returns:
        The sum over the batch, of shape `(1,)`.

    Examples:
        >>> scores, label = mx.nd.array([[0, -1000]]), mx.nd.array([1])
        >>> mx.nd.softmax_cross_entropy(scores, label).asnumpy()
        array([1000.], dtype=float32)
    """
    return _summed(data, label, params=(-1,), out=out)


def refuse_unknown_classes(label: Buffer, classes: int, used: Buffer | bool = True) -> None:
    """Raise unless each label, where it is `used`, is a class number."""
    label = label.astype(np.float64)
    if (~((label >= 0) & (label < classes)) & used).any().item():
        raise IndexError(f"labels must be from 0 to {classes - 1}")


@tunable(cpu="nn.softmax")
def _log_partition(xp: Xp, x: Buffer, axis: int) -> tuple[Buffer, Buffer]:
    """`peak = max(x)` and `log(sum(exp(x - peak)))`, with size 1 on `axis`, in at least float32."""
    x = x.astype(np.float32) if x.dtype == FLOAT16 else x
    if xp is np and axis == x.ndim - 1 and x.shape[axis] < _SHORT_ROW:
        peak = np.ascontiguousarray(x.T).max(axis=0).T[..., None]
    else:
        peak = x.max(axis=axis, keepdims=True)
    return peak, xp.log(xp.exp(x - peak).sum(axis=axis, keepdims=True))


@tunable(cpu="nn.softmax", cuda="softmax")
def _picked_gradient(
    xp: Xp,
    dy: Buffer,
    x: Buffer,
    picks: Buffer,
    peak: Buffer,
    log_sum: Buffer,
    axis: int,
    out: Buffer | None,
) -> Buffer:
    """`dy` and `picks`, which are int64 and in range, are shaped like `peak`."""
    return ((along(xp, x, axis) == picks) - xp.exp(x - peak - log_sum)) * dy  # type: ignore[no-any-return]


def _picks_and_partition(
    xp: Xp, x: Buffer, label: Buffer, axis: int
) -> tuple[Buffer, Buffer, Buffer]:
    peak, log_sum = _log_partition(xp, x, axis)
    return clipped_indices(xp, label, x.shape[axis] - 1, peak.shape), peak, log_sum


@tunable(cuda="softmax")
def _log_probabilities(xp: Xp, x: Buffer, label: Buffer, axis: int) -> Kept:
    picks, peak, log_sum = cache = _picks_and_partition(xp, x, label, axis)
    outer, classes, inner = around(x.shape, axis, axis)
    places = xp.arange(0, outer * classes, classes)[:, None] + picks.reshape(outer, inner)
    if inner != 1:
        places = places * inner + xp.arange(inner)
    return Kept(x.take(places).reshape(peak.shape) - peak - log_sum, cache)


@builtin(
    "picked_log_softmax",
    lambda x, label, axis: reduced_shape(x.shape, (axis,)),
    dtypes="float",
    indices=(1,),
)
def _picked(xp: Xp, x: Buffer, label: Buffer, axis: int) -> Kept:
    picked, cache = _log_probabilities(xp, x, label, axis)
    return Kept(picked.astype(x.dtype, copy=False), cache)


@_picked.parameter_shapes
def _label_shape(shape: Shape, axis: int) -> dict[int, Shape]:
    return {1: reduced_shape(shape, (as_axis(axis, len(shape)),), keepdims=False)}


@_picked.check
def _check_picked(x: Shaped, label: Shaped, axis: int) -> tuple[int]:
    axis = as_axis(axis, x.ndim)
    if not x.shape[axis]:
        raise ValueError(f"axis {axis} has no classes")
    check_one_per_slice(x, label, axis, "label")
    return (axis,)


def _backward_picked(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    x: Buffer,
    label: Buffer,
    cache: tuple[Buffer, Buffer, Buffer] | None,
    axis: int,
) -> Gradients:
    if wrt[0] is None:
        return None, None
    picks, peak, log_sum = cache or _picks_and_partition(xp, x, label, axis)
    dy = dy if dy.shape == peak.shape else xp.broadcast_to(dy, peak.shape)
    return _picked_gradient(xp, dy, x, picks, peak, log_sum, axis, wrt[0].out), None


_picked.backward(saves=(0, 1, CACHE))(_backward_picked)


@builtin("softmax_cross_entropy", lambda *_: (1,), dtypes="float", indices=(1,))
def _summed(xp: Xp, x: Buffer, label: Buffer, axis: int) -> Kept:
    refuse_unknown_classes(label, x.shape[1])
    picked, cache = _log_probabilities(xp, x, label, axis)
    return Kept((-picked).sum().astype(x.dtype), cache)


@_summed.check
def _check_summed(x: Shaped, label: Shaped, axis: int) -> tuple[int]:
    if x.ndim != 2:
        raise ValueError("data must be a matrix, with a row for each example")
    return _check_picked(x, label, axis)


@_summed.backward(saves=(0, 1, CACHE))
def _backward_summed(xp: Xp, wrt: Wrt, dy: Buffer, *saved: Any) -> Gradients:
    return _backward_picked(xp, wrt, -dy, *saved)
