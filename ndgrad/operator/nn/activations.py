"""Activation functions."""

from __future__ import annotations

import math

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.arguments import as_float, one_of
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.elementwise.activations import relu, sigmoid, softsign, tanh
from ndgrad.operator.elementwise.families import Entrywise
from ndgrad.operator.kernels.formula import Formula
from ndgrad.operator.kernels.totals import dense_totals
from ndgrad.operator.plan import Effect
from ndgrad.operator.registry import public
from ndgrad.operator.routes import Kernel

__all__ = ["Activation", "LeakyReLU"]

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805
_ELEMENTWISE = {"relu": relu, "sigmoid": sigmoid, "tanh": tanh, "softsign": softsign}
_GELU_FLAT = 40  # beyond this the normal density is 0 in every dtype


@public("Activation")
def Activation(data: Array[A], act_type: str, out: A | None = None, name: str | None = None) -> A:
    """Apply an activation function to each element.

        "relu"      max(x, 0)
        "sigmoid"   1 / (1 + exp(-x))
        "tanh"      tanh(x)
        "softsign"  x / (1 + abs(x))
        "softrelu"  log(1 + exp(x)), also called softplus

    Storage types: CSR and row-sparse stay sparse under "relu", "tanh" and "softsign". The others
    are dense only.

    Args:
        data: An array of any shape.
        act_type: One of the names above.

    Returns:
        An array with the shape and dtype of `data`.

    Examples:
        >>> mx.nd.Activation(mx.nd.array([-200, 200]), act_type="softrelu").asnumpy()
        array([  0., 200.], dtype=float32)
    """
    if isinstance(act_type, str) and act_type in _ELEMENTWISE:
        return _ELEMENTWISE[act_type](data, out=out)
    with naming("Activation"):
        one_of(act_type, (*_ELEMENTWISE, "softrelu"), "act_type")
    return _softrelu(data, params=(0.0,), out=out)


