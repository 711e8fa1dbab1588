"""Pooling, normalization layers and softmax at their edges."""

import numpy as np

import ndgrad as mx
from tests.hard_cases.helpers import attempt, close, gradient, noise, refused, standardized


def test_max_pool_ignores_padding():
    """Padding never wins over negative inputs."""
    x = mx.nd.array([[[[-4, -3], [-2, -5]]]])
    close(mx.nd.Pooling(x, kernel=(2, 2), stride=(2, 2), pad=(1, 1), pool_type="max"), x.asnumpy())


def test_max_pool_window_of_padding_only():
    """Padding as wide as the kernel is refused, or at least leaks no huge negative filler."""
    x = mx.nd.array([[[[1, 2], [3, 4]]]], dtype="float64")
    close(mx.nd.Pooling(x, kernel=(2, 2), pool_type="max"), 4)
    worked, y = attempt(lambda: mx.nd.Pooling(x, kernel=(2, 2), pad=(2, 2), pool_type="max"))
    if worked:
        assert np.isin(y.asnumpy(), [1, 2, 3, 4, 0, -np.inf]).all(), (
            f"wrong value: {y.asnumpy().min()}"
        )


def test_avg_pool_full_has_no_nan():
    """Rounding the output size up does not produce a 0/0 window."""
    x = mx.nd.ones((1, 1, 6, 6), dtype="float64")
    options = {
        "kernel": (2, 2),
        "pool_type": "avg",
        "pooling_convention": "full",
        "count_include_pad": False,
    }
    close(mx.nd.Pooling(x, stride=(2, 2), **options), np.ones((1, 1, 3, 3)))
    worked, y = attempt(lambda: mx.nd.Pooling(x, stride=(3, 3), **options))
    if worked:
        assert np.isfinite(y.asnumpy()).all(), "wrong value: NaN from finite input"
        close(y.asnumpy()[0, 0, :2, :2], np.ones((2, 2)))


def test_max_pool_keeps_nan():
    """A NaN in a window shows in the output instead of being hidden."""
    x = mx.nd.array([[[np.nan, 1, 2, np.nan, 3, 4]]])
    close(mx.nd.Pooling(x, kernel=(2,), stride=(2,), pool_type="max"), [[[np.nan, np.nan, 4]]])


def test_max_pool_ties_get_one_gradient():
    """A window of equal values passes on its gradient once, not once per value."""
    g = gradient(
        lambda x: mx.nd.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max"),
        np.ones((1, 1, 2, 4)),
    )
    close([g[..., :2].sum(), g[..., 2:].sum()], [1, 1])


def test_lp_pool_gradient_of_zero_window():
    """An all-zero window has zero gradient under L2 pooling."""

    def f(x):
        return mx.nd.Pooling(x, kernel=(2,), stride=(2,), pool_type="lp", p_value=2)

    close(gradient(f, [[[0, 0, 3, 4]]]), [[[0, 0, 0.6, 0.8]]])


def test_global_avg_pool_float16():
    """The average of many float16 values is right although their sum does not fit."""
    x = mx.nd.array(np.full((1, 1, 64, 64), 30), dtype="float16")
    close(mx.nd.Pooling(x, kernel=(1, 1), global_pool=True, pool_type="avg"), 30, rtol=1e-3)


def test_pool_zero_stride():
    """A stride of zero is an error."""
    x = mx.nd.ones((1, 1, 4, 4))
    close(mx.nd.Pooling(x, kernel=(2, 2), stride=(2, 2)), np.ones((1, 1, 2, 2)))
    refused(lambda: mx.nd.Pooling(x, kernel=(2, 2), stride=(0, 0)))


def test_layer_norm_large_mean():
    """A small spread around a large mean is not lost to cancellation."""
    x = np.array([[30000, 30001, 30002, 30005.0]])
    close(
        mx.nd.LayerNorm(mx.nd.array(x), mx.nd.ones((4,)), mx.nd.zeros((4,))),
        standardized(x, 1),
        atol=2e-3,
    )


def test_instance_norm_huge_entries():
    """Finite entries near 1e25 are standardized like any others."""
    x = noise(1, 2, 5) * 1e25
    y = mx.nd.InstanceNorm(mx.nd.array(x), mx.nd.ones((2,)), mx.nd.zeros((2,)), eps=1e-5)
    close(y, standardized(x, 2), atol=1e-5)


def test_softmax_extreme_logits():
    """Large and masked logits give exact probabilities and a finite gradient."""
    x = [[1000, 1000, -np.inf], [-1000, 0, -1000]]
    close(mx.nd.softmax(mx.nd.array(x)), [[0.5, 0.5, 0], [0, 1, 0]], atol=1e-30)
    close(
        gradient(mx.nd.softmax, x, [[1, 0, 0], [1, 0, 0]]),
        [[0.25, -0.25, 0], [0, 0, 0]],
        atol=1e-30,
    )
