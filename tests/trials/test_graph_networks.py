"""Graph networks in `mx.np`, compiled and in strict mode, train as their dense forms do eagerly."""

import tracemalloc

import numpy as onp
import pytest
import scipy.sparse

import ndgrad as mx
from ndgrad import autograd, gluon, nd, np, npx
from ndgrad.gluon import nn

WIDTH, CLASSES, HEADS = 6, 3, 2


@pytest.fixture(autouse=True)
def numpy_mode():
    npx.set_np()
    yield
    npx.reset_np()


class Network(gluon.HybridBlock):
    def __init__(self, graph, dropout=0.0):
        super().__init__()
        self.first, self.last = nn.Dense(WIDTH, in_units=WIDTH), nn.Dense(CLASSES, in_units=WIDTH)
        self.dropout = nn.Dropout(dropout)


class Convolution(Network):
    """It learns the edges' weights, and takes sparse features."""

    def __init__(self, graph, dropout=0.0):
        super().__init__(graph, dropout)
        self.weights = gluon.Parameter("weights", shape=(graph.nnz,))

    def hybrid_forward(self, F, a, x, weights):
        if a.stype == "csr":
            a, x = a.with_values(npx.sigmoid(weights)), x.with_values(self.dropout(x.values()))
        else:
            places = npx.one_hot(np.flatnonzero(a), a.size)
            a = np.dot(npx.sigmoid(weights), places).reshape(a.shape)
        scale = 1 / np.sqrt(np.sum(a, axis=1) + 1)
        a = scale[:, None] * a * scale[None, :]
        return np.dot(a, self.last(self.dropout(npx.relu(a @ self.first(x)))))


class Attention(Network):
    def hybrid_forward(self, F, a, x):
        h = self.first(x).reshape(len(x), HEADS, -1)
        if a.stype == "csr":
            scores = npx.leaky_relu(nd.sparse.sddmm(a, h, h))
            h = nd.sparse.dot(a, h, values=self.dropout(nd.sparse.softmax(a, scores)))
        else:
            scores = np.exp(npx.leaky_relu(np.einsum("ihd,jhd->ijh", h, h))) * a[..., None]
            totals = np.maximum(scores.sum(axis=1, keepdims=True), 1e-9)
            h = np.einsum("ijh,jhd->ihd", scores / totals, h)
        return self.last(np.tanh(h))


class Sage(Network):
    """It learns a vector for each node. The first columns of a block are the nodes of its rows."""

    def __init__(self, graph, dropout=0.0):
        super().__init__(graph, dropout)
        self.nodes = nn.Embedding(graph.shape[0], WIDTH, sparse_grad=True)

    def hybrid_forward(self, F, block, ids):
        x = self.nodes(ids)
        means = (block @ x) / np.maximum(np.sum(block, axis=1, keepdims=True), 1)
        return self.last(self.dropout(np.tanh(x[: len(block)] + self.first(means))))


def make_graph(nodes):
    """Its first and last nodes are isolated."""
    ends = onp.random.default_rng(0).integers(1, nodes - 1, (2, 3 * nodes))
    graph = scipy.sparse.csr_matrix((onp.ones(3 * nodes, "float32"), ends), shape=(nodes, nodes))
    return graph.sign()


def batches(kind, graph, convert):
    random, nodes = onp.random.default_rng(1), graph.shape[0]
    for size in (5, 1, 9, 5):
        if kind is Sage:
            rows = random.choice(nodes, size, replace=False)
            ids = onp.concatenate([rows, onp.setdiff1d(graph[rows].indices, rows)])
            a, x = convert(graph[rows][:, ids]), np.array(ids)
        else:
            features = random.normal(size=(nodes, WIDTH)).clip(0).astype("float32")
            a, x = convert(graph), convert(scipy.sparse.csr_matrix(features))
        mask = random.random(len(a)) < 0.5
        mask[0] = True
        yield a, x, np.array(random.integers(0, CLASSES, len(a))), np.array(mask)


def train(kind, graph, mode, dropout=0.0):
    """The model, and the loss and the gradients of each step."""
    mx.random.seed(0)
    net = kind(graph, dropout)
    net.initialize(mx.init.Normal(0.4))
    net.hybridize(mode in ("hybridize", "jit"))
    params, criterion = net.collect_params(), gluon.loss.SoftmaxCrossEntropyLoss()
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 0.5})

    def step(a, x, labels, mask):
        with autograd.record():
            loss = criterion(net(a, x), labels)[mask].mean()
        loss.backward()
        trainer.step(1)
        return loss

    step, history = mx.jit(step) if mode == "jit" else step, []
    convert = (lambda x: np.array(x.toarray())) if mode == "dense" else nd.sparse.csr_matrix
    for batch in batches(kind, graph, convert):
        history += [step(*batch).asnumpy(), *(p.grad().asnumpy() for p in params.values())]
    return net, history


def assert_same(history, expected):
    for got, want in zip(history, expected, strict=True):
        onp.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("mode", ["hybridize", "jit"])
@pytest.mark.parametrize("kind", [Convolution, Attention, Sage])
def test_losses_and_gradients(kind, mode):
    graph = make_graph(20)
    assert_same(train(kind, graph, mode)[1], train(kind, graph, "dense")[1])
    assert_same(train(kind, graph, mode, 0.3)[1], train(kind, graph, "eager", 0.3)[1])


@pytest.mark.parametrize("kind", [Convolution, Attention, Sage])
def test_a_saved_model_predicts_the_same(kind, tmp_path):
    graph, path = make_graph(20), str(tmp_path / "net.params")
    net, loaded = train(kind, graph, "hybridize", 0.3)[0], kind(graph, 0.3)
    net.save_parameters(path)
    loaded.load_parameters(path)
    a, x, *_ = next(batches(kind, graph, nd.sparse.csr_matrix))
    assert_same([loaded(a, x).asnumpy()], [net(a, x).asnumpy()])


@pytest.mark.parametrize("kind", [Convolution, Attention, Sage])
def test_nothing_has_the_size_of_a_dense_graph(kind):
    graph = make_graph(10_000)
    train(kind, graph, "hybridize", 0.3)  # so that compiling is not counted
    tracemalloc.start()
    try:
        net, _ = train(kind, graph, "hybridize", 0.3)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10_000**2 / 2
    assert kind is not Sage or net.nodes.weight.grad().stype == "row_sparse"
