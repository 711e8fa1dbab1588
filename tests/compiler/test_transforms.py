"""Transforms that choose in Python still draw anew at each replay."""

import pytest

import ndgrad as mx
from ndgrad.gluon.data.vision import transforms
from tests.compiler.helpers import assert_close, noise


@pytest.mark.parametrize(
    "transform",
    [
        transforms.RandomResizedCrop(4),
        transforms.RandomRotation((-30, 30), rotate_with_proba=0.7),
        transforms.RandomApply(transforms.CenterCrop(4)),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_jit_draws_what_eager_calls_do(transform):
    def augment(x):
        return transform(x) * 2 + x.mean()

    runs = []
    for function in (augment, mx.jit(augment)):
        mx.random.seed(0)
        runs.append([function(noise(6, 6, 3)) for _ in range(8)])
    assert_close(*runs)
