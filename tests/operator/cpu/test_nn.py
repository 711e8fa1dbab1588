"""The fused CPU kernels against the portable ones, across vector, tile and thread boundaries."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.core import threads
from ndgrad.operator import tiers
from ndgrad.operator.nn.cross_entropy import picked_log_softmax
from tests.support.devices import on_device

pytest.importorskip("numba")


def both_ways(function, shapes, wanted, dtype):
    rng = np.random.default_rng(0)

    def draw(shape):
        return nd.array(rng.standard_normal(shape)).astype(dtype)

    inputs = [draw(shape) for shape in shapes]
    for position in wanted:
        inputs[position].attach_grad()
    mx.random.seed(0)
    with autograd.record():
        y = function(*inputs)
    y.backward(draw(y.shape))
    return [y.asnumpy()] + [inputs[position].grad.asnumpy() for position in wanted]


@pytest.fixture
def compare(monkeypatch):
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)

    def run(function, *shapes, wanted=None, random=False):
        call = function, shapes, range(len(shapes)) if wanted is None else wanted
        results, before = [], tiers.tally.tuned_calls
        for count in (1, 3):
            monkeypatch.setattr(threads.pool, "size", count)
            with on_device("tuned"):
                results.append(both_ways(*call, "float32"))
        assert tiers.tally.tuned_calls >= before + 4
        with on_device("tuned" if random else "portable"):
            results.append(both_ways(*call, "float64"))
        for alone, shared, exact in zip(*results, strict=True):
            np.testing.assert_array_equal(alone, shared)
            np.testing.assert_allclose(alone, exact, 1e-5, 3e-6 * abs(exact).max())

    return run


@pytest.mark.parametrize(
    "shape", [(301, 1), (301, 7), (67, 16), (67, 33), (3, 5003), (2, 5, 2051), (7, 9, 3)], ids=str
)
def test_softmax(shape, compare):
    slices = np.random.default_rng(1).integers(0, shape[1] + 1, shape[:1] + shape[2:])
    compare(lambda x: nd.softmin(x, axis=1, temperature=0.3), shape)
    compare(lambda x: nd.log_softmax(x, axis=1), shape)
    compare(lambda x: picked_log_softmax(x, nd.array(slices), 1), shape)
    if len(shape) == 2:
        compare(lambda x: nd.softmax(x, nd.array(slices), use_length=True), shape)


@pytest.mark.parametrize("shape", [(131, 1031), (9001, 9), (700, 17, 7), (5, 3, 49)], ids=str)
@pytest.mark.parametrize("wanted", [(0, 1, 2), (0,), (1,)], ids=str)
def test_normalisations(shape, wanted, compare):
    def batch_norm(x, gamma, beta, **options):
        moving = nd.ones(shape[1]), nd.arange(shape[1]) + 1
        return nd.BatchNorm(x, gamma, beta, *moving, fix_gamma=False, **options)

    shapes = shape, shape[1], shape[1]
    compare(lambda *inputs: nd.LayerNorm(*inputs, axis=1), *shapes, wanted=wanted)
    compare(batch_norm, *shapes, wanted=wanted)
    if 0 in wanted:
        compare(lambda *inputs: batch_norm(*inputs, use_global_stats=True), *shapes, wanted=wanted)
    if len(shape) == 3:
        compare(nd.InstanceNorm, *shapes, wanted=wanted)


def test_activations_and_dropout(compare):
    for kind in ("leaky", "elu", "selu", "gelu"):
        compare(lambda x, kind=kind: nd.LeakyReLU(x, act_type=kind), (37, 101))
    compare(lambda x: nd.Activation(x, "softrelu"), (37, 101))
    compare(nd.Dropout, (37, 101), random=True)


@pytest.mark.parametrize(("mode", "gates"), [("lstm", 4), ("gru", 3)])
@pytest.mark.parametrize(("times", "batch", "size"), [(9, 13, 53), (8, 4, 1), (3, 2, 70)])
def test_recurrent_layers(mode, gates, times, batch, size, compare):
    def layer(x, flat, *states):
        design = {"mode": mode, "state_size": size, "num_layers": 1, "bidirectional": True}
        results = nd.RNN(x, flat * 0.125, *states, **design, state_outputs=True)
        return nd.concat(*(result.reshape(-1) for result in results), dim=0)

    states = [(2, batch, size)] * (gates - 2)
    compare(layer, (times, batch, 5), 2 * gates * size * (size + 7), *states)
