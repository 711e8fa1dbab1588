"""The rules that MXNet's recorded calls do not cover, options, schedules and subclassing."""

import copy
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ndgrad as mx
from ndgrad import lr_scheduler, nd, optimizer
from tests.optimizer.common import array, noise, only_rows, trained, updater

W, GRADS = noise(5, 3, dtype="float64"), noise(4, 5, 3, seed=1, dtype="float64")
CLIPPED = np.clip(0.7 * GRADS, -1.1, 1.1)


def test_adamw_decays_outside_the_averages(device):
    w, m, v = W, 0, 0
    for t, g in enumerate(CLIPPED, 1):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        w = w * (1 - 0.05 * 0.1) - 0.05 * (m / (1 - 0.9**t)) / np.sqrt(v / (1 - 0.999**t))
    assert_allclose(trained(updater("adamw", epsilon=0), W, GRADS), w, rtol=1e-12)


def test_group_adagrad_keeps_one_sum_a_row(device):
    w, history = W, 0
    for g in CLIPPED:
        history = history + (g * g).mean(axis=1, keepdims=True)
        w = w - 0.05 * (g / np.sqrt(history + 1e-5) + 0.1 * w)
    update = updater("groupadagrad")
    assert_allclose(trained(update, W, GRADS), w, rtol=1e-12)
    assert_allclose(update.states[0].asnumpy(), history, rtol=1e-12)
    assert type(update.optimizer) is optimizer.contrib.GroupAdaGrad


def test_sgld_adds_fresh_noise_of_variance_lr(device):
    update, zeros = updater("sgld", wd=0), np.zeros(20_000)
    first, second = (trained(update, zeros, [zeros + 1]) for _ in range(2))
    other = trained(update, zeros, [zeros + 1], index=1)
    assert first.mean() == pytest.approx(-0.05 * 0.7 / 2, abs=0.007)
    assert first.var() == pytest.approx(0.05, rel=0.05)
    assert abs(np.corrcoef([first, second, other]) - np.eye(3)).max() < 0.04


@pytest.mark.parametrize("variant", ["nadam", "lars-momentum"])
def test_a_weights_path_does_not_depend_on_other_weights_or_devices(variant):
    def make():
        return updater(variant, lr_scheduler=lr_scheduler.FactorScheduler(1, 0.5))

    shared = make().optimizer
    updaters = [optimizer.get_updater(shared) for _ in range(2)]
    copies = [[array(W).as_in_context(mx.cpu(i)) for _ in range(2)] for i in range(2)]
    for grad in GRADS:
        for update, weights in zip(updaters, copies, strict=True):
            update([0, "b"], [array(grad).as_in_context(weights[0].context)] * 2, weights)
    for weight in copies[0] + copies[1]:
        assert_array_equal(weight.asnumpy(), trained(make(), W, GRADS))


def test_lars_takes_the_whole_weights_norm_unless_it_is_told_to_be_lazy():
    grad = only_rows(GRADS[0], [2])
    for lazy, size in ((None, np.linalg.norm(W)), (True, np.linalg.norm(W[2]))):
        update = optimizer.get_updater(optimizer.LARS(learning_rate=1, eta=0.1, lazy_update=lazy))
        got = trained(update, W, [grad], ("default", "row_sparse"))
        assert_allclose(got, W - 0.1 * size * grad / np.linalg.norm(grad))


def test_multipliers_come_from_parameters_then_indices_then_names():
    parameters = {0: types.SimpleNamespace(lr_mult=2, wd_mult=3)}
    names = {1: "a_weight", 2: "a_bias", 3: "b_weight"}
    sgd = optimizer.SGD(learning_rate=1, wd=1, param_dict=parameters, param_idx2name=names)
    sgd.set_lr_mult({0: 9, 1: 4, "a_weight": 9, "a_bias": 5})
    assert sgd._get_lrs(range(5)) == [2, 4, 5, 1, 1]
    assert sgd._get_wds(range(5)) == [3, 1, 0, 1, 1]
    assert copy.deepcopy(sgd).param_dict == {}


