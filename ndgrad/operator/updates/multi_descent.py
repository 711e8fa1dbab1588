"""SGD updates that take several weights in one call."""

from __future__ import annotations

from collections.abc import Sequence

from ndgrad.core.array import A, Array
from ndgrad.core.errors import InvalidValueError
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.registry import public
from ndgrad.operator.updates import algorithms
from ndgrad.operator.updates.multi_tensor import side_by_side, update_each
from ndgrad.operator.updates.update_operator import UpdateOperator

__all__ = [
    "multi_mp_sgd_mom_update", "multi_mp_sgd_update", "multi_sgd_mom_update", "multi_sgd_update",
    "preloaded_multi_mp_sgd_mom_update", "preloaded_multi_mp_sgd_update",
    "preloaded_multi_sgd_mom_update", "preloaded_multi_sgd_update",
]  # fmt: skip


def _sgd_family(
    operator: UpdateOperator,
    mixed: bool,
    data: Sequence[Array[A]],
    rates: tuple[Sequence[float], Sequence[float]] | None,
    numbers: Sequence[float],
    count: int,
    out: Out[A],
) -> Results[A]:
    """`rates` is the pair of `lrs` and `wds`, or None if those are the last two of `data`."""
    name, size = f"multi_{'mp_' * mixed}{operator.name}", 2 + len(operator.states) + mixed
    if len(data) != (needed := size * count + (0 if rates else 2)):
        raise InvalidValueError(
            f"{name}: num_weights={count} needs {needed} arrays, not {len(data)}"
        )
    lrs, wds = rates or data[-2:]
    rescale, clip, *constants = numbers
    calls = []
    for i, (target, lr, wd) in enumerate(side_by_side(name, count, out, lrs=lrs, wds=wds)):
        weight, grad, *states = data[i * size : (i + 1) * size]
        master = states.pop() if mixed else None
        params = False, rescale, clip, lr, wd, *constants
        calls.append(((weight, grad, master, *states), params, target))
    return update_each(operator, calls)


