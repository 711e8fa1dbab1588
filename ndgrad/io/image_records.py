"""Batches of augmented images from record files, for classification."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.backend import Buffer
from ndgrad.io.canvas import Canvas
from ndgrad.io.records import Place, RecordIter, Sample, lenient
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.image import adjustments
from ndgrad.operator.image.resampling import INTERPOLATIONS, shorter_side_at
from ndgrad.recordio.codec import MAX_PIXELS

_UNBOUNDED = 1e10
_CROP_ATTEMPTS = 10


@lenient
@dataclass(kw_only=True, eq=False, repr=False)
class ImageRecordIter(RecordIter):
    """Batches of augmented images and their labels from record files, decoded ahead by threads.

    The data have the shape `(batch_size, *data_shape)`. Each image is resized, warped, padded,
    cropped, recoloured, mirrored and normalized, in that order. By default only its middle is cut
    out, after enlarging an image that is too small. A number may be given as text, and an unknown
    option earns a warning. It needs Pillow.

    Args:
        label_width: How many labels each image has. With 1, a batch's labels are a vector.
        aug_seq: Must be "aug_default".
        resize: If it is positive, first resize the image so that its shorter side has this length.
        inter_method: The interpolation: 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 by
            whether the image grows or shrinks, or 10 at random.
        max_rotate_angle: Rotate by a random whole number of degrees, up to this in either
            direction.
        rotate: If it is positive, rotate by this many degrees instead.
        rotate_list: Rotate by one of these angles instead, as a list or as text such as "90,180".
        max_shear_ratio: Shear by a random ratio, up to this in either direction.
        min_random_scale: The least random factor on the image's size.
        max_random_scale: The greatest.
        min_aspect_ratio: The least random aspect ratio, of the warp or else of
            `random_resized_crop`.
        max_aspect_ratio: The greatest. Without `min_aspect_ratio`, it is how far the ratio may be
            from 1.
        min_img_size: The least length of a side after the warp.
        max_img_size: The greatest.
        pad: How many pixels to add on each side before cropping.
        fill_value: The value of those, and of the corners that a warp leaves empty.
        rand_crop: Crop at a random place, rather than in the middle.
        random_resized_crop: Crop a part of random area and aspect ratio, and resize it to
            `data_shape`. It cannot go with random scales or crop sizes.
        min_random_area: The least share of the image's area in that part.
        max_random_area: The greatest.
        min_crop_size: Crop a square with a random side of at least this, and resize it to
            `data_shape`.
        max_crop_size: The greatest side of that square.
        brightness: Multiply the brightness by a random factor within this of 1.
        contrast: The same for the contrast.
        saturation: The same for the saturation.
        random_h: Shift the hue at random by up to this, where 180 is a full turn.
        random_s: Shift the saturation at random by up to this, out of 255.
        random_l: The same for the lightness.
        pca_noise: The standard deviation of noise along the principal components of ImageNet's
            colours.
        mirror: Flip every image from left to right.
        rand_mirror: Flip half of them, at random.
        max_random_contrast: After subtracting the mean, multiply by a random factor within this of
            1.
        max_random_illumination: Then add a random number up to this size.
    """

    label_width: int = 1
    aug_seq: str = "aug_default"
    resize: int = -1
    inter_method: int = 1
    max_rotate_angle: int = 0
    rotate: int = -1
    rotate_list: str | Sequence[int] = ""
    max_shear_ratio: float = 0
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    min_img_size: float = 0
    max_img_size: float = _UNBOUNDED
    pad: int = 0
    fill_value: int = 255
    rand_crop: bool = False
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    min_crop_size: int = -1
    max_crop_size: int = -1
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0
    mirror: bool = False
    rand_mirror: bool = False
    max_random_contrast: float = 0
    max_random_illumination: float = 0

    def __post_init__(self) -> None:
        one_of(self.aug_seq, ("aug_default",), "aug_seq")
        one_of(self.inter_method, INTERPOLATIONS, "inter_method")
        angles = self.rotate_list
        if isinstance(angles, str):
            angles = [int(each) for each in angles.split(",") if each.strip()]
        self._angles = [as_int(each, "rotate_list") for each in angles]
        self._aspects = 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        if self.min_aspect_ratio is not None:
            self._aspects = self.min_aspect_ratio, self.max_aspect_ratio
        self._scales = self.min_random_scale, self.max_random_scale
        self._areas = self.min_random_area, self.max_random_area
        self._sizes = self.min_img_size, self.max_img_size
        self._sides = self.min_crop_size, self.max_crop_size
        if min(*self._aspects, *self._scales, *self._areas) <= 0:
            raise ValueError("the random aspect ratios, scales and areas must be positive")
        if self._sides != (-1, -1) and not 0 < self.min_crop_size <= self.max_crop_size:
            raise ValueError(f"needs 0 < min_crop_size <= max_crop_size, not {self._sides}")
        if self.random_resized_crop and (self._scales != (1, 1) or self._sides != (-1, -1)):
            raise ValueError("random_resized_crop replaces the random scales and crop sizes")
        self._warps = bool(
            self.max_rotate_angle > 0
            or self.rotate > 0
            or self._angles
            or self.max_shear_ratio > 0
            or self._scales != (1, 1)
            or (self._aspects != (1, 1) and not self.random_resized_crop)
            or self._sizes != (0, _UNBOUNDED)
        )
        super().__post_init__()

    def _label_width(self, places: list[Place]) -> int:
        return as_int(self.label_width, "label_width", least=1)

    def _augmented(self, pixels: Buffer, labels: Buffer, chance: random.Random) -> Sample:
        if len(labels) != self.label_width:
            raise ValueError(f"it has {len(labels)} labels, but label_width is {self.label_width}")
        image = Canvas.of(pixels)
        if self.resize > 0:
            size = shorter_side_at(self.resize, image.height, image.width)
            image = image.resized(*size, self.inter_method, chance)
        if self._warps:
            image = self._warped(image, chance)
        if self.pad > 0:
            size = image.height + 2 * self.pad, image.width + 2 * self.pad
            image = image.framed(self.pad, self.pad, *size, self.fill_value)
        return Sample(
            self._recoloured(self._cropped(image, chance).pixels(), chance),
            labels,
            mirror=bool(self.mirror or (self.rand_mirror and chance.random() < 0.5)),
            gain=1 + self.max_random_contrast * chance.uniform(-1, 1),
            bias=self.max_random_illumination * chance.uniform(-1, 1),
        )

    def _warped(self, image: Canvas, chance: random.Random) -> Canvas:
        degrees = chance.randint(-self.max_rotate_angle, self.max_rotate_angle)
        if self._angles or self.rotate > 0:
            degrees = chance.choice(self._angles or [self.rotate])
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        scale, shear = chance.uniform(*self._scales), self.max_shear_ratio * chance.uniform(-1, 1)
        aspect = 1 if self.random_resized_crop else chance.uniform(*self._aspects)
        across = 2 * scale / (1 + aspect)
        stretch = np.array([[across, shear * across * aspect], [0, across * aspect]])
        height, width = (
            max(1, int(np.clip(np.float32(scale) * np.float32(side), *self._sizes)))
            for side in (image.height, image.width)
        )
        if height * width > MAX_PIXELS:
            raise ValueError(f"it would be warped to {width}x{height}, over {MAX_PIXELS:,} pixels")
        matrix = stretch @ [[cos, sin], [-sin, cos]]
        return image.warped(matrix, height, width, self.inter_method, self.fill_value, chance)

    def _cropped(self, image: Canvas, chance: random.Random) -> Canvas:
        height, width = self.data_shape[1:]
        if part := self._random_part(image, chance):
            return part.resized(height, width, self.inter_method, chance)
        if image.height < height:
            wider = image.width * height // image.height
            image = image.resized(height, wider, self.inter_method, chance)
        if image.width < width:
            taller = image.height * width // image.width
            image = image.resized(taller, width, self.inter_method, chance)
        return _cut(image, height, width, chance if self.rand_crop else None)

    def _random_part(self, image: Canvas, chance: random.Random) -> Canvas | None:
        """A crop of random size, if one is asked for and is found."""
        if self._sides != (-1, -1):
            if self.max_crop_size > min(image.height, image.width):
                raise ValueError(f"{image.width}x{image.height} is smaller than max_crop_size")
            side = chance.randint(*self._sides)
            return _cut(image, side, side, chance if self.rand_crop else None)
        if not self.random_resized_crop or (*self._areas, *self._aspects) == (1, 1, 1, 1):
            return None
        for _ in range(_CROP_ATTEMPTS):
            area = image.height * image.width * chance.uniform(*self._areas)
            aspect = chance.uniform(*self._aspects) ** chance.choice((-1, 1))
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= image.height and 0 < width <= image.width:
                return _cut(image, height, width, chance)
        return None

    def _recoloured(self, pixels: Buffer, chance: random.Random) -> Buffer:
        reaches = {
            adjustments.brightness: self.brightness,
            adjustments.contrast: self.contrast,
            adjustments.saturation: self.saturation,
        }
        steps: list[adjustments.Step] = [
            (change, 1 + chance.uniform(-reach, reach))
            for change, reach in reaches.items()
            if reach
        ]
        shifts = self.random_h, self.random_l, self.random_s
        if not (steps or any(shifts) or self.pca_noise):
            return pixels
        chance.shuffle(steps)
        colours, alpha = pixels[..., :3], pixels[..., 3:]
        if any(shifts):
            # A sum of two draws, which makes the extremes rarer.
            drawn = [n * (chance.uniform(-1, 1) + 4 * chance.uniform(-1, 1)) / 5 for n in shifts]
            colours = adjustments.adjusted(np, colours, steps).values if steps else colours
            colours, steps = adjustments.shifted_hls(colours, *drawn), []
        if self.pca_noise:
            noise = np.array([chance.gauss(0, self.pca_noise) for _ in range(3)])
            steps.append((adjustments.lighting, noise))
        colours = adjustments.adjusted(np, colours, steps).values if steps else colours
        return np.dstack([colours, alpha]) if alpha.size else colours


def _cut(image: Canvas, height: int, width: int, chance: random.Random | None) -> Canvas:
    """At a random place, or else in the middle."""
    spare = image.height - height, image.width - width
    top, left = (room // 2 if chance is None else chance.randint(0, room) for room in spare)
    return image.cropped(top, left, height, width)


@lenient
@dataclass(kw_only=True, eq=False, repr=False)
class ImageRecordUInt8Iter(ImageRecordIter):
    """An `ImageRecordIter` that gives the pixels as bytes, without normalizing them."""

    dtype: DTypeLike | None = "uint8"


@lenient
@dataclass(kw_only=True, eq=False, repr=False)
class ImageRecordInt8Iter(ImageRecordIter):
    """An `ImageRecordIter` that gives int8: the pixels less the rounded means, clipped to fit."""

    dtype: DTypeLike | None = "int8"


ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter
