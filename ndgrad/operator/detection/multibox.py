"""The anchors, training targets and detections of a single-shot detector (SSD)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_float, as_int
from ndgrad.operator.builtin import builtin
from ndgrad.operator.detection.geometry import (
    Floats,
    as_floats,
    converted,
    decoded,
    encoded,
    overlaps,
)
from ndgrad.operator.detection.matching import greedy_pairs
from ndgrad.operator.detection.suppression import picked, ranked, survivors
from ndgrad.operator.dispatch import Out
from ndgrad.operator.nn.probabilities import normalized_exp
from ndgrad.operator.plan import Inferred
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["MultiBoxDetection", "MultiBoxPrior", "MultiBoxTarget"]

_LEAST_OVERLAP = 1e-6  # at which a true box claims its best anchor


@public("MultiBoxPrior", "_contrib_MultiBoxPrior")
def MultiBoxPrior(
    data: Array[A],
    sizes: float | Sequence[float] = (1.0,),
    ratios: float | Sequence[float] = (1.0,),
    clip: bool = False,
    steps: Sequence[float] = (-1.0, -1.0),
    offsets: Sequence[float] = (0.5, 0.5),
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Make the anchor boxes of a single-shot detector (SSD), around each cell of a feature map.

    A cell has an anchor for each size at the first ratio, and then one for each other ratio at the
    first size, so `k = len(sizes) + len(ratios) - 1` in all. Coordinates run from 0 to 1 over the
    image. An anchor is `size / sqrt(ratio)` high and `size * sqrt(ratio) * height / width` wide.

    Storage types: dense only.

    Args:
        data: A feature map of shape `(batch, channels, height, width)`. Its values are not used.
        sizes: The anchors' sizes, as fractions of the image's height.
        ratios: The anchors' ratios of width to height.
        clip: Whether to clip the corners to the range from 0 to 1.
        steps: The distance between cells, down and across. Negative steps mean `1 / height` and
            `1 / width`.
        offsets: The position of the centre within a cell, down and across, as a fraction of a step.

    Returns:
        Corners (left, top, right, bottom), of shape `(1, height * width * k, 4)`.

    Examples:
        >>> mx.nd.contrib.MultiBoxPrior(mx.nd.zeros((1, 1, 1, 1)), sizes=[0.5]).asnumpy()
        array([[[0.25, 0.25, 0.75, 0.75]]], dtype=float32)
    """
    return _prior(data, params=(sizes, ratios, clip, steps, offsets), out=out)


def anchor_shapes(sizes: Floats, ratios: Floats) -> list[tuple[float, float]]:
    """The width and height of each of a cell's anchors, in a square image."""
    pairs = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    return [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for size, ratio in pairs]


def _prior_shape(x: Shaped, corners: list[Floats], *params: object) -> Shape:
    return 1, x.shape[2] * x.shape[3] * len(corners), 4


@builtin("MultiBoxPrior", _prior_shape, dtypes="float", flat=True)
def _prior(
    xp: Xp, x: Buffer, corners: list[Floats], clip: bool, steps: Floats, offsets: Floats
) -> Buffer:
    down, across = ((xp.arange(x.shape[2 + i]) + offsets[i]) * steps[i] for i in (0, 1))
    anchors = xp.asarray(corners) + across[:, None, None] * xp.asarray([1, 0, 1, 0])
    anchors = anchors + down[:, None, None, None] * xp.asarray([0, 1, 0, 1])
    return (xp.clip(anchors, 0, 1) if clip else anchors).astype(x.dtype).reshape(1, -1, 4)


