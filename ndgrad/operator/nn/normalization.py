"""The normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndgrad.core.array import A, Array, begin_write, check_write, wrap
from ndgrad.core.backend import HOST, Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import stored_values
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.arguments import (
    Axes,
    around,
    as_axis,
    as_float,
    as_fraction,
    as_int,
    reduced_shape,
)
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import Builtin, builtin, composite, like_input
from ndgrad.operator.dispatch import ForwardCall, Out, Results
from ndgrad.operator.kernels.formula import Formula
from ndgrad.operator.nn.standardization import (
    per_channel,
    rescale,
    scores,
    standardize,
    standardize_gradient,
)
from ndgrad.operator.plan import Effect, Inferred
from ndgrad.operator.registry import public
from ndgrad.operator.results import check_targets, sharing
from ndgrad.operator.schema import Auxiliary
from ndgrad.operator.tiers import statistics_dtype

__all__ = ["BatchNorm", "GroupNorm", "InstanceNorm", "LayerNorm"]


@public("BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm")
def BatchNorm(
    data: Array[A],
    gamma: Array[A],
    beta: Array[A],
    moving_mean: Auxiliary[A],
    moving_var: Auxiliary[A],
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply batch normalisation: `gamma * (data - mean) / sqrt(var + eps) + beta`.

    Each channel has its own statistics. In training, they are the mean and the biased variance over
    all other axes, and the call updates the running statistics in place:

        moving_mean = momentum * moving_mean + (1 - momentum) * mean
        moving_var = momentum * moving_var + (1 - momentum) * var

    Outside training, the running statistics are used and stay as they are.

    Storage types: dense only.

    Args:
        data: Floats with their channels on `axis`.
        gamma: The scale, of shape `(channels,)`.
        beta: The shift, of shape `(channels,)`.
        moving_mean: The running mean, of shape `(channels,)`.
        moving_var: The running variance, of shape `(channels,)`.
        eps: Added to the variance, to avoid dividing by zero.
        momentum: The share of the running statistics that is kept, from 0 to 1. PyTorch's
            `momentum` is 1 minus this.
        fix_gamma: Whether to overwrite `gamma` with ones and give it a zero gradient. Turn it off
            to learn the scale.
        use_global_stats: Whether to use the running statistics in training too, without updating
            them.
        output_mean_var: Whether to return the statistics as well.
        axis: The channel axis.
        cudnn_off: Accepted for compatibility; it has no effect.

    Returns:
        An array with the shape and dtype of `data`. With `output_mean_var`, a list of that, the
        mean and `1 / sqrt(var + eps)`, the last two of shape `(channels,)`.

    Examples:
        >>> x, gamma, beta = mx.nd.array([[1], [5]]), mx.nd.ones(1), mx.nd.zeros(1)
        >>> mean, var = mx.nd.zeros(1), mx.nd.ones(1)
        >>> with mx.autograd.train_mode():
        ...     y = mx.nd.BatchNorm(x, gamma, beta, mean, var, eps=0, momentum=0.5)
        >>> y.asnumpy().ravel()
        array([-1.,  1.], dtype=float32)
        >>> mean.asnumpy(), var.asnumpy()
        (array([1.5], dtype=float32), array([2.5], dtype=float32))
    """
    operator = _batch_training if mode.training and not use_global_stats else _batch
    inputs = data, gamma, beta, moving_mean, moving_var
    params = axis, eps, momentum, fix_gamma, output_mean_var
    if fix_gamma:
        plan = ForwardCall(operator, inputs, params, out, None).plan  # a refusal must come first
        with naming("BatchNorm"):
            targets = [] if out is None else check_targets(out, plan.results or (), plan.ctx)
        for position in plan.writes:
            check_write("BatchNorm", inputs[position])
        for target in targets:
            check_write("BatchNorm", target, *sharing(target, inputs))
        _reset(gamma)
    return operator.call_multi(*inputs, params=params, out=out)


