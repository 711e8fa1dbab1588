"""`mxnet.contrib.io`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from numpy.typing import DTypeLike

from ndgrad import ndarray as nd
from ndgrad.io import DataDesc, DataIter
from ndgrad.ndarray import NDArray

__all__ = ["DataLoaderIter"]


class DataLoaderIter(DataIter):
    """A `DataLoader` of data and labels as a `DataIter`. A short batch is padded with zeros."""

    def __init__(
        self,
        loader: Iterable[Sequence[NDArray]],
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
    ) -> None:
        data, label = self._batch = next(iter(loader))
        super().__init__(len(data))
        self._loader, self.dtype = loader, dtype
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]
        self.reset()

    def reset(self) -> None:
        self._batches = iter(self._loader)

    def iter_next(self) -> bool:
        self._batch = next(self._batches, ())
        return len(self._batch) > 0

    def _padded(self, rows: NDArray) -> list[NDArray]:
        whole = nd.zeros((self.batch_size, *rows.shape[1:]), rows.ctx, self.dtype)
        whole[: len(rows)] = rows.astype(self.dtype, copy=False)
        return [whole]

    def getdata(self) -> list[NDArray]:
        return self._padded(self._batch[0])

    def getlabel(self) -> list[NDArray]:
        return self._padded(self._batch[1])

    def getpad(self) -> int:
        return self.batch_size - len(self._batch[0])
