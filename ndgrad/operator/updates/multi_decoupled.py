"""AdamW and LAMB updates that take several weights in one call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ndgrad.core.array import A, Array
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.registry import public
from ndgrad.operator.updates import algorithms
from ndgrad.operator.updates.decoupled import adamw_unless_overflowed
from ndgrad.operator.updates.multi_tensor import as_results, side_by_side, update_each


@public("adamw_update")
def multi_mp_adamw_update(
    weights: Sequence[Array[A]],
    grads: Sequence[Array[A]],
    mean: Sequence[Array[A]],
    var: Sequence[Array[A]],
    weights32: Sequence[Array[A]] | None,
    rescale_grad: Array[A] | float,
    lrs: Sequence[float],
    wds: Sequence[float],
    etas: Sequence[float],
    out: Out[A] = None,
    name: str | None = None,
    size: int = 0,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    clip_gradient: float = -1.0,
) -> Results[A]:
    """Apply `mp_adamw_update` to several weights in one call.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        weight32 = weight32 - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight32)

    Each result is `weight32`, rounded to the dtype of its weight. `mean`, `var` and `weights32` are
    updated in place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        weights: The parameters.
        grads: The gradient of each weight.
        mean: The running mean of each gradient.
        var: The running mean of each squared gradient.
        weights32: The float32 copy of each weight.
        rescale_grad: A factor on the gradient: a number, or an array of one element. If it is 0,
            infinite or NaN, as after an overflow in float16, the step is skipped.
        lrs: The learning rate of each weight.
        wds: The weight decay of each weight.
        etas: A factor on the whole step of each weight.
        size: The number of weights, which is checked unless it is 0.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    arrays = {"weights": weights, "grads": grads, "weights32": weights32, "mean": mean, "var": var}
    rows = side_by_side(
        "multi_adamw_update", size or len(weights), out, lrs=lrs, wds=wds, etas=etas, **arrays
    )
    calls = []
    for target, lr, wd, eta, *inputs in rows:
        numbers = clip_gradient, lr, wd, beta1, beta2, epsilon, eta
        algorithms.adamw.check(inputs, (False, 1.0, *numbers), target)
        calls.append((inputs, rescale_grad, (False, *numbers), target))
    return as_results([adamw_unless_overflowed(*call) for call in calls])


@public("adamw_update")
def multi_adamw_update(
    weights: Sequence[Array[A]],
    grads: Sequence[Array[A]],
    mean: Sequence[Array[A]],
    var: Sequence[Array[A]],
    rescale_grad: Array[A] | float,
    lrs: Sequence[float],
    wds: Sequence[float],
    etas: Sequence[float],
    out: Out[A] = None,
    name: str | None = None,
    size: int = 0,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    clip_gradient: float = -1.0,
) -> Results[A]:
    """Apply `adamw_update` to several weights in one call.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        weight = weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)

    `mean` and `var` are updated in place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        weights: The parameters.
        grads: The gradient of each weight.
        mean: The running mean of each gradient.
        var: The running mean of each squared gradient.
        rescale_grad: A factor on the gradient: a number, or an array of one element. If it is 0,
            infinite or NaN, as after an overflow in float16, the step is skipped.
        lrs: The learning rate of each weight.
        wds: The weight decay of each weight.
        etas: A factor on the whole step of each weight.
        size: The number of weights, which is checked unless it is 0.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    settings = rescale_grad, lrs, wds, etas, out, name, size, beta1, beta2, epsilon, clip_gradient
    return multi_mp_adamw_update(weights, grads, mean, var, None, *settings)


@public("lamb_update")
def multi_mp_lamb_update(
    weights: Sequence[Array[A]],
    grads: Sequence[Array[A]],
    mean: Sequence[Array[A]],
    var: Sequence[Array[A]],
    weights32: Sequence[Array[A]] | None,
    step_count: Sequence[int],
    lrs: Sequence[float],
    wds: Sequence[float],
    out: Out[A] = None,
    num_tensors: int = 0,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    rescale_grad: float = 1.0,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
    clip_gradient: float = -1.0,
    bias_correction: bool = True,
) -> Results[A]:
    """Take a whole step of LAMB for each of several weights, in mixed precision.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        direction = mean / (sqrt(var) + epsilon) + wd * weight32
        ratio = clip(norm(weight32), lower_bound, upper_bound) / norm(direction)
        weight32 = weight32 - lr * ratio * direction

    The ratio is 1 if its numerator or its denominator is 0. Each result is `weight32`, rounded to
    the dtype of its weight. `mean`, `var` and `weights32` are updated in place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        weights: The parameters.
        grads: The gradient of each weight.
        mean: The running mean of each gradient.
        var: The running mean of each squared gradient.
        weights32: The float32 copy of each weight.
        step_count: The number of this step for each weight, from 1.
        lrs: The learning rate of each weight.
        wds: The weight decay of each weight.
        num_tensors: The number of weights, which is checked unless it is 0.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        lower_bound: A lower bound on the weight's norm. A negative number means none.
        upper_bound: An upper bound on the weight's norm. A negative number means none.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        bias_correction: Whether the direction uses `mean / (1 - beta1**t)` and
            `var / (1 - beta2**t)`, where `t` is the step count.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    arrays = {"weights": weights, "grads": grads, "weights32": weights32, "mean": mean, "var": var}
    numbers = {"lrs": lrs, "wds": wds, "step_count": step_count}
    rows = side_by_side("multi_lamb_update", num_tensors or len(weights), out, **numbers, **arrays)
    calls = []
    for target, lr, wd, t, *inputs in rows:
        age = t if bias_correction else math.inf
        with naming("multi_lamb_update"):
            algorithms.lamb_constants(beta1, beta2, epsilon, age)  # which refuses a bad step
        constants = beta1, beta2, epsilon, age, lower_bound, upper_bound
        params = False, rescale_grad, clip_gradient, lr, wd, *constants
        calls.append((inputs, params, target))
    return update_each(algorithms.lamb, calls)


