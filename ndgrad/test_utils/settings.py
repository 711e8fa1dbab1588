"""The surroundings of a test: its device, environment, retries and data."""

from __future__ import annotations

import bz2
import contextlib
import functools
import os
import platform
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec

import numpy as np

from ndgrad import gluon, io
from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context, current_context, num_gpus
from ndgrad.core.disk import replacing
from ndgrad.core.dtypes import Shape

__all__ = [
    "DummyIter", "default_context", "discard_stderr", "download", "environment", "get_bz2_data",
    "get_mnist", "get_mnist_iterator", "get_zip_data", "has_tvm_ops", "is_aarch64_run", "is_cd_run",
    "is_op_runnable", "list_gpus", "retry", "set_default_context",
]  # fmt: skip

P = ParamSpec("P")


def default_context() -> Context:
    """Where arrays are made when no `ctx` is given."""
    return current_context()


def list_gpus() -> range:
    """The numbers of the cards."""
    return range(num_gpus())


def set_default_context(ctx: Context) -> None:
    """Change this thread's default device."""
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
    """A block with other environment variables: a name and a value, or a dict. None unsets one."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})

    changes = dict([args]) if len(args) == 2 else dict(*args)
    before = {name: os.environ.get(name) for name in changes}
    try:
        apply(changes)
        yield
    finally:
        apply(before)


@contextlib.contextmanager
def discard_stderr() -> Iterator[None]:
    """A block in which what Python writes to standard error is dropped."""
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
        yield


def retry(n: int) -> Callable[[Callable[P, object]], Callable[P, object]]:
    """A decorator that gives a test `n` tries to pass its assertions."""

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
    """Gives the first batch of another iterator for ever, to time a model without its input."""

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
    """`gluon.utils.download`, to `fname` in `dirname`; by default to the address's own name."""
    path = os.path.join(dirname or "", fname or url.rpartition("/")[2])
    return gluon.utils.download(url, path, overwrite, retries=retries)


def get_zip_data(data_dir: str, url: str, data_origin_name: str) -> None:
    """Download a zip file as `data_origin_name` in `data_dir`, and unpack it, if it is new."""
    if not os.path.exists(os.path.join(data_dir, data_origin_name)):
        with zipfile.ZipFile(download(url, data_origin_name, data_dir)) as archive:
            archive.extractall(data_dir)


def get_bz2_data(data_dir: str, data_name: str, url: str, data_origin_name: str) -> None:
    """Download a bzip2 file and unpack it as `data_name` in `data_dir`, unless that is there."""
    if not os.path.exists(path := os.path.join(data_dir, data_name)):
        packed = download(url, data_origin_name, data_dir)
        with bz2.open(packed) as source, replacing("get_bz2_data", path) as target:
            shutil.copyfileobj(source, target)
        os.remove(packed)


def get_mnist() -> dict[str, Buffer]:
    """`gluon.data.vision.MNIST` as "train_data", "train_label", "test_data" and "test_label".

    The images are float32 from 0 to 1, of shape (count, 1, 28, 28).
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
    """Iterators over one of `num_parts` parts of `get_mnist`: for training, and for testing."""
    arrays, rows = get_mnist(), slice(part_index, None, num_parts)

    def batches(part: str) -> io.DataIter:
        images = arrays[f"{part}_data"][rows].reshape(-1, *input_shape)
        labels = arrays[f"{part}_label"][rows].astype(np.float32)
        return io.NDArrayIter(images, labels, batch_size, part == "train", "discard")

    return batches("train"), batches("test")
