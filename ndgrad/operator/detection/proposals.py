"""The regions that the first stage of Faster R-CNN proposes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_float, as_int
from ndgrad.operator.builtin import builtin
from ndgrad.operator.detection.geometry import Floats, as_floats, converted, decoded
from ndgrad.operator.detection.suppression import picked, ranked, survivors
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.plan import Inferred
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["MultiProposal", "Proposal"]


@public("Proposal", "MultiProposal", "_contrib_Proposal", "_contrib_MultiProposal")
def Proposal(
    cls_prob: Array[A],
    bbox_pred: Array[A],
    im_info: Array[A],
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Sequence[float] = (4.0, 8.0, 16.0, 32.0),
    ratios: Sequence[float] = (0.5, 1.0, 2.0),
    feature_stride: int = 16,
    output_score: bool = False,
    iou_loss: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Turn the predictions of a region proposal network (Faster R-CNN) into regions of interest.

    Each cell of the feature map has `k = len(ratios) * len(scales)` anchors. They are moved by the
    predicted offsets, clipped to the image, and thinned by non-maximum suppression. `MultiProposal`
    is the same function, and both take any batch size.

    Storage types: dense only.

    Args:
        cls_prob: Scores of shape `(batch, 2 * k, height, width)`: `k` for the background, and then
            `k` for objects.
        bbox_pred: Offsets, of shape `(batch, 4 * k, height, width)`.
        im_info: Each image's height, width and the factor by which it was resized, of shape
            `(batch, 3)`.
        rpn_pre_nms_top_n: If positive, only this many of the best boxes enter the suppression.
        rpn_post_nms_top_n: The number of regions for each image. If fewer are left, they are
            repeated.
        threshold: A box is dropped if its intersection over union with a better one exceeds this.
        rpn_min_size: A box with a side shorter than this, in pixels before resizing, gets the score
            -1.
        scales: The anchors' sizes, in multiples of `feature_stride`.
        ratios: The anchors' ratios of height to width.
        feature_stride: The number of pixels from one cell to the next.
        output_score: Whether to return the scores as well.
        iou_loss: Whether the offsets are added to the corners, rather than decoded as in
            `box_decode`.

    Returns:
        Rows of (image number, left, top, right, bottom) in pixels, of shape
        `(batch * rpn_post_nms_top_n, 5)`. With `output_score`, a list of those and a column of
        their scores.
    """
    limits = rpn_pre_nms_top_n, rpn_post_nms_top_n, threshold, rpn_min_size
    params = *limits, scales, ratios, feature_stride, output_score, iou_loss
    return _proposal.call_multi(cls_prob, bbox_pred, im_info, params=params, out=out)


MultiProposal = Proposal


class _Rules(NamedTuple):
    rpn_pre_nms_top_n: int
    rpn_post_nms_top_n: int
    threshold: float
    rpn_min_size: int
    scales: Floats
    ratios: Floats
    feature_stride: int
    output_score: bool
    iou_loss: bool

    def first_anchors(self) -> list[Floats]:
        """The outer edges of the first cell's anchors, whose sides are whole before scaling."""
        middle, anchors = self.feature_stride / 2, []
        for ratio in self.ratios:
            width = math.floor(math.sqrt(math.floor(self.feature_stride**2 / ratio)) + 0.5)
            height = math.floor(width * ratio + 0.5)
            sides = -width, -height, width, height
            anchors += [tuple(middle + side * scale / 2 for side in sides) for scale in self.scales]
        return anchors


