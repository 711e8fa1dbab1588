"""Reductions and running sums. An `axis` of None means all axes, and `()` none."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, FLOAT64, INT64, DType, Shape, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.numpy.operands import (
    BOOL,
    ArrayLike,
    DTypeLike,
    as_array,
    as_stored,
    into,
    named,
    retyped,
)
from ndgrad.numpy.variants import Variant
from ndgrad.operator.arguments import Axes, Axis, as_axis, reduced_shape
from ndgrad.operator.builtin import Builtin
from ndgrad.operator.plan import Typed
from ndgrad.operator.shape.arguments import ordered_axes

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "all", "alltrue", "amax", "amin", "any", "argmax", "argmin", "cumsum", "max", "mean", "min",
    "prod", "product", "sometrue", "std", "sum", "var",
]  # fmt: skip


def reduced(x: Shaped, axis: Axis, keepdims: bool) -> tuple[Axes, Shape]:
    """The axes that a reduction removes, and the shape of its result."""
    axes = tuple(range(x.ndim) if axis is None else sorted(ordered_axes(axis, x.ndim)))
    rank = x.ndim if keepdims else x.ndim - len(axes)
    return axes, reduced_shape(x.shape, axes, keepdims)[:rank]


def _check_position(x: Shaped, axis: int | None, keepdims: bool) -> tuple[int | None, Shape, DType]:
    axis = None if axis is None else as_axis(axis, x.ndim)
    axes, shape = reduced(x, axis, keepdims)
    if 0 in (x.shape[each] for each in axes):
        raise ValueError("an axis of size 0 has no largest or smallest entry")
    return axis, shape, INT64


def _truth(name: str) -> Builtin:
    def kernel(xp: Xp, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
        return getattr(x, name)(axis=axis).reshape(shape)  # type: ignore[no-any-return]

    operator = Builtin(name, kernel, lambda x, axis, shape: Typed(shape, BOOL), flat=True)
    operator.check(reduced)
    return operator


_sum, _mean, _prod, _max, _min = (
    Variant(name, reduced) for name in ("sum", "mean", "prod", "max", "min")
)
_argmax, _argmin = Variant("argmax", _check_position), Variant("argmin", _check_position)
_all, _any = _truth("all"), _truth("any")


def _widened(a: ndarray, dtype: DTypeLike) -> tuple[ndarray, DType]:
    """The values to add up or multiply, and the dtype of the result."""
    wanted = as_dtype(dtype, a._spec.dtype if a._spec.dtype.kind == "f" else INT64)
    a = a if dtype is None else retyped(a, wanted)
    return a if wanted.kind == "f" else retyped(a, INT64), wanted


def sum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    keepdims: bool = False,
    initial: float | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """The sum of the entries, along some axes or in the whole array.

    Unlike NumPy's, it takes `keepdims` and `initial` before `out`, and has no `where`.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        dtype: The dtype of the result. By default floats keep theirs, and integers and bools give
            int64.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        initial: A number that is added to each sum.

    Examples:
        >>> mx.np.sum(mx.np.ones((2, 3))), mx.np.sum(mx.np.ones((2, 3)) > 0, axis=1)
        (array(6.), array([3, 3], dtype=int64))
    """
    a = as_stored(a)
    if dtype is None and initial is None and out is None and a._spec.dtype.kind in "fb":
        return _sum._call((a,), (axis, keepdims), None)  # type: ignore[no-any-return]
    a, dtype = _widened(a, dtype)
    total = _sum(a, params=(axis, keepdims))
    return into(out, retyped(total if initial is None else total + initial, dtype))


def prod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    keepdims: bool = False,
) -> ndarray:
    """The product of the entries, along some axes or in the whole array.

    Unlike NumPy's, it has no `initial` or `where`.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        dtype: The dtype of the result. By default floats keep theirs, and integers and bools give
            int64.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    a, dtype = _widened(as_array(a), dtype)
    return into(out, retyped(_prod(a, params=(axis, keepdims)), dtype))


def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: ndarray | None = None
) -> ndarray:
    """The running sum: `result[i] = a[0] + ... + a[i]`.

    Args:
        a: An array, a nested list or a number.
        axis: The axis to sum along. None flattens `a` first.
        dtype: The dtype of the result. By default floats keep theirs, and integers and bools give
            int64.
    """
    a, dtype = _widened(as_array(a), dtype)
    return into(out, retyped(nd.cumsum(a, axis), dtype))


def _averaged(a: ndarray, dtype: DTypeLike) -> tuple[ndarray, DType]:
    """The values to average, and the dtype of the result."""
    if a._spec.dtype.kind == "f" and dtype is None:
        return a, a._spec.dtype
    return retyped(a, FLOAT64), as_dtype(dtype, FLOAT32)


