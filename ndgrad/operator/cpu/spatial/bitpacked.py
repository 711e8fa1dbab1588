"""Products of packed signs, by counting the bits that differ."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    converted,
    count_bits,
    load_all,
    splat,
    store_first,
)
from ndgrad.operator.cpu.vector.tiles import transpose
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_UNITS = 4 * LANES  # in an item of work, whose weights stay in the first-level cache


@ordered_kernel
def _products(start: int, stop: int, x: Buffer, weight: Buffer, y: Buffer) -> None:
    units, words = weight.shape
    panel = np.zeros((words, _UNITS), np.int32)
    bits, minus_two = splat(np.int32(32 * words)), splat(np.int32(-2))
    for first in range(start * _UNITS, stop * _UNITS, _UNITS):
        some = min(_UNITS, units - first)
        transpose(
            weight[first:].reshape(-1).view(np.float32),
            words,
            panel.reshape(-1).view(np.float32),
            _UNITS,
            some,
            words,
        )
        for row in range(len(x)):
            a = b = c = d = splat(np.int32(0))
            for word in range(words):
                signs, at = splat(x[row, word]), word * _UNITS
                a = a + count_bits(signs ^ load_all(panel, at))
                b = b + count_bits(signs ^ load_all(panel, at + LANES))
                c = c + count_bits(signs ^ load_all(panel, at + 2 * LANES))
                d = d + count_bits(signs ^ load_all(panel, at + 3 * LANES))
            for i, differences in enumerate((a, b, c, d)):
                products = converted(bits + minus_two * differences, y)
                store_first(y, row * units + first + i * LANES, products, some - i * LANES)


@tuned
def sign_products(xp: Xp, x: Buffer, weight: Buffer) -> Buffer | Declined:
    if x.shape[1] >= 1 << 25:  # the count of bits must fit int32 twice
        return DECLINED
    y = np.empty((len(x), len(weight)), np.float32)
    parallel_for(_products, -(-len(weight) // _UNITS), y.size * (1 + x.shape[1] // 8), x, weight, y)
    return y
