"""Under `set_np`, Gluon takes and gives `mx.np` arrays, with the values that `nd` gives."""

import threading

import numpy as onp
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, np, npx
from ndgrad.gluon import loss, nn, rnn

IMAGES, ROWS, STEPS = (2, 4, 6, 6), (3, 4), (5, 3, 4)
BLOCKS = {
    "Dense": (lambda: nn.Dense(3, "relu"), IMAGES),
    "Conv2D": (lambda: nn.Conv2D(3, 3, groups=1), IMAGES),
    "Conv2DTranspose": (lambda: nn.Conv2DTranspose(3, 2), IMAGES),
    "Embedding": (lambda: nn.Embedding(3, 2), ROWS),
    "Dropout": (lambda: nn.Dropout(0.5), ROWS),
    "GroupNorm": (lambda: nn.GroupNorm(2), IMAGES),
    "ReflectionPad2D": (lambda: nn.ReflectionPad2D(1), IMAGES),
    "PixelShuffle2D": (lambda: gluon.contrib.nn.PixelShuffle2D(2), IMAGES),
    "LSTM": (lambda: rnn.LSTM(3, 2, bidirectional=True), STEPS),
    "GRU": (lambda: rnn.GRU(3, layout="NTC"), STEPS),
    **{
        kind.__name__: (kind, IMAGES)
        for kind in (
            *(nn.BatchNorm, nn.LayerNorm, nn.InstanceNorm, nn.Flatten, nn.PReLU, nn.Swish, nn.GELU),
            *(nn.MaxPool2D, nn.GlobalAvgPool2D),
        )
    },
    **{
        kind.__name__: (kind, ROWS, ROWS)
        for kind in (
            *(loss.L2Loss, loss.L1Loss, loss.HuberLoss, loss.SigmoidBCELoss, loss.KLDivLoss),
            *(loss.HingeLoss, loss.SquaredHingeLoss, loss.LogisticLoss, loss.SDMLLoss),
        )
    },
    "PoissonNLLLoss": (lambda: loss.PoissonNLLLoss(compute_full=True), ROWS, ROWS),
    "SoftmaxCELoss": (loss.SoftmaxCELoss, ROWS, (3,), (3, 1)),
    "TripletLoss": (loss.TripletLoss, ROWS, ROWS, ROWS),
    "CosineEmbeddingLoss": (loss.CosineEmbeddingLoss, ROWS, ROWS, (3,)),
    "CTCLoss": (loss.CTCLoss, (3, 6, 5), (3, 2)),
}


def both_ways(make, shapes, array):
    mx.random.seed(0)
    rng, block = onp.random.default_rng(0), make()
    inputs = [array(rng.integers(0, 3, shape).astype("float32")) for shape in shapes]
    block.initialize(mx.init.Xavier())
    inputs[0].attach_grad()
    with autograd.record():
        result = block(*inputs)
    result.backward()
    params = [p for p in block.collect_params().values() if p.grad_req != "null"]
    return [result, inputs[0].grad, *(p.data() for p in params), *(p.grad() for p in params)]


@pytest.mark.parametrize("name", BLOCKS)
def test_blocks_give_what_they_give_for_nd(name):
    make, *shapes = BLOCKS[name]
    wanted = both_ways(make, shapes, nd.array)
    got = npx.use_np(both_ways)(make, shapes, np.array)
    for a, b in zip(got, wanted, strict=True):
        assert isinstance(a, np.ndarray) and not isinstance(b, np.ndarray)
        onp.testing.assert_array_equal(onp.atleast_1d(a.asnumpy()), b.asnumpy(), strict=True)


@pytest.mark.parametrize("kind", [rnn.RNNCell, rnn.LSTMCell, rnn.GRUCell])
def test_cells_unroll_with_lengths(kind, numpy_mode):
    cell = rnn.BidirectionalCell(kind(2), rnn.ZoneoutCell(kind(2), 0.5))
    cell.initialize()
    assert all(type(x) is np.ndarray for x in cell.begin_state(5))
    outputs, states = cell.unroll(3, np.ones(STEPS), None, "NTC", True, np.array([1, 2, 3, 3, 1]))
    assert all(isinstance(x, np.ndarray) for x in (outputs, *states))
    assert outputs.shape == (5, 3, 4) and not outputs[0, 1:].any()


def trained(optimizer, array, dtype="float32", **options):
    mx.random.seed(0)
    net = nn.Sequential()
    net.add(nn.Embedding(5, 4, sparse_grad=True), nn.Dense(2))
    net.initialize()
    net.cast(dtype)
    trainer = gluon.Trainer(net.collect_params(), optimizer, options)
    for _ in range(3):
        with autograd.record():
            total = (net(array([[1, 2], [2, 4]])) ** 2).sum()
        total.backward()
        gluon.utils.clip_global_norm([p.grad() for p in net.collect_params().values()], 1e-3)
        trainer.step(1)
    return [p.data().asnumpy() for p in net.collect_params().values()]


@pytest.mark.filterwarnings("ignore::ndgrad.StorageFallbackWarning")
@pytest.mark.parametrize(
    "optimizer", sorted(set(mx.optimizer.Optimizer.opt_registry) - {"groupadagrad"})
)
def test_optimizers_take_the_same_steps(optimizer):
    for options in ({}, {"dtype": "float16", "multi_precision": True}):
        got = npx.use_np(trained)(optimizer, np.array, **options)
        for a, b in zip(got, trained(optimizer, nd.array, **options), strict=True):
            onp.testing.assert_array_equal(a, b)


