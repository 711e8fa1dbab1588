"""Segments, bags, edges and retrieval against plain loops in float64, on ragged random inputs."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from tests.sparse.test_gradients import peak_megabytes, variable
from tests.support.devices import on_device, on_threads

POOLS = {"sum": np.sum, "mean": np.mean, "max": np.max}
WIDTHS = 1, 7, 16, 50


def pooled(rows, mode):
    return POOLS[mode](rows.astype(float), axis=0) if len(rows) else np.zeros(rows.shape[1:])


def integers(values):
    return nd.array(values, dtype="int64")


def ragged(rng, bags, rows):
    offsets = np.append(0, rng.choice([0, 0, 1, 3, 300], bags).cumsum())
    return rng.integers(rows, size=offsets[-1]), offsets


@pytest.mark.parametrize("width", WIDTHS)
def test_segments(width, device):
    rng = np.random.default_rng(width)
    ids, x = (40 * rng.random(700) ** 5).astype(int), rng.normal(0, 30, (700, width)).astype("f")
    for mode in POOLS:
        got = nd.segment_reduce(nd.array(x), nd.array(ids), 43, mode).asnumpy()
        assert_allclose(got, [pooled(x[ids == s], mode) for s in range(43)], rtol=1e-4, atol=1e-3)
    got = nd.segment_softmax(nd.array(x), integers(ids), 2**40).asnumpy()
    for s in set(ids):
        assert_allclose(got[ids == s], scipy.special.softmax(x[ids == s], 0), rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("mode", POOLS)
def test_nothing_to_pool_gives_zeros_both_ways(mode, device):
    x, table = variable(np.zeros((0, 3))), variable(np.ones((4, 3)), stype="row_sparse")
    with autograd.record():
        results = [
            nd.segment_reduce(x, integers([]), 2, mode),
            nd.embedding_bag(integers([]), integers([0, 0, 0]), table, mode),
            nd.embedding_bag(integers([1]), integers([0, 1, 1]), table, mode, padding_idx=1),
        ]
        empty = [nd.segment_softmax(x, integers([]), 0)]
        empty.append(nd.embedding_bag(integers([]), integers([0]), table, mode))
    autograd.backward(results + empty)
    assert_array_equal([y.asnumpy() for y in results], np.zeros((3, 2, 3)))
    assert [y.shape for y in empty] == [(0, 3)] * 2
    assert table.grad.nnz == 0


def test_a_long_float16_segment_is_summed_in_a_wider_type(device):
    x, ids = nd.ones((9000, 2), dtype="float16") * 30, nd.zeros(9000)
    assert_allclose(nd.segment_reduce(x, ids, 1, "mean").asnumpy(), 30, rtol=1e-3)
    assert_allclose(nd.segment_reduce(x / 30, ids, 1).asnumpy(), 9000, rtol=1e-3)


@pytest.mark.parametrize("mode", POOLS)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_bags_of_several_tables(mode, dtype, device):
    rng, shapes = np.random.default_rng(0), [(30, width) for width in WIDTHS]
    bags = gluon.nn.EmbeddingBags(shapes, mode, dtype, mx.init.Normal(1), out_dtype="float32")
    bags.initialize()
    (ids, offsets), head = ragged(rng, 4 * 6, 30), rng.normal(size=(6, sum(WIDTHS)))
    with autograd.record():
        y = bags(integers(ids), integers(offsets))
    y.backward(nd.array(head))
    splits = np.cumsum(WIDTHS)[:-1]
    parts = zip(bags.weights, np.hsplit(y.asnumpy(), splits), np.hsplit(head, splits), strict=True)
    for number, (weight, got, slopes) in enumerate(parts):
        table, wanted = weight.data().asnumpy(), np.zeros(weight.shape)
        for b, (first, last) in enumerate(itertools.pairwise(offsets[6 * number : 6 * number + 7])):
            bag = ids[first:last]
            assert_allclose(got[b], pooled(table[bag], mode), rtol=1e-4, atol=1e-4)
            if mode != "max":
                np.add.at(wanted, bag, slopes[b] / (max(len(bag), 1) if mode == "mean" else 1))
            elif len(bag):
                wanted[bag[table[bag].argmax(0)], np.arange(len(table.T))] += slopes[b]
        assert weight.grad().stype == "row_sparse"
        assert_allclose(weight.grad().asnumpy(), wanted, rtol=2e-3, atol=1e-4)


def test_padding_is_left_out_of_the_mean_the_weights_and_the_gradient(device):
    table, weights = variable([[1], [10], [100]], stype="row_sparse"), variable([2, 3, 4])
    bag = integers([0, 1, 2]), integers([0, 3]), table
    assert nd.embedding_bag(*bag, "mean", padding_idx=1).asscalar() == 50.5
    with autograd.record():
        y = nd.embedding_bag(*bag, per_sample_weights=weights, padding_idx=-2)
    y.backward()
    assert (y.asscalar(), weights.grad.asnumpy().tolist()) == (402, [1, 0, 100])
    assert_array_equal(table.grad.indices.asnumpy(), [0, 2])


@pytest.mark.parametrize("width", WIDTHS)
def test_attention_over_edges(width, device):
    rng = np.random.default_rng(width)
    mask = rng.random((30, 20)) < np.linspace(0, 1, 30)[:, None]
    pattern = nd.sparse.csr_matrix(scipy.sparse.csr_matrix(mask)).astype("float32") * 0
    q, k, v = (rng.normal(size=(rows, 3, width)) for rows in (30, 20, 20))
    powers = np.exp(np.einsum("ihd,jhd->ijh", q, k)) * mask[:, :, None]
    wanted = np.einsum("ijh,jhd->ihd", powers / (powers.sum(1, keepdims=True) + 1e-300), v)
    q, k, v = map(nd.array, (q, k, v))
    weights = nd.sparse.softmax(pattern, nd.sparse.sddmm(pattern, q, k))
    assert_allclose(nd.sparse.dot(pattern, v, values=weights).asnumpy(), wanted, atol=2e-5)
    one = nd.sparse.dot(nd.sparse.softmax(nd.sparse.sddmm(pattern, q[:, 1], k[:, 1])), v[:, 1])
    assert_allclose(one.asnumpy(), wanted[:, 1], atol=2e-5)
    rows, columns = rng.integers(-20, 20, (2, 4, 9))
    assert_array_equal(
        pattern.with_values(nd.ones(pattern.nnz))[rows, columns].asnumpy(), mask[rows, columns]
    )


def test_both_gradients_of_a_weighted_sum_over_many_edges(device):
    rng = np.random.default_rng(0)
    mask = rng.random((50, 40)) < np.linspace(-0.2, 1, 40)
    (rows, columns), head = mask.nonzero(), rng.normal(size=(50, 4, 33))
    x, values = variable(rng.normal(size=(40, 4, 33))), variable(rng.normal(size=(len(rows), 4)))
    with autograd.record():
        y = nd.sparse.dot(nd.array(mask).tostype("csr"), x, values=values)
    y.backward(nd.array(head))
    wanted = np.zeros(x.shape)
    np.add.at(wanted, columns, values.asnumpy()[:, :, None] * head[rows])
    assert_allclose(x.grad.asnumpy(), wanted, atol=1e-4)
    assert_allclose(values.grad.asnumpy(), (head[rows] * x.asnumpy()[columns]).sum(2), atol=1e-4)


def test_results_do_not_depend_on_the_number_of_threads():
    rng = np.random.default_rng(0)
    (ids, offsets), ends = ragged(rng, 300, 500), []
    values = rng.normal(size=(500, 40))
    for threads in 1, 3:
        with on_device("tuned"), on_threads(threads):
            table = variable(values)
            with autograd.record():
                y = nd.embedding_bag(integers(ids), integers(offsets), table)
                z = nd.segment_softmax(nd.take(table, integers(ids)), integers(ids // 3), 500)
            autograd.backward([y, z], [y, z])
            ends.append([x.asnumpy().tobytes() for x in (y, z, table.grad)])
    assert ends[0] == ends[1]


@pytest.mark.parametrize("k", [1, 40])
@pytest.mark.parametrize("is_ascend", [False, True])
def test_topk_is_a_stable_sort_with_nan_largest(k, is_ascend, device):
    rng = np.random.default_rng(0)
    x = rng.integers(-50, 50, (6, 2003)).astype("f")
    x[1], x[2], x[3, ::9], x[4, 5:], x[5, :3] = np.arange(2003), 7, np.nan, np.nan, np.inf
    ranks = np.nan_to_num(x, nan=1e9, posinf=1e8) * (1 if is_ascend else -1)
    got = nd.topk(nd.array(x), k=k, is_ascend=is_ascend).asnumpy()
    assert_array_equal(got, np.argsort(ranks, kind="stable")[:, :k])


@pytest.mark.parametrize("k", [5, 200])
def test_topk_dot_across_blocks_with_ties(k, device):
    rng = np.random.default_rng(0)
    queries, table = rng.integers(-3, 4, (520, 4)), rng.integers(-3, 4, (1100, 4))
    scores, rows = nd.topk_dot(nd.array(queries), nd.array(table), k)
    assert_array_equal(rows.asnumpy(), np.argsort(-queries @ table.T, kind="stable")[:, :k])
    assert_array_equal(scores.asnumpy(), -np.sort(-queries @ table.T)[:, :k])


def test_topk_dot_never_holds_all_scores():
    queries, table = nd.random.normal(shape=(300, 8)), nd.random.normal(shape=(60_000, 8))
    assert peak_megabytes(lambda: nd.topk_dot(queries, table, 10)) < 10


def test_sets_and_logsumexp(device):
    rng = np.random.default_rng(0)
    ids, weights = rng.integers(9, size=30), rng.normal(size=30)
    wanted = np.unique(ids.reshape(5, 6), True, True, True)
    for got, each in zip(nd.unique(integers(ids.reshape(5, 6)), 1, 1, 1), wanted, strict=True):
        assert_array_equal(got.asnumpy().ravel(), each.ravel())
    sums = np.bincount(ids, weights, 12)
    assert_allclose(nd.bincount(nd.array(ids), nd.array(weights), 12).asnumpy(), sums, atol=1e-5)
    got = nd.index_add(nd.ones((1, 12)), nd.array(ids), nd.array([weights]), axis=1)
    assert_allclose(got.asnumpy()[0], 1 + sums, atol=1e-5)
    got = nd.searchsorted(integers([1, 2**60, 2**60 + 1]), integers([2**60]), "right")
    assert got.asscalar() == 2
    x = np.array([[1e4, 1e4], [-np.inf, -np.inf], [np.inf, 0], [-1e4, -1e4 + 1]], "f")
    assert_allclose(nd.logsumexp(nd.array(x), 1).asnumpy(), scipy.special.logsumexp(x, 1), 1e-6)


def bag(ids, offsets, **options):
    return nd.embedding_bag(nd.array(ids), nd.array(offsets), nd.ones((3, 2)), **options)


def eye():
    return nd.eye(2).tostype("csr")


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: bag([3], [0, 1]), "id 3 is out of range"),
        (lambda: bag([-1], [0, 1]), "id -1 is out of range"),
        (lambda: bag([0.5], [0, 1]), "whole numbers"),
        (lambda: bag([0, 1], [0, 2, 1, 2]), "must not decrease"),
        (lambda: bag([0, 1], [0, 1]), "one more entry"),
        (lambda: bag([0, 1], [1, 2]), "from 0"),
        (lambda: bag([0], [0, 1], per_sample_weights=nd.ones(2)), "one for each id"),
        (lambda: bag([0], [0, 1], per_sample_weights=nd.ones(1), mode="max"), "mode 'sum'"),
        (lambda: bag([0], [0, 1], padding_idx=3), "padding_idx"),
        (lambda: nd.segment_reduce(nd.ones(2), nd.array([0, 2]), 2), "id 2 is out of range"),
        (lambda: nd.segment_reduce(nd.ones(2), nd.array([0, np.nan]), 2), "whole numbers"),
        (lambda: nd.segment_softmax(nd.ones(2), nd.zeros(3), 2), "each of the 2 rows"),
        (lambda: nd.index_add(nd.ones(2), nd.array([-1]), nd.ones(1)), "out of range"),
        (lambda: nd.bincount(nd.array([-1])), "out of range"),
        (lambda: nd.topk_dot(nd.ones((1, 2)), nd.ones((3, 2)), 4), "only 3 rows"),
        (lambda: nd.sparse.sddmm(nd.eye(2), nd.eye(2), nd.eye(2)), "must be CSR"),
        (lambda: nd.sparse.sddmm(eye(), nd.ones((3, 2)), nd.eye(2)), "a row for each"),
        (lambda: nd.sparse.softmax(eye(), nd.ones((3, 2))), "2 stored entries"),
        (lambda: nd.sparse.dot(eye(), nd.ones((2, 3, 1)), values=nd.eye(2)), "then a width"),
        (lambda: eye().with_values(nd.ones(3)), "shape of those stored"),
        (lambda: eye()[[0], [2]], "out of range"),
    ],
)
def test_bad_input_is_refused_at_the_call(call, reason, device):
    with pytest.raises(mx.MXNetError, match=reason):
        call()


def test_an_id_must_fit_its_own_table():
    bags = gluon.nn.EmbeddingBags([(9, 1), (2, 1)])
    bags.initialize()
    with pytest.raises(mx.MXNetError, match="table 1: id 5"):
        bags(nd.array([5, 5]), nd.array([0, 1, 2]))
    with pytest.raises(mx.MXNetError, match="each of the 2 tables"):
        bags(nd.array([1]), nd.array([0, 1]))
