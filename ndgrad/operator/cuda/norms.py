"""The launches of `norms.cu`."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT64, DType, Shape
from ndgrad.core.storage import Csr
from ndgrad.operator.arguments import Axes, reduced_shape
from ndgrad.operator.cuda.launch import (
    ELEMENTS,
    MOST_THREADS,
    THREADS,
    bits_for,
    destination,
    floor_of,
    kernel,
)
from ndgrad.operator.cuda.slices import for_slices, layout_of
from ndgrad.operator.kernels.power_sums import Sums
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "norms.cu"
_WIDE: dict[str, Any] = {"WIDE_SUMS": 1}


def _room(xp: Xp, shape: Shape, dtype: DType, ord: int, wide: bool) -> tuple[Buffer | None, Buffer]:
    """For the scales, which only squares have, and the totals."""
    total = xp.empty(shape, FLOAT64 if wide else arithmetic_dtype(dtype))
    return xp.empty(shape, total.dtype) if ord == 2 else None, total


@tuned
def power_sums(
    xp: Xp, x: Buffer, axes: Axes, ord: int, floor: float, wide: bool = False
) -> Sums | Declined:
    if (layout := layout_of(x, axes)) is None:
        return DECLINED
    scale, total = _room(xp, reduced_shape(x.shape, axes), x.dtype, ord, wide)
    args = x, ord, floor_of(floor, x.dtype), scale, total
    for_slices(xp, _FILE, "power_sums", layout, *args, writes=False, **_WIDE if wide else {})
    return 1.0 if scale is None else scale, total


@tuned
def csr_power_sums(
    xp: Xp, x: Csr, axis: int, ord: int, floor: float, wide: bool = False
) -> Sums | Declined:
    if x.dtype not in ELEMENTS:
        return DECLINED
    scale, total = _row_sums(xp, x, ord, floor, wide) if axis else _column_sums(xp, x, ord, floor)
    return 1.0 if scale is None else scale, total


def _row_sums(xp: Xp, x: Csr, ord: int, floor: float, wide: bool) -> tuple[Buffer | None, Buffer]:
    rows = x.shape[0]
    scale, total = _room(xp, (rows,), x.dtype, ord, wide)
    # Four lanes at least, since a few rows may be far longer than the mean.
    lane_bits = bits_for(min(max(x.size // rows // 8, 4), MOST_THREADS))
    args = x.data, x.indptr, rows, lane_bits, ord, floor_of(floor, x.dtype), scale, total
    run = kernel(xp, _FILE, "csr_row_sums", x.dtype, RUNS=0, **_WIDE if wide else {})
    run(rows << lane_bits, *args, block=max(1 << lane_bits, THREADS))
    return scale, total


def _column_sums(xp: Xp, x: Csr, ord: int, floor: float) -> tuple[Buffer | None, Buffer]:
    entries, scale, total = (x.data, x.indices, x.size), None, xp.zeros(x.shape[1])
    if ord == 2 and x.dtype == FLOAT64:  # squares of narrower types always fit
        scale = xp.full(x.shape[1], math.ldexp(0.5, math.frexp(max(floor, 2.0**-1022))[1]))
        kernel(xp, _FILE, "csr_column_scales", x.dtype, RUNS=0)(x.size, *entries, scale)
    kernel(xp, _FILE, "csr_column_sums", x.dtype, RUNS=0)(x.size, *entries, ord, scale, total)
    return scale, total


@tuned
def spread_slopes(xp: Xp, x: Buffer, scale: Any, slopes: Buffer, ord: int, out: Any) -> Any:
    axes = tuple(axis for axis, size in enumerate(slopes.shape) if size == 1)
    if (layout := layout_of(x, axes)) is None:
        return DECLINED
    out, scale = destination(xp, out, x), None if isinstance(scale, float) else scale
    for_slices(xp, _FILE, "spread_slopes", layout, x, ord, scale, slopes, out, measures=False)
    return out