@_prior.check
def _check_prior(
    x: Shaped, sizes: object, ratios: object, clip: bool, steps: object, offsets: object
) -> tuple[list[Floats], bool, Floats, Floats]:
    if x.ndim != 4 or 0 in x.shape[2:]:
        raise ValueError("data must be (batch, channels, height, width)")
    height, width = x.shape[2:]
    shapes = anchor_shapes(
        as_floats(sizes, "sizes", positive=True), as_floats(ratios, "ratios", positive=True)
    )
    halves = [(w * height / width / 2, h / 2) for w, h in shapes]
    steps = as_floats(steps, "steps", 2)
    if min(steps) <= 0 < max(steps):
        raise ValueError(f"steps must both be positive, or neither, not {steps}")
    steps = steps if min(steps) > 0 else (1 / height, 1 / width)
    return [(-w, -h, w, h) for w, h in halves], bool(clip), steps, as_floats(offsets, "offsets", 2)


@public("MultiBoxTarget", "_contrib_MultiBoxTarget")
def MultiBoxTarget(
    anchor: Array[A],
    label: Array[A],
    cls_pred: Array[A],
    overlap_threshold: float = 0.5,
    ignore_label: float = -1.0,
    negative_mining_ratio: float = -1.0,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    out: Out[A] = None,
    name: str | None = None,
) -> list[A]:
    """Compute the training targets of a single-shot detector (SSD).

    Each true box is matched to its best anchor. Any other anchor is matched to the box that it
    overlaps most, if their intersection over union (IoU) exceeds `overlap_threshold`. The offsets
    are those of `box_encode`, divided by `variances`.

    Storage types: dense only.

    Args:
        anchor: Corners (left, top, right, bottom), of shape `(1, n, 4)`.
        label: The true boxes, of shape `(batch, m, 5)`: a class and four corners. Further columns
            are not used. An image's boxes end at the first class of -1.
        cls_pred: Scores before softmax, of shape `(batch, classes, n)`, with the background first.
        overlap_threshold: The IoU above which an anchor is matched. If it is not positive, only
            each box's best anchor is.
        ignore_label: The class given to anchors that the loss should skip, which includes all
            anchors of an image without boxes.
        negative_mining_ratio: If positive, only this many background anchors are kept for each
            matched one: those with the lowest predicted probability of background.
        negative_mining_thresh: In mining, only an anchor whose best IoU is below this can be
            background.
        minimum_negative_samples: In mining, the least number of background anchors to keep for an
            image.
        variances: The four numbers that divide the offsets.

    Returns:
        A list of the offsets and their mask, both of shape `(batch, 4 * n)`, and the classes, of
        shape `(batch, n)`. A class is the box's class plus 1, or 0 for the background, or
        `ignore_label`.
    """
    mining = negative_mining_ratio, negative_mining_thresh, minimum_negative_samples
    params = overlap_threshold, ignore_label, *mining, variances
    return _target.call_list(anchor, label, cls_pred, params=params, out=out)


class _Assignment(NamedTuple):
    overlap_threshold: float
    ignore_label: float
    negative_mining_ratio: float
    negative_mining_thresh: float
    minimum_negative_samples: int
    variances: Floats


def _hardest(xp: Xp, scores: Buffer, candidates: Buffer, counts: Buffer) -> Buffer:
    """In each image, the `counts` candidates to which `scores` give the background least."""
    doubts = -normalized_exp(xp, scores, None, 1, 1.0, True)[:, 0]
    order, found = ranked(xp, doubts, candidates, max(1, counts.max().item()))
    images, ranks = xp.nonzero(xp.arange(order.shape[1]) < xp.minimum(found, counts)[:, None])
    chosen = xp.zeros_like(candidates)
    chosen[images, order[images, ranks]] = True
    return chosen


def _target_shapes(anchors: Shaped, label: Shaped, *others: object) -> list[Inferred]:
    batch, count = label.shape[0], anchors.shape[1]
    return [(batch, 4 * count), (batch, 4 * count), (batch, count)]


