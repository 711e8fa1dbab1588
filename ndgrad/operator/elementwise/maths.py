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


def _rounding(name: str, doc: str, formula: str | Kernel, results: str) -> UnaryFunction:
    whole = Formula(formula, lambda xp, x: x)
    return unary(name, doc, whole, None, keeps_zero=True, example=("[-1.5, 1.5, 2.7]", results))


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
abs = unary("abs", "The absolute value of each entry.", "abs", lambda xp, dy, x: dy * xp.sign(x),
            keeps_zero=True, exact=True, example=("[-2, 3]", "[2., 3.]"))
sign = unary("sign", "The sign of each entry: -1 if it is negative, 1 if positive, and 0 if zero.",
             Formula("sign", _sign), None, keeps_zero=True)
negative = unary("negative", "Each entry negated: `-x`.", Formula("negative", bools=False),
                 lambda xp, dy: -dy, keeps_zero=True, exact=True, saves=())
reciprocal = unary("reciprocal", "The reciprocal of each entry: `1 / x`.", lambda xp, x: 1 / x,
                   lambda xp, dy, y: -dy * y * y, saves=(OUTPUT,))

ceil = _rounding("ceil", "Each entry rounded up to a whole number.", "ceil", "[-1.,  2.,  3.]")
floor = _rounding("floor", "Each entry rounded down to a whole number.", "floor", "[-2.,  1.,  2.]")
trunc = _rounding("trunc", "Each entry rounded towards zero, which drops its fraction.", "trunc",
                  "[-1.,  1.,  2.]")
fix = _rounding("fix", "Each entry rounded towards zero; the same as `trunc`.", "trunc",
                "[-1.,  1.,  2.]")
round = _rounding("round", "Each entry rounded to the nearest whole number. Halves go away from "
                  "zero, not to the even number as in NumPy.", _round, "[-2.,  2.,  3.]")
rint = _rounding("rint", "Each entry rounded to the nearest whole number. Halves go down, not to "
                 "the even number as in NumPy.", _rint, "[-2.,  1.,  3.]")

square = unary("square", "The square of each entry: `x * x`.",
               Formula("square", lambda xp, x: x * x), lambda xp, dy, x: (x + x) * dy,
               keeps_zero=True, example=("[-2, 3]", "[4., 9.]"))
sqrt = unary("sqrt", "The square root of each entry. That of a negative float is NaN.", "sqrt",
             lambda xp, dy, y: dy / (y + y), keeps_zero=True, saves=(OUTPUT,),
             example=("[4, -1]", "[ 2., nan]"))
rsqrt = unary("rsqrt", "The reciprocal of each entry's square root: `1 / sqrt(x)`.",
              lambda xp, x: 1 / xp.sqrt(x), lambda xp, dy, y: -0.5 * dy * y * y * y,
              saves=(OUTPUT,))
cbrt = unary("cbrt", "The cube root of each entry, which has the entry's sign.", "cbrt",
             lambda xp, dy, y: dy / (3 * y * y), keeps_zero=True, saves=(OUTPUT,))
rcbrt = unary("rcbrt", "The reciprocal of each entry's cube root: `1 / cbrt(x)`.",
              lambda xp, x: 1 / xp.cbrt(x), lambda xp, dy, y: dy * (y * y) * (y * y) / -3,
              saves=(OUTPUT,))

exp = unary("exp", "The exponential of each entry: `e ** x`.", "exp", lambda xp, dy, y: dy * y,
            saves=(OUTPUT,), example=("[0, -1000]", "[1., 0.]"))
expm1 = unary("expm1", "`exp(x) - 1` for each entry, accurate even where `x` is near 0.", "expm1",
              lambda xp, dy, x: dy * xp.exp(x), keeps_zero=True)
log = unary("log", "The natural logarithm of each entry.", "log", lambda xp, dy, x: dy / x,
            example=("[1, 0, -1]", "[  0., -inf,  nan]"))
log2 = unary("log2", "The base-2 logarithm of each entry.", "log2",
             lambda xp, dy, x: dy / x / math.log(2))
log10 = unary("log10", "The base-10 logarithm of each entry.", "log10",
              lambda xp, dy, x: dy / x / math.log(10))
