"""Steps that change an image at random. As in MXNet, they draw from Python's `random`."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.errors import InvalidValueError, UnsupportedError
from ndgrad.image import functions
from ndgrad.image.functions import PerChannel, Size
from ndgrad.ndarray import NDArray
from ndgrad.operator.image.adjustments import COLOUR_AXES, COLOUR_SPREADS

__all__ = [
    "Augmenter", "BrightnessJitterAug", "CastAug", "CenterCropAug", "ColorJitterAug",
    "ColorNormalizeAug", "ContrastJitterAug", "CreateAugmenter", "ForceResizeAug",
    "HorizontalFlipAug", "HueJitterAug", "LightingAug", "RandomCropAug", "RandomGrayAug",
    "RandomOrderAug", "RandomSizedCropAug", "ResizeAug", "SaturationJitterAug", "SequentialAug",
]  # fmt: skip

Statistic = PerChannel | Literal[True] | None

# Between RGB and NTSC's luma and two chroma axes, each to three places.
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])
_GREY = np.array([[0.21, 0.72, 0.07]] * 3)
_IMAGENET_MEAN, _IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)


class Described:
    """Keeps its constructor's arguments, for `dumps`."""

    def __init__(self, **kwargs: object) -> None:
        self._kwargs = kwargs

    def dumps(self) -> str | list[object]:
        """Its name and arguments as JSON; or, if it holds others, its name and their `dumps`."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_as_list)


def _as_list(array: NDArray | Buffer) -> object:
    return (array.asnumpy() if isinstance(array, NDArray) else array).tolist()


class Augmenter(Described):
    """The base class of the steps by which `ImageIter` changes an image.

    A subclass defines `__call__`, which takes an image `(height, width, channels)` and gives a new
    one. The random ones draw from Python's `random`.

    Args:
        **kwargs: A subclass's own arguments, which `dumps` reports.
    """

    def __call__(self, src: NDArray) -> NDArray:
        raise UnsupportedError(f"{type(self).__name__} has no __call__ method")


class SequentialAug(Augmenter):
    """Apply augmenters one after another.

    Args:
        ts: The augmenters.
    """

    def __init__(self, ts: Sequence[Augmenter]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> list[object]:
        return [type(self).__name__.lower(), [each.dumps() for each in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        for each in self.ts:
            src = each(src)
        return src


class RandomOrderAug(SequentialAug):
    """Apply augmenters one after another, in a new random order for each image.

    Args:
        ts: The augmenters.
    """

    def __call__(self, src: NDArray) -> NDArray:
        random.shuffle(self.ts)
        return super().__call__(src)


class ResizeAug(Augmenter):
    """Resize an image so that its shorter side has a given length. It keeps its proportions.

    Args:
        size: That length, in pixels.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).
    """

    def __init__(self, size: int, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size, self.interp = size, interp

    def __call__(self, src: NDArray) -> NDArray:
        return functions.resize_short(src, self.size, self.interp)


class _ToSize(Augmenter):
    def __init__(self, size: Size, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size, self.interp = size, interp


class ForceResizeAug(_ToSize):
    """Resize an image, whatever that does to its proportions.

    Args:
        size: The `(width, height)` of the result.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).
    """

    def __call__(self, src: NDArray) -> NDArray:
        return functions.imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_ToSize):
    """Cut a part from an image at a random place. An image that is too small is enlarged.

    Args:
        size: The `(width, height)` of the result.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).
    """

    def __call__(self, src: NDArray) -> NDArray:
        return functions.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_ToSize):
    """Cut the middle from an image. An image that is too small is enlarged.

    Args:
        size: The `(width, height)` of the result.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).
    """

    def __call__(self, src: NDArray) -> NDArray:
        return functions.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """Cut a rectangle of random area and proportions from an image, and resize it.

    Args:
        size: The `(width, height)` of the result.
        area: The least and the greatest fraction of the image's area; or the least, up to all of
            it.
        ratio: The least and the greatest width over height.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).
        min_area: An older name for `area`, which it overrides.
    """

    def __init__(
        self,
        size: Size,
        area: float | Sequence[float],
        ratio: Sequence[float],
        interp: int = 2,
        *,
        min_area: float | None = None,
    ) -> None:
        area = area if min_area is None else min_area
        super().__init__(size=size, area=area, ratio=ratio, interp=interp)
        self.size, self.area, self.ratio, self.interp = size, area, ratio, interp

    def __call__(self, src: NDArray) -> NDArray:
        return functions.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


class BrightnessJitterAug(Augmenter):
    """Change an image's brightness at random.

    Args:
        brightness: Pixels are multiplied by a factor within this much of 1.
    """

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)
        self.brightness = brightness

    def __call__(self, src: NDArray) -> NDArray:
        factor = 1 + random.uniform(-self.brightness, self.brightness)
        return nd.image.random_brightness(src, factor, factor)


class ContrastJitterAug(Augmenter):
    """Change an image's contrast at random.

    Args:
        contrast: Distances from the image's mean grey are multiplied by a factor within this much
            of 1.
    """

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)
        self.contrast = contrast

    def __call__(self, src: NDArray) -> NDArray:
        factor = 1 + random.uniform(-self.contrast, self.contrast)
        return nd.image.random_contrast(src, factor, factor)


class SaturationJitterAug(Augmenter):
    """Change an image's saturation at random.

    Args:
        saturation: Each pixel's distance from its own grey is multiplied by a factor within this
            much of 1.
    """

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)
        self.saturation = saturation

    def __call__(self, src: NDArray) -> NDArray:
        factor = 1 + random.uniform(-self.saturation, self.saturation)
        return nd.image.random_saturation(src, factor, factor)


class ColorJitterAug(RandomOrderAug):
    """Change an image's brightness, contrast and saturation at random, in a random order.

    Args:
        brightness: Pixels are multiplied by a factor within this much of 1.
        contrast: Distances from the image's mean grey are multiplied by a factor within this much
            of 1.
        saturation: Each pixel's distance from its own grey is multiplied by a factor within this
            much of 1.
    """

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds = BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug
        reaches = zip(kinds, (brightness, contrast, saturation), strict=True)
        super().__init__([kind(reach) for kind, reach in reaches if reach > 0])


def _mixed(src: NDArray, matrix: Buffer) -> NDArray:
    """Each pixel's colour times a matrix. A grey image has none to change."""
    if src.shape[-1] == 1:
        return src
    floats = functions.color_normalize(src, None)
    return nd.dot(floats, nd.array(matrix.T, src.ctx, floats.dtype))


