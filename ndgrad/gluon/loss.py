"""Losses. Each gives one number for each example along `batch_axis`, unless it says otherwise.

`weight` scales a loss, and `sample_weight` multiplies its entries, with broadcasting.
"""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any, Unpack

from ndgrad.core.errors import naming
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.nn.layer import Naming
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of
from ndgrad.operator.nn.cross_entropy import picked_log_softmax

__all__ = [
    "CTCLoss", "CosineEmbeddingLoss", "HingeLoss", "HuberLoss", "KLDivLoss", "L1Loss", "L2Loss",
    "LogisticLoss", "Loss", "PoissonNLLLoss", "SDMLLoss", "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCrossEntropyLoss", "SquaredHingeLoss", "TripletLoss",
]  # fmt: skip

Weights = NDArray | None


def _apply_weighting(
    F: ModuleType, loss: NDArray, weight: float | None = None, sample_weight: Weights = None
) -> NDArray:
    """Users' own losses call this and `_reshape_like` by these names."""
    if sample_weight is not None:
        is_array = isinstance(loss, NDArray)  # on symbols, `*` does not broadcast
        loss = loss * sample_weight if is_array else F.broadcast_mul(loss, sample_weight)
    return loss if weight is None or weight == 1 else loss * weight


def _reshape_like(F: ModuleType, x: NDArray, y: NDArray) -> NDArray:
    if not isinstance(x, NDArray):
        return F.reshape_like(x, y)
    return x if x.shape == y.shape else x.reshape(y.shape)


def _as_rows(F: ModuleType, x: NDArray) -> NDArray:
    """A matrix whose rows are the vectors along the last axis."""
    return F.reshape(x, shape=(-1, 0), reverse=True)  # type: ignore[no-any-return]


def _softplus(F: ModuleType, x: NDArray) -> NDArray:
    return F.Activation(x, act_type="softrelu")  # type: ignore[no-any-return]


def _over_examples(reduce: Any, loss: NDArray, batch_axis: int) -> NDArray:
    if isinstance(loss, NDArray) and loss.size == loss.shape[batch_axis]:
        return loss.reshape(-1)
    return reduce(loss, axis=batch_axis, exclude=True)  # type: ignore[no-any-return]


class Loss(HybridBlock):
    """The base class."""

    def __init__(self, weight: float | None, batch_axis: int, **naming: Unpack[Naming]) -> None:
        super().__init__(**naming)
        self._weight, self._batch_axis = weight, batch_axis

    def _mean(
        self, F: ModuleType, loss: NDArray, sample_weight: Weights, factor: float = 1
    ) -> NDArray:
        weight = factor * (1 if self._weight is None else self._weight)
        means = _over_examples(
            F.mean, _apply_weighting(F, loss, None, sample_weight), self._batch_axis
        )
        return _apply_weighting(F, means, weight)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"


class L2Loss(Loss):
    """Half the mean squared error."""

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **naming: Unpack[Naming]) -> None:
        super().__init__(weight, batch_axis, **naming)

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        return self._mean(F, F.square(pred - _reshape_like(F, label, pred)), sample_weight, 0.5)


class L1Loss(Loss):
    """The mean absolute error."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, **naming: Unpack[Naming]
    ) -> None:
        super().__init__(weight, batch_axis, **naming)

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        return self._mean(F, F.abs(pred - _reshape_like(F, label, pred)), sample_weight)


class HuberLoss(Loss):
    """`error² / (2 rho)` for errors up to `rho`, and `|error| - rho / 2` beyond."""

    def __init__(
        self,
        rho: float = 1,
        weight: float | None = None,
        batch_axis: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **naming)
        self._rho = rho

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        error = pred - _reshape_like(F, label, pred)
        return self._mean(F, F.smooth_l1(error, scalar=self._rho**-0.5), sample_weight)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """Binary cross-entropy of logits, or of probabilities if `from_sigmoid`.

    `pos_weight` multiplies the term for positive labels.
    """

    def __init__(
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **naming)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self,
        F: ModuleType,
        pred: NDArray,
        label: NDArray,
        sample_weight: Weights = None,
        pos_weight: Weights = None,
    ) -> NDArray:
        label = _reshape_like(F, label, pred)
        if self._from_sigmoid:
            if_true, if_false = -F.log(pred + 1e-12), -F.log(1 - pred + 1e-12)
        else:
            if_true, if_false = _softplus(F, -pred), _softplus(F, pred)
        positive = _apply_weighting(F, label * if_true, None, pos_weight)
        return self._mean(F, positive + (1 - label) * if_false, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """Cross-entropy of scores along `axis`, or of log-probabilities if `from_logits`.

    Labels are class numbers if `sparse_label`, or else distributions.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **naming)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        if not self._sparse_label:
            logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
            chosen = F.sum(logs * _reshape_like(F, label, pred), axis=self._axis, keepdims=True)
        elif self._from_logits:
            chosen = F.pick(pred, label, axis=self._axis, keepdims=True)
        elif isinstance(pred, NDArray):
            chosen = picked_log_softmax(pred, label, self._axis)
        else:
            logs = F.log_softmax(pred, axis=self._axis)
            chosen = F.pick(logs, label, axis=self._axis, keepdims=True)
        return self._mean(F, chosen, sample_weight, -1)


SigmoidBCELoss, SoftmaxCELoss = SigmoidBinaryCrossEntropyLoss, SoftmaxCrossEntropyLoss


