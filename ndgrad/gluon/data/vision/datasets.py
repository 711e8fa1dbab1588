"""Images with labels: standard datasets, a folder for each class, or a record file."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad import ndarray as nd
from ndgrad.core.context import CPU
from ndgrad.core.disk import Path, accessing
from ndgrad.core.errors import InvalidValueError, naming, warn
from ndgrad.core.numpy_mode import as_active
from ndgrad.gluon.data.dataset import Dataset, RecordFileDataset
from ndgrad.gluon.downloading import cache_folder, fetch_published
from ndgrad.image.functions import decoded, imread
from ndgrad.io.idx import MAX_BYTES, read_idx
from ndgrad.recordio import unpack

__all__ = [
    "CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset", "ImageRecordDataset",
]  # fmt: skip

Bytes = HostArray[np.uint8]


class _ImageDataset(Dataset):
    """Samples of a uint8 image (height, width, channel) and an int32 label, through `transform`.

    A file that is not in `root` is fetched. One that is there is read, whatever its checksum.
    """

    _folder: ClassVar[str]
    _checksums: ClassVar[dict[str, str]]

    def __init__(
        self,
        root: Path | None = None,
        train: bool = True,
        transform: Callable[..., Any] | None = None,
    ) -> None:
        self._root = cache_folder(root, "datasets", self._folder)
        self._transform = transform
        images, labels = self._read(train)
        if len(images) != len(labels):
            raise self._refusal(self._root, f"it has {len(images)} images but {len(labels)} labels")
        self._data, self._label = nd.array(images, CPU, np.uint8), labels.astype(np.int32)

    def _read(self, train: bool) -> tuple[Bytes, Bytes]:
        raise NotImplementedError

    def _refusal(self, path: str, cause: str) -> InvalidValueError:
        return InvalidValueError(f"{type(self).__name__}: {path}: {cause}")

    def _path(self, source: str, *names: str) -> str:
        """The first of these files that exists; or else the first, from the published `source`."""
        paths = [os.path.join(self._root, name) for name in names]
        if (found := next(filter(os.path.exists, paths), None)) is not None:
            return found
        address, checksums = f"gluon/dataset/{self._folder}/{source}", self._checksums
        fetch_published(type(self).__name__, paths[0], address, checksums)
        return paths[0]

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: int) -> Any:
        sample = as_active(self._data[idx]), self._label[idx]
        return sample if self._transform is None else self._transform(*sample)


class MNIST(_ImageDataset):
    """Handwritten digits. A sample is a uint8 image `(28, 28, 1)` and an int32 label from 0 to 9.

    Args:
        root: The folder with `train-images-idx3-ubyte.gz` and the three other files, gzipped or
            not; by default `datasets/mnist` in `MXNET_HOME` or `~/.mxnet`. Missing files are
            downloaded.
        train: Whether to read the training set or the test set.
        transform: Called as `transform(image, label)` at each access, to give the sample.
    """

    _folder = "mnist"
    _checksums: ClassVar = {
        "train-images-idx3-ubyte.gz": "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d",
        "train-labels-idx1-ubyte.gz": "2a80914081dc54586dbdf242f9805a6b8d2a15fc",
        "t10k-images-idx3-ubyte.gz": "c3a25af1f52dad7f726cce8cacb138654b760d48",
        "t10k-labels-idx1-ubyte.gz": "763e7fa3757d93b0cdec073cef058b2004252c17",
    }

    def _idx(self, name: str, rank: int) -> Bytes:
        stem = f"{name}-idx{rank}-ubyte"
        return read_idx(type(self).__name__, self._path(f"{stem}.gz", f"{stem}.gz", stem), rank)

    def _read(self, train: bool) -> tuple[Bytes, Bytes]:
        part = "train" if train else "t10k"
        return self._idx(f"{part}-images", 3)[..., None], self._idx(f"{part}-labels", 1)


class FashionMNIST(MNIST):
    """Clothes. A sample is a uint8 image `(28, 28, 1)` and an int32 label from 0 to 9.

    Args:
        root: The folder with the four files, which are named like MNIST's; by default
            `datasets/fashion-mnist` in `MXNET_HOME` or `~/.mxnet`. Missing files are downloaded.
        train: Whether to read the training set or the test set.
        transform: Called as `transform(image, label)` at each access, to give the sample.
    """

    _folder = "fashion-mnist"
    _checksums: ClassVar = {
        "train-images-idx3-ubyte.gz": "0cf37b0d40ed5169c6b3aba31069a9770ac9043d",
        "train-labels-idx1-ubyte.gz": "236021d52f1e40852b06a4c3008d8de8aef1e40b",
        "t10k-images-idx3-ubyte.gz": "626ed6a7c06dd17c0eec72fa3be1740f146a2863",
        "t10k-labels-idx1-ubyte.gz": "17f9ab60e7257a1620f4ad76bbbaf857c3920701",
    }


class CIFAR10(_ImageDataset):
    """Small photographs. A sample is a uint8 image `(32, 32, 3)` and an int32 label from 0 to 9.

    Args:
        root: The folder with `data_batch_1.bin` to `data_batch_5.bin` and `test_batch.bin`; by
            default `datasets/cifar10` in `MXNET_HOME` or `~/.mxnet`. Missing files are downloaded.
        train: Whether to read the training set or the test set.
        transform: Called as `transform(image, label)` at each access, to give the sample.
    """

    _folder = "cifar10"
    _checksums: ClassVar = {  # the archive comes first
        "cifar-10-binary.tar.gz": "fab780a1e191a7eda0f345501ccd62d20f7ed891",
        "data_batch_1.bin": "aadd24acce27caa71bf4b10992e9e7b2d74c2540",
        "data_batch_2.bin": "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795",
        "data_batch_3.bin": "1dd00a74ab1d17a6e7d73e185b69dbf31242f295",
        "data_batch_4.bin": "aab85764eb3584312d3c7f65fd2fd016e36a258e",
        "data_batch_5.bin": "26e2849e66a845b7f1e4614ae70f4889ae604628",
        "test_batch.bin": "67eb016db431130d61cd03c7ad570b013799c88c",
    }

    def _records(self, names: list[str], subfolder: str, labels: int) -> tuple[Bytes, Bytes]:
        size, tables = labels + 3 * 32 * 32, []
        for name in names:
            path = self._path(next(iter(self._checksums)), name, os.path.join(subfolder, name))
            with accessing(type(self).__name__, path), open(path, "rb") as stream:
                length = os.path.getsize(path)
                if not 0 < length <= MAX_BYTES or length % size:
                    raise self._refusal(
                        path, f"it is not whole records of {size} bytes, up to 2 GB"
                    )
                content = stream.read()
            tables.append(np.frombuffer(content, np.uint8).reshape(-1, size))
        table = np.concatenate(tables)
        return table[:, labels:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), table[:, :labels]

    def _read(self, train: bool) -> tuple[Bytes, Bytes]:
        names = [f"data_batch_{i}.bin" for i in range(1, 6)] if train else ["test_batch.bin"]
        images, labels = self._records(names, "cifar-10-batches-bin", 1)
        return images, labels[:, 0]


class CIFAR100(CIFAR10):
    """Small photographs. A sample is a uint8 image `(32, 32, 3)` and an int32 label.

    Args:
        root: The folder with `train.bin` and `test.bin`; by default `datasets/cifar100` in
            `MXNET_HOME` or `~/.mxnet`. Missing files are downloaded.
        fine_label: Whether labels number the 100 classes, or their 20 groups.
        train: Whether to read the training set or the test set.
        transform: Called as `transform(image, label)` at each access, to give the sample.
    """

    _folder = "cifar100"
    _checksums: ClassVar = {
        "cifar-100-binary.tar.gz": "a0bb982c76b83111308126cc779a992fa506b90b",
        "train.bin": "e207cd2e05b73b1393c74c7f5e7bea451d63e08e",
        "test.bin": "8fb6623e830365ff53cf14adec797474f5478006",
    }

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


class ImageRecordDataset(RecordFileDataset):
    """Pictures and their labels from a record file, such as `python -m ndgrad pack` writes.

    A sample is a uint8 image `(height, width, channels)`, and a float or a NumPy vector of them.

    Args:
        filename: The path of the `.rec` file. Its index has the same name, ending in `.idx`.
        flag: 1 gives RGB, and 0 one channel of grey.
        transform: Called as `transform(image, label)` at each access, to give the sample.
        upright: Whether to turn a JPEG as its EXIF orientation says. By default it is left as it is
            stored, with a warning.
    """

    def __init__(
        self,
        filename: Path,
        flag: int = 1,
        transform: Callable[..., Any] | None = None,
        *,
        upright: bool | None = None,
    ) -> None:
        super().__init__(filename)
        self._flag, self._transform, self._upright = flag, transform, upright

    def __getitem__(self, idx: int) -> Any:
        record, position = super().__getitem__(idx), self._record.idx[self._record.keys[idx]]
        place = f"{type(self).__name__}: {self.filename}, record at byte {position}"
        with naming(place):
            header, content = unpack(record)
        sample = decoded(place, content, self._flag, self._upright), header.label
        return sample if self._transform is None else self._transform(*sample)


class ImageFolderDataset(Dataset):
    """Pictures in a folder for each class, such as `root/cat/1.jpg` and `root/dog/2.png`.

    A sample is a uint8 image `(height, width, channels)` and the number of its class. `synsets`
    lists the classes' names, which are sorted, and `items` each sample's path and class.

    Files that end in `.jpg`, `.jpeg` or `.png`, in upper or lower case, are read as by
    `mx.image.imread`. Hidden files are skipped. Other files, hidden folders and `__MACOSX` are left
    out with a warning.

    Args:
        root: The folder that holds the classes' folders.
        flag: 1 gives RGB, and 0 one channel of grey.
        transform: Called as `transform(image, label)` at each access, to give the sample.
        upright: Whether to turn a JPEG as its EXIF orientation says. By default it is left as it is
            stored, with a warning.
    """

    def __init__(
        self,
        root: Path,
        flag: int = 1,
        transform: Callable[..., Any] | None = None,
        *,
        upright: bool | None = None,
    ) -> None:
        self._root, self._flag, self._transform = os.path.expanduser(root), flag, transform
        self._upright = upright
        self._exts = [".jpg", ".jpeg", ".png"]
        with accessing(type(self).__name__, self._root):
            self._list_images(self._root)

    def _list_images(self, root: str) -> None:
        self.synsets: list[str] = []
        self.items: list[tuple[str, int]] = []
        others = []
        for name in sorted(os.listdir(root)):
            is_hidden = name.startswith(".") or name == "__MACOSX"
            if not os.path.isdir(folder := os.path.join(root, name)):
                others += [] if is_hidden else [folder]
            elif is_hidden:  # MXNet counts it, so a model from there has other class numbers
                warn(f"{type(self).__name__}: the hidden folder {folder} is not counted as a class")
            else:
                # A hidden "._cat.jpg" holds what macOS knows about "cat.jpg", and no picture.
                files = sorted(each for each in os.listdir(folder) if not each.startswith("."))
                for path in (os.path.join(folder, each) for each in files):
                    if os.path.splitext(path)[1].lower() in self._exts and not os.path.isdir(path):
                        self.items.append((path, len(self.synsets)))
                    else:
                        others.append(path)
                self.synsets.append(name)
        if others:
            warn(
                f"{type(self).__name__}: left out {len(others)} files, such as {others[0]}; "
                f"it reads {', '.join(self._exts)} files in a folder for each class"
            )

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: int) -> Any:
        path, label = self.items[idx]
        sample = imread(path, self._flag, upright=self._upright), label
        return sample if self._transform is None else self._transform(*sample)
