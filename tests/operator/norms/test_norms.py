"""The norm family against references, at awkward sizes and extreme magnitudes."""

import tracemalloc

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from tests.support import references
from tests.support.devices import on_device, on_threads

LAYOUTS = [
    ((70001,), (0,)),
    ((3, 33001), (1,)),
    ((33001, 3), (0,)),
    ((1031, 67), (1,)),
    ((5, 7, 2053), (1,)),
    ((5, 7, 19), (0, 2)),
    ((1, 1, 1), (1, 2)),
]
MAGNITUDES = [("float16", 300.0), ("float32", 1e30), ("float32", 1e-30)]
MAGNITUDES += [("float64", 1e300), ("float64", 1e-300)]
TOLERANCES = {"float16": 2e-3, "float32": 2e-6, "float64": 1e-12}


def drawn(shape, dtype, magnitude=1.0, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * magnitude).astype(dtype)


def both_ways(function, values, head=None, stype="default"):
    x = nd.array(values, dtype=values.dtype).tostype(stype)
    x.attach_grad(stype="default")
    with autograd.record():
        y = function(x)
    y.backward(None if head is None else nd.array(head, dtype=head.dtype))
    return y.asnumpy().astype(np.float64), x.grad.asnumpy().astype(np.float64)


def assert_close(got, wanted, dtype):
    tolerance = TOLERANCES[dtype]
    np.testing.assert_allclose(got, wanted, tolerance, tolerance * abs(wanted).max())


@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_norms_and_directions(device, shape, axes, dtype):
    values, head = drawn(shape, dtype), drawn(shape, dtype, seed=1)
    wide = values.astype(np.float64)
    length = np.sqrt((wide**2).sum(axes, keepdims=True))
    unit = references.l2_normalize(values, axes, 1e-12, clamp=True)
    wanted = {2: (length, unit), 1: (abs(wide).sum(axes, keepdims=True), np.sign(wide))}
    for ord, pair in wanted.items():
        got = both_ways(lambda x, ord=ord: x.norm(ord, axes, keepdims=True), values)
        assert_close(got[0], pair[0], dtype)
        assert_close(got[1], pair[1], dtype)
    y, dx = both_ways(lambda x: nd.l2_normalize(x, axes), values, head)
    assert_close(y, unit, dtype)
    along = unit * (head * unit).sum(axes, keepdims=True)
    assert_close(dx * length + along, head, dtype)


@pytest.mark.parametrize(("mode", "axes"), [("instance", (1, 2)), ("channel", 1), ("spatial", 2)])
def test_modes_add_eps_where_l2_normalize_clamps(device, mode, axes):
    values = drawn((3, 5, 131), "float32", 0.1)
    for got, clamp in (
        (nd.L2Normalization(nd.array(values), 1.3, mode), False),
        (nd.l2_normalize(nd.array(values), axes, 1.3), True),
    ):
        assert_close(got.asnumpy(), references.l2_normalize(values, axes, 1.3, clamp), "float32")


@pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])
@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize(("dtype", "magnitude"), MAGNITUDES)
def test_squares_out_of_range_do_no_harm(device, dtype, magnitude, axis, stype):
    values = drawn((9, 37), dtype, magnitude)
    plain = values.astype(np.float64) / magnitude
    unit = references.l2_normalize(plain, axis, 0)
    length, slope = both_ways(lambda x: x.norm(axis=axis), values, stype=stype)
    assert_close(length / magnitude, np.linalg.norm(plain, axis=axis), dtype)
    assert_close(slope, unit, dtype)
    if stype == "default" or magnitude > 1:
        x = nd.array(values, dtype=dtype).tostype(stype)
        assert_close(nd.l2_normalize(x, axis, 1e-12 * (magnitude > 1)).asnumpy(), unit, dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis", "nsize", "beta"),
    [((2, 7, 2053), 1, 5, 0.75), ((301, 67), -1, 3, 0.6), ((3, 2, 5), 1, 9, 1), ((4, 3), 0, 1, 2)],
)
def test_lrn(device, shape, axis, nsize, beta, dtype):
    params = {"nsize": nsize, "alpha": 0.7, "beta": beta, "knorm": 1.5, "axis": axis}
    values, head = drawn(shape, dtype), drawn(shape, dtype, seed=1)
    y, dx = both_ways(lambda x: nd.LRN(x, **params), values, head)
    assert_close(y, references.lrn(values, **params), dtype)
    step = drawn(shape, "float64", 1e-6, seed=2)
    change = references.lrn(values + step, **params) - references.lrn(values - step, **params)
    assert (dx * step).sum() == pytest.approx((change * head).sum() / 2, rel=1e-4)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("dtype", "magnitude"), MAGNITUDES)
def test_lrn_that_ignores_scale(device, dtype, magnitude, axis):
    params = {"nsize": 3, "alpha": 1, "beta": 0.5, "knorm": 0, "axis": axis}
    values, head = drawn((9, 37), dtype, magnitude), drawn((9, 37), dtype, seed=1)
    plain = values.astype(np.float64) / magnitude
    y, dx = both_ways(lambda x: nd.LRN(x, **params), values, head)
    assert_close(y, references.lrn(plain, **params), dtype)
    wanted = both_ways(lambda x: nd.LRN(x, **params), plain, head.astype(np.float64))[1]
    assert_close(dx * magnitude, wanted, dtype)


@pytest.mark.parametrize(
    "function",
    [nd.norm, lambda x: x.norm(1, 1), nd.L2Normalization, lambda x: nd.LRN(x, nsize=5)],
)
def test_tuned_kernels_need_no_full_size_temporary(function):
    with on_device("tuned"):
        x = nd.ones((64, 16, 1024))
        x.attach_grad()
        head = nd.ones_like(function(x))

        def step():
            with autograd.record():
                y = function(x)
            y.backward(head)

        step()
        tracemalloc.start()
        step()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 4 * (head.size + x.size * 0.75)


def test_impossible_settings_are_refused():
    x = nd.ones((2, 3))
    for call in (
        lambda: nd.LRN(x, nsize=2),
        lambda: nd.LRN(x),
        lambda: nd.L2Normalization(x, mode="spatial"),
        lambda: nd.l2_normalize(x, (1, -1)),
        lambda: nd.l2_normalize(x, eps=-1),
    ):
        with pytest.raises(mx.MXNetError, match=r"\(2, 3\)"):
            call()


@pytest.mark.parametrize("shape", [(1, 64, 37, 41), (2, 3000, 19), (1, 9, 5003)])
def test_channel_mode_shares_out_a_small_batch_without_changing_the_result(shape):
    values, head = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    results = []
    for count in 1, 2, 7:
        with on_threads(count), on_device("tuned"):
            x = nd.array(values)
            x.attach_grad()
            with autograd.record():
                y = nd.L2Normalization(x, mode="channel")
            y.backward(nd.array(head))
            results.append([y.asnumpy(), x.grad.asnumpy()])
    np.testing.assert_equal(results[1:], [results[0]] * 2)
    expected = values / np.linalg.norm(values.astype(float), axis=1, keepdims=True)
    np.testing.assert_allclose(results[0][0], expected, atol=1e-6)
