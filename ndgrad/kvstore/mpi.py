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
from ndgrad.core.array import stored_bytes
from ndgrad.core.backend import HOST, Backend, Buffer, Xp, backend_of
from ndgrad.core.dtypes import FLOAT16, FLOAT32
from ndgrad.core.errors import MXNetError, warn
from ndgrad.core.storage import RowSparse
from ndgrad.kvstore.world import World, merged_rows
from ndgrad.ndarray import NDArray
from ndgrad.operator.builtin import ALL, builtin, like_input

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
                self._comm.Barrier()  # an abort that finds a rank finalizing can hang the launcher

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

    def shared_names(self, names: list[str]) -> list[str]:
        return list(self.agree("share names", names)[0])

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
        self.agree(f"broadcast {name} {array.shape} {np.dtype(array.dtype)}")
        _broadcast(array.detach(), params=(self,))

    def sum(self, arrays: Sequence[NDArray]) -> None:
        # Ranks may use different cards, so only what they share decides the buckets.
        buckets: dict[object, list[NDArray]] = {}
        for array in arrays:
            if array.stype == "row_sparse":
                _allreduce(array, params=(self,))
                continue
            bucket = buckets.setdefault(array.dtype, [])
            if bucket and sum(map(stored_bytes, [*bucket, array])) > _BUCKET_BYTES:
                self._sum_bucket(bucket)
                bucket.clear()
            bucket.append(array)
        for bucket in buckets.values():
            self._sum_bucket(bucket)

    def _sum_bucket(self, arrays: list[NDArray]) -> None:
        gathered = [array.as_in_context(arrays[0].context) for array in arrays]
        _allreduce(*gathered, params=(self,))
        for total, array in zip(gathered, arrays, strict=True):
            if total is not array:
                total.copyto(array)

    def _send_rows(
        self,
        backend: Backend,
        rows: Buffer,
        received: Sequence[int],
        send: Callable[..., None],
        sent: Sequence[int] | None,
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
        return result  # type: ignore[no-any-return]

    def _gather_rows(self, backend: Backend, mine: RowSparse) -> RowSparse:
        counts = self._comm.allgather(len(mine.indices))
        rows, ids = (
            self._send_rows(backend, part, counts, self._comm.Allgatherv, None)
            for part in mine.parts
        )
        return backend.run(merged_rows, rows, ids, mine.shape)

    def swap_counts(self, sent: Sequence[int]) -> list[int]:
        return list(self._comm.alltoall(list(sent)))

    def swap_rows(
        self, backend: Backend, rows: Buffer, sent: Sequence[int], received: Sequence[int]
    ) -> Buffer:
        return self._send_rows(backend, rows, received, self._comm.Alltoallv, sent)


@builtin("broadcast", like_input, mutates=(0,))
def _broadcast(xp: Xp, x: Buffer, world: MpiWorld) -> None:
    with world._staged(backend_of(xp), x) as values:
        for piece in _pieces(_bytes(values)):
            world._comm.Bcast([piece, MPI.BYTE])
    world.bytes_sent += x.nbytes * (world.rank == 0)


@builtin("allreduce", like_input, variadic=True, mutates=ALL)
def _allreduce(xp: Xp, arrays: list[Buffer], world: MpiWorld) -> None:
    pieces, dtype = [x.reshape(-1) for x in arrays], arrays[0].dtype
    in_place = len(pieces) == 1 and dtype not in _SUMMED_AS
    flat = pieces[0] if in_place else xp.concatenate(pieces, dtype=_SUMMED_AS.get(dtype, dtype))
    with world._staged(backend_of(xp), flat) as values:
        for piece in _pieces(values):
            world._comm.Allreduce(MPI.IN_PLACE, piece)
    world.bytes_sent += flat.nbytes
    start = 0
    for piece in () if in_place else pieces:
        piece[...] = flat[start : (start := start + len(piece))].astype(dtype, copy=False)


@_allreduce.route("row_sparse", gives="row_sparse")
def _allreduce_rows(xp: Xp, arrays: list[RowSparse], world: MpiWorld) -> None:
    arrays[0].become(world._gather_rows(backend_of(xp), arrays[0]))


def _digest(step: str) -> bytes:
    return hashlib.blake2b(step.encode(), digest_size=8).digest()


def _bytes(buffer: Buffer) -> Buffer:
    return buffer.reshape(-1).view(np.uint8)


def _pieces(vector: Buffer) -> list[Buffer]:
    step = _MOST_BYTES // vector.itemsize
    return [vector[start : start + step] for start in range(0, len(vector), step)]
