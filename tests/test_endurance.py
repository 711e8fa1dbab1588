"""Training runs: long, concurrent and repeated. `NDGRAD_TEST_STEPS` lengthens the long one."""

import gc
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn
from tests.support.devices import on_threads


class Model(gluon.Block):
    def __init__(self, width):
        super().__init__()
        self.table, self.rest = nn.Embedding(500, width, sparse_grad=True), nn.Sequential()
        self.rest.add(nn.Lambda(lambda x: x.reshape(0, 4, -1, width)), nn.Conv2D(8, 3, padding=1))
        self.rest.add(nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(width))
        self.rest.add(nn.LayerNorm(), nn.Lambda("L2Normalization"), nn.Dense(5))

    def forward(self, ids):
        return self.rest(self.table(ids))


def trainee(width, batch, seed=0):
    """A model with seeded weights, and a function that takes one step."""
    rng, net = np.random.default_rng(seed), Model(width)
    net.initialize()
    net(nd.zeros((1, 16)))
    for name, param in net.collect_params().items():
        if name.endswith("weight"):
            param.set_data(rng.normal(size=param.shape) * 0.1)
    trainer, criterion = gluon.Trainer(net.collect_params(), "adam"), gluon.loss.SoftmaxCELoss()

    def step():
        ids = nd.array(rng.integers(500, size=(batch, 16)))
        with autograd.record():
            loss = criterion(net(ids), ids[:, 0] % 5)
        loss.backward()
        trainer.clip_global_norm(1.0)
        trainer.step(batch)

    return net, step


def bits_after_training(seed=0):
    net, step = trainee(64, 512, seed)
    for _ in range(2):
        step()
    return [param.data().asnumpy().tobytes() for param in net.collect_params().values()]


def test_memory_stays_flat_without_the_cycle_collector():
    _, step = trainee(4, 2)
    for _ in range(50):
        step()
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(200):  # fills Python's own free lists
            step()
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(int(os.environ.get("NDGRAD_TEST_STEPS", "400"))):
            step()
        grown = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
        gc.enable()
    assert grown < 400_000


def test_a_seeded_run_repeats_bit_for_bit_on_any_number_of_threads():
    runs = []
    for count in (1, 2, 5):
        with on_threads(count):
            runs.append(bits_after_training())
    assert runs[0] == runs[1] == runs[2]


def test_four_threads_train_at_once_as_each_would_alone():
    alone = [bits_after_training(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(bits_after_training, range(4))) == alone
    assert alone[0] != alone[1]
