"""LBSGD, and the two small optimizers that only MXNet's own programs use."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import nd
from tests.optimizer.common import array, noise, only_rows, trained

WEIGHT, GRADS = noise(4, 3), [noise(4, 3, seed=seed) for seed in range(1, 11)]
OPTIONS = {"learning_rate": 0.1, "momentum": 0.5, "wd": 0.01, "batch_scale": 3}
WARMUP = {"warmup_epochs": 2, "updates_per_epoch": 4}


def updater(name="lbsgd", **options):
    return mx.optimizer.get_updater(mx.optimizer.create(name, **options))


@pytest.mark.parametrize("strategy", ["linear", "power2", "sqrt", "lars"])
def test_it_steps_by_the_mean_of_each_few_gradients(strategy, device):
    w, m = WEIGHT.astype(float), 0
    for count in 3, 6, 9:
        g, progress = np.mean(GRADS[count - 3 : count], 0), min(count / 8, 1)
        factor = {
            "linear": 1 + 2 * progress,
            "power2": 1 + 2 * progress**2,
            "sqrt": 1 + 2 * progress**0.5,
            "lars": np.sqrt((w * w).sum() / ((g * g).sum() + 0.01 * (w * w).sum())),
        }[strategy]
        m = 0.5 * m - 0.1 * factor * (g + 0.01 * w)
        w = w + m
    update = updater(warmup_strategy=strategy, **OPTIONS, **WARMUP)
    weight, buffer = array(WEIGHT), nd.zeros((4, 3))
    for grad in GRADS:
        buffer[:] = grad  # as a backward pass overwrites it
        update(0, buffer, weight)
    assert_allclose(weight.asnumpy(), w, rtol=1e-5)


def test_it_resumes_between_two_steps_and_is_lazy_on_sparse_gradients():
    grads, stypes = [only_rows(g, [0, 2]) for g in GRADS], ("default", "row_sparse")
    wanted = trained(updater(**OPTIONS), WEIGHT, grads, stypes)
    first, second = updater(**OPTIONS), updater(**OPTIONS)
    halfway = trained(first, WEIGHT, grads[:5], stypes)
    second.set_states(first.get_states())
    assert_allclose(trained(second, halfway, grads[5:], stypes), wanted)
    assert (wanted[[1, 3]] == WEIGHT[[1, 3]]).all()


@pytest.mark.parametrize("options", [{"warmup_strategy": "cubic"}, {"batch_scale": 0}])
def test_bad_settings_are_refused(options):
    with pytest.raises(mx.MXNetError, match=f"LBSGD: {next(iter(options))}"):
        updater(**options)


def test_ccsgd_is_sgd_and_test_adds_the_gradient():
    assert (
        trained(updater("ccsgd"), WEIGHT, GRADS) == trained(updater("sgd"), WEIGHT, GRADS)
    ).all()
    got = trained(updater("test", rescale_grad=2), WEIGHT, GRADS[:1])
    assert_allclose(got, WEIGHT + 2 * GRADS[0])
