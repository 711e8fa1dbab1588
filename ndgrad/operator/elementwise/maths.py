"""Functions of one array."""

from __future__ import annotations

import math

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.operator.elementwise.families import unary
from ndgrad.operator.tiers import widened


@widened
def _sigmoid(xp: Xp, x: Buffer) -> Buffer:
    return 1 / (1 + xp.exp(-x))


@widened
def _erf(xp: Xp, x: Buffer) -> Buffer:
    return backend_of(xp).scipy.special.erf(x)


# fmt: off
abs = unary("abs", "|x|.", lambda xp, x: xp.abs(x), lambda xp, dy, x: dy * xp.sign(x),
            keeps_zero=True, exact=True)
negative = unary("negative", "-x.", lambda xp, x: -x, lambda xp, dy: -dy,
                 keeps_zero=True, exact=True)
square = unary("square", "x * x.", lambda xp, x: x * x, lambda xp, dy, x: 2 * x * dy,
               keeps_zero=True, exact=True)
sqrt = unary("sqrt", "The square root.", lambda xp, x: xp.sqrt(x),
             lambda xp, dy, y: 0.5 * dy / y, keeps_zero=True)
cbrt = unary("cbrt", "The cube root.", lambda xp, x: xp.cbrt(x),
             lambda xp, dy, y: dy / (3 * y * y), keeps_zero=True)
reciprocal = unary("reciprocal", "1 / x.", lambda xp, x: 1 / x, lambda xp, dy, y: -dy * y * y)
exp = unary("exp", "e to the power x.", lambda xp, x: xp.exp(x), lambda xp, dy, y: dy * y)
expm1 = unary("expm1", "exp(x) - 1, accurate near 0.", lambda xp, x: xp.expm1(x),
              lambda xp, dy, x: dy * xp.exp(x), keeps_zero=True)
log = unary("log", "The natural logarithm.", lambda xp, x: xp.log(x), lambda xp, dy, x: dy / x)
log1p = unary("log1p", "log(1 + x), accurate near 0.", lambda xp, x: xp.log1p(x),
              lambda xp, dy, x: dy / (1 + x), keeps_zero=True)
sin = unary("sin", "The sine.", lambda xp, x: xp.sin(x), lambda xp, dy, x: dy * xp.cos(x),
            keeps_zero=True)
cos = unary("cos", "The cosine.", lambda xp, x: xp.cos(x), lambda xp, dy, x: -dy * xp.sin(x))
tan = unary("tan", "The tangent.", lambda xp, x: xp.tan(x), lambda xp, dy, y: dy * (1 + y * y),
            keeps_zero=True)
arctan = unary("arctan", "The inverse tangent.", lambda xp, x: xp.arctan(x),
               lambda xp, dy, x: dy / (1 + x * x), keeps_zero=True)
sinh = unary("sinh", "The hyperbolic sine.", lambda xp, x: xp.sinh(x),
             lambda xp, dy, x: dy * xp.cosh(x), keeps_zero=True)
cosh = unary("cosh", "The hyperbolic cosine.", lambda xp, x: xp.cosh(x),
             lambda xp, dy, x: dy * xp.sinh(x))
tanh = unary("tanh", "The hyperbolic tangent.", lambda xp, x: xp.tanh(x),
             lambda xp, dy, y: dy - dy * y * y, keeps_zero=True)
sigmoid = unary("sigmoid", "1 / (1 + exp(-x)).", _sigmoid, lambda xp, dy, y: dy * y * (1 - y))
erf = unary("erf", "The error function.", _erf,
            lambda xp, dy, x: dy * (2 / math.sqrt(math.pi)) * xp.exp(-x * x), keeps_zero=True)
# fmt: on
