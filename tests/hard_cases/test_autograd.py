"""The tape: mutation, reuse, depth, threads, indexing and higher-order gradients."""

import gc
import threading

import numpy as np

import ndgrad as mx
from tests.hard_cases.helpers import (
    attempt,
    close,
    gradient,
    noise,
    refused,
    right_or_refused,
    together,
    variable,
    within_memory,
)


def test_long_chain_backward():
    """Backward through 100,000 operations needs no recursion, and neither does freeing them."""
    x = variable([1.0], "float64")
    with mx.autograd.record():
        y = x
        for _ in range(100_000):
            y = y + 1
    y.backward()
    close(y, 100_001)
    close(x.grad, 1)
    del y
    gc.collect()


def test_backward_twice():
    """A second backward without retain_graph is right or refused; with it, it is right."""
    x = variable([1, 2])
    with mx.autograd.record():
        y = x * x * x
    y.backward(retain_graph=True)
    y.backward()
    close(x.grad, [3, 12])
    right_or_refused(lambda: (y.backward(), x.grad)[1], [3, 12])


def test_input_overwritten_before_backward():
    """Overwriting a saved input gives the gradient at the recorded values, or an error."""
    x = variable([1, 2, 3])
    with mx.autograd.record():
        y = x * x
    right_or_refused(lambda: (x.__setitem__(slice(None), 10), y.backward(), x.grad)[2], [2, 4, 6])


def test_input_overwritten_through_view():
    """A write through a row view counts as a write to the saved array."""
    x, c = variable([[1, 1], [1, 1]]), mx.nd.array([[1, 2], [3, 4]])
    row = c[1]
    with mx.autograd.record():
        y = x * c

    def run():
        row[:] = 0
        y.backward()
        return x.grad

    right_or_refused(run, [[1, 2], [3, 4]])


def test_output_scaled_before_backward():
    """exp keeps its output for backward; scaling it afterwards must not change the gradient."""
    x = variable([0, 1])
    with mx.autograd.record():
        y = mx.nd.exp(x)
        loss = y.sum()

    def run(y=y):
        y *= 5
        loss.backward()
        return x.grad

    right_or_refused(run, np.exp([0, 1]))


def test_inplace_add_while_recording():
    """`+=` on a recorded array is differentiated correctly or refused."""
    close(gradient(lambda x: x * 2 + x * x, [1, 3]), [4, 8])

    def f(x):
        y = x * 2
        y += x * x
        return y

    right_or_refused(lambda: gradient(f, [1, 3]), [4, 8])


def test_asnumpy_is_a_copy():
    """Writing to the NumPy arrays that went in or came out changes nothing."""
    source = np.array([1, 2], dtype=np.float32)
    x = variable(source)
    with mx.autograd.record():
        y = x * x
    source[:] = 7
    x.asnumpy()[:] = 9
    y.backward()
    close(x.grad, [2, 4])


def test_gradients_do_not_share_memory():
    """Both terms of a sum, and the head gradient, keep separate buffers."""
    a, b, head = variable([1, 2]), variable([3, 4]), mx.nd.array([5, 6])
    with mx.autograd.record():
        y = a + b
    y.backward(head)
    a.grad[:] = 0
    close(b.grad, [5, 6])
    close(head, [5, 6])


def test_grad_req_add_with_many_uses():
    """An array used many times in one graph accumulates over passes."""
    for uses in (2, 5, 9, 17, 24):
        x = variable([1, 2], grad_req="add")
        for _ in range(3):
            with mx.autograd.record():
                y = sum(x * (k + 1) for k in range(uses))
            y.backward()
        close(x.grad, [3 * uses * (uses + 1) / 2] * 2)


def test_head_gradient_of_wrong_shape():
    """A head gradient that does not fit the output is an error."""
    x = noise(2, 3)
    close(gradient(lambda a: a * a, x, np.ones((2, 3))), 2 * x)
    refused(lambda: gradient(lambda a: a * a, x, np.ones(2)))


def test_backward_on_the_variable_itself():
    """The derivative of x with respect to x is one; zero is wrong."""
    close(gradient(lambda x: x * 1, [2, 3]), [1, 1])
    right_or_refused(lambda: gradient(lambda x: x, [2, 3]), [1, 1])


