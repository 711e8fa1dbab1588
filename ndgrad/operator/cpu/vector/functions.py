"""float32 functions as branch-free polynomials, so that loops over them vectorise.

Each is within a few units in the last place.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.operator.cpu.runtime.compiling import helper
from ndgrad.operator.cpu.vector.simd import as_exponent, maximum

_F = np.float32
_LOG2_E = _F(1 / math.log(2))
# log(2) in two parts. The first has few bits, so its product with an exponent is exact.
_LN2_HIGH = _F(355 / 512)
_LN2_LOW = _F(math.log(2) - 355 / 512)
# Adding this rounds to a whole n, and leaves the exponent field of 2 ** (n - 1) in the low bits.
_ROUNDER = _F(3 * 2**22 + 126)
_SQRT_HALF_BITS = _F(math.sqrt(0.5)).view(np.int32)


@helper
def _two_to(exponent: Any) -> Any:
    return np.int32((exponent + 127) << 23).view(np.float32)


@helper
def _twice_exp_of_rest(x: Any, n: Any) -> Any:
    """2 exp(x - n log 2), for the whole `n` nearest to x / log 2, on numbers or vectors."""
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    tail = _F(1 / 24) + r * (_F(1 / 120) + r * (_F(1 / 720) + r * _F(1 / 5040)))
    return _F(2) + r * (_F(2) + r * (_F(1) + r * (_F(1 / 3) + _F(2) * r * tail)))


@helper
def exp32(x: Any) -> Any:
    """exp(x) for any float32. Results below 1e-37 become 0, since subnormals are slow."""
    bounded = x if x > _F(-86) else _F(-86)
    bounded = bounded if bounded < _F(89) else _F(89)
    n = np.floor(bounded * _LOG2_E + _F(0.5))
    result = _twice_exp_of_rest(bounded, n) * _two_to(np.int32(n) - 1)  # 2 ** n itself may not fit
    result = _F(0) if x < _F(-85.2) else result
    return result if x == x else x


@helper
def exp_lanes(x: Any) -> Any:
    """exp(x) for a vector of float32s that are NaN or below 88. Results below 2e-38 become 0."""
    bounded = maximum(x, _F(-87.5))
    rounded = bounded * _LOG2_E + _ROUNDER
    return _twice_exp_of_rest(bounded, rounded - _ROUNDER) * as_exponent(rounded)


@helper
def log32(x: Any) -> Any:
    """log(x) for a positive, normal, finite float32."""
    bits = _F(x).view(np.int32)
    exponent = np.int32(bits - _SQRT_HALF_BITS) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)  # from sqrt(1/2) to sqrt(2)
    s = (mantissa - _F(1)) / (mantissa + _F(1))
    z = s * s
    series = _F(2) + z * (_F(2 / 3) + z * (_F(2 / 5) + z * (_F(2 / 7) + z * _F(2 / 9))))
    n = _F(np.int32(exponent))
    return n * _LN2_HIGH + (s * series + n * _LN2_LOW)


@helper
def expm1_32(x: Any) -> Any:
    """exp(x) - 1 for any float32."""
    tail = _F(1 / 720) + x * (_F(1 / 5040) + x * _F(1 / 40320))
    series = x + x * x * (
        _F(1 / 2) + x * (_F(1 / 6) + x * (_F(1 / 24) + x * (_F(1 / 120) + x * tail)))
    )
    return series if abs(x) < _F(0.5) else exp32(x) - _F(1)


@helper
def log1p32(x: Any) -> Any:
    """log(1 + x) for a float32 from 0 to 1."""
    s = x / (_F(2) + x)
    z = s * s
    tail = _F(2 / 9) + z * (_F(2 / 11) + z * _F(2 / 13))
    return s * (_F(2) + z * (_F(2 / 3) + z * (_F(2 / 5) + z * (_F(2 / 7) + z * tail))))


@helper
def sigmoid32(x: Any) -> Any:
    """1 / (1 + exp(-x)) for any float32."""
    small = exp32(-abs(x))
    return (_F(1) if x > _F(0) else small) / (_F(1) + small)


@helper
def tanh32(x: Any) -> Any:
    """tanh(x) for any float32."""
    drop = expm1_32(_F(-2) * abs(x))
    return np.copysign(drop / (_F(2) + drop), x)


@helper
def normal32(x: Any) -> tuple[Any, Any]:
    """The standard normal distribution function and density at any float32.

    Rounding `x * x` makes the relative error grow as `x * x / 4` units in the lower tail.
    """
    bell = exp32(_F(-0.5) * x * x)
    t = _F(1) / (_F(1) + _F(0.3125) * abs(x))
    # A minimax fit of the tail over `bell * t`, with a relative error of 2e-7.
    high = _F(-0.00297028876) + t * (
        _F(0.138756994) + t * (_F(-0.134918211) + t * _F(0.0351252883))
    )
    ratio = _F(0.124665626) + t * (
        _F(0.12485591) + t * (_F(0.109951409) + t * (_F(0.104533372) + t * high))
    )
    tail = bell * (t * ratio)
    return _F(1) - tail if x > _F(0) else tail, bell * _F(1 / math.sqrt(2 * math.pi))
