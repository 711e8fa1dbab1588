"""Overlaps of boxes, and non-maximum suppression."""

from __future__ import annotations

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import helper, ordered_kernel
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
    width = np.maximum(np.minimum(right, x2) - np.maximum(left, x1), zero)
    shared = width * np.maximum(np.minimum(bottom, y2) - np.maximum(top, y1), zero)
    ratio = shared / ((right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - shared)
    return zero if shared == 0 else ratio  # type: ignore[no-any-return]


@ordered_kernel
def _compare(start: int, stop: int, a: Buffer, b: Buffer, y: Buffer) -> None:
    for row in range(start, stop):
        others = b[row // (len(a) // len(b))]
        left, top, right, bottom = a[row, 0], a[row, 1], a[row, 2], a[row, 3]
        for j in range(y.shape[1]):
            y[row, j] = _overlap(left, top, right, bottom, others, np.uint64(j))


@tuned
def overlaps(xp: Xp, a: Buffer, b: Buffer) -> Buffer:
    y = allocator.empty((len(a) * a.shape[1], b.shape[1]), a.dtype)
    columns = np.ascontiguousarray(b.swapaxes(1, 2))
    parallel_for(_compare, len(y), y.size * _PAIR_COST, a.reshape(-1, 4), columns, y)
    return y.reshape(*a.shape[:2], b.shape[1])


@ordered_kernel
def _suppress(
    start: int,
    stop: int,
    boxes: Buffer,
    classes: Buffer,
    counts: Buffer,
    threshold: float,
    most: int,
    alive: Buffer,
) -> None:
    kept = np.empty((5, min(most, boxes.shape[1])), boxes.dtype)  # corners and class, by column
    for image in range(start, stop):
        total = 0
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
    work, limit = alive.size * min(most, classes.shape[1]), boxes.dtype.type(threshold)
    parallel_for(_suppress, len(boxes), work, boxes, classes, counts, limit, most, alive)
    return alive
