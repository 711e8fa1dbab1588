"""RNN against one example and one step at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.operator.nn.recurrent import rnn_param_concat

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def step(mode, given, recurrent, h, c, bounds):
    if mode == "lstm":
        enter, forget, candidate, show = np.split(given + recurrent, 4)
        c = np.clip(expit(forget) * c + expit(enter) * np.tanh(candidate), *bounds)
        return expit(show) * np.tanh(c), c
    if mode == "gru":
        reset, update, _ = np.split(expit(given + recurrent), 3)
        candidate = np.tanh(np.split(given, 3)[2] + reset * np.split(recurrent, 3)[2])
        return (1 - update) * candidate + update * h, c
    return (np.tanh if mode == "rnn_tanh" else lambda x: x.clip(0))(given + recurrent), c


def one_example(mode, x, weights, biases, h, c, bounds):
    """Two layers in both directions. It updates the states in place."""
    for layer in (0, 2):
        outputs = np.zeros((len(x), 2, h.shape[1]))
        for i, order in ((layer, 1), (layer + 1, -1)):
            (by_input, by_state, *projection), bias = weights[i], biases[i]
            for t in range(len(x))[::order]:
                products = by_input @ x[t] + bias[0], by_state @ h[i] + bias[1]
                new, c[i] = step(mode, *products, h[i], c[i], bounds)
                outputs[t, i % 2] = h[i] = projection[0] @ new if projection else new
        x = outputs.reshape(len(x), 2 * h.shape[1])
    return x


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in GATES),
        ("lstm", {"projection_size": 2}),
        ("lstm", {"lstm_state_clip_min": -0.2, "lstm_state_clip_max": 0.3}),
    ],
)
def test_each_example_runs_for_its_own_length(mode, options, device):
    draw, lengths = np.random.default_rng(0).standard_normal, [9, 2, 0]
    width, emitted = 3 * GATES[mode], options.get("projection_size", 3)
    weights = [
        [draw((width, features)), draw((width, emitted))] + [draw((2, 3))] * (emitted == 2)
        for features in (5, 5, 2 * emitted, 2 * emitted)
    ]
    x, biases, h, c = draw((9, 3, 5)), draw((4, 2, width)), draw((4, 3, emitted)), draw((4, 3, 3))
    x[2:, 1] = np.nan
    parts = [nd.array(w, dtype="float64") for group in (*weights, [biases]) for w in group]
    data, *states = (nd.array(v, dtype="float64") for v in (x, h, c)[: 2 + (mode == "lstm")])
    design = {"mode": mode, "state_size": 3, "num_layers": 2, "bidirectional": True, **options}
    flat = rnn_param_concat(*parts)
    flat.attach_grad()
    with autograd.record():
        inputs = data, flat, *states, nd.array(lengths)
        got = nd.RNN(*inputs, **design, state_outputs=True, use_sequence_length=True)
    y = np.zeros((9, 3, 2 * emitted))
    bounds = options.get("lstm_state_clip_min", -np.inf), options.get("lstm_state_clip_max", np.inf)
    for i, n in enumerate(lengths):
        y[:n, i] = one_example(mode, x[:n, i], weights, biases, h[:, i], c[:, i], bounds)
    for result, wanted in zip(got, (y, h, c), strict=False):
        assert_allclose(result.asnumpy(), wanted, 1e-9, 1e-12)
    got[0].backward()
    assert np.isfinite(flat.grad.asnumpy()).all()


def test_dropout_comes_between_layers_and_only_in_training(device):
    def passing(layers):
        weights = nd.array([1, 0] * layers + [0, 0] * layers)
        inputs = nd.ones((1, 200, 1)), weights, nd.zeros((layers, 200, 1))
        return set(nd.RNN(*inputs, None, None, 1, layers, False, "rnn_relu", 0.5).asnumpy().ravel())

    assert passing(2) == {1}
    with autograd.train_mode():
        assert (passing(1), passing(2)) == ({1}, {0, 2})


@pytest.mark.parametrize("shape", [(0, 2, 1), (2, 0, 1)])
def test_no_steps_or_no_examples(shape, device):
    h, flat = nd.ones((1, shape[1], 1)), nd.ones(16)
    flat.attach_grad()
    with autograd.record():
        y, last, _ = nd.RNN(nd.ones(shape), flat, h, h, None, 1, 1, mode="lstm", state_outputs=True)
    y.backward()
    assert y.shape == shape
    assert_array_equal(last.asnumpy(), h.asnumpy())
    assert_array_equal(flat.grad.asnumpy(), np.zeros(16))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mode": None}, "mode must be one of"),
        ({"state_size": 0}, "state_size must be at least 1"),
        ({"parameters": nd.ones(5)}, r"parameters must have shape \(12,\), not \(5,\)"),
        ({"state": nd.ones((1, 2, 1))}, r"state must have shape \(1, 1, 1\)"),
        ({"mode": "lstm"}, "needs state_cell"),
        ({"projection_size": 1}, "needs mode 'lstm'"),
        ({"lstm_state_clip_max": 1}, "needs mode 'lstm'"),
        ({"sequence_length": nd.array([3]), "use_sequence_length": True}, "from 0 to 2"),
    ],
)
def test_bad_arguments_are_refused(changes, message):
    arrays = {"data": nd.ones((2, 1, 1)), "parameters": nd.ones(12), "state": nd.ones((1, 1, 1))}
    with pytest.raises(mx.MXNetError, match=message):
        nd.RNN(**arrays | {"mode": "gru", "state_size": 1, "num_layers": 1} | changes)
