"""Encoded images to pixels and back, by Pillow. The conventions are OpenCV's, as in MXNet."""

from __future__ import annotations

import io
import struct
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from ndgrad.core.backend import Buffer
from ndgrad.core.critical import import_late
from ndgrad.core.errors import MXNetError

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 1 << 27

# Among Pillow's other formats is EPS, which is a program.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "PPM", "GIF", "WEBP")
_SUFFIXES = {"jpg": "JPEG", "tif": "TIFF", "pgm": "PPM"} | {name.lower(): name for name in _FORMATS}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_GREY_MODES = ("1", "L", "I", "I;16", "I;16B", "I;16L")
_ORIENTATION = 274  # the EXIF tag


def pillow(module: str = "Image") -> ModuleType:
    try:
        return import_late(f"PIL.{module}")
    except ImportError as error:
        raise MXNetError("images need Pillow: install ndgrad with its extra [image]") from error


def decode(content: bytes, channels: int | None, upright: bool = False) -> Buffer:
    """The bytes (height, width, channels) of a picture in grey, RGB or RGBA. Do not write them.

    With `channels` None, the picture chooses them, and 16-bit grey stays so. With `upright`, a JPEG
    is turned as its EXIF data say. A damaged picture is a ValueError.
    """
    library = pillow()
    try:
        with library.open(io.BytesIO(content), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}x{image.height} is over {MAX_PIXELS:,} pixels")
            if channels == 1:
                image.draft("L", None)  # a JPEG's own luma, with no way through RGB
            image.load()
            if upright and image.format in ("JPEG", "MPO") and "exif" in image.info:
                image = _upright(image)
            pixels = _pixels(image, channels)
    except library.UnidentifiedImageError:
        raise ValueError(f"it is not an image in {', '.join(_FORMATS)} format") from None
    except (
        *(OSError, SyntaxError, EOFError, IndexError, ValueError, struct.error),
        *(library.DecompressionBombError, library.DecompressionBombWarning),
    ) as error:
        raise ValueError(f"the image cannot be decoded: {error}") from None
    return pixels.reshape(*pixels.shape[:2], -1)


def orientation(image: Image) -> int:
    """Its EXIF orientation. Damaged EXIF data give 1, upright, since the pixels may be sound."""
    try:
        found = image.getexif().get(_ORIENTATION)
    except (SyntaxError, struct.error):
        return 1
    return found if isinstance(found, int) else 1


def _upright(image: Image) -> Image:
    turns = pillow().Transpose
    turn = {
        2: turns.FLIP_LEFT_RIGHT, 3: turns.ROTATE_180, 4: turns.FLIP_TOP_BOTTOM, 5: turns.TRANSPOSE,
        6: turns.ROTATE_270, 7: turns.TRANSVERSE, 8: turns.ROTATE_90,
    }.get(orientation(image))  # fmt: skip
    return image if turn is None else image.transpose(turn)


def _pixels(image: Image, channels: int | None) -> Buffer:
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, where OpenCV keeps the upper 8
        wide = np.asarray(image).astype(np.uint16)
        if channels is None:
            return wide
        image = pillow().fromarray((wide >> 8).astype(np.uint8))
    elif image.mode == "CMYK" and image.format != "TIFF":
        light = 255 - np.asarray(image).astype(np.int32)
        colours, key = light[..., :3], light[..., 3:]
        image = pillow().fromarray((key - ((255 - colours) * key >> 8)).astype(np.uint8))
    elif image.mode == "RGBA" and image.format == "TIFF" and channels in (1, 3):
        image = pillow().fromarray(np.asarray(image.convert("RGBa"))[..., :3])  # over black
    if channels is None:
        channels = 1 if image.mode in _GREY_MODES else 4 if image.has_transparency_data else 3
    if channels < 4:
        image.info.pop("transparency", None)  # or Pillow warns that it is lost
    return np.asarray(image if image.mode == _MODES[channels] else image.convert(_MODES[channels]))


def encode(pixels: Buffer, suffix: str, quality: int) -> bytes:
    """A grey, RGB or RGBA picture in the format of a file name's suffix."""
    kind = _SUFFIXES.get(suffix.lower().removeprefix("."))
    if kind is None:
        raise ValueError(f"the format must be one of .{', .'.join(_SUFFIXES)}, not {suffix!r}")
    if (
        pixels.ndim not in (2, 3)
        or pixels.shape[2:] not in ((), (1,), (3,), (4,))
        or not pixels.size
    ):
        raise ValueError(f"an image needs 1, 3 or 4 channels last, not the shape {pixels.shape}")
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    stays_wide = pixels.dtype == np.uint16 and pixels.ndim == 2 and kind in ("PNG", "TIFF")
    if pixels.dtype != np.uint8 and not stays_wide:
        if not 0 <= pixels.min() <= pixels.max() <= 255:
            raise ValueError("an image's values must lie between 0 and 255")
        pixels = np.rint(pixels).astype(np.uint8)
    if kind == "JPEG" and pixels.ndim == 3:
        pixels = pixels[..., :3]
    options = {"compress_level": min(quality, 9)} if kind == "PNG" else {}
    if kind in ("JPEG", "WEBP"):
        options = {"quality": quality}
    if not 0 <= quality <= 100:
        raise ValueError(f"quality must lie between 0 and 100, not {quality}")
    with io.BytesIO() as stream:
        pillow().fromarray(np.ascontiguousarray(pixels)).save(stream, kind, **options)
        return stream.getvalue()


def swapped(pixels: Buffer) -> Buffer:
    """RGB for BGR, or the reverse. Alpha stays last."""
    has_colour = pixels.ndim == 3 and pixels.shape[2] in (3, 4)
    return pixels.take([2, 1, 0, 3][: pixels.shape[2]], axis=2) if has_colour else pixels


def is_portable(content: bytes) -> bool:
    """Whether every reader of records, here and in MXNet, sees the same picture in these bytes."""
    with pillow().open(io.BytesIO(content), formats=_FORMATS) as image:
        return image.format in ("JPEG", "PNG", "BMP") and orientation(image) == 1
