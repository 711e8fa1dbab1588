"""Compiled code follows what changes without a call of ndgrad's."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd
from ndgrad.gluon import nn
from tests.compiler.helpers import assert_close, hybridized, noise


def layer(x, w):
    return nd.relu(nd.FullyConnected(x, w, no_bias=True, num_hidden=len(w))) + 1


def imported(convert):
    memory = noise(64, 64).asnumpy()
    return convert(memory), lambda: memory


def exported(part):
    weight = noise(64, 64)
    return weight, lambda: np.from_dlpack(part(weight))


@pytest.mark.skipif(np.__version__.startswith("2.0."), reason="its DLPack arrays are read-only")
@pytest.mark.parametrize("compiled", [hybridized, mx.jit])
@pytest.mark.parametrize(
    ("share", "how"),
    [
        (imported, nd.from_numpy),
        (imported, nd.from_dlpack),
        (exported, lambda w: w),
        (exported, lambda w: w[3:9]),
    ],
)
def test_a_weight_that_another_library_writes(compiled, share, how):
    (w, memory), x, predict = share(how), noise(16, 64, seed=1), compiled(layer)
    for step in range(5):
        assert_close(predict(x, w), layer(x, w))
        if step == 2:
            w[0] = 0.5  # which must not make it forget
        elif step:
            memory()[:] *= -1


def test_a_buffer_that_is_refilled_inside_a_block():
    def unrolled(state):
        buffer = np.zeros(3, np.float32)
        for step in range(3):
            buffer[:] = step
            state = nd.tanh(state + nd.from_numpy(buffer))
        return state

    assert_close(hybridized(unrolled)(noise(3)), unrolled(noise(3)))


def test_a_users_parameter_class_is_asked_at_every_call():
    class Scaled(gluon.Parameter):
        def data(self, ctx=None):
            return super().data(ctx) * self.scale

    net = nn.Dense(1, use_bias=False, in_units=1)
    net.initialize(mx.init.One())
    net.weight.__class__ = Scaled
    net.hybridize()
    for net.weight.scale in range(6):
        assert net(nd.ones((1, 1))).asscalar() == net.weight.scale