@builtin(
    "MultiBoxTarget", _target_shapes, dtypes="float", flat=True, attributes=_Assignment._fields
)
@widened
def _target(
    xp: Xp, anchors: Buffer, label: Buffer, scores: Buffer, rules: _Assignment
) -> list[Buffer]:
    batch, count = len(label), anchors.shape[1]
    offsets, mask = (xp.zeros((batch, count, 4), anchors.dtype) for _ in range(2))
    classes = xp.full((batch, count), rules.ignore_label, anchors.dtype)
    real = xp.cumsum(label[..., 0] == -1, 1) == 0
    if longest := real.any(axis=0).sum().item():
        boxes = label[:, :longest, 1:5].reshape(1, batch * longest, 4)
        ious = overlaps(xp, boxes, anchors).reshape(batch, longest, count)
        ious[~real[:, :longest]] = -1
        best, matches = ious.max(axis=1), ious.argmax(axis=1)
        positive = best > (rules.overlap_threshold if rules.overlap_threshold > 0 else np.inf)
        images, claimants, claimed = greedy_pairs(xp, ious, _LEAST_OVERLAP)
        positive[images, claimed], matches[images, claimed] = True, claimants
        negative = ~positive & real[:, :1]
        if rules.negative_mining_ratio > 0:
            wanted = xp.minimum(positive.sum(axis=1) * rules.negative_mining_ratio, count)
            wanted = xp.maximum(wanted.astype(np.int64), rules.minimum_negative_samples)
            negative &= best < rules.negative_mining_thresh
            negative = _hardest(xp, scores, negative, wanted)
        classes[negative] = 0
        images, places = xp.nonzero(positive)
        truths = label[images, matches[images, places]]
        pair = (converted(xp, x, "corner", "center") for x in (truths[:, 1:5], anchors[0][places]))
        offsets[images, places] = encoded(xp, *pair) / xp.asarray(rules.variances, anchors.dtype)
        mask[images, places], classes[images, places] = 1, truths[:, 0] + 1
    return [offsets.reshape(batch, 4 * count), mask.reshape(batch, 4 * count), classes]


def _anchor_count(anchors: Shaped) -> int:
    if anchors.ndim != 3 or anchors.shape[::2] != (1, 4) or not anchors.shape[1]:
        raise ValueError("anchor must be (1, n, 4), with at least one anchor")
    return anchors.shape[1]


@_target.check
def _check_target(
    anchors: Shaped, label: Shaped, scores: Shaped, *params: object
) -> tuple[_Assignment]:
    given, count = _Assignment._make(params), _anchor_count(anchors)
    if label.ndim != 3 or label.shape[2] < 5:
        raise ValueError("label must be (batch, boxes, 5 or more)")
    if scores.ndim != 3 or scores.shape[::2] != (label.shape[0], count) or not scores.shape[1]:
        raise ValueError(f"cls_pred must be ({label.shape[0]}, classes, {count})")
    checked = _Assignment(
        as_float(given.overlap_threshold, "overlap_threshold"),
        as_float(given.ignore_label, "ignore_label"),
        as_float(given.negative_mining_ratio, "negative_mining_ratio"),
        as_float(given.negative_mining_thresh, "negative_mining_thresh"),
        as_int(given.minimum_negative_samples, "minimum_negative_samples", least=0),
        as_floats(given.variances, "variances", 4, positive=True),
    )
    return (checked,)


