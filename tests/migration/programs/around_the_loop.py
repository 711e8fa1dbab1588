"""Metrics, iterators, loaders, image transforms and the key-value store."""

import mxnet as mx
import numpy as np
from common import digest, ids, noise
from mxnet import gluon, metric, nd
from mxnet.gluon.data.vision import transforms


def measured(made, batch):
    for seed in range(3):
        made.update(*batch(seed))
    return [[name, float(value)] for name, value in made.get_name_value()]


def classes(count):
    return lambda seed: ([ids(count, 20, seed=seed)], [nd.softmax(noise(20, count, seed=seed))])


def numbers(seed):
    return noise(9, seed=seed), noise(9, seed=seed) + noise(9, seed=seed + 5) + seed


def batches(iterator):
    passes = []
    for _ in range(3):
        passes.append(
            [[b.data[0].asnumpy().tolist(), b.label[0].asnumpy().tolist(), b.pad] for b in iterator]
        )
        iterator.reset()
    return passes


def loaded(**options):
    np.random.seed(0)
    samples = gluon.data.ArrayDataset(nd.arange(14).reshape(7, 2), np.arange(7))
    loader = gluon.data.DataLoader(samples, batch_size=3, **options)
    return [[[x.asnumpy().tolist(), np.dtype(y.dtype).name] for x, y in loader] for _ in range(2)]


def stored():
    store, out = mx.kv.create("local"), nd.zeros((4, 2))
    rows = nd.sparse.zeros("row_sparse", (4, 2))
    store.init(["w", "table"], [noise(4, 2), noise(4, 2, seed=1).tostype("row_sparse")])
    store.push("w", [nd.ones((4, 2), mx.cpu(i)) for i in range(3)])
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.1, momentum=0.5))
    for seed in range(2):
        store.pushpull("w", noise(4, 2, seed=seed), out=out)
        store.push("table", nd.sparse.row_sparse_array((noise(1, 2), [seed]), shape=(4, 2)))
    store.row_sparse_pull("table", out=rows, row_ids=nd.array([3, 0, 3]))
    return digest([out, rows, rows.indices])


def results():
    image = ids(256, 9, 12, 3).astype("uint8")
    smooth = image.astype("float32")
    many = [
        "acc",
        "ce",
        "nll_loss",
        "pcc",
        metric.TopKAccuracy(2),
        metric.Perplexity(ignore_label=1),
        ["acc", "loss"],
    ]
    averaged = [kind(average=a) for kind in (metric.F1, metric.MCC) for a in ("macro", "micro")]
    errors = [
        "mae",
        "mse",
        "rmse",
        "pearsonr",
        metric.PearsonCorrelation(average="micro"),
        lambda a, b: (a - b).max(),
    ]
    return {
        "classes": [measured(metric.create(each), classes(4)) for each in many],
        "binary": [measured(each, classes(2)) for each in averaged],
        "numbers": [measured(metric.create(each), numbers) for each in errors],
        "iterators": [
            batches(mx.io.NDArrayIter(np.arange(7), np.arange(7) * 2, 3, last_batch_handle=handle))
            for handle in ("pad", "discard", "roll_over")
        ],
        "loaders": [
            loaded(),
            loaded(shuffle=True),
            loaded(last_batch="discard"),
            loaded(last_batch="rollover"),
        ],
        "transforms": digest(
            [
                transforms.Compose(
                    [transforms.ToTensor(), transforms.Normalize((0.1, 0.2, 0.3), 0.5)]
                )(image),
                transforms.CenterCrop((4, 6))(image),
                transforms.CenterCrop(20)(smooth),
                transforms.CropResize(1, 2, 5, 4, size=7, interpolation=1)(smooth),
                transforms.Resize(6, keep_ratio=True)(smooth),
                *(transforms.Resize((7, 5), interpolation=code)(smooth) for code in range(4)),
            ]
        ),
        "store": stored(),
    }
