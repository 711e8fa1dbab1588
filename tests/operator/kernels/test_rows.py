"""Embedding and take: ids out of range, and the tuned kernels at awkward sizes."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from tests.support.devices import on_threads


def lookup(table, ids, head, stype):
    weight = nd.array(table, dtype=table.dtype)
    weight.attach_grad(stype=stype)
    weight.grad[:] = 9
    with autograd.record():
        rows = nd.Embedding(nd.array(ids), weight)
    rows.backward(nd.array(head, dtype=table.dtype))
    return rows.asnumpy(), weight.grad


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize(
    ("size", "width", "count"), [(1, 1, 1), (5, 3, 0), (2048, 1, 5000), (2049, 130, 700)]
)
def test_lookup_and_gradient_follow_numpy(device, stype, size, width, count):
    rng = np.random.default_rng(0)
    table, head = rng.standard_normal((size, width)), rng.standard_normal((count, width))
    ids = size - 1 - (size * rng.random(count) ** 3).astype(int)
    rows, gradient = lookup(table, ids, head, stype)
    wanted = np.zeros_like(table)
    np.add.at(wanted, ids, head)
    np.testing.assert_array_equal(rows, table[ids])
    np.testing.assert_allclose(gradient.asnumpy(), wanted, atol=1e-10)
    if stype == "row_sparse":
        np.testing.assert_array_equal(gradient.indices.asnumpy(), np.unique(ids))


def test_ids_of_many_digits_are_sorted_and_merged(device):
    ids = np.random.default_rng(0).integers(2**40, size=300).repeat(2)
    table = nd.sparse.zeros("row_sparse", (2**40, 2))
    table.attach_grad()
    with autograd.record():
        rows = nd.Embedding(nd.array(ids, dtype="int64"), table)
    rows.backward()
    np.testing.assert_array_equal(table.grad.indices.asnumpy(), np.unique(ids))
    assert (table.grad.data.asnumpy() == 2).all()


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_sums_do_not_depend_on_the_number_of_threads(stype):
    rng = np.random.default_rng(0)
    table, head = (rng.standard_normal((rows, 67), np.float32) for rows in (101, 30_001))
    ids, results = rng.integers(101, size=len(head)), []
    for threads in (1, 3):
        with on_threads(threads):
            rows, gradient = lookup(table, ids, head, stype)
            results.append(rows.tobytes() + gradient.asnumpy().tobytes())
    assert results[0] == results[1]


def test_float16_gradients_do_not_stall(device):
    head = np.ones((4096, 1))
    assert float(lookup(np.ones((1, 1), np.float16), np.zeros(4096), head, "default")[1]) == 4096


def test_ids_out_of_range_are_clipped_or_refused(device):
    table, ids = nd.array([[0], [1], [2]]), nd.array([-1, 1.9, 3, np.inf, np.nan])
    for rows in (nd.Embedding(ids, table, sparse_grad=True), table.take(ids)):
        assert rows.asnumpy().ravel().tolist() == [0, 1, 2, 2, 0]
    for attempt in (
        lambda: nd.Embedding(ids, table, sparse_grad=True),
        lambda: nd.Embedding(ids, table.tostype("row_sparse")),
        lambda: nd.sparse.retain(table.tostype("row_sparse"), ids),
        lambda: table.take(ids, mode="raise"),
        lambda: nd.zeros((0, 2)).take(ids, mode="wrap"),
    ):
        with autograd.record(), pytest.raises(IndexError, match="out of range"):
            attempt()


def test_the_declared_shape_must_be_the_tables():
    with pytest.raises(mx.MXNetError, match=r"Embedding: input_dim is 4.*\(3, 2\)"):
        nd.Embedding(nd.zeros(1), nd.zeros((3, 2)), 4, 2)
