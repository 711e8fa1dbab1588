"""Local response normalisation."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import around, as_axis, as_float, as_int
from ndgrad.operator.builtin import Builtin, like_input
from ndgrad.operator.kernels.power_sums import power_sums
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["LRN"]


@public("LRN")
def LRN(
    data: Array[A],
    alpha: float = 1e-4,
    beta: float = 0.75,
    knorm: float = 2.0,
    nsize: int | None = None,
    out: A | None = None,
    name: str | None = None,
    *,
    axis: int = 1,
) -> A:
    """Local response normalisation, which damps each entry by its neighbouring channels.

        y = x / (knorm + alpha / nsize * sum(x ** 2)) ** beta

    The sum runs over a window of `nsize` channels that is centred on the entry's own. Channels
    beyond either end count as zero.

    Storage types: dense only.

    Args:
        data: An array of floats, usually of shape `(batch, channels, height, width)`.
        alpha: The weight of the squares, at least 0.
        beta: The exponent.
        knorm: The constant term, at least 0.
        nsize: The size of the window. It is required, and must be odd.
        axis: The axis of the channels. Use -1 for channels-last data.

    Examples:
        >>> mx.nd.LRN(mx.nd.array([[3, 4]]), alpha=3, beta=0.5, knorm=0, nsize=3).asnumpy()
        array([[0.6, 0.8]], dtype=float32)
    """
    return _operator(data, params=(alpha, beta, knorm, nsize, axis), out=out)


def _check(
    x: Shaped, alpha: float, beta: float, knorm: float, nsize: int | None, axis: int
) -> tuple[float, float, float, int, int]:
    if (nsize := as_int(nsize, "nsize", least=1)) % 2 == 0:
        raise ValueError(f"nsize must be odd, not {nsize}")
    alpha, knorm = as_float(alpha, "alpha", least=0), as_float(knorm, "knorm", least=0)
    return alpha, as_float(beta, "beta"), knorm, nsize, as_axis(axis, x.ndim)


def _windows(
    xp: Xp, x: Buffer, weight: float, knorm: float, nsize: int
) -> tuple[Buffer, Buffer | float, Buffer]:
    """Each entry's neighbours on axis 1, stacked; their scale; and the base over `scale ** 2`."""
    channels = x.shape[1]
    reach = min(nsize // 2, max(channels - 1, 0))
    padded = xp.pad(x, ((0, 0), (reach, reach), (0, 0)))
    windows = xp.stack([padded[:, at : at + channels] for at in range(2 * reach + 1)])
    if weight == 0:
        return windows, 1.0, xp.full(x.shape, knorm)
    scale, total = power_sums(xp, windows, (0,), 2, math.sqrt(knorm) / math.sqrt(weight))
    scale = scale if isinstance(scale, float) else scale[0]
    return windows, scale, knorm / scale / scale + weight * total[0]


def _shrunk(values: Buffer, scale: Buffer | float, base: Buffer, beta: float) -> Buffer:
    """`values / (scale² * base) ** beta`, in steps that stay in range."""
    half = scale**-beta
    return values * half * base**-beta * half  # type: ignore[no-any-return]


@tunable(cpu="norms.lrn", cuda="lrn")
def _lrn(
    xp: Xp, x: Buffer, alpha: float, beta: float, knorm: float, nsize: int, axis: int
) -> Buffer:
    slabs = x.reshape(around(x.shape, axis, axis))
    _, scale, base = _windows(xp, slabs, alpha / nsize, knorm, nsize)
    return _shrunk(slabs.astype(np.float64), scale, base, beta).astype(x.dtype).reshape(x.shape)


_operator = Builtin("LRN", _lrn, like_input, dtypes="float")
_operator.check(_check)


@_operator.backward("_backward_LRN", saves=(0,))
def _backward_lrn(
    xp: Xp,
    wrt: Wanted,
    dy: Buffer,
    x: Buffer,
    alpha: float,
    beta: float,
    knorm: float,
    nsize: int,
    axis: int,
) -> Buffer:
    return _lrn_gradient(xp, dy, x, alpha, beta, knorm, nsize, axis, wrt[0].out)


@tunable(cpu="norms.lrn", cuda="lrn")
def _lrn_gradient(
    xp: Xp,
    dy: Buffer,
    x: Buffer,
    alpha: float,
    beta: float,
    knorm: float,
    nsize: int,
    axis: int,
    out: Buffer | None,
) -> Buffer:
    slabs = x.reshape(around(x.shape, axis, axis))
    windows, scale, base = _windows(xp, slabs, alpha / nsize, knorm, nsize)
    dx = _shrunk(dy.reshape(slabs.shape).astype(np.float64), scale, base, beta)
    pull = dx * (slabs / scale) / base * (2 * beta * alpha / nsize)
    reach, channels = len(windows) // 2, slabs.shape[1]
    for at in range(len(windows)):
        # Each window pulls on the neighbour that it holds at this offset.
        share = xp.pad(windows[at] / scale * pull, ((0, 0), (at, 2 * reach - at), (0, 0)))
        dx = dx - share[:, reach : reach + channels]
    return dx.astype(x.dtype).reshape(x.shape)
