"""A table whose rows are divided among the ranks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad import initializer
from ndgrad import ndarray as nd
from ndgrad.core import canonical
from ndgrad.core.array import wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import Context
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.errors import UnsupportedError, naming
from ndgrad.core.storage import RowSparse
from ndgrad.kvstore.world import World, merged_rows
from ndgrad.ndarray import NDArray
from ndgrad.operator.kernels.rows import gather_rows


def distinct_ids(xp: Xp, row_ids: Buffer, count: int) -> Buffer:
    """Users' row numbers, of any shape and dtype, sorted and checked."""
    ids = canonical.as_indices(xp, row_ids.reshape(-1), "row ids")
    canonical.check_range(ids, count, "row")
    return xp.unique(ids)


class Table:
    """Row `i` lives on rank `i % size`, as row `i // size` of its dense `shard`.

    Dealing rows out in turn balances the load when small ids are the frequent ones.
    """

    def __init__(self, world: World, name: str, shape: Shape, dtype: DType, ctx: Context) -> None:
        self.world, self.name, self.shape = world, name, shape
        self.rows = slice(world.rank, None, world.size)
        self.shard = nd.zeros((len(range(shape[0])[self.rows]), *shape[1:]), ctx, dtype)

    def _agree(self, step: str, note: Any = None) -> list[Any]:
        return self.world.agree(f"{step} {self.name} {self.shape} {self.shard._data.dtype}", note)

    def initialize(self, init: Any) -> None:
        """Fill this rank's rows, from a random stream of its own even if all ranks seed alike."""
        described = initializer.InitDesc(self.name)
        described.shape, described.rows = self.shape, self.rows
        if self.world.size == 1:
            return initializer.fill(init, described, self.shard)
        seed = self._agree("initialize", int(nd.random.randint(0, 2**31 - 1, ctx=self.shard.ctx)))[
            0
        ]
        backend = self.shard._ctx._backend
        shared, backend._generator = backend._generator, None
        try:
            own_seed = seed * self.world.size + self.world.rank
            backend._generator = backend.run(lambda xp: xp.random.default_rng(own_seed))
            initializer.fill(init, described, self.shard)
        finally:
            backend._generator = shared

    def assign(self, whole: NDArray) -> None:
        """Take this rank's rows from the whole table, dense or row-sparse."""
        if whole.stype == "default":
            whole[self.rows].copyto(self.shard)
        else:
            self.local(whole.tostype("row_sparse")).copyto(self.shard)

    def scatter(self, whole: NDArray) -> None:
        """Take this rank's rows from rank 0's whole table."""
        mine = whole.as_in_context(self.shard.ctx).tostype("row_sparse")
        self.assign(self.owned_sum(mine if self.world.rank == 0 else nd.zeros_like(mine)))

    def whole(self) -> NDArray:
        """The table as one row-sparse array, in a world of one."""
        if self.world.size > 1:
            raise UnsupportedError(
                f"{self.name} is sharded, so no rank can give all of it; "
                "pull the rows that you need, or use save_checkpoint"
            )
        ids = self.shard._ctx._backend.run(lambda xp: xp.arange(self.shape[0]))
        return wrap(
            RowSparse(self.shard._data, ids, self.shape), self.shard._ctx, self.shard._version
        )

    def local(self, rows: NDArray) -> NDArray:
        """The rows of a row-sparse array that this rank owns, numbered as in its shard."""

        def renumber(xp: Xp, data: Buffer, ids: Buffer) -> RowSparse:
            if self.world.size > 1:
                owned = xp.flatnonzero(ids % self.world.size == self.world.rank)
                data, ids = data[owned], ids[owned] // self.world.size
            return RowSparse(data, ids, self.shard.shape)

        return wrap(rows._ctx._backend.run(renumber, *rows._data.parts), rows._ctx, rows._version)

    def _by_owner(self, xp: Xp, ids: Buffer) -> tuple[Buffer, list[int], list[int]]:
        """The order that groups `ids` by owner, and how many go to and come from each rank."""
        owners = self.shard._ctx._backend.download(ids) % self.world.size
        sent = np.bincount(owners, minlength=self.world.size).tolist()
        return xp.asarray(np.argsort(owners, kind="stable")), sent, self.world.swap_counts(sent)

    def _read(self, xp: Xp, slots: Buffer) -> Buffer:
        flat = self.shard._data.reshape(len(self.shard), math.prod(self.shape[1:]))
        return gather_rows(xp, flat, slots).reshape(len(slots), *self.shape[1:])

    def pull(self, row_ids: NDArray) -> NDArray:
        """A row-sparse array of these rows, from their owners. Collective."""
        ctx, swap = self.shard._ctx, self.world.swap_rows

        def fetch(xp: Xp, ids: Buffer) -> RowSparse:
            if self.world.size == 1:
                return RowSparse(self._read(xp, ids), ids, self.shape)
            order, sent, received = self._by_owner(xp, ids)
            asked = swap(ctx._backend, ids[order], sent, received)
            answers = swap(ctx._backend, self._read(xp, asked // self.world.size), received, sent)
            rows = xp.empty_like(answers)
            rows[order] = answers
            return RowSparse(rows, ids, self.shape)

        with naming(f"pulling rows of {self.name}"):
            given = row_ids.detach().as_in_context(ctx)._dense("a list of row ids")
            ids = ctx._backend.run(distinct_ids, given, self.shape[0])
        self._agree("pull")
        return wrap(ctx._backend.run(fetch, ids), ctx)

    def owned_sum(self, rows: NDArray) -> NDArray:
        """The sum over all ranks of a row-sparse array's rows that this rank owns. Collective."""
        if self.world.size == 1:
            return rows
        backend = rows._ctx._backend

        def deliver(xp: Xp, data: Buffer, ids: Buffer) -> RowSparse:
            order, *counts = self._by_owner(xp, ids)
            data, ids = (
                self.world.swap_rows(backend, part[order], *counts) for part in (data, ids)
            )
            return merged_rows(xp, data, ids, self.shape)

        self._agree("push")
        return wrap(backend.run(deliver, *rows._data.parts), rows._ctx)


def check_shardable(optimizer: Any, world: World, has_tables: bool) -> None:
    """Refuse the optimizers whose update on several ranks would not be that of one process."""
    kinds = {kind.__name__ for kind in type(optimizer).__mro__}
    if world.size > 1 and "SGLD" in kinds:
        raise UnsupportedError("SGLD draws its own noise on each rank, so their weights would part")
    if world.size > 1 and has_tables and kinds & {"LARS", "LAMB"}:
        raise UnsupportedError("LARS and LAMB need a weight's whole norm, so not a sharded table")
