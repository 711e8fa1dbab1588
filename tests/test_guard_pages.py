"""The tuned and the fused CPU kernels on odd sizes. It runs only with `--guard-pages`.

Any other tests can run with that option too. `NDGRAD_DRAWS` sets how many sizes each case gets.
"""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.gluon import nn
from tests.compiler.helpers import assert_close, hybridized
from tests.support.devices import on_device

pytestmark = pytest.mark.skipif("not config.getoption('guard_pages')", reason="needs --guard-pages")

DRAWS = int(os.environ.get("NDGRAD_DRAWS", "8"))
SIZES = 1, 2, 3, 5, 7, 9, 15, 17, 31, 33, 47, 63, 65, 129, 257  # around vectors, tiles and panels


class Draws:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self, most=257):
        return self.one_of(*(size for size in SIZES if size <= most))

    def floats(self, *shape, dtype="float32"):
        return nd.array(self.rng.normal(size=shape), dtype=dtype)

    def ids(self, bound, count):
        """They include the last row and, if there are two, the first."""
        ids = self.rng.integers(bound, size=count)
        ids[0], ids[-1] = 0, bound - 1
        return nd.array(ids, dtype="int64")

    def csr(self, rows, columns):
        values = self.rng.normal(size=(rows, columns)) * (self.rng.random((rows, columns)) < 0.3)
        values[0, 0] = values[-1, -1] = 1
        return nd.array(values).tostype("csr")


# Each case gives a function and its inputs.


def loops(draw):
    def function(x, row, column):
        y = nd.tanh(x * row + column)
        centred = y - y.mean(axis=1, keepdims=True)
        return centred.sum(axis=0), y.max(axis=1), y.T * 2, y[::-1, ::2] + 1, nd.concat(y, x).exp()

    rows, width, dtype = draw.size(), draw.one_of(draw.size(), 4099), draw.one_of("f4", "f4", "f8")
    shapes = (rows, width), (1, width), (rows, 1)
    return function, [draw.floats(*shape, dtype=dtype) for shape in shapes]


def normalizations(draw):
    def function(x, gamma, beta):
        axis = x.ndim - 1 if len(gamma) == x.shape[-1] else 1
        return (
            nd.LayerNorm(x, gamma, beta, axis=axis, eps=0.1),
            nd.softmax(x, axis=axis),
            nd.L2Normalization(x, eps=0.1, mode="channel"),
            x.norm(axis=axis),
        )

    shape = draw.size(9), draw.size(), draw.size(65)
    width = draw.one_of(*shape[1:])
    return function, [draw.floats(*shape), draw.floats(width), draw.floats(width)]


def products(draw):
    def function(x, weight, bias, other):
        y = nd.tanh(nd.FullyConnected(x, weight, bias, len(bias)) / 16)
        return nd.dot(y, other, transpose_a=True), nd.batch_dot(x[None], weight.T[None])

    rows, depth, width = draw.size(), draw.one_of(draw.size(), 1031), draw.size()
    shapes = (rows, depth), (width, depth), (width,), (rows, draw.size())
    return function, [draw.floats(*shape) for shape in shapes]


