"""What a store must offer, and the table of users' own stores."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar, TypeAlias

from ndgrad import registry
from ndgrad.core.disk import Path
from ndgrad.core.errors import UnsupportedError
from ndgrad.kvstore.world import World
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Optimizer

Key: TypeAlias = int | str
Keys: TypeAlias = Key | Sequence[Key]
Values: TypeAlias = NDArray | Sequence[NDArray] | Sequence[Sequence[NDArray]]


class KVStoreBase:
    """The base of a store with its own means of communication, such as Horovod's.

    To serve a `gluon.Trainer`, a subclass defines `broadcast`, `pushpull`, `rank` and
    `num_workers`. What it does not define raises an error. Such a store carries dense arrays only.
    """

    OPTIMIZER = "optimizer"
    kv_registry: ClassVar[dict[str, type]]

    @staticmethod
    def register(klass: registry.Class) -> registry.Class:
        """Let `kv.create` and `gluon.Trainer` find a store by its class's name, in any case.

        Args:
            klass: A subclass of `KVStoreBase` that can be made without arguments.

        Returns:
            `klass`, so that this serves as a decorator.
        """
        return registry.get_register_func(KVStoreBase, "kvstore")(klass)

    def _lacks(self, name: str) -> UnsupportedError:
        return UnsupportedError(f"{type(self).__name__} has no {name}")

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        """Copy rank 0's values to every rank.

        Args:
            key: An int or a string, or a list of them.
            value: An array for each key.
            out: For each key, the array or list of arrays to fill.
            priority: A hint that calls with a higher number should go first.
        """
        raise self._lacks("broadcast")

    def pushpull(
        self, key: Keys, value: Values, out: Values | None = None, priority: int = 0
    ) -> None:
        """Sum arrays over devices and ranks.

        Args:
            key: An int or a string, or a list of them.
            value: For each key, an array, or a list of them from several devices.
            out: For each key, the array or list of arrays that get the sum; by default, `value`.
            priority: A hint that calls with a higher number should go first.
        """
        raise self._lacks("pushpull")

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Have the store treat the sums as gradients, and update its values with them.

        Args:
            optimizer: Gives the rule.
        """
        raise self._lacks("set_optimizer")

    def is_capable(self, capability: str) -> bool:
        """Say whether the store has a capability.

        Args:
            capability: "optimizer", the only one, stands for `set_optimizer`.
        """
        raise self._lacks("is_capable")

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        """Write the states and step counts of the store's optimizer to a file.

        Args:
            fname: The file's path.
            dump_optimizer: Also store the optimizer's settings and schedule.
        """
        raise self._lacks("save_optimizer_states")

    def load_optimizer_states(self, fname: Path) -> None:
        """Resume the store's optimizer from a file.

        Args:
            fname: The path of a file that `save_optimizer_states` wrote.
        """
        raise self._lacks("load_optimizer_states")

    @property
    def type(self) -> str:
        """The name that `kv.create` takes."""
        return type(self).__name__.lower()

    @property
    def rank(self) -> int:
        """This process's number, from 0."""
        raise self._lacks("rank")

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        raise self._lacks("num_workers")

    @functools.cached_property
    def _world(self) -> World:
        return _StoreWorld(self)


KVStoreBase.kv_registry = registry.TABLES[KVStoreBase]


class _StoreWorld(World):
    """The ranks of a user's store. It carries dense arrays only, and cannot compare the ranks."""

    def __init__(self, store: KVStoreBase) -> None:
        self._store, self.rank, self.size = store, store.rank, store.num_workers
        self._new_keys = itertools.count()
        self._keys: dict[object, int] = {}

    def agree(self, step: str, note: object = None) -> list[object]:
        """Notes on gradients that are summed are taken to be alike. Others would have to travel."""
        if self.size > 1 and note is not None and not step.startswith("allreduce"):
            raise self._store._lacks(f"way to share what {step!r} needs; use 'dist_sync'")
        return [note]

    def broadcast(self, name: str, array: NDArray) -> None:
        self._store.broadcast(next(self._new_keys), array, array)

    def sum(self, arrays: Sequence[NDArray]) -> None:
        for position, array in enumerate(arrays):
            dense = array if array.stype == "default" else array.tostype("default")
            slot = position, dense.shape, dense.dtype
            if slot not in self._keys:  # a store may expect to have seen a key before it is pushed
                self._keys[slot] = next(self._new_keys)
                self._store.broadcast(self._keys[slot], dense, dense.copy())
            self._store.pushpull(self._keys[slot], [dense], out=[dense], priority=-position)
            if dense is not array:
                dense.copyto(array)

    def swap_counts(self, sent: Sequence[int]) -> list[int]:
        if self.size > 1:
            raise self._store._lacks("way to shard a row-sparse parameter; use 'dist_sync'")
        return list(sent)
