"""Models and checkpoints that MXNet wrote; see fixtures/make.py."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn, rnn

FIXTURES = Path(__file__).parent / "fixtures"


class Net(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.conv, self.norm = nn.Conv2D(4, 3, padding=1), nn.BatchNorm()
            self.rnn = rnn.LSTM(3, bidirectional=True, layout="NTC", input_size=4)
            self.out = nn.Dense(2)

    def hybrid_forward(self, F, x):
        y = F.clip(self.norm(self.conv(x)), 0, 6)
        left, right = F.split(F.Pooling(y, kernel=(2, 2), stride=(2, 2)), num_outputs=2, axis=1)
        y = F.concat(1 - left, right * left / 2, dim=1).reshape((0, 0, -1)).swapaxes(1, 2)
        return self.out(self.rnn(y)), y.mean(axis=(1, 2))


def exported(symbol=FIXTURES / "net-symbol.json", ctx=None):
    return gluon.SymbolBlock.imports(symbol, ["data"], FIXTURES / "net-0000.params", ctx)


def assert_predicts_like_mxnet(net, ctx=None):
    x, *wanted = nd.load(FIXTURES / "example.params", ctx)
    for got, expected in zip(net(x), wanted, strict=True):
        np.testing.assert_allclose(got.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-5)


def graph_file(folder, *nodes):
    listed = [{"name": f"n{i}", "inputs": [], **node} for i, node in enumerate(nodes)]
    path = folder / "own-symbol.json"
    path.write_text(json.dumps({"nodes": listed, "heads": [[len(nodes) - 1, 0]]}))
    return path


def test_prediction(device):
    assert_predicts_like_mxnet(exported(ctx=device), device)


def test_copies_predict():
    assert_predicts_like_mxnet(copy.deepcopy(exported()))
    assert_predicts_like_mxnet(pickle.loads(pickle.dumps(exported())))


@pytest.mark.parametrize("name", ["by-path", "by-name", "net-0000"])
def test_each_kind_of_parameter_file(name):
    for net in (Net(), Net()):  # the second is not "net0_"
        net.load_parameters(FIXTURES / f"{name}.params")
        assert_predicts_like_mxnet(net)


def test_fine_tuning(tmp_path):
    mx.random.seed(0)
    net, x = exported(), nd.load(FIXTURES / "example.params")[0]
    mean = net.params["net0_batchnorm0_running_mean"]
    before, error = mean.data().asnumpy(), float(net(x)[0].norm())
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.02})
    for _ in range(30):
        with autograd.record():
            loss = net(x)[0].square().sum()
        loss.backward()
        trainer.step(2)
    assert float(net(x)[0].norm()) < error / 2
    assert mean.grad_req == "null" and (mean.data().asnumpy() != before).all()
    net.save_parameters(tmp_path / "tuned.params")
    again = gluon.SymbolBlock.imports(
        FIXTURES / "net-symbol.json", "data", tmp_path / "tuned.params"
    )
    assert mx.test_utils.same(again(x)[0], net(x)[0])


@pytest.mark.parametrize("key", ["attr", "param"])
def test_old_json(tmp_path, key):
    document = json.loads((FIXTURES / "net-symbol.json").read_text())
    for node in document["nodes"]:
        attributes = node.pop("attrs", {})
        node["attr" if node["op"] == "null" else key] = attributes
        node["inputs"] = [edge[:2] for edge in node["inputs"]]
    (path := tmp_path / "old-symbol.json").write_text(json.dumps(document))
    assert_predicts_like_mxnet(exported(path))


def test_omitted_statistics_and_unneeded_label(tmp_path):
    variables = [{"op": "null", "name": n} for n in ("data", "bn_gamma", "bn_beta", "label")]
    norm = {"op": "BatchNorm", "name": "bn", "inputs": [[0, 0], [1, 0], [2, 0]], "param": {}}
    path = graph_file(
        tmp_path, *variables, norm, {"op": "SoftmaxOutput", "inputs": [[4, 0], [3, 0]]}
    )
    net = gluon.SymbolBlock.imports(path, "data")
    net.initialize()
    assert list(net.params) == ["bn_gamma", "bn_beta", "bn_moving_mean", "bn_moving_var"]
    assert net(nd.ones((1, 2))).asnumpy().tolist() == [[0.5, 0.5]]


def test_all_unsupported_operators_are_listed(tmp_path):
    calls = [{"op": op, "inputs": [[0, 0]]} for op in ("Warp", "Blend", "Warp")]
    odd = {"op": "relu", "inputs": [[0, 0]], "attrs": {"colour": "red"}}
    with pytest.raises(mx.MXNetError, match=r"own-symbol\.json.*Blend, Warp, relu .*colour"):
        gluon.SymbolBlock.imports(graph_file(tmp_path, {"op": "null"}, *calls, odd), "n0")


@pytest.mark.parametrize("form", ["open({!r}, 'w')", "(open({!r}, 'w'),)"])
def test_attributes_are_never_code(tmp_path, form):
    attrs = {"shape": form.format(str(tmp_path / "ran"))}
    path = graph_file(
        tmp_path, {"op": "null"}, {"op": "Reshape", "inputs": [[0, 0]], "attrs": attrs}
    )
    with pytest.raises(mx.MXNetError):
        gluon.SymbolBlock.imports(path, "n0")(nd.ones(2))
    assert not (tmp_path / "ran").exists()


def test_wrong_input_name():
    with pytest.raises(mx.MXNetError, match=r"no input 'image'.*'data'"):
        gluon.SymbolBlock.imports(FIXTURES / "net-symbol.json", "image")


def test_pickled_states_are_refused():
    trainer = gluon.Trainer(exported().collect_params(), "adam")
    with pytest.raises(mx.MXNetError, match=r"pickled\.states.* pickle"):
        trainer.load_states(FIXTURES / "pickled.states")


def test_open_batch_size_of_an_unrolled_cells_state(tmp_path):
    state = {"op": "_full", "attrs": {"shape": "(0, 2)", "value": "3"}}
    path = graph_file(tmp_path, {"op": "null"}, state, {"op": "_mul", "inputs": [[0, 0], [1, 0]]})
    assert gluon.SymbolBlock.imports(path, "n0")(nd.ones((4, 2))).asnumpy().tolist() == [[3, 3]] * 4


def test_a_cast_to_float16_leaves_batch_norm_in_float32():
    net = exported()
    net.cast("float16")
    wide = {name for name, param in net.params.items() if param.dtype == np.float32}
    assert len(wide) == 4
    assert all("batchnorm" in name for name in wide)


@pytest.mark.parametrize(("version", "wanted"), [(None, [2]), (904, [2]), (905, [1, 0])])
def test_argmax_of_an_old_graph_flattens(tmp_path, version, wanted):
    node = {"op": "argmax", "param": {"axis": "-1"}, "inputs": [[0, 0]]}
    path = graph_file(tmp_path, {"op": "null"}, node)
    if version:
        attrs = {"attrs": {"mxnet_version": ["int", version]}}
        path.write_text(json.dumps(json.loads(path.read_text()) | attrs))
    net = gluon.SymbolBlock.imports(path, ["n0"])
    assert net(nd.array([[1, 5], [7, 2]])).asnumpy().tolist() == wanted


def test_an_old_graph_gives_its_variables_their_settings(tmp_path):
    node = {"op": "LeakyReLU", "param": {"act_type": "prelu"}, "attr": {"gamma_lr_mult": "0.5"}}
    variables = {"op": "null"}, {"op": "null", "name": "unit_gamma"}
    path = graph_file(tmp_path, *variables, node | {"inputs": [[0, 0], [1, 0]]})
    net = gluon.SymbolBlock.imports(path, ["n0"])
    net.initialize()
    assert net(nd.array([[-4, 4]])).asnumpy().tolist() == [[-1, 4]]
    assert net.params["unit_gamma"].lr_mult == 0.5


def test_inside_a_model_its_parameters_have_mxnets_short_names(tmp_path):
    def model(prefix):
        net, data = mx.gluon.nn.HybridSequential(), mx.sym.var("data")
        net.add(mx.gluon.SymbolBlock(mx.sym.FullyConnected(data, num_hidden=1, name=prefix), data))
        return net

    assert list(model("a")._collect_params_with_prefix()) == ["0.weight", "0.bias"]
    for start in "0.", "0.b_":  # the second as released
        arrays = {f"{start}weight": mx.nd.ones((1, 2)), f"{start}bias": mx.nd.ones(1)}
        mx.nd.save(tmp_path / "saved", arrays)
        net = model("b")
        net.load_parameters(tmp_path / "saved")
        assert net(mx.nd.ones((1, 2))).asscalar() == 3


def test_prediction_takes_none_for_a_label():
    x, label = mx.sym.var("x"), mx.sym.var("label")
    scores = mx.sym.FullyConnected(x, num_hidden=2)
    net = gluon.SymbolBlock(mx.sym.SoftmaxOutput(scores, label), [x, label])
    net.initialize(mx.init.One())
    for _ in range(2):
        assert net(nd.ones((1, 3)), None).asnumpy().tolist() == [[0.5, 0.5]]


def test_variables_that_no_output_reads_may_be_named_and_saved(tmp_path):
    variables = [{"op": "null", "name": name} for name in ("a", "b", "weight")]
    path = graph_file(tmp_path, *variables, {"op": "relu", "inputs": [[0, 0]]})
    nd.save(tmp_path / "own.params", {"arg:weight": nd.ones(2)})
    net = gluon.SymbolBlock.imports(path, ["a", "b"], tmp_path / "own.params")
    assert net(nd.array([-1, 2]), nd.ones(2)).asnumpy().tolist() == [0, 2]


def test_arithmetic_may_broadcast_before_a_deferred_weight(tmp_path):
    variables = [{"op": "null", "name": name} for name in ("a", "b", "weight")]
    total = {"op": "elemwise_add", "inputs": [[0, 0], [1, 0]]}
    attributes = {"num_hidden": "2", "no_bias": "True"}
    dense = {"op": "FullyConnected", "inputs": [[3, 0], [2, 0]], "attrs": attributes}
    net = gluon.SymbolBlock.imports(graph_file(tmp_path, *variables, total, dense), ["a", "b"])
    net.initialize("ones")
    assert net(nd.ones((2, 3)), nd.ones((1, 3))).asnumpy().tolist() == [[6, 6]] * 2


def test_another_device_gives_a_warning_if_there_is_nothing_to_load():
    gluon.SymbolBlock.imports(FIXTURES / "net-symbol.json", "data", None, mx.cpu(), True, True)
    with pytest.warns(UserWarning, match="no effect without param_file"):
        gluon.SymbolBlock.imports(FIXTURES / "net-symbol.json", "data", ctx=mx.cpu(1))


@pytest.mark.parametrize("option", ["allow_missing", "ignore_extra"])
def test_imports_skips_only_what_it_is_told_to(tmp_path, option):
    arrays = nd.load(FIXTURES / "net-0000.params")
    if option == "allow_missing":
        arrays.popitem()
    else:
        arrays["arg:other"] = nd.ones(1)
    nd.save(tmp_path / "net.params", arrays)
    files = FIXTURES / "net-symbol.json", "data", tmp_path / "net.params"
    with pytest.raises(ValueError, match=option):
        gluon.SymbolBlock.imports(*files)
    net = gluon.SymbolBlock.imports(*files, ctx=mx.cpu(1), **{option: True})
    name, saved = next(iter(arrays.items()))
    np.testing.assert_array_equal(net.params[name[4:]].data(mx.cpu(1)).asnumpy(), saved.asnumpy())
