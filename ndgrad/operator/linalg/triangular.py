"""Triangular matrices: products, solutions and inverses."""

from __future__ import annotations

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_float
from ndgrad.operator.backward import OUTPUT, Gradients
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.kernels.matmul import (
    check_square,
    check_stacks,
    transposed,
)
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["linalg_potri", "linalg_trmm", "linalg_trsm"]

_LARGE = 64  # from this size, solving one matrix at a time beats a batched general solver


def triangle(xp: Xp, a: Buffer, lower: bool) -> Buffer:
    return xp.tril(a) if lower else xp.triu(a)


def solve(xp: Xp, a: Buffer, b: Buffer, lower: bool) -> Buffer:
    """The `x` of `a @ x = b`, for a stack of triangular matrices with zeros on the other side."""
    if not b.size:
        return xp.zeros_like(b)
    if (a.diagonal(0, -2, -1) == 0).any().item():
        raise ValueError("the matrix is singular: its triangular form has a zero on the diagonal")
    backend = backend_of(xp)
    if a.shape[-1] < _LARGE:
        return xp.linalg.solve(a, b)  # type: ignore[no-any-return]
    x = xp.empty(b.shape, b.dtype)
    for i in np.ndindex(a.shape[:-2]):
        x[i] = backend.scipy.linalg.solve_triangular(a[i], b[i], lower=lower, check_finite=False)
    return x


def _check(
    a: Shaped, b: Shaped, transpose: bool, rightside: bool, lower: bool, alpha: float
) -> tuple[bool, bool, bool, float]:
    check_square(a)
    check_stacks(a.shape, b.shape, False, rightside)
    return bool(transpose), bool(rightside), bool(lower), as_float(alpha, "alpha")


def _triangle_gradient(
    xp: Xp, dy: Buffer, b: Buffer, transpose: bool, rightside: bool, lower: bool
) -> Buffer:
    """The gradient of the triangle by which `b` was multiplied."""
    whole = transposed(b) @ dy if rightside else dy @ transposed(b)
    return triangle(xp, transposed(whole, transpose), lower)


@public("linalg_trmm", "_linalg_trmm")
def linalg_trmm(
    A: Array[A],
    B: Array[A],
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: float = 1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Multiply by a triangular matrix: `alpha * A @ B`, or `alpha * B @ A`.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., n, n)`. Only one triangle is read.
        B: Floats of shape `(..., n, m)`, or `(..., m, n)` with `rightside`.
        transpose: Whether to use the transpose of the triangle.
        rightside: Whether `A` is the right factor rather than the left one.
        lower: Whether to read the lower triangle of `A` rather than the upper one.
        alpha: The factor on the result.

    Returns:
        An array with the shape of `B`.
    """
    return _trmm(A, B, params=(transpose, rightside, lower, alpha), out=out)


@builtin("linalg_trmm", lambda a, b, *_: b, dtypes="float")
@widened
def _trmm(
    xp: Xp, a: Buffer, b: Buffer, transpose: bool, rightside: bool, lower: bool, alpha: float
) -> Buffer:
    a = transposed(triangle(xp, a, lower), transpose)
    return (b @ a if rightside else a @ b) * alpha  # type: ignore[no-any-return]


_trmm.check(_check)


@_trmm.backward(saves=(0, 1))
@widened
def _backward_trmm(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    a: Buffer,
    b: Buffer,
    transpose: bool,
    rightside: bool,
    lower: bool,
    alpha: float,
) -> Gradients:
    return (
        wrt[0] and _triangle_gradient(xp, dy * alpha, b, transpose, rightside, lower),
        wrt[1] and _trmm.kernel(xp, a, dy, not transpose, rightside, lower, alpha),
    )


@public("linalg_trsm", "_linalg_trsm")
def linalg_trsm(
    A: Array[A],
    B: Array[A],
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: float = 1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Solve a triangular system for `X`: `A @ X = alpha * B`, or `X @ A = alpha * B`.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., n, n)`. Only one triangle is read.
        B: Floats of shape `(..., n, m)`, or `(..., m, n)` with `rightside`.
        transpose: Whether to use the transpose of the triangle.
        rightside: Whether `A` is the right factor rather than the left one.
        lower: Whether to read the lower triangle of `A` rather than the upper one.
        alpha: The factor on the result.

    Returns:
        The solution `X`, with the shape of `B`.

    Raises:
        ValueError: The diagonal of `A` holds a zero.

    Examples:
        >>> mx.nd.linalg.trsm(mx.nd.array([[2, 0], [1, 1]]), mx.nd.array([[4], [5]])).asnumpy()
        array([[2.],
               [3.]], dtype=float32)
    """
    return _trsm(A, B, params=(transpose, rightside, lower, alpha), out=out)


@builtin("linalg_trsm", lambda a, b, *_: b, dtypes="float")
@widened
def _trsm(
    xp: Xp, a: Buffer, b: Buffer, transpose: bool, rightside: bool, lower: bool, alpha: float
) -> Buffer:
    flip = transpose != rightside
    a = transposed(triangle(xp, a, lower), flip)
    return transposed(solve(xp, a, transposed(b, rightside), lower != flip), rightside) * alpha  # type: ignore[no-any-return]


_trsm.check(_check)


@_trsm.backward(saves=(0, OUTPUT))
@widened
def _backward_trsm(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    a: Buffer,
    x: Buffer,
    transpose: bool,
    rightside: bool,
    lower: bool,
    alpha: float,
) -> Gradients:
    solved = _trsm.kernel(xp, a, dy, not transpose, rightside, lower, 1.0)
    return (
        wrt[0] and _triangle_gradient(xp, -solved, x, transpose, rightside, lower),
        wrt[1] and solved * alpha,
    )


@public("linalg_potri", "_linalg_potri")
def linalg_potri(
    A: Array[A], out: A | None = None, name: str | None = None, *, lower: bool = True
) -> A:
    """Invert each symmetric, positive-definite matrix, given its Cholesky factor.

    The result is the inverse of `A @ A.T` for a lower factor, and of `A.T @ A` for an upper one.

    Storage types: dense only.

    Args:
        A: Factors of shape `(..., n, n)`, as `linalg.potrf` returns them.
        lower: Whether the factor is lower triangular. The other triangle is not read.

    Returns:
        An array with the shape of `A`.
    """
    return _potri(A, params=(lower,), out=out)


@builtin("linalg_potri", like_input, dtypes="float")
@widened
def _potri(xp: Xp, a: Buffer, lower: bool) -> Buffer:
    identity = xp.broadcast_to(xp.eye(a.shape[-1], dtype=a.dtype), a.shape)
    inverse = solve(xp, xp.tril(transposed(a, not lower)), identity, True)
    return transposed(inverse) @ inverse  # type: ignore[no-any-return]


@_potri.check
def check_factor(a: Shaped, lower: bool) -> tuple[bool]:
    check_square(a)
    return (bool(lower),)


@_potri.backward(saves=(0, OUTPUT))
@widened
def _backward_potri(xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, y: Buffer, lower: bool) -> Buffer:
    # `y @ a` is the inverse of `a.T`; solving by it loses fewer digits than multiplying.
    solved = solve(xp, xp.tril(transposed(a, not lower)), (dy + transposed(dy)) @ y, True)
    return -transposed(xp.triu(solved), lower)
