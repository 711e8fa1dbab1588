"""Trains a click model with a growing table and exact lazy updates, on any number of ranks.

python clicks_job.py FOLDER train|resume
"""

import sys
import warnings
from pathlib import Path

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn

STEPS, SAVED_AT, BATCH, PADDED, WIDTH = 20, 10, 8, 24, 3
CAPACITY, MIN_COUNT, FIRST_VALUE, PADDING = 30, 2, 0.25, -1
MOMENTUM, DECAY, MAX_NORM = 0.9, 0.1, 1.5
HEAD = np.array([[0.5, -1.0, 2.0]])


def rate(count):
    return 0.5 / (1 + count / 10)


def impressions(step):
    """A bag of keys and a label for each. The two halves of a batch have no key in common."""
    rng = np.random.default_rng(step)
    bags = [
        rng.integers(step, 6 + 2 * step, rng.integers(4)) * 2**40 + (2 * example >= BATCH)
        for example in range(BATCH)
    ]
    return bags, rng.integers(2, size=BATCH)


def share(step, store):
    """This rank's padded keys, their examples, and the labels. At times one rank has them all."""
    bags, labels = impressions(step)
    mine = np.array_split(np.arange(BATCH), store.num_workers)[store.rank]
    if step % 4 == 0:
        mine = np.arange(BATCH * (store.rank == step // 4 % store.num_workers))
    pairs = [(key, place) for place, example in enumerate(mine) for key in bags[example]]
    pairs += [(PADDING, len(mine))] * (PADDED - len(pairs)) * bool(len(mine))
    keys, examples = np.array(pairs, np.int64).reshape(-1, 2).T
    return nd.array(keys, dtype="int64"), nd.array(examples), nd.array(labels[mine])


class Clicks(gluon.Block):
    def __init__(self):
        super().__init__()
        first = mx.init.Constant(FIRST_VALUE)
        self.table = nn.HashEmbedding(WIDTH, CAPACITY, MIN_COUNT, weight_initializer=first)
        self.head = nn.Dense(1, use_bias=False, in_units=WIDTH)

    def forward(self, keys, examples, count):
        return self.head(nd.segment_reduce(self.table(keys), examples, count + 1)[:count])


def train(store, folder, action, mode):
    net = Clicks()
    net.initialize()
    net.head.weight.set_data(nd.array(HEAD))
    net.hybridize(mode == "hybridize")
    options = {"momentum": MOMENTUM, "wd": DECAY, "lr_scheduler": rate}
    options["lazy_update"] = False if mode == "standard" else "exact"
    trainer = gluon.Trainer(net.collect_params(), "sgd", options, kvstore=store)
    criterion = gluon.loss.SigmoidBCELoss()

    def learn(keys, examples, labels):
        with autograd.record():
            loss = criterion(net(keys, examples, len(labels)), labels)
        loss.backward()
        trainer.allreduce_grads()
        trainer.clip_global_norm(MAX_NORM)
        trainer.update(BATCH)

    learn = mx.jit(learn) if mode == "jit" else learn
    if action == "resume":
        trainer.load_checkpoint(folder / mode)
    for step in range(SAVED_AT if action == "resume" else 0, STEPS):
        if (step, action) == (SAVED_AT, "train"):
            trainer.save_checkpoint(folder / mode)
        learn(*share(step, store))
        if store.rank == 0 and step % 3 == 0:  # evaluation, with keys that are yet to come
            net.table(nd.array(np.concatenate(impressions(step + 5)[0]), dtype="int64"))
    net.save_parameters(folder / f"{mode}-{store.rank}.params")


def train_other_kinds_of_table(store):
    """Their steps also name their parameters to the other ranks."""
    block = gluon.Block()
    with block.name_scope():
        table = nn.ShardedEmbedding(4, 1, weight_initializer="ones")
        pattern = mx.init.Constant(nd.eye(2).tostype("csr"))
        links = block.params.get("links", shape=(2, 2), stype="csr", init=pattern)
    table.initialize()
    links.initialize()
    trainer = gluon.Trainer([table.weight, links], "sgd", {"learning_rate": 0.5}, kvstore=store)
    with autograd.record():
        loss = nd.dot(links.data(), table(nd.array([0, 3])))
    loss.backward()
    trainer.step(store.num_workers)
    assert table(nd.arange(4)).asnumpy().ravel().tolist() == [0.5, 1, 1, 0.5]
    assert links.data().asnumpy().tolist() == [[0.5, 0], [0, 0.5]]


MODES = "standard", "eager", "hybridize", "jit"

if __name__ == "__main__":
    warnings.simplefilter("error", mx.StorageFallbackWarning)
    store = mx.kv.create("dist_sync")
    if store.rank == 0:  # as for a copy to evaluate; automatic names now differ among the ranks
        Clicks(), gluon.Block()
    for mode in MODES:
        train(store, Path(sys.argv[1]), sys.argv[2], mode)
    train_other_kinds_of_table(store)
