"""The sparse rows in ndgrad. The conventions are those of `in_mxnet`."""

import itertools
import warnings

import numpy as np

import ndgrad as mx
from benchmarks.sparse_rows import TABLES
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn


def integers(values):
    return nd.array(values, dtype="int64")


def training(net, optimizer, options, head, batches):
    trainer, head = gluon.Trainer(net.collect_params(), optimizer, options), nd.array(head)

    def step():
        with autograd.record():
            y = net(*next(batches))
        y.backward(head)
        trainer.step(1)
        return [y]

    return step


def bags_step(ids, offsets, head, table):
    net = nn.EmbeddingBags([table.shape] * TABLES, dtype=table.dtype, out_dtype="float32")
    net.initialize(mx.init.Constant(table))
    batches = itertools.repeat((integers(ids), integers(offsets)))
    return training(net, "groupadagrad", {"learning_rate": 0.01, "eps": 1e-12}, head, batches)


def bags_float16(*inputs):
    warnings.filterwarnings("ignore", ".*float16 rounds")
    return bags_step(*inputs)


def gat_step(x, head, targets, sources, weight, attention):
    edges = nd.sparse.csr_matrix((np.ones(len(targets), "f"), (targets, sources)), (len(x), len(x)))
    x, head, weight, attention = map(nd.array, (x, head, weight, attention))
    targets, sources = integers(targets), integers(sources)
    x.attach_grad()

    def step():
        with autograd.record():
            h = nd.dot(x, weight).reshape(head.shape)
            # A score is linear in the features, so its weights can be folded into the layer's.
            folded = (weight.reshape(-1, 1, *head.shape[1:]) * attention).sum(axis=3)
            own, other = nd.dot(x, folded).split(2, axis=1, squeeze_axis=True)
            sums = nd.take(own, targets) + nd.take(other, sources)
            weights = nd.sparse.softmax(edges, nd.LeakyReLU(sums, slope=0.2))
            y = nd.sparse.dot(edges, h, values=weights)
        y.backward(head)
        return y, x.grad

    return step


def half_new(size, stored, limit=2**62):
    """Batches of ids, of which half are among the first `stored`, and half have not come before."""
    rng = np.random.default_rng(0)
    for first in itertools.count(stored, size // 2):
        new = np.arange(first, first + size // 2) % limit
        yield np.concatenate([rng.integers(stored, size=size - len(new)), new])


def hash_step(head, stored):
    def keys(ids):
        return integers(ids * 0x1E3779B97F4A7C15)  # which scatters them over all of int64

    net = nn.HashEmbedding(head.shape[1])
    net.initialize()
    with autograd.train_mode():
        net(keys(np.arange(stored)))
    step = training(
        net, "adam", {}, head, ([keys(ids)] for ids in half_new(len(head), int(stored)))
    )
    return lambda: step()[:0]  # the rows are random, so there is nothing to compare


def exact_step(head, ids, table, lazy_update="exact"):
    net = nn.Embedding(*table.shape, sparse_grad=True)
    net.initialize(mx.init.Constant(table))
    batches = itertools.cycle([[integers(each)] for each in ids])
    return training(net, "adamw", {"wd": 0.1, "lazy_update": lazy_update}, head, batches)


def topk_100(x):
    x = nd.array(x)
    return lambda: nd.topk(x, k=100, ret_typ="both")
