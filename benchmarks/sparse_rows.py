"""The inputs of the sparse rows. See `rows`."""

import numpy as np

from benchmarks.rows import normal, row, skewed

TABLES, HEADS = 26, 8


def bags(n, dtype):
    """Ids and offsets table by table, the head gradient, and each table's first values."""
    rows, batch, width = 200_000, n(2048), n(32, 0)
    offsets = np.append(0, (1 + np.random.default_rng(0).poisson(4, TABLES * batch)).cumsum())
    head = normal(batch, TABLES * width, seed=2)
    return (
        skewed(rows, offsets[-1], seed=1),
        offsets,
        head,
        normal(rows, width, scale=0.1).astype(dtype),
    )


@row(1.5, trains=True, peers=("fbgemm",))
def bags_step(n):
    return bags(n, np.float32)


@row(1, trains=True, peers=("fbgemm",), tolerance=2e-3)  # a unit in the last place of float16
def bags_float16(n):
    return bags(n, np.float16)


@row(4, peers=("torch",))
def gat_step(n):
    """Features, the head gradient, each edge's two nodes in CSR order, and the layer's weights."""
    nodes, width = n(50_000), n(32, 0)
    ends = np.random.default_rng(0).integers(nodes * nodes, size=10 * nodes)
    targets, sources = np.divmod(np.unique(ends), nodes)
    size = HEADS * width
    layer = normal(size, size, seed=2, scale=size**-0.5), normal(2, HEADS, width, seed=3, scale=0.2)
    return normal(nodes, size), normal(nodes, HEADS, width, seed=1), targets, sources, *layer


@row(0.5, trains=True, peers=("baseline",))
def hash_step(n):
    """The head gradient, and how many keys the table starts with."""
    return normal(n(4096), n(64, 0)), np.array(1_000_000)


@row(10, trains=True, peers=("baseline",))
def exact_step(n):
    """The head gradient, the ids of many steps, and the table."""
    ids = skewed(2_000_000, 256, n(4096))
    return normal(n(4096), n(64, 0)), ids, normal(2_000_000, n(64, 0), seed=1, scale=0.1)


@row(1, peers=("torch",))
def topk_100(n):
    return (normal(n(128), n(100_000, 0)),)
