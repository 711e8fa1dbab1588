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
    """The description of one array of a batch. It unpacks as the pair `(name, shape)`.

    Args:
        name: The name of the model's input that takes the array.
        shape: Its shape, with the batch axis.
        dtype: The type of its entries.
        layout: A letter for each axis, where "N" marks the batch axis.
    """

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
        """Give the position of "N" in a layout, or -1 if it has none.

        Args:
            layout: A letter for each axis, such as "NCHW" or "TNC". None gives 0.
        """
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(
        shapes: Iterable[tuple[str, Shape]], types: Iterable[tuple[str, DTypeLike]] | None
    ) -> list[DataDesc]:
        """Make a list of descriptions.

        Args:
            shapes: Pairs `(name, shape)`.
            types: Pairs `(name, dtype)` for the same names, or None for float32.
        """
        if types is None:
            return [DataDesc(name, shape) for name, shape in shapes]
        dtypes = dict(types)
        return [DataDesc(name, shape, dtypes[name]) for name, shape in shapes]


@dataclass(eq=False)
class DataBatch:
    """One batch, as an iterator gives it.

    Args:
        data: A list of arrays, one for each input.
        label: A list of label arrays.
        pad: How many rows at the end only fill the batch up, and should not be scored.
        index: The rows' numbers or ids, if they are known.
        bucket_key: Selects the graph in a `BucketingModule`.
        provide_data: Describes `data`, if its shapes change from batch to batch.
        provide_label: The same for `label`.
    """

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
    """The base of iterators over batches. A `for` loop makes one pass; `reset` starts the next.

    A subclass defines `reset` and `next`; or, in place of `next`, `iter_next` with `getdata`,
    `getlabel` and `getpad`. For a `Module` it also has `provide_data` and `provide_label`, which
    are lists of `DataDesc`.

    Args:
        batch_size: The number of rows in a batch.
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
        """The list of data arrays of the batch that `iter_next` moved to."""

    def getlabel(self) -> Any:
        """The list of label arrays of the batch that `iter_next` moved to."""

    def getpad(self) -> int | None:
        """How many rows at the end of the current batch only fill it up."""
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
    """The base of the iterators that read files. A batch has one data and one label array.

    Args:
        batch_size: The number of rows in a batch.
    """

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
