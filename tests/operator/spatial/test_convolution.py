"""Convolution and deconvolution against plain references, on every tier."""

import tracemalloc

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator.spatial import correlation
from ndgrad.operator.tiers import tally
from tests.support import references
from tests.support.devices import on_device, on_threads


def both_ways(function, *values, dtype="float32"):
    """The result, a random head gradient, and each input's gradient."""
    inputs = [nd.array(value, dtype=dtype) for value in values]
    for x in inputs:
        x.attach_grad()
    with autograd.record():
        y = function(*inputs)
    head = np.random.default_rng(1).standard_normal(y.shape)
    y.backward(nd.array(head, dtype=dtype))
    return y.asnumpy(), head, *(x.grad.asnumpy() for x in inputs)


def assert_close(got, wanted):
    assert got.shape == wanted.shape
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5 * abs(wanted).max(initial=1))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", range(18))
def test_random_settings_agree_with_the_reference(seed, transposed, device):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    kernel, stride, dilate = (tuple(rng.integers(1, top, rank).tolist()) for top in (4, 4, 3))
    pad, adj = (tuple(rng.integers(0, top, rank).tolist()) for top in (3, stride))
    groups, channels, filters = rng.integers(1, (4, 4, 11)).tolist()
    x = rng.standard_normal((2, channels * groups, *rng.integers(5, (40, 12, 7)[rank - 1], rank)))
    shape = (channels * groups, filters) if transposed else (filters * groups, channels)
    weight, bias = rng.standard_normal((*shape, *kernel)), rng.standard_normal(filters * groups)
    options = {"stride": stride, "dilate": dilate, "pad": pad} | (
        {"adj": adj} if transposed else {}
    )
    layout = ("NWC", "NHWC", "NDHWC")[rank - 1] if seed % 2 else None
    function = nd.Deconvolution if transposed else nd.Convolution
    reference = references.deconvolution if transposed else references.convolution

    def convolve(*inputs):
        sizes = {"kernel": kernel, "num_filter": filters * groups, "num_group": groups}
        return function(*inputs, no_bias=False, layout=layout, **sizes, **options)

    given = (np.moveaxis(each, 1, -1) if layout else each for each in (x, weight))
    *results, db = both_ways(convolve, *given, bias)
    y, head, dx, dw = (np.moveaxis(each, -1, 1) if layout else each for each in results)
    assert_close(y, reference(x, weight, bias, groups=groups, **options))
    assert_close(db, head.sum(axis=(0, *range(2, head.ndim))))
    # The result is linear in each input, so a step in any direction gives its slope exactly.
    u, v = rng.standard_normal(x.shape), rng.standard_normal(weight.shape)
    for gradient, step, moved in ((dx, u, (u, weight)), (dw, v, (x, v))):
        slope = np.sum(head * reference(*moved, groups=groups, **options))
        assert np.sum(gradient * step) == pytest.approx(slope, rel=1e-4, abs=1e-2)


