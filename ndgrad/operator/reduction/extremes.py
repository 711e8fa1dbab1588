"""The largest and smallest entries, and where they are."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, RowSparse, to_dense
from ndgrad.core.tape import Wrt
from ndgrad.core.threads import parallel_map
from ndgrad.operator.arguments import Axes, as_axis, reduced_shape
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.builtin import builtin, last_shape
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.plan import Fusion, Typed
from ndgrad.operator.reduction.family import SHARED, SPARSE_INPUTS, in_slabs, reduction
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["argmax", "argmax_channel", "argmin", "max", "max_axis", "min", "min_axis"]


def _refuse_empty(shape: Shape, axes: Axes) -> None:
    if any(shape[axis] == 0 for axis in axes):
        raise ValueError("an axis of size 0 has no largest or smallest entry")


@tunable(cpu="reduction.ranking")
def _extreme(xp: Xp, x: Buffer, axes: Axes, name: str) -> Buffer:
    """The "max" or "min" over `axes`, which are kept with size 1."""

    def of(part: Buffer) -> Buffer:
        return getattr(part, name)(axis=axes, keepdims=True)  # type: ignore[no-any-return]

    if xp is np and x.size >= SHARED and axes[:1] == (0,) and len(x) > 1:
        return of(
            np.concatenate(parallel_map(lambda start, stop: of(x[start:stop]), len(x), x.size))
        )
    return in_slabs(xp, of, x, axes)


def _extreme_operator(name: str, ufunc: str) -> Operator:
    @builtin(name, last_shape, fusion=Fusion.REDUCTION)
    def operator(xp: Xp, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
        _refuse_empty(x.shape, axis)
        return _extreme(xp, x, axis, name).reshape(shape)

    def with_zero(xp: Xp, found: Buffer) -> Buffer:
        return getattr(xp, ufunc)(found, found.dtype.type(0))  # type: ignore[no-any-return]

    @operator.route("row_sparse", gives="default")
    def of_rows(xp: Xp, x: RowSparse, axis: Axes, shape: Shape) -> Buffer:
        _refuse_empty(x.shape, axis)
        if not x.size:
            return xp.zeros(shape, x.dtype)
        found = _extreme(xp, x.data, axis, name)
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
            found = _extreme(xp, x.data, (0,), name)
            return (found if x.size == math.prod(x.shape) else with_zero(xp, found)).reshape(shape)
        groups, count = (x.rows(xp) if axis == (1,) else x.indices), x.shape[1 - axis[0]]
        found = _by_group(xp, ufunc, x.data, groups, count)
        full = xp.bincount(groups, minlength=count) == x.shape[axis[0]]
        return xp.where(full, found, with_zero(xp, found)).reshape(shape)

    operator.backward(saves=(0, OUTPUT))(_share_among_ties)
    return operator


def _by_group(xp: Xp, ufunc: str, values: Buffer, groups: Buffer, count: int) -> Buffer:
    """The extreme of each group's values, or zero for a group that has none."""
    wide = values if values.dtype.itemsize >= 4 else values.astype(np.float32)
    found = xp.zeros(count, wide.dtype)
    found[groups] = wide
    getattr(xp, ufunc).at(found, groups, wide)
    if xp is not np and values.dtype.kind == "f":  # a card's atomic extremes ignore NaN
        xp.add.at(found, groups, xp.where(xp.isnan(wide), wide, 0))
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


_DOC = (
    "The {} entry along axes, or of the whole array.\n\nAny NaN makes the result NaN, and an axis "
    "of size 0 is refused. Entries that tie share the gradient equally."
)
_STORAGE = f"{SPARSE_INPUTS} Entries that are not stored count as 0."
max = max_axis = reduction(
    _extreme_operator("max", "maximum"),
    _DOC.format("largest"),
    "max_axis",
    storage=_STORAGE,
    example="[2., 4.]",
)
min = min_axis = reduction(
    _extreme_operator("min", "minimum"),
    _DOC.format("smallest"),
    "min_axis",
    storage=_STORAGE,
    example="[1., 3.]",
)


def holds_indices(dtype: DType, count: int) -> bool:
    """Whether `dtype` represents every index below `count` exactly."""
    if dtype.kind == "f":
        return count - 1 <= 2 << np.finfo(dtype).nmant
    return dtype.kind != "b" and count - 1 <= np.iinfo(dtype).max


def _check_position(x: Shaped, axis: int | None, keepdims: bool) -> tuple[int | None, Shape, DType]:
    axis = None if axis is None else as_axis(axis, x.ndim)
    axes = tuple(range(x.ndim)) if axis is None else (axis,)
    _refuse_empty(x.shape, axes)
    count = math.prod(x.shape[each] for each in axes)
    dtype = x.dtype
    if not holds_indices(dtype, count):
        narrow, wide = ("float32", "float64") if dtype.kind in "fb" else ("int32", "int64")
        dtype = np.dtype(narrow if holds_indices(np.dtype(narrow), count) else wide)
    return axis, reduced_shape(x.shape, axes, keepdims), dtype


@tunable(cpu="reduction.ranking")
def _extreme_index(xp: Xp, x: Buffer, axis: int, name: str) -> Buffer:
    """The "argmax" or "argmin" along `axis`, which is kept with size 1."""
    return in_slabs(xp, lambda part: getattr(part, name)(axis, keepdims=True), x, (axis,))


def _position(name: str) -> Operator:
    @builtin(name, lambda x, axis, shape, dtype: Typed(shape, dtype), flat=True)
    def operator(xp: Xp, x: Buffer, axis: int | None, shape: Shape, dtype: DType) -> Buffer:
        if axis is None:
            x, axis = x.reshape(-1), 0
        return _extreme_index(xp, x, axis, name).reshape(shape).astype(dtype)

    operator.check(_check_position)
    return operator


_argmax, _argmin = _position("argmax"), _position("argmin")


@public("argmax")
def argmax(
    data: Array[A],
    axis: int | None = None,
    keepdims: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The index of the largest entry along an axis. Of equal entries, the first is chosen.

    A NaN is chosen before any number.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The axis to search. By default the index is into the flattened array.
        keepdims: Keep the searched axes, with size 1.

    Returns:
        Indices in the dtype of `data`, or in a wider one if that cannot hold every index exactly.

    Examples:
        >>> mx.nd.argmax(mx.nd.array([[1, 5, 2], [7, 0, 7]]), axis=1).asnumpy()
        array([1., 0.], dtype=float32)
    """
    return _argmax(data, params=(axis, keepdims), out=out)


@public("argmin")
def argmin(
    data: Array[A],
    axis: int | None = None,
    keepdims: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The index of the smallest entry along an axis. Of equal entries, the first is chosen.

    A NaN is chosen before any number.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The axis to search. By default the index is into the flattened array.
        keepdims: Keep the searched axes, with size 1.

    Returns:
        Indices in the dtype of `data`, or in a wider one if that cannot hold every index exactly.

    Examples:
        >>> mx.nd.argmin(mx.nd.array([4, 2, 9])).asnumpy()
        array([1.], dtype=float32)
    """
    return _argmin(data, params=(axis, keepdims), out=out)


@public("argmax")
def argmax_channel(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """The index of the largest entry along axis 1; the same as `argmax(data, axis=1)`.

    Storage types: dense only.

    Args:
        data: An array of shape `(batch, channels, ...)`.
    """
    return _argmax(data, params=(1, False), out=out)
