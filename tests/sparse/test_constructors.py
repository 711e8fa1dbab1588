"""Making sparse arrays, and working with shapes that could never be dense."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.sparse import csr_matrix, row_sparse_array

HUGE = 2**40


def listed(array):
    return array.asnumpy().tolist()


@pytest.mark.parametrize("seed", range(4))
def test_every_source_gives_the_same_canonical_csr(device, seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.sort(rng.integers(0, 5, 8 * seed)), rng.integers(0, 4, 8 * seed)
    data = rng.integers(1, 9, len(rows)).astype(np.float64)
    coo = scipy.sparse.coo_array((data, (rows, columns)), shape=(6, 4))
    wanted, indptr = coo.tocsr(), np.searchsorted(rows, np.arange(7))
    sources = [(data, columns, indptr), (data[::-1], (rows[::-1], columns[::-1]))]
    sources += [coo, coo.tocsc(), coo.todok(), wanted, coo.toarray()]
    for source in sources:
        x = csr_matrix(source, shape=(6, 4))
        x.check_format()
        assert (x.dtype, x.indices.dtype, x.context) == (np.float64, np.int64, device)
        for part in ("data", "indices", "indptr"):
            assert listed(getattr(x, part)) == getattr(wanted, part).tolist()
        assert (x.asscipy() != wanted).nnz == 0


def test_rows_are_sorted_and_summed(device):
    x = row_sparse_array(([[[1]], [[2]], [[4]]], nd.array([3, 0, 3])))
    assert (x.shape, x.dtype) == ((4, 1, 1), np.float32)
    assert (listed(x.indices), listed(x.data)) == ([0, 3], [[[2]], [[5]]])
    assert row_sparse_array(([], []), shape=(3, 2)).data.shape == (0, 2)
    assert csr_matrix((3, 2)).data.shape == (0,)


@pytest.mark.parametrize(
    ("make", "source"),
    [
        (csr_matrix, ([1], [2], [0, 1, 1])),
        (csr_matrix, ([1], [-1], [0, 1, 1])),
        (csr_matrix, ([1], [0.5], [0, 1, 1])),
        (csr_matrix, ([1], [np.nan], [0, 1, 1])),
        (csr_matrix, ([1], [0], [0, 2, 1])),
        (csr_matrix, ([1], [0], [1, 1, 1])),
        (csr_matrix, ([1], [0], [0, 1])),
        (csr_matrix, ([1, 2], [0], [0, 1, 1])),
        (csr_matrix, ([1], ([2], [0]))),
        (csr_matrix, ([1], [0])),
        (csr_matrix, np.ones((2, 3))),
        (csr_matrix, scipy.sparse.coo_array(np.ones(2))),
        (row_sparse_array, ([[1, 2]], [2])),
        (row_sparse_array, ([[1, 2]], [True])),
        (row_sparse_array, ([[1, 2]], [[0]])),
        (row_sparse_array, ([[1, 2, 3]], [0])),
        (row_sparse_array, (nd.ones((1, 2)).tostype("csr"), [0])),
        (row_sparse_array, ([[1, 2]], nd.ones(1, dtype="bool"))),
    ],
)
def test_impossible_components_are_refused(make, source):
    with pytest.raises(mx.MXNetError, match=make.__name__):
        make(source, shape=(2, 2))


def test_components_cannot_be_changed_from_outside():
    data, indices = np.ones(2, np.float32), nd.array([0, 1], dtype="int64")
    x = csr_matrix((data, indices, [0, 2]), shape=(1, 2))
    data[:] = 5
    for part in (indices, x.indices, x.indptr):
        part[:] = 10**9
    x.asscipy().indices[:] = 10**9
    assert listed(nd.dot(x, nd.ones((2, 1)))) == [[2]]


def test_a_very_tall_array_stays_sparse(device):
    x = row_sparse_array(([[3, 0], [0, 4]], [HUGE - 1, 7]), shape=(HUGE, 2))
    assert (x.size, len(x), repr(x)) == (2 * HUGE, HUGE, f"\n<RowSparseNDArray {HUGE}x2 @{device}>")
    x.attach_grad()
    with autograd.record():
        length = (x + x * 2).norm()
    length.backward()
    assert float(length) == 15
    assert listed(x.grad.indices) == [7, HUGE - 1]
    assert x.grad.data.asnumpy().ravel() == pytest.approx([0, 2.4, 1.8, 0])
    assert listed(pickle.loads(pickle.dumps(x)).sum(axis=0)) == [3, 4]


@pytest.mark.parametrize("width", [HUGE, 2**62])
def test_a_very_wide_matrix_stays_sparse(device, width):
    x = csr_matrix(([3, 4, 2], ([4, 4, 0], [width - 1, 1, 5])), shape=(5, width))
    assert listed((x + x).norm(axis=1)) == [4, 0, 0, 0, 10]
    assert listed((x * x).sum(axis=1)) == [4, 0, 0, 0, 25]
    assert listed(x[4:5].indices) == [1, width - 1]
    x.attach_grad()
    with autograd.record():
        unit = nd.L2Normalization(x)
    unit.backward(x)  # moving along a row does not change its direction
    assert unit.data.asnumpy() == pytest.approx([1, 0.8, 0.6])
    assert x.grad.data.asnumpy() == pytest.approx([0, 0, 0], abs=1e-6)


def test_float16_comes_back_from_scipy_as_float16():
    back = csr_matrix(csr_matrix([[0, 1.5]], dtype="float16").asscipy())
    np.testing.assert_array_equal(back.asnumpy(), np.float16([[0, 1.5]]), strict=True)
