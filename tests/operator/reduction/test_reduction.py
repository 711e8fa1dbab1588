"""Reductions, sorting and summaries against NumPy."""

import itertools

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from tests.operator.elementwise.test_elementwise import SPARSE, array, close, gradients, noise
from tests.support.devices import on_threads


def every_axes(ndim):
    return [c for n in range(1, ndim + 1) for c in itertools.combinations(range(ndim), n)]


@pytest.mark.parametrize("shape", [(3, 5, 20011), (131, 2, 2053), (40009, 3, 3)])
def test_large_reductions_over_any_axes_whatever_the_threads(shape):
    values = noise(shape)
    x = array(values)
    for axis, name in itertools.product(every_axes(3), ("sum", "max", "argmin")):
        if name == "argmin":
            axis = axis[0]
        results = []
        for threads in (1, 3):
            with on_threads(threads):
                results.append(getattr(x, name)(axis))
        close(results[0], getattr(values.astype(float), name)(axis), 1e-7)
        close(results[1], results[0].asnumpy(), 0)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_stay_accurate(axis, device):
    for dtype, length in (("float16", 5000), ("float32", 200_000)):
        tenth = np.dtype(dtype).type(0.1)
        x = array(np.full((length, 2) if axis == 0 else (2, length), tenth))
        tolerance = np.finfo(dtype).eps
        close(x.sum(axis), [float(tenth) * length] * 2, tolerance)
        close(x.mean(axis), [tenth] * 2, 0)
        close(nd.cumsum(x, axis).max(), [float(tenth) * length], tolerance)


def test_float16_mean_of_more_entries_than_float16_counts(device):
    y, gradient = gradients(nd.mean, nd.ones(2**17, dtype="float16"))
    close(y, [1])
    assert (gradient.asnumpy() == 2.0**-17).all()


def test_variance_is_accurate_beside_a_large_mean(device):
    close(nd.moments(array([2**23, 2**23 + 1], "float32"))[1], [0.25])


def test_integers_and_bools(device):
    close(array([250, 251, 255], "uint8").mean(), [252])
    close(array([-3, -4], "int32").mean(), [-3])
    mask = array([True, True, False, True])
    assert (mask.sum().dtype, int(mask.sum()), float(mask.mean())) == (np.int64, 3, 0.75)


