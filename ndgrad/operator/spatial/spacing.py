"""`dilate` and `scale_shift`, the small layout and per-channel operators of compiled models."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import around, as_axis
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.registry import public
from ndgrad.operator.spatial.windows import as_sizes
from ndgrad.operator.tiers import widened

__all__ = ["dilate", "scale_shift"]


@public("dilate")
def dilate(
    data: Array[A], strides: int | Sequence[int], out: A | None = None, name: str | None = None
) -> A:
    """Insert zeros between the elements of an array.

    An axis of size `n` grows to `(n - 1) * stride + 1`.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        strides: The distance between the old elements in the result: a number for each axis, or one
            for all.

    Examples:
        >>> mx.nd.dilate(mx.nd.array([[1, 2, 3]]), (1, 2)).asnumpy()
        array([[1., 0., 2., 0., 3.]], dtype=float32)
    """
    return _dilate(data, params=(strides,), out=out)


def _every(strides: Shape) -> tuple[slice, ...]:
    return tuple(slice(None, None, stride) for stride in strides)


def _dilated_shape(x: Shaped, strides: Shape) -> Shape:
    return tuple(max(0, (n - 1) * stride + 1) for n, stride in zip(x.shape, strides, strict=True))


@builtin("dilate", _dilated_shape)
def _dilate(xp: Xp, x: Buffer, strides: Shape) -> Buffer:
    y = xp.zeros(_dilated_shape(x, strides), x.dtype)
    y[_every(strides)] = x
    return y


@_dilate.check
def _check_dilate(x: Shaped, strides: object) -> tuple[Shape]:
    return (as_sizes(strides, x.ndim, "strides", 1),)


@_dilate.backward()
def _backward_dilate(xp: Xp, wrt: Wrt, dy: Buffer, strides: Shape) -> Buffer:
    return dy[_every(strides)]


@public("scale_shift")
def scale_shift(
    data: Array[A],
    scale: Array[A],
    shift: Array[A],
    axis: int = 1,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Scale and shift each channel: `data * scale + shift`.

    Storage types: dense only.

    Args:
        data: An array with its channels on `axis`.
        scale: The factors, of shape `(channels,)`.
        shift: The terms, of shape `(channels,)`.
        axis: The channel axis.

    Returns:
        An array with the shape of `data`.

    Examples:
        >>> scale, shift = mx.nd.array([2, 3]), mx.nd.array([0, 1])
        >>> mx.nd.scale_shift(mx.nd.ones((1, 2)), scale, shift).asnumpy()
        array([[2., 4.]], dtype=float32)
    """
    return _scale_shift(data, scale, shift, params=(axis,), out=out)


@builtin("scale_shift", like_input)
@widened
def _scale_shift(xp: Xp, x: Buffer, scale: Buffer, shift: Buffer, axis: int) -> Buffer:
    y = x.reshape(around(x.shape, axis, axis)) * scale[:, None]
    y += shift[:, None]
    return y.reshape(x.shape)  # type: ignore[no-any-return]


@_scale_shift.parameter_shapes
def _vector_shapes(shape: Shape, axis: int) -> dict[int, Shape]:
    return dict.fromkeys((1, 2), (shape[as_axis(axis, len(shape))],))


@_scale_shift.check
def _check_scale_shift(x: Shaped, scale: Shaped, shift: Shaped, axis: int) -> tuple[int]:
    wanted = _vector_shapes(x.shape, axis)[1]
    if scale.shape != wanted or shift.shape != wanted:
        raise ValueError(f"scale and shift must have shape {wanted}")
    return (as_axis(axis, x.ndim),)


@_scale_shift.backward(saves=(0, 1))
@widened
def _backward_scale_shift(
    xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, scale: Buffer, axis: int
) -> Gradients:
    slabs = dy.reshape(around(x.shape, axis, axis))
    return (
        wrt[0] and (slabs * scale[:, None]).reshape(x.shape),
        wrt[1] and (slabs * x.reshape(slabs.shape)).sum(axis=(0, 2), dtype=np.float64),
        wrt[2] and slabs.sum(axis=(0, 2), dtype=np.float64),
    )
