import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd
from ndgrad.contrib import amp
from tests.support.devices import on_device


@pytest.fixture(autouse=True)
def _undo_init(monkeypatch):
    monkeypatch.setattr(amp.amp, "_amp_initialized", False)
    yield
    amp.amp._hook.close()


def make_trainer(**options):
    weight = mx.gluon.Parameter("weight", shape=(2, 1), init="ones", **options)
    weight.initialize()
    trainer = mx.gluon.Trainer([weight], "sgd", {"learning_rate": 1, "rescale_grad": 0.5})
    amp.init_trainer(trainer)
    return weight, trainer


def backward(weight, trainer, factor):
    with mx.autograd.record():
        sparse = weight.grad().stype == "row_sparse"
        loss = factor * nd.Embedding(nd.arange(2), weight.data(), 2, 1, sparse_grad=sparse)
        with amp.scale_loss([loss], trainer) as scaled:
            mx.autograd.backward(scaled)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("early", [False, True])
def test_the_scale_cancels(stype, early):
    weight, trainer = make_trainer(grad_stype=stype)
    backward(weight, trainer, 3)
    if early:
        amp.unscale(trainer)
    assert weight.grad().asnumpy().max() == (3 if early else 3 * 2**16)
    trainer.step(2)
    assert weight.data().asnumpy().ravel().tolist() == [0.25, 0.25]


def test_an_overflow_skips_the_step_and_the_scale_follows_mxnets():
    weight, trainer = make_trainer()
    trainer._amp_loss_scaler._scale_seq_len, seen = 2, []
    for factor in np.inf, 1, 1, 1, np.nan, 1:
        backward(weight, trainer, factor)
        trainer.step(1)
        seen.append((trainer._amp_loss_scaler.loss_scale / 2**15, float(weight.data()[0])))
    assert seen == [(2, 1), (1, 0.5), (1, 0), (2, -0.5), (2, -0.5), (1, -1)]


def test_calls_on_a_card_are_cast_and_gradients_keep_their_dtype():
    with on_device("strict"):
        amp.init()
        net = mx.gluon.nn.Dense(3, weight_initializer="ones")
        net.initialize()
        x = nd.ones((2, 3))
        with mx.autograd.record():
            y = net(x)
            results = y, y.relu(), y.exp(), y + x, nd.Activation(y, "softrelu")
        assert [np.dtype(each.dtype).itemsize for each in results] == [2, 2, 4, 4, 4]
        y.backward()
        assert net.weight.grad().dtype == np.float32 and (net.weight.grad().asnumpy() == 2).all()
        table = nd.arange(3000).astype("float16")
        assert table.take(nd.array([2049])).dtype == np.float16
        on_host = nd.ones((2, 3), mx.cpu())
        assert nd.FullyConnected(on_host, on_host, num_hidden=2, no_bias=True).dtype == np.float32
        amp.init(fp32_ops=["FullyConnected"])
        assert net(x).dtype == np.float32


def test_refusals():
    with pytest.raises(mx.MXNetError, match="bfloat16"):
        amp.init("bfloat16")
    with pytest.raises(mx.MXNetError, match="no operator 'Dense'"):
        amp.init(fp32_ops=["Dense"])
    with pytest.raises(mx.MXNetError, match="init_trainer first"):
        amp.unscale(mx.gluon.Trainer([], "sgd"))
    with pytest.raises(TypeError, match="Trainer"):
        amp.init_trainer(mx.optimizer.SGD())


@pytest.mark.parametrize("optional", [False, True])
def test_a_converted_block_predicts_nearly_the_same(optional):
    nn = mx.gluon.nn
    body = nn.HybridSequential(prefix="")
    body.add(nn.Conv2D(2, 3, prefix="a_"), nn.BatchNorm(), nn.MaxPool2D(), nn.Dense(6, prefix="b_"))

    class Net(nn.HybridBlock):
        def hybrid_forward(self, F, x):
            y = self.body(x)
            return y.relu(), y.softmax(), y + x.mean(axis=(1, 2)), F.Activation(y, "softrelu")

    net, x = Net(), nd.random.uniform(shape=(2, 1, 6, 6))
    net.body = body
    net.initialize(mx.init.Xavier())
    expected = net(x)
    converted = amp.convert_hybrid_block(net, ctx=mx.cpu(), cast_optional_params=optional)
    results = converted(x)
    assert [np.dtype(each.dtype).itemsize for each in results] == [2, 4, 4, 4]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result.asnumpy(), wanted.asnumpy(), atol=1e-2)
    assert converted.params["b_weight"].dtype == (np.float16 if optional else np.float32)
    kept = amp.convert_hybrid_block(net, ctx=mx.cpu(), excluded_sym_names=["b_fwd"])
    assert kept(x)[0].dtype == np.float32


@pytest.mark.parametrize("unscales", [False, True])
def test_a_compiled_step_follows_the_scale(unscales):
    def weights(compile):
        weight, trainer = make_trainer()

        @compile
        def step(factor):
            backward(weight, trainer, factor)
            if unscales:
                amp.unscale(trainer)
            trainer.step(1)

        for factor in 1, 2, np.inf, 3, 4, 5:
            step(nd.array([factor]))
        return weight.data().asnumpy().tolist()

    assert weights(mx.jit) == weights(lambda step: step) == [[-6.5], [-6.5]]


@pytest.mark.parametrize("kind", ["checkpoint", "states"])
@pytest.mark.parametrize("loads_first", [False, True])
def test_the_scale_is_saved_with_the_trainer(tmp_path, kind, loads_first):
    weight, trainer = make_trainer()
    for factor in np.inf, np.inf, 1, np.inf:
        backward(weight, trainer, factor)
        trainer.step(1)
    getattr(trainer, f"save_{kind}")(tmp_path / "saved")
    resumed = mx.gluon.Trainer([weight], "sgd")
    if not loads_first:
        amp.init_trainer(resumed)
    getattr(resumed, f"load_{kind}")(tmp_path / "saved")
    if loads_first:
        amp.init_trainer(resumed)
    assert resumed._amp_loss_scaler.loss_scale == 2**14
    assert vars(resumed._amp_loss_scaler) == vars(trainer._amp_loss_scaler)
