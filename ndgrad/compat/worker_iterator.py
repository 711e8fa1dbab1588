"""The private iterator of MXNet's `DataLoader`, which loaders with their own pool extend."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Collection, Sequence
from multiprocessing.pool import AsyncResult, Pool
from typing import Self

from ndgrad.core.context import cpu_pinned
from ndgrad.gluon.data.dataloader import _placed


class MultiWorkerIter:
    """Batches in order, from `worker_fn(indices, batchify_fn, dataset)` in a pool.

    Without a `dataset` the workers are processes, which pickle each batch themselves.
    """

    def __init__(
        self,
        worker_pool: Pool,
        batchify_fn: Callable[..., object],
        batch_sampler: Collection[Sequence[int]],
        pin_memory: bool = False,
        pin_device_id: int = 0,
        *,
        worker_fn: Callable[..., object],
        prefetch: int = 0,
        dataset: object = None,
        timeout: float | None = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._batchify_fn = worker_pool, worker_fn, batchify_fn
        self._batch_sampler, self._iter = batch_sampler, iter(batch_sampler)
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._dataset, self._timeout = dataset, timeout
        self._data_buffer: dict[int, AsyncResult[object]] = {}
        self._sent_idx = self._rcvd_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Self:
        return self

    def _push_next(self) -> None:
        if (indices := next(self._iter, None)) is not None:
            arguments = indices, self._batchify_fn, self._dataset
            pending = self._worker_pool.apply_async(self._worker_fn, arguments)
            self._data_buffer[self._sent_idx] = pending
            self._sent_idx += 1

    def __next__(self) -> object:
        self._push_next()
        if self._rcvd_idx == self._sent_idx:
            raise StopIteration
        batch = self._data_buffer.pop(self._rcvd_idx).get(self._timeout)
        self._rcvd_idx += 1
        if self._dataset is None and isinstance(batch, bytes):
            batch = pickle.loads(batch)
        return _placed(batch, cpu_pinned(self._pin_device_id)) if self._pin_memory else batch

    next = __next__
