"""MXNet's record files, and the labelled images in them."""

from ndgrad.recordio.files import MXIndexedRecordIO, MXRecordIO
from ndgrad.recordio.packing import IRHeader, pack, pack_img, unpack, unpack_img

__all__ = [
    "IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img",
]  # fmt: skip