def test_empty_arrays(device):
    x = nd.zeros((0, 3))
    close(x.sum(0), [0, 0, 0])
    close(x.prod(), [1])
    close(x.mean(0), [np.nan] * 3)
    for y in (x.max(1), x.argmax(1), x.pick(nd.zeros(0))):
        assert y.shape == (0,)
    assert (x.sort(0).shape, x.topk(k=2).shape) == ((0, 3), (0, 2))
    for function in (nd.sum, nd.mean, nd.prod, nd.sort):
        assert gradients(function, x)[1].shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.sum(2), "out of range"),
        (lambda x: x.sum((0, -2)), "twice"),
        (lambda x: x[:0].max(0), "size 0"),
        (lambda x: x[:0].argmin(), "size 0"),
        (lambda x: (x * 100).astype("int8").sum(), "does not fit in int8"),
        (lambda x: x.topk(k=4), "only 3 entries"),
        (lambda x: x.topk(ret_typ="all"), "ret_typ"),
        (lambda x: nd.ones(200).argsort(dtype="int8"), "cannot hold indices"),
        (lambda x: x.pick(nd.ones(3)), "index must have the shape"),
        (lambda x: x.pick(nd.ones(2), mode="raise"), "mode"),
        (lambda x: nd.histogram(x, 0), "at least 1"),
        (lambda x: nd.histogram(x, 2, (1, 0)), "rising"),
        (lambda x: nd.histogram(x, nd.array([1, 0])), "must rise"),
        (lambda x: nd.multi_sum_sq(x, num_arrays=2), "num_arrays is 2"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(nd.ones((2, 3)))


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_extremes_with_ties_nan_and_infinity(name, device):
    rng = np.random.default_rng(0)
    values = rng.choice([-np.inf, -1, 0, 2, np.inf, np.nan], (5, 4, 173, 3), p=[0.19] * 5 + [0.05])
    for axis in range(4):
        close(getattr(array(values, "float32"), name)(axis), getattr(values, name)(axis), 0)


def test_ties_share_the_gradient(device):
    _, gradient = gradients(lambda x: x.max(1), array([[7, 7, 1, 7], [0, np.nan, 2, 1]], "f"))
    close(gradient, [[1 / 3, 1 / 3, 0, 1 / 3], [0, 1, 0, 0]])


def test_second_derivative_of_a_product_at_zeros(device):
    x = array([0.0, 0.0, 3.0])
    x.attach_grad()
    with autograd.record():
        slopes = autograd.grad(x.prod(), [x], create_graph=True)[0]
    slopes.backward(array([1.0, 10.0, 100.0]))
    close(slopes, [0, 0, 0])
    close(x.grad, [30, 3, 0])


def test_an_index_widens_where_the_dtype_cannot_hold_it(device):
    values = np.zeros(4100)
    values[4099] = 1
    for dtype, wider in (("float16", np.float32), ("uint8", np.int32), ("float32", np.float32)):
        index = array(values, dtype).argmax(0)
        assert (index.dtype, int(index)) == (wider, 4099)


@pytest.mark.parametrize("is_ascend", [True, False])
@pytest.mark.parametrize("shape", [(50,), (6, 50)])
def test_ranking_is_stable_and_puts_nan_above_all(shape, is_ascend, device):
    rng = np.random.default_rng(0)
    for spread in (3, 40, 10_000):
        values = (rng.integers(0, spread, shape) * rng.choice([-1.0, 1.0], shape)).astype("f")
        values[rng.random(shape) < 0.04] = np.nan
        keys = np.nan_to_num(values, nan=1e9)
        order = np.argsort(keys if is_ascend else -keys, kind="stable")
        close(array(values).argsort(is_ascend=is_ascend), order)
        close(array(values).sort(is_ascend=is_ascend), np.take_along_axis(values, order, -1))
        for k in (1, 3, 20):
            close(array(values.T).topk(0, k, is_ascend=is_ascend), order[..., :k].T)


def test_pick_takes_any_float_as_an_index(device):
    x = array(np.tile([1.0, 2.0, 3.0], (4, 1)))
    close(x.pick(array([np.inf, -1e30, 1.9, np.nan], "float32")), [3, 1, 2, 1])


@pytest.mark.parametrize("stype", SPARSE)
@pytest.mark.parametrize("name", ["sum", "mean", "nansum", "max", "min"])
def test_sparse_reductions(name, stype, device):
    full = np.float32([[-1, -2], [-3, -4]])
    for values in (noise((7, 5), density=0.5), np.zeros((3, 2)), full, -full):
        for axis in (None, 0, 1):
            got = getattr(array(values, stype=stype), name)(axis, keepdims=True)
            close(got, getattr(np, name)(values, axis, keepdims=True))


@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_extremes_of_sparse_integers(dtype, device):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = array([[least + 1, -1], [0, 0], [most, -2]], dtype, "csr")
    assert x.max(1).asnumpy().tolist() == [-1, 0, most]
    assert x.min(1).asnumpy().tolist() == [least + 1, 0, -2]


def test_the_mean_of_a_huge_sparse_array_counts_every_position():
    x = nd.sparse.row_sparse_array(([[4e10, 2e10]], [7]), shape=(10**10, 2))
    close(x.mean(), [3])
    close(x.mean(0), [4, 2])


def test_histogram(device):
    values = noise((40, 5))
    for bins, span in ((7, None), (4, (-1, 1)), (np.float32([-5, 0, 0.5, 1]), None)):
        counts, edges = nd.histogram(array(values), array(bins) if np.ndim(bins) else bins, span)
        wanted = np.histogram(values, bins, span)
        assert counts.dtype == np.int64
        close(counts, wanted[0])
        close(edges, wanted[1])


def test_all_finite_adds_up_over_calls(device):
    good, bad = nd.ones((2, 2), dtype="float16"), array([[0, np.inf]], stype="csr")
    close(nd.multi_all_finite(good, bad), [0])
    verdict = nd.all_finite(bad)
    close(nd.all_finite(good, init_output=False, out=verdict), [0])
    close(nd.all_finite(good, out=verdict), [1])


def test_sums_of_squares_of_mixed_arrays(device):
    arrays = array([300, 400], "float16"), array([[0, 0], [1, 2]], "float32", "row_sparse")
    close(nd.multi_sum_sq(*arrays, nd.zeros(0)), [250_000, 5, 0])


@pytest.mark.parametrize("function", [nd.max, nd.min])
def test_sparse_extremes_keep_nan(device, function):
    x = nd.array([[np.nan, 1, -1], [1, np.nan, -1], [0, 0, 0]]).tostype("csr")
    np.testing.assert_array_equal(function(x, axis=1).asnumpy(), [np.nan, np.nan, 0])


@pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])
def test_the_mean_of_int64_is_exact_where_the_sum_would_overflow(device, stype):
    rows = [[2**63 - 1, 2**63 - 2, 2**62], [-(2**63)] * 3, [-(2**62), -(2**63), 1], [-4, 0, 0]]
    means = nd.array(rows, dtype="int64").tostype(stype).mean(axis=1)
    expected = [abs(sum(row)) // 3 * (1 if sum(row) > 0 else -1) for row in rows]
    assert means.asnumpy().tolist() == expected


def test_a_product_that_wraps_round_to_zero_is_refused(device):
    with pytest.raises(mx.MXNetError, match="does not fit in uint8"):
        nd.full(16, 16, dtype="uint8").prod()
    assert nd.array([*[255] * 200, 0], dtype="uint8").prod().asscalar() == 0


@pytest.mark.parametrize("ends", [3, (0, 1, 2), (1, 0)])
def test_a_histogram_needs_two_rising_ends(ends):
    with pytest.raises(mx.MXNetError, match="range must be two numbers"):
        nd.histogram(nd.ones(2), 2, ends)
