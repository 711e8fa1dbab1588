"""Plain sums, which `norms.cu` makes for an `ord` of 0."""

from __future__ import annotations

from typing import Any

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Csr
from ndgrad.operator.arguments import Axes
from ndgrad.operator.cuda.norms import csr_power_sums, power_sums
from ndgrad.operator.cuda.slices import for_slices, layout_of
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned


def _total(sums: Any) -> Buffer | Declined:
    return sums if sums is DECLINED else sums[1]


def real_totals(xp: Xp, x: Buffer, axes: Axes) -> Buffer | Declined:
    """`dense_totals` in `Real`, for the inside of a layer."""
    return _total(power_sums(xp, x, axes, 0, 0.0))


@tuned
def dense_totals(xp: Xp, x: Buffer, axes: Axes) -> Buffer | Declined:
    return _total(power_sums(xp, x, axes, 0, 0.0, wide=True))


@tuned
def bias_gradient(xp: Xp, dy: Buffer, out: Buffer | None) -> Buffer | Declined:
    if (layout := layout_of(dy, (0, *range(2, dy.ndim)))) is None:
        return DECLINED
    if out is None or out.dtype != arithmetic_dtype(dy.dtype):
        out = xp.empty(dy.shape[1], arithmetic_dtype(dy.dtype))
    for_slices(xp, "norms.cu", "power_sums", layout, dy, 0, 0.0, None, out, writes=False)
    return out


@tuned
def csr_totals(xp: Xp, x: Csr, axis: int) -> Buffer | Declined:
    return _total(csr_power_sums(xp, x, axis, 0, 0.0, wide=True))
