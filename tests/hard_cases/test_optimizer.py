"""Update rules: lazy and standard sparse updates, norms inside optimizers, and bad gradients."""

import numpy as np

import ndgrad as mx
from tests.hard_cases.helpers import (
    close,
    noise,
    refused,
    right_or_refused,
    rows,
    stepped,
    within_memory,
)

W = noise(4, 2)


def test_lazy_sgd_leaves_other_rows():
    """With lazy_update, rows absent from a gradient get neither decay nor momentum."""
    sgd = mx.optimizer.SGD(learning_rate=0.1, momentum=0.9, wd=0.5, lazy_update=True)
    want = W.copy()
    want[[1, 3]] -= 0.1 * (np.array([[1, 2], [3, 4]]) + 0.5 * W[[1, 3]])
    close(stepped(sgd, W, [rows([[1, 2]], [1], W.shape), rows([[3, 4]], [3], W.shape)]), want)


def test_standard_adam_matches_dense():
    """With lazy_update=False, a row_sparse gradient gives the dense Adam update."""
    grads = [rows(noise(1, 2, seed=i), [i], W.shape) for i in (1, 3, 0)]
    w, m, v = W.copy(), 0, 0
    for t, g in enumerate(grads, 1):
        g = g.asnumpy() + 0.1 * w
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        w = w - 0.05 * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (np.sqrt(v) + 1e-8)
    close(
        stepped(mx.optimizer.Adam(learning_rate=0.05, wd=0.1, lazy_update=False), W, grads),
        w,
        rtol=1e-4,
    )


def test_standard_sgd_decays_with_empty_gradient():
    """With lazy_update=False, weight decay applies even when the gradient stores no rows."""
    sgd = mx.optimizer.SGD(learning_rate=0.1, wd=0.5, lazy_update=False)
    close(stepped(sgd, W, [mx.nd.sparse.zeros("row_sparse", W.shape)]), 0.95 * W)


def test_gradient_with_repeated_rows():
    """A row listed twice is one summed gradient to AdaGrad, or is refused."""

    def run(data, indices):
        return stepped(mx.optimizer.AdaGrad(learning_rate=0.1), W, [rows(data, indices, W.shape)])

    want = W.copy()
    want[2] -= 0.1
    close(run([[3, 3]], [2]), want)
    right_or_refused(lambda: run([[1, 1], [2, 2]], [2, 2]), want)


def test_gradient_of_wrong_shape():
    """A gradient shaped unlike its weight is an error."""
    close(stepped(mx.optimizer.SGD(learning_rate=0.5), W, [np.ones((4, 2))]), W - 0.5)
    refused(lambda: stepped(mx.optimizer.SGD(learning_rate=0.5), W, [np.ones((2, 4))]))


def test_misspelt_option():
    """A misspelt hyperparameter is an error, not ignored."""
    assert mx.optimizer.create("sgd", momentum=0.9).momentum == 0.9
    refused(lambda: mx.optimizer.create("sgd", momentun=0.9))


def test_nag_is_nesterov():
    """NAG follows Nesterov's rule over several steps."""
    grads = [noise(4, 2, seed=i) for i in (1, 2, 3)]
    w, m = W.copy(), 0
    for g in grads:
        m = 0.8 * m + g
        w = w - 0.1 * (g + 0.8 * m)
    close(stepped(mx.optimizer.NAG(learning_rate=0.1, momentum=0.8), W, grads), w, atol=1e-6)


def test_update_leaves_gradient_alone():
    """No optimizer rescales or clips the caller's gradient in place."""
    for name in ("sgd", "nag", "adam", "adagrad", "rmsprop", "adadelta", "adamax", "nadam", "ftrl"):
        g = mx.nd.array(noise(4, 2, seed=1))
        stepped(mx.optimizer.create(name, rescale_grad=0.5, clip_gradient=0.1, wd=0.1), W, [g])
        assert (g.asnumpy() == noise(4, 2, seed=1)).all(), (
            f"wrong value: {name} changed the gradient"
        )


def test_float64_learning_rate():
    """A float64 update is accurate to float64."""
    close(
        stepped(mx.optimizer.SGD(learning_rate=0.1), W, [np.ones((4, 2))], "float64"),
        W - 0.1,
        rtol=1e-13,
    )


def test_lars_with_sparse_gradient():
    """LARS takes the norm of a row_sparse gradient."""
    g = rows([[3, 4]], [2], W.shape)
    want = W - 0.1 * np.linalg.norm(W) * g.asnumpy() / 5
    close(stepped(mx.optimizer.LARS(learning_rate=1.0, eta=0.1), W, [g]), want)


def test_clip_global_norm_exploded_gradient():
    """Gradients near 1e20 are scaled to the limit, not wiped out."""
    arrays = [mx.nd.array([3e20]), mx.nd.array([4e20])]
    total = mx.gluon.utils.clip_global_norm(arrays, 1.0)
    close(arrays, [[0.6], [0.8]])
    close(total, 5e20)


def test_clip_global_norm_huge_row_sparse():
    """A 50-million-row gradient is clipped in place, beside a dense one, and stays sparse."""

    def work():
        a, b = rows(np.full((1, 16), 3), [40_000_001], (50_000_000, 16)), mx.nd.array([5])
        close(mx.gluon.utils.clip_global_norm([a, b], 1.3), 13)
        assert a.stype == "row_sparse"
        close(a.data, np.full((1, 16), 0.3))
        close(b, 0.5)

    within_memory(40, work)
