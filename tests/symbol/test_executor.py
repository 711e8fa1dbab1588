"""Bound symbols, custom operators in them, and loops and branches."""

from typing import ClassVar

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, nd, sym
from ndgrad.test_utils import assert_almost_equal, same

x, y = sym.var("x"), sym.var("y")


def test_it_reads_and_writes_the_callers_arrays(device):
    a, b, da, db = nd.array([1, 2]), nd.array([3, 4]), nd.ones(2), nd.ones(2)
    executor = (x * y).bind(device, [a, b], [da, db], ["write", "add"])
    (output,) = executor.outputs
    for _ in range(2):
        a += 1
        executor.forward(is_train=True)
        executor.backward(nd.array([1, 10]))
    assert same(output, [9, 16]) and same(da, [3, 40]) and same(db, [6, 71])
    assert a.grad is None


def test_it_follows_a_parameter_that_gets_new_memory():
    weight = mx.gluon.Parameter("x", shape=1, init="ones")
    weight.initialize()
    executor = (x * x).bind(mx.cpu(), [weight.data()], [nd.zeros(1)])
    executor.forward(is_train=True)
    weight.set_data([3])
    assert same(executor.forward()[0], [9])


def test_backward_repeats_and_follows_a_prediction():
    executor = sym.Dropout(x * x, 0.5).simple_bind(mx.cpu(), x=(50,))
    executor.forward(x=np.ones(50))
    executor.backward()
    assert same(executor.grad_dict["x"], [2] * 50)
    (kept,) = executor.forward(is_train=True)
    for _ in range(2):
        executor.backward()
        assert same(executor.grad_dict["x"], 2 * kept)


def test_a_gradient_that_nothing_reaches_is_zero():
    gradients = [nd.ones(1), nd.ones(1)]
    net = sym.Group([sym.BlockGrad(x), y, y.argmax(0)])
    executor = net.bind(mx.cpu(), [nd.ones(1), nd.ones(1)], gradients)
    executor.forward(is_train=True)
    executor.backward([nd.ones(1), nd.array([5])])
    assert [g.asscalar() for g in gradients] == [0, 5]


def test_training_moves_the_statistics():
    executor = sym.BatchNorm(x, momentum=0.5, name="b").simple_bind(mx.cpu(), x=(2, 1))
    executor.forward(x=nd.array([[2], [6]]))
    assert executor.aux_dict["b_moving_mean"].asscalar() == 0
    executor.forward(is_train=True)
    assert executor.aux_dict["b_moving_mean"].asscalar() == 2


def test_reshape_shares_memory():
    executor = sym.FullyConnected(x, num_hidden=1, name="f").simple_bind(mx.cpu(), x=(4, 2))
    smaller = executor.reshape(x=(3, 2))
    executor.copy_params_from({"f_weight": nd.ones((1, 2)), "x": nd.ones((4, 2))})
    assert same(smaller.forward()[0], [[2]] * 3)
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        executor.reshape(x=(5, 2))
    with pytest.raises(mx.MXNetError, match="partial_shaping"):
        executor.reshape(x=(4, 1))
    with pytest.raises(mx.MXNetError, match="'other'"):
        executor.copy_params_from({"f_weight": nd.zeros((1, 2)), "other": nd.ones(1)})
    assert same(executor.arg_dict["f_weight"], [[1, 1]])


def test_groups_run_on_their_devices():
    with mx.AttrScope(ctx_group="far"):
        product = sym.var("w") * x
    executor = (product + x).simple_bind(mx.cpu(), group2ctx={"far": mx.cpu(1)}, x=(1,))
    assert executor.arg_dict["w"].context == mx.cpu(1)
    assert executor.forward(True, w=nd.array([3]), x=nd.array([2]))[0].asscalar() == 8
    executor.backward()
    assert [g.asscalar() for g in executor.grad_arrays] == [2, 4]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": nd.ones(1)}, "lacks y"),
        ([nd.ones(1)], "1 arrays for 2"),
        ([nd.ones(1), nd.ones(2)], "shapes differ"),
        ([nd.ones(1), nd.ones(1, mx.cpu(1))], r"y is on cpu\(1\)"),
        ([nd.ones(1), [1]], "must be an NDArray"),
    ],
)
def test_bind_refuses(arguments, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        (x + y).bind(mx.cpu(), arguments)


class Scale(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] * in_data[1])
        aux[0] += 1

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * in_data[1])
        self.assign(in_grad[1], req[1], (out_grad[0] * in_data[0]).sum(axis=0))


@mx.operator.register("counted_scale")
class ScaleProp(mx.operator.CustomOpProp):
    made: ClassVar = []

    def __init__(self, tag):
        super().__init__()
        self.tag = tag

    def list_arguments(self):
        return ["data", "scale"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0][1:]], [in_shape[0]], [[1]]

    def create_operator(self, ctx, shapes, dtypes):
        self.made.append(self.tag)
        return Scale()


