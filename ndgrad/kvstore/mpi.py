"""A world of several processes, on mpi4py."""

from __future__ import annotations

import atexit
import contextlib
import hashlib
import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from ndgrad.core import threads
from ndgrad.core.array import begin_write, wrap
from ndgrad.core.backend import HOST, Backend, Buffer
from ndgrad.core.dtypes import FLOAT16, FLOAT32
from ndgrad.core.errors import MXNetError, warn
from ndgrad.core.storage import RowSparse
from ndgrad.kvstore.world import World, merged_rows
from ndgrad.ndarray import NDArray

_BUCKET_BYTES = 4 << 20
_MOST_BYTES = 1 << 30  # in one call, since Open MPI counts in 32 bits
_SUMMED_AS = {FLOAT16: FLOAT32, np.dtype(bool): np.dtype(np.int32)}  # MPI cannot add these
_EXIT = "exit"


class MpiWorld(World):
    def __init__(self, communicator: Any) -> None:
        self._comm = communicator
        self.rank, self.size = communicator.rank, communicator.size
        self._cuda_aware = os.environ.get("NDGRAD_CUDA_AWARE_MPI") == "1"
        self._deserted: str | None = None
        self._share_cores()
        self._end_the_job_on_failure()

    def _share_cores(self) -> None:
        """Divide the cores among the ranks of this host that may run on the same ones."""
        host = self._comm.Split_type(MPI.COMM_TYPE_SHARED)
        mine = threads.usable_cores()
        rivals = sum(bool(mine & theirs) for theirs in host.allgather(mine))
        host.Free()
        share = min(threads.get_num_threads(), max(1, len(mine) // rivals))
        threads.set_num_threads(share)
        try:
            import threadpoolctl
        except ImportError:  # a cluster's own mpi4py does not bring it
            if rivals > 1:
                warn("without threadpoolctl, each rank's BLAS uses every core; install it")
        else:
            threadpoolctl.threadpool_limits(share, "blas")

    def _end_the_job_on_failure(self) -> None:
        report = sys.excepthook

        def report_and_abort(*exception: Any) -> None:
            print(f"Rank {self.rank} of {self.size} failed:", file=sys.stderr)
            report(*exception)
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(0.2)  # the launcher drops the output that it has not yet passed on
            self._comm.Abort(1)

        def announce_exit() -> None:
            # Ranks still at work meet this in their next step, and fail instead of hanging.
            if not MPI.Is_finalized():
                with contextlib.suppress(MXNetError):
                    self.agree(_EXIT)

        sys.excepthook = report_and_abort
        atexit.register(announce_exit)

    def agree(self, step: str, note: Any = None) -> list[Any]:
        if self._deserted:
            raise MXNetError(self._deserted)
        digests, notes = zip(*self._comm.allgather((_digest(step), note)), strict=True)
        if len(set(digests)) == 1:
            return list(notes)
        steps = self._comm.allgather(step)
        other = next(rank for rank, theirs in enumerate(steps) if theirs != steps[0])
        pairs = itertools.zip_longest(
            *(steps[r].splitlines() for r in (0, other)), fillvalue="no more"
        )
        first, second = next(pair for pair in pairs if pair[0] != pair[1])
        message = f"the ranks disagree: rank 0 is at '{first}', but rank {other} is at '{second}'"
        if _EXIT in steps:
            self._deserted = message
        raise MXNetError(message)

    @contextlib.contextmanager
    def _staged(self, backend: Backend, buffer: Buffer) -> Iterator[Buffer]:
        """`buffer` where MPI can reach it. What MPI writes there ends up in `buffer`."""
        if backend is HOST or self._cuda_aware:
            backend.synchronize()
            yield buffer
        else:
            values = backend.download(buffer)
            yield values
            backend.run(lambda xp: xp.copyto(buffer, xp.asarray(values)))

    def broadcast(self, name: str, array: NDArray) -> None:
        self.agree(f"broadcast {name} {array.shape} {array._data.dtype}")
        begin_write("broadcast", array.detach())
        with self._staged(array._ctx._backend, array._data) as values:
            for piece in _pieces(_bytes(values)):
                self._comm.Bcast([piece, MPI.BYTE])
        self.bytes_sent += array._data.nbytes * (self.rank == 0)

    def sum(self, arrays: Sequence[NDArray]) -> None:
        buckets: dict[Any, list[Buffer]] = {}
        for array in arrays:
            begin_write("allreduce", array)
            backend, data = array._ctx._backend, array._data
            if isinstance(data, RowSparse):
                data.become(self._gather_rows(backend, data))
                continue
            # Ranks may use different cards, so only what they share decides the buckets.
            bucket = buckets.setdefault(data.dtype, [])
            if bucket and sum(x._data.nbytes for x in bucket) + data.nbytes > _BUCKET_BYTES:
                self._sum_bucket(bucket)
                bucket.clear()
            bucket.append(array)
        for bucket in buckets.values():
            self._sum_bucket(bucket)

    def _sum_bucket(self, arrays: list[NDArray]) -> None:
        ctx, dtype = arrays[0]._ctx, arrays[0]._data.dtype
        pieces = [array.as_in_context(ctx)._data.reshape(-1) for array in arrays]
        wide = _SUMMED_AS.get(dtype, dtype)
        in_place = len(pieces) == 1 and dtype == wide
        flat = (
            pieces[0]
            if in_place
            else ctx._backend.run(lambda xp: xp.concatenate(pieces, dtype=wide))
        )
        with self._staged(ctx._backend, flat) as values:
            for piece in _pieces(values):
                self._comm.Allreduce(MPI.IN_PLACE, piece)
        self.bytes_sent += flat.nbytes
        start = 0
        for array in () if in_place else arrays:
            part = flat[start : start + array.size].reshape(array.shape)
            wrap(part, ctx).copyto(array)
            start += array.size

    def _send_rows(
        self, backend: Backend, rows: Buffer, received: Any, send: Callable[..., None], sent: Any
    ) -> Buffer:
        """Run a v-collective on rows. `received` and `sent` count rows by rank."""
        width = math.prod(rows.shape[1:]) * rows.dtype.itemsize
        result = backend.run(lambda xp: xp.empty((int(sum(received)), *rows.shape[1:]), rows.dtype))
        row = MPI.BYTE.Create_contiguous(width or 1).Commit()  # so that counts are of rows
        with self._staged(backend, rows) as source, self._staged(backend, result) as target:
            counts = [] if sent is None else [np.asarray(sent) * bool(width)]
            send(
                [_bytes(source), *counts, row],
                [_bytes(target), np.asarray(received) * bool(width), row],
            )
        row.Free()
        self.bytes_sent += width * (len(rows) if sent is None else len(rows) - int(sent[self.rank]))
        return result

    def _gather_rows(self, backend: Backend, mine: RowSparse) -> RowSparse:
        counts = self._comm.allgather(len(mine.indices))
        rows, ids = (
            self._send_rows(backend, part, counts, self._comm.Allgatherv, None)
            for part in mine.parts
        )
        return backend.run(merged_rows, rows, ids, mine.shape)  # type: ignore[no-any-return]

    def swap_counts(self, sent: Sequence[int]) -> list[int]:
        return list(self._comm.alltoall(list(sent)))

    def swap_rows(
        self, backend: Backend, rows: Buffer, sent: Sequence[int], received: Sequence[int]
    ) -> Buffer:
        return self._send_rows(backend, rows, received, self._comm.Alltoallv, sent)


def _digest(step: str) -> bytes:
    return hashlib.blake2b(step.encode(), digest_size=8).digest()


def _bytes(buffer: Buffer) -> Buffer:
    return buffer.reshape(-1).view(np.uint8)


def _pieces(vector: Buffer) -> list[Buffer]:
    step = _MOST_BYTES // vector.itemsize
    return [vector[start : start + step] for start in range(0, len(vector), step)]
