"""What the ranks run: `job.py SCENARIO [ARGUMENT ...]`."""

import os
import signal
import sys
import tracemalloc
from unittest import mock

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from ndgrad.kvstore import checkpoint

store = mx.kv.create("dist_sync")
rank, size = store.rank, store.num_workers
ROWS, BATCH = 41, 12


class Model(gluon.Block):
    """Dense layers, a replicated table with row-sparse gradients, and two sharded tables."""

    def __init__(self):
        super().__init__(prefix="")
        self.replicated = nn.Embedding(ROWS, 3, sparse_grad=True)
        self.sharded = nn.ShardedEmbedding(ROWS, 3)
        self.sharded_by_trainer = gluon.contrib.nn.SparseEmbedding(ROWS, 3)
        self.hidden, self.out = nn.Dense(4, "tanh", in_units=3), nn.Dense(1, in_units=4)

    def forward(self, ids):
        rows = self.replicated(ids) * self.sharded(ids) + self.sharded_by_trainer(ids)
        return self.out(self.hidden(rows))


def start():
    net = Model()
    net.initialize()
    for seed, param in enumerate(net.collect_params().values()):
        # Only rank 0 gets the right values, except for the table that is sharded already.
        wrong = 0 if param is net.sharded.weight else rank
        param.set_data(np.random.default_rng(seed).normal(size=param.shape) + wrong)
    options = {"learning_rate": 0.05, "wd": 0.01}
    return net, gluon.Trainer(net.collect_params(), "adam", options, kvstore="dist_sync")


def train(net, trainer, steps):
    norms = []
    for step in steps:
        ids = np.random.default_rng(step).integers(ROWS, size=BATCH)
        # In some steps one rank has the whole batch, and the others have no rows.
        mine = ids[rank::size] if step % 3 else ids[: BATCH * (rank == size - 1)]
        with autograd.record():
            loss = (net(nd.array(mine)) - 1).square().sum()
        loss.backward()
        trainer.allreduce_grads()
        norms.append(trainer.clip_global_norm(20.0))
        trainer.update(BATCH)
    return norms


def values(net):
    everything = nd.arange(ROWS)
    return {
        name: (p.row_sparse_data(everything) if p._stype != "default" else p.data()).asnumpy()
        for name, p in net.collect_params().items()
    }


