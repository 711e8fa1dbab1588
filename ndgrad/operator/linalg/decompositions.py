"""Inverses, determinants and factorisations of stacks of matrices."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.dispatch import Out
from ndgrad.operator.kernels.matmul import (
    check_square,
    transposed,
)
from ndgrad.operator.linalg.triangular import check_factor, solve
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = [
    "linalg_det", "linalg_gelqf", "linalg_inverse", "linalg_potrf", "linalg_slogdet",
    "linalg_syevd",
]  # fmt: skip


@contextlib.contextmanager
def refusing(xp: Xp, cause: str) -> Iterator[None]:
    """Report a solver's failure as `cause`."""
    try:
        with backend_of(xp).checked_linalg():
            yield
    except np.linalg.LinAlgError:
        raise ValueError(cause) from None


def _mirrored(xp: Xp, a: Buffer) -> Buffer:
    """The symmetric matrices with the lower triangles of `a`."""
    return xp.tril(a) + transposed(xp.tril(a, -1))  # type: ignore[no-any-return]


def _per_matrix(values: Buffer, a: Buffer) -> Buffer:
    """One number for each matrix, shaped to broadcast against `a`."""
    return values.reshape((*a.shape[:-2], 1, 1))


@public("linalg_inverse", "_linalg_inverse")
def linalg_inverse(A: Array[A], out: A | None = None, name: str | None = None) -> A:
    """Invert a square matrix, or each matrix of a stack.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., n, n)`.

    Returns:
        An array with the shape of `A`.

    Raises:
        ValueError: A matrix is singular.

    Examples:
        >>> mx.nd.linalg.inverse(mx.nd.array([[2, 1], [1, 1]])).asnumpy()
        array([[ 1., -1.],
               [-1.,  2.]], dtype=float32)
    """
    return _inverse(A, out=out)


@builtin("linalg_inverse", like_input, dtypes="float")
@widened
def _inverse(xp: Xp, a: Buffer) -> Buffer:
    with refusing(xp, "the matrix is singular"):
        return xp.linalg.inv(a)  # type: ignore[no-any-return]


@_inverse.backward(saves=(OUTPUT,))
@widened
def _backward_inverse(xp: Xp, wrt: Wrt, dy: Buffer, y: Buffer) -> Buffer:
    return -(transposed(y) @ dy @ transposed(y))  # type: ignore[no-any-return]


@public("linalg_det", "_linalg_det")
def linalg_det(A: Array[A], out: A | None = None, name: str | None = None) -> A:
    """Compute the determinant of a square matrix, or of each matrix of a stack.

    The first derivative is also defined for singular matrices.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., n, n)`.

    Returns:
        An array of shape `A.shape[:-2]`, or `(1,)` for one matrix.

    Examples:
        >>> mx.nd.linalg.det(mx.nd.array([[2, 1], [0, 4]])).asnumpy()
        array([8.], dtype=float32)
    """
    return _det(A, out=out)


@builtin("linalg_det", lambda a: a.shape[:-2], dtypes="float")
@widened
def _det(xp: Xp, a: Buffer) -> Buffer:
    return xp.linalg.det(a)  # type: ignore[no-any-return]


@_det.backward(saves=(0, OUTPUT))
@widened
def _backward_det(xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, y: Buffer) -> Buffer:
    if (y == 0).any().item():
        return _per_matrix(dy, a) * _cofactors(xp, a)  # type: ignore[no-any-return]
    return _per_matrix(dy * y, a) * transposed(_inverse.kernel(xp, a))  # type: ignore[no-any-return]


def _cofactors(xp: Xp, a: Buffer) -> Buffer:
    """`det(a) * inverse(a).T`, in a form that needs no inverse."""
    with refusing(xp, "the singular values did not converge; is every entry finite?"):
        u, values, vt = xp.linalg.svd(a)
    others = xp.where(xp.eye(a.shape[-1], dtype=bool), a.dtype.type(1), values[..., None, :])
    signs = _per_matrix(xp.sign(xp.linalg.det(u @ vt)), a)
    return signs * (u * others.prod(axis=-1)[..., None, :]) @ vt  # type: ignore[no-any-return]


@public("linalg_slogdet", "_linalg_slogdet")
def linalg_slogdet(A: Array[A], out: Out[A] = None, name: str | None = None) -> list[A]:
    """Compute the sign of each determinant, and the logarithm of its absolute value.

    The determinant is `sign * exp(logabsdet)`. This form stays finite where the determinant itself
    would overflow. A singular matrix gives 0 and `-inf`.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., n, n)`.

    Returns:
        The list `[sign, logabsdet]`, each of shape `A.shape[:-2]`, or `(1,)` for one matrix.
    """
    return _slogdet.call_list(A, out=out)


@builtin("linalg_slogdet", lambda a: [a.shape[:-2]] * 2, dtypes="float")
@widened
def _slogdet(xp: Xp, a: Buffer) -> list[Buffer]:
    return list(xp.linalg.slogdet(a))


@_slogdet.backward(saves=(0,))
@widened
def _backward_slogdet(xp: Xp, wrt: Wrt, dy: list[Buffer], a: Buffer) -> Buffer:
    return _per_matrix(dy[1], a) * transposed(_inverse.kernel(xp, a))  # type: ignore[no-any-return]


