"""Polynomials, and curves that are given by samples."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.numpy.fallback import array_through_numpy, through_numpy
from ndgrad.numpy.operands import ArrayLike

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "interp", "poly", "polyadd", "polydiv", "polyfit", "polyint", "polymul", "polysub", "roots",
    "trapz", "unwrap", "vander",
]  # fmt: skip


def poly(seq_of_zeros: ArrayLike) -> ndarray:
    """The coefficients, highest power first, of the polynomial with given roots that starts with 1.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        seq_of_zeros: A vector of roots, or a square matrix for its characteristic polynomial.
    """
    return array_through_numpy(np.poly, seq_of_zeros)


def roots(p: ArrayLike) -> ndarray:
    """The roots of a polynomial. If any is complex, the result is a NumPy array.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        p: A vector of coefficients, highest power first.
    """
    return array_through_numpy(np.roots, p)


def polyadd(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    """The coefficients of the sum of two polynomials.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a1: A vector of coefficients, highest power first.
        a2: A vector of coefficients, highest power first.
    """
    return array_through_numpy(np.polyadd, a1, a2)


def polysub(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    """The coefficients of the polynomial `a1` minus `a2`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a1: A vector of coefficients, highest power first.
        a2: A vector of coefficients, highest power first.
    """
    return array_through_numpy(np.polysub, a1, a2)


def polymul(a1: ArrayLike, a2: ArrayLike) -> ndarray:
    """The coefficients of the product of two polynomials.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a1: A vector of coefficients, highest power first.
        a2: A vector of coefficients, highest power first.
    """
    return array_through_numpy(np.polymul, a1, a2)


def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[ndarray, ndarray]:
    """The coefficients of the quotient and of the remainder of the polynomial `u` by `v`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        u: A vector of coefficients, highest power first.
        v: A vector of coefficients, highest power first.
    """
    return through_numpy(np.polydiv, u, v)  # type: ignore[no-any-return]


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> ndarray:
    """The coefficients of an antiderivative of a polynomial.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        p: A vector of coefficients, highest power first.
        m: How many times to integrate.
        k: The constant of each integration, or one for all; 0 by default.
    """
    return array_through_numpy(np.polyint, p, m, k)


def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    """The coefficients, highest power first, of the least-squares polynomial through points.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: A vector of `n` positions.
        y: The values there, with shape `(n,)`, or `(n, k)` for `k` fits.
        deg: The degree of the polynomial.
        rcond: Singular values below this fraction of the largest are ignored.
        full: Whether to add the squared residuals, the rank, the singular values and `rcond`.
        w: A factor for each residual, applied before it is squared.
        cov: Whether to add the coefficients' covariance matrix; "unscaled" for known weights.
    """
    return through_numpy(np.polyfit, x, y, deg, rcond, full, w, cov)


def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> ndarray:
    """The Vandermonde matrix, whose columns are powers of a vector.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: A vector.
        N: The number of columns; `len(x)` by default.
        increasing: Whether the powers rise from 0, and do not fall to it.
    """
    return array_through_numpy(np.vander, x, N, increasing)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: float | None = None,
    right: float | None = None,
    period: float | None = None,
) -> ndarray:
    """Interpolate linearly between points. The result is float64, with the shape of `x`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: The positions to evaluate.
        xp: A rising vector of the points' positions.
        fp: The points' values.
        left: The value before the first point; `fp[0]` by default.
        right: The value after the last point; `fp[-1]` by default.
        period: If given, positions wrap round with this period, and `left` and `right` do not
            apply.
    """
    return array_through_numpy(np.interp, x, xp, fp, left, right, period)


def trapz(y: ArrayLike, x: ArrayLike | None = None, dx: float = 1.0, axis: int = -1) -> ndarray:
    """Integrate samples by the trapezoidal rule. NumPy now calls it `trapezoid`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        y: The sampled values.
        x: Their positions, if they are not `dx` apart.
        dx: The spacing, when `x` is not given.
        axis: The axis to integrate along.
    """
    return array_through_numpy(np.trapezoid, y, x, dx, axis)


def unwrap(
    p: ArrayLike, discont: float | None = None, axis: int = -1, *, period: float = 2 * np.pi
) -> ndarray:
    """Remove the jumps from a signal by adding multiples of its period.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        p: The signal, such as angles in radians.
        discont: The largest jump that is left alone. It is at least half the period.
        axis: The axis along which it runs.
        period: The length of the range in which the values wrap round.
    """
    return array_through_numpy(np.unwrap, p, discont, axis, period=period)
