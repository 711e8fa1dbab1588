"""Batches from a dataset, made ahead of time by workers."""

from __future__ import annotations

import collections
import itertools
import multiprocessing
import os
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.backend import HOST
from ndgrad.core.context import CPU, Context, current_context
from ndgrad.core.errors import InvalidValueError, MXNetError, naming
from ndgrad.core.numpy_mode import as_active
from ndgrad.core.threads import set_num_threads
from ndgrad.gluon.data.dataset import ArrayDataset
from ndgrad.gluon.data.sampler import (
    BatchSampler,
    Indexed,
    RandomSampler,
    Sampler,
    SequentialSampler,
)
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_int


class WorkerTimeoutError(MXNetError, TimeoutError):
    """A worker did not deliver its batch in time."""


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack samples along a new first axis; tuples give a list with one array for each part."""
    if isinstance(data[0], tuple):
        return [default_batchify_fn(part) for part in zip(*data, strict=True)]
    if isinstance(data[0], NDArray):
        # A row of a sparse array keeps its first axis already.
        is_dense = data[0].stype == "default"
        return as_active(nd.stack(*data)) if is_dense else nd.concat(*data, dim=0)
    values = np.asarray(data)
    return as_active(nd.array(values, dtype=values.dtype))


default_mp_batchify_fn = default_batchify_fn


def _batch(dataset: Any, batchify: Callable[[Any], Any], indices: Sequence[int]) -> Any:
    plain = type(dataset) is ArrayDataset and batchify is default_batchify_fn
    if plain and all(isinstance(x, (NDArray, np.ndarray)) for x in dataset._data):
        rows = np.asarray(indices)  # one gather for each array, instead of one for each sample
        parts = [
            as_active(x[rows]) if isinstance(x, NDArray) else default_batchify_fn(x[rows])
            for x in dataset._data
        ]
        return parts if len(parts) > 1 else parts[0]
    return batchify([dataset[i] for i in indices])


_worker_source: list[Any] = []  # in a worker process: the dataset, and how to make a batch


def _start_worker(dataset: object, batchify: Callable[[Any], Any]) -> None:
    _worker_source[:] = dataset, batchify
    set_num_threads(1)
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()


def _exit_with_parent(first_parent: int) -> None:
    """A parent that is killed cannot dismiss its workers."""
    parent = multiprocessing.parent_process()
    # Other forked children may hold the pipe open that `is_alive` watches.
    while parent is not None and parent.is_alive() and os.getppid() == first_parent:
        parent.join(0.5)
    os._exit(1)


def _start_method() -> str:
    """The program's own choice, or else fork on Linux and the system's default elsewhere.

    Forked workers share the dataset's memory, and can run lambdas and unguarded scripts, which
    programs for MXNet rely on. On macOS, forking is unsafe.
    """
    method = multiprocessing.get_start_method(allow_none=True)
    # Any use of multiprocessing sets Python's default, forkserver from 3.14, as if it were chosen.
    if method is None or method == multiprocessing.get_all_start_methods()[0]:
        return "fork" if sys.platform == "linux" else "spawn"
    return method


def _batch_in_process(indices: Sequence[int], seed: int) -> Any:
    # Each batch has its own seed, so workers neither repeat each other nor depend on their timing.
    HOST.seed(seed)
    np.random.seed(seed)
    random.seed(seed)
    dataset, batchify = _worker_source
    with CPU:
        return _batch(dataset, batchify, indices)


def _batch_in_thread(
    dataset: object, batchify: Callable[[Any], Any], indices: Sequence[int], seed: int
) -> Any:
    HOST.seed_thread(seed)  # the global generators of NumPy and Python cannot be divided so
    return _batch(dataset, batchify, indices)


def _placed(batch: Any, ctx: Context) -> Any:
    if type(batch) in (list, tuple):
        return type(batch)(_placed(part, ctx) for part in batch)
    return batch.as_in_context(ctx) if isinstance(batch, NDArray) else batch


class DataLoader:
    """Iterate over a dataset in batches, which workers can prepare ahead of time.

    Workers last for one pass, and their errors are raised here. Processes start by fork on Linux
    and by spawn elsewhere, unless `multiprocessing.set_start_method` has replaced Python's default.

    Args:
        dataset: A `Dataset`, or anything else with a length and items.
        batch_size: The number of samples in a batch.
        shuffle: Whether each pass has a new random order, which `numpy.random.seed` fixes.
        sampler: Instead of `shuffle`, the indices of the samples, in the order to visit them.
        last_batch: What happens to a short last batch: "keep" (the default), "discard", or
            "rollover" into the next pass.
        batch_sampler: Instead of those four, a list of indices for each batch.
        batchify_fn: Makes a batch from a list of samples. By default they are stacked along a new
            first axis, and tuples give a list with an array for each part.
        num_workers: The number of workers. With 0, batches are made in this thread as they are
            needed.
        pin_memory: A hint that changes nothing.
        pin_device_id: A hint that changes nothing.
        prefetch: How many batches the workers make ahead; `2 * num_workers` by default.
        thread_pool: Whether the workers are threads, and not processes.
        timeout: The seconds to wait for a worker's batch before raising a `TimeoutError`.
        auto_reload: A hint that changes nothing.

    Examples:
        >>> samples = mx.gluon.data.ArrayDataset(mx.nd.ones((5, 3)), mx.nd.arange(5))
        >>> [x.shape for x, y in mx.gluon.data.DataLoader(samples, batch_size=2)]
        [(2, 3), (2, 3), (1, 3)]
    """

    _ahead: Iterator[Any] | None = None

    def __init__(
        self,
        dataset: Indexed,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Sampler | Sequence[int] | None = None,
        last_batch: str | None = None,
        batch_sampler: Sampler | Sequence[Sequence[int]] | None = None,
        batchify_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
        auto_reload: bool = False,
    ) -> None:
        if batch_sampler is None:
            if batch_size is None or (shuffle and sampler is not None):
                raise InvalidValueError(
                    "DataLoader: give batch_size, and at most one of shuffle and sampler"
                )
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        elif shuffle or any(given is not None for given in (batch_size, sampler, last_batch)):
            raise InvalidValueError(
                "DataLoader: batch_sampler replaces batch_size, shuffle, sampler and last_batch"
            )
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = batchify_fn or default_batchify_fn
        with naming("DataLoader"):
            self._num_workers = as_int(num_workers, "num_workers", least=0)
            self._prefetch = as_int(
                2 * num_workers if prefetch is None else prefetch, "prefetch", least=0
            )
        self._thread_pool, self._timeout = thread_pool, timeout

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._num_workers:
            batches, self._ahead = self._ahead or self._started(), None
            return batches
        return (
            _batch(self._dataset, self._batchify_fn, indices) for indices in self._batch_sampler
        )

    def refresh(self) -> None:
        """Have the workers start on the next pass now."""
        self._ahead = self._started() if self._num_workers else None

    def clean(self) -> None:
        """End the workers that `refresh` started."""
        self._ahead = None

    def _started(self) -> Iterator[Any]:
        batches = self._from_workers()
        next(batches)
        return batches

    def _workers(self) -> tuple[Executor, Callable[[Sequence[int]], Future[Any]]]:
        source = self._dataset, self._batchify_fn
        seeds = np.random.default_rng(HOST.generator.integers(2**63))
        if self._thread_pool:
            threads = ThreadPoolExecutor(self._num_workers)
            return threads, lambda indices: threads.submit(
                _batch_in_thread, *source, indices, int(seeds.integers(2**32))
            )
        method = _start_method()
        processes = ProcessPoolExecutor(
            self._num_workers, multiprocessing.get_context(method), _start_worker, source
        )

        def submit(indices: Sequence[int]) -> Future[Any]:
            try:
                return processes.submit(_batch_in_process, indices, int(seeds.integers(2**32)))
            except (pickle.PicklingError, AttributeError, TypeError) as error:
                raise MXNetError(
                    f"DataLoader: workers started by {method!r} need a dataset and batchify_fn "
                    f"that can be pickled ({error}); use named functions, or thread_pool=True"
                ) from error

        return processes, submit

    def _from_workers(self) -> Iterator[Any]:
        pool, submit = self._workers()
        requests = map(submit, self._batch_sampler)
        pending: collections.deque[Future[Any]] = collections.deque()
        patience = self._timeout
        try:
            pending.extend(itertools.islice(requests, self._prefetch))
            yield None  # the workers have started
            while True:
                pending.extend(itertools.islice(requests, 1))
                if not pending:
                    return
                if not wait([pending[0]], self._timeout).done:
                    patience = 0
                    raise WorkerTimeoutError(
                        f"DataLoader: no batch came within timeout={self._timeout} seconds"
                    )
                yield as_active(_placed(pending.popleft().result(), current_context()))
        except BrokenProcessPool as error:
            raise MXNetError(
                "DataLoader: a worker died, perhaps for lack of memory; "
                "num_workers=0 loads in this process, where the cause will show"
            ) from error
        finally:
            _dismiss(pool, pending, patience)


def _dismiss(pool: Executor, pending: Iterable[Future[object]], patience: float) -> None:
    """End the workers. Processes are killed if they need over `patience` seconds to finish."""
    if isinstance(pool, ProcessPoolExecutor) and wait(pending, patience).not_done:
        for process in list(pool._processes.values()):
            process.kill()
    pool.shutdown(wait=isinstance(pool, ProcessPoolExecutor), cancel_futures=True)
