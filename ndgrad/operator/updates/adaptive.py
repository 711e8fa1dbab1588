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
    """A step of Adam. The caller folds the bias correction into `lr`."""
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
    """A step of AdaGrad. `history` sums the squared gradients."""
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
    """A step of AdaGrad in which `history` sums each row's mean squared gradient."""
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
    """A step of RMSProp. `n` is the running mean of the squared gradient."""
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
    """A step of centred RMSProp. `g` is the gradient's running mean, and `delta` the momentum."""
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
    """A step of follow the regularised leader. By default it is lazy for a row-sparse weight."""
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
    """Step number `t`, which must be given, of follow the moving leader."""
    params = lazy_update, rescale_grad, clip_grad, lr, wd, beta1, beta2, epsilon, t
    return algorithms.ftml((weight, grad, None, d, v, z), params, out)
