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
from ndgrad.kvstore.base import Key, Keys, KVStoreBase, Values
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
    """Make a key-value store, which sums arrays over devices and processes.

    Args:
        name: "local" for the devices of one process; "device" and "nccl" are the same. "dist_sync"
            for all the processes that `mpiexec` started, or for this one alone; "dist" and
            "dist_sync_device" are the same. Or the name of a class that was given to
            `KVStoreBase.register`. There is no asynchronous store.

    Examples:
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
    """Arrays under keys, to which devices and processes push, and from which they pull.

    Make one with `kv.create`. In a distributed store every rank makes the same calls in the same
    order. Each rank holds a copy of a dense value, but only its share of the rows of a sparse one,
    which is called a table.

    Args:
        name: The kind of store, as `kv.create` takes it.
        world: The processes that share it, which `kv.create` supplies.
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
        return capability.lower() == KVStore.OPTIMIZER

    def _grouped(self, key: Keys, value: object, known: bool = True) -> dict[Key, list[NDArray]]:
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

    def _fitting(self, key: Keys, value: Values | None) -> dict[Key, list[NDArray]]:
        groups = self._grouped(key, value)
        for each, arrays in groups.items():
            shape = (self._tables[each] if each in self._tables else self._values[each]).shape
            if wrong := [array.shape for array in arrays if array.shape != shape]:
                raise ValueError(f"key {each!r} has shape {shape}, not {wrong[0]}")
        return groups

    def _agree(self, step: str, arrays: dict[Key, NDArray]) -> None:
        self._world.agree("\n".join(f"{step} {describe(*item)}" for item in arrays.items()))

    @autograd.pause()
    def init(self, key: Keys, value: Values) -> None:
        """Add keys to the store, with copies of rank 0's values.

        Args:
            key: A new int or string, or a list of them.
            value: An array for each key. In a distributed store, the rows of a sparse one are
                divided among the ranks.
        """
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
        """Add a row-sparse value of which each rank initializes, and ever holds, only its own rows.

        Row `i` lives on rank `i % num_workers`. Read rows with `row_sparse_pull`.

        Args:
            key: A new int or string.
            shape: The shape of the whole table.
            init: An initializer, or the name of one.
            dtype: The type of the entries; float32 by default.
            ctx: The device of this rank's rows; by default, the current one.

        Examples:
            >>> store = mx.kv.create("local")
            >>> store.init_table("users", (1000, 2), "ones")
            >>> rows = mx.nd.sparse.zeros("row_sparse", (1000, 2))
            >>> store.row_sparse_pull("users", rows, row_ids=mx.nd.array([7, 3, 7]))
            >>> rows.indices.asnumpy()
            array([3, 7])
        """
        with naming("kv.init_table"):
            self._grouped(key, nd.zeros(1), known=False)
            table = Table(self._world, str(key), as_shape(shape), as_dtype(dtype), as_context(ctx))
        table.initialize(initializer.create(init))
        self._tables[key] = table

    @autograd.pause()
    @replayed
    def push(self, key: Keys, value: Values, priority: int = 0) -> None:
        """Sum each key's arrays over devices and ranks, and store the sum.

        After `set_optimizer`, the sum is instead a gradient, which updates the stored value.

        Args:
            key: An int or a string, or a list of them.
            value: For each key, an array or a list of them, with the stored value's shape and dtype
                and any storage type.
            priority: A hint, which changes nothing.
        """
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
        self, key: Keys, out: Values | None = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copy each key's value into arrays.

        A table that is divided among several ranks cannot be pulled whole; use `row_sparse_pull`.

        Args:
            key: An int or a string, or a list of them.
            out: For each key, the array or list of arrays to fill, of the value's shape.
            priority: A hint, which changes nothing.
            ignore_sparse: Leave the sparse arrays in `out` as they are.
        """
        with naming("kv.pull"):
            for each, arrays in self._fitting(key, out).items():
                for array in arrays:
                    if array.stype == "default" or not ignore_sparse:
                        table = self._tables.get(each)
                        (table.whole() if table else self._values[each]).copyto(array)

    @replayed
    def pushpull(
        self, key: Keys, value: Values, out: Values | None = None, priority: int = 0
    ) -> None:
        """Do a `push` and then a `pull`: without an optimizer, sum arrays over devices and ranks.

        Args:
            key: An int or a string, or a list of them.
            value: For each key, an array or a list of them to push.
            out: For each key, the dense or sparse arrays to fill; by default, `value`.
            priority: A hint, which changes nothing.
        """
        with naming("kv.pushpull"):
            self._fitting(key, value if out is None else out)
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=False)

    @autograd.pause()
    @replayed
    def allreduce(self, arrays: Sequence[NDArray]) -> None:
        """Replace arrays, such as gradients, by their sums over the ranks. It needs no keys.

        Args:
            arrays: Dense or row-sparse arrays, with the same shapes, dtypes and storage types on
                every rank.
        """
        with naming("kv.allreduce"):
            if not all(isinstance(x, NDArray) and x.stype != "csr" for x in arrays):
                raise TypeError("needs a list of dense or row-sparse arrays")
        self._agree("allreduce", dict(enumerate(arrays)))
        self._world.sum(arrays)

    @replayed
    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        """Add keys to the store with rank 0's values, and copy those into arrays on every rank.

        Args:
            key: A new int or string, or a list of them.
            value: An array for each key.
            out: For each key, the array or list of arrays to fill.
            priority: A hint, which changes nothing.
        """
        self.init(key, value)
        self.pull(key, out, ignore_sparse=False)

    @autograd.pause()
    @replayed
    def row_sparse_pull(
        self, key: Keys, out: Values | None = None, priority: int = 0, row_ids: Values | None = None
    ) -> None:
        """Fill row-sparse arrays with some rows of each key's value, and no others.

        Args:
            key: An int or a string, or a list of them. Their values must be dense or row-sparse.
            out: For each key, a row-sparse array of the value's shape, or a list of them.
            priority: A hint, which changes nothing.
            row_ids: A dense array of row numbers, in any order and with any repeats; or a list with
                one for each array in `out`.
        """
        with naming("kv.row_sparse_pull"):
            targets = [
                (each, x) for each, arrays in self._fitting(key, out).items() for x in arrays
            ]
            given: Sequence[Any] = row_ids if isinstance(row_ids, (list, tuple)) else [row_ids]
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
        """From now on, have `push` take gradients and update the stored values with them.

        Args:
            optimizer: Gives the rule. Each rank updates the values that it holds, with new states.
        """
        self._updater = Updater(optimizer)

    def _set_updater(self, updater: Callable[[Any, NDArray, NDArray], Any]) -> None:
        """From now on, `push` calls `updater(key, sum, stored)`. MXNet documents this name."""
        self._updater = updater

    def set_gradient_compression(self, compression_params: object) -> None:
        """Raise an error: ndgrad does not compress gradients.

        Args:
            compression_params: MXNet's settings, all of which are refused.
        """
        raise UnsupportedError("set_gradient_compression: ndgrad does not compress gradients")

    def _whole_updater(self, caller: str) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError(f"{caller}: call set_optimizer first")
        if self._tables and self.num_workers > 1:
            raise UnsupportedError(f"{caller}: a table's state is sharded; use save_checkpoint")
        return self._updater

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        """Write the states and step counts of the store's optimizer to a file.

        With a table on several ranks, use `save_checkpoint` instead.

        Args:
            fname: The file's path. An older file is replaced only once the new one is whole.
            dump_optimizer: Also store the optimizer's settings and schedule.
        """
        caller = "save_optimizer_states"
        self._whole_updater(caller)._save(caller, fname, dump_optimizer)

    def load_optimizer_states(self, fname: Path) -> None:
        """Resume the optimizer from a file, after `set_optimizer`. A refusal changes nothing.

        Args:
            fname: The path of a file that `save_optimizer_states` wrote.
        """
        self._whole_updater("load_optimizer_states")._load("load_optimizer_states", fname)

    def _contents(self) -> tuple[dict[Key, NDArray], dict[Key, Table], Updater | None]:
        updater = self._updater if isinstance(self._updater, Updater) else None
        return self._values, self._tables, updater

    def save_checkpoint(self, folder: Path) -> None:
        """Save all values, the optimizer's states and settings, and the random state.

        An earlier checkpoint in the folder is replaced only once the new one is whole.

        Args:
            folder: A folder that every rank can reach. It is made if it is missing.
        """
        checkpoint.save(self._world, folder, *self._contents())

    def load_checkpoint(self, folder: Path, restore_random: bool = True) -> None:
        """Load a checkpoint, which any number of ranks may have saved. A refusal changes nothing.

        The store must already have the same keys, shapes and dtypes, and its optimizer if it is to
        resume one.

        Args:
            folder: A folder that `save_checkpoint` wrote.
            restore_random: Also restore the random generators, if the number of ranks is the same.
        """
        checkpoint.load(self._world, folder, *self._contents(), restore_random)
