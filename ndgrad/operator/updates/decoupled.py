"""The update operators of AdamW and LAMB, whose weight decay bypasses the running averages."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_float
from ndgrad.operator.builtin import builtin, composite, like_input
from ndgrad.operator.conversion import cast, identity
from ndgrad.operator.dispatch import Params
from ndgrad.operator.elementwise.arithmetic import multiply
from ndgrad.operator.registry import public
from ndgrad.operator.updates import algorithms
from ndgrad.operator.updates.step import Laziness

__all__ = [
    "lamb_update_phase1", "lamb_update_phase2", "mp_lamb_update_phase1", "mp_lamb_update_phase2",
]  # fmt: skip


@public("adamw_update", "_adamw_update")
def adamw_update(
    weight: Array[A],
    grad: Array[A],
    mean: Array[A],
    var: Array[A],
    rescale_grad: Array[A] | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: Laziness = False,
) -> A:
    """Take a step of AdamW, which is Adam with decoupled weight decay.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        weight = weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)

    There is no bias correction. `mean` and `var` are updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        mean: The running mean of the gradient, with the shape of `weight`.
        var: The running mean of its square, with the shape of `weight`.
        rescale_grad: A factor on the gradient: a number, or an array of one element. If it is 0,
            infinite or NaN, as after an overflow in float16, the step is skipped.
        lr: The learning rate.
        eta: A factor on the whole step, for a schedule.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        wd: The weight decay, which `lr` does not scale.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    params = lazy_update, clip_gradient, lr, wd, beta1, beta2, epsilon, eta
    return adamw_unless_overflowed((weight, grad, None, mean, var), rescale_grad, params, out)


@public("adamw_update", "_mp_adamw_update")
def mp_adamw_update(
    weight: Array[A],
    grad: Array[A],
    mean: Array[A],
    var: Array[A],
    weight32: Array[A],
    rescale_grad: Array[A] | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
    lazy_update: Laziness = False,
) -> A:
    """Take a step of AdamW, which is Adam with decoupled weight decay, in mixed precision.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        weight32 = weight32 - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight32)

    There is no bias correction. The result is `weight32`, rounded to the dtype of `weight`. `mean`,
    `var` and `weight32` are updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, usually in float16.
        grad: Its gradient, of the same shape.
        mean: The running mean of the gradient, with the shape of `weight`.
        var: The running mean of its square, with the shape of `weight`.
        weight32: The float32 copy of `weight`.
        rescale_grad: A factor on the gradient: a number, or an array of one element. If it is 0,
            infinite or NaN, as after an overflow in float16, the step is skipped.
        lr: The learning rate.
        eta: A factor on the whole step, for a schedule.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        wd: The weight decay, which `lr` does not scale.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        lazy_update: Whether a sparse gradient updates only the rows that it stores. Otherwise the
            other rows are updated with a gradient of zero. With `out=weight`, "exact" gives the
            latter result, but defers the work on a row until it is read.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    params = lazy_update, clip_gradient, lr, wd, beta1, beta2, epsilon, eta
    return adamw_unless_overflowed((weight, grad, weight32, mean, var), rescale_grad, params, out)


def adamw_unless_overflowed(
    inputs: Sequence[Array[A] | None], rescale: Array[A] | float, params: Params, out: A | None
) -> A:
    """`params` are those of `algorithms.adamw`, without `rescale_grad`."""
    if isinstance(rescale, Array):
        return _adamw_by_array(*inputs, rescale, params=params, out=out)
    with naming("adamw_update"):
        rescale = as_float(rescale, "rescale_grad")
    if rescale and math.isfinite(rescale):
        return algorithms.adamw(inputs, (params[0], rescale, *params[1:]), out)
    return identity(inputs[0], out=out)  # type: ignore[arg-type]


# An operator, so that a graph can infer the result without reading the factor.
@composite(
    "adamw_update",
    like_input,
    nests=True,
    variant="scaled",
    variadic=True,
    mutates=(2, 3, 4),
    attributes=("lazy_update", "clip_gradient", "lr", "wd", "beta1", "beta2", "epsilon", "eta"),
)
def _adamw_by_array(inputs: Sequence[Any], *params: object, out: Any = None) -> Any:
    with naming("adamw_update"):
        rescale = inputs[-1].asscalar()
    return adamw_unless_overflowed(inputs[:-1], rescale, params, out)


@public("lamb_direction_update")
def lamb_update_phase1(
    weight: Array[A],
    grad: Array[A],
    mean: Array[A],
    var: Array[A],
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    t: int | None = None,
    bias_correction: bool = True,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the direction of a step of LAMB, for `lamb_update_phase2`.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        direction = mean / (sqrt(var) + epsilon) + wd * weight

    `mean` and `var` are updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight` may be row-sparse. The result has
    the storage type of `weight`.

    Args:
        weight: The parameter, of a floating-point type.
        grad: Its gradient, of the same shape.
        mean: The running mean of the gradient, with the shape of `weight`.
        var: The running mean of its square, with the shape of `weight`.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        t: The number of this step, from 1. It is required with `bias_correction`.
        bias_correction: Whether the direction uses `mean / (1 - beta1**t)` and
            `var / (1 - beta2**t)`.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.

    Returns:
        The direction, with the shape of `weight`.
    """
    age = t if bias_correction else math.inf
    params = False, rescale_grad, clip_gradient, 0.0, wd, beta1, beta2, epsilon, age
    return algorithms.lamb_direction((weight, grad, None, mean, var), params, out)