@public("LayerNorm")
def LayerNorm(
    data: Array[A],
    gamma: Array[A],
    beta: Array[A],
    axis: int = -1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply layer normalisation: `gamma * (data - mean) / sqrt(var + eps) + beta`.

    The mean and the biased variance are taken along `axis`, for each position on the other axes.

    Storage types: dense only.

    Args:
        data: Floats of any shape.
        gamma: The scale, of shape `(data.shape[axis],)`.
        beta: The shift, of shape `(data.shape[axis],)`.
        axis: The axis to normalise.
        eps: Added to the variance, to avoid dividing by zero.
        output_mean_var: Whether to return the statistics as well.

    Returns:
        An array with the shape and dtype of `data`. With `output_mean_var`, a list of that, the
        mean and `sqrt(var + eps)`, the last two with size 1 on `axis`.

    Examples:
        >>> x, gamma, beta = mx.nd.array([[1, 5]]), mx.nd.ones(2), mx.nd.zeros(2)
        >>> mx.nd.LayerNorm(x, gamma, beta, eps=0).asnumpy()
        array([[-1.,  1.]], dtype=float32)
    """
    return _layer.call_multi(data, gamma, beta, params=(axis, eps, output_mean_var), out=out)


@public("InstanceNorm")
def InstanceNorm(
    data: Array[A],
    gamma: Array[A],
    beta: Array[A],
    eps: float = 1e-3,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply instance normalisation: `gamma * (data - mean) / sqrt(var + eps) + beta`.

    The mean and the biased variance are taken over the spatial axes, for each channel of each
    example.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, ...)`, with at least one spatial axis.
        gamma: The scale, of shape `(channels,)`.
        beta: The shift, of shape `(channels,)`.
        eps: Added to the variance, to avoid dividing by zero.

    Returns:
        An array with the shape and dtype of `data`.
    """
    return _instance(data, gamma, beta, params=(None, eps, False), out=out)


@public("GroupNorm")
def GroupNorm(
    data: Array[A],
    gamma: Array[A],
    beta: Array[A],
    num_groups: int = 1,
    eps: float = 1e-5,
    output_mean_var: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """Apply group normalisation: `gamma * (data - mean) / sqrt(var + eps) + beta`.

    The channels are split into consecutive groups. The mean and the biased variance are taken over
    each group of each example. Unlike PyTorch's layer, this has one scale and shift for each group,
    not for each channel.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, ...)`.
        gamma: The scale, of shape `(num_groups,)`.
        beta: The shift, of shape `(num_groups,)`.
        num_groups: The number of groups, which must divide the number of channels.
        eps: Added to the variance, to avoid dividing by zero.
        output_mean_var: Whether to return the statistics as well.

    Returns:
        An array with the shape and dtype of `data`. With `output_mean_var`, a list of that, the
        mean and `sqrt(var + eps)`, the last two of shape `(batch, num_groups)`.
    """
    return _group.call_multi(data, gamma, beta, params=(num_groups, eps, output_mean_var), out=out)


# A layout takes the data's shape, and gives its three-axis view and the shape of its statistics.
def _layer_layout(shape: Shape, axis: int) -> tuple[Shape, Shape]:
    axis = as_axis(axis, len(shape))
    return around(shape, axis, axis), reduced_shape(shape, (axis,))


def _instance_layout(shape: Shape, _: None) -> tuple[Shape, Shape]:
    if len(shape) < 3:
        raise ValueError("needs at least 3 axes: examples, channels and positions")
    return around(shape, 1, 1), shape[:2]


def _group_layout(shape: Shape, num_groups: int) -> tuple[Shape, Shape]:
    groups = as_int(num_groups, "num_groups", least=1)
    if len(shape) < 2 or shape[1] % groups:
        raise ValueError(f"axis 1 must hold channels that divide into {groups} groups")
    return (shape[0], groups, math.prod(shape[1:]) // groups), (shape[0], groups)


def _check_inputs(x: Shaped, parameters: Sequence[Shaped], channels: int) -> None:
    for array in (x, *parameters):
        if array.dtype.kind != "f":
            raise TypeError(f"needs a floating-point dtype, not {array.dtype}")
    names = "gamma", "beta", "moving_mean", "moving_var"
    for name, array in zip(names, parameters, strict=False):
        if array.shape != (channels,):
            raise ValueError(f"{name} must have shape {(channels,)}, not {array.shape}")


def _gradients(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer | Sequence[Buffer],
    x: Buffer,
    gamma: Buffer,
    shape: Shape,
    axes: Axes,
    eps: float,
    power: int,
) -> tuple[Buffer | None, Buffer | None, Buffer | None]:
    """`dy` is a list if the mean and `(var + eps) ** (power / 2)` were results too."""
    head, *others = dy if type(dy) is list else (dy,)
    wanted = wrt[0] is not None, wrt[1] is not None or wrt[2] is not None
    dx, dgamma, dbeta = standardize_gradient(
        xp,
        head,  # type: ignore[arg-type]
        x,
        gamma,
        shape,
        axes,
        eps,
        *wanted,
        wrt[0] and wrt[0].out,
    )
    if others and wrt[0]:
        found = scores(xp, x, shape, axes, eps)
        dmean, dspread = (each.reshape(found.mean.shape) for each in others)
        if power < 0:
            dspread = -dspread / found.divisor / found.divisor
        count = math.prod(shape[axis] for axis in axes)
        dx = dx + ((dmean + dspread * found.values) / count).reshape(x.shape)
    return dx, dgamma, dbeta


def _norm_types(x: Shaped, *others: Any) -> list[Inferred]:
    statistics = others[-1]
    return [x] if statistics is None else [x, statistics, statistics]


def _norm_operator(
    name: str, setting: str, layout: Callable[..., tuple[Shape, Shape]], axes: Axes
) -> Builtin:
    @builtin(name, _norm_types, dtypes="any", attributes=(setting, "eps", "output_mean_var"))
    def operator(
        xp: Xp,
        x: Buffer,
        gamma: Buffer,
        beta: Buffer,
        shape: Shape,
        eps: float,
        statistics: Shape | None,
    ) -> Buffer | list[Buffer]:
        y, mean, deviation = standardize(xp, x, gamma, beta, shape, axes, eps)
        if statistics is None:
            return y
        divisor = xp.hypot(deviation, math.sqrt(eps))
        return [y, *(each.reshape(statistics).astype(x.dtype) for each in (mean, divisor))]

    @operator.parameter_shapes
    def shapes(shape: Shape, setting: int | None, *_: object) -> dict[int, Shape]:
        return dict.fromkeys((1, 2), layout(shape, setting)[0][1:2])

    @operator.check
    def check(
        x: Shaped,
        gamma: Shaped,
        beta: Shaped,
        setting: int | None,
        eps: float,
        output_mean_var: bool,
    ) -> tuple[Shape, float, Shape | None]:
        shape, statistics = layout(x.shape, setting)
        _check_inputs(x, (gamma, beta), shape[1])
        return shape, as_float(eps, "eps", least=0), statistics if output_mean_var else None

    @operator.backward(saves=(0, 1))
    def gradient(
        xp: Xp,
        wrt: Wrt,
        dy: Buffer | Sequence[Buffer],
        x: Buffer,
        gamma: Buffer,
        shape: Shape,
        eps: float,
        _: object,
    ) -> Gradients:
        return _gradients(xp, wrt, dy, x, gamma, shape, axes, eps, 1)

    return operator


_layer = _norm_operator("LayerNorm", "axis", _layer_layout, (1,))
_instance = _norm_operator("InstanceNorm", "axis", _instance_layout, (2,))
_group = _norm_operator("GroupNorm", "num_groups", _group_layout, (2,))


@composite("BatchNorm_fix_gamma", like_input, nests=True, mutates=(0,))
def _reset(gamma: Array) -> Array:
    """Set `gamma` to 1. Writing only when it differs keeps earlier recorded passes valid.

    On a card, looking would mean waiting, so it is always written and its version stays.
    """
    on_host = gamma._ctx._backend is HOST
    if gamma.stype == "default" and not (on_host and (stored_values(gamma._data) == 1).all()):
        if on_host:
            begin_write("BatchNorm", wrap(gamma._data, gamma._ctx, gamma._version))
        gamma._ctx._backend.run(lambda xp: stored_values(gamma._data).fill(1))
    return gamma


def _batch_shapes(shape: Shape, axis: int, *_: object) -> dict[int, Shape]:
    return dict.fromkeys((1, 2, 3, 4), (shape[as_axis(axis, len(shape))],))


def _check_batch(
    x: Shaped,
    gamma: Shaped,
    beta: Shaped,
    mean: Shaped,
    var: Shaped,
    axis: int,
    eps: float,
    momentum: float,
    fix_gamma: bool,
    output_mean_var: bool,
) -> tuple[Shape, float, float, bool, bool]:
    shape = _layer_layout(x.shape, axis)[0]
    _check_inputs(x, (gamma, beta, mean, var), shape[1])
    momentum = as_fraction(momentum, "momentum")
    eps = as_float(eps, "eps", least=0)
    momentum = float(np.float32(momentum))  # as MXNet holds it, so that float64 statistics agree
    return shape, eps, momentum, bool(fix_gamma), bool(output_mean_var)


def _batch_types(x: Shaped, gamma: Shaped, *others: object) -> list[Inferred]:
    return [x, gamma, gamma] if others[-1] else [x]


@builtin("BatchNorm", _batch_types, effects=Effect.READS_MODE, dtypes="any")
def _batch(
    xp: Xp,
    x: Buffer,
    gamma: Buffer,
    beta: Buffer,
    moving_mean: Buffer,
    moving_var: Buffer,
    shape: Shape,
    eps: float,
    momentum: float,
    fix_gamma: bool,
    output_mean_var: bool,
) -> Kept:
    # The gradient gets these copies, so a training pass in between does not disturb it.
    dtype = statistics_dtype(xp, x.dtype)
    mean, inverse = moving_mean.astype(dtype), (moving_var.astype(dtype, copy=False) + eps) ** -0.5
    scale = inverse if fix_gamma else inverse * gamma
    y = rescale(xp, x, mean, scale, beta.astype(dtype, copy=False), shape)
    if output_mean_var:
        return Kept([y, mean.astype(gamma.dtype), inverse.astype(gamma.dtype)], (mean, inverse))
    return Kept(y, (mean, inverse))


@_batch.backward(saves=(0, 1, CHOICE))
def _backward_batch(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    x: Buffer,
    gamma: Buffer,
    statistics: tuple[Buffer, Buffer],
    shape: Shape,
    *params: float,
) -> Gradients:
    (mean, inverse), (_, _, fix_gamma, output_mean_var) = statistics, params
    dy, zero = dy[0] if output_mean_var else dy, xp.zeros_like(mean)
    dx = wrt[0] and rescale(xp, dy, zero, inverse if fix_gamma else inverse * gamma, zero, shape)
    dy, dgamma = dy.reshape(shape), zero
    if wrt[1] and not fix_gamma:
        dgamma = (dy * (x.reshape(shape) - per_channel(mean))).sum(axis=(0, 2)) * inverse
    return dx, dgamma, wrt[2] and dy.sum(axis=(0, 2), dtype=mean.dtype), None, None


_moved_mean = Formula(lambda xp, new, old, kept, taken: kept * old + taken * new)
_moved_var = Formula(lambda xp, root, old, kept, taken: kept * old + taken * root * root)


@builtin(
    "BatchNorm_training", _batch_types, effects=Effect.READS_MODE, dtypes="any", mutates=(3, 4)
)
def _batch_training(
    xp: Xp,
    x: Buffer,
    gamma: Buffer,
    beta: Buffer,
    moving_mean: Buffer,
    moving_var: Buffer,
    shape: Shape,
    eps: float,
    momentum: float,
    fix_gamma: bool,
    output_mean_var: bool,
) -> Buffer | list[Buffer]:
    gamma = xp.ones_like(gamma) if fix_gamma else gamma
    y, mean, deviation = standardize(xp, x, gamma, beta, shape, (0, 2), eps)
    mean, deviation = mean.ravel(), deviation.ravel()
    if x.size:
        weights = momentum, 1 - momentum
        moving_mean[...] = _moved_mean(xp, mean, moving_mean, *weights, out=moving_mean)
        moving_var[...] = _moved_var(xp, deviation, moving_var, *weights, out=moving_var)
    if not output_mean_var:
        return y
    inverse = 1 / xp.hypot(deviation, math.sqrt(eps))
    return [y, mean.astype(gamma.dtype), inverse.astype(gamma.dtype)]


@_batch_training.backward(saves=(0, 1))
def _backward_batch_training(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer | Sequence[Buffer],
    x: Buffer,
    gamma: Buffer,
    shape: Shape,
    *params: float,
) -> Gradients:
    eps, _, fix_gamma, _ = params
    gamma = xp.ones_like(gamma) if fix_gamma else gamma
    dx, dgamma, dbeta = _gradients(xp, wrt, dy, x, gamma, shape, (0, 2), eps, -1)
    return dx, xp.zeros_like(gamma) if fix_gamma else dgamma, dbeta, None, None


for _operator in (_batch, _batch_training):
    _operator.check(_check_batch)
    _operator.parameter_shapes(_batch_shapes)
