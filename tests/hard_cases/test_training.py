"""Everyday training: sharing, casting, metrics, and state that is carried along."""

import json

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from tests.hard_cases.helpers import (
    close,
    dense_layer,
    gradient,
    read_csv,
    read_libsvm,
    stepped,
    temp_file,
    variable,
    within_memory,
)


def test_a_norm_of_bytes_makes_no_wide_copy():
    x = nd.ones((5, 4_000_000), dtype="int8")
    within_memory(30, lambda: close(x.norm(out_dtype="float64"), [2e7**0.5]))
    close(x[:, :300_000].norm(axis=0, out_dtype="float64"), np.full(300_000, 5**0.5))


def test_a_switch_to_add_starts_from_zero():
    net = dense_layer(np.ones((1, 1)), use_bias=False)
    for request, x in (("write", 100), ("add", 1), ("add", 2)):
        net.weight.grad_req = request
        with autograd.record():
            y = net(nd.array([[x]]))
        y.backward()
    close(net.weight.grad(), [[3]])


@pytest.mark.parametrize(
    ("compute", "wanted"),
    [(lambda x: x * 0.5, 0), (lambda x: 1.5 - x, -9), (lambda x: x.clip(0, 2.5), 2)],
)
def test_a_fraction_beside_integers_is_cut_with_a_warning(compute, wanted):
    for _ in range(2):
        with pytest.warns(match="beside an array of int32"):
            close(compute(nd.array([10], dtype="int32")), [wanted])
    close(nd.array([10], dtype="int32") * 2.0, [20])


@pytest.mark.filterwarnings("ignore:.*float16 rounds")
@pytest.mark.parametrize("name", ["adam", "adamw", "nadam", "rmsprop", "adagrad", "lamb", "ftml"])
def test_small_gradients_do_not_underflow_float16_states(name, device):
    grads = [[2.0**-13]] * 5 + [[0]]
    narrow, wide = (
        stepped(mx.optimizer.create(name, learning_rate=0.01), [1], grads, dtype)
        for dtype in ("float16", "float32")
    )
    close(narrow, wide, rtol=0.005)


@pytest.mark.filterwarnings("ignore:.*float16 rounds")
def test_a_subclass_with_its_own_update_keeps_float16_states():
    class Damped(mx.optimizer.Adam):
        def update_multi_precision(self, index, weight, grad, state):
            super().update_multi_precision(index, weight, grad, state)
            weight -= state[0]

    weight = nd.ones(1, dtype="float16")
    mx.optimizer.get_updater(Damped(learning_rate=0.1))(0, weight.copy(), weight)
    close(weight, [0.8], rtol=0.01)


def test_a_cast_keeps_ids_or_warns():
    net = nn.Sequential()
    net.ids = net.params.get_constant("ids", nd.array([4099], dtype="int32"))
    net.initialize()
    net.cast("float16")
    close(net.ids.data(), [4099], rtol=0)
    net.places = net.params.get_constant("places", [4099])
    with pytest.warns(match="whole numbers"):
        net.cast("float16")


def tied_model(**options):
    net = nn.Sequential(**options)
    with net.name_scope():
        net.add(nn.Embedding(3, 2))
        net.add(nn.Dense(3, in_units=2, params=net[0].params))
    return net


def test_tied_parameters_in_files_and_twins(tmp_path):
    net, trunk, path = tied_model(), nn.Sequential(), tmp_path / "net.params"
    twin = tied_model(params=net.collect_params())
    net.initialize(mx.init.One())
    close(twin(nd.array([1])), [[2, 2, 2]])
    net.save_parameters(path, deduplicate=True)
    trunk.add(nn.Embedding(3, 2))
    trunk.load_parameters(path, ignore_extra=True)
    close(trunk[0].weight.data(), np.ones((3, 2)))
    nd.save(path, nd.load(path) | {"1.weight": nd.zeros((3, 2))})
    with pytest.warns(match="different values"):
        net.load_parameters(path)


@pytest.mark.parametrize("metric", ["acc", "f1", "mcc", "pcc"])
@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_metrics_of_sigmoid_outputs(metric, shape):
    metric = mx.metric.create(metric)
    metric.update([nd.array([1, 1, 0])], [nd.array([0.9, 0.99, 0.1]).reshape(shape)])
    assert metric.get()[1] == 1


def test_scores_in_the_place_of_classes_earn_a_warning():
    with pytest.warns(match="neither classes nor probabilities"):
        mx.metric.Accuracy().update([nd.array([1, 0])], [nd.array([2.5, -1.5])])


def test_one_update_of_f1_is_one_batch():
    y, metric = nd.array([1, 0]), mx.metric.F1()
    metric.update([y, y], [nd.array([1, 0]), nd.array([0, 0])])
    close(metric.get()[1], 2 / 3)


def test_a_subclass_of_sequential_can_be_sliced():
    class Tower(nn.Sequential):
        def __init__(self, width):
            super().__init__()
            self.add(nn.Dense(width), nn.Dense(1))

    net = Tower(3)
    net.initialize(mx.init.One())
    close(net[:1](nd.ones((1, 2))), [[2, 2, 2]])
    assert len(net) == 2


@pytest.mark.parametrize("nest", [lambda b: [[b]], lambda b: {"a": [b]}, lambda b: ({1: {2: b}},)])
def test_nested_blocks_that_would_not_be_trained_earn_a_warning(nest):
    net = nn.Sequential()
    net.layers = nest(nn.Dense(1))
    with pytest.warns(match="will not be trained"):
        net.collect_params()


