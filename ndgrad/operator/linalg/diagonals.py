"""Diagonals and triangles of stacks of square matrices, packed into vectors and back."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.kernels.matmul import (
    check_square,
)
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = [
    "linalg_extractdiag", "linalg_extracttrian", "linalg_makediag", "linalg_maketrian",
    "linalg_sumlogdiag",
]  # fmt: skip


def _diagonal(xp: Xp, size: int, offset: int) -> tuple[Any, ...]:
    """The index of a diagonal in a stack of matrices."""
    steps = xp.arange(size - abs(offset))
    return ..., steps + max(-offset, 0), steps + max(offset, 0)


def _triangle(xp: Xp, size: int, offset: int, lower: bool) -> tuple[Any, ...]:
    """The index of a lower triangle by rows, or of an upper one by columns."""
    rows, columns = xp.tril_indices(size - abs(offset))[:: 1 if lower else -1]
    return ..., rows + max(-offset, 0), columns + max(offset, 0)


def _unpacked(xp: Xp, x: Buffer, size: int, index: tuple[Any, ...]) -> Buffer:
    matrices = xp.zeros((*x.shape[:-1], size, size), x.dtype)
    matrices[index] = x
    return matrices


def _check_offset(a: Shaped, offset: int) -> tuple[int, int]:
    check_square(a)
    size, offset = a.shape[-1], as_int(offset, "offset")
    if offset and abs(offset) >= size:
        raise ValueError(f"offset {offset} is outside a matrix of size {size}")
    return size, offset


def _is_lower(offset: int, lower: bool) -> bool:
    return offset < 0 if offset else bool(lower)


@public("linalg_extractdiag", "_linalg_extractdiag")
def linalg_extractdiag(
    A: Array[A], offset: int = 0, out: A | None = None, name: str | None = None
) -> A:
    """Take a diagonal of each square matrix.

    Storage types: dense only.

    Args:
        A: An array of shape `(..., n, n)`.
        offset: Which diagonal: 0 is the main one, positive numbers are above it, and negative ones
            below.

    Returns:
        An array of shape `(..., n - abs(offset))`.
    """
    return _extractdiag(A, params=(offset,), out=out)


@builtin("linalg_extractdiag", lambda a, size, offset: (*a.shape[:-2], size - abs(offset)))
def _extractdiag(xp: Xp, a: Buffer, size: int, offset: int) -> Buffer:
    return a[_diagonal(xp, size, offset)]  # type: ignore[no-any-return]


@public("linalg_makediag", "_linalg_makediag")
def linalg_makediag(
    A: Array[A], offset: int = 0, out: A | None = None, name: str | None = None
) -> A:
    """Make square matrices that have the given values on a diagonal, and zeros elsewhere.

    Storage types: dense only.

    Args:
        A: The values, of shape `(..., n)`.
        offset: Which diagonal: 0 is the main one, positive numbers are above it, and negative ones
            below.

    Returns:
        An array of shape `(..., n + abs(offset), n + abs(offset))`.

    Examples:
        >>> mx.nd.linalg.makediag(mx.nd.array([5]), offset=1).asnumpy()
        array([[0., 5.],
               [0., 0.]], dtype=float32)
    """
    return _makediag(A, params=(offset,), out=out)


def _squares(x: Shaped, size: int, *others: object) -> Shape:
    return *x.shape[:-1], size, size


@builtin("linalg_makediag", _squares)
def _makediag(xp: Xp, x: Buffer, size: int, offset: int) -> Buffer:
    return _unpacked(xp, x, size, _diagonal(xp, size, offset))


@_makediag.check
def _check_makediag(x: Shaped, offset: int) -> tuple[int, int]:
    offset = as_int(offset, "offset")
    return x.shape[-1] + abs(offset), offset


@public("linalg_extracttrian", "_linalg_extracttrian")
def linalg_extracttrian(
    A: Array[A],
    offset: int = 0,
    lower: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Pack a triangle of each square matrix into a vector.

    A lower triangle is read row by row, and an upper one column by column.

    Storage types: dense only.

    Args:
        A: An array of shape `(..., n, n)`.
        offset: The diagonal that bounds the triangle. A positive number means the upper triangle
            from that far above the main diagonal, and a negative one the lower triangle from that
            far below it.
        lower: Whether the triangle is the lower one. It matters only when `offset` is 0.

    Returns:
        An array of shape `(..., m * (m + 1) / 2)`, where `m = n - abs(offset)`.

    Examples:
        >>> mx.nd.linalg.extracttrian(mx.nd.array([[1, 2], [3, 4]])).asnumpy()
        array([1., 3., 4.], dtype=float32)
    """
    return _extracttrian(A, params=(offset, lower), out=out)


