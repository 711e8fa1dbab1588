"""The surroundings of a test: its device, environment, retries and data."""

from __future__ import annotations

import bz2
import contextlib
import functools
import os
import platform
import shutil
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec

import numpy as np

from ndgrad import gluon, io
from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context, current_context, num_gpus
from ndgrad.core.disk import replacing
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import naming
from ndgrad.io.batches import check_part
from ndgrad.util import setenv

__all__ = [
    "DummyIter", "default_context", "discard_stderr", "download", "environment", "get_bz2_data",
    "get_mnist", "get_mnist_iterator", "get_zip_data", "has_tvm_ops", "is_aarch64_run", "is_cd_run",
    "is_op_runnable", "list_gpus", "retry", "set_default_context",
]  # fmt: skip

P = ParamSpec("P")


def default_context() -> Context:
    """The device on which arrays are made when no `ctx` is given."""
    return current_context()


def list_gpus() -> range:
    """The numbers of the GPUs, as a range."""
    return range(num_gpus())


def set_default_context(ctx: Context) -> None:
    """Change the device on which this thread makes arrays when no `ctx` is given.

    Args:
        ctx: The device.
    """
    Context.default_ctx = ctx


def has_tvm_ops() -> bool:
    """False: no operator comes from TVM."""
    return False


def is_op_runnable() -> bool:
    """True: every operator runs on every device."""
    return True


def is_cd_run() -> bool:
    """Whether the environment variable `CD_JOB` is 1."""
    return os.environ.get("CD_JOB") == "1"


def is_aarch64_run() -> bool:
    """Whether this is a 64-bit ARM machine."""
    return platform.machine() == "aarch64"


@contextlib.contextmanager
def environment(*args: Any) -> Iterator[None]:
    """A `with` block, or a decorator, that changes environment variables and then restores them.

    Args:
        *args: A name and a value, or a dict of them. The value None removes a variable.
    """
    changes = dict([args]) if len(args) == 2 else dict(*args)
    before = {name: os.environ.get(name) for name in changes}
    try:
        for name, value in changes.items():
            setenv(name, value)
        yield
    finally:
        for name, value in before.items():
            setenv(name, value)


@contextlib.contextmanager
def discard_stderr() -> Iterator[None]:
    """A block in which what Python writes to standard error is dropped."""
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
        yield


def retry(n: int) -> Callable[[Callable[P, object]], Callable[P, object]]:
    """A decorator that runs a test again when it raises an `AssertionError`.

    Args:
        n: The most times to run it.
    """

    def decorate(test: Callable[P, object]) -> Callable[P, object]:
        @functools.wraps(test)
        def tried(*args: P.args, **kwargs: P.kwargs) -> object:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return tried

    return decorate


class DummyIter(io.DataIter):
    """Repeat another iterator's first batch for ever, to time a model without its input.

    Args:
        real_iter: The `DataIter` to take the batch from.
    """

    def __init__(self, real_iter: Any) -> None:
        super().__init__(real_iter.batch_size)
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.real_iter = real_iter
        self.the_batch: io.DataBatch = next(real_iter)

    def next(self) -> io.DataBatch:
        return self.the_batch


def download(
    url: str,
    fname: str | None = None,
    dirname: str | None = None,
    overwrite: bool = False,
    retries: int = 5,
) -> str:
    """Download a file, and return its path.

    Args:
        url: The address to fetch.
        fname: The name to save it under; by default the last part of `url`.
        dirname: The folder to save it in; by default the current one.
        overwrite: Whether to fetch it even if the file is there.
        retries: How many more times to try after a failure.
    """
    path = os.path.join(dirname or "", fname or url.rpartition("/")[2])
    return gluon.utils.download(url, path, overwrite, retries=retries)


def get_zip_data(data_dir: str, url: str, data_origin_name: str) -> None:
    """Download a zip archive and unpack it, unless the archive is there already.

    Args:
        data_dir: The folder to unpack it in.
        url: The address to fetch.
        data_origin_name: The name under which the archive is kept in that folder.
    """
    if not os.path.exists(os.path.join(data_dir, data_origin_name)):
        with zipfile.ZipFile(download(url, data_origin_name, data_dir)) as archive:
            archive.extractall(data_dir)


def get_bz2_data(data_dir: str, data_name: str, url: str, data_origin_name: str) -> None:
    """Download a bzip2 file and unpack it, unless the unpacked file is there already.

    Args:
        data_dir: The folder to unpack it in.
        data_name: The name of the unpacked file.
        url: The address to fetch.
        data_origin_name: The name of the packed file, which is removed afterwards.
    """
    if not os.path.exists(path := os.path.join(data_dir, data_name)):
        packed = download(url, data_origin_name, data_dir)
        with bz2.open(packed) as source, replacing("get_bz2_data", path) as target:
            shutil.copyfileobj(source, target)
        os.remove(packed)


def get_mnist() -> dict[str, Buffer]:
    """MNIST as NumPy arrays, from the files that `gluon.data.vision.MNIST` finds or downloads.

    Returns:
        A dict. "train_data" and "test_data" are float32 from 0 to 1, with shape
        `(count, 1, 28, 28)`. "train_label" and "test_label" are int32 vectors.
    """
    arrays = {}
    for part in ("train", "test"):
        dataset = gluon.data.vision.MNIST(train=part == "train")
        images = dataset._data.asnumpy().transpose(0, 3, 1, 2)
        arrays[f"{part}_data"], arrays[f"{part}_label"] = images / np.float32(255), dataset._label
    return arrays


def get_mnist_iterator(
    batch_size: int, input_shape: Shape, num_parts: int = 1, part_index: int = 0
) -> tuple[io.DataIter, io.DataIter]:
    """Two iterators over MNIST: the shuffled training set, and the test set in order.

    Pixels run from 0 to 1, labels are float32, and a short last batch is dropped.

    Args:
        batch_size: The number of images in a batch.
        input_shape: The shape of one image, such as `(784,)` or `(1, 28, 28)`.
        num_parts: The number of parts among which the images are dealt in turn.
        part_index: Which part to read, from 0.
    """
    with naming("get_mnist_iterator"):
        check_part(num_parts, part_index)
    arrays, rows = get_mnist(), slice(part_index, None, num_parts)

    def batches(part: str) -> io.DataIter:
        images = arrays[f"{part}_data"][rows]
        with naming("get_mnist_iterator"):
            images = images.reshape(len(images), *input_shape)
        labels = arrays[f"{part}_label"][rows].astype(np.float32)
        return io.NDArrayIter(images, labels, batch_size, part == "train", "discard")

    return batches("train"), batches("test")
