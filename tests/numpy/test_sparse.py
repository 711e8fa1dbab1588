"""Functions of `mx.np` on sparse arrays give what they give on dense ones, with no fallback."""

import numpy as onp
import pytest
import scipy.sparse

import ndgrad as mx
from ndgrad import autograd, nd, np

MATRIX = onp.array([[0, 0.5, 0], [0, 0, 0], [0.25, 0, -0.75]], "float32")
CALLS = {
    "dot": lambda a, x: np.dot(a, x),
    "dot on the right": lambda a, x: np.dot(x, a),
    "dot of a stack": lambda a, x: np.dot(np.stack([x, x * x]), a),
    "matmul by a vector": lambda a, x: np.matmul(a, x[0]),
    "vector @": lambda a, x: x[0] @ a,
    "both sparse": lambda a, x: np.dot(np.matmul(a, a), x),
    "promotion": lambda a, x: np.dot(a, x.astype("float64")),
    "arithmetic": lambda a, x: np.dot(np.multiply(a, x[:, :1]), x),
    "mask": lambda a, x: np.dot((x[:, :1] > 0.5) * a, x),
    "ufunc": lambda a, x: np.dot(np.tanh(np.abs(a)), x),
    "sum": lambda a, x: np.sum(a, axis=1, keepdims=True) * x,
    "total": lambda a, x: np.sum(a) * x.sum(),
    "mean": lambda a, x: np.mean(a, axis=0) * x,
    "extremes": lambda a, x: (np.max(a.detach()) - np.min(a.detach())) * x.sum(),
    "norm": lambda a, x: np.linalg.norm(a) * x.sum(),
}


def result_and_gradients(call, stype, compiled):
    weights, x = np.array([[1], [2], [3]]), np.array(MATRIX.T + 0.5)
    weights.attach_grad()
    x.attach_grad()

    def step(a):
        with autograd.record():
            y = call(a * weights, x)
        y.backward()
        return y

    a = nd.array(MATRIX).tostype(stype)
    step = mx.jit(step) if compiled else step
    step(a)
    return step(a), weights.grad, x.grad


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
@pytest.mark.parametrize("name", CALLS)
def test_results_and_gradients_are_those_of_the_dense_array(name, stype, compiled):
    expected = result_and_gradients(CALLS[name], "default", False)
    for got, want in zip(result_and_gradients(CALLS[name], stype, compiled), expected, strict=True):
        assert type(got) is np.ndarray
        onp.testing.assert_allclose(got.asnumpy(), want.asnumpy(), 1e-5, 1e-6, strict=True)


def test_cost_follows_the_stored_entries():
    a = nd.sparse.csr_matrix(([3, -4], [5, 999_999_999], [0, 2, 2]), shape=(2, 10**9))
    assert np.sum(np.abs(a), axis=1).tolist() == [7, 0]
    assert np.linalg.norm(np.multiply(a, 2), axis=1).tolist() == [10, 0]


def test_transpose_keeps_csr():
    transposed = np.transpose(nd.array(MATRIX).tostype("csr"))
    assert transposed.stype == "csr" and (transposed.asnumpy() == MATRIX.T).all()


@pytest.mark.parametrize(
    ("function", "culprit"), [(np.exp, "exp"), (np.cumsum, "this function of mx.np")]
)
def test_a_fallback_gives_an_ndarray_and_blames_no_other_operator(function, culprit):
    with pytest.warns(mx.StorageFallbackWarning, match=f"^{culprit} has no kernel"):
        result = function(nd.array(MATRIX).tostype("csr"))
    assert type(result) is np.ndarray
    assert result.tolist() == function(np.array(MATRIX)).tolist()


@pytest.mark.parametrize("call", [np.array, np.abs, lambda a: np.ones((3, 3)) @ a])
def test_a_scipy_matrix_is_refused_with_the_remedy(call):
    with pytest.raises(TypeError, match=r"nd\.sparse\.csr_matrix"):
        call(scipy.sparse.csr_matrix(MATRIX))
