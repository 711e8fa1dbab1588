"""Learning-rate schedules. Each is a pure function of the number of updates."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.operator.arguments import as_float, as_int, one_of

# Constructors check settings, but these may also be assigned later, or loaded from a file.
SETTING_ERRORS = ArithmeticError, AttributeError, TypeError, ValueError


def unusable(owner: object, error: Exception) -> InvalidValueError:
    return InvalidValueError(f"{type(owner).__name__}: a setting or count is invalid ({error})")


class LRScheduler:
    """The base of learning-rate schedules. Call one with the number of updates to get the rate.

    A subclass defines `__call__(num_update)`, and may use `get_warmup_lr` there. Give a schedule to
    an optimizer as its `lr_scheduler`.

    Args:
        base_lr: The rate to start from. An optimizer that is given a `learning_rate` replaces it.
            So does the default rate of Adam, AdamW, Adamax, Nadam, LAMB, RMSProp and Signum.
        warmup_steps: How many updates the warm-up lasts.
        warmup_begin_lr: The rate at its start, at most `base_lr`.
        warmup_mode: "linear" rises from there to `base_lr`, and "constant" stays there.
    """

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        with naming(type(self).__name__):
            self.base_lr = self.warmup_final_lr = as_float(base_lr, "base_lr")
            self.warmup_steps = as_int(warmup_steps, "warmup_steps", least=0)
            self.warmup_begin_lr = as_float(warmup_begin_lr, "warmup_begin_lr")
            one_of(warmup_mode, ("linear", "constant"), "warmup_mode")
            if warmup_begin_lr > base_lr:
                raise ValueError(f"warmup_begin_lr {warmup_begin_lr} is above base_lr {base_lr}")
        self.warmup_mode = warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """Give the rate during the warm-up.

        Args:
            num_update: The number of updates, below `warmup_steps`.
        """
        if self.warmup_mode == "constant":
            return self.warmup_begin_lr
        rise = self.warmup_final_lr - self.warmup_begin_lr
        return self.warmup_begin_lr + rise * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        try:
            if num_update < self.warmup_steps:
                return self.get_warmup_lr(num_update)
            return self._after_warmup(num_update)
        except SETTING_ERRORS as error:
            raise unusable(self, error) from error

    def _after_warmup(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(num_update)")


class FactorScheduler(LRScheduler):
    """Multiply the learning rate by `factor` after every `step` updates.

    Update `t`, counted from 1 and with the warm-up, has the rate `base_lr * factor ** ((t - 1) //
    step)`.

    Args:
        step: How many updates share a rate.
        factor: From 0 to 1.
        stop_factor_lr: The rate does not fall below this.
        base_lr: The rate to start from. An optimizer that is given a `learning_rate` replaces it.
            So does the default rate of Adam, AdamW, Adamax, Nadam, LAMB, RMSProp and Signum.
        warmup_steps: How many updates the warm-up lasts.
        warmup_begin_lr: The rate at its start, at most `base_lr`.
        warmup_mode: "linear" rises from there to `base_lr`, and "constant" stays there.

    Examples:
        >>> schedule = mx.lr_scheduler.FactorScheduler(step=2, factor=0.5, base_lr=1)
        >>> [schedule(t) for t in range(1, 6)]
        [1.0, 1.0, 0.5, 0.5, 0.25]
    """

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        with naming(type(self).__name__):
            self.step, self.factor = as_float(step, "step", least=1), _as_factor(factor)
            self.stop_factor_lr = as_float(stop_factor_lr, "stop_factor_lr")

    def _after_warmup(self, num_update: int) -> float:
        drops = math.ceil(num_update / self.step) - 1
        if drops <= 0:
            return self.base_lr
        return max(self.base_lr * self.factor**drops, self.stop_factor_lr)


class MultiFactorScheduler(LRScheduler):
    """Multiply the learning rate by `factor` after each of the listed updates.

    Args:
        step: Rising numbers of updates, counted from 1 and with the warm-up.
        factor: From 0 to 1.
        base_lr: The rate to start from. An optimizer that is given a `learning_rate` replaces it.
            So does the default rate of Adam, AdamW, Adamax, Nadam, LAMB, RMSProp and Signum.
        warmup_steps: How many updates the warm-up lasts.
        warmup_begin_lr: The rate at its start, at most `base_lr`.
        warmup_mode: "linear" rises from there to `base_lr`, and "constant" stays there.

    Examples:
        >>> schedule = mx.lr_scheduler.MultiFactorScheduler([1, 3], factor=0.5, base_lr=1)
        >>> [schedule(t) for t in range(1, 6)]
        [1.0, 0.5, 0.5, 0.25, 0.25]
    """

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        with naming(type(self).__name__):
            self.step = [as_float(each, "step", least=1) for each in step]
            self.factor = _as_factor(factor)
            if not self.step or self.step != sorted(set(self.step)):
                raise ValueError(f"step must be a list of rising numbers, not {step}")

    def _after_warmup(self, num_update: int) -> float:
        return self.base_lr * self.factor ** sum(num_update > each for each in self.step)


class Annealing(LRScheduler):
    """Falls from `base_lr` after the warm-up to `final_lr` at `max_update`, and stays there."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        with naming(type(self).__name__):
            self.max_update = as_int(max_update, "max_update", least=1)
            self.final_lr = as_float(final_lr, "final_lr")

    def _after_warmup(self, num_update: int) -> float:
        span = self.max_update - self.warmup_steps
        progress = 1.0 if num_update >= self.max_update else (num_update - self.warmup_steps) / span
        return self.final_lr + (self.base_lr - self.final_lr) * self._height(progress)

    def _height(self, progress: float) -> float:
        raise NotImplementedError


