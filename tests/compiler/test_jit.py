"""`jit` runs a function's Python only to trace it, and all that ndgrad holds keeps advancing."""

import collections
import tracemalloc

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.compiler import jitting
from ndgrad.gluon import nn
from tests.compiler.helpers import assert_close, is_all_fused, noise, variable


def training(layers, optimizer, options, after_backward=lambda net, trainer: None):
    mx.random.seed(0)
    net, criterion = nn.HybridSequential(), gluon.loss.SoftmaxCrossEntropyLoss()
    net.add(*layers())
    net.initialize(mx.init.Xavier())
    trainer = gluon.Trainer(net.collect_params(), optimizer, options)

    def step(x, labels):
        with autograd.record():
            loss = criterion(net(x), labels)
        loss.backward()
        extra = after_backward(net, trainer)
        trainer.step(len(labels))
        return loss if extra is None else loss + nd.array([0]) + as_array(extra)

    return net, trainer, step


def as_array(number):
    return number.astype("float32") if isinstance(number, nd.NDArray) else nd.array([number])


def batch(seed):
    return noise(6, 5, seed=seed), nd.array(np.random.default_rng(seed).integers(3, size=6))


def small():
    return nn.Dense(8, "tanh"), nn.Dense(3)


def as_when_eager(make, between=lambda net, trainer, count: None, batches=batch, traces=1):
    runs = []
    for compile in (lambda step: step, mx.jit):
        net, trainer, step = make()
        step, losses = compile(step), []
        for count in range(6):
            losses.append(step(*batches(count)))
            between(net, trainer, count)
        runs.append(losses + [p.data() for p in net.collect_params().values()])
    assert_close(runs[1], runs[0], 1e-4)
    assert step.num_traces == traces
    return step


@pytest.mark.parametrize(
    "name", ["sgd", "adam", "adamw", "nadam", "dcasgd", "ftrl", "lamb", "sgld"]
)
def test_optimizers_and_schedules_advance(name):
    def make():
        schedule = mx.lr_scheduler.FactorScheduler(2, 0.5)
        options = {"learning_rate": 0.1, "wd": 0.01, "lr_scheduler": schedule, "clip_gradient": 0.2}
        return training(small, name, options)

    step = as_when_eager(make)
    assert is_all_fused(step, *batch(0)) == (name not in ("lamb", "sgld"))


def test_dropout_and_batch_norm_advance(device):
    def layers():
        return nn.Dense(8, "tanh"), nn.BatchNorm(), nn.Dropout(0.3), nn.Dense(3)

    as_when_eager(lambda: training(layers, "sgd", {"learning_rate": 0.1, "momentum": 0.9}))


def test_changes_between_steps(tmp_path):
    def between(net, trainer, count):
        trainer.set_learning_rate(0.1 / (count + 1))
        if count == 0:
            net.save_parameters(tmp_path / "weights"), trainer.save_states(tmp_path / "states")
        elif count == 1:
            net[0].bias.lr_mult = 5
        elif count == 2:
            net.load_parameters(tmp_path / "weights"), trainer.load_states(tmp_path / "states")
        elif count == 3:
            net[0].weight.grad_req = "null"
        elif count == 4:
            net.initialize(force_reinit=True)

    as_when_eager(lambda: training(small, "adam", {}), between, traces=3)


@pytest.mark.parametrize(
    "clip",
    [
        lambda net, trainer: trainer.clip_global_norm(0.5),
        lambda net, trainer: gluon.utils.clip_global_norm([net[1].weight.grad()], 0.5),
        lambda net, trainer: gluon.utils.clip_global_norm([net[1].weight.grad()], 0.5, False),
    ],
)
def test_clipping(clip):
    as_when_eager(lambda: training(small, "sgd", {"learning_rate": 1.0}, clip))


def test_a_metric_advances():
    metric = mx.metric.Accuracy()
    score = mx.jit(lambda x, labels: metric.update([labels], [x * 2 + 1]))
    for label in (0, 1, 1, 1):
        score(nd.array([[0, 1]]), nd.array([label]))
    assert (metric.get()[1], score.num_traces) == (0.75, 1)


@pytest.mark.parametrize("lazy", [True, "exact"])
def test_row_sparse_gradients_stay_sparse(lazy):
    def make():
        options = {"learning_rate": 0.1, "momentum": 0.9, "lazy_update": lazy}
        made = training(lambda: (nn.Embedding(99, 4, sparse_grad=True), *small()), "sgd", options)
        tables.append(made[0][0].weight)
        return made

    def ids(seed):
        return nd.array(np.arange(12).reshape(6, 2) % (seed + 2) * 9), batch(seed)[1]

    tables = []
    as_when_eager(make, batches=ids)
    assert len(tables[1].grad().indices) == 7


