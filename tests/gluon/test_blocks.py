"""Blocks, their checkpoints, and the Trainer in one process."""

import copy
import pickle

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn

X = np.random.default_rng(0).normal(size=(6, 3))


def model(ctx=None):
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(4, "tanh", in_units=3), nn.Dense(2, in_units=4))
    mx.random.seed(0)
    net.initialize(mx.init.Xavier(), ctx)
    return net


def values(net):
    return [x.asnumpy().tolist() for p in net.collect_params().values() for x in p.list_data()]


def adam(net):
    schedule = mx.lr_scheduler.FactorScheduler(1, 0.8)
    options = {"learning_rate": 0.1, "lr_scheduler": schedule}
    return gluon.Trainer(net.collect_params(), "adam", options)


def train(net, trainer, steps=3):
    contexts, dtype = net[0].weight.list_ctx(), net[0].weight.dtype
    for _ in range(steps):
        parts = gluon.utils.split_and_load(nd.array(X, dtype=dtype), contexts)
        with autograd.record():
            losses = [(net(x) - 1).square() for x in parts]
        autograd.backward(losses)
        trainer.step(len(X))


@pytest.mark.parametrize(
    ("last_bias", "cause"),
    [
        ({}, "lacks '1.bias'"),
        ({"1.bias": (3,)}, "shape"),
        ({"1.bias": (2, 1)}, "shape"),
        ({"1.bias": (2,), "more": (1,)}, "ignore_extra"),
    ],
)
def test_failed_load_changes_nothing(tmp_path, last_bias, cause):
    net, path = model(), tmp_path / "net.params"
    shapes = {"0.weight": (4, 3), "0.bias": (4,), "1.weight": (2, 4), **last_bias}
    nd.save(path, {name: nd.ones(shape) for name, shape in shapes.items()})
    with pytest.raises(mx.MXNetError, match=rf"net\.params.*{cause}"):
        net.load_parameters(path)
    assert values(net) == values(model())


def test_loading_another_dtype(tmp_path):
    net, half, path = model(), model(), tmp_path / "half.params"
    half.cast("float16")
    half.save_parameters(path)
    with pytest.raises(mx.MXNetError, match="cast_dtype"):
        net.load_parameters(path)
    for source, dtype in (("current", np.float32), ("saved", np.float16)):
        net.load_parameters(path, cast_dtype=True, dtype_source=source)
        assert net[0].weight.data().dtype == net[0].weight.grad().dtype == dtype
        assert values(net) == values(half)


def test_dense_and_sparse_tables_share_checkpoints(tmp_path):
    dense, sparse = nn.Embedding(5, 2), gluon.contrib.nn.SparseEmbedding(5, 2)
    path, ids = tmp_path / "table.params", nd.array([4, 0])
    for source, target in ((dense, sparse), (sparse, dense)):
        source.initialize(force_reinit=True)
        source.save_parameters(path)
        target.load_parameters(path)
        assert mx.test_utils.same(source(ids), target(ids))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_train_on_their_own(duplicate):
    net = model()
    twin = duplicate(net)
    train(twin, adam(twin))
    assert values(net) == values(model())
    train(net, adam(net))
    assert values(net) == values(twin)


def test_several_contexts_train_like_one():
    one, three = model(), model([mx.cpu(i) for i in range(3)])
    for net in (one, three):
        train(net, adam(net))
    for wanted, param in zip(values(one), three.collect_params().values(), strict=True):
        for replica in param.list_data():
            np.testing.assert_allclose(replica.asnumpy(), wanted, atol=1e-5)


@pytest.mark.parametrize("devices", [1, 2])
def test_exact_resume(tmp_path, devices):
    net, resumed = (model([mx.cpu(i) for i in range(devices)]) for _ in range(2))
    trainer, later = adam(net), adam(resumed)
    train(net, trainer)
    net.save_parameters(tmp_path / "params")
    trainer.save_states(tmp_path / "states")
    resumed.load_parameters(tmp_path / "params")
    later.load_states(tmp_path / "states")
    train(net, trainer)
    train(resumed, later)
    assert values(resumed) == values(net)


