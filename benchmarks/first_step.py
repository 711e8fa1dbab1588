"""Prints the seconds of a model's first training step: `python -m benchmarks.first_step MODEL`."""

import sys
import time

from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn


def cnn():
    layers = []
    for channels in 32, 64:
        layers += [nn.Conv2D(channels, 3, padding=1), nn.BatchNorm(), nn.Activation("relu")]
        layers += [nn.MaxPool2D()]
    return [*layers, nn.Dense(10)], nd.ones((64, 3, 32, 32)), nd.zeros(64)


def lstm():
    layers = [nn.Embedding(2000, 128), nn.Dropout(0.2), gluon.rnn.LSTM(256)]
    return [*layers, nn.Dense(2000, flatten=False)], nd.ones((35, 32)), nd.zeros((35, 32))


class Encoder(gluon.Block):
    def __init__(self):
        super().__init__()
        self.project, self.merge, self.widen, self.narrow = (
            nn.Dense(128 * factor, flatten=False) for factor in (3, 1, 4, 1)
        )
        self.first, self.second = nn.LayerNorm(), nn.LayerNorm()
        self.gelu, self.dropout = nn.GELU(), nn.Dropout(0.1)

    def forward(self, x):
        query, key, value = (
            part.reshape(0, 0, 4, 32).transpose((0, 2, 1, 3)).reshape(-3, 0, 0)
            for part in self.project(self.first(x)).split(3, axis=2)
        )
        weights = nd.softmax(nd.batch_dot(query, key, transpose_b=True) / 32**0.5)
        mixed = nd.batch_dot(weights, value).reshape(-4, -1, 4, 0, 0).transpose((0, 2, 1, 3))
        x = x + self.dropout(self.merge(mixed.reshape(0, 0, -1)))
        return x + self.narrow(self.gelu(self.widen(self.second(x))))


def transformer():
    layers = [nn.Embedding(2000, 128), Encoder(), nn.Dense(2000, flatten=False)]
    return layers, nd.ones((16, 64)), nd.zeros((16, 64))


MODELS = {"cnn": cnn, "lstm": lstm, "transformer": transformer}


def main(model):
    layers, x, labels = MODELS[model]()
    net = nn.Sequential()
    net.add(*layers)
    net.initialize()
    trainer, start = gluon.Trainer(net.collect_params(), "adam"), time.perf_counter()
    with autograd.record():
        loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), labels)
    loss.backward()
    trainer.step(len(x))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(sys.argv[1])
