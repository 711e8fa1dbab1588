"""The arithmetic of each update, entry by entry.

A formula is `formula(xp, g, w, *states, rescale, clip, lr, wd, *constants)`, and returns the new
weight and states. See `kernels.expression`. Differences such as `rest`, which is `1 - beta`, come
in as numbers, because they would lose digits in float32.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

from ndgrad.core.backend import Xp

V: TypeAlias = Any  # an array, or one entry of it
N: TypeAlias = float
New: TypeAlias = tuple[V, ...]


def clipped(xp: Xp, x: V, bound: N) -> V:
    if type(bound) is float and bound == math.inf:  # so NumPy runs it, and may skip two passes
        return x
    return xp.minimum(xp.maximum(x, -bound), bound)


# fmt: off
def sgd(xp: Xp, g: V, w: V, rescale: N, clip: N, lr: N, wd: N) -> New:
    return (w - lr * (clipped(xp, rescale * g, clip) + wd * w),)


def sgd_mom(xp: Xp, g: V, w: V, m: V, rescale: N, clip: N, lr: N, wd: N, momentum: N) -> New:
    m = momentum * m - lr * (clipped(xp, rescale * g, clip) + wd * w)
    return w + m, m


def nag_mom(xp: Xp, g: V, w: V, m: V, rescale: N, clip: N, lr: N, wd: N, momentum: N) -> New:
    g = clipped(xp, rescale * g, clip)
    m = momentum * m
    descent = lr * (g + wd * w)
    w = w + (momentum * (m - descent) - descent)
    return w, m - lr * (g + wd * w)  # as in MXNet, the momentum keeps the new weight's decay


def signsgd(xp: Xp, g: V, w: V, rescale: N, clip: N, lr: N, wd: N) -> New:
    return (w - lr * (xp.sign(rescale * g) + wd * w),)


def signum(xp: Xp, g: V, w: V, m: V, rescale: N, clip: N, lr: N, wd: N,
           momentum: N, rest: N, wd_lh: N) -> New:
    m = momentum * m - rest * (clipped(xp, rescale * g, clip) + wd * w)
    return w + lr * (xp.sign(m) - wd_lh * w), m


def dcasgd(xp: Xp, g: V, w: V, m: V, previous: V, rescale: N, clip: N, lr: N, wd: N,
           momentum: N, lamda: N) -> New:
    g = clipped(xp, rescale * g, clip)
    m = momentum * m - lr * (g + wd * w + lamda * g * g * (w - previous))
    return w + m, m, w


def adam(xp: Xp, g: V, w: V, m: V, v: V, rescale: N, clip: N, lr: N, wd: N,
         beta1: N, rest1: N, beta2: N, rest2: N, epsilon: N) -> New:
    g = clipped(xp, rescale * g + wd * w, clip)
    m = beta1 * m + rest1 * g
    v = beta2 * v + rest2 * g * g
    return w - lr * m / (xp.sqrt(v) + epsilon), m, v


def adamw(xp: Xp, g: V, w: V, m: V, v: V, rescale: N, clip: N, lr: N, wd: N,
          beta1: N, rest1: N, beta2: N, rest2: N, epsilon: N) -> New:
    g = clipped(xp, rescale * g, clip)
    m = beta1 * m + rest1 * g
    v = beta2 * v + rest2 * g * g
    return w - (lr * m / (xp.sqrt(v) + epsilon) + wd * w), m, v


def lamb_direction(xp: Xp, g: V, w: V, m: V, v: V, rescale: N, clip: N, lr: N, wd: N,
                   beta1: N, rest1: N, beta2: N, rest2: N, epsilon: N,
                   unbias1: N, unbias2: N) -> New:
    g = clipped(xp, rescale * g, clip)
    m = beta1 * m + rest1 * g
    v = beta2 * v + rest2 * g * g
    return unbias1 * m / (xp.sqrt(unbias2 * v) + epsilon) + wd * w, m, v


def adamax(xp: Xp, g: V, w: V, m: V, u: V, rescale: N, clip: N, lr: N, wd: N,
           beta1: N, rest1: N, beta2: N, tiny: N) -> New:
    g = clipped(xp, rescale * g + wd * w, clip)
    m = beta1 * m + rest1 * g
    u = xp.maximum(beta2 * u, xp.abs(g))
    return w - lr * (m / xp.maximum(u, tiny)), m, u


def nadam(xp: Xp, g: V, w: V, m: V, v: V, rescale: N, clip: N, lr: N, wd: N,
          beta1: N, rest1: N, beta2: N, rest2: N, epsilon: N,
          g_share: N, m_share: N, unbias2: N) -> New:
    g = clipped(xp, rescale * g + wd * w, clip)
    m = beta1 * m + rest1 * g
    v = beta2 * v + rest2 * g * g
    return w - lr * (g_share * g + m_share * m) / (xp.sqrt(unbias2 * v) + epsilon), m, v


def adagrad(xp: Xp, g: V, w: V, h: V, rescale: N, clip: N, lr: N, wd: N, epsilon: N) -> New:
    g = clipped(xp, rescale * g, clip)
    h = h + g * g
    return w - lr * (g / xp.sqrt(h + epsilon) + wd * w), h


def adadelta(xp: Xp, g: V, w: V, v: V, u: V, rescale: N, clip: N, lr: N, wd: N,
             rho: N, rest: N, epsilon: N) -> New:
    g = clipped(xp, rescale * g, clip)
    v = rho * v + rest * g * g
    delta = xp.sqrt(u + epsilon) / xp.sqrt(v + epsilon) * g
    return w - (delta + wd * w), v, rho * u + rest * delta * delta


def rmsprop(xp: Xp, g: V, w: V, n: V, rescale: N, clip: N, lr: N, wd: N,
            gamma1: N, rest: N, epsilon: N, clip_weights: N) -> New:
    g = clipped(xp, rescale * g + wd * w, clip)
    n = gamma1 * n + rest * g * g
    return clipped(xp, w - lr * g / xp.sqrt(n + epsilon), clip_weights), n


def rmspropalex(xp: Xp, g: V, w: V, n: V, mean: V, delta: V, rescale: N, clip: N, lr: N, wd: N,
                gamma1: N, rest: N, gamma2: N, epsilon: N, clip_weights: N) -> New:
    g = clipped(xp, rescale * g + wd * w, clip)
    n = gamma1 * n + rest * g * g
    mean = gamma1 * mean + rest * g
    # Under a steady gradient, rounding can make the variance negative.
    delta = gamma2 * delta - lr * g / xp.sqrt(xp.maximum(n - mean * mean + epsilon, epsilon))
    return clipped(xp, w + delta, clip_weights), n, mean, delta


def ftrl(xp: Xp, g: V, w: V, z: V, n: V, rescale: N, clip: N, lr: N, wd: N,
         lamda1: N, beta: N, tiny: N) -> New:
    g = clipped(xp, rescale * g, clip)
    before = xp.sqrt(n)
    n = n + g * g
    after = xp.sqrt(n)
    z = z + (g - (after - before) * w / lr)
    return (clipped(xp, z, lamda1) - z) / xp.maximum((beta + after) / lr + wd, tiny), z, n


def ftml(xp: Xp, g: V, w: V, d: V, v: V, z: V, rescale: N, clip: N, lr: N, wd: N,
         beta1: N, rest1: N, beta2: N, rest2: N, epsilon: N, unbias2: N) -> New:
    g = clipped(xp, rescale * g + wd * w, clip)
    v = beta2 * v + rest2 * g * g
    new_d = (xp.sqrt(unbias2 * v) + epsilon) / lr
    z = beta1 * z + rest1 * g - (new_d - beta1 * d) * w
    return -z / new_d, new_d, v, z
# fmt: on
