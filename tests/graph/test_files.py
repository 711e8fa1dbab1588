"""Graph files are data: bad ones are refused by node, and long ones need no recursion."""

import copy
import json
import pickle

import pytest

import ndgrad as mx
from ndgrad import nd, sym
from ndgrad.graph.attributes import as_text, parse
from ndgrad.graph.report import report

X = {"op": "null", "name": "x"}


def text_of(*nodes, heads=None):
    heads = heads or [[len(nodes) - 1, 0, 0]]
    return json.dumps({"nodes": nodes, "heads": heads, "attrs": {"mxnet_version": ["int", 10901]}})


def node(op, *inputs, **attrs):
    return {"op": op, "name": "culprit", "inputs": list(inputs), "attrs": attrs}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (node("relu", [1, 0]), "cycle"),
        (node("relu", [7, 0]), "bad reference"),
        (node("relu", [-1, 0]), "bad reference"),
        (node("relu", "x"), "bad reference"),
        (node("relu", [0, 1]), "no result 1"),
        (node("relu", [0, 0], [0, 0]), "takes the inputs data"),
        (node("relu", [0, 0], colour="red"), "no attribute 'colour'"),
        (node("relu", [0, 0], out="x"), "no attribute 'out'"),
        (node("Activation", [0, 0]), "needs the attribute 'act_type'"),
        (node("Reshape", [0, 0], shape="(1, os)"), "not a literal"),
        (node("Reshape", [0, 0], shape="(" * 9999 + ")" * 9999), "not a literal"),
        (node("Reshape", [0, 0], shape=[1]), "not a string"),
        (node("SliceChannel", [0, 0], num_outputs="99999999999"), "cannot have"),
        (node("SliceChannel", [0, 0], num_outputs="many"), "cannot have"),
        (node("Custom", [0, 0], op_type="absent"), "has been registered"),
        (node("Warp", [0, 0]), "Warp"),
        (node("null", __dtype__="99"), "__dtype__"),
        (node("null", __shape__="(1.5,)"), "not a shape"),
        (node("_cond", [0, 0], num_outputs="1"), "missing or unknown"),
        (node("null", __shape__=str((1,) * 65)), "65 axes"),
        (node("multi_sgd_update", [0, 0], lrs="1", wds="1", num_weights="0"), "0 results"),
        (node("relu", [0, 0]) | {"subgraphs": [json.loads(text_of(X))]}, "takes none"),
    ],
)
def test_a_bad_node_is_named(bad, cause):
    with pytest.raises(mx.MXNetError, match=cause) as caught:
        sym.load_json(text_of(X, bad))
    assert "culprit" in str(caught.value)


def test_a_quantized_graph_is_refused_by_name(tmp_path):
    (path := tmp_path / "q.json").write_text(text_of(X, node("_contrib_quantize_v2", [0, 0])))
    with pytest.raises(NotImplementedError, match=r"q\.json.*quantized.*_contrib_quantize_v2"):
        sym.load(path)
    assert "lacking: _contrib_quantize_v2" in list(report(path))[-1]


def test_the_report_lists_variables_and_operators(tmp_path):
    sym.BatchNorm(sym.var("x", shape=(0, 3)), name="bn").save(path := tmp_path / "n.json")
    wanted = {"argument: x ?x3", "auxiliary: bn_moving_var", "output: bn_output"}
    assert wanted | {"operator: BatchNorm x 1"} < set(report(path))


@pytest.mark.parametrize(
    "value",
    [1, -2.5, 1e-9, float("inf"), True, None, (), (1,), (None, -1), ((1, 2), (3, 4)), "relu"],
)
def test_attributes_survive_as_text(value):
    assert repr(parse(as_text(value))) == repr(value)


@pytest.mark.parametrize(
    ("shape", "op", "attributes", "cause"),
    [
        ("(2,)", "expand_dims", {"axis": "0"}, "culprit.*axes"),
        ("(2,)", "tile", {"reps": "(1000000,)"}, "culprit.*more than"),
        (str((2**30, 2**30)), "relu", {}, "x: .*does not fit in memory"),
    ],
)
def test_a_small_file_cannot_ask_for_impossible_arrays(shape, op, attributes, cause):
    chain = [node(op, [at, 0], **attributes) for at in range(100)]
    net = sym.load_json(text_of(X | {"attrs": {"__shape__": shape}}, *chain))
    with pytest.raises(mx.MXNetError, match=cause):
        net.simple_bind(mx.cpu())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved_loads(tmp_path, encoding):
    net = sym.FullyConnected(sym.var("größe"), num_hidden=2)
    text = json.dumps(json.loads(net.tojson()), indent="\t", sort_keys=True, ensure_ascii=False)
    (path := tmp_path / "net.json").write_text(text + "\n\n", encoding, newline="\r\n")
    assert sym.load(path).tojson() == net.tojson()
    assert "argument: größe" in report(path)
    assert sym.load_json(path.read_text(encoding.removesuffix("-sig"))).tojson() == net.tojson()


def test_a_long_chain_needs_no_recursion():
    y = x = sym.var("x")
    for _ in range(3000):
        y = y + 1
    y = pickle.loads(pickle.dumps(copy.deepcopy(y(x=x * 1))))
    assert y.infer_shape(x=(2,))[1] == [(2,)]
    executor = y.simple_bind(mx.cpu(), x=(2,))
    assert executor.forward(is_train=True, x=nd.ones(2))[0].asnumpy().tolist() == [3001, 3001]
    executor.backward()
    assert executor.grad_dict["x"].asnumpy().tolist() == [1, 1]


def test_a_small_file_cannot_ask_for_millions_of_results():
    splits = [node("SliceChannel", [0, 0], num_outputs="200000")] * 50
    with pytest.raises(ValueError, match=r"culprit.*more than 262,144 results"):
        sym.load_json(text_of(X, *splits))


@pytest.mark.parametrize(("depth", "layers"), [(60, 1), (1, 10**10)])
def test_a_small_file_cannot_ask_for_an_endless_initializer(depth, layers):
    init = "zeros"
    for _ in range(depth):
        init = {"initializer": "fusedrnn", "init": init, "mode": "gru", "num_hidden": 1}
        init["num_layers"] = layers
    weight = {"op": "null", "name": "w", "attrs": {"__init__": json.dumps(init)}}
    net = sym.load_json(text_of(X, weight, node("elemwise_add", [0, 0], [1, 0])))
    module = mx.mod.Module(net, ["x"], None)
    module.bind([("x", (12,))])
    with pytest.raises(ValueError, match=r"cannot be a FusedRNN|fit no gru"):
        module.init_params()


def test_a_large_graph_is_compiled_only_once_it_is_reused():
    y = sym.var("x")
    for _ in range(500):
        y = y + 1
    executor, routes = y.simple_bind(mx.cpu(), "null", x=(2,)), []
    for _ in range(2):
        with mx.profiler.profile() as profile:
            assert executor.forward()[0].asnumpy().tolist() == [500, 500]
        routes.append(sum(row.calls for row in profile.rows() if "plus" in row.operator))
    assert routes[0] == 500
    assert routes[1] < 500
