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
    """The base class of losses. A subclass defines `hybrid_forward(F, pred, label, ...)`.

    A loss gives one number for each example, not their mean. `backward` adds them up, and
    `Trainer.step(batch_size)` then divides the gradients.

    Args:
        weight: A number by which the subclass multiplies the loss, or None.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
    """Half the squared error: `mean((pred - label)**2) / 2` over each example's elements.

    Call it as `loss(pred, label, sample_weight=None)`. The result has shape `(batch,)`.

    Args:
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> mx.gluon.loss.L2Loss()(mx.nd.array([[1, 3], [0, 0]]), mx.nd.zeros((2, 2))).asnumpy()
        array([2.5, 0. ], dtype=float32)
    """

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **naming: Unpack[Naming]) -> None:
        super().__init__(weight, batch_axis, **naming)

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: The predictions, of any shape.
            label: The targets, with as many elements as `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
        """
        return self._mean(F, F.square(pred - _reshape_like(F, label, pred)), sample_weight, 0.5)


class L1Loss(Loss):
    """The absolute error: `mean(abs(pred - label))` over each example's elements.

    Call it as `loss(pred, label, sample_weight=None)`. The result has shape `(batch,)`.

    Args:
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, **naming: Unpack[Naming]
    ) -> None:
        super().__init__(weight, batch_axis, **naming)

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: The predictions, of any shape.
            label: The targets, with as many elements as `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
        """
        return self._mean(F, F.abs(pred - _reshape_like(F, label, pred)), sample_weight)


