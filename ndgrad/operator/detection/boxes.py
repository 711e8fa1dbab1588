"""Comparing boxes, and writing them as offsets from anchors."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.canonical import add_rows
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_float, one_of
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.detection.geometry import (
    FORMATS,
    Floats,
    as_floats,
    converted,
    converted_gradient,
    decoded,
    encoded,
    overlaps,
)
from ndgrad.operator.dispatch import Out
from ndgrad.operator.kernels.rows import valid_indices
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["box_decode", "box_encode", "box_iou"]


@public("box_iou", "_contrib_box_iou")
def box_iou(
    lhs: Array[A],
    rhs: Array[A],
    format: str = "corner",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the intersection over union of each box of `lhs` with each box of `rhs`.

    Storage types: dense only.

    Args:
        lhs: Boxes, of shape `(..., 4)`.
        rhs: Boxes, of shape `(..., 4)`.
        format: "corner" for (left, top, right, bottom), or "center" for (x, y, width, height).

    Returns:
        An array of shape `lhs.shape[:-1] + rhs.shape[:-1]`.

    Examples:
        >>> large, small = mx.nd.array([[0, 0, 2, 2]]), mx.nd.array([[0, 0, 1, 1]])
        >>> mx.nd.contrib.box_iou(large, small).asnumpy()
        array([[0.25]], dtype=float32)
    """
    return _iou(lhs, rhs, params=(format,), out=out)


