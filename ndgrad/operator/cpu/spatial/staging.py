"""Copying the data under a box of windows into cache, where each tap is one contiguous run.

A box is some rows and columns of some slices, and a slice is one depth of one image. Its windows
are numbered in the order (row, slice, column). Each channel is copied once for every tap in depth
and width, with padding and strides resolved. Taps in height share their rows, so a 3 by 3 window
costs three copies and not nine.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.operator.cpu.runtime.compiling import helper, ordered_kernel
from ndgrad.operator.cpu.vector.simd import LANES, between, load_spaced, splat, store_first

_WIDEST = 256  # columns in a box of several rows


class Axis(NamedTuple):
    """On one axis, window `i` of `count` meets the entries `i * step + shift` of `extent`."""

    extent: int
    count: int  # type: ignore[assignment]
    step: int
    shifts: tuple[int, ...]


class Boxes(NamedTuple):
    """How windows are cut into boxes. Each field is for slices, rows and columns."""

    total: tuple[int, int, int]
    size: tuple[int, int, int]
    count: tuple[int, int, int]  # type: ignore[assignment]


class Stage(NamedTuple):
    """The layout of a staged channel: (taps in depth, taps in width, rows, slices, columns)."""

    depth: int  # slices to an image
    steps: tuple[int, int, int]
    depth_shifts: Any
    row_shifts: Any  # for each staged row, from the top of the box
    column_shifts: Any
    column_spans: Any  # for each tap, the first and the end of the windows that it serves
    pitch: int  # between channels


def whole_vectors(length: int) -> int:
    return -(-length // LANES) * LANES


def spread_pitch(length: int) -> int:
    """An odd number of vectors, so that rows this far apart do not compete for cache sets."""
    return (-(-length // LANES) | 1) * LANES


def _staged_rows(axis: Axis, rows: int) -> list[int]:
    """The rows that a box needs, in an order that makes those of each tap consecutive."""
    needed = {row * axis.step + shift for row in range(rows) for shift in axis.shifts}
    return sorted(needed, key=lambda row: (row % axis.step, row))


def cut(batch: int, axes: tuple[Axis, ...], most: int) -> Boxes:
    """Boxes of up to about `most` windows that waste the fewest lanes."""
    slices, height, width = total = batch * axes[0].count, axes[1].count, axes[2].count
    pieces = -(-width // (most if height == 1 else min(most, _WIDEST)))
    columns = width if pieces == 1 else whole_vectors(-(-width // pieces))
    lines = max(1, most // columns)

    def cost(size: tuple[int, int]) -> int:
        whole, rest = divmod(height, size[1])
        lengths = [(size[1], whole), (rest, rest > 0)]
        # Starting on a box costs about as much as half a vector of it.
        lanes = sum(
            n * (whole_vectors(rows * size[0] * columns) + LANES // 2) for rows, n in lengths
        )
        return lanes * -(-slices // size[0])

    choices = [(1, rows) for rows in range(1, min(lines, height) + 1)]
    choices += [(some, height) for some in range(2, min(lines // height, slices) + 1)]
    some, rows = min(choices, key=cost)
    return Boxes(
        total, (some, rows, columns), (-(-slices // some), -(-height // rows), -(-width // columns))
    )


def lay_out(axes: tuple[Axis, ...], boxes: Boxes, channels: int) -> tuple[Stage, Any]:
    """The stage, and where in it the run of each (channel, depth, height, width) tap starts."""
    depth, height, width = axes
    rows, line = _staged_rows(height, boxes.size[1]), boxes.size[0] * boxes.size[2]
    copy = whole_vectors(len(rows) * line)
    pitch = spread_pitch(len(depth.shifts) * len(width.shifts) * copy)
    starts = grid(
        np.arange(channels) * pitch,
        np.arange(len(depth.shifts)) * len(width.shifts) * copy,
        [rows.index(shift) * line for shift in height.shifts],
        np.arange(len(width.shifts)) * copy,
    )
    shifts = [np.array(each, np.int64) for each in (depth.shifts, rows, width.shifts)]
    spans = -((np.array(width.shifts, np.int64)[:, None] - (0, width.extent)) // width.step)
    spans, steps = np.minimum(spans, width.count), (depth.step, height.step, width.step)
    return Stage(depth.count, steps, shifts[0], shifts[1], shifts[2], spans, pitch), starts


def grid(*offsets: Buffer | Sequence[int]) -> Buffer:
    """Every sum of one offset from each list, with the last list varying fastest."""
    return np.ravel(sum(np.ix_(*(np.array(each, np.int64) for each in offsets))))


@helper
def locate(boxes: Boxes, box: int) -> tuple[int, int, int, int]:
    """The first slice, row and column of a box, and how many rows it has."""
    _, down, across = boxes.count
    top = box // across % down * boxes.size[1]
    rows = min(boxes.size[1], boxes.total[1] - top)
    return box // (across * down) * boxes.size[0], top, box % across * boxes.size[2], rows


@ordered_kernel
def fill(
    staged: Buffer, stage: Stage, x: Buffer, channel: int, channels: int, boxes: Boxes, box: int
) -> None:
    """Stage some channels of `x`, which is (batch, channels, depth, height, width).

    Slices and columns past the last window become zeros.
    """
    _, all_channels, depth, height, width = x.shape
    slices, _, columns = boxes.size
    first_slice, top, left, _ = locate(boxes, box)
    step, line, volume = stage.steps[2], slices * columns, depth * height * width
    row_shifts, pitch = stage.row_shifts, stage.pitch
    copy = -(-len(row_shifts) * line // LANES) * LANES
    top *= stage.steps[1]
    image, layer = divmod(first_slice, stage.depth)
    for s in range(slices):
        for i in range(len(stage.depth_shifts)):
            z = layer * stage.steps[0] + stage.depth_shifts[i]
            rows = height if 0 <= z < depth and first_slice + s < boxes.total[0] else 0
            for c in range(channels):
                plane = (image * all_channels + channel + c) * volume + z * height * width
                for j in range(len(stage.column_shifts)):
                    to = c * pitch + (i * len(stage.column_shifts) + j) * copy + s * columns
                    first, stop = stage.column_spans[j, 0] - left, stage.column_spans[j, 1] - left
                    at = plane + left * step + stage.column_shifts[j]
                    for k in range(0, columns, LANES):
                        inside, some = between(first - k, stop - k), columns - k
                        for r in range(len(row_shifts)):
                            y, values = top + row_shifts[r], splat(np.float32(0))
                            if np.uint64(y) < np.uint64(rows):
                                values = load_spaced(x, at + y * width + k * step, step, inside)
                            store_first(staged, to + r * line + k, values, some)
        image, layer = (image + 1, 0) if layer + 1 == stage.depth else (image, layer + 1)