@public("lamb_direction_update")
def mp_lamb_update_phase1(
    weight: Array[A],
    grad: Array[A],
    mean: Array[A],
    var: Array[A],
    weight32: Array[A],
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    t: int | None = None,
    bias_correction: bool = True,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the direction of a step of LAMB, in mixed precision.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        direction = mean / (sqrt(var) + epsilon) + wd * weight32

    `mean` and `var` are updated in place.

    Storage types: `grad` may be CSR or row-sparse, and `weight32` may be row-sparse. The result has
    the storage type of `weight32`.

    Args:
        weight: The parameter, usually in float16. `weight32` is read in its place.
        grad: Its gradient, of the same shape.
        mean: The running mean of the gradient, with the shape of `weight`.
        var: The running mean of its square, with the shape of `weight`.
        weight32: The float32 copy of `weight`.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        t: The number of this step, from 1. It is required with `bias_correction`.
        bias_correction: Whether the direction uses `mean / (1 - beta1**t)` and
            `var / (1 - beta2**t)`.
        wd: The weight decay.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.

    Returns:
        The float32 direction, for `mp_lamb_update_phase2`.
    """
    grad = cast(multiply(grad, rescale_grad), FLOAT32)  # MXNet rounds this product too
    params = beta1, beta2, epsilon, t, bias_correction, wd, 1.0, clip_gradient
    return lamb_update_phase1(weight32, grad, mean, var, *params, out)


@public("lamb_trusted")
def lamb_update_phase2(
    weight: Array[A],
    g: Array[A],
    r1: Array[A],
    r2: Array[A],
    lr: float,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Take a step of LAMB, in the direction that `lamb_update_phase1` returned.

        ratio = clip(r1, lower_bound, upper_bound) / r2
        weight = weight - lr * ratio * g

    The ratio is 1 if its numerator or its denominator is 0.

    Storage types: `weight` may be row-sparse, and the result has its storage type. The others are
    dense.

    Args:
        weight: The parameter, of a floating-point type.
        g: The direction from the first phase.
        r1: The L2 norm of the weight, as an array of one element.
        r2: The L2 norm of `g`, as an array of one element.
        lr: The learning rate.
        lower_bound: A lower bound on the weight's norm. A negative number means none.
        upper_bound: An upper bound on the weight's norm. A negative number means none.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    g = _lamb_trusted(g, r1, r2, params=(lower_bound, upper_bound))
    return algorithms.sgd((weight, g, None), (False, 1.0, -1.0, lr, 0.0), out)


@public("lamb_trusted")
def mp_lamb_update_phase2(
    weight: Array[A],
    g: Array[A],
    r1: Array[A],
    r2: Array[A],
    weight32: Array[A],
    lr: float,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Take a step of LAMB in mixed precision, after `mp_lamb_update_phase1`.

        ratio = clip(r1, lower_bound, upper_bound) / r2
        weight = weight32 - lr * ratio * g

    The ratio is 1 if its numerator or its denominator is 0. Unlike in the other mixed-precision
    updates, `weight32` is only read, and does not change.

    Storage types: `weight` may be row-sparse, and the result has its storage type. The others are
    dense.

    Args:
        weight: The parameter, usually in float16.
        g: The direction from the first phase.
        r1: The L2 norm of the weight, as an array of one element.
        r2: The L2 norm of `g`, as an array of one element.
        weight32: The float32 copy of `weight`.
        lr: The learning rate.
        lower_bound: A lower bound on the weight's norm. A negative number means none.
        upper_bound: An upper bound on the weight's norm. A negative number means none.

    Returns:
        The new weight. Pass `out=weight` to update it in place.
    """
    g = _lamb_trusted(g, r1, r2, params=(lower_bound, upper_bound))
    return algorithms.sgd((weight, g, identity(weight32)), (False, 1.0, -1.0, lr, 0.0), out)


@builtin("lamb_trusted", like_input, dtypes="float", indices=(1, 2))
def _lamb_trusted(xp: Xp, g: Buffer, r1: Buffer, r2: Buffer, lower: float, upper: float) -> Buffer:
    size, slope = r1.reshape(1).astype(float), r2.reshape(1).astype(float)
    return (g * algorithms.lamb_trust(xp, size, slope, lower, upper)).astype(g.dtype, copy=False)  # type: ignore[no-any-return]


@_lamb_trusted.check
def _check(g: Shaped, r1: Shaped, r2: Shaped, lower: float, upper: float) -> tuple[float, float]:
    if math.prod(r1.shape) != 1 or math.prod(r2.shape) != 1:
        raise ValueError("r1 and r2 must hold one number each")
    return as_float(lower, "lower_bound"), as_float(upper, "upper_bound")
