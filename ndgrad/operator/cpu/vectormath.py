"""float32 `exp` and `log` as branch-free polynomials, so that loops over them vectorise.

Each is within a few units in the last place.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.operator.cpu.compiling import helper

_F = np.float32
_LOG2_E = _F(1 / math.log(2))
# log(2) in two parts. The first has few bits, so its product with an exponent is exact.
_LN2_HIGH = _F(355 / 512)
_LN2_LOW = _F(math.log(2) - 355 / 512)
_SQRT_HALF_BITS = _F(math.sqrt(0.5)).view(np.int32)


@helper
def _two_to(exponent: Any) -> Any:
    return np.int32((exponent + 127) << 23).view(np.float32)


@helper
def exp32(x: Any) -> Any:
    """exp(x) for any float32. Results below 1e-37 become 0, since subnormals are slow."""
    bounded = x if x > _F(-86) else _F(-86)
    bounded = bounded if bounded < _F(89) else _F(89)
    n = np.floor(bounded * _LOG2_E + _F(0.5))
    r = bounded - n * _LN2_HIGH - n * _LN2_LOW
    tail = _F(1 / 24) + r * (_F(1 / 120) + r * (_F(1 / 720) + r * _F(1 / 5040)))
    doubled = _F(2) + r * (_F(2) + r * (_F(1) + r * (_F(1 / 3) + _F(2) * r * tail)))
    result = doubled * _two_to(np.int32(n) - 1)  # 2 ** n itself may not fit
    result = _F(0) if x < _F(-85.2) else result
    return result if x == x else x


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
