"""`hybridize()` changes a block's speed, never its results or its errors."""

import copy
import gc
import pickle
import random
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.compiler import fuser
from ndgrad.gluon import nn
from tests.compiler.helpers import assert_close, hybridized, is_all_fused, noise, variable
from tests.support.devices import on_threads


def as_when_eager(build, use, calls=4):
    """`use(block, step)` gives the same arrays whether or not the block is hybridized."""
    runs = []
    for active in (False, True):
        random.seed(0), mx.random.seed(0)
        block = build()
        block.initialize()
        block.hybridize(active)
        runs.append([use(block, step) for step in range(calls)])  # read later, so that reuse shows
    assert_close(runs[1], runs[0])


def perceptron():
    net = nn.HybridSequential()
    net.add(nn.Dense(4, "tanh"), nn.Dense(2))
    return net


def chain(x, w):
    return nd.tanh(x * w + 1) * x


def test_python_that_changes_between_calls():
    state = {}

    def function(x):
        y = nd.softmax(x / state["temperature"]) ** state["power"]
        y = y if random.random() < 0.5 else y + nd.tanh(x)
        return y * 2 if y.sum().asscalar() > 1 else -y

    def use(block, step):
        state.update(temperature=1.0 + step, power=1 + step % 2)
        return block(noise(3, seed=step))

    as_when_eager(lambda: hybridized(function), use, calls=8)


def test_a_number_that_changes_compiles_nothing_new():
    gains = []
    block = hybridized(lambda x: nd.tanh(x * gains[-1]) + 1)
    for gain in range(5):
        gains.append(gain / 7)
        assert_close(block(nd.ones(3)), nd.tanh(nd.ones(3) * gain / 7) + 1)
    assert block._HybridBlock__hybridized._novel <= 1


def test_kept_intermediates_and_views():
    kept = []

    def function(x):
        weights = nd.softmax(x)
        kept.extend([weights, weights.reshape(-1)])
        assert (weights.shape, weights.dtype, weights.ctx) == (x.shape, x.dtype, x.ctx)
        return weights * x, x[0]

    x = noise(2, 3)
    y, row = hybridized(function)(x)
    assert_close([y, kept[0]], [nd.softmax(x) * x, nd.softmax(x)])
    assert {type(y), type(kept[0])} == {nd.NDArray}
    kept[1][:], row[:] = 7, 8
    assert kept[0].min() == 7 and x[0].min() == 8


def test_an_input_that_is_written_inside_the_block():
    def function(x):
        before = nd.tanh(x) * 2
        x += 1
        return before + x

    as_when_eager(lambda: hybridized(function), lambda block, step: block(noise(3, seed=step)))


def test_a_failure_names_the_operator_and_leaves_arrays_whole():
    kept = []

    def function(x):
        kept.append(x * 2 + 1)
        return nd.dot(kept[0], nd.ones(5))

    with pytest.raises(mx.MXNetError, match=r"^dot: .*\(3,\)") as caught:
        hybridized(function)(nd.ones(3))
    assert any("nd.dot(kept[0]" in str(entry.statement) for entry in caught.traceback)
    assert kept[0].asnumpy().tolist() == [3, 3, 3]


def test_another_thread_reads_a_deferred_array():
    seen = []

    def function(x):
        y = x * 2 + 1
        thread = threading.Thread(target=lambda: seen.append(y.asnumpy()))
        thread.start(), thread.join()
        return y * y

    assert hybridized(function)(nd.ones(2)).asnumpy().tolist() == [9, 9]
    assert seen[0].tolist() == [3, 3]


def test_two_calls_before_one_backward():
    def use(block, step):
        with autograd.record():
            loss = (block(noise(2, 3, seed=step)) * block(nd.ones((2, 3)))).sum()
        loss.backward()
        return [p.grad().copy() for p in block.collect_params().values()]

    as_when_eager(perceptron, use)


def test_second_derivatives():
    def use(block, step):
        x = variable(2, 3, seed=step)
        with autograd.record():
            penalty = autograd.grad(block(x), [x], create_graph=True)[0].square().sum()
        penalty.backward()
        return [block[0].weight.grad().copy(), x.grad]

    as_when_eager(perceptron, use)


def test_each_result_has_a_backward_pass_of_its_own():
    def use(block, step):
        x, w = variable(3, seed=step), variable(3, seed=9)
        w.grad[:] = 5
        with autograd.record():
            first, second = block(x, w)
        first.backward()
        untouched = w.grad.copy()
        second.backward()
        return [x.grad, untouched, w.grad]

    as_when_eager(lambda: hybridized(lambda x, w: (chain(x, x), chain(w, w))), use)


