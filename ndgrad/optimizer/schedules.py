"""Learning-rate schedules. Each is a pure function of the number of updates."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ndgrad.core.errors import naming
from ndgrad.operator.arguments import as_float, as_int, one_of


class LRScheduler:
    """The base of schedules: call one with the number of updates so far to get the rate.

    For the first `warmup_steps` updates, the rate rises from `warmup_begin_lr` to `base_lr`
    (`warmup_mode="linear"`) or stays at `warmup_begin_lr` ("constant").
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
        """The rate at an update within the warm-up."""
        if self.warmup_mode == "constant":
            return self.warmup_begin_lr
        rise = self.warmup_final_lr - self.warmup_begin_lr
        return self.warmup_begin_lr + rise * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        return self._after_warmup(num_update)

    def _after_warmup(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(num_update)")


class FactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`.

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
    """Multiplies the rate by `factor` after each of the updates listed in `step`."""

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
    """Falls to `final_lr` at `max_update` as `(1 - progress) ** pwr`."""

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
    """Falls to `final_lr` at `max_update` along half a cosine wave."""

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


def _as_factor(factor: float) -> float:
    if as_float(factor, "factor", least=0) > 1:
        raise ValueError(f"factor must be at most 1, not {factor}")
    return float(factor)
