"""Adam and its relatives, which keep running averages of the gradient and of its size."""

from __future__ import annotations

import functools
import math
from typing import ClassVar, Unpack

from ndgrad.core.errors import naming
from ndgrad.ndarray import NDArray
from ndgrad.operator.updates import algorithms
from ndgrad.operator.updates.history import check_moments
from ndgrad.optimizer.fused import FusedOptimizer, LazyUpdate, Update
from ndgrad.optimizer.optimizer import DefaultRate, Index, OptionsButRate, State, register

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
        **options: Unpack[OptionsButRate],
    ) -> None:
        super().__init__(lazy_update, learning_rate=learning_rate, **options)
        self.beta1, self.beta2 = self._fraction(beta1, "beta1"), self._fraction(beta2, "beta2")
        self.epsilon = self._number(epsilon, "epsilon")
        if lazy_update == "exact":
            with naming(type(self).__name__):
                check_moments(self.beta1, self.beta2, self.wd * self._decay_is_coupled)

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        """Make a pair of arrays of zeros, for the running mean of the gradient and for its size.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        return self._statistic(weight), self._statistic(weight)

    def _bias_correction(self, t: int) -> float:
        return math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)


@register
class Adam(_WithMoments):
    """Step by the running mean of the gradient over its running root mean square.

        g = clip(rescale_grad * grad + wd * weight)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g * g
        rate = lr * sqrt(1 - beta2**t) / (1 - beta1**t)
        weight = weight - rate * mean / (sqrt(var) + epsilon)

    `mean` and `var` start at zero, and `t` counts the weight's steps from 1. The decay is part of
    the gradient; `AdamW` keeps it apart.

    Args:
        learning_rate: `lr` above.
        beta1: How much of `mean` each step keeps, from 0 to below 1.
        beta2: How much of `var` each step keeps, from 0 to below 1.
        epsilon: Keeps the divisor above zero.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. "exact" gives the
            result of False at about the cost of True: a row catches up when it is next read. It
            cannot go with `wd`. None means True.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).

    Examples:
        >>> update = mx.optimizer.get_updater(mx.optimizer.Adam(learning_rate=0.5))
        >>> weight = mx.nd.ones((3, 1))
        >>> update(0, mx.nd.sparse.row_sparse_array(([[4.0]], [1]), shape=(3, 1)), weight)
        >>> weight.asnumpy().ravel().round(4)
        array([1. , 0.5, 1. ], dtype=float32)
    """

    _lazy_by_default = _catches_up = True

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        rate = lr * self._bias_correction(t)
        return algorithms.adam, (rate, wd, self.beta1, self.beta2, self.epsilon)


@register
class AdamW(_WithMoments):
    """Adam with a weight decay that is kept apart from the gradient.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g * g
        correction = sqrt(1 - beta2**t) / (1 - beta1**t) if correct_bias else 1
        weight = weight - lr * (correction * mean / (sqrt(var) + epsilon) + wd * weight)

    `mean` and `var` start at zero, and `t` counts the weight's steps from 1.

    Args:
        learning_rate: `lr` above.
        beta1: How much of `mean` each step keeps, from 0 to below 1.
        beta2: How much of `var` each step keeps, from 0 to below 1.
        epsilon: Keeps the divisor above zero.
        correct_bias: Make up for the averages' start from zero.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. "exact" gives the
            result of False at about the cost of True: a row catches up when it is next read. None
            means False.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
    """

    _catches_up, _decay_is_coupled = True, False

    def __init__(
        self,
        learning_rate: float = _RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        correct_bias: bool = True,
        lazy_update: LazyUpdate = None,
        **options: Unpack[OptionsButRate],
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, lazy_update, **options)
        self.correct_bias = correct_bias

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        correction = self._bias_correction(t) if self.correct_bias else 1.0
        return algorithms.adamw, (correction, wd, self.beta1, self.beta2, self.epsilon, lr)


@register
class Adamax(_WithMoments):
    """Adam with the largest recent size of the gradient in place of its root mean square.

        g = clip(rescale_grad * grad + wd * weight)
        mean = beta1 * mean + (1 - beta1) * g
        peak = maximum(beta2 * peak, abs(g))
        weight = weight - lr / (1 - beta1**t) * mean / peak

    `mean` and `peak` start at zero, and `t` counts the weight's steps from 1. An entry whose `g`
    has always been zero stays as it is.

    Args:
        learning_rate: `lr` above.
        beta1: How much of `mean` each step keeps, from 0 to below 1.
        beta2: How much of `peak` each step keeps, from 0 to below 1.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. None means False.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
    """

    def __init__(
        self,
        learning_rate: float = _ADAMAX_RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        lazy_update: LazyUpdate = None,
        **options: Unpack[OptionsButRate],
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, 0.0, lazy_update, **options)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.adamax, (lr / (1 - self.beta1**t), wd, self.beta1, self.beta2)


@register
class Nadam(_WithMoments):
    """Adam with Nesterov's momentum.

        g = clip(rescale_grad * grad + wd * weight)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g * g
        mu = beta1 * (1 - 0.96 ** (t * schedule_decay) / 2)
        next_mu = beta1 * (1 - 0.96 ** ((t + 1) * schedule_decay) / 2)
        product = product * mu
        step = (1 - mu) / (1 - product) * g + next_mu / (1 - product * next_mu) * mean
        weight = weight - lr * step / (sqrt(var / (1 - beta2**t)) + epsilon)

    `mean` and `var` start at zero and `product` at 1, and `t` counts the weight's steps from 1.

    Args:
        learning_rate: `lr` above.
        beta1: How much of `mean` each step keeps, from 0 to below 1.
        beta2: How much of `var` each step keeps, from 0 to below 1.
        epsilon: Keeps the divisor above zero.
        schedule_decay: How fast the momentum `mu` rises from half of `beta1` to all of it.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. None means False.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
    """

    def __init__(
        self,
        learning_rate: float = _RATE,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        lazy_update: LazyUpdate = None,
        **options: Unpack[OptionsButRate],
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
    """Adam whose step, for each layer, has the length `lr` times the norm of the weight.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g * g
        step = mean / (1 - beta1**t) / (sqrt(var / (1 - beta2**t)) + epsilon) + wd * weight
        weight = weight - lr * norm(weight) / norm(step) * step

    `mean` and `var` start at zero, and `t` counts the weight's steps from 1. The ratio of the norms
    is 1 if either is zero.

    Args:
        learning_rate: `lr` above.
        beta1: How much of `mean` each step keeps, from 0 to below 1.
        beta2: How much of `var` each step keeps, from 0 to below 1.
        epsilon: Keeps the divisor above zero.
        lower_bound: The least value that `norm(weight)` is taken to have.
        upper_bound: The greatest.
        bias_correction: If False, the divisions by `1 - beta1**t` and `1 - beta2**t` are left out.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. With True, both norms
            are taken over the stored rows. None means False.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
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
        **options: Unpack[OptionsButRate],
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
    """Follow the moving leader: a relative of FTRL that gives recent gradients more weight.

        g = clip(rescale_grad * grad + wd * weight)
        var = beta2 * var + (1 - beta2) * g * g
        new_d = (1 - beta1**t) / lr * (sqrt(var / (1 - beta2**t)) + epsilon)
        z = beta1 * z + (1 - beta1) * g - (new_d - beta1 * d) * weight
        d = new_d
        weight = -z / d

    `d`, `var` and `z` start at zero, and `t` counts the weight's steps from 1. A step with a rate
    of 0 changes nothing.

    Args:
        beta1: How much of `z` each step keeps, from 0 to below 1.
        beta2: How much of `var` each step keeps, from 0 to below 1.
        epsilon: Keeps the divisor above zero.
        learning_rate: `lr` above; 0.01 by default.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. None means False.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
    """

    def __init__(
        self,
        beta1: float = 0.6,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        learning_rate: float | None = None,
        lazy_update: LazyUpdate = None,
        **options: Unpack[OptionsButRate],
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, lazy_update, **options)

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        """Make the tuple `(d, var, z)`, all zeros.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        return self._statistic(weight), self._statistic(weight), self._statistic(weight)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.ftml, (lr, wd, self.beta1, self.beta2, self.epsilon, t)
