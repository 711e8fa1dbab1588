"""A table whose rows are divided among the ranks."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad import initializer
from ndgrad import ndarray as nd
from ndgrad.core import canonical
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.capture import replayed
from ndgrad.core.context import Context
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.errors import UnsupportedError, naming
from ndgrad.core.storage import RowSparse
from ndgrad.kvstore.world import World, merged_rows
from ndgrad.ndarray import NDArray
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.conversion import detach
from ndgrad.operator.kernels.rows import gathered
from ndgrad.operator.updates.backlog import as_it_stands, backlog_of, with_current_rows


def distinct_ids(xp: Xp, row_ids: Buffer, count: int) -> Buffer:
    """Users' row numbers, of any shape and dtype, sorted and checked."""
    ids = canonical.as_indices(xp, row_ids.reshape(-1), "row ids")
    canonical.check_range(ids, count, "row")
    return xp.unique(ids)


def selected_rows(value: NDArray, row_ids: NDArray, table: Table | None = None) -> NDArray:
    """A row-sparse array of some rows of `value`, or of the `table` whose shard that is."""
    if row_ids.stype != "default":
        raise UnsupportedError("a list of row ids needs a dense array; use tostype('default')")
    # Which rows of a shard must be current is known only once the other ranks have asked.
    current = with_current_rows(value, row_ids) if table is None else as_it_stands(value)
    return _select(detach(current), row_ids.detach(), params=(table,))


@builtin("row_sparse_pull", lambda x, ids, table: (table or x).shape, indices=(1,))
def _select(xp: Xp, x: Buffer | RowSparse, row_ids: Buffer, table: Table | None) -> RowSparse:
    ids = distinct_ids(xp, row_ids, (table or x).shape[0])
    if table is None:
        return RowSparse(x.take(xp, ids) if isinstance(x, RowSparse) else x[ids], ids, x.shape)
    assert not isinstance(x, RowSparse)
    if table.world.size == 1:
        return RowSparse(table._current_rows(xp, x, ids), ids, table.shape)
    table._agree("pull")
    backend, swap = backend_of(xp), table.world.swap_rows
    order, sent, received = table._by_owner(xp, ids)
    asked = swap(backend, ids[order], sent, received)
    answers = swap(backend, table._current_rows(xp, x, asked // table.world.size), received, sent)
    rows = xp.empty_like(answers)
    rows[order] = answers
    return RowSparse(rows, ids, table.shape)


@builtin("all_rows", like_input, view=True)
def _all_rows(xp: Xp, x: Buffer) -> RowSparse:
    return RowSparse(x, xp.arange(len(x)), x.shape)


@builtin("owned_rows", lambda x, table: table.shard.shape)
def _owned_rows(xp: Xp, x: RowSparse, table: Table) -> RowSparse:
    owned = xp.flatnonzero(x.indices % table.world.size == table.world.rank)
    return RowSparse(x.data[owned], x.indices[owned] // table.world.size, table.shard.shape)


@builtin("row_sparse_push", like_input)
def _deliver(xp: Xp, x: RowSparse, table: Table) -> RowSparse:
    order, *counts = table._by_owner(xp, x.indices)
    data, ids = (table.world.swap_rows(backend_of(xp), part[order], *counts) for part in x.parts)
    return merged_rows(xp, data, ids, table.shape)


_select.route("not_csr", "default", gives="row_sparse")(_select.kernel)
for _operator in (_all_rows, _owned_rows, _deliver):
    _operator.route("not_csr", gives="row_sparse")(_operator.kernel)


class Table:
    """Row `i` lives on rank `i % size`, as row `i // size` of its dense `shard`.

    Dealing rows out in turn balances the load when small ids are the frequent ones.
    """

    def __init__(self, world: World, name: str, shape: Shape, dtype: DType, ctx: Context) -> None:
        self.world, self.name, self.shape = world, name, shape
        self.rows = slice(world.rank, None, world.size)
        self.shard = nd.zeros((len(range(shape[0])[self.rows]), *shape[1:]), ctx, dtype)

    def _agree(self, step: str, note: int | None = None) -> list[Any]:
        return self.world.agree(
            f"{step} {self.name} {self.shape} {np.dtype(self.shard.dtype)}", note
        )

    def initialize(self, init: object) -> None:
        """Fill this rank's rows, from a random stream of its own even if all ranks seed alike."""
        described = initializer.InitDesc(self.name)
        described.shape, described.rows = self.shape, self.rows
        if self.world.size == 1:
            return initializer.fill(init, described, self.shard)
        drawn = int(nd.random.randint(0, 2**31 - 1, ctx=self.shard.ctx))
        seed = self._agree("initialize", drawn)[0]
        backend = self.shard.context._backend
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
        return _all_rows(self.shard)

    def local(self, rows: NDArray) -> NDArray:
        """The rows of a row-sparse array that this rank owns, numbered as in its shard."""
        return rows if self.world.size == 1 else _owned_rows(rows.detach(), params=(self,))

    def _by_owner(self, xp: Xp, ids: Buffer) -> tuple[Buffer, list[int], list[int]]:
        """The order that groups `ids` by owner, and how many go to and come from each rank."""
        owners = backend_of(xp).download(ids) % self.world.size
        sent = np.bincount(owners, minlength=self.world.size).tolist()
        return xp.asarray(np.argsort(owners, kind="stable")), sent, self.world.swap_counts(sent)

    def _current_rows(self, xp: Xp, shard: Buffer, slots: Buffer) -> Buffer:
        if (backlog := backlog_of(self.shard)) is not None:
            backlog.catch_up(xp, slots)
        return gathered(xp, shard, slots)

    @replayed
    def pull(self, row_ids: NDArray) -> NDArray:
        """A row-sparse array of these rows, from their owners. Collective."""
        with naming(f"pulling rows of {self.name}"):
            return selected_rows(
                self.shard, row_ids.detach().as_in_context(self.shard.context), self
            )

    def owned_sum(self, rows: NDArray) -> NDArray:
        """The sum over all ranks of a row-sparse array's rows that this rank owns. Collective."""
        if self.world.size == 1:
            return rows
        self._agree("push")
        return _deliver(rows.detach(), params=(self,))


def check_shardable(optimizer: object, world: World, has_tables: bool) -> None:
    """Refuse the optimizers whose update on several ranks would not be that of one process."""
    kinds = {kind.__name__ for kind in type(optimizer).__mro__}
    if world.size > 1 and "SGLD" in kinds:
        raise UnsupportedError("SGLD draws its own noise on each rank, so their weights would part")
    if world.size > 1 and has_tables and kinds & {"LARS", "LAMB", "LBSGD"}:
        raise UnsupportedError("LARS, LAMB and LBSGD need whole norms, so not a sharded table")
