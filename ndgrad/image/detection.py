"""Steps that change an image and its boxes together.

A label is a NumPy array with a row for each object: its class; its left, top, right and bottom as
shares of the image; and any further numbers.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, UnsupportedError, warn
from ndgrad.image.augmenters import (
    Augmenter,
    Described,
    ForceResizeAug,
    ResizeAug,
    Statistic,
    colour_augmenters,
)
from ndgrad.image.functions import copyMakeBorder, fixed_crop
from ndgrad.io import boxes
from ndgrad.ndarray import NDArray

__all__ = [
    "CreateDetAugmenter", "CreateMultiRandCropAugmenter", "DetAugmenter", "DetBorrowAug",
    "DetHorizontalFlipAug", "DetRandomCropAug", "DetRandomPadAug", "DetRandomSelectAug",
]  # fmt: skip

Bounds = float | Sequence[float]
Labelled = tuple[NDArray, Buffer]


class DetAugmenter(Described):
    """The base class of the steps by which `ImageDetIter` changes an image and its boxes.

    A subclass defines `__call__`, which takes an image `(height, width, channels)` and its label,
    and gives new ones. The label is a NumPy matrix with a row for each object: its class; its left,
    top, right and bottom as fractions of the image; and any further numbers.

    Args:
        **kwargs: A subclass's own arguments, which `dumps` reports.
    """

    def __call__(self, src: NDArray, label: Buffer) -> Labelled:
        raise UnsupportedError(f"{type(self).__name__} has no __call__ method")


class DetBorrowAug(DetAugmenter):
    """Use an `Augmenter` for detection. The boxes stay as they are.

    Args:
        augmenter: One that moves no box, such as a change of size or colour.
    """

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise InvalidTypeError(f"DetBorrowAug: needs an Augmenter, not {augmenter!r}")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> list[object]:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: Buffer) -> Labelled:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Apply one of several augmenters, chosen at random for each image.

    Args:
        aug_list: The `DetAugmenter`s, or one.
        skip_prob: The probability of applying none.
    """

    def __init__(
        self, aug_list: DetAugmenter | Sequence[DetAugmenter], skip_prob: float = 0
    ) -> None:
        super().__init__()
        self.aug_list = list(aug_list) if isinstance(aug_list, Sequence) else [aug_list]
        if not all(isinstance(each, DetAugmenter) for each in self.aug_list):
            raise InvalidValueError("DetRandomSelectAug: needs DetAugmenters")
        self.skip_prob = skip_prob if self.aug_list else 1

    def dumps(self) -> list[object]:
        return [type(self).__name__.lower(), [each.dumps() for each in self.aug_list]]

    def __call__(self, src: NDArray, label: Buffer) -> Labelled:
        if random.random() < self.skip_prob:
            return src, label
        random.shuffle(self.aug_list)
        return self.aug_list[0](src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """At random, mirror an image and its boxes from left to right.

    Args:
        p: The probability of doing so.
    """

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray, label: Buffer) -> Labelled:
        if random.random() < self.p:
            return nd.image.flip_left_right(src), boxes.mirrored(label)
        return src, label


class _Reframing(DetAugmenter):
    """Tries frames of random shape and area, and takes the first that suits."""

    def __init__(
        self, aspects: Bounds, areas: Bounds, max_attempts: int, least: float, **more: object
    ) -> None:
        self.aspect_ratio_range, self.area_range = (
            tuple(each) if isinstance(each, Sequence) else (each, each) for each in (aspects, areas)
        )
        ranges = {"aspect_ratio_range": self.aspect_ratio_range, "area_range": self.area_range}
        super().__init__(**ranges, max_attempts=max_attempts, **more)
        (narrowest, widest), (smallest, largest) = ranges.values()
        self.max_attempts = max_attempts
        self.enabled = 0 < narrowest <= widest and smallest <= largest > least
        if not self.enabled:
            warn(f"{type(self).__name__}: no frame fits {ranges}, so it changes nothing")

    def __call__(self, src: NDArray, label: Buffer) -> Labelled:
        area = src.shape[0] * src.shape[1]
        for _ in range(self.max_attempts if self.enabled else 0):
            aspect = random.uniform(*self.aspect_ratio_range)
            low, high = (round(math.sqrt(share * area / aspect)) for share in self.area_range)
            if found := self._attempt(src, label, aspect, low, high):
                return found
        return src, label

    def _attempt(
        self, src: NDArray, label: Buffer, aspect: float, low: int, high: int
    ) -> Labelled | None:
        """One try, at this width over height and with a height from `low` to `high`."""
        raise NotImplementedError