def test_prod_gradient_with_zeros():
    """Each factor's gradient is the product of the others, also when some are zero."""
    close(
        gradient(lambda x: mx.nd.prod(x, axis=1), [[2, 0, 5], [0, 0, 3], [1, 2, 3]]),
        [[0, 10, 0], [0, 0, 0], [6, 3, 2]],
    )


def test_max_gradient_with_ties():
    """Tied maxima share one unit of gradient between them, in any proportion."""
    g = gradient(lambda x: mx.nd.max(x, axis=1), [[7, 7, 1, 7]])
    close(g.sum(), 1)
    assert g[0, 2] == 0 and (g >= 0).all()


def test_index_list_out_of_range():
    """A list index past the end is an error, as a plain integer is."""
    x = mx.nd.array([10, 20, 30])
    close(x[[2, 0]], [30, 10])
    refused(lambda: x[[1, 3]])


def test_repeated_index_gradient():
    """A row picked several times collects all of its gradients."""
    close(gradient(lambda x: x[[2, 0, 2, 2]], noise(3, 2)), [[1, 1], [0, 0], [3, 3]])


def test_overlapping_assignment():
    """Shifting an array onto itself reads the old values."""
    x = mx.nd.arange(1000)
    x[1:] = x[:-1]
    close(x, np.r_[0, np.arange(999)])


def test_mismatched_operands():
    """Shapes that do not fit are errors; mixed dtypes are right or refused."""
    a = mx.nd.ones((2, 3))
    close(mx.nd.dot(a, a.T) + 1, np.full((2, 2), 4))
    refused(lambda: a + mx.nd.ones((3, 2)))
    refused(lambda: mx.nd.dot(a, a))
    right_or_refused(lambda: mx.nd.ones((2,), dtype="int32") + mx.nd.array([0.5, 1.5]), [1.5, 2.5])


def test_empty_array_reductions():
    """The sum and norm of nothing are zero or refused."""
    close(mx.nd.sum(mx.nd.ones((2, 3))) + mx.nd.norm(mx.nd.ones((4,))), 8)
    right_or_refused(lambda: mx.nd.sum(mx.nd.array(np.zeros((0, 3)))), 0)
    right_or_refused(lambda: mx.nd.norm(mx.nd.array(np.zeros((0, 3)))), 0)


def test_gradient_penalty():
    """A penalty on the norm of the input gradient reaches the weights."""
    values = np.array([[3.0, 0.0, 4.0]])
    x, w = variable(noise(2, 3)), variable(values)
    with mx.autograd.record():
        y = mx.nd.FullyConnected(x, w, num_hidden=1, no_bias=True)
        g = mx.autograd.grad(y, [x], create_graph=True, retain_graph=True)[0]
        penalty = (mx.nd.norm(g, axis=1) - 1).square().sum()
    penalty.backward()
    close(w.grad, 2 * 2 * (5 - 1) * values / 5)


def test_two_threads_record_at_once():
    """Two threads recording in lockstep each get their own gradient."""
    barrier = threading.Barrier(2, timeout=10)

    def work(k):
        x = variable([1, 2], "float64")
        with mx.autograd.record():
            y = x
            for _ in range(10):
                barrier.wait()
                y = y * k
        y.backward()
        return x.grad.asnumpy()

    close(together(lambda: work(2), lambda: work(3)), [[2**10] * 2, [3**10] * 2])


def test_recording_ends_after_an_error():
    """An error inside record() leaves recording off and later work unharmed."""
    x = variable([1, 2])
    assert not attempt(lambda: gradient(lambda a: mx.nd.dot(a, mx.nd.ones((3,))), [1, 2]))[0]
    assert not mx.autograd.is_recording() and not mx.autograd.is_training()
    with mx.autograd.record():
        y = mx.nd.dot(x, x)
    y.backward()
    close(x.grad, [2, 4])


def test_abandoned_graphs_are_freed():
    """Recording without ever calling backward does not pile up memory."""
    x = variable(np.ones((1000, 1000)))

    def work():
        for _ in range(60):
            with mx.autograd.record():
                y = mx.nd.sqrt(x * x).sum()
            close(y, 1e6)

    within_memory(120, work)
