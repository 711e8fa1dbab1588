"""Changes of colour, on float pixels with 1 or 3 channels last."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.operator.image.pixels import as_floats, rounded

LUMA = np.array([0.299, 0.587, 0.114])
# The principal components of ImageNet's colours, as columns, and their eigenvalues.
COLOUR_AXES = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)
COLOUR_SPREADS = np.array([55.46, 4.794, 1.148])

# MXNet drops a byte's fraction. This much is forgiven, so that rounding errors do not darken.
_SLACK = 1e-4


class Adjusted(NamedTuple):
    values: Buffer
    pullback: Callable[[Buffer], Buffer]  # from the gradient of `values` to that of the input


Amount = float | Buffer
Step = tuple[Callable[[Xp, Buffer, Amount], Adjusted], Amount]


def _constant(xp: Xp, values: Buffer | Sequence[float], like: Buffer) -> Buffer:
    return backend_of(xp).upload(np.asarray(values, like.dtype))


def brightness(xp: Xp, x: Buffer, factor: Amount) -> Adjusted:
    return Adjusted(x * factor, lambda dy: dy * factor)


def _towards_grey(xp: Xp, x: Buffer, factor: Amount, pool: Callable[[Buffer], Buffer]) -> Adjusted:
    luma = _constant(xp, LUMA if x.shape[-1] == 3 else [1], x) * (1 - factor)
    return Adjusted(
        x * factor + pool(xp.matmul(x, luma[:, None])),
        lambda dy: dy * factor + pool(dy.sum(axis=-1, keepdims=True)) * luma,
    )


def contrast(xp: Xp, x: Buffer, factor: Amount) -> Adjusted:
    return _towards_grey(xp, x, factor, lambda grey: grey.mean(axis=(-3, -2), keepdims=True))


def saturation(xp: Xp, x: Buffer, factor: Amount) -> Adjusted:
    return _towards_grey(xp, x, factor, lambda grey: grey)


def lighting(xp: Xp, x: Buffer, alpha: Amount) -> Adjusted:
    shift = np.tile((COLOUR_AXES * COLOUR_SPREADS) @ alpha, (x.shape[-2], 1))  # a whole row
    return Adjusted(x if x.shape[-1] == 1 else x + _constant(xp, shift, x), lambda dy: dy)


class _Wheel(NamedTuple):
    """Each pixel's largest value, its range, and its hue in sixths of a turn."""

    top: Buffer
    chroma: Buffer
    sector: Buffer  # the hue of its largest channel
    offset: Buffer


def _wheel(xp: Xp, x: Buffer) -> _Wheel:
    red, green, blue = (xp.ascontiguousarray(x[..., i]) for i in range(3))
    top = xp.maximum(xp.maximum(red, green), blue)
    chroma = top - xp.minimum(xp.minimum(red, green), blue)
    is_red, is_green = red == top, green == top
    lean = xp.where(is_red, green - blue, xp.where(is_green, blue - red, red - green))
    sector = xp.where(is_red, 0, xp.where(is_green, 2, 4)).astype(x.dtype)
    return _Wheel(top, chroma, sector, lean / (chroma + (chroma == 0)))


def _phases(xp: Xp, hue: Buffer) -> Buffer:
    """How far each channel's own hue is, in sixths of a turn from -3 to 3."""
    # Plane by plane in memory, which spares later steps an inner loop of three.
    phases = xp.moveaxis(xp.stack([hue - own for own in (0, 2, 4)]), 0, -1)
    return xp.subtract(phases, 6 * xp.rint(phases / 6))


def _depths(xp: Xp, phases: Buffer) -> Buffer:
    """The share of the chroma by which each channel lies below the top."""
    return xp.clip(xp.abs(phases) - 1, 0, 1)


def hue(xp: Xp, x: Buffer, turns: Amount) -> Adjusted:
    if x.shape[-1] == 1:
        return Adjusted(x, lambda dy: dy)
    top, chroma, sector, offset = _wheel(xp, x)
    phases = _phases(xp, sector + offset + 6 * turns)
    depths = _depths(xp, phases)

    def pullback(dy: Buffer) -> Buffer:
        slopes = xp.where((depths > 0) & (depths < 1), xp.sign(phases), 0)
        by_lean = -(dy * slopes).sum(axis=-1, keepdims=True)
        by_bottom = (dy * depths).sum(axis=-1, keepdims=True) + by_lean * offset[..., None]
        by_top = dy.sum(axis=-1, keepdims=True) - by_bottom
        channels = xp.arange(3)
        after_top = (channels - xp.argmax(x, axis=-1)[..., None]) % 3
        is_bottom = channels == xp.argmin(x, axis=-1)[..., None]
        rest = xp.where(after_top == 1, by_lean, -by_lean)
        return xp.add(xp.where(after_top == 0, by_top, rest), xp.where(is_bottom, by_bottom, 0))

    return Adjusted(top[..., None] - chroma[..., None] * depths, pullback)


def shifted_hls(x: Buffer, h: float, l: float, s: float) -> Buffer:  # noqa: E741
    """RGB bytes on the host, moved on OpenCV's scales: 180 for a turn, and 255 for the others."""
    if x.shape[-1] == 1:
        return rounded(np, as_floats(x) + l, x.dtype)
    top, chroma, sector, offset = _wheel(np, as_floats(x))
    light = top - chroma / 2
    vividness = (chroma / np.maximum(255 - np.abs(2 * light - 255), 1) + s / 255).clip(0, 1)
    light = (light + l).clip(0, 255)
    chroma = vividness * (255 - np.abs(2 * light - 255))
    depths = _depths(np, _phases(np, sector + offset + h / 30))
    return rounded(np, light[..., None] + chroma[..., None] * (0.5 - depths), x.dtype)


def adjusted(xp: Xp, x: Buffer, steps: Sequence[Step]) -> Adjusted:
    """The steps in turn. Integers drop their fractions and saturate after each."""
    values, pullbacks = as_floats(x), []
    for change, amount in steps:
        values, pullback = change(xp, values, amount)
        pullbacks.append(pullback)
        if x.dtype.kind in "iu":
            limits = np.iinfo(x.dtype)
            values = xp.trunc(xp.clip(values + _SLACK, limits.min, limits.max))

    def through_all(dy: Buffer) -> Buffer:
        dx = as_floats(dy)
        for each in reversed(pullbacks):
            dx = each(dx)
        return dx.astype(dy.dtype, copy=False)

    return Adjusted(values.astype(x.dtype, copy=False), through_all)
