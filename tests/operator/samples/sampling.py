import functools

import ndgrad as mx
from ndgrad import nd
from tests.operator.sample import Sample, drawn, normal, positive, uniform


def seeded(function):
    """`function` with the same draws each time, so that differences show its gradient."""

    @functools.wraps(function)
    def call(*inputs, **params):
        mx.random.seed(0)
        return function(*inputs, **params)

    return call


PARAMETERS = {
    "uniform": (uniform(-2, -1, 2, 3), positive(2, 3)),
    "normal": (uniform(-2, 2, 2, 3), positive(2, 3)),
    "exponential": (positive(2, 3),),
    "gamma": (positive(2, 3), positive(2, 3)),
    "poisson": (positive(2, 3),),
    "negative_binomial": (positive(2, 3), uniform(0.2, 0.9, 2, 3)),
    "generalized_negative_binomial": (positive(2, 3), positive(2, 3)),
}
PROBABILITIES = drawn(lambda rng: rng.dirichlet([5] * 4, 3))
DRAW = {"order": 0, "random": True}

SAMPLES = [
    *(Sample(getattr(nd, f"random_{name}"), shape=(2, 3), **DRAW) for name in PARAMETERS),
    *(Sample(getattr(nd.random, f"{name}_like"), normal(2, 3), **DRAW) for name in PARAMETERS),
    *(
        Sample(getattr(nd, f"sample_{name}"), *inputs, shape=4, **DRAW)
        for name, inputs in PARAMETERS.items()
    ),
    Sample(nd.random_randint, low=-3, high=4, shape=(2, 3), **DRAW),
    Sample(nd.sample_multinomial, PROBABILITIES, **DRAW),
    Sample(seeded(nd.sample_multinomial), PROBABILITIES, shape=5, get_prob=True, random=True),
    Sample(seeded(nd.shuffle), normal(5, 2), random=True),
]
