"""The optimizers under test, and ways to drive them."""

import numpy as np
import pytest

import ndgrad as mx
from ndgrad import nd

VARIANTS = {
    **{
        name: (name, {})
        for name in (
            "sgd",
            "adam",
            "adamw",
            "adamax",
            "nadam",
            "adagrad",
            "groupadagrad",
            "adadelta",
            "rmsprop",
            "ftrl",
            "ftml",
            "signum",
            "lamb",
            "sgld",
        )
    },
    **{f"{name}-momentum": (name, {"momentum": 0.8}) for name in ("sgd", "nag", "dcasgd")},
    "lars": ("lars", {"eta": 0.5}),
    "lars-momentum": ("lars", {"eta": 0.5, "momentum": 0.8}),
    "signsgd": ("signum", {"momentum": 0}),
    "rmsprop-centered": ("rmsprop", {"centered": True, "clip_weights": 2}),
}
SETTINGS = {"learning_rate": 0.05, "wd": 0.1, "rescale_grad": 0.7, "clip_gradient": 1.1}

every_variant = pytest.mark.parametrize("variant", VARIANTS)


def updater(variant, **options):
    name, own = VARIANTS[variant]
    mx.random.seed(0)
    return mx.optimizer.get_updater(mx.optimizer.create(name, **{**SETTINGS, **own, **options}))


def noise(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def array(values, stype="default"):
    return nd.array(values, dtype=values.dtype).tostype(stype)


def only_rows(values, rows):
    kept = np.zeros_like(values)
    kept[rows] = values[rows]
    return kept


def trained(update, weight, grads, stypes=("default", "default"), index=0):
    weight = array(weight, stypes[0])
    for grad in grads:
        update(index, array(grad, stypes[1]), weight)
    assert weight.stype == stypes[0]
    return weight.asnumpy()
