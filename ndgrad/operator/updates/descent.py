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
    """Take a step of stochastic gradient descent.

        g = clip(rescale_grad * grad)
        weight = weight - lr * (g + wd * weight)

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        lr: The learning rate.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read.

    Returns:
        The new weight. Pass `out=weight` to update it in place.

    Examples:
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
    """Take a step of stochastic gradient descent with momentum.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - lr * (g + wd * weight)
        weight = weight + mom

    `mom` is updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        mom: The momentum, with the shape of `weight`.
        lr: The learning rate.
        momentum: The share of `mom` that is kept at each step.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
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
    """Take a step of gradient descent with Nesterov's momentum.

        g = clip(rescale_grad * grad)
        step = lr * (g + wd * weight)
        weight = weight + momentum * (momentum * mom - step) - step
        mom = momentum * mom - lr * (g + wd * weight)  # with the new value

    `mom` is updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        mom: The momentum, with the shape of `weight`.
        lr: The learning rate.
        momentum: The share of `mom` that is kept at each step.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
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
    """Take a step of stochastic gradient descent, in mixed precision.

        g = clip(rescale_grad * grad)
        weight32 = weight32 - lr * (g + wd * weight32)

    The result is `weight32`, rounded to the dtype of `weight`. `weight32` is updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, usually in float16.
        grad: Its gradient, of the same shape.
        weight32: The float32 copy of `weight`.
        lr: The learning rate.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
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
    """Take a step of stochastic gradient descent with momentum, in mixed precision.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - lr * (g + wd * weight32)
        weight32 = weight32 + mom

    The result is `weight32`, rounded to the dtype of `weight`. `mom` and `weight32` are updated in
    place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, usually in float16.
        grad: Its gradient, of the same shape.
        mom: The momentum, with the shape of `weight`.
        weight32: The float32 copy of `weight`.
        lr: The learning rate.
        momentum: The share of `mom` that is kept at each step.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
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
    """Take a step of gradient descent with Nesterov's momentum, in mixed precision.

        g = clip(rescale_grad * grad)
        step = lr * (g + wd * weight32)
        weight32 = weight32 + momentum * (momentum * mom - step) - step
        mom = momentum * mom - lr * (g + wd * weight32)  # with the new value

    The result is `weight32`, rounded to the dtype of `weight`. `mom` and `weight32` are updated in
    place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, usually in float16.
        grad: Its gradient, of the same shape.
        mom: The momentum, with the shape of `weight`.
        weight32: The float32 copy of `weight`.
        lr: The learning rate.
        momentum: The share of `mom` that is kept at each step.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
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
    """Take a step of SignSGD, which uses only the sign of the gradient.

        weight = weight - lr * (sign(rescale_grad * grad) + wd * weight)

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        lr: The learning rate.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: It has no effect, because only the sign is used.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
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
    """Take a step of Signum, which uses only the sign of the momentum.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - (1 - momentum) * (g + wd * weight)
        weight = weight + lr * (sign(mom) - wd_lh * weight)

    `mom` is updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        mom: The momentum, with the shape of `weight`.
        lr: The learning rate.
        momentum: The share of `mom` that is kept at each step.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        wd_lh: A weight decay that bypasses the momentum.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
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
    """Scale the learning rates of several layers by LARS's trust ratios.

        w = sqrt(weights_sum_sq)
        g = abs(rescale_grad) * sqrt(grads_sum_sq)
        result = lrs * eta * w / (g + wds * w + eps)

    Where `w` or `g` is 0, the rate stays as it is.

    Storage types: dense only.

    Args:
        lrs: The learning rates, of shape `(layers,)`.
        weights_sum_sq: The sum of the squares of each weight, as `multi_sum_sq` returns it.
        grads_sum_sq: The sum of the squares of each gradient.
        wds: The weight decay of each layer.
        eta: The trust coefficient.
        eps: A small number that avoids dividing by zero.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.

    Returns:
        The new learning rates, with the shape of `lrs`.
    """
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
