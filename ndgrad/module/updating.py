"""How a module sums its gradients and applies its optimizer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import cast

from ndgrad import kvstore as kv
from ndgrad import ndarray as nd
from ndgrad import optimizer as optimizers
from ndgrad.compiler.updating import Updates
from ndgrad.core.disk import Path
from ndgrad.core.errors import warn
from ndgrad.core.tape import mode
from ndgrad.kvstore import KVStore, KVStoreBase
from ndgrad.module.executor_group import DataParallelExecutorGroup as Group
from ndgrad.module.interface import Options, Store
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Optimizer, Updater
from ndgrad.optimizer.fused import FusedOptimizer, takes_plain_steps


def _store(given: Store, devices: int) -> KVStoreBase | None:
    if given is None or isinstance(given, KVStoreBase):
        return given
    store = kv.create(given)
    return store if devices > 1 or "dist" in given or store.num_workers > 1 else None


def _pull(store: KVStore, name: str, arrays: list[NDArray]) -> None:
    """The whole of a weight. A row-sparse one may be sharded, and so is asked for by its rows."""
    if arrays[0].stype == "row_sparse":
        store.row_sparse_pull(name, arrays, row_ids=nd.arange(len(arrays[0]), dtype="int64"))
    else:
        store.pull(name, arrays, ignore_sparse=False)


class Updating:
    """An optimizer on a store that holds the weights, or else on each device's own copy."""

    def __init__(
        self, group: Group, kvstore: Store, optimizer: str | Optimizer, options: Options
    ) -> None:
        self.store = store = _store(kvstore, len(group.execs))
        self.is_on_store = store is not None and store.is_capable(KVStoreBase.OPTIMIZER)
        self.indices: dict[str, int | str] = {
            name: index for index, name in enumerate(group.param_names)
        }
        names = dict(enumerate(group.param_names))
        scale = 1 / (group.batch_size * (store.num_workers if store else 1))
        if isinstance(optimizer, Optimizer):
            if optimizer.rescale_grad != scale:
                warn(f"the optimizer's rescale_grad is not {scale}, one over the batch size")
            optimizer.idx2name = optimizer.idx2name or names
        else:
            settings = {"rescale_grad": scale, "sym": group.symbol, **dict(options or ())}
            optimizer = optimizers.create(optimizer, param_idx2name=names, **settings)
        self.optimizer: Optimizer = optimizer
        self.updaters = [] if self.is_on_store else [Updater(optimizer) for _ in group.execs]
        self._by_rows: set[str] = set()  # the weights of which `prepare` pulls what is needed
        if store is not None:
            for name, arrays in zip(group.param_names, group.param_arrays, strict=True):
                if not isinstance(store, KVStore):
                    store.broadcast(name, arrays[0], arrays)
                elif not self.overwrite(name, arrays[0]):
                    store.init(name, arrays[0])
                    _pull(store, name, arrays)
            if self.is_on_store:
                store.set_optimizer(optimizer)

    def overwrite(self, name: str, values: NDArray) -> bool:
        """Give the store's own copy of a weight these values, if it has one."""
        if not isinstance(self.store, KVStore):
            return False
        arrays, tables, _ = self.store._contents()
        if name in tables:
            tables[name].assign(values)
        elif name in arrays:
            values.copyto(arrays[name])
        return name in tables or name in arrays

    def step(self, group: Group) -> None:
        together = None
        is_alone = len(self.updaters) == 1 and mode.capture is None
        if is_alone and takes_plain_steps(self.optimizer):
            together = Updates.if_worthwhile(arrays[0] for arrays in group.param_arrays)
        try:
            self._step(group, together)
        finally:
            if together is not None:
                together.run()

    def _step(self, group: Group, together: Updates | None) -> None:
        """`together` collects the dense updates into one call."""
        store, optimizer = self.store, cast(FusedOptimizer, self.optimizer)
        for name, weights, gradients in zip(
            group.param_names, group.param_arrays, group.grad_arrays, strict=True
        ):
            if gradients[0] is None:
                continue
            if isinstance(store, KVStore):
                store.push(name, gradients)
                if name not in self._by_rows:
                    _pull(store, name, weights)
            elif store is not None:
                store.pushpull(name, gradients, weights if self.is_on_store else None)
            for updater, weight, gradient in zip(self.updaters, weights, gradients, strict=False):
                index = self.indices[name]
                if together and updater.states_synced.get(index) and together.may_take(weight):
                    optimizer._set_current_context(weight.context.device_id)
                    optimizer._step(index, weight, gradient, updater.states[index], None, together)
                else:
                    updater(index, gradient, weight)

    def pull_rows(self, group: Group, row_ids: Mapping[str, NDArray]) -> None:
        """Without a store, each device has all the rows already."""
        for name, rows in row_ids.items():
            if name not in self.indices or group.arrays([name])[0][0].stype != "row_sparse":
                raise ValueError(f"{name!r} is not a row-sparse parameter")
            if isinstance(self.store, KVStore):
                self._by_rows.add(name)
                self.store.row_sparse_pull(name, group.arrays([name])[0], row_ids=rows)

    def read(self, name: str, target: NDArray) -> bool:
        """Copy the whole of a weight of which the devices have only some rows."""
        if name in self._by_rows and isinstance(self.store, KVStore):
            _pull(self.store, name, [target])
        return name in self._by_rows

    def save(self, fname: Path) -> None:
        if self.store is not None and self.is_on_store:
            self.store.save_optimizer_states(fname)
        else:
            self.updaters[0]._save("save_optimizer_states", fname, False)

    def load(self, fname: Path) -> None:
        """A store keys its states by name, and a device by number. A file may have either."""
        if self.store is not None and self.is_on_store:
            self.store.load_optimizer_states(fname)
        if isinstance(self.store, KVStore) and (updater := self.store._contents()[2]):
            names, counts = dict(enumerate(self.indices)), self.optimizer._furthest_counts()
            updater.states = {names.get(key, key): x for key, x in updater.states.items()}  # type: ignore[arg-type]
            self.optimizer._resume_counts({names.get(key, key): x for key, x in counts.items()})
        for updater in self.updaters:
            updater._load("load_optimizer_states", fname)
            self.indices |= {name: name for name in self.indices if name in updater.states}
