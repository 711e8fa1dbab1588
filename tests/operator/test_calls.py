"""A call is a value: the hook sees all of them, and they can be planned and made again."""

import ast
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.core.array import Array
from ndgrad.gluon import nn
from ndgrad.operator.hooks import hooked
from ndgrad.operator.plan import Effect, Fusion
from ndgrad.operator.registry import FUNCTIONS
from tests.support.devices import on_threads
from tests.support.hooks import watching


class Recording:
    """The outermost calls, with their results. It holds the arrays, so that their ids stay."""

    def __init__(self):
        self.calls, self.depth = [], 0

    def __call__(self, call, proceed):
        self.depth += 1
        try:
            result = proceed()
        finally:
            self.depth -= 1
        if not self.depth:
            self.calls.append((call, result))
        return result

    def replay(self, *replaced):
        """Make the calls again, with each second array of a pair in the place of the first."""
        new = {id(old): array for old, array in replaced}

        def now(x):
            return list(map(now, x)) if isinstance(x, list) else new.get(id(x), x)

        for call, old in self.calls:
            result = call.replay(list(map(now, call.inputs)), now(call.out))
            pairs = zip(old, result, strict=True) if isinstance(old, list) else [(old, result)]
            new.update({id(before): after for before, after in pairs if isinstance(before, Array)})
        return now


class Model(gluon.Block):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(20, 6, sparse_grad=True)
        self.drop, self.norm, self.out = nn.Dropout(0.3), nn.BatchNorm(), nn.Dense(3)

    def forward(self, ids):
        rows = self.table(ids[:, 1:])
        x = rows[:, 0] + rows.reshape(0, -1)[:, [6, 7, 8, 9, 10, 11]]
        scale = nd.ones(6)
        scale[2:] = x.detach().abs().mean(axis=0)[2:]
        return self.out(self.norm(self.drop(x * scale)).relu())


def trained_once():
    mx.random.seed(0)
    net = Model()
    net.initialize(mx.init.Normal(1))
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})
    step(net, trainer, *batch(0))
    return net, trainer


def batch(seed):
    rng = np.random.default_rng(seed)
    return nd.array(rng.integers(20, size=(8, 3)), mx.cpu(1)), nd.array(rng.integers(3, size=8))


def step(net, trainer, ids, labels):
    with autograd.record():
        loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(ids.as_in_context(labels.context)), labels)
    loss.backward()
    grads = [p.grad() for p in net.collect_params().values() if p.grad_req != "null"]
    gluon.utils.clip_global_norm(grads, 0.5, check_isfinite=False)
    trainer.step(8)
    return loss


def state(net, trainer):
    moments = [x for pair in trainer._updaters[0].states.values() for x in pair]
    return [p.data() for p in net.collect_params().values()] + moments


def test_a_recorded_training_step_replays_on_new_data(device):
    net, trainer = trained_once()
    recording, seen = Recording(), batch(1)
    before = [x.copy() for x in state(net, trainer)]
    with watching(), hooked(recording):
        loss = step(net, trainer, *seen)
    names = {call.operator.name for call, _ in recording.calls}
    assert names >= {"getitem", "setitem", "take", "reshape", "detach", "copyto", "backward"}
    assert names >= {
        "Embedding",
        "Dropout",
        "BatchNorm_training",
        "clip_global_norm",
        "adam_update",
    }
    for saved, x in zip(before, state(net, trainer), strict=True):
        saved.copyto(x)
    mx.random.seed(7)
    replayed = recording.replay(*zip(seen, batch(2), strict=True))(loss)

    eager = trained_once()
    mx.random.seed(7)
    np.testing.assert_array_equal(replayed.asnumpy(), step(*eager, *batch(2)).asnumpy())
    assert (replayed.asnumpy() != loss.asnumpy()).all()
    for got, wanted in zip(state(net, trainer), state(*eager), strict=True):
        np.testing.assert_array_equal(got.asnumpy(), wanted.asnumpy())


def test_a_hook_sees_a_call_before_it_runs():
    x, w, seen = nd.ones((2, 3, 8, 8)), nd.ones((4, 3, 3, 3)), []
    with hooked(lambda call, proceed: seen.append(call) or "not run"):
        assert nd.Convolution(x, w, kernel=(3, 3), num_filter=4, no_bias=True) == "not run"
        nd.Dropout(x, out=x)
    convolution, dropout = seen
    assert convolution.inputs[:2] == (x, w)
    assert convolution.attributes.items() >= {"kernel": (3, 3), "num_filter": 4}.items()
    assert [spec.shape for spec in convolution.plan.results] == [(2, 4, 6, 6)]
    assert (convolution.effects, convolution.operator.fusion) == (Effect.NONE, Fusion.AT_OUTPUT)
    assert dropout.effects == Effect.WRITES | Effect.RANDOM | Effect.READS_MODE


def test_a_hook_sees_only_its_own_thread():
    x, seen = nd.ones(2), []
    with hooked(lambda call, proceed: seen.append(call.operator.name) or proceed()):
        other = threading.Thread(target=x.exp)
        other.start()
        other.join()
        x.sin()
    assert seen == ["sin"]


