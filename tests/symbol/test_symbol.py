"""Building symbols. The expected names are those that MXNet 1.9.1 gives."""

import copy
import inspect
import threading

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, sym

x, y = sym.var("x"), sym.var("y")


@pytest.fixture(autouse=True)
def _numbers_from_zero():
    with mx.name.NameManager():
        yield


@pytest.mark.parametrize(
    ("make", "outputs", "inputs"),
    [
        (lambda: x + y, "_plus0_output", "x y"),
        (lambda: 1 - x, "_rminusscalar0_output", "x"),
        (lambda: x > 1, "_greater_scalar0_output", "x"),
        (lambda: sym.split(x, 2), "split0_output0 split0_output1", "x"),
        (lambda: sym.Concat(x, num_args=2), "concat0_output", "x concat0_arg1"),
        (lambda: sym.dot(), "dot0_output", "dot0_lhs dot0_rhs"),
        (lambda: sym.linalg.gemm2(x, y), "gemm20_output", "x y"),
        (lambda: sym.random.normal(x, y), "_sample_normal0_output", "x y"),
        (lambda: sym.Deconvolution(x, name="d"), "d_output", "x d_weight"),
        (lambda: sym.LeakyReLU(x, act_type="prelu", name="p"), "p_output", "x p_gamma"),
        (
            lambda: sym.BatchNorm(x, output_mean_var=True, name="b"),
            "b_output b_mean b_var",
            "x b_gamma b_beta b_moving_mean b_moving_var",
        ),
        (
            lambda: sym.RNN(x, mode="gru", use_sequence_length=True, state_outputs=True, name="r"),
            "r_output r_state_output",
            "x r_parameters r_state r_sequence_length",
        ),
    ],
)
def test_automatic_names(make, outputs, inputs):
    made = make()
    assert (made.list_outputs(), made.list_inputs()) == (outputs.split(), inputs.split())


def test_arithmetic_and_slices_agree_with_arrays():
    def formula(F, a, b):
        mixed = (2 / a - b % 3) * -a + a**b + 2**b + F.maximum(1.5, a) + abs(np.float32(2) - b)
        return F.concat(mixed + (a >= b) + (b > 2) + (a == 1), (a @ b.T)[:, ::-1], a[..., -1:])

    a, b = nd.array([[1, 2], [3, 4]]), nd.array([[4, 1], [2, 3]])
    mx.test_utils.assert_almost_equal(formula(sym, x, y).eval(x=a, y=b)[0], formula(nd, a, b))
    assert x[1, :].eval(x=a)[0].asnumpy().tolist() == [3, 4]


def test_internals_children_and_composition():
    first = sym.FullyConnected(x, num_hidden="2", name="first")
    second = sym.Activation(sym.FullyConnected(num_hidden=3, name="second"), "relu", name="act")
    net = second(second_data=first, name="whole")
    assert net.list_arguments()[:3] == ["x", "first_weight", "first_bias"]
    assert (net.name, second.name, second.list_arguments()[0]) == ("whole", "act", "second_data")
    assert net.get_internals()["first_output"].infer_shape(x=(5, 4))[1] == [(5, 2)]
    with pytest.raises(ValueError, match="named 'first0_output'; the closest are 'first_output'"):
        net.get_internals()["first0_output"]
    assert net.get_children().list_outputs() == ["second_output"]
    assert x.get_children() is None
    assert [each.name for each in sym.Group([net, first, x])[1:]] == ["first", "x"]