@public("MultiBoxDetection", "_contrib_MultiBoxDetection")
def MultiBoxDetection(
    cls_prob: Array[A],
    loc_pred: Array[A],
    anchor: Array[A],
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Turn the predictions of a single-shot detector (SSD) into detections.

    Each anchor proposes its most likely class other than the background. The boxes are decoded as
    in `box_decode`, sorted by score, and thinned by non-maximum suppression.

    Storage types: dense only.

    Args:
        cls_prob: Probabilities, of shape `(batch, classes, n)`.
        loc_pred: Offsets, of shape `(batch, 4 * n)`.
        anchor: Corners (left, top, right, bottom), of shape `(1, n, 4)`.
        clip: Whether to clip the corners to the range from 0 to 1.
        threshold: The lowest score that counts as a detection.
        background_id: The position of the background among the classes.
        nms_threshold: A box is dropped if its intersection over union with a better one reaches
            this. Unless it is above 0 and at most 1, rows are neither suppressed nor sorted.
        force_suppress: Whether boxes of different classes also suppress each other.
        variances: The four numbers that multiply the offsets.
        nms_topk: If positive, only this many of the best boxes enter the suppression.

    Returns:
        Rows of (class, score, left, top, right, bottom), of shape `(batch, n, 6)`. Classes are
        numbered without the background, and a row whose class is -1 is not a detection.
    """
    params = clip, threshold, background_id, nms_threshold, force_suppress, variances, nms_topk
    return _detection(cls_prob, loc_pred, anchor, params=params, out=out)


class _Selection(NamedTuple):
    clip: bool
    threshold: float
    background_id: int
    nms_threshold: float
    force_suppress: bool
    variances: Floats
    nms_topk: int


@builtin(
    "MultiBoxDetection",
    lambda scores, *_: (*scores.shape[::2], 6),
    dtypes="float",
    flat=True,
    attributes=_Selection._fields,
)
@widened
def _detection(
    xp: Xp, probabilities: Buffer, offsets: Buffer, anchors: Buffer, rules: _Selection
) -> Buffer:
    (batch, _, count), dtype, at = probabilities.shape, anchors.dtype, rules.background_id
    objects = probabilities[:, 1:]
    if at:
        objects = xp.concatenate([probabilities[:, :at], probabilities[:, at + 1 :]], 1)
    scores = objects.max(axis=1)
    valid = scores >= rules.threshold
    places = xp.flatnonzero(valid)
    images, sources = places // count, places % count
    # With a column's entries together, each step is a few long loops and not many short ones.
    shifts = xp.asfortranarray(offsets.reshape(batch * count, 4).take(places, 0))
    centres = converted(xp, anchors[0], "corner", "center").T.take(sources, 1).T
    boxes = decoded(xp, shifts * xp.asarray(rules.variances, dtype), centres)
    labels = objects[images, :, sources].argmax(axis=1).astype(dtype)
    columns = labels[:, None], scores.take(places)[:, None]
    rows = xp.concatenate([*columns, xp.clip(boxes, 0, 1) if rules.clip else boxes], 1)
    y = xp.full((batch, count, 6), -1, dtype)
    y[xp.arange(count) < valid.sum(axis=1)[:, None]] = rows
    if not 0 < rules.nms_threshold <= 1:
        return y
    order, counts = ranked(xp, y[..., 1], y[..., 0] >= 0, rules.nms_topk)
    best, size = picked(xp, y, order), order.shape[1]
    classes = xp.zeros(order.shape, dtype) if rules.force_suppress else best[..., 0]
    just_below = float(np.nextafter(dtype.type(rules.nms_threshold), dtype.type(0)))
    kept = survivors(xp, best[..., 2:], classes, counts, just_below, count)
    y[:, :size] = xp.where((xp.arange(size) < counts[:, None])[..., None], best, -1)
    y[:, :size, 0], y[:, size:, 0] = xp.where(kept, best[..., 0], -1), -1
    return y


@_detection.check
def _check_detection(
    probabilities: Shaped, offsets: Shaped, anchors: Shaped, *params: object
) -> tuple[_Selection]:
    given, count = _Selection._make(params), _anchor_count(anchors)
    if probabilities.shape[2:] != (count,) or probabilities.shape[1] < 2:
        raise ValueError(f"cls_prob must be (batch, 2 or more classes, {count})")
    batch, classes, _ = probabilities.shape
    if offsets.shape != (batch, 4 * count):
        raise ValueError(f"loc_pred must have shape {(batch, 4 * count)}")
    if as_int(given.background_id, "background_id", least=0) >= classes:
        raise ValueError(f"background_id is {given.background_id}, but there are {classes} classes")
    checked = given._replace(
        threshold=as_float(given.threshold, "threshold"),
        nms_threshold=as_float(given.nms_threshold, "nms_threshold"),
        variances=as_floats(given.variances, "variances", 4, positive=True),
        nms_topk=as_int(given.nms_topk, "nms_topk"),
    )
    return (checked,)
