"""Applying an optimizer to parameters, on one device, several, or an MPI job."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from ndgrad import autograd, kvstore, optimizer
from ndgrad.compiler.updating import Updates
from ndgrad.core.array import variable_of
from ndgrad.core.capture import replayed
from ndgrad.core.context import Context
from ndgrad.core.disk import Path
from ndgrad.core.errors import (
    InvalidTypeError,
    InvalidValueError,
    MXNetError,
    UnsupportedError,
    call_site,
    naming,
)
from ndgrad.gluon.loading import check_fit
from ndgrad.gluon.parameter import Parameter
from ndgrad.gluon.table_parameter import TableParameter
from ndgrad.kvstore import KVStoreBase, checkpoint
from ndgrad.kvstore.store import describe, summed
from ndgrad.kvstore.table import Table, check_shardable
from ndgrad.kvstore.world import ALONE
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_float
from ndgrad.optimizer import Optimizer, Updater
from ndgrad.optimizer.clipping import shrink
from ndgrad.optimizer.fused import takes_plain_steps
from ndgrad.optimizer.matching import Roster, Slot

T = TypeVar("T")


class StaleGradientError(MXNetError, UserWarning):
    """A gradient is left from an earlier step. For this, MXNet raises a UserWarning."""


class _LossScaler(Protocol):
    def _end_step(self, params: Sequence[Parameter]) -> float | None:
        """The factor that the gradients carry, or None if they overflowed."""

    def _saved_with(self, optimizer: Optimizer) -> contextlib.AbstractContextManager[None]: ...
    def _resume_from(self, optimizer: Optimizer) -> None: ...


def _listed(params: Any) -> tuple[list[Parameter], list[Parameter]]:
    """The parameters in the order given, and in MXNet's: that of their names, if they have any."""
    given = params.values() if isinstance(params, Mapping) else params
    given = list(given) if isinstance(given, Iterable) else [None]
    if not all(isinstance(param, Parameter) for param in given):
        raise InvalidTypeError("Trainer: params must be a list or a dict of Parameters")
    ordered = [params[name] for name in sorted(params)] if isinstance(params, Mapping) else given
    needed = [companion for param in ordered for companion in param._companions]
    return list(dict.fromkeys(given + needed)), list(dict.fromkeys(ordered + needed))


def _optimizer(given: str | Optimizer, options: Mapping[str, Any] | None) -> Optimizer:
    if not isinstance(given, Optimizer):
        return optimizer.create(given, **(options or {}))
    if options:
        raise InvalidValueError(
            "Trainer: optimizer_params go with an optimizer's name, not an object"
        )
    return given


def _store(given: str | KVStoreBase | None) -> KVStoreBase | None:
    return given if given is None or isinstance(given, KVStoreBase) else kvstore.create(given)


