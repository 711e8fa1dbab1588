"""The vectorisable float32 functions, against float64."""

import numpy as np
import pytest
from scipy import special

numba = pytest.importorskip("numba")
vectormath = pytest.importorskip("ndgrad.operator.cpu.vector.functions")
simd = pytest.importorskip("ndgrad.operator.cpu.vector.simd")

MAGNITUDES = np.concatenate([np.geomspace(1e-30, 3e38, 3000), np.linspace(0, 90, 30001), [np.inf]])
EVERYWHERE = np.concatenate([MAGNITUDES, -MAGNITUDES, [np.nan]]).astype(np.float32)


def mapped(function, x):
    @numba.njit(error_model="numpy")
    def loop(x):
        return [function(value) for value in x]

    return np.array(loop(x))


def assert_within(units, got, wanted):
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(got, wanted.astype(np.float32), units * 2.0**-23, 1e-36)


@pytest.mark.parametrize(
    ("name", "exact", "x"),
    [
        ("exp32", np.exp, EVERYWHERE),
        ("expm1_32", np.expm1, EVERYWHERE),
        ("sigmoid32", special.expit, EVERYWHERE),
        ("tanh32", np.tanh, EVERYWHERE),
        ("log32", np.log, EVERYWHERE[(EVERYWHERE > 0) & (np.inf > EVERYWHERE)]),
        ("log1p32", np.log1p, EVERYWHERE[(EVERYWHERE >= 0) & (EVERYWHERE <= 1)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_is_within_a_few_units_in_the_last_place(name, exact, x):
    with np.errstate(over="ignore"):
        wanted = exact(x.astype(float))
    assert_within(4, mapped(getattr(vectormath, name), x), wanted)


def test_normal_distribution_keeps_its_relative_accuracy_in_the_tail():
    x = EVERYWHERE.astype(float)
    below, density = mapped(vectormath.normal32, EVERYWHERE).T
    assert_within(50, below, special.ndtr(x))
    assert_within(6, below[x > -2], special.ndtr(x[x > -2]))
    assert_within(50, density, np.exp(-x * x / 2) / np.sqrt(2 * np.pi))


def test_vector_exp_is_accurate_and_stops_at_the_end():
    @numba.njit
    def loop(x, end, out):
        for at in range(0, end, simd.LANES):
            simd.store(out, at, end, vectormath.exp_lanes(simd.load(x, at, end, np.float32(0))))

    x = EVERYWHERE[~(EVERYWHERE >= 88)]
    for end in (0, 1, simd.LANES - 1, simd.LANES, simd.LANES + 1, len(x)):
        out = np.full_like(x, 7)
        loop(x, end, out)
        assert_within(4, out[:end], np.exp(x[:end].astype(float)))
        assert (out[end:] == 7).all()
