"""The two parameters of a `HashEmbedding`: its rows, which grow, and their keys."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import autograd, initializer
from ndgrad import ndarray as nd
from ndgrad.core.array import variable_of
from ndgrad.core.backend import Buffer
from ndgrad.core.capture import traces
from ndgrad.core.context import Context
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.core.numpy_mode import as_active
from ndgrad.gluon.parameter import Parameter
from ndgrad.gluon.vocabulary import COLUMNS, Vocabulary
from ndgrad.initializer import InitializerLike
from ndgrad.kvstore.world import World
from ndgrad.ndarray import NDArray
from ndgrad.operator.updates.backlog import with_current_rows
from ndgrad.operator.updates.in_place import draw_rows, resize_rows
from ndgrad.optimizer.updater import RowState, Updater, state_arrays

if TYPE_CHECKING:
    from ndgrad.gluon.trainer import Trainer

_FIRST_ROWS = 256


class _Growing(Parameter):
    """A matrix with any number of rows, for which its shape has 0."""

    _is_loaded_whole = True

    def _shape_is_known(self) -> bool:
        return True

    def _check_values(self, values: NDArray) -> None:
        self._merged_shape(values.shape)


class HashedKeys(_Growing):
    """Its values are a copy of `Vocabulary.saved`."""

    def __init__(self, name: str, vocabulary: Vocabulary) -> None:
        super().__init__(name, "null", (0, COLUMNS), np.int64, differentiable=False)
        self.vocabulary = vocabulary

    def _materialize(self, init: InitializerLike, contexts: list[Context]) -> None:
        self._load(nd.zeros((0, COLUMNS), contexts[0], np.int64), contexts)

    def data(self, ctx: Context | None = None) -> NDArray:
        return nd.array(self.vocabulary.saved(), self._replica(ctx).context, np.int64)

    def _reduce(self) -> NDArray:
        return self.data(self.list_ctx()[0])

    def _check_values(self, values: NDArray) -> None:
        with naming(f"Parameter {self.name}"):
            self.vocabulary.check(values.asnumpy())

    def _load(self, values: NDArray, contexts: list[Context]) -> None:
        self.vocabulary.restore(values.asnumpy())
        self._deferred = None
        self._install(nd.zeros((0, COLUMNS), contexts[0], np.int64), contexts)

    def _join(self, world: World) -> None:
        self._world = world
        if world.size > 1:
            mine = None if world.rank else self.vocabulary.saved()
            self.vocabulary.restore(world.agree("broadcast keys", mine)[0])

    def cast(self, dtype: DTypeLike) -> None:
        """Keys stay int64."""


class HashedRows(_Growing):
    """A row for each key, and then spare rows. Its trainers' states have the same rows."""

    def __init__(
        self, name: str, width: int, keys: HashedKeys, dtype: DTypeLike, init: InitializerLike
    ) -> None:
        super().__init__(name, "write", (0, width), dtype, init=init, grad_stype="row_sparse")
        self.width, self.keys, self._companions = width, keys, (keys,)
        self._row_init = initializer.create("uniform" if init is None else init)
        self._trainers: weakref.WeakKeyDictionary[Trainer, int] = weakref.WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_trainers": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_trainers": weakref.WeakKeyDictionary()})

    def _materialize(self, init: InitializerLike, contexts: list[Context]) -> None:
        self._row_init = init
        rows = nd.zeros((len(self.keys.vocabulary), self.width), contexts[0], self._dtype)
        self._load(self._filled(rows) if len(rows) else rows, contexts)

    def _filled(self, rows: NDArray) -> NDArray:
        """`rows`, with first values. Most steps need some, so the usual kinds take one pass."""
        init = self._row_init
        if type(init) is initializer.Uniform:
            draw_rows(rows, params=(False, float(init.scale)))
        elif type(init) is initializer.Normal:
            draw_rows(rows, params=(True, float(init.sigma)))
        else:
            described = initializer.InitDesc(self.name)
            described.shape = 1, self.width  # so that no scale depends on how many keys came
            rows[:] = 0
            initializer.fill(init, described, rows)
        self._world.broadcast("new rows", rows)
        return rows

    def _check_among(self, found: Mapping[Parameter, NDArray]) -> None:
        if (self in found) != (self.keys in found):
            raise ValueError(f"{self.name} and {self.keys.name} can only be loaded together")
        if self in found and (count := int((found[self.keys].asnumpy()[:, 1] >= 0).sum())) != len(
            found[self]
        ):
            raise ValueError(f"it has {len(found[self])} rows of {self.name} for {count} keys")

    @autograd.pause()
    def _load(self, values: NDArray, contexts: list[Context]) -> None:
        self._deferred, self._loaded_rows = None, len(values)
        own = values.copyto(nd.zeros(values.shape, contexts[0], self._dtype))
        self._install(as_active(own), contexts)

    def _reduce(self) -> NDArray:
        return self.list_data()[0].detach()[: len(self.keys.vocabulary)]  # type: ignore[no-any-return]

    def _join(self, world: World) -> None:
        if self._arrays and world.size > 1:
            self._resize(world.agree("broadcast rows", len(self.list_data()[0]))[0])
        super()._join(world)

    def _follow(self, trainer: Trainer, index: int) -> None:
        self._trainers[trainer] = index

    def _operands(self, array: NDArray) -> tuple[NDArray, NDArray]:
        self._states(array)  # which fits them, after a load
        return super()._operands(array)

    def _resize(self, count: int) -> None:
        for array in self._replicas().values():
            self._states(array)  # which drops any rows left from before a load
            resize_rows(array, params=(count,))
        traces.outdate()

    def _states(self, array: NDArray) -> list[tuple[Updater, int, list[RowState]]]:
        """Each updater of this replica, its index there, and its state, fitted to its rows."""
        position = list(self._arrays).index(array.context)
        states = [
            (updater, index, updater._rows_of_state(index, array))
            for trainer, index in self._trainers.items()
            for updater in trainer._updaters[position : position + 1]
        ]
        for part in (part.array for *_, parts in states for part in parts):
            if len(part) != len(array):
                resize_rows(part, params=(len(array),))
        return states

    @autograd.pause()
    def admit(self, keys: Buffer) -> Buffer:
        """The row of each key, or -1, once those that are due have one. Collective."""
        vocabulary, world = self.keys.vocabulary, self._world
        everyone = world.agree(f"admit keys to {self._shared_name}", keys)
        with naming(self.name):
            rows, new, evicted = vocabulary.admit(np.concatenate(everyone))
        first, *others = self._replicas().values()
        if len(vocabulary) > len(first):
            wanted = max(2 * len(first), len(vocabulary), _FIRST_ROWS)
            self._resize(min(wanted, vocabulary.capacity or wanted))
        if len(new):
            values = None
            for array in first, *others:
                values = self._start_rows(array, new, evicted, values)
        start = sum(map(len, everyone[: world.rank]))
        return rows[start : start + len(keys)]

    def _start_rows(
        self, array: NDArray, rows: Buffer, evicted: int, values: NDArray | None
    ) -> NDArray:
        """Give rows their first states, and `values` or new ones, which it returns."""
        ids = nd.array(rows, array.context, np.int64)
        where = ids if evicted else slice(rows[0], rows[-1] + 1)
        were_spare = not evicted and rows[0] >= self._loaded_rows
        states = self._states(array)
        table = cast(NDArray, with_current_rows(array, ids))
        if values is None and not evicted:
            values = self._filled(table[where])  # a view
        else:
            values = self._filled(table[where]) if values is None else values.copyto(array.context)
            table[where] = values
        for updater, index, parts in states:
            if stale := [part for part in parts if not (were_spare and part.starts_at_zero)]:
                fresh = state_arrays(updater.optimizer.create_state_multi_precision(index, values))
                for part in stale:
                    with_current_rows(part.array, ids)[where] = fresh[part.position]  # type: ignore[index]
        if evicted and (variable_of(array).fresh or self.grad_req == "add"):  # the old keys'
            gradient = self.grad(array.context)
            kept = np.setdiff1d(gradient.indices.asnumpy(), rows[:evicted])  # type: ignore[attr-defined]
            nd.sparse.retain(gradient, nd.array(kept, array.context, np.int64), out=gradient)
        return values

    def rows_on(self, ctx: Context) -> NDArray:
        """`data`, which must have a row for each key."""
        array = self.data(ctx)
        if len(array) < len(self.keys.vocabulary):
            raise InvalidValueError(
                f"Parameter {self.name} has {len(array)} rows for {len(self.keys.vocabulary)} keys"
            )
        return array