def test_a_custom_operator_gets_variables_and_is_made_once():
    net = sym.load_json(sym.Custom(x, op_type="counted_scale", tag="007", name="c").tojson())
    assert net.infer_shape(x=(2, 3)) == ([(2, 3), (3,)], [(2, 3)], [(1,)])
    executor = net.simple_bind(mx.cpu(), x=(2, 3))
    for _ in range(4):
        executor.forward(True, x=nd.ones((2, 3)), c_scale=nd.array([1, 2, 3]))
        executor.backward()
    assert same(executor.grad_dict["c_scale"], [2, 2, 2])
    assert (executor.aux_dict["c_calls"].asscalar(), ScaleProp.made) == (4, ["007"])


def scan(F, x, y):
    def step(rows, states):
        def inner(entry, total):
            return [], total + entry

        total = F.contrib.foreach(inner, rows[0], F.zeros((1,)))[1]
        state = F.tanh(F.broadcast_mul(states[0] * scale + rows[1], total))
        return [state, rows[0]], [state]

    scale = y * 2
    outputs, states = F.contrib.foreach(step, [x, x * x], [y])
    return [*outputs, *states]


def doubling(F, x, y):
    def step(count, value):
        return value * y, [count + 1, value * 2]

    start = [F.zeros((1,)), x.sum(axis=0)]
    output, (_, last) = F.contrib.while_loop(lambda count, _: count < 3, step, start, 5)
    return [output, last]


def branching(F, x, y):
    return [
        F.contrib.cond(sign * y.sum() > 0, lambda: x.sum(axis=0) * y, lambda: y) for sign in (1, -1)
    ]


@pytest.mark.parametrize("program", [scan, doubling, branching])
def test_control_flow_agrees_on_arrays_and_through_json(program):
    rng = np.random.default_rng(0)
    arrays = [nd.array(rng.normal(size=(4, 3))), nd.array(rng.normal(size=3))]
    net = sym.load_json(sym.Group(program(sym, x, y)).tojson())
    executor = net.simple_bind(mx.cpu(), x=(4, 3), y=(3,))
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        wanted = program(nd, *arrays)
    autograd.backward(wanted)
    assert net.infer_shape(x=(4, 3), y=(3,))[1] == [each.shape for each in wanted]
    executor.forward(True, x=arrays[0].detach(), y=arrays[1].detach())
    executor.backward()
    got = [*executor.outputs, executor.grad_dict["x"], executor.grad_dict["y"]]
    for pair in zip(got, [*wanted, *(array.grad for array in arrays)], strict=True):
        assert_almost_equal(*pair, 1e-3, 1e-5)


def test_a_while_loop_pads_its_outputs():
    def step(value):
        return value, [value * 2]

    outputs, (last,) = nd.contrib.while_loop(lambda value: value < 4, step, [nd.ones(1)], 3)
    assert same(outputs, [[1], [2], [0]]) and same(last, [4])
    outputs, _ = sym.contrib.while_loop(lambda value: value < 4, step, [x], 2)
    assert same(outputs.eval(x=nd.array([9]))[0], [[0], [0]])


def test_a_loop_finds_the_shapes_of_its_weights_and_first_state():
    def step(row, state):
        state = sym.BatchNorm(sym.FullyConnected(row, num_hidden=5, name="f"), name="b") + state
        return state, state

    net, _ = sym.contrib.foreach(step, x, sym.zeros((0, 5)))
    assert net.list_auxiliary_states() == ["b_moving_mean", "b_moving_var"]
    executor = net.simple_bind(mx.cpu(), x=(4, 2, 3))
    assert (executor.arg_dict["f_weight"].shape, executor.forward()[0].shape) == ((5, 3), (4, 2, 5))


def test_loops_refuse_what_does_not_fit():
    with pytest.raises(mx.MXNetError, match="one length"):
        nd.contrib.foreach(lambda rows, states: (rows, states), [nd.ones(2), nd.ones(3)], [])
    with pytest.raises(mx.MXNetError, match="max_iterations"):
        nd.contrib.while_loop(bool, lambda value: ([], value), [nd.ones(1)])
    with pytest.raises(mx.MXNetError, match="use all"):
        sym.contrib.foreach(lambda row, state: (row, row), x, y)
    with pytest.raises(mx.MXNetError, match="1 and 2 results"):
        sym.contrib.cond(x, lambda: x, lambda: [x, y])


@pytest.mark.parametrize(
    "noisy",
    [
        lambda x: sym.Dropout(x, 0.5, mode="always"),
        lambda x: x * sym.random.normal(shape=(5, 9)),
        lambda x: sym.contrib.foreach(
            lambda row, _: (row * sym.random.uniform(shape=9), []), x, []
        )[0],
    ],
)
def test_backward_after_prediction_sees_the_same_random_numbers(noisy):
    executor = noisy(sym.var("x")).simple_bind(mx.cpu(), x=(5, 9))
    factors = executor.forward(x=nd.ones((5, 9)))[0].asnumpy()
    executor.backward(is_train=False)
    np.testing.assert_allclose(executor.grad_dict["x"].asnumpy(), factors)


def test_plain_prediction_records_nothing():
    net = sym.Dropout(sym.BatchNorm(sym.FullyConnected(sym.var("x"), num_hidden=2)))
    executor = sym.LeakyReLU(net, act_type="rrelu").simple_bind(mx.cpu(), x=(5, 9))
    executor.forward()
    assert not executor._recorded
