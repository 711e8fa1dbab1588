"""The vectorisable float32 functions, against float64."""

import numpy as np
import pytest
from scipy import special

from ndgrad.operator import tiers
from ndgrad.operator.kernels.formula import Formula
from tests.support.devices import on_device

MAGNITUDES = np.concatenate([np.geomspace(1e-44, 3e38, 4000), np.linspace(0, 90, 30001), [np.inf]])
EVERYWHERE = np.concatenate([MAGNITUDES, -MAGNITUDES, [np.nan]]).astype(np.float32)


def compiled(name, x):
    before = tiers.tally.tuned_calls
    with on_device("tuned"):
        y = Formula(lambda xp, x: getattr(xp, name)(x))(np, x)
    assert tiers.tally.tuned_calls == before + 1
    return y


def assert_within(units, got, exact, x):
    with np.errstate(all="ignore"):
        wanted = exact(x.astype(float)).astype(np.float32)
    np.testing.assert_allclose(got, wanted, units * 2.0**-23, 1e-36)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_is_within_a_few_units_in_the_last_place(name):
    assert_within(4, compiled(name, EVERYWHERE), getattr(np, name), EVERYWHERE)


def test_normal_distribution_keeps_its_relative_accuracy_in_the_tail():
    for units, x in (50, EVERYWHERE), (6, EVERYWHERE[EVERYWHERE > -2]):
        assert_within(units, compiled("ndtr", x), special.ndtr, x)


def test_vectors_and_the_ragged_end_give_the_same_bits():
    x = EVERYWHERE[::331].copy()
    one_by_one = [compiled("tanh", x[i : i + 1])[0] for i in range(len(x))]
    np.testing.assert_array_equal(compiled("tanh", x), one_by_one)
