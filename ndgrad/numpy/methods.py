"""The operators and methods of `mx.np.ndarray` that are functions of `mx.np`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.dtypes import ShapeLike
from ndgrad.numpy import editing, indexing, maths, products, reductions, shapes, statistics
from ndgrad.numpy.operands import ArrayLike, DTypeLike, into
from ndgrad.numpy.ufuncs import BinaryUfunc, UnaryUfunc
from ndgrad.operator import fast_paths
from ndgrad.operator.arguments import SCALAR_TYPES, Axis
from ndgrad.operator.indexing.reading import basic_getitem

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray


def _unary(function: UnaryUfunc) -> Callable[[Any], ndarray]:
    return function


def _binary(function: BinaryUfunc) -> Callable[[Any, ArrayLike], ndarray]:
    return function


def _equality(function: BinaryUfunc) -> Callable[[Any, object], Any]:
    comparable = Array, *SCALAR_TYPES, list, tuple, np.ndarray
    return lambda x, other: function(x, other) if isinstance(other, comparable) else NotImplemented  # type: ignore[arg-type]


def _reduction(function: Callable[..., ndarray]) -> Callable[..., ndarray]:
    """The method of a function that takes `keepdims` before `out`. Methods have NumPy's order."""

    def method(
        self: ndarray, axis: Axis = None, out: ndarray | None = None, keepdims: bool = False
    ) -> ndarray:
        return function(self, axis, keepdims, out)

    method.__name__, method.__doc__ = function.__name__, function.__doc__
    return method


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

    all, any = _reduction(reductions.all), _reduction(reductions.any)
    max, min = _reduction(reductions.max), _reduction(reductions.min)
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
        """The sum. See `np.sum`."""
        return reductions.sum(self, axis, dtype, keepdims, None, out)

    def clip(
        self, min: ArrayLike | None = None, max: ArrayLike | None = None, out: ndarray | None = None
    ) -> ndarray:
        """The values, limited to a range. See `np.clip`."""
        return maths.clip(self, min, max, out)

    def reshape(
        self, *sizes: ShapeLike, shape: ShapeLike | None = None, order: str = "C"
    ) -> ndarray:
        """A view with another shape, given as numbers or as a sequence. One size may be -1."""
        if len(sizes) == 1 and shape is None and order == "C":
            return shapes.reshaped._call((self,), sizes, None)  # type: ignore[no-any-return]
        if bool(sizes) == (shape is not None):
            raise TypeError("reshape: needs one shape")
        given: Any = sizes[0] if len(sizes) == 1 else sizes or shape
        if order == "C":
            return shapes.reshaped._call((self,), (given,), None)  # type: ignore[no-any-return]
        return shapes.reshape(self, given, order)

    reshape_view = reshape

    def transpose(self, *order: Axis, axes: Axis = None) -> ndarray:
        """A copy with the axes in an order, given as numbers or as a sequence, or reversed."""
        given: Any = order[0] if len(order) == 1 else order or axes
        return shapes.transpose(self, given)

    @property
    def T(self) -> ndarray:
        """A copy with the axes reversed. With fewer than two, the array itself."""
        return shapes.transpose(self) if self._spec.ndim > 1 else self  # type: ignore[return-value]

    def flatten(self, order: str = "C") -> ndarray:
        """A copy of the entries as a vector."""
        return shapes.ravel(self, order).copy()

    def sort(self, axis: int = -1, kind: str | None = None, order: None = None) -> None:
        """Sort the array in place."""
        into(self, statistics.sort(self, axis, kind, order))  # type: ignore[arg-type]

    def fill(self, value: float) -> None:
        """Set every entry."""
        self[...] = value  # type: ignore[misc]
