"""Initializers."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import init, nd


def filled(initializer, shape, name="weight"):
    parameter = mx.gluon.Parameter(name, shape=shape, init=initializer)
    parameter.initialize()
    return parameter.data().asnumpy()


@pytest.mark.parametrize(
    ("initializer", "variance"),
    [
        (init.Uniform(0.3), 0.03),
        (init.Normal(2), 4),
        (init.Xavier(), 1 / 270),
        (init.Xavier("gaussian", "in", 2), 2 / 180),
        (init.MSRAPrelu("out", 0), 2 / 360),
    ],
)
def test_variance(device, initializer, variance):
    mx.random.seed(0)
    assert filled(initializer.dumps(), (40, 20, 3, 3)).var() == pytest.approx(variance, rel=0.06)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal(shape):
    values = filled(init.Orthogonal(2), shape)
    np.testing.assert_allclose(np.linalg.svd(values, compute_uv=False), 2, rtol=1e-5)


def test_fixed_patterns():
    tent = np.array([1, 3, 3, 1]) / 4
    np.testing.assert_array_equal(filled("bilinear", (1, 1, 4, 4))[0, 0], np.outer(tent, tent))
    assert filled(init.LSTMBias(2), 4, "bias").tolist() == [0, 2, 0, 0]


def test_choice_by_name():
    mixed = init.Mixed(["a_", "b_"], [init.One(), init.Load({"arg:b_weight": nd.array([5])})])
    assert [filled(mixed, 1, name).item() for name in ("a_weight", "b_weight")] == [1, 5]
    for name in ("c_weight", "b_bias"):
        with pytest.raises(mx.MXNetError, match=name):
            filled(mixed, 1, name)


def test_direct_call_goes_by_the_names_ending():
    for name, value in {"weight": 3, "bias": 0, "gamma": 1}.items():
        init.Constant(3)(init.InitDesc(f"layer_{name}"), array := nd.full(1, 9))
        assert float(array) == value


def test_a_subclass_may_fill_biases():
    class Biased(mx.init.Zero):
        def _init_bias(self, name, arr):
            arr[:] = 7

    arrays = {name: mx.nd.full(1, 3) for name in ("a_bias", "a_beta", "a_moving_var")}
    for name, array in arrays.items():
        Biased()(name, array)
    assert [float(array) for array in arrays.values()] == [7, 0, 1]


class Delegating(init.Initializer):
    def _init_weight(self, name, arr):
        init.One()(name, arr)


@pytest.mark.parametrize(
    "outer", [Delegating(), init.Load({}, init.One()), lambda name, arr: init.One()(name, arr)]
)
def test_an_initializer_may_pass_its_parameter_to_another(outer):
    assert filled(outer, (2,)).tolist() == [1, 1]


def test_fused_rnn_does_not_fall_back_on_itself():
    values = filled(init.FusedRNN(None, 2, 1, "rnn_tanh"), (14,), "parameters")
    assert 0 < np.abs(values).max() <= 0.07
