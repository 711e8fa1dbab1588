"""MNIST's file format, and batches from it."""

from __future__ import annotations

import gzip
import math
import struct
import zlib

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as HostArray

from ndgrad import ndarray as nd
from ndgrad.core.disk import Path, accessing
from ndgrad.core.dtypes import ShapeLike, as_dtype, as_shape
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.io.batches import DataBatch, DataDesc, MXDataIter, check_part
from ndgrad.operator.arguments import as_int

MAX_BYTES = 1 << 31  # of one file, unpacked

_CHUNK_BYTES = 1 << 20


def read_idx(caller: str, path: Path, rank: int) -> HostArray[np.uint8]:
    """The bytes in an IDX file, which is unzipped if its name ends in `.gz`."""
    header, content = struct.Struct(f">{1 + rank}I"), bytearray()
    with (
        accessing(caller, path) as name,
        (gzip.open if name.endswith(".gz") else open)(name, "rb") as stream,
        naming(f"{caller}: {name}"),
    ):
        try:
            magic, *shape = header.unpack(stream.read(header.size).ljust(header.size))
            size = math.prod(shape) if magic == 0x800 + rank else -1
            if size > MAX_BYTES:
                raise ValueError(f"it has {size:,} bytes, over the limit of {MAX_BYTES:,}")
            # In chunks, so that memory follows what is really there and not what the header says.
            while chunk := stream.read(min(_CHUNK_BYTES, size + 1 - len(content))):
                content += chunk
        except (EOFError, zlib.error) as error:
            raise ValueError(f"it is truncated or damaged ({error})") from None
        if len(content) != size:
            raise ValueError(f"it is not a whole IDX file of bytes with {rank} axes")
    return np.frombuffer(content, np.uint8).reshape(shape)


class MNISTIter(MXDataIter):
    """Batches of grey images from MNIST's IDX files, with the pixels divided by 256.

    Rows that do not fill a batch are left out.

    Args:
        image: The file of images. It is unzipped if its name ends in `.gz`.
        label: The file of labels, likewise.
        batch_size: The number of images in a batch.
        shuffle: Take the images in a random order, which is the same in every pass.
        flat: Give each image as a vector, rather than with the shape `(1, height, width)`.
        seed: Chooses that order.
        silent: Changes nothing; no progress is printed.
        num_parts: Divides the rows into this many consecutive runs, such as one for each rank.
        part_index: Which of them to read, from 0.
        dtype: The floating-point type of the data and labels; float32 by default.
        input_shape: If it is given, it must have as many entries as an image. It reshapes nothing.
        data_shape: The same as `input_shape`.
        data_name: The name of the data in `provide_data`.
        label_name: The name of the labels in `provide_label`.
        prefetch_buffer: A hint, which changes nothing.
        ctx: A hint, which changes nothing.
    """

    def __init__(
        self,
        *,
        image: Path = "./train-images-idx3-ubyte",
        label: Path = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        silent: bool = False,
        num_parts: int = 1,
        part_index: int = 0,
        dtype: DTypeLike | None = None,
        input_shape: ShapeLike | None = None,
        data_shape: ShapeLike | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        prefetch_buffer: int = 4,
        ctx: str = "gpu",
    ) -> None:
        with naming("MNISTIter"):
            super().__init__(as_int(batch_size, "batch_size", least=1))
            check_part(num_parts, part_index)
            self._dtype, order = as_dtype(dtype), np.random.default_rng(seed)
            if self._dtype.kind != "f":
                raise TypeError(f"the pixels are below 1, so dtype cannot be {self._dtype}")
            stated = [as_shape(each) for each in (input_shape, data_shape) if each is not None]
        self._images = read_idx("MNISTIter", image, 3)
        self._labels = read_idx("MNISTIter", label, 1)
        count, height, width = self._images.shape
        if count != len(self._labels):
            raise InvalidValueError(
                f"MNISTIter: {image} has {count} images, but {label} has {len(self._labels)} labels"
            )
        if any(math.prod(shape) != height * width for shape in stated):
            raise InvalidValueError(f"MNISTIter: {image} has images of {height} by {width} pixels")
        self._rows = np.arange(
            count * part_index // num_parts, count * (part_index + 1) // num_parts
        )
        if shuffle:
            order.shuffle(self._rows)
        shape = (height * width,) if flat else (1, height, width)
        self.provide_data = [DataDesc(data_name, (batch_size, *shape), self._dtype.type)]
        self.provide_label = [DataDesc(label_name, (batch_size,), self._dtype.type)]
        self.reset()

    def reset(self) -> None:
        self._waiting = self._rows

    def _advance(self) -> DataBatch | None:
        rows, self._waiting = np.split(self._waiting, [self.batch_size])
        if len(rows) < self.batch_size:
            return None
        images = self._images[rows].reshape(self.provide_data[0].shape) / np.float32(256)
        data, label = (nd.array(x, dtype=self._dtype) for x in (images, self._labels[rows]))
        return DataBatch([data], [label], 0, rows.astype(np.uint64))
