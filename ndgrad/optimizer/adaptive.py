"""AdaGrad and its relatives, which divide each step by the size of past gradients."""

from __future__ import annotations

from typing import Any

from ndgrad.ndarray import NDArray
from ndgrad.operator.updates import algorithms
from ndgrad.optimizer.fused import FusedOptimizer, LazyUpdate, Update
from ndgrad.optimizer.optimizer import DefaultRate, Index, State, register

_RMSPROP_RATE, _FTRL_RATE = DefaultRate(0.001), DefaultRate(0.1)


@register
class AdaGrad(FusedOptimizer):
    """Divides each entry's step by the root of the sum of its squared gradients, plus `eps`."""

    _lazy_by_default = True

    def __init__(self, eps: float = 1e-7, lazy_update: LazyUpdate = None, **options: Any) -> None:
        super().__init__(lazy_update, **options)
        self.float_stable_eps = self._number(eps, "eps")

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The sum of squared gradients."""
        return self._statistic(weight)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.adagrad, (lr, wd, self.float_stable_eps)


@register
class GroupAdaGrad(AdaGrad):
    """AdaGrad with one sum for each row, of the mean of its squared gradients."""

    def __init__(self, eps: float = 1e-5, lazy_update: LazyUpdate = None, **options: Any) -> None:
        super().__init__(eps, lazy_update, **options)

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The sums, as a column."""
        return self._statistic(weight, (weight.shape[0], 1))

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.group_adagrad, (lr, wd, self.float_stable_eps)


@register
class AdaDelta(FusedOptimizer):
    """Scales the gradient by the size of recent steps over its own. It has no learning rate."""

    def __init__(
        self,
        rho: float = 0.9,
        epsilon: float = 1e-5,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(lazy_update, **options)
        self.rho, self.epsilon = self._number(rho, "rho"), self._number(epsilon, "epsilon")

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The averages of the squared gradient and of the squared step."""
        return self._statistic(weight), self._statistic(weight)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.adadelta, (lr, wd, self.rho, self.epsilon)


@register
class RMSProp(FusedOptimizer):
    """Divides the gradient by its running root mean square, which decays by `gamma1`.

    If `centered`, it divides by the standard deviation instead, and has momentum `gamma2`.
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
        **options: Any,
    ) -> None:
        super().__init__(lazy_update, learning_rate=learning_rate, **options)
        self.gamma1, self.gamma2 = self._number(gamma1, "gamma1"), self._number(gamma2, "gamma2")
        self.epsilon = self._number(epsilon, "epsilon")
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The mean square; if `centered`, also the mean and the momentum."""
        return tuple(self._statistic(weight) for _ in range(3 if self.centered else 1))

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        bound = self.clip_weights or -1.0
        if self.centered:
            return algorithms.rmspropalex, (lr, wd, self.gamma1, self.gamma2, self.epsilon, bound)
        return algorithms.rmsprop, (lr, wd, self.gamma1, self.epsilon, bound)


@register
class Ftrl(FusedOptimizer):
    """Follow the regularised leader. The L1 penalty `lamda1` makes weights exactly zero."""

    def __init__(
        self,
        lamda1: float = 0.01,
        learning_rate: float = _FTRL_RATE,
        beta: float = 1,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        # As in MXNet, its default rate does not replace that of a schedule.
        unused = learning_rate is _FTRL_RATE and options.get("lr_scheduler") is not None
        super().__init__(lazy_update, learning_rate=None if unused else learning_rate, **options)
        self.lamda1, self.beta = self._number(lamda1, "lamda1"), self._number(beta, "beta")

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The arrays `z` and `n` of `nd.ftrl_update`."""
        return self._statistic(weight), self._statistic(weight)

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.ftrl, (lr, wd, self.lamda1, self.beta)

    def _is_lazy(self, weight: NDArray) -> bool:
        return getattr(weight, "stype", None) == "row_sparse"