class HueJitterAug(Augmenter):
    """Turn an RGB image's colours about the axis of grey, at random. The result is floats.

    Args:
        hue: The largest turn of the colour wheel in either direction, as a fraction of half a turn.
    """

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)
        self.hue = hue

    def __call__(self, src: NDArray) -> NDArray:
        angle = random.uniform(-self.hue, self.hue) * math.pi
        cos, sin = math.cos(angle), math.sin(angle)
        return _mixed(src, _FROM_YIQ @ [[1, 0, 0], [0, cos, -sin], [0, sin, cos]] @ _TO_YIQ)


class LightingAug(Augmenter):
    """Add one random colour to all of an RGB image: `eigvec @ (alpha * eigval)`.

    Args:
        alphastd: The standard deviation of the three normal values `alpha`, which `numpy.random`
            draws.
        eigval: The three eigenvalues of the covariance of the pictures' colours.
        eigvec: Its eigenvectors, as the columns of a NumPy matrix.
    """

    def __init__(self, alphastd: float, eigval: Buffer, eigvec: Buffer) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)
        self.alphastd, self.eigval, self.eigvec = alphastd, eigval, eigvec

    def __call__(self, src: NDArray) -> NDArray:
        shift = np.dot(self.eigvec * np.random.normal(0, self.alphastd, 3), self.eigval)
        return src if src.shape[-1] == 1 else functions.color_normalize(src, -shift)


