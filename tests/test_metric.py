"""Metrics, beyond the values that tests/migration compares with MXNet's."""

import math

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import metric, nd


def test_running_scores_match_scikit_learn():
    reference = pytest.importorskip("sklearn.metrics")
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(2, size=60), rng.dirichlet([1, 1], 60)
    wanted = {
        metric.Accuracy(): reference.accuracy_score(labels, scores.argmax(1)),
        metric.F1(average="micro"): reference.f1_score(labels, scores.argmax(1)),
        metric.MCC(average="micro"): reference.matthews_corrcoef(labels, scores.argmax(1)),
        metric.PCC(): reference.matthews_corrcoef(labels, scores.argmax(1)),
        metric.CrossEntropy(): reference.log_loss(labels, scores),
    }
    for measure, value in wanted.items():
        for part in (slice(7), slice(7, None)):
            measure.reset_local()
            measure.update(nd.array(labels[part]), nd.array(scores[part]))
        assert measure.get_global()[1] == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize("name", ["acc", "ce", "f1", "mcc", "pcc", "mse", "pearsonr"])
def test_mismatched_batch_changes_nothing(name):
    measure = metric.create(name)
    with pytest.raises(mx.MXNetError, match="labels"):
        measure.update(nd.zeros(3), nd.ones((4, 2)))
    assert math.isnan(measure.get()[1])


def test_label_out_of_range():
    with pytest.raises(mx.MXNetError, match="label"):
        metric.CrossEntropy().update(nd.array([-1]), nd.ones((1, 2)))


def test_config_makes_the_same_metric():
    original = metric.create(["acc", metric.TopKAccuracy(3), metric.Perplexity(0)])
    assert metric.create(**original.get_config()).get_config() == original.get_config()
