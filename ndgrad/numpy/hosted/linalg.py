"""The functions of `np.linalg` that NumPy computes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ndgrad.numpy.fallback import array_through_numpy, through_numpy
from ndgrad.numpy.operands import ArrayLike

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = ["cond", "lstsq", "matrix_power", "matrix_rank", "multi_dot", "qr"]


def cond(x: ArrayLike, p: float | str | None = None) -> ndarray:
    """The condition number, `norm(x, p) * norm(inv(x), p)`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: A matrix, or a stack of them along leading axes.
        p: A matrix norm of `norm`. By default it is 2: the largest singular value over the
            smallest.
    """
    return array_through_numpy(np.linalg.cond, x, p)


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: float | Literal["warn"] | None = None
) -> tuple[ndarray, ...]:
    """The `x` that makes `norm(a @ x - b)` least; of several, the shortest.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: A matrix of shape `(m, n)`.
        b: The targets, of shape `(m,)` or `(m, k)`.
        rcond: Singular values below this fraction of the largest count as 0. By default it is the
            machine epsilon times `max(m, n)`, and so it is for MXNet's default, "warn".

    Returns:
        `x`, the sums of squared residuals, the rank of `a`, and its singular values.
    """
    return through_numpy(np.linalg.lstsq, a, b, None if rcond == "warn" else rcond)  # type: ignore[no-any-return]


def matrix_power(a: ArrayLike, n: int) -> ndarray:
    """A square matrix multiplied by itself `n` times.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: A matrix, or a stack of them along leading axes.
        n: An integer. 0 gives the identity, and a negative one a power of the inverse.
    """
    return array_through_numpy(np.linalg.matrix_power, a, n)


def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> ndarray:
    """The number of singular values above a threshold.

    NumPy computes it, on the CPU.

    Args:
        A: A matrix, or a stack of them along leading axes.
        tol: The threshold. By default it is the largest singular value, times the longer side,
            times the machine epsilon.
        hermitian: A promise that the matrix is symmetric, which saves time.
        rtol: Instead of `tol`, the threshold as a fraction of the largest singular value.
    """
    return array_through_numpy(np.linalg.matrix_rank, A, tol, hermitian, rtol=rtol)


def multi_dot(arrays: ArrayLike, *, out: ndarray | None = None) -> ndarray:
    """The product of a chain of matrices, multiplied in the cheapest order.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        arrays: Two or more matrices. The first and the last may be vectors.
    """
    return array_through_numpy(np.linalg.multi_dot, arrays, out=out)


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """Factor a matrix as `q @ r`, with orthonormal columns in `q` and upper triangular `r`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: A matrix, or a stack of them along leading axes.
        mode: For shape `(m, n)` and `k = min(m, n)`, "reduced" gives `q` of `(m, k)` and `r` of
            `(k, n)`; "complete" gives `(m, m)` and `(m, n)`; "r" gives `r` alone; "raw" gives
            LAPACK's reflectors.
    """
    return through_numpy(np.linalg.qr, a, mode)
