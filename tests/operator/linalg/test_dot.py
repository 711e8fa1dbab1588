"""Products, dense and sparse, against NumPy and SciPy."""

import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator import explain
from ndgrad.operator.linalg import csr
from tests.support.devices import on_device, on_threads

STYPES = ("default", "csr", "row_sparse")
WIDE = 50_000_000


def array(values, stype="default"):
    return nd.array(values, dtype=values.dtype).tostype(stype)


def patchy(rng, *shape):
    """Small whole numbers, whose sums are exact, with empty rows and columns."""
    values = rng.integers(-3, 4, shape).astype(float)
    values[rng.random(shape[0]) < 0.4] = 0
    values[..., rng.random(shape[-1]) < 0.3] = 0
    return values


def skewed(rng, rows, columns, entries, dtype="float32"):
    coordinates = [(size * rng.random(entries) ** 3).astype(int) for size in (rows, columns)]
    values = rng.standard_normal(entries).astype(dtype)
    return scipy.sparse.csr_matrix((values, coordinates), shape=(rows, columns))


@pytest.mark.parametrize("stypes", list(itertools.product(STYPES, repeat=2)), ids="-".join)
@pytest.mark.filterwarnings("ignore:.*every entry of a sparse variable")
def test_every_combination_agrees_with_numpy_both_ways(stypes, device):
    rng = np.random.default_rng(0)
    for flip_a, flip_b, wanted in itertools.product((0, 1), (0, 1), (None, *STYPES)):
        m, k, n = rng.choice([0, 1, 4, 7, 9], 3, p=[0.05, 0.1, 0.25, 0.3, 0.3])
        left, right, head = patchy(rng, m, k), patchy(rng, k, n), patchy(rng, m, n)
        a = array(left.T if flip_a else left, stypes[0])
        b = array(right.T if flip_b else right, stypes[1])
        for x in (a, b):
            x.attach_grad(stype=str(rng.choice(STYPES)))
        with autograd.record():
            y = nd.dot(a, b, flip_a, flip_b, wanted)
        y.backward(array(head, str(rng.choice(STYPES))))
        assert y.stype == (wanted or y.stype) == explain("dot", a, b, flip_a, flip_b, wanted).stype
        np.testing.assert_array_equal(y.asnumpy(), left @ right)
        for x, flip, gradient in (a, flip_a, head @ right.T), (b, flip_b, left.T @ head):
            np.testing.assert_array_equal(x.grad.asnumpy(), gradient.T if flip else gradient)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (((5, 6), "csr"), ((6,), "default")),
        (((5, 6), "csr"), ((6,), "row_sparse")),
        (((5, 6), "csr"), ((6, 2, 3), "row_sparse")),
        (((6,), "row_sparse"), ((6,), "row_sparse")),
        (((6,), "default"), ((6, 4), "csr")),
        (((2, 3, 6), "default"), ((6, 4), "csr")),
    ],
)
@pytest.mark.filterwarnings("ignore:.*every entry of a sparse variable")
def test_sparse_operands_meet_other_ranks(left, right, device):
    rng = np.random.default_rng(1)
    values = [patchy(rng, *shape) for shape, _ in (left, right)]
    results = []
    for stypes in (left[1], right[1]), ("default", "default"):
        operands = list(map(array, values, stypes))
        for x in operands:
            x.attach_grad()
        with autograd.record():
            y = nd.dot(*operands)
        y.backward()
        np.testing.assert_array_equal(y.asnumpy(), np.atleast_1d(np.tensordot(*values, 1)))
        results.append([x.grad.asnumpy() for x in operands])
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_cost_follows_the_entries_and_not_the_width(dtype, device):
    columns = [3, 40_000_000, 3, WIDE - 1]
    x = nd.sparse.csr_matrix(([1, 2, 3, 4], columns, [0, 2, 2, 4]), shape=(3, WIDE), dtype=dtype)
    w = nd.sparse.row_sparse_array(([[1, 2], [5, 5]], [3, 7]), shape=(WIDE, 2), dtype=dtype)
    w.attach_grad()

    def run():
        with autograd.record():
            y = nd.dot(x, w)
        y.backward()
        return y, nd.dot(x, x, transpose_b=True), nd.dot(nd.ones((1, 3), dtype=dtype), x)

    run()  # compiling allocates too
    tracemalloc.start()
    y, gram, sums = run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    assert y.asnumpy().tolist() == [[1, 2], [0, 0], [3, 6]]
    assert w.grad.indices.asnumpy().tolist() == [3, 40_000_000, WIDE - 1]
    assert w.grad.data.asnumpy().tolist() == [[4, 4], [2, 2], [4, 4]]
    assert gram.asnumpy().tolist() == [[5, 0, 3], [0, 0, 0], [3, 0, 25]]
    assert (sums.shape, sums.data.asnumpy().tolist()) == ((1, WIDE), [4, 2, 4])


