"""The launches of `standardization.cu`."""

from __future__ import annotations

import math

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.operator.arguments import Axes, reduced_shape
from ndgrad.operator.cuda.launch import destination, floor_of
from ndgrad.operator.cuda.slices import Layout, for_slices, layout_of
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import tuned

_FILE = "standardization.cu"
_SCORING_WORDS = 4


def _slices(x: Buffer, shape: Shape, axes: Axes) -> Layout:
    layout = layout_of(x.reshape(shape), axes)
    assert layout is not None  # of three axes, either the chosen ones or the rest are adjacent
    return layout


@tuned
def standardize(
    xp: Xp, x: Buffer, gamma: Buffer, beta: Buffer, shape: Shape, axes: Axes, eps: float
) -> tuple[Buffer, Buffer, Buffer]:
    out, floor = xp.empty(x.shape, x.dtype), floor_of(0.5 * math.sqrt(eps), x.dtype)
    mean, deviation = (
        xp.empty(reduced_shape(shape, axes), arithmetic_dtype(x.dtype)) for _ in range(2)
    )
    args = x, gamma, beta, shape[1], floor, mean, deviation, out
    layout = _slices(x, shape, axes)
    for_slices(xp, _FILE, "standardize", layout, *args, IN_CHANNEL=int(axes != (1,)))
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
) -> tuple[Buffer | None, Buffer | None, Buffer | None]:
    real, layout, in_channel = arithmetic_dtype(x.dtype), _slices(x, shape, axes), int(axes != (1,))
    out = destination(xp, out, x) if for_data else None
    floor = floor_of(0.5 * math.sqrt(eps), x.dtype)

    def launch(*results: Buffer | None) -> None:
        args = dy, gamma, shape[1], floor, *results, out
        for_slices(xp, _FILE, "standardize_gradient", layout, x, *args, IN_CHANNEL=in_channel)

    if not for_parameters:
        launch(None, None, None)
        return out, None, None
    if in_channel:
        pulls = xp.empty((2, *reduced_shape(shape, axes)), real)
        launch(None, *pulls)
    else:
        scorings = xp.empty(layout.slices * _SCORING_WORDS, real)
        pulls = xp.empty((2, 1, *shape[1:]), real)
        launch(scorings, None, None)
        args, across = (x, dy, scorings, shape[2], pulls[0], pulls[1]), _slices(x, shape, (0,))
        for_slices(xp, _FILE, "parameter_gradients", across, *args, writes=False, IN_CHANNEL=0)
    sums = pulls.reshape(2, -1) if pulls.size == 2 * shape[1] else pulls.sum(axis=(1, 3))
    return out, sums[0], sums[1]


@tuned
def rescale(xp: Xp, x: Buffer, mean: Buffer, scale: Buffer, beta: Buffer, shape: Shape) -> Buffer:
    out = xp.empty(x.shape, x.dtype)
    # A plane that fills a warp is a slice of its own, which saves finding the gaps.
    layout = _slices(x, shape, (2,) if shape[2] >= 32 else (0, 2))
    args = x, mean, scale, beta, shape[1], out
    for_slices(xp, _FILE, "rescale", layout, *args, measures=False, IN_CHANNEL=1)
    return out
