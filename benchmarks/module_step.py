"""A training step of `Module` beside the same step in Gluon: `python -m benchmarks.module_step`."""

import time

import numpy as np

import ndgrad as mx
from ndgrad import autograd, gluon, nd
from ndgrad.gluon import nn

OPTIONS = {"learning_rate": 0.01, "momentum": 0.9}
MODELS = {
    "small MLP": (lambda: [nn.Dense(64, "relu"), nn.Dense(10)], (32, 32)),
    "MLP": (lambda: [nn.Dense(512, "relu"), nn.Dense(256, "relu"), nn.Dense(10)], (128, 784)),
    "CNN": (
        lambda: [
            nn.Conv2D(16, 3),
            nn.BatchNorm(),
            nn.Activation("relu"),
            nn.MaxPool2D(),
            nn.Dense(10),
        ],
        (32, 3, 32, 32),
    ),
}


def network(layers):
    net = nn.HybridSequential()
    net.add(*layers())
    return net


def gluon_step(layers, x, y, hybridized):
    net, loss = network(layers), gluon.loss.SoftmaxCrossEntropyLoss()
    net.initialize()
    net.hybridize(hybridized)
    trainer = gluon.Trainer(net.collect_params(), "sgd", OPTIONS)

    def step():
        with autograd.record():
            losses = loss(net(x), y)
        losses.backward()
        trainer.step(len(x))

    return step


def module_step(layers, x, y):
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(network(layers)(mx.sym.var("data")), name="softmax")
    )
    module.bind([("data", x.shape)], [("softmax_label", y.shape)])
    module.init_params(mx.init.Uniform(0.07))  # as Gluon's
    module.init_optimizer(optimizer_params=OPTIONS)
    batch = mx.io.DataBatch([x], [y])

    def step():
        module.forward_backward(batch)
        module.update()

    return step


def microseconds(steps, seconds=2):
    """The median time of each step. They take turns, so that all meet the same conditions."""
    times = [[] for _ in steps]
    for step in steps * 5:
        step()
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        for step, seen in zip(steps, times, strict=True):
            for _ in range(5):
                start = time.perf_counter()
                step()
                seen.append(time.perf_counter() - start)
    return [1e6 * np.median(seen) for seen in times]


def main():
    print(f"{'µs a step':12}{'Module':>10}{'Gluon':>10}{'hybridized':>12}")
    for name, (layers, shape) in MODELS.items():
        x, y = nd.random.normal(shape=shape), nd.arange(shape[0]) % 10
        steps = [module_step(layers, x, y), *(gluon_step(layers, x, y, on) for on in (False, True))]
        print("{:12}{:10.0f}{:10.0f}{:12.0f}".format(name, *microseconds(steps)))


if __name__ == "__main__":
    main()