def test_a_new_number_of_stored_entries_does_not_trace_again():
    w = variable(5, 2, stype="row_sparse")

    def step(x):
        with autograd.record():
            loss = nd.tanh(nd.dot(x, w) + 1).sum()
        loss.backward()
        return loss, w.grad.copy(), (x.data * 2 + 1).sum()

    compiled = mx.jit(step)
    for offset in range(4):
        x = nd.eye(4, 5, offset).tostype("csr")
        assert_close(compiled(x), step(x))
    assert compiled.num_traces == 1


def test_a_shape_that_depends_on_data_is_never_taken_for_granted():
    mean = mx.jit(lambda x: (kept := nd.contrib.boolean_mask(x, x > 0)).sum() / len(kept))
    assert [float(mean(nd.array(x))) for x in ([1, 3, -1], [-1, 2, 4])] == [2, 3]
    with pytest.raises(mx.MXNetError, match=r"test_jit.py:\d+ uses a shape that depends on data"):
        mean(nd.array([1, 2, 3]))


@pytest.mark.parametrize(
    "read", [float, bool, np.asarray, np.from_dlpack, repr, nd.NDArray.asnumpy]
)
def test_reading_a_value_says_where_and_what_to_do(read):
    held = nd.ones(1)
    for function in (lambda x: read(x * 2), lambda x: read(held)):
        with pytest.raises(mx.MXNetError, match=r"jit: .*test_jit.py:\d+ reads .* nd.where"):
            mx.jit(function)(nd.ones(1))
    assert float(held + 1) == 2


def test_an_error_at_a_replay_names_the_operator_and_the_line():
    lookup = mx.jit(lambda ids: nd.take(nd.arange(3), ids, mode="raise"))
    lookup(nd.array([1]))
    with pytest.raises(IndexError, match=r"^take: .* called at .*test_jit.py:\d+$"):
        lookup(nd.array([7]))


def test_what_traces_again(monkeypatch):
    monkeypatch.setattr(jitting, "MOST_TRACES", 4)
    shift, x = mx.jit(lambda x, by=0: x + by), nd.ones(2)
    calls = (x, 1), (x + 1, 1), (x, 1.0), (nd.ones(3), 1), (x.astype("float64"), 1), (x, 1)
    assert [(shift(*call), shift.num_traces)[1] for call in calls] == [1, 1, 2, 3, 4, 4]
    with pytest.warns(UserWarning, match="keeps being traced again"):
        assert [float(shift(x, by=by)[0]) for by in range(8)] == list(range(1, 9))
    assert len(shift._traces._entries) == 4


def test_arguments_and_results():
    Pair, held = collections.namedtuple("Pair", "a b"), nd.ones(2)
    function = mx.jit(lambda p, d: {"sum": [p.a + p.b + held], "same": d["x"], "n": d["n"]})
    function(Pair(held, held), {"x": held, "n": 3})
    x = nd.full(2, 5)
    held += 1
    found = function(Pair(x, x * 2), {"x": x, "n": 3})
    assert (found["sum"][0].asnumpy().tolist(), found["n"], function.num_traces) == ([17, 17], 3, 1)
    assert found["same"] is x
    with pytest.raises(TypeError, match="Convert NumPy's arrays"):
        mx.jit(nd.array)(np.ones(2))
    with pytest.raises(TypeError, match="but not a set"):
        mx.jit(lambda x: {x})(x)


def test_arrays_made_inside_start_afresh_and_arguments_are_written():
    @mx.jit
    def function(x):
        total = nd.array([1, 2])
        total += x
        x[0] += 10
        return total, nd.array([5])

    x = nd.ones(2)
    results = [function(x) for _ in range(3)]
    results[1][1][:] = 0
    assert [float(total[0]) for total, _ in results] == [2, 12, 22]
    assert float(function(x)[1]) == 5


@pytest.mark.parametrize("inside", [False, True])
def test_gradients_of_arguments(inside):
    @mx.jit
    def slope(x):
        if inside:
            x.attach_grad()
        with autograd.record():
            y = nd.tanh(x) * x
        y.backward()
        return x.grad

    arrays = [(noise if inside else variable)(3, seed=seed) for seed in range(3)]
    for x, found in [(x, slope(x)) for x in arrays]:
        assert_close(found, nd.tanh(x) + x * (1 - nd.tanh(x) ** 2))
        assert found is x.grad
    assert slope.num_traces == 1


