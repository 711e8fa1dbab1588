"""A header with labels, and an encoded image after it, as one record."""

from __future__ import annotations

import numbers
import struct
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from numpy.typing import NDArray as HostArray

from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.operator.arguments import one_of
from ndgrad.recordio import codec

_HEADER = struct.Struct("<IfQQ")


class IRHeader(NamedTuple):
    """The header of an image record.

    Args:
        flag: The number of labels if `label` is a vector, or else 0. `pack` sets it.
        label: A number, or a vector of numbers. They are stored as float32.
        id: The record's id, from 0 to `2**64 - 1`, by which a `.lst` file refers to it.
        id2: A second id, usually 0.
    """

    flag: int
    label: float | HostArray[np.float32]
    id: int
    id2: int


HeaderLike: TypeAlias = IRHeader | tuple[int, float | Sequence[float], int, int]


def pack(header: HeaderLike, s: bytes) -> bytes:
    """Join a header and some bytes into one record.

    Args:
        header: An `IRHeader`, or a tuple like it. Its `flag` is set from its label.
        s: The content, such as an encoded image.

    Returns:
        Bytes for `MXRecordIO.write`.

    Examples:
        >>> mx.recordio.unpack(mx.recordio.pack(mx.recordio.IRHeader(0, [1, 2], 7, 0), b"abc"))
        (IRHeader(flag=2, label=array([1., 2.], dtype=float32), id=7, id2=0), b'abc')
    """
    with naming("pack"):
        _, label, *ids = header
        single = isinstance(label, numbers.Real)
        labels = np.asarray([] if single else label, "<f4")
        try:
            start = _HEADER.pack(labels.size, label if single else 0, *ids)
        except struct.error:
            raise ValueError(f"needs two ids from 0 to 2**64 - 1, not {ids}") from None
        return b"".join([start, labels.tobytes(), s])


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """Split a record into its header and its content.

    Args:
        s: Bytes that `pack` or `pack_img` made.

    Returns:
        An `IRHeader`, and the bytes after it.
    """
    if len(s) < _HEADER.size:
        raise InvalidValueError(f"unpack: {len(s)} bytes are too few for a header")
    count, label, *ids = _HEADER.unpack_from(s)
    end = _HEADER.size + 4 * count
    if len(s) < end:
        raise InvalidValueError(f"unpack: {len(s)} bytes are too few for {count} labels")
    if count:
        label = np.frombuffer(s, "<f4", count, _HEADER.size).astype(np.float32)
    return IRHeader(count, label, *ids), s[end:]


def pack_img(header: HeaderLike, img: ArrayLike, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Encode an image, and join it with a header into one record. It needs Pillow.

    Args:
        header: An `IRHeader`, or a tuple like it.
        img: A NumPy array `(height, width)` or `(height, width, channels)`, with values from 0 to
            255. Its channels are in OpenCV's order: BGR or BGRA.
        quality: From 0 to 100 for JPEG and WebP. For PNG it is the level of compression, up to 9.
        img_fmt: The format's suffix: ".jpg", ".png", ".bmp", ".tif", ".ppm", ".gif" or ".webp".

    Returns:
        Bytes for `MXRecordIO.write`.
    """
    with naming("pack_img"):
        return pack(header, codec.encode(codec.swapped(np.asarray(img)), img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, HostArray[np.integer]]:
    """Split a record into its header and its decoded image. It needs Pillow.

    Args:
        s: Bytes that `pack_img` made, or `pack` with an encoded image.
        iscolor: 1 for BGR or 0 for grey, both turned upright as a JPEG's EXIF data say. With -1 the
            image is as stored: grey, BGR or BGRA.

    Returns:
        An `IRHeader`, and a NumPy array `(height, width, channels)`, or `(height, width)` if grey.
    """
    header, content = unpack(s)
    with naming("unpack_img"):
        one_of(iscolor, (-1, 0, 1), "iscolor")
        pixels = codec.decode(content, {-1: None, 0: 1, 1: 3}[iscolor], upright=iscolor >= 0)
    return header, np.array(pixels[..., 0] if pixels.shape[2] == 1 else codec.swapped(pixels))
