"""The tuned matrix product and transpose, against NumPy."""

import itertools

import numpy as np
import pytest

from ndgrad.core import threads
from ndgrad.operator.kernels.matmul import Factors, multiply
from ndgrad.operator.tiers import DECLINED

products = pytest.importorskip("ndgrad.operator.cpu.kernels.matmul")
pytestmark = pytest.mark.skipif(products.LANES < 8, reason="narrow vectors leave products to BLAS")


def factor(rng, stack, height, width, turned):
    if turned:
        return factor(rng, stack, width, height, False).swapaxes(-1, -2)
    return rng.standard_normal((*stack, height, width), np.float32)


def tuned(a, b, out=None, bias=None):
    return products.product(np, Factors(a, b, out), bias)


@pytest.mark.parametrize("turn_a, turn_b", list(itertools.product((False, True), repeat=2)))
def test_sizes_across_tiles_panels_and_layers(turn_a, turn_b):
    rng = np.random.default_rng(0)
    sizes = (4, 9, 16, 17, 43), (1, 15, 33, 321, 650), (4, 16, 23, 48, 49, 88, 401)
    for i, (m, depth, n) in enumerate(itertools.product(*sizes)):
        stack = ((), (), (2, 3))[i % 3]
        a, b = factor(rng, stack, m, depth, turn_a), factor(rng, stack, depth, n, turn_b)
        bias = rng.standard_normal(n, np.float32) if i % 2 else None
        expected = a.astype(float) @ b + (0 if bias is None else bias)
        guarded = np.full(expected.size + 128, np.nan, np.float32)
        out = guarded[64:-64].reshape(expected.shape)
        assert tuned(a, b, out, bias) is out
        np.testing.assert_allclose(out, expected, atol=2e-4)
        assert np.isnan(guarded).sum() == 128


@pytest.mark.parametrize("turned", [False, True])
def test_threads_do_not_change_the_result(turned, monkeypatch):
    rng = np.random.default_rng(1)
    a, b = factor(rng, (), 203, 700, turned), factor(rng, (), 700, 417, turned)
    results = []
    for count in (1, 2, 7):
        monkeypatch.setattr(threads.pool, "size", count)
        results.append(tuned(a, b).tobytes())
    assert len(set(results)) == 1


def test_a_nan_stays_in_its_row_and_an_infinity_in_its_column():
    a, b = np.ones((13, 21), np.float32), np.ones((21, 19), np.float32)
    a[12, 0], b[20, 18] = np.nan, np.inf
    expected = np.full((13, 19), 21.0)
    expected[:, 18], expected[12] = np.inf, np.nan
    np.testing.assert_array_equal(tuned(a, b), expected)


def test_views_and_an_output_that_is_an_input():
    rng = np.random.default_rng(2)
    a, b = factor(rng, (), 400, 400, False), factor(rng, (), 800, 400, False)[::2]
    expected = a.astype(float) @ b
    np.testing.assert_allclose(tuned(a, b, np.empty_like(a).T), expected, atol=2e-4)
    assert tuned(a, b, a) is a
    np.testing.assert_allclose(a, expected, atol=2e-4)


@pytest.mark.parametrize(
    "left, right, dtype",
    [
        ((1, 2000), (2000, 2000), "float32"),
        ((2000,), (2, 2000, 600), "float32"),
        ((3, 1, 99, 99), (3, 2, 99, 99), "float32"),
        ((130, 130), (130, 130), "float64"),
        ((130, 130), (130, 130), "float16"),
        ((130, 130), (130, 130), "int32"),
    ],
)
def test_other_products_are_declined_and_still_right(left, right, dtype):
    a, b = np.ones(left, dtype), np.ones(right, dtype)
    assert tuned(a, b) is DECLINED
    np.testing.assert_array_equal(multiply(np, a, b), a @ b, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 65, 17), (2, 63, 129), (1, 700, 401)])
def test_transposes_across_tiles_and_blocks(shape, dtype):
    rearranging = pytest.importorskip("ndgrad.operator.cpu.shape.rearranging")
    x = np.random.default_rng(3).random(shape, dtype)
    np.testing.assert_array_equal(rearranging.permuted(np, x, (0, 2, 1)), x.swapaxes(1, 2))
