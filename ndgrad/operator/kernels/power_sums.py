"""The overflow-safe sum of squares that every norm is made from.

A sum is the pair `(scale, total)` in float64, and stands for `total * scale ** ord`. Squares of
narrower types always fit in float64, so their scale is the number 1. For float64 it is a power of
two near the largest entry of each slice, so dividing by it is exact. Most cards are slow in
float64, so their tuned kernels treat float32 in that second way, and give both parts in float32.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT64, DType
from ndgrad.core.storage import Csr
from ndgrad.operator.arguments import Axes
from ndgrad.operator.kernels.formula import Formula
from ndgrad.operator.tiers import tunable

_WIDENED_AT_ONCE = 1 << 20  # entries; a whole copy in float64 may be eight times the array

Sums: TypeAlias = tuple[Any, Buffer]


def power_of_two_near(xp: Xp, largest: Buffer) -> Buffer:
    """Finite and positive even for 0, inf and NaN, and a constant to autograd."""
    return xp.ldexp(xp.ones_like(largest), xp.frexp(largest)[1] - 1)


@tunable(cpu="kernels.power_sums", cuda="norms")
def power_sums(xp: Xp, x: Buffer, axes: Axes, ord: int, floor: float) -> Sums:
    """The sums of `|x| ** ord` over `axes`, which are kept with size 1.

    A caller that will add `floor ** 2` gets a scale at which that cannot overflow either.
    """
    scale: Any = 1.0
    if x.dtype != FLOAT64 and xp is np and x.size > _WIDENED_AT_ONCE:
        axis = x.shape.index(max(x.shape))
        pieces = np.array_split(x, min(x.shape[axis], -(-x.size // _WIDENED_AT_ONCE)), axis)
        totals = (power_sums(np, piece, axes, ord, floor)[1] for piece in pieces)
        return scale, sum(totals) if axis in axes else np.concatenate(list(totals), axis)  # type: ignore[return-value]
    if x.dtype != FLOAT64:
        x = x.astype(np.float64)
    elif ord == 2 and x.size:
        scale = power_of_two_near(xp, xp.maximum(abs(x).max(axis=axes, keepdims=True), floor))
        x = x / scale
    return scale, (x * x if ord == 2 else abs(x)).sum(axis=axes, keepdims=True)


@tunable(cpu="kernels.power_sums", cuda="norms")
def csr_power_sums(xp: Xp, x: Csr, axis: int, ord: int, floor: float) -> Sums:
    """`power_sums` over one axis of a CSR array, as vectors."""
    groups, count = (x.rows(xp) if axis == 1 else x.indices), x.shape[1 - axis]
    values = abs(x.data.astype(np.float64, copy=False))
    scale: Any = 1.0
    if ord == 2 and x.dtype == FLOAT64:
        largest = xp.full(count, floor)
        xp.maximum.at(largest, groups, values)
        scale = power_of_two_near(xp, largest)
        values /= scale[groups]
    total = xp.zeros(count)
    xp.add.at(total, groups, values * values if ord == 2 else values)
    return scale, total


_root = Formula(lambda xp, total, scale: scale * xp.sqrt(total))


def root(xp: Xp, sums: Sums, ord: int = 2, dtype: DType = FLOAT64) -> Buffer:
    """The norms that `sums` stand for, in a float dtype that can hold `dtype`."""
    scale, total = sums
    if total.dtype != FLOAT64:
        total = total.astype(np.promote_types(total.dtype, dtype), copy=False)
    return _root(xp, total, scale) if ord == 2 else total
