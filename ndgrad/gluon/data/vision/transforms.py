"""Transforms of an image (height, width, channel), or of a batch of them.

Sizes are (width, height). `mx.random.seed` seeds the random ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.core.backend import HOST, Buffer
from ndgrad.core.errors import InvalidValueError
from ndgrad.gluon.block import Block
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.nn import Lambda, Sequential
from ndgrad.ndarray import NDArray

__all__ = [
    "Cast", "CenterCrop", "Compose", "CropResize", "Normalize", "RandomApply", "RandomBrightness",
    "RandomColorJitter", "RandomContrast", "RandomFlipLeftRight", "RandomFlipTopBottom",
    "RandomHue", "RandomLighting", "RandomResizedCrop", "RandomSaturation", "Resize", "ToTensor",
]  # fmt: skip

Size = int | Sequence[int]

# The standard transform from RGB to luma and two chroma axes (NTSC's YIQ).
_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
# The principal components of ImageNet's colours, as columns, each times its eigenvalue.
_COLOUR_AXES = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
) * [55.46, 4.794, 1.148]


class Compose(Sequential):
    """Transforms, or plain functions, one after another."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        super().__init__()
        self.add(*(each if isinstance(each, Block) else Lambda(each) for each in transforms))


class RandomApply(Compose):
    """Applies a transform, or a list of them, with probability `p`."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__([transforms] if callable(transforms) else transforms)
        self.p = p

    def forward(self, x: Any, *args: Any) -> Any:
        if HOST.generator.random() < self.p:
            return super().forward(x, *args)
        return (x, *args) if args else x


class _Transform(HybridBlock):
    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        if x.ndim not in (3, 4):
            raise InvalidValueError(
                f"{type(self).__name__}: shape {x.shape} is no image, nor a batch"
            )
        return self._apply(x)

    def _apply(self, x: NDArray) -> NDArray:
        raise NotImplementedError


class Cast(HybridBlock):
    """Changes the dtype."""

    def __init__(self, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        return x.astype(self._dtype)


class ToTensor(_Transform):
    """From values up to 255 with channels last, to float32 up to 1 with channels first."""

    def _apply(self, x: NDArray) -> NDArray:
        return nd.moveaxis(x, -1, -3).astype("float32") / 255


class Normalize(_Transform):
    """`(x - mean) / std`, with one number or one for each channel, after `ToTensor`."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__()
        self._mean, self._std = (np.reshape(values, (-1, 1, 1)) for values in (mean, std))

    def _apply(self, x: NDArray) -> NDArray:
        if {len(self._mean), len(self._std)} - {1, x.shape[-3]} or np.dtype(x.dtype).kind != "f":
            raise InvalidValueError(
                f"Normalize: needs floats with {max(len(self._mean), len(self._std))} channels "
                f"first, as from ToTensor, not {np.dtype(x.dtype)} {x.shape}"
            )
        return (x - nd.array(self._mean, x.ctx, x.dtype)) / nd.array(self._std, x.ctx, x.dtype)


def _pair(size: Size) -> tuple[int, int]:
    return (size[0], size[1]) if isinstance(size, Sequence) else (size, size)


def _like(values: NDArray, x: NDArray) -> NDArray:
    """Computed values in the dtype of `x`; bytes are rounded and saturate."""
    return (values.round().clip(0, 255) if x.dtype == np.uint8 else values).astype(x.dtype)


def _floats(x: NDArray) -> NDArray:
    return x.astype("float64" if x.dtype == np.float64 else "float32", copy=False)


def _resampling(old: int, new: int, interpolation: int) -> Any:
    """The (new, old) matrix that resamples one axis, by OpenCV's codes and conventions."""
    cells, step = np.arange(old), old / new
    starts = np.arange(new)[:, None] * step
    if interpolation == 0:
        return cells == np.floor(starts)
    if interpolation == 3:
        return (np.minimum(cells + 1, starts + step) - np.maximum(cells, starts)).clip(0) / step
    centres = starts + step / 2 - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    distance = np.abs(taps - centres)
    if interpolation == 1:
        weights = (1 - distance).clip(0)
    else:  # Keys's cubic, with a = -0.75
        near = (1.25 * distance - 2.25) * distance**2 + 1
        weights = np.where(distance < 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2)
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix


