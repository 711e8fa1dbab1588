"""What tutorials and people's own scripts do with Gluon."""

import contextlib
import copy
import io
import os
import pickle
import tempfile

import mxnet as mx
import mxnet.ndarray as F
import numpy as np
from common import digest, ids, noise, same_weights
from mxnet import autograd, gluon, init, nd
from mxnet.gluon import data as gdata
from mxnet.gluon import loss as gloss
from mxnet.gluon import nn, rnn
from mxnet.gluon import utils as gutils
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.loss import Loss, _apply_weighting, _reshape_like
from mxnet.gluon.parameter import DeferredInitializationError, Parameter, ParameterDict

CASES, CPU = {}, [mx.cpu()]


def case(function):
    CASES[function.__name__] = function


def mlp(**options):
    net = nn.HybridSequential(prefix="mlp_", **options)
    with net.name_scope():
        net.add(nn.Dense(4, activation="tanh"), nn.BatchNorm(), nn.Dense(3))
    return net


def ready(net, *inputs, ctx=None):
    net.initialize(ctx=ctx)
    net(*inputs)
    same_weights(net)
    return net


def trained(net, optimizer="sgd", contexts=CPU, dtype="float32", store="device", **options):
    trainer = gluon.Trainer(net.collect_params(), optimizer, options, kvstore=store)
    loss, seen = gloss.SoftmaxCrossEntropyLoss(), []
    for step in range(3):
        xs = gutils.split_and_load(noise(8, 5, seed=step).astype(dtype), contexts)
        ys = gutils.split_and_load(ids(3, 8, seed=step), contexts)
        with autograd.record():
            losses = [loss(net(x).astype("float32"), y) for x, y in zip(xs, ys)]  # noqa: B905
        for each in losses:
            each.backward()
        trainer.step(8)
        trainer.set_learning_rate(trainer.learning_rate * 0.5)
        seen.append(digest(losses))
    return seen


class Linear(HybridBlock):
    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.units = units
        with self.name_scope():
            self.weight = self.params.get("weight", shape=(units, 0), allow_deferred_init=True)
            self.bias = self.params.get("bias", allow_deferred_init=True)
            self.scale = self.params.get_constant("scale", [[2.0]])

    def hybrid_forward(self, F, x, weight, bias, scale):
        return F.broadcast_mul(F.FullyConnected(x, weight, bias, num_hidden=self.units), scale)


class Residual(nn.Block):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.fixed = self.params.get_constant("fixed", noise(5, 5))
        self.weight = self.params.get("weight", shape=(5, 5))
        self.dense = nn.Dense(3, prefix="last_")

    def forward(self, x):
        x = x + F.relu(nd.dot(nd.dot(x, self.fixed.data()), self.weight.data(x.context)))
        while x.norm().asscalar() > 3:
            x = x / 2
        return self.dense(x)


class Focal(Loss):
    def __init__(self, weight=2.0, batch_axis=0, **kwargs):
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F, pred, label, sample_weight=None):
        label, p = _reshape_like(F, label, pred), F.sigmoid(pred)
        p = F.where(label, p, 1 - p)
        loss = _apply_weighting(F, -((1 - p) ** 2) * F.log(p), self._weight, sample_weight)
        return F.mean(loss, axis=self._batch_axis, exclude=True)


class Counting(init.Initializer):
    def _init_weight(self, name, data):
        data[:] = nd.arange(data.size).reshape(data.shape) - 3
        data *= data.abs() >= 2


class Hits(mx.metric.EvalMetric):
    def __init__(self):
        super().__init__("hits")

    def update(self, labels, preds):
        labels, preds = mx.metric.check_label_shapes(labels, preds, True)
        for label, pred in zip(labels, preds):  # noqa: B905
            self.sum_metric += (pred.argmax(axis=1) == label).sum().asscalar()
            self.num_inst += label.size


@case
def custom_blocks():
    nets = Linear(3, prefix="linear_"), Residual(prefix="residual_")
    return [trained(ready(net, noise(2, 5)), learning_rate=0.1) for net in nets]


@case
def deferred_shapes():
    net = mlp()
    net.initialize()
    before = [list(p.shape) for p in net.collect_params().values()]
    try:
        net[0].weight.data()
    except DeferredInitializationError:
        before.append("deferred")
    net(noise(2, 5))
    return [before, [[name, list(p.shape)] for name, p in net.collect_params().items()]]


@case
def shared_parameters():
    net, shared = nn.Sequential(), nn.Dense(5, activation="relu", prefix="shared_")
    net.add(shared, nn.Dense(5, params=shared.params), shared, nn.Dense(3, prefix="out_"))
    seen = trained(ready(net, noise(2, 5)), "adam", learning_rate=0.1)
    twin = mlp(params=ready(mlp(), noise(2, 5)).collect_params())
    return [seen, list(net.collect_params()), digest(twin(noise(2, 5)))]


@case
def several_contexts():
    contexts, seen = [mx.cpu(0), mx.cpu(1)], []
    for store in ("device", "local", None):
        net = ready(mlp(), noise(2, 5), ctx=contexts if store else None)
        on = contexts if store else contexts[:1]
        seen.append(trained(net, "nag", on, store=store, learning_rate=0.1, momentum=0.9, wd=0.1))
        seen.append(digest(net[0].weight.list_data()))
        net.collect_params().reset_ctx(mx.cpu(2))
        seen.append(digest(net[0](noise(2, 5).as_in_context(mx.cpu(2)))))
    return seen


