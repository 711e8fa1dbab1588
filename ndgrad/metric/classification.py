"""Metrics of predicted classes and their probabilities."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.canonical import check_range
from ndgrad.core.errors import naming, warn
from ndgrad.metric.base import Names, PairMetric, Values, alias, register
from ndgrad.operator.arguments import as_int, one_of


def _classes(label: Values, count: int) -> Values:
    if label.size != count:
        raise ValueError(f"got {label.size} labels for {count} predictions")
    return label.astype(np.int64).reshape(-1)


def _predicted(label: Values, pred: Values, axis: int) -> Values:
    """The classes that `pred` chooses. It holds scores along `axis`, classes, or probabilities."""
    if pred.ndim > 1 and pred.shape != label.shape and pred.size != label.size:
        pred = pred.argmax(axis)
    elif pred.dtype.kind == "f" and (pred != np.trunc(pred))[np.isfinite(pred)].any():
        if not ((pred < 0) | (pred > 1)).any():
            pred = pred > 0.5
        else:
            warn("the predictions are neither classes nor probabilities; their fractions are cut")
    return _classes(pred, pred.size)


def _by_row(label: Values, pred: Values, axis: int = -1) -> tuple[Values, Values]:
    """A vector of labels, and a matrix with one row of scores for each."""
    rows = np.moveaxis(pred, axis, -1).reshape(-1, pred.shape[axis])
    return _classes(label, len(rows)), rows


def _probabilities(label: Values, rows: Values) -> Values:
    check_range(label, rows.shape[1], "label")
    return rows[np.arange(len(rows)), label].astype(np.float64)


@alias("acc")
class Accuracy(PairMetric):
    """The fraction of labels that are predicted correctly.

    Labels are class numbers. Predictions are scores with one more axis, of which the highest wins;
    or a class for each label; or a probability for each, which means class 1 if it is above 0.5.

    Args:
        axis: The axis of the scores that holds the classes.
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.

    Examples:
        >>> accuracy = mx.metric.Accuracy()
        >>> accuracy.update(mx.nd.array([0, 1]), mx.nd.array([[0.9, 0.1], [0.6, 0.4]]))
        >>> accuracy.get()
        ('accuracy', 0.5)
    """

    def __init__(
        self,
        axis: int = 1,
        name: str = "accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.axis = axis
        super().__init__(name, output_names, label_names, axis=axis)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        pred = _predicted(label, pred, self.axis)
        return int((_classes(label, pred.size) == pred).sum()), pred.size


@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(PairMetric):
    """The fraction of labels that are among the `top_k` highest scores.

    Labels are class numbers, and predictions have shape `(..., classes)`.

    Args:
        top_k: How many of the highest scores count.
        name: The name that `get` reports, before `_` and `top_k`.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(
        self,
        top_k: int = 1,
        name: str = "top_k_accuracy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        with naming("TopKAccuracy"):
            self.top_k = as_int(top_k, "top_k", least=1)
        super().__init__(f"{name}_{top_k}", output_names, label_names, top_k=top_k)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "name": self.name.removesuffix(f"_{self.top_k}")}

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        best = pred[:, None]
        if pred.ndim > 1:
            label, rows = _by_row(label, pred)
            count = min(self.top_k, rows.shape[1])
            best = np.argpartition(rows, -count)[:, -count:]
        return int((best == _classes(label, len(best))[:, None]).sum()), len(best)


