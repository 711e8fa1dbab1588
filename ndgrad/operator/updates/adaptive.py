"""The update operators that scale each entry's step by the size of its past gradients."""

from __future__ import annotations

from ndgrad.core.array import CLASSES, A, Array
from ndgrad.operator.registry import public
from ndgrad.operator.updates import algorithms
from ndgrad.operator.updates.step import Laziness

__all__ = ["adam_update", "ftml_update", "ftrl_update", "rmsprop_update", "rmspropalex_update"]


@public("adam_update")
def adam_update(
    weight: Array[A],
    grad: Array[A],
    mean: Array[A],
    var: Array[A],
    lr: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: Laziness = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Take a step of Adam.

        g = clip(rescale_grad * grad + wd * weight)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        weight = weight - lr * mean / (sqrt(var) + epsilon)

    There is no bias correction. To have it at step `t`, multiply `lr` by
    `sqrt(1 - beta2**t) / (1 - beta1**t)`. `mean` and `var` are updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        mean: The running mean of the gradient, with the shape of `weight`.
        var: The running mean of its square, with the shape of `weight`.
        lr: The learning rate.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read. It needs `wd=0`.

    Returns:
        The new weight. Pass `out=weight` to update it in place.

    Examples:
        >>> weight, mean, var = mx.nd.ones(1), mx.nd.zeros(1), mx.nd.zeros(1)
        >>> _ = mx.nd.adam_update(weight, mx.nd.array([4]), mean, var, lr=0.1, out=weight)
        >>> mean.asnumpy()
        array([0.4], dtype=float32)
    """
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, beta1, beta2, epsilon
    return algorithms.adam((weight, grad, None, mean, var), params, out)


@public("adagrad_update", "_sparse_adagrad_update")
def adagrad_update(
    weight: Array[A],
    grad: Array[A],
    history: Array[A],
    lr: float,
    epsilon: float = 1e-7,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: bool = True,
) -> A:
    """Take a step of AdaGrad.

        g = clip(rescale_grad * grad)
        history = history + g**2
        weight = weight - lr * (g / sqrt(history + epsilon) + wd * weight)

    `history` is updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        history: The sum of the squared gradients, with the shape of `weight`.
        lr: The learning rate.
        epsilon: A small number that avoids dividing by zero.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, epsilon
    return algorithms.adagrad((weight, grad, None, history), params, out)


@public("group_adagrad_update", "_contrib_group_adagrad_update")
def group_adagrad_update(
    weight: Array[A],
    grad: Array[A],
    history: Array[A],
    lr: float,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    epsilon: float = 1e-5,
    out: A | None = None,
    name: str | None = None,
    lazy_update: bool = True,
    wd: float = 0.0,
) -> A:
    """Take a step of AdaGrad that keeps one accumulator for each row.

        g = clip(rescale_grad * grad)
        history[i] = history[i] + mean(g[i]**2)
        weight[i] = weight[i] - lr * (g[i] / sqrt(history[i] + epsilon) + wd * weight[i])

    `history` is updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        history: The accumulators, of shape `(rows,)` or `(rows, 1)`.
        lr: The learning rate.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        epsilon: A small number that avoids dividing by zero.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero.
        wd: The weight decay.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, epsilon
    return algorithms.group_adagrad((weight, grad, None, history), params, out)


@public("rmsprop_update")
def rmsprop_update(
    weight: Array[A],
    grad: Array[A],
    n: Array[A],
    lr: float,
    gamma1: float = 0.95,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    clip_weights: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: bool = False,
) -> A:
    """Take a step of RMSProp.

        g = clip(rescale_grad * grad + wd * weight)
        n = gamma1 * n + (1 - gamma1) * g**2
        weight = weight - lr * g / sqrt(n + epsilon)

    `n` is updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        n: The running mean of the squared gradient, with the shape of `weight`.
        lr: The learning rate.
        gamma1: The decay rate of `n`.
        epsilon: A small number that avoids dividing by zero.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        clip_weights: A limit on the magnitude of each new weight. A negative number means no limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, gamma1, epsilon, clip_weights
    return algorithms.rmsprop((weight, grad, None, n), params, out)


@public("rmspropalex_update")
def rmspropalex_update(
    weight: Array[A],
    grad: Array[A],
    n: Array[A],
    g: Array[A],
    delta: Array[A],
    lr: float,
    gamma1: float = 0.95,
    gamma2: float = 0.9,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    clip_weights: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: bool = False,
) -> A:
    """Take a step of centred RMSProp with momentum, which is Alex Graves's variant.

        d = clip(rescale_grad * grad + wd * weight)
        n = gamma1 * n + (1 - gamma1) * d**2
        g = gamma1 * g + (1 - gamma1) * d
        delta = gamma2 * delta - lr * d / sqrt(max(n - g**2, 0) + epsilon)
        weight = weight + delta

    `n`, `g` and `delta` are updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        n: The running mean of the squared gradient, with the shape of `weight`.
        g: The running mean of the gradient, with the shape of `weight`.
        delta: The momentum, with the shape of `weight`.
        lr: The learning rate.
        gamma1: The decay rate of `n` and `g`.
        gamma2: The share of `delta` that is kept at each step.
        epsilon: A small number that avoids dividing by zero.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        clip_weights: A limit on the magnitude of each new weight. A negative number means no limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, gamma1, gamma2, epsilon, clip_weights
    return algorithms.rmspropalex((weight, grad, None, n, g, delta), params, out)


@public("ftrl_update")
def ftrl_update(
    weight: Array[A],
    grad: Array[A],
    z: Array[A],
    n: Array[A],
    lr: float,
    lamda1: float = 0.01,
    beta: float = 1.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: bool | None = None,
) -> A:
    """Take a step of FTRL-Proximal (follow the regularised leader).

        g = clip(rescale_grad * grad)
        z = z + g - (sqrt(n + g**2) - sqrt(n)) * weight / lr
        n = n + g**2
        weight = -sign(z) * max(abs(z) - lamda1, 0) / ((beta + sqrt(n)) / lr + wd)

    With `lr=0`, nothing changes. `z` and `n` are updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        z: The sum of the adjusted gradients, with the shape of `weight`.
        n: The sum of the squared gradients, with the shape of `weight`.
        lr: The learning rate.
        lamda1: The strength of the L1 penalty, which sets weights to exactly zero.
        beta: A term that damps the first steps.
        wd: The strength of the L2 penalty.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. If left out, it is true for a row-sparse
            weight.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    if lazy_update is None:
        lazy_update = isinstance(weight, CLASSES["row_sparse"])
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, lamda1, beta
    return algorithms.ftrl((weight, grad, None, z, n), params, out)


@public("ftml_update")
def ftml_update(
    weight: Array[A],
    grad: Array[A],
    d: Array[A],
    v: Array[A],
    z: Array[A],
    lr: float,
    beta1: float = 0.6,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    t: int | None = None,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_grad: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: bool = False,
) -> A:
    """Take a step of FTML (follow the moving leader).

        g = clip(rescale_grad * grad + wd * weight)
        v = beta2 * v + (1 - beta2) * g**2
        new_d = (1 - beta1**t) / lr * (sqrt(v / (1 - beta2**t)) + epsilon)
        z = beta1 * z + (1 - beta1) * g - (new_d - beta1 * d) * weight
        d = new_d
        weight = -z / d

    With `lr=0`, nothing changes. `d`, `v` and `z` are updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        d: The last divisor, with the shape of `weight`.
        v: The running mean of the squared gradient, with the shape of `weight`.
        z: The running mean of the adjusted gradient, with the shape of `weight`.
        lr: The learning rate.
        beta1: The decay rate of `z`.
        beta2: The decay rate of `v`.
        epsilon: A small number that avoids dividing by zero.
        t: The number of this step, from 1. It is required.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_grad: `clip` limits each element to this magnitude. A negative number means no limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    params = lazy_update, rescale_grad, clip_grad, lr, wd, beta1, beta2, epsilon, t
    return algorithms.ftml((weight, grad, None, d, v, z), params, out)
