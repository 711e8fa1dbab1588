"""The launches for L2 normalisation."""

from __future__ import annotations

import math

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.arguments import Axes
from ndgrad.operator.cuda.launch import destination, floor_of
from ndgrad.operator.cuda.slices import for_slices, layout_of
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "norms.cu"


@tuned
def unit(xp: Xp, x: Buffer, axes: Axes, eps: float, clamp: bool) -> Buffer | Declined:
    if (layout := layout_of(x, axes)) is None:
        return DECLINED
    out = xp.empty_like(x)
    for_slices(xp, _FILE, "unit", layout, x, floor_of(math.sqrt(eps), x.dtype), clamp, out)
    return out


@tuned
def unit_gradient(
    xp: Xp, dy: Buffer, x: Buffer, axes: Axes, eps: float, clamp: bool, out: Buffer | None
) -> Buffer | Declined:
    if (layout := layout_of(x, axes)) is None:
        return DECLINED
    out, floor = destination(xp, out, x), floor_of(math.sqrt(eps), x.dtype)
    for_slices(xp, _FILE, "unit_gradient", layout, dy, x, floor, clamp, out)
    return out
