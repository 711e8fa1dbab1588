"""The operators and methods of `mx.np.ndarray` that are functions of `mx.np`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.dtypes import ShapeLike
from ndgrad.core.errors import InvalidTypeError
from ndgrad.numpy import editing, indexing, maths, products, reductions, shapes, statistics
from ndgrad.numpy.operands import ArrayLike, DTypeLike, into
from ndgrad.numpy.ufuncs import BinaryUfunc, UnaryUfunc
from ndgrad.operator import fast_paths
from ndgrad.operator.arguments import SCALAR_TYPES, Axis
from ndgrad.operator.indexing.reading import basic_getitem

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

_REDUCTION_DOC = """{summary}, along some axes or in the whole array.

It computes `mx.np.{name}`, but takes `out` before `keepdims`.

Args:
    axis: The axis or axes to reduce. None means all.
    keepdims: Whether the reduced axes stay in the result, with size 1.
"""


def _unary(function: UnaryUfunc) -> Callable[[Any], ndarray]:
    return function


def _binary(function: BinaryUfunc) -> Callable[[Any, ArrayLike], ndarray]:
    return function


def _equality(function: BinaryUfunc) -> Callable[[Any, object], Any]:
    comparable = Array, *SCALAR_TYPES, list, tuple, np.ndarray
    return lambda x, other: function(x, other) if isinstance(other, comparable) else NotImplemented  # type: ignore[arg-type]


def _reduction(function: Callable[..., ndarray], summary: str) -> Callable[..., ndarray]:
    """The method of a function that takes `keepdims` before `out`. Methods have NumPy's order."""

    def method(
        self: ndarray, axis: Axis = None, out: ndarray | None = None, keepdims: bool = False
    ) -> ndarray:
        return function(self, axis, keepdims, out)

    method.__name__, method.__qualname__ = function.__name__, f"ndarray.{function.__name__}"
    method.__doc__ = _REDUCTION_DOC.format(summary=summary, name=function.__name__)
    return method


def axis_order(order: tuple[Any, ...], axes: Axis) -> Axis:
    """What the method `transpose` was given: numbers, a sequence, or the keyword."""
    if order and axes is not None:
        raise InvalidTypeError("transpose: needs the axes by position or by keyword, not both")
    return order[0] if len(order) == 1 else order or axes


