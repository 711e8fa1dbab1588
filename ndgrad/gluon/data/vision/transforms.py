"""Transforms of an image (height, width, channel), or of a batch of them.

Sizes are (width, height), and `interpolation` is as in `mx.image`. `mx.random.seed` seeds the
random ones.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.core.backend import HOST
from ndgrad.core.capture import replayed
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.gluon.block import Block
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.nn import Lambda, Sequential
from ndgrad.image import functions
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.image.resampling import INTERPOLATIONS, LINEAR

__all__ = [
    "Cast", "CenterCrop", "Compose", "CropResize", "Normalize", "RandomApply", "RandomBrightness",
    "RandomColorJitter", "RandomContrast", "RandomFlipLeftRight", "RandomFlipTopBottom",
    "RandomHue", "RandomLighting", "RandomResizedCrop", "RandomRotation", "RandomSaturation",
    "Resize", "Rotate", "ToTensor",
]  # fmt: skip

Size = int | Sequence[int]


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

    @replayed
    def forward(self, x: Any, *args: Any) -> Any:
        if HOST.generator.random() < self.p:
            return super().forward(x, *args)
        return (x, *args) if args else x


class Cast(HybridBlock):
    """Changes the dtype."""

    def __init__(self, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        cast: NDArray = F.cast(x, dtype=self._dtype)
        return cast


class _Operator(HybridBlock):
    """One of `nd.image`'s operators."""

    _operator: str
    _args: tuple[object, ...] = ()

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        y: NDArray = getattr(F.image, self._operator)(x, *self._args)
        return y


class ToTensor(_Operator):
    """From values up to 255 with channels last, to float32 up to 1 with channels first."""

    _operator = "to_tensor"


class Normalize(_Operator):
    """`(x - mean) / std`, with one number or one for each channel, after `ToTensor`."""

    _operator = "normalize"

    def __init__(self, mean: functions.PerChannel = 0.0, std: functions.PerChannel = 1.0) -> None:
        super().__init__()
        self._args = self._mean, self._std = _numbers(mean), _numbers(std)


def _numbers(given: functions.PerChannel) -> tuple[float, ...]:
    return tuple(np.ravel(given.asnumpy() if isinstance(given, NDArray) else given).tolist())


def _checked(block: Block, size: Size, interpolation: int) -> tuple[int, int]:
    """The size as a pair."""
    with naming(type(block).__name__):
        one_of(interpolation, INTERPOLATIONS, "interpolation")
        width, height = size if isinstance(size, Sequence) else (size, size)
        return as_int(width, "size", least=1), as_int(height, "size", least=1)


class Resize(_Operator):
    """To `size`. With `keep_ratio` and one number, that is the length of the shorter side."""

    _operator = "resize"

    def __init__(self, size: Size, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        pair = _checked(self, size, interpolation)
        self._args = pair if isinstance(size, Sequence) else size, keep_ratio, interpolation


class CropResize(_Operator):
    """The given rectangle, resized if `size` is given."""

    _operator = "crop"

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Size | None = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__()
        self._args = x, y, width, height
        self._interpolation = LINEAR if interpolation is None else interpolation
        self._size = None if size is None else _checked(self, size, self._interpolation)

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        part = super().hybrid_forward(F, x)
        if self._size is not None:
            part = F.image.resize(part, self._size, False, self._interpolation)
        return part


class CenterCrop(Block):
    """The middle of the image, at `size`. A smaller image is cropped to that shape and enlarged."""

    def __init__(self, size: Size, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = _checked(self, size, interpolation), interpolation

    def forward(self, x: NDArray) -> NDArray:
        return functions.center_crop(x, self._size, self._interpolation)[0]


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

    @replayed
    def forward(self, x: NDArray) -> NDArray:
        def randint(low: int, high: int) -> int:
            return int(HOST.generator.integers(low, high + 1))

        shape = self._size, self._scale, self._ratio, self._interpolation
        return functions.random_part(x, *shape, HOST.generator.uniform, randint)[0]


class Rotate(Block):
    """`mx.image.imrotate`, which takes float32 images with channels first, as from `ToTensor`."""

    def __init__(
        self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._args = rotation_degrees, zoom_in, zoom_out

    def forward(self, x: NDArray) -> NDArray:
        return functions.imrotate(x, *self._args)


class RandomRotation(Block):
    """With probability `rotate_with_proba`, `Rotate` of each image by an angle between two."""

    def __init__(
        self,
        angle_limits: tuple[float, float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        if angle_limits[0] >= angle_limits[1] or not 0 <= rotate_with_proba <= 1:
            raise InvalidValueError(
                f"RandomRotation: needs rising angle_limits and a probability, not {angle_limits} "
                f"and {rotate_with_proba}"
            )
        self._limits, self._zoom, self._chance = (
            angle_limits,
            (zoom_in, zoom_out),
            rotate_with_proba,
        )

    @replayed
    def forward(self, x: NDArray) -> NDArray:
        if HOST.generator.random() >= self._chance:
            return x
        angles = HOST.generator.uniform(*self._limits, len(x))
        return functions.imrotate(x, angles[0] if x.ndim == 3 else nd.array(angles), *self._zoom)


class RandomFlipLeftRight(_Operator):
    """Mirrors the image half of the time."""

    _operator = "random_flip_left_right"


class RandomFlipTopBottom(_Operator):
    """Turns the image upside down half of the time."""

    _operator = "random_flip_top_bottom"


class RandomColorJitter(_Operator):
    """Scales brightness, contrast and saturation by up to the given shares, in a random order.

    `hue` is the largest turn of the colour wheel, as a share of a full turn.
    """

    _operator = "random_color_jitter"

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        self._args = brightness, contrast, saturation, hue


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


class RandomLighting(_Operator):
    """Adds AlexNet's colour noise, of standard deviation `alpha`, to an RGB image."""

    _operator = "random_lighting"

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self._args = (alpha,)