def test_users_code_is_an_opaque_call():
    class Twice(autograd.Function):
        def forward(self, x):
            return x * 2

    checks, recording = [], Recording()
    cube = mx.operator.register("test_opaque_cube")(lambda xp, x: x**3)
    cube.check(lambda x: checks.append(x.sum()) or ())
    x = nd.ones(2)
    with hooked(recording):
        cube(Twice()(x))
    cube(x), cube(x)
    assert [(c.effects, c.plan.results) for c, _ in recording.calls] == [(Effect.OPAQUE, None)] * 2
    assert checks == [4, 2, 2]


def test_a_route_that_gives_something_else_earns_a_warning():
    operator = mx.operator.register("test_wrong_route")(lambda xp, x: x)
    operator.route("csr", gives="default")(lambda xp, x: x)
    with pytest.warns(match="gives 'default' gave 'csr'"):
        operator(nd.ones((2, 2)).tostype("csr"))


def test_plans_are_kept_for_dense_and_sparse_calls(monkeypatch):
    inputs = nd.ones((2, 3)), nd.ones((2, 3)).tostype("csr")
    wanted = [x.norm(axis=1).asnumpy() for x in inputs]
    monkeypatch.setattr(mx.operator.Operator, "_plan", None)
    np.testing.assert_equal([x.norm(axis=1).asnumpy() for x in inputs], wanted)


def test_a_kept_plan_serves_only_its_own_arguments():
    x, axes = nd.ones((2, 3)), [0]
    assert x.sum(axis=1).shape == (2,)
    with pytest.raises(mx.MXNetError, match="integer"):
        x.sum(axis=1.0)
    assert x.sum(axis=axes).shape == (3,)
    axes[0] = 1
    assert x.sum(axis=axes).shape == (2,)
    for zero in 0.0, -0.0, np.float32(-0.0), np.int32(0):
        for y in nd.full(1, zero), x * zero:
            assert np.signbit(y.asnumpy().flat[0]) == np.signbit(zero)
    assert [nd.ones(1, mx.cpu(i)).context for i in (0, 1)] == [mx.cpu(0), mx.cpu(1)]
    masks = [nd.contrib.boolean_mask(x, nd.array(mask)) for mask in ([1, 0], [1, 1])]
    assert [(y + 1).sum(axis=1).shape for y in masks] == [(1,), (2,)]


@pytest.mark.parametrize(
    "compute",
    [
        lambda x, out: nd.exp(x, out=out),
        lambda x, out: nd.sigmoid(out, out=out),
        lambda x, out: nd.broadcast_add(x, x[0], out=out),
        lambda x, out: out.__imul__(2),
        lambda x, out: nd.dot(x, x, out=out),
        lambda x, out: nd.FullyConnected(x, x, x[0], out=out),
    ],
)
def test_out_is_written_in_place(compute):
    x = nd.random.uniform(shape=(900, 900))
    out = x.copy()
    wanted = compute(x, x.copy()).asnumpy()
    with on_threads(1):  # each has working memory of its own
        tracemalloc.start()
        compute(x, out)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < x.size * 4 * 0.6
    np.testing.assert_array_equal(out.asnumpy(), wanted)


def test_out_may_overlap_an_input_in_part():
    x = nd.arange(100_000) % 100
    wanted = np.maximum(x.asnumpy()[:-1] - 50, 0) + 50
    nd.clip(x[:-1], 50, 100, out=x[1:])
    np.testing.assert_array_equal(x.asnumpy()[1:], wanted)


def test_results_take_the_class_of_their_inputs():
    class Tagged(nd.NDArray):
        __slots__ = ()

    plain = nd.ones((2, 2))
    x = plain.copy()
    x.__class__ = Tagged
    results = x + x, plain * x, x.exp(), x[0], x.reshape(4), x.detach(), *x.split(2), x.sum()
    assert {type(y) for y in results} == {Tagged}
    assert (type(plain + plain), type(x.tostype("csr"))) == (nd.NDArray, nd.sparse.CSRNDArray)
    x.reshape(4)[:] = 5
    assert float(x.sum()) == 20


def test_a_schema_comes_from_the_signature():
    schema = FUNCTIONS["BatchNorm"].schema
    assert schema.inputs == ("data", "gamma", "beta", "moving_mean", "moving_var")
    assert (schema.auxiliary, schema.attributes["eps"]) == ({"moving_mean", "moving_var"}, 1e-3)
    assert FUNCTIONS["FullyConnected"].schema.optional == {"bias"}
    assert FUNCTIONS["Concat"].schema.variadic


def test_nothing_above_the_array_types_reads_an_arrays_insides():
    root = Path(mx.__file__).parent
    below = "core", "operator", "autograd", "ndarray", "sparse", "numpy"
    below += "graph", "compiler", "symbol"  # which work on calls and the tape
    found = [
        f"{path.name}:{node.lineno}"
        for path in root.rglob("*.py")
        if path.relative_to(root).parts[0] not in below
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute)
        and node.attr in ("_data", "_ctx", "_source", "_spec", "_version")
        and ast.unparse(node.value) not in ("self", "dataset")
    ]
    assert found == []