class DetRandomCropAug(_Reframing):
    """Crop an image at random so that at least one object remains, and move the boxes with it.

    Args:
        min_object_covered: A crop must hold more than this fraction of each object that it touches.
        aspect_ratio_range: The least and the greatest width over height of the result.
        area_range: The least and the greatest area of the result, as a multiple of the image's.
        min_eject_coverage: An object is dropped unless more than this fraction of it is in the
            crop.
        max_attempts: How many draws to try before leaving the image as it is.
    """

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Bounds = (0.75, 1.33),
        area_range: Bounds = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        shares = {
            "min_object_covered": min_object_covered,
            "min_eject_coverage": min_eject_coverage,
        }
        super().__init__(aspect_ratio_range, area_range, max_attempts, 0, **shares)
        self.min_object_covered, self.min_eject_coverage = shares.values()

    def _attempt(
        self, src: NDArray, label: Buffer, aspect: float, low: int, high: int
    ) -> Labelled | None:
        height, width, _ = src.shape
        least, most = (share * height * width for share in self.area_range)
        high = min(high, height, math.ceil((width + 0.5) / aspect) - 1)
        h = random.randint(low, high) if low < high else high
        h += h * round(h * aspect) < least  # rounding may have left the range
        h -= h * round(h * aspect) > most
        w = round(h * aspect)
        if not max(least, 2) <= w * h <= most or w > width or h > height:
            return None
        y, x = random.randint(0, height - h), random.randint(0, width - w)
        box = x / width, y / height, (x + w) / width, (y + h) / height
        sizes = boxes.areas(label[:, boxes.CORNERS])
        shares = boxes.overlaps(label, box) / np.maximum(sizes, 1e-12)
        touched = shares[(sizes * width * height > 2) & (shares > 0)]
        kept = label[shares > self.min_eject_coverage]
        if not touched.size or touched.min() <= self.min_object_covered or not len(kept):
            return None
        return fixed_crop(src, x, y, w, h), boxes.seen_from(kept, box)


class DetRandomPadAug(_Reframing):
    """Put an image at a random place on a larger background, and move the boxes with it.

    Args:
        aspect_ratio_range: The least and the greatest width over height of the result.
        area_range: The least and the greatest area of the result, as a multiple of the image's.
        max_attempts: How many draws to try before leaving the image as it is.
        pad_val: The colour of the padding, as a number or one for each channel.
    """

    def __init__(
        self,
        aspect_ratio_range: Bounds = (0.75, 1.33),
        area_range: Bounds = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Bounds = (128, 128, 128),
    ) -> None:
        self.pad_val = tuple(pad_val) if isinstance(pad_val, Sequence) else (pad_val,) * 3
        super().__init__(aspect_ratio_range, area_range, max_attempts, 1, pad_val=self.pad_val)

    def _attempt(
        self, src: NDArray, label: Buffer, aspect: float, low: int, high: int
    ) -> Labelled | None:
        height, width, _ = src.shape
        if round(low * aspect) < width:
            low = math.ceil((width + 0.5) / aspect) - 1
        h = random.randint(max(low, height), high) if max(low, height) < high else high
        w = round(h * aspect)
        if min(h - height, w - width) < 2:
            return None
        y, x = random.randint(0, h - height), random.randint(0, w - width)
        padded = copyMakeBorder(src, y, h - height - y, x, w - width - x, values=self.pad_val)
        box = -x / width, -y / height, (w - x) / width, (h - y) / height
        return padded, boxes.seen_from(label, box)


