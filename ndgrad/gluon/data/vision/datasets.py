"""MNIST, Fashion-MNIST and CIFAR, from a local folder. Nothing is downloaded."""

from __future__ import annotations

import contextlib
import gzip
import math
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad import ndarray as nd
from ndgrad.core.context import CPU
from ndgrad.core.disk import Path, accessing
from ndgrad.core.errors import InvalidValueError, MissingFileError
from ndgrad.gluon.data.dataset import Dataset

MAX_BYTES = 1 << 31  # of one file, unpacked

_CHUNK_BYTES = 1 << 20
Bytes = HostArray[np.uint8]


class _ImageDataset(Dataset):
    """Samples of a uint8 image (height, width, channel) and an int32 label, through `transform`."""

    _folder: ClassVar[str]

    def __init__(
        self,
        root: Path | None = None,
        train: bool = True,
        transform: Callable[..., Any] | None = None,
    ) -> None:
        home = os.environ.get("MXNET_HOME", "~/.mxnet")
        self._root = os.path.expanduser(
            os.path.join(home, "datasets", self._folder) if root is None else root
        )
        self._transform = transform
        images, labels = self._read(train)
        if len(images) != len(labels):
            raise self._refusal(self._root, f"it has {len(images)} images but {len(labels)} labels")
        self._data, self._label = nd.array(images, CPU, np.uint8), labels.astype(np.int32)

    def _read(self, train: bool) -> tuple[Bytes, Bytes]:
        raise NotImplementedError

    def _refusal(self, path: str, cause: str) -> InvalidValueError:
        return InvalidValueError(f"{type(self).__name__}: {path}: {cause}")

    @contextlib.contextmanager
    def _opened(self, *names: str) -> Iterator[tuple[str, BufferedIOBase]]:
        """The path of the first of these files that exists, and its unpacked bytes."""
        paths = [os.path.join(self._root, name) for name in names]
        if (path := next(filter(os.path.exists, paths), None)) is None:
            raise MissingFileError(
                f"{type(self).__name__}: {paths[0]} is missing. Nothing is downloaded: put the "
                "dataset's standard files in that folder, or pass another root"
            )
        with (
            accessing(type(self).__name__, path),
            (gzip.open if path.endswith(".gz") else open)(path, "rb") as stream,
        ):
            try:
                yield path, stream
            except (EOFError, zlib.error) as error:
                raise self._refusal(path, f"it is truncated or damaged ({error})") from None

    def _rest(self, path: str, stream: BufferedIOBase, size: int) -> bytearray:
        """Up to `size` bytes and one more, if there is one. Memory follows what is really there."""
        if size > MAX_BYTES:
            raise self._refusal(path, f"it has {size:,} bytes, over the limit of {MAX_BYTES:,}")
        content = bytearray()
        while chunk := stream.read(min(_CHUNK_BYTES, size + 1 - len(content))):
            content += chunk
        return content

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: int) -> Any:
        sample = self._data[idx], self._label[idx]
        return sample if self._transform is None else self._transform(*sample)


class MNIST(_ImageDataset):
    """Digits, from `train-images-idx3-ubyte.gz` and its three siblings, zipped or not."""

    _folder = "mnist"

    def _idx(self, name: str, rank: int) -> Bytes:
        header, stem = struct.Struct(f">{1 + rank}I"), f"{name}-idx{rank}-ubyte"
        with self._opened(f"{stem}.gz", stem) as (path, stream):
            magic, *shape = header.unpack(stream.read(header.size).ljust(header.size))
            content = self._rest(path, stream, math.prod(shape)) if magic == 0x800 + rank else None
        if content is None or len(content) != math.prod(shape):
            raise self._refusal(path, f"it is not a whole IDX file of bytes with {rank} axes")
        return np.frombuffer(content, np.uint8).reshape(shape)

    def _read(self, train: bool) -> tuple[Bytes, Bytes]:
        part = "train" if train else "t10k"
        return self._idx(f"{part}-images", 3)[..., None], self._idx(f"{part}-labels", 1)


class FashionMNIST(MNIST):
    """Pictures of clothes, in files named like MNIST's."""

    _folder = "fashion-mnist"


class CIFAR10(_ImageDataset):
    """Photographs in 10 classes, from `data_batch_1.bin` to `_5` and `test_batch.bin`."""

    _folder = "cifar10"

    def _records(self, names: list[str], subfolder: str, labels: int) -> tuple[Bytes, Bytes]:
        size, tables = labels + 3 * 32 * 32, []
        for name in names:
            with self._opened(name, os.path.join(subfolder, name)) as (path, stream):
                content = self._rest(path, stream, os.path.getsize(path))
            if not content or len(content) % size:
                raise self._refusal(path, f"it is not made of whole records of {size} bytes")
            tables.append(np.frombuffer(content, np.uint8).reshape(-1, size))
        table = np.concatenate(tables)
        return table[:, labels:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), table[:, :labels]

    def _read(self, train: bool) -> tuple[Bytes, Bytes]:
        names = [f"data_batch_{i}.bin" for i in range(1, 6)] if train else ["test_batch.bin"]
        images, labels = self._records(names, "cifar-10-batches-bin", 1)
        return images, labels[:, 0]


class CIFAR100(CIFAR10):
    """Photographs in 20 classes, or 100 with `fine_label`, from `train.bin` and `test.bin`."""

    _folder = "cifar100"

    def __init__(
        self,
        root: Path | None = None,
        fine_label: bool = False,
        train: bool = True,
        transform: Callable[..., Any] | None = None,
    ) -> None:
        self._fine_label = fine_label
        super().__init__(root, train, transform)

    def _read(self, train: bool) -> tuple[Bytes, Bytes]:
        images, labels = self._records(
            ["train.bin" if train else "test.bin"], "cifar-100-binary", 2
        )
        return images, labels[:, int(self._fine_label)]
