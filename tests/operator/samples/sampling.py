import functools
import itertools

import ndgrad as mx
from ndgrad import nd
from tests.operator.sample import Sample, drawn, fixed, normal, positive, uniform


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
COUNTS = fixed([[[0, 1], [4, 2], [1, 3]]] * 2)
DRAW = {"order": 0, "random": True}

SAMPLES = [
    *(Sample(getattr(nd, f"random_{name}"), shape=(2, 3), **DRAW) for name in PARAMETERS),
    *(Sample(getattr(nd.random, f"{name}_like"), normal(2, 3), **DRAW) for name in PARAMETERS),
    *(
        Sample(getattr(nd, f"sample_{name}"), *inputs, shape=4, **DRAW)
        for name, inputs in PARAMETERS.items()
    ),
    *(
        Sample(
            getattr(nd, f"random_pdf_{name}"),
            COUNTS if "poisson" in name or "binomial" in name else positive(2, 3, 2),
            *inputs,
            is_log=is_log,
        )
        for (name, inputs), is_log in zip(PARAMETERS.items(), itertools.cycle((False, True)))
    ),
    Sample(nd.random_pdf_dirichlet, PROBABILITIES, positive(3, 4)),
    Sample(nd.random_pdf_dirichlet, uniform(0.1, 0.5, 2, 2, 3), positive(2, 3), is_log=True),
    Sample(nd.contrib.rand_zipfian, fixed([0, 4]), num_sampled=3, range_max=9, **DRAW),
    Sample(nd._internal._sample_unique_zipfian, range_max=9, shape=(2, 4), **DRAW),
    Sample(nd.random_randint, low=-3, high=4, shape=(2, 3), **DRAW),
    Sample(nd.sample_multinomial, PROBABILITIES, **DRAW),
    Sample(seeded(nd.sample_multinomial), PROBABILITIES, shape=5, get_prob=True, random=True),
    Sample(seeded(nd.shuffle), normal(5, 2), random=True),
]
