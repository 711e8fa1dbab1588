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
    """Apply transforms one after another.

    Args:
        transforms: Blocks or plain functions, each of which takes the result of the one before.

    Examples:
        >>> transforms = mx.gluon.data.vision.transforms
        >>> prepare = transforms.Compose([transforms.Resize((8, 4)), transforms.ToTensor()])
        >>> prepare(mx.nd.zeros((20, 30, 3), dtype="uint8")).shape
        (3, 4, 8)
    """

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        super().__init__()
        self.add(*(each if isinstance(each, Block) else Lambda(each) for each in transforms))


class RandomApply(Compose):
    """Apply a transform at random, and otherwise leave the image as it is.

    Args:
        transforms: A transform, or a list of them to apply in turn.
        p: The probability of applying it.
    """

    def __init__(
        self, transforms: Callable[..., Any] | Sequence[Callable[..., Any]], p: float = 0.5
    ) -> None:
        super().__init__([transforms] if callable(transforms) else transforms)
        self.p = p

    @replayed
    def forward(self, x: Any, *args: Any) -> Any:
        """Transform the input, or return it as it is.

        Args:
            x: What the first transform takes.
            *args: Its further inputs.
        """
        if HOST.generator.random() < self.p:
            return super().forward(x, *args)
        return (x, *args) if args else x


