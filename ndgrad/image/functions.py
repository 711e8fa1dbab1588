"""Reading, resizing, cropping and rotating. Sizes are (width, height).

`interp` is 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic to enlarge and area
to shrink) or 10 (one at random). As in MXNet, crops draw from Python's `random`.
"""

from __future__ import annotations

import io
import math
import random
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.disk import Path, accessing
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, naming, warn
from ndgrad.core.numpy_mode import as_active
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.image.pixels import rounded
from ndgrad.operator.image.resampling import chosen_interpolation, shorter_side_at
from ndgrad.recordio import codec

__all__ = [
    "center_crop", "color_normalize", "copyMakeBorder", "fixed_crop", "imdecode", "imread",
    "imresize", "imrotate", "random_crop", "random_rotate", "random_size_crop", "resize_short",
    "scale_down",
]  # fmt: skip

Size: TypeAlias = Sequence[int]
Rectangle: TypeAlias = tuple[int, int, int, int]  # left, top, width, height
PerChannel: TypeAlias = NDArray | ArrayLike

_BORDERS = {1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}  # by OpenCV's codes


def _delivered(image: NDArray, out: NDArray | None) -> NDArray:
    if out is None:
        return image
    image.copyto(out)
    return out


def _has_orientation(content: bytes) -> bool:
    """Whether it is a JPEG whose EXIF data say that it is stored turned or mirrored."""
    if not content.startswith(b"\xff\xd8") or b"Exif\0" not in content:
        return False
    with codec.pillow().open(io.BytesIO(content), formats=["JPEG"]) as image:
        return codec.orientation(image) in range(2, 9)


def decoded(
    place: str, content: bytes, flag: int, upright: bool | None, to_rgb: bool = True
) -> NDArray:
    """`imdecode`, whose errors start with `place`."""
    with naming(place):
        one_of(flag, (0, 1), "flag")
        pixels = codec.decode(content, 3 if flag else 1, bool(upright))
    if upright is None and _has_orientation(content):
        warn(
            f"{place}: it is stored turned or mirrored, and its EXIF orientation is not applied; "
            "pass upright=True to apply it, or upright=False to keep the pixels as stored",
            topic="EXIF orientation",
        )
    return as_active(nd.from_numpy(pixels if to_rgb else codec.swapped(pixels), zero_copy=False))


def imdecode(
    buf: bytes | bytearray | Buffer | NDArray,
    flag: int = 1,
    to_rgb: bool = True,
    out: NDArray | None = None,
    *,
    upright: bool | None = None,
) -> NDArray:
    """Decode the bytes of a JPEG, PNG, BMP, TIFF, PPM, GIF or WebP picture. It needs Pillow.

    CMYK and palettes become RGB, transparency is dropped, and 16 bits become 8. A damaged or
    truncated picture is refused.

    Args:
        buf: The encoded bytes, or a uint8 array of them.
        flag: 1 gives three channels of colour, and 0 one of grey.
        to_rgb: Whether the channels are in the order RGB, or BGR.
        upright: Whether to turn a JPEG as its EXIF orientation says. By default it is left as it is
            stored, with a warning.

    Returns:
        A uint8 array `(height, width, channels)` on the CPU.
    """
    content = buf.asnumpy() if isinstance(buf, NDArray) else buf
    if not isinstance(content, (bytes, bytearray, memoryview, np.ndarray)):
        raise InvalidValueError(f"imdecode: needs bytes, not {type(buf).__name__}; see imread")
    return _delivered(decoded("imdecode", bytes(content), flag, upright, to_rgb), out)


def imread(
    filename: Path,
    flag: int = 1,
    to_rgb: bool = True,
    out: NDArray | None = None,
    *,
    upright: bool | None = None,
) -> NDArray:
    """Read a JPEG, PNG, BMP, TIFF, PPM, GIF or WebP file. It needs Pillow.

    CMYK and palettes become RGB, transparency is dropped, and 16 bits become 8. A damaged or
    truncated file is refused by name.

    Args:
        filename: The path. The file's content decides the format, whatever its suffix.
        flag: 1 gives three channels of colour, and 0 one of grey.
        to_rgb: Whether the channels are in the order RGB, or BGR.
        upright: Whether to turn a JPEG as its EXIF orientation says. By default it is left as it is
            stored, with a warning.

    Returns:
        A uint8 array `(height, width, channels)` on the CPU.
    """
    with accessing("imread", filename) as path, open(path, "rb") as stream:
        return _delivered(decoded(f"imread: {path}", stream.read(), flag, upright, to_rgb), out)


def _size(src: NDArray, caller: str) -> tuple[int, int]:
    if not isinstance(src, NDArray):
        raise InvalidTypeError(f"{caller}: needs an NDArray, not {type(src).__name__}")
    if src.ndim not in (3, 4) or not src.size:
        raise InvalidValueError(f"{caller}: needs (height, width, channel), not {src.shape}")
    return src.shape[-2], src.shape[-3]


