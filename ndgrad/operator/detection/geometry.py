"""What the operators on boxes share. A box is the four numbers on an array's last axis.

In the format "corner" they are (left, top, right, bottom), and in "center" (x, y, width, height).
"""

from __future__ import annotations

import math

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.arguments import as_float
from ndgrad.operator.shape.arguments import as_tuple
from ndgrad.operator.tiers import tunable

FORMATS = ("corner", "center")

Floats = tuple[float, ...]


def as_floats(value: object, what: str, count: int | None = None, positive: bool = False) -> Floats:
    """Finite numbers: `count` of them, or at least one."""
    numbers = tuple(as_float(each, what) for each in as_tuple(value))
    if not numbers or count not in (None, len(numbers)):
        raise ValueError(f"{what} needs {count or 'some'} numbers, not {value!r}")
    if not all(math.isfinite(each) and (each > 0 or not positive) for each in numbers):
        raise ValueError(f"{what} must be {'positive' if positive else 'finite'}, not {value!r}")
    return numbers


def converted(xp: Xp, boxes: Buffer, old: str, new: str) -> Buffer:
    """Boxes in another format."""
    if old == new:
        return boxes
    a, b = boxes[..., :2], boxes[..., 2:]
    return xp.concatenate([a - b / 2, a + b / 2] if new == "corner" else [(a + b) / 2, b - a], -1)


def converted_gradient(xp: Xp, dy: Buffer, old: str, new: str) -> Buffer:
    if old == new:
        return dy
    a, b = dy[..., :2], dy[..., 2:]
    return xp.concatenate([a + b, (b - a) / 2] if new == "corner" else [a / 2 - b, a / 2 + b], -1)


def encoded(xp: Xp, boxes: Buffer, anchors: Buffer) -> Buffer:
    """How far boxes lie from anchors, in anchor sizes, and the logarithms of their sizes' ratios.

    Both are in the format "center".
    """
    shifts = (boxes[..., :2] - anchors[..., :2]) / anchors[..., 2:]
    return xp.concatenate([shifts, xp.log(boxes[..., 2:] / anchors[..., 2:])], -1)


def decoded(xp: Xp, offsets: Buffer, anchors: Buffer) -> Buffer:
    """The reverse of `encoded`, but with the result as corners."""
    centres = offsets[..., :2] * anchors[..., 2:] + anchors[..., :2]
    halves = xp.exp(offsets[..., 2:]) * anchors[..., 2:] / 2
    return xp.concatenate([centres - halves, centres + halves], -1)


@tunable(cpu="detection.boxes", by="b", least=1 << 7)
def overlaps(xp: Xp, a: Buffer, b: Buffer) -> Buffer:
    """Intersection over union, as (images, n, m), of corners (images, n, 4) and (images, m, 4)."""
    a, b = a[:, :, None], b[:, None]
    width, height = (
        xp.maximum(xp.minimum(a[..., i + 2], b[..., i + 2]) - xp.maximum(a[..., i], b[..., i]), 0)
        for i in (0, 1)
    )
    shared = width * height
    first, second = ((x[..., 2] - x[..., 0]) * (x[..., 3] - x[..., 1]) for x in (a, b))
    union = first + second - shared
    return xp.where(union <= 0, 0, shared / union)