def test_hybridize_reaches_the_override_of_a_child():
    class Child(gluon.HybridBlock):
        def hybridize(self, active=True, **options):
            self.told = active, options

    net = nn.Sequential()
    net.add(Child())
    net.hybridize(static_alloc=True)
    assert net[0].told == (True, {"static_alloc": True})


def test_a_state_carried_into_the_next_batch_is_a_constant():
    net = gluon.rnn.LSTM(2)
    net.initialize()
    found = []
    for carry in (lambda x: x, lambda x: x.detach()):
        state = net.begin_state(1)
        for _ in range(2):
            with autograd.record():
                y, state = net(nd.ones((3, 1, 2)), [carry(x) for x in state])
            y.backward()
        found.append(net.l0_h2h_weight.grad().asnumpy())
    close(*found, rtol=0)


@pytest.mark.parametrize("size", [2, 1 << 16])
def test_what_is_made_of_a_carried_state_alone_is_a_constant(size):
    w = variable(np.ones(size))
    with autograd.record():
        hidden = w * 2
        state, loss = hidden + 1, hidden.sum()
    loss.backward()
    with autograd.record():
        halves = nd.split(nd.softmax(nd.tanh(state)), 2, axis=0)
        loss = nd.concat(*halves, dim=0) * w
    loss.backward()
    close(w.grad.asnumpy(), np.full(size, 1 / size))


def test_a_second_loss_on_a_freed_graph_is_still_refused():
    x = variable([1.0])
    with autograd.record():
        shared = x.exp()
        first, second = shared * 2, shared * 3
    first.backward()
    with pytest.raises(mx.MXNetError, match="freed"):
        second.backward()


def test_set_data_leaves_a_recorded_use_its_values():
    w, u = variable(np.ones((2, 2))), gluon.Parameter("u", shape=(1, 2), init="ones")
    u.initialize()
    with autograd.record():
        y = nd.dot(u.data(), w)
        with autograd.pause():
            u.set_data(y / 2 + 1)
    y.backward()
    close(w.grad, np.ones((2, 2)))
    view = u.data()[0]
    u.set_data([[5, 6]])
    close(view, [5, 6])


def second_derivative(backward):
    operator = mx.operator.register("test_third_of_a_cube")(lambda xp, x: x**3 / 3)
    operator.backward(saves=(0,))(backward)
    x = variable([1, 2, 3])
    with autograd.record():
        (slope,) = autograd.grad(operator(x), [x], create_graph=True)
    slope.backward()
    return x.grad


def test_recorded_values_in_lists_and_options_are_no_constants():
    found = second_derivative(lambda xp, wrt, dy, x: dy * xp.asarray([x, x]).sum(axis=0) * x / 2)
    close(found, [2, 4, 6])
    with pytest.raises(mx.MXNetError, match="first argument"):
        second_derivative(lambda xp, wrt, dy, x: xp.pad(x[1:], (1, 0), constant_values=x[0]))


def test_dlpack_for_write_writes_through():
    x = nd.zeros(3)
    nd.from_dlpack(x.to_dlpack_for_write())[:] = 5
    close(x, [5, 5, 5])


def test_a_tuned_kernel_takes_a_read_only_gradient():
    found = gradient(lambda x: nd.LRN(x, nsize=5).mean(axis=0), np.zeros((1, 96, 27, 27)))
    close(found, np.full((1, 96, 27, 27), 2**-0.75))


def test_relu_does_not_hide_nan(device):
    assert np.isnan(gradient(nd.relu, [np.nan])).all()


@pytest.mark.parametrize("cell", ["#NV", "#N/A", "#WERT!", "#DIV/0!", "#¡VALOR!", "####", "1.#INF"])
def test_an_error_cell_is_no_comment(cell):
    with pytest.raises(mx.MXNetError, match="line 3"):
        read_csv(f"a;b\n1;2\n{cell};5\n2;3\n".encode(), 2)
    close(read_csv(b"#### data ####\n#Note\n1;2 # first\n", 2), [[1, 2]])


def test_libsvm_drops_the_weight_of_a_label():
    with pytest.warns(match="label:weight"):
        close(read_libsvm(b"1:0.5 0:2\n", 2), [[1, 2, 0]])


def test_getdata_of_a_text_iterator_serves_as_a_list_and_as_its_array():
    batches = mx.io.CSVIter(data_csv=temp_file(b"1,2\n"), data_shape=2, batch_size=1)
    assert batches.iter_next()
    assert (
        batches.getdata().asnumpy().tolist() == batches.getdata()[0].asnumpy().tolist() == [[1, 2]]
    )


def test_arguments_that_mxnet_accepts():
    upper = nd.linalg.potrf(nd.array([[4, 2], [100, 3]]), lower=False)
    close(upper, [[2, 1], [0, 2**0.5]])
    close(nd.linalg.potri(upper, lower=False), np.linalg.inv([[4, 2], [2, 3]]))
    ids = nd.zeros_like(upper, dtype="int32")
    assert ids.dtype == upper.astype(ids).dtype == nd.ones_like(ids).dtype == np.int32
    config = mx.metric.TopKAccuracy(3).get_config()
    for described in (config, json.dumps(config), '["top_k_acc", {"top_k": 3}]'):
        assert mx.metric.create(described).top_k == 3
    assert mx.init.Normal(2) == mx.init.create(mx.init.Normal(2).dumps()) != mx.init.Normal(3)
    assert len({mx.init.One(), mx.init.One(), mx.init.Zero()}) == 2
