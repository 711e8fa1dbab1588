"""Rows in JAX, each step as one `jit` call. The conventions are those of `in_mxnet`."""

import functools

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp

to_numpy = np.asarray


def prepare(device):
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # which only delays a small step
    jnp.ones(1).block_until_ready()


def wait():
    """Each step waits for its own results."""


def finished(results):
    results[-1].block_until_ready()
    return results


def both_ways(function, *arrays):
    @jax.jit
    def step(x, head, *others):
        y, backward = jax.vjp(lambda x: function(x, *others), x)
        return y, *backward(head)

    arrays = [jnp.asarray(each) for each in arrays]
    return lambda: finished(step(*arrays))


def norm_all(x):
    x, norm = jnp.asarray(x), jax.jit(lambda x: [jnp.linalg.norm(x)])
    return lambda: finished(norm(x))


def norm_axis(*inputs):
    return both_ways(lambda x: jnp.linalg.norm(x, axis=1), *inputs)


def unit(axis):
    return lambda x: x * lax.rsqrt((x * x).sum(axis, keepdims=True) + 1e-10)


l2_instance = l2_channel = functools.partial(both_ways, unit(1))
l2_spatial = functools.partial(both_ways, unit((2, 3)))
log_softmax = functools.partial(both_ways, jax.nn.log_softmax)


def lrn(*inputs):
    def normalized(x):
        squares = jnp.pad(x * x, [(0, 0), (2, 2), (0, 0), (0, 0)])
        return x * (2 + 1e-4 / 5 * sum(squares[:, i : i + x.shape[1]] for i in range(5))) ** -0.75

    return both_ways(normalized, *inputs)


def max_pool(x, window):
    return lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")


def max_pool3d(*inputs):
    return both_ways(lambda x: max_pool(x, (1, 1, 2, 2, 2)), *inputs)


def layer_norm(*inputs):
    def normalized(x, gamma, beta):
        centred = x - x.mean(1, keepdims=True)
        return centred * lax.rsqrt((centred**2).mean(1, keepdims=True) + 1e-5) * gamma + beta

    return both_ways(normalized, *inputs)


def sgd(w, g, state, t):
    return w - 1e-3 * g, state


def momentum(w, g, state, t):
    velocity = 0.9 * state[0] - 1e-3 * g
    return w + velocity, [velocity]


def adam(w, g, state, t):
    m, v = 0.9 * state[0] + 0.1 * g, 0.999 * state[1] + 0.001 * g * g
    rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    return w - rate * m / (jnp.sqrt(v) + 1e-8), [m, v]


def stepping(gradients, rule, values, *data):
    """`gradients(params, *data)` gives the gradients and a result, or None for the first weight."""

    @functools.partial(jax.jit, donate_argnums=0)
    def advance(held, *data):
        params, states, t = held
        grads, result = gradients(params, *data)
        new = [rule(*each, t + 1) for each in zip(params, grads, states, strict=True)]
        return ([w for w, _ in new], [state for _, state in new], t + 1), result

    count = {sgd: 0, momentum: 1, adam: 2}[rule]
    states = [[jnp.zeros_like(value) for _ in range(count)] for value in values]
    held = [jnp.array(value) for value in values], states, jnp.float32(0)
    data = [jnp.asarray(each) for each in data]

    def step():
        nonlocal held
        held, result = advance(held, *data)
        return finished([held[0][0] if result is None else result])

    return step


def adam_dense(w, grad):
    return stepping(lambda params, grad: ([grad], None), adam, [w], grad)


def training(losses, rule, x, y, values):
    def mean(params, x, y):
        each = losses(params, x, y)
        return each.mean(), each

    return stepping(jax.grad(mean, has_aux=True), rule, values, x, y)


def cross_entropy(scores, labels):
    return -jnp.take_along_axis(jax.nn.log_softmax(scores), labels[:, None], 1)[:, 0]


def perceptron(p, x, y):
    for weight, bias in zip(p[:-2:2], p[1:-2:2], strict=True):
        x = jax.nn.relu(x @ weight + bias)
    return cross_entropy(x @ p[-2] + p[-1], y)


def mlp_step(x, y, *values):
    return training(perceptron, momentum, x, y, [value.T for value in values])


def cnn_step(x, y, *values):
    def losses(p, x, y):
        for kernel, bias in (p[:2], p[2:4]):
            layouts = "NHWC", "HWIO", "NHWC"
            x = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)
            x = max_pool(jax.nn.relu(x + bias), (1, 2, 2, 1))
        return perceptron(p[4:], x.transpose(0, 3, 1, 2).reshape(len(x), -1), y)

    values = [value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T for value in values]
    return training(losses, momentum, x.transpose(0, 2, 3, 1), y, values)


def fused_gate(*inputs):
    def gate(x, bias, z):
        u = x + bias
        return 0.5 * u * (1 + jnp.tanh(0.7978845608 * (u + 0.044715 * u * u * u))) * z

    return both_ways(gate, *inputs)


def fused_rms(*inputs):
    return both_ways(lambda x, g: x * lax.rsqrt((x * x).mean(1, keepdims=True) + 1e-6) * g, *inputs)


def fused_l2_relu(*inputs):
    return both_ways(lambda x: jax.nn.relu(unit(1)(x)) * 20, *inputs)


def fused_small(x, head, w):
    def chain(x, w):
        return lax.scan(lambda y, _: (jnp.tanh(y * w + x), None), x, length=100)[0]

    return both_ways(chain, x, head, w * 0.3)


def gluon_mlp(x, y, *values):
    return training(perceptron, adam, x, y, [value.T for value in values])


def gluon_cell(x, y, *values):
    def losses(p, x, y):
        def cell(state, step):
            h, c = state
            i, f, g, o = jnp.split(step @ p[0] + p[1] + h @ p[2] + p[3], 4, 1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

        (h, _), _ = lax.scan(cell, (jnp.zeros_like(y),) * 2, x)
        return ((h - y) ** 2).mean(1) / 2

    return training(losses, sgd, x, y, [value.T for value in values])
