"""The launches of `norms.cu`."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT64
from ndgrad.core.storage import Csr, Storage
from ndgrad.operator.arguments import Axes, reduced_shape
from ndgrad.operator.cuda.launch import (
    ELEMENTS,
    MOST_THREADS,
    THREADS,
    bits_for,
    destination,
    kernel,
)
from ndgrad.operator.cuda.slices import for_slices, layout_of
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "norms.cu"


def _is_scaled(x: Storage, ord: int) -> bool:
    return ord == 2 and bool(x.dtype == FLOAT64)


@tuned
def power_sums(
    xp: Xp, x: Buffer, axes: Axes, ord: int, floor: float
) -> Declined | tuple[Buffer | float, Buffer]:
    if (layout := layout_of(x, axes)) is None:
        return DECLINED
    total = xp.empty(reduced_shape(x.shape, axes))
    scale = xp.empty_like(total) if _is_scaled(x, ord) else None
    for_slices(xp, _FILE, "power_sums", layout, x, ord, floor, scale, total, writes=False)
    return 1.0 if scale is None else scale, total


@tuned
def csr_power_sums(
    xp: Xp, x: Csr, axis: int, ord: int, floor: float
) -> tuple[Buffer | float, Buffer] | Declined:
    if x.dtype not in ELEMENTS:
        return DECLINED
    scale, total = (_row_sums if axis == 1 else _column_sums)(xp, x, ord, floor)
    return 1.0 if scale is None else scale, total


def _row_sums(xp: Xp, x: Csr, ord: int, floor: float) -> tuple[Buffer | None, Buffer]:
    rows = x.shape[0]
    total = xp.empty(rows)
    scale = xp.empty(rows) if _is_scaled(x, ord) else None
    # Four lanes at least, since a few rows may be far longer than the mean.
    lane_bits = bits_for(min(max(x.size // rows // 8, 4), MOST_THREADS))
    args = x.data, x.indptr, rows, lane_bits, ord, floor, scale, total
    block = max(1 << lane_bits, THREADS)
    kernel(xp, _FILE, "csr_row_sums", x.dtype)(rows << lane_bits, *args, block=block)
    return scale, total


def _column_sums(xp: Xp, x: Csr, ord: int, floor: float) -> tuple[Buffer | None, Buffer]:
    entries, scale, total = (x.data, x.indices, x.size), None, xp.zeros(x.shape[1])
    if _is_scaled(x, ord):
        scale = xp.full(x.shape[1], math.ldexp(0.5, math.frexp(max(floor, 2.0**-1022))[1]))
        kernel(xp, _FILE, "csr_column_scales", x.dtype)(x.size, *entries, scale)
    kernel(xp, _FILE, "csr_column_sums", x.dtype)(x.size, *entries, ord, scale, total)
    return scale, total


@tuned
def spread_slopes(xp: Xp, x: Buffer, scale: Any, slopes: Buffer, ord: int, out: Any) -> Any:
    axes = tuple(axis for axis, size in enumerate(slopes.shape) if size == 1)
    if (layout := layout_of(x, axes)) is None:
        return DECLINED
    out, scale = destination(xp, out, x), None if isinstance(scale, float) else scale
    for_slices(xp, _FILE, "spread_slopes", layout, x, ord, scale, slopes, out, measures=False)
    return out
