"""Pooling against the plain reference, on every tier."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from tests.operator.spatial.test_convolution import assert_close, both_ways
from tests.support import references
from tests.support.devices import on_device


@pytest.mark.parametrize("pool_type", ["max", "avg", "sum", "lp"])
@pytest.mark.parametrize("seed", range(18))
def test_random_settings_agree_with_the_reference(seed, pool_type, device):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    size, stride, pad = (tuple(rng.integers(low, 4, rank).tolist()) for low in (1, 1, 0))
    x = rng.standard_normal(
        (2, rng.choice([1, 3, 19]), *rng.integers(3, (70, 14, 6)[rank - 1], rank))
    )
    full, counts_pad, p = bool(rng.integers(2)), bool(rng.integers(2)), int(rng.integers(1, 4))
    layout = ("NWC", "NHWC", "NDHWC")[rank - 1] if seed % 2 else None

    def pool(data):
        convention = "full" if full else "valid"
        return nd.Pooling(
            data, size, pool_type, False, False, convention, stride, pad, p, counts_pad, layout
        )

    def reference(data):
        return references.pooling(data, pool_type, size, stride, pad, pad, full, counts_pad, p)

    results = both_ways(pool, np.moveaxis(x, 1, -1) if layout else x, dtype="float64")
    y, head, dx = (np.moveaxis(each, -1, 1) if layout else each for each in results)
    assert_close(y, reference(x))
    step = rng.standard_normal(x.shape) * 1e-8
    slope = np.sum(head * (reference(x + step) - reference(x - step))) / 2
    assert np.sum(dx * step) == pytest.approx(slope, rel=1e-3, abs=1e-13)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    "options", [{"kernel": (3, 2), "stride": (1, 2), "pad": 1}, {"global_pool": True}]
)
def test_tiers_choose_the_same_among_ties_nans_and_infinities(layout, options):
    x = np.random.default_rng(0).choice(
        [0, 1, -np.inf, np.nan], (3, 37, 41, 43), p=[0.2, 0.1, 0.65, 0.05]
    )
    results = []
    for tier in ("portable", "tuned"):
        with on_device(tier):
            results.append(both_ways(lambda data: nd.Pooling(data, layout=layout, **options), x))
    (y, head, dx), (tuned_y, _, tuned_dx) = results
    np.testing.assert_array_equal(tuned_y, y)
    assert_close(tuned_dx, dx)
    assert dx.sum(dtype=float) == pytest.approx(head.sum(), abs=1e-2)  # none is lost to the padding


@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("float32", 1e30), ("float64", 1e300), ("float64", 1e-300)]
)
def test_lp_pooling_stays_in_range(p, dtype, scale, device):
    def pool(data):
        return nd.Pooling(data, kernel=2, stride=2, pool_type="lp", p_value=p)

    y, head, dx = both_ways(pool, np.array([[[3, 4, 0, 0]]]) * scale, dtype=dtype)
    norm = (3**p + 4**p) ** (1 / p)
    assert_close(y / scale, np.array([[[norm, 0]]]))
    assert_close(dx, head[..., :1] * (np.array([3, 4, 0, 0]) / norm) ** (p - 1))


@pytest.mark.parametrize("layout", ["NCDHW", "NDHWC"])
@pytest.mark.parametrize(
    ("padding", "ceil_mode", "before", "after"),
    [
        ("VALID", False, (0, 0, 0), (0, 0, 0)),
        ("VALID", True, (0, 0, 0), (0, 0, 0)),
        ("SAME", False, (0, 1, 1), (1, 1, 2)),
        ((1, 0, 2), False, (1, 0, 2), (1, 0, 2)),
        ((1, 0, 2, 0, 2, 1), True, (1, 0, 2), (0, 2, 1)),
    ],
)
def test_tensorflow_spellings(layout, padding, ceil_mode, before, after, device):
    x = np.random.default_rng(0).standard_normal((2, 3, 4, 5, 7))
    size, stride, last = (2, 3, 4), (1, 2, 3), layout == "NDHWC"
    data = nd.array(np.moveaxis(x, 1, -1) if last else x)
    arguments = data, (1, *size, 1) if last else (1, 1, *size), stride, padding, layout, ceil_mode
    for y, pool_type, counts_pad in (
        (nd.max_pool3d(*arguments), "max", False),
        (nd.avg_pool3d(*arguments), "avg", False),
        (nd.avg_pool3d(*arguments, count_include_pad=True), "avg", True),
    ):
        wanted = references.pooling(
            x, pool_type, size, stride, before, after, ceil_mode, counts_pad
        )
        assert_close(y.asnumpy(), np.moveaxis(wanted, 1, -1) if last else wanted)


@pytest.mark.parametrize("pool_type", ["max", "avg", "lp"])
@pytest.mark.parametrize("shape", [(0, 2, 4, 4), (2, 0, 4, 4)])
def test_empty_data(shape, pool_type, device):
    y, _, dx = both_ways(lambda x: nd.Pooling(x, 2, pool_type, p_value=2), np.ones(shape))
    assert (y.shape, dx.shape) == ((*shape[:2], 3, 3), shape)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (nd.Pooling, {"kernel": 2, "stride": 0}, "stride must be at least 1"),
        (nd.Pooling, {"kernel": (2, 2, 7), "pad": 1}, r"larger than the padded input \(6, 6, 6\)"),
        (nd.Pooling, {}, "kernel needs 3 numbers"),
        (nd.Pooling, {"kernel": 2, "pool_type": "lp"}, "p_value"),
        (nd.Pooling, {"kernel": 2, "pad": 1, "pooling_convention": "same"}, "its own padding"),
        (nd.max_pool3d, {"pool_size": (1, 2, 2, 2, 1)}, "1 on the batch and channel axes"),
        (nd.max_pool3d, {"pool_size": 2, "padding": "FULL"}, "padding"),
        (nd.avg_pool3d, {"pool_size": 2, "padding": (1, 1)}, "padding"),
    ],
)
def test_impossible_settings_give_the_shapes(function, options, message):
    with pytest.raises(mx.MXNetError, match=message + r".*\(1, 2, 4, 4, 4\)"):
        function(nd.ones((1, 2, 4, 4, 4)), **options)