@pytest.mark.parametrize(
    ("shape", "filters", "groups", "kernel", "stride", "pad"),
    [
        ((3, 70, 23, 19), 37, 1, (3, 3), 1, 1),  # several blocks of channels, and ragged tiles
        ((11, 9, 7, 7), 50, 1, (3, 3), 1, 1),  # several images to a box, and a last part box
        ((1, 3, 21, 601), 9, 1, (7, 7), 2, 3),  # rows that are cut up
        ((2, 2, 2500), 5, 1, (5,), 3, 0),
        ((5, 12, 33, 35), 12, 12, (3, 3), 2, 1),  # depthwise
        ((5, 12, 15, 15), 24, 12, (5, 5), 1, 2),
        ((3, 33, 70, 45), 33, 33, (3, 3), 1, 1),  # depthwise, in several boxes
        ((2, 530, 9, 9), 17, 1, (1, 1), 2, 0),
        ((2, 6, 7, 9, 20), 18, 2, (3, 2, 3), (2, 1, 1), 1),
    ],
)
def test_tuned_agrees_with_portable_on_any_number_of_threads(
    shape, filters, groups, kernel, stride, pad
):
    rng = np.random.default_rng(0)
    values = [
        rng.standard_normal(each)
        for each in (shape, (filters, shape[1] // groups, *kernel), filters)
    ]

    def run(tier, threads):
        with on_threads(threads), on_device(tier):
            return both_ways(
                lambda *xs: nd.Convolution(*xs, kernel, stride, 1, pad, filters, groups),
                *values,
            )

    calls = tally.tuned_calls
    for wanted, alone, shared in zip(
        run("portable", 1), run("tuned", 1), run("tuned", 3), strict=True
    ):
        assert_close(alone, wanted)
        np.testing.assert_array_equal(shared, alone)
    assert tally.tuned_calls - calls >= 2 * 4  # the result and three gradients, twice


@pytest.mark.parametrize("groups", [1, 8])
def test_a_nan_reaches_only_the_windows_that_hold_it(groups, device):
    x = np.ones((3, 8, 6, 6))
    x[1, 0, 0, 5] = np.nan
    weight = np.ones((8, 8 // groups, 3, 3))
    options = {"kernel": 3, "pad": 1, "num_filter": 8, "num_group": groups, "no_bias": True}
    y, _, dx, dw = both_ways(lambda *xs: nd.Convolution(*xs, **options), x, weight)
    wanted = references.convolution(x, weight, pad=1, groups=groups)
    np.testing.assert_array_equal(y, wanted)
    assert np.isfinite(dx).all()
    assert np.isnan(dw).sum() == 4 * 8 // groups


def test_a_small_workspace_changes_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((3, 2, 9, 5)), rng.standard_normal((4, 2, 3, 2))

    def run():
        options = {"kernel": (3, 2), "stride": (2, 1), "pad": 2, "num_filter": 4, "no_bias": True}
        return both_ways(lambda *xs: nd.Convolution(*xs, **options), *values)

    wanted = run()
    monkeypatch.setattr(correlation, "_HOST_WORKSPACE", 1)
    for got, whole in zip(run(), wanted, strict=True):
        assert_close(got, whole)


def test_the_portable_workspace_is_bounded():
    x, weight = nd.ones((2, 4, 256, 256)), nd.ones((1, 4, 9, 9))  # unfolded, it is 160 MB
    with on_device("portable"):
        tracemalloc.start()
        nd.Convolution(x, weight, kernel=9, num_filter=1, no_bias=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 16 << 20


def test_gradient_penalty_on_a_convolutional_critic(device):
    rng = np.random.default_rng(0)
    images = rng.standard_normal((2, 2, 8, 8))
    start = [rng.standard_normal(shape) / 2 for shape in ((4, 2, 3, 3), (4,), (2, 2, 2, 2))]

    def penalty(values):
        x, *weights = (nd.array(value, dtype="float64") for value in (images, *values))
        for each in (x, *weights):
            each.attach_grad()
        with autograd.record():
            h = nd.tanh(nd.Convolution(x, *weights[:2], kernel=3, pad=1, num_filter=4))
            h = nd.Pooling(h, kernel=3, stride=2)
            h = nd.Convolution(h, weights[2], kernel=2, num_filter=2, num_group=2, no_bias=True)
            score = nd.Pooling(nd.tanh(h), pool_type="avg", global_pool=True)
            (slope,) = autograd.grad(score, [x], create_graph=True)
            loss = nd.square(nd.norm(slope, axis=(1, 2, 3)) - 1)
        loss.backward()
        return loss.asnumpy().sum(), [each.grad.asnumpy() for each in weights]

    for position, gradient in enumerate(penalty(start)[1]):
        step = rng.standard_normal(gradient.shape) * 1e-6
        ahead, behind = (
            penalty(
                [value + sign * step if i == position else value for i, value in enumerate(start)]
            )[0]
            for sign in (1, -1)
        )
        assert np.sum(gradient * step) == pytest.approx((ahead - behind) / 2, rel=1e-5)


@pytest.mark.parametrize("function", [nd.Convolution, nd.Deconvolution])
def test_an_empty_batch_has_zero_weight_gradient(function, device):
    def convolve(*inputs):
        return function(*inputs, kernel=3, pad=1, num_filter=2, no_bias=False)

    y, _, dx, dw, db = both_ways(convolve, np.ones((0, 2, 4)), np.ones((2, 2, 3)), np.ones(2))
    assert y.shape == dx.shape == (0, 2, 4)
    assert not dw.any()
    assert not db.any()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (nd.Convolution, {"stride": (0, 1)}, "stride must be at least 1"),
        (nd.Convolution, {"dilate": 3}, r"larger than the padded input \(5, 5\)"),
        (nd.Convolution, {"num_group": 3}, "3 groups must divide both 4 channels and 4 filters"),
        (nd.Convolution, {"kernel": (3,)}, "kernel needs 2 numbers"),
        (nd.Convolution, {"num_filter": 2}, r"weight must have shape \(2, 4, 3, 3\)"),
        (nd.Convolution, {"no_bias": False}, "no bias is given"),
        (nd.Convolution, {"layout": "NCW"}, "layout"),
        (nd.Deconvolution, {"adj": 1}, "adj"),
        (nd.Deconvolution, {"pad": 4}, r"spatial shape \(-1, -1\)"),
        (nd.Deconvolution, {"target_shape": (8, 7)}, "target_shape"),
    ],
)
def test_impossible_settings_give_the_shapes(function, options, message):
    options = {"kernel": (3, 3), "num_filter": 4, "no_bias": True} | options
    with pytest.raises(mx.MXNetError, match=message + r".*\(1, 4, 5, 5\).*\(4, 4, 3, 3\)"):
        function(nd.ones((1, 4, 5, 5)), nd.ones((4, 4, 3, 3)), **options)


def test_tuning_hints_change_nothing():
    x, weight = nd.arange(50).reshape(1, 2, 5, 5), nd.arange(54).reshape(3, 2, 3, 3)
    options = {"kernel": (3, 3), "num_filter": 3, "no_bias": True}
    hinted = nd.Convolution(x, weight, workspace=1, cudnn_tune="fastest", cudnn_off=True, **options)
    np.testing.assert_array_equal(hinted.asnumpy(), nd.Convolution(x, weight, **options).asnumpy())