class ColorNormalizeAug(Augmenter):
    """Compute `(image - mean) / std`. An image of integers gives float32.

    Args:
        mean: A number or one for each channel, to subtract; or None.
        std: A number or one for each channel, to divide by; or None.
    """

    def __init__(self, mean: PerChannel | None, std: PerChannel | None) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = mean, std

    def __call__(self, src: NDArray) -> NDArray:
        return functions.color_normalize(src, self.mean, self.std)


class RandomGrayAug(Augmenter):
    """At random, set all three channels to `0.21 * red + 0.72 * green + 0.07 * blue`.

    Args:
        p: The probability of doing so.
    """

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray) -> NDArray:
        return _mixed(src, _GREY) if random.random() < self.p else src


class HorizontalFlipAug(Augmenter):
    """At random, mirror an image from left to right.

    Args:
        p: The probability of doing so.
    """

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray) -> NDArray:
        return nd.image.flip_left_right(src) if random.random() < self.p else src


class CastAug(Augmenter):
    """Convert an image to another dtype, without scaling its values.

    Args:
        typ: The dtype of the result.
    """

    def __init__(self, typ: str = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype(self.typ)


def statistics(mean: Statistic, std: Statistic) -> tuple[PerChannel | None, PerChannel | None]:
    return _IMAGENET_MEAN if mean is True else mean, _IMAGENET_STD if std is True else std


def colour_augmenters(
    mean: Statistic,
    std: Statistic,
    jitters: tuple[float, float, float],
    hue: float,
    pca_noise: float,
    rand_gray: float,
) -> list[Augmenter]:
    """The cast to float32, and what follows it."""
    steps: list[Augmenter] = [CastAug()]
    if any(jitters):
        steps.append(ColorJitterAug(*jitters))
    if hue:
        steps.append(HueJitterAug(hue))
    if pca_noise > 0:
        steps.append(LightingAug(pca_noise, COLOUR_SPREADS, COLOUR_AXES))
    if rand_gray > 0:
        steps.append(RandomGrayAug(rand_gray))
    if mean is not None or std is not None:
        steps.append(ColorNormalizeAug(*statistics(mean, std)))
    return steps


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Statistic = None,
    std: Statistic = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual list of augmenters for classification, which gives float32 with channels last.

    In order, they resize, crop, mirror, change the colours and normalize.

    Args:
        data_shape: The `(channels, height, width)` of the images that the model takes.
        resize: If above 0, the length to which the shorter side is resized first.
        rand_crop: Whether to crop at a random place, and not in the middle.
        rand_resize: Whether that crop also has a random area, from 8%, and proportions from 3:4 to
            4:3. It needs `rand_crop`.
        rand_mirror: Whether to mirror half of the images from left to right.
        mean: What to subtract last: a number or one for each channel, True for ImageNet's, or None.
        std: What to divide by after that, given likewise.
        brightness: Pixels are multiplied by a factor within this much of 1.
        contrast: Distances from the image's mean grey are multiplied by a factor within this much
            of 1.
        saturation: Each pixel's distance from its own grey is multiplied by a factor within this
            much of 1.
        hue: The largest turn of the colour wheel in either direction, as a fraction of half a turn.
        pca_noise: The standard deviation of the colour noise of `LightingAug`, along ImageNet's
            axes.
        rand_gray: The probability of making an image grey.
        inter_method: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9
            (cubic to enlarge and area to shrink) or 10 (one at random).
    """
    if rand_resize and not rand_crop:
        raise InvalidValueError("CreateAugmenter: rand_resize needs rand_crop")
    size = data_shape[2], data_shape[1]
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    jitters = brightness, contrast, saturation
    return steps + colour_augmenters(mean, std, jitters, hue, pca_noise, rand_gray)
