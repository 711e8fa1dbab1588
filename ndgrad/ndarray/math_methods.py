"""NDArray's Python operators, and its methods for maths and reductions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ndgrad.core.array import Array
from ndgrad.operator.arguments import Scalar
from ndgrad.operator.elementwise import arithmetic, maths
from ndgrad.operator.elementwise.families import Binary

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

Method = Callable[[Any, "NDArray | Scalar"], "NDArray"]


def _forward(family: Binary) -> Method:
    arrays, scalar = family.arrays.__call__, family.scalar.__call__

    def method(self: NDArray, other: NDArray | Scalar) -> NDArray:
        return arrays(self, other) if isinstance(other, Array) else scalar(self, params=(other,))

    return method


def _reflected(family: Binary) -> Method:
    return lambda self, other: family.apply(other, self)


def _in_place(family: Binary) -> Method:
    return lambda self, other: family.apply(self, other, self)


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
    __pow__ = _forward(arithmetic.POWER)
    __rpow__ = _reflected(arithmetic.POWER)
    __neg__ = maths.negative
    __abs__ = maths.abs

    square = maths.square