@public("linalg_potrf", "_linalg_potrf")
def linalg_potrf(
    A: Array[A], out: A | None = None, name: str | None = None, *, lower: bool = True
) -> A:
    """Compute the Cholesky factor of each symmetric, positive-definite matrix.

    The lower factor `L` satisfies `A = L @ L.T`, and the upper factor `U` satisfies `A = U.T @ U`.
    Only the same triangle of `A` is read. The gradient is symmetric.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., n, n)`.
        lower: Whether to compute the lower factor rather than the upper one.

    Returns:
        Triangular matrices with the shape of `A`.

    Raises:
        ValueError: A matrix is not positive definite.

    Examples:
        >>> mx.nd.linalg.potrf(mx.nd.array([[4, 2], [2, 10]])).asnumpy()
        array([[2., 0.],
               [1., 3.]], dtype=float32)
    """
    return _potrf(A, params=(lower,), out=out)


@builtin("linalg_potrf", like_input, dtypes="float")
@widened
def _potrf(xp: Xp, a: Buffer, lower: bool) -> Buffer:
    with refusing(xp, "the matrix is not positive definite"):
        return transposed(xp.linalg.cholesky(_mirrored(xp, transposed(a, not lower))), not lower)


_potrf.check(check_factor)


@_potrf.backward(saves=(OUTPUT,))
@widened
def _backward_potrf(xp: Xp, wrt: Wrt, dy: Buffer, factor: Buffer, lower: bool) -> Buffer:
    upper, dy = transposed(factor, lower), transposed(dy, not lower)
    half = solve(xp, upper, _mirrored(xp, upper @ dy), False)
    return solve(xp, upper, transposed(half), False) / 2  # type: ignore[no-any-return]


@public("linalg_syevd", "_linalg_syevd")
def linalg_syevd(A: Array[A], out: Out[A] = None, name: str | None = None) -> list[A]:
    """Compute the eigenvectors and eigenvalues of each symmetric matrix.

    They satisfy `A = U.T @ diag(L) @ U`, so the eigenvectors are the rows of `U`. In each row, the
    entry of largest magnitude is positive. Only the lower triangle of `A` is read. The gradient is
    symmetric, and leaves out rotations among eigenvectors that have equal eigenvalues.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., n, n)`.

    Returns:
        The list `[U, L]`. `U` has the shape of `A`, and `L` has shape `(..., n)`, in ascending
        order.
    """
    return _syevd.call_list(A, out=out)


@builtin("linalg_syevd", lambda a: [a, a.shape[:-1]], dtypes="float")
@widened
def _syevd(xp: Xp, a: Buffer) -> list[Buffer]:
    if not a.size:
        return [a, xp.zeros(a.shape[:-1], a.dtype)]
    with refusing(xp, "the eigenvalues did not converge; is every entry finite?"):
        values, columns = xp.linalg.eigh(a)
    rows = transposed(columns)
    largest = xp.take_along_axis(rows, abs(rows).argmax(axis=-1)[..., None], -1)
    return [rows * xp.sign(largest), values]


@_syevd.backward(saves=(OUTPUT,))
@widened
def _backward_syevd(xp: Xp, wrt: Wrt, dy: list[Buffer], results: list[Buffer]) -> Buffer:
    (rows, values), (drows, dvalues) = results, dy
    gaps = values[..., None, :] - values[..., None]
    turns = rows @ transposed(drows) * (gaps != 0) / (gaps + (gaps == 0))
    stretches = xp.eye(rows.shape[-1], dtype=rows.dtype) * dvalues[..., None]
    return transposed(rows) @ ((turns + transposed(turns)) / 2 + stretches) @ rows  # type: ignore[no-any-return]


for _operator in (_inverse, _det, _slogdet, _syevd):
    _operator.check(check_square)


@public("linalg_gelqf", "_linalg_gelqf")
def linalg_gelqf(A: Array[A], out: Out[A] = None, name: str | None = None) -> list[A]:
    """Compute the LQ factorisation of each matrix: `A = L @ Q`.

    `L` is lower triangular, and the rows of `Q` are orthonormal.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., m, n)`, with `m <= n`.

    Returns:
        The list `[Q, L]`, of shapes `(..., m, n)` and `(..., m, m)`.
    """
    return _gelqf.call_list(A, out=out)


@builtin("linalg_gelqf", lambda a: [a, (*a.shape[:-1], a.shape[-2])], dtypes="float")
@widened
def _gelqf(xp: Xp, a: Buffer) -> list[Buffer]:
    return [transposed(factor) for factor in xp.linalg.qr(transposed(a))]


@_gelqf.check
def _check_gelqf(a: Shaped) -> tuple[()]:
    if a.ndim < 2 or a.shape[-2] > a.shape[-1]:
        raise ValueError("needs a matrix, or a stack of them, with no more rows than columns")
    return ()


@_gelqf.backward(saves=(OUTPUT,))
@widened
def _backward_gelqf(xp: Xp, wrt: Wrt, dy: list[Buffer], results: list[Buffer]) -> Buffer:
    (q, lower), (dq, dlower) = results, dy
    upper = transposed(lower)
    return solve(xp, upper, dq + _mirrored(xp, upper @ dlower - dq @ transposed(q)) @ q, False)
