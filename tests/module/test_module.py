"""Modules, against Gluon and against one another."""

import logging

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd, sym
from ndgrad.examples import factorization_machine
from ndgrad.io import DataBatch
from ndgrad.test_utils import assert_almost_equal, same

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4)).astype("float32")
Y = (X[:, 0] * X[:, 1] > 0).astype("float32")
START = {
    name: nd.array(RNG.normal(size=shape))
    for name, shape in {"a_weight": (8, 4), "a_bias": 8, "b_weight": (2, 8), "b_bias": 2}.items()
}
SGD = {"learning_rate": 0.3, "momentum": 0.9}


def hidden(**options):
    return sym.FullyConnected(sym.var("data"), num_hidden=8, name="a", **options).tanh()


def head(features):
    return sym.SoftmaxOutput(sym.FullyConnected(features, num_hidden=2, name="b"), name="softmax")


def batches(size=20):
    return mx.io.NDArrayIter(X, Y, size)


def fitted(module, epochs=3, **options):
    module.fit(
        batches(), num_epoch=epochs, **{"optimizer_params": SGD, "arg_params": START} | options
    )
    return module


def assert_same_params(got, wanted):
    assert got.keys() == wanted.keys()
    for name in got:
        assert_almost_equal(got[name], wanted[name], 1e-4, 1e-5)


@pytest.fixture(scope="module")
def by_gluon():
    net = gluon.nn.Sequential()
    net.add(gluon.nn.Dense(8, "tanh", prefix="a_"), gluon.nn.Dense(2, prefix="b_"))
    net.collect_params().load_dict(START)
    trainer = gluon.Trainer(net.collect_params(), "sgd", SGD)
    for batch in (batch for _ in range(3) for batch in batches()):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(*batch.data), *batch.label)
        loss.backward()
        trainer.step(20)
    return {name: param.data() for name, param in net.collect_params().items()}


@pytest.mark.parametrize(
    ("options", "store"),
    [
        ({}, lambda: "local"),
        ({}, mx.kv.create),
        ({"context": [mx.cpu(0), mx.cpu(1)]}, lambda: "device"),
        ({"context": [mx.cpu(0), mx.cpu(1), mx.cpu(2)], "work_load_list": [1, 2, 4]}, mx.kv.create),
    ],
)
def test_it_trains_as_gluon_does(by_gluon, options, store):
    module = fitted(mx.mod.Module(head(hidden()), **options), kvstore=store())
    assert_same_params(module.get_params()[0], by_gluon)


def test_a_chain_of_modules_trains_as_one_does(by_gluon):
    def slope(scores, labels):
        return scores.softmax() - labels.one_hot(2)

    chain = mx.mod.SequentialModule().add(mx.mod.Module(hidden(), label_names=None))
    scores = sym.FullyConnected(sym.var("h"), num_hidden=2, name="b")
    chain.add(mx.mod.Module(scores, ["h"], None), auto_wiring=True)
    chain.add(mx.mod.PythonLossModule(grad_func=slope), take_labels=True, auto_wiring=True)
    assert_same_params(fitted(chain).get_params()[0], by_gluon)


@pytest.mark.parametrize("before", [lambda: None, mx.kv.create])
@pytest.mark.parametrize("store", [lambda: None, mx.kv.create])
def test_a_checkpoint_resumes_exactly(by_gluon, tmp_path, before, store):
    module, prefix = mx.mod.Module(head(hidden())), str(tmp_path / "net")
    saving = mx.callback.module_checkpoint(module, prefix, 2, save_optimizer_states=True)
    fitted(module, 2, epoch_end_callback=saving, kvstore=before())
    resumed = fitted(mx.mod.Module.load(prefix, 2, True), begin_epoch=2, kvstore=store())
    assert_same_params(resumed.get_params()[0], by_gluon)


def test_prediction_drops_padding_and_takes_any_batch_size(tmp_path):
    module = fitted(mx.mod.Module(head(hidden())), 40)
    whole = module.predict(X)
    assert_almost_equal(module.predict(batches(25)), whole)
    assert module.score(batches(), "acc") == [("accuracy", np.mean(whole.argmax(1).asnumpy() == Y))]
    assert module.score(batches(), "acc")[0][1] > 0.9
    module.save_checkpoint(str(tmp_path / "net"), 1)
    symbol, *params = mx.model.load_checkpoint(str(tmp_path / "net"), 1)
    serving = mx.mod.Module(symbol, label_names=None)
    serving.bind([("data", (1, 4))], for_training=False)
    serving.set_params(*params)
    assert_almost_equal(serving.predict(X[:7]), whole[:7])


