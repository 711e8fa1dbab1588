"""norm, L2Normalization and LRN at the edges of the number range and of their arguments."""

import numpy as np

import ndgrad as mx
from tests.hard_cases.helpers import (
    close,
    differences,
    gradient,
    lrn,
    noise,
    refused,
    right_or_refused,
    unit,
    variable,
)


def test_norm_float16_squares_overflow():
    """A float16 norm that fits is returned although the squares do not fit."""
    y = mx.nd.norm(mx.nd.array([900, 1200], dtype="float16"))
    close(y, 1500, rtol=1e-3)
    assert y.dtype == np.float16


def test_norm_huge_float32_value_and_gradient():
    """Entries near 1e25 have a finite norm and a unit gradient."""
    x = [3e25, -4e25]
    close(mx.nd.norm(mx.nd.array(x)), 5e25)
    close(gradient(mx.nd.norm, x), [0.6, -0.8])


def test_norm_rows_of_very_different_scale():
    """Each row is scaled on its own: a huge row does not flush a tiny one to zero."""
    x = mx.nd.array([[3e30, 4e30], [3e-30, 4e-30], [0, 0], [3, 4]])
    close(mx.nd.norm(x, axis=1), [5e30, 5e-30, 0, 5])


def test_norm_float64_beyond_square_range():
    """float64 has no wider type to fall back on, and still must not overflow or underflow."""
    for scale in (1e200, 1e-200):
        close(
            mx.nd.norm(mx.nd.array([5 * scale, 12 * scale], dtype="float64")),
            13 * scale,
            rtol=1e-12,
        )


def test_norm_gradient_at_zero():
    """The gradient of the norm of a zero vector is zero, not NaN."""
    close(gradient(mx.nd.norm, [0, 0, 0]), [0, 0, 0])


def test_norm_of_many_equal_entries():
    """Twenty million ones: the sum of squares does not stall at 2**24."""
    close(mx.nd.norm(mx.nd.ones((20_000_000,))), 20_000_000**0.5)


def test_norm_with_infinite_entries():
    """Infinite entries give an infinite norm, however many there are."""
    x = mx.nd.array([[np.inf, 1, 2], [np.inf, -np.inf, 2]])
    close(mx.nd.norm(x, axis=1), [np.inf, np.inf])


def test_norm_keeps_nan():
    """A NaN entry is not lost, wherever it stands."""
    x = mx.nd.array([[np.nan, 0, 0], [0, 0, np.nan], [1, np.nan, 2], [0, 3, 4]])
    close(mx.nd.norm(x, axis=1), [np.nan, np.nan, np.nan, 5])


def test_norm_l1_gradient_over_two_axes():
    """The L1 gradient is the sign times the head gradient, and zero at zero."""
    x, head = noise(2, 3, 4), np.array([2.0, -1.0, 0.5])
    x[1, 1] = 0
    close(
        gradient(lambda a: mx.nd.norm(a, ord=1, axis=(0, 2)), x, head), np.sign(x) * head[:, None]
    )


def test_norm_bad_arguments():
    """An axis out of range and a misspelt keyword are errors."""
    x = mx.nd.array([[3, 4]])
    close(mx.nd.norm(x, axis=1, keepdims=True), [[5]])
    refused(lambda: mx.nd.norm(x, axis=2))
    refused(lambda: mx.nd.norm(x, axis=1, keepdim=True))


def test_norm_other_order():
    """ord=3 is computed or refused, never treated as another order."""
    x = mx.nd.array([3, -4, 5])
    close(mx.nd.norm(x, ord=1), 12)
    right_or_refused(lambda: mx.nd.norm(x, ord=3), 6)


def test_norm_of_integers():
    """Squares of int32 entries do not wrap around."""
    x = mx.nd.array([300000, 400000], dtype="int32")
    close(mx.nd.norm(x.astype("float32")), 500000)
    right_or_refused(lambda: mx.nd.norm(x), 500000)


def test_norm_second_derivative():
    """The gradient of norm can itself be differentiated."""
    values, v = np.array([1.0, 2.0, 2.0]), np.array([1.0, 0.0, -1.0])
    x = variable(values)
    with mx.autograd.record():
        g = mx.autograd.grad(mx.nd.norm(x), [x], create_graph=True, retain_graph=True)[0]
    g.backward(mx.nd.array(v))
    close(x.grad, v / 3 - values * (values @ v) / 27)


def test_l2normalization_float16_long_rows():
    """Long float16 rows come out with unit length, not as zeros."""
    x = np.full((2, 4096), 8.0)
    close(mx.nd.L2Normalization(mx.nd.array(x, dtype="float16")), x / 512, rtol=2e-3)


def test_l2normalization_huge_entries():
    """Entries near 1e22 normalize to a unit vector."""
    close(mx.nd.L2Normalization(mx.nd.array([[3e22, -4e22], [6, 8]])), [[0.6, -0.8], [0.6, 0.8]])


def test_l2normalization_zero_row():
    """A zero row stays zero, and its gradient is the finite one that eps implies."""
    x, head = np.array([[0.0, 0, 0], [1, 2, 2]]), noise(2, 3)

    def f(a):
        return mx.nd.L2Normalization(a, eps=1e-4)

    close(f(mx.nd.array(x)), unit(x, 1, 1e-4))
    close(
        gradient(f, x, head), differences(lambda a: unit(a, 1, 1e-4), x, head), rtol=1e-4, atol=1e-6
    )


def test_l2normalization_accumulates_gradient():
    """With grad_req='add', two passes in channel mode give twice the gradient."""
    values, head = noise(2, 3, 2), noise(2, 3, 2, seed=1)
    x = variable(values, grad_req="add")
    for _ in range(2):
        with mx.autograd.record():
            y = mx.nd.L2Normalization(x, mode="channel")
        y.backward(mx.nd.array(head))
    close(x.grad, 2 * differences(lambda a: unit(a, 1), values, head), rtol=1e-4, atol=1e-5)


def test_lrn_gradient_with_strong_alpha():
    """With a large alpha the cross-channel term of the gradient matters."""
    x, head = noise(2, 5, 2, 2), noise(2, 5, 2, 2, seed=1)
    options = {"nsize": 3, "alpha": 1.5, "beta": 0.6, "knorm": 1.0}

    def f(a):
        return mx.nd.LRN(a, **options)

    close(f(mx.nd.array(x)), lrn(x, **options), rtol=1e-4)
    close(
        gradient(f, x, head),
        differences(lambda a: lrn(a, **options), x, head),
        rtol=1e-3,
        atol=1e-5,
    )


def test_lrn_one_large_channel():
    """A large channel does not disturb the channels outside its window."""
    x = np.array([1e6, 1, 2, 3, 1, 2, 3.0]).reshape(1, 7, 1, 1)
    close(mx.nd.LRN(mx.nd.array(x), nsize=3, alpha=1.0), lrn(x, 3, alpha=1.0), rtol=1e-4)


def test_lrn_float64():
    """LRN works in float64, to float64 accuracy."""
    x = noise(1, 4, 2, 3)
    close(
        mx.nd.LRN(mx.nd.array(x, dtype="float64"), nsize=3, alpha=0.5),
        lrn(x, 3, alpha=0.5),
        rtol=1e-12,
    )
