"""The cells of `mx.rnn`, their weights gate by gate, and batches of sentences."""

import contextlib
import random
import warnings
import zlib

import mxnet as mx
import numpy as np
from common import digest, noise
from mxnet import rnn


def flat(values):
    return [x for each in values for x in flat(each)] if isinstance(values, list) else [values]


def unrolled(cell, shape=(2, 3, 4), **options):
    outputs, states = cell.unroll(3, mx.sym.var("data"), **options)
    net = mx.sym.Group(flat([outputs, states]))
    shapes = dict(zip(net.list_arguments(), net.infer_shape(data=shape)[0], strict=True))
    args = {name: noise(*shapes[name], seed=zlib.crc32(name.encode())) / 2 for name in shapes}
    unpacked = cell.unpack_weights(args)
    packed = cell.pack_weights(unpacked)
    return {
        "outputs": digest(net.bind(mx.cpu(), packed).forward()),
        "names": [each.name for each in outputs]
        if options == {} and isinstance(outputs, list)
        else [],
        "unpacked": {name: digest(array) for name, array in unpacked.items()},
    }


def stack(*cells):
    stacked = rnn.SequentialRNNCell()
    for cell in cells:
        stacked.add(cell)
    return stacked


def started():
    cell = rnn.FusedRNNCell(2, 2, forget_bias=3.0)
    net, _ = cell.unroll(3, mx.sym.var("data"), layout="TNC", merge_outputs=True)
    values = mx.nd.zeros(net.infer_shape(data=(3, 1, 4))[0][1])
    described = mx.init.InitDesc("lstm_parameters", net.attr_dict()["lstm_parameters"])
    mx.init.Constant(0.5)(described, values)
    return values.asnumpy().tolist()


def sentences(layout):
    random.seed(0)
    np.random.seed(0)
    words = [list("abcdefgh"[i % 3 : i % 3 + 2 + i % 4]) for i in range(14)]
    coded, vocabulary = rnn.encode_sentences(words, invalid_label=0)
    with contextlib.redirect_stdout(None):  # where MXNet counts the sentences left out
        batches = rnn.BucketSentenceIter(coded, 2, [2, 4], 0, layout=layout)
    found = [
        [b.bucket_key, list(b.provide_data[0].shape), digest(b.data + b.label)] for b in batches
    ]
    return [vocabulary, batches.default_bucket_key, found]


def results():
    warnings.simplefilter("ignore", UserWarning)
    both = rnn.BidirectionalCell(rnn.LSTMCell(2, "l_"), rnn.GRUCell(2, "r_"))
    images, fused = (2, 3, 2, 5, 6), rnn.FusedRNNCell(3, 2, "gru", True, 0.1, True)
    return {
        "cells": [
            *map(unrolled, (rnn.RNNCell(3, "relu"), rnn.LSTMCell(3), rnn.GRUCell(3), both)),
            unrolled(
                stack(rnn.ResidualCell(rnn.GRUCell(4)), rnn.DropoutCell(0.5), rnn.LSTMCell(2))
            ),
            unrolled(rnn.ZoneoutCell(rnn.RNNCell(3), 0.5, 0.5), merge_outputs=True),
            unrolled(fused, merge_outputs=False),
            unrolled(fused.unfuse(), merge_outputs=True),
            unrolled(rnn.FusedRNNCell(3, 2), (3, 2, 4), layout="TNC"),
            unrolled(rnn.ConvRNNCell((2, 2, 5, 6), 3, i2h_stride=(2, 2)), images),
            unrolled(rnn.ConvLSTMCell((2, 2, 5, 6), 3, h2h_dilate=(2, 1)), images),
            unrolled(rnn.ConvGRUCell((2, 2, 5, 6), 3, activation="tanh"), images),
        ],
        "started": started(),
        "sentences": [sentences("NT"), sentences("TN")],
    }