class Trainer:
    """Applies an optimizer to parameters, on one device, several, or the ranks of an MPI job.

    After each backward pass, call `step`. There is no need to zero the gradients, unless `grad_req`
    is "add".

    Args:
        params: The parameters to train, usually `net.collect_params()`. Those whose `grad_req` is
            "null" are not updated.
        optimizer: An `Optimizer`, or the name of one, such as "sgd" or "adam".
        optimizer_params: With a name, the optimizer's arguments, such as `{"learning_rate": 0.1}`.
        kvstore: How gradients are summed: "device" or "local" sums over this process's devices, and
            "dist_sync" also over an MPI job, whose ranks all start from rank 0's values. None does
            not sum. It may also be a store from `mx.kv.create`, or the name of a registered one.
        compression_params: Must be left out: gradients are not compressed.
        update_on_kvstore: Accepted for compatibility; it has no effect.

    Examples:
        >>> net = mx.gluon.nn.Dense(1, use_bias=False, weight_initializer="ones")
        >>> net.initialize()
        >>> trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5})
        >>> with mx.autograd.record():
        ...     loss = net(mx.nd.ones((4, 1)))
        >>> loss.backward()
        >>> trainer.step(batch_size=4)
        >>> float(net.weight.data())
        0.5
    """

    _amp_loss_scaler: _LossScaler | None = None  # set by `contrib.amp.init_trainer`

    def __init__(
        self,
        params: Mapping[str, Parameter] | Iterable[Parameter],
        optimizer: str | Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: str | KVStoreBase | None = "device",
        compression_params: Mapping[str, object] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        if compression_params:
            raise UnsupportedError("Trainer: ndgrad does not compress gradients")
        self._given, self._params = _listed(params)
        keyed = sorted(params.items(), reverse=True) if isinstance(params, Mapping) else ()
        self._keys = {param: str(key) for key, param in keyed}
        self._optimizer = _optimizer(optimizer, optimizer_params)
        self._optimizer.param_dict = dict(enumerate(self._params))
        self._scale = self._optimizer.rescale_grad
        self._kvstore = _store(kvstore)
        self._world = ALONE if self._kvstore is None else self._kvstore._world
        self._updaters = [Updater(self._optimizer)]  # one for each device that a parameter is on
        self._reduced: set[int] = set()  # the parameters whose summed gradients await an update
        check_shardable(self._optimizer, self._world, bool(self._table_params()))
        self._world.agree(
            "\n".join(f"parameter {i} {p._shape} {p._dtype}" for i, p in enumerate(self._params))
        )
        names = self._world.shared_names([param.name for param in self._params])
        for index, param in enumerate(self._params):
            if param._world.size > self._world.size:
                raise InvalidValueError(
                    f"Trainer: {param.name} spans ranks; pass kvstore='dist_sync'"
                )
            param._shared_name = names[index]
            param._join(self._world)
            param._follow(self, index)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for index, param in enumerate(self._params):
            param._follow(self, index)

    @property
    def optimizer(self) -> Optimizer:
        """The `Optimizer` that was given, or that was made from its name."""
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        """The current learning rate, which is the scheduler's if the optimizer has one."""
        return self._optimizer.learning_rate

    @replayed
    def set_learning_rate(self, lr: float) -> None:
        """Set the learning rate. It is an error if the optimizer has a scheduler.

        Args:
            lr: The new rate.
        """
        self._optimizer.set_learning_rate(lr)

    def _table_params(self) -> dict[int, TableParameter]:
        return {i: p for i, p in enumerate(self._params) if isinstance(p, TableParameter)}

    def _trained(self) -> list[tuple[int, Parameter]]:
        return [(i, p) for i, p in enumerate(self._params) if p._grad_req != "null"]

    @replayed
    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Sum the gradients over devices and ranks, and update the parameters.

        This is `allreduce_grads` followed by `update`. In an MPI job, every rank must call it.

        Args:
            batch_size: What the gradients are divided by: the number of examples on all devices and
                ranks together, or 1 if the loss is already their mean.
            ignore_stale_grad: Whether to skip a parameter that no backward pass has reached since
                its last update. Otherwise that is an error, raised before any parameter changes.
        """
        self.allreduce_grads()
        self.update(batch_size, ignore_stale_grad)

    @replayed
    def allreduce_grads(self) -> None:
        """Replace each new gradient by its sum over devices and ranks.

        Call this and then `update`, instead of `step`, to read or clip the sums in between. A
        device or rank on which a parameter went unused adds nothing. A sharded table's gradient is
        left with the rows that this rank owns.
        """
        if self._kvstore is None:
            return
        alone = self._world.size == 1
        spread = [(i, p) for i, p in self._trained() if not alone or len(p._arrays) > 1]
        if not spread:
            return
        step = "\n".join(describe(i, p.list_grad()[0]) for i, p in spread if p._arrays)
        fresh = self._world.agree(f"allreduce\n{step}", [i for i, p in spread if _is_fresh(p)])
        used = [(i, self._params[i]) for i in sorted(set().union(*fresh))]
        with autograd.pause():
            totals = [_summed_over_devices(param) for _, param in used]
            pairs = list(zip((param for _, param in used), totals, strict=True))
            self._world.sum([p._summand(x) for p, x in pairs if not isinstance(p, TableParameter)])
            for param, total in pairs:
                if isinstance(param, TableParameter):
                    total = param.table().owned_sum(_by_rows(total))
                for gradient in param.list_grad():
                    if gradient is not total:
                        total.copyto(gradient)
                _mark_used(param)
        self._reduced.update(i for i, _ in used)

    @replayed
    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update the parameters from their gradients as they are, without summing over devices.

        Args:
            batch_size: What the gradients are divided by: the number of examples on all devices and
                ranks together, or 1 if the loss is already their mean.
            ignore_stale_grad: Whether to skip a parameter that no backward pass has reached since
                its last update. Otherwise that is an error, raised before any parameter changes.
        """
        if not batch_size > 0:
            raise InvalidValueError(f"Trainer: batch_size must be positive, not {batch_size}")
        ready = []
        for index, param in self._trained():
            if index in self._reduced or _is_fresh(param):
                ready.append((index, param))
            elif not ignore_stale_grad:
                raise StaleGradientError(
                    f"Trainer: no backward pass has reached {param.name} since its last update. "
                    "If the model uses only some parameters at a time, pass ignore_stale_grad=True"
                )
        scaler = self._amp_loss_scaler
        loss_scale = 1.0 if scaler is None else scaler._end_step([param for _, param in ready])
        self._optimizer.rescale_grad = self._scale / batch_size / (loss_scale or 1.0)
        together = None if ignore_stale_grad else self._together()
        recording = autograd.set_recording(False)
        try:
            for index, param in ready:
                if loss_scale is not None:
                    self._update(index, param, together)
                self._reduced.discard(index)
                _mark_used(param)
        finally:
            autograd.set_recording(recording)
            if together is not None:
                together.run()

    def _together(self) -> Updates | None:
        """What collects the dense updates into one call, if that pays."""
        if len(self._updaters) > 1 or not takes_plain_steps(self._optimizer):
            return None
        return Updates.if_worthwhile(x for p in self._params for x in p._arrays.values())

    def _update(self, index: int, param: Parameter, together: Updates | None) -> None:
        if isinstance(param, TableParameter):
            table = param.table()
            return self._updaters[0](
                index, table.local(_by_rows(param.list_grad()[0])), table.shard
            )
        if together is not None and self._updaters[0].states_synced.get(index):
            array, *replicas = param._arrays.values()
            if not replicas and together.may_take(array):
                optimizer: Any = self._optimizer
                optimizer._set_current_context(array.ctx.device_id)
                state = self._updaters[0].states[index]
                return optimizer._step(index, array, array.grad, state, None, together)  # type: ignore[no-any-return]
        for position, array in enumerate(param._arrays.values()):
            if position == len(self._updaters):
                self._updaters.append(Updater(self._optimizer))
            self._updaters[position](index, *param._operands(array))

    @replayed
    def clip_global_norm(self, max_norm: float) -> float:
        """Scale the gradients in place so that their joint L2 norm is at most `max_norm`.

        Call it between `allreduce_grads` and `update`. It counts each replicated gradient, and each
        row of a sharded table, once. If the norm is not finite, it warns and changes nothing.

        Args:
            max_norm: The limit, for the gradients before their division by `batch_size`. With
                `math.inf` it only measures.

        Returns:
            The norm before clipping.
        """
        with naming("Trainer.clip_global_norm"):
            max_norm = as_float(max_norm, "max_norm", least=0)
        due = [p for i, p in self._trained() if i in self._reduced or _is_fresh(p)]
        if self._kvstore and any(
            _is_fresh(p) and len(p._arrays) * self._world.size > 1 for p in due
        ):
            raise MXNetError("Trainer.clip_global_norm: call allreduce_grads first")
        counted = [p for p in due if self._world.rank == 0 or isinstance(p, TableParameter)]
        with autograd.pause():
            norms = [float(p.list_grad()[0].norm(out_dtype="float64")) for p in counted]
            total = math.hypot(*self._world.agree("clip_global_norm", math.hypot(*norms)))
            if not math.isfinite(total):
                message = (
                    "clip_global_norm: the gradients hold nan or inf, so they were not clipped"
                )
                warnings.warn(message, stacklevel=call_site()[1])
            elif total > max_norm:
                shrink([g for param in due for g in param.list_grad()], total, max_norm)
        return total

    def _all_updaters(self) -> list[Updater]:
        devices = max(
            (len(p.list_ctx()) for p in self._params if p._arrays or p._deferred), default=1
        )
        self._updaters += [Updater(self._optimizer) for _ in range(devices - len(self._updaters))]
        return self._updaters

    def _refuse_shards(self, caller: str) -> None:
        if self._world.size > 1 and self._table_params():
            raise UnsupportedError(f"{caller}: a table's state is sharded; use save_checkpoint")

    def _roster(self) -> Roster:
        numbers = {param: number for number, param in enumerate(self._params)}
        slots = [Slot(numbers[p], self._keys.get(p, p.name), p._shape or ()) for p in self._given]
        return Roster(slots, bool(self._keys))

    def _saving(self) -> contextlib.AbstractContextManager[None]:
        """Within it, the optimizer holds the trainer's own settings, to be saved with it."""
        self._optimizer.rescale_grad, scaler = self._scale, self._amp_loss_scaler
        return contextlib.nullcontext() if scaler is None else scaler._saved_with(self._optimizer)

    def _take_loaded_settings(self) -> None:
        self._scale = self._optimizer.rescale_grad
        if self._amp_loss_scaler is not None:
            self._amp_loss_scaler._resume_from(self._optimizer)

    def save_states(self, fname: Path) -> None:
        """Save the optimizer's state, settings and schedule, but not the parameters' values.

        With a table that is sharded over several ranks, use `save_checkpoint` instead.

        Args:
            fname: The file to write. It is replaced whole or not at all.
        """
        self._refuse_shards("save_states")
        with self._saving():
            self._updaters[0]._save("save_states", fname, True, self._roster())

    def load_states(self, fname: Path) -> None:
        """Restore the optimizer's state, settings and schedule.

        Args:
            fname: A file from `save_states`. MXNet's own state files are pickles, and are refused.
        """
        self._refuse_shards("load_states")
        for updater in self._all_updaters():
            updater._load("load_states", fname, self._roster())
        self._take_loaded_settings()

    def _tables(self) -> dict[int, Table]:
        return {i: param.table() for i, param in self._table_params().items()}

    def _arrays(self, whole: Callable[[Parameter], T]) -> dict[int, NDArray | T]:
        """By index, the arrays of a checkpoint. `whole` gives those that loading replaces."""
        return {
            i: whole(p)
            if p._is_loaded_whole or not p._shape_is_known()
            else p.list_data()[0].as_nd_ndarray()
            for i, p in enumerate(self._params)
            if not isinstance(p, TableParameter)
        }

    @autograd.pause()
    def save_checkpoint(self, folder: Path) -> None:
        """Save the parameters, the optimizer and the random state, for `load_checkpoint`.

        Only this trainer's parameters are saved, including those whose `grad_req` is "null". The
        checkpoint is written whole or not at all. In an MPI job, every rank must call this.

        Args:
            folder: The folder to write.
        """
        contents = self._arrays(lambda param: param._reduce()), self._tables(), self._updaters[0]
        with self._saving():
            checkpoint.save(self._world, folder, *contents, self._roster())

    @autograd.pause()
    def load_checkpoint(self, folder: Path, restore_random: bool = True) -> None:
        """Resume from `save_checkpoint`, on any number of ranks.

        The parameters must be initialized. Shapes that are still unknown are taken from the file.

        Args:
            folder: The checkpoint's folder.
            restore_random: Whether to restore the random state too, if the number of ranks is the
                same. Make data iterators before this call, since making one may draw random
                numbers.
        """

        def check(found: Mapping[int, NDArray]) -> None:
            check_fit(self._params, {self._params[i]: values for i, values in found.items()})

        updater, arrays = self._updaters[0], self._arrays(lambda param: None)
        for param in self._params:
            param.list_ctx()  # which refuses one that has not been initialized
        contents = arrays, self._tables(), updater, restore_random, self._roster(), check
        for index, values in checkpoint.load(self._world, folder, *contents).items():
            self._params[index].set_data(values)
        self._take_loaded_settings()
        for other in self._all_updaters()[1:]:
            other.set_states(updater.get_states())


def _is_fresh(param: Parameter) -> bool:
    for array in param._arrays.values():  # noqa: SIM110 (a generator costs more, at every step)
        if variable_of(array).fresh:
            return True
    return False


def _mark_used(param: Parameter) -> None:
    for array in param._arrays.values():
        variable_of(array).fresh = False


def _by_rows(gradient: NDArray) -> NDArray:
    return gradient if gradient.stype == "row_sparse" else gradient.tostype("row_sparse")


def _summed_over_devices(param: Parameter) -> NDArray:
    """The sum of the replicas' gradients. One that is left from an earlier step counts as zero."""
    arrays: list[Any] = list(param._replicas().values())
    current = [x.grad for x in arrays if variable_of(x).fresh or param._grad_req == "add"]
    if not current:
        param.zero_grad()
    home: Context = arrays[0].ctx
    return summed(current, home) if current and len(arrays) > 1 else arrays[0].grad
