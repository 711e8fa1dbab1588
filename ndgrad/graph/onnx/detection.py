"""Anchors, boxes, suppression and regions of interest."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ndgrad.core.dtypes import FLOAT32, INT64
from ndgrad.graph.onnx.builder import Builder, Size, Value
from ndgrad.graph.onnx.reductions import best
from ndgrad.graph.onnx.table import converts
from ndgrad.operator.detection.geometry import Floats, as_floats
from ndgrad.operator.detection.multibox import anchor_shapes
from ndgrad.operator.spatial.windows import Sizes, as_sizes


def _halves(boxes: Value) -> tuple[Value, Value]:
    return boxes.part(-1, 0, 2), boxes.part(-1, 2, 4)


def _converted(boxes: Value, old: str, new: str) -> Value:
    if old == new:
        return boxes
    a, b = _halves(boxes)
    halves = [a - b / 2, a + b / 2] if new == "corner" else [(a + b) / 2, b - a]
    return boxes.builder.concat(halves, -1)


def _decoded(offsets: Value, anchors: Value, scales: Sequence[float], clip: float = -1) -> Value:
    shifts, logs = _halves(offsets * np.array(scales, offsets.dtype))
    (centres, sizes), logs = _halves(anchors), logs.op("Min", clip) if clip > 0 else logs
    boxes = offsets.builder.concat([shifts * sizes + centres, logs.op("Exp") * sizes], -1)
    return _converted(boxes, "center", "corner")


@converts("_contrib_box_decode")
def _box_decode(
    x: Value,
    anchors: Value,
    *,
    std0: float,
    std1: float,
    std2: float,
    std3: float,
    clip: float,
    format: str,
) -> Value:
    return _decoded(x, _converted(anchors, format, "center"), (std0, std1, std2, std3), clip)


def _area(low: Value, high: Value) -> Value:
    sides = (high - low).op("Relu")
    return sides.at(-1, 0) * sides.at(-1, 1)


@converts("_contrib_box_iou")
def _box_iou(a: Value, b: Value, *, format: str) -> Value:
    first = _halves(_converted(a.reshape([-1, 1, 4]), format, "corner"))
    second = _halves(_converted(b.reshape([1, -1, 4]), format, "corner"))
    shared = _area(first[0].op("Max", second[0]), first[1].op("Min", second[1]))
    ratios = (shared > 0).where(shared / (_area(*first) + _area(*second) - shared), 0)
    return ratios.reshape(a.sizes[:-1] + b.sizes[:-1])


@converts("_contrib_MultiBoxPrior")
def _prior(
    x: Value,
    *,
    builder: Builder,
    sizes: Floats,
    ratios: Floats,
    clip: bool,
    steps: Floats,
    offsets: Floats,
) -> Value:
    extent = [builder.real(size, FLOAT32) for size in x.sizes[2:]]
    shapes = np.array(
        anchor_shapes(as_floats(sizes, "sizes"), as_floats(ratios, "ratios")), FLOAT32
    )
    across, down = (np.array([1 - i, i] * 2, FLOAT32) for i in (0, 1))
    stretch = extent[0] / extent[1] * across + down
    anchors = stretch * np.concatenate([-shapes / 2, shapes / 2], 1)
    for axis, direction in (1, across), (0, down):
        cells = builder.arange(x.size(2 + axis)).cast(FLOAT32) + offsets[axis]
        centres = cells * steps[axis] if steps[axis] > 0 else cells / extent[axis]
        anchors += centres.along(axis, 4) * direction
    return (anchors.op("Clip", 0, 1) if clip else anchors).reshape([1, -1, 4])


def _rows_at(rows: Value, order: Value) -> Value:
    return rows.op("GatherND", order.unsqueeze(2), batch_dims=1)


def _candidates(rows: Value, scores: Value, valid: Value, most: int) -> tuple[Value, Value]:
    """The best rows in order, and which of them are valid. There is at least one."""
    count = valid.cast(INT64).reduce("Sum", [1]).reduce("Max", [0]).reshape([1])
    count = count.op("Clip", 1, most if most > 0 else None)
    _, order = best(valid.where(scores, -math.inf), 1, count)
    return _rows_at(rows, order), valid.op("GatherElements", order, axis=1)


def _survivors(boxes: Value, classes: Value | None, valid: Value, threshold: float) -> Value:
    """Which of the ranked boxes stay, as 1 or 0."""
    builder, count = boxes.builder, boxes.size(1)
    if not 0 <= threshold <= 1:
        raise NotImplementedError("the overlap threshold must be from 0 to 1")
    # ONNX would turn a box whose corners are exchanged, where for us it has no area.
    low, high = _halves(boxes.cast(FLOAT32))
    boxes = builder.concat([low, high.op("Max", low)], -1)
    entered = valid.unsqueeze(1)
    if classes is not None:
        ids = classes.cast(INT64)
        present = ids.reshape([-1]).op("Unique").knowing([-1])
        entered &= ids.unsqueeze(1).op("Equal", present.along(1, 3))
    ranks = entered.where(builder.real(count, FLOAT32) - builder.arange(count).cast(FLOAT32), 0)
    limits = (np.array([each], FLOAT32) for each in (threshold, 0.5))
    chosen = boxes.op("NonMaxSuppression", ranks, [count], *limits).knowing([-1, 3])
    zeros, ones = builder.full(valid.sizes, 0, FLOAT32), builder.full([chosen.size(0)], 1, FLOAT32)
    return zeros.op("ScatterND", chosen.op("Gather", [0, 2], axis=1), ones)


def _filled(rows: Value, count: Size) -> Value:
    return rows.op("Pad", [0, 0, 0, 0, count - rows.size(1), 0], -1)


@converts("_contrib_box_nms")
def _box_nms(
    x: Value,
    *,
    overlap_thresh: float,
    valid_thresh: float,
    topk: int,
    coord_start: int,
    score_index: int,
    id_index: int,
    background_id: int,
    force_suppress: bool,
    in_format: str,
    out_format: str,
) -> Value:
    if not topk:
        raise NotImplementedError("topk=0")
    rows, stop = x.reshape([-1, *x.sizes[-2:]]), coord_start + 4
    valid = rows.at(2, score_index) > valid_thresh
    if id_index >= 0:
        valid &= rows.at(2, id_index).op("Equal", background_id).op("Not")
    rows, valid = _candidates(rows, rows.at(2, score_index), valid, topk)
    boxes = rows.part(2, coord_start, stop)
    classes = rows.at(2, id_index) if id_index >= 0 and not force_suppress else None
    kept = _survivors(_converted(boxes, in_format, "corner"), classes, valid, overlap_thresh)
    if in_format != out_format:
        before, after = rows.part(2, 0, coord_start), rows.part(2, stop, x.size(-1))
        rows = x.builder.concat([before, _converted(boxes, in_format, out_format), after], 2)
    kept, order = best(kept, 1, kept.size(1))
    rows = (kept > 0).unsqueeze(2).where(_rows_at(rows, order), -1)
    return _filled(rows, x.size(-2)).reshape(x.sizes)


@converts("_contrib_MultiBoxDetection")
def _detection(
    probabilities: Value,
    offsets: Value,
    anchors: Value,
    *,
    builder: Builder,
    clip: bool,
    threshold: float,
    nms_threshold: float,
    force_suppress: bool,
    variances: Floats,
    nms_topk: int,
) -> Value:
    objects = probabilities.part(1, 1, probabilities.size(1))
    scores, labels = objects.reduce("Max", [1], False), objects.op("ArgMax", axis=1, keepdims=0)
    offsets = offsets.reshape([offsets.size(0), -1, 4])
    boxes = _decoded(offsets, _converted(anchors, "corner", "center"), variances)
    columns = [x.cast(scores.dtype).unsqueeze(2) for x in (labels, scores)]
    rows = builder.concat([*columns, boxes.op("Clip", 0, 1) if clip else boxes], 2)
    rows, valid = _candidates(rows, scores, scores >= threshold, nms_topk)
    just_below = float(np.nextafter(np.float32(nms_threshold), np.float32(-1)))
    kept = _survivors(
        rows.part(2, 2, 6), None if force_suppress else rows.at(2, 0), valid, just_below
    )
    labels = (kept > 0).unsqueeze(2).where(rows.part(2, 0, 1), -1)
    rest = valid.unsqueeze(2).where(rows.part(2, 1, 6), -1)
    return _filled(builder.concat([labels, rest], 2), anchors.size(1))


def _without_padding(pooled: Value, rois: Value) -> Value:
    return (rois.at(1, 0) > -1).along(0, 4).where(pooled, 0)


@converts("ROIPooling")
def _roi_pooling(x: Value, rois: Value, *, pooled_size: Sizes, spatial_scale: float) -> Value:
    rois, size = rois.cast(x.dtype), as_sizes(pooled_size, 2, "pooled_size", 1)
    regions = x.builder.concat([rois.part(1, 0, 1).op("Relu"), rois.part(1, 1, 5)], 1)
    y = x.op("MaxRoiPool", regions, pooled_shape=size, spatial_scale=float(spatial_scale))
    return _without_padding(y, rois)


@converts("_contrib_ROIAlign")
def _roi_align(
    x: Value,
    rois: Value,
    *,
    pooled_size: Sizes,
    spatial_scale: float,
    sample_ratio: int,
    aligned: bool,
) -> Value:
    rois, (height, width) = rois.cast(x.dtype), as_sizes(pooled_size, 2, "pooled_size", 1)
    y = x.op(
        "RoiAlign",
        rois.part(1, 1, 5),
        rois.at(1, 0).op("Relu").cast(INT64),
        output_height=height,
        output_width=width,
        spatial_scale=float(spatial_scale),
        sampling_ratio=max(sample_ratio, 0),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )
    return _without_padding(y, rois)
