"""Sums, means, variances and running sums. Floats are added up in float64."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, INT64, DType, Shape, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import RowSparse, Sparse, Storage, stored_values, to_dense
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.arguments import Axes, Axis, as_axes, as_axis, reduced_shape
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Operator, Out
from ndgrad.operator.kernels.totals import accumulator, dense_totals, narrowed, totals
from ndgrad.operator.plan import Fusion, Typed
from ndgrad.operator.reduction.family import SPARSE_INPUTS, in_slabs, reduction
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["cumsum", "mean", "moments", "nansum", "sum", "sum_axis"]


def _count(shape: Shape, axes: Axes) -> int:
    return math.prod(map(shape.__getitem__, axes))


def _summed_dtype(x: Shaped) -> DType:
    return accumulator(x.dtype) if x.dtype.kind == "b" else x.dtype


def _sum_type(x: Shaped, axis: Axes, shape: Shape) -> Typed:
    return Typed(shape, _summed_dtype(x))


@builtin("sum", _sum_type, fusion=Fusion.REDUCTION)
def _sum(xp: Xp, x: Storage, axis: Axes, shape: Shape) -> Buffer:
    return narrowed(to_dense(xp, totals(xp, x, axis)).reshape(shape), _summed_dtype(x))


@builtin(
    "mean",
    lambda x, axis, shape: Typed(shape, FLOAT32 if x.dtype.kind == "b" else x.dtype),
    fusion=Fusion.REDUCTION,
)
def _mean(xp: Xp, x: Storage, axis: Axes, shape: Shape) -> Buffer:
    count = _count(x.shape, axis)
    if x.dtype.kind not in "fb":
        return _mean_of_integers(xp, x, axis, count).reshape(shape)
    sums = to_dense(xp, totals(xp, x, axis)).reshape(shape)
    return (sums / float(count)).astype(FLOAT32 if x.dtype.kind == "b" else x.dtype)  # type: ignore[no-any-return]


def _mean_of_integers(xp: Xp, x: Storage, axis: Axes, count: int) -> Buffer:
    """The exact mean, rounded towards zero."""

    def summed(values: Buffer) -> Buffer:
        terms = x.with_data(values) if isinstance(x, Sparse) else values
        return to_dense(xp, totals(xp, terms, axis))

    if not count and 0 not in reduced_shape(x.shape, axis):
        raise ValueError("the mean of no integers is undefined")
    values, count = stored_values(x), count or 1
    whole: Buffer | int
    if x.dtype == INT64:  # the sum may not fit, but those of the quotients and remainders do
        whole, rest = summed(values // count), summed(values % count)
    else:
        whole, rest = 0, summed(values)
    floor = whole + rest // count
    return (floor + ((floor < 0) & (rest % count != 0))).astype(x.dtype)  # type: ignore[no-any-return]


def _spread(xp: Xp, dy: Buffer, shape: Shape, axes: Axes) -> Buffer:
    """`dy` repeated along `axes`, as a view that takes no memory."""
    dy = dy.reshape(reduced_shape(shape, axes))
    if xp is not np or not dy.flags.c_contiguous or not dy.size:
        return xp.broadcast_to(dy, shape)
    strides = list(dy.strides)
    for axis in axes:
        strides[axis] = 0
    view = np.ndarray(shape, dy.dtype, dy, 0, strides)  # a third of the cost of `broadcast_to`
    view.flags.writeable = False
    return view


@widened
def _share(dy: Buffer, count: int) -> Buffer:
    return dy / float(count)  # type: ignore[no-any-return]


def the_rows_are_kept(dy: RowSparse, axis: Axes, shape: Shape) -> bool:
    return 0 not in axis


def _linear(operator: Operator, *, averages: bool) -> None:
    """Give `sum` or `mean` its sparse route and its backward operator."""
    operator.route("sparse", gives="default")(operator.kernel)

    @operator.backward()
    def gradient(xp: Xp, wrt: Wanted, dy: Buffer, axis: Axes, shape: Shape) -> Buffer:
        whole = wrt[0].shape
        return _spread(xp, _share(dy, _count(whole, axis)) if averages else dy, whole, axis)

    @gradient.route("row_sparse", gives="row_sparse", when=the_rows_are_kept)
    def of_rows(xp: Xp, wrt: Wanted, dy: RowSparse, axis: Axes, shape: Shape) -> RowSparse:
        whole = wrt[0].shape
        rows = _share(dy.data, _count(whole, axis)) if averages else dy.data
        return RowSparse(_spread(xp, rows, (len(rows), *whole[1:]), axis).copy(), dy.indices, whole)

    @gradient.route("sparse", gives="default")
    def of_any(xp: Xp, wrt: Wrt, dy: Sparse, axis: Axes, shape: Shape) -> Buffer:
        return gradient.kernel(xp, wrt, to_dense(xp, dy), axis, shape)  # type: ignore[no-any-return]


_linear(_sum, averages=False)
_linear(_mean, averages=True)
sum = sum_axis = reduction(
    _sum,
    "The sum along axes, or of all entries.\n\nIt is added up in float64 or int64, and given in "
    "the dtype of `data`. For int8, uint8 and int32, a sum that does not fit is refused. Bools "
    "give a count, as int64.",
    "sum_axis",
    storage=SPARSE_INPUTS,
    example="[3., 7.]",
)
mean = reduction(
    _mean,
    "The mean along axes, or of all entries.\n\nIt has the dtype of `data`, so a mean of integers "
    "is rounded towards zero. Bools give float32.",
    storage=f"{SPARSE_INPUTS} Entries that are not stored count as 0.",
    example="[1.5, 3.5]",
)


@builtin("nansum", _sum_type, fusion=Fusion.REDUCTION)
def _nansum(xp: Xp, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
    return _sum.kernel(xp, xp.where(xp.isnan(x), x.dtype.type(0), x), axis, shape)  # type: ignore[no-any-return]


@_nansum.route("sparse", gives="default")
def _nansum_sparse(xp: Xp, x: Sparse, axis: Axes, shape: Shape) -> Buffer:
    numbers = xp.where(xp.isnan(x.data), x.dtype.type(0), x.data)
    return _sum.kernel(xp, x.with_data(numbers), axis, shape)  # type: ignore[no-any-return]


@_nansum.backward(saves=(0,))
def _backward_nansum(xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
    return xp.where(xp.isnan(x), 0, dy.reshape(reduced_shape(x.shape, axis)))


nansum = reduction(
    _nansum, "The sum along axes, or of all entries, with NaN counted as 0.", storage=SPARSE_INPUTS
)


@public("moments")
def moments(
    data: Array[A],
    axes: Axis = None,
    keepdims: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> list[A]:
    """The mean and the variance along axes, or of all entries.

    The variance is `mean((x - mean(x)) ** 2)`: it divides by the count, not by one less.

    Storage types: dense only.

    Args:
        data: An array of floats, of any shape.
        axes: The axis or axes to reduce. By default it is all of them.
        keepdims: Keep the reduced axes, with size 1.

    Returns:
        The list `[mean, variance]`.

    Examples:
        >>> [x.asnumpy() for x in mx.nd.moments(mx.nd.array([[1, 3], [2, 8]]), axes=1)]
        [array([2., 5.], dtype=float32), array([1., 9.], dtype=float32)]
    """
    return _moments.call_list(data, params=(axes, keepdims), out=out)


def _centred(xp: Xp, x: Buffer, axes: Axes) -> tuple[Buffer, Buffer]:
    """The mean, and the distances from it, in float64."""
    centre = dense_totals(xp, x, axes) / _count(x.shape, axes)
    return centre, x - centre


@builtin(
    "moments",
    lambda x, axes, keepdims: [reduced_shape(x.shape, axes, keepdims)] * 2,
    fusion=Fusion.REDUCTION,
    dtypes="float",
)
def _moments(xp: Xp, x: Buffer, axes: Axes, keepdims: bool) -> list[Buffer]:
    centre, distances = _centred(xp, x, axes)
    distances *= distances
    variance = dense_totals(xp, distances, axes) / _count(x.shape, axes)
    shape = reduced_shape(x.shape, axes, keepdims)
    return [moment.reshape(shape).astype(x.dtype) for moment in (centre, variance)]


_moments.check(lambda x, axes, keepdims: (as_axes(axes, x.ndim), bool(keepdims)))


@_moments.backward(saves=(0,))
@widened
def _backward_moments(xp: Xp, wrt: Wrt, dy: list[Buffer], x: Buffer, axes: Axes, _: bool) -> Buffer:
    by_mean, by_variance = (each.reshape(reduced_shape(x.shape, axes)) for each in dy)
    return (by_mean + 2 * by_variance * _centred(xp, x, axes)[1]) / _count(x.shape, axes)  # type: ignore[no-any-return]


@public("cumsum", "_np_cumsum")
def cumsum(
    a: Array[A],
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The cumulative sum along an axis: each entry plus all those before it.

    Storage types: dense only.

    Args:
        a: An array of any shape.
        axis: The axis to sum along. By default the array is flattened, and the result is a vector.
        dtype: The result's dtype. By default it is that of `a`, or int64 for bools. For int8,
            uint8 and int32, sums that do not fit are refused.

    Examples:
        >>> mx.nd.cumsum(mx.nd.array([[1, 2], [3, 4]]), axis=1).asnumpy()
        array([[1., 3.],
               [3., 7.]], dtype=float32)
    """
    return _cumsum(a, params=(axis, dtype), out=out)


@builtin(
    "cumsum",
    lambda x, axis, dtype: Typed((math.prod(x.shape),) if axis is None else x.shape, dtype),
)
def _cumsum(xp: Xp, x: Buffer, axis: int | None, dtype: DType) -> Buffer:
    def running(part: Buffer) -> Buffer:
        return narrowed(xp.cumsum(part, axis, accumulator(dtype)), dtype)

    return running(x) if axis is None else in_slabs(xp, running, x, (axis,))


@_cumsum.check
def _check_cumsum(x: Shaped, axis: int | None, dtype: DTypeLike | None) -> tuple[int | None, DType]:
    return None if axis is None else as_axis(axis, x.ndim), as_dtype(dtype, _summed_dtype(x))


@_cumsum.backward()
def _backward_cumsum(xp: Xp, wrt: Wanted, dy: Buffer, axis: int | None, dtype: DType) -> Buffer:
    axis = axis or 0
    from_the_end = xp.cumsum(xp.flip(dy.astype(np.float64), axis), axis)
    return xp.flip(from_the_end, axis).reshape(wrt[0].shape)
