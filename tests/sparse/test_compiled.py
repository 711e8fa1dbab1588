"""Tables that lag, grow or have a fixed pattern train the same under `hybridize` and `jit`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from ndgrad.operator.updates.backlog import as_it_stands


class Model(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.table, self.hashed = nn.Embedding(900, 2, sparse_grad=True), nn.HashEmbedding(2, 300)
        self.bags, self.pulled = nn.EmbeddingBags([(900, 2)]), nn.ShardedEmbedding(900, 2)
        self.edges = self.params.get("edges", shape=(2, 2), stype="csr")

    def hybrid_forward(self, F, ids, offsets, edges):
        rows = self.table(ids) + self.hashed(ids) + self.bags(ids, offsets) + self.pulled(ids)
        return F.tanh(F.dot(edges, rows, transpose_b=True))


def trained(how):
    net = Model()
    net.initialize(mx.init.Constant(0.1))
    net.edges.set_data(nd.array([[1, 0], [2, 1]]).tostype("csr"))
    options = {"learning_rate": 0.01, "wd": 0.1, "momentum": 0.9, "lazy_update": "exact"}
    trainer = gluon.Trainer(net.collect_params(), "sgd", options)
    net.hybridize(how == "hybridize")

    def step(ids):
        with autograd.record():
            loss = net(ids, nd.arange(len(ids) + 1)).square()
        loss.backward()
        trainer.step(1)

    step = mx.jit(step) if how == "jit" else step
    for ids in np.random.default_rng(0).integers(899, size=(12, 50)):
        step(nd.array(ids))
    unread = as_it_stands(net.table.weight.data())[899].asnumpy()
    return unread, net(nd.arange(900), nd.arange(901)).asnumpy()


@pytest.mark.parametrize("how", ["hybridize", "jit"])
def test_results_are_the_eager_ones_and_unread_rows_still_wait(how):
    unread, got = trained(how)
    assert_allclose(got, trained("eager")[1], atol=1e-5)
    assert (unread == np.float32(0.1)).all()


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_jit_never_takes_the_number_of_entries_for_granted(stype):
    mean = mx.jit(lambda x: x.sum() / x.nnz)
    for value in (1, 3):
        assert mean(nd.array([[value, value], [0, 0]]).tostype(stype)).asscalar() == value
    with pytest.raises(mx.MXNetError, match="depends on data"):
        mean(nd.ones((2, 2)).tostype(stype))


def test_layers_that_no_graph_can_hold_say_so():
    ids = mx.sym.var("ids")
    for layer, inputs in (nn.HashEmbedding(2), [ids]), (nn.EmbeddingBags([(3, 2)]), [ids, ids]):
        with pytest.raises(mx.MXNetError, match="no form as a graph"):
            layer(*inputs)
