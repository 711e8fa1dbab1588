"""Each layer, cell and loss: its automatic names, its outputs and its gradients."""

import mxnet as mx
from common import digest, ids, noise, same_weights
from mxnet import autograd, gluon, nd
from mxnet.gluon import loss, nn, rnn

IMAGES, STEPS = noise(2, 4, 7, 6), noise(5, 2, 4)


def leaves(value):
    return (
        [x for item in value for x in leaves(item)] if isinstance(value, (list, tuple)) else [value]
    )


def describe(block, run):
    block.initialize()
    run(block)
    same_weights(block)
    with autograd.record():
        outputs = run(block)
        total = sum((y * y).sum() for y in leaves(outputs))
    params = block.collect_params()
    trained = [p for p in params.values() if p.grad_req != "null"]
    if trained:
        total.backward()
    return {
        "prefix": block.prefix,
        "names": [[name, list(p.shape), p.grad_req] for name, p in params.items()],
        "paths": list(block._collect_params_with_prefix()),
        "outputs": digest(outputs),
        "gradients": digest([p.grad() for p in trained]),
    }


class Scaled(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.kernel = self.params.get("kernel_weight", shape=(3, 0), allow_deferred_init=True)
            self.offset = self.params.get_constant("offset", [1, 2, 3])
            self.inner = nn.HybridSequential(prefix="")
            with self.inner.name_scope():
                self.inner.add(nn.Dense(2), nn.Dense(2, prefix="own_"))
            self.after = nn.Dense(2)

    def hybrid_forward(self, F, x, kernel, offset):
        x = F.FullyConnected(x, kernel, num_hidden=3, no_bias=True)
        return self.after(self.inner(F.broadcast_add(x, offset)))


def branches():
    block = gluon.contrib.nn.HybridConcurrent(axis=1)
    with block.name_scope():
        block.add(nn.Conv2D(2, 1), gluon.contrib.nn.Identity())
    return block


def on_images():
    return [
        nn.Dense(3, "relu"),
        nn.Dense(3, use_bias=False, flatten=False),
        nn.Flatten(),
        Scaled(),
        branches(),
        nn.Conv2D(6, (3, 2), (2, 1), 1, groups=2, activation="softrelu"),
        nn.Conv2D(2, 2, dilation=2),
        nn.MaxPool2D(3, 2, 1),
        nn.MaxPool2D(ceil_mode=True),
        nn.AvgPool2D(3, 2, 1, count_include_pad=False),
        nn.GlobalMaxPool2D(),
        nn.GlobalAvgPool2D(),
        nn.ReflectionPad2D(2),
        nn.BatchNorm(),
        nn.BatchNorm(axis=3, scale=False, center=False),
        nn.BatchNorm(use_global_stats=True),
        nn.InstanceNorm(),
        nn.InstanceNorm(axis=2, scale=True),
        nn.LayerNorm(axis=1),
        nn.GroupNorm(2),
        nn.LeakyReLU(0.1),
        nn.PReLU(in_channels=4),
        nn.ELU(0.5),
        nn.SELU(),
        nn.GELU(),
        nn.Swish(2),
        nn.Lambda("tanh"),
        nn.HybridLambda(lambda F, x: F.abs(x)),
    ]


def stacked():
    cell = rnn.SequentialRNNCell()
    with cell.name_scope():
        cell.add(rnn.ResidualCell(rnn.GRUCell(4)))
        cell.add(rnn.DropoutCell(0))
        cell.add(rnn.ZoneoutCell(rnn.LSTMCell(3)))
    return cell


def cells():
    both_ways = rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.GRUCell(3))
    return [
        rnn.RNNCell(3),
        rnn.LSTMCell(3, activation="softsign"),
        rnn.GRUCell(3),
        stacked(),
        both_ways,
    ]


