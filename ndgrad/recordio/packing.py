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
    """A record's `label`, which is a number or else a vector of `flag` numbers, and its two ids."""

    flag: int
    label: float | HostArray[np.float32]
    id: int
    id2: int


HeaderLike: TypeAlias = IRHeader | tuple[int, float | Sequence[float], int, int]


def pack(header: HeaderLike, s: bytes) -> bytes:
    """A record of a header and the bytes `s`. The header's `flag` is set from its label.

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
    """A record's header, and the bytes after it."""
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
    """`pack` of an image with OpenCV's order of channels: grey, BGR or BGRA.

    `quality` runs from 0 to 100 for ".jpg". For ".png" it is the compression level, up to 9.
    """
    with naming("pack_img"):
        return pack(header, codec.encode(codec.swapped(np.asarray(img)), img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, HostArray[np.integer]]:
    """A record's header and image, as OpenCV gives it.

    `iscolor` is 1 for BGR or 0 for grey of shape (height, width), both turned as EXIF says. With -1
    the image is as stored: grey, BGR or BGRA.
    """
    header, content = unpack(s)
    with naming("unpack_img"):
        one_of(iscolor, (-1, 0, 1), "iscolor")
        pixels = codec.decode(content, {-1: None, 0: 1, 1: 3}[iscolor], upright=iscolor >= 0)
    return header, np.array(pixels[..., 0] if pixels.shape[2] == 1 else codec.swapped(pixels))