@public("sgd_update")
def multi_sgd_update(
    *data: Array[A],
    lrs: Sequence[float],
    wds: Sequence[float],
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `sgd_update` to several weights in one call.

        g = clip(rescale_grad * grad)
        weight = weight - lr * (g + wd * weight)

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        *data: The arrays `weight` and `grad` of the first weight, then those of the second, and so
            on.
        lrs: The learning rate of each weight.
        wds: The weight decay of each weight.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        num_weights: The number of weights.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    numbers = rescale_grad, clip_gradient
    return _sgd_family(algorithms.sgd, False, data, (lrs, wds), numbers, num_weights, out)


@public("sgd_mom_update")
def multi_sgd_mom_update(
    *data: Array[A],
    lrs: Sequence[float],
    wds: Sequence[float],
    momentum: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `sgd_mom_update` to several weights in one call.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - lr * (g + wd * weight)
        weight = weight + mom

    `mom` is updated in place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        *data: The arrays `weight`, `grad` and `mom` of the first weight, then those of the second,
            and so on.
        lrs: The learning rate of each weight.
        wds: The weight decay of each weight.
        momentum: The share of `mom` that is kept at each step.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        num_weights: The number of weights.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    numbers = rescale_grad, clip_gradient, momentum
    return _sgd_family(algorithms.sgd_mom, False, data, (lrs, wds), numbers, num_weights, out)


@public("sgd_update")
def multi_mp_sgd_update(
    *data: Array[A],
    lrs: Sequence[float],
    wds: Sequence[float],
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `mp_sgd_update` to several weights in one call.

        g = clip(rescale_grad * grad)
        weight32 = weight32 - lr * (g + wd * weight32)

    Each result is `weight32`, rounded to the dtype of `weight`. `weight32` is updated in place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        *data: The arrays `weight`, `grad` and `weight32` of the first weight, then those of the
            second, and so on.
        lrs: The learning rate of each weight.
        wds: The weight decay of each weight.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        num_weights: The number of weights.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    numbers = rescale_grad, clip_gradient
    return _sgd_family(algorithms.sgd, True, data, (lrs, wds), numbers, num_weights, out)


@public("sgd_mom_update")
def multi_mp_sgd_mom_update(
    *data: Array[A],
    lrs: Sequence[float],
    wds: Sequence[float],
    momentum: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `mp_sgd_mom_update` to several weights in one call.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - lr * (g + wd * weight32)
        weight32 = weight32 + mom

    Each result is `weight32`, rounded to the dtype of `weight`. `mom` and `weight32` are updated in
    place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        *data: The arrays `weight`, `grad`, `mom` and `weight32` of the first weight, then those of
            the second, and so on.
        lrs: The learning rate of each weight.
        wds: The weight decay of each weight.
        momentum: The share of `mom` that is kept at each step.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        num_weights: The number of weights.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    numbers = rescale_grad, clip_gradient, momentum
    return _sgd_family(algorithms.sgd_mom, True, data, (lrs, wds), numbers, num_weights, out)


@public("sgd_update")
def preloaded_multi_sgd_update(
    *data: Array[A],
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `sgd_update` to several weights, with their rates given as arrays.

        g = clip(rescale_grad * grad)
        weight = weight - lr * (g + wd * weight)

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        *data: The arrays `weight` and `grad` of the first weight, then those of the second, and so
            on. The last two arrays hold the learning rates and the weight decays, each of shape
            `(num_weights,)`.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        num_weights: The number of weights.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    numbers = rescale_grad, clip_gradient
    return _sgd_family(algorithms.sgd, False, data, None, numbers, num_weights, out)


@public("sgd_mom_update")
def preloaded_multi_sgd_mom_update(
    *data: Array[A],
    momentum: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `sgd_mom_update` to several weights, with their rates given as arrays.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - lr * (g + wd * weight)
        weight = weight + mom

    `mom` is updated in place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        *data: The arrays `weight`, `grad` and `mom` of the first weight, then those of the second,
            and so on. The last two arrays hold the learning rates and the weight decays, each of
            shape `(num_weights,)`.
        momentum: The share of `mom` that is kept at each step.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        num_weights: The number of weights.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    numbers = rescale_grad, clip_gradient, momentum
    return _sgd_family(algorithms.sgd_mom, False, data, None, numbers, num_weights, out)


@public("sgd_update")
def preloaded_multi_mp_sgd_update(
    *data: Array[A],
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `mp_sgd_update` to several weights, with their rates given as arrays.

        g = clip(rescale_grad * grad)
        weight32 = weight32 - lr * (g + wd * weight32)

    Each result is `weight32`, rounded to the dtype of `weight`. `weight32` is updated in place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        *data: The arrays `weight`, `grad` and `weight32` of the first weight, then those of the
            second, and so on. The last two arrays hold the learning rates and the weight decays,
            each of shape `(num_weights,)`.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        num_weights: The number of weights.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    numbers = rescale_grad, clip_gradient
    return _sgd_family(algorithms.sgd, True, data, None, numbers, num_weights, out)


@public("sgd_mom_update")
def preloaded_multi_mp_sgd_mom_update(
    *data: Array[A],
    momentum: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: int = 1,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply `mp_sgd_mom_update` to several weights, with their rates given as arrays.

        g = clip(rescale_grad * grad)
        mom = momentum * mom - lr * (g + wd * weight32)
        weight32 = weight32 + mom

    Each result is `weight32`, rounded to the dtype of `weight`. `mom` and `weight32` are updated in
    place.

    Storage types: gradients may be CSR or row-sparse, and weights may be row-sparse. Every row is
    updated.

    Args:
        *data: The arrays `weight`, `grad`, `mom` and `weight32` of the first weight, then those of
            the second, and so on. The last two arrays hold the learning rates and the weight
            decays, each of shape `(num_weights,)`.
        momentum: The share of `mom` that is kept at each step.
        rescale_grad: A factor on the gradient, such as `1 / batch_size`.
        clip_gradient: `clip` limits each element to this magnitude. A negative number means no
            limit.
        num_weights: The number of weights.

    Returns:
        The list of new weights, or the array itself if there is one. Pass the list of weights as
        `out` to update them in place.
    """
    numbers = rescale_grad, clip_gradient, momentum
    return _sgd_family(algorithms.sgd_mom, True, data, None, numbers, num_weights, out)
