"""Blocks, parameters and Trainer: accumulation, checkpoints, long loops and forks."""

import multiprocessing

import numpy as np

import ndgrad as mx
from tests.hard_cases.helpers import (
    close,
    dense_layer,
    differences,
    noise,
    refused,
    right_or_refused,
    same,
    standardized,
    temp_file,
    train,
    variable,
    within_memory,
)

W = noise(2, 3)


def test_resume_adam_with_schedule():
    """Stopping and resuming gives the same weights as training straight through."""

    def start():
        net, schedule = dense_layer(W), mx.lr_scheduler.FactorScheduler(step=2, factor=0.5)
        return net, mx.gluon.Trainer(
            net.collect_params(), "adam", {"learning_rate": 0.1, "lr_scheduler": schedule}
        )

    params, states = temp_file(), temp_file()
    net, trainer = start()
    train(net, trainer, range(3), 3)
    net.save_parameters(params)
    trainer.save_states(states)
    train(net, trainer, range(3, 7), 3)
    resumed, trainer = start()
    resumed.load_parameters(params)
    trainer.load_states(states)
    train(resumed, trainer, range(3, 7), 3)
    assert not np.allclose(net.weight.data().asnumpy(), W)
    close(resumed.weight.data(), net.weight.data().asnumpy())


def test_failed_load_changes_nothing():
    """A checkpoint whose second layer does not fit leaves the first layer as it was."""

    def build(scale, outputs):
        net = mx.gluon.nn.Sequential()
        net.add(dense_layer(W * scale), dense_layer(noise(outputs, 2)))
        return net

    path = temp_file()
    build(2, 4).save_parameters(path)
    build(1, 4).load_parameters(path)
    net = build(1, 5)
    refused(lambda: net.load_parameters(path))
    close(net[0].weight.data(), W)


def test_saved_parameters_keep_their_bits():
    """Saving does no arithmetic on the values: large int64 entries come back exact."""
    values, path = np.array([2**53 + 1, 2**24 + 1], dtype=np.int64), temp_file()
    params = mx.gluon.ParameterDict()
    ids = params.get("ids", shape=(2,), dtype="int64", grad_req="null", init="zeros")
    params.initialize()
    ids.set_data(mx.nd.array(values, dtype="int64"))
    params.save(path)
    same(mx.nd.load(path)["ids"], values)


def test_batch_norm_accumulates_gradients():
    """With grad_req='add', BatchNorm's input, gamma and beta all accumulate."""
    values, head = noise(4, 2, 2, 2), noise(4, 2, 2, 2, seed=1)
    net, x = mx.gluon.nn.BatchNorm(in_channels=2), variable(values, grad_req="add")
    net.initialize()
    net.gamma.grad_req = net.beta.grad_req = "add"
    for _ in range(3):
        with mx.autograd.record():
            y = net(x)
        y.backward(mx.nd.array(head))
    axes = (0, 2, 3)
    close(
        x.grad, 3 * differences(lambda a: standardized(a, axes), values, head), rtol=1e-3, atol=1e-4
    )
    close(net.gamma.grad(), 3 * (standardized(values, axes) * head).sum(axes), rtol=1e-4)
    close(net.beta.grad(), 3 * head.sum(axes), rtol=1e-4)


def test_sparse_embedding_used_twice():
    """Two look-ups in one graph give one row_sparse gradient of just the rows used."""
    net = mx.gluon.nn.Embedding(50, 2, sparse_grad=True)
    net.initialize()
    with mx.autograd.record():
        loss = net(mx.nd.array([4, 9, 4])).sum() + 2 * net(mx.nd.array([9, 30])).sum()
    loss.backward()
    g = net.weight.grad()
    assert g.stype == "row_sparse"
    close(g.indices, [4, 9, 30])
    close(g.data, [[2, 2], [3, 3], [2, 2]])


def test_zero_grad_clears_nan():
    """zero_grad recovers from a NaN gradient."""
    net = dense_layer(W)
    net.weight.grad()[:] = np.nan
    net.collect_params().zero_grad()
    close(net.weight.grad(), np.zeros((2, 3)))


def test_step_between_forward_and_backward():
    """A weight updated after it was recorded gives the recorded gradient, or an error."""
    net, x = dense_layer(W), variable(noise(1, 3))
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1.0})
    with mx.autograd.record():
        first, second = net(x), net(x)
    first.backward()
    close(x.grad, W.sum(0, keepdims=True))
    right_or_refused(
        lambda: (trainer.step(1), second.backward(), x.grad)[2], W.sum(0, keepdims=True)
    )


def test_training_loop_memory_is_flat():
    """Keeping each step's loss array does not keep its graph alive."""
    net, x, losses = dense_layer(noise(500, 4)), mx.nd.array(noise(2000, 4)), []
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})

    def work():
        for _ in range(60):
            with mx.autograd.record():
                loss = net(x).square().mean()
            loss.backward()
            trainer.step(1)
            loss.wait_to_read()
            losses.append(loss)

    within_memory(120, work)
    assert losses[-1].asscalar() < losses[0].asscalar()


def test_model_works_after_fork():
    """A child forked after the model has run can run it too."""
    net, x = dense_layer(W), noise(4, 3)
    close(net(mx.nd.array(x)), x @ W.T, atol=1e-6)
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(net(mx.nd.array(x)).asnumpy()), daemon=True)
    child.start()
    try:
        assert reader.poll(10), "the child did not answer"
        close(reader.recv(), x @ W.T, atol=1e-6)
    finally:
        child.kill()
        child.join()