def _convolution(draw, channels, filters, kernel, **options):
    def function(x, weight, bias):
        return [nd.Convolution(x, weight, bias, kernel, num_filter=filters, **options)]

    x = draw.floats(draw.size(3), channels, draw.size(15) + 8, draw.size(33) + 8)
    weight = draw.floats(filters, channels // options.get("num_group", 1), *kernel)
    return function, [x, weight, draw.floats(filters)]


def _window(draw):
    kernel = draw.one_of(1, 2, 3, 5), draw.one_of(1, 3, 5)
    stride, dilate = (draw.one_of(1, 2),) * 2, (draw.one_of(1, 1, 2),) * 2
    pad = draw.one_of(0, 1, 2), draw.one_of(0, 1)
    return {"kernel": kernel, "stride": stride, "dilate": dilate, "pad": pad}


def convolutions(draw):
    groups = draw.one_of(1, 1, 3)
    channels, filters = groups * draw.size(17), groups * draw.size(33)
    return _convolution(draw, channels, filters, num_group=groups, **_window(draw))


def depthwise_convolutions(draw):
    channels = draw.size(33) + 2
    return _convolution(draw, channels, channels, num_group=channels, **_window(draw))


def winograd_convolutions(draw):
    pad = draw.one_of(0, 1), draw.one_of(0, 1)
    return _convolution(draw, 64 + draw.size(7), 64 + draw.size(7), (3, 3), pad=pad)


def pooling(draw):
    options = _window(draw) | {"pad": (0, 0), "pooling_convention": draw.one_of("valid", "full")}
    del options["dilate"]
    x = draw.floats(draw.size(3), draw.size(17), draw.size(17) + 4, draw.size(65) + 4)
    return lambda x: [nd.Pooling(x, pool_type=kind, **options) for kind in ("max", "avg")], [x]


def bags(draw):
    def function(ids, offsets, table, weights):
        weighted = nd.embedding_bag(ids, offsets, table, "sum", per_sample_weights=weights)
        pooled = [nd.embedding_bag(ids, offsets, table, mode) for mode in ("mean", "max")]
        return [weighted, *pooled, nd.Embedding(ids, table)]

    rows, count = draw.size(), draw.one_of(draw.size(), 1031)
    offsets = nd.array([0, *sorted(draw.rng.integers(count + 1, size=draw.size())), count])
    table = draw.floats(rows, draw.size())
    return function, [draw.ids(rows, count), offsets.astype("int64"), table, draw.floats(count)]


def segments(draw):
    def function(x, ids):
        pooled = [nd.segment_reduce(x, ids, count, mode) for mode in ("sum", "mean", "max")]
        return [*pooled, nd.segment_softmax(x, ids, count)]

    count, rows = draw.size(), draw.one_of(draw.size(), 1031)
    return function, [draw.floats(rows, draw.size()), draw.ids(count, rows)]


def attention(draw):
    def function(edges, queries, keys):
        weights = nd.sparse.softmax(edges, nd.sparse.sddmm(edges, queries, keys) / 8)
        return nd.sparse.dot(edges, keys, values=weights), nd.dot(edges, keys.flatten())

    rows, columns, heads, width = draw.size(), draw.size(), draw.size(5), draw.size(65)
    features = [draw.floats(count, heads, width) for count in (rows, columns)]
    return function, [draw.csr(rows, columns), *features]


def topk(draw):
    def function(x, queries, table):
        best = nd.topk(x, k=k, ret_typ="value"), nd.topk(x, k=k, ret_typ="value", is_ascend=True)
        with autograd.pause():
            return *best, nd.topk_dot(queries, table, k)[0]

    length, width = draw.one_of(draw.size(), 4099, 20_011), draw.size(33)
    k = draw.size(min(length, 129))
    shapes = (draw.size(9), length), (draw.size(17), width), (length, width)
    return function, [draw.floats(*shape) for shape in shapes]


def trained(function):
    """It also gives the gradients of the dense floats among its inputs."""

    def step(*inputs):
        with autograd.record():
            results = list(function(*inputs))
            loss = sum(y.square().sum() for y in results)
        loss.backward()
        return results + [x.grad.copy() for x in inputs if x.grad is not None]

    return step


CASES = [
    loops, normalizations, products, convolutions, depthwise_convolutions, winograd_convolutions,
    pooling, bags, segments, attention, topk,
]  # fmt: skip


@pytest.mark.parametrize("seed", range(DRAWS))
@pytest.mark.parametrize("case", CASES)
def test_eager_and_compiled_calls_agree_with_numpy(case, seed):
    function, inputs = case(Draws(seed))
    for x in inputs:
        if x.stype == "default" and np.issubdtype(x.dtype, np.floating):
            x.attach_grad()
    with on_device("portable"):
        expected = trained(function)(*inputs)
    with on_device("tuned"):
        block = hybridized(function)
        for step in trained(function), trained(block), mx.jit(trained(function)), block:
            for _ in range(2):  # the second is a replay
                for got, want in zip(step(*inputs), expected, strict=False):
                    want = want.asnumpy()
                    np.testing.assert_allclose(
                        got.asnumpy(), want, atol=2e-4 * (abs(want).max() + 1)
                    )


@pytest.mark.parametrize("seed", range(DRAWS))
def test_a_network_fused_for_prediction(seed):
    draw, net = Draws(seed), nn.HybridSequential()
    width = draw.size(33) + 2
    net.add(nn.Conv2D(width, 3, draw.one_of(1, 2), 1), nn.BatchNorm(), nn.Activation("relu"))
    net.add(nn.Conv2D(width, 3, padding=1, groups=width), nn.MaxPool2D(3, 2, 1))
    net.add(nn.Conv2D(draw.size(65), 1), nn.GlobalAvgPool2D(), nn.Dense(draw.size()))
    mx.random.seed(seed)
    net.initialize(mx.init.Xavier())
    x = draw.floats(draw.size(5), draw.size(9), draw.size(33), draw.size(33))
    with on_device("portable"):
        expected = net(x)
    net.hybridize()
    assert_close([net(x), net(x)], [expected, expected], 1e-4)
    assert mx.operator.explain(net, x).fused


@pytest.mark.parametrize("seed", range(DRAWS))
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.filterwarnings("ignore:.*float16 rounds")
def test_tables_and_their_updates(dtype, seed):
    def tables(tier):
        draw = Draws(seed)
        shapes, batch = [(draw.size(), draw.size(65)) for _ in range(3)], draw.size(33)
        net = nn.EmbeddingBags(shapes, dtype=dtype, out_dtype="float32")
        hashed = nn.HashEmbedding(draw.size(33), capacity=3 * batch + 1)
        with on_device(tier):
            for layer in net, hashed:
                layer.initialize(mx.init.Constant(0.5), force_reinit=True)
            name, lazy = draw.one_of(("groupadagrad", None), ("sgd", "exact"), ("adagrad", True))
            options = {"multi_precision": lazy == "exact"} | ({"lazy_update": lazy} if lazy else {})
            weights = [*net.collect_params().values(), *hashed.collect_params().values()]
            trainer = mx.gluon.Trainer(weights, name, options)
            for _ in range(3):
                ids = nd.concat(*(draw.ids(rows, batch) for rows, _ in shapes), dim=0)
                with autograd.record():
                    results = [net(ids, nd.arange(3 * batch + 1)), hashed(ids)]
                autograd.backward(results)
                trainer.step(batch)
            return results

    assert_close(tables("tuned"), tables("portable"), 2e-3)


def test_a_kernel_that_reads_one_element_too_many_does_crash(pytestconfig):
    code = """if True:
        import sys, numpy as np
        from tests.support import guard_pages
        guard_pages.install(sys.argv[1])
        import ndgrad as mx
        from ndgrad.operator.kernels.rows import gather_rows
        table = np.from_dlpack(mx.nd.ones((33_001, 1)) + 1)
        for row in 0, {"start": -1, "end": len(table)}[sys.argv[1]]:
            print(gather_rows(np, table, np.full(2000, row))[0], flush=True)
    """
    command = [sys.executable, "-c", code, pytestconfig.getoption("guard_pages")]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("[2.]\n", -signal.SIGSEGV)
