"""Modes, requests, the life of a graph, and derivatives of every order."""

import itertools

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd


def variable(values, grad_req="write", stype=None):
    x = nd.array(values, dtype="float64")
    x.attach_grad(grad_req, stype)
    return x


def test_modes_nest():
    def state():
        return autograd.is_recording(), autograd.is_training()

    with autograd.record():
        for scope, wanted in (
            (autograd.pause(), (False, False)),
            (autograd.pause(train_mode=True), (False, True)),
            (autograd.predict_mode(), (True, False)),
            (autograd.record(train_mode=False), (True, False)),
        ):
            with scope:
                assert state() == wanted
            assert state() == (True, True)
    with autograd.train_mode():
        assert state() == (False, True)
    assert state() == (False, False)


def test_requests_write_add_or_skip(device):
    written, added, skipped = (variable([2], request) for request in ("write", "add", "null"))
    buffer = written.grad
    for _ in range(2):
        with autograd.record():
            y = written * added * skipped
        y.backward()
    assert written.grad is buffer
    assert [float(x.grad) for x in (written, added, skipped)] == [4, 8, 0]


def test_pause_and_detach_cut_the_graph():
    x = variable([3])
    with autograd.record():
        with autograd.pause():
            constant = x * 1
        y = x * constant * x.detach()
    y.backward()
    assert float(x.grad) == 9
    with pytest.raises(mx.MXNetError, match="not recorded"):
        constant.backward()


@pytest.mark.parametrize("copy", [nd.array, nd.NDArray.copy, nd.sparse.row_sparse_array])
def test_gradients_pass_through_copies(copy):
    x = variable([3])
    with autograd.record():
        y = (copy(x) * x).sum()
    y.backward()
    assert float(x.grad) == 6


def test_a_graph_is_freed_unless_retained():
    x = variable([3])
    with autograd.record():
        y = x * x
    assert float(autograd.grad(y, [x], retain_graph=True)[0]) == 6
    assert float(x.grad) == 0
    y.backward(nd.array([2], dtype="float64"))
    assert float(x.grad) == 12
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        y.backward()


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.__iadd__(1),
        lambda x: x.__setitem__(0, 1),
        lambda x: x.reshape(-1)[1:].__imul__(2),
        lambda x: nd.exp(x, out=x.detach()),
        lambda x: nd.ones_like(x).copyto(x),
        lambda x: nd.random.uniform(shape=x.shape, dtype="float64", out=x),
        lambda x: mx.optimizer.get_updater(mx.optimizer.Adam())(0, nd.ones_like(x), x),
        lambda x: mx.optimizer.clip_global_norm([x], 0.1),
    ],
)
def test_every_kind_of_write_is_noticed(write):
    x = variable([[1, 2]])
    with autograd.record():
        y = nd.sin(x)
    write(x)
    with pytest.raises(mx.MXNetError, match="sin"):
        y.backward()


@pytest.mark.parametrize(("grad_req", "passes"), [("write", 1), ("add", 2)])
def test_a_row_sparse_gradient_is_never_dense(device, grad_req, passes):
    rows = 2**40
    table = nd.sparse.row_sparse_array(([[1, 2]], [5]), shape=(rows, 2))
    table.attach_grad(grad_req)
    ids = nd.array([5, rows - 1, 5], dtype="int64")
    for _ in range(2):
        with autograd.record():
            looked_up = nd.Embedding(ids, table, rows, 2, sparse_grad=True)
            loss = looked_up.sum() + nd.take(table, ids[:1]).sum() + (table * table).sum()
        loss.backward()
    assert table.grad.indices.asnumpy().tolist() == [5, rows - 1]
    assert (table.grad.data.asnumpy() / passes).tolist() == [[5, 7], [1, 1]]


@pytest.mark.parametrize(
    ("function", "third"),
    [
        (nd.sin, lambda x: -np.cos(x)),
        (nd.log, lambda x: 2 / x**3),
        (nd.tanh, lambda x: (6 * np.tanh(x) ** 2 - 2) / np.cosh(x) ** 2),
        (lambda x: x.norm() ** 4, lambda x: 24 * x),
        (lambda x: nd.dot(x, x * x), lambda x: 6 + 0 * x),
        (lambda x: x * 2, lambda x: 0 * x),
    ],
)
def test_third_derivatives(device, function, third):
    x = variable([0.7])
    with autograd.record():
        y = function(x)
        for _ in range(2):
            (y,) = autograd.grad(y, [x], create_graph=True)
    y.backward()
    assert x.grad.asnumpy() == pytest.approx(third(np.array([0.7])))


STEPS = [  # each makes a 3 x 3 matrix from two others
    lambda a, b: a + b,
    lambda a, b: a * b[1],
    lambda a, b: a / (2 + nd.sin(b)),
    lambda a, b: nd.tanh(a @ b.T),
    lambda a, b: nd.softmax(a, axis=0) - b.mean(axis=1, keepdims=True),
    lambda a, b: nd.log_softmax(a) * nd.sigmoid(b).prod(axis=0),
    lambda a, b: nd.l2_normalize(a, 1) * (b + 3).norm(),
    lambda a, b: nd.concat(a[:1], b[1:], dim=0),
    lambda a, b: nd.stack(*a.split(3, axis=1, squeeze_axis=True)) + b[::-1],
    lambda a, b: a[[2, 2, 0]] - b.reshape(-1)[3:6],
    lambda a, b: nd.LayerNorm(a, b[0], b[2], eps=0.1),
    lambda a, b: nd.FullyConnected(a, b, a[0], num_hidden=3),
    lambda a, b: nd.LRN(a, nsize=3, alpha=1) + nd.cumsum(b, axis=1),
    lambda a, b: nd.add_n(a, b, a).copy(),
]


def random_chain(seed, x, w):
    """A seeded graph in which any value may be used again, and several are heads."""
    rng, values = np.random.default_rng(seed), [x, w, x * w]
    for step in rng.choice(STEPS, 7):
        values.append(step(*(values[at] for at in rng.integers(len(values), size=2))))
    return nd.sin(nd.add_n(*values[2::2], values[-1])).sum()


@pytest.mark.parametrize("seed", range(25))
def test_random_chains_agree_with_differences(seed):
    point, direction = np.random.default_rng(seed).uniform(-1, 1, (2, 2, 3, 3))

    def derivatives(offset, order):
        """The derivative of this order along `direction`."""
        marked = [variable(values) for values in point + offset * direction]
        with autograd.record():
            y = random_chain(seed, *marked)
            for left in reversed(range(order)):
                slopes = autograd.grad(y, marked, create_graph=left > 0)
                y = (nd.stack(*slopes) * nd.array(direction, dtype="float64")).sum()
        return float(y)

    for lower, higher in itertools.pairwise(range(4)):
        wanted = (derivatives(1e-6, lower) - derivatives(-1e-6, lower)) / 2e-6
        assert derivatives(0, higher) == pytest.approx(wanted, rel=1e-5, abs=1e-6)


def test_marked_variables_fill_the_buffers_that_they_are_given(device):
    x, y, grads = nd.array([2, 3]), nd.array([5, 7]), [nd.ones(2), nd.ones(2)]
    autograd.mark_variables([x, y], grads, ["write", "add"])
    with autograd.record():
        z = x * y
    z.backward()
    assert [grad.asnumpy().tolist() for grad in grads] == [[5, 7], [3, 4]]
