"""Models that both frameworks can build. Each comes with the shapes of its inputs for a batch."""


def models(mx):
    nn, rnn, HybridBlock = mx.gluon.nn, mx.gluon.rnn, mx.gluon.HybridBlock

    def stack(*layers):
        net = nn.HybridSequential()
        net.add(*layers)
        return net

    class Lambda(HybridBlock):
        """`function(F, self, *inputs)`, with the layers `parts`."""

        def __init__(self, function, **parts):
            super().__init__()
            self.function = function
            for name, part in parts.items():
                setattr(self, name, part)

        def hybrid_forward(self, F, *inputs):
            return self.function(F, self, *inputs)

    def residual(F, net, x):
        return net.head(F.relu(net.body(x) + x))

    def attention(F, net, x):
        query, key, value = F.split(net.project(x), 3, axis=2)
        weights = F.softmax(F.batch_dot(F.contrib.div_sqrt_dim(query), key, transpose_b=True))
        return net.norm(F.batch_dot(weights, value) + x)

    def unrolled(F, net, x):
        return net.cell.unroll(5, x, layout="NTC", merge_outputs=True)[0]

    def loop(F, net, x):
        def step(row, state):
            state = F.tanh(net.dense(row) + state)
            return state, state

        return F.contrib.foreach(step, x.swapaxes(0, 1), F.zeros_like(x.sum(axis=1)))[1]

    def halving(F, net, x):
        def step(y):
            return [], [y / 2]

        return F.contrib.while_loop(lambda y: y.abs().max() > 0.3, step, [x], 9)[1][0]

    def branch(F, net, x):
        return F.contrib.cond(x.sum() > 0, lambda: x * 2, lambda: x - 1)

    def two_inputs(F, net, x, y):
        return net.dense(x * y), F.concat(x, y, dim=1)

    def dense(units):
        return nn.Dense(units, flatten=False, in_units=4)

    body = stack(nn.Conv2D(3, 3, padding=1), nn.BatchNorm(), nn.PReLU(), nn.Dropout(0.5))
    head = stack(nn.MaxPool2D(), nn.Conv2DTranspose(2, 2), nn.GlobalAvgPool2D(), nn.Dense(4))
    sequence = [(5, 4)]
    return {
        "convolutional": (Lambda(residual, body=body, head=head), [(3, 8, 8)]),
        "mobilenet": (mx.gluon.model_zoo.vision.mobilenet_v2_0_25(classes=5), [(3, 32, 32)]),
        "lstm": (stack(rnn.LSTM(3, 2, layout="NTC", bidirectional=True)), sequence),
        "gru": (stack(rnn.GRU(3, layout="NTC")), sequence),
        "cells": (
            Lambda(unrolled, cell=rnn.BidirectionalCell(rnn.LSTMCell(3), rnn.GRUCell(2))),
            sequence,
        ),
        "attention": (Lambda(attention, project=dense(12), norm=nn.LayerNorm()), sequence),
        "embedding": (stack(nn.HybridLambda("abs"), nn.Embedding(9, 4), nn.Dense(2)), [(6,)]),
        "two inputs": (Lambda(two_inputs, dense=dense(2)), [(4,), (4,)]),
        "foreach": (Lambda(loop, dense=dense(4)), sequence),
        "while_loop": (Lambda(halving), [(4,)]),
        "cond": (Lambda(branch), [(4,)]),
    }
