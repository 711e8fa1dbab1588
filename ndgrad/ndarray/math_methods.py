"""NDArray's Python operators, and its methods for maths and reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.operator import conversion, elementwise, fast_paths, linalg, reduction
from ndgrad.operator.arguments import SCALAR_TYPES, Scalar
from ndgrad.operator.elementwise import arithmetic, comparison
from ndgrad.operator.elementwise.binary import Binary

if TYPE_CHECKING:
    from ndgrad.ndarray.ndarray import NDArray

Method = Callable[[Any, "NDArray | Scalar"], "NDArray"]


def _forward(family: Binary) -> Method:
    return fast_paths.binary(family.arrays, family.scalar, family.formula.ufunc)


def _reflected(family: Binary) -> Method:
    reflected = family.reflected._call
    return lambda self, other: reflected((self,), (other,), None)


def _in_place(family: Binary) -> Method:
    return lambda self, other: family.apply_in_place(self, other)


def _equality(family: Binary) -> Callable[[Any, object], Any]:
    def method(self: NDArray, other: object) -> Any:
        # Lists and NumPy arrays go on to be refused: a plain False would pass for an answer.
        if isinstance(other, (Array, *SCALAR_TYPES, list, np.ndarray)):
            return family.apply(self, other)
        return NotImplemented

    return method


class MathMethods:
    __slots__ = ()

    __add__ = _forward(arithmetic.ADD)
    __radd__ = _reflected(arithmetic.ADD)
    __iadd__ = _in_place(arithmetic.ADD)
    __sub__ = _forward(arithmetic.SUB)
    __rsub__ = _reflected(arithmetic.SUB)
    __isub__ = _in_place(arithmetic.SUB)
    __mul__ = _forward(arithmetic.MUL)
    __rmul__ = _reflected(arithmetic.MUL)
    __imul__ = _in_place(arithmetic.MUL)
    __truediv__ = _forward(arithmetic.DIV)
    __rtruediv__ = _reflected(arithmetic.DIV)
    __itruediv__ = _in_place(arithmetic.DIV)
    __mod__ = _forward(arithmetic.MOD)
    __rmod__ = _reflected(arithmetic.MOD)
    __imod__ = _in_place(arithmetic.MOD)
    # As in MXNet, `x **= y` makes a new array.
    __pow__ = _forward(arithmetic.POWER)
    __rpow__ = _reflected(arithmetic.POWER)
    __lshift__ = _forward(arithmetic.LEFT_SHIFT)
    __rlshift__ = _reflected(arithmetic.LEFT_SHIFT)
    __ilshift__ = _in_place(arithmetic.LEFT_SHIFT)
    __rshift__ = _forward(arithmetic.RIGHT_SHIFT)
    __rrshift__ = _reflected(arithmetic.RIGHT_SHIFT)
    __irshift__ = _in_place(arithmetic.RIGHT_SHIFT)
    __neg__ = elementwise.negative
    __pos__ = conversion.identity
    __abs__ = elementwise.abs

    def __matmul__(self: Any, other: NDArray) -> NDArray:
        return linalg.matmul(self, other)

    def __rmatmul__(self: Any, other: NDArray) -> NDArray:
        return linalg.matmul(other, self)

    __eq__ = _equality(comparison.EQUAL)
    __ne__ = _equality(comparison.NOT_EQUAL)
    __gt__ = _forward(comparison.GREATER)
    __ge__ = _forward(comparison.GREATER_EQUAL)
    __lt__ = _forward(comparison.LESSER)
    __le__ = _forward(comparison.LESSER_EQUAL)
    __hash__ = object.__hash__

    abs = elementwise.abs
    arccos = elementwise.arccos
    arccosh = elementwise.arccosh
    arcsin = elementwise.arcsin
    arcsinh = elementwise.arcsinh
    arctan = elementwise.arctan
    arctanh = elementwise.arctanh
    cbrt = elementwise.cbrt
    ceil = elementwise.ceil
    clip = elementwise.clip
    cos = elementwise.cos
    cosh = elementwise.cosh
    degrees = elementwise.degrees
    exp = elementwise.exp
    expm1 = elementwise.expm1
    fix = elementwise.fix
    floor = elementwise.floor
    log = elementwise.log
    log10 = elementwise.log10
    log1p = elementwise.log1p
    log2 = elementwise.log2
    radians = elementwise.radians
    rcbrt = elementwise.rcbrt
    reciprocal = elementwise.reciprocal
    relu = elementwise.relu
    rint = elementwise.rint
    round = elementwise.round
    rsqrt = elementwise.rsqrt
    sigmoid = elementwise.sigmoid
    sign = elementwise.sign
    sin = elementwise.sin
    sinh = elementwise.sinh
    sqrt = elementwise.sqrt
    square = elementwise.square
    tan = elementwise.tan
    tanh = elementwise.tanh
    trunc = elementwise.trunc

    argmax = reduction.argmax
    argmax_channel = reduction.argmax_channel
    argmin = reduction.argmin
    argsort = reduction.argsort
    max = reduction.max
    mean = reduction.mean
    min = reduction.min
    nanprod = reduction.nanprod
    nansum = reduction.nansum
    pick = reduction.pick
    prod = reduction.prod
    sort = reduction.sort
    sum = reduction.sum
    topk = reduction.topk