def test_a_subclass_gets_counts_rates_and_a_float32_master(monkeypatch):
    monkeypatch.setattr(optimizer.Optimizer, "opt_registry", {})

    @optimizer.register
    class Fading(optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight[:] -= self._get_lr(index) / self._index_update_count[index] * grad

    update = optimizer.get_updater(
        optimizer.create("FADING", learning_rate=2e-4, multi_precision=True)
    )
    ones = np.ones(2, "float16")  # each step alone would be rounded away
    wanted = 1 - 2e-4 * sum(1 / t for t in range(1, 21))
    assert_array_equal(trained(update, ones, [ones] * 20), ones * np.float16(wanted))
    with pytest.warns(UserWarning, match="replaces"):
        optimizer.register(type("Fading", (Fading,), {}))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_subclass_of_a_built_in_has_its_update_called(dtype):
    class Ascent(optimizer.SGD):
        def update(self, index, weight, grad, state):
            super().update(index, weight, -grad, state)

    update = optimizer.get_updater(Ascent(learning_rate=1, momentum=0.5, multi_precision=True))
    assert_array_equal(trained(update, np.ones(2, dtype), np.ones((2, 2), dtype)), [3.5, 3.5])


def test_float16_without_a_master_warns():
    with pytest.warns(UserWarning, match="multi_precision=True"):
        trained(updater("sgd"), W.astype("float16"), GRADS.astype("float16"))


def test_which_rate_a_schedule_starts_from():
    cosine, factor = lr_scheduler.CosineScheduler, lr_scheduler.FactorScheduler
    assert optimizer.SGD(learning_rate=0.3, lr_scheduler=cosine(9)).learning_rate == 0.3
    assert optimizer.SGD(lr_scheduler=factor(9, base_lr=0.2)).learning_rate == 0.2
    assert optimizer.Ftrl(lr_scheduler=factor(9, base_lr=0.2)).learning_rate == 0.2
    assert optimizer.Adam(lr_scheduler=cosine(9, base_lr=0.2)).learning_rate == 0.2
    assert optimizer.Adam(lr_scheduler=factor(9)).learning_rate == 0.001
    warming = optimizer.SGD(learning_rate=1, lr_scheduler=factor(9, warmup_steps=4))
    assert [warming.lr_scheduler(t) for t in (2, 4, 0)] == [0.5, 1, 0]
    with pytest.raises(UserWarning, match="lr_scheduler"):
        warming.set_learning_rate(0.1)


def test_a_warm_up_may_fill_the_whole_schedule():
    schedule = lr_scheduler.PolyScheduler(2, base_lr=1, final_lr=0.1, warmup_steps=2)
    assert [schedule(t) for t in range(4)] == [0, 0.5, 0.1, 0.1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optimizer.create("adan"), "there are .*adam"),
        (lambda: optimizer.create("sgd", momentun=0.9), "SGD.*momentun"),
        (lambda: optimizer.Adam(beta2=1), "Adam: beta2"),
        (lambda: optimizer.SGD(momentum=-1), "SGD: momentum"),
        (lambda: optimizer.SGD(lazy_update="no"), "lazy_update"),
        (lambda: optimizer.SGD(lr_scheduler=0.1), "cannot be called"),
        (lambda: optimizer.SGD(sym=object()), "sym"),
        (lambda: optimizer.get_updater("sgd"), "needs an Optimizer"),
        (lambda: optimizer.Adam().update(0, nd.ones(1), nd.ones(1), None), "0 arrays, not 2"),
        (lambda: optimizer.SGD(momentum=0.9).update(0, nd.ones(1), nd.ones(1), None), "without"),
        (lambda: updater("sgd")([0, 1], [nd.ones(1)], [nd.ones(1)]), "each index"),
        (lambda: trained(updater("sgd"), np.ones(1, "int32"), np.ones((1, 1), "int32")), "float"),
        (lambda: trained(updater("sgld", learning_rate=-1), W, GRADS), "variance"),
        (lambda: lr_scheduler.FactorScheduler(0), "step"),
        (lambda: lr_scheduler.FactorScheduler(1, factor=2), "factor"),
        (lambda: lr_scheduler.MultiFactorScheduler([3, 3]), "rising"),
        (lambda: lr_scheduler.CosineScheduler(0), "max_update"),
        (lambda: lr_scheduler.CosineScheduler(5, warmup_mode="log"), "warmup_mode"),
        (lambda: lr_scheduler.PolyScheduler(5, warmup_begin_lr=1), "above base_lr"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(mx.MXNetError, match=message):
        make()
