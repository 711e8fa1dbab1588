"""The operators of `contrib` and `_internal` that no recording from MXNet covers."""

import warnings

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd

X = np.random.default_rng(0).standard_normal((4, 6)).astype(np.float32)


def test_square_sum_follows_the_stored_rows(device):
    rows = nd.sparse.row_sparse_array((X[:2], [3, 10**11]), shape=(10**12, 6))
    rows.attach_grad(stype="row_sparse")
    with autograd.record():
        sums = nd._internal._square_sum(rows, axis=1, keepdims=True)
    sums.backward(sums.detach())
    wanted = (X[:2] ** 2).sum(axis=1, keepdims=True)
    for found, values in (sums, wanted), (rows.grad, 2 * X[:2] * wanted):
        assert found.indices.asnumpy().tolist() == [3, 10**11]
        np.testing.assert_allclose(found.data.asnumpy(), values, 1e-5)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_getnnz(axis, device):
    found = nd.contrib.getnnz(nd.array(X.clip(0)).tostype("csr"), axis=axis)
    assert found.asnumpy().tolist() == np.ravel((X > 0).sum(axis)).tolist()


def test_fourier_transforms(device):
    wanted = X @ np.exp(-2j * np.pi * np.outer(range(6), range(6)) / 6)
    found = nd.contrib.fft(nd.array(X))
    np.testing.assert_allclose(found.asnumpy().view(np.complex64), wanted, atol=1e-5)
    np.testing.assert_allclose(nd.contrib.ifft(found).asnumpy(), 6 * X, atol=1e-5)


def test_count_sketch(device):
    places, signs = [2, 0, 2, 1, 0, 2], np.array([1, -1, -1, 1, 1, 1])
    found = nd.contrib.count_sketch(nd.array(X), nd.array([places]), nd.array([signs]), 4)
    np.testing.assert_allclose(found.asnumpy(), X * signs @ np.eye(4)[places], atol=1e-6)


def test_allclose_and_reset_arrays(device):
    a, b = nd.array([1, np.nan]), nd.array([1.01, np.nan])
    options = {}, {"rtol": 0.1}, {"rtol": 0.1, "equal_nan": False}
    assert [nd.contrib.allclose(a, b, **each).asscalar() for each in options] == [0, 1, 0]
    nd.reset_arrays(a, b, num_arrays=2)
    assert a.asnumpy().tolist() == b.asnumpy().tolist() == [0, 0]


def test_the_other_batch_norms():
    inputs = nd.array(X), nd.ones(6), nd.zeros(6), nd.zeros(6), nd.ones(6)
    wanted = (X - X.mean(0)) / np.sqrt(X.var(0) + 1e-3)
    with warnings.catch_warnings(action="error"):
        nd.contrib.SyncBatchNorm(*inputs, ndev=4, key="a")
    with autograd.train_mode():
        with pytest.warns(UserWarning, match="statistics of its own batch"):
            shared, _, variance = nd.contrib.SyncBatchNorm(*inputs, output_mean_var=True, ndev=4)
        rectified = nd.contrib.BatchNormWithReLU(*inputs)
    np.testing.assert_allclose(shared.asnumpy(), wanted, atol=1e-5)
    np.testing.assert_allclose(variance.asnumpy(), X.var(0), 1e-5)
    np.testing.assert_allclose(rectified.asnumpy(), wanted.clip(0), atol=1e-5)


def test_op_and_internal_split_the_registry():
    assert nd.op.Crop is nd.Crop
    assert nd._internal._plus_scalar(nd.ones(1), 2).asscalar() == 3
    assert "_plus" in dir(nd._internal) and "_plus" not in dir(nd.op)
    assert not hasattr(nd.op, "_plus") and not hasattr(nd._internal, "Crop")
    with pytest.raises(mx.MXNetError, match="CSR"):
        nd._internal._contrib_getnnz(nd.ones((2, 2)))


def test_square_sums_gradient_has_only_the_rows_that_a_batch_reached(device):
    table = nd.arange(1, 9).reshape(4, 2).tostype("row_sparse")
    table.attach_grad(stype="row_sparse")
    batch = nd.array([[0, 3, 0, 0]]).tostype("csr")
    with autograd.record():
        y = nd.dot(batch, nd._internal._square_sum(table, axis=1, keepdims=True))
    y.backward()
    assert table.grad.indices.asnumpy().tolist() == [1]
    assert table.grad.data.asnumpy().tolist() == [[18, 24]]