class Scaled(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.scale = self.params.get("scale", shape=(), init=mx.init.Constant(2))
        self.dense = nn.Dense(2)

    def hybrid_forward(self, F, x, scale):
        return F.npx.relu(self.dense(F.np.tanh(x))).sum() * scale


def test_a_parameter_may_have_no_axes(numpy_mode, tmp_path):
    net, other, x = Scaled(), Scaled(), np.ones((3, 4))
    net.initialize(mx.init.One())
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.5})
    with autograd.record():
        y = net(x)
    y.backward()
    trainer.step(1)
    assert y.shape == net.scale.data().shape == net.scale.grad().shape == ()
    assert net.scale.data().item() == pytest.approx(1.5)
    net.save_parameters(tmp_path / "net.params")
    trainer.save_states(tmp_path / "trainer.states")
    other.load_parameters(tmp_path / "net.params")
    assert other(x) == net(x)
    trainer.load_states(tmp_path / "trainer.states")
    with autograd.record():
        net(x).backward()
    trainer.step(1)
    trainer.save_checkpoint(tmp_path / "checkpoint")
    trainer.load_checkpoint(tmp_path / "checkpoint")
    assert net.scale.data().shape == () and net.scale.data() < 1.5


def test_an_initializer_gets_a_numpy_array(numpy_mode):
    class Thresholded(mx.init.Initializer):
        def _init_weight(self, name, data):
            data[:] = np.random.uniform(-10, 10, data.shape)
            data *= np.abs(data) >= 5

    for init in (
        "orthogonal",
        "msraprelu",
        "normal",
        mx.init.Constant(np.ones((9, 9))),
        Thresholded(),
    ):
        layer = nn.Dense(9, in_units=9)
        layer.initialize(init)
        assert (weight := layer.weight.data()).any()
    assert ((weight == 0) | (abs(weight) >= 5)).all()


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 1}, {"num_workers": 1, "thread_pool": True}]
)
def test_batches_are_numpy_arrays(options, numpy_mode):
    plain = gluon.data.ArrayDataset(np.ones((4, 3)), np.arange(4), onp.arange(4), nd.ones((4, 2)))
    for dataset in (plain, plain.transform_first(lambda x: x + 1)):
        batch = next(iter(gluon.data.DataLoader(dataset, 2, **options)))
        assert {type(x) for x in batch} == {np.ndarray}
        assert [x.shape for x in batch] == [(2, 3), (2,), (2,), (2, 2)]


def test_utils_and_metrics(numpy_mode):
    parts = gluon.utils.split_and_load(onp.ones((4, 2)), [mx.cpu(0), mx.cpu(1)])
    assert [(type(x), x.shape) for x in parts] == [(np.ndarray, (2, 2))] * 2
    labels, scores = np.array([0, 1, 1]), np.array([[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]])
    for name in ("accuracy", "f1", "ce"):
        metric, reference = mx.metric.create(name), mx.metric.create(name)
        metric.update([labels], [scores])
        reference.update([labels.as_nd_ndarray()], [scores.as_nd_ndarray()])
        assert metric.get() == reference.get()
    (mean := mx.metric.Loss()).update(None, scores.sum())
    assert mean.get()[1] == pytest.approx(3)


def test_set_np_holds_for_all_threads_and_a_scope_for_its_own():
    def in_thread():
        seen = []
        thread = threading.Thread(target=lambda: seen.append(npx.is_np_array()))
        thread.start()
        thread.join()
        return seen[0]

    with npx.np_array():
        assert npx.is_np_array() and not npx.is_np_shape() and not in_thread()
    npx.set_np()
    try:
        with npx.np_array(False):
            assert not npx.is_np_array() and in_thread()
    finally:
        npx.reset_np()
    assert not npx.is_np_array()
    with pytest.raises(ValueError, match="needs shape=True"):
        npx.set_np(shape=False)


def test_use_np_covers_a_class_and_what_it_inherits():
    @npx.use_np
    class Layer(nn.Dense):
        @property
        def active(self):
            return npx.is_np_array() and npx.is_np_shape()

    layer = Layer(2)
    layer.initialize()
    assert type(layer(np.ones((1, 3)))) is type(layer.weight.data()) is np.ndarray
    assert layer.active and not npx.is_np_array()


@pytest.mark.parametrize("array", [nd.array, np.array], ids=["nd", "np"])
@pytest.mark.parametrize("name", [name for name in BLOCKS if name.endswith("Loss")])
def test_losses_are_exported(name, array, tmp_path):
    make, *shapes = BLOCKS[name]
    rng, block = onp.random.default_rng(0), make()
    inputs = [array(rng.integers(0, 3, shape).astype("float32")) for shape in shapes]
    with npx.np_array(array is np.array):
        wanted, (graph, _) = block(*inputs), block.export(str(tmp_path / "loss"))
        got = gluon.SymbolBlock.imports(graph, [f"data{i}" for i in range(len(inputs))])(*inputs)
    onp.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), 1e-5, 1e-6, strict=True)


def test_an_unknown_size_is_shown_as_the_mode_marks_it():
    layer = nn.Dense(3)
    layer.initialize()
    for is_numpy, shape in (False, (3, 0)), (True, (3, -1)):
        with npx.np_shape(is_numpy):
            assert layer.weight.shape == shape
            assert not gluon.utils.shape_is_known(layer.weight.shape)
    layer(np.ones((1, 2)))
    assert layer.weight.shape == (3, 2)