def test_fully_connected_reads_only_the_used_columns_of_its_weight():
    x = nd.sparse.csr_matrix(([2, 3], [5, 999_999], [0, 1, 2]), shape=(2, 1_000_000))
    weight, bias = nd.ones((2, 1_000_000)), nd.array([[10], [0]]).tostype("row_sparse")
    with on_device("portable"):
        tracemalloc.start()
        y = nd.FullyConnected(x, weight, bias, 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1 << 20
    assert y.asnumpy().tolist() == [[12, 2], [13, 3]]


@pytest.mark.parametrize(
    ("columns", "width"), [(1, 1), (2049, 1), (5_000_000, 1), (3000, 3), (999, 8), (2048, 141)]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_products_agree_with_scipy_on_any_number_of_threads(columns, width, dtype):
    rng = np.random.default_rng(2)
    matrix = skewed(rng, 9001, columns, 70_001, dtype)
    matrix.resize(9010, columns)  # with empty rows at the end
    w, head = (rng.standard_normal((size, width)).astype(dtype) for size in matrix.shape[::-1])
    used, results = np.unique(matrix.indices), []
    for device, count in ("tuned", 1), ("tuned", 3), ("portable", 1):
        with on_threads(count), on_device(device):
            x = nd.array(matrix)
            back = nd.dot(x, array(head), transpose_a=True)
            np.testing.assert_array_equal(back.indices.asnumpy(), used)
            results.append([nd.dot(x, array(w)).asnumpy(), back.data.asnumpy()])
    np.testing.assert_equal(results[0], results[1])
    tolerance = 2e-3 if dtype == "float32" else 1e-11
    for forward, backward in results:
        np.testing.assert_allclose(forward, matrix @ w.astype(float), atol=tolerance)
        np.testing.assert_allclose(backward, (matrix.T @ head.astype(float))[used], atol=tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_csr_times_dense_is_exact_at_every_width(dtype):
    rng = np.random.default_rng(3)
    left = patchy(rng, 23, 17).astype(dtype)
    with on_device("tuned"):
        x = array(left, "csr")
        for width in range(1, 180):
            right = rng.integers(-9, 10, (17, width)).astype(dtype)
            np.testing.assert_array_equal(nd.dot(x, array(right)).asnumpy(), left @ right)


def test_a_card_sums_chunks_that_split_rows(monkeypatch):
    monkeypatch.setattr(csr, "_CHUNK_TERMS", 21)
    rng = np.random.default_rng(3)
    a, b = patchy(rng, 9, 20), patchy(rng, 20, 3)
    with on_device("strict"):
        np.testing.assert_array_equal(nd.dot(array(a, "csr"), array(b)).asnumpy(), a @ b)


@pytest.mark.parametrize("stypes", [("default", "default"), ("csr", "default"), ("csr", "csr")])
def test_float16_sums_do_not_stall(stypes, device):
    a, b = (
        array(np.ones(shape, "float16"), s)
        for shape, s in zip([(1, 6000), (6000, 1)], stypes, strict=True)
    )
    y = nd.dot(a, b)
    assert (y.dtype, y.asnumpy().item()) == (np.float16, 6000)


@pytest.mark.parametrize("stypes", list(itertools.product(STYPES, repeat=2)), ids="-".join)
def test_integer_products_are_exact(stypes):
    a, b = np.array([[2**53 + 1, 0], [0, 0]]), np.array([[3, 0], [0, 1]])
    np.testing.assert_array_equal(nd.dot(*map(array, (a, b), stypes)).asnumpy(), a @ b)


@pytest.mark.parametrize(
    "shapes", [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((5, 1, 2, 3), (4, 3, 2))]
)
def test_matmul_follows_numpy(shapes, device):
    a, b = (patchy(np.random.default_rng(4), *shape) for shape in shapes)
    y = nd.matmul(array(a), array(b)).asnumpy()
    np.testing.assert_array_equal(y, np.atleast_1d(a @ b), strict=True)


@pytest.mark.parametrize(
    ("function", "shapes", "params", "cause"),
    [
        (nd.dot, [(2, 3), (2, 3)], {}, "sizes 3 and 2"),
        (nd.dot, [(2, 3), (3,)], {"forward_stype": "csr"}, "two axes"),
        (nd.dot, [(2, 3), (3, 2)], {"forward_stype": "coo"}, "coo"),
        (nd.matmul, [(2, 2, 3), (3, 3, 2)], {}, "broadcast"),
        (nd.batch_dot, [(1, 2, 3), (2, 3, 2)], {}, "stacks"),
        (nd.batch_dot, [(1, 2, 3), (1, 3, 2)], {"forward_stype": "csr"}, "dense"),
        (nd.FullyConnected, [(2, 3), (4, 3)], {"num_hidden": 5}, r"\(5, 3\) is needed"),
        (nd.FullyConnected, [(2, 3), (4, 3), (1,)], {}, "bias has shape"),
        (nd.FullyConnected, [(2, 3), (4, 3), (4,)], {"no_bias": True}, "no_bias"),
        (nd.khatri_rao, [(2, 3), (2, 1)], {}, "columns"),
    ],
)
def test_bad_arguments_are_refused(function, shapes, params, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        function(*map(nd.ones, shapes), **params)
