"""Iterators over other iterators."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Protocol

from ndgrad import random
from ndgrad.core.backend import Buffer
from ndgrad.core.errors import InvalidValueError
from ndgrad.io.batches import BatchSource, DataBatch, DataDesc
from ndgrad.ndarray import NDArray

Renamings = Sequence[Mapping[str, str]]


class Batches(Protocol):
    """What is needed of an iterator, which need not be a `DataIter`."""

    @property
    def batch_size(self) -> int: ...
    @property
    def provide_data(self) -> list[DataDesc]: ...
    @property
    def provide_label(self) -> list[DataDesc]: ...
    def next(self) -> DataBatch: ...
    def reset(self) -> None: ...


def _next_of(batches: Batches) -> DataBatch | None:
    try:
        return batches.next() if hasattr(batches, "next") else next(batches)  # type: ignore[call-overload]
    except StopIteration:
        return None


class ResizeIter(BatchSource):
    """Another iterator, cut short or repeated so that each pass has `size` batches.

    Args:
        data_iter: The iterator. It is reset whenever it runs out.
        size: The number of batches in a pass.
        reset_internal: Have `reset` also reset `data_iter`. If False, a pass goes on from where the
            last one stopped.
    """

    def __init__(self, data_iter: Batches, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self._given = 0

    def reset(self) -> None:
        self._given = 0
        if self.reset_internal:
            self.data_iter.reset()

    def _advance(self) -> DataBatch | None:
        if self._given >= self.size:
            return None
        self._given += 1
        if (batch := _next_of(self.data_iter)) is None:
            self.data_iter.reset()
            batch = _next_of(self.data_iter)
        return batch


class PrefetchingIter(BatchSource):
    """One or more iterators side by side, each a batch ahead on a thread of its own.

    A batch has the arrays of them all. An iterator's error is raised when its batch is asked for.

    Args:
        iters: An iterator, or a list of iterators with the same number of rows.
        rename_data: For each iterator, a dict from the names of its data arrays to new ones.
        rename_label: The same for the labels.

    Examples:
        >>> parts = [mx.io.NDArrayIter(mx.nd.ones((4, n)), batch_size=2) for n in (3, 5)]
        >>> both = mx.io.PrefetchingIter(parts, rename_data=[{"data": "a"}, {"data": "b"}])
        >>> [tuple(each) for each in both.provide_data]
        [('a', (2, 3)), ('b', (2, 5))]
    """

    def __init__(
        self,
        iters: Batches | Sequence[Batches],
        rename_data: Renamings | None = None,
        rename_label: Renamings | None = None,
    ) -> None:
        self.iters = list(iters) if isinstance(iters, Sequence) else [iters]
        self.n_iter = len(self.iters)
        renamings = [each for each in (rename_data, rename_label) if each is not None]
        if not self.iters or any(len(each) != self.n_iter for each in renamings):
            raise InvalidValueError("PrefetchingIter: needs iterators, and one renaming for each")
        self.rename_data, self.rename_label = rename_data, rename_label
        super().__init__(self.provide_data[0][1][0])
        if hasattr(self.iters[0], "default_bucket_key"):
            self.default_bucket_key = self.iters[0].default_bucket_key
        self._threads = ThreadPoolExecutor(self.n_iter, "ndgrad-prefetch")
        self._pending = self._request()
        self._kind = "PrefetchingIter"
        if all(id(each) in random._iterators for each in self.iters):
            random._iterators[id(self)] = self

    def _progress(self) -> list[NDArray]:
        return []

    def _resumption(self, progress: list[Buffer]) -> Callable[[], None]:
        wait(self._pending)  # or a batch that is being made would draw from the restored state
        return lambda: None

    @property
    def provide_data(self) -> list[DataDesc]:
        """The data arrays of all the iterators, under their new names."""
        return _renamed([each.provide_data for each in self.iters], self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The label arrays of all the iterators, under their new names."""
        return _renamed([each.provide_label for each in self.iters], self.rename_label)

    def _request(self) -> list[Future[DataBatch | None]]:
        return [self._threads.submit(_next_of, each) for each in self.iters]

    def reset(self) -> None:
        wait(self._pending)
        for each in self.iters:
            each.reset()
        self._pending = self._request()

    def _advance(self) -> DataBatch | None:
        batches = [batch for each in self._pending if (batch := each.result()) is not None]
        if not batches:
            return None
        first = batches[0]
        if len(batches) < self.n_iter or any(batch.pad != first.pad for batch in batches):
            raise InvalidValueError("PrefetchingIter: the iterators have different numbers of rows")
        # An iterator may change its description with each batch, so read it before the next.
        data = [b.provide_data or i.provide_data for b, i in zip(batches, self.iters, strict=True)]
        label = [
            b.provide_label or i.provide_label for b, i in zip(batches, self.iters, strict=True)
        ]
        joined = DataBatch(
            [array for batch in batches for array in batch.data],
            [array for batch in batches for array in batch.label or ()],
            first.pad,
            first.index,
            first.bucket_key,
            _renamed(data, self.rename_data),
            _renamed(label, self.rename_label),
        )
        self._pending = self._request()
        return joined


def _renamed(groups: list[list[DataDesc]], renamings: Renamings | None) -> list[DataDesc]:
    if renamings is None:
        return [each for group in groups for each in group or ()]
    return [
        DataDesc(names.get(each[0], each[0]), each[1], **getattr(each, "__dict__", {}))
        for group, names in zip(groups, renamings, strict=True)
        for each in group or ()
    ]
