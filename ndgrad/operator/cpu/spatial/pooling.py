"""Pooling kernels, a vector of results at a time.

The lanes run over neighbouring windows when channels come first, and over channels when they come
last.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, helper, kernel, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    between,
    converted,
    keep_rolled,
    lane_numbers,
    load_all,
    load_spaced,
    splat,
    store_first,
    where,
)
from ndgrad.operator.routes import Kernel
from ndgrad.operator.spatial.windows import Windows
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_NO_PLACES = np.empty((0,) * 5, np.int32)


@functools.lru_cache(maxsize=64)
def _tables(windows: Windows) -> tuple[Buffer, Buffer]:
    """The fields of `windows` as one array; and the windows that each tap in width serves."""
    served = (windows.overlap(2, tap)[0] for tap in range(windows.size[2]))
    return np.array(windows), np.array([(each.start, each.stop) for each in served])


@helper
def _span(fields: Buffer, axis: int, window: int) -> tuple[int, int]:
    """The entries on `axis` that a window holds."""
    extent, size, stride, before = (
        fields[0, axis],
        fields[1, axis],
        fields[2, axis],
        fields[4, axis],
    )
    return max(0, window * stride - before), min(extent, window * stride - before + size)


@helper
def _lanes(first: int, stop: int, window: int, channel: int, inner: int) -> tuple[int, int]:
    """The lanes of the vector at (window, channel) that hold windows from `first` to `stop`."""
    if inner == 1:
        return first - window, stop - window
    return 0, inner - channel if first <= window < stop else 0


@ordered_kernel
def _maxima(
    start: int, stop: int, x: Buffer, fields: Buffer, served: Buffer, y: Buffer, places: Buffer
) -> None:
    """An item is one row of windows. Taps are met last to first, so the first of equals wins."""
    _, depth, height, width, inner = x.shape
    _, deep, down, across, _ = y.shape
    stride, before = fields[2, 2], fields[4, 2]
    step, windows_at_once = (stride, LANES) if inner == 1 else (1, 1)
    lane_places = lane_numbers() * splat(np.int32(stride if inner == 1 else 0))
    lowest, zero = splat(x.dtype.type(-np.inf)), splat(x.dtype.type(0))
    nowhere = splat(np.int32(-1))
    outer, i, j = start // (deep * down), start // down % deep, start % down
    for row in range(start, stop):
        front, back = _span(fields, 0, i)
        top, bottom = _span(fields, 1, j)
        for window in range(0, across, windows_at_once):
            for channel in range(0, inner, LANES):
                best, found = lowest, nowhere
                for z in range(back - 1, front - 1, -1):
                    for r in range(bottom - 1, top - 1, -1):
                        for tap in range(len(served) - 1, -1, -1):
                            place = (z * height + r) * width + window * stride - before + tap
                            at = (outer * depth * height * width + place) * inner + channel
                            first, end = _lanes(
                                served[tap, 0], served[tap, 1], window, channel, inner
                            )
                            inside = between(first, end)
                            values = load_spaced(x, at, step, inside)
                            wins = inside & ((values >= best) | (values != values))
                            best = where(wins, values, best)
                            found = where(wins, splat(np.int32(place)) + lane_places, found)
                to = (row * across + window) * inner + channel
                some = _lanes(0, across, window, channel, inner)[1]
                store_first(y, to, where(found >= splat(np.int32(0)), best, zero), some)
                if len(places):
                    store_first(places, to, found, some)
        j += 1
        if j == down:
            outer, i, j = (outer + 1, 0, 0) if i + 1 == deep else (outer, i + 1, 0)


@ordered_kernel
def _sums(
    start: int, stop: int, x: Buffer, fields: Buffer, served: Buffer, y: Buffer, divisors: Buffer
) -> None:
    _, depth, height, width, inner = x.shape
    _, deep, down, across, _ = y.shape
    stride, before = fields[2, 2], fields[4, 2]
    step, windows_at_once = (stride, LANES) if inner == 1 else (1, 1)
    for row in range(start, stop):
        outer, i, j = row // (deep * down), row // down % deep, row % down
        front, back = _span(fields, 0, i)
        top, bottom = _span(fields, 1, j)
        for window in range(0, across, windows_at_once):
            for channel in range(0, inner, LANES):
                total = splat(0.0)
                for z in range(outer * depth + front, outer * depth + back):
                    for r in range(z * height + top, z * height + bottom):
                        for tap in range(len(served)):
                            at = (r * width + window * stride - before + tap) * inner + channel
                            first, end = _lanes(
                                served[tap, 0], served[tap, 1], window, channel, inner
                            )
                            total = total + converted(
                                load_spaced(x, at, step, between(first, end)), divisors
                            )
                some = _lanes(0, across, window, channel, inner)[1]
                if inner == 1:
                    total = total / load_spaced(
                        divisors, (i * down + j) * across + window, 1, between(0, some)
                    )
                else:
                    total = total / splat(divisors[i, j, window])
                store_first(y, (row * across + window) * inner + channel, converted(total, y), some)


@kernel
def _sum_rows(start: int, stop: int, x: Buffer, sums: Buffer) -> None:
    for row in range(start, stop):
        values, total = x[row], 0.0
        for i in range(len(values)):
            total += values[i]
        sums[row] = total


def row_sums(x: Buffer) -> Buffer:
    """The sum of each row, in float64."""
    sums = np.empty(len(x))
    parallel_for(_sum_rows, len(x), x.size, x, sums)
    return sums


@ordered_kernel
def _scatter(start: int, stop: int, dy: Buffer, places: Buffer, dx: Buffer) -> None:
    """`dy` and `places` are (outer, windows, inner), and `dx` has a row for each volume."""
    _, count, inner = dy.shape
    for outer in range(start, stop):
        heads, found, target = dy[outer].reshape(-1), places[outer].reshape(-1), dx[outer]
        for i in range(len(target)):
            target[i] = 0
        if inner == 1:
            for i in range(count):
                if found[i] >= 0:
                    target[np.uint64(found[i])] += heads[i]
            continue
        for i in range(count):
            for channel in range(inner):
                if places[outer, i, channel] >= 0:
                    target[np.uint64(places[outer, i, channel] * inner + channel)] += dy[
                        outer, i, channel
                    ]


@helper
def _add(target: Buffer, at: int, source: Buffer, length: int) -> None:
    for k in range(0, length, LANES):
        inside = between(0, length - k)
        total = load_spaced(target, at + k, 1, inside) + load_all(source, k)
        store_first(target, at + k, total, length - k)


@ordered_kernel
def _share_out(
    start: int, stop: int, dy: Buffer, fields: Buffer, served: Buffer, divisors: Buffer, dx: Buffer
) -> None:
    """Each row of windows is spread over one row, which is then added to all rows under it."""
    _, deep, down, across, inner = dy.shape
    _, depth, height, length = dx.shape
    stride, before, flat = fields[2, 2], fields[4, 2], dx.reshape(-1)
    line, shares = (
        np.empty(length + LANES, dx.dtype),
        np.zeros(max(across, inner) + LANES, dx.dtype),
    )
    for outer in range(start, stop):
        volume = flat[outer * depth * height * length : (outer + 1) * depth * height * length]
        for k in range(len(volume)):
            volume[k] = 0
        for i in range(deep):
            front, back = _span(fields, 0, i)
            for j in range(down):
                for k in range(len(line)):
                    line[k] = 0
                if inner == 1:
                    for window in range(across):
                        shares[window] = dy[outer, i, j, window, 0] / divisors[i, j, window]
                    for tap in range(len(served)):
                        for window in range(served[tap, 0], served[tap, 1]):
                            keep_rolled()
                            line[np.uint64(window * stride - before + tap)] += shares[
                                np.uint64(window)
                            ]
                else:
                    for window in range(across):
                        for channel in range(inner):
                            shares[channel] = (
                                dy[outer, i, j, window, channel] / divisors[i, j, window]
                            )
                        left, right = _span(fields, 2, window)
                        for column in range(left, right):
                            _add(line, column * inner, shares, inner)
                top, bottom = _span(fields, 1, j)
                for z in range(front, back):
                    for r in range(top, bottom):
                        _add(volume, (z * height + r) * length, line, length)


def _suits(x: Buffer, windows: Windows) -> bool:
    """Places and lanes are numbered in int32."""
    reach = math.prod(windows.extent) + windows.count[2] * windows.stride[2] + windows.size[2]
    return x.dtype in COMPILED_DTYPES and reach + x.shape[4] < 1 << 29


def _is_global(x: Buffer, windows: Windows) -> bool:
    """Whether one window holds a contiguous volume, which would leave all lanes but one idle."""
    return x.shape[4] == 1 and windows.is_global()


def _by_rows(rows: Kernel, x: Buffer, windows: Windows, extra: Buffer) -> Buffer:
    y = allocator.empty((len(x), *windows.count, x.shape[4]), x.dtype)
    work = y.size * math.prod(windows.size)
    parallel_for(rows, math.prod(y.shape[:3]), work, x, *_tables(windows), y, extra)
    return y


@tuned
def max_pool(
    xp: Xp, x: Buffer, windows: Windows, locate: bool
) -> Declined | tuple[Buffer, Buffer | None]:
    if not _suits(x, windows) or _is_global(x, windows):
        return DECLINED
    places = np.empty((len(x), *windows.count, x.shape[4]), np.int32) if locate else _NO_PLACES
    return _by_rows(_maxima, x, windows, places), places if locate else None


@tuned
def sum_pool(xp: Xp, x: Buffer, windows: Windows, divisors: Buffer) -> Any:
    if not _suits(x, windows):
        return DECLINED
    if _is_global(x, windows):
        return (row_sums(x.reshape(len(x), -1)).reshape(-1, 1, 1, 1, 1) / divisors).astype(x.dtype)
    return _by_rows(_sums, x, windows, divisors)


def _volumes_for(dy: Buffer, windows: Windows, out: Buffer | None) -> Buffer:
    shape = len(dy), *windows.extent, dy.shape[4]
    return allocator.empty(shape, dy.dtype) if out is None else out


@tuned
def max_pool_gradient(
    xp: Xp, dy: Buffer, places: Buffer, windows: Windows, out: Buffer | None
) -> Buffer | Declined:
    if not _suits(dy, windows):
        return DECLINED
    dx, shape = _volumes_for(dy, windows, out), (len(dy), -1, dy.shape[4])
    arrays = dy.reshape(shape), places.reshape(shape), dx.reshape(len(dx), -1)
    parallel_for(_scatter, len(dy), dx.size + 4 * dy.size, *arrays)
    return dx


@tuned
def sum_pool_gradient(
    xp: Xp, dy: Buffer, windows: Windows, divisors: Buffer, out: Buffer | None
) -> Buffer | Declined:
    if not _suits(dy, windows) or windows.is_global():
        return DECLINED
    dx = _volumes_for(dy, windows, out)
    rows = dx.reshape(*dx.shape[:3], dx.shape[3] * dx.shape[4])
    parallel_for(_share_out, len(dy), 2 * dx.size, dy, *_tables(windows), divisors, rows)
    return dx
