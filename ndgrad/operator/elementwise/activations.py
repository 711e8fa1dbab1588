"""Activation functions, and the piecewise functions that resemble them."""

from __future__ import annotations

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_float
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.elementwise.families import Entrywise, differentiate, keep_sparse, unary
from ndgrad.operator.registry import public

__all__ = ["hard_sigmoid", "relu", "sigmoid", "smooth_l1", "softsign", "tanh"]

# The sign passes NaN on, so that a diverged run shows.
# fmt: off
relu = unary("relu", "The rectified linear unit of each entry: `max(x, 0)`.",
             lambda xp, x: xp.maximum(x, x.dtype.type(0)), lambda xp, dy, y: dy * xp.sign(y),
             saves=(OUTPUT,), keeps_zero=True, exact=True, example=("[-1, 2]", "[0., 2.]"))
sigmoid = unary("sigmoid", "The logistic function of each entry: `1 / (1 + exp(-x))`.",
                lambda xp, x: 1 / (1 + xp.exp(-x)), lambda xp, dy, y: dy * y * (1 - y),
                saves=(OUTPUT,), example=("[-1000, 0, 1000]", "[0. , 0.5, 1. ]"))
tanh = unary("tanh", "The hyperbolic tangent of each entry, which lies from -1 to 1.", "tanh",
             lambda xp, dy, y: dy - dy * y * y, saves=(OUTPUT,), keeps_zero=True,
             example=("[-1000, 0]", "[-1.,  0.]"))
softsign = unary("softsign", "Each entry squashed to between -1 and 1: `x / (1 + abs(x))`.",
                 lambda xp, x: x / (1 + xp.abs(x)),
                 lambda xp, dy, x: dy / xp.square(1 + xp.abs(x)), keeps_zero=True)
# fmt: on


@public("hard_sigmoid")
def hard_sigmoid(
    data: Array[A],
    alpha: float = 0.2,
    beta: float = 0.5,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A piecewise linear sigmoid of each entry: `clip(alpha * x + beta, 0, 1)`.

    Storage types: dense only.

    Args:
        data: An array of floats, of any shape.
        alpha: The slope.
        beta: The value at 0, before clipping.
    """
    return _hard_sigmoid(data, params=(alpha, beta), out=out)


_hard_sigmoid = Entrywise(
    "hard_sigmoid",
    lambda xp, x, alpha, beta: xp.clip(alpha * x + beta, 0, 1),
    dtypes="float",
    attributes=("alpha", "beta"),
)
_hard_sigmoid.check(lambda x, alpha, beta: (as_float(alpha, "alpha"), as_float(beta, "beta")))
differentiate(
    _hard_sigmoid, lambda xp, dy, y, alpha, beta: dy * alpha * ((y > 0) & (y < 1)), (OUTPUT,)
)


@public("smooth_l1")
def smooth_l1(
    data: Array[A], scalar: float = 1.0, out: A | None = None, name: str | None = None
) -> A:
    """The smooth L1 (Huber) loss of each entry: quadratic near 0, and linear further out.

        (scalar * x) ** 2 / 2        if abs(x) < 1 / scalar ** 2
        abs(x) - 0.5 / scalar ** 2   otherwise

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: An array of floats, of any shape; usually predictions minus targets.
        scalar: Sets the width of the quadratic part, which narrows as it grows. It must not be 0.

    Examples:
        >>> mx.nd.smooth_l1(mx.nd.array([0.5, -3])).asnumpy()
        array([0.125, 2.5  ], dtype=float32)
    """
    return _smooth_l1(data, params=(scalar,), out=out)


def _huber(xp: Xp, x: Buffer, scalar: float) -> Buffer:
    size, curvature = xp.abs(x), scalar * scalar
    return xp.where(size > 1 / curvature, size - 0.5 / curvature, 0.5 * curvature * x * x)


_smooth_l1 = Entrywise("smooth_l1", _huber, dtypes="float", attributes=("scalar",))
keep_sparse(_smooth_l1, always=True)
differentiate(_smooth_l1, lambda xp, dy, x, scalar: dy * xp.clip(x * (scalar * scalar), -1, 1))


@_smooth_l1.check
def _check_smooth_l1(x: Shaped, scalar: float) -> tuple[float]:
    if not as_float(scalar, "scalar") * scalar > 0:
        raise ValueError(f"scalar must be a number other than 0, not {scalar}")
    return (float(scalar),)