def test_a_blocked_gradient_leaves_the_graph_behind_it():
    def use(block, step):
        x, w = variable(3, seed=step), variable(3, seed=9)
        with autograd.record():
            hidden = nd.exp(x)
            y = block(hidden, w)
        y.backward()
        zero = x.grad.copy()
        hidden.backward()
        return [zero, x.grad, w.grad]

    as_when_eager(lambda: hybridized(lambda x, w: chain(nd.BlockGrad(x), w)), use)


def test_a_state_that_is_carried_past_a_backward_pass():
    w, states = variable(3), {}

    def use(block, step):
        with autograd.record():
            cell, states["h"] = block(states["h"] if step else nd.ones(3), w)
            loss = (states["h"] + cell).sum()
        loss.backward()
        return w.grad.copy()

    as_when_eager(lambda: hybridized(lambda h, w: (c := chain(h, w), nd.tanh(c))), use)


@pytest.mark.parametrize("active", [False, True])
def test_writes_between_forward_and_backward(active):
    """What ordinary calls do not save may be written, and what they do save may not."""
    x, w, block = variable(40), variable(40, seed=1), hybridized(lambda x, w: (x + 1) ** 3 * w)
    block.hybridize(active)
    with autograd.record():
        first, second = block(x, w), block(x, w)
    expected = 3 * (x + 1) ** 2 * w
    x[:] = 0
    first.backward()
    assert_close(x.grad, expected)
    w[:] = 0
    with pytest.raises(mx.MXNetError, match="input 1 of broadcast_mul was written"):
        second.backward()


def test_a_sparse_gradient_passes_through():
    table, ids = variable(50, 4, stype="row_sparse"), nd.array([3, 7])
    scale = variable(50, 4, seed=1)

    def use(block, step):
        with autograd.record():
            loss = nd.Embedding(ids, block(table, scale), 50, 4, sparse_grad=True).sum()
        loss.backward()
        assert table.grad.indices.asnumpy().tolist() == [3, 7]
        return [table.grad.copy(), scale.grad.copy()]

    as_when_eager(lambda: hybridized(lambda t, s: nd.tanh(t * 2 * s) * 3), use, calls=2)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_prediction_follows_the_weights(layout):
    def build():
        net, axis, last = nn.HybridSequential(), layout.index("C"), {"layout": layout}
        net.add(nn.Conv2D(5, 3, 2, (1, 0), **last), nn.BatchNorm(axis), nn.Activation("relu"))
        net.add(nn.Conv2D(5, 3, padding=2, dilation=2, groups=5, **last))
        net.add(nn.MaxPool2D(3, 2, 1, ceil_mode=True, **last), nn.Conv2D(20, 1, **last))
        net.add(nn.AvgPool2D(2, 1, 1, **last), nn.GlobalAvgPool2D(**last))
        net.add(nn.Dropout(0.5), nn.Dense(3))
        return net

    def use(net, step):
        x = noise(2, 9, 9, 9, seed=step)
        if step == 2:
            net[0].weight.data()[:] *= 3
        elif step == 3:
            net[-1].weight.set_data(noise(3, 20))
        elif step == 4:
            with autograd.train_mode():
                net(x * 3 + 1)
        elif step == 5:
            net.initialize(force_reinit=True)
            assert is_all_fused(net, x) == net._active
        return net(x)

    as_when_eager(build, use, calls=6)


def test_a_tree_of_built_in_blocks_notices_changes():
    def use(net, step):
        if step == 4:
            net[0].act = nn.Activation("relu")
        elif step == 8:
            net.add(nn.Activation("sigmoid"))
        elif step == 12:
            net[1].register_forward_pre_hook(lambda block, inputs: seen.append(step))
        elif step == 14:
            net.cast("float64")
        return net(noise(2, 3, seed=step, dtype="float64" if step >= 14 else "float32"))

    seen = []
    as_when_eager(perceptron, use, calls=16)
    assert len(seen) == 8


def test_a_tree_of_built_in_blocks_skips_its_python(monkeypatch):
    net, x = perceptron(), noise(2, 3)
    net.initialize()
    net.hybridize()
    first, _, _ = [net(x) for _ in range(3)]
    twins = [copy.deepcopy(net)(x), pickle.loads(pickle.dumps(net))(x)]
    monkeypatch.setattr(nd, "FullyConnected", None)
    assert all((y == first).min() == 1 for y in (net(x), *twins))


def test_nothing_keeps_a_model_alive():
    net = perceptron()
    net.initialize()
    net.hybridize()
    for _ in range(3):
        net(noise(2, 3))
    weight = weakref.ref(net[0].weight.data()._data)
    del net
    gc.collect()
    assert weight() is None


