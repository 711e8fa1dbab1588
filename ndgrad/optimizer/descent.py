"""Stochastic gradient descent and its close relatives."""

from __future__ import annotations

from typing import Any, Unpack

from ndgrad.core.backend import HOST
from ndgrad.core.errors import InvalidValueError
from ndgrad.ndarray import NDArray
from ndgrad.operator.updates import algorithms
from ndgrad.optimizer.fused import FusedOptimizer, LazyUpdate, Update, zeros_for
from ndgrad.optimizer.optimizer import (
    DefaultRate,
    Index,
    Optimizer,
    Options,
    OptionsButRate,
    State,
    register,
)

_SIGNUM_RATE = DefaultRate(0.01)


class _WithMomentum(FusedOptimizer):
    def __init__(
        self, momentum: float = 0.0, lazy_update: LazyUpdate = None, **options: Unpack[Options]
    ) -> None:
        super().__init__(lazy_update, **options)
        self.momentum = self._number(momentum, "momentum")

    def create_state(self, index: Index, weight: NDArray) -> State:
        """Make `mom`, an array of zeros, or give None if `momentum` is 0.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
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
    """Stochastic gradient descent, with optional momentum.

        mom = momentum * mom - lr * (clip(rescale_grad * grad) + wd * weight)
        weight = weight + mom

    `mom` starts at zero. Unlike PyTorch's, it includes the learning rate, so the two differ once
    the rate changes.

    Args:
        momentum: How much of `mom` each step keeps. With 0 there is no state.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. "exact" gives the
            result of False at about the cost of True: a row catches up when it is next read. None
            means True.
        **options: Those of `Optimizer`, such as `learning_rate` (`lr` above), `wd`, `rescale_grad`
            and `clip_gradient` (the bound of `clip`).

    Examples:
        >>> update = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=0.5))
        >>> weight = mx.nd.ones(2)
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
    """An older name for `SGD`, stochastic gradient descent.

    Args:
        momentum: How much of the last step each step keeps.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. "exact" gives the
            result of False at about the cost of True: a row catches up when it is next read. None
            means True.
        **options: Those of `Optimizer`.
    """


