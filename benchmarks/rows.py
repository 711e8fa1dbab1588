"""The rows of the benchmark: their targets, and their inputs as NumPy arrays.

Each function takes `n`, which scales and perturbs a size, and is the same in every framework.
"""

from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    inputs: object
    target: float | None
    passes: float | None  # for a memory-bound row: how many times it must move its first input
    trains: bool


ROWS = {}


def row(target, passes=None, trains=False):
    def add(inputs):
        ROWS[inputs.__name__] = Row(inputs, target, passes, trains)
        return inputs

    return add


def normal(*shape, seed=0, scale=1.0):
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    values *= scale
    return values


def skewed(count, *shape, seed=0):
    return (count * np.random.default_rng(seed).random(shape) ** 3).astype(np.int64)


def with_head(*shape):
    return normal(*shape), normal(*shape, seed=1)


def csr(rows, columns, per_row=40):
    """Data, indices, indptr and shape, with skewed columns that are distinct within a row."""
    indices = np.sort(skewed(columns - per_row, rows, per_row), axis=1) + np.arange(per_row)
    return normal(rows * per_row), indices.ravel(), np.arange(rows + 1) * per_row, (rows, columns)


def weights(*shapes):
    """A weight and a bias for each shape."""
    return [
        array
        for seed, shape in enumerate(shapes, 10)
        for array in (
            normal(*shape, seed=seed, scale=float(np.prod(shape[1:])) ** -0.5),
            np.zeros(shape[0], np.float32),
        )
    ]


@row(1.2, passes=1)
def norm_all(n):
    return (normal(n(4096), n(4096, 0)),)


@row(3, passes=3)
def norm_axis(n):
    return normal(n(4096), n(1024, 0)), normal(n(4096), seed=1)


@row(5, passes=5)
def l2_instance(n):
    return with_head(n(4096), n(512, 0))


@row(4, passes=5)
def l2_channel(n):
    return with_head(n(8), n(512, 0), n(38, 0), 38)


@row(4, passes=5)
def l2_spatial(n):
    return l2_channel(n)


@row(8, passes=5)
def lrn(n):
    return with_head(n(16), n(96, 0), 55, 55)


@row(4, passes=1)
def csr_norm_rows(n):
    return csr(n(100_000), 20_000, n(40, 0))


@row(1.2)
def csr_dot(n):
    return *csr(n(8192), 100_000), normal(100_000, n(64, 0))


@row(2, trains=True)
def sparse_linear_step(n):
    return *csr(n(1024), 1_000_000), normal(n(1024), seed=1), normal(1_000_000, 1, scale=0.01)


@row(2, trains=True)
def embedding_step(n):
    ids = [skewed(1_000_000, n(4096), seed=seed) for seed in (0, 1)]
    tables = [normal(1_000_000, n(64, 0), seed=seed, scale=0.1) for seed in (2, 3)]
    return *ids, normal(n(4096), seed=4), *tables


@row(1.1, passes=7)
def adam_dense(n):
    return with_head(n(2048), n(2048, 0))


@row(1)
def small_ops(n):
    return *with_head(n(16)), normal(n(16), seed=2)


@row(1, trains=True)
def mlp_step(n):
    sizes = n(784, 0), n(256, 0), n(128, 0), 10
    shapes = zip(sizes[1:], sizes, strict=False)
    return normal(n(128), sizes[0]), skewed(10, n(128)), *weights(*shapes)


@row(2, passes=2.25)
def max_pool3d(n):
    side = n(32, 0)
    return normal(n(8), 16, side, side, side), normal(n(8), 16, *[side // 2] * 3, seed=1)


@row(1, passes=5)
def log_softmax(n):
    return with_head(n(512), n(10_000, 0))


@row(1, passes=5)
def layer_norm(n):
    return *with_head(n(4096), n(768, 0)), normal(n(768, 0), seed=2), normal(n(768, 0), seed=3)


@row(0.8, trains=True)
def cnn_step(n):
    side, first, second = n(32, 0), n(32, 0), n(64, 0)
    shapes = (first, 3, 3, 3), (second, first, 3, 3), (10, second * (side // 4) ** 2)
    return normal(n(64), 3, side, side), skewed(10, n(64)), *weights(*shapes)


@row(0.8, trains=True)
def lstm_step(n):
    width = n(256, 0)
    return *with_head(35, n(32), width), *weights(*[(4 * width, width)] * 4)


@row(0.8, trains=True)
def transformer_step(n):
    width = 8 * n(32, 0)
    shapes = (3 * width, width), (width, width), (4 * width, width), (width, 4 * width)
    return *with_head(n(16), n(128, 0), width), *weights(*shapes)


def resnet_convolutions():
    """The shapes of ResNet-18's convolutions, in the order in which they run."""
    shapes, before = [(64, 3, 7, 7)], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        shapes += [(width, before, 3, 3), (width, width, 3, 3)]
        shapes += [(width, before, 1, 1)] * (width != before)
        before = width
    return shapes


@row(0.8)
def resnet18(n):
    side = n(224, 0)
    return normal(n(8), 3, side, side), *weights(*resnet_convolutions(), (1000, 512))[::2]


@row(None)
def binary_dense(n):
    return tuple(
        np.copysign(np.float32(1), x) for x in (normal(n(1024), 4096), normal(1024, 4096, seed=1))
    )