@public("LeakyReLU")
def LeakyReLU(
    data: Array[A],
    gamma: Array[A] | None = None,
    act_type: str = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply a variant of ReLU that does not cut negative inputs to zero.

        "leaky"  x if x > 0, else slope * x
        "prelu"  x if x > 0, else gamma * x
        "rrelu"  x if x > 0, else r * x
        "elu"    x if x > 0, else slope * (exp(x) - 1)
        "selu"   1.0507 * (x if x > 0, else 1.6733 * (exp(x) - 1))
        "gelu"   x * (1 + erf(x / sqrt(2))) / 2

    In training, "rrelu" draws `r` for each element, uniformly between the two bounds. Otherwise `r`
    is their midpoint.

    Storage types: dense only.

    Args:
        data: Floats of any shape.
        gamma: The learned slopes of "prelu": one in all, or one for each channel on axis 1.
        act_type: One of the names above.
        slope: The factor on the negative side, for "leaky" and "elu".
        lower_bound: The smallest slope of "rrelu".
        upper_bound: The largest slope of "rrelu".

    Returns:
        An array with the shape and dtype of `data`.

    Examples:
        >>> mx.nd.LeakyReLU(mx.nd.array([-4, 4])).asnumpy()
        array([-1.,  4.], dtype=float32)
    """
    if act_type == "prelu" or gamma is not None:
        return _prelu(data, gamma, params=(act_type,), out=out)
    if act_type == "rrelu":
        return _rrelu(data, params=(lower_bound, upper_bound, mode.training), out=out)
    with naming("LeakyReLU"):
        one_of(act_type, (*_RECTIFIERS, "prelu", "rrelu"), "act_type")
    return _RECTIFIERS[act_type](data, params=(slope,), out=out)


def _gelu_gradient(xp: Xp, dy: Buffer, x: Buffer, slope: float) -> Buffer:
    x = xp.clip(x, -_GELU_FLAT, _GELU_FLAT)
    density = xp.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
    return dy * (backend_of(xp).scipy.special.ndtr(x) + x * density)  # type: ignore[no-any-return]


def _softrelu_gradient(xp: Xp, dy: Buffer, x: Buffer, slope: float) -> Buffer:
    small = xp.exp(xp.where(x > 0, -x, x))
    return dy * xp.where(x > 0, 1, small) / (1 + small)  # type: ignore[no-any-return]


def _elu(xp: Xp, x: Buffer, slope: float) -> Buffer:
    return xp.where(x > 0, x, slope * xp.expm1(x))


def _elu_gradient(xp: Xp, dy: Buffer, x: Buffer, slope: float) -> Buffer:
    return xp.where(x > 0, dy, dy * slope * xp.exp(xp.where(x > 0, 0, x)))


def _rectifier(name: str, act_type: str, formula: Kernel, derivative: Kernel) -> Entrywise:
    operator = Entrywise(name, formula, dtypes="float", attributes=("slope",), variant=act_type)
    operator.check(lambda x, slope: (as_float(slope, "slope"),))
    slopes = Formula(derivative)
    operator.backward(saves=(0,))(lambda xp, wrt, *args: slopes(xp, *args, out=wrt[0].out))
    return operator


# fmt: off
_softrelu = _rectifier("Activation", "",
                       lambda xp, x, _: xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x))),
                       _softrelu_gradient)
_RECTIFIERS = {
    "leaky": _rectifier("LeakyReLU", "", lambda xp, x, slope: xp.where(x > 0, x, slope * x),
                        lambda xp, dy, x, slope: xp.where(x > 0, dy, slope * dy)),
    "elu": _rectifier("LeakyReLU", "elu", _elu, _elu_gradient),
    "selu": _rectifier("LeakyReLU", "selu", lambda xp, x, _: SELU_SCALE * _elu(xp, x, SELU_ALPHA),
                       lambda xp, dy, x, _: SELU_SCALE * _elu_gradient(xp, dy, x, SELU_ALPHA)),
    "gelu": _rectifier("LeakyReLU", "gelu",
                       lambda xp, x, _: xp.maximum(x, -_GELU_FLAT)
                       * backend_of(xp).scipy.special.ndtr(x), _gelu_gradient),
}
# fmt: on


# Without `where`, whose branches on the host cost more than the arithmetic.
_sloped = Formula(lambda xp, x, slopes: xp.maximum(x, 0) + slopes * xp.minimum(x, 0))
_sloped_gradient = Formula(lambda xp, dy, x, slopes: dy * ((x > 0) + ~(x > 0) * slopes))
_slope_terms = Formula(lambda xp, dy, x: dy * xp.minimum(x, 0))


@builtin("LeakyReLU_prelu", like_input, dtypes="float")
def _prelu(xp: Xp, x: Buffer, gamma: Buffer, aligned: Shape) -> Buffer:
    return _sloped(xp, x, gamma.reshape(aligned))


@_prelu.parameter_shapes
def _prelu_shapes(shape: Shape, act_type: str) -> dict[int, Shape]:
    return {1: shape[1:2] or shape}


@_prelu.check
def _check_prelu(x: Shaped, gamma: Shaped, act_type: str) -> tuple[Shape]:
    if act_type != "prelu":
        raise ValueError(f"gamma belongs to act_type 'prelu', not {act_type!r}")
    aligned = gamma.shape if gamma.ndim >= x.ndim else (1, *gamma.shape)
    aligned += (1,) * (x.ndim - len(aligned))
    if len(aligned) > x.ndim or any(a not in (1, b) for a, b in zip(aligned, x.shape, strict=True)):
        raise ValueError("gamma must have one entry, or match the data's axes from axis 1 on")
    return (aligned,)


@_prelu.backward(saves=(0, 1))
def _backward_prelu(
    xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, gamma: Buffer, aligned: Shape
) -> Gradients:
    shared = tuple(axis for axis, size in enumerate(aligned) if size == 1)
    return (
        wrt[0] and _sloped_gradient(xp, dy, x, gamma.reshape(aligned), out=wrt[0].out),
        wrt[1] and dense_totals(xp, _slope_terms(xp, dy, x), shared).reshape(gamma.shape),
    )


@builtin("LeakyReLU_rrelu", like_input, effects=Effect.RANDOM | Effect.READS_MODE, dtypes="float")
def _rrelu(xp: Xp, x: Buffer, lower: float, upper: float, training: bool) -> Kept:
    share = backend_of(xp).generator.random(x.shape).astype(x.dtype) if training else 0.5
    slopes = lower + (upper - lower) * share
    return Kept(_sloped(xp, x, slopes), slopes)


@_rrelu.check
def _check_rrelu(
    x: Shaped, lower: float, upper: float, training: bool
) -> tuple[float, float, bool]:
    lower = as_float(lower, "lower_bound")
    return lower, as_float(upper, "upper_bound", least=lower), training


@_rrelu.backward(saves=(0, CHOICE))
def _backward_rrelu(xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, slopes: Buffer, *_: object) -> Buffer:
    return xp.where(x > 0, dy, slopes * dy)
