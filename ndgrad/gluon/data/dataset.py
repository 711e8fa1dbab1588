"""Collections of samples."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ndgrad.core.disk import Path, as_path
from ndgrad.core.errors import InvalidValueError, UnsupportedError
from ndgrad.gluon.data.sampler import FilterSampler, Indexed
from ndgrad.ndarray import NDArray
from ndgrad.recordio import MXIndexedRecordIO


class Dataset:
    """The base class of collections of samples. A subclass defines `__getitem__` and `__len__`.

    Examples:
        >>> numbers = mx.gluon.data.SimpleDataset(range(6))
        >>> list(numbers.filter(lambda n: n % 2).transform(lambda n: 10 * n))
        [10, 30, 50]
    """

    def __getitem__(self, idx: int) -> Any:
        raise UnsupportedError(f"{type(self).__name__} has no __getitem__ method")

    def __len__(self) -> int:
        raise UnsupportedError(f"{type(self).__name__} has no __len__ method")

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def sample(self, sampler: Iterable[int]) -> Dataset:
        """A dataset of the samples at some indices.

        Args:
            sampler: A `Sampler`, or any iterable of indices. It is read once, now.
        """
        return _Subset(self, list(sampler))

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """A dataset of the samples that pass a test. Every sample is read and tested now.

        Args:
            fn: Takes a whole sample, and says whether to keep it.
        """
        return self.sample(FilterSampler(fn, self))

    def take(self, count: int | None) -> Dataset:
        """A dataset of the first samples.

        Args:
            count: The most to keep, or None for all.
        """
        return self.sample(range(len(self))[:count])

    def shard(self, num_shards: int, index: int) -> Dataset:
        """One of several runs of consecutive samples, such as one for each rank.

        Args:
            num_shards: The number of runs. If it does not divide the length, the first ones are
                longer by 1.
            index: Which run, from 0.
        """
        if not 0 <= index < num_shards:
            raise InvalidValueError(f"shard: there is no shard {index} of {num_shards}")
        least, longer = divmod(len(self), num_shards)
        start = index * least + min(index, longer)
        return self.sample(range(start, start + least + (index < longer)))

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """A dataset of what a function makes of each sample.

        Args:
            fn: Gives the new sample. A sample that is a tuple is passed as separate arguments.
            lazy: Whether to call `fn` at each access, as random augmentation needs, or once now.
        """
        transformed = _Transformed(self, fn)
        return transformed if lazy else SimpleDataset(list(transformed))

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """A dataset in which a function changes each sample's first part, and the label stays.

        Args:
            fn: Takes that part, such as an image, and gives the new one.
            lazy: Whether to call `fn` at each access, as random augmentation needs, or once now.
        """
        return self.transform(functools.partial(_on_first, fn), lazy)


def _on_first(fn: Callable[[Any], Any], first: NDArray, *rest: float) -> Any:
    return (fn(first), *rest) if rest else fn(first)


class SimpleDataset(Dataset):
    """A dataset whose samples are the items of a sequence.

    Args:
        data: A list, an array, or anything else with a length and items. It is not copied.
    """

    def __init__(self, data: Indexed) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: int) -> Any:
        return self._data[idx]


class _Subset(SimpleDataset):
    def __init__(self, dataset: Dataset, indices: list[int]) -> None:
        super().__init__(indices)
        self._dataset = dataset

    def __getitem__(self, idx: int) -> Any:
        return self._dataset[self._data[idx]]


class _Transformed(SimpleDataset):
    def __init__(self, dataset: Dataset, fn: Callable[..., Any]) -> None:
        super().__init__(dataset)
        self._fn = fn

    def __getitem__(self, idx: int) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)


class ArrayDataset(Dataset):
    """A dataset of arrays side by side: sample `i` is the tuple of their items `i`.

    Args:
        *args: Arrays, lists or datasets of one length. With only one, a sample is its item and no
            tuple.

    Examples:
        >>> mx.gluon.data.ArrayDataset(["a", "b"], [0, 1])[1]
        ('b', 1)
    """

    def __init__(self, *args: Indexed) -> None:
        if len(lengths := {len(each) for each in args}) != 1:
            raise InvalidValueError(
                f"ArrayDataset: needs arrays of one length, not {sorted(lengths)}"
            )
        # A vector's items should be numbers, and an NDArray's would have shape (1,).
        self._data = [x.asnumpy() if isinstance(x, NDArray) and x.ndim == 1 else x for x in args]

    def __len__(self) -> int:
        return len(self._data[0])

    def __getitem__(self, idx: int) -> Any:
        return self._data[0][idx] if len(self._data) == 1 else tuple(x[idx] for x in self._data)


class RecordFileDataset(Dataset):
    """A dataset of the records in a RecordIO file, as bytes.

    Args:
        filename: The path of the `.rec` file. Its index has the same name, ending in `.idx`.
    """

    def __init__(self, filename: Path) -> None:
        self.filename = as_path(type(self).__name__, filename)
        self.idx_file = os.path.splitext(self.filename)[0] + ".idx"
        self._record = MXIndexedRecordIO(self.idx_file, self.filename, "r")

    def __len__(self) -> int:
        return len(self._record.keys)

    def __getitem__(self, idx: int) -> Any:
        return self._record.read_idx(self._record.keys[idx])