@builtin(
    "linalg_extracttrian",
    lambda a, size, offset, lower: (*a.shape[:-2], math.comb(size - abs(offset) + 1, 2)),
)
def _extracttrian(xp: Xp, a: Buffer, size: int, offset: int, lower: bool) -> Buffer:
    return a[_triangle(xp, size, offset, lower)]  # type: ignore[no-any-return]


@_extracttrian.check
def _check_extracttrian(a: Shaped, offset: int, lower: bool) -> tuple[int, int, bool]:
    return *_check_offset(a, offset), _is_lower(offset, lower)


@public("linalg_maketrian", "_linalg_maketrian")
def linalg_maketrian(
    A: Array[A],
    offset: int = 0,
    lower: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Unpack vectors into triangular matrices, as the inverse of `linalg.extracttrian`.

    A lower triangle is filled row by row, and an upper one column by column. The rest is zero.

    Storage types: dense only.

    Args:
        A: The values, of shape `(..., m * (m + 1) / 2)` for some `m`.
        offset: The diagonal that bounds the triangle. A positive number means the upper triangle
            from that far above the main diagonal, and a negative one the lower triangle from that
            far below it.
        lower: Whether the triangle is the lower one. It matters only when `offset` is 0.

    Returns:
        An array of shape `(..., n, n)`, where `n = m + abs(offset)`.
    """
    return _maketrian(A, params=(offset, lower), out=out)


@builtin("linalg_maketrian", _squares)
def _maketrian(xp: Xp, x: Buffer, size: int, offset: int, lower: bool) -> Buffer:
    return _unpacked(xp, x, size, _triangle(xp, size, offset, lower))


@_maketrian.check
def _check_maketrian(x: Shaped, offset: int, lower: bool) -> tuple[int, int, bool]:
    count, offset = x.shape[-1], as_int(offset, "offset")
    side = math.isqrt(2 * count)
    if side * (side + 1) != 2 * count:
        raise ValueError(f"{count} entries do not fill a triangle")
    return side + abs(offset), offset, _is_lower(offset, lower)


def _adjoint(operator: Operator, other: Operator) -> None:
    operator.backward()(lambda xp, wrt, dy, *params: other.kernel(xp, dy, *params))


_extractdiag.check(_check_offset)
for _pack, _unpack in (_extractdiag, _makediag), (_extracttrian, _maketrian):
    _adjoint(_pack, _unpack)
    _adjoint(_unpack, _pack)


@public("linalg_sumlogdiag", "_linalg_sumlogdiag")
def linalg_sumlogdiag(A: Array[A], out: A | None = None, name: str | None = None) -> A:
    """Sum the logarithms of each square matrix's diagonal: `sum(log(A[i, i]))`.

    For a Cholesky factor, this is half the log-determinant of the matrix that was factorised.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., n, n)`, with a positive diagonal.

    Returns:
        An array of shape `A.shape[:-2]`, or `(1,)` for one matrix.
    """
    return _sumlogdiag(A, out=out)


@builtin("linalg_sumlogdiag", lambda a: a.shape[:-2], dtypes="float")
@widened
def _sumlogdiag(xp: Xp, a: Buffer) -> Buffer:
    return xp.log(a.diagonal(0, -2, -1)).sum(axis=-1)  # type: ignore[no-any-return]


_sumlogdiag.check(check_square)


@_sumlogdiag.backward(saves=(0,))
def _backward_sumlogdiag(xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer) -> Buffer:
    slopes = dy.reshape((*a.shape[:-2], 1)) / a.diagonal(0, -2, -1)
    return _makediag.kernel(xp, slopes, a.shape[-1], 0)  # type: ignore[no-any-return]
