"""Cards as devices: copies, the current card, sharing, and when the host has to wait."""

import importlib.util
import pickle
from unittest import mock

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.core import backend
from ndgrad.gluon import nn
from tests.support.devices import need, on_device, strict_cards

VALUES = np.array([[1, 0, 2], [0, 0, 0]], "float32")
every_stype = pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])


@pytest.fixture
def double():
    """The strict device's module, with its two cards in place."""
    with strict_cards():
        from tests.support import strict_device

        yield strict_device


@pytest.fixture
def second(card):
    if mx.context.num_gpus() < 2:
        pytest.skip("needs two cards")
    return mx.gpu(1)


@every_stype
def test_copies_between_the_host_and_cards(stype, second):
    x = nd.array(VALUES, mx.cpu()).tostype(stype)
    for ctx in (mx.gpu(0), second, mx.gpu(0), mx.cpu()):
        moved = x.as_in_context(ctx)
        x *= 0
        x = moved + moved.copy() - moved
        assert (x.context, x.stype) == (ctx, stype)
        np.testing.assert_array_equal(x.asnumpy(), VALUES)


def test_each_call_runs_on_the_card_of_its_inputs(second):
    x = nd.array([[3, 4]])
    x.attach_grad()
    with autograd.record():
        y = nd.norm(x.as_in_context(second)[0] * nd.ones(2, second))
    y.backward()
    assert (y.context, x.grad.context) == (second, mx.gpu(0))
    np.testing.assert_allclose(x.grad.asnumpy(), [[0.6, 0.8]], 1e-6)
    assert mx.gpu(0)._backend.xp.cuda.runtime.getDevice() == 0


@pytest.mark.parametrize("other", [mx.cpu(), mx.gpu(1)], ids=str)
def test_mixing_contexts_is_refused(other, double):
    x, y = nd.ones(2, mx.gpu()), nd.ones(2, other)
    for call in (lambda: x + y, lambda: nd.concat(x, y, dim=0), lambda: nd.exp(x, out=y)):
        with pytest.raises(mx.MXNetError, match=rf"gpu\(0\).*{other.device_type}|out has"):
            call()


def test_a_missing_card_is_named(card):
    with pytest.raises(
        mx.MXNetError, match=rf"gpu\(99\) is not available: found {mx.context.num_gpus()}"
    ):
        nd.ones(1, mx.gpu(99))


def test_waits_and_memory_reach_the_right_card(double):
    arrays = [nd.ones(1, mx.gpu(i)) for i in (0, 1)]
    with double.listing_waits() as waits:
        nd.waitall()
        arrays[1].wait_to_read()
        mx.gpu(1).empty_cache()
    assert waits == ["synchronize 0", "synchronize 1", "synchronize 1", "free 1"]
    assert mx.context.gpu_memory_info(1) == tuple(2 * size for size in double.MEMORY)


def test_seeds_repeat_and_differ_between_cards(second):
    def draws():
        mx.random.seed(7)
        return [nd.random.uniform(shape=4, ctx=ctx).asnumpy() for ctx in (mx.gpu(0), second)]

    first = draws()
    np.testing.assert_array_equal(first, draws())
    assert not np.array_equal(*first)


@every_stype
def test_checkpoints_and_pickles(stype, card, tmp_path):
    x = nd.array(VALUES).tostype(stype)
    nd.save(tmp_path / "x", {"x": x})
    assert nd.load(tmp_path / "x")["x"].context == mx.cpu()
    for loaded in (nd.load(tmp_path / "x", ctx=card)["x"], pickle.loads(pickle.dumps(x))):
        assert (loaded.context, loaded.stype) == (card, stype)
        np.testing.assert_array_equal((loaded * 2).asnumpy(), VALUES * 2)


def test_memory_is_shared_through_dlpack_and_the_array_interface(card):
    x = nd.array(VALUES)
    theirs = card._backend.xp.from_dlpack(x)
    assert theirs.__cuda_array_interface__["data"] == x.__cuda_array_interface__["data"]
    back = nd.from_dlpack(theirs)
    back += 1
    assert back.context == card
    np.testing.assert_array_equal(x.asnumpy(), VALUES + 1)
    assert not hasattr(x.as_in_context(mx.cpu()), "__cuda_array_interface__")


def test_a_capsule_keeps_its_card(second):
    x = nd.array(VALUES, second)
    capsule = x.to_dlpack_for_write()
    back = nd.from_dlpack(capsule)
    back += 1
    assert back.context == second
    np.testing.assert_array_equal(x.asnumpy(), VALUES + 1)
    with pytest.raises(mx.MXNetError, match="used already"):
        nd.from_dlpack(capsule)


def test_copies_between_overlapping_views(card):
    values = np.arange(1 << 20, dtype="float32")
    for copy in (lambda a, b: a.copyto(b), lambda a, b: b.__setitem__(slice(None), a)):
        x = nd.array(values)
        copy(x[:-1], x[1:])
        np.testing.assert_array_equal(x.asnumpy()[1:], values[:-1])


