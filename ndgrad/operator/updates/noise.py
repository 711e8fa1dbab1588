"""Noise that is a function of a key and a position, so that a kernel can make it in place.

Every tier and device gives the same: SplitMix64's output at that position, whose two halves are
uniform numbers.
"""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import tunable
from ndgrad.operator.updates.formulas import V

STRIDE = 0x9E3779B97F4A7C15
ROUNDS = tuple(  # each a shift and a factor
    (np.uint64(shift), np.uint64(factor))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
)


def mixed(words: Buffer) -> Buffer:
    """A one-to-one hash of uint64, in which each bit depends on all."""
    for shift, factor in ROUNDS:
        words = (words ^ (words >> shift)) * factor
    return words


def uniforms(xp: Xp, key: int, count: int) -> list[Buffer]:
    """Two vectors of float32 in (0, 1], for the first `count` positions."""
    words = mixed(xp.arange(count, dtype=np.uint64) * np.uint64(STRIDE) + np.uint64(key))
    halves = (words >> np.uint64(32)).astype(np.uint32), words.astype(np.uint32)
    return [(half.astype(np.float32) + 0.5) * 2.0**-32 for half in halves]


def normal(xp: Xp, a: V, b: V) -> V:
    """Box and Muller's transform. Half a turn of the sine is enough, and has a short series."""
    angle, series = math.pi * (b - 0.5), 0.0
    for power in range(11, 0, -2):
        series = 1 / math.factorial(power) - series * angle * angle
    return xp.sqrt(-2 * xp.log(a)) * angle * series


def uniform(xp: Xp, a: V, b: V) -> V:
    """Between -1 and 1."""
    return 1 - 2 * a


@tunable(cpu="updates.noise", by="out", least=1 << 12)
def fill_with_noise(xp: Xp, out: Buffer, kind: Kernel, key: int, scale: float) -> None:
    """Write `scale` times noise of a `kind`, which is `normal` or `uniform`."""
    out[...] = scale * kind(xp, *uniforms(xp, key, out.size)).reshape(out.shape)