def test_recording_around_and_higher_derivatives_inside():
    @mx.jit
    def slope(x):
        return autograd.grad(nd.sin(x) * x, [x], create_graph=True)[0] * 2

    for seed in range(3):
        x = variable(3, seed=seed)
        with autograd.record():
            y = slope(x)
        y.backward()
        assert_close(x.grad, 2 * (2 * nd.cos(x) - x * nd.sin(x)))


def test_a_users_function_runs_at_each_replay():
    class Scale(autograd.Function):
        def __init__(self, factor):
            super().__init__()
            self.factor = factor

        def forward(self, x):
            return x * float(self.factor.max())

        def backward(self, dy):
            return dy * float(self.factor.max())

    @mx.jit
    def step(x):
        with autograd.record():
            y = Scale(x.detach() + 1)(x * 2 + 1)
        y.backward()

    for value in (1, 2, 3):
        x = nd.full(2, value)
        x.attach_grad()
        step(x)
        assert float(x.grad[0]) == 2 * (value + 1)


def test_methods_nesting_and_arrays_without_axes():
    class Model:
        inner = staticmethod(mx.jit(lambda x: mx.np.tanh(x * 2).sum()))

        @mx.jit
        def outer(self, x, scale):
            return self.inner(x) * scale + 1

    model = Model()
    for scale in (2.0, 3.0):
        found = model.outer(mx.np.ones(3), mx.np.array(scale))
        assert (type(found), found.shape) == (mx.np.ndarray, ())
        assert float(found) == pytest.approx(3 * np.tanh(2) * scale + 1)


def test_a_replay_allocates_only_its_results():
    x, w = noise(300, 64), variable(64, 64, seed=1)

    def step():
        with autograd.record():
            loss = nd.tanh(nd.dot(nd.relu(nd.dot(x, w)), w)).square().mean()
        loss.backward()
        return loss

    def peak(step):
        step()
        tracemalloc.start()
        step()
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(mx.jit(step)) < 8000 < 4 * x.size * 4 < peak(step)


def test_repeated_and_dead_work_is_dropped():
    def function(x):
        nd.exp(x) + 1
        return nd.dot(x, x) + nd.dot(x, x)

    (line,) = mx.jit(function).explain(noise(16, 16)).fused
    assert (line.operators, line.calls) == (("dot", "broadcast_add"), 1)


def test_explain_and_the_profiler():
    function, x = mx.jit(lambda x: nd.Dropout(nd.relu(x - 1), mode="always")), noise(4)
    for _ in range(2):
        assert str(function.explain(x)).splitlines() == [
            "fused    1 × _minus_scalar + relu",
            "apart    1 × Dropout: it draws random numbers",
        ]
    with mx.profiler.profile() as profile:
        function(x)
    assert {row[:3] for row in profile.rows()} >= {("_minus_scalar+relu", "fused", 1)}


def test_an_unrolled_network_with_many_rows():
    """Its weight's gradient joins thin products, and its last product has blocks of rows."""
    steps, w, wide = noise(12, 20, 8), variable(8, 8, seed=1), noise(640, 240, seed=2)

    def step():
        with autograd.record():
            states = [steps[0]]
            for x in steps:
                states.append(nd.tanh(nd.dot(states[-1], w) / 4 + x))
            loss = states[-1].square().sum()
        loss.backward()
        return w.grad.copy(), nd.relu(nd.dot(wide[:301], wide, transpose_b=True))

    assert_close(mx.jit(step)(), step())


@pytest.mark.parametrize("operator", [nd.softmax, nd.log_softmax])
def test_a_small_softmax_is_fused_and_keeps_its_edge_cases(operator):
    x = nd.array([[0, -np.inf, 1], [-np.inf] * 3, [1e4, -1e4, 0], [np.nan, 0, 1], [np.inf, 0, 1]])
    x.attach_grad()
    head = noise(5, 3)

    def step():
        with autograd.record():
            y = operator(2 * x)
        y.backward(head)
        return y, x.grad + 0

    wanted = [each.asnumpy() for each in step()]
    compiled = mx.jit(step)
    assert any(operator.__name__ in line.operators for line in compiled.explain().fused)
    for found, eager in zip(compiled(), wanted, strict=True):
        np.testing.assert_allclose(found.asnumpy(), eager, 1e-5, 1e-6)
