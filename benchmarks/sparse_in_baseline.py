"""What ndgrad's growing tables and exact updates are measured against, in ndgrad itself."""

from benchmarks import sparse_in_ndgrad
from benchmarks.sparse_in_ndgrad import half_new, integers, training
from ndgrad.gluon import nn


def hash_step(head, stored):
    """A fixed table, with as many rows again for the new ids."""
    rows = 2 * int(stored)
    net = nn.Embedding(rows, head.shape[1], sparse_grad=True)
    net.initialize()
    batches = ([integers(ids)] for ids in half_new(len(head), int(stored), rows))
    step = training(net, "adam", {}, head, batches)
    return lambda: step()[:0]


def exact_step(*inputs):
    """The standard update, which touches every row."""
    return sparse_in_ndgrad.exact_step(*inputs, lazy_update=False)
