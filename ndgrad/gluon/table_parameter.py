"""Row-sparse parameters, whose rows are pulled as they are needed."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from ndgrad import autograd
from ndgrad import ndarray as nd
from ndgrad.core.context import Context
from ndgrad.core.errors import MXNetError
from ndgrad.gluon.parameter import Contexts, Parameter, as_contexts
from ndgrad.initializer import InitializerLike
from ndgrad.kvstore.table import Table
from ndgrad.kvstore.world import World
from ndgrad.ndarray import NDArray
from ndgrad.operator.conversion import alias_variable


class TableParameter(Parameter):
    """What `Parameter(stype="row_sparse")` makes.

    The values are in a `Table`. Each device has an empty row-sparse array that only carries the
    gradient buffer, and the rows that are pulled take its place on the tape.
    """

    _table: Table | None = None
    _first_use: Any = None  # an initializer that has yet to run

    def _materialize(self, init: InitializerLike, contexts: list[Context]) -> None:
        # The values wait for their first use, when a Trainer has said how many ranks share them.
        self._table, self._first_use = None, init
        self._install(nd.zeros(self._shape or (), contexts[0], self._dtype, "row_sparse"), contexts)

    def _new_table(self) -> Table:
        shape, ctx = self._shape or (), self.list_ctx()[0]
        return Table(self._world, self._shared_name or self.name, shape, self._dtype, ctx)

    @autograd.pause()
    def table(self) -> Table:
        self._replicas()
        if self._table is None:
            table = self._new_table()
            table.initialize(self._first_use)
            self._table, self._first_use = table, None
        return self._table

    @autograd.pause()
    def _join(self, world: World) -> None:
        self._world = world
        if self._table is None:
            return
        self._table.name = self._shared_name
        if self._table.world.size < world.size:
            whole, self._table = self._table.whole(), self._new_table()
            self._table.scatter(whole)

    def data(self, ctx: Context | None = None) -> NDArray:
        raise MXNetError(f"Parameter {self.name} is row-sparse; use row_sparse_data()")

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        carrier = self._replica(row_id.context)
        rows = self.table().pull(row_id).as_in_context(row_id.context)
        return alias_variable(rows, carrier)

    @autograd.pause()
    def _load(self, values: NDArray, contexts: list[Context]) -> None:
        self._shape, self._deferred = values.shape, None
        if list(self._arrays) != contexts:
            self._materialize(None, contexts)
        self._table = self._table or self._new_table()
        self._table.assign(values)

    def _reduce(self) -> NDArray:
        return self.table().whole()

    @autograd.pause()
    def reset_ctx(self, ctx: Contexts) -> None:
        if self._deferred is not None:
            return super().reset_ctx(ctx)
        table, contexts = self.table(), as_contexts(ctx)
        self._materialize(None, contexts)
        self._table, table.shard = table, table.shard.as_in_context(contexts[0])

    def cast(self, dtype: DTypeLike) -> None:
        super().cast(dtype)
        if self._table is not None:
            self._table.shard = self._table.shard.astype(dtype)
