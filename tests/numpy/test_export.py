"""`F.np` and `F.npx` on symbols, and graph files that hold their operators."""

import gzip
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import gluon, np, npx
from ndgrad.gluon import nn
from tests.numpy.programs import expressions

FIXTURES = Path(__file__).parent / "fixtures"

pytestmark = pytest.mark.usefixtures("numpy_mode")


def assert_same(got, wanted):
    for position, (a, b) in enumerate(zip(got, wanted, strict=True)):
        assert (isinstance(a, np.ndarray), a.shape, a.dtype) == (True, b.shape, b.dtype), position
        assert_allclose(a.asnumpy() * 1, b.asnumpy() * 1, 1e-4, 1e-5, err_msg=f"at {position}")


def exported(block, inputs, folder):
    results = block(*inputs)
    graph, params = block.export(str(folder / "net"))
    names = [f"data{i}" for i in range(len(inputs))] if len(inputs) > 1 else "data"
    return results, gluon.SymbolBlock.imports(graph, names, params)(*inputs)


def test_mxnets_graph_and_our_eager_calls_give_mxnets_results(tmp_path):
    wanted, inputs = npx.load(FIXTURES / "expressions.npx"), expressions.inputs(mx)
    assert_same(expressions.block(mx, expressions.shared)(*inputs), wanted)
    path = tmp_path / "net-symbol.json"
    path.write_bytes(gzip.decompress((FIXTURES / "expressions-symbol.json.gz").read_bytes()))
    assert_same(gluon.SymbolBlock.imports(path, ["data0", "data1"])(*inputs), wanted)


@pytest.mark.parametrize("function", [expressions.shared, expressions.own, expressions.fragile])
def test_an_exported_graph_gives_the_eager_results(function, tmp_path):
    assert_same(*exported(expressions.block(mx, function), expressions.inputs(mx), tmp_path))


def test_random_functions_are_exported(tmp_path):
    eager, loaded = exported(
        expressions.block(mx, expressions.draws), expressions.inputs(mx), tmp_path
    )
    assert [(x.shape, x.dtype) for x in loaded] == [(x.shape, x.dtype) for x in eager]


def test_layers_are_exported_with_their_parameters(tmp_path):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(2, 3), nn.BatchNorm(), nn.Swish(), nn.Dense(3))
    net.add(nn.HybridLambda(lambda F, x: F.np.tanh(x) / x.sum()))
    net.initialize()
    eager, loaded = exported(net, [np.random.rand(2, 1, 4, 4)], tmp_path)
    assert_same([loaded], [eager])


def test_a_function_with_no_operator_says_so(tmp_path):
    block = nn.HybridLambda(lambda F, x: F.np.cov(x))
    with pytest.raises((AttributeError, mx.MXNetError), match=r"cov.*no form in a graph"):
        exported(block, [np.eye(2)], tmp_path)


@pytest.mark.parametrize("function", [np.ones_like, np.tanh, npx.relu])
def test_export_says_to_use_f(function, tmp_path):
    block = gluon.nn.HybridLambda(lambda F, x: function(x))
    block(np.ones(2))
    with pytest.raises(TypeError, match=r"Symbol.*must compute with F alone"):
        block.export(str(tmp_path / "block"))
