"""Fused float32 kernels for local response normalisation.

An array is seen as (outer, channels, inner) and worked on in cache-sized tiles. A tile is copied
between margins of zeros, where the neighbour in the next channel is a fixed step away whichever
axis holds the channels. Where a square leaves float32's range, the portable kernel runs.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.operator.arguments import around
from ndgrad.operator.cpu.runtime.compiling import destination, helper, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.functions import exp32, log32
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_TILE = 1 << 15  # entries in a tile
_STRIP = 1 << 10  # entries taken through all steps while they are in the first-level cache
_F = np.float32


@helper
def _copy(target: Buffer, source: Buffer) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@ordered_kernel
def _exchange(array: Buffer, tile: Buffer, item: int, layout: Shape, store: bool) -> None:
    """Copy tile number `item` of `array` into `tile`, or back if `store`."""
    slabs, width, reach = layout
    outer, channels, inner = array.shape
    across = -(-inner // width)
    first, left = item // across * slabs, item % across * width
    for slab in range(first, min(first + slabs, outer)):
        at = ((slab - first) * (channels + reach) + reach) * width
        runs = 1 if across == 1 else channels
        for run in range(runs):
            part = array[slab].reshape(-1) if across == 1 else array[slab, run, left : left + width]
            held = tile[at + run * width : at + run * width + len(part)]
            if store:
                _copy(part, held)
            else:
                _copy(held, part)


@helper
def _factors(
    x: Buffer, at: int, layout: Shape, constants: tuple[float, ...], base: Buffer, factor: Buffer
) -> int:
    """Fill in the base and `base ** -beta` from `at` on; count the bases that are out of range."""
    _, width, reach = layout
    weight, beta, knorm, low, high = constants
    base[:] = 0
    for offset in range(-reach, reach + 1):
        neighbours = x[at + offset * width :]
        for i in range(len(base)):
            base[i] += neighbours[i] * neighbours[i]
    unsafe = np.int32(0)
    for i in range(len(base)):
        base[i] = knorm + weight * base[i]
        unsafe = np.int32(unsafe + np.int32(not (low < base[i] and base[i] < high)))
        factor[i] = exp32(-beta * log32(base[i]))
    return int(unsafe)


@helper
def _tile_size(array: Buffer, layout: Shape) -> tuple[int, int]:
    slabs, width, reach = layout
    return (slabs * (array.shape[1] + reach) + reach) * width, reach * width


@ordered_kernel
def _forward(
    start: int, stop: int, x: Buffer, layout: Shape, constants: tuple[float, ...], out: Buffer
) -> bool:
    size, margin = _tile_size(x, layout)
    values, results, bases = np.zeros(size, _F), np.empty(size, _F), np.empty(_STRIP, _F)
    for item in range(start, stop):
        _exchange(x, values, item, layout, False)
        for at in range(margin, size - margin, _STRIP):
            end = min(at + _STRIP, size - margin)
            source, target = values[at:end], results[at:end]
            if _factors(values, at, layout, constants, bases[: end - at], target):
                return False
            for i in range(len(target)):
                target[i] *= source[i]
        _exchange(out, results, item, layout, True)
    return True


@ordered_kernel
def _backward(
    start: int,
    stop: int,
    dy: Buffer,
    x: Buffer,
    layout: Shape,
    constants: tuple[float, ...],
    out: Buffer,
) -> bool:
    size, margin = _tile_size(x, layout)
    values, heads, pulls = np.zeros(size, _F), np.zeros(size, _F), np.zeros(size, _F)
    results, bases = np.empty(size, _F), np.empty(_STRIP, _F)
    strength = _F(2) * constants[0] * constants[1]
    for item in range(start, stop):
        _exchange(x, values, item, layout, False)
        _exchange(dy, heads, item, layout, False)
        for at in range(margin, size - margin, _STRIP):
            end = min(at + _STRIP, size - margin)
            source, head, pull, target = (
                values[at:end],
                heads[at:end],
                pulls[at:end],
                results[at:end],
            )
            if _factors(values, at, layout, constants, bases[: end - at], target):
                return False
            for i in range(len(target)):
                target[i] *= head[i]
                pull[i] = target[i] * (source[i] / bases[i])
        for at in range(margin, size - margin, _STRIP):
            end = min(at + _STRIP, size - margin)
            source, target, total = values[at:end], results[at:end], bases[: end - at]
            total[:] = 0
            for offset in range(-margin, margin + 1, layout[1]):
                neighbours = pulls[at + offset :]
                for i in range(len(total)):
                    total[i] += neighbours[i]
            for i in range(len(target)):
                target[i] -= strength * source[i] * total[i]
        _exchange(out, results, item, layout, True)
    return True


def _by_tiles(
    kernel: Kernel,
    arrays: list[Buffer],
    alpha: float,
    beta: float,
    knorm: float,
    nsize: int,
    axis: int,
    out: Buffer | None,
) -> Buffer | Declined:
    x, weight = arrays[-1], alpha / nsize
    # Bases stay where their powers, and the pulls, are far from both ends of float32.
    high = 1e20 ** (1 / max(1, abs(beta) + 0.5))
    if x.dtype != FLOAT32 or not 1 / high < knorm < high or not 1e-15 < weight < 1e15:
        return DECLINED
    outer, channels, inner = shape = around(x.shape, axis, axis)
    across = -(-inner // max(64, _TILE // channels))
    width = -(-inner // across)
    slabs = min(outer, max(1, _TILE // (channels * width))) if across == 1 else 1
    layout = slabs, width, min(nsize // 2, channels - 1)
    constants = tuple(map(_F, (weight, beta, knorm, 1 / high, high)))
    out = destination(out, x)
    views = [array.reshape(shape) for array in arrays]
    count = -(-outer // slabs) * -(-inner // width)
    done = parallel_for(kernel, count, 8 * x.size, *views, layout, constants, out.reshape(shape))
    return out if done else DECLINED


@tuned
def lrn(xp: Xp, x: Buffer, *params: Any) -> Buffer | Declined:
    return _by_tiles(_forward, [x], *params, None)  # type: ignore[call-arg]


@tuned
def lrn_gradient(xp: Xp, dy: Buffer, x: Buffer, *params: Any) -> Buffer | Declined:
    return _by_tiles(_backward, [dy, x], *params)
