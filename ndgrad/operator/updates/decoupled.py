"""The update operators of AdamW and LAMB, whose weight decay bypasses the running averages."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_float
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.conversion import cast, identity
from ndgrad.operator.elementwise.arithmetic import multiply
from ndgrad.operator.registry import public
from ndgrad.operator.updates import algorithms
from ndgrad.operator.updates.step import Laziness

__all__ = [
    "lamb_update_phase1", "lamb_update_phase2", "mp_lamb_update_phase1", "mp_lamb_update_phase2",
]  # fmt: skip


@public("adamw_update")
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
    """`weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)`, with Adam's averages.

    If `rescale_grad` is 0, inf or NaN, as after an overflow in float16, the step is skipped.
    """
    numbers = clip_gradient, lr, wd, beta1, beta2, epsilon, eta
    return adamw_unless_overflowed(
        (weight, grad, None, mean, var), lazy_update, rescale_grad, numbers, out
    )


@public("adamw_update")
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
    """`adamw_update` of `weight32` in place; the result is that, in the dtype of `weight`."""
    numbers = clip_gradient, lr, wd, beta1, beta2, epsilon, eta
    return adamw_unless_overflowed(
        (weight, grad, weight32, mean, var), lazy_update, rescale_grad, numbers, out
    )


def adamw_unless_overflowed(
    inputs: Any, lazy: Laziness, rescale: Any, numbers: Any, out: A | None
) -> A:
    with naming("adamw_update"):
        number = rescale.asscalar() if hasattr(rescale, "asscalar") else rescale
        rescale = as_float(number, "rescale_grad")
    if rescale and math.isfinite(rescale):
        return algorithms.adamw(inputs, (lazy, rescale, *numbers), out)
    return identity(inputs[0], out=out)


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
    """Update LAMB's averages for step number `t`, and return the direction of that step."""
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
    """`lamb_update_phase1` of `weight32`, which stands in for `weight`."""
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
    """`weight - lr * g * r1 / r2`, where `r1` is the weight's norm, within bounds, and `r2` g's."""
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
    """`lamb_update_phase2` of `weight32`, in `weight`'s dtype. As in MXNet, `weight32` stays."""
    g = _lamb_trusted(g, r1, r2, params=(lower_bound, upper_bound))
    return algorithms.sgd((weight, g, identity(weight32)), (False, 1.0, -1.0, lr, 0.0), out)


@builtin("lamb_trusted", like_input, dtypes="float", indices=(1, 2))
def _lamb_trusted(xp: Xp, g: Buffer, r1: Buffer, r2: Buffer, lower: float, upper: float) -> Buffer:
    size, slope = r1.reshape(1).astype(float), r2.reshape(1).astype(float)
    return (g * algorithms.lamb_trust(xp, size, slope, lower, upper)).astype(g.dtype, copy=False)  # type: ignore[no-any-return]


@_lamb_trusted.check
def _check(g: Shaped, r1: Shaped, r2: Shaped, lower: Any, upper: float) -> tuple[float, float]:
    if math.prod(r1.shape) != 1 or math.prod(r2.shape) != 1:
        raise ValueError("r1 and r2 must hold one number each")
    return as_float(lower, "lower_bound"), as_float(upper, "upper_bound")
