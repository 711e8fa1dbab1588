"""3 by 3 convolution by Winograd's F(2×2, 3×3), with 16 multiplications in place of 36.

A *tile* is 2 by 2 results, which read 4 by 4 entries. Tiles and filters are both transformed into
16 *points*, and each point is one matrix product over the channels. A result reads only its own
window, and its sums are a ninth as long, so it is as exact as a direct one. Larger tiles are not.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.operator.cpu.runtime.compiling import helper, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.spatial.staging import (
    Axis,
    Boxes,
    Stage,
    cut,
    fill,
    lay_out,
    locate,
    spread_pitch,
)
from ndgrad.operator.cpu.vector.emitting import looped, spaced_places
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    interleaved,
    keep_rolled,
    load_all,
    scratch,
    splat,
    store_first,
    sum_lanes,
)
from ndgrad.operator.cpu.vector.tiles import ROWS, multiply
from ndgrad.operator.kernels.expression import Term, trace
from ndgrad.operator.routes import Kernel

_POINTS = 16
_LEAST_CHANNELS = 64  # in and out; with fewer, the transforms cost what the products save
_LEAST_TILES = 48  # that repay transforming the filters
_TILES = 8 * LANES  # in a box
_FILTERS = 32  # in an item of work
_LINE = 16  # float32s between points, so that they do not compete for one cache set


def _on_both_axes(size: int, transform: Callable[..., tuple[Term, ...]]) -> Kernel:
    """A loop that transforms the rows of a square of runs, and then its columns."""

    def formula(xp: object, *entries: Term) -> tuple[Term, ...]:
        rows = [transform(*entries[i : i + size]) for i in range(0, size * size, size)]
        columns = [transform(*column) for column in zip(*rows, strict=True)]
        return tuple(entry for row in zip(*columns, strict=True) for entry in row)

    return looped(trace(formula, size * size))


_from_tiles = _on_both_axes(4, lambda a, b, c, d: (a - c, b + c, c - b, b - d))
_from_filters = _on_both_axes(3, lambda a, b, c: (a, (a + c + b) * 0.5, (a + c - b) * 0.5, c))
_to_results = _on_both_axes(4, lambda a, b, c, d: (a + b + c, b - c - d))
_four, _nine, _sixteen = map(spaced_places, (4, 9, _POINTS))


class Plan(NamedTuple):
    boxes: Boxes
    stage: Stage
    starts: Buffer  # of the runs of a tile's entries, in the stage of one channel
    pitch: int  # between the runs of two channels, or of two filters
    terms: Buffer  # of each channel in a transformed filter,
    runs: Buffer  # and in a point of the tiles
    taps: tuple[int, int, int, int]  # in the weight: the first, and steps of tap, channel, filter


@functools.lru_cache(maxsize=256)
def plan_for(batch: int, weight: Shape, axes: tuple[Axis, ...], transposed: bool) -> Plan | None:
    """None unless the windows are 3 by 3 and dense, and there is enough work."""
    depth, *plane = axes
    if depth.shifts != (0,) or depth.step != 1 or min(weight[:2]) < _LEAST_CHANNELS:
        return None
    tiled = [depth]
    for extent, count, step, shifts in plane:
        first = min(shifts)
        if step != 1 or sorted(shifts) != [first, first + 1, first + 2]:
            return None
        tiled.append(Axis(extent, -(-count // 2), 2, tuple(range(first, first + 4))))
    if batch * math.prod(axis.count for axis in tiled) < _LEAST_TILES:
        return None
    boxes = cut(batch, tuple(tiled), _TILES)
    pitch, terms = spread_pitch(math.prod(boxes.size)), np.arange(weight[0 if transposed else 1])
    taps = (8, -1, 9 * weight[1], 9) if transposed else (0, 1, 9, 9 * weight[1])
    return Plan(boxes, *lay_out(tuple(tiled), boxes, 1), pitch, terms, terms * pitch, taps)


@ordered_kernel
def _transform_filters(start: int, stop: int, weight: Buffer, points: Buffer, taps: Shape) -> None:
    """An item is a filter. `points` is (blocks of filters, points, entries)."""
    (first, tap_step, channel_step, filter_step), pitch = taps, points.shape[2]
    channels = (pitch - _LINE) // _FILTERS
    runs = scratch(9 * channels)
    for f in range(start, stop):
        for tap in range(9):
            at = first + f * filter_step + tap * tap_step
            for c in range(channels):
                keep_rolled()
                runs[np.uint64(tap * channels + c)] = weight[np.uint64(at + c * channel_step)]
        to = f // _FILTERS * _POINTS * pitch + f % _FILTERS * channels
        _from_filters(channels, _nine(runs, 0, channels), (), _sixteen(points, to, pitch))


@helper
def _emit(results: Buffer, bias: float, y: Buffer, channel: int, plan: Plan, box: int) -> bool:
    """Put the four runs of a channel's results in their places. Gives whether all are finite."""
    _, channels, depth, height, width = y.shape
    boxes, pitch, zeros = plan.boxes, plan.pitch, splat(np.float32(0))
    first_slice, top, left, rows = locate(boxes, box)
    columns = min(2 * boxes.size[2], width - 2 * left)
    for s in range(min(boxes.size[0], boxes.total[0] - first_slice)):
        image, z = divmod(first_slice + s, depth)
        plane = (image * channels + channel) * depth + z
        for r in range(min(2 * rows, height - 2 * top)):
            at = r % 2 * 2 * pitch + (r // 2 * boxes.size[0] + s) * boxes.size[2]
            to = (plane * height + 2 * top + r) * width + 2 * left
            for k in range(0, columns, LANES):
                even = at + k // 2
                values = interleaved(load_all(results, even), load_all(results, even + pitch))
                zeros += values * 0
                store_first(y, to + k, values + bias, columns - k)
    return sum_lanes(zeros) == 0  # type: ignore[no-any-return]


@ordered_kernel
def _correlate(
    start: int, stop: int, x: Buffer, points: Buffer, bias: Buffer, y: Buffer, plan: Plan
) -> bool:
    """An item is one block of filters in one box."""
    boxes, starts, pitch, channels = plan.boxes, plan.starts, plan.pitch, x.shape[1]
    tile_pitch, sum_pitch = channels * pitch + _LINE, _FILTERS * pitch + _LINE
    copy = starts[1] - starts[0]
    staged, results = scratch(plan.stage.pitch + pitch), scratch(4 * pitch)
    tiles, sums = scratch(_POINTS * tile_pitch), scratch(_POINTS * sum_pitch)
    rows, flat, is_finite = np.empty(ROWS, np.int64), points.reshape(-1), True
    for item in range(start, stop):
        box, block = divmod(item, len(points))
        length = -(-locate(boxes, box)[3] * boxes.size[0] * boxes.size[2] // LANES) * LANES
        for c in range(channels if item == start or block == 0 else 0):
            fill(staged, plan.stage, x, c, 1, boxes, box)
            entries = _four(staged, starts[0], copy) + _four(staged, starts[4], copy)
            others = _four(staged, starts[8], copy) + _four(staged, starts[12], copy)
            _from_tiles(length, entries + others, (), _sixteen(tiles, c * pitch, tile_pitch))
        filters, adds = min(_FILTERS, y.shape[1] - block * _FILTERS), np.bool_(False)
        for point in range(_POINTS):
            right, at = tiles[point * tile_pitch :], (block * _POINTS + point) * points.shape[2]
            for first in range(0, filters, ROWS):
                for i in range(ROWS):
                    rows[i] = at + min(first + i, filters - 1) * channels
                tile = sums[point * sum_pitch + first * pitch :]
                multiply(
                    flat, rows, plan.terms, right, plan.runs, tile, channels, pitch, adds, length
                )
        for f in range(filters):
            _to_results(length, _sixteen(sums, f * pitch, sum_pitch), (), _four(results, 0, pitch))
            channel = block * _FILTERS + f
            is_finite &= _emit(results, bias[channel], y, channel, plan, box)
    return is_finite


def correlate(plan: Plan, x: Buffer, weight: Buffer, bias: Buffer, y: Buffer) -> bool:
    """Fill `y`. False if a result is not finite, since the transforms make NaN of infinity."""
    channels, filters = x.shape[1], y.shape[1]
    shape = -(-filters // _FILTERS), _POINTS, _FILTERS * channels + _LINE
    points = allocator.empty(shape, FLOAT32)
    parallel_for(_transform_filters, filters, points.size, weight.ravel(), points, plan.taps)
    count = math.prod(plan.boxes.count) * len(points)
    return parallel_for(_correlate, count, y.size * channels // 4, x, points, bias, y, plan)
