"""The layers, cells and training loop of `gluon.contrib`, and word vectors."""

import os
import tempfile
import warnings

from common import digest, ids, noise, same_weights
from mxnet import autograd, gluon
from mxnet.contrib import text
from mxnet.gluon.contrib import data, estimator, nn, rnn
from mxnet.gluon.contrib.rnn.rnn_cell import dynamic_unroll


def prepared(block, run):
    block.initialize()
    run()
    same_weights(block)
    with autograd.train_mode():
        outputs = run()
    shapes = {name: list(each.shape) for name, each in block.collect_params().items()}
    paths = sorted(block._collect_params_with_prefix())
    return {"prefix": block.prefix, "shapes": shapes, "paths": paths, "outputs": digest(outputs)}


def layer(block, *shape):
    return prepared(block, lambda: block(noise(*shape)))


def cell(block, *shape):
    return prepared(block, lambda: block.unroll(3, noise(2, 3, *shape)))


def looped(block):
    states, lengths = [noise(2, 3), noise(2, 3, seed=1)], ids(3, 2) + 1
    options = {"layout": "NTC", "valid_length": lengths}
    return prepared(block, lambda: dynamic_unroll(block, noise(2, 3, 4), states, **options))


def trained(folder):
    net = gluon.nn.Dense(3, in_units=4)
    net.initialize()
    same_weights(net)
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(noise(12, 4), ids(3, 12)), 4)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.05})
    loop = estimator.Estimator(net, gluon.loss.SoftmaxCrossEntropyLoss(), trainer=trainer)
    loop.logger.disabled, stages = True, []
    for epochs in (2, 4):
        saver = estimator.CheckpointHandler(
            folder, "model", loop.val_metrics[1], 0, True, "min", 1, None, 1, epochs > 2
        )
        loop.fit(loader, loader, epochs, [saver])
        values = [[m.name, float(m.get()[1])] for m in loop.train_metrics + loop.val_metrics]
        files = sorted(name for name in os.listdir(folder) if not name.endswith("json"))
        stages.append([values, files])
    stopper = estimator.EarlyStoppingHandler(loop.val_metrics[1], 0.03, 2, "min")
    loop.fit(loader, loader, 50, [stopper])
    loop.fit(loader, batches=4)
    return [stages, stopper.stopped_epoch, digest(net.weight.data())]


def words(folder):
    path = os.path.join(folder, "vectors.txt")
    with open(path, "w") as file:
        file.write("4 2\nto 1 2\nbe 3 4\nto 9 9\n<unk> 5 6\nor 7 8\n")
    counts = text.utils.count_tokens_from_str("To be or\nnot to be to", to_lower=True)
    vocabulary = text.vocab.Vocabulary(counts, 3, reserved_tokens=["<pad>"])
    whole = text.embedding.CustomEmbedding(path)
    part = text.embedding.CustomEmbedding(path, vocabulary=vocabulary)
    part.update_token_vectors(["not"], noise(1, 2))
    both = text.embedding.CompositeEmbedding(vocabulary, [whole, part])
    return [
        [[each.idx_to_token, each.idx_to_vec.asnumpy().tolist()] for each in (whole, part, both)],
        digest([whole.get_vecs_by_tokens("be"), whole.get_vecs_by_tokens(["BE", "?"], True)]),
        {kind: len(names) for kind, names in text.embedding.get_pretrained_file_names().items()},
    ]


def results():
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        found = {"estimator": trained(first), "words": words(second)}
    found["sampler"] = [list(data.IntervalSampler(8, 3, more)) for more in (True, False)]
    found["layers"] = [
        layer(nn.PixelShuffle1D(2), 2, 6, 3),
        layer(nn.PixelShuffle2D((2, 3)), 2, 12, 3, 2),
        layer(nn.PixelShuffle3D((2, 1, 3)), 2, 12, 2, 3, 2),
    ]
    found["cells"] = [
        looped(gluon.rnn.LSTMCell(3)),
        cell(rnn.LSTMPCell(5, 3), 4),
        cell(rnn.VariationalDropoutCell(gluon.rnn.GRUCell(3)), 4),
        cell(rnn.Conv1DRNNCell((2, 7), 3, 3, 3, i2h_dilate=2, activation="relu"), 2, 7),
        cell(rnn.Conv2DLSTMCell((2, 5, 6), 3, (2, 3), 3, i2h_pad=1, h2h_dilate=2), 2, 5, 6),
        cell(rnn.Conv3DGRUCell((2, 3, 4, 3), 2, 2, (1, 3, 3)), 2, 3, 4, 3),
    ]
    return found
