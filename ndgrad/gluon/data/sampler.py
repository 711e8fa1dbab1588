"""The orders in which a dataset's samples are visited."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad import random
from ndgrad.core.errors import naming
from ndgrad.ndarray import NDArray, from_numpy
from ndgrad.operator.arguments import as_int, one_of


class Indexed(Protocol):
    """A `Dataset`, a list, an array, or anything else with a length and items."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


class Sampler:
    """The base class of orders in which to visit a dataset.

    A subclass defines `__iter__`, which gives indices, and `__len__`.
    """

    _indices: Sequence[int]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class SequentialSampler(Sampler):
    """The indices from `start` to `start + length - 1`, in order.

    Args:
        length: The number of indices.
        start: The first index.
    """

    def __init__(self, length: int, start: int = 0) -> None:
        self._indices = range(start, start + length)


class RandomSampler(Sampler):
    """The indices from 0 to `length - 1`, which `numpy.random` shuffles anew for each pass.

    Args:
        length: The number of indices.
    """

    def __init__(self, length: int) -> None:
        self._indices = range(length)

    def __iter__(self) -> Iterator[int]:
        order: list[int] = np.random.permutation(len(self)).tolist()
        return iter(order)


class FilterSampler(Sampler):
    """The indices of the samples that pass a test, in order.

    Args:
        fn: Takes a whole sample, and says whether to keep it.
        dataset: The samples, all of which are read and tested now.
    """

    def __init__(self, fn: Callable[[Any], Any], dataset: Indexed) -> None:
        self._indices = [i for i in range(len(dataset)) if fn(dataset[i])]


class BatchSampler(Sampler):
    """Group another sampler's indices into lists, one for each batch.

    Args:
        sampler: The sampler, or a sequence of indices.
        batch_size: The length of each list.
        last_batch: What happens to a short last list: "keep", "discard", or "rollover" into the
            next pass.

    Examples:
        >>> list(mx.gluon.data.BatchSampler(range(5), 2))
        [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self, sampler: Sampler | Sequence[int], batch_size: int, last_batch: str = "keep"
    ) -> None:
        with naming("BatchSampler"):
            one_of(last_batch, ("keep", "discard", "rollover"), "last_batch")
            self._batch_size = as_int(batch_size, "batch_size", least=1)
        self._sampler, self._last_batch = sampler, last_batch
        self._carried: list[int] = []
        if last_batch == "rollover":
            self._kind = f"BatchSampler {self._batch_size}"
            random._iterators[id(self)] = self

    def _progress(self) -> list[NDArray]:
        indices = [index for index in self._carried if isinstance(index, Integral)]
        return [from_numpy(np.array(indices, np.int64))]

    def _resumption(self, progress: list[HostArray[np.int64]]) -> Callable[[], None]:
        (carried,) = progress
        if len(carried) >= self._batch_size:
            raise ValueError("more than a batch rolls over")
        return lambda: setattr(self, "_carried", carried.tolist())

    def __iter__(self) -> Iterator[list[int]]:
        batch, self._carried = self._carried, []
        for index in self._sampler:
            batch.append(index)
            if len(batch) == self._batch_size:
                yield batch
                batch = []
        if batch and self._last_batch == "keep":
            yield batch
        elif self._last_batch == "rollover":
            self._carried = batch

    def __len__(self) -> int:
        full, rest = divmod(len(self._carried) + len(self._sampler), self._batch_size)
        return full + (rest > 0 and self._last_batch == "keep")
