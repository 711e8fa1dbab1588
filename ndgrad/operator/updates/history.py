"""What a run of steps with no gradient does to a row, from each past step up to now.

A history has a line of numbers for each step. With the line of the step at which a row was last
current, its `formula` brings the row up to date at once. Every step changes all lines, so they are
plain products, which stay accurate under any schedule.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.routes import Kernel
from ndgrad.operator.updates import formulas
from ndgrad.operator.updates.formulas import N, New, V

_NEGLIGIBLE = 1e-30  # smaller factors become 0, before they are subnormal and slow
_FEWEST_STEPS = 256
_BIN_SPREAD = 0.04  # by how much the divisor may vary within a bin; the error goes with its square
_MOST_BINS = 256
NO_CLOSED_FORM = (
    "lazy_update='exact' is for SGD, NAG, Adam and AdamW, whose skipped steps have a closed form"
)


def _decayed(xp: Xp, w: V, kept: N) -> New:
    return (kept * w,)


def _coasted(xp: Xp, w: V, m: V, w_by_w: N, w_by_m: N, m_by_w: N, m_by_m: N) -> New:
    return w_by_w * w + w_by_m * m, m_by_w * w + m_by_m * m


def _drifted(xp: Xp, w: V, m: V, v: V, kept: N, kept1: N, kept2: N, epsilon: N, *bins: N) -> New:
    root, w = xp.sqrt(v), kept * w
    for rate, shrink in zip(bins[: len(bins) // 2], bins[len(bins) // 2 :], strict=True):
        w = w - rate * m / (shrink * root + epsilon)
    return w, kept1 * m, kept2 * v


class History:
    """`lines[:, s]` is for a row that was last current after `s` of the steps so far."""

    formula: Kernel

    def __init__(self, rule: Kernel, unchanged: Sequence[float], size: int) -> None:
        self.rule, self.steps = rule, 0
        # A step costs as much as there are lines, and starting again as much as the weight's size.
        most = max(_FEWEST_STEPS, math.isqrt(size // len(unchanged)))
        self._unchanged, self._lines = unchanged, np.empty((len(unchanged), most + 1))
        self._lines[:, 0] = unchanged

    def takes(self, rule: Kernel | None, numbers: Sequence[float]) -> bool:
        """Whether a step by one of `formulas`, with these numbers, can be added."""
        return rule is self.rule and self.steps + 1 < self._lines.shape[1]

    def add(self, numbers: Sequence[float]) -> None:
        self.steps += 1
        lines = self._lines[:, : self.steps]
        self._advance(lines, numbers)
        lines[np.abs(lines) < _NEGLIGIBLE] = 0
        self._lines[:, self.steps] = self._unchanged

    def _advance(self, lines: Buffer, numbers: Sequence[float]) -> None:
        raise NotImplementedError

    def table(self) -> Buffer:
        """The numbers for `formula`, with a row for each step."""
        return self._lines[:, : self.steps + 1].T


class _Linear(History):
    """SGD and NAG. With no gradient, a step is a matrix on the weight and any momentum."""

    def __init__(self, rule: Kernel, size: int) -> None:
        self._order = 1 if rule is formulas.sgd else 2
        self.formula = _decayed if rule is formulas.sgd else _coasted
        super().__init__(rule, np.eye(self._order).ravel().tolist(), size)

    def _advance(self, lines: Buffer, numbers: Sequence[float]) -> None:
        rows = np.split(lines, self._order)
        lines[...] = np.concatenate(self.rule(np, 0.0, *rows, *numbers))


class _Moments(History):
    """Adam and AdamW. A row drifts by `rate * m / (shrink * sqrt(v) + epsilon)` at each step.

    `epsilon` keeps those terms from adding up to one. So steps of nearly equal `shrink` share a
    bin, which holds the sums of `rate` and of `rate / shrink`, and so is right for both small and
    large `v`. Later steps weigh less, and have wider bins. The usual betas need one.
    """

    def __init__(self, rule: Kernel, numbers: Sequence[float], size: int) -> None:
        self.formula, self._bins, self._epsilon = _drifted, _bins_for(rule, numbers), numbers[-1]
        super().__init__(rule, [1.0] * 3 + [0.0] * 2 * self._bins, size)

    def takes(self, rule: Kernel | None, numbers: Sequence[float]) -> bool:
        fits = super().takes(rule, numbers) and numbers[-1] == self._epsilon
        return fits and _bins_for(self.rule, numbers) <= self._bins

    def _advance(self, lines: Buffer, numbers: Sequence[float]) -> None:
        _, _, lr, wd, beta1, _, beta2, *_ = numbers
        lines[:3] *= np.array([[1 - wd], [beta1], [beta2]])
        lines[3:] *= 1 - wd
        moving = np.flatnonzero(lines[1])
        kept1 = lines[1, moving]
        pace = kept1 / np.sqrt(np.maximum(lines[2, moving], _NEGLIGIBLE))
        bins = np.minimum((self._bins * (1 - np.cbrt(pace))).astype(np.int64), self._bins - 1)
        lines[3 + bins, moving] += lr * kept1
        lines[3 + self._bins + bins, moving] += lr * pace

    def table(self) -> Buffer:
        kept, rates, paces = np.split(super().table(), [3, 3 + self._bins], axis=1)
        shrinks = np.divide(rates, paces, out=np.ones_like(rates), where=rates > 0)
        return np.hstack([kept, np.full((len(kept), 1), self._epsilon), rates, shrinks])


def check_moments(beta1: float, beta2: float, coupled_decay: float) -> int:
    """Refuse settings of Adam that cannot be caught up on. Gives the number of bins."""
    if coupled_decay:
        raise ValueError(
            "lazy_update='exact' cannot go with Adam's weight decay, which passes through the "
            "moments, so that a skipped step has no closed form; use AdamW"
        )
    if not beta1:
        return 1
    shrinking = -math.log(beta2) / 2 if beta2 else math.inf
    slowing = -math.log(beta1) - shrinking
    if not 3 * shrinking < _MOST_BINS * _BIN_SPREAD * slowing:
        raise ValueError(
            f"lazy_update='exact' needs beta1 well below the root of beta2. With {beta1} and "
            f"{beta2}, a row that has no gradient does not come to rest"
        )
    return max(1, math.ceil(3 * shrinking / (_BIN_SPREAD * slowing)))


def _bins_for(rule: Kernel, numbers: Sequence[float]) -> int:
    _, _, lr, wd, beta1, _, beta2, *_ = numbers
    if lr < 0 or wd > 1:
        raise ValueError("lazy_update='exact' needs a rate of at least 0, and lr * wd of at most 1")
    return check_moments(beta1, beta2, wd if rule is formulas.adam else 0)


def history_for(rule: Kernel | None, numbers: Sequence[float], size: int) -> History:
    """An empty history for steps by one of `formulas`, on a weight of `size` entries."""
    if rule in (formulas.sgd, formulas.sgd_mom, formulas.nag_mom):
        return _Linear(rule, size)
    if rule in (formulas.adam, formulas.adamw):
        return _Moments(rule, numbers, size)
    raise ValueError(NO_CLOSED_FORM)