def _candidates(
    xp: Xp, probabilities: Buffer, offsets: Buffer, info: Buffer, rules: _Rules
) -> tuple[Buffer, Buffer]:
    """Every anchor's score and the outer edges of its box, cell by cell."""
    (batch, doubled, height, width), dtype = probabilities.shape, probabilities.dtype
    down, across = xp.arange(height)[:, None, None], xp.arange(width)[:, None]
    cells = across[..., None] * xp.asarray([1, 0, 1, 0]) + down[..., None] * xp.asarray(
        [0, 1, 0, 1]
    )
    anchors = (xp.asarray(rules.first_anchors()) + cells * rules.feature_stride).astype(dtype)
    offsets = offsets.transpose(0, 2, 3, 1).reshape(batch, *anchors.shape)
    if rules.iou_loss:
        boxes = anchors + offsets
    else:
        boxes = decoded(xp, offsets, converted(xp, anchors, "corner", "center"))
    info = info.reshape(batch, 1, 1, 1, 3)
    size, least = info[..., 1::-1], info[..., 2:] * rules.rpn_min_size
    low = xp.maximum(xp.minimum(boxes[..., :2], size - 1), 0)
    high = xp.maximum(xp.minimum(boxes[..., 2:], size), 1)
    small = (high - low < least).any(axis=-1, keepdims=True)
    margin = xp.where(small, least / 2, 0)
    filled = xp.floor(size / rules.feature_stride)  # beyond these cells, the image is padding
    scores = probabilities[:, doubled // 2 :].transpose(0, 2, 3, 1)
    unfit = small[..., 0] | (across >= filled[..., 0]) | (down >= filled[..., 1]) | xp.isnan(scores)
    count = anchors.size // 4
    return (
        xp.where(unfit, -1, scores).reshape(batch, count),
        xp.concatenate([low - margin, high + margin], -1).reshape(batch, count, 4),
    )


def _shapes(x: Shaped, offsets: Shaped, info: Shaped, rules: _Rules) -> list[Inferred]:
    count = x.shape[0] * rules.rpn_post_nms_top_n
    return [(count, 5), (count, 1)] if rules.output_score else [(count, 5)]


@builtin("Proposal", _shapes, dtypes="float", flat=True, attributes=_Rules._fields)
@widened
def _proposal(
    xp: Xp, probabilities: Buffer, offsets: Buffer, info: Buffer, rules: _Rules
) -> Buffer | list[Buffer]:
    scores, boxes = _candidates(xp, probabilities, offsets, info, rules)
    batch, most, dtype = len(scores), rules.rpn_post_nms_top_n, scores.dtype
    order, counts = ranked(xp, scores, xp.ones(scores.shape, bool), rules.rpn_pre_nms_top_n)
    classes = xp.zeros(order.shape, dtype)
    kept = survivors(xp, picked(xp, boxes, order), classes, counts, rules.threshold, most)
    turns = xp.arange(most) % kept.sum(axis=1)[:, None]
    chosen = picked(xp, order, picked(xp, xp.argsort(~kept, 1, kind="stable"), turns))
    regions = xp.empty((batch, most, 5), dtype)
    regions[..., 0] = xp.arange(batch)[:, None]
    regions[..., 1:] = picked(xp, boxes, chosen) - xp.asarray([0, 0, 1, 1], dtype)
    if rules.output_score:
        return [regions.reshape(-1, 5), picked(xp, scores, chosen).reshape(-1, 1)]
    return regions.reshape(-1, 5)


@_proposal.check
def _check_proposal(x: Shaped, offsets: Shaped, info: Shaped, *params: object) -> tuple[_Rules]:
    given = _Rules._make(params)
    rules = given._replace(
        rpn_pre_nms_top_n=as_int(given.rpn_pre_nms_top_n, "rpn_pre_nms_top_n"),
        rpn_post_nms_top_n=as_int(given.rpn_post_nms_top_n, "rpn_post_nms_top_n", least=1),
        threshold=as_float(given.threshold, "threshold"),
        rpn_min_size=as_int(given.rpn_min_size, "rpn_min_size", least=0),
        scales=as_floats(given.scales, "scales", positive=True),
        ratios=as_floats(given.ratios, "ratios", positive=True),
        feature_stride=as_int(given.feature_stride, "feature_stride", least=1),
    )
    count = len(rules.scales) * len(rules.ratios)
    if x.ndim != 4 or x.shape[1] != 2 * count or 0 in x.shape[2:]:
        raise ValueError(
            f"cls_prob must be (batch, {2 * count}, height, width) for {count} anchors"
        )
    if offsets.shape != (wanted := (x.shape[0], 4 * count, *x.shape[2:])):
        raise ValueError(f"bbox_pred must have shape {wanted}")
    if info.shape != (x.shape[0], 3):
        raise ValueError(f"im_info must have shape {(x.shape[0], 3)}")
    return (rules,)