@case
def frozen_and_scaled():
    net = ready(mlp(), noise(2, 5))
    net[0].collect_params().setattr("grad_req", "null")
    net[2:].collect_params().setattr("lr_mult", 10)
    net.collect_params(".*bias|.*beta").setattr("wd_mult", 0)
    return trained(net, learning_rate=0.05, wd=0.5)


@case
def accumulated_and_clipped():
    net = ready(mlp(), noise(2, 5))
    params = net.collect_params()
    params.setattr("grad_req", "add")
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 0.1}, update_on_kvstore=False)
    for seed in range(2):
        with autograd.record():
            loss = gloss.L2Loss()(net(noise(4, 5, seed=seed)), noise(4, 3))
        loss.backward()
    trainer.allreduce_grads()
    norm = gutils.clip_global_norm([p.grad() for p in params.values() if p.grad_req != "null"], 1)
    trainer.update(8)
    params.zero_grad()
    return [float(norm), digest([net[0].weight.data(), net[0].weight.grad()])]


@case
def updates_by_hand():
    net = ready(nn.Dense(2, prefix="dense_"), noise(2, 5))
    with autograd.record():
        loss = Focal()(net(noise(4, 5)), ids(2, 8), noise(4, 1).abs())
    loss.backward()
    net.weight.data()[:] -= 0.1 * net.weight.grad()
    net.bias.set_data(net.bias.data() - net.bias.grad())
    return digest([loss, net(noise(4, 5))])


@case
def half_precision():
    net = ready(mlp(), noise(2, 5))
    net.cast("float16")
    kinds = [np.dtype(p.dtype).name for p in net.collect_params().values()]
    net[0].initialize(init.One(), force_reinit=True)
    return [kinds, np.dtype(net[0].weight.grad().dtype).name]


@case
def initializers():
    net = nn.Sequential()
    net.add(nn.Dense(3, in_units=2), nn.Dense(2, in_units=3, weight_initializer=init.Constant(2)))
    net.initialize(Counting())
    seen = digest([p.data() for p in net.collect_params().values()])
    net[0].weight.initialize(init=init.Constant(noise(3, 2)), force_reinit=True)
    alone, params = Parameter("my_bias", shape=(3,)), ParameterDict("own_")
    alone.initialize(init=init.One())
    for name in ("weight", "bias", "gamma", "beta"):
        params.get(name, shape=(2, 3))
    params.initialize(Counting())
    return [seen, digest([p.data() for p in (net[0].weight, alone, *params.values())])]


@case
def hooks_and_summary():
    net, seen = ready(mlp(), noise(2, 5)), []
    handle = net[0].register_forward_hook(lambda block, x, y: seen.append([block.name, digest(y)]))
    net[2].register_forward_pre_hook(lambda block, x: seen.append([block.name, digest(x)]))
    net(noise(2, 5))
    handle.detach()
    net.apply(lambda block: seen.append(block.name))
    with contextlib.redirect_stdout(io.StringIO()) as text:
        net.summary(noise(2, 5))
    totals = [line.split()[-1] for line in text.getvalue().splitlines() if "params" in line]
    return [seen, totals[:4], list(net._children), [layer.name for layer in net]]


@case
def copies():
    net = ready(mlp(), noise(2, 5))
    twins = copy.deepcopy(net), pickle.loads(pickle.dumps(net))
    trained(net, learning_rate=0.5)
    return digest([each(noise(2, 5)) for each in (net, *twins)])


@case
def checkpoints():
    net, fresh, part = ready(mlp(), noise(2, 5)), mlp(), mlp()[:1]
    with tempfile.TemporaryDirectory() as folder:
        net.save_parameters(path := os.path.join(folder, "net.params"))
        fresh.load_parameters(path, ctx=mx.cpu())
        part.load_parameters(path, ignore_extra=True)
        return [sorted(nd.load(path)), digest([fresh(noise(2, 5)), part(noise(2, 5))])]


@case
def recurrent_state():
    layer = rnn.GRU(4, num_layers=2, prefix="gru_")
    ready(layer, noise(3, 2, 5))
    state = layer.begin_state(func=nd.zeros, batch_size=2, ctx=mx.cpu())
    for seed in range(2):
        with autograd.record():
            output, state = layer(noise(3, 2, 5, seed=seed), [each.detach() for each in state])
        output.backward()
    return digest([output, state, layer.l0_i2h_weight.grad()])


@case
def datasets_and_metrics():
    samples = gdata.ArrayDataset(noise(10, 3), ids(3, 10)).transform_first(lambda x: x * 2)
    metric = mx.metric.CompositeEvalMetric([Hits(), mx.metric.Accuracy()])
    for x, y in gdata.DataLoader(samples, 4):
        metric.update(y, x)
    pairs = gdata.SimpleDataset([([1, 2], 0.5), ([3, 4], 1.5)])
    kinds = [[np.dtype(x.dtype).name, digest(x)] for x in next(iter(gdata.DataLoader(pairs, 2)))]
    return [[float(value) for value in metric.get()[1]], kinds]


@case
def pretrained_embedding():
    table = nn.Embedding(6, 3)
    table.initialize()
    table.weight.set_data(noise(6, 3))
    late = nn.Dense(2)
    late.initialize()
    late.weight.set_data(noise(2, 6))
    return digest(late(table(ids(6, 4, 2))))


def results():
    return {name: function() for name, function in CASES.items()}