class HuberLoss(Loss):
    """The smooth L1 loss, which is quadratic for small errors and linear for large ones.

    With `e = abs(pred - label)`, it is the mean over each example's elements of

        e**2 / (2 * rho)    if e < rho
        e - rho / 2         otherwise

    Call it as `loss(pred, label, sample_weight=None)`. The result has shape `(batch,)`.

    Args:
        rho: The positive error at which the two parts meet.
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: The predictions, of any shape.
            label: The targets, with as many elements as `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
        """
        error = pred - _reshape_like(F, label, pred)
        return self._mean(F, F.smooth_l1(error, scalar=self._rho**-0.5), sample_weight)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """Binary cross-entropy. `SigmoidBCELoss` is another name for it.

    With `p = sigmoid(pred)`, it is the mean over each example's elements of

        -(pos_weight * label * log(p) + (1 - label) * log(1 - p))

    Call it as `loss(pred, label, sample_weight=None,
    pos_weight=None)`. The result has shape `(batch,)`.

    Args:
        from_sigmoid: Whether `pred` is already the probability `p`, to which 1e-12 is then added
            inside each logarithm. Raw scores are more accurate.
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> loss = mx.gluon.loss.SigmoidBinaryCrossEntropyLoss()
        >>> loss(mx.nd.array([0, 100]), mx.nd.array([1, 0])).asnumpy().round(3)
        array([  0.693, 100.   ], dtype=float32)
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
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: Scores of any shape, or probabilities with `from_sigmoid`.
            label: Targets from 0 to 1, with as many elements as `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
            pos_weight: Factors for the positive term, which broadcast to the shape of `pred`, such
                as one for each class with shape `(1, classes)`.
        """
        label = _reshape_like(F, label, pred)
        if self._from_sigmoid:
            if_true, if_false = -F.log(pred + 1e-12), -F.log(1 - pred + 1e-12)
        else:
            if_true, if_false = _softplus(F, -pred), _softplus(F, pred)
        positive = _apply_weighting(F, label * if_true, None, pos_weight)
        return self._mean(F, positive + (1 - label) * if_false, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy of a softmax over classes. `SoftmaxCELoss` is another name for it.

    With `logp = log_softmax(pred, axis)`, it is `-logp[label]`, or `-sum(label * logp)` for labels
    that are distributions. If `pred` has further axes, as for a sequence or an image, each example
    gets the mean over them.

    Call it as `loss(pred, label, sample_weight=None)`. The result has shape `(batch,)`.

    Args:
        axis: The axis of `pred` that holds the classes.
        sparse_label: Whether labels are class numbers. Otherwise they are distributions.
        from_logits: Whether `pred` is already `logp`. Despite the name, leave this false for raw
            scores.
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.

    Examples:
        >>> loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()
        >>> loss(mx.nd.array([[0, 0], [0, 9]]), mx.nd.array([1, 0])).asnumpy().round(3)
        array([0.693, 9.   ], dtype=float32)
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
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: Scores with the classes on `axis`, such as `(batch, classes)`.
            label: Class numbers, with the shape of `pred` less `axis`; or without `sparse_label`,
                distributions with the shape of `pred`.
            sample_weight: Factors that broadcast to the shape of `pred` with size 1 on `axis`, such
                as `(batch, 1)`.
        """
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
    """The Kullback-Leibler divergence: `sum(label * (log(label + 1e-12) - pred))`.

    The sum is over each example's elements. Call it as `loss(pred, label, sample_weight=None)`. The
    result has shape `(batch,)`.

    Args:
        from_logits: Whether `pred` holds log-probabilities. Otherwise it holds raw scores, and
            `log_softmax` is applied first.
        axis: The axis of that `log_softmax`.
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: Log-probabilities of any shape, or raw scores without `from_logits`.
            label: The target probabilities, with the shape of `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
        """
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = _apply_weighting(
            F, label * (F.log(label + 1e-12) - logs), self._weight, sample_weight
        )
        return _over_examples(F.sum, terms, self._batch_axis)


class CTCLoss(Loss):
    """Connectionist temporal classification, for labels that are not aligned with the input.

    The loss is `-log(p)`, where `p` is the total probability of all alignments that give the labels
    once repeats are merged and blanks removed. The blank is the last class. Labels that cannot fit
    in their time steps give infinity, with a zero gradient.

    Call it as `loss(pred, label, pred_lengths=None, label_lengths=None,
    sample_weight=None)`. The result has shape `(batch,)`.

    Args:
        layout: The axes of `pred`: "NTC" for `(batch, time, classes)`, or "TNC".
        label_layout: The axes of `label`: "NT" for `(batch, length)`, or "TN".
        weight: A number that multiplies the loss.
        **block: `prefix` and `params`, as for `Block`.
    """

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
        """Compute the loss of each sequence, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: Scores before softmax, in `layout`.
            label: Class numbers from 0, in `label_layout`, padded at the end with -1.
            pred_lengths: The number of time steps of each example, with shape `(batch,)`; by
                default all.
            label_lengths: The number of labels of each example, with shape `(batch,)`; by default
                those before the padding.
            sample_weight: A factor for each example, with shape `(batch,)`.
        """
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
    """The loss of a support vector machine: `max(0, margin - pred * label)`.

    Labels are -1 or 1, and each example gets the mean over its elements. Call it as
    `loss(pred, label, sample_weight=None)`. The result has shape `(batch,)`.

    Args:
        margin: The value of `pred * label` above which there is no loss.
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: The predictions, of any shape.
            label: -1 or 1 for each element of `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
        """
        return self._mean(F, self._shortfall(F, pred, label), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """The squared hinge loss: `max(0, margin - pred * label)**2`.

    Labels are -1 or 1, and each example gets the mean over its elements. Call it as
    `loss(pred, label, sample_weight=None)`. The result has shape `(batch,)`.

    Args:
        margin: The value of `pred * label` above which there is no loss.
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, label: NDArray, sample_weight: Weights = None
    ) -> NDArray:
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: The predictions, of any shape.
            label: -1 or 1 for each element of `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
        """
        return self._mean(F, F.square(self._shortfall(F, pred, label)), sample_weight)


class TripletLoss(_MarginLoss):
    """Draws each example nearer to a positive one than to a negative one.

    With sums over each example's elements, it is

        max(0, sum((pred - positive)**2) - sum((pred - negative)**2) + margin)

    Call it as `loss(pred, positive, negative)`. The result has shape `(batch,)`.

    Args:
        margin: By how much the two squared distances must differ for there to be no loss.
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.
    """

    def hybrid_forward(
        self, F: ModuleType, pred: NDArray, positive: NDArray, negative: NDArray
    ) -> NDArray:
        """Compute the loss of each triplet, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: The anchors, of any shape.
            positive: What they should be near, with as many elements.
            negative: What they should be far from, with as many elements.
        """
        near, far = (F.square(pred - _reshape_like(F, x, pred)) for x in (positive, negative))
        gap = _over_examples(F.sum, near - far, self._batch_axis)
        return _apply_weighting(F, F.relu(gap + self._margin), self._weight)


class LogisticLoss(Loss):
    """The logistic loss: `log(1 + exp(-pred * label))`, for labels of -1 and 1.

    Each example gets the mean over its elements. Call it as
    `loss(pred, label, sample_weight=None)`. The result has shape `(batch,)`.

    Args:
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        label_format: "signed" for labels of -1 and 1, or "binary" for 0 and 1.
        **block: `prefix` and `params`, as for `Block`.
    """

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
        """Compute the loss of each example, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: The predictions, of any shape.
            label: A label in `label_format` for each element of `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
        """
        label = _reshape_like(F, label, pred)
        label = (label + 1) / 2 if self._label_format == "signed" else label
        return self._mean(
            F, label * _softplus(F, -pred) + (1 - label) * _softplus(F, pred), sample_weight
        )


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts under a Poisson distribution.

    It is `rate - target * log(rate)`. Unlike the other losses, it gives one number: the mean over
    all elements of all examples. Call it as `loss(pred, target, sample_weight=None, epsilon=1e-8)`.

    Args:
        weight: A number that multiplies the loss.
        from_logits: Whether `pred` is `log(rate)`. Otherwise it is the rate.
        batch_axis: Makes no difference, since the mean is over all axes.
        compute_full: Whether to add Stirling's approximation of `log(target!)` for targets above 1:
            `target * log(target) - target + log(2 * pi * target) / 2`.
        **naming: `prefix` and `params`, as for `Block`.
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
        """Compute the mean loss of the whole batch.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            pred: The rates, or their logarithms with `from_logits`, of any shape.
            target: The counts, with as many elements as `pred`.
            sample_weight: Factors for the elements' losses, which broadcast to the shape of `pred`.
                For one factor for each row of a matrix, use shape `(batch, 1)`.
            epsilon: Added to a rate before its logarithm is taken, without `from_logits`.
        """
        target = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        loss = rate - target * log_rate
        if self._compute_full:
            count = F.maximum(target, 1)
            stirling = count * F.log(count) - count + 0.5 * F.log(2 * math.pi * count)
            loss = loss + stirling * (target > 1)
        return _apply_weighting(F, loss, self._weight, sample_weight).mean()


class CosineEmbeddingLoss(Loss):
    """Draws pairs of vectors together or apart, by the cosine of their angle.

        1 - cos(input1, input2)                  if label is 1
        max(0, cos(input1, input2) - margin)     if label is -1

    Call it as `loss(input1, input2, label,
    sample_weight=None)`. The result is a column, of shape `(pairs, 1)`.

    Args:
        weight: A number that multiplies the loss.
        batch_axis: Makes no difference, since the vectors always lie along the last axis and each
            pair has its own loss.
        margin: The cosine below which a pair labelled -1 has no loss.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
        """Compute the loss of each pair, with shape `(pairs, 1)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            input1: Vectors along the last axis, such as `(pairs, features)`.
            input2: Their partners, with the same shape.
            label: 1 for each pair that should be alike, and -1 for each that should not.
            sample_weight: A factor for each pair, with shape `(pairs, 1)`.
        """
        first, second = (
            F.L2Normalization(_as_rows(F, x), eps=1e-24)
            for x in (_reshape_like(F, input1, input2), input2)
        )
        cosine, label = F.sum(first * second, axis=1, keepdims=True), F.reshape(label, (-1, 1))
        loss = (label == 1) * (1 - cosine) + (label == -1) * F.relu(cosine - self._margin)
        return _apply_weighting(F, loss, self._weight, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning: row `i` of `x1` should be nearest to row `i` of `x2`.

    The other rows of the batch serve as negative examples:

        p[i] = softmax(-sum((x1[i] - x2)**2, axis=1))
        loss[i] = sum(target[i] * (log(target[i]) - log(p[i])))

    `target[i]` is `1 - smoothing_parameter` at `i`, and shares the rest equally among the other
    rows. Call it as `loss(x1, x2)`. The result has shape `(batch,)`.

    Args:
        smoothing_parameter: The probability that the target gives to the other rows together.
        weight: A number that multiplies the loss.
        batch_axis: The axis that holds the examples.
        **naming: `prefix` and `params`, as for `Block`.
    """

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
        """Compute the loss of each row of `x1`, with shape `(batch,)`.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x1: Vectors of shape `(batch, features)`, or the transpose if `batch_axis` is 1.
            x2: Their partners, with the same shape.
        """
        x1, x2 = (x.swapaxes(0, self._batch_axis) for x in (x1, x2))
        steps = F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))
        distances = F.sum(F.square(steps), axis=2)
        same = F.diag(F.ones_like(F.diag(distances)))
        others = F.broadcast_div(1 - same, F.maximum(F.sum(1 - same, axis=1, keepdims=True), 1))
        target = same * (1 - self.smoothing_parameter) + others * self.smoothing_parameter
        divergence = target * (F.log(target + 1e-12) - F.log_softmax(-distances, axis=1))
        return _apply_weighting(F, divergence.sum(axis=1), self._weight)
