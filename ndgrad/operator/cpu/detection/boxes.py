"""Overlaps of boxes, and non-maximum suppression."""

from __future__ import annotations

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import helper, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.tiers import tuned

_RUN = 128  # survivors that a box is compared with before looking whether one beat it
_PAIR_COST = 4  # in streamed elements


@helper
def _overlap(
    left: float, top: float, right: float, bottom: float, others: Buffer, j: np.uint64
) -> float:
    """With the box in column `j` of `others`."""
    zero = others.dtype.type(0)
    x1, y1, x2, y2 = others[0, j], others[1, j], others[2, j], others[3, j]
    width = (right if right < x2 else x2) - (left if left > x1 else x1)
    height = (bottom if bottom < y2 else y2) - (top if top > y1 else y1)
    shared = (zero if width < 0 else width) * (zero if height < 0 else height)
    union = (right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - shared
    return zero if union <= 0 else shared / union  # type: ignore[no-any-return]


@row_kernel
def _compare(start: int, stop: int, a: Buffer, b: Buffer, y: Buffer) -> None:
    for row in range(start, stop):
        others, found = b[row // (len(a) // len(b))], y[row]
        left, top, right, bottom = a[row, 0], a[row, 1], a[row, 2], a[row, 3]
        for j in range(y.shape[1]):
            found[j] = _overlap(left, top, right, bottom, others, np.uint64(j))


@tuned
def overlaps(xp: Xp, a: Buffer, b: Buffer) -> Buffer:
    y = allocator.empty((len(a) * a.shape[1], b.shape[1]), a.dtype)
    columns = np.ascontiguousarray(b.swapaxes(1, 2))
    parallel_for(_compare, len(y), y.size * _PAIR_COST, a.reshape(-1, 4), columns, y)
    return y.reshape(*a.shape[:2], b.shape[1])


@row_kernel
def _suppress(
    start: int,
    stop: int,
    boxes: Buffer,
    classes: Buffer,
    counts: Buffer,
    threshold: float,
    most: int,
    alive: Buffer,
    room: Buffer,
) -> None:
    for image in range(start, stop):
        kept, total = room[image], 0  # the survivors' corners and classes, as columns
        for i in range(counts[image]):
            box, label = boxes[image, i], classes[image, i]
            left, top, right, bottom = box[0], box[1], box[2], box[3]
            first = beaten = 0
            while first < total and not beaten:
                for offset in range(min(_RUN, total - first)):
                    j = np.uint64(first + offset)
                    close = _overlap(left, top, right, bottom, kept, j) > threshold
                    beaten += close & (kept[4, j] == label)
                first += _RUN
            if not beaten:
                for side in range(4):
                    kept[side, total] = box[side]
                kept[4, total], alive[image, i] = label, True
                total += 1
                if total == most:
                    break


@tuned
def survivors(
    xp: Xp, boxes: Buffer, classes: Buffer, counts: Buffer, threshold: float, most: int
) -> Buffer:
    alive = np.zeros(classes.shape, bool)
    room = np.empty((len(boxes), 5, min(most, classes.shape[1])), boxes.dtype)
    arguments = boxes, classes, counts, boxes.dtype.type(threshold), most, alive, room
    parallel_for(_suppress, len(boxes), alive.size * room.shape[2], *arguments)
    return alive
