"""The pooling kernels.

Each sees its data as volumes, (outer, depth, height, width, inner), under three-dimensional
`Windows` with no dilation. Channels are part of `outer` when they come first, and are `inner` when
they come last. A window that holds only padding gives 0 and passes on no gradient.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.kernels.power_sums import power_of_two_near, power_sums, root
from ndgrad.operator.spatial.windows import Windows, fold, unfold
from ndgrad.operator.tiers import tunable, widened


def _axes(windows: Windows) -> list[int]:
    """The axes on which pooling does something, last first."""
    return [
        axis
        for axis in (2, 1, 0)
        if (windows.size[axis], windows.stride[axis], windows.before[axis]) != (1, 1, 0)
        or windows.count[axis] != windows.extent[axis]
    ]


def _is_whole(windows: Windows, axis: int) -> bool:
    """Whether one window holds all of `axis`."""
    reach = windows.size[axis] - windows.before[axis]
    return windows.count[axis] == 1 and reach >= windows.extent[axis] > 0


def _taps(windows: Windows, axis: int) -> Iterator[tuple[Any, Any]]:
    """For each tap on `axis`, keys to the windows that it serves and the entries that it meets."""
    lead = (slice(None),) * (axis + 1)
    for tap in range(windows.size[axis]):
        served, met = windows.overlap(axis, tap)
        yield (*lead, served), (*lead, met)


def _resized(x: Buffer, axis: int, size: int) -> tuple[int, ...]:
    return (*x.shape[: axis + 1], size, *x.shape[axis + 2 :])


@tunable(cpu="spatial.pooling", cuda="pooling")
@widened
def max_pool(xp: Xp, x: Buffer, windows: Windows, locate: bool) -> tuple[Buffer, Buffer | None]:
    """Each window's largest entry; and if `locate`, integers of the same shape that say where.

    A place counts through (depth, height, width), and is -1 for a window of padding. NaN beats
    every number, and the first of equals wins.
    """
    volume = math.prod(windows.extent)
    if windows.is_global():  # one long axis reduces faster than three short ones
        x = x.reshape(len(x), 1, 1, volume, x.shape[4])
        windows = windows._replace(extent=x.shape[1:4], size=x.shape[1:4])
    places = xp.arange(volume, dtype=np.int32 if volume < 1 << 31 else np.int64)
    places = xp.broadcast_to(places.reshape(1, *windows.extent, 1), x.shape)
    for axis in _axes(windows):
        if locate:
            x, places = _winners_along(xp, x, places, windows, axis)
        else:
            x = _largest_along(xp, x, windows, axis)
    for axis in _axes(windows):
        first = windows.overlap(axis, windows.size[axis] - 1)[0].start
        stop = -(-(windows.extent[axis] + windows.before[axis]) // windows.stride[axis])
        for empty in (slice(first), slice(stop if windows.extent[axis] else 0, None)):
            x[(*[slice(None)] * (axis + 1), empty)] = 0
    return x, places if locate else None


def _largest_along(xp: Xp, x: Buffer, windows: Windows, axis: int) -> Buffer:
    if _is_whole(windows, axis):
        return x.max(axis=axis + 1, keepdims=True)  # type: ignore[no-any-return]
    best = xp.full(_resized(x, axis, windows.count[axis]), -np.inf, x.dtype)
    for served, met in _taps(windows, axis):
        xp.maximum(best[served], x[met], out=best[served])
    return best


def _winners_along(
    xp: Xp, x: Buffer, places: Buffer, windows: Windows, axis: int
) -> tuple[Buffer, Buffer]:
    best = _largest_along(xp, x, windows, axis)
    if _is_whole(windows, axis):
        first = ((x == best) | (x != x)).argmax(axis=axis + 1, keepdims=True)
        return best, xp.take_along_axis(places, first, axis + 1)
    found = xp.full(best.shape, -1, places.dtype)
    for served, met in reversed(list(_taps(windows, axis))):
        wins = (x[met] == best[served]) | (x[met] != x[met])
        found[served] = xp.where(wins, places[met], found[served])
    return best, found


@tunable(cpu="spatial.pooling", cuda="pooling", by="dy", least=1 << 13)
@widened
def max_pool_gradient(
    xp: Xp, dy: Buffer, places: Buffer, windows: Windows, out: Buffer | None
) -> Buffer:
    """Volumes of zeros, with each entry of `dy` added at its place. `out` may receive them."""
    outer, inner, volume = len(dy), dy.shape[4], math.prod(windows.extent)
    rows = xp.arange(outer).reshape(outer, 1, 1, 1, 1) * volume + places
    size = outer * volume * inner
    targets = xp.where(places < 0, size, rows * inner + xp.arange(inner))
    sums = xp.zeros(size + 1, dy.dtype)
    xp.add.at(sums, targets.reshape(-1), dy.reshape(-1))
    return sums[:size].reshape(outer, *windows.extent, inner)


@tunable(cpu="spatial.pooling", cuda="pooling")
@widened
def sum_pool(xp: Xp, x: Buffer, windows: Windows, divisors: Buffer) -> Buffer:
    """Each window's sum over its divisor. `divisors` has the shape `windows.count`."""
    dtype = x.dtype
    for axis in _axes(windows):
        if _is_whole(windows, axis):
            x = x.sum(axis=axis + 1, keepdims=True, dtype=np.float64)
            continue
        sums = xp.zeros(_resized(x, axis, windows.count[axis]))
        for served, met in _taps(windows, axis):
            sums[served] = sums[served] + x[met]
        x = sums
    return (x / divisors[..., None]).astype(dtype, copy=False)  # type: ignore[no-any-return]