def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    keepdims: bool = False,
) -> ndarray:
    """The mean of the entries, along some axes or in the whole array.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        dtype: The dtype of the result. By default floats keep theirs, and integers and bools give
            float32, where NumPy has float64.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    Examples:
        >>> mx.np.mean(mx.np.array([[1, 2], [3, 6]]), axis=0)
        array([2., 4.])
    """
    a, dtype = _averaged(as_stored(a), dtype)
    return into(out, retyped(_mean._call((a,), (axis, keepdims), None), dtype))


def _variance(a: ndarray, axis: Axis, ddof: float, keepdims: bool) -> ndarray:
    a = a if a.dtype.itemsize > 2 else retyped(a, FLOAT32)  # squares soon overflow float16
    count = math.prod(a.shape[each] for each in reduced(a._spec, axis, keepdims)[0])
    squares = nd.square(a - mean(a, axis, keepdims=True))
    return sum(squares, axis, keepdims=keepdims) / (count - ddof if count > ddof else 0)


@named
def var(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> ndarray:
    """The variance, `sum((a - mean(a))**2) / (n - ddof)`.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        dtype: The dtype of the result. By default floats keep theirs, and integers and bools give
            float32, where NumPy has float64.
        ddof: What is taken from the number of entries `n`. 1 gives the unbiased variance of a
            sample.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    a, dtype = _averaged(as_array(a), dtype)
    return into(out, retyped(_variance(a, axis, ddof, keepdims), dtype))


@named
def std(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> ndarray:
    """The standard deviation, `sqrt(sum((a - mean(a))**2) / (n - ddof))`.

    Where it is 0, so is its gradient.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        dtype: The dtype of the result. By default floats keep theirs, and integers and bools give
            float32, where NumPy has float64.
        ddof: What is taken from the number of entries `n`. 1 gives the unbiased variance of a
            sample.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    a, dtype = _averaged(as_array(a), dtype)
    variance = _variance(a, axis, ddof, keepdims)
    flat = variance == 0
    return into(out, retyped(nd.sqrt(variance + flat) * ~flat, dtype))


def max(
    a: ArrayLike, axis: Axis = None, keepdims: bool = False, out: ndarray | None = None
) -> ndarray:
    """The largest entry, along some axes or in the whole array.

    NaN wins, and tied entries share the gradient equally. Unlike NumPy's, it takes `keepdims`
    before `out`, and has no `initial` or `where`.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return into(out, _max._call((as_stored(a),), (axis, keepdims), None))


def min(
    a: ArrayLike, axis: Axis = None, keepdims: bool = False, out: ndarray | None = None
) -> ndarray:
    """The smallest entry, along some axes or in the whole array.

    NaN wins, and tied entries share the gradient equally. Unlike NumPy's, it takes `keepdims`
    before `out`, and has no `initial` or `where`.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return into(out, _min._call((as_stored(a),), (axis, keepdims), None))


def argmax(
    a: ArrayLike, axis: int | None = None, out: ndarray | None = None, *, keepdims: bool = False
) -> ndarray:
    """The int64 index of the largest entry, or of the first if several tie.

    Args:
        a: An array, a nested list or a number.
        axis: The axis to search along. None gives an index into the flattened array.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    Examples:
        >>> mx.np.argmax(mx.np.array([[1, 5], [7, 7]]), axis=1)
        array([1, 0], dtype=int64)
    """
    return into(out, _argmax._call((as_array(a),), (axis, keepdims), None))


def argmin(
    a: ArrayLike, axis: int | None = None, out: ndarray | None = None, *, keepdims: bool = False
) -> ndarray:
    """The int64 index of the smallest entry, or of the first if several tie.

    Args:
        a: An array, a nested list or a number.
        axis: The axis to search along. None gives an index into the flattened array.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return into(out, _argmin._call((as_array(a),), (axis, keepdims), None))


def all(
    a: ArrayLike, axis: Axis = None, keepdims: bool = False, out: ndarray | None = None
) -> ndarray:
    """Whether every entry is nonzero, along some axes or in the whole array, as bools.

    Unlike NumPy's, it takes `keepdims` before `out`, and has no `where`.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return into(out, _all(as_array(a), params=(axis, keepdims)))


def any(
    a: ArrayLike, axis: Axis = None, keepdims: bool = False, out: ndarray | None = None
) -> ndarray:
    """Whether at least one entry is nonzero, along some axes or in the whole array, as bools.

    Unlike NumPy's, it takes `keepdims` before `out`, and has no `where`.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to reduce. None means all, and gives an array with no axes.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return into(out, _any(as_array(a), params=(axis, keepdims)))


amax, amin, product, alltrue, sometrue = max, min, prod, all, any
