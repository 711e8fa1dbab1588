"""The update operators of gradient descent, with and without momentum."""

from __future__ import annotations

from typing import Any

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.arguments import as_float
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.registry import public
from ndgrad.operator.updates import algorithms
from ndgrad.operator.updates.step import Laziness

__all__ = [
    "mp_nag_mom_update", "mp_sgd_mom_update", "mp_sgd_update", "multi_lars", "nag_mom_update",
    "sgd_mom_update", "sgd_update", "signsgd_update", "signum_update",
]  # fmt: skip


@public("sgd_update")
def sgd_update(
    weight: Array[A],
    grad: Array[A],
    lr: float,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: Laziness = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """`weight - lr * (grad + wd * weight)`, with `grad` first rescaled and clipped.

    Like every update operator, it changes the weight in place if `out` is the weight, and always
    changes its states in place. A negative `clip_gradient` means none. If the gradient is sparse,
    `lazy_update` leaves the rows that it lacks alone; with "exact", until they are next read.

    >>> weight = mx.nd.ones(2)
    >>> mx.nd.sgd_update(weight, mx.nd.array([1, 2]), lr=0.5, out=weight).asnumpy()
    array([0.5, 0. ], dtype=float32)
    """
    params = lazy_update, rescale_grad, clip_gradient, lr, wd
    return algorithms.sgd((weight, grad, None), params, out)


@public("sgd_mom_update")
def sgd_mom_update(
    weight: Array[A],
    grad: Array[A],
    mom: Array[A],
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: Laziness = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """`mom = momentum * mom - lr * (grad + wd * weight)`; the result is `weight + mom`."""
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, momentum
    return algorithms.sgd_mom((weight, grad, None, mom), params, out)


@public("nag_mom_update")
def nag_mom_update(
    weight: Array[A],
    grad: Array[A],
    mom: Array[A],
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: Laziness = False,
) -> A:
    """A step with Nesterov's momentum."""
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, momentum
    return algorithms.nag_mom((weight, grad, None, mom), params, out)


@public("sgd_update")
def mp_sgd_update(
    weight: Array[A],
    grad: Array[A],
    weight32: Array[A],
    lr: float,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: Laziness = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """`sgd_update` of `weight32` in place; the result is that, in the dtype of `weight`."""
    params = lazy_update, rescale_grad, clip_gradient, lr, wd
    return algorithms.sgd((weight, grad, weight32), params, out)


@public("sgd_mom_update")
def mp_sgd_mom_update(
    weight: Array[A],
    grad: Array[A],
    mom: Array[A],
    weight32: Array[A],
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: Laziness = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """`sgd_mom_update` of `weight32` in place; the result is that, in the dtype of `weight`."""
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, momentum
    return algorithms.sgd_mom((weight, grad, weight32, mom), params, out)


@public("nag_mom_update")
def mp_nag_mom_update(
    weight: Array[A],
    grad: Array[A],
    mom: Array[A],
    weight32: Array[A],
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: Laziness = False,
) -> A:
    """`nag_mom_update` of `weight32` in place; the result is that, in the dtype of `weight`."""
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, momentum
    return algorithms.nag_mom((weight, grad, weight32, mom), params, out)


@public("signsgd_update")
def signsgd_update(
    weight: Array[A],
    grad: Array[A],
    lr: float,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: bool = False,
) -> A:
    """`weight - lr * (sign(grad) + wd * weight)`."""
    params = lazy_update, rescale_grad, clip_gradient, lr, wd
    return algorithms.signsgd((weight, grad, None), params, out)


@public("signum_update")
def signum_update(
    weight: Array[A],
    grad: Array[A],
    mom: Array[A],
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    wd_lh: float = 0.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: bool = False,
) -> A:
    """A step of `lr` by the sign of the momentum. `wd_lh` decays the weight directly."""
    params = lazy_update, rescale_grad, clip_gradient, lr, wd, momentum, wd_lh
    return algorithms.signum((weight, grad, None, mom), params, out)


@public("multi_lars")
def multi_lars(
    lrs: Array[A],
    weights_sum_sq: Array[A],
    grads_sum_sq: Array[A],
    wds: Array[A],
    eta: float,
    eps: float,
    rescale_grad: float = 1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The learning rates, each scaled by LARS's trust ratio."""
    params = eta, eps, rescale_grad
    return _multi_lars(lrs, weights_sum_sq, grads_sum_sq, wds, params=params, out=out)


@builtin("multi_lars", like_input, attributes=("eta", "eps", "rescale_grad"), dtypes="float")
def _multi_lars(
    xp: Xp,
    lrs: Buffer,
    weights: Buffer,
    grads: Buffer,
    wds: Buffer,
    eta: float,
    eps: float,
    rescale: float,
) -> Buffer:
    return lrs * algorithms.lars_trust(  # type: ignore[no-any-return]
        xp, xp.sqrt(weights), abs(rescale) * xp.sqrt(grads), wds, eta, eps
    )


@_multi_lars.check
def _check_lars(*args: Any) -> list[float]:
    if len({x.shape for x in args[:4]}) > 1:
        raise ValueError("the four arrays must have one shape")
    return list(map(as_float, args[4:], ("eta", "eps", "rescale_grad")))