@public("lamb_update")
def multi_lamb_update(
    weights: Sequence[Array[A]],
    grads: Sequence[Array[A]],
    mean: Sequence[Array[A]],
    var: Sequence[Array[A]],
    step_count: Sequence[int],
    lrs: Sequence[float],
    wds: Sequence[float],
    out: Out[A] = None,
    num_tensors: int = 0,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    rescale_grad: float = 1.0,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
    clip_gradient: float = -1.0,
    bias_correction: bool = True,
) -> Results[A]:
    """Take a whole step of LAMB for each of several weights.

        g = clip(rescale_grad * grad)
        mean = beta1 * mean + (1 - beta1) * g
        var = beta2 * var + (1 - beta2) * g**2
        direction = mean / (sqrt(var) + epsilon) + wd * weight
        ratio = clip(norm(weight), lower_bound, upper_bound) / norm(direction)
        weight = weight - lr * ratio * direction

    The ratio is 1 if its numerator or its denominator is 0. `mean` and `var` are updated in place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        weights: The parameters.
        grads: The gradient of each weight.
        mean: The running mean of each gradient.
        var: The running mean of each squared gradient.
        step_count: The number of this step for each weight, from 1.
        lrs: The learning rate of each weight.
        wds: The weight decay of each weight.
        num_tensors: The number of weights, which is checked unless it is 0.
        beta1: The decay rate of `mean`.
        beta2: The decay rate of `var`.
        epsilon: A small number that avoids dividing by zero.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        lower_bound: A lower bound on the weight's norm. A negative number means none.
        upper_bound: An upper bound on the weight's norm. A negative number means none.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        bias_correction: Whether the direction uses `mean / (1 - beta1**t)` and
            `var / (1 - beta2**t)`, where `t` is the step count.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    steps = step_count, lrs, wds, out, num_tensors, beta1, beta2, epsilon, rescale_grad
    limits = lower_bound, upper_bound, clip_gradient, bias_correction
    return multi_mp_lamb_update(weights, grads, mean, var, None, *steps, *limits)


# A graph has no lists of inputs, so it calls AdamW and LAMB with the arrays in one run.
def _lists(name: str, data: Sequence[Array[A]], count: int) -> list[Any]:
    """The weights, the gradients, the two averages, and the float32 weights or None."""
    if not data or len(data) not in (4 * count, 5 * count):
        raise InvalidValueError(
            f"{name}: each of {count} weights needs 4 arrays, or 5 with a float32 copy, "
            f"but there are {len(data)}"
        )
    size = len(data) // count
    return [data[i::size] if i < size else None for i in range(5)]


@public("adamw_update", "_multi_mp_adamw_update")
def _multi_adamw_update(
    *data: Array[A],
    lrs: Sequence[float],
    wds: Sequence[float],
    etas: Sequence[float],
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """`multi_adamw_update` on each weight's arrays in turn, and then `rescale_grad`."""
    weights, grads, mean, var, masters = _lists("multi_adamw_update", data[:-1], num_weights)
    settings = data[-1], lrs, wds, etas, out, name, 0, beta1, beta2, epsilon, clip_gradient
    return multi_mp_adamw_update(weights, grads, mean, var, masters, *settings)


@public("lamb_update", "_multi_mp_lamb_update")
def _multi_lamb_update(
    *data: Array[A],
    learning_rates: Sequence[float],
    wds: Sequence[float],
    step_count: Sequence[int],
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    rescale_grad: float = 1.0,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
    clip_gradient: float = -1.0,
    bias_correction: bool = True,
    num_tensors: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """`multi_lamb_update` on each weight's arrays in turn."""
    weights, grads, mean, var, masters = _lists("multi_lamb_update", data, num_tensors)
    steps = step_count, learning_rates, wds, out, 0, beta1, beta2, epsilon, rescale_grad
    limits = lower_bound, upper_bound, clip_gradient, bias_correction
    return multi_mp_lamb_update(weights, grads, mean, var, masters, *steps, *limits)