def through_the_store():
    store.init(
        ["dense", "table"], [nd.ones(3) + rank, (nd.ones((ROWS, 2)) + rank).tostype("row_sparse")]
    )
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, momentum=0.9))
    dense, rows = nd.zeros(3), nd.sparse.zeros("row_sparse", (ROWS, 2))
    for _ in range(2):
        mine = np.arange(6)[rank::size]
        store.pushpull("dense", nd.ones(3) * mine.sum(), out=dense)
        store.push(
            "table",
            nd.sparse.row_sparse_array((np.ones((len(mine), 2), "float32"), mine // 2), (ROWS, 2)),
        )
    store.row_sparse_pull("table", rows, row_ids=nd.array([40, 0, 2, 1, 2]))
    halves = [
        nd.ones(5, dtype="float16") * len(mine),
        nd.ones(2 << 20) * len(mine),
        nd.ones(3) * len(mine),
    ]
    store.allreduce(halves)
    return {
        "dense": dense.asnumpy(),
        "table": rows.asnumpy(),
        "sums": [float(x.min()) for x in halves],
    }


def trains(result, folder):
    net, trainer = start()
    norms = train(net, trainer, range(4))
    trainer.save_checkpoint(folder)
    norms += train(net, trainer, range(4, 8))
    np.savez(f"{result}-{rank}", norms=norms, **values(net), **through_the_store())


def resumes(result, folder):
    net, trainer = start()
    trainer.load_checkpoint(folder)
    train(net, trainer, range(4, 8))
    np.savez(f"{result}-{rank}", **values(net))


def dies_while_saving(folder):
    net, trainer = start()
    train(net, trainer, range(4))
    trainer.save_checkpoint(folder)
    train(net, trainer, range(4, 6))
    save = nd.save

    def save_then_die(*args):
        save(*args)
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    with mock.patch.object(nd, "save", save_then_die):
        trainer.save_checkpoint(folder)


def keeps_to_its_share(folder):
    rows, width = 600_000, 16
    mx.random.seed(0)
    nd.random.uniform()  # its imports are not the table's memory
    tracemalloc.start()
    table, deferred = nn.ShardedEmbedding(rows, width), nn.Dense(2)
    table.initialize(mx.init.Xavier())
    corner = table(nd.arange(size)).asnumpy()
    assert tracemalloc.get_traced_memory()[0] < 1.1 * rows * width * 4 / size
    tracemalloc.stop()
    assert len(np.unique(corner)) == corner.size, "ranks that seed alike made the same rows"
    assert np.abs(corner).max() <= (6 / (rows + width)) ** 0.5, "the fan is not the whole table's"

    mx.random.seed(rank)
    deferred.initialize()
    params = [table.weight, *deferred.collect_params().values()]
    trainer = gluon.Trainer(params, "sgd", kvstore=store)
    before = store.bytes_sent
    with autograd.record():
        loss = deferred(table(nd.arange(100) * 7)).sum()
    loss.backward()
    trainer.step(100 * size)
    assert store.bytes_sent - before < 100 * size * (width * 4 + 8) * 2
    total = deferred.weight.data().copy()
    store.allreduce([total])
    np.testing.assert_allclose(total.asnumpy(), size * deferred.weight.data().asnumpy(), 1e-5)
    assert mx.get_num_threads() <= max(1, len(os.sched_getaffinity(0)) // size)
    with mock.patch.object(checkpoint, "_CHUNK_ENTRIES", 1_000_003):
        trainer.save_checkpoint(folder)
    saved = table(nd.arange(0, rows, 997)).asnumpy()
    table.weight.table().shard[:] = 0
    trainer.load_checkpoint(folder)
    np.testing.assert_array_equal(table(nd.arange(0, rows, 997)).asnumpy(), saved)


def sums_in_pieces():
    from ndgrad.kvstore import mpi

    flags = nd.array([rank == 0, rank == 1, 0], dtype="bool")
    values, first = nd.arange(1000) * (rank + 1), nd.arange(1000) + rank
    with mock.patch.object(mpi, "_MOST_BYTES", 256):
        store.allreduce([flags, values])
        store.init("first", first)
    store.pull("first", first)
    assert flags.asnumpy().tolist() == [True, True, False]
    np.testing.assert_array_equal(values, np.arange(1000) * 3)
    np.testing.assert_array_equal(first, np.arange(1000))


def raises():
    net, trainer = start()
    if rank == 1:
        raise ZeroDivisionError("only this rank")
    train(net, trainer, range(2))


def leaves():
    net, trainer = start()
    if rank == 1:
        sys.exit(0)
    train(net, trainer, range(2))


def disagrees():
    for key, shape in ((f"key{rank}", 2), ("same", 2 + rank)):
        try:
            store.init(key, nd.ones(shape))
        except mx.MXNetError as error:
            print(error)


def sparse_model(sharded):
    net = nn.Sequential(prefix="")
    net.add(nn.EmbeddingBags([(ROWS, 2), (5, 3)], sharded=sharded), nn.HashEmbedding(5, 20, 2))
    net.edges = net.params.get("edges", shape=(5, 5), stype="csr")
    net.initialize(mx.init.Constant(0.1))
    net.edges.set_data(nd.eye(5, 5, 1).tostype("csr") * (1 + rank * sharded))
    options = {"learning_rate": 0.05, "wd": 0.1, "lazy_update": "exact" if sharded else False}
    kvstore = "dist_sync" if sharded else None
    return net, gluon.Trainer(net.collect_params(), "adamw", options, kvstore=kvstore)


def sparse_outputs(net, keys):
    ids, offsets = nd.array(np.append(keys, keys % 5)), nd.arange(2 * len(keys) + 1)
    rows = net[0](ids, offsets) + net[1](nd.array(keys * 10**15, dtype="int64"))
    return nd.dot(net.edges.data(), rows, transpose_b=True)


def trains_bags_keys_and_edges(folder):
    ends = []
    for sharded in True, False:
        net, trainer = sparse_model(sharded)
        for step in range(12):
            keys = np.random.default_rng(step).integers(ROWS, size=BATCH)
            with autograd.record():
                mine = np.array_split(keys, size)[rank] if sharded else keys
                loss = (sparse_outputs(net, mine) - 1).square().sum()
            loss.backward()
            trainer.step(BATCH)
            if sharded and step == 5:
                trainer.save_checkpoint(folder)
                net, trainer = sparse_model(sharded)
                trainer.load_checkpoint(folder)
        ends.append(sparse_outputs(net, np.arange(ROWS)).asnumpy())
    np.testing.assert_allclose(*ends, rtol=1e-4)
    assert len(sparse_model(True)[0][0].weights[0].table().shard) < ROWS


globals()[sys.argv[1]](*sys.argv[2:])