def losses():
    a, b, weights = noise(4, 3), noise(4, 3, seed=1), noise(4, 1, seed=2).abs()
    chances, signs = nd.softmax(b), b.sign()
    yield from ((kind(weight=2), b, weights) for kind in (loss.L1Loss, loss.L2Loss, loss.HuberLoss))
    yield from (
        (kind(), signs) for kind in (loss.HingeLoss, loss.SquaredHingeLoss, loss.LogisticLoss)
    )
    yield loss.HuberLoss(rho=0.4, batch_axis=1), b
    yield loss.LogisticLoss(label_format="binary"), b > 0
    yield loss.SigmoidBCELoss(), chances, None, noise(1, 3).abs()
    yield loss.SoftmaxCELoss(weight=0.5), ids(3, 4), weights
    yield loss.SoftmaxCELoss(axis=0, batch_axis=1), ids(4, 3)
    yield loss.SoftmaxCELoss(sparse_label=False), chances
    yield loss.SoftmaxCELoss(from_logits=True), ids(3, 4)
    yield loss.KLDivLoss(from_logits=False), chances
    yield loss.TripletLoss(margin=3), b, a * b
    yield loss.PoissonNLLLoss(), ids(4, 4, 3) + 1
    yield loss.CosineEmbeddingLoss(margin=-0.5), b, nd.array([1, -1, -1, 1])
    yield loss.SDMLLoss(), b


def scored(criterion, prediction, *rest):
    prediction.attach_grad()
    with autograd.record():
        value = criterion(prediction, *rest)
    value.backward()
    return {"prefix": criterion.prefix, "value": digest(value), "gradient": digest(prediction.grad)}


def filled(init, *shape):
    param = gluon.Parameter("p", shape=shape, init=init)
    param.initialize()
    return param.data()


def results():
    lengths = nd.array([5, 3])
    other_ranks = [
        (nn.Conv1D(3, 2), STEPS),
        (nn.MaxPool1D(), STEPS),
        (nn.AvgPool1D(3, 1), STEPS),
        (nn.GlobalAvgPool1D(), STEPS),
        (nn.Conv3D(2, 2), noise(1, 2, 3, 4, 3)),
        (nn.MaxPool3D(), noise(1, 2, 4, 4, 5)),
        (nn.AvgPool3D(), noise(1, 2, 4, 4, 5)),
        (nn.Embedding(5, 3), ids(5, 2, 4)),
    ]
    layers = [
        rnn.RNN(3),
        rnn.RNN(3, 2, "tanh"),
        rnn.GRU(3, 2, bidirectional=True),
        rnn.LSTM(3, 2, bidirectional=True),
    ]
    return {
        "images": [describe(block, lambda b: b(IMAGES)) for block in on_images()],
        "other_ranks": [describe(block, lambda b, x=x: b(x)) for block, x in other_ranks],
        "recurrent": [describe(block, lambda b: b(STEPS, b.begin_state(2))) for block in layers],
        "batch_first": describe(rnn.LSTM(3, layout="NTC"), lambda b: b(STEPS)),
        "unrolled": [describe(cell, lambda c: c.unroll(2, STEPS)) for cell in cells()],
        "ragged": [
            describe(cell, lambda c: c.unroll(5, STEPS, None, "TNC", True, lengths))
            for cell in cells()
        ],
        "losses": [scored(criterion, noise(4, 3), *rest) for criterion, *rest in losses()],
        "chances": scored(
            loss.SigmoidBCELoss(from_sigmoid=True), noise(4, 3).sigmoid(), IMAGES[0, 0, :4, :3] > 0
        ),
        "ctc": scored(loss.CTCLoss(), noise(2, 6, 4), nd.array([[0, 1, 1], [2, 0, -1]])),
        "initializers": digest(
            [filled(mx.init.Bilinear(), 2, 1, n, n) for n in (3, 4, 5, 6)]
            + [filled(mx.init.LSTMBias(2), 8)]
        ),
        "split": digest(gluon.utils.split_data(noise(7, 2), 3, even_split=False)),
    }
