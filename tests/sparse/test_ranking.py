"""Ranking metrics against scikit-learn, and against every way to break ties."""

import itertools
import math

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import metric, nd


def test_auc_is_exact_over_several_updates_with_ties():
    reference = pytest.importorskip("sklearn.metrics").roc_auc_score
    rng, auc = np.random.default_rng(0), metric.create("auc")
    labels = rng.integers(2, size=300)
    scores = (rng.integers(8, size=300) + labels) / 8
    auc.update(nd.array(labels[:100]), nd.array(scores[:100, None]))
    auc.reset_local()
    auc.update([nd.array(labels[100:200])], [nd.array(np.stack([-scores, scores], 1)[100:200])])
    auc.update(labels[200:], scores[200:])
    assert auc.get() == ("auc", pytest.approx(reference(labels[100:], scores[100:])))
    assert auc.get_global()[1] == pytest.approx(reference(labels, scores))
    auc.reset()
    auc.update(nd.ones(3), nd.ones(3))
    assert math.isnan(auc.get()[1])


def by_definition(ranked, k):
    discounts, hits = 1 / np.log2(np.arange(len(ranked)) + 2), np.flatnonzero(ranked)
    best = np.sort(ranked)[::-1]
    return {
        "recall": (hits < k).mean(),
        "ndcg": ranked[:k] @ discounts[:k] / (best[:k] @ discounts[:k]),
        "mrr": (hits[0] < k) / (hits[0] + 1),
    }


@pytest.mark.parametrize("k", [1, 3, 9])
@pytest.mark.parametrize("name", ["recall", "ndcg", "mrr"])
def test_ties_count_as_the_mean_over_all_orders(name, k):
    rng, measure = np.random.default_rng(k), metric.create(name, k=k)
    relevance, scores = rng.choice([0, 0, 0, 1, 3], (12, 5)), rng.integers(3, size=(12, 5))
    relevance[0] = 0
    wanted = [
        by_definition(gains[np.lexsort((order, -row))], k)[name]
        for gains, row in zip(relevance, scores, strict=True)
        for order in itertools.permutations(range(5))
        if gains.any()
    ]
    for part in slice(1), slice(1, 7), slice(7, None):
        measure.update(nd.array(relevance[part]), nd.array(scores[part]))
    assert measure.get() == (f"{name}@{k}", pytest.approx(np.mean(wanted)))
    assert metric.create(measure.get_config()).get()[0] == f"{name}@{k}"


def test_labels_may_name_each_querys_item():
    mrr = metric.MRR(2)
    mrr.update(nd.array([2, 0]), nd.array([[1, 3, 2], [0, 1, 2]]))
    assert mrr.get()[1] == 0.25


@pytest.mark.parametrize(
    ("name", "labels", "scores", "reason"),
    [
        ("auc", [2], [1], "0 or 1"),
        ("auc", [0, 1], [1, 2, 3], "2 labels"),
        ("auc", [1], [np.nan], "NaN"),
        ("ndcg", [[-1, 1]], [[1, 2]], "not negative"),
        ("recall", [2], [[1, 2]], "out of range"),
        ("mrr", [0, 1, 1], [[1, 2]], "neither"),
    ],
)
def test_bad_input_is_refused_and_not_counted(name, labels, scores, reason):
    measure = metric.create(name)
    with pytest.raises(mx.MXNetError, match=reason):
        measure.update(nd.array(labels), nd.array(scores))
    assert measure.num_inst == 0
