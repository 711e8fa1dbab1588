"""The rule in each optimizer's docstring is the one that runs."""

import collections
import inspect
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import nd

NAMES = (
    "SGD NAG Signum LARS DCASGD AdaGrad GroupAdaGrad AdaDelta RMSProp Ftrl Adam AdamW Adamax Nadam "
    "LAMB FTML"
)
SHARED = {"learning_rate": 0.3, "wd": 0.2, "rescale_grad": 0.7, "clip_gradient": 0.4}
OWN = {
    "momentum": 0.6, "wd_lh": 0.1, "eta": 0.5, "eps": 0.03, "lamda": 0.8, "rho": 0.7,
    "epsilon": 0.02, "gamma1": 0.8, "gamma2": 0.5, "lamda1": 0.15, "beta": 0.9, "beta1": 0.65,
    "beta2": 0.85, "schedule_decay": 3.0, "correct_bias": True, "centered": False,
}  # fmt: skip
FUNCTIONS = {
    "sqrt": np.sqrt, "sign": np.sign, "abs": abs, "maximum": np.maximum, "norm": np.linalg.norm,
    "clip": lambda x: np.clip(x, -0.4, 0.4),
}  # fmt: skip


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        *((name, {}) for name in NAMES.split()),
        ("RMSProp", {"centered": True}),
        ("AdamW", {"correct_bias": False}),
    ],
)
def test_three_steps(name, changes):
    kind, rng = getattr(mx.optimizer, name), np.random.default_rng(0)
    options = {key: OWN[key] for key in inspect.signature(kind).parameters if key in OWN}
    options |= SHARED | changes
    update, start = mx.optimizer.get_updater(kind(**options)), rng.normal(size=(4, 3))
    weight, rule = nd.array(start, dtype="float64"), inspect.getdoc(kind).split("\n\n")[1]
    scope = collections.defaultdict(float, FUNCTIONS | options)  # states start at zero
    scope.update(lr=options["learning_rate"], weight=start, previous=start, product=1)
    for t in 1, 2, 3:
        scope.update(t=t, grad=rng.normal(size=start.shape))
        update(0, nd.array(scope["grad"], dtype="float64"), weight)
        exec(textwrap.dedent(rule), {}, scope)
        assert_allclose(weight.asnumpy(), scope["weight"], rtol=1e-9)


def test_adadelta_says_that_it_uses_no_learning_rate(caplog):
    mx.optimizer.AdaDelta()
    assert not caplog.text
    mx.optimizer.AdaDelta(learning_rate=0.1)
    assert "no learning rate" in caplog.text


def test_a_setting_that_was_made_invalid_is_refused_by_name():
    adam = mx.optimizer.Adam(lr_scheduler=mx.lr_scheduler.FactorScheduler(1))
    update, weight = mx.optimizer.get_updater(adam), nd.ones(1)
    adam.beta2 = 2
    with pytest.raises(mx.MXNetError, match="Adam: a setting"):
        update(0, nd.ones(1), weight)
    adam.lr_scheduler.step = 0
    with pytest.raises(mx.MXNetError, match="FactorScheduler: a setting"):
        update(0, nd.ones(1), weight)
    assert (weight.asscalar(), adam.num_update) == (1, 0)
