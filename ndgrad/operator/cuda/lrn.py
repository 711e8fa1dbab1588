"""The launches of `lrn.cu`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.arguments import around
from ndgrad.operator.cuda.launch import ceil_div, destination, kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_MOST_REACH = 4  # wider windows do not fit in registers


def _launch(
    xp: Xp,
    name: str,
    inputs: tuple[Buffer, ...],
    alpha: float,
    beta: float,
    knorm: float,
    nsize: int,
    axis: int,
    out: Buffer | None = None,
) -> Buffer | Declined:
    if nsize // 2 > _MOST_REACH:
        return DECLINED
    x, weight = inputs[-1], alpha / nsize
    outer, channels, inner = around(x.shape, axis, axis)
    threads = outer * ceil_div(channels, 8 if x.itemsize == 8 else 16) * inner
    # Within this bound on the base, its power is in range, and squares that underflow do not count.
    bound = 2 ** (24 / max(abs(beta), 1)) if 1e-20 < weight < 1e20 else 0
    out = destination(xp, out, x)
    run = kernel(xp, "lrn.cu", name, x.dtype, REACH=nsize // 2)
    window = np.array([weight, beta, knorm], np.float64)
    run(threads, *inputs, threads, channels, inner, window, *window, bound, out)
    return out


@tuned
def lrn(xp: Xp, x: Buffer, *params: Any) -> Buffer | Declined:
    return _launch(xp, "lrn", (x,), *params)


@tuned
def lrn_gradient(xp: Xp, dy: Buffer, x: Buffer, *params: Any) -> Buffer | Declined:
    return _launch(xp, "lrn_gradient", (dy, x), *params)
