"""Stochastic gradient descent and its close relatives."""

from __future__ import annotations

from typing import Any

from ndgrad.core.backend import HOST
from ndgrad.core.errors import InvalidValueError
from ndgrad.ndarray import NDArray
from ndgrad.operator.updates import algorithms
from ndgrad.optimizer.fused import FusedOptimizer, LazyUpdate, Update, zeros_for
from ndgrad.optimizer.optimizer import DefaultRate, Index, Optimizer, State, register

_SIGNUM_RATE = DefaultRate(0.01)


class _WithMomentum(FusedOptimizer):
    def __init__(
        self, momentum: float = 0.0, lazy_update: LazyUpdate = None, **options: Any
    ) -> None:
        super().__init__(lazy_update, **options)
        self.momentum = self._number(momentum, "momentum")

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The momentum, or None if there is none."""
        return zeros_for(weight) if self.momentum else None

    def _has_momentum(self, state: State) -> bool:
        if state is None and self.momentum:
            raise InvalidValueError(
                f"{type(self).__name__}: momentum is {self.momentum}, but the state was made "
                "without any; start again with a new updater"
            )
        return state is not None


@register
class SGD(_WithMomentum):
    """Gradient descent: `mom = momentum * mom - lr * (grad + wd * weight); weight += mom`.

    >>> weight, update = mx.nd.ones(2), mx.optimizer.get_updater(SGD(learning_rate=0.5))
    >>> update(0, mx.nd.array([1, 2]), weight)
    >>> weight.asnumpy()
    array([0.5, 0. ], dtype=float32)
    """

    _lazy_by_default, _catches_up, _master_at = True, True, 1

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        if self._has_momentum(state):
            return algorithms.sgd_mom, (lr, wd, self.momentum)
        return algorithms.sgd, (lr, wd)


@register
class ccSGD(SGD):
    """MXNet's old name for `SGD`."""


@register
class Test(Optimizer):
    """`weight += rescale_grad * grad`, which MXNet's checks of a key-value store use."""

    __test__ = False  # for pytest

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The weight after the last step."""
        return zeros_for(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: NDArray) -> None:
        weight += grad * self.rescale_grad
        weight.copyto(state)


@register
class NAG(_WithMomentum):
    """Gradient descent with Nesterov's momentum."""

    _catches_up, _master_at = True, 1

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        if self._has_momentum(state):
            return algorithms.nag_mom, (lr, wd, self.momentum)
        return algorithms.sgd, (lr, wd)

    def _is_lazy(self, weight: NDArray) -> bool:
        return not self.momentum


@register
class Signum(_WithMomentum):
    """Steps by the sign of the momentum. `wd_lh` decays the weight directly, outside the sign."""

    def __init__(
        self,
        learning_rate: float = _SIGNUM_RATE,
        momentum: float = 0.9,
        wd_lh: float = 0.0,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(momentum, lazy_update, learning_rate=learning_rate, **options)
        self.wd_lh = self._number(wd_lh, "wd_lh")

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        if self._has_momentum(state):
            return algorithms.signum, (lr, wd, self.momentum, self.wd_lh)
        return algorithms.signsgd, (lr, wd + self.wd_lh)


@register
class LARS(_WithMomentum):
    """SGD whose rate is scaled, for each weight, by `eta * |w| / (|g| + wd * |w| + eps)`.

    Weights named `*gamma`, `*beta` or `*bias` are not scaled. `momentum_correction` scales the
    momentum when the learning rate changes. Under `lazy_update=True`, `|w|` is the norm of the
    gradient's rows; under None, the update is lazy but `|w|` is that of the whole weight.
    """

    _lazy_by_default, _master_at, _decayed = True, 1, ("_weight",)
    _progress = ("num_update", "_rates")

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: LazyUpdate = None,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(momentum, lazy_update, **options)
        self.eta, self.eps = self._number(eta, "eta"), self._number(eps, "eps")
        self.momentum_correction = momentum_correction
        self._rates: dict[Index, dict[int, float]] = {}  # of each weight's last two steps

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        scaled = not str(self.idx2name.get(index, index)).endswith(("gamma", "beta", "bias"))
        trust = (self.eta, self.eps, bool(self.lazy_update)) if scaled else ()
        if not self._has_momentum(state):
            return algorithms.lars if scaled else algorithms.sgd, (lr, wd, *trust)
        last, rate = self._last_rates(index, t).values()
        momentum = self.momentum * (rate / last if self.momentum_correction and last else 1)
        return algorithms.lars_mom if scaled else algorithms.sgd_mom, (lr, wd, momentum, *trust)

    def _step(self, index: Index, *arrays: Any) -> None:
        super()._step(index, *arrays)
        self._rates[index] = self._last_rates(index, self._index_update_count[index])

    def _last_rates(self, index: Index, t: int) -> dict[int, float]:
        """Keyed by step, because each device takes the same step in turn."""
        rate = self.learning_rate
        return {t - 1: self._rates.get(index, {}).get(t - 1, rate), t: rate}


@register
class DCASGD(_WithMomentum):
    """Delay-compensated asynchronous SGD. `lamda` weighs the compensation."""

    def __init__(
        self,
        momentum: float = 0.0,
        lamda: float = 0.04,
        lazy_update: LazyUpdate = None,
        **options: Any,
    ) -> None:
        super().__init__(momentum, lazy_update, **options)
        self.lamda = self._number(lamda, "lamda")

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The momentum, and the weight before the last step."""
        return zeros_for(weight), weight.detach().copy()

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.dcasgd, (lr, wd, self.momentum, self.lamda)


@register
class SGLD(FusedOptimizer):
    """Stochastic gradient Langevin dynamics: half a step of SGD, and noise of variance `lr`."""

    def create_state(self, index: Index, weight: NDArray) -> Any:
        """The seed of this weight's noise, which follows `random.seed`."""
        return weight.context._backend.draw_seed()

    def _update_for(self, index: Index, state: Any, lr: float, wd: float, t: int) -> Update:
        return algorithms.sgld, (lr, wd, HOST.draw_seed() if state is None else state, t)

    def _arrays(self, state: State) -> tuple[()]:
        return ()
