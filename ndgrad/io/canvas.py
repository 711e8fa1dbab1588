"""An image on the host whose resizing is put off, so that only what a crop keeps is computed."""

from __future__ import annotations

import random
from typing import NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.operator.image import resampling
from ndgrad.recordio.codec import pillow

_MARGIN = 2  # the reach of a cubic
_WARPS = "NEAREST", "BILINEAR", "BICUBIC", "BILINEAR", "BICUBIC"  # the nearest to each of OpenCV's


class Canvas(NamedTuple):
    """The region of `source` from `corner`, of size `extent`, to be seen at `height` by `width`."""

    source: Buffer
    corner: tuple[int, int]
    extent: tuple[int, int]
    height: int
    width: int
    interp: int = resampling.LINEAR

    @classmethod
    def of(cls, pixels: Buffer) -> Canvas:
        height, width, _ = pixels.shape
        return cls(pixels, (0, 0), (height, width), height, width)

    def resized(self, height: int, width: int, interp: int, chance: random.Random) -> Canvas:
        if (height, width) == (self.height, self.width):
            return self
        base = self if self.extent == (self.height, self.width) else Canvas.of(self.pixels())
        return base._replace(height=height, width=width, interp=_drawn(interp, chance))

    def cropped(self, top: int, left: int, height: int, width: int) -> Canvas:
        row, column = self.corner
        if self.extent == (self.height, self.width):
            return Canvas(self.source, (row + top, column + left), (height, width), height, width)
        rows, columns = resampling.taps(self.extent, (self.height, self.width), self.interp)
        parts = rows.window(top, height, row), columns.window(left, width, column)
        return Canvas.of(resampling.resample(np, self.source, *parts))

    def pixels(self) -> Buffer:
        done = self.cropped(0, 0, self.height, self.width)
        top, left = done.corner
        return done.source[top : top + self.height, left : left + self.width]

    def framed(self, top: int, left: int, height: int, width: int, fill: int) -> Canvas:
        """At this position on a larger background."""
        frame = np.full((height, width, self.source.shape[2]), fill, np.uint8)
        frame[top : top + self.height, left : left + self.width] = self.pixels()
        return Canvas.of(frame)

    def warped(
        self, matrix: Buffer, height: int, width: int, interp: int, fill: int, chance: random.Random
    ) -> Canvas:
        """Through a linear map of (x, y) that takes the middle to the middle of the new size."""
        inverse, library = np.linalg.inv(matrix), pillow()
        # Pillow counts from a pixel's corner and OpenCV from its centre. Only OpenCV blends the
        # edge into the background, so the background is added first.
        middle = np.array([self.width, self.height]) / 2 + 0.5 + _MARGIN
        shift = middle - inverse @ (np.array([width, height]) / 2 + 0.5)
        size = self.height + 2 * _MARGIN, self.width + 2 * _MARGIN
        source = self.framed(_MARGIN, _MARGIN, *size, fill).source
        sizes = self.height, self.width, height, width
        method = _WARPS[resampling.chosen_interpolation(_drawn(interp, chance), sizes)]
        channels = source.shape[2]
        mode = {1: "L", 3: "RGB", 4: "CMYK"}[channels]  # in RGBA, the colours would be weighted
        image = library.frombytes(mode, size[::-1], source).transform(
            (width, height),
            library.Transform.AFFINE,
            np.column_stack([inverse, shift]).ravel().tolist(),
            library.Resampling[method],
            fillcolor=(fill,) * channels,
        )
        return Canvas.of(np.asarray(image).reshape(height, width, channels))


def _drawn(interp: int, chance: random.Random) -> int:
    return chance.randint(0, resampling.LANCZOS) if interp == resampling.RANDOM else interp