@pytest.mark.parametrize("options", [{"bins": 3, "range": (0, 0.9)}, {"bins": [0, 0.3, 0.9]}, {}])
def test_histograms_count_as_numpy_does(options, card):
    values = np.array([0, 0.3, 0.6, 0.9, 0.9, 2, np.nan if options else 1])
    bins = options.get("bins", 10)
    given = options | {"bins": bins if np.isscalar(bins) else nd.array(bins, dtype="float64")}
    found = nd.histogram(nd.array(values, dtype="float64"), **given)
    for ours, theirs in zip(found, np.histogram(values, **options), strict=True):
        np.testing.assert_array_equal(ours.asnumpy(), theirs)


def test_an_old_card_is_refused(double):
    with (
        mock.patch.object(double.Device, "compute_capability", "52"),
        pytest.raises(mx.MXNetError, match=r"gpu\(0\) has compute capability 5.2.* 6.0"),
    ):
        nd.ones(1, mx.gpu())


@pytest.mark.parametrize(("status", "warns"), [(35, True), (100, False)])
def test_a_failure_of_cuda_is_told_from_having_no_card(status, warns, recwarn):
    need(importlib.util.find_spec("cupy"), "CuPy")
    from cupy.cuda import runtime

    error = runtime.CUDARuntimeError(status)
    with (
        mock.patch.object(runtime, "driverGetVersion", lambda: 11_000),
        mock.patch.object(runtime, "getDeviceCount", mock.Mock(side_effect=error)),
        mock.patch.object(backend, "find_cards", backend.find_cards.__wrapped__),
        mock.patch.dict(backend.CARDS, clear=True),
    ):
        assert mx.context.num_gpus() == 0
        assert any(str(error) in str(each.message) for each in recwarn) == warns
        with pytest.raises(mx.MXNetError, match=str(error)):
            nd.ones(1, mx.gpu())


def waits_of_a_step(double, loss, weights, optimizer):
    """Those of the second step: the first makes the optimizer's state."""
    update = mx.optimizer.get_updater(mx.optimizer.create(optimizer))
    for _ in range(2):
        with double.listing_waits() as waits:
            with autograd.record():
                total = loss(*weights)
            total.backward()
            mx.optimizer.clip_global_norm([w.grad for w in weights], 1, check_isfinite=False)
            for index, weight in enumerate(weights):
                update(index, weight.grad, weight)
    return waits


def variables(*shapes, stype="default"):
    made = [nd.random.normal(shape=shape) for shape in shapes]
    for x in made:
        x.attach_grad(stype=stype)
    return made


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "lamb"])
@pytest.mark.parametrize("tier", ["strict", "emulated"])
def test_a_dense_step_never_waits(tier, optimizer, double):
    def loss(filters, gamma, beta, dense):
        y = nd.Convolution(images, filters, kernel=(3, 3), num_filter=4, no_bias=True)
        y = nd.BatchNorm(y, gamma, beta, nd.zeros(4), nd.ones(4), fix_gamma=False)
        y = nd.Pooling(nd.LRN(nd.relu(y), nsize=5), (2, 2), "max", stride=(2, 2))
        y = nd.LayerNorm(nd.L2Normalization(y), gamma, beta, axis=1)
        y = nd.FullyConnected(nd.Dropout(y), dense, num_hidden=3, no_bias=True)
        return -nd.pick(nd.log_softmax(y), labels).mean() + nd.norm(dense[1:])

    with on_device(tier):
        images, labels = nd.random.normal(shape=(2, 1, 6, 6)), nd.array([0, 2])
        weights = variables((4, 1, 3, 3), 4, 4, (3, 16))
        assert waits_of_a_step(double, loss, weights, optimizer) == []


def test_a_sparse_step_waits_only_to_count_rows(double):
    with on_device("emulated"):
        ids, matrix = nd.array([7, 1, 7]), nd.array(VALUES).tostype("csr")

        def waits(loss, shape):
            return waits_of_a_step(double, loss, variables(shape, stype="row_sparse"), "adam")

        assert waits(lambda w: nd.dot(matrix, w).sum(), (3, 2)) == ["flatnonzero"]
        assert waits(lambda w: nd.Embedding(ids, w, 9, 4).sum(), (9, 4)) == ["flatnonzero"]
        # This form refuses a bad id at the call, for which it has to look.
        checked = waits(lambda w: nd.Embedding(ids, w, 9, 4, sparse_grad=True).sum(), (9, 4))
        assert checked == ["item", "flatnonzero"]


def test_a_gluon_step_never_waits(double):
    with on_device("emulated"):
        net = nn.Sequential()
        net.add(nn.Conv2D(4, 3), nn.BatchNorm(scale=False), nn.Activation("relu"), nn.MaxPool2D())
        net.add(nn.Dense(8), nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(3))
        net.initialize()
        trainer = gluon.Trainer(net.collect_params(), "adam")
        images, labels = nd.random.normal(shape=(2, 1, 6, 6)), nd.array([0, 2])
        for _ in range(2):
            with double.listing_waits() as waits:
                with autograd.record():
                    loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(images), labels)
                loss.backward()
                trainer.step(2)
        assert waits == []