log1p = unary("log1p", "`log(1 + x)` for each entry, accurate even where `x` is near 0.", "log1p",
              lambda xp, dy, x: dy / (1 + x), keeps_zero=True)

sin = unary("sin", "The sine of each entry, an angle in radians.", "sin",
            lambda xp, dy, x: dy * xp.cos(x), keeps_zero=True)
cos = unary("cos", "The cosine of each entry, an angle in radians.", "cos",
            lambda xp, dy, x: -dy * xp.sin(x))
tan = unary("tan", "The tangent of each entry, an angle in radians.", "tan",
            lambda xp, dy, y: dy * (1 + y * y), keeps_zero=True, saves=(OUTPUT,))
arcsin = unary("arcsin", "The inverse sine of each entry, from `-pi / 2` to `pi / 2`.", "arcsin",
               lambda xp, dy, x: dy / xp.sqrt((1 - x) * (1 + x)), keeps_zero=True)
arccos = unary("arccos", "The inverse cosine of each entry, from 0 to `pi`.", "arccos",
               lambda xp, dy, x: -dy / xp.sqrt((1 - x) * (1 + x)))
arctan = unary("arctan", "The inverse tangent of each entry, from `-pi / 2` to `pi / 2`.", "arctan",
               lambda xp, dy, x: dy / (1 + x * x), keeps_zero=True)
degrees = unary("degrees", "Each entry converted from radians to degrees: `x * 180 / pi`.",
                lambda xp, x: x * _DEGREES, lambda xp, dy: dy * _DEGREES, keeps_zero=True, saves=())
radians = unary("radians", "Each entry converted from degrees to radians: `x * pi / 180`.",
                lambda xp, x: x / _DEGREES, lambda xp, dy: dy / _DEGREES, keeps_zero=True, saves=())

sinh = unary("sinh", "The hyperbolic sine of each entry: `(exp(x) - exp(-x)) / 2`.", "sinh",
             lambda xp, dy, x: dy * xp.cosh(x), keeps_zero=True)
cosh = unary("cosh", "The hyperbolic cosine of each entry: `(exp(x) + exp(-x)) / 2`.", "cosh",
             lambda xp, dy, x: dy * xp.sinh(x))
arcsinh = unary("arcsinh", "The inverse hyperbolic sine of each entry.", "arcsinh",
                lambda xp, dy, x: dy / xp.hypot(x, 1), keeps_zero=True)
arccosh = unary("arccosh", "The inverse hyperbolic cosine of each entry, defined from 1 upwards.",
                "arccosh", lambda xp, dy, x: dy / (xp.sqrt(x - 1) * xp.sqrt(x + 1)))
arctanh = unary("arctanh", "The inverse hyperbolic tangent of each entry, defined from -1 to 1.",
                "arctanh", lambda xp, dy, x: dy / ((1 - x) * (1 + x)), keeps_zero=True)

erf = unary("erf", "The error function of each entry: the integral of "
            "`2 / sqrt(pi) * exp(-t ** 2)` from 0 to `x`.", lambda xp, x: _special(xp).erf(x),
            lambda xp, dy, x: dy * xp.exp(-x * x) / _HALF_ROOT_PI, keeps_zero=True)
erfinv = unary("erfinv", "The inverse error function of each entry, defined from -1 to 1.",
               lambda xp, x: _special(xp).erfinv(x),
               lambda xp, dy, y: dy * xp.exp(y * y) * _HALF_ROOT_PI, keeps_zero=True,
               saves=(OUTPUT,))
gamma = unary("gamma", "The gamma function of each entry, which for a positive whole number is "
              "the factorial of `x - 1`.", lambda xp, x: _special(xp).gamma(x),
              lambda xp, dy, x, y: dy * y * _special(xp).digamma(x), saves=(0, OUTPUT))
gammaln = unary("gammaln", "`log(abs(gamma(x)))` for each entry, finite even where `gamma` "
                "overflows.", lambda xp, x: _special(xp).gammaln(x),
                lambda xp, dy, x: dy * _special(xp).digamma(x))
digamma = unary("digamma", "The digamma function of each entry: the derivative of `gammaln`.",
                lambda xp, x: _special(xp).digamma(x), lambda xp, dy, x: dy * _trigamma(xp, x))
# fmt: on