class Cast(HybridBlock):
    """Convert an array to another dtype, without scaling its values.

    Args:
        dtype: The dtype of the result.
    """

    def __init__(self, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Convert the array.

        Args:
            F: `mx.nd`, or `mx.sym` while the block is exported.
            x: An array of any shape.
        """
        cast: NDArray = F.cast(x, dtype=self._dtype)
        return cast


class _Operator(HybridBlock):
    """One of `nd.image`'s operators."""

    _operator: str
    _args: tuple[object, ...] = ()

    def hybrid_forward(self, F: ModuleType, x: NDArray) -> NDArray:
        """Transform the image.

        Args:
            F: `mx.nd`, or `mx.sym` while the block is exported.
            x: An image, or a batch of them, laid out as the class says.
        """
        y: NDArray = getattr(F.image, self._operator)(x, *self._args)
        return y


class ToTensor(_Operator):
    """Turn an image `(height, width, channels)` into float32 `(channels, height, width)`.

    Values are divided by 255. A batch, with one more axis in front, is taken too.

    Args:
        prefix: The start of the block's name; by default one is made up.
        params: A `ParameterDict` to share, as for any block. It has no parameters of its own.
    """

    _operator = "to_tensor"


class Normalize(_Operator):
    """Compute `(x - mean) / std` for each channel of `(channels, height, width)`, or of a batch.

    Args:
        mean: A number, or one for each channel.
        std: A number, or one for each channel.
    """

    _operator = "normalize"

    def __init__(self, mean: functions.PerChannel = 0.0, std: functions.PerChannel = 1.0) -> None:
        super().__init__()
        self._args = self._mean, self._std = _numbers(mean), _numbers(std)


def _numbers(given: functions.PerChannel) -> tuple[float, ...]:
    return tuple(np.ravel(np.asarray(given)).tolist())


def _checked(block: Block, size: Size, interpolation: int) -> tuple[int, int]:
    """The size as a pair."""
    with naming(type(block).__name__):
        one_of(interpolation, INTERPOLATIONS, "interpolation")
        width, height = size if isinstance(size, Sequence) else (size, size)
        return as_int(width, "size", least=1), as_int(height, "size", least=1)


class Resize(_Operator):
    """Resize an image `(height, width, channels)`, or a batch of them.

    Args:
        size: The result's `(width, height)`, or one number for a square.
        keep_ratio: If `size` is one number, make it the shorter side's length and keep the
            proportions.
        interpolation: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos),
            9 (cubic to enlarge and area to shrink) or 10 (one at random).
    """

    _operator = "resize"

    def __init__(self, size: Size, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        pair = _checked(self, size, interpolation)
        self._args = pair if isinstance(size, Sequence) else size, keep_ratio, interpolation


class CropResize(_Operator):
    """Cut a rectangle from an image `(height, width, channels)` or a batch, and resize it.

    Args:
        x: The rectangle's left edge, in pixels.
        y: Its top edge.
        width: Its width.
        height: Its height.
        size: The result's `(width, height)`, or one number for a square. None keeps the
            rectangle's.
        interpolation: How to resize: 0 (nearest), 1 (linear, the default), 2 (cubic), 3 (area) or 4
            (Lanczos).
    """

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
        """Crop the image, and resize it.

        Args:
            F: `mx.nd`, or `mx.sym` while the block is exported.
            x: An image, or a batch of them, laid out as the class says.
        """
        part = super().hybrid_forward(F, x)
        if self._size is not None:
            part = F.image.resize(part, self._size, False, self._interpolation)
        return part


class CenterCrop(Block):
    """Cut the middle from an image `(height, width, channels)`.

    From an image that is too small, the largest part with the proportions of `size` is enlarged.

    Args:
        size: The result's `(width, height)`, or one number for a square.
        interpolation: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos),
            9 (cubic to enlarge and area to shrink) or 10 (one at random).
    """

    def __init__(self, size: Size, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = _checked(self, size, interpolation), interpolation

    def forward(self, x: NDArray) -> NDArray:
        """Crop the image.

        Args:
            x: An image, or a batch of them, laid out as the class says.
        """
        return functions.center_crop(x, self._size, self._interpolation)[0]


class RandomResizedCrop(CenterCrop):
    """Cut a random rectangle from an image `(height, width, channels)`, and resize it.

    If ten draws do not fit in the image, the middle is taken.

    Args:
        size: The result's `(width, height)`, or one number for a square.
        scale: The least and the greatest fraction of the image's area.
        ratio: The least and the greatest width over height.
        interpolation: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos),
            9 (cubic to enlarge and area to shrink) or 10 (one at random).
    """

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
        """Crop the image, and resize it.

        Args:
            x: An image, or a batch of them, laid out as the class says.
        """

        def randint(low: int, high: int) -> int:
            return int(HOST.generator.integers(low, high + 1))

        shape = self._size, self._scale, self._ratio, self._interpolation
        return functions.random_part(x, *shape, HOST.generator.uniform, randint)[0]


class Rotate(Block):
    """Turn a float32 image `(channels, height, width)`, or a batch, with zeros in the corners.

    Args:
        rotation_degrees: The angle, anticlockwise.
        zoom_in: Whether to enlarge until no empty corner shows.
        zoom_out: Whether to shrink until the whole image shows. It excludes `zoom_in`.
    """

    def __init__(
        self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._args = rotation_degrees, zoom_in, zoom_out

    def forward(self, x: NDArray) -> NDArray:
        """Turn the image.

        Args:
            x: An image, or a batch of them, laid out as the class says.
        """
        return functions.imrotate(x, *self._args)


class RandomRotation(Block):
    """Turn a float32 image `(channels, height, width)`, or each of a batch, by a random angle.

    Args:
        angle_limits: The least and the greatest angle, in degrees anticlockwise.
        zoom_in: Whether to enlarge until no empty corner shows.
        zoom_out: Whether to shrink until the whole image shows. It excludes `zoom_in`.
        rotate_with_proba: The probability that a call turns anything.
    """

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
        self._limits, self._chance = angle_limits, rotate_with_proba
        self._zoom = zoom_in, zoom_out

    @replayed
    def forward(self, x: NDArray) -> NDArray:
        """Turn the image, or return it as it is.

        Args:
            x: An image, or a batch of them, laid out as the class says.
        """
        if HOST.generator.random() >= self._chance:
            return x
        angles = HOST.generator.uniform(*self._limits, len(x))
        return functions.imrotate(x, angles[0] if x.ndim == 3 else nd.array(angles), *self._zoom)


class RandomFlipLeftRight(_Operator):
    """Mirror an image `(height, width, channels)` from left to right, half of the time.

    Args:
        prefix: The start of the block's name; by default one is made up.
        params: A `ParameterDict` to share, as for any block. It has no parameters of its own.
    """

    _operator = "random_flip_left_right"


class RandomFlipTopBottom(_Operator):
    """Mirror an image `(height, width, channels)` from top to bottom, half of the time.

    Args:
        prefix: The start of the block's name; by default one is made up.
        params: A `ParameterDict` to share, as for any block. It has no parameters of its own.
    """

    _operator = "random_flip_top_bottom"


class RandomColorJitter(_Operator):
    """Change the colours of an image `(height, width, channels)` in four ways, in a random order.

    Args:
        brightness: Pixels are multiplied by a factor within this much of 1.
        contrast: Distances from the image's mean grey are multiplied by a factor within this much
            of 1.
        saturation: Each pixel's distance from its own grey is multiplied by a factor within this
            much of 1.
        hue: The largest turn of the colour wheel in either direction, as a fraction of a full turn.
    """

    _operator = "random_color_jitter"

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__()
        self._args = brightness, contrast, saturation, hue


class RandomBrightness(RandomColorJitter):
    """Change the brightness of an image `(height, width, channels)` at random.

    Args:
        brightness: Pixels are multiplied by a factor within this much of 1.
    """

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)


class RandomContrast(RandomColorJitter):
    """Change the contrast of an image `(height, width, channels)` at random.

    Args:
        contrast: Distances from the image's mean grey are multiplied by a factor within this much
            of 1.
    """

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)


class RandomSaturation(RandomColorJitter):
    """Change the saturation of an image `(height, width, channels)` at random.

    Args:
        saturation: Each pixel's distance from its own grey is multiplied by a factor within this
            much of 1.
    """

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)


class RandomHue(RandomColorJitter):
    """Change the hue of an image `(height, width, channels)` at random.

    Args:
        hue: The largest turn of the colour wheel in either direction, as a fraction of a full turn.
    """

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)


class RandomLighting(_Operator):
    """Add one random colour to all of an RGB image `(height, width, 3)`, as AlexNet did.

    Args:
        alpha: The standard deviation of the noise along each principal axis of ImageNet's colours,
            in units of that axis's eigenvalue.
    """

    _operator = "random_lighting"

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self._args = (alpha,)