class _Resizing(_Transform):
    def __init__(self, size: Size | None, interpolation: int | None) -> None:
        super().__init__()
        self._size, self._interpolation = size, 1 if interpolation is None else interpolation
        if self._interpolation not in range(4) or (size is not None and min(_pair(size)) < 1):
            raise InvalidValueError(
                f"{type(self).__name__}: needs a positive size, and interpolation 0 (nearest), "
                f"1 (linear), 2 (cubic) or 3 (area), not {size} and {interpolation}"
            )

    def _resized(self, x: NDArray, size: Size | None) -> NDArray:
        if size is None or _pair(size)[::-1] == x.shape[-3:-1]:
            return x
        planes = nd.moveaxis(_floats(x), -1, -3)
        rows, columns = (
            nd.array(_resampling(old, new, self._interpolation), x.ctx, planes.dtype)
            for old, new in zip(x.shape[-3:-1], _pair(size)[::-1], strict=True)
        )
        return _like(nd.moveaxis(rows @ planes @ columns.T, -3, -1), x)

    def _cropped(self, x: NDArray, left: int, top: int, width: int, height: int) -> NDArray:
        if min(left, top, x.shape[-2] - left - width, x.shape[-3] - top - height) < 0:
            raise InvalidValueError(
                f"{type(self).__name__}: {width}x{height} at ({left}, {top}) is outside {x.shape}"
            )
        return self._resized(x[..., top : top + height, left : left + width, :], self._size)

    def _centre(self, x: NDArray, aspect: tuple[int, int]) -> NDArray:
        height, width = x.shape[-3:-1]
        fit = min(1, width / aspect[0], height / aspect[1])
        across, down = (max(1, int(side * fit + 1e-9)) for side in aspect)
        return self._cropped(x, (width - across) // 2, (height - down) // 2, across, down)


class Resize(_Resizing):
    """To `size`. With `keep_ratio` and one number, that is the length of the shorter side."""

    def __init__(self, size: Size, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__(size, interpolation)
        self._keep_ratio = keep_ratio

    def _apply(self, x: NDArray) -> NDArray:
        if self._keep_ratio and isinstance(self._size, int):
            sides = x.shape[-2], x.shape[-3]
            return self._resized(x, [side * self._size // min(sides) for side in sides])
        return self._resized(x, self._size)


class CenterCrop(_Resizing):
    """The middle of the image, at `size`. A smaller image is cropped to that shape and enlarged."""

    def __init__(self, size: Size, interpolation: int = 1) -> None:
        super().__init__(size, interpolation)
        self._aspect = _pair(size)

    def _apply(self, x: NDArray) -> NDArray:
        return self._centre(x, self._aspect)


class CropResize(_Resizing):
    """The given rectangle, resized if `size` is given."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Size | None = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__(size, interpolation)
        self._rectangle = x, y, width, height

    def _apply(self, x: NDArray) -> NDArray:
        return self._cropped(x, *self._rectangle)


class RandomResizedCrop(CenterCrop):
    """A random rectangle at `size`: `scale` bounds its share of the area, `ratio` its aspect."""

    def __init__(
        self,
        size: Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__(size, interpolation)
        self._scale, self._ratio = scale, ratio

    def _apply(self, x: NDArray) -> NDArray:
        rng, (height, width) = HOST.generator, x.shape[-3:-1]
        for _ in range(10):
            area, aspect = (
                height * width * rng.uniform(*self._scale),
                np.exp(rng.uniform(*np.log(self._ratio))),
            )
            across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < across <= width and 0 < down <= height:
                left, top = rng.integers([width - across + 1, height - down + 1]).tolist()
                return self._cropped(x, left, top, across, down)
        return super()._apply(x)


class RandomFlipLeftRight(_Transform):
    """Mirrors the image half of the time."""

    _axis = -2

    def _apply(self, x: NDArray) -> NDArray:
        return nd.flip(x, self._axis) if HOST.generator.random() < 0.5 else x


class RandomFlipTopBottom(RandomFlipLeftRight):
    """Turns the image upside down half of the time."""

    _axis = -3


def _mixed(x: NDArray, matrix: Buffer) -> NDArray:
    """Each pixel's colour times a matrix. Grey images have no colour to change."""
    return x if x.shape[-1] == 1 else x @ nd.array(np.transpose(matrix), x.ctx, x.dtype)


def _brightness(x: NDArray, change: float) -> NDArray:
    return x * (1 + change)


def _contrast(x: NDArray, change: float) -> NDArray:
    return x * (1 + change) - change * _mixed(x, _YIQ[:1]).mean(axis=(-3, -2), keepdims=True)


def _saturation(x: NDArray, change: float) -> NDArray:
    return x * (1 + change) - change * _mixed(x, _YIQ[:1])


def _hue(x: NDArray, change: float) -> NDArray:
    cos, sin = math.cos(2 * math.pi * change), math.sin(2 * math.pi * change)
    return _mixed(x, np.linalg.solve(_YIQ, [[1, 0, 0], [0, cos, sin], [0, -sin, cos]] @ _YIQ))


class RandomColorJitter(_Transform):
    """Scales brightness, contrast and saturation by up to the given shares, in a random order.

    `hue` is the largest turn of the colour wheel, as a share of a full turn.
    """

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        reaches = {_brightness: brightness, _contrast: contrast, _saturation: saturation, _hue: hue}
        self._changes = [(change, reach) for change, reach in reaches.items() if reach]

    def _apply(self, x: NDArray) -> NDArray:
        values = _floats(x)
        for position in HOST.generator.permutation(len(self._changes)):
            change, reach = self._changes[position]
            values = change(values, HOST.generator.uniform(max(-1, -reach), reach))
        return _like(values, x)


class RandomBrightness(RandomColorJitter):
    """`RandomColorJitter` of the brightness alone."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)


class RandomContrast(RandomColorJitter):
    """`RandomColorJitter` of the contrast alone."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)


class RandomSaturation(RandomColorJitter):
    """`RandomColorJitter` of the saturation alone."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)


class RandomHue(RandomColorJitter):
    """`RandomColorJitter` of the hue alone."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)


class RandomLighting(_Transform):
    """Adds AlexNet's colour noise, of standard deviation `alpha`, to an RGB image."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self._alpha = alpha

    def _apply(self, x: NDArray) -> NDArray:
        values, shift = _floats(x), _COLOUR_AXES @ HOST.generator.normal(0, self._alpha, 3)
        return x if x.shape[-1] == 1 else _like(values + nd.array(shift, x.ctx, values.dtype), x)
