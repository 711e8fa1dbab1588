"""SGD that stands in for a larger batch by adding up the gradients of several."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.array import check_write
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.ndarray import NDArray, zeros
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.optimizer.descent import SGD
from ndgrad.optimizer.fused import Update
from ndgrad.optimizer.optimizer import Index, State, register

_WARMUP_POWERS = {"linear": 1.0, "power2": 2.0, "sqrt": 0.5}


@register
class LBSGD(SGD):
    """SGD that stands in for a larger batch, by taking one step for every `batch_scale` gradients.

    That step is `SGD`'s, on the mean of those gradients, with the learning rate times a factor. The
    factor is `1 + (batch_scale - 1) * progress**power`, where `progress` rises from 0 to 1 over
    `warmup_epochs * updates_per_epoch` gradients.

    Row-sparse gradients update only their own rows, unless `lazy_update=False`. Those of a dense
    weight are added up in a dense array.

    Args:
        momentum: How much of the last step each step keeps.
        multi_precision: Keep a float32 copy of each float16 weight, and update through it.
        warmup_strategy: "linear", "power2" or "sqrt", for a `power` of 1, 2 or 0.5. With "lars" the
            factor is instead `norm(weight) / sqrt(norm(grad)**2 + wd * norm(weight)**2)`, kept
            between 0.01 and 100.
        warmup_epochs: The length of the warm-up.
        batch_scale: How many gradients go into a step.
        updates_per_epoch: How many gradients an epoch has.
        begin_epoch: The epoch that training starts from.
        num_epochs: Kept as an attribute; no step depends on it.
        **options: `lazy_update`, as for `SGD` but not "exact", and those of `Optimizer`.
    """

    _catches_up = False

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: float = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **options: Any,
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **options)
        with naming("LBSGD"):
            one_of(warmup_strategy, (*_WARMUP_POWERS, "lars"), "warmup_strategy")
            self.batch_scale = as_int(batch_scale, "batch_scale", 1)
            self.init_updates = as_int(begin_epoch * updates_per_epoch, "the first update", 0)
        self.warmup_strategy, self.num_epochs = warmup_strategy, num_epochs
        self.warmup_epochs, self.updates_per_epoch = warmup_epochs, updates_per_epoch
        self.lbmult = 1.0  # the factor on the rate in the last step

    def create_state(self, index: Index, weight: NDArray) -> State:
        """Make the momentum or None; with a `batch_scale` over 1, paired with a sum of gradients.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        momentum = super().create_state(index, weight)
        return momentum if self.batch_scale == 1 else (momentum, self._statistic(weight))

    def _step(
        self,
        index: Index,
        weight: NDArray,
        grad: NDArray,
        state: Any,
        master: NDArray | None = None,
        together: object = None,  # its steps are taken one at a time
    ) -> None:
        taken = self._index_update_count.get(index, self.begin_num_update) - self.begin_num_update
        count, total = self.init_updates + taken + 1, None
        if self.batch_scale > 1:
            state, total = state
            check_write("LBSGD", weight)
            if grad.shape != weight.shape:
                raise InvalidValueError(
                    f"LBSGD: the gradient has shape {grad.shape}, but the weight {weight.shape}"
                )
            if count % self.batch_scale:
                total += grad.astype(total.dtype, copy=False)
                return self._update_count(index)
            mean = (total + grad.astype(total.dtype, copy=False)) / self.batch_scale
            grad = mean.astype((weight if master is None else master).dtype).tostype(grad.stype)
        self.lbmult = self._factor(count, weight, grad, self._get_wd(index))
        super()._step(index, weight, grad, state, master)
        if total is not None:
            zeros(total.shape, dtype=total.dtype, stype=total.stype, out=total)

    def _factor(self, count: int, weight: NDArray, grad: NDArray, wd: float) -> float:
        if self.warmup_strategy == "lars":
            size, slope = (float(x.norm(out_dtype="float64")) ** 2 for x in (weight, grad))
            return min(max(math.sqrt(size / (slope + wd * size + 1e-18)), 0.01), 100)
        length = self.warmup_epochs * self.updates_per_epoch
        progress = 1.0 if count >= length else count / length
        return 1 + (self.batch_scale - 1) * math.pow(progress, _WARMUP_POWERS[self.warmup_strategy])

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return super()._update_for(index, state, lr * self.lbmult, wd, t)
