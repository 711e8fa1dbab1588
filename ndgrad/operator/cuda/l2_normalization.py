"""The launches for L2 normalisation."""

from __future__ import annotations

import math

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.arguments import Axes
from ndgrad.operator.cuda.launch import destination
from ndgrad.operator.cuda.slices import for_slices, layout_of
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "norms.cu"


@tuned
def unit(xp: Xp, x: Buffer, axes: Axes, eps: float, clamp: bool) -> Buffer | Declined:
    if (layout := layout_of(x, axes)) is None:
        return DECLINED
    out = xp.empty_like(x)
    for_slices(xp, _FILE, "unit", layout, x, math.sqrt(eps), clamp, out)
    return out


@tuned
def unit_gradient(
    xp: Xp, dy: Buffer, x: Buffer, axes: Axes, eps: float, clamp: bool, out: Buffer | None
) -> Buffer | Declined:
    if (layout := layout_of(x, axes)) is None:
        return DECLINED
    out = destination(xp, out, x)
    for_slices(xp, _FILE, "unit_gradient", layout, dy, x, math.sqrt(eps), clamp, out)
    return out
