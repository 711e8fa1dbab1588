"""Selecting from sparse arrays, joining and transposing them: never through a dense array."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd

HUGE = 10**12


def holed(rng, *shape):
    values = rng.standard_normal(shape) * (rng.random(shape) < 0.6)
    values[rng.random(len(values)) < 0.4] = 0
    return values


def sparse(values, stype):
    return nd.array(values, dtype="float64").tostype(stype)


def random_slice(rng):
    start, stop = (rng.choice([None, None, *range(-7, 8)]) for _ in range(2))
    return slice(start, stop, rng.choice([None, 2, -1, -3]))


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_selections_and_their_gradients_follow_numpy(device, stype):
    rng = np.random.default_rng(0)
    for trial in range(120):
        values, key = holed(rng, 6, 5), [random_slice(rng), random_slice(rng)]
        if trial % 2:
            key[rng.integers(2) if stype == "csr" else 0] = rng.integers(-5, 5, trial % 7)
        key, x = tuple(key), sparse(values, stype)
        x.attach_grad()
        with autograd.record():
            y = x[key]
        assert y.stype == ("default" if trial % 2 and stype == "row_sparse" else stype)
        np.testing.assert_array_equal(y.asnumpy(), values[key], strict=True)
        head, wanted = holed(rng, *y.shape), np.zeros_like(values)
        np.add.at(wanted, key, head)
        y.backward(sparse(head, y.stype if trial % 3 else "default"))
        np.testing.assert_allclose(x.grad.asnumpy(), wanted, atol=1e-12)


def test_a_csr_matrix_keeps_both_axes_unless_one_entry_is_read(device):
    x = sparse([[0, 1, 2], [3, 0, 4]], "csr")
    assert [(row.stype, row.shape) for row in x] == [("csr", (1, 3))] * 2
    assert x[:, -1].asnumpy().tolist() == [[2], [4]]
    assert x[[False, True]].asnumpy().tolist() == [[3, 0, 4]]
    assert x[1, 2].asnumpy().tolist() == [4]


def test_a_huge_table_stays_sparse_both_ways(device):
    last = HUGE - 1
    table = nd.sparse.row_sparse_array(([[1, 2], [3, 4]], [5, last]), shape=(HUGE, 2))
    ids = nd.array([last, 7, last], dtype="int64")
    table.attach_grad()
    with autograd.record():
        reads = [
            nd.Embedding(ids, table),
            table[ids],
            table[5],
            nd.concat(table, table, dim=0)[HUGE + 5],
            nd.concat(table, table)[3:, 2][2],
            nd.sparse.retain(table, ids)[-1],
        ]
    rows = [[3, 4], [0, 0], [3, 4]]
    assert [y.asnumpy().tolist() for y in reads] == [rows, rows, [1, 2], [1, 2], [1], [3, 4]]
    autograd.backward(reads)
    assert table.grad.indices.asnumpy().tolist() == [5, 7, last]
    assert table.grad.data.asnumpy().tolist() == [[3, 2], [2, 2], [5, 5]]
    assert table.T.indices.asnumpy().tolist() == [5, last, 5, last]


def test_a_huge_matrix_stays_sparse(device):
    x = nd.sparse.csr_matrix(([1, 2, 3], [0, HUGE - 1, 9], [0, 2, 3]), shape=(2, HUGE))
    assert x[[1, 0, 1]].data.asnumpy().tolist() == [3, 1, 2, 3]
    assert x[:, ::-1].indices.asnumpy().tolist() == [0, HUGE - 1, HUGE - 10]
    assert x[:, [9, -1, 9]].asnumpy().tolist() == [[0, 2, 0], [3, 0, 3]]
    assert nd.concat(x, x).indptr.asnumpy().tolist() == [0, 4, 6]
    with pytest.raises(mx.MXNetError, match="over the limit"):
        x[:] = 1
    x[:] = 0
    assert x.data.size == 0


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_a_sparse_array_is_written_whole(device, stype):
    values = holed(np.random.default_rng(1), 4, 3)
    x, dense = nd.sparse.zeros(stype, (4, 3)), nd.ones((5, 3))
    for given in (values, sparse(values, "csr"), sparse(values, "row_sparse"), 2, [1, 0, 3]):
        x[:] = given
        dense[1:] = x
        wanted = given.asnumpy() if isinstance(given, nd.NDArray) else given
        np.testing.assert_allclose(dense[1:].asnumpy(), np.broadcast_to(wanted, (4, 3)), 1e-6)
    assert (x.stype, x.dtype) == (stype, np.float32)
    with pytest.raises(NotImplementedError, match="written whole"):
        x[1:] = 0
    with pytest.raises(ValueError, match="shape"):
        x[:] = nd.sparse.zeros(stype, (3, 3))


def test_assignment_copies_a_sparse_source():
    x, source = nd.sparse.zeros("csr", (1, 2), dtype="float64"), sparse([[1, 0]], "csr")
    x[:] = source
    source[:] = 0
    assert x.asnumpy().tolist() == [[1, 0]]


@pytest.mark.parametrize(
    "read", [lambda w: w[[4, 1, 4]], lambda w: w[1::3], lambda w: w[[1, 4], [0, 1]]]
)
def test_the_gradient_stores_only_the_rows_that_were_read(device, read):
    table = nd.ones((6, 2))
    table.attach_grad(stype="row_sparse")
    with autograd.record():
        rows = read(table)
    rows.backward(nd.zeros_like(rows))
    # A gradient that had been dense on its way would have lost its rows of zeros.
    assert table.grad.indices.asnumpy().tolist() == [1, 4]
