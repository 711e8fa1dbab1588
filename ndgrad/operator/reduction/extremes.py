"""The largest and smallest entries, and where they are."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.storage import Csr, RowSparse, Storage, to_dense
from ndgrad.core.tape import Wrt
from ndgrad.core.threads import parallel
from ndgrad.operator.arguments import Axes, as_axis, reduced_shape
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.reduction.family import reduction
from ndgrad.operator.registry import public, register

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

_SHARED = 1 << 18  # entries from which the cores share the work


def in_slabs(xp: Xp, function: Callable[[Buffer], Buffer], x: Buffer, axes: Axes) -> Buffer:
    """`function(x)`, which works along `axes` and keeps the rank, on all cores if `x` is large."""
    free = [axis for axis, size in enumerate(x.shape) if axis not in axes and size > 1]
    if xp is not np or x.size < _SHARED or not free or (axes and free[0] == x.ndim - 1):
        return function(x)  # slabs across the last axis would not be read in runs
    lead = (slice(None),) * free[0]
    slabs = parallel(
        lambda start, stop: function(x[(*lead, slice(start, stop))]), x.shape[free[0]], x.size
    )
    return slabs[0] if len(slabs) == 1 else np.concatenate(slabs, free[0])


def _refuse_empty(shape: Shape, axes: Axes) -> None:
    if any(shape[axis] == 0 for axis in axes):
        raise ValueError("an axis of size 0 has no largest or smallest entry")


def _extreme(name: str, ufunc: str) -> Operator:
    def over(xp: Xp, x: Buffer, axes: Axes) -> Buffer:
        def of(part: Buffer) -> Buffer:
            return getattr(part, name)(axis=axes, keepdims=True)

        if xp is np and x.size >= _SHARED and axes[:1] == (0,) and len(x) > 1:
            slabs = parallel(lambda start, stop: of(x[start:stop]), len(x), x.size)
            return of(np.concatenate(slabs))
        return in_slabs(xp, of, x, axes)

    @register(name)
    def operator(xp: Xp, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
        _refuse_empty(x.shape, axis)
        return over(xp, x, axis).reshape(shape)

    def with_zero(xp: Xp, found: Buffer) -> Buffer:
        return getattr(xp, ufunc)(found, found.dtype.type(0))

    @operator.route("row_sparse", gives="default")
    def of_rows(xp: Xp, x: RowSparse, axis: Axes, shape: Shape) -> Buffer:
        _refuse_empty(x.shape, axis)
        if not x.size:
            return xp.zeros(shape, x.dtype)
        found = over(xp, x.data, axis)
        if 0 not in axis:
            found = to_dense(xp, RowSparse(found, x.indices, reduced_shape(x.shape, axis)))
        elif len(x.indices) < x.shape[0]:
            found = with_zero(xp, found)
        return found.reshape(shape)

    @operator.route("csr", gives="default", when=an_axis_is_reduced)
    def of_csr(xp: Xp, x: Csr, axis: Axes, shape: Shape) -> Buffer:
        _refuse_empty(x.shape, axis)
        if not x.size:
            return xp.zeros(shape, x.dtype)
        if len(axis) == 2:
            found = over(xp, x.data, (0,))
            return (found if x.size == math.prod(x.shape) else with_zero(xp, found)).reshape(shape)
        groups, count = (x.rows(xp) if axis == (1,) else x.indices), x.shape[1 - axis[0]]
        found = _by_group(xp, ufunc, x.data, groups, count)
        full = xp.bincount(groups, minlength=count) == x.shape[axis[0]]
        return xp.where(full, found, with_zero(xp, found)).reshape(shape)

    operator.backward(saves=(0, OUTPUT))(_share_among_ties)
    return operator


def _by_group(xp: Xp, ufunc: str, values: Buffer, groups: Buffer, count: int) -> Buffer:
    """The extreme of each group's values, or zero for a group that has none."""
    if values.dtype == np.int64:  # which CuPy's `at` lacks; flipping a bit keeps the order
        sign = np.uint64(1 << 63)
        found = _by_group(xp, ufunc, values.view(np.uint64) ^ sign, groups, count)
        return xp.where(xp.bincount(groups, minlength=count) > 0, (found ^ sign).view(np.int64), 0)
    wide = values if values.dtype.itemsize >= 4 else values.astype(np.float32)
    found = xp.zeros(count, wide.dtype)
    found[groups] = wide
    getattr(xp, ufunc).at(found, groups, wide)
    return found.astype(values.dtype, copy=False)


def an_axis_is_reduced(x: Csr, axis: Axes, shape: Shape) -> bool:
    return bool(axis)


def _share_among_ties(
    xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, y: Buffer, axis: Axes, shape: Shape
) -> Buffer:
    kept = reduced_shape(x.shape, axis)
    winners = (x == y.reshape(kept)) | xp.isnan(x)  # any NaN is the result of its slice
    shares = dy.reshape(kept) / winners.sum(axis=axis, keepdims=True)
    return xp.where(winners, shares.astype(x.dtype), 0)


_TIES = "entry. Tied entries share the gradient equally."
max = max_axis = reduction(_extreme("max", "maximum"), f"The largest {_TIES}", "max_axis")
min = min_axis = reduction(_extreme("min", "minimum"), f"The smallest {_TIES}", "min_axis")


def holds_indices(dtype: DType, count: int) -> bool:
    """Whether `dtype` represents every index below `count` exactly."""
    if dtype.kind == "f":
        return count - 1 <= 2 << np.finfo(dtype).nmant
    return dtype.kind != "b" and count - 1 <= np.iinfo(dtype).max


def _check_position(x: Storage, axis: int | None, keepdims: bool) -> tuple[Any, ...]:
    axis = None if axis is None else as_axis(axis, x.ndim)
    axes = tuple(range(x.ndim)) if axis is None else (axis,)
    _refuse_empty(x.shape, axes)
    count = math.prod(x.shape[each] for each in axes)
    wider = ("float32", "float64") if x.dtype.kind in "fb" else ("int32", "int64")
    dtype = next(each for each in map(np.dtype, (x.dtype, *wider)) if holds_indices(each, count))
    return axis, reduced_shape(x.shape, axes, keepdims), dtype


def _position(name: str) -> Operator:
    @register(name, flat=True)
    def operator(xp: Xp, x: Buffer, axis: int | None, shape: Shape, dtype: DType) -> Buffer:
        if axis is None:
            x, axis = x.reshape(-1), 0
        found = in_slabs(xp, lambda part: getattr(part, name)(axis, keepdims=True), x, (axis,))
        return found.reshape(shape).astype(dtype)

    operator.check(_check_position)
    return operator


_argmax, _argmin = _position("argmax"), _position("argmin")


@public("argmax")
def argmax(
    data: NDArray,
    axis: int | None = None,
    keepdims: bool = False,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """The index of the first largest entry along `axis`, or in the flattened array.

    It has the array's dtype, or a wider one if that cannot hold every index exactly.

    >>> mx.nd.argmax(mx.nd.array([[1, 5, 2], [7, 0, 7]]), axis=1).asnumpy()
    array([1., 0.], dtype=float32)
    """
    return _argmax(data, params=(axis, keepdims), out=out)


@public("argmin")
def argmin(
    data: NDArray,
    axis: int | None = None,
    keepdims: bool = False,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """The index of the first smallest entry along `axis`. See `argmax`."""
    return _argmin(data, params=(axis, keepdims), out=out)


@public("argmax")
def argmax_channel(data: NDArray, out: NDArray | None = None, name: str | None = None) -> NDArray:
    """`argmax` along axis 1."""
    return _argmax(data, params=(1, False), out=out)