def test_frozen_parameters_multipliers_and_set_params():
    module = mx.mod.Module(head(hidden(lr_mult=0)), fixed_param_names=["b_bias"])
    params = fitted(module, kvstore=mx.kv.create()).get_params()[0]
    assert [name for name in START if not same(params[name], START[name])] == ["b_weight"]
    module.set_params({"a_bias": nd.ones(8)}, None, allow_missing=True)
    module.forward_backward(next(batches()))
    module.update()  # the store must have the new values too
    assert same(module.get_params()[0]["a_bias"], [1] * 8)
    with pytest.raises(mx.MXNetError, match="no value for a_weight"):
        module.set_params({"a_bias": nd.zeros(8)}, None)
    with pytest.raises(mx.MXNetError, match="no 'c'"):
        module.set_params({"c": nd.zeros(8)}, None, allow_missing=True)


def test_input_gradients_and_states_on_two_devices():
    net = sym.var("data") * sym.var("state")
    module = mx.mod.Module(
        net, label_names=None, state_names=["state"], context=[mx.cpu(0), mx.cpu(1)]
    )
    module.bind([mx.io.DataDesc("data", (2, 4), layout="NC")], inputs_need_grad=True)
    module.init_params()
    module.set_states(value=2)
    for power in (2, 4):
        module.forward(DataBatch([nd.full((2, 4), 2)]))
        module.backward([nd.arange(8).reshape(2, 4)])
        assert same(module.get_input_grads()[0], power * nd.arange(8).reshape(2, 4))
        module.set_states(module.get_outputs(merge_multi_context=False))
    assert module.output_shapes == [(net.list_outputs()[0], (2, 4))]


def test_buckets_share_their_parameters(tmp_path):
    def generate(length):
        words = sym.Embedding(sym.var("data"), input_dim=5, output_dim=4)
        outputs, _ = gluon.rnn.GRUCell(8, prefix="gru_").unroll(length, words)
        return head(outputs[-1]), ["data"], ["softmax_label"]

    def batch(length):
        ids = RNG.integers(5, size=(16, length))
        shapes = [("data", ids.shape)], [("softmax_label", (16,))]
        return DataBatch([nd.array(ids)], [nd.array(ids[:, -1] > 2)], 0, None, length, *shapes)

    mx.random.seed(0)
    module = mx.mod.BucketingModule(generate, 4)
    module.bind(batch(4).provide_data, batch(4).provide_label)
    module.init_params(mx.init.Normal(0.5))
    module.init_optimizer(optimizer="adam", optimizer_params={"learning_rate": 0.05})
    for length in [2, 3] * 20:
        module.forward_backward(batch(length))
        module.update()
    module.save_checkpoint(str(tmp_path / "net"), 1)
    loaded = mx.mod.BucketingModule.load(str(tmp_path / "net"), 1, generate, 4)
    loaded.bind(batch(4).provide_data, for_training=False)
    loaded.forward(unseen := batch(4))
    assert same(loaded.get_outputs()[0].argmax(1), unseen.label[0])


def test_prepare_pulls_only_the_rows_in_use():
    rows = nd.sparse.csr_matrix(([1, 2], [3, 700], [0, 1, 2]), (2, 1000))
    batch, results = DataBatch([rows], [nd.array([0, 1])]), []
    for store in (None, mx.kv.create()):
        mx.random.seed(0)
        module = mx.mod.Module(factorization_machine.factorization_machine(1000, 2))
        module.bind([("data", (2, 1000))], [("softmax_label", (2,))])
        module.init_params()
        module.init_optimizer(store, "adam")
        for _ in range(3):
            module.prepare(batch, factorization_machine.rows_in)
            module.forward_backward(batch)
            module.update()
        results.append(module.get_params()[0])
    executor = module._exec_group.execs[0]
    assert same(executor.arg_dict["v"].indices, [3, 700])
    assert same(executor.grad_dict["v"].indices, [3, 700])
    assert_same_params(*results)


def test_the_factorization_machine_learns_pairs(capsys):
    factorization_machine.main(["--epochs", "1", "--features", "5000"])
    assert float(capsys.readouterr().out.split()[-1]) > 0.9


