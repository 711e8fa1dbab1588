"""Batches of augmented images and their boxes from record files."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import FLOAT32
from ndgrad.io import boxes
from ndgrad.io.canvas import Canvas
from ndgrad.io.records import Place, RecordIter, Sample, lenient
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.image import adjustments
from ndgrad.operator.image.pixels import rounded
from ndgrad.operator.image.resampling import INTERPOLATIONS, shorter_side_at

PerSampler = float | Sequence[float]

_BOUNDED = "scales", "aspect_ratios", "overlaps", "sample_coverages", "object_coverages"
_LEAST_PADDING = 1.05


@lenient
@dataclass(kw_only=True, eq=False, repr=False)
class ImageDetRecordIter(RecordIter):
    """Batches of augmented images and their boxes from record files, decoded ahead by threads.

    A record's label holds the width of its header, the width of an object, the rest of the header,
    and the objects: each a class, then left, top, right and bottom from 0 to 1. A row of a batch's
    labels holds the image's channels, height and width, the length of that label, the label with
    its boxes moved, and then `label_pad_value`.

    Each image is resized, recoloured, padded, cropped, fitted to `data_shape`, mirrored and
    normalized. A crop is drawn by one of several samplers, and each `*_crop_*` bound is one number
    for all or a list with one for each. A crop is kept if some object meets all of its sampler's
    bounds. It needs Pillow.

    Args:
        label_width: If it is positive, the length that every record's label must have.
        label_pad_width: Pad the labels to this length; by default, to the longest.
        label_pad_value: What they are padded with.
        aug_seq: Must be "det_aug_default".
        resize: If it is positive, first resize the image so that its shorter side has this length.
        inter_method: The interpolation: 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 by
            whether the image grows or shrinks, or 10 at random.
        max_random_hue: Shift the hue at random by up to this, where 180 is a full turn.
        random_hue_prob: The probability of doing so.
        max_random_saturation: Shift the saturation at random by up to this, out of 255.
        random_saturation_prob: The probability of doing so.
        max_random_illumination: Shift the lightness at random by up to this, out of 255.
        random_illumination_prob: The probability of doing so.
        max_random_contrast: Multiply the pixels by a random factor within this of 1.
        random_contrast_prob: The probability of doing so.
        rand_mirror_prob: The probability of a flip from left to right.
        rand_pad_prob: The probability of placing the image on a larger background.
        max_pad_scale: The greatest size of that background, as a multiple of the image's.
        fill_value: The value of its pixels.
        rand_crop_prob: The probability of trying to crop.
        num_crop_sampler: The number of samplers, which are tried in random order.
        min_crop_scales: The least size of a crop, as a share of the image's side.
        max_crop_scales: The greatest.
        min_crop_aspect_ratios: The least ratio of a crop's width to its height.
        max_crop_aspect_ratios: The greatest.
        min_crop_overlaps: The least intersection over union of the crop and an object.
        max_crop_overlaps: The greatest.
        min_crop_sample_coverages: The least share of the crop that the object covers.
        max_crop_sample_coverages: The greatest.
        min_crop_object_coverages: The least share of the object that the crop covers.
        max_crop_object_coverages: The greatest.
        max_crop_trials: How many crops a sampler tries. If all samplers fail, the image stays
            whole.
        crop_emit_mode: Which objects stay after a crop: "center" for those whose centre is inside,
            or "overlap" for those with more than `emit_overlap_thresh` of their area inside.
        emit_overlap_thresh: That share.
        resize_mode: "force" stretches the image to `data_shape`. "fit" keeps its proportions, and
            leaves zeros below or to the right. "shrink" is like "fit", but never enlarges.
    """

    label_width: int = -1
    label_pad_width: int = 0
    label_pad_value: float = -1
    aug_seq: str = "det_aug_default"
    resize: int = -1
    inter_method: int = 1
    max_random_hue: int = 0
    random_hue_prob: float = 0
    max_random_saturation: int = 0
    random_saturation_prob: float = 0
    max_random_illumination: int = 0
    random_illumination_prob: float = 0
    max_random_contrast: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    fill_value: int = 127
    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    min_crop_scales: PerSampler = 0
    max_crop_scales: PerSampler = 1
    min_crop_aspect_ratios: PerSampler = 1
    max_crop_aspect_ratios: PerSampler = 1
    min_crop_overlaps: PerSampler = 0
    max_crop_overlaps: PerSampler = 1
    min_crop_sample_coverages: PerSampler = 0
    max_crop_sample_coverages: PerSampler = 1
    min_crop_object_coverages: PerSampler = 0
    max_crop_object_coverages: PerSampler = 1
    max_crop_trials: PerSampler = 25
    crop_emit_mode: str = "center"
    emit_overlap_thresh: float = 0.3
    resize_mode: str = "force"

    def __post_init__(self) -> None:
        one_of(self.aug_seq, ("det_aug_default",), "aug_seq")
        one_of(self.inter_method, INTERPOLATIONS, "inter_method")
        one_of(self.crop_emit_mode, ("center", "overlap"), "crop_emit_mode")
        one_of(self.resize_mode, ("force", "shrink", "fit"), "resize_mode")
        count = as_int(self.num_crop_sampler, "num_crop_sampler", least=1)

        def per_sampler(name: str) -> Buffer:
            if np.size(given := getattr(self, name)) not in (1, count):
                raise ValueError(f"{name} needs one number, or num_crop_sampler of them")
            return np.broadcast_to(given, count)

        bounds = [
            [per_sampler(f"{end}_crop_{each}") for end in ("min", "max")] for each in _BOUNDED
        ]
        trials = per_sampler("max_crop_trials").astype(int)
        self._samplers = list(zip(np.moveaxis(np.array(bounds), 2, 0), trials, strict=True))
        super().__post_init__()

    def _label_width(self, places: list[Place]) -> int:
        widths = {len(self._record(place)[1]) for place in places}
        if self.label_width > 0 and widths != {self.label_width}:
            raise ValueError(
                f"label_width is {self.label_width}, but labels have up to {max(widths)}"
            )
        if 0 < self.label_pad_width < max(widths):
            raise ValueError(f"label_pad_width must be at least {max(widths)}")
        return 4 + max(self.label_pad_width, *widths)

    def _augmented(self, pixels: Buffer, labels: Buffer, chance: random.Random) -> Sample:
        (header, objects), image = boxes.split_label(labels), Canvas.of(pixels)
        if self.resize > 0:
            size = shorter_side_at(self.resize, image.height, image.width)
            image = image.resized(*size, self.inter_method, chance)
        image = self._recoloured(image, chance)
        # The rest is symmetric, so the mirror may wait until the pixels are stored.
        mirror = chance.random() < self.rand_mirror_prob
        if chance.random() < self.rand_pad_prob:
            image, objects = self._padded(image, objects, chance)
        if chance.random() < self.rand_crop_prob:
            image, objects = self._cropped(image, objects, chance)
        channels, height, width = self.data_shape
        if self.resize_mode != "force":
            fit = min(height / image.height, width / image.width)
            fit = min(fit, 1) if self.resize_mode == "shrink" else fit
            height, width = (max(1, int(n * fit + 1e-6)) for n in (image.height, image.width))
        label = np.append(header, boxes.mirrored(objects) if mirror else objects)
        row = np.full(self.provide_label[0].shape[1], self.label_pad_value, FLOAT32)
        row[: 4 + len(label)] = channels, height, width, len(label), *label
        return Sample(image.resized(height, width, self.inter_method, chance).pixels(), row, mirror)

    def _recoloured(self, image: Canvas, chance: random.Random) -> Canvas:
        *shifts, contrast = (
            chance.uniform(-reach, reach) if chance.random() < probability else 0
            for reach, probability in (
                (self.max_random_hue, self.random_hue_prob),
                (self.max_random_illumination, self.random_illumination_prob),
                (self.max_random_saturation, self.random_saturation_prob),
                (self.max_random_contrast, self.random_contrast_prob),
            )
        )
        if not any(shifts) and not contrast:
            return image
        pixels = image.pixels().copy()
        colours = pixels[..., :3]
        if any(shifts):
            colours[...] = adjustments.shifted_hls(colours, *shifts)
        colours[...] = rounded(np, colours * np.float32(1 + contrast), pixels.dtype)
        return Canvas.of(pixels)

    def _padded(
        self, image: Canvas, objects: Buffer, chance: random.Random
    ) -> tuple[Canvas, Buffer]:
        scale = chance.uniform(1, self.max_pad_scale)
        if scale < _LEAST_PADDING:
            return image, objects
        height, width = int(image.height * scale), int(image.width * scale)
        top, left = chance.randint(0, height - image.height), chance.randint(0, width - image.width)
        box = np.array([-left, -top, width - left, height - top], float)
        box /= [image.width, image.height] * 2
        framed = image.framed(top, left, height, width, self.fill_value)
        return framed, boxes.seen_from(objects, box)

    def _cropped(
        self, image: Canvas, objects: Buffer, chance: random.Random
    ) -> tuple[Canvas, Buffer]:
        """The first crop that suits its sampler and keeps an object, or else the whole image."""
        for bounds, trials in chance.sample(self._samplers, len(self._samplers)):
            for _ in range(trials):
                scale = chance.uniform(*bounds[0]) + 1e-12
                least, most = bounds[1] * image.height / image.width
                aspect = math.sqrt(chance.uniform(max(least, scale**2), min(most, scale**-2)))
                width = max(1, int(min(1, scale * aspect) * image.width))
                height = max(1, int(min(1, scale / aspect) * image.height))
                top = chance.randint(0, image.height - height)
                left = chance.randint(0, image.width - width)
                box = np.array([left, top, left + width, top + height], float)
                box /= [image.width, image.height] * 2
                kept = self._kept(objects, box, bounds[2:])
                if len(kept) or not len(objects):
                    return image.cropped(top, left, height, width), boxes.seen_from(kept, box)
        return image, objects

    def _kept(self, objects: Buffer, box: Buffer, bounds: Buffer) -> Buffer:
        """The objects in a crop, if one of them meets the sampler's bounds."""
        corners, shared = objects[:, boxes.CORNERS], boxes.overlaps(objects, box)
        own, whole = np.maximum(boxes.areas(corners), 1e-12), boxes.areas(box)
        measures = np.clip([shared / (own + whole - shared), shared / whole, shared / own], 0, 1)
        if not ((bounds[:, :1] <= measures) & (measures <= bounds[:, 1:])).all(axis=0).any():
            return objects[:0]
        centres = (corners[:, :2] + corners[:, 2:]) / 2
        stays = ((box[:2] <= centres) & (centres < box[2:])).all(axis=1)
        if self.crop_emit_mode == "overlap":
            stays = measures[2] > self.emit_overlap_thresh
        return np.compress(stays, objects, axis=0)
