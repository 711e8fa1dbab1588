"""The model behind the released fixtures, written against the first release's names alone.

`python programs.py FOLDER`, run under a release, writes that release's files.
"""

import sys
from pathlib import Path

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, nd


def arrays():
    values = np.arange(12).reshape(4, 3) * np.array([[1], [0], [2], [0]])
    dtypes = "float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool"
    dense = {dtype: nd.array(values, dtype=dtype) for dtype in dtypes}
    return dense | {stype: nd.array(values).tostype(stype) for stype in ("csr", "row_sparse")}


def start(first=7):
    """A model whose layers are numbered from `first`, two of them alike, and its trainer."""
    net = gluon.nn.Sequential(prefix="")
    net.add(gluon.contrib.nn.SparseEmbedding(9, 3, prefix="table_"))
    net.add(*[gluon.nn.Dense(3, "tanh", in_units=3, prefix=f"dense{first + i}_") for i in (0, 1)])
    net.add(gluon.nn.BatchNorm(in_channels=3, prefix="norm_"))
    net.initialize()
    for number, param in enumerate(net.collect_params().values()):
        values = 1 + np.sin(number + np.arange(np.prod(param.shape))) / 2
        param.set_data(nd.array(values.reshape(param.shape) / len(param.shape) ** 3))
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.5)
    options = {"learning_rate": 0.02, "lr_scheduler": schedule}
    return net, gluon.Trainer(net.collect_params(), "adam", options)


def train(net, trainer, steps):
    """The outputs after these steps."""
    for step in steps:
        with autograd.record():
            loss = (net(nd.array([step, 8, 2 + step, 0])) - nd.eye(4, 3)).square().sum()
        loss.backward()
        trainer.step(4)
    return net(nd.arange(9))


def rows():
    return mx.io.NDArrayIter(nd.arange(7), None, 3, shuffle=True, last_batch_handle="roll_over")


def next_pass(batches):
    batches.reset()
    return nd.concat(*(batch.data[0] for batch in batches), dim=0)


def write(folder):
    nd.save(folder / "arrays.params", arrays())
    net, trainer = start()
    train(net, trainer, range(3))
    net.save_parameters(folder / "net.params")
    trainer.save_states(folder / "trainer.states")
    next_pass(batches := rows())
    trainer.save_checkpoint(folder / "checkpoint")
    nd.save(folder / "random.params", [next_pass(batches), nd.random.uniform(shape=3)])
    nd.save(folder / "outputs.params", train(net, trainer, range(3, 6)))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
