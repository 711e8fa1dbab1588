"""The helpers for users' tests."""

import numpy as np
import pytest

from ndgrad import nd, test_utils


def test_comparisons():
    assert test_utils.almost_equal(nd.array([1, 2]), [1.00001, 2])
    assert not test_utils.almost_equal([np.nan], [np.nan])
    assert test_utils.almost_equal([np.nan], [np.nan], equal_nan=True)
    assert not test_utils.almost_equal([2**60], [2**60 + 1])
    assert not test_utils.almost_equal(nd.ones(2), nd.ones(3))
    assert not test_utils.same(nd.ones(2), nd.ones((1, 2)))
    with pytest.raises(AssertionError, match=r"1 of 2 entries(.|\n)*at \(1,\): 2.0 and 3"):
        test_utils.assert_almost_equal(nd.array([1, 2]), [1, 3])


@pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])
@pytest.mark.parametrize("density", [0, 0.3, 1])
def test_random_arrays(stype, density):
    np.random.seed(0)
    array = test_utils.rand_ndarray((400, 5), stype, density, "float64", shuffle_csr_indices=True)
    assert (array.stype, array.dtype) == (stype, np.float64)
    assert (array.asnumpy() != 0).mean() == pytest.approx(density, abs=0.07)


def test_numeric_gradient_finds_a_wrong_one():
    inputs = [nd.array([[1, 0], [2, 3]]).tostype("csr"), nd.array([[1], [2]])]
    test_utils.check_numeric_gradient(nd.dot, inputs)
    with pytest.raises(AssertionError, match="gradient of input 0"):
        test_utils.check_numeric_gradient(lambda x: x * x.detach(), [[1.0, 2.0]])


def test_a_random_sparse_array_comes_with_its_components():
    np.random.seed(0)
    csr, (indptr, indices, data) = test_utils.rand_sparse_ndarray((9, 7), "csr", 0.5)
    rebuilt = nd.sparse.csr_matrix((data, indices, indptr), csr.shape)
    assert csr.asnumpy().any() and test_utils.same(csr, rebuilt)
    rows, parts = test_utils.rand_sparse_ndarray((9, 7), "row_sparse", rsp_indices=[2, 5])
    assert rows.indices.asnumpy().tolist() == [2, 5]
    assert test_utils.same(rows, nd.sparse.row_sparse_array(parts, rows.shape))


def test_random_shapes_cover_their_range():
    np.random.seed(0)
    assert set(test_utils.rand_shape_nd(100, dim=3)) == {1, 2, 3}
    assert set(test_utils.rand_shape_nd(100, dim=3, allow_zero_size=True)) == {0, 1, 2, 3}


def test_the_default_context_is_the_current_one(device):
    assert test_utils.default_context() == device
