"""Whole models, exported on one shape and run in ONNX Runtime on others."""

import logging

import numpy as np
import onnx
import pytest

import ndgrad as mx
from ndgrad import gluon, nd, sym
from ndgrad.gluon import nn, rnn
from ndgrad.graph.onnx import model as model_file
from tests.onnx_export.runtime import assert_same, session

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def ids(limit, *shape):
    return RNG.integers(limit, size=shape).astype(np.float32)


def chain(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def check_block(net, folder, example, *others, dynamic=None):
    """Export a block as a user would, with random weights, and compare it on each set of inputs."""
    net.initialize(mx.init.Uniform(0.5))
    net.hybridize()
    net(*map(nd.array, example))
    for parameter in net.collect_params(".*(gamma|beta|mean|var|bias)").values():
        parameter.set_data(nd.array(RNG.uniform(0.5, 1.5, parameter.shape)))
    path = mx.onnx.export_model(
        *net.export(str(folder / "net")),
        [x.shape for x in example],
        onnx_file_path=folder / "net.onnx",
        dynamic=bool(others),
        dynamic_input_shapes=dynamic,
    )
    run = session(path)
    for inputs in (example, *others):
        assert_same(run(*inputs), net(*map(nd.array, inputs)))
    return onnx.load(path).graph


def check_symbol(symbol, folder, *cases, weights=None):
    names = [name for name in symbol.list_inputs() if name not in (weights or {})]
    shapes, dtypes = ([getattr(x, key) for x in cases[0]] for key in ("shape", "dtype"))
    for dynamic in False, True:
        path = folder / "net.onnx"
        run = session(
            mx.onnx.export_model(symbol, weights or {}, shapes, dtypes, path, False, dynamic)
        )
        for inputs in cases if dynamic else cases[:1]:
            given = {
                name: nd.array(x, dtype=x.dtype) for name, x in zip(names, inputs, strict=True)
            }
            assert_same(run(*inputs), symbol.eval(**given, **(weights or {})))


def dims(value):
    return [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim]


def test_a_convolutional_network_takes_any_batch_and_size(tmp_path):
    net = chain(
        *(nn.Conv2D(4, 3, padding=1), nn.BatchNorm(scale=False), nn.Activation("relu")),
        *(nn.MaxPool2D(3, 2, ceil_mode=True), nn.Conv2D(4, 3, groups=4, padding=1), nn.PReLU()),
        *(nn.Conv2DTranspose(3, 4, 2, 1), nn.GlobalAvgPool2D(), nn.Dropout(0.5), nn.Dense(5)),
    )
    inputs = [noise(1, 3, 8, 8)], [noise(3, 3, 11, 14)]
    graph = check_block(net, tmp_path, *inputs, dynamic=[("batch", 3, None, None)])
    assert [(x.name, dims(x)) for x in graph.input] == [("data", ["batch", 3, "data_2", "data_3"])]
    assert dims(graph.output[0]) == ["batch", 5]
    assert "Shape" not in {node.op_type for node in graph.node}


@pytest.mark.parametrize("layout", ["TNC", "NTC"])
@pytest.mark.parametrize("layer", [rnn.LSTM, rnn.GRU, rnn.RNN])
def test_a_language_model_takes_any_batch_and_length(layer, layout, tmp_path):
    recurrent = layer(5, num_layers=2, bidirectional=True, layout=layout, dropout=0.5)
    net = chain(nn.Embedding(9, 4), recurrent, nn.Dense(9, flatten=False))
    graph = check_block(net, tmp_path, [ids(9, 2, 2)], [ids(9, 7, 3)], [ids(9, 1, 1)])
    constants = {x.name for x in graph.initializer}
    cells = [node for node in graph.node if node.op_type in ("LSTM", "GRU", "RNN")]
    assert len(cells) == 2 and all(constants.issuperset(node.input[1:4]) for node in cells)


def test_first_states_follow_the_batch_through_an_unrolled_cell(tmp_path):
    x, state = sym.var("x"), sym.zeros((0, 3))
    state = sym.tanh(sym.slice_axis(x, 1, 0, 3) + state)
    joined = sym.concat(state, sym.ones((0, 2)) * sym.slice_axis(x, 1, 1, 3), dim=1)
    check_symbol(joined, tmp_path, [noise(4, 4)], [noise(7, 5)])


class Attention(gluon.HybridBlock):
    """One layer of a transformer, spelled in both of the ways that published ones are."""

    def __init__(self, interleaved):
        super().__init__()
        self.interleaved = interleaved
        self.words, self.places = nn.Embedding(11, 8), nn.Embedding(16, 8)
        self.project, self.norm = nn.Dense(24, flatten=False), nn.LayerNorm()
        self.feed = chain(nn.Dense(16, flatten=False), nn.GELU(), nn.Dense(8, flatten=False))

    def hybrid_forward(self, F, tokens, lengths):
        steps = F.contrib.arange_like(tokens, axis=1)
        x = F.broadcast_add(self.words(tokens), self.places(steps).expand_dims(0))
        limits = F.broadcast_add(
            lengths.repeat(2).expand_dims(1), F.zeros_like(steps).reshape(1, -1)
        )
        if self.interleaved:
            packed = self.project(x.swapaxes(0, 1))
            scores = F.contrib.interleaved_matmul_selfatt_qk(packed, heads=2)
        else:
            heads = self.project(x).reshape(0, 0, 2, -1).transpose((0, 2, 1, 3))
            q, k, v = heads.reshape((-1, 0, 0), reverse=True).split(3, axis=-1)
            scores = F.batch_dot(F.contrib.div_sqrt_dim(q), k, transpose_b=True)
        weights = F.softmax(scores, limits.astype("int32"), use_length=True)
        if self.interleaved:
            y = F.contrib.interleaved_matmul_selfatt_valatt(packed, weights, heads=2).swapaxes(0, 1)
        else:
            y = F.batch_dot(weights, v).reshape(-4, -1, 2, 0, 0).swapaxes(1, 2).reshape(0, 0, -3)
        x = self.norm(x + y)
        return F.SequenceMask(x + self.feed(x), lengths, True, axis=1)


@pytest.mark.parametrize("interleaved", [True, False])
def test_a_transformer_takes_any_batch_and_length(interleaved, tmp_path):
    inputs = ([ids(11, *shape), ids(shape[1], shape[0]) + 1] for shape in ((2, 4), (3, 7), (1, 1)))
    check_block(Attention(interleaved), tmp_path, *inputs)


def test_a_factorization_machine_with_sparse_tables(tmp_path):
    x, table = sym.var("x"), sym.var("table", stype="row_sparse")
    rows = sym.contrib.SparseEmbedding(x, table, input_dim=9, output_dim=3)
    pairs = rows.sum(axis=1).square().sum(axis=1) - sym._internal._square_sum(rows, axis=(1, 2))
    weights = {"table": nd.array(noise(9, 3) * (ids(2, 9, 1))).tostype("row_sparse")}
    inputs = ([ids(9, *shape).astype(np.int64)] for shape in ((2, 4), (5, 3)))
    check_symbol(sym.sigmoid(pairs / 2), tmp_path, *inputs, weights=weights)


@pytest.mark.parametrize("convention", ["valid", "full", "same"])
@pytest.mark.parametrize("kind", ["max", "avg", "avg without padding", "sum"])
def test_pooling_keeps_its_convention_on_any_size(kind, convention, tmp_path):
    x = sym.var("x")
    options = {"pool_type": kind[:3], "count_include_pad": len(kind) == 3}
    pools = [
        sym.Pooling(x, kernel=(k,), stride=(s,), pad=(p,), pooling_convention=convention, **options)
        for k, s, p in ((3, 2, 0), (3, 2, 1), (2, 2, 1), (1, 3, 0), (2, 1, 2))
        if not p or convention != "same"
    ]
    check_symbol(sym.Group(pools), tmp_path, *([noise(1, 2, size)] for size in range(3, 9)))


@pytest.mark.parametrize(
    "options",
    [{"id_index": 0, "topk": 20}, {"id_index": 0, "background_id": 1}, {"valid_thresh": 9}],
)
def test_suppression_on_any_number_of_boxes(options, tmp_path):
    def rows(*shape):
        low = RNG.uniform(-9, 9, (*shape, 2))
        boxes = low, low + RNG.uniform(-1, 9, low.shape)  # of which some are inside out
        return [
            np.concatenate([ids(3, *shape, 1), ids(9, *shape, 1), *boxes], -1, dtype=np.float32)
        ]

    kept = sym.contrib.box_nms(sym.var("x"), overlap_thresh=0.1, **options)
    check_symbol(kept, tmp_path, rows(2, 30), rows(3, 90), rows(1, 1))


def test_loops_and_branches(tmp_path):
    x, first, w = sym.var("x"), sym.var("first"), sym.var("w")

    def step(row, state):
        state = sym.tanh(row + sym.dot(state, w))
        return state * 2, state

    outputs, last = sym.contrib.foreach(step, x, first)
    doubled, ends = sym.contrib.while_loop(
        lambda y: y.abs().sum() < 20, lambda y: (y, [y * 2]), [last], max_iterations=9
    )
    chosen = sym.contrib.cond(x.sum() > 0, lambda: last + 1, lambda: sym.dot(last, w))
    whole = sym.Group([outputs, doubled, ends[0], chosen])
    cases = [noise(4, 2, 3) + 1, noise(2, 3)], [noise(6, 5, 3) - 1, noise(5, 3)]
    check_symbol(whole, tmp_path, *cases, weights={"w": nd.array(noise(3, 3))})


def test_what_depends_only_on_weights_needs_no_converter(tmp_path):
    y = sym.dot(sym.var("x"), sym.linalg.inverse(sym.var("w"))) + sym.eye(3)
    check_symbol(y, tmp_path, [noise(3, 3)], weights={"w": nd.array(noise(3, 3))})


def classifier():
    scores = sym.FullyConnected(sym.var("data", shape=(2, 30)), num_hidden=4, name="fc")
    weights = {"fc_weight": nd.array(noise(4, 30)), "fc_bias": nd.array(noise(4))}
    return sym.SoftmaxOutput(scores, name="softmax"), weights


def test_a_checkpoint_is_taken_in_each_of_mxnets_forms(tmp_path, caplog):
    (net, weights), path, x = classifier(), str(tmp_path / "net.onnx"), noise(2, 30)
    wanted = nd.softmax(nd.FullyConnected(nd.array(x), *weights.values(), num_hidden=4))
    prefixed = {f"arg:{name}": value for name, value in weights.items()}
    net.save(str(tmp_path / "net.json"))
    nd.save(tmp_path / "net.params", prefixed)
    for export, args, options in [
        (mx.onnx.export_model, (net, weights), {}),
        (mx.onnx.export_model, (net, [weights, {}], {"data": (2, 30)}, [np.float32]), {}),
        (
            mx.contrib.onnx.export_model,
            (net, prefixed),
            {"input_shape": [(2, 30)], "verbose": True},
        ),
        (mx.onnx.export_model, (tmp_path / "net.json", tmp_path / "net.params"), {}),
    ]:
        with caplog.at_level(logging.INFO):
            assert export(*args, onnx_file_path=path, **options) == path
        assert_same(session(path)(x), wanted)
    assert caplog.messages == [f"wrote {path}: data [FLOAT, 2x30] -> softmax [FLOAT, 2x4]"]
    mx.onnx.export_model(net, weights, onnx_file_path=path, run_shape_inference=True)
    assert onnx.load(path).graph.value_info


def test_weights_too_large_for_the_file_go_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "_MOST_BYTES", 100)
    net, weights = classifier()
    scores = net.get_internals()["fc_output"]
    check_symbol(scores, tmp_path, [noise(2, 30)], weights=weights)
    assert (tmp_path / "net.onnx.data").read_bytes() == weights["fc_weight"].asnumpy().tobytes()


