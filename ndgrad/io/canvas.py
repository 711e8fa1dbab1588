"""An image on the host whose resizing or warping waits, so that only what is kept is computed."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.operator.image import resampling
from ndgrad.recordio.codec import pillow

_MARGIN = 2  # the reach of a cubic
_WARPS = "NEAREST", "BILINEAR", "BICUBIC", "BILINEAR", "BICUBIC"  # the nearest to each of OpenCV's
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}  # in RGBA, the colours would be weighted by alpha


class Canvas(NamedTuple):
    height: int
    width: int
    render: Callable[[int, int, int, int], Buffer]  # a window, by its top, left, height and width

    @classmethod
    def of(cls, pixels: Buffer) -> Canvas:
        height, width, _ = pixels.shape
        return cls(height, width, lambda y, x, h, w: pixels[y : y + h, x : x + w])

    def pixels(self) -> Buffer:
        return self.render(0, 0, self.height, self.width)

    def cropped(self, top: int, left: int, height: int, width: int) -> Canvas:
        return Canvas.of(self.render(top, left, height, width))

    def _code(self, interp: int, height: int, width: int, chance: random.Random) -> int:
        if interp == resampling.RANDOM:
            return chance.randint(resampling.NEAREST, resampling.LANCZOS)
        return resampling.chosen_interpolation(interp, (self.height, self.width, height, width))

    def resized(self, height: int, width: int, interp: int, chance: random.Random) -> Canvas:
        if (height, width) == (self.height, self.width):
            return self
        code = self._code(interp, height, width, chance)
        rows, columns = resampling.taps((self.height, self.width), (height, width), code)

        def render(y: int, x: int, h: int, w: int) -> Buffer:
            return resampling.resample(np, self.pixels(), rows.window(y, h), columns.window(x, w))

        return Canvas(height, width, render)

    def framed(self, top: int, left: int, height: int, width: int, fill: int) -> Canvas:
        """At this position on a larger background."""
        pixels = self.pixels()
        frame = np.full((height, width, pixels.shape[2]), fill, np.uint8)
        frame[top : top + self.height, left : left + self.width] = pixels
        return Canvas.of(frame)

    def warped(
        self, matrix: Buffer, height: int, width: int, interp: int, fill: int, chance: random.Random
    ) -> Canvas:
        """Through a linear map of (x, y) that takes the middle to the middle of the new size."""
        inverse, library = np.linalg.inv(matrix), pillow()
        method = library.Resampling[_WARPS[self._code(interp, height, width, chance)]]
        # Pillow counts from a pixel's corner and OpenCV from its centre. Only OpenCV blends the
        # edge into the background, so the background is added first.
        middle = np.array([self.width, self.height]) / 2 + 0.5 + _MARGIN
        size = self.height + 2 * _MARGIN, self.width + 2 * _MARGIN
        source = self.framed(_MARGIN, _MARGIN, *size, fill).pixels()
        channels = source.shape[2]
        image = library.frombytes(_MODES[channels], size[::-1], source)

        def render(y: int, x: int, h: int, w: int) -> Buffer:
            shift = middle + inverse @ [x - width / 2 - 0.5, y - height / 2 - 0.5]
            mapping = library.Transform.AFFINE, np.column_stack([inverse, shift]).ravel().tolist()
            part = image.transform((w, h), *mapping, method, fillcolor=(fill,) * channels)
            return np.asarray(part).reshape(h, w, channels)

        return Canvas(height, width, render)
