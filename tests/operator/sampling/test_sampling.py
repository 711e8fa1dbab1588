"""Random draws, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

import ndgrad as mx
from ndgrad import autograd, nd
from ndgrad.ndarray import random
from tests.support.devices import on_device

COUNT = 20_000
LAWS = [
    ("uniform", (-2, 5), stats.uniform(-2, 7)),
    ("normal", (3, 0.5), stats.norm(3, 0.5)),
    ("exponential", (4,), stats.expon(scale=4)),
    ("gamma", (0.4, 3), stats.gamma(0.4, scale=3)),
    ("gamma", (7, 0.5), stats.gamma(7, scale=0.5)),
    ("poisson", (3.5,), stats.poisson(3.5)),
    ("negative_binomial", (4, 0.3), stats.nbinom(4, 0.3)),
    ("generalized_negative_binomial", (6, 0.5), stats.nbinom(2, 0.25)),
    ("generalized_negative_binomial", (6, 0), stats.poisson(6)),
]


@pytest.fixture(autouse=True)
def _seeded(device):
    mx.random.seed(0)


def assert_follows(values, law):
    values = np.ravel(values).astype(float)
    levels = law.cdf(values)
    if hasattr(law, "pmf"):  # spreading each count over its step makes the levels uniform
        levels -= law.pmf(values) * np.random.default_rng(99).random(len(values))
    assert stats.kstest(levels, "uniform").pvalue > 1e-4


@pytest.mark.parametrize(("name", "parameters", "law"), LAWS)
def test_each_form_follows_its_law(name, parameters, law):
    draw = getattr(random, name)
    assert_follows(draw(*parameters, shape=COUNT).asnumpy(), law)
    mixed = draw(nd.array([1e-3, parameters[0]]), *parameters[1:], shape=COUNT)
    assert (mixed.shape, mixed.dtype) == ((2, COUNT), np.float32)
    assert_follows(mixed.asnumpy()[1], law)

    if name == "exponential":  # the operators take the rate
        parameters = (1 / parameters[0],)
    like = getattr(random, f"{name}_like")(nd.zeros((2, COUNT // 2), dtype="float64"), *parameters)
    assert (like.shape, like.dtype) == ((2, COUNT // 2), np.float64)
    assert_follows(like.asnumpy(), law)
    assert_follows(getattr(nd, f"random_{name}")(*parameters, COUNT).asnumpy(), law)
    arrays = [nd.full(COUNT, value) for value in parameters]
    assert_follows(getattr(nd, f"sample_{name}")(*arrays).asnumpy(), law)


def test_randn_and_randint():
    assert_follows(random.randn(200, 100, loc=1, scale=2).asnumpy(), stats.norm(1, 2))
    draws = random.randint(-3, 4, COUNT)
    assert draws.dtype == np.int32
    assert_follows(draws.asnumpy(), stats.randint(-3, 4))
    large = random.randint(2**60, 2**60 + 2, 50, "int64").asnumpy()
    assert set(large.tolist()) == {2**60, 2**60 + 1}


def test_uniform_stays_below_high_and_spans_the_whole_range():
    for low, high in (1, 2), (nd.ones(1), nd.full(1, 2)):
        values = random.uniform(low, high, COUNT, "float16").asnumpy()
        assert (values.min(), values.max()) == (1, np.nextafter(np.float16(2), np.float16(0)))
    assert_follows(random.uniform(-3e38, 3e38, COUNT).asnumpy(), stats.uniform(-3e38, 6e38))
    assert random.uniform(2, 2).asscalar() == 2


def test_out_gives_the_shape_and_dtype():
    out = nd.zeros((3, 2), dtype="float64")
    assert random.normal(5, 0, out=out) is out
    assert (out.asnumpy() == 5).all()
    assert random.uniform(shape=(0, 3)).shape == (0, 3)


def test_multinomial_draws_in_proportion_and_never_the_impossible():
    weights = np.array([[0, 1, 0, 3, 6, 0, 0], [2, 0, 0, 0, 1, 1, 4]])
    draws = random.multinomial(nd.array(weights), COUNT).asnumpy()
    for row, drawn in zip(weights, draws, strict=True):
        assert row[drawn].all()
        assert_follows(drawn, stats.rv_discrete(values=(range(7), row / row.sum())))
    shapes = [
        random.multinomial(nd.ones(given), asked).shape
        for given, asked in [(3, None), (3, 4), ((2, 3), None), ((2, 3), (4, 5))]
    ]
    assert shapes == [(1,), (4,), (2,), (2, 4, 5)]


def test_multinomial_gives_log_probabilities_with_a_gradient():
    p = nd.array([0.25, 0, 0.75])
    p.attach_grad()
    with autograd.record():
        draws, logs = random.multinomial(p, 40, get_prob=True)
    logs.backward()
    counts = np.bincount(draws.asnumpy())
    np.testing.assert_allclose(logs.asnumpy(), np.log(p.asnumpy()[draws.asnumpy()]))
    np.testing.assert_allclose(p.grad.asnumpy(), counts * [4, 0, 4 / 3], rtol=1e-5)


def test_shuffle_makes_every_order_of_rows_equally_often():
    rows = nd.array([[0, 0], [1, 1], [2, 2]])
    orders, counts = np.unique(
        [random.shuffle(rows).asnumpy() for _ in range(600)], axis=0, return_counts=True
    )
    assert (np.sort(orders, axis=1) == rows.asnumpy()).all()
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 1e-4


def test_a_seed_repeats_the_stream():
    def draws(seed):
        mx.random.seed(seed)
        return [mx.random.normal(shape=3).asnumpy().tolist() for _ in range(2)]

    first = draws(-5)
    assert first == draws(-5) != draws(6)
    assert first[0] != first[1]


def test_devices_have_streams_of_their_own():
    def draw(ctx):
        return mx.random.uniform(shape=4, ctx=ctx).asnumpy().tolist()

    devices = mx.cpu(), mx.gpu(0), mx.gpu(1)
    with on_device("strict"):
        mx.random.seed(3)
        first = [draw(ctx) for ctx in devices]
        assert first[0] != first[1] != first[2] != first[0]
        mx.random.seed(3)
        mx.random.seed(9, mx.gpu(1))
        assert [draw(ctx) for ctx in devices[:2]] == first[:2]
        alone = draw(mx.gpu(1))
        mx.random.seed(9, mx.gpu(0))
        assert draw(mx.gpu(0)) == alone


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: random.uniform(2, 1), "low <= high"),
        (lambda: random.uniform(0, np.inf), "finite"),
        (lambda: random.uniform(dtype="int32"), "floating-point"),
        (lambda: random.uniform("0"), "low must be a number"),
        (lambda: random.normal(0, -1), "scale >= 0"),
        (lambda: random.normal(nd.array([np.nan]), 1), "finite"),
        (lambda: random.normal(nd.ones(2), nd.ones(3)), "one shape"),
        (lambda: random.normal(nd.ones(2), ctx=mx.cpu(3)), "ctx is cpu"),
        (lambda: random.exponential(0), "positive"),
        (lambda: random.exponential(nd.array([1, -1])), "lam > 0"),
        (lambda: random.gamma(0), "alpha > 0"),
        (lambda: random.poisson(nd.array([1, -1])), "lam >= 0"),
        (lambda: random.negative_binomial(1, 0), "0 < p"),
        (lambda: random.generalized_negative_binomial(1, -1), "alpha >= 0"),
        (lambda: random.randint(3, 3), "low < high"),
        (lambda: random.randint(0, 2**31 + 1), "cannot hold"),
        (lambda: random.randint(0, 2.5), "integer"),
        (lambda: random.multinomial(nd.array([2, -1])), "not negative"),
        (lambda: random.multinomial(nd.zeros(2)), "not all zero"),
        (lambda: random.multinomial(nd.ones(2), get_prob=True), "sum to 1"),
        (lambda: random.multinomial(nd.ones(300), dtype="uint8"), "cannot hold"),
        (lambda: mx.random.seed(1.5), "integer"),
        (lambda: mx.random.seed(1, "cpu"), "Context"),
    ],
)
def test_bad_parameters_are_refused(call, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        call()
