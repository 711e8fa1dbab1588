"""Random programs, with views, writes, broadcasting, sparse operands and several dtypes."""

import random

import numpy as np

import ndgrad as mx
from ndgrad import nd

SIZES = (1, 2, 3, 5, 16, 20)


def _axis(rng, x):
    return rng.randrange(x.ndim)


def _partner(rng, x, pool):
    """Another array of the dtype of `x`, that broadcasts against it."""

    def fits(y):
        pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
        return y.dtype == x.dtype and all(a == b or 1 in (a, b) for a, b in pairs)

    return rng.choice([y for y in pool if fits(y)])


def _sliced(rng, x, pool):
    def part(size):
        first = rng.randrange(size)
        choices = slice(None), slice(first, None), slice(None, None, -1), slice(0, None, 2), first
        return rng.choice(choices)

    return x[tuple(map(part, x.shape))]


def _dense(rng, x, pool):
    matrices = [y for y in pool if y.ndim == 2 and y.dtype == x.dtype and y.shape[1] == x.shape[-1]]
    if not matrices:
        return x
    weight = rng.choice(matrices)
    return nd.FullyConnected(x, weight, weight[:, 0], len(weight), flatten=False) * 0.25


def _sparse(rng, x, pool):
    if x.ndim != 2:
        return x
    mask = nd.array(np.eye(len(x), k=rng.randrange(2)), dtype=x.dtype).tostype("csr")
    return nd.dot(mask, x, transpose_a=rng.random() < 0.5, forward_stype="default")


def _written(rng, x, pool):
    """A write through a view of a new array, between two reads of it."""
    with mx.autograd.pause():
        y = x * 2
        before, view = y + 1, y.reshape(-1)
        if rng.random() < 0.5:
            view[::2] = 0.5
        else:
            view += 1
    return x * y + before


def _reduced(name):
    return lambda rng, x, pool: getattr(nd, name)(
        x, axis=rng.choice([None, _axis(rng, x), (0, x.ndim - 1)[: x.ndim]]), keepdims=True
    )


def _picked(rng, x, pool):
    if x.ndim != 2:
        return x
    labels = nd.array([rng.randrange(x.shape[1]) for _ in x])
    return mx.gluon.loss.SoftmaxCrossEntropyLoss()(x, labels)


STEPS = [
    *(
        lambda rng, x, pool, f=f: f(x)
        for f in (nd.tanh, nd.sigmoid, nd.sin, nd.softsign, nd.negative)
    ),
    *(lambda rng, x, pool, f=f: f(x) for f in (nd.BlockGrad, nd.flatten, nd.L2Normalization)),
    *map(_reduced, ("sum", "mean", "norm")),
    *[lambda rng, x, pool: x + _partner(rng, x, pool)] * 3,
    *[lambda rng, x, pool: x * nd.tanh(_partner(rng, x, pool))] * 3,
    lambda rng, x, pool: x / (1 + _partner(rng, x, pool) ** 2),
    lambda rng, x, pool: rng.choice((0.5, -1, 2)) - x * rng.random(),
    lambda rng, x, pool: nd.relu(x + 0.123),
    lambda rng, x, pool: nd.LeakyReLU(x, act_type=rng.choice(("gelu", "elu"))),
    lambda rng, x, pool: nd.clip(x, -0.3456, 0.789),
    lambda rng, x, pool: nd.where(x > 0.1234, x, nd.exp(-abs(x) - 1)),
    lambda rng, x, pool: x * ((x * 3 + 0.321).astype("int32") * 2 + 1).astype(x.dtype),
    lambda rng, x, pool: x.astype(rng.choice(("float32", "float64"))),
    lambda rng, x, pool: x + (x > 0.1234).astype("float16").astype(x.dtype),
    lambda rng, x, pool: nd.softmax(x, axis=_axis(rng, x)),
    lambda rng, x, pool: nd.log_softmax(x, axis=_axis(rng, x)),
    lambda rng, x, pool: x.reshape(rng.choice([(-1,), x.shape[::-1], (1, -1)])),
    lambda rng, x, pool: x.transpose(rng.sample(range(x.ndim), x.ndim)),
    lambda rng, x, pool: nd.concat(x, nd.tanh(x), dim=_axis(rng, x)),
    lambda rng, x, pool: nd.split(nd.stack(x, x * x), 2, 0, True)[rng.randrange(2)],
    lambda rng, x, pool: nd.cumsum(x, _axis(rng, x)) / 4,
    lambda rng, x, pool: x.detach() * x,
    *[lambda rng, x, pool: nd.full(x.shape, rng.choice((0, 1, 0.75)), dtype=x.dtype)] * 2,
    lambda rng, x, pool: nd.Dropout(x, 0.25),
    *[_sliced, _dense] * 2,
    _sparse,
    _written,
    _picked,
]


def inputs_for(seed):
    """Arrays whose shapes have much in common. Most have gradient buffers."""
    rng, values = random.Random(seed), np.random.default_rng(seed)
    a, b, c = (rng.choice(SIZES) for _ in range(3))
    dtype = rng.choice(("float32", "float32", "float64"))
    shapes = (b, c), (a, b, c), (c,), (b, 1), (a, c)
    arrays = [nd.array(values.normal(size=shape), dtype=dtype) for shape in shapes]
    for array in arrays[:1] + rng.sample(arrays[1:], 3):
        array.attach_grad(rng.choice(("write", "write", "add")))
    return arrays


def program(seed, length=10):
    """A function of `inputs_for(seed)`, which gives a few of the arrays that it makes."""

    def run(*inputs):
        rng, pool = random.Random(seed), list(inputs)
        for _ in range(length):
            x = rng.choice(pool[-2:] if rng.random() < 0.6 else pool)
            pool.append(rng.choice(STEPS)(rng, x, pool))
        return [
            pool[-1] + pool[0].sum().astype(pool[-1].dtype),
            *rng.sample(pool[len(inputs) :], 2),
        ]

    return run