class KLDivLoss(Loss):
    """The sum of `label * (log(label) - pred)`. Unless `from_logits`, `pred` holds raw scores."""

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **naming)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = _apply_weighting(
            F, label * (F.log(label + 1e-12) - logs), self._weight, sample_weight
        )
        return _over_examples(F.sum, terms, self._batch_axis)


class CTCLoss(Loss):
    """Connectionist temporal classification. The last class is the blank; -1 pads labels."""

    def __init__(
        self,
        layout: str = "NTC",
        label_layout: str = "NT",
        weight: float | None = None,
        **block: Unpack[Naming],
    ) -> None:
        with naming("CTCLoss"):
            one_of(layout, ("NTC", "TNC"), "layout")
            one_of(label_layout, ("NT", "TN"), "label_layout")
        super().__init__(weight, label_layout.index("N"), **block)
        self._layout = layout

    def hybrid_forward(
        self,
        F: ModuleType,
        pred: NDArray,
        label: NDArray,
        pred_lengths: NDArray | None = None,
        label_lengths: NDArray | None = None,
        sample_weight: Weights = None,
    ) -> NDArray:
        pred = pred.swapaxes(0, 1) if self._layout == "NTC" else pred
        label = label.swapaxes(0, 1) if self._batch_axis else label
        loss = F.ctc_loss(
            pred,
            label,
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, loss, self._weight, sample_weight)


class _MarginLoss(Loss):
    def __init__(
        self,
        margin: float = 1,
        weight: float | None = None,
        batch_axis: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **naming)
        self._margin = margin

    def _shortfall(self, F: ModuleType, pred: NDArray, label: NDArray) -> NDArray:
        return F.relu(self._margin - pred * _reshape_like(F, label, pred))  # type: ignore[no-any-return]


class HingeLoss(_MarginLoss):
    """The mean of `max(0, margin - pred * label)`, for labels of -1 and 1."""

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        return self._mean(F, self._shortfall(F, pred, label), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """The mean of `max(0, margin - pred * label)²`, for labels of -1 and 1."""

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        return self._mean(F, F.square(self._shortfall(F, pred, label)), sample_weight)


class TripletLoss(_MarginLoss):
    """`max(0, |pred - positive|² - |pred - negative|² + margin)`."""

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, positive: NDArray, negative: NDArray
    ) -> NDArray:
        near, far = (F.square(pred - _reshape_like(F, x, pred)) for x in (positive, negative))
        gap = _over_examples(F.sum, near - far, self._batch_axis)
        return _apply_weighting(F, F.relu(gap + self._margin), self._weight)


class LogisticLoss(Loss):
    """The mean of `log(1 + exp(-pred * label))`. Labels are "signed" (-1, 1) or "binary" (0, 1)."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **block: Unpack[Naming],
    ) -> None:
        with naming("LogisticLoss"):
            one_of(label_format, ("signed", "binary"), "label_format")
        super().__init__(weight, batch_axis, **block)
        self._label_format = label_format

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        label = _reshape_like(F, label, pred)
        label = (label + 1) / 2 if self._label_format == "signed" else label
        return self._mean(
            F, label * _softplus(F, -pred) + (1 - label) * _softplus(F, pred), sample_weight
        )


class PoissonNLLLoss(Loss):
    """The Poisson negative log-likelihood, as one mean over everything.

    `pred` is the log of the rate if `from_logits`. `compute_full` adds Stirling's term.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **naming)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self,
        F: ModuleType,
        pred: NDArray,
        target: NDArray,
        sample_weight: Weights = None,
        epsilon: float = 1e-8,
    ) -> NDArray:
        target = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        loss = rate - target * log_rate
        if self._compute_full:
            count = F.maximum(target, 1)
            stirling = count * F.log(count) - count + 0.5 * F.log(2 * math.pi * count)
            loss = loss + stirling * (target > 1)
        return _apply_weighting(F, loss, self._weight, sample_weight).mean()


class CosineEmbeddingLoss(Loss):
    """`1 - cos` for pairs labelled 1, and `max(0, cos - margin)` for -1, as a column."""

    def __init__(
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        margin: float = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **naming)
        self._margin = margin

    def hybrid_forward(
        self,
        F: ModuleType,
        input1: NDArray,
        input2: NDArray,
        label: NDArray,
        sample_weight: Weights = None,
    ) -> NDArray:
        first, second = (
            F.L2Normalization(_as_rows(F, x), eps=1e-24)
            for x in (_reshape_like(F, input1, input2), input2)
        )
        cosine, label = F.sum(first * second, axis=1, keepdims=True), F.reshape(label, (-1, 1))
        loss = (label == 1) * (1 - cosine) + (label == -1) * F.relu(cosine - self._margin)
        return _apply_weighting(F, loss, self._weight, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning: row `i` of `x1` should be nearest to row `i` of `x2`."""

    def __init__(
        self,
        smoothing_parameter: float = 0.3,
        weight: float = 1.0,
        batch_axis: int = 0,
        **naming: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **naming)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: ModuleType, x1: NDArray, x2: NDArray) -> NDArray:
        x1, x2 = (x.swapaxes(0, self._batch_axis) for x in (x1, x2))
        steps = F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))
        distances = F.sum(F.square(steps), axis=2)
        same = F.diag(F.ones_like(F.diag(distances)))
        others = F.broadcast_div(1 - same, F.maximum(F.sum(1 - same, axis=1, keepdims=True), 1))
        target = same * (1 - self.smoothing_parameter) + others * self.smoothing_parameter
        divergence = target * (F.log(target + 1e-12) - F.log_softmax(-distances, axis=1))
        return _apply_weighting(F, divergence.sum(axis=1), self._weight)
