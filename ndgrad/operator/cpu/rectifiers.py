"""Activations and their gradients in one pass, in float32. NumPy serves float64."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.operator.cpu.runtime.compiling import destination, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.functions import exp32, expm1_32, log1p32, normal32, sigmoid32
from ndgrad.operator.nn.activations import SELU_SCALE
from ndgrad.operator.tiers import widened

_F = np.float32
_LEAKY, _EXPONENTIAL, _GELU, _SOFTRELU = range(4)
_KINDS = {
    "leaky": _LEAKY,
    "elu": _EXPONENTIAL,
    "selu": _EXPONENTIAL,
    "gelu": _GELU,
    "softrelu": _SOFTRELU,
}


@ordered_kernel
def _forward(start: int, stop: int, x: Any, kind: int, slope: Any, scale: Any, out: Any) -> None:
    x, out = x[start:stop], out[start:stop]
    if kind == _LEAKY:
        for i in range(len(x)):
            value = x[i]
            out[i] = value if value > 0 else slope * value
    elif kind == _EXPONENTIAL:
        for i in range(len(x)):
            value = x[i]
            out[i] = scale * (value if value > 0 else slope * expm1_32(value))
    elif kind == _GELU:
        for i in range(len(x)):
            below = normal32(x[i])[0]
            out[i] = x[i] * below if below != 0 else _F(0)
    else:
        for i in range(len(x)):
            out[i] = (x[i] if x[i] > 0 else _F(0)) + log1p32(exp32(-abs(x[i])))


@ordered_kernel
def _backward(
    start: int, stop: int, dy: Any, x: Any, kind: int, slope: Any, scale: Any, out: Any
) -> None:
    dy, x, out = dy[start:stop], x[start:stop], out[start:stop]
    if kind == _LEAKY:
        for i in range(len(x)):
            out[i] = dy[i] * (_F(1) if x[i] > 0 else slope)
    elif kind == _EXPONENTIAL:
        for i in range(len(x)):
            out[i] = dy[i] * scale * (_F(1) if x[i] > 0 else slope * exp32(x[i]))
    elif kind == _GELU:
        for i in range(len(x)):
            below, density = normal32(x[i])
            out[i] = dy[i] * (below + (x[i] * density if density != 0 else _F(0)))
    else:
        for i in range(len(x)):
            out[i] = dy[i] * sigmoid32(x[i])


def _run(loop: Any, arrays: list[Buffer], act_type: str, slope: float, out: Buffer | None) -> Any:
    x = arrays[-1]
    if x.dtype != FLOAT32:
        return NotImplemented
    out = destination(out, x)
    settings = _KINDS[act_type], _F(slope), _F(SELU_SCALE if act_type == "selu" else 1)
    parallel_for(
        loop, x.size, 3 * x.size, *(each.ravel() for each in arrays), *settings, out.ravel()
    )
    return out


@widened
def activate(xp: Xp, x: Buffer, act_type: str, slope: float) -> Any:
    return _run(_forward, [x], act_type, slope, None)


@widened
def activation_gradient(
    xp: Xp, dy: Buffer, x: Buffer, act_type: str, slope: float, out: Any
) -> Any:
    return _run(_backward, [dy, x], act_type, slope, out)
