"""Arrays made from another's shape alone."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core import storage
from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import INT64, DType, Shape, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Storage
from ndgrad.operator.arguments import Axis, as_axis, as_float, as_int
from ndgrad.operator.builtin import Builtin, builtin, last_shape, like_input, route_by_stype
from ndgrad.operator.conversion import identity, on_device
from ndgrad.operator.plan import Infer, Typed
from ndgrad.operator.registry import public
from ndgrad.operator.routes import Kernel
from ndgrad.operator.shape.arguments import as_tuple

__all__ = ["ones_like", "shape_array", "size_array", "zeros_like"]


def _from_shape(infer: Infer) -> Callable[[Kernel], Builtin]:
    """Make an operator of a kernel that reads no values, and so serves every storage type."""

    def define(kernel: Kernel) -> Builtin:
        operator = Builtin(kernel.__name__.lstrip("_"), kernel, infer, flat=True)
        operator.route("sparse", gives="default")(kernel)
        return operator

    return define


@public("zeros_like")
def zeros_like(
    data: Array[A],
    out: A | None = None,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> A:
    """An array of zeros with the shape and device of another.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: The array to match. Its values are not read.
        dtype: The result's dtype, by default that of `data`.
    """
    return _zeros_like(data, params=(dtype,), out=out)


def _retyped(x: Shaped, dtype: DType) -> Typed:
    return Typed(x.shape, dtype)


@builtin("zeros_like", _retyped, flat=True)
def _zeros_like(xp: Xp, x: Storage, dtype: DType) -> Storage:
    return storage.zeros(xp, x.shape, dtype, storage.stype_of(x))


_zeros_like.route("sparse", gives="same")(_zeros_like.kernel)


def zeros_as(data: Array[A], stype: str) -> A:
    """`zeros_like`, with any storage type."""
    return _zeros_as(data, params=(stype,))


@builtin("zeros_as", like_input, flat=True)
def _zeros_as(xp: Xp, x: Storage, stype: str) -> Storage:
    return storage.zeros(xp, x.shape, x.dtype, stype)


route_by_stype(_zeros_as)


@public("ones_like")
def ones_like(
    data: Array[A],
    out: A | None = None,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> A:
    """An array of ones with the shape and device of another.

    Storage types: any input gives a dense result.

    Args:
        data: The array to match. Its values are not read.
        dtype: The result's dtype, by default that of `data`.
    """
    return _ones_like(data, params=(dtype,), out=out)


@_from_shape(_retyped)
def _ones_like(xp: Xp, x: Storage, dtype: DType) -> Buffer:
    return xp.ones(x.shape, dtype)


@_zeros_like.check
@_ones_like.check
def _check_dtype(x: Shaped, dtype: DTypeLike | None) -> tuple[DType]:
    return (as_dtype(dtype, x.dtype),)


@public("shape_array")
def shape_array(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """The shape of an array, as an int64 vector on the same device.

    Storage types: any input gives a dense result.

    Args:
        data: An array of any shape. Its values are not read.
    """
    return _shape_array(data, out=out)


@_from_shape(lambda x: Typed((x.ndim,), INT64))
def _shape_array(xp: Xp, x: Storage) -> Buffer:
    return xp.array(x.shape, np.int64)


@public("size_array")
def size_array(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """The number of entries in an array, as an int64 array of shape `(1,)`.

    Storage types: any input gives a dense result. Entries that are not stored count too.

    Args:
        data: An array of any shape. Its values are not read.
    """
    return _size_array(data, out=out)


@_from_shape(lambda x: Typed((1,), INT64))
def _size_array(xp: Xp, x: Storage) -> Buffer:
    return xp.full(1, math.prod(x.shape), np.int64)


@public("arange_like", "_contrib_arange_like")
def arange_like(
    data: Array[A],
    start: float = 0.0,
    step: float = 1.0,
    repeat: int = 1,
    ctx: Context | None = None,
    axis: int | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The values `start, start + step, ...`, as many as fill another array or one of its axes.

    Storage types: any input gives a dense result.

    Args:
        data: The array whose shape and dtype the result has. Its values are not read.
        start: The first value.
        step: The distance between values.
        repeat: How many times each value appears in a row.
        ctx: The result's device, by default that of `data`.
        axis: If it is given, the result is a vector as long as this axis of `data`.

    Examples:
        >>> mx.nd.contrib.arange_like(mx.nd.zeros((2, 3)), axis=1).asnumpy()
        array([0., 1., 2.], dtype=float32)
    """
    params = start, step, repeat, axis
    if not ctx:  # MXNet's default is ""
        return _arange_like(data, params=params, out=out)
    result = on_device(_arange_like(data, params=params), as_context(ctx))
    return result if out is None else identity(result, out=out)


@_from_shape(last_shape)
def _arange_like(
    xp: Xp, x: Storage, start: float, step: float, repeat: int, shape: Shape
) -> Buffer:
    steps = xp.arange(math.prod(shape)) // repeat
    return (start + step * steps).astype(x.dtype).reshape(shape)  # type: ignore[no-any-return]


@_arange_like.check
def _check_arange_like(
    x: Shaped, start: float, step: float, repeat: int, axis: int | None
) -> tuple[float, float, int, Shape]:
    shape = x.shape if axis is None else (x.shape[as_axis(axis, x.ndim)],)
    return as_float(start, "start"), as_float(step, "step"), as_int(repeat, "repeat", 1), shape


@public("index_array", "_contrib_index_array")
def index_array(
    data: Array[A], axes: Axis = None, out: A | None = None, name: str | None = None
) -> A:
    """The coordinates of each entry of an array: for a matrix, `result[i, j]` is `[i, j]`.

    Storage types: any input gives a dense result.

    Args:
        data: An array of any shape. Its values are not read.
        axes: The axes whose coordinates are wanted, in order. By default it is all of them.

    Returns:
        An int64 array of shape `(*data.shape, len(axes))`.
    """
    return _index_array(data, params=(axes,), out=out)


@_from_shape(lambda x, axes: Typed((*x.shape, len(axes)), INT64))
def _index_array(xp: Xp, x: Storage, axes: list[int]) -> Buffer:
    indices = xp.indices(x.shape, np.int64)
    return xp.stack([indices[axis] for axis in axes], -1)


@_index_array.check
def _check_index_array(x: Shaped, axes: Axis) -> tuple[list[int]]:
    return ([as_axis(axis, x.ndim) for axis in as_tuple(axes) or range(x.ndim)],)
