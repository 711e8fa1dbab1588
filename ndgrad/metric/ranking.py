"""Metrics of the order in which scores put items. Ties count as if they were broken at random."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core import canonical
from ndgrad.core.errors import naming
from ndgrad.metric.base import Names, PairMetric, Values, register
from ndgrad.operator.arguments import as_int

_Scores = list[tuple[Values, Values]]  # of the positives and of the negatives, batch by batch


def _refuse_nan(scores: Values) -> None:
    if np.isnan(scores).any():
        raise ValueError("a score is NaN, which has no rank")


@register
class AUC(PairMetric):
    """The area under the ROC curve: the chance that a positive outscores a negative.

    It is exact over all updates, so it keeps every score. Labels are 0 or 1. Each has one score, or
    a row of two, of which the second is used. Until both labels have been seen, the value is NaN.

    A tie counts as half.

    Args:
        name: The name that `get` reports.
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.

    Examples:
        >>> auc = mx.metric.AUC()
        >>> auc.update(mx.nd.array([0, 1, 0, 1]), mx.nd.array([0.1, 0.4, 0.4, 0.8]))
        >>> auc.get()
        ('auc', 0.875)
    """

    def __init__(
        self, name: str = "auc", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names)

    def _score(self, label: Values, pred: Values) -> tuple[_Scores, int]:
        if pred.shape[-1:] == (2,) and pred.size == 2 * label.size:
            pred = pred[..., 1]
        if pred.size != label.size:
            raise ValueError(f"got {label.size} labels for predictions of shape {pred.shape}")
        label, pred = label.ravel(), pred.ravel()
        _refuse_nan(pred)
        if ((label != 0) & (label != 1)).any():
            raise ValueError("labels must be 0 or 1")
        return [(pred[label == 1], pred[label == 0])], label.size

    def _merged(self, total: Any, count: int, more: _Scores) -> _Scores:
        batches: _Scores = total if count else []
        batches += more
        return batches

    def _value(self, total: Any, count: int) -> float:
        positives, negatives = (np.sort(np.concatenate(x)) for x in zip(*total, strict=True))
        if not (len(positives) and len(negatives)):
            return math.nan
        below = int(negatives.searchsorted(positives, "left").sum())
        not_above = int(negatives.searchsorted(positives, "right").sum())
        return (below + not_above) / (2 * len(positives) * len(negatives))


class _AtK(PairMetric):
    def __init__(
        self,
        k: int = 10,
        name: str | None = None,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        with naming(type(self).__name__):
            self.k = as_int(k, "k", 1)
        name = name or f"{type(self).__name__.lower()}@{self.k}"
        super().__init__(name, output_names, label_names, k=self.k)

    def _score(self, label: Values, pred: Values) -> tuple[float, int]:
        _refuse_nan(pred)
        scores = pred.reshape(math.prod(pred.shape[:-1]), pred.shape[-1])
        if label.shape == pred.shape:
            relevance = label.reshape(scores.shape)
            if not ((relevance >= 0) & (relevance < np.inf)).all():
                raise ValueError("a relevance must be a finite number, and not negative")
        elif label.size == len(scores):
            items = canonical.as_indices(np, label.ravel(), "labels")
            canonical.check_range(items, scores.shape[1], "label")
            relevance = items[:, None] == np.arange(scores.shape[1])
        else:
            raise ValueError(
                f"labels of shape {label.shape} have neither a relevance for each of the "
                f"{pred.shape} scores, nor an item for each row"
            )
        judged = relevance.any(axis=1)
        if not judged.any():
            return 0.0, 0
        k = min(self.k, scores.shape[1])
        values = self._of_queries(relevance[judged], scores[judged], k)
        return float(values.sum()), len(values)

    def _of_queries(self, relevance: Values, scores: Values, k: int) -> Values:
        """The value for each row. Each has a relevant item, and at least `k` items."""
        raise NotImplementedError


def _gains_by_rank(gains: Values, scores: Values, k: int) -> Values:
    """At each of the first `k` ranks, the mean gain of the items that tie for it."""
    items = np.argpartition(scores, -k, axis=1)[:, -k:]
    items = np.take_along_axis(items, np.take_along_axis(scores, items, 1).argsort(1)[:, ::-1], 1)
    top = np.take_along_axis(scores, items, 1)
    opens = np.ones(top.shape, bool)
    opens[:, 1:] = top[:, 1:] != top[:, :-1]
    ties = opens.cumsum() - 1
    means = np.bincount(ties, np.take_along_axis(gains, items, 1).ravel()) / np.bincount(ties)
    last = scores == top[:, -1:]  # that tie may go on past rank `k`
    means[ties[k - 1 :: k]] = gains.sum(1, np.float64, where=last) / last.sum(1)
    return means[ties].reshape(top.shape)  # type: ignore[no-any-return]


@register
class Recall(_AtK):
    """The fraction of a query's relevant items among its `k` highest scores, averaged over queries.

    Predictions have shape `(queries, items)`. Labels have that shape, and are above 0 for relevant
    items; or else they give the number of each query's one relevant item. Queries with no relevant
    item are left out, and ties count as if they were broken at random.

    Args:
        k: How many of the highest scores count.
        name: The name that `get` reports; by default such as "recall@10".
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.

    Examples:
        >>> recall = mx.metric.Recall(k=2)
        >>> recall.update(mx.nd.array([[1, 0, 1]]), mx.nd.array([[0.9, 0.5, 0.1]]))
        >>> recall.get()
        ('recall@2', 0.5)
    """

    def _of_queries(self, relevance: Values, scores: Values, k: int) -> Values:
        relevant = relevance > 0
        return _gains_by_rank(relevant, scores, k).sum(1) / relevant.sum(1)  # type: ignore[no-any-return]


@register
class NDCG(_AtK):
    """The normalized discounted cumulative gain, averaged over queries.

    It is the sum of `relevance / log2(1 + rank)` over the first `k` ranks, divided by that of the
    best order. Predictions have shape `(queries, items)`. Labels are relevances of that shape, or
    else the number of each query's one relevant item. Queries with no relevant item are left out,
    and ties count as if they were broken at random.

    Args:
        k: How many of the highest scores count.
        name: The name that `get` reports; by default such as "ndcg@10".
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def _of_queries(self, relevance: Values, scores: Values, k: int) -> Values:
        discounts = 1 / np.log2(np.arange(k) + 2)
        best = np.sort(np.partition(relevance, -k, axis=1)[:, -k:], axis=1)[:, ::-1]
        return _gains_by_rank(relevance, scores, k) @ discounts / (best @ discounts)  # type: ignore[no-any-return]


