"""Activation functions, and the piecewise functions that resemble them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Storage
from ndgrad.operator.arguments import as_float
from ndgrad.operator.elementwise.families import differentiate, entrywise, keep_sparse, unary
from ndgrad.operator.kernels.formula import Formula
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray


@tunable("activations")
def _relu(xp: Xp, x: Buffer, out: Buffer | None = None) -> Buffer:
    return xp.maximum(x, x.dtype.type(0))


@tunable("activations", by="y")
def _relu_gradient(xp: Xp, dy: Buffer, y: Buffer, out: Buffer | None = None) -> Buffer:
    return dy * xp.sign(y)  # NaN stays, so that a diverged run shows


@tunable("activations")
def _sigmoid(xp: Xp, x: Buffer, out: Buffer | None = None) -> Buffer:
    return 1 / (1 + xp.exp(-x))


@tunable("activations", by="y")
def _sigmoid_gradient(xp: Xp, dy: Buffer, y: Buffer, out: Buffer | None = None) -> Buffer:
    return dy * y * (1 - y)


@tunable("activations", by="y")
def _tanh_gradient(xp: Xp, dy: Buffer, y: Buffer, out: Buffer | None = None) -> Buffer:
    return dy - dy * y * y


# fmt: off
relu = unary("relu", "max(x, 0).", Formula(_relu, fused=True),
             Formula(_relu_gradient, fused=True), keeps_zero=True, exact=True)
sigmoid = unary("sigmoid", "1 / (1 + exp(-x)).", Formula(_sigmoid, fused=True),
                Formula(_sigmoid_gradient, fused=True))
tanh = unary("tanh", "The hyperbolic tangent.", "tanh", Formula(_tanh_gradient, fused=True),
             keeps_zero=True)
softsign = unary("softsign", "x / (1 + |x|).", lambda xp, x: x / (1 + xp.abs(x)),
                 lambda xp, dy, x: dy / xp.square(1 + xp.abs(x)), keeps_zero=True)
# fmt: on


@public("hard_sigmoid")
def hard_sigmoid(
    data: NDArray,
    alpha: float = 0.2,
    beta: float = 0.5,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """`alpha * x + beta`, clipped to the range from 0 to 1."""
    return _hard_sigmoid(data, params=(alpha, beta), out=out)


_hard_sigmoid = entrywise(
    "hard_sigmoid", lambda xp, x, alpha, beta: xp.clip(alpha * x + beta, 0, 1), dtypes="float"
)
_hard_sigmoid.check(lambda x, alpha, beta: (as_float(alpha, "alpha"), as_float(beta, "beta")))
differentiate(_hard_sigmoid, lambda xp, dy, y, alpha: dy * alpha * ((y > 0) & (y < 1)))


@public("smooth_l1")
def smooth_l1(
    data: NDArray, scalar: float = 1.0, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """Huber's loss: `(scalar * x) ** 2 / 2` near 0, and a line of slope 1 or -1 further out."""
    return _smooth_l1(data, params=(scalar,), out=out)


def _huber(xp: Xp, x: Buffer, scalar: float) -> Buffer:
    size, curvature = xp.abs(x), scalar * scalar
    return xp.where(size > 1 / curvature, size - 0.5 / curvature, 0.5 * curvature * x * x)


_smooth_l1 = entrywise("smooth_l1", _huber, dtypes="float")
keep_sparse(_smooth_l1, always=True)
differentiate(_smooth_l1, lambda xp, dy, x, scalar: dy * xp.clip(x * (scalar * scalar), -1, 1))


@_smooth_l1.check
def _check_smooth_l1(x: Storage, scalar: float) -> tuple[float]:
    if not as_float(scalar, "scalar") * scalar > 0:
        raise ValueError(f"scalar must be a number other than 0, not {scalar}")
    return (float(scalar),)