def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """Resize an image to `(h, w, channels)`. It keeps its dtype.

    Args:
        src: An image of shape `(height, width, channels)`.
        w: The new width.
        h: The new height.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).
    """
    width, height = _size(src, "imresize")
    with naming("imresize"):
        interp = chosen_interpolation(interp, (height, width, h, w))
    return nd.image.resize(src, (w, h), interp=interp, out=out)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resize an image so that its shorter side has a given length. It keeps its proportions.

    Args:
        src: An image of shape `(height, width, channels)`.
        size: That length, in pixels.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).

    Examples:
        >>> mx.image.resize_short(mx.nd.zeros((20, 30, 3)), 10).shape
        (10, 15, 3)
    """
    return imresize(src, *shorter_side_at(size, *_size(src, "resize_short")), interp)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """Shrink a `(width, height)` in proportion, if that is needed to fit it in an image.

    Args:
        src_size: The image's `(width, height)`.
        size: The `(width, height)` that is wanted.

    Examples:
        >>> mx.image.scale_down((100, 50), (80, 80))
        (50, 50)
    """
    width, height = map(float, size)
    if src_size[1] < height:
        width, height = width * src_size[1] / height, src_size[1]
    if src_size[0] < width:
        width, height = src_size[0], height * src_size[0] / width
    return max(1, int(width)), max(1, int(height))


def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Sequence[float] = (),
    out: NDArray | None = None,
) -> NDArray:
    """Put a border round an image.

    Args:
        src: An image of shape `(height, width, channels)`.
        top: The number of rows to add above.
        bot: The number of rows to add below.
        left: The number of columns to add on the left.
        right: The number of columns to add on the right.
        type: What fills it: a colour (0), the nearest pixel (1), the mirror image with (2) or
            without (4) the edge, or the far side (3).
        value: The colour, as one number for all channels.
        values: Instead, a number for each channel. Missing ones are 0.
    """
    width, height = _size(src, "copyMakeBorder")
    with naming("copyMakeBorder"):
        one_of(type, (0, *_BORDERS), "type")
        top, bot, left, right = (as_int(n, "a border", least=0) for n in (top, bot, left, right))
    if type:
        pad: Callable[..., Buffer] = np.pad
        for axis, size, widths in ((-3, height, (top, bot)), (-2, width, (left, right))):
            order = pad(np.arange(size), widths, _BORDERS[type])
            src = nd.take(src, nd.array(order, src.ctx, np.int64), axis)
        return _delivered(src, out)
    channels = src.shape[-1]
    colour = np.array([*values, *[0] * channels][:channels] if len(values) else [value], float)
    shape = *src.shape[:-3], top + height + bot, left + width + right, channels
    framed = nd.empty(shape, src.ctx, src.dtype)
    framed[...] = nd.array(rounded(np, colour, np.dtype(src.dtype)), src.ctx, src.dtype)
    framed[..., top : top + height, left : left + width, :] = src
    return _delivered(as_active(framed), out)


def fixed_crop(
    src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2
) -> NDArray:
    """Cut a rectangle from an image. A part beyond the right or bottom edge is left out.

    Args:
        src: An image of shape `(height, width, channels)`.
        x0: The rectangle's left edge, in pixels.
        y0: Its top edge.
        w: Its width.
        h: Its height.
        size: A `(width, height)` to resize it to.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).
    """
    width, height = _size(src, "fixed_crop")
    part = nd.image.crop(src, x0, y0, min(w, width - x0), min(h, height - y0))
    if size is None or (w, h) == tuple(size):
        return part
    return imresize(part, size[0], size[1], interp)


def _cut(src: NDArray, box: Rectangle, size: Size, interp: int) -> tuple[NDArray, Rectangle]:
    return fixed_crop(src, *box, size, interp), box


def center_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Rectangle]:
    """Cut the middle from an image.

    From an image that is too small, the largest part with the proportions of `size` is enlarged.

    Args:
        src: An image of shape `(height, width, channels)`.
        size: The `(width, height)` of the result.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).

    Returns:
        The new image, and the rectangle `(x0, y0, width, height)` that it came from.
    """
    width, height = _size(src, "center_crop")
    w, h = scale_down((width, height), size)
    return _cut(src, ((width - w) // 2, (height - h) // 2, w, h), size, interp)


def random_crop(src: NDArray, size: Size, interp: int = 2) -> tuple[NDArray, Rectangle]:
    """Cut a part from an image, at a place that Python's `random` draws.

    From an image that is too small, the largest part with the proportions of `size` is enlarged.

    Args:
        src: An image of shape `(height, width, channels)`.
        size: The `(width, height)` of the result.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).

    Returns:
        The new image, and the rectangle `(x0, y0, width, height)` that it came from.
    """
    width, height = _size(src, "random_crop")
    w, h = scale_down((width, height), size)
    box = random.randint(0, width - w), random.randint(0, height - h), w, h
    return _cut(src, box, size, interp)


def random_part(
    src: NDArray,
    size: Size,
    area: Sequence[float],
    ratio: Sequence[float],
    interp: int,
    uniform: Callable[[float, float], float],
    randint: Callable[[int, int], int],
) -> tuple[NDArray, Rectangle]:
    """`random_size_crop`, by these random functions."""
    width, height = _size(src, "random_size_crop")
    for _ in range(10):
        pixels, aspect = uniform(*area) * width * height, math.exp(uniform(*map(math.log, ratio)))
        w, h = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < w <= width and 0 < h <= height:
            return _cut(src, (randint(0, width - w), randint(0, height - h), w, h), size, interp)
    return center_crop(src, size, interp)


def random_size_crop(
    src: NDArray,
    size: Size,
    area: float | Sequence[float],
    ratio: Sequence[float],
    interp: int = 2,
    *,
    min_area: float | None = None,
) -> tuple[NDArray, Rectangle]:
    """Cut a rectangle of random area and proportions from an image, and resize it.

    It draws from Python's `random`. If ten draws do not fit in the image, the middle is taken.

    Args:
        src: An image of shape `(height, width, channels)`.
        size: The `(width, height)` of the result.
        area: The least and the greatest fraction of the image's area; or the least, up to all of
            it.
        ratio: The least and the greatest width over height.
        interp: How to resize: 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), 9 (cubic
            to enlarge and area to shrink) or 10 (one at random).
        min_area: An older name for `area`, which it overrides.

    Returns:
        The new image, and the rectangle `(x0, y0, width, height)` that it came from.
    """
    area = area if min_area is None else min_area
    shares = area if isinstance(area, Sequence) else (area, 1.0)
    return random_part(src, size, shares, ratio, interp, random.uniform, random.randint)


def color_normalize(
    src: NDArray, mean: PerChannel | None, std: PerChannel | None = None
) -> NDArray:
    """Compute `(src - mean) / std`. An image of integers gives float32.

    Args:
        src: An image of shape `(height, width, channels)`.
        mean: A number or one for each channel, to subtract; or None.
        std: A number or one for each channel, to divide by; or None.
    """
    x = src if np.dtype(src.dtype).kind == "f" else src.astype(np.float32)
    if mean is not None:
        x = nd.broadcast_sub(x, nd.array(mean, x.ctx, x.dtype))
    return x if std is None else nd.broadcast_div(x, nd.array(std, x.ctx, x.dtype))


def imrotate(
    src: NDArray, rotation_degrees: float | NDArray, zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """Turn images about their centres, with zeros in the corners. They keep their shape.

    Args:
        src: A float32 image `(channels, height, width)`, or a batch of them.
        rotation_degrees: The angle, anticlockwise; or for a batch, a vector with one for each
            image.
        zoom_in: Whether to enlarge until no empty corner shows.
        zoom_out: Whether to shrink until the whole image shows. It excludes `zoom_in`.
    """
    angles = np.radians(np.asarray(rotation_degrees, float))
    with naming("imrotate"):
        if zoom_in and zoom_out:
            raise ValueError("zoom_in and zoom_out exclude each other")
        if src.dtype != np.float32 or (src.ndim == 3 and angles.ndim):
            raise TypeError("needs float32 images, and one number as the angle of a single image")
        if src.ndim not in (3, 4) or angles.shape not in ((), (len(src),)):
            raise ValueError(f"shape {src.shape} is no image, nor a batch with one for each angle")
    batch = src if src.ndim == 4 else nd.expand_dims(src, 0)
    (height, width), angles = src.shape[-2:], np.broadcast_to(angles, len(batch))[:, None, None]
    cos, sin = np.cos(angles), np.sin(angles)
    reach = np.abs(cos) + np.abs(sin) * max(height / width, width / height)
    zoom = reach if zoom_out else 1 / reach if zoom_in else 1
    down, across = (np.arange(n) - (n - 1) / 2 for n in (height, width))
    x = (across * cos - down[:, None] * sin) * zoom * 2 / max(width - 1, 1)
    y = (across * sin + down[:, None] * cos) * zoom * 2 / max(height - 1, 1)
    turned = nd.BilinearSampler(batch, nd.array(np.stack([x, y], axis=1), src.ctx))
    return nd.reshape(turned, src.shape)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """Turn each image by an angle that `numpy.random` draws, with zeros in the corners.

    Args:
        src: A float32 image `(channels, height, width)`, or a batch of them.
        angle_limits: The least and the greatest angle, in degrees anticlockwise.
        zoom_in: Whether to enlarge until no empty corner shows.
        zoom_out: Whether to shrink until the whole image shows. It excludes `zoom_in`.
    """
    low, high = angle_limits
    if src.ndim == 3:
        return imrotate(src, np.random.uniform(low, high), zoom_in, zoom_out)
    return imrotate(src, nd.array(np.random.uniform(low, high, len(src))), zoom_in, zoom_out)