def CreateMultiRandCropAugmenter(
    min_object_covered: float | list[float] = 0.1,
    aspect_ratio_range: Bounds | list[Bounds] = (0.75, 1.33),
    area_range: Bounds | list[Bounds] = (0.05, 1.0),
    min_eject_coverage: float | list[float] = 0.3,
    max_attempts: int | list[int] = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """An augmenter that applies one of several `DetRandomCropAug`s, chosen at random.

    Any argument but `skip_prob` may be a list, with a value for each of them. A range is then a
    tuple.

    Args:
        min_object_covered: A crop must hold more than this fraction of each object that it touches.
        aspect_ratio_range: The least and the greatest width over height of the result.
        area_range: The least and the greatest area of the result, as a multiple of the image's.
        min_eject_coverage: An object is dropped unless more than this fraction of it is in the
            crop.
        max_attempts: How many draws to try before leaving the image as it is.
        skip_prob: The probability of applying none.
    """
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    columns: list[list[Any]] = [each if isinstance(each, list) else [each] for each in given]
    count = max(map(len, columns))
    if {len(column) for column in columns} - {1, count}:
        raise InvalidValueError("CreateMultiRandCropAugmenter: the lists have different lengths")
    rows = ([column[i % len(column)] for column in columns] for i in range(count))
    return DetRandomSelectAug([DetRandomCropAug(*row) for row in rows], skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Statistic = None,
    std: Statistic = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: float | list[float] = 0.1,
    aspect_ratio_range: Bounds | list[Bounds] = (0.75, 1.33),
    area_range: Bounds | list[Bounds] = (0.05, 3.0),
    min_eject_coverage: float | list[float] = 0.3,
    max_attempts: int | list[int] = 50,
    pad_val: Bounds = (127, 127, 127),
) -> list[DetAugmenter]:
    """The usual list of augmenters for detection, which gives float32 with channels last.

    In order, they resize, crop, mirror, pad, stretch to `data_shape`, change the colours and
    normalize. The limits on crops may be lists, as for `CreateMultiRandCropAugmenter`.

    Args:
        data_shape: The `(channels, height, width)` of the images that the model takes.
        resize: If above 0, the length to which the shorter side is resized first.
        rand_crop: The probability of a random crop.
        rand_pad: The probability of random padding.
        rand_gray: The probability of making an image grey.
        rand_mirror: Whether to mirror half of the images from left to right.
        mean: What to subtract last: a number or one for each channel, True for ImageNet's, or None.
        std: What to divide by after that, given likewise.
        brightness: Pixels are multiplied by a factor within this much of 1.
        contrast: Distances from the image's mean grey are multiplied by a factor within this much
            of 1.
        saturation: Each pixel's distance from its own grey is multiplied by a factor within this
            much of 1.
        pca_noise: The standard deviation of the colour noise of `LightingAug`, along ImageNet's
            axes.
        hue: The largest turn of the colour wheel in either direction, as a fraction of half a turn.
        inter_method: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9
            (cubic to enlarge and area to shrink) or 10 (one at random).
        min_object_covered: A crop must hold more than this fraction of each object that it touches.
        aspect_ratio_range: The least and the greatest width over height, after cropping or padding.
        area_range: The least and the greatest area, as a multiple of the image's. Crops use the
            part up to 1, and padding the part from 1.
        min_eject_coverage: An object is dropped unless more than this fraction of it is in the
            crop.
        max_attempts: How many draws to try before leaving the image as it is.
        pad_val: The colour of the padding, as a number or one for each channel.
    """
    steps: list[DetAugmenter] = (
        [DetBorrowAug(ResizeAug(resize, inter_method))] if resize > 0 else []
    )
    if rand_crop > 0:
        frames = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage
        steps.append(CreateMultiRandCropAugmenter(*frames, max_attempts, 1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        aspects = np.array(aspect_ratio_range)
        shapes = aspects.min().item(), aspects.max().item()
        areas = 1.0, np.array(area_range).max().item()
        padding = DetRandomPadAug(shapes, areas, int(np.max(max_attempts)), pad_val)
        steps.append(DetRandomSelectAug([padding], 1 - rand_pad))
    stretch = ForceResizeAug((data_shape[2], data_shape[1]), inter_method)
    jitters = brightness, contrast, saturation
    colours = colour_augmenters(mean, std, jitters, hue, pca_noise, rand_gray)
    return [*steps, *map(DetBorrowAug, [stretch, *colours])]