def test_a_block_that_never_repeats_goes_back_to_eager(monkeypatch):
    monkeypatch.setattr(fuser, "_PATIENCE", 3)
    block = hybridized(lambda x: x * 2 + x)
    fused = [is_all_fused(block, nd.ones(size)) for size in range(1001, 1006)]
    assert fused == [True, True, True, False, False]


def test_norms_neither_overflow_nor_underflow():
    block = hybridized(lambda x: (nd.L2Normalization(x, eps=0) * 2, nd.norm(x * 1, axis=1)))
    x = nd.array([[3e30, 4e30], [3e-30, 4e-30]])
    assert is_all_fused(block, x)
    unit, length = block(x)
    np.testing.assert_allclose(unit.asnumpy(), [[1.2, 1.6]] * 2, 1e-6)
    np.testing.assert_allclose(length.asnumpy(), [5e30, 5e-30], 1e-6)


def test_large_arrays_give_the_same_bits_on_any_number_of_threads():
    def function(x, gain, weight):
        y = x * nd.rsqrt(nd.mean(x * x, axis=1, keepdims=True) + 1e-6) * gain
        return nd.relu(nd.FullyConnected(y, weight, None, 70, True)), (y * y).sum()

    def results(function):
        arrays = variable(1000, 300), variable(300, seed=1), variable(70, 300, seed=2)
        with autograd.record():
            y, total = function(*arrays)
        autograd.backward([y, total])
        return [y, total, *(x.grad for x in arrays)]

    runs = []
    for count in (1, 3):
        with on_threads(count):
            runs.append(results(hybridized(function)))
    assert all(np.array_equal(a.asnumpy(), b.asnumpy()) for a, b in zip(*runs, strict=True))
    assert_close(runs[0], results(function))


def test_less_memory_is_held_for_the_backward_pass():
    def held(function):
        x, w = variable(200, 500), variable(500, seed=1)
        for _ in range(2):
            tracemalloc.start()
            with autograd.record():
                y = function(x, w)
            size = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            y.backward()
        return size / x.asnumpy().nbytes

    def function(x, w):
        return chain(chain(x, w), w)

    assert held(hybridized(function)) < 1.1 and held(function) > 3


def test_symbol_blocks_and_executors_are_fused():
    data = mx.sym.var("data")
    symbol = mx.sym.tanh(mx.sym.FullyConnected(data * 2, num_hidden=3, name="fc"))
    executor, block = symbol.simple_bind(mx.cpu(), data=(2, 4)), gluon.SymbolBlock(symbol, data)
    block.initialize()
    block(nd.ones((2, 4)))
    assert is_all_fused(block, nd.ones((2, 4)))
    assert "tanh" in mx.operator.explain(executor.forward).fused[-1].operators


def test_constants_as_the_operands_of_products():
    def function(w):
        ones, kernel = nd.ones((4, 4)), w.reshape(4, 1, 2, 2)
        products = (
            nd.FullyConnected(ones * 1, w, None, 4, True),
            nd.dot(w, ones),
            nd.dot(ones, ones),
        )
        image = nd.Convolution(
            nd.full((1, 1, 2, 2), 3), kernel, None, (2, 2), no_bias=True, num_filter=4
        )
        return *products, image, nd.pick(nd.ones((1, 1)), w[0, :1]) + 1

    w = noise(4, 4)
    assert_close(hybridized(function)(w), function(w))


def test_special_values_come_out_as_they_do_eagerly():
    def function(x):
        unary = nd.relu, nd.tanh, nd.sigmoid, nd.sqrt, nd.sign, nd.log1p, nd.max, nd.round
        return [f(x * 1) for f in unary] + [nd.log(nd.exp(x)), nd.clip(x, -1, 1) / x]

    x = nd.array([np.nan, np.inf, -np.inf, 0, -0.0, 1e-40, -95, 95, -2.5, 3e38])
    for got, want in zip(hybridized(function)(x), function(x), strict=True):
        np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), 1e-5)


@pytest.mark.parametrize("shapes", [((3, 5000), (20, 5000)), ((1, 300, 3, 3), (4, 300, 3, 3))])
def test_a_deep_product_is_summed_in_layers(shapes):
    def function(x, w):
        if x.ndim == 2:
            return nd.relu(nd.dot(x, w, transpose_b=True))
        return nd.relu(nd.Convolution(x, w, kernel=(3, 3), pad=(1, 1), num_filter=4, no_bias=True))

    x, w = (noise(*shape, seed=seed) for seed, shape in enumerate(shapes))
    assert is_all_fused(hybridized(function), x, w)
    assert_close(hybridized(function)(x, w), function(x, w))
