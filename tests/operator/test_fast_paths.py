"""Some calls skip the dispatcher, except under a hook. Both ways must agree."""

import operator

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd

VALUES = [-np.inf, -2.5, -0.0, 0.0, 0.5, 3e38, np.inf, np.nan]
UNARY = [nd.tanh, nd.exp, nd.log, nd.sqrt, nd.abs, nd.square, nd.negative]
BINARY = [operator.add, operator.sub, operator.mul, operator.truediv]


def both_ways(function, operands):
    arrays = [nd.array(values, dtype=values.dtype) for values in operands]
    for x in arrays:
        x.attach_grad()
    with autograd.record():
        y = function(*arrays)
    y.backward()
    return [x.asnumpy() for x in (y, *(x.grad for x in arrays))]


@pytest.mark.parametrize("function", UNARY + BINARY, ids=lambda function: function.__name__)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fast_path_agrees_with_the_dispatcher(function, dtype):
    operands = np.meshgrid(*[np.array(VALUES, dtype)] * (1 if function in UNARY else 2))
    with mx.profiler.profile() as profile:
        expected = both_ways(function, operands)
    assert "portable" in str(profile)
    for ours, theirs in zip(both_ways(function, operands), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("function", [*BINARY, operator.pow], ids=lambda each: each.__name__)
@pytest.mark.parametrize("number", [0, -3, 0.1, 1e39, 10**30, np.inf, np.nan, True])
def test_a_number_on_the_right_agrees_with_the_dispatcher(function, number):
    operands = [np.array(VALUES, "float32")]
    with mx.profiler.profile():
        expected = both_ways(lambda x: function(x, number), operands)
    for ours, theirs in zip(
        both_ways(lambda x: function(x, number), operands), expected, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_write_to_what_a_fast_path_saved_is_noticed():
    x, w = nd.ones(3), nd.ones(3)
    w.attach_grad()
    with autograd.record():
        y = x * w
    x += 1
    with pytest.raises(mx.MXNetError, match="written to after it was recorded"):
        y.backward()


@pytest.mark.parametrize(
    "key", [1, -1, np.s_[1:], np.s_[::2], np.s_[1, 2], np.s_[:, -1], np.s_[5:]], ids=str
)
def test_fast_indexing_agrees_with_its_operator(key):
    def is_view():
        x = nd.zeros((3, 4))
        x[key][:] = 1
        return bool(x.sum())

    operands = [np.arange(12.0).reshape(3, 4)]
    with mx.profiler.profile():
        expected, view = both_ways(lambda x: x[key], operands), is_view()
    np.testing.assert_equal(both_ways(lambda x: x[key], operands), expected)
    assert is_view() == view
