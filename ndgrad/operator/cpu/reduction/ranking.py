"""Ranking where NumPy is slow: across rows, in short rows, and stably.

The smallest entries are the largest after multiplying by a `sign` of -1.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.arguments import Axes, around, reduced_shape
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, helper, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_TILE = 1 << 9  # inner positions handled together
_LONG_ROW = 256  # from here on NumPy's vector loops repay what each of their calls costs
_MAGNITUDE = (1 << 31) - 1  # the bits of a float32 other than its sign


@helper
def beats(value: float, best: float) -> bool:
    """Whether `value` is larger, with NaN above every number."""
    return (best == best) & (not value <= best)


@ordered_kernel
def _largest_of_rows(start: int, stop: int, x: Buffer, sign: float, found: Buffer) -> None:
    for row in range(start, stop):
        best, poison = x[row, 0] * sign, False
        for i in range(x.shape[1]):
            value = x[row, i] * sign
            best = value if value > best else best
            poison |= value != value
        found[row] = np.nan if poison else best * sign


@ordered_kernel
def _largest_of_tiles(
    start: int, stop: int, x: Buffer, sign: float, found: Buffer, places: Buffer
) -> None:
    tiles = -(-x.shape[2] // _TILE)
    for item in range(start, stop):
        outer, left = item // tiles, item % tiles * _TILE
        best, place = found[outer, left : left + _TILE], places[outer, left : left + _TILE]
        for row in range(x.shape[1]):
            values = x[outer, row, left : left + _TILE]
            for i in range(len(values)):
                wins = (row == 0) | beats(values[i] * sign, best[i] * sign)
                best[i] = values[i] if wins else best[i]
                place[i] = row if wins else place[i]


def _across_rows(x: Buffer, axes: Axes, sign: float) -> tuple[Buffer, Buffer]:
    """The extremes over adjacent `axes` that are not the last, and their positions."""
    outer, _, inner = folded = around(x.shape, axes[0], axes[-1])
    found, places = np.empty((outer, inner), x.dtype), np.empty((outer, inner), np.int64)
    items = outer * -(-inner // _TILE)
    parallel_for(_largest_of_tiles, items, x.size, x.reshape(folded), sign, found, places)
    shape = reduced_shape(x.shape, axes)
    return found.reshape(shape), places.reshape(shape)


@tuned
def extreme(xp: Xp, x: Buffer, axes: Axes, name: str) -> Buffer | Declined:
    if x.dtype not in COMPILED_DTYPES or not axes or axes[-1] - axes[0] >= len(axes):
        return DECLINED
    outer, length, inner = around(x.shape, axes[0], axes[-1])
    sign = x.dtype.type(1 if name == "max" else -1)
    if (length if inner == 1 else inner) >= _LONG_ROW:
        return DECLINED
    if inner > 1:
        return _across_rows(x, axes, sign)[0]
    found = np.empty(outer, x.dtype)
    parallel_for(_largest_of_rows, outer, x.size, x.reshape(outer, length), sign, found)
    return found.reshape(reduced_shape(x.shape, axes))


@tuned
def extreme_index(xp: Xp, x: Buffer, axis: int, name: str) -> Buffer | Declined:
    if x.dtype not in COMPILED_DTYPES or around(x.shape, axis, axis)[2] == 1:
        return DECLINED
    return _across_rows(x, (axis,), x.dtype.type(1 if name == "argmax" else -1))[1]


@tuned
def order(xp: Xp, x: Buffer, axis: int, is_ascend: bool) -> Any:
    """Sorts integers made of a value and its index, since only NumPy's unstable sort is fast."""
    length = x.shape[axis]
    if x.dtype != np.float32 or length >= 1 << 32:
        return DECLINED
    bits = (x + 0).view(np.int32)  # adding 0 turns -0 into 0
    bits ^= (bits >> 31) & _MAGNITUDE  # now they rise as the values do
    bits[np.isnan(x)] = _MAGNITUDE
    keys = (bits if is_ascend else ~bits).astype(np.int64)
    keys <<= 32
    keys |= np.arange(length).reshape(length, *[1] * (x.ndim - axis - 1))
    keys.sort(axis)
    keys &= (1 << 32) - 1
    return keys
