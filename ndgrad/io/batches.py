"""What every iterator yields, and the interface that it offers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import InvalidTypeError, UnsupportedError
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int


class _NameAndShape(NamedTuple):
    name: str
    shape: Shape


class DataDesc(_NameAndShape):
    """The pair `(name, shape)` for one array of a batch, with its `dtype` and `layout`."""

    dtype: Any
    layout: str | None

    def __new__(
        cls, name: str, shape: Shape, dtype: DTypeLike = np.float32, layout: str | None = "NCHW"
    ) -> Self:
        described = super().__new__(cls, name, shape)
        described.dtype, described.layout = dtype, layout
        return described

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The position of "N" in a layout, or -1 if it has none."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(
        shapes: Iterable[tuple[str, Shape]], types: Iterable[tuple[str, DTypeLike]] | None
    ) -> list[DataDesc]:
        """Descriptions from pairs `(name, shape)` and, if given, pairs `(name, dtype)`."""
        if types is None:
            return [DataDesc(name, shape) for name, shape in shapes]
        dtypes = dict(types)
        return [DataDesc(name, shape, dtypes[name]) for name, shape in shapes]


@dataclass(eq=False)
class DataBatch:
    """Lists of `data` and `label` arrays. The last `pad` rows only fill the batch up."""

    data: Any
    label: Any = None
    pad: int | None = None
    index: Any = None
    bucket_key: Any = None
    provide_data: list[DataDesc] | None = None
    provide_label: list[DataDesc] | None = None

    def __post_init__(self) -> None:
        if not all(
            each is None or isinstance(each, (list, tuple)) for each in (self.data, self.label)
        ):
            raise InvalidTypeError("DataBatch: data and label must be lists of arrays")


class DataIter:
    """One pass over batches; `reset` starts the next.

    A subclass defines `next`, or else `iter_next` with `getdata`, `getlabel` and `getpad`.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """The next batch. Raises `StopIteration` at the end of the pass."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Go back to the start."""

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        raise UnsupportedError(f"{type(self).__name__} defines neither next nor iter_next")

    def getdata(self) -> Any:
        """The data of the current batch."""

    def getlabel(self) -> Any:
        """The labels of the current batch."""

    def getpad(self) -> int | None:
        """How many rows of the current batch are filling."""
        return None

    def getindex(self) -> Any:
        """The row numbers of the current batch, if they are known."""


class BatchSource(DataIter):
    """An iterator that offers both ways to iterate, over `_advance`."""

    _batch = DataBatch(None)

    def _advance(self) -> DataBatch | None:
        raise NotImplementedError

    def iter_next(self) -> bool:
        batch = self._advance()
        self._batch = batch or BatchSource._batch
        return batch is not None

    def next(self) -> DataBatch:
        batch, made = super().next(), self._batch
        batch.bucket_key = made.bucket_key
        batch.provide_data, batch.provide_label = made.provide_data, made.provide_label
        return batch

    def getdata(self) -> Any:
        return self._batch.data

    def getlabel(self) -> Any:
        return self._batch.label

    def getpad(self) -> int | None:
        return self._batch.pad

    def getindex(self) -> Any:
        return self._batch.index


class _OneArray(list[NDArray]):
    """A list of one array, as released, with that array's attributes, since MXNet gives it bare."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self[0], name)


class MXDataIter(BatchSource):
    """The base of the iterators that read files. A batch has one data and one label array."""

    provide_data: list[DataDesc]
    provide_label: list[DataDesc]

    def getdata(self) -> Any:
        return self._batch.data and _OneArray(self._batch.data)

    def getlabel(self) -> Any:
        return self._batch.label and _OneArray(self._batch.label)

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return self._batch


def check_part(num_parts: int, part_index: int) -> None:
    if as_int(part_index, "part_index", least=0) >= as_int(num_parts, "num_parts", least=1):
        raise ValueError(f"part_index {part_index} is not below num_parts, {num_parts}")
