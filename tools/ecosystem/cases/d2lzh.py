"""The helpers of the first *Dive into Deep Learning*, on made-up data in its datasets' formats."""

import gzip
import struct

import cv2
import d2lzh as d2l
import mxnet as mx
import numpy as np
from mxnet import gluon, nd
from mxnet.gluon import nn


def normal(*shape):
    return nd.array(np.random.randn(*shape))


def fashion(trial, **options):
    for part in "train", "t10k":
        for name, shape, limit in ("images-idx3", (8, 28, 28), 256), ("labels-idx1", (8,), 10):
            header = struct.pack(f">{1 + len(shape)}I", 0x800 + len(shape), *shape)
            values = np.random.randint(0, limit, shape).astype(np.uint8).tobytes()
            (trial.own / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(header + values))
    # MXNet would fetch the real files over these, whose checksums differ.
    gluon.utils.check_sha1 = lambda *_: True
    return d2l.load_data_fashion_mnist(8, root=str(trial.own), **options)


def started(trial, net, *example):
    net.initialize(mx.init.Xavier())
    net(*example)
    trial.share_weights(net)
    return gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01})


def softmax_regression(trial):
    weight, (train, test) = normal(784, 10) / 100, fashion(trial)
    weight.attach_grad()
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    d2l.train_ch3(lambda x: nd.dot(x.flatten(), weight), train, test, loss, 2, 8, [weight], 0.1)
    trial.note("weight", weight)


def convolutions(trial):
    net, (train, test) = nn.Sequential(), fashion(trial, resize=14)
    net.add(d2l.Residual(4, True), d2l.Residual(8, True, 2), nn.GlobalAvgPool2D(), nn.Dense(10))
    trainer = started(trial, net, images := normal(2, 1, 14, 14))
    d2l.train_ch5(net, train, test, 8, trainer, d2l.try_gpu(), 1)
    d2l.train(
        train, test, net, gluon.loss.SoftmaxCrossEntropyLoss(), trainer, d2l.try_all_gpus(), 1
    )
    trial.note("results", [net(images), d2l.corr2d(normal(4, 5), normal(2, 2))])


def language_model(trial):
    letters, text = list("abcdef"), np.random.randint(0, 6, 200).tolist()
    numbers = {letter: number for number, letter in enumerate(letters)}
    model = d2l.RNNModel(gluon.rnn.LSTM(8), 6)
    started(trial, model, nd.zeros((2, 1)), model.begin_state(batch_size=2))
    model.initialize = lambda **_: None  # the helper would draw other weights on each side
    schedule = 2, 5, 1.0, 0.1, 4, 1, 5, ["ab"]
    d2l.train_and_predict_rnn_gluon(model, 8, 6, mx.cpu(), text, letters, numbers, *schedule)
    trial.note("weights", [each.data() for each in model.collect_params().values()])
    trial.note("steps", [d2l.to_onehot(x, 6) for x, _ in d2l.data_iter_random(text, 4, 20)])


def sentiment(trial):
    reviews = [["a good good film a", 1], ["a bad film a a good", 0]] * 3
    vocabulary = d2l.get_vocab_imdb(reviews)
    features, labels = d2l.preprocess_imdb(reviews, vocabulary)
    net = nn.HybridSequential()
    net.add(nn.Embedding(len(vocabulary), 4), nn.Conv1D(3, 2), nn.GlobalMaxPool1D(), nn.Dense(2))
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    trial.exercise(net, [features], lambda scores: loss(scores, labels))
    trial.note("features", features)


def segmentation(trial):
    for folder in "ImageSets/Segmentation", "JPEGImages", "SegmentationClass":
        (trial.own / folder).mkdir(parents=True)
    (trial.own / "ImageSets/Segmentation/train.txt").write_text("one\n")
    classes, colours = np.random.randint(0, 21, (20, 24)), np.array(d2l.VOC_COLORMAP, np.uint8)
    for path in "JPEGImages/one.jpg", "SegmentationClass/one.png":
        cv2.imwrite(str(trial.reference / path), colours[classes][..., ::-1])
    table = nd.zeros(256**3)
    for label, (red, green, blue) in enumerate(d2l.VOC_COLORMAP):
        table[(red * 256 + green) * 256 + blue] = label
    samples = d2l.VOCSegDataset(True, (8, 12), str(trial.reference), table)
    trial.note("batch", next(iter(gluon.data.DataLoader(samples, 1))))


CASES = {
    case.__name__: case
    for case in (softmax_regression, convolutions, language_model, sentiment, segmentation)
}