def _listed(xp: Xp, boxes: Buffer, format: str) -> Buffer:
    return converted(xp, boxes.reshape(boxes.size // 4, 4), format, "corner")


def _iou_shape(a: Shaped, b: Shaped, format: str) -> Shape:
    return a.shape[:-1] + b.shape[:-1]


@builtin("box_iou", _iou_shape, dtypes="float")
@widened
def _iou(xp: Xp, a: Buffer, b: Buffer, format: str) -> Buffer:
    found = overlaps(xp, _listed(xp, a, format)[None], _listed(xp, b, format)[None])
    return found.reshape(_iou_shape(a, b, format) or (1,))


@_iou.check
def _check_iou(a: Shaped, b: Shaped, format: str) -> tuple[str]:
    one_of(format, FORMATS, "format")
    if a.shape[-1] != 4 or b.shape[-1] != 4:
        raise ValueError("the last axis of both inputs must hold the 4 numbers of a box")
    return (format,)


def _iou_gradient(xp: Xp, dy: Buffer, own: Buffer, others: Buffer) -> Buffer:
    """That for the corners `own`, each of which has a row of `dy`."""
    a, b = own[:, None], others[None]
    sides = xp.minimum(a[..., 2:], b[..., 2:]) - xp.maximum(a[..., :2], b[..., :2])
    meet = (sides > 0).all(axis=-1, keepdims=True)
    sizes, other_sizes = (x[..., 2:] - x[..., :2] for x in (a, b))
    shared, area, other_area = (x[..., :1] * x[..., 1:] for x in (sides, sizes, other_sizes))
    union = xp.where(meet, area + other_area - shared, 1)
    scale = xp.where(meet, dy[..., None], 0) / union / union
    by_side, by_size = (
        scale * (union + shared) * sides[..., ::-1],
        scale * shared * sizes[..., ::-1],
    )
    # An edge moves the intersection if it is the inner one. Edges that coincide share that.
    inner = xp.sign(a - b)
    low = by_size - by_side * (1 + inner[..., :2]) / 2
    high = by_side * (1 - inner[..., 2:]) / 2 - by_size
    return xp.concatenate([low.sum(axis=1), high.sum(axis=1)], -1)


@_iou.backward(saves=(0, 1))
@widened
def _backward_iou(xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, b: Buffer, format: str) -> Gradients:
    def gradient(dy: Buffer, own: Buffer, others: Buffer) -> Buffer:
        found = _iou_gradient(xp, dy, _listed(xp, own, format), _listed(xp, others, format))
        return converted_gradient(xp, found, format, "corner").reshape(own.shape)

    dy = dy.reshape(a.size // 4, b.size // 4)
    return wrt[0] and gradient(dy, a, b), wrt[1] and gradient(dy.T, b, a)


@public("box_encode", "_contrib_box_encode")
def box_encode(
    samples: Array[A],
    matches: Array[A],
    anchors: Array[A],
    refs: Array[A],
    means: Array[A],
    stds: Array[A],
    out: Out[A] = None,
    name: str | None = None,
) -> list[A]:
    """Compute the regression targets that take anchors to their matched boxes.

    For a box and an anchor with the centres `(x, y)` and `(ax, ay)`, and the sizes `(w, h)` and
    `(aw, ah)`, the target is

        ([(x - ax) / aw, (y - ay) / ah, log(w / aw), log(h / ah)] - means) / stds

    Storage types: dense only.

    Args:
        samples: An array of shape `(batch, n)`. An anchor is positive where this is above 0.5.
        matches: The number of each anchor's box in `refs`, of shape `(batch, n)`.
        anchors: Corners (left, top, right, bottom), of shape `(batch, n, 4)`.
        refs: The corners of the true boxes, of shape `(batch, m, 4)`.
        means: The four numbers to subtract.
        stds: The four numbers to divide by.

    Returns:
        The list `[targets, mask]`, both of shape `(batch, n, 4)`. The mask is 1 for positive
        anchors. For the others, both are 0.
    """
    return _encode.call_list(samples, matches, anchors, refs, means, stds, out=out)


def _pairs(
    xp: Xp, samples: Buffer, matches: Buffer, anchors: Buffer, refs: Buffer
) -> tuple[Buffer, Buffer, Buffer, Buffer]:
    """The anchors in use; their rows among all `refs`; both sets of boxes, as centres."""
    used, (batch, count, _) = (samples > 0.5)[..., None], refs.shape
    rows = xp.where(used[..., 0], matches, 0).astype(np.int64) + xp.arange(batch)[:, None] * count
    pair = anchors, refs.reshape(batch * count, 4)[rows]
    anchors, boxes = (xp.where(used, converted(xp, x, "corner", "center"), 1) for x in pair)
    return used, rows, anchors, boxes


@builtin("box_encode", lambda samples, matches, x, *_: [x, x], dtypes="float", indices=(0, 1))
def _encode(xp: Xp, samples: Buffer, matches: Buffer, *boxes: Buffer) -> list[Buffer]:
    valid_indices(xp, xp.where(samples > 0.5, matches, 0), boxes[1].shape[1], "raise")

    @widened
    def targets(anchors: Buffer, refs: Buffer, means: Buffer, stds: Buffer) -> list[Buffer]:
        used, _, anchors, refs = _pairs(xp, samples, matches, anchors, refs)
        found = xp.where(used, (encoded(xp, refs, anchors) - means) / stds, 0)
        return [found, xp.broadcast_to(used, found.shape).astype(found.dtype)]

    return targets(*boxes)


@_encode.check
def _check_encode(
    samples: Shaped, matches: Shaped, anchors: Shaped, refs: Shaped, means: Shaped, stds: Shaped
) -> tuple[()]:
    if samples.ndim != 2 or matches.shape != samples.shape or anchors.shape != (*samples.shape, 4):
        raise ValueError("samples and matches must be (batch, n), and anchors (batch, n, 4)")
    if refs.ndim != 3 or refs.shape[::2] != anchors.shape[::2]:
        raise ValueError("refs must be (batch, m, 4)")
    if means.shape != (4,) or stds.shape != (4,):
        raise ValueError("means and stds must hold 4 numbers each")
    return ()


@_encode.backward(saves=range(6))
@widened
def _backward_encode(xp: Xp, wrt: Wrt, dy: list[Buffer], *inputs: Buffer) -> Gradients:
    *_, refs, means, stds = inputs
    used, rows, anchors, boxes = _pairs(xp, *inputs[:4])
    offsets, head = encoded(xp, boxes, anchors), xp.where(used, dy[0], 0) / stds
    by_centre, by_log = head[..., :2] / anchors[..., 2:], head[..., 2:]
    by_size = by_centre * offsets[..., :2] + by_log / anchors[..., 2:]
    danchors, dboxes = (
        converted_gradient(xp, xp.concatenate(halves, -1), "corner", "center")
        for halves in ([-by_centre, -by_size], [by_centre, by_log / boxes[..., 2:]])
    )
    drefs = wrt[3] and add_rows(
        xp, rows.reshape(-1), dboxes.reshape(-1, 4), refs.size // 4
    ).reshape(refs.shape)
    dstds = -(head * (offsets - means) / stds).sum(axis=(0, 1))
    return None, None, danchors, drefs, -head.sum(axis=(0, 1)), dstds


@public("box_decode", "_contrib_box_decode")
def box_decode(
    data: Array[A],
    anchors: Array[A],
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: str = "center",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Turn predicted offsets from anchors into boxes, as the inverse of `box_encode`.

    For the offsets `(dx, dy, dw, dh)` and an anchor with the centre `(ax, ay)` and the size
    `(aw, ah)`, the box has the centre and size

        x = ax + std0 * dx * aw     w = aw * exp(std2 * dw)
        y = ay + std1 * dy * ah     h = ah * exp(std3 * dh)

    Storage types: dense only.

    Args:
        data: The offsets, of shape `(batch, n, 4)`.
        anchors: Boxes of shape `(1, n, 4)` or `(batch, n, 4)`.
        std0: The factor on `dx`.
        std1: The factor on `dy`.
        std2: The factor on `dw`.
        std3: The factor on `dh`.
        clip: If positive, an upper bound on the two exponents.
        format: The format of `anchors`: "center" for (x, y, width, height), or "corner" for (left,
            top, right, bottom).

    Returns:
        Corners (left, top, right, bottom), of shape `(batch, n, 4)`.

    Examples:
        >>> anchors = mx.nd.array([[[5, 5, 2, 4]]])
        >>> mx.nd.contrib.box_decode(mx.nd.zeros((1, 1, 4)), anchors).asnumpy()
        array([[[4., 3., 6., 7.]]], dtype=float32)
    """
    return _decode(data, anchors, params=((std0, std1, std2, std3), clip, format), out=out)


def _offsets(xp: Xp, x: Buffer, stds: Floats, clip: float) -> tuple[Buffer, Buffer, Buffer]:
    """The scaled and bounded offsets, with the scales and the bounds."""
    scales, bounds = xp.asarray([stds, (math.inf, math.inf, clip, clip)], x.dtype)
    return xp.minimum(x * scales, bounds), scales, bounds


@builtin("box_decode", like_input, dtypes="float")
@widened
def _decode(xp: Xp, x: Buffer, anchors: Buffer, stds: Floats, clip: float, format: str) -> Buffer:
    return decoded(xp, _offsets(xp, x, stds, clip)[0], converted(xp, anchors, format, "center"))


@_decode.check
def _check_decode(
    x: Shaped, anchors: Shaped, stds: Floats, clip: float, format: str
) -> tuple[Floats, float, str]:
    one_of(format, FORMATS, "format")
    if x.ndim != 3 or x.shape[2] != 4 or anchors.shape not in (x.shape, (1, *x.shape[1:])):
        raise ValueError("data must be (batch, n, 4), and anchors that or (1, n, 4)")
    clip = as_float(clip, "clip")
    return as_floats(stds, "std0 to std3"), clip if clip > 0 else math.inf, format


@_decode.backward(saves=(0, 1))
@widened
def _backward_decode(
    xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, anchors: Buffer, stds: Floats, clip: float, format: str
) -> Gradients:
    offsets, scales, bounds = _offsets(xp, x, stds, clip)
    sizes = converted(xp, anchors, format, "center")[..., 2:]
    dy = converted_gradient(xp, dy, "center", "corner")
    by_centre, by_size = dy[..., :2], dy[..., 2:] * xp.exp(offsets[..., 2:])
    dx = xp.concatenate([by_centre * sizes, by_size * sizes], -1) * scales
    danchors = xp.concatenate([by_centre, by_centre * offsets[..., :2] + by_size], -1)
    return xp.where(offsets < bounds, dx, 0), converted_gradient(xp, danchors, format, "center")
