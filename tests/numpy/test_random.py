"""Draws follow SciPy's distributions, and gradients reach their parameters."""

import numpy as onp
import pytest
from scipy import stats

import ndgrad as mx
from ndgrad import autograd, np, npx

COUNT = 4000
DISTRIBUTIONS = {
    "uniform": ((1, 3), stats.uniform(1, 2)),
    "normal": ((1, 3), stats.norm(1, 3)),
    "lognormal": ((1, 0.5), stats.lognorm(0.5, scale=onp.e)),
    "logistic": ((1, 3), stats.logistic(1, 3)),
    "gumbel": ((1, 3), stats.gumbel_r(1, 3)),
    "exponential": ((3,), stats.expon(scale=3)),
    "rayleigh": ((3,), stats.rayleigh(scale=3)),
    "weibull": ((3,), stats.weibull_min(3)),
    "pareto": ((3,), stats.lomax(3)),
    "power": ((3,), stats.powerlaw(3)),
    "gamma": ((0.5, 3), stats.gamma(0.5, scale=3)),
    "chisquare": ((3,), stats.chi2(3)),
    "beta": ((0.5, 3), stats.beta(0.5, 3)),
}
WITHOUT_GRADIENT = {"gamma": {0}, "chisquare": {0}, "beta": {0, 1}}


@pytest.fixture(autouse=True)
def _seeded():
    npx.seed(0)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_draws_follow_their_distribution(name, device):
    draw, (numbers, reference) = getattr(np.random, name), DISTRIBUTIONS[name]
    for parameters in (numbers, [np.full(2, number) for number in numbers]):
        values = draw(*parameters, size=(COUNT // 2, 2))
        assert (values.dtype, values.ctx) == ("float32", device)
        assert stats.kstest(values.asnumpy().ravel(), reference.cdf).pvalue > 1e-4
        assert draw(*parameters).shape == np.shape(parameters[0])
        assert draw(*parameters, size=(0, 2)).shape == (0, 2)
    with pytest.raises(ValueError, match=f"{name}: .*broadcast|mismatch"):
        draw(*parameters, size=3)
    if name != "uniform":
        with pytest.raises(ValueError, match=f"{name}: .*needs"):
            draw(*numbers[:-1], np.array([1, -1]))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_draw_has_the_gradient_of_its_parameters_or_says_so(name):
    draw, (numbers, _) = getattr(np.random, name), DISTRIBUTIONS[name]

    def total(position, value):
        npx.seed(1)
        return draw(*numbers[:position], value, *numbers[position + 1 :], size=5).sum()

    for position, number in enumerate(numbers):
        (x := np.array(number, "float64")).attach_grad()
        if position in WITHOUT_GRADIENT.get(name, ()):
            with autograd.record(), pytest.raises(mx.MXNetError, match="no gradient"):
                total(position, x)
            continue
        with autograd.record():
            total(position, x).backward()
        slope = (total(position, x + 1e-6) - total(position, x - 1e-6)) / 2e-6
        assert x.grad.item() == pytest.approx(slope.item(), 1e-5)


def shares(ids, count):
    return onp.bincount(ids.asnumpy().astype(int).ravel(), minlength=count) / ids.size


def test_discrete_draws(device):
    p, random = [0.2, 0, 0.8], np.random
    assert shares(random.randint(4, size=COUNT), 4) == pytest.approx([0.25] * 4, abs=0.03)
    assert shares(random.choice(3, COUNT, p=p), 3) == pytest.approx(p, abs=0.03)
    assert shares(npx.random.bernoulli(0.8, size=COUNT), 2)[1] == pytest.approx(0.8, abs=0.03)
    assert shares(npx.random.bernoulli(logit=np.zeros(COUNT)), 2)[1] == pytest.approx(0.5, abs=0.03)
    assert (random.multinomial(COUNT, p) / COUNT).tolist() == pytest.approx(p, abs=0.03)
    assert random.multinomial(5, np.array(p), (4, 2)).sum(-1).tolist() == [[5, 5]] * 4
    assert sorted(random.choice(np.arange(3) * 2, 2, False, p).tolist()) == [0, 4]
    assert sorted(random.choice(5, 5, False).tolist()) == list(range(5))
    firsts = np.stack([random.choice(3, 2, False, p)[0] for _ in range(100)])
    assert shares(firsts, 3) == pytest.approx(p, abs=0.15)
    assert random.randint(3).shape == random.choice(3).shape == ()
    random.shuffle(x := np.arange(50))
    assert x.tolist() != sorted(x.tolist()) == list(range(50))
    for size, chances in ((4, None), (3, p), (1, [0.2, 0.2, 0.2])):
        with pytest.raises(ValueError, match="choice: "):
            random.choice(3, size, False, chances)


def test_vectors_and_batches(device):
    cov = [[2, 1], [1, 3]]
    values = np.random.multivariate_normal([1, -1], cov, COUNT).asnumpy()
    assert values.mean(0) == pytest.approx([1, -1], abs=0.1)
    onp.testing.assert_allclose(onp.cov(values.T), cov, atol=0.25)
    assert npx.random.normal_n(np.ones(2), 1, 3).shape == (3, 2)
    assert npx.random.uniform_n(0, np.ones(2), (3, 1)).shape == (3, 1, 2)
    assert np.random.randn(2, 3).shape == (2, 3)
    assert np.random.uniform(2, 3, out=(out := np.zeros(4))) is out and out.min() >= 2