def test_attributes_scopes_and_copies():
    with mx.AttrScope(ctx_group="a", __mood__="calm"), mx.AttrScope(ctx_group="b"):
        with mx.name.Prefix("net_"):
            net = sym.FullyConnected(x, num_hidden=2, lr_mult=3)
        seen = []
        thread = threading.Thread(target=lambda: seen.append(sym.var("z").list_attr()))
        thread.start(), thread.join()
    assert seen == [{}]
    loaded = sym.load_json(net.tojson())
    weight = loaded.attr_dict()["net_fullyconnected0_weight"]
    assert (weight["ctx_group"], weight["__mood__"], weight["__lr_mult__"]) == ("b", "calm", "3")
    copy.copy(loaded)._set_attr(lr_mult="9")
    assert (loaded.attr("num_hidden"), loaded.attr("lr_mult")) == ("2", "3")


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: sym.relu(nd.ones(1)), "must be a Symbol"),
        (lambda: x + nd.ones(1), "cannot be combined"),
        (lambda: sym.relu(sym.split(x, 2)), "2 outputs"),
        (lambda: sym.relu(x, slope=1), "no attribute 'slope'"),
        (lambda: sym.relu(x, other=y), "takes the inputs data"),
        (lambda: bool(x), "not available for a Symbol"),
        (lambda: x[1], "1 outputs"),
        (lambda: x(z=y), "variables to replace are x"),
        (lambda: sym.var("v", mood="calm"), "__mood__"),
    ],
)
def test_mistakes_are_explained(mistake, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        mistake()


def test_an_operator_that_is_registered_later_appears():
    halve = mx.operator.register("halved")(lambda xp, x, times: x / 2**times)

    @mx.operator.public("halved", "_contrib_halved")
    def halved(data: nd.NDArray, times: int = 1) -> nd.NDArray:
        return halve(data, params=(times,))

    try:
        net = sym.load_json(sym.contrib.halved(x, times=2).tojson())
        assert net.eval(x=nd.array([8]))[0].asscalar() == 2
        assert list(inspect.signature(sym.contrib.halved).parameters)[:2] == ["data", "times"]
    finally:
        registry = mx.operator.registry
        del registry.OPERATORS["halved"], registry.FUNCTIONS["halved"]
        del registry.FUNCTIONS["_contrib_halved"]


def test_the_tape_becomes_a_symbol():
    a, weight, table = nd.ones((2, 3)), nd.array([[1, 2, 3]]), nd.array([[5], [7]])
    a.attach_grad()
    with autograd.record():
        hidden = nd.FullyConnected(a, weight, num_hidden=1, no_bias=True)
        total = (hidden * 2 + table).sum(axis=0)
        sliced = nd.split(nd.concat(total[0:1], total * 3, dim=0), 2, axis=0)[1]
    net = sym.load_json(autograd.get_symbol(total).tojson())
    given = {"var0": a * 2, "const0": weight, "const1": table}
    assert net.list_arguments() == list(given)
    assert net.eval(**given)[0].asscalar() == 60
    assert autograd.get_symbol(sliced).eval(**given)[0].asscalar() == 180
    total.backward()
    with pytest.raises(mx.MXNetError, match="freed"):
        autograd.get_symbol(total)


def test_the_summary_counts_shared_weights_once(capsys):
    weight = sym.var("shared_weight")
    net = sym.FullyConnected(x, weight, num_hidden=4, name="a")
    net = sym.SoftmaxOutput(sym.BatchNorm(sym.FullyConnected(net, weight, num_hidden=4, name="b")))
    mx.viz.print_summary(net, {"x": (1, 4)})
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["a(FullyConnected)", "4", "20", "x"] in rows
    assert ["b(FullyConnected)", "4", "4", "a"] in rows
    assert ["Total", "params:", "32"] in rows


def test_the_drawing_keeps_names_as_text():
    pytest.importorskip("graphviz")
    net = sym.Convolution(sym.var('<b>a:"\\N</b>'), kernel=(3, 3), num_filter=8)
    source = mx.viz.plot_network(net, shape={net.list_inputs()[0]: (1, 2, 5, 5)}).source
    assert 'label="<b>a:\\"\\\\N</b>"' in source
    assert "3x3/1, 8" in source and "2x5x5" in source and "weight" not in source


def test_a_multiplier_for_an_input_is_refused_on_its_operator():
    with pytest.raises(TypeError, match="weight_lr_mult has no effect"):
        sym.FullyConnected(sym.var("x"), num_hidden=2, attr={"weight_lr_mult": "0"})


def test_an_operator_is_described_by_its_form_on_arrays():
    text = sym.FullyConnected.__doc__
    assert text.splitlines()[0] == nd.FullyConnected.__doc__.splitlines()[0]
    assert "    num_hidden: " in text
    assert "    attr: " in text
    assert "Examples:" not in text


def test_the_listed_operators_are_those_of_nd():
    own = {"Group", "Symbol", "Variable", "hypot", "load_json", "pow", "var"}
    assert {name for name in sym.__all__ if not hasattr(nd, name)} - {"op"} <= own


def test_samplers_refuse_parameters_that_they_cannot_take():
    with pytest.raises(TypeError, match="randint: low and high must be numbers"):
        sym.random.randint(x, 3)
    with pytest.raises(ValueError, match="exponential: scale must be positive"):
        sym.random.exponential(0)
