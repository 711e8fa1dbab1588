"""The launches of `softmax.cu`."""

from __future__ import annotations

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.arguments import reduced_shape
from ndgrad.operator.cuda.launch import destination, real_type
from ndgrad.operator.cuda.slices import for_slices, layout_of
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "softmax.cu"


@tuned
def normalized_exp(
    xp: Xp, x: Buffer, lengths: Buffer | None, axis: int, scale: float, log: bool
) -> Buffer | Declined:
    if (layout := layout_of(x, (axis,))) is None:
        return DECLINED
    out = xp.empty_like(x)
    for_slices(xp, _FILE, "normalized_exp", layout, x, lengths, scale, log, out)
    return out


@tuned
def normalized_exp_gradient(
    xp: Xp,
    dy: Buffer,
    y: Buffer,
    lengths: Buffer | None,
    axis: int,
    scale: float,
    log: bool,
    out: Buffer | None,
) -> Buffer | Declined:
    if (layout := layout_of(y, (axis,))) is None:
        return DECLINED
    out = destination(xp, out, y)
    for_slices(xp, _FILE, "normalized_exp_gradient", layout, dy, y, lengths, scale, log, out)
    return out


@tuned
def log_partition(xp: Xp, x: Buffer, axis: int) -> tuple[Buffer, Buffer] | Declined:
    if (layout := layout_of(x, (axis,))) is None:
        return DECLINED
    peak = xp.empty(reduced_shape(x.shape, (axis,)), real_type(x.dtype))
    log_sum = xp.empty_like(peak)
    for_slices(xp, _FILE, "log_partition", layout, x, peak, log_sum, writes=False)
    return peak, log_sum


@tuned
def picked_gradient(
    xp: Xp,
    dy: Buffer,
    x: Buffer,
    picks: Buffer,
    peak: Buffer,
    log_sum: Buffer,
    axis: int,
    out: Buffer | None,
) -> Buffer | Declined:
    if (layout := layout_of(x, (axis,))) is None:
        return DECLINED
    out = destination(xp, out, x)
    args = x, picks, dy, peak, log_sum, out
    for_slices(xp, _FILE, "picked_gradient", layout, *args, measures=False)
    return out
