"""The base of all optimizers, and their registry."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, TypedDict, TypeVar

import numpy as np

from ndgrad.core.array import check_write
from ndgrad.core.capture import replayed
from ndgrad.core.errors import (
    InvalidTypeError,
    InvalidValueError,
    MXNetError,
    UnsupportedError,
    call_site,
)
from ndgrad.ndarray import NDArray
from ndgrad.optimizer.schedules import Annealing, LRScheduler

Index: TypeAlias = int | str
State: TypeAlias = "NDArray | Sequence[State] | None"  # that of a built-in optimizer
OptimizerClass = TypeVar("OptimizerClass", bound="type[Optimizer]")


class OptionsButRate(TypedDict, total=False):
    """The arguments of `Optimizer`, for a subclass that has a `learning_rate` of its own."""

    rescale_grad: float
    param_idx2name: Mapping[Any, str] | None
    wd: float
    clip_gradient: float | None
    lr_scheduler: Callable[[int], float] | None
    sym: object
    begin_num_update: int
    multi_precision: bool
    param_dict: Mapping[Any, object] | None


class Options(OptionsButRate, total=False):
    learning_rate: float | None


class DefaultRate(float):
    """A learning rate that the caller did not choose."""


class ScheduledRateError(MXNetError, UserWarning):  # MXNet raises a UserWarning
    """The learning rate was set although a schedule decides it."""


class Optimizer:
    """The base of all optimizers, with the options that they share.

    An optimizer holds settings and step counts. The state of each weight, such as its momentum, is
    kept by an `Updater` or a `gluon.Trainer`. To write your own, define `create_state` and
    `update`.

    Args:
        rescale_grad: Multiplies each gradient first; often one over the batch size. A `Trainer`
            sets it at each step.
        param_idx2name: The weights' names by index. If it is given, only names that end in
            `_weight` or `_gamma` are decayed, unless `set_wd_mult` says otherwise.
        wd: The weight decay. Each optimizer's rule shows where it enters.
        clip_gradient: Limits each entry of the rescaled gradient to this size. None or 0 sets no
            limit.
        learning_rate: The rate, 0.01 by default. If it is given, it replaces the `base_lr` of
            `lr_scheduler`.
        lr_scheduler: A function from the number of updates to the rate, such as those of
            `mx.lr_scheduler`.
        sym: A symbol, whose variables may declare an `lr_mult` and a `wd_mult`.
        begin_num_update: The number of updates that have been made already.
        multi_precision: Keep a float32 copy of each float16 weight, and update through it.
        param_dict: Gluon parameters by index. Their `lr_mult` and `wd_mult` take the place of all
            other multipliers.
    """

    opt_registry: ClassVar[dict[str, type[Optimizer]]] = {}
    _decayed: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")
    _declared: Mapping[str, Mapping[str, float]] = {}  # the multipliers that `sym` gives
    _master_at: ClassVar[int] = 0  # in the pair that is a multi-precision state
    _progress: ClassVar[tuple[str, ...]] = ("num_update",)  # attributes saved with the states

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Callable[[int], float] | None = None,
        sym: object = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, object] | None = None,
    ) -> None:
        self._declared = {} if sym is None else _declared_multipliers(sym)
        if not (lr_scheduler is None or callable(lr_scheduler)):
            raise InvalidTypeError(f"Optimizer: lr_scheduler {lr_scheduler!r} cannot be called")
        if learning_rate is not None:
            _rebase(lr_scheduler, learning_rate)
        rate = 0.01 if learning_rate is None else learning_rate
        self.lr = float(rate) if type(rate) is DefaultRate else rate
        self.lr_scheduler = lr_scheduler
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.begin_num_update = self.num_update = begin_num_update
        self.multi_precision, self.aggregate_num = multi_precision, 0
        self.idx2name, self.param_dict = dict(param_idx2name or {}), param_dict or {}
        self._resume_counts({})
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: OptimizerClass) -> OptimizerClass:
        """Let `create` and `gluon.Trainer` find an optimizer by its class's name, in any case.

        Args:
            klass: A subclass of `Optimizer`. It replaces an earlier one of that name, with a
                warning.

        Returns:
            `klass`, so that this serves as a decorator.
        """
        if not (isinstance(klass, type) and issubclass(klass, Optimizer)):
            raise InvalidTypeError(f"register: {klass!r} is not a subclass of Optimizer")
        name = klass.__name__.lower()
        if (old := Optimizer.opt_registry.get(name, klass)) is not klass:
            message = f"{klass.__module__}.{klass.__name__} replaces the one in {old.__module__}"
            warnings.warn(message, stacklevel=2)
        Optimizer.opt_registry[name] = klass
        return klass

    @staticmethod
    def create_optimizer(name: str, **options: Any) -> Optimizer:
        """Make a registered optimizer by its name.

        Args:
            name: The name of its class, in any case, such as "sgd" or "adam".
            **options: The arguments of that class.

        Examples:
            >>> mx.optimizer.create("sgd", momentum=0.9).momentum
            0.9
        """
        if (klass := Optimizer.opt_registry.get(str(name).lower())) is None:
            known = ", ".join(sorted(Optimizer.opt_registry))
            raise InvalidValueError(f"there is no optimizer {name!r}; there are {known}")
        try:
            return klass(**options)
        except TypeError as error:
            cause = str(error).removeprefix(f"{klass.__name__}: ")
            raise InvalidTypeError(f"{klass.__name__}: {cause}") from error

    @property
    def learning_rate(self) -> float:
        """The current rate, before any `lr_mult`."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    @property
    def param_idx2name(self) -> dict[Any, str]:
        """The weights' names by index; the same dict as `idx2name`."""
        return self.idx2name

    @replayed
    def set_learning_rate(self, lr: float) -> None:
        """Change the learning rate. It is an error if the optimizer has an `lr_scheduler`.

        Args:
            lr: The new rate.
        """
        if self.lr_scheduler is not None:
            raise ScheduledRateError(
                "set_learning_rate: the optimizer's lr_scheduler sets the rate"
            )
        self.lr = lr

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Set each weight's multiplier of the learning rate, in place of those set earlier.

        Args:
            args_lr_mult: Multipliers by index or name. Other weights get what `sym` declares, or
                else 1.
        """
        self.lr_mult = {**self._declared.get("lr_mult", {}), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Set each weight's multiplier of the weight decay, in place of those set earlier.

        Args:
            args_wd_mult: Multipliers by index or name. Other weights get what `sym` declares, or
                else 1; but 0 if their name in `param_idx2name` ends in neither `_weight` nor
                `_gamma`.
        """
        undecayed = [name for name in self.idx2name.values() if not name.endswith(self._decayed)]
        declared = self._declared.get("wd_mult", {})
        self.wd_mult = {**dict.fromkeys(undecayed, 0.0), **declared, **args_wd_mult}

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """Make what the optimizer keeps for one weight between updates.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.

        Returns:
            None here. A subclass may give arrays or numbers, alone or in tuples, lists and dicts.
        """
        return None

    def create_state_multi_precision(self, index: Index, weight: NDArray) -> Any:
        """Make a weight's state, with a float32 copy of the weight if it needs one.

        A float16 weight without `multi_precision` earns a warning.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.

        Returns:
            What `create_state` gives. For a float16 weight under `multi_precision`, the pair
            `(copy, state)`; SGD, NAG, LARS and LBSGD give `(state, copy)`.
        """
        if self._needs_master(weight):
            master = weight.detach().astype(np.float32)
            state = self.create_state(index, master)
            return (state, master) if self._master_at else (master, state)
        if weight.dtype == np.float16:
            message = "float16 rounds small updates away; pass multi_precision=True to keep them"
            warnings.warn(f"{type(self).__name__}: {message}", stacklevel=call_site()[1])
        return self.create_state(index, weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Take one step, which changes `weight` and `state` in place. A subclass defines this.

        Args:
            index: The weight's index or name, which selects its step count and multipliers.
            weight: The array to update.
            grad: Its gradient, of the same shape.
            state: What `create_state` gave for this weight.
        """
        raise UnsupportedError(f"{type(self).__name__} must define update")

    def update_multi_precision(
        self, index: Index, weight: NDArray, grad: NDArray, state: Any
    ) -> None:
        """Take one step, through the float32 copy of the weight if its state has one.

        Args:
            index: The weight's index or name, which selects its step count and multipliers.
            weight: The array to update in place.
            grad: Its gradient, of the same shape.
            state: What `create_state_multi_precision` gave for this weight.
        """
        if not self._needs_master(weight):
            self.update(index, weight, grad, state)
            return
        master, state = self._split_master(state)
        check_write(type(self).__name__, weight)  # refused now, before the master changes
        self.update(index, master, grad.astype(np.float32), state)
        master.copyto(weight)

    def _needs_master(self, weight: NDArray) -> bool:
        return self.multi_precision and weight.dtype == np.float16

    def _split_master(self, state: Any) -> tuple[NDArray, Any]:
        pair = isinstance(state, (tuple, list)) and len(state) == 2
        if not (pair and isinstance(state[self._master_at], NDArray)):
            raise InvalidValueError(
                f"{type(self).__name__}: the state is not from create_state_multi_precision"
            )
        return state[self._master_at], state[1 - self._master_at]

    def _get_lr(self, index: Index) -> float:
        """The learning rate of one weight."""
        return self.learning_rate * self._multiplier(index, "lr_mult")

    def _get_wd(self, index: Index) -> float:
        """The weight decay of one weight."""
        return self.wd and self.wd * self._multiplier(index, "wd_mult")

    def _get_lrs(self, indices: Sequence[Index]) -> list[float]:
        return [self._get_lr(index) for index in indices]

    def _get_wds(self, indices: Sequence[Index]) -> list[float]:
        return [self._get_wd(index) for index in indices]

    def _multiplier(self, index: Index, kind: str) -> float:
        if index in self.param_dict:
            return getattr(self.param_dict[index], kind)  # type: ignore[no-any-return]
        table: dict[Any, float] = getattr(self, kind)
        return table.get(index if index in table else self.idx2name.get(index), 1.0)

    def _update_count(self, index: Index | Sequence[Index]) -> None:
        """Count an update of one weight, or of each in a list."""
        counts = self._index_update_count
        for each in index if isinstance(index, (list, tuple)) else (index,):
            counts[each] = count = counts.get(each, self.begin_num_update) + 1
            if count > self.num_update:
                self.num_update = count

    def _set_current_context(self, device_id: int) -> None:
        """Count for this device from now on: each device updates its own copy of a weight."""
        if device_id not in self._all_index_update_counts:
            self._all_index_update_counts[device_id] = dict(self._resumed_counts)
        self._index_update_count: dict[Any, int] = self._all_index_update_counts[device_id]

    def _resume_counts(self, counts: dict[Any, int]) -> None:
        """Have every device count on from `counts`."""
        self._resumed_counts = counts
        self._all_index_update_counts: dict[int, dict[Any, int]] = {}
        self._set_current_context(0)

    def _furthest_counts(self) -> dict[Any, int]:
        furthest: dict[Any, int] = {}
        for counts in self._all_index_update_counts.values():
            for index, count in counts.items():
                furthest[index] = max(count, furthest.get(index, count))
        return furthest

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "param_dict": {}}  # a copy must not drag the model along


def _declared_multipliers(sym: Any) -> dict[str, dict[str, float]]:
    if not hasattr(sym, "attr_dict"):
        raise InvalidTypeError(f"Optimizer: sym must be a Symbol, not {type(sym).__name__}")
    arguments = set(sym.list_arguments())
    notes = {name: texts for name, texts in sym.attr_dict().items() if name in arguments}
    return {
        kind: {name: float(texts[kind]) for name, texts in notes.items() if kind in texts}
        for kind in ("lr_mult", "wd_mult")
    }


def _rebase(scheduler: Any, rate: float) -> None:
    """Start a schedule from the optimizer's rate. As in MXNet, a default spares annealing ones."""
    spared = isinstance(scheduler, Annealing) and type(rate) is DefaultRate
    if hasattr(scheduler, "base_lr") and not spared:
        scheduler.base_lr = float(rate)
        if isinstance(scheduler, LRScheduler):
            scheduler.warmup_final_lr = float(rate)


register = Optimizer.register
create = Optimizer.create_optimizer
