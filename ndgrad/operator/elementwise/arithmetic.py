"""Functions of two arrays, or of an array and a number."""

from __future__ import annotations

from typing import Any

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.elementwise.families import Binary, truth


def _divide(xp: Xp, a: Any, b: Any) -> Buffer:
    if (a if hasattr(a, "dtype") else b).dtype.kind == "f":
        return a / b
    return (a - xp.fmod(a, b)) // b  # integers round towards zero, as in C


def _power_by_base(xp: Xp, dy: Buffer, a: Any, b: Any) -> Buffer:
    return dy * b * a ** (b - 1 + (b == 0))  # so that x ** 0 has slope 0 at 0 too


def _power_by_exponent(xp: Xp, dy: Buffer, a: Any, y: Buffer) -> Buffer:
    return dy * y * xp.log(a + (a == 0))  # 0 ** b does not change with b


# fmt: off
ADD = Binary("add", lambda xp, a, b: a + b, lambda xp, dy: dy, lambda xp, dy: dy, commutes=True)
SUB = Binary("sub", lambda xp, a, b: a - b, lambda xp, dy: dy, lambda xp, dy: -dy)
MUL = Binary("mul", lambda xp, a, b: a * b, lambda xp, dy, b: dy * b, lambda xp, dy, a: dy * a,
             commutes=True)
DIV = Binary("div", _divide, lambda xp, dy, b: dy / b, lambda xp, dy, a, b: -dy * (a / b) / b)
MOD = Binary("mod", lambda xp, a, b: a % b, lambda xp, dy: dy, lambda xp, dy, a, b: -dy * (a // b))
POWER = Binary("power", lambda xp, a, b: a**b, _power_by_base, _power_by_exponent)
MAXIMUM = Binary("maximum", lambda xp, a, b: xp.maximum(a, b), lambda xp, dy, a, b: dy * (a >= b),
                 lambda xp, dy, a, b: dy * (a < b), commutes=True)
MINIMUM = Binary("minimum", lambda xp, a, b: xp.minimum(a, b), lambda xp, dy, a, b: dy * (a <= b),
                 lambda xp, dy, a, b: dy * (a > b), commutes=True)
HYPOT = Binary("hypot", lambda xp, a, b: xp.hypot(a, b),
               lambda xp, dy, a, y: dy * a / (y + (y == 0)),
               lambda xp, dy, b, y: dy * b / (y + (y == 0)), commutes=True)
EQUAL = Binary("equal", truth(lambda xp, a, b: a == b), commutes=True)
NOT_EQUAL = Binary("not_equal", truth(lambda xp, a, b: a != b), commutes=True)
GREATER = Binary("greater", truth(lambda xp, a, b: a > b))
GREATER_EQUAL = Binary("greater_equal", truth(lambda xp, a, b: a >= b))
LESSER = Binary("lesser", truth(lambda xp, a, b: a < b))
LESSER_EQUAL = Binary("lesser_equal", truth(lambda xp, a, b: a <= b))
# fmt: on

broadcast_add = ADD.broadcasting("lhs + rhs, with broadcasting.", "broadcast_plus")
broadcast_mul = MUL.broadcasting("lhs * rhs, with broadcasting.")
add = ADD.mixed("add", "lhs + rhs, for arrays or numbers.")
multiply = MUL.mixed("multiply", "lhs * rhs, for arrays or numbers.")
