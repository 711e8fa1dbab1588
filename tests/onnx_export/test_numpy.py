"""Blocks that are written with `mx.np`."""

import pytest

import ndgrad as mx
from ndgrad.gluon import nn, rnn
from tests.onnx_export.runtime import assert_same, session
from tests.onnx_export.test_models import chain, ids, noise

CALLS = [
    "np.tanh(x) * 2 - 1 / (np.abs(x) + 1) ** 0.5 + np.maximum(x, 0) % 0.7",
    "x.astype('int32') + x, x.astype('int32') / 2, x.astype('int32') * 3",
    "x > 0, x <= x[:1], np.logical_not(x > 1), np.isnan(np.log(x)), (x > 0).sum(axis=1)",
    "np.where(x > 0, x, x[:, :1]), np.where(x > 0, 2, x), np.where(x > 0, x, -1)",
    "x.sum(), x.mean(axis=(0, 2), keepdims=True), x.max(-1), x.min(), x.prod(1), x - x.mean()",
    "x.var(ddof=1), x.std(axis=1), np.all(x > -2, axis=1), np.any(x > 2), x.argmax(1), x.argmin()",
    "x.reshape(-1, 2), x.transpose(1, 2, 0), x.T, np.moveaxis(x, 0, 2), np.flip(x, 1), x[0, 0, 0]",
    "npx.reshape(x, (-5, -6, 2, -1)), npx.reshape(x[:, :1], (-2, -3, -4)), x[:, ::-1, 1:], x[-1]",
    "npx.reshape(x, (-1, -2), reverse=True), np.broadcast_to(x[:1, :1], (2, 3, 4)), np.tril(x, 1)",
    "np.concatenate([x, x], 1), np.concatenate([x, x], None), np.stack([x, x], -1)",
    "np.dot(x, x[0].T), np.dot(x, x.swapaxes(1, 2)), x @ x.swapaxes(1, 2)",
    "np.einsum('bij,bkj->bik', x, x), np.full_like(x, 3), np.ones_like(x)",
    "np.tensordot(x, x[0], 2), npx.softmax(npx.relu(x))",
]


@pytest.fixture(autouse=True)
def numpy_mode():
    mx.npx.set_np()
    yield
    mx.npx.reset_np()


def check(net, folder, *cases):
    net.initialize(mx.init.Uniform(0.5))
    net.hybridize()
    net(mx.np.array(cases[0]))
    files, path = net.export(str(folder / "net")), folder / "net.onnx"
    run = session(mx.onnx.export_model(*files, [cases[0].shape], onnx_file_path=path, dynamic=True))
    for x in cases:
        assert_same(run(x), net(mx.np.array(x)))


@pytest.mark.parametrize("code", CALLS)
def test_calls(code, tmp_path):
    net = nn.HybridLambda(lambda F, x: eval(code, {"np": F.np, "npx": F.npx, "x": x}))
    check(net, tmp_path, noise(2, 3, 4), noise(5, 2, 4))


def test_layers(tmp_path):
    recurrent = rnn.LSTM(5, layout="NTC")
    layers = nn.Embedding(9, 4), recurrent, nn.LayerNorm(), nn.Conv1D(2, 3), nn.Dense(2)
    check(chain(*layers), tmp_path, ids(9, 2, 3), ids(9, 4, 3))
