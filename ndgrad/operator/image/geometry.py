"""Cropping and mirroring."""

from __future__ import annotations

from ndgrad.core.array import A, Array
from ndgrad.core.backend import HOST, Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import CHOICE, Kept
from ndgrad.operator.builtin import Builtin, builtin, like_input
from ndgrad.operator.image.pixels import check_image
from ndgrad.operator.plan import Effect, Fusion
from ndgrad.operator.registry import public

_ROWS, _COLUMNS = -3, -2


@public("_image_crop", "_image_crop")
def image_crop(
    data: Array[A],
    x: int,
    y: int,
    width: int,
    height: int,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Cut a rectangle out of an image, or out of each image of a batch.

    Storage types: dense only.

    Args:
        data: An image of shape `(height, width, channels)`, or a batch of them.
        x: The column of the rectangle's left edge.
        y: The row of its top edge.
        width: Its width in pixels.
        height: Its height in pixels. The rectangle must lie inside the image.

    Examples:
        >>> mx.nd.image.crop(mx.nd.ones((4, 6, 3)), x=1, y=0, width=5, height=2).shape
        (2, 5, 3)
    """
    return _crop(data, params=(x, y, width, height), out=out)


@builtin(
    "_image_crop",
    lambda data, x, y, width, height: (*data.shape[:-3], height, width, data.shape[-1]),
    fusion=Fusion.INJECTIVE,
)
def _crop(xp: Xp, data: Buffer, x: int, y: int, width: int, height: int) -> Buffer:
    return data[..., y : y + height, x : x + width, :]


@_crop.check
def _check_crop(data: Shaped, x: int, y: int, width: int, height: int) -> tuple[int, ...]:
    check_image(data)
    x, y = as_int(x, "x", least=0), as_int(y, "y", least=0)
    width, height = as_int(width, "width", least=1), as_int(height, "height", least=1)
    if x + width > data.shape[_COLUMNS] or y + height > data.shape[_ROWS]:
        raise ValueError(f"{width}x{height} at ({x}, {y}) is outside {data.shape}")
    return x, y, width, height


@_crop.backward("_backward_image_crop")
def _backward_crop(
    xp: Xp, wrt: Wanted, dy: Buffer, x: int, y: int, width: int, height: int
) -> Buffer:
    dx = xp.zeros(wrt[0].shape, dy.dtype)
    dx[..., y : y + height, x : x + width, :] = dy
    return dx


def _mirrored(x: Buffer, axis: int) -> Buffer:
    return x[..., ::-1, :, :] if axis == _ROWS else x[..., ::-1, :]


def _flipping(name: str, axis: int, is_random: bool) -> Builtin:
    effects = Effect.RANDOM if is_random else Effect.NONE

    @builtin(name, like_input, effects=effects)
    def flip(xp: Xp, x: Buffer) -> Kept:
        flips = not is_random or HOST.generator.random() < 0.5
        return Kept(_mirrored(x, axis) if flips else x, flips)

    @flip.check
    def check(x: Shaped) -> tuple[()]:
        check_image(x)
        return ()

    @flip.backward(saves=(CHOICE,))
    def backward(xp: Xp, wrt: Wanted, dy: Buffer, flips: bool) -> Buffer:
        return _mirrored(dy, axis) if flips else dy

    return flip


_left_right = _flipping("_image_flip_left_right", _COLUMNS, False)
_top_bottom = _flipping("_image_flip_top_bottom", _ROWS, False)
_random_left_right = _flipping("_image_random_flip_left_right", _COLUMNS, True)
_random_top_bottom = _flipping("_image_random_flip_top_bottom", _ROWS, True)


@public("_image_flip_left_right", "_image_flip_left_right")
def image_flip_left_right(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """Mirror an image from left to right.

    Storage types: dense only.

    Args:
        data: An image of shape `(height, width, channels)`, or a batch of them.
    """
    return _left_right(data, out=out)


@public("_image_flip_top_bottom", "_image_flip_top_bottom")
def image_flip_top_bottom(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """Mirror an image from top to bottom.

    Storage types: dense only.

    Args:
        data: An image of shape `(height, width, channels)`, or a batch of them.
    """
    return _top_bottom(data, out=out)


@public("_image_random_flip_left_right", "_image_random_flip_left_right")
def image_random_flip_left_right(
    data: Array[A], out: A | None = None, name: str | None = None
) -> A:
    """Mirror an image from left to right, with probability 0.5. A batch shares one draw.

    Storage types: dense only.

    Args:
        data: An image of shape `(height, width, channels)`, or a batch of them.
    """
    return _random_left_right(data, out=out)


@public("_image_random_flip_top_bottom", "_image_random_flip_top_bottom")
def image_random_flip_top_bottom(
    data: Array[A], out: A | None = None, name: str | None = None
) -> A:
    """Mirror an image from top to bottom, with probability 0.5. A batch shares one draw.

    Storage types: dense only.

    Args:
        data: An image of shape `(height, width, channels)`, or a batch of them.
    """
    return _random_top_bottom(data, out=out)