def test_stale_gradients_are_refused():
    net = model()
    trainer = adam(net)
    with autograd.record():
        loss = net[0](nd.array(X))
    loss.backward()
    with pytest.raises(mx.MXNetError, match="net_dense1"):
        trainer.step(1)
    assert values(net) == values(model())
    trainer.step(1, ignore_stale_grad=True)
    assert [a == b for a, b in zip(values(net), values(model()), strict=True)] == [0, 0, 1, 1]


def test_half_precision_follows_single():
    single, half = model(), model()
    half.cast("float16")
    for net in (single, half):
        options = {"learning_rate": 0.1, "momentum": 0.9, "multi_precision": True}
        train(net, gluon.Trainer(net.collect_params(), "sgd", options))
    assert half[0].weight.data().dtype == np.float16
    np.testing.assert_allclose(values(half)[0], values(single)[0], atol=5e-3)


def test_sparse_gradients_on_several_contexts():
    contexts, table = [mx.cpu(0), mx.cpu(1)], nn.Embedding(4, 1, sparse_grad=True)
    table.initialize("zeros", contexts)
    trainer = gluon.Trainer(table.collect_params(), "sgd", {"learning_rate": 1})
    with autograd.record():
        rows = [table(ids) for ids in gluon.utils.split_and_load([0, 3, 3, 1], contexts)]
    autograd.backward(rows)
    trainer.step(1)
    assert {gradient.stype for gradient in table.weight.list_grad()} == {"row_sparse"}
    assert values(table) == [[[-1], [-1], [0], [-2]]] * 2


def test_common_mistakes_are_explained():
    with pytest.raises(mx.MXNetError, match=r"initialize\(\)"):
        nn.Dense(2)(nd.ones((1, 2)))
    with pytest.raises(mx.MXNetError, match=r"not on cpu\(1\)"):
        model()(nd.ones((1, 3), mx.cpu(1)))
    holder = nn.Block()
    holder.layers = [nn.Dense(2)]
    with pytest.warns(UserWarning, match="not its children"):
        holder.collect_params()


def test_a_bidirectional_cell_names_its_outputs():
    cell = gluon.rnn.BidirectionalCell(gluon.rnn.RNNCell(1), gluon.rnn.RNNCell(1), "both_")
    outputs, _ = cell.unroll(2, mx.sym.var("data"))
    assert [each.name for each in outputs] == ["both_t0", "both_t1"]


def test_dynamic_unroll_refuses_an_unknown_layout():
    unroll = gluon.contrib.rnn.rnn_cell.dynamic_unroll
    with pytest.raises(mx.MXNetError, match=r"dynamic_unroll.*layout"):
        unroll(gluon.rnn.RNNCell(1), nd.ones((1, 1, 1)), [nd.ones((1, 1))], layout="NCT")


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("num_devices", [None, 2])
def test_sync_batch_norm_warns_that_each_device_has_its_own_statistics(num_devices, hybridize):
    devices = [mx.cpu(0), mx.cpu(1)]
    layer = gluon.contrib.nn.SyncBatchNorm(num_devices=num_devices)
    layer.initialize(ctx=devices)
    layer.hybridize(hybridize)
    parts = gluon.utils.split_and_load([[0], [20], [100], [120]], devices)
    with pytest.warns(UserWarning, match="each of the 2 devices"), autograd.record():
        results = [layer(part).asnumpy().ravel() for part in parts]
    np.testing.assert_allclose(results, [[-1, 1], [-1, 1]], rtol=1e-5)
    np.testing.assert_allclose([float(x) for x in layer.running_mean.list_data()], [1, 11], 1e-5)


def test_what_will_not_be_used_gives_a_warning():
    model().hybridize(backend="MKLDNN")  # only a hint
    with pytest.warns(UserWarning, match="Dense is not a RecurrentCell"):
        gluon.rnn.SequentialRNNCell().add(nn.Dense(2))


def test_a_row_sparse_table_says_that_it_has_no_graph(tmp_path):
    net = nn.HybridSequential()
    net.add(gluon.contrib.nn.SparseEmbedding(3, 2))
    net.initialize()
    with pytest.raises(NotImplementedError, match="SparseEmbedding has no form as a graph"):
        net.export(str(tmp_path / "net"))