def test_all_that_is_lacking_is_named_and_the_file_stays(tmp_path):
    path = tmp_path / "net.onnx"
    path.write_text("earlier")
    y = sym.Dropout(sym.gammaln(sym.linalg.potrf(sym.var("x"))), mode="always", name="noisy")
    y = y + sym.random.uniform(shape=(3, 3))
    wanted = r"_linalg_potrf, gammaln .*Dropout \(node 'noisy': mode='always'\), _random_uniform"
    with pytest.raises(NotImplementedError, match=wanted):
        mx.onnx.export_model(y, {}, [(3, 3)], onnx_file_path=path)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"params": {}}, r"3 variables that have no weights \(data, fc_weight, fc_bias\)"),
        ({"params": [[]]}, "arrays by name"),
        ({"in_shapes": (2, 30)}, "in_shapes"),
        ({"in_shapes": [(2, 31)]}, "fc"),
        ({"in_shapes": [(None, 30)]}, "must be an integer"),
        ({"in_types": "text"}, "dtype"),
        ({"dynamic_input_shapes": [(None, 30)]}, "dynamic=True"),
        ({"dynamic": True, "dynamic_input_shapes": [(None, 9)]}, "does not fit"),
        ({"sym": "absent.json"}, "absent.json"),
    ],
)
def test_bad_arguments_are_refused(options, cause, tmp_path):
    net, weights = classifier()
    given = {"sym": net, "params": weights, "onnx_file_path": tmp_path / "net.onnx"} | options
    with pytest.raises(mx.MXNetError, match=f"export_model.*{cause}"):
        mx.onnx.export_model(**given)
    assert not list(tmp_path.iterdir())