def test_callbacks_and_the_monitor_log(caplog):
    callbacks = [
        mx.callback.Speedometer(20, 2),
        mx.callback.log_train_metric(2),
        mx.callback.ProgressBar(3, 3),
    ]
    monitor = mx.mon.Monitor(3, pattern="b_", sort=True)
    with caplog.at_level(logging.INFO):
        fitted(
            mx.mod.Module(head(hidden())),
            1,
            eval_data=batches(),
            batch_end_callback=callbacks,
            monitor=monitor,
        )
    for wanted in ("Epoch[0] Batch [0-2]\tSpeed", "Iter[0] Batch[2] Train-accuracy", "[==-] 67%"):
        assert wanted in caplog.text
    assert "Epoch[0] Train-accuracy=0." in caplog.text and "Validation-accuracy=0." in caplog.text
    watched = [line.split()[2] for line in caplog.messages if line.startswith("Batch:")]
    assert watched == ["b_bias", "b_output", "b_weight"]


def test_feed_forward(by_gluon, tmp_path):
    model = mx.model.FeedForward.create(
        head(hidden()), batches(), num_epoch=3, arg_params=START, **SGD
    )
    assert_same_params(model.arg_params, by_gluon)
    model.save(str(tmp_path / "net"))
    loaded = mx.model.FeedForward.load(str(tmp_path / "net"), 3, numpy_batch_size=25, num_epoch=4)
    chances, data, _ = loaded.predict(X, return_data=True)
    assert same(data, X) and np.mean(chances.argmax(1) == Y) == model.score(batches())
    loaded.fit(X, Y, eval_data=(X, Y))
    assert not same(loaded.arg_params["b_bias"], model.arg_params["b_bias"])


def test_steps_out_of_order_are_explained():
    module = mx.mod.Module(head(hidden()))
    with pytest.raises(mx.MXNetError, match="call bind first"):
        module.forward(next(batches()))
    module.bind(batches().provide_data, batches().provide_label)
    with pytest.raises(mx.MXNetError, match="call init_params first"):
        module.update()
    with pytest.raises(mx.MXNetError, match="data_names has 'image'"):
        mx.mod.Module(hidden(), ["image"])


def test_large_weights_are_updated_together_to_the_same_effect():
    wide = sym.FullyConnected(sym.var("data"), num_hidden=1 << 12, name="a").tanh()
    results = []
    for store in (None, mx.kv.create()):  # a store updates each weight by itself
        mx.random.seed(0)
        results.append(fitted(mx.mod.Module(head(wide)), 1, arg_params=None, kvstore=store))
    assert_same_params(*(module.get_params()[0] for module in results))


def ready(net=None, kvstore="local", **options):
    module = mx.mod.Module(head(hidden()) if net is None else net, **options)
    module.bind(batches().provide_data, batches().provide_label)
    module.set_params(START, {})
    module.init_optimizer(kvstore)
    return module


@pytest.mark.parametrize("stype", ["default", "csr"])
@pytest.mark.parametrize("devices", [1, 2])
def test_an_iterator_may_refill_a_batch_before_backward(stype, devices):
    data = sym.var("data", stype=stype)
    net = head(sym.dot(data, sym.var("a_weight", shape=(8, 4)).T) + 1)
    results = []
    for refills in (False, True):
        module = ready(net, context=[mx.cpu(number) for number in range(devices)])
        batch = DataBatch([nd.array(X[:20]).tostype(stype)], [nd.array(Y[:20])])
        module.forward(batch)
        if refills:
            nd.array(X[20:40]).tostype(stype).copyto(batch.data[0])
            batch.label[0][:] = Y[20:40]
        module.backward()
        module.update()
        results.append(module.get_params()[0])
    assert_same_params(*results)
    assert not same(results[0]["a_weight"].asnumpy(), START["a_weight"].asnumpy())


def test_its_executors_show_the_last_pass():
    module = ready()
    (executor,) = module._exec_group.execs
    for batch in batches():
        module.forward(batch)
        assert_almost_equal(executor.arg_dict["data"], batch.data[0])
        assert_almost_equal(executor.outputs[0], module.get_outputs()[0])


def test_devices_without_a_store_give_their_mean():
    module = ready(kvstore=None, context=[mx.cpu(0), mx.cpu(1)])
    module.forward_backward(next(batches()))
    module.update()
    first, second = (x.arg_dict["a_weight"].asnumpy() for x in module._exec_group.execs)
    assert not same(first, second)
    assert_almost_equal(module.get_params()[0]["a_weight"], (first + second) / 2)