@register
class MRR(_AtK):
    """The mean reciprocal rank: `1 / rank` of each query's first relevant item, or 0 past `k`.

    Predictions have shape `(queries, items)`. Labels have that shape, and are above 0 for relevant
    items; or else they give the number of each query's one relevant item. Queries with no relevant
    item are left out, and ties count as if they were broken at random.

    Args:
        k: How many of the highest scores count.
        name: The name that `get` reports; by default such as "mrr@10".
        output_names: Which predictions `update_dict` uses, by name; by default all.
        label_names: Which labels `update_dict` uses, by name; by default all.
    """

    def _of_queries(self, relevance: Values, scores: Values, k: int) -> Values:
        relevant, places = relevance > 0, np.arange(k)
        best = np.where(relevant, scores, scores.min()).max(1, keepdims=True)
        ahead, tied, hits = (
            x.sum(1, keepdims=True)
            for x in (scores > best, scores == best, relevant & (scores == best))
        )
        # The chance of a hit at each place within the tie, if there was none before it.
        chances = hits / np.maximum(tied - places, hits)
        chances[:, 1:] *= np.cumprod(1 - chances[:, :-1], axis=1)
        ranks = ahead + places + 1
        return (chances / ranks * (ranks <= k)).sum(1)  # type: ignore[no-any-return]
