"""float32 functions as branch-free polynomials, each within a few units in the last place.

They are formulas, so they serve both inside other formulas and, `inlined`, in hand-written kernels.
"""

from __future__ import annotations

import math

from ndgrad.operator.cpu.vector.emitting import inlined
from ndgrad.operator.kernels.expression import Symbolic, Term, trace
from ndgrad.operator.routes import Kernel

# log(2) in two parts. The first has few bits, so its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
_WHOLE = 3 * 2**22  # adding it rounds to a whole number, and leaves that in the low bits
_ROUNDER = _WHOLE + 126  # which leaves there the exponent field of 2 ** (n - 1)
# A minimax fit of the normal distribution's tail, with a relative error of 2e-7.
_TAIL = (
    0.124665626,
    0.12485591,
    0.109951409,
    0.104533372,
    -0.00297028876,
    0.138756994,
    -0.134918211,
    0.0351252883,
)


def _polynomial(xp: Symbolic, x: Term, *coefficients: float) -> Term:
    """From the constant term up."""
    total = xp.real(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = xp.fma(total, x, coefficient)
    return total


def _exp_below_88(xp: Symbolic, x: Term) -> Term:
    """Results below 2e-38 become 0, since subnormals are slow."""
    x = xp.where(x < -87.5, -87.5, x)
    rounded = xp.fma(x, 1 / math.log(2), _ROUNDER)
    n = rounded - _ROUNDER
    rest = xp.fma(n, -_LN2_LOW, xp.fma(n, -_LN2_HIGH, x))
    twice = _polynomial(xp, rest, *(2 / math.factorial(k) for k in range(8)))
    return twice * xp.as_exponent(rounded)  # type: ignore[no-any-return]  # 2 ** n itself may not fit


def _exp(xp: Symbolic, x: Term) -> Term:
    return _exp_below_88(xp, xp.where(x > 89, 89, x))


def _log_of_normal(xp: Symbolic, x: Term) -> Term:
    """For a positive, normal, finite number."""
    mantissa, n = xp.mantissa(x), xp.exponent(x) - _WHOLE
    s = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(xp, s * s, *(2 / k for k in (1, 3, 5, 7, 9)))
    return xp.fma(n, _LN2_HIGH, xp.fma(s, series, n * _LN2_LOW))


def _log(xp: Symbolic, x: Term) -> Term:
    tiny = x < 2.0**-126
    value = _log_of_normal(xp, xp.where(tiny, x * 2.0**24, x)) - tiny * (24 * math.log(2))
    special = xp.where(x == 0, -math.inf, xp.where(x < 0, math.nan, x))
    return xp.where((x > 0) & (x < math.inf), value, special)


def _log1p(xp: Symbolic, x: Term) -> Term:
    whole = 1 + x
    lost = xp.where((whole > 0) & (whole < math.inf), (x - (whole - 1)) / whole, 0)
    return _log(xp, whole) + lost  # type: ignore[no-any-return]


def _expm1(xp: Symbolic, x: Term) -> Term:
    series = _polynomial(xp, x, *(1 / math.factorial(k) for k in range(2, 9)))
    return xp.where(abs(x) < 0.5, xp.fma(x * x, series, x), _exp(xp, x) - 1)


def _tanh(xp: Symbolic, x: Term) -> Term:
    drop = _expm1(xp, -2 * abs(x))
    return xp.copysign(drop / (2 + drop), x)


def _ndtr(xp: Symbolic, x: Term) -> Term:
    """Rounding `x * x` makes the relative error grow as `x * x / 4` units in the lower tail."""
    t = 1 / xp.fma(0.3125, abs(x), 1)
    tail = _exp(xp, -0.5 * x * x) * (t * _polynomial(xp, t, *_TAIL))
    return xp.where(x > 0, 1 - tail, tail)


FLOAT32_FUNCTIONS: dict[str, Kernel] = {
    function.__name__[1:]: function for function in (_exp, _expm1, _log, _log1p, _tanh, _ndtr)
}

exp32, exp_below_88, expm1_32, log32 = (
    inlined(trace(function, 1)) for function in (_exp, _exp_below_88, _expm1, _log_of_normal)
)
