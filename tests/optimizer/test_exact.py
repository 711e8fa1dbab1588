"""`lazy_update="exact"` against the standard update, which touches every row at every step."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.operator.updates.backlog import as_it_stands
from tests.optimizer.common import noise

ROWS, WIDTH = 60, 5
CASES = {
    "sgd": ("sgd", {"wd": 0.05}),
    "momentum": ("sgd", {"momentum": 0.9, "wd": 0.05, "clip_gradient": 0.5}),
    "nag": ("nag", {"momentum": 0.95, "wd": 0.02}),
    "adam": ("adam", {}),
    "adamw": ("adamw", {"wd": 0.1}),
    "quick-variance": ("adamw", {"wd": 0.1, "beta1": 0.9, "beta2": 0.95}),
    "no-momentum": ("adam", {"beta1": 0.0}),
}


def wandering(step):
    """A rate that warms up, swings, and stops for a while."""
    return 0.0 if 40 < step < 50 else 0.02 * min(1, step / 20) * (1.1 + np.sin(step / 9))


def optimizer(case, lazy_update, **more):
    name, options = CASES[case]
    return mx.optimizer.create(
        name, lr_scheduler=wandering, lazy_update=lazy_update, **options, **more
    )


def batch(step):
    return (ROWS * np.random.default_rng(step).random(3) ** 4).astype(np.int64)


def stepped(update, weight, steps, scale=1.0):
    for step in steps:
        rows = np.unique(batch(step))
        values = (noise(len(rows), WIDTH, seed=step) * scale).astype(weight.dtype)
        update(0, nd.sparse.row_sparse_array((values, rows), weight.shape), weight)
    return weight


def table():
    return nd.array(noise(ROWS, WIDTH))


@pytest.mark.parametrize("case", CASES)
def test_weights_and_states_end_as_under_the_standard_update(case, device):
    # The columns' gradients range from far below Adam's epsilon to far above it.
    scale, ends = np.logspace(-9, 0, WIDTH), []
    for lazy_update in "exact", False:
        update = mx.optimizer.get_updater(optimizer(case, lazy_update))
        weight = stepped(update, table(), range(300 if device is mx.cpu() else 60), scale)
        states = update.optimizer._arrays(update.states[0])
        ends.append([x.asnumpy() for x in (*states, weight)])
    for got, wanted in zip(*ends, strict=True):
        assert_allclose(got, wanted, rtol=1e-4, atol=2e-5 * np.abs(wanted).max())


def test_settings_may_change_and_dense_gradients_may_come_between():
    ends = []
    for lazy_update in "exact", False:
        update, weight = mx.optimizer.get_updater(optimizer("adamw", lazy_update)), table()
        for step in range(120):
            update.optimizer.beta1, update.optimizer.wd = 0.9 + 0.08 * np.sin(step / 7), step / 300
            update.optimizer.epsilon = 1e-8 if step < 80 else 1e-2
            stepped(update, weight, [step])
            if step == 30:
                update(0, table(), weight)
        ends.append(weight.asnumpy())
    assert_allclose(*ends, atol=1e-4)


READS = {
    "Embedding": lambda w: nd.Embedding(nd.array([[59, 70]]), w),
    "take": lambda w: nd.take(w, nd.array([-1]), mode="wrap"),
    "getitem": lambda w: w[[-1, 59]],
    "dot": lambda w: nd.dot(nd.eye(1, ROWS, 59).tostype("csr"), w),
    "matmul": lambda w: nd.eye(1, ROWS, 59).tostype("csr") @ w,
    "bag": lambda w: nd.embedding_bag(nd.array([59]), nd.array([0, 1]), w),
}
WHOLE_READS = {
    "slice": lambda w: w[58:],
    "sum": lambda w: w.sum(axis=0),
    "pickle": lambda w: pickle.loads(pickle.dumps(w)),
    "copy": copy.deepcopy,
    "dlpack": lambda w: nd.array(np.from_dlpack(w)),
}


@pytest.mark.parametrize("read", [*READS, *WHOLE_READS])
def test_every_read_is_current_and_a_lookup_pays_for_its_rows_alone(read):
    exact, standard = (
        stepped(mx.optimizer.get_updater(optimizer("momentum", lazy)), table(), range(12))
        for lazy in ("exact", False)
    )
    assert (exact.shape, exact.dtype, len(exact)) == ((ROWS, WIDTH), np.float32, ROWS)
    function = (READS | WHOLE_READS)[read]
    got = function(exact)
    assert type(got) is nd.NDArray
    assert_allclose(got.asnumpy(), function(standard).asnumpy(), atol=1e-5)
    untouched = (as_it_stands(exact).asnumpy() == noise(ROWS, WIDTH)).all(axis=1)
    assert untouched.any() == (read in READS)


def test_a_write_is_not_decayed_for_the_steps_before_it():
    update = mx.optimizer.get_updater(optimizer("sgd", "exact"))
    weight = stepped(update, table(), range(20))
    weight[59] = 7
    assert (weight.asnumpy()[59] == 7).all()


def test_threads_that_read_the_same_rows_catch_them_up_once():
    exact, standard = (
        stepped(mx.optimizer.get_updater(optimizer("momentum", lazy)), table(), range(30))
        for lazy in ("exact", False)
    )
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: nd.take(exact, nd.arange(ROWS)).asnumpy(), range(8)):
            assert_allclose(got, standard.asnumpy(), atol=1e-5)


def test_a_float16_weight_follows_its_master(device):
    ends = [
        stepped(
            mx.optimizer.get_updater(optimizer("adamw", lazy, multi_precision=True)),
            table().astype("float16"),
            range(40),
        ).asnumpy()
        for lazy in ("exact", False)
    ]
    assert_allclose(*ends, rtol=1e-3)


LAYERS = {
    "dense": lambda: gluon.nn.Embedding(ROWS, WIDTH, sparse_grad=True),
    "pulled": lambda: gluon.nn.ShardedEmbedding(ROWS, WIDTH),
}


def model(layer, lazy_update, case="adamw"):
    net = LAYERS[layer]()
    net.initialize(mx.init.Constant(noise(ROWS, WIDTH)))
    return net, gluon.Trainer(net.collect_params(), optimizer(case, lazy_update))


def train(net, trainer, steps):
    def step(ids):
        with autograd.record():
            loss = (net(ids) - 1).square()
        loss.backward()
        trainer.step(3)

    for number in steps:
        step(nd.array(batch(number)))
    return net


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("whole", [False, True])
def test_gluon_trains_saves_and_resumes(layer, whole, tmp_path):
    wanted = train(*model(layer, False), range(100))(nd.arange(ROWS)).asnumpy()
    net, trainer = model(layer, "exact")
    train(net, trainer, range(50))
    resumed, again = model(layer, True)
    if whole:
        trainer.save_checkpoint(tmp_path)
        again.load_checkpoint(tmp_path)
    else:
        trainer.save_states(tmp_path / "states")
        net.save_parameters(tmp_path / "params")
        resumed.load_parameters(tmp_path / "params")
        again.load_states(tmp_path / "states")
    for pair in (net, trainer), (resumed, again):
        assert_allclose(train(*pair, range(50, 100))(nd.arange(ROWS)).asnumpy(), wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("adam", {"wd": 0.1}, "use AdamW"),
        ("adamw", {"beta1": 0.99, "beta2": 0.9}, "does not come to rest"),
        *((name, {}, "closed form") for name in ("rmsprop", "adagrad", "lamb", "lars", "lbsgd")),
    ],
)
def test_what_cannot_be_exact_is_refused_with_the_reason(name, options, reason):
    with pytest.raises(mx.MXNetError, match=reason):
        mx.optimizer.create(name, lazy_update="exact", **options)


@pytest.mark.filterwarnings("ignore:.*float16 rounds")
def test_a_refused_step_changes_nothing():
    update = mx.optimizer.get_updater(optimizer("adam", "exact"))
    weight = stepped(update, table(), range(10))
    with pytest.raises(mx.MXNetError, match="shape"):
        update(0, nd.sparse.row_sparse_array((np.ones((1, WIDTH), "f"), [10**9])), weight)
    update.optimizer.wd = 0.1
    with pytest.raises(mx.MXNetError, match="use AdamW"):
        stepped(update, weight, [10])
    wanted = stepped(mx.optimizer.get_updater(optimizer("adam", False)), table(), range(10))
    assert_allclose(weight.asnumpy(), wanted.asnumpy(), atol=1e-6)
    with pytest.raises(mx.MXNetError, match="multi_precision"):
        stepped(mx.optimizer.get_updater(optimizer("sgd", "exact")), table().astype("float16"), [0])
