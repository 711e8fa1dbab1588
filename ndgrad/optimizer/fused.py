"""What the built-in optimizers share: each names an update operator and gives its numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, TypeAlias, Unpack

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.capture import replayed
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import InvalidTypeError, InvalidValueError, MXNetError, naming
from ndgrad.ndarray import NDArray, zeros
from ndgrad.operator.arguments import as_float
from ndgrad.operator.updates.history import NO_CLOSED_FORM
from ndgrad.operator.updates.step import Laziness
from ndgrad.operator.updates.update_operator import UpdateOperator
from ndgrad.optimizer.optimizer import Index, Optimizer, Options, State
from ndgrad.optimizer.schedules import SETTING_ERRORS, unusable

if TYPE_CHECKING:
    from ndgrad.compiler.updating import Updates

Update = tuple[UpdateOperator, Sequence[float]]  # an operator, and its lr, wd and constants
LazyUpdate: TypeAlias = Laziness | None


class FusedOptimizer(Optimizer):
    """An optimizer whose step is one fused update operator.

    With a row-sparse gradient, `lazy_update=True` reads and writes only the gradient's rows, and
    False treats the other rows as having a gradient of zero. "exact" gives that result at the
    lazy price: a row catches up when it is next read. None does what MXNet does.
    """

    _lazy_by_default: ClassVar[bool] = False
    _catches_up: ClassVar[bool] = False  # it takes "exact"

    def __init__(self, lazy_update: LazyUpdate = None, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        if lazy_update not in (None, True, False, "exact"):
            raise InvalidTypeError(
                f"{type(self).__name__}: lazy_update is None, True, False or 'exact', "
                f"not {lazy_update!r}"
            )
        if lazy_update == "exact" and not self._catches_up:
            raise InvalidValueError(f"{type(self).__name__}: {NO_CLOSED_FORM}")
        self.lazy_update = lazy_update

    @replayed
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: State) -> None:
        """Take one step, which changes `weight` and `state` in place.

        A step that is refused changes nothing. The arguments may also be four lists, with an entry
        for each weight.

        Args:
            index: The weight's index or name, which selects its step count and multipliers.
            weight: The dense or row-sparse array to update.
            grad: Its gradient, of the same shape and any storage type. It is not changed.
            state: What `create_state` gave for this weight.
        """
        if isinstance(index, (list, tuple)):
            for each in zip(index, weight, grad, state, strict=True):
                self._step(*each)
        else:
            self._step(index, weight, grad, state)

    @replayed
    def update_multi_precision(
        self, index: Index, weight: NDArray, grad: NDArray, state: State
    ) -> None:
        if not self.multi_precision:
            self.update(index, weight, grad, state)
        elif isinstance(index, (list, tuple)):
            for each in zip(index, weight, grad, state, strict=True):
                self.update_multi_precision(*each)
        elif self._needs_master(weight) and type(self).update is FusedOptimizer.update:
            master, state = self._split_master(state)
            self._step(index, weight, grad, state, master)
        else:
            super().update_multi_precision(index, weight, grad, state)

    def _step(
        self,
        index: Index,
        weight: NDArray,
        grad: NDArray,
        state: State,
        master: NDArray | None = None,
        together: Updates | None = None,
    ) -> None:
        counts = self._index_update_count
        count, num_update = counts.get(index), self.num_update
        try:
            self._update_count(index)
            lr, wd = self._get_lr(index), self._get_wd(index)
            try:
                operator, numbers = self._update_for(index, state, lr, wd, counts[index])
            except MXNetError:
                raise
            except SETTING_ERRORS as error:
                raise unusable(self, error) from error
            states = self._arrays(state)
            if len(states) != len(operator.states):
                raise InvalidValueError(
                    f"{type(self).__name__}: the state of {index!r} has {len(states)} arrays, not "
                    f"{len(operator.states)}; was it made by another optimizer "
                    "or with other options?"
                )
            lazy = self._is_lazy(weight) if self.lazy_update is None else self.lazy_update
            params = lazy, self.rescale_grad, self.clip_gradient or -1.0, *numbers
            inputs = weight, grad, master, *states
            if lazy == "exact":
                operator(inputs, params, weight)
            elif together is None or not together.add(operator, inputs, params):
                operator.in_place._call(inputs, params, None)
        except Exception:
            self.num_update = num_update
            if count is None:
                counts.pop(index, None)
            else:
                counts[index] = count
            raise

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        """How to take the `t`-th step of a weight."""
        raise NotImplementedError

    def _statistic(self, weight: NDArray, shape: Shape | None = None) -> NDArray:
        """Zeros for a state that holds squares, which underflow in float16.

        A subclass with its own update gets the weight's dtype, which its arithmetic expects.
        """
        narrow = weight.dtype == np.float16 and takes_plain_steps(self)
        return zeros_for(weight, shape, np.float32 if narrow else None)

    def _arrays(self, state: State) -> Sequence[NDArray]:
        """The operator's states."""
        return () if state is None else state if isinstance(state, (tuple, list)) else (state,)

    def _is_lazy(self, weight: NDArray) -> bool:
        """What `lazy_update=None` means."""
        return self._lazy_by_default

    def _number(self, value: float, name: str) -> float:
        with naming(type(self).__name__):
            return as_float(value, name, least=0)

    def _fraction(self, value: float, name: str) -> float:
        if self._number(value, name) >= 1:
            raise InvalidValueError(f"{type(self).__name__}: {name} must be below 1, not {value}")
        return float(value)


def takes_plain_steps(optimizer: Optimizer) -> bool:
    """Whether its updates are those of `FusedOptimizer`, with nothing of a user's around them."""
    kind, own = type(optimizer), vars(optimizer)
    return (
        kind.update is FusedOptimizer.update
        and kind.update_multi_precision is FusedOptimizer.update_multi_precision
        and "update" not in own
    )


def zeros_for(
    weight: NDArray, shape: Shape | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """A state of zeros. That of a row-sparse weight is row-sparse."""
    stype = "row_sparse" if weight.stype == "row_sparse" else "default"
    return zeros(shape or weight.shape, weight.context, dtype or weight.dtype, stype)
