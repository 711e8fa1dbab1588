"""The processes that train together. This base class is a world of one."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

from ndgrad.core.backend import Backend, Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import MXNetError
from ndgrad.core.storage import RowSparse
from ndgrad.ndarray import NDArray
from ndgrad.operator.kernels.rows import sum_distinct_rows

# Launchers tell each process how many there are through one of these.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


class World:
    """Every method is collective: all ranks call it, in the same order."""

    rank = 0
    size = 1
    bytes_sent = 0  # array data that this rank has handed over for other ranks

    def agree(self, step: str, note: object = None) -> list[Any]:
        """Check that every rank is about to take the same `step`, and list their notes."""
        return [note]

    def shared_names(self, names: list[str]) -> list[str]:
        """Rank 0's names for things that all ranks have, for use in the steps of `agree`.

        An automatic name counts the blocks that a process has made, so it can differ among ranks.
        """
        return names

    def broadcast(self, name: str, array: NDArray) -> None:
        """Give a dense array rank 0's values."""

    def sum(self, arrays: Sequence[NDArray]) -> None:
        """Replace each array, dense or row-sparse, by its sum over the ranks. `agree` first."""

    def swap_counts(self, sent: Sequence[int]) -> list[int]:
        """Given how many rows this rank has for each rank, how many each has for this one."""
        return list(sent)

    def swap_rows(
        self, backend: Backend, rows: Buffer, sent: Sequence[int], received: Sequence[int]
    ) -> Buffer:
        """Send consecutive runs of `rows` to the ranks in order; return what they sent here."""
        return rows

    @contextlib.contextmanager
    def together(self, step: str) -> Iterator[None]:
        """A block that raises on every rank if it raises on one."""
        try:
            yield
        except Exception as error:
            self.agree(step, f"rank {self.rank}: {error}")
            raise
        if failures := [note for note in self.agree(step) if note]:
            raise MXNetError(f"{step} failed on {failures[0]}")


ALONE = World()


def merged_rows(xp: Xp, rows: Buffer, ids: Buffer, shape: Shape) -> RowSparse:
    """The sum of what several ranks sent, in which an id may come more than once."""
    flat = rows.reshape(len(rows), math.prod(shape[1:]))
    sums, distinct = sum_distinct_rows(xp, flat, ids, shape[0])
    return RowSparse(sums.reshape(len(distinct), *shape[1:]), distinct, shape)


@functools.cache
def job() -> World:
    """The world that `mpiexec` started, or else a world of one."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # no mpi4py, or no MPI library for it to load
        if _launched_with_others():
            raise MXNetError(f"running under MPI needs ndgrad's extra [dist]: {error}") from error
        return ALONE
    if MPI.COMM_WORLD.size == 1:
        if _launched_with_others():
            raise MXNetError("the launcher and mpi4py belong to different MPI libraries")
        return ALONE
    from ndgrad.kvstore.mpi import MpiWorld

    return MpiWorld(MPI.COMM_WORLD.Dup())


def _launched_with_others() -> bool:
    return any(os.environ.get(name, "1") != "1" for name in _SIZE_VARIABLES)
