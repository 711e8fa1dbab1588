"""Each row in MXNet's API, which runs under both MXNet and ndgrad.

A function takes the row's inputs and returns a step. A step returns the arrays to compare.
"""

import functools

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

from benchmarks.rows import mobilenet_strides

NDGRAD = mx.__name__ == "ndgrad"
wait = nd.waitall
jit = mx.jit if NDGRAD else lambda step: step


def prepare(device):
    getattr(mx, device)().__enter__()
    if NDGRAD:
        nd.ones(1 << 15).norm()  # loads the tuned tier, as importing a peer loads its kernels


def to_numpy(array):
    return array.asnumpy()


def variable(values, **options):
    array = nd.array(values)
    array.attach_grad(**options)
    return array


def both_ways(function, x, head):
    x, head = variable(x), nd.array(head)

    def step():
        with autograd.record():
            y = function(x)
        y.backward(head)
        return y, x.grad

    return step


def norm_all(x):
    x = nd.array(x)
    return lambda: [nd.norm(x)]


def norm_axis(*inputs):
    return both_ways(lambda x: nd.norm(x, axis=1), *inputs)


def l2_instance(*inputs):
    return both_ways(nd.L2Normalization, *inputs)


def l2_channel(*inputs):
    return both_ways(lambda x: nd.L2Normalization(x, mode="channel"), *inputs)


def l2_spatial(*inputs):
    return both_ways(lambda x: nd.L2Normalization(x, mode="spatial"), *inputs)


def lrn(*inputs):
    return both_ways(lambda x: nd.LRN(x, nsize=5), *inputs)


def max_pool3d(*inputs):
    return both_ways(lambda x: nd.Pooling(x, kernel=(2, 2, 2), stride=(2, 2, 2)), *inputs)


def log_softmax(*inputs):
    return both_ways(nd.log_softmax, *inputs)


def layer_norm(x, head, gamma, beta):
    gamma, beta = nd.array(gamma), nd.array(beta)
    return both_ways(lambda x: nd.LayerNorm(x, gamma, beta), x, head)


def small_ops(x, head, w):
    w = variable(w * 0.3)

    def chain(x):
        y = x
        for _ in range(100):
            y = nd.tanh(y * w + x)
        return y

    return both_ways(chain, x, head)


def csr_norm_rows(data, indices, indptr, shape):
    x = nd.sparse.csr_matrix((data, indices, indptr), shape)
    if NDGRAD:
        return lambda: [nd.norm(x, axis=1)]
    return lambda: [nd.sparse.sum(nd.sparse.square(x), axis=1).sqrt()]  # its norm would densify


def csr_dot(data, indices, indptr, shape, dense):
    x, dense = nd.sparse.csr_matrix((data, indices, indptr), shape), nd.array(dense)
    return lambda: [nd.sparse.dot(x, dense)]


def lazy_adam():
    return mx.optimizer.get_updater(mx.optimizer.Adam(learning_rate=1e-3, lazy_update=True))


def sparse_linear_step(data, indices, indptr, shape, target, w):
    x, target = nd.sparse.csr_matrix((data, indices, indptr), shape), nd.array(target[:, None])
    w, update = variable(w, stype="row_sparse"), lazy_adam()

    def step():
        with autograd.record():
            loss = nd.square(nd.sparse.dot(x, w) - target).mean()
        loss.backward()
        update(0, w.grad, w)
        return [loss]

    return step


def embedding_step(users, items, target, *tables):
    ids, target = [nd.array(each, dtype="int32") for each in (users, items)], nd.array(target)
    tables, update = [variable(table, stype="row_sparse") for table in tables], lazy_adam()

    def step():
        with autograd.record():
            u, v = (
                nd.Embedding(i, t, *t.shape, sparse_grad=True)
                for i, t in zip(ids, tables, strict=True)
            )
            loss = nd.square((u * v).sum(axis=1) - target).mean()
        loss.backward()
        grads = [table.grad for table in tables]
        if NDGRAD:
            gluon.utils.clip_global_norm(grads, 0.01)
        else:  # its clip_global_norm would densify
            total = nd.add_n(*(nd.norm(grad) ** 2 for grad in grads)).sqrt().asscalar()
            grads = [grad * min(1.0, 0.01 / float(total)) for grad in grads]
        for index, table in enumerate(tables):
            update(index, grads[index], table)
        return [loss]

    return step


