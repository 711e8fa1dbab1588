"""The launches of `standardization.cu`, which serves statistics over the channels: LayerNorm."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.operator.arguments import Axes
from ndgrad.operator.cuda.launch import destination
from ndgrad.operator.cuda.slices import for_slices, layout_of
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "standardization.cu"
_SCORING_WORDS = 4


@tuned
def standardize(
    xp: Xp, x: Buffer, gamma: Buffer, beta: Buffer, shape: Shape, axes: Axes, eps: float
) -> Declined | tuple[Buffer, Buffer, Buffer]:
    if axes != (1,) or (layout := layout_of(x.reshape(shape), axes)) is None:
        return DECLINED
    out, mean = xp.empty_like(x), xp.empty((shape[0], 1, shape[2]))
    deviation, floor = xp.empty_like(mean), 0.5 * math.sqrt(eps)
    for_slices(xp, _FILE, "standardize", layout, x, gamma, beta, floor, mean, deviation, out)
    return out, mean, deviation


@tuned
def standardize_gradient(
    xp: Xp,
    dy: Buffer,
    x: Buffer,
    gamma: Buffer,
    shape: Shape,
    axes: Axes,
    eps: float,
    for_data: bool,
    for_parameters: bool,
    out: Buffer | None,
) -> Any:
    slabs = x.reshape(shape)
    along, across = layout_of(slabs, (1,)), layout_of(slabs, (0,))
    if axes != (1,) or along is None or across is None:
        return DECLINED
    out = destination(xp, out, x) if for_data else None
    scorings = xp.empty(along.slices * _SCORING_WORDS) if for_parameters else None
    floor = 0.5 * math.sqrt(eps)
    for_slices(xp, _FILE, "standardize_gradient", along, x, dy, gamma, floor, scorings, out)
    if not for_parameters:
        return out, None, None
    pulls = xp.empty((2, *shape[1:]))
    args = x, dy, scorings, shape[2], pulls[0], pulls[1]
    for_slices(xp, _FILE, "parameter_gradients", across, *args, writes=False)
    sums = pulls.sum(axis=2) if shape[2] > 1 else pulls[..., 0]
    return out, sums[0], sums[1]
