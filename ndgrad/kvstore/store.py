"""MXNet's key-value store."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import autograd, initializer
from ndgrad import ndarray as nd
from ndgrad.core.capture import replayed
from ndgrad.core.context import Context, as_context
from ndgrad.core.disk import Path
from ndgrad.core.dtypes import ShapeLike, as_dtype, as_shape
from ndgrad.core.errors import InvalidValueError, MXNetError, UnsupportedError, naming
from ndgrad.initializer import InitializerLike
from ndgrad.kvstore import checkpoint
from ndgrad.kvstore.base import Key, Keys, KVStoreBase
from ndgrad.kvstore.table import Table, check_shardable, selected_rows
from ndgrad.kvstore.world import ALONE, World, job
from ndgrad.ndarray import NDArray
from ndgrad.optimizer import Optimizer, Updater

_LOCAL = (
    *("local", "device", "nccl"),
    *("local_update_cpu", "local_allreduce_cpu", "local_allreduce_device"),
)
_DISTRIBUTED = ("dist_sync", "dist_sync_device", "dist_device_sync", "dist")


def create(name: str = "local") -> KVStore:
    """A store: "local" or "device" in one process, or "dist_sync" across an MPI job.

    A class that was given to `KVStoreBase.register` is made by its name.

    >>> store = mx.kv.create("local")
    >>> store.init("w", mx.nd.zeros(2))
    >>> total = mx.nd.zeros(2)
    >>> store.pushpull("w", [mx.nd.ones(2), mx.nd.ones(2)], out=total)
    >>> total.asnumpy()
    array([2., 2.], dtype=float32)
    """
    registered = KVStoreBase.kv_registry
    names = [*_LOCAL, *_DISTRIBUTED, *registered]
    if not isinstance(name, str) or name.lower() not in names:
        raise InvalidValueError(f"kv.create: {name!r} is not one of {', '.join(names)}")
    if name.lower() in registered:
        return registered[name.lower()]()  # type: ignore[no-any-return]
    return KVStore(name, ALONE if name.lower() in _LOCAL else job())


def summed(arrays: Sequence[NDArray], ctx: Context) -> NDArray:
    """The sum of arrays from any devices, in a new array on `ctx`; sparse if they all are."""
    terms = [array.detach().as_in_context(ctx) for array in arrays]
    if terms[0].dtype == np.bool_:
        return functools.reduce(nd.logical_or, terms, terms[0])
    return nd.add_n(*terms)


def describe(key: object, array: NDArray) -> str:
    """What ranks must agree on before they add up an array."""
    return f"{key!r} {array.stype} {np.dtype(array.dtype)} {array.shape}"


class KVStore(KVStoreBase):
    """Values under keys, to which arrays are pushed and from which they are pulled.

    A call takes one key or a list of them, each with one array or a list from several devices.
    Across MPI every rank makes the same calls, and a row-sparse value is sharded. `priority` is a
    hint, and changes nothing. Make a store with `kv.create`.
    """

    def __init__(self, name: str, world: World) -> None:
        self._name, self._world = name, world
        self._values: dict[Key, NDArray] = {}
        self._tables: dict[Key, Table] = {}
        self._updater: Callable[[Any, NDArray, NDArray], Any] | None = None

    @property
    def type(self) -> str:
        """The name that it was created with."""
        return self._name

    @property
    def rank(self) -> int:
        """This process's number, from 0."""
        return self._world.rank

    @property
    def num_workers(self) -> int:
        """How many processes share the store."""
        return self._world.size

    @property
    def bytes_sent(self) -> int:
        """How many bytes of arrays this process has handed to MPI for other ranks."""
        return self._world.bytes_sent

    @staticmethod
    def is_capable(capability: str) -> bool:
        """Whether it has a capability; "optimizer" is the only one."""
        return capability.lower() == KVStore.OPTIMIZER

    def _grouped(self, key: Keys, value: Any, known: bool = True) -> dict[Key, list[NDArray]]:
        keys, values = (key, value) if isinstance(key, (list, tuple)) else ([key], [value])
        if not isinstance(values, (list, tuple)) or len(keys) != len(values):
            raise ValueError(f"{len(keys)} keys need a list of as many values")
        groups: dict[Key, list[NDArray]] = {}
        for each, given in zip(keys, values, strict=True):
            arrays = list(given) if isinstance(given, (list, tuple)) else [given]
            if not isinstance(each, (int, str)):
                raise TypeError(f"a key must be an int or a string, not {each!r}")
            if not arrays or not all(isinstance(array, NDArray) for array in arrays):
                raise TypeError(f"the value for key {each!r} must be an NDArray or a list of them")
            if known != (each in self._values or each in self._tables):
                raise ValueError(
                    f"key {each!r} has {'not' if known else 'already'} been initialized"
                )
            groups.setdefault(each, []).extend(arrays)
        return groups

    def _fitting(self, key: Keys, value: NDArray | Sequence[NDArray]) -> dict[Key, list[NDArray]]:
        groups = self._grouped(key, value)
        for each, arrays in groups.items():
            shape = (self._tables[each] if each in self._tables else self._values[each]).shape
            if wrong := [array.shape for array in arrays if array.shape != shape]:
                raise ValueError(f"key {each!r} has shape {shape}, not {wrong[0]}")
        return groups

    def _agree(self, step: str, arrays: dict[Key, NDArray]) -> None:
        self._world.agree("\n".join(f"{step} {describe(*item)}" for item in arrays.items()))

    @autograd.pause()
    def init(self, key: Keys, value: Any) -> None:
        """Give new keys their first values, which are rank 0's."""
        with naming("kv.init"):
            values = {each: group[0] for each, group in self._grouped(key, value, False).items()}
        self._agree("init", values)
        for each, array in values.items():
            if array.stype == "default" or self._name.lower() in _LOCAL:
                self._values[each] = array.copy()
                self._world.broadcast(str(each), self._values[each])
            else:
                table = Table(self._world, str(each), array.shape, np.dtype(array.dtype), array.ctx)
                table.scatter(array)
                self._tables[each] = table

    def init_table(
        self,
        key: Key,
        shape: ShapeLike,
        init: InitializerLike,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
    ) -> None:
        """Make a row-sparse value of which each rank initializes, and ever holds, only its rows."""
        with naming("kv.init_table"):
            self._grouped(key, nd.zeros(1), known=False)
            table = Table(self._world, str(key), as_shape(shape), as_dtype(dtype), as_context(ctx))
        table.initialize(initializer.create(init))
        self._tables[key] = table

    @autograd.pause()
    @replayed
    def push(self, key: Keys, value: Any, priority: int = 0) -> None:
        """Sum each key's arrays over devices and ranks; update by the sum, or else store it."""
        with naming("kv.push"):
            sums = {}
            for each, arrays in self._fitting(key, value).items():
                stored = self._tables[each].shard if each in self._tables else self._values[each]
                if any(array.dtype != stored.dtype for array in arrays):
                    raise TypeError(f"key {each!r} has dtype {np.dtype(stored.dtype)}")
                total = summed(arrays, stored.ctx)
                by_rows = each in self._tables or (total.stype == "csr" and self.num_workers > 1)
                sums[each] = total.tostype("row_sparse") if by_rows else total
            if isinstance(self._updater, Updater):
                check_shardable(
                    self._updater.optimizer, self._world, bool(sums.keys() & self._tables)
                )
        self._agree("push", sums)
        self._world.sum([total for each, total in sums.items() if each not in self._tables])
        for each, total in sums.items():
            if table := self._tables.get(each):
                total, stored = table.local(table.owned_sum(total)), table.shard
            else:
                stored = self._values[each]
            if self._updater is None:
                total.copyto(stored)
            else:
                self._updater(each, total, stored)

    @autograd.pause()
    @replayed
    def pull(
        self, key: Keys, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copy each key's value into its arrays, passing over sparse ones if `ignore_sparse`."""
        with naming("kv.pull"):
            for each, arrays in self._fitting(key, out).items():
                for array in arrays:
                    if array.stype == "default" or not ignore_sparse:
                        table = self._tables.get(each)
                        (table.whole() if table else self._values[each]).copyto(array)

    @replayed
    def pushpull(self, key: Keys, value: Any, out: Any = None, priority: int = 0) -> None:
        """`push`, then `pull` into `out`, or into `value`."""
        with naming("kv.pushpull"):
            self._fitting(key, value if out is None else out)
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=False)

    @autograd.pause()
    @replayed
    def allreduce(self, arrays: Sequence[NDArray]) -> None:
        """Replace dense or row-sparse arrays, such as gradients, by their sums over the ranks."""
        with naming("kv.allreduce"):
            if not all(isinstance(x, NDArray) and x.stype != "csr" for x in arrays):
                raise TypeError("needs a list of dense or row-sparse arrays")
        self._agree("allreduce", dict(enumerate(arrays)))
        self._world.sum(arrays)

    @replayed
    def broadcast(self, key: Keys, value: object, out: object, priority: int = 0) -> None:
        """`init`, then `pull`."""
        self.init(key, value)
        self.pull(key, out, ignore_sparse=False)

    @autograd.pause()
    @replayed
    def row_sparse_pull(
        self, key: Keys, out: Any = None, priority: int = 0, row_ids: Any = None
    ) -> None:
        """Fill row-sparse arrays with just the rows in `row_ids`: one array of ids, or one each."""
        with naming("kv.row_sparse_pull"):
            targets = [
                (each, x) for each, arrays in self._fitting(key, out).items() for x in arrays
            ]
            given = row_ids if isinstance(row_ids, (list, tuple)) else [row_ids]
            ids = [
                x for part in given for x in (part if isinstance(part, (list, tuple)) else [part])
            ]
            if len(ids) not in (1, len(targets)) or not all(isinstance(x, NDArray) for x in ids):
                raise TypeError("row_ids must be one NDArray, or one for each array in out")
            if any(array.stype != "row_sparse" for _, array in targets):
                raise TypeError("out must be row-sparse")
            ids *= len(targets) // len(ids)
            rows = [self._rows(each, x) for (each, _), x in zip(targets, ids, strict=True)]
        for found, (_, array) in zip(rows, targets, strict=True):
            found.copyto(array)

    def _rows(self, key: Key, row_ids: NDArray) -> NDArray:
        if key in self._tables:
            return self._tables[key].pull(row_ids)
        value = self._values[key]
        if value.stype == "csr":
            raise TypeError(f"key {key!r} holds a CSR array")

        return selected_rows(value, row_ids.as_in_context(value.ctx))

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """From now on, `push` takes gradients and updates the stored values."""
        self._updater = Updater(optimizer)

    def _set_updater(self, updater: Callable[[Any, NDArray, NDArray], Any]) -> None:
        """From now on, `push` calls `updater(key, sum, stored)`. MXNet documents this name."""
        self._updater = updater

    def set_gradient_compression(self, compression_params: object) -> None:
        """Refused: gradients always travel exactly."""
        raise UnsupportedError("set_gradient_compression: ndgrad does not compress gradients")

    def _whole_updater(self, caller: str) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError(f"{caller}: call set_optimizer first")
        if self._tables and self.num_workers > 1:
            raise UnsupportedError(f"{caller}: a table's state is sharded; use save_checkpoint")
        return self._updater

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        """Write `Updater.get_states` to a file."""
        caller = "save_optimizer_states"
        self._whole_updater(caller)._save(caller, fname, dump_optimizer)

    def load_optimizer_states(self, fname: Path) -> None:
        """Resume from a file that `save_optimizer_states` wrote."""
        self._whole_updater("load_optimizer_states")._load("load_optimizer_states", fname)

    def _contents(self) -> tuple[dict[Key, NDArray], dict[Key, Table], Updater | None]:
        updater = self._updater if isinstance(self._updater, Updater) else None
        return self._values, self._tables, updater

    def save_checkpoint(self, folder: Path) -> None:
        """Save all values, optimizer state and random state in a folder, whole or not at all."""
        checkpoint.save(self._world, folder, *self._contents())

    def load_checkpoint(self, folder: Path, restore_random: bool = True) -> None:
        """Load what `save_checkpoint` wrote on any number of ranks, into the same keys.

        With `restore_random`, on the same number of ranks, it also does `random.set_state`.
        """
        checkpoint.load(self._world, folder, *self._contents(), restore_random)
