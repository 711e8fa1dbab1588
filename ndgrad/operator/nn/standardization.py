"""The one standardisation behind BatchNorm, LayerNorm, InstanceNorm and GroupNorm.

An array is seen in the `shape` (outer, channels, inner), and `gamma` and `beta` have an entry for
each channel. Statistics are taken over `axes`: (1,) for LayerNorm, (0, 2) for BatchNorm, and (2,)
for the others. They are computed from the differences to one entry of each slice, so a large mean
costs no accuracy. The gradient takes them again, in the pass that it needs anyway.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT64, Shape
from ndgrad.operator.arguments import Axes
from ndgrad.operator.kernels.power_sums import power_of_two_near
from ndgrad.operator.tiers import tunable

_LEAST = 1 << 13  # entries; the portable forms make many passes


class Scores(NamedTuple):
    """Standard scores and their statistics, in float64. `divisor` is `deviation` with eps."""

    values: Buffer
    mean: Buffer
    deviation: Buffer
    divisor: Buffer


def first_entries(x: Buffer, axes: Axes) -> Buffer:
    """The first entry of each slice over `axes`."""
    return x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))]


def scores(xp: Xp, x: Buffer, shape: Shape, axes: Axes, eps: float) -> Scores:
    count = math.prod(shape[axis] for axis in axes)
    halves = x.reshape(shape).astype(np.float64, copy=False) * 0.5  # no difference overflows
    pivot = first_entries(halves, axes) if x.size else 0.0
    spread, floor = halves - pivot, 0.5 * math.sqrt(eps)
    scale: Any = 1.0
    if x.dtype == FLOAT64 and x.size:  # squares of narrower types always fit
        scale = power_of_two_near(xp, xp.maximum(abs(spread).max(axis=axes, keepdims=True), floor))
        spread = spread / scale
    offset = spread.sum(axis=axes, keepdims=True) / count
    spread = spread - offset
    variance = (spread * spread).sum(axis=axes, keepdims=True) / count
    divisor = xp.sqrt(variance + (floor / scale) ** 2)
    return Scores(
        spread / divisor,
        (pivot + offset * scale) * 2,
        xp.sqrt(variance) * scale * 2,
        divisor * scale * 2,
    )


def per_channel(values: Buffer) -> Buffer:
    return values.reshape(1, values.size, 1)


@tunable(cpu="nn.standardization", cuda="standardization", least=_LEAST)
def standardize(
    xp: Xp, x: Buffer, gamma: Buffer, beta: Buffer, shape: Shape, axes: Axes, eps: float
) -> tuple[Buffer, Buffer, Buffer]:
    """The result, like `x`; and the mean and the standard deviation without eps, with size 1 on
    `axes`, in `statistics_dtype` or wider. `gamma` and `beta` may have any float dtype."""
    found = scores(xp, x, shape, axes, eps)
    y = found.values * per_channel(gamma) + per_channel(beta)
    return y.reshape(x.shape).astype(x.dtype, copy=False), found.mean, found.deviation


@tunable(cpu="nn.standardization", cuda="standardization", least=_LEAST)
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
    """The gradients of `x`, `gamma` and `beta`, in any float dtype. Unwanted ones may be None.

    An infinity in `dy` makes NaN of all that is summed over its slice. Otherwise the choice between
    NaN and inf would depend on the order of the arithmetic, and so on the tier.
    """
    found, dy = scores(xp, x, shape, axes, eps), dy.reshape(shape).astype(np.float64, copy=False)
    dx = dgamma = dbeta = None
    if for_data:
        count, head = math.prod(shape[axis] for axis in axes), dy * per_channel(gamma)
        level = head.sum(axis=axes, keepdims=True) / count
        tilt = (head * found.values).sum(axis=axes, keepdims=True) / count + (level - level)
        dx = ((head - level - found.values * tilt) / found.divisor).reshape(x.shape)
    if for_parameters:
        dgamma, dbeta = (dy * found.values).sum(axis=(0, 2)), dy.sum(axis=(0, 2))
        dgamma = dgamma if axes == (1,) else dgamma + (dbeta - dbeta)
    return dx, dgamma, dbeta


@tunable(cpu="nn.standardization", cuda="standardization", least=_LEAST)
def rescale(xp: Xp, x: Buffer, mean: Buffer, scale: Buffer, beta: Buffer, shape: Shape) -> Buffer:
    """`(x - mean) * scale + beta`, like `x`. The others have an entry for each channel."""
    y = (x.reshape(shape) - per_channel(mean)) * per_channel(scale) + per_channel(beta)
    return y.reshape(x.shape).astype(x.dtype, copy=False)  # type: ignore[no-any-return]
