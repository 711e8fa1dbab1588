"""The rows of the benchmark: their targets, and their inputs as NumPy arrays.

Each function takes `n`, which scales and perturbs a size, and is the same in every framework.
"""

import importlib
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Row(NamedTuple):
    inputs: object
    target: float | None
    passes: float | None  # for a memory-bound row: how many times it must move its first input
    trains: bool
    peers: tuple[str, ...]  # keys of `PEERS`, each of which has a function of the row's name
    tolerance: float  # by how much of the largest entry the peers' results may differ


ROWS = {}
EAGER = "torch", "mxnet"
COMPILING = *EAGER, "compile", "jax"
SERVING = *EAGER, "compile", "onnxruntime"


def row(target, passes=None, trains=False, peers=EAGER, tolerance=1e-4):
    def add(inputs):
        ROWS[inputs.__name__] = Row(inputs, target, passes, trains, peers, tolerance)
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


@row(1, passes=1, peers=COMPILING)
def norm_all(n):
    return (normal(n(4096), n(4096, 0)),)


@row(1.1, passes=3, peers=COMPILING)
def norm_axis(n):
    return normal(n(4096), n(1024, 0)), normal(n(4096), seed=1)


@row(1.1, passes=5, peers=COMPILING)
def l2_instance(n):
    return with_head(n(4096), n(512, 0))


@row(1.1, passes=5, peers=COMPILING)
def l2_channel(n):
    return with_head(n(8), n(512, 0), n(38, 0), 38)


@row(1.1, passes=5, peers=COMPILING)
def l2_spatial(n):
    return l2_channel(n)


@row(1.1, passes=5, peers=COMPILING)
def lrn(n):
    return with_head(n(16), n(96, 0), 55, 55)


@row(4, passes=1)
def csr_norm_rows(n):
    return csr(n(100_000), 20_000, n(40, 0))


@row(1.1)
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


@row(1, passes=7, peers=COMPILING)
def adam_dense(n):
    return with_head(n(2048), n(2048, 0))


@row(1.1)
def small_ops(n):
    return *with_head(n(16)), normal(n(16), seed=2)


@row(1.1, trains=True, peers=COMPILING)
def mlp_step(n):
    sizes = n(784, 0), n(256, 0), n(128, 0), 10
    shapes = zip(sizes[1:], sizes, strict=False)
    return normal(n(128), sizes[0]), skewed(10, n(128)), *weights(*shapes)


@row(1.1, passes=2.25, peers=COMPILING)
def max_pool3d(n):
    side = n(32, 0)
    return normal(n(8), 16, side, side, side), normal(n(8), 16, *[side // 2] * 3, seed=1)


@row(1.1, passes=5, peers=COMPILING)
def log_softmax(n):
    return with_head(n(512), n(10_000, 0))


@row(1.1, passes=5, peers=COMPILING)
def layer_norm(n):
    return *with_head(n(4096), n(768, 0)), normal(n(768, 0), seed=2), normal(n(768, 0), seed=3)


@row(1.1, trains=True, peers=COMPILING)
def cnn_step(n):
    side, first, second = n(32, 0), n(32, 0), n(64, 0)
    shapes = (first, 3, 3, 3), (second, first, 3, 3), (10, second * (side // 4) ** 2)
    return normal(n(64), 3, side, side), skewed(10, n(64)), *weights(*shapes)


@row(1.1, trains=True)
def lstm_step(n):
    width = n(256, 0)
    return *with_head(35, n(32), width), *weights(*[(4 * width, width)] * 4)


@row(1.1, trains=True)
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


@row(1.1)
def resnet18(n):
    side = n(224, 0)
    return normal(n(8), 3, side, side), *weights(*resnet_convolutions(), (1000, 512))[::2]


@row(None)
def binary_dense(n):
    return tuple(
        np.copysign(np.float32(1), x) for x in (normal(n(1024), 4096), normal(1024, 4096, seed=1))
    )


# Compiled rows: hybridized, or a whole step under `jit`.


@row(1.5, passes=7, peers=COMPILING)
def fused_gate(n):
    shape = n(4096), n(1024, 0)
    return *with_head(*shape), normal(shape[1], seed=2), normal(*shape, seed=3)


@row(1.5, passes=5, peers=COMPILING)
def fused_rms(n):
    return layer_norm(n)[:3]


@row(1.5, passes=5, peers=COMPILING)
def fused_l2_relu(n):
    return l2_instance(n)


@row(0.5, peers=COMPILING)
def fused_small(n):
    return small_ops(n)


@row(1.5, trains=True, peers=COMPILING)
def gluon_mlp(n):
    sizes = n(64, 0), *[n(128, 0)] * 3, 10
    shapes = zip(sizes[1:], sizes, strict=False)
    return normal(n(32), sizes[0]), skewed(10, n(32)), *weights(*shapes)


@row(2, trains=True, peers=COMPILING)
def gluon_cell(n):
    width, batch = n(64, 0), n(16)
    return (
        normal(20, batch, width),
        normal(batch, width, seed=1),
        *weights(*[(4 * width, width)] * 2),
    )


MOBILENET = (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024)  # the widths of its separable layers


def mobilenet_strides():
    """That of each convolution: the first, and then a depthwise and a pointwise one in turn."""
    pairs = zip((64, *MOBILENET), MOBILENET, strict=False)
    return [2, *(stride for before, width in pairs for stride in (width // before, 1))]


@row(0.9, peers=SERVING)
def mobilenet_b1(n):
    shapes, side = [(32, 3, 3, 3)], n(224, 0)
    for width in MOBILENET:
        shapes += [(shapes[-1][0], 1, 3, 3), (width, shapes[-1][0], 1, 1)]
    kernels = weights(*shapes, (1000, 1024))[::2]
    return normal(n(1), 3, side, side), *(kernel * 2**0.5 for kernel in kernels)


@row(0.9, peers=SERVING)
def resnet18_b1(n):
    side = n(224, 0)
    return normal(n(1), 3, side, side), *resnet18(n)[1:]


for _topic in sorted(Path(__file__).parent.glob("*_rows.py")):
    importlib.import_module(f"benchmarks.{_topic.stem}")
