"""Metrics of predicted numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.errors import naming
from ndgrad.metric.base import Arrays, Names, PairMetric, Values, alias, register
from ndgrad.operator.arguments import one_of


def _paired(label: Values, pred: Values) -> tuple[Values, Values]:
    """Both in float64 and in one shape. A vector counts as a column."""
    label, pred = (x[:, None] if x.ndim == 1 else x for x in (label, pred))
    if label.shape != pred.shape:
        raise ValueError(f"labels {label.shape} do not match predictions {pred.shape}")
    return label.astype(np.float64), pred.astype(np.float64)


@register
class MAE(PairMetric):
    """The mean absolute error, `mean(|label - pred|)`, of each batch, averaged over batches.

    Labels and predictions have one shape, in which a vector counts as a column.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None):
        super().__init__(name, output_names, label_names)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        return float(np.abs(np.subtract(*_paired(label, pred))).mean()), 1


@register
class MSE(PairMetric):
    """The mean squared error, `mean((label - pred)**2)`, of each batch, averaged over batches.

    Labels and predictions have one shape, in which a vector counts as a column.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None):
        super().__init__(name, output_names, label_names)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        return float(np.square(np.subtract(*_paired(label, pred))).mean()), 1


@register
class RMSE(MSE):
    """The root `sqrt(mean((label - pred)**2))` of each batch, averaged over batches.

    Labels and predictions have one shape, in which a vector counts as a column.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None):
        super().__init__(name, output_names, label_names)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        return math.sqrt(super()._score(label, pred)[0]), 1


@register
class Loss(PairMetric):
    """The mean of all the values that are given as predictions, such as each sample's loss.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None):
        super().__init__(name, output_names, label_names)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Add a batch of losses to the running mean.

        Args:
            labels: Not used, so it may be None.
            preds: An array of losses, or a list of them.
        """
        super().update(preds, preds)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        return float(pred.sum(dtype=np.float64)), pred.size


@alias("pearsonr")
class PearsonCorrelation(PairMetric):
    """Pearson's correlation, `cov(label, pred) / (std(label) * std(pred))`.

    Labels and predictions have one shape, in which a vector counts as a column. If either is
    constant, the value is NaN.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
        average: "macro" averages the score of each update, and "micro" scores all samples together.
    """

    def __init__(
        self,
        name: str = "pearsonr",
        output_names: Names = None,
        label_names: Names = None,
        average: str = "macro",
    ) -> None:
        with naming("PearsonCorrelation"):
            one_of(average, ("macro", "micro"), "average")
        self.average = average
        super().__init__(name, output_names, label_names, average=average)

    def _score(self, label: Values, pred: Values) -> tuple[Any, int]:
        both = np.stack(_paired(label, pred)).reshape(2, -1)
        means = both.mean(axis=1)
        centred = both - means[:, None]
        moments = both.shape[1], means, centred @ centred.T
        return (_pearson(moments[2]), 1) if self.average == "macro" else (moments, both.shape[1])

    def _merged(self, total: Any, count: int, more: Any) -> Any:
        if self.average == "macro" or not count:
            return total + more if count else more
        both, shift = count + more[0], more[1] - total[1]
        between = np.outer(shift, shift) * count * more[0] / both
        return both, total[1] + shift * more[0] / both, total[2] + more[2] + between

    def _value(self, total: Any, count: int) -> float:
        return total / count if self.average == "macro" else _pearson(total[2])


def _pearson(products: Values) -> float:
    spread = math.sqrt(products[0, 0] * products[1, 1])
    return float(products[0, 1]) / spread if spread else math.nan


@register
class Torch(Loss):
    """The mean of the values that are given as predictions: `Loss`, named for Torch's criteria.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(
        self, name: str = "torch", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """The mean of the values that are given as predictions: `Loss`, named for Caffe's criteria.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def __init__(
        self, name: str = "caffe", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)