@alias("ce")
class CrossEntropy(PairMetric):
    """The mean of `-log(p + eps)`, where `p` is the probability predicted for the label.

    Labels are class numbers, and predictions are probabilities of shape `(..., classes)`.

    Args:
        eps: A small number that keeps the logarithm finite.
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "cross-entropy",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.eps = eps
        super().__init__(name, output_names, label_names, eps=eps)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        return float(-np.log(_probabilities(*_by_row(label, pred)) + self.eps).sum()), label.size


@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """The mean of `-log(p + eps)`, where `p` is the probability predicted for the label.

    It takes and computes what `CrossEntropy` does, under another name.

    Args:
        eps: A small number that keeps the logarithm finite.
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(
        self,
        eps: float = 1e-12,
        name: str = "nll-loss",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(PairMetric):
    """`exp(mean(-log(p)))`, where `p` is the probability predicted for the label.

    Labels are class numbers, and predictions are probabilities with one more axis. One below 1e-10
    counts as 1e-10.

    Args:
        ignore_label: A label that is left out, such as that of padding; or None.
        axis: The axis of the predictions that holds the classes.
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.ignore_label, self.axis = ignore_label, axis
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        label, rows = _by_row(label, pred, self.axis)
        counted = label != self.ignore_label
        chances = _probabilities(label * counted, rows)[counted]
        return float(-np.log(np.maximum(chances, 1e-10)).sum()), len(chances)

    def _value(self, total: float, count: int) -> float:
        return math.exp(total / count)


def _confusion(label: Values, pred: Values, classes: int) -> Values:
    """Counts of label (row) against predicted class (column)."""
    pred = _predicted(label, pred, 1)
    label = _classes(label, pred.size)
    check_range(label, classes, "label")
    check_range(pred, classes, "predicted class")
    return np.bincount(label * classes + pred, minlength=classes**2).reshape(classes, -1) * 1.0


def _correlation(confusion: Values) -> float:
    """Matthews's coefficient, for any number of classes; NaN if either side is constant."""
    total, actual, predicted = confusion.sum(), confusion.sum(1), confusion.sum(0)
    spread = (total**2 - actual @ actual) * (total**2 - predicted @ predicted)
    return (
        float((confusion.trace() * total - actual @ predicted) / spread**0.5)
        if spread
        else math.nan
    )


class _BinaryMetric(PairMetric):
    """With `average` "macro", the mean over updates; with "micro", the score of all rows."""

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        with naming(type(self).__name__):
            one_of(average, ("macro", "micro"), "average")
        self.average = average
        super().__init__(name, output_names, label_names, average=average)

    def _measure(self, confusion: Values) -> float:
        raise NotImplementedError

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        return _confusion(label, pred, 2), label.size

    def _of_batch(self, scores: list[tuple[Any, int]]) -> list[tuple[Any, int]]:
        if self.average == "micro" or not scores:
            return scores
        return [(self._measure(np.sum([confusion for confusion, _ in scores], axis=0)), 1)]

    def _value(self, total: Any, count: int) -> float:
        return total / count if self.average == "macro" else self._measure(total)


@register
class F1(_BinaryMetric):
    """The F1 score for two classes, `2 * precision * recall / (precision + recall)`.

    Labels are 0 or 1. Predictions are scores of shape `(n, 2)`, or for each label a class or the
    probability of class 1. With no true positive the score is 0.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
        average: "macro" averages the score of each update, and "micro" scores all samples together.
    """

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _measure(self, confusion: Values) -> float:
        hits = confusion[1, 1]
        return float(2 * hits / (confusion[1].sum() + confusion[:, 1].sum())) if hits else 0.0


@register
class MCC(_BinaryMetric):
    """Matthews's correlation coefficient for two classes, which runs from -1 to 1.

    From the counts of true and false positives and negatives, it is `(tp * tn - fp * fn) / sqrt((tp
    + fp) * (tp + fn) * (tn + fp) * (tn + fn))`, or 0 if the divisor is. Labels are 0 or 1.
    Predictions are scores of shape `(n, 2)`, or for each label a class or the probability of class
    1.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
        average: "macro" averages the score of each update, and "micro" scores all samples together.
    """

    def __init__(
        self,
        name: str = "mcc",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _measure(self, confusion: Values) -> float:
        return float(np.nan_to_num(_correlation(confusion)))


@register
class PCC(PairMetric):
    """Matthews's correlation coefficient for any number of classes, over all samples so far.

    It is the correlation of the one-hot labels with the one-hot predictions, and NaN while either
    has only one class. Labels are class numbers. Predictions are scores of shape `(n, classes)`, or
    a class for each label.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
        has_global_stats: Whether `get_global` reports batches from before `reset_local` too.
    """

    def __init__(
        self,
        name: str = "pcc",
        output_names: Names = None,
        label_names: Names = None,
        has_global_stats: bool = True,
    ) -> None:
        super().__init__(name, output_names, label_names)
        self._has_global_stats = has_global_stats

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        predicted = pred.shape[1] if pred.size != label.size else max(pred.max(initial=0) + 1, 2)
        return _confusion(label, pred, int(max(predicted, label.max(initial=0) + 1))), label.size

    def _merged(self, total: Any, count: int, more: Any) -> Any:
        if not count:
            return more
        size = max(len(total), len(more))
        return sum(np.pad(counts, (0, size - len(counts))) for counts in (total, more))

    def _value(self, total: Any, count: int) -> float:
        return _correlation(total)