class PolyScheduler(Annealing):
    """Lower the learning rate along a power curve.

    The rate is `final_lr + (base_lr - final_lr) * (1 - progress) ** pwr`, where `progress` rises
    from 0 at the end of the warm-up to 1 at `max_update`, and stays there.

    Args:
        max_update: The update at which the rate reaches `final_lr`.
        base_lr: The rate to start from. An optimizer that is given a `learning_rate` replaces it.
        pwr: The power; 1 gives a straight line.
        final_lr: The rate at the end.
        warmup_steps: How many updates the warm-up lasts.
        warmup_begin_lr: The rate at its start, at most `base_lr`.
        warmup_mode: "linear" rises from there to `base_lr`, and "constant" stays there.
    """

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        with naming(type(self).__name__):
            self.power = as_float(pwr, "pwr", least=0)

    def _height(self, progress: float) -> float:
        return math.pow(1 - progress, self.power)


class CosineScheduler(Annealing):
    """Lower the learning rate along half a cosine wave.

    The rate is `final_lr + (base_lr - final_lr) * (1 + cos(pi * progress)) / 2`, where `progress`
    rises from 0 at the end of the warm-up to 1 at `max_update`, and stays there.

    Args:
        max_update: The update at which the rate reaches `final_lr`.
        base_lr: The rate to start from. An optimizer that is given a `learning_rate` replaces it.
        final_lr: The rate at the end.
        warmup_steps: How many updates the warm-up lasts.
        warmup_begin_lr: The rate at its start, at most `base_lr`.
        warmup_mode: "linear" rises from there to `base_lr`, and "constant" stays there.

    Examples:
        >>> schedule = mx.lr_scheduler.CosineScheduler(4, base_lr=1, warmup_steps=2)
        >>> [schedule(t) for t in range(1, 6)]
        [0.5, 1.0, 0.5, 0.0, 0.0]
    """

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


def _as_factor(factor: float) -> float:
    if as_float(factor, "factor", least=0) > 1:
        raise ValueError(f"factor must be at most 1, not {factor}")
    return float(factor)
