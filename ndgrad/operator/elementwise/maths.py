"""Functions of one array."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.elementwise.families import unary
from ndgrad.operator.elementwise.signatures import UnaryFunction
from ndgrad.operator.kernels.formula import Formula
from ndgrad.operator.routes import Kernel

__all__ = [
    "abs", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "cbrt", "ceil", "cos",
    "cosh", "degrees", "digamma", "erf", "erfinv", "exp", "expm1", "fix", "floor", "gamma",
    "gammaln", "log", "log1p", "log2", "log10", "negative", "radians", "rcbrt", "reciprocal",
    "rint", "round", "rsqrt", "sign", "sin", "sinh", "sqrt", "square", "tan", "trunc",
]  # fmt: skip

_DEGREES = 180 / math.pi
_HALF_ROOT_PI = math.sqrt(math.pi) / 2


def _special(xp: Xp) -> Any:
    return backend_of(xp).scipy.special


def _trigamma(xp: Xp, x: Buffer) -> Buffer:
    on_card = backend_of(xp).tier == "cuda"  # CuPy takes the order only as an array
    return _special(xp).polygamma(xp.ones((), x.dtype) if on_card else 1, x)  # type: ignore[no-any-return]


def _rounding(name: str, doc: str, formula: str | Kernel) -> UnaryFunction:
    return unary(name, doc, Formula(formula, lambda xp, x: x), None, keeps_zero=True)


# Adding 0.5 first would round too, and wrongly for large numbers and just below a half.
def _round(xp: Xp, x: Buffer) -> Buffer:
    whole = xp.trunc(x)
    return whole + xp.copysign((xp.abs(x - whole) >= 0.5).astype(x.dtype), x)  # type: ignore[no-any-return]


def _rint(xp: Xp, x: Buffer) -> Buffer:
    nearest = xp.rint(x)
    return nearest - (nearest - x == 0.5)  # type: ignore[no-any-return]


def _sign(xp: Xp, x: Buffer) -> Buffer:
    return x if x.dtype.kind == "b" else xp.sign(x)


# fmt: off
abs = unary("abs", "|x|.", "abs", lambda xp, dy, x: dy * xp.sign(x), keeps_zero=True, exact=True)
sign = unary("sign", "-1, 0 or 1, as x is negative, zero or positive.", Formula("sign", _sign),
             None, keeps_zero=True)
negative = unary("negative", "-x.", "negative", lambda xp, dy: -dy, keeps_zero=True, exact=True,
                 saves=())
reciprocal = unary("reciprocal", "1 / x.", lambda xp, x: 1 / x, lambda xp, dy, y: -dy * y * y,
                   saves=(OUTPUT,))

ceil = _rounding("ceil", "The nearest whole number that is not below x.", "ceil")
floor = _rounding("floor", "The nearest whole number that is not above x.", "floor")
trunc = _rounding("trunc", "x without its fraction.", "trunc")
fix = _rounding("fix", "x rounded towards zero, like `trunc`.", "trunc")
round = _rounding("round", "The nearest whole number. Halves go away from zero.", _round)
rint = _rounding("rint", "The nearest whole number. Halves go down.", _rint)

square = unary("square", "x * x.", Formula("square", lambda xp, x: x * x),
               lambda xp, dy, x: (x + x) * dy, keeps_zero=True)
sqrt = unary("sqrt", "The square root.", "sqrt", lambda xp, dy, y: dy / (y + y), keeps_zero=True,
             saves=(OUTPUT,))
rsqrt = unary("rsqrt", "1 / sqrt(x).", lambda xp, x: 1 / xp.sqrt(x),
              lambda xp, dy, y: -0.5 * dy * y * y * y, saves=(OUTPUT,))
cbrt = unary("cbrt", "The cube root.", "cbrt", lambda xp, dy, y: dy / (3 * y * y), keeps_zero=True,
             saves=(OUTPUT,))
rcbrt = unary("rcbrt", "1 / cbrt(x).", lambda xp, x: 1 / xp.cbrt(x),
              lambda xp, dy, y: dy * (y * y) * (y * y) / -3, saves=(OUTPUT,))

exp = unary("exp", "e to the power x.", "exp", lambda xp, dy, y: dy * y, saves=(OUTPUT,))
expm1 = unary("expm1", "exp(x) - 1, accurate near 0.", "expm1", lambda xp, dy, x: dy * xp.exp(x),
              keeps_zero=True)
log = unary("log", "The natural logarithm.", "log", lambda xp, dy, x: dy / x)
log2 = unary("log2", "The logarithm to base 2.", "log2", lambda xp, dy, x: dy / x / math.log(2))
log10 = unary("log10", "The logarithm to base 10.", "log10",
              lambda xp, dy, x: dy / x / math.log(10))
log1p = unary("log1p", "log(1 + x), accurate near 0.", "log1p", lambda xp, dy, x: dy / (1 + x),
              keeps_zero=True)

sin = unary("sin", "The sine.", "sin", lambda xp, dy, x: dy * xp.cos(x), keeps_zero=True)
cos = unary("cos", "The cosine.", "cos", lambda xp, dy, x: -dy * xp.sin(x))
tan = unary("tan", "The tangent.", "tan", lambda xp, dy, y: dy * (1 + y * y), keeps_zero=True,
            saves=(OUTPUT,))
arcsin = unary("arcsin", "The inverse sine.", "arcsin",
               lambda xp, dy, x: dy / xp.sqrt((1 - x) * (1 + x)), keeps_zero=True)
arccos = unary("arccos", "The inverse cosine.", "arccos",
               lambda xp, dy, x: -dy / xp.sqrt((1 - x) * (1 + x)))
arctan = unary("arctan", "The inverse tangent.", "arctan", lambda xp, dy, x: dy / (1 + x * x),
               keeps_zero=True)
degrees = unary("degrees", "An angle in radians, as degrees.", lambda xp, x: x * _DEGREES,
                lambda xp, dy: dy * _DEGREES, keeps_zero=True, saves=())
radians = unary("radians", "An angle in degrees, as radians.", lambda xp, x: x / _DEGREES,
                lambda xp, dy: dy / _DEGREES, keeps_zero=True, saves=())

sinh = unary("sinh", "The hyperbolic sine.", "sinh", lambda xp, dy, x: dy * xp.cosh(x),
             keeps_zero=True)
cosh = unary("cosh", "The hyperbolic cosine.", "cosh", lambda xp, dy, x: dy * xp.sinh(x))
arcsinh = unary("arcsinh", "The inverse hyperbolic sine.", "arcsinh",
                lambda xp, dy, x: dy / xp.hypot(x, 1), keeps_zero=True)
arccosh = unary("arccosh", "The inverse hyperbolic cosine.", "arccosh",
                lambda xp, dy, x: dy / (xp.sqrt(x - 1) * xp.sqrt(x + 1)))
arctanh = unary("arctanh", "The inverse hyperbolic tangent.", "arctanh",
                lambda xp, dy, x: dy / ((1 - x) * (1 + x)), keeps_zero=True)

erf = unary("erf", "The error function.", lambda xp, x: _special(xp).erf(x),
            lambda xp, dy, x: dy * xp.exp(-x * x) / _HALF_ROOT_PI, keeps_zero=True)
erfinv = unary("erfinv", "The inverse error function.", lambda xp, x: _special(xp).erfinv(x),
               lambda xp, dy, y: dy * xp.exp(y * y) * _HALF_ROOT_PI, keeps_zero=True,
               saves=(OUTPUT,))
gamma = unary("gamma", "The gamma function.", lambda xp, x: _special(xp).gamma(x),
              lambda xp, dy, x, y: dy * y * _special(xp).digamma(x), saves=(0, OUTPUT))
gammaln = unary("gammaln", "log |gamma(x)|.", lambda xp, x: _special(xp).gammaln(x),
                lambda xp, dy, x: dy * _special(xp).digamma(x))
digamma = unary("digamma", "The derivative of `gammaln`.", lambda xp, x: _special(xp).digamma(x),
                lambda xp, dy, x: dy * _trigamma(xp, x))
# fmt: on