def adam_dense(w, grad):
    w, grad, update = nd.array(w), nd.array(grad), lazy_adam()
    return lambda: [update(0, grad, w) or w]


def hybridized(net, compiled=True):
    """MXNet always runs at its best. ndgrad compiles only in the rows that are about that."""
    net.initialize()
    net.hybridize(compiled or not NDGRAD, static_alloc=True, static_shape=True)
    return net


def training(net, criterion, x, y, values, rule=("sgd", {"momentum": 0.9}), compiled=False):
    hybridized(net, compiled)
    x, y = nd.array(x), nd.array(y)
    net(x)
    params = [p for name, p in net.collect_params().items() if name.endswith(("weight", "bias"))]
    for param, value in zip(params, values, strict=True):
        param.set_data(nd.array(value))
    trainer = gluon.Trainer(net.collect_params(), rule[0], {"learning_rate": 1e-3, **rule[1]})

    def step(x, y):
        with autograd.record():
            loss = criterion(net(x), y)
        loss.backward()
        trainer.step(loss.size)
        return [loss]

    return functools.partial(jit(step) if compiled else step, x, y)


def stack(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def mlp_step(x, y, *values):
    net = stack(nn.Dense(len(values[0]), "relu"), nn.Dense(len(values[2]), "relu"), nn.Dense(10))
    return training(net, gluon.loss.SoftmaxCrossEntropyLoss(), x, y, values)


def cnn_step(x, y, *values):
    first, second = (nn.Conv2D(len(values[i]), 3, padding=1, activation="relu") for i in (0, 2))
    net = stack(first, nn.MaxPool2D(), second, nn.MaxPool2D(), nn.Dense(10))
    return training(net, gluon.loss.SoftmaxCrossEntropyLoss(), x, y, values)


def lstm_step(x, y, *values):
    in_order = [values[layer + i] for layer in (0, 4) for i in (0, 2, 1, 3)]
    net = gluon.rnn.LSTM(x.shape[2], 2, input_size=x.shape[2])
    return training(net, gluon.loss.L2Loss(), x, y, in_order)


class Transformer(gluon.HybridBlock):
    def __init__(self, width):
        super().__init__()
        self.scale = (width // 8) ** -0.5
        self.project, self.merge, self.widen, self.narrow = (
            nn.Dense(width * factor, flatten=False) for factor in (3, 1, 4, 1)
        )
        self.first, self.second = nn.LayerNorm(), nn.LayerNorm()

    def hybrid_forward(self, F, x):
        heads = self.project(x).reshape((0, 0, 3, 8, -1)).transpose((2, 0, 3, 1, 4))
        query, key, value = F.split(heads.reshape((0, -3, 0, 0)), 3, axis=0, squeeze_axis=True)
        weights = F.softmax(F.batch_dot(query * self.scale, key, transpose_b=True))
        mixed = F.batch_dot(weights, value).reshape((-4, -1, 8, 0, 0))
        x = self.first(x + self.merge(mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -1))))
        return self.second(x + self.narrow(F.LeakyReLU(self.widen(x), act_type="gelu")))


def transformer_step(x, y, *values):
    return training(Transformer(x.shape[2]), gluon.loss.L2Loss(), x, y, values)