def test_edits_to_its_parameters_wait_for_set_params():
    module = ready()
    module.get_params()[0]["a_weight"][:] = 0
    module.get_params()[0]["b_bias"] = nd.ones(2)
    module.set_params(*module.get_params())
    arrays = module._exec_group.execs[0].arg_dict
    assert arrays["a_weight"].norm() == 0
    assert arrays["b_bias"].asnumpy().tolist() == [1, 1]
    module.get_params()[0]["a_weight"][:] = 7
    module.forward_backward(next(batches()))
    module.update()  # which overtakes that edit
    assert_almost_equal(module.get_params()[0]["a_weight"], arrays["a_weight"])


def test_input_gradients_come_in_the_order_of_a_batch():
    module = mx.mod.Module(sym.var("u") - 2 * sym.var("i"), ["u", "i"], None)
    module.bind([("i", (1,)), ("u", (1,))], inputs_need_grad=True)
    module.init_params()
    module.forward_backward(DataBatch([nd.ones(1), nd.ones(1)]))
    assert [x.asscalar() for x in module.get_input_grads()] == [-2, 1]


def test_a_shared_module_must_have_every_parameter():
    larger = mx.mod.Module(sym.FullyConnected(hidden(), num_hidden=2, name="c"), label_names=None)
    with pytest.raises(ValueError, match="lacks 'c_weight'"):
        larger.bind([("data", (2, 4))], shared_module=ready())


def test_a_checkpoint_that_fails_leaves_the_last_whole(tmp_path):
    mx.model.save_checkpoint(prefix := str(tmp_path / "net"), 1, head(hidden()), START, {})
    with pytest.raises(mx.MXNetError):
        mx.model.save_checkpoint(prefix, 1, hidden(), {"a_weight": "no array"}, {})
    symbol, params, _ = mx.model.load_checkpoint(prefix, 1)
    assert symbol.name == "softmax"
    assert_same_params(params, START)


def test_backward_after_update_keeps_the_statistics_and_the_outputs():
    module = mx.mod.Module(head(sym.BatchNorm(hidden(), name="bn")))
    module.bind(batches().provide_data, batches().provide_label)
    module.init_params(arg_params=START, allow_missing=True)
    module.init_optimizer(optimizer_params=SGD)
    module.forward_backward(batches().next())
    module.update()

    def seen():
        return [
            x.asnumpy().tolist() for x in (*module.get_params()[1].values(), *module.get_outputs())
        ]

    before, gradient = seen(), module._exec_group.grad_arrays[0][0]
    gradient[:] = 0
    module.backward()
    assert seen() == before
    assert gradient.asnumpy().any()


def test_a_checkpoint_that_does_not_fit_leaves_the_module_unbound_with_its_values(tmp_path):
    mx.model.save_checkpoint(prefix := str(tmp_path / "net"), 1, head(hidden()), START, {})
    module = mx.mod.Module.load(prefix, 1)
    with pytest.raises(ValueError, match=r"a_weight has shape \(8, 5\), not \(8, 4\)"):
        module.bind([("data", (20, 5))], for_training=False)
    with pytest.raises(mx.MXNetError, match="call bind first"):
        module.forward(DataBatch([nd.ones((20, 5))]))
    module.bind([("data", (20, 4))], for_training=False)
    assert_same_params(module.get_params()[0], START)
    with pytest.raises(mx.MXNetError, match="call init_optimizer first"):
        module.save_checkpoint(prefix, 2, save_optimizer_states=True)
    assert not (tmp_path / "net-0002.params").exists()


def test_values_that_are_no_arrays_change_nothing():
    module = mx.mod.Module(head(hidden()))
    module.bind([("data", (20, 4))], for_training=False)
    module.set_params({name: x.asnumpy() for name, x in START.items()}, {})
    wrong = {name: 0 * x for name, x in START.items()} | {"b_weight": [[0] * 8] * 2}
    for copy in module.set_params, module._exec_group.execs[0].copy_params_from:
        with pytest.raises(TypeError, match="b_weight must be an NDArray"):
            copy(wrong, {})
        assert_same_params(module.get_params()[0], START)


@pytest.mark.parametrize(
    "make",
    [
        mx.monitor.Monitor,
        mx.callback.ProgressBar,
        mx.callback.log_train_metric,
        lambda period: mx.callback.Speedometer(8, period),
    ],
)
def test_a_period_of_no_batches_is_refused_before_training(make):
    with pytest.raises(ValueError, match="must be positive, not 0"):
        make(0)


def test_a_monitor_that_is_installed_twice_reports_once():
    module, monitor = mx.mod.Module(head(hidden())), mx.monitor.Monitor(1, pattern="a_weight")
    for _ in range(2):
        fitted(module, 1, monitor=monitor)
    monitor.tic()
    assert [name for _, name, _ in monitor.toc()] == ["a_weight"]