class Methods(Array["ndarray"]):
    __slots__ = ()

    __add__, __radd__, __iadd__ = maths.ADD.methods
    __sub__, __rsub__, __isub__ = maths.SUBTRACT.methods
    __mul__, __rmul__, __imul__ = maths.MULTIPLY.methods
    __truediv__, __rtruediv__, __itruediv__ = maths.DIVIDE.methods
    __floordiv__, __rfloordiv__, __ifloordiv__ = maths.FLOOR_DIVIDE.methods
    __mod__, __rmod__, __imod__ = maths.REMAINDER.methods
    __pow__, __rpow__, _ = maths.POWER.methods  # as in MXNet, `x **= y` makes a new array
    __and__, __rand__, __iand__ = maths.AND.methods
    __or__, __ror__, __ior__ = maths.OR.methods
    __xor__, __rxor__, __ixor__ = maths.XOR.methods
    __lshift__, __rlshift__, __ilshift__ = maths.LEFT_SHIFT.methods
    __rshift__, __rrshift__, __irshift__ = maths.RIGHT_SHIFT.methods
    del _
    __invert__, __round__ = _unary(maths.invert), maths.around
    __ceil__, __floor__, __trunc__ = _unary(maths.ceil), _unary(maths.floor), _unary(maths.trunc)
    __eq__, __ne__ = _equality(maths.equal), _equality(maths.not_equal)
    __lt__, __le__ = _binary(maths.less), _binary(maths.less_equal)
    __gt__, __ge__ = _binary(maths.greater), _binary(maths.greater_equal)
    __hash__ = object.__hash__
    __matmul__ = products.matmul
    __getitem__ = fast_paths.indexing(indexing.getitem, basic_getitem)
    __setitem__ = indexing.setitem

    def __rmatmul__(self, other: ArrayLike) -> ndarray:
        return products.matmul(other, self)

    def __divmod__(self, other: ArrayLike) -> tuple[ndarray, ndarray]:
        return maths.floor_divide(self, other), maths.remainder(self, other)

    def __contains__(self, value: ArrayLike) -> bool:
        return bool(maths.equal(self, value).any())

    all = _reduction(reductions.all, "Whether every entry is nonzero")
    any = _reduction(reductions.any, "Whether at least one entry is nonzero")
    max = _reduction(reductions.max, "The largest entry")
    min = _reduction(reductions.min, "The smallest entry")
    argmax = reductions.argmax
    argmin = reductions.argmin
    argsort = statistics.argsort
    broadcast_to = shapes.broadcast_to
    cumsum = reductions.cumsum
    diagonal = editing.diagonal
    dot = products.dot
    mean = reductions.mean
    nonzero = indexing.nonzero
    prod = reductions.prod
    ravel = shapes.ravel
    repeat = shapes.repeat
    round = maths.around
    squeeze = shapes.squeeze
    std = reductions.std
    swapaxes = shapes.swapaxes
    take = indexing.take
    trace = editing.trace
    var = reductions.var

    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: ndarray | None = None,
        keepdims: bool = False,
    ) -> ndarray:
        """The sum of the entries, along some axes or in the whole array.

        Args:
            axis: The axis or axes to reduce. None means all.
            dtype: The dtype of the result. By default floats keep theirs, and integers and bools
                give int64.
            keepdims: Whether the reduced axes stay in the result, with size 1.
        """
        return reductions.sum(self, axis, dtype, keepdims, None, out)

    def clip(
        self, min: ArrayLike | None = None, max: ArrayLike | None = None, out: ndarray | None = None
    ) -> ndarray:
        """A copy with each entry limited to a range.

        Args:
            min: The lower limit: a number, an array that broadcasts, or None for no limit.
            max: The upper limit, likewise.
        """
        return maths.clip(self, min, max, out)

    def reshape(
        self, *sizes: ShapeLike, shape: ShapeLike | None = None, order: str = "C"
    ) -> ndarray:
        """The same entries in another shape, as a view that shares their memory.

        Args:
            *sizes: The sizes, as numbers or as one sequence. One may be -1 to have it worked out.
            shape: The sizes, by keyword.
            order: "C" reads and writes the entries row by row. "F" goes column by column, and gives
                a copy.
        """
        if len(sizes) == 1 and shape is None and order == "C":
            return shapes.reshaped._call((self,), sizes, None)  # type: ignore[no-any-return]
        if bool(sizes) == (shape is not None):
            raise InvalidTypeError("reshape: needs one shape")
        given: Any = sizes[0] if len(sizes) == 1 else sizes or shape
        if order == "C":
            return shapes.reshaped._call((self,), (given,), None)  # type: ignore[no-any-return]
        return shapes.reshape(self, given, order)

    reshape_view = reshape

    def transpose(self, *order: Axis, axes: Axis = None) -> ndarray:
        """Put the axes in another order, or reverse them. Unlike NumPy's, the result is a copy.

        Args:
            *order: For each axis of the result, the axis that it was, as numbers or as one
                sequence.
            axes: That order, by keyword.
        """
        return shapes.transpose(self, axis_order(order, axes))

    @property
    def T(self) -> ndarray:
        """The array with its axes reversed. With two or more it is a copy, unlike NumPy's."""
        return shapes.transpose(self) if self._spec.ndim > 1 else self  # type: ignore[return-value]

    def flatten(self, order: str = "C") -> ndarray:
        """A copy of the entries as a vector. `NDArray.flatten` would keep the first axis.

        Args:
            order: "C" reads the entries row by row, and "F" column by column.
        """
        return shapes.ravel(self, order).copy()

    def sort(self, axis: int = -1, kind: str | None = None, order: None = None) -> None:
        """Put the entries in rising order along an axis, in place.

        Args:
            axis: The axis to sort along.
            kind: "quicksort", "mergesort", "heapsort" or "stable". Unlike in NumPy, all are stable.
            order: Must be None, since arrays have no named fields.
        """
        into(self, statistics.sort(self, axis, kind, order))  # type: ignore[arg-type]

    def fill(self, value: float) -> None:
        """Set every entry to one value, in place.

        Args:
            value: A number.
        """
        self[...] = value  # type: ignore[misc]
