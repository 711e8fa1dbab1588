"""AdaGrad and its relatives, which divide each step by the size of past gradients."""

from __future__ import annotations

import logging
from typing import Unpack

from ndgrad.ndarray import NDArray
from ndgrad.operator.updates import algorithms
from ndgrad.optimizer.fused import FusedOptimizer, LazyUpdate, Update
from ndgrad.optimizer.optimizer import DefaultRate, Index, Options, OptionsButRate, State, register

_RMSPROP_RATE, _FTRL_RATE = DefaultRate(0.001), DefaultRate(0.1)


@register
class AdaGrad(FusedOptimizer):
    """Divide each entry's step by the root of the sum of its squared gradients.

        g = clip(rescale_grad * grad)
        history = history + g * g
        weight = weight - lr * (g / sqrt(history + eps) + wd * weight)

    `history` starts at zero.

    Args:
        eps: Keeps the divisor above zero.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. The two differ only
            under weight decay. None means True.
        **options: Those of `Optimizer`, such as `learning_rate` (`lr` above), `wd`, `rescale_grad`
            and `clip_gradient` (the bound of `clip`).
    """

    _lazy_by_default = True

    def __init__(
        self, eps: float = 1e-7, lazy_update: LazyUpdate = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(lazy_update, **options)
        self.float_stable_eps = self._number(eps, "eps")

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        """Make `history`, an array of zeros.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        return self._statistic(weight)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.adagrad, (lr, wd, self.float_stable_eps)


@register
class GroupAdaGrad(AdaGrad):
    """AdaGrad with one sum for each row, which saves memory on an embedding table.

        g = clip(rescale_grad * grad)
        history = history + (g * g).mean(axis=1, keepdims=True)
        weight = weight - lr * (g / sqrt(history + eps) + wd * weight)

    `history` starts at zero.

    Args:
        eps: Keeps the divisor above zero.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. The two differ only
            under weight decay. None means True.
        **options: Those of `Optimizer`, such as `learning_rate` (`lr` above), `wd`, `rescale_grad`
            and `clip_gradient` (the bound of `clip`).
    """

    def __init__(
        self, eps: float = 1e-5, lazy_update: LazyUpdate = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(eps, lazy_update, **options)

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        """Make `history`, zeros of shape `(rows, 1)`.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the rows, device and storage type.
        """
        return self._statistic(weight, (weight.shape[0], 1))

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.group_adagrad, (lr, wd, self.float_stable_eps)


@register
class AdaDelta(FusedOptimizer):
    """Scale the gradient by the size of recent steps over the size of recent gradients.

        g = clip(rescale_grad * grad)
        var = rho * var + (1 - rho) * g * g
        step = sqrt(steps + epsilon) / sqrt(var + epsilon) * g
        steps = rho * steps + (1 - rho) * step * step
        weight = weight - step - wd * weight

    `var` and `steps` start at zero. The rule has no learning rate: a `learning_rate` other than 1,
    or an `lr_scheduler`, only logs a warning.

    Args:
        rho: How much of the two averages each step keeps.
        epsilon: Keeps the divisor above zero, and sets the size of the first steps.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. None means False.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
    """

    def __init__(
        self,
        rho: float = 0.9,
        epsilon: float = 1e-5,
        lazy_update: LazyUpdate = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(lazy_update, **options)
        self.rho, self.epsilon = self._number(rho, "rho"), self._number(epsilon, "epsilon")
        rate = options.get("learning_rate")
        is_chosen = rate not in (None, 1) and type(rate) is not DefaultRate
        if is_chosen or self.lr_scheduler is not None:
            logging.getLogger("ndgrad").warning("AdaDelta has no learning rate, so none is used.")

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        """Make the pair `(var, steps)`, both zeros.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        return self._statistic(weight), self._statistic(weight)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.adadelta, (lr, wd, self.rho, self.epsilon)


@register
class RMSProp(FusedOptimizer):
    """Divide the gradient by its running root mean square.

        g = clip(rescale_grad * grad + wd * weight)
        square = gamma1 * square + (1 - gamma1) * g * g
        if centered:
            mean = gamma1 * mean + (1 - gamma1) * g
            mom = gamma2 * mom - lr * g / sqrt(square - mean * mean + epsilon)
            weight = weight + mom
        else:
            weight = weight - lr * g / sqrt(square + epsilon)

    `square`, `mean` and `mom` start at zero.

    Args:
        learning_rate: `lr` above.
        gamma1: How much of `square` and `mean` each step keeps.
        gamma2: How much of `mom` each step keeps, if `centered`.
        epsilon: Keeps the divisor above zero.
        centered: Divide by the standard deviation instead, and use momentum.
        clip_weights: Limits each entry of the new weight to this size. None or 0 sets no limit.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. None means False.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
    """

    def __init__(
        self,
        learning_rate: float = _RMSPROP_RATE,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        lazy_update: LazyUpdate = None,
        **options: Unpack[OptionsButRate],
    ) -> None:
        super().__init__(lazy_update, learning_rate=learning_rate, **options)
        self.gamma1, self.gamma2 = self._number(gamma1, "gamma1"), self._number(gamma2, "gamma2")
        self.epsilon = self._number(epsilon, "epsilon")
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        """Make the tuple `(square,)`, or if `centered` `(square, mean, mom)`, all zeros.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        return tuple(self._statistic(weight) for _ in range(3 if self.centered else 1))

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        bound = self.clip_weights or -1.0
        if self.centered:
            return algorithms.rmspropalex, (lr, wd, self.gamma1, self.gamma2, self.epsilon, bound)
        return algorithms.rmsprop, (lr, wd, self.gamma1, self.epsilon, bound)


@register
class Ftrl(FusedOptimizer):
    """Follow the regularized leader (FTRL-Proximal), whose L1 penalty makes weights exactly zero.

        g = clip(rescale_grad * grad)
        z = z + g - (sqrt(n + g * g) - sqrt(n)) * weight / lr
        n = n + g * g
        weight = (abs(z) > lamda1) * (sign(z) * lamda1 - z) / ((beta + sqrt(n)) / lr + wd)

    `z` and `n` start at zero. A step with a rate of 0 changes nothing.

    Args:
        lamda1: The L1 penalty. `wd` is the L2 penalty.
        learning_rate: `lr` above.
        beta: Damps the first steps of each entry.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. False sets a row that
            has never had a gradient to zero. None means True for a row-sparse weight, and False for
            a dense one.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
    """

    def __init__(
        self,
        lamda1: float = 0.01,
        learning_rate: float = _FTRL_RATE,
        beta: float = 1,
        lazy_update: LazyUpdate = None,
        **options: Unpack[OptionsButRate],
    ) -> None:
        # As in MXNet, its default rate does not replace that of a schedule.
        unused = learning_rate is _FTRL_RATE and options.get("lr_scheduler") is not None
        super().__init__(lazy_update, learning_rate=None if unused else learning_rate, **options)
        self.lamda1, self.beta = self._number(lamda1, "lamda1"), self._number(beta, "beta")

    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        """Make the pair `(z, n)`, both zeros.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        return self._statistic(weight), self._statistic(weight)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.ftrl, (lr, wd, self.lamda1, self.beta)

    def _is_lazy(self, weight: NDArray) -> bool:
        return getattr(weight, "stype", None) == "row_sparse"
