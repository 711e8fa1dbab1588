"""NDArray's Python operators, and its methods for maths and reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.operator import conversion, fast_paths
from ndgrad.operator.arguments import SCALAR_TYPES, Scalar
from ndgrad.operator.elementwise import activations, arithmetic, comparison, maths, selection
from ndgrad.operator.elementwise.binary import Binary
from ndgrad.operator.linalg.dot import matmul
from ndgrad.operator.reduction import extremes, ordering, picking, product, sums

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


class MathMethods(Array["NDArray"]):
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
    __neg__ = maths.negative
    __pos__ = conversion.identity
    __abs__ = maths.abs

    def __matmul__(self, other: NDArray) -> NDArray:
        return matmul(self, other)

    def __rmatmul__(self, other: NDArray) -> NDArray:
        return matmul(other, self)

    __eq__ = _equality(comparison.EQUAL)
    __ne__ = _equality(comparison.NOT_EQUAL)
    __gt__ = _forward(comparison.GREATER)
    __ge__ = _forward(comparison.GREATER_EQUAL)
    __lt__ = _forward(comparison.LESSER)
    __le__ = _forward(comparison.LESSER_EQUAL)
    __hash__ = object.__hash__

    abs = maths.abs
    arccos = maths.arccos
    arccosh = maths.arccosh
    arcsin = maths.arcsin
    arcsinh = maths.arcsinh
    arctan = maths.arctan
    arctanh = maths.arctanh
    cbrt = maths.cbrt
    ceil = maths.ceil
    clip = selection.clip
    cos = maths.cos
    cosh = maths.cosh
    degrees = maths.degrees
    exp = maths.exp
    expm1 = maths.expm1
    fix = maths.fix
    floor = maths.floor
    log = maths.log
    log10 = maths.log10
    log1p = maths.log1p
    log2 = maths.log2
    radians = maths.radians
    rcbrt = maths.rcbrt
    reciprocal = maths.reciprocal
    relu = activations.relu
    rint = maths.rint
    round = maths.round
    rsqrt = maths.rsqrt
    sigmoid = activations.sigmoid
    sign = maths.sign
    sin = maths.sin
    sinh = maths.sinh
    sqrt = maths.sqrt
    square = maths.square
    tan = maths.tan
    tanh = activations.tanh
    trunc = maths.trunc

    argmax = extremes.argmax
    argmax_channel = extremes.argmax_channel
    argmin = extremes.argmin
    argsort = ordering.argsort
    max = extremes.max
    mean = sums.mean
    min = extremes.min
    nanprod = product.nanprod
    nansum = sums.nansum
    pick = picking.pick
    prod = product.prod
    sort = ordering.sort
    sum = sums.sum
    topk = ordering.topk
