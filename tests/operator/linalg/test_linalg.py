"""`nd.linalg`, against its defining equations."""

import itertools

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.ndarray import linalg


def array(values):
    return nd.array(values, dtype="float64")


def gradient(function, values):
    x = array(values)
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward()
    return x.grad.asnumpy()


@pytest.mark.parametrize("size", [1, 5, 70])
def test_triangular_operators_read_one_triangle(size, device):
    rng = np.random.default_rng(0)
    a = rng.standard_normal((2, size, size)) / size + 3 * np.eye(size)
    for transpose, rightside, lower in itertools.product((False, True), repeat=3):
        b = rng.standard_normal((2, 3, size) if rightside else (2, size, 3))
        used = (np.tril if lower else np.triu)(a)
        given = array(np.where(used == 0, np.nan, a))
        used = used.swapaxes(1, 2) if transpose else used
        product = linalg.trmm(given, array(b), transpose, rightside, lower, 2)
        np.testing.assert_allclose(product.asnumpy(), 2 * (b @ used if rightside else used @ b))
        solved = linalg.trsm(given, product, transpose, rightside, lower, 0.5)
        np.testing.assert_allclose(solved.asnumpy(), b)


@pytest.mark.parametrize("size", [1, 4, 70])
def test_factors_give_the_matrix_back(size, device):
    wide = np.random.default_rng(1).standard_normal((size, size + 9))
    square = wide @ wide.T
    factor = linalg.potrf(array(np.tril(square)))
    np.testing.assert_allclose(linalg.syrk(factor).asnumpy(), square)
    np.testing.assert_allclose(linalg.potri(factor).asnumpy() @ square, np.eye(size), atol=1e-10)
    u, values = (x.asnumpy() for x in linalg.syevd(array(square)))
    np.testing.assert_allclose(u.T * values @ u, square)
    assert (u.max(axis=1) == abs(u).max(axis=1)).all()
    q, lower = (x.asnumpy() for x in linalg.gelqf(array(wide)))
    np.testing.assert_allclose(np.tril(lower) @ q, wide)
    np.testing.assert_allclose(q @ q.T, np.eye(size), atol=1e-12)


def test_the_gradient_of_a_singular_determinant_is_the_cofactors(device):
    got = gradient(linalg.det, [[[1, 2], [2, 4]], [[0, 1], [1, 0]], [[0, 0], [0, 0]]])
    wanted = [[[4, -2], [-2, 1]], [[0, -1], [-1, 0]], [[0, 0], [0, 0]]]
    np.testing.assert_allclose(got, wanted, atol=1e-12)


def test_equal_eigenvalues_have_a_gradient(device):
    np.testing.assert_allclose(gradient(lambda x: linalg.syevd(x)[1], np.eye(3)), np.eye(3))


def test_slogdet_of_a_singular_matrix(device):
    assert [x.asscalar() for x in linalg.slogdet(nd.ones((2, 2)))] == [0, -np.inf]


def test_gemm_does_not_read_c_when_beta_is_zero():
    y = linalg.gemm(nd.ones((1, 2)), nd.ones((2, 1)), nd.array([[np.nan]]), beta=0)
    assert y.asscalar() == 2


@pytest.mark.parametrize(
    "name", ["inverse", "det", "slogdet", "potrf", "potri", "syevd", "gelqf", "syrk", "sumlogdiag"]
)
@pytest.mark.parametrize("shape", [(0, 2, 2), (2, 0, 0)])
def test_empty_stacks_and_matrices(name, shape):
    def last_result(x):
        y = getattr(linalg, name)(x)
        return y[-1] if isinstance(y, list) else y

    assert gradient(last_result, np.ones(shape)).shape == shape


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: linalg.inverse(nd.ones((3, 2, 2))), "singular"),
        (lambda: linalg.potrf(nd.array([[1, 2], [2, 1]])), "not positive definite"),
        (lambda: linalg.potri(nd.array([[1, 0], [2, 0]])), "singular"),
        (lambda: linalg.trsm(nd.zeros((2, 2)), nd.ones((2, 1))), "singular"),
        (lambda: linalg.trmm(nd.ones((2, 2)), nd.ones((2, 3)), rightside=True), "sizes 2 and 3"),
        (lambda: linalg.det(nd.ones((2, 3))), "square"),
        (lambda: linalg.det(nd.ones((2, 2), dtype="int32")), "floating-point"),
        (lambda: linalg.gelqf(nd.ones((3, 2))), "no more rows"),
        (lambda: linalg.gemm(*map(nd.ones, [(2, 2), (2, 2), (1, 2)])), "C has shape"),
        (lambda: linalg.gemm2(nd.ones((2, 2)), nd.ones((2, 2)), axis=1), "last axis"),
        (lambda: linalg.extractdiag(nd.ones((2, 2)), offset=-2), "outside"),
        (lambda: linalg.maketrian(nd.ones(4)), "do not fill"),
    ],
)
def test_bad_input_is_refused(call, cause, device):
    with pytest.raises(mx.MXNetError, match=cause):
        call()
