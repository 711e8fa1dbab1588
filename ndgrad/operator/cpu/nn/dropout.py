"""Dropout that draws as it goes.

Each entry's draw is the SplitMix64 hash of its position and one key from the generator, so it
vectorises and does not depend on how the work is shared among threads.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import HOST, Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.operator.cpu.runtime.compiling import destination, helper, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.nn.dropout import boost
from ndgrad.operator.tiers import DECLINED, Declined, tuned, widened

_U = np.uint64
_STRIDE, _FIRST, _SECOND = _U(0x9E3779B97F4A7C15), _U(0xBF58476D1CE4E5B9), _U(0x94D049BB133111EB)


@helper
def _draw(state: Any) -> Any:
    """32 random bits."""
    state = (state ^ (state >> _U(30))) * _FIRST
    return ((state ^ (state >> _U(27))) * _SECOND) >> _U(32)


@ordered_kernel
def _drop(
    start: int, stop: int, x: Buffer, key: int, least: Any, gain: float, kept: Buffer, out: Buffer
) -> None:
    x, kept, out = x[start:stop], kept[start:stop], out[start:stop]
    state, zero = key + _U(start) * _STRIDE, x.dtype.type(0)
    for i in range(len(x)):
        value = x[i] * gain
        survives = _draw(state) >= least
        kept[i], out[i] = survives, value if survives else zero
        state += _STRIDE


@ordered_kernel
def _keep(start: int, stop: int, x: Buffer, kept: Buffer, gain: float, out: Buffer) -> None:
    x, kept, out, zero = x[start:stop], kept[start:stop], out[start:stop], x.dtype.type(0)
    for i in range(len(x)):
        value = x[i] * gain
        out[i] = value if kept[i] else zero


@tuned
@widened
def drop(xp: Xp, x: Buffer, p: float, draws: Shape) -> Any:
    if draws != x.shape:
        return DECLINED
    out, kept = np.empty_like(x), np.empty(x.shape, bool)
    settings = HOST.generator.integers(2**64, dtype=_U), _U(p * 2**32), x.dtype.type(boost(p))
    parallel_for(_drop, x.size, 3 * x.size, x.ravel(), *settings, kept.ravel(), out.ravel())
    return out, kept


@tuned
@widened
def keep(xp: Xp, x: Buffer, kept: Buffer, p: float, out: Buffer | None) -> Buffer | Declined:
    if kept.shape != x.shape:
        return DECLINED
    out, gain = destination(out, x), x.dtype.type(boost(p))
    parallel_for(_keep, x.size, 2 * x.size, x.ravel(), kept.ravel(), gain, out.ravel())
    return out
