"""The entrywise operators that `nd` lacks, or gives another meaning."""

from __future__ import annotations

import functools
import math

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.elementwise.arithmetic import MOD
from ndgrad.operator.elementwise.binary import UNCHANGED, Binary, Derivative
from ndgrad.operator.elementwise.families import Entrywise
from ndgrad.operator.kernels.formula import Formula


def _remainder(xp: Xp, a: Buffer | float, b: Buffer | float) -> Buffer:
    return xp.where(xp.asarray(b == 0), math.nan, MOD.formula.function(xp, a, b))


def _floor_divide(xp: Xp, a: Buffer | float, b: Buffer | float) -> Buffer:
    # On a card, `floor_divide` rounds the quotient first, and so makes 10 of 1 // 0.1.
    rest = xp.fmod(a, b)
    whole = xp.rint((a - rest) / b) - ((rest != 0) & ((rest < 0) != (b < 0)))
    return xp.where(xp.asarray(b == 0), a / b, whole)


def _over_squares(xp: Xp, top: Buffer | float, a: Buffer | float, b: Buffer | float) -> Buffer:
    length = xp.hypot(a, b)
    length = length + (length == 0)
    return top / length / length  # type: ignore[no-any-return]


def _of_integers(name: str) -> Formula:
    def refuse(xp: Xp, *operands: Buffer) -> Buffer:
        raise TypeError("needs integers or bools; convert with astype")

    return Formula(refuse, lambda xp, *operands: getattr(xp, name)(*operands))


_family = functools.partial(Binary, dense=True)

REMAINDER = _family(
    "remainder",
    Formula(_remainder, MOD.formula.integers),
    UNCHANGED,
    Derivative(lambda xp, dy, a, b: -dy * xp.floor(a / b), 0, 1),
)
FLOOR_DIVIDE = _family("floor_divide", Formula(_floor_divide, lambda xp, a, b: a // b))
ARCTAN2 = _family(
    "arctan2",
    "arctan2",
    Derivative(lambda xp, dy, a, b: dy * _over_squares(xp, b, a, b), 0, 1),
    Derivative(lambda xp, dy, a, b: -dy * _over_squares(xp, a, a, b), 0, 1),
)
COPYSIGN = _family(
    "copysign",
    "copysign",
    Derivative(lambda xp, dy, a, y: dy * xp.sign(a) * xp.sign(y), 0, OUTPUT),
    Derivative(lambda xp, dy: dy * 0),
)
LOGADDEXP = _family(
    "logaddexp",
    "logaddexp",
    Derivative(lambda xp, dy, a, y: dy * xp.exp(a - y), 0, OUTPUT),
    Derivative(lambda xp, dy, b, y: dy * xp.exp(b - y), 1, OUTPUT),
    mirror="logaddexp",
)
BITWISE_AND, BITWISE_OR, BITWISE_XOR, LCM = (
    _family(name, _of_integers(name), mirror=name)
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "lcm")
)
INVERT = Entrywise("invert", _of_integers("invert"), flat=True)
RINT = Entrywise("rint", "rint", flat=True, variant="numpy")  # halves go to the even number
