"""The operators of `mx.np`. `tests/numpy` compares its functions with NumPy's."""

import numpy as onp

from ndgrad import np, npx
from ndgrad.numpy import formulas
from tests.operator.sample import Sample, drawn, fixed, normal, positive, uniform
from tests.operator.samples.reduction import distinct

WIDE = "float32", "float64"


def sample(function, *inputs, after=(), **options):
    """The table's checks take `nd` arrays, so the function's results are viewed as those."""

    def call(*arrays):
        found = function(*arrays, *after)
        return [y.as_nd_ndarray() for y in (found if isinstance(found, tuple) else [found])]

    return Sample(call, *inputs, label=function.__name__, **options)


def family(binary, *inputs, **options):
    """A family of two operands, with a number on each side too."""

    def call(a, b):
        return [binary.apply(a, b), binary.apply(a, 2), binary.apply(2, b)]

    return Sample(call, *inputs, label=binary.name, **options)


def predicates(x, y):
    names = "equal not_equal less less_equal greater greater_equal logical_and logical_or"
    found = [getattr(np, name)(x, y) for name in (*names.split(), "logical_xor")]
    return (
        *found,
        np.logical_not(x),
        np.isnan(x),
        np.isinf(x),
        np.isfinite(x),
        np.all(x),
        np.any(x),
    )


def reshapings(x):
    return np.squeeze(np.expand_dims(np.reshape(x, (3, -1)), 0)), npx.reshape(x, (-5,))


def made():
    return np.ones(()), np.arange(3), np.eye(2), npx.constraint_check(True)


def draws():
    random = np.random
    return random.uniform(), random.normal(), random.randint(3), random.multinomial(3, [0.5, 0.5])


def spread(rows, columns):
    """A matrix whose eigenvalues and singular values lie well apart."""
    steps = onp.eye(rows, columns) * onp.arange(2, 2 + 2 * columns, 2)
    return drawn(lambda rng: rng.uniform(0, 0.3, (rows, columns)) + steps)


INTEGERS = fixed([[1, 0, 6], [4, 5, 0]], "int32"), fixed([[3, 2, 0], [6, 5, 0]], "int32")
SAMPLES = [
    family(formulas.REMAINDER, uniform(2.1, 2.3, 2, 3), uniform(0.8, 0.9, 3)),
    family(formulas.FLOOR_DIVIDE, uniform(2.1, 2.3, 2, 3), uniform(0.8, 0.9, 3)),
    family(formulas.ARCTAN2, normal(2, 3), positive(3)),
    family(formulas.COPYSIGN, normal(2, 3), uniform(-2, -1, 3)),
    family(formulas.LOGADDEXP, normal(2, 3), normal(3)),
    *(
        family(binary, *INTEGERS, order=0)
        for binary in (
            formulas.BITWISE_AND,
            formulas.BITWISE_OR,
            formulas.BITWISE_XOR,
            formulas.LCM,
        )
    ),
    sample(np.invert, INTEGERS[0], order=0),
    sample(np.rint, distinct(2, 3)),
    sample(predicates, distinct(2, 3), distinct(3), order=0),
    *(sample(f, distinct(2, 3)) for f in (np.sum, np.mean, np.prod, np.max, np.min)),
    *(sample(f, distinct(2, 3), order=0) for f in (np.argmax, np.argmin)),
    sample(reshapings, normal(2, 3)),
    sample(np.broadcast_to, normal(3), after=[(2, 3)]),
    sample(np.dot, normal(3), normal(3)),
    sample(np.linalg.norm, positive(2, 3)),
    *(sample(f, spread(3, 2), dtypes=WIDE) for f in (np.linalg.svd, np.linalg.pinv)),
    sample(np.linalg.eig, spread(3, 3), dtypes=WIDE),
    sample(made, order=0),
    sample(draws, order=0, random=True),
]
