"""Blocks on symbols, and what `export` writes. `make interop` runs such files in real MXNet."""

import json

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import gluon, nd, sym
from ndgrad.gluon import nn, rnn
from ndgrad.graph.abstract import known_of
from ndgrad.graph.catalogue import catalogue
from ndgrad.symbol.equivalents import EQUIVALENTS
from ndgrad.symbol.lowering import for_mxnet
from ndgrad.test_utils import assert_almost_equal
from tests.operator.test_samples import TABLE, assert_agree
from tests.symbol.calls import calls_of
from tools.interop.models import models


def noise(*shape):
    return nd.array(np.random.default_rng(0).normal(size=shape))


def again(net, folder, names="data"):
    symbol_file, param_file = net.export(str(folder / "net"))
    return gluon.SymbolBlock.imports(symbol_file, names, param_file)


def operators_in(folder):
    return [node["op"] for node in json.loads((folder / "net-symbol.json").read_text())["nodes"]]


def as_list(results):
    return results if isinstance(results, (list, tuple)) else [results]


@pytest.mark.parametrize("name", [name for name in models(mx) if name != "mobilenet"])
def test_an_export_serves_any_batch_size(name, tmp_path):
    net, shapes = models(mx)[name]
    net.initialize(mx.init.Normal(0.5))
    net(*(noise(1, *shape) for shape in shapes))
    loaded = again(net, tmp_path, ["data"] if len(shapes) == 1 else ["data0", "data1"])
    assert set(operators_in(tmp_path)) <= {"null", *catalogue()}
    inputs = [noise(3, *shape) for shape in shapes]
    for pair in zip(as_list(loaded(*inputs)), as_list(net(*inputs)), strict=True):
        assert_almost_equal(*pair, 1e-4, 1e-5)


@pytest.mark.filterwarnings("ignore:export", "ignore::ndgrad.StorageFallbackWarning")
def test_each_rewrite_for_mxnet_keeps_the_result():
    rewritten = set()
    for call in (call for row in TABLE.values() if not row.random for call in calls_of(row)):
        if (name := mx.graph.find_op(call.name).name) in EQUIVALENTS and call.has_a_graph():
            inputs = call.inputs()
            try:
                graph = for_mxnet(call.symbol()._graph, {k: known_of(x) for k, x in inputs.items()})
            except NotImplementedError:
                continue
            got = sym.Symbol(graph.outputs).eval(**inputs)
            wanted = call.eagerly(inputs)
            assert_agree([y.asnumpy() for y in got], [y.asnumpy() for y in wanted], 1e-4)
            assert {node.op_name for node in graph.nodes} <= {"null", *catalogue()}
            rewritten.add(name)
    assert EQUIVALENTS.keys() - rewritten <= {"max_pool3d"}  # whose row pads unevenly


def test_arithmetic_broadcasts_only_where_it_has_to(tmp_path):
    net = nn.HybridLambda(lambda F, x: (x - x.mean(axis=0, keepdims=True)) + x)
    net(noise(1, 3))
    assert_almost_equal(again(net, tmp_path)(noise(4, 3)), net(noise(4, 3)))
    assert operators_in(tmp_path)[-2:] == ["broadcast_sub", "elemwise_add"]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda F, x: F.digamma(x), "digamma .*MXNet has no such operator"),
        (lambda F, x: x.reshape(x.shape[0], -1), "'shape'.*F alone"),
        (lambda F, x: nd.relu(x), "not Symbol"),
    ],
)
def test_what_cannot_be_exported_writes_nothing(function, cause, tmp_path):
    net = nn.HybridLambda(function)
    net(nd.ones((2, 2)))
    with pytest.raises(mx.MXNetError, match=cause):
        net.export(str(tmp_path / "net"))
    assert not list(tmp_path.iterdir())


def test_indexing_that_means_something_else_on_symbols_is_noticed(tmp_path):
    net = nn.HybridLambda(lambda F, x: x[0] * 2)
    net(nd.ones((2, 2)))
    with pytest.warns(UserWarning, match="slice_axis"):
        net.export(str(tmp_path / "net"))


