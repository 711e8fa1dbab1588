"""Picking one entry along an axis for each position of the other axes."""

from __future__ import annotations

import math

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import around, as_axis, one_of, reduced_shape
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.rows import valid_indices
from ndgrad.operator.registry import public

__all__ = ["choose_element_0index", "pick"]


def flat_positions(xp: Xp, shape: Shape, axis: int, indices: Buffer) -> Buffer:
    """Where `indices` along `axis` lie in the flattened array. Their other axes are the array's."""
    outer, length, inner = around(shape, axis, axis)
    starts = xp.arange(outer).reshape(outer, 1, 1) * (length * inner)
    steps = indices.reshape(outer, indices.shape[axis], inner)
    positions = starts + (steps if inner == 1 else steps * inner + xp.arange(inner))
    return positions.reshape(indices.shape)  # type: ignore[no-any-return]


def placed(xp: Xp, values: Buffer, positions: Buffer, shape: Shape) -> Buffer:
    """Zeros of this shape, with `values` at distinct flat `positions`."""
    result = xp.zeros(math.prod(shape), values.dtype)
    result[positions.reshape(-1)] = values.reshape(-1)
    return result.reshape(shape)


@public("pick", "choose_element_0index")
def pick(
    data: Array[A],
    index: Array[A],
    axis: int = -1,
    keepdims: bool = False,
    mode: str = "clip",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """One entry along an axis for each position of the other axes, such as each label's score.

    For a matrix and the last axis, `result[i] = data[i, index[i]]`.

    Storage types: dense only.

    Args:
        data: The array to pick from.
        index: Indices of any dtype, in the shape of `data` without `axis`. Axes of size 1 may be
            added.
        axis: The axis that the indices refer to.
        keepdims: Keep that axis, with size 1.
        mode: For an index out of range, `"clip"` takes the nearer end, and `"wrap"` takes it modulo
            the size of the axis.

    Examples:
        >>> mx.nd.pick(mx.nd.array([[1, 2], [3, 4]]), mx.nd.array([1, 0])).asnumpy()
        array([2., 3.], dtype=float32)
    """
    return _pick(data, index, params=(axis, keepdims, mode), out=out)


choose_element_0index = pick


@builtin(
    "pick",
    lambda x, index, axis, keepdims, mode: reduced_shape(x.shape, (axis,), keepdims),
    indices=(1,),
)
def _pick(xp: Xp, x: Buffer, index: Buffer, axis: int, keepdims: bool, mode: str) -> Kept:
    index = valid_indices(xp, index, x.shape[axis], mode).reshape(reduced_shape(x.shape, (axis,)))
    positions = flat_positions(xp, x.shape, axis, index)
    positions = positions.reshape(reduced_shape(x.shape, (axis,), keepdims))
    return Kept(x.take(positions), positions)


@_pick.parameter_shapes
def _index_shape(shape: Shape, axis: int, *others: object) -> dict[int, Shape]:
    return {1: reduced_shape(shape, (as_axis(axis, len(shape)),), keepdims=False)}


@_pick.check
def _check_pick(
    x: Shaped, index: Shaped, axis: int, keepdims: bool, mode: str
) -> tuple[int, bool, str]:
    one_of(mode, ("clip", "wrap"), "mode")
    axis = as_axis(axis, x.ndim)
    needed = reduced_shape(x.shape, (axis,), keepdims=False)
    if [size for size in index.shape if size != 1] != [size for size in needed if size != 1]:
        raise ValueError(f"index must have the shape of the other axes, {needed}")
    if x.shape[axis] == 0 and 0 not in needed:
        raise IndexError("cannot pick from an axis of size 0")
    return axis, bool(keepdims), mode


@_pick.backward(saves=(CHOICE,))
def _backward_pick(xp: Xp, wrt: Wrt, dy: Buffer, positions: Buffer, *_: object) -> Gradients:
    return wrt[0] and placed(xp, dy, positions, wrt[0].shape), None
