import numpy as np
import pytest

from ndgrad import autograd, nd

winograd = pytest.importorskip("ndgrad.operator.cpu.spatial.winograd")


@pytest.fixture
def outcomes(monkeypatch):
    """Whether each run gave finite results. One that does not is done again directly."""
    found, correlate = [], winograd.correlate
    monkeypatch.setattr("ndgrad.operator.tiers.settings.kernels", "tuned")
    monkeypatch.setattr(winograd, "correlate", lambda *a: found.append(correlate(*a)) or found[-1])
    return found


def both_ways(x, weight, pad, dtype):
    x, weight = nd.array(x, dtype=dtype), nd.array(weight, dtype=dtype)
    x.attach_grad()
    bias = nd.arange(len(weight), dtype=dtype)
    with autograd.record():
        y = nd.Convolution(x, weight, bias, weight.shape[2:], pad=pad, num_filter=len(weight))
    y.backward(nd.array(np.random.default_rng(1).integers(-9, 9, y.shape), dtype=dtype))
    return y.asnumpy(), x.grad.asnumpy()


def operands(shape, filters, kernel=(3, 3)):
    rng = np.random.default_rng(0)
    return rng.standard_normal(shape, "f"), rng.standard_normal((filters, shape[1], *kernel), "f")


@pytest.mark.parametrize(
    ("shape", "filters", "pad"),
    [
        ((2, 64, 13, 11), 70, (1, 1)),
        ((9, 67, 7, 7), 64, (1, 1)),
        ((1, 64, 5, 301), 65, (0, 0)),
        ((1, 65, 20, 18), 64, (2, 0)),
        ((50, 64, 1, 1), 64, (1, 1)),
        ((2, 64, 3, 6, 7), 64, (0, 1, 1)),
    ],
)
def test_both_directions_agree_with_float64(outcomes, shape, filters, pad):
    x, weight = operands(shape, filters, (1, 3, 3)[-len(pad) :])
    found, exact = (both_ways(x, weight, pad, dtype) for dtype in ("float32", "float64"))
    assert outcomes[0] and all(outcomes)
    for ours, theirs in zip(found, exact, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-6 * theirs.std(), rtol=1e-6)


def test_it_is_as_exact_as_the_direct_kernel(outcomes, monkeypatch):
    given = *operands((4, 128, 14, 14), 64), (1, 1)
    exact, fast = both_ways(*given, "float64"), both_ways(*given, "float32")
    assert outcomes == [True, True]
    monkeypatch.setattr(winograd, "plan_for", lambda *_: None)
    for a, b, c in zip(fast, both_ways(*given, "float32"), exact, strict=True):
        assert (a - c).std() <= (b - c).std()


@pytest.mark.parametrize("spoiled", [0, 1])
def test_infinity_stays_infinite_and_in_its_windows(outcomes, spoiled):
    given = operands((2, 64, 12, 12), 64)
    given[spoiled][1, 5, 2, 2] = np.inf
    found, exact = (both_ways(*given, (1, 1), dtype)[0] for dtype in ("float32", "float64"))
    assert not outcomes[0]
    np.testing.assert_allclose(found, exact, atol=1e-3)