def test_nested_inputs_and_outputs_keep_their_layout(tmp_path):
    cell, inputs = rnn.LSTMCell(2), (noise(3, 4), [noise(3, 2), noise(3, 2)])
    cell.initialize()
    wanted = cell(*inputs)
    assert (cell._in_format, cell._out_format) == ([0, [0, 0]], [0, [0, 0]])
    loaded = again(cell, tmp_path, ["data0", "data1", "data2"])
    loaded._out_format = cell._out_format
    assert_almost_equal(loaded(*inputs)[1][1], wanted[1][1])


def test_a_symbol_block_shares_parameters_and_nests(tmp_path):
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(3, "tanh"), nn.BatchNorm(), nn.Dense(2))
    net.initialize()
    data = sym.var("data")
    features = net(data).get_internals()["net_batchnorm0_fwd_output"]
    whole = nn.HybridSequential()
    whole.add(gluon.SymbolBlock(features, data, net.collect_params()), net[2])
    assert_almost_equal(whole(noise(4, 5)), net(noise(4, 5)))
    assert_almost_equal(again(whole, tmp_path)(noise(2, 5)), net(noise(2, 5)))
    assert "aux:net_batchnorm0_running_mean" in nd.load(tmp_path / "net-0000.params")


def test_cells_unroll_on_symbols():
    cell = rnn.SequentialRNNCell()
    cell.add(rnn.ResidualCell(rnn.GRUCell(4, prefix="gru_")), rnn.LSTMCell(2, prefix="lstm_"))
    cell.initialize()
    outputs, _ = cell.unroll(3, sym.var("x"))
    assert [y.name for y in outputs] == ["lstm_t0_out", "lstm_t1_out", "lstm_t2_out"]
    merged, states = cell.unroll(3, sym.var("x"), None, "NTC", True, sym.var("n"))
    block = gluon.SymbolBlock(
        [merged, states[-1]], [sym.var("x"), sym.var("n")], cell.collect_params()
    )
    x, lengths = noise(2, 3, 4), nd.array([3, 1])
    got, (wanted, last) = block(x, lengths), cell.unroll(3, x, None, "NTC", True, lengths)
    assert_almost_equal(got[0], wanted)
    assert_almost_equal(got[1], last[-1])


def test_an_operator_hook_sees_each_result():
    net, seen = nn.Dense(2, "relu", prefix="d_"), []
    net.initialize()
    net.register_op_hook(lambda name, operator, array: seen.append((name, operator, array.shape)))
    net(nd.ones((1, 3)))
    assert seen == [
        ("d_fwd_output", "FullyConnected", (1, 2)),
        ("d_relu_fwd_output", "Activation", (1, 2)),
    ]


def test_save_load_and_infer_type(tmp_path):
    net, other = nn.Dense(2), nn.Dense(2)
    net.initialize()
    wanted = net(noise(1, 3))
    net.save(str(tmp_path / "net"))
    other.load(str(tmp_path / "net"))
    assert_almost_equal(other(noise(1, 3)), wanted)
    with pytest.raises(mx.MXNetError, match="does not describe a Conv1D"):
        nn.Conv1D(2, 1).load(str(tmp_path / "net"))
    other.infer_type(noise(1, 3).astype("float64"))
    assert other.bias.dtype == np.float64


class Shifted(gluon.HybridBlock):
    def __init__(self, name, shape):
        super().__init__(prefix="")
        self.shift = self.params.get(name, shape=shape, init="ones")

    def hybrid_forward(self, F, x, shift):
        return x - shift


def test_a_parameter_with_the_name_of_an_input_is_refused(tmp_path):
    (net := Shifted("data", (2,))).initialize()
    net(noise(2))
    with pytest.raises(ValueError, match="name of the input 'data'"):
        net.export(str(tmp_path / "net"))
    assert not list(tmp_path.iterdir())


def test_a_time_major_model_takes_any_batch_size(tmp_path):
    (net := Shifted("positions", (3, 1, 2))).initialize()
    net(noise(3, 1, 2))
    assert_almost_equal(again(net, tmp_path)(noise(3, 4, 2)), net(noise(3, 4, 2)))


@pytest.mark.parametrize("is_called_again", [False, True])
def test_a_model_is_exported_after_a_cast(tmp_path, is_called_again):
    (net := nn.Dense(2)).initialize()
    net(noise(1, 3))
    net.cast("float64")
    x = noise(4, 3).astype("float64")
    if is_called_again:
        net(x)
    assert_almost_equal(again(net, tmp_path)(x), net(x))
