"""Shapes, dtypes and storage types over a graph."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import graph, nd, sym
from ndgrad.operator.hooks import hooked

x, w = sym.var("x"), sym.var("w")


def shapes(symbol, **given):
    return dict(zip(symbol.list_arguments(), symbol.infer_shape_partial(**given)[0], strict=True))


def test_weights_and_labels_follow_from_the_data():
    net = sym.Convolution(x, kernel=(3, 3), num_filter=4, name="c")
    net = sym.FullyConnected(sym.BatchNorm(net, name="b"), num_hidden=5, name="f")
    arguments, outputs, auxiliary = sym.SoftmaxOutput(net).infer_shape(x=(2, 3, 8, 8))
    assert arguments == [(2, 3, 8, 8), (4, 3, 3, 3), (4,), (4,), (4,), (5, 144), (5,), (2,)]
    assert (outputs, auxiliary) == ([(2, 5)], [(4,), (4,)])


@pytest.mark.parametrize(
    ("net", "wanted"),
    [
        (x + w, (2, 3)),
        (sym.FullyConnected(x, sym.sign(2 * w), num_hidden=4), (4, 3)),
        (sym.FullyConnected(x, w.astype("float32"), num_hidden=4), (4, 3)),
        (sym.FullyConnected(x, sym.var("w", shape=(0, 4)).T, num_hidden=4), (3, 4)),
        (sym.concat(x, sym.var("w", shape=(0, 5))), (2, 5)),
        (x + sym.FullyConnected(sym.var("w", shape=(0, 7)), num_hidden=3), (2, 7)),
        (x + sym.var("w", shape=(0,)).reshape(-1, 3), (6,)),
        (sym.broadcast_add(x, w), ()),
        (x + sym.var("w", shape=(0, 0)).reshape(-1, 3), (0, 0)),
        (x + sym.var("w", shape=(0, 3)).slice((None,), (None,), (2,)), (0, 3)),
    ],
)
def test_shapes_flow_backwards_only_where_they_are_certain(net, wanted):
    assert shapes(net, x=(2, 3))["w"] == wanted


def test_an_unknown_batch_size_stays_unknown():
    net = sym.FullyConnected(x, num_hidden=3)
    assert net.infer_shape_partial(x=(0, 4)) == ([(0, 4), (3, 4), (3,)], [(0, 3)], [])
    with pytest.warns(UserWarning, match="nothing settles x"):
        assert net.infer_shape(x=(0, 4)) == (None, None, None)


def test_a_conflict_names_its_node():
    with pytest.raises(mx.MXNetError, match=r"total.*shapes differ"):
        sym.elemwise_add(x, w, name="total").infer_shape(x=(2,), w=(3,))
    with pytest.raises(mx.MXNetError, match=r"total.*dtype"):
        sym.elemwise_add(x, w, name="total").infer_type(x="float16", w="float64")
    with pytest.raises(mx.MXNetError, match="no variable 'y'"):
        x.infer_shape(y=(1,))


def test_dtypes_need_no_shapes():
    half, single = np.float16, np.float32
    net = sym.SoftmaxOutput(sym.BatchNorm(sym.FullyConnected(x, num_hidden=2)))
    assert net.infer_type(x=half) == ([half] * 3 + [single] * 2 + [half], [half], [single] * 2)
    table = sym.Embedding(x, input_dim=2, output_dim=2)
    assert table.infer_type(x="int32")[:2] == ([np.int32, single], [single])
    assert (x.exp() + w).infer_type(w="float64")[0] == [np.float64] * 2
    assert (x.astype(half) + w).infer_type_partial()[:2] == ([None, half], [half])


def test_storage_types_are_those_of_eager_calls():
    rows, table = sym.var("x", stype="csr"), sym.var("w", shape=(4, 2), stype="row_sparse")
    net = sym.Group([rows * 2, sym.dot(rows, table), table.square()])
    executor = net.simple_bind(mx.cpu(), x=(3, 4), grad_req={"w": "write"})
    assert [y.stype for y in executor.outputs] == ["csr", "default", "row_sparse"]
    assert executor.grad_dict["w"].stype == "row_sparse"


def test_inference_allocates_nothing():
    net = sym.FullyConnected(x, num_hidden=10**6)
    assert net.infer_shape(x=(10**6, 10**6))[1] == [(10**6, 10**6)]


def test_open_sizes_are_settled_for_each_call():
    counted = x + sym.arange(5, infer_range=True)
    assert counted.eval(x=nd.zeros(3))[0].asnumpy().tolist() == [5, 6, 7]
    block = mx.gluon.SymbolBlock(sym.concat(x, sym.ones((0, 2))), x)
    assert [block(nd.zeros((n, 1))).shape for n in (2, 5)] == [(2, 3), (5, 3)]


def test_a_node_holds_any_call():
    calls, array = [], nd.arange(6).reshape(2, 3)
    with hooked(lambda call, proceed: calls.append(call)):
        array[1, ::2]
    net = graph.Graph(graph.Node(graph.Recorded(calls[0]), "n", [graph.variable("x")]).outputs)
    assert graph.infer(net, {"x": graph.Known((2, 3))})[net.outputs[0]].shape == (2,)
    assert graph.Interpreter(net)([array])[0].asnumpy().tolist() == [3, 5]
    with pytest.raises(NotImplementedError, match="getitem"):
        graph.to_json(net)