def normalized_convolution(weight, stride, groups=1):
    init, size = mx.init.Constant(nd.array(weight)), weight.shape[2]
    options = {"groups": groups, "use_bias": False, "weight_initializer": init}
    return stack(nn.Conv2D(len(weight), size, stride, size // 2, **options), nn.BatchNorm())


class Residual(gluon.HybridBlock):
    def __init__(self, weights):
        super().__init__()
        first = next(weights)
        stride = first.shape[0] // first.shape[1]
        self.first = normalized_convolution(first, stride)
        self.second = normalized_convolution(next(weights), 1)
        self.skip = normalized_convolution(next(weights), 2) if stride == 2 else stack()

    def hybrid_forward(self, F, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.skip(x))


def resnet18(x, *weights, compiled=False):
    x, weights = nd.array(x), iter(weights)
    net = stack(
        normalized_convolution(next(weights), 2), nn.Activation("relu"), nn.MaxPool2D(3, 2, 1)
    )
    net.add(*(Residual(weights) for _ in range(8)))
    return classifying(net, x, next(weights), compiled)


def classifying(net, x, weight, compiled=True):
    init = mx.init.Constant(nd.array(weight))
    net.add(nn.GlobalAvgPool2D(), nn.Dense(1000, weight_initializer=init))
    hybridized(net, compiled)
    return lambda: [net(x)]


def binary_dense(x, weight):
    x, weight = nd.array(x), nd.array(weight)
    if not NDGRAD:  # the float product that it replaces
        return lambda: [nd.dot(x, weight, transpose_b=True)]
    packed = nd.binarize_pack(weight)
    return lambda: [nd.binary_dense(nd.binarize_pack(x), packed)]


class Formula(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def hybrid_forward(self, F, x, *others):
        return self.function(F, x, *others)


def fused(function, x, head, *others):
    block, others = hybridized(Formula(function)), [nd.array(each) for each in others]
    return both_ways(lambda x: block(x, *others), x, head)


def fused_gate(x, head, bias, z):
    def gate(F, x, bias, z):
        u = F.broadcast_add(x, bias)
        return 0.5 * u * (1 + F.tanh(0.7978845608 * (u + 0.044715 * u * u * u))) * z

    return fused(gate, x, head, bias[None], z)


def fused_rms(x, head, gain):
    def rms(F, x, gain):
        scale = F.rsqrt(F.mean(F.square(x), axis=1, keepdims=True) + 1e-6)
        return F.broadcast_mul(F.broadcast_mul(x, scale), gain)

    return fused(rms, x, head, gain[None])


def fused_l2_relu(x, head):
    return fused(lambda F, x: F.relu(F.L2Normalization(x)) * 20, x, head)


def fused_small(x, head, w):
    def chain(F, x, w):
        y = x
        for _ in range(100):
            y = F.tanh(y * w + x)
        return y

    return jit(fused(chain, x, head, w * 0.3))


def gluon_mlp(x, y, *values):
    net = stack(*(nn.Dense(len(weight), "relu") for weight in values[:6:2]), nn.Dense(10))
    return training(net, gluon.loss.SoftmaxCrossEntropyLoss(), x, y, values, ("adam", {}), True)


class Unrolled(gluon.HybridBlock):
    """An LSTM cell, written out, over all the steps. It gives the last output."""

    def __init__(self, steps, width):
        super().__init__()
        self.steps, self.i2h, self.h2h = steps, nn.Dense(4 * width), nn.Dense(4 * width)

    def hybrid_forward(self, F, x):
        steps = F.split(x, self.steps, axis=0, squeeze_axis=True)
        h = c = F.zeros_like(steps[0])
        for t in range(self.steps):
            i, f, g, o = F.split(self.i2h(steps[t]) + self.h2h(h), 4, axis=1)
            c = F.sigmoid(f) * c + F.sigmoid(i) * F.tanh(g)
            h = F.sigmoid(o) * F.tanh(c)
        return h


def gluon_cell(x, y, *values):
    net = Unrolled(len(x), x.shape[2])
    return training(net, gluon.loss.L2Loss(), x, y, values, ("sgd", {}), True)


def mobilenet_b1(x, *weights):
    net = stack()
    for weight, stride in zip(weights[:-1], mobilenet_strides(), strict=True):
        groups = len(weight) if weight.shape[1] == 1 else 1
        net.add(normalized_convolution(weight, stride, groups), nn.Activation("relu"))
    return classifying(net, nd.array(x), weights[-1])


def resnet18_b1(*inputs):
    return resnet18(*inputs, compiled=True)
