"""Batches from arrays in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad import ndarray as nd
from ndgrad import random
from ndgrad.core.errors import naming
from ndgrad.io.batches import BatchSource, DataBatch, DataDesc
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int, one_of


def _named(given: Any, name: str) -> list[tuple[str, NDArray]]:
    if not isinstance(given, Mapping):
        listed = [] if given is None else given if isinstance(given, (list, tuple)) else [given]
        given = {name if len(listed) == 1 else f"_{i}_{name}": x for i, x in enumerate(listed)}
    else:
        given = dict(sorted(given.items()))
    for key, source in given.items():
        if not hasattr(source, "shape") and not isinstance(source, list):
            raise TypeError(f"{key} must be an array, not {type(source).__name__}")
    return [(key, x if isinstance(x, NDArray) else nd.array(x)) for key, x in given.items()]


class NDArrayIter(BatchSource):
    """Batches of the rows of arrays that are in memory.

    Args:
        data: A dense or CSR NDArray or a NumPy array, or a list or dict of them, all of one length.
            A dict gives the names, and its arrays come in the order of their sorted names.
        label: The labels, in the same forms.
        batch_size: The number of rows in a batch.
        shuffle: Take the rows in a new order in each pass, drawn from `np.random`.
        last_batch_handle: What becomes of rows that do not fill a batch. "pad" fills it from the
            start of the pass, "discard" drops them, and "roll_over" puts them first in the next
            pass. The batch's `pad` counts the rows that were added or carried over.
        data_name: The name of a lone data array. Those in a list are called `_0_data` and so on.
        label_name: The same for the labels.
        layout: The layout that `provide_data` reports. Batches are always cut along the first axis.

    Examples:
        >>> rows = mx.io.NDArrayIter(mx.nd.arange(3), batch_size=2)
        >>> [(batch.data[0].asnumpy().tolist(), batch.pad) for batch in rows]
        [([0.0, 1.0], 0), ([2.0, 0.0], 1)]
    """

    _in_pass = _reset_is_due = False

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        with naming("NDArrayIter"):
            super().__init__(as_int(batch_size, "batch_size", least=1))
            one_of(last_batch_handle, ("pad", "discard", "roll_over"), "last_batch_handle")
            self.data, self.label = _named(data, data_name), _named(label, label_name)
            lengths = {name: len(array) for name, array in self.data + self.label}
            if not self.data or len(set(lengths.values())) > 1:
                raise ValueError(f"needs data, and arrays of one length, but got lengths {lengths}")
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.num_data = len(self.data[0][1])
        self._order = np.arange(self.num_data)
        self.hard_reset()
        self._kind = f"NDArrayIter {self.num_data} {bool(shuffle)} {last_batch_handle}"
        if shuffle or last_batch_handle == "roll_over":
            random._iterators[id(self)] = self

    def _progress(self) -> list[NDArray]:
        """The order, and the rows that wait. A pass that is under way would start again."""
        under_way = self._in_pass and not self._is_spent()
        waiting = self._order if under_way else self._waiting
        return [nd.from_numpy(rows, zero_copy=False) for rows in (self._order, waiting)]

    def _resumption(self, progress: list[HostArray[np.int64]]) -> Callable[[], None]:
        (order, waiting), rows = progress, np.arange(self.num_data)
        if not np.array_equal(np.sort(order), rows) or not np.isin(waiting, rows).all():
            raise ValueError("an iterator's rows are not those of its data")

        def resume() -> None:
            self._order = order
            if not self._in_pass:
                self._waiting, self._carried = waiting, max(0, len(waiting) - len(order))
                self._reset_is_due = len(waiting) < len(order)

        return resume

    def _is_spent(self) -> bool:
        return len(self._waiting) < (1 if self.last_batch_handle == "pad" else self.batch_size)

    @property
    def provide_data(self) -> list[DataDesc]:
        """The name, batch shape and dtype of each data array."""
        return self._describe(self.data, self.layout)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The name, batch shape and dtype of each label array."""
        return self._describe(self.label, "NCHW")

    def _describe(self, arrays: list[tuple[str, NDArray]], layout: str) -> list[DataDesc]:
        return [
            DataDesc(name, (self.batch_size, *x.shape[1:]), x.dtype, layout) for name, x in arrays
        ]

    def hard_reset(self) -> None:
        """Go back to the start, and forget any rows that would roll over."""
        self._waiting = self._order[:0]
        self.reset()

    def reset(self) -> None:
        rolls = self.last_batch_handle == "roll_over" and len(self._waiting) < self.batch_size
        carried = self._waiting if rolls else self._order[:0]
        if self.shuffle:
            np.random.shuffle(self._order)
        self._waiting, self._carried = np.concatenate([carried, self._order]), len(carried)
        self._in_pass = self._reset_is_due = False

    def _advance(self) -> DataBatch | None:
        if self._reset_is_due:  # the state was saved between the end of a pass and its reset
            self.reset()
        self._in_pass = not self._is_spent()
        if not self._in_pass:
            return None
        rows = self._waiting[: self.batch_size]
        missing = self.batch_size - len(rows)
        self._waiting = self._waiting[self.batch_size :]
        pad, self._carried = missing or self._carried, 0  # MXNet reports carried rows as `pad`
        rows = np.concatenate([rows, self._order[np.arange(missing) % self.num_data]])
        data, label = ([x[rows] for _, x in arrays] for arrays in (self.data, self.label))
        return DataBatch(data, label, pad)