@tunable(cpu="spatial.pooling", cuda="pooling", by="dy", least=1 << 13)
@widened
def sum_pool_gradient(
    xp: Xp, dy: Buffer, windows: Windows, divisors: Buffer, out: Buffer | None
) -> Buffer:
    """For each entry, the sum of `dy / divisors` over the windows that hold it."""
    dy = (dy / divisors[..., None]).astype(dy.dtype, copy=False)
    for axis in reversed(_axes(windows)):
        shape = _resized(dy, axis, windows.extent[axis])
        if _is_whole(windows, axis):
            dy = xp.broadcast_to(dy, shape)
            continue
        sums = xp.zeros(shape, dy.dtype)
        for served, met in _taps(windows, axis):
            sums[met] = sums[met] + dy[served]
        dy = sums
    return dy


def _taps_and_norms(xp: Xp, x: Buffer, windows: Windows, p: int) -> tuple[Buffer, Buffer]:
    """Float64 taps as (outer, inner, *size, *count), and their norms over the axes of `size`."""
    taps, axes = unfold(xp, xp.moveaxis(x, 4, 1).astype(np.float64), windows), (2, 3, 4)
    if p == 2:
        scale, total = power_sums(xp, taps, axes, 2, 0.0)
    else:
        scale = power_of_two_near(xp, abs(taps).max(axis=axes, keepdims=True))
        total = ((taps / scale) ** 3).sum(axis=axes, keepdims=True)
    zero = total == 0  # kept from the root, whose slope there is infinite
    total = xp.where(zero, 1, total)
    return taps, xp.where(zero, 0, root(xp, (scale, total)) if p == 2 else scale * xp.cbrt(total))


def lp_pool(xp: Xp, x: Buffer, windows: Windows, p: int) -> Buffer:
    """The `p`th root of each window's sum of `p`th powers, for `p` of 2 or 3."""
    norms = _taps_and_norms(xp, x, windows, p)[1]
    return xp.moveaxis(norms[:, :, 0, 0, 0], 1, 4).astype(x.dtype)


def lp_pool_gradient(xp: Xp, dy: Buffer, x: Buffer, windows: Windows, p: int) -> Buffer:
    taps, norms = _taps_and_norms(xp, x, windows, p)
    ratios = xp.where(norms == 0, 0, taps / xp.where(norms == 0, 1, norms))
    heads = xp.moveaxis(dy, 4, 1)[:, :, None, None, None]
    dx = xp.zeros((len(x), x.shape[4], *windows.extent))
    fold(heads * (ratios if p == 2 else ratios * ratios), windows, dx)
    return xp.moveaxis(dx, 1, 4).astype(x.dtype)
