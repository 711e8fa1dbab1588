"""The launches of `softmax.cu`."""

from __future__ import annotations

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT64, INT64
from ndgrad.operator.arguments import reduced_shape
from ndgrad.operator.backward import Kept
from ndgrad.operator.cuda.launch import destination
from ndgrad.operator.cuda.slices import for_slices, layout_of
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "softmax.cu"
_MOST_CLASSES = 1 << 24  # that float32 can number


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
def log_probabilities(xp: Xp, x: Buffer, label: Buffer, axis: int) -> Kept | Declined:
    if (layout := layout_of(x, (axis,))) is None or x.shape[axis] > _MOST_CLASSES:
        return DECLINED
    shape, real = reduced_shape(x.shape, (axis,)), arithmetic_dtype(x.dtype)
    if label.dtype == FLOAT64 != real:  # rounding could carry it to the next class
        label = xp.floor(label)
    cache = xp.empty(shape, INT64), xp.empty(shape, real), xp.empty(shape, real)
    out = xp.empty(shape, real)
    for_slices(xp, _FILE, "log_probabilities", layout, x, label, *cache, out, writes=False)
    return Kept(out, cache)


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
