"""Softmax and its relatives."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.arguments import as_axis, as_float, one_of, reduced_shape
from ndgrad.operator.backward import CHOICE, OUTPUT, Gradients, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.plan import Typed
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable, widened

__all__ = ["SoftmaxActivation", "log_softmax", "softmax", "softmin"]


@public("softmax")
def softmax(
    data: Array[A],
    length: Array[A] | None = None,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DTypeLike | None = None,
    use_length: bool | None = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Turn scores into probabilities along an axis: `exp(x) / sum(exp(x))`.

    The maximum is subtracted first, so large scores do not overflow.

    Storage types: dense only.

    Args:
        data: Floats of any shape.
        length: How many leading elements of each slice take part; the others give 0. It has the
            shape of `data` without `axis`.
        axis: The axis that holds the classes.
        temperature: A positive number that divides the scores first.
        dtype: The floating-point type of the result, if it should differ from that of `data`.
        use_length: Must be true exactly when `length` is given.

    Returns:
        An array with the shape of `data`.

    Examples:
        >>> mx.nd.softmax(mx.nd.array([[1000, 1000], [0, -1000]])).asnumpy()
        array([[0.5, 0.5],
               [1. , 0. ]], dtype=float32)
    """
    params = (axis, temperature, dtype, use_length)
    if length is None:
        return _softmax(data, params=params, out=out)
    return _masked(data, length, params=params, out=out)


