"""Densities against SciPy's, and the Zipfian samplers against their distribution."""

import numpy as np
import pytest
from scipy import stats

import ndgrad as mx
from ndgrad import autograd, nd
from tests.operator.detection.test_detection import exact

A, B = np.array([[1.0], [2.5]]), np.array([[0.75], [0.25]])
CASES = {
    "uniform": ((B, A), stats.uniform(B, A - B).logpdf),
    "normal": ((A, B), stats.norm(A, B).logpdf),
    "exponential": ((A,), stats.expon(scale=1 / A).logpdf),
    "gamma": ((A, B), stats.gamma(A, scale=1 / B).logpdf),
    "poisson": ((A,), stats.poisson(A).logpmf),
    "negative_binomial": ((A, B), stats.nbinom(A, B).logpmf),
    "generalized_negative_binomial": ((A, B), stats.nbinom(1 / B, 1 / (1 + A * B)).logpmf),
}


@pytest.mark.parametrize("name", CASES)
def test_inside_at_the_edge_and_outside(name, device):
    (parameters, reference), x = CASES[name], np.array([[-1.0, 0, 1, 2, 40]] * 2)
    inputs = [exact(x), *(exact(each[:, 0]) for each in parameters)]
    density = getattr(nd, f"random_pdf_{name}")
    np.testing.assert_allclose(density(*inputs, is_log=True).asnumpy(), reference(x), atol=1e-12)
    inputs[-1].attach_grad()
    with autograd.record():
        y = density(*inputs)
    y.backward()
    np.testing.assert_allclose(y.asnumpy(), np.exp(reference(x)))
    assert np.isfinite(inputs[-1].grad.asnumpy()).all()


def test_dirichlet(device):
    alpha, x = np.array([0.5, 2, 3]), np.random.default_rng(0).dirichlet([1] * 3, 4)
    found = nd.random_pdf_dirichlet(exact(x), exact(alpha)).asnumpy()
    np.testing.assert_allclose(found, stats.dirichlet(alpha).pdf(x.T))


def test_zipfian_draws_come_as_often_as_expected(device):
    mx.random.seed(0)
    drawn, of_all, of_drawn = (x.asnumpy() for x in nd.contrib.rand_zipfian(nd.arange(7), 9000, 7))
    np.testing.assert_allclose(of_all, np.diff(np.log(np.arange(1, 9))) / np.log(8) * 9000)
    np.testing.assert_array_equal(of_drawn, of_all[drawn])
    assert stats.chisquare(np.bincount(drawn), of_all).pvalue > 1e-3


def test_unique_zipfian_draws_count_their_tries(device):
    mx.random.seed(0)
    drawn, tries = (x.asnumpy() for x in nd._internal._sample_unique_zipfian(2, (300, 2)))
    assert (np.sort(drawn) == [0, 1]).all()
    p = np.log(2) / np.log(3)
    assert tries.min() == 2
    assert tries.mean() == pytest.approx(1 / p + 1 / (1 - p) - 1, abs=0.4)
