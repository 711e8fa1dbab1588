"""Adam and its relatives, which keep running averages of the gradient and of its size."""

from __future__ import annotations

import functools
import math
from typing import Any, ClassVar

from ndgrad.core.errors import naming
from ndgrad.ndarray import NDArray
from ndgrad.operator.updates import algorithms
from ndgrad.operator.updates.history import check_moments
from ndgrad.optimizer.fused import FusedOptimizer, LazyUpdate, Update
from ndgrad.optimizer.optimizer import DefaultRate, Index, State, register

_RATE, _ADAMAX_RATE = DefaultRate(0.001), DefaultRate(0.002)


class _WithMoments(FusedOptimizer):
    _decay_is_coupled: ClassVar[bool] = True

    def __init__(
        self,
        learning_rate: float | None = _RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(lazy_update, learning_rate=learning_rate, **options)
        self.beta1, self.beta2 = self._fraction(beta1, "beta1"), self._fraction(beta2, "beta2")
        self.epsilon = self._number(epsilon, "epsilon")
        if lazy_update == "exact":
            with naming(type(self).__name__):
                check_moments(self.beta1, self.beta2, self.wd * self._decay_is_coupled)

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The averages of the gradient and of its size."""
        return self._statistic(weight), self._statistic(weight)

    def _bias_correction(self, t: int) -> float:
        return math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)


@register
class Adam(_WithMoments):
    """Adam. Weight decay is added to the gradient, before clipping."""

    _lazy_by_default = _catches_up = True

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.adam, (
            lr * self._bias_correction(t),
            wd,
            self.beta1,
            self.beta2,
            self.epsilon,
        )


@register
class AdamW(_WithMoments):
    """Adam with decoupled weight decay: each step also takes `lr * wd * weight` off the weight."""

    _catches_up, _decay_is_coupled = True, False

    def __init__(
        self,
        learning_rate: float = _RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        correct_bias: bool = True,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, lazy_update, **options)
        self.correct_bias = correct_bias

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        correction = self._bias_correction(t) if self.correct_bias else 1.0
        return algorithms.adamw, (correction, wd, self.beta1, self.beta2, self.epsilon, lr)


@register
class Adamax(_WithMoments):
    """Adam with the largest recent size of the gradient in place of its root mean square."""

    def __init__(
        self,
        learning_rate: float = _ADAMAX_RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, 0.0, lazy_update, **options)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.adamax, (lr / (1 - self.beta1**t), wd, self.beta1, self.beta2)


@register
class Nadam(_WithMoments):
    """Adam with Nesterov's momentum, which rises to `beta1` at a pace of `schedule_decay`."""

    def __init__(
        self,
        learning_rate: float = _RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, lazy_update, **options)
        self.schedule_decay = self._number(schedule_decay, "schedule_decay")

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        shares = _nadam_shares(self.beta1, self.schedule_decay, self.begin_num_update + 1, t)
        return algorithms.nadam, (lr, wd, self.beta1, self.beta2, self.epsilon, t, *shares)


@functools.lru_cache(maxsize=16)
def _nadam_shares(beta1: float, decay: float, first: int, t: int) -> tuple[float, float]:
    """How much of the gradient and of its average go into step `t`, biases undone."""

    def momentum(step: int) -> float:
        return beta1 * (1 - 0.5 * math.pow(0.96, step * decay))

    product = 1.0
    for step in range(min(first, t), t + 1):
        product *= momentum(step)
        if 1 - product == 1:
            break
    return (1 - momentum(t)) / (1 - product), momentum(t + 1) / (1 - product * momentum(t + 1))


@register
class LAMB(_WithMoments):
    """Adam whose step, for each weight, is scaled to `lr` times the weight's norm.

    That norm is first limited to `lower_bound` and `upper_bound`. Under `lazy_update=True`, the
    norms are those of the gradient's rows.
    """

    def __init__(
        self,
        learning_rate: float = _RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, lazy_update, **options)
        self.lower_bound, self.upper_bound = lower_bound, upper_bound
        self.bias_correction = bias_correction

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        age = t if self.bias_correction else math.inf
        bounds = self.lower_bound or -1.0, self.upper_bound or -1.0
        return algorithms.lamb, (lr, wd, self.beta1, self.beta2, self.epsilon, age, *bounds)


@register
class FTML(_WithMoments):
    """Follow the moving leader."""

    def __init__(
        self,
        beta1: float = 0.6,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        learning_rate: float | None = None,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, lazy_update, **options)

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The arrays `d`, `v` and `z` of `nd.ftml_update`."""
        return self._statistic(weight), self._statistic(weight), self._statistic(weight)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.ftml, (lr, wd, self.beta1, self.beta2, self.epsilon, t)