@public("log_softmax")
def log_softmax(
    data: Array[A],
    axis: int = -1,
    temperature: float | None = None,
    dtype: DTypeLike | None = None,
    use_length: bool | None = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the logarithm of the softmax along an axis: `x - log(sum(exp(x)))`.

    The result is finite even where the softmax itself rounds to 0.

    Storage types: dense only.

    Args:
        data: Floats of any shape.
        axis: The axis that holds the classes.
        temperature: A positive number that divides the scores first.
        dtype: The floating-point type of the result, if it should differ from that of `data`.
        use_length: Must be false, because only `softmax` takes lengths.

    Returns:
        An array with the shape of `data`.

    Examples:
        >>> mx.nd.log_softmax(mx.nd.array([0, -1000])).asnumpy()
        array([    0., -1000.], dtype=float32)
    """
    return _log_softmax(data, params=(axis, temperature, dtype, use_length), out=out)


@public("softmin")
def softmin(
    data: Array[A],
    axis: int = -1,
    temperature: float | None = None,
    dtype: DTypeLike | None = None,
    use_length: bool | None = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute the softmax of the negated scores along an axis: `exp(-x) / sum(exp(-x))`.

    Storage types: dense only.

    Args:
        data: Floats of any shape.
        axis: The axis that holds the classes.
        temperature: A positive number that divides the scores first.
        dtype: The floating-point type of the result, if it should differ from that of `data`.
        use_length: Must be false, because only `softmax` takes lengths.

    Returns:
        An array with the shape of `data`.
    """
    return _softmin(data, params=(axis, temperature, dtype, use_length), out=out)


@public("SoftmaxActivation")
def SoftmaxActivation(
    data: Array[A], mode: str = "instance", out: A | None = None, name: str | None = None
) -> A:
    """Apply softmax, `exp(x) / sum(exp(x))`, to each example or across the channels.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, ...)`.
        mode: "instance" normalises over all axes but the first, and "channel" over axis 1.

    Returns:
        An array with the shape of `data`.
    """
    return _by_mode(data, params=(mode,), out=out)


def along(xp: Xp, x: Buffer, axis: int) -> Buffer:
    """The positions on one axis of `x`, shaped to broadcast against it."""
    return xp.arange(x.shape[axis]).reshape((x.shape[axis],) + (1,) * (x.ndim - 1 - axis))


@tunable(cpu="nn.softmax", cuda="softmax")
@widened
def normalized_exp(
    xp: Xp, x: Buffer, lengths: Buffer | None, axis: int, scale: float, log: bool
) -> Buffer:
    """The softmax of `scale * x`, or its logarithm. `scale` may be negative.

    `lengths` are int64, in range, and shaped like `x` with size 1 on `axis`. They never come with
    `log` or a negative `scale`.
    """
    if not x.size:
        return x
    if lengths is not None:
        live = along(xp, x, axis) < lengths
        x = xp.where(live, x, -math.inf)
    y = x - (x.max if scale > 0 else x.min)(axis=axis, keepdims=True)
    if scale != 1:
        y *= scale
    if log:
        y -= xp.log(xp.exp(y).sum(axis=axis, keepdims=True))
        return y  # type: ignore[no-any-return]
    xp.exp(y, out=y)
    y /= y.sum(axis=axis, keepdims=True)
    return y if lengths is None else xp.where(live, y, 0)


@tunable(cpu="nn.softmax", cuda="softmax", by="y")
@widened
def _normalized_exp_gradient(
    xp: Xp,
    dy: Buffer,
    y: Buffer,
    lengths: Buffer | None,
    axis: int,
    scale: float,
    log: bool,
    out: Buffer | None,
) -> Buffer:
    if lengths is not None:
        dy = xp.where(along(xp, y, axis) < lengths, dy, 0)
    if log:
        dx = dy - xp.exp(y) * dy.sum(axis=axis, keepdims=True)
    else:
        dx = y * (dy - (dy * y).sum(axis=axis, keepdims=True))
    return dx if scale == 1 else dx * scale  # type: ignore[no-any-return]


def _checked(
    x: Shaped, axis: int, temperature: float | None, dtype: DTypeLike | None
) -> tuple[int, float, DType]:
    scale = 1.0
    if temperature is not None:
        if not 0 < as_float(temperature, "temperature") < math.inf:
            raise ValueError(f"temperature must be positive and finite, not {temperature}")
        scale = 1 / float(temperature)
    result = x.dtype if dtype is None else as_dtype(dtype)
    if result.kind != "f":
        raise TypeError(f"dtype must be a floating-point type, not {result}")
    return as_axis(axis, x.ndim), scale, result


def _as_type(
    xp: Xp, x: Buffer, lengths: Buffer | None, axis: int, scale: float, dtype: DType, log: bool
) -> Buffer:
    if dtype.itemsize > x.dtype.itemsize:
        x = x.astype(dtype)
    return normalized_exp(xp, x, lengths, axis, scale, log).astype(dtype, copy=False)


def _operator(name: str, sign: int, log: bool) -> Operator:
    @builtin(name, lambda x, axis, scale, dtype: Typed(x.shape, dtype), dtypes="float")
    def operator(xp: Xp, x: Buffer, axis: int, scale: float, dtype: DType) -> Buffer:
        return _as_type(xp, x, None, axis, sign * scale, dtype, log)

    @operator.check
    def check(
        x: Shaped,
        axis: int,
        temperature: float | None,
        dtype: DTypeLike | None,
        use_length: bool | None,
    ) -> tuple[int, float, DType]:
        if use_length:
            raise ValueError("use_length needs the input `length`, which only softmax takes")
        return _checked(x, axis, temperature, dtype)

    @operator.backward(saves=(OUTPUT,))
    def gradient(
        xp: Xp, wrt: Wanted, dy: Buffer, y: Buffer, axis: int, scale: float, dtype: DType
    ) -> Buffer:
        out = wrt[0].out if wrt[0].dtype == dtype else None
        return _normalized_exp_gradient(xp, dy, y, None, axis, sign * scale, log, out)

    return operator


_softmax = _operator("softmax", 1, log=False)
_log_softmax = _operator("log_softmax", 1, log=True)
_softmin = _operator("softmin", -1, log=False)


def clipped_indices(xp: Xp, indices: Buffer, most: int, shape: Shape) -> Buffer:
    """Indices of any dtype as int64 from 0 to `most`, in this shape."""
    below = xp.minimum(indices.astype(np.float64), most)
    return xp.maximum(below.astype(np.int64), 0).reshape(shape)


def check_one_per_slice(x: Shaped, values: Shaped, axis: int, what: str) -> None:
    wanted = x.shape[:axis] + x.shape[axis + 1 :] or (1,)
    if values.shape != wanted and values.shape != reduced_shape(x.shape, (axis,)):
        raise ValueError(f"{what} must have shape {wanted}, the data's without axis {axis}")


@builtin(
    "softmax_with_length",
    lambda x, length, axis, scale, dtype: Typed(x.shape, dtype),
    dtypes="float",
    indices=(1,),
)
def _masked(xp: Xp, x: Buffer, length: Buffer, axis: int, scale: float, dtype: DType) -> Kept:
    lengths = clipped_indices(xp, length, x.shape[axis], reduced_shape(x.shape, (axis,)))
    return Kept(_as_type(xp, x, lengths, axis, scale, dtype, False), lengths)


@_masked.check
def _check_masked(
    x: Shaped,
    length: Shaped,
    axis: int,
    temperature: float | None,
    dtype: DTypeLike | None,
    use_length: bool | None,
) -> tuple[int, float, DType]:
    if not use_length:
        raise ValueError("length is given, so set use_length=True")
    params = _checked(x, axis, temperature, dtype)
    check_one_per_slice(x, length, params[0], "length")
    return params


@_masked.backward(saves=(OUTPUT, CHOICE))
def _backward_masked(
    xp: Xp, wrt: Wrt, dy: Buffer, y: Buffer, lengths: Buffer, axis: int, scale: float, dtype: DType
) -> Gradients:
    out = wrt[0].out if wrt[0] and wrt[0].dtype == dtype else None
    return wrt[0] and _normalized_exp_gradient(xp, dy, y, lengths, axis, scale, False, out), None


@builtin("SoftmaxActivation", like_input, dtypes="float")
def _by_mode(xp: Xp, x: Buffer, shape: Shape) -> Buffer:
    return normalized_exp(xp, x.reshape(shape), None, 1, 1.0, False).reshape(x.shape)


@_by_mode.check
def _check_mode(x: Shaped, mode: str) -> tuple[Shape]:
    one_of(mode, ("instance", "channel"), "mode")
    if mode == "channel" and x.ndim < 2:
        raise ValueError("mode 'channel' needs at least 2 axes")
    return (x.shape if mode == "channel" else (x.shape[0], math.prod(x.shape[1:])),)


@_by_mode.backward(saves=(OUTPUT,))
def _backward_by_mode(xp: Xp, wrt: Wrt, dy: Buffer, y: Buffer, shape: Shape) -> Buffer:
    dx = _normalized_exp_gradient(
        xp, dy.reshape(shape), y.reshape(shape), None, 1, 1.0, False, None
    )
    return dx.reshape(y.shape)