@register
class Test(Optimizer):
    """An optimizer for testing a key-value store: `weight += rescale_grad * grad`.

    Args:
        rescale_grad: Multiplies the gradient. It is the only option that changes the step.
        param_idx2name: The weights' names by index.
        wd: Not used.
        clip_gradient: Not used.
        learning_rate: Not used.
        lr_scheduler: Not used.
        sym: Not used.
        begin_num_update: Not used.
        multi_precision: Keep a float32 copy of each float16 weight, and update through it.
        param_dict: Not used.
    """

    __test__ = False  # for pytest

    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        """Make an array of zeros, which will hold a copy of the weight after each step.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        return zeros_for(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: NDArray) -> None:
        weight += grad * self.rescale_grad
        weight.copyto(state)


@register
class NAG(_WithMomentum):
    """Gradient descent with Nesterov's momentum.

        g = clip(rescale_grad * grad)
        step = lr * (g + wd * weight)
        weight = weight + momentum * (momentum * mom - step) - step
        mom = momentum * mom - lr * (g + wd * weight)

    `mom` starts at zero. Its decay term uses the new weight.

    Args:
        momentum: How much of `mom` each step keeps. With 0 this is plain `SGD`.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. "exact" gives the
            result of False at about the cost of True: a row catches up when it is next read. None
            means False, or True if `momentum` is 0.
        **options: Those of `Optimizer`, such as `learning_rate` (`lr` above), `wd`, `rescale_grad`
            and `clip_gradient` (the bound of `clip`).
    """

    _catches_up, _master_at = True, 1

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        if self._has_momentum(state):
            return algorithms.nag_mom, (lr, wd, self.momentum)
        return algorithms.sgd, (lr, wd)

    def _is_lazy(self, weight: NDArray) -> bool:
        return not self.momentum


@register
class Signum(_WithMomentum):
    """Move each entry by a fixed amount, in the direction of its momentum.

        g = clip(rescale_grad * grad) + wd * weight
        mom = momentum * mom - (1 - momentum) * g
        weight = weight + lr * (sign(mom) - wd_lh * weight)

    `mom` starts at zero. With a `momentum` of 0 it is signSGD, which keeps no state: `weight -= lr
    * (sign(rescale_grad * grad) + (wd + wd_lh) * weight)`.

    Args:
        learning_rate: `lr` above.
        momentum: How much of `mom` each step keeps.
        wd_lh: A weight decay that is applied outside the sign.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. None means False.
        **options: Those of `Optimizer`, such as `wd`, `rescale_grad` and `clip_gradient` (the bound
            of `clip`).
    """

    def __init__(
        self,
        learning_rate: float = _SIGNUM_RATE,
        momentum: float = 0.9,
        wd_lh: float = 0.0,
        lazy_update: LazyUpdate = None,
        **options: Unpack[OptionsButRate],
    ) -> None:
        super().__init__(momentum, lazy_update, learning_rate=learning_rate, **options)
        self.wd_lh = self._number(wd_lh, "wd_lh")

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        if self._has_momentum(state):
            return algorithms.signum, (lr, wd, self.momentum, self.wd_lh)
        return algorithms.signsgd, (lr, wd + self.wd_lh)


@register
class LARS(_WithMomentum):
    """SGD with a rate for each layer, scaled by the norm of its weight over that of its gradient.

        trust = eta * norm(weight) / (norm(rescale_grad * grad) + wd * norm(weight) + eps)
        mom = momentum * mom - lr * trust * (clip(rescale_grad * grad) + wd * weight)
        weight = weight + mom

    `mom` starts at zero. `trust` is 1 if either norm is zero, and for weights whose names end in
    `gamma`, `beta` or `bias`. Of the names in `param_idx2name`, only those that end in `_weight`
    are decayed.

    Args:
        momentum: How much of `mom` each step keeps.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. With True,
            `norm(weight)` is also taken over the stored rows. None updates only those rows, but
            takes the whole weight's norm.
        eta: The trust coefficient.
        eps: Keeps the divisor above zero.
        momentum_correction: When the learning rate changes, scale `mom` by the new rate over the
            old.
        **options: Those of `Optimizer`, such as `learning_rate` (`lr` above), `wd`, `rescale_grad`
            and `clip_gradient` (the bound of `clip`).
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
        **options: Unpack[Options],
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
    """Delay-compensated SGD, which corrects a gradient for how the weight has moved since.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - lr * (g + wd * weight + lamda * g * g * (weight - previous))
        previous = weight
        weight = weight + mom

    `mom` starts at zero, and `previous` at the weight.

    Args:
        momentum: How much of `mom` each step keeps.
        lamda: The strength of the correction.
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. None means False.
        **options: Those of `Optimizer`, such as `learning_rate` (`lr` above), `wd`, `rescale_grad`
            and `clip_gradient` (the bound of `clip`).
    """

    def __init__(
        self,
        momentum: float = 0.0,
        lamda: float = 0.04,
        lazy_update: LazyUpdate = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(momentum, lazy_update, **options)
        self.lamda = self._number(lamda, "lamda")

    def create_state(self, index: Index, weight: NDArray) -> State:
        """Make the pair `(mom, previous)`: zeros, and a copy of the weight.

        Args:
            index: The weight's index or name.
            weight: The weight, which gives the shape, device and storage type.
        """
        return zeros_for(weight), weight.detach().copy()

    def _update_for(self, index: Index, state: State, lr: float, wd: float, t: int) -> Update:
        return algorithms.dcasgd, (lr, wd, self.momentum, self.lamda)


@register
class SGLD(FusedOptimizer):
    """Stochastic gradient Langevin dynamics, which samples weights rather than minimizing a loss.

        weight = weight - lr / 2 * (clip(rescale_grad * grad) + wd * weight) + sqrt(lr) * noise

    `noise` is standard normal, and drawn anew for each entry at each step.

    Args:
        lazy_update: With a row-sparse gradient, True updates only the rows that it stores, and
            False updates every row, with a gradient of zero for the others. Only updated rows get
            noise. None means False.
        **options: Those of `Optimizer`, such as `learning_rate` (`lr` above), `wd`, `rescale_grad`
            and `clip_gradient` (the bound of `clip`).
    """

    def create_state(self, index: Index, weight: NDArray) -> int:
        """Draw the integer that seeds this weight's noise. It follows `mx.random.seed`.

        Args:
            index: The weight's index or name.
            weight: The weight, whose device's generator is used.
        """
        return weight.context._backend.draw_seed()

    def _update_for(self, index: Index, state: Any, lr: float, wd: float, t: int) -> Update:
        return algorithms.sgld, (lr, wd, HOST.draw_seed() if state is None else state, t)

    def _arrays(self, state: State) -> tuple[()]:
        return ()
