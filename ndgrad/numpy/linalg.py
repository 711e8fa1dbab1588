"""`mx.np.linalg`. Functions of matrices also take stacks of them, along leading axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.autograd.higher_order import operators
from ndgrad.core.dtypes import Shape
from ndgrad.numpy import factorizations, reductions
from ndgrad.numpy.creation import asarray
from ndgrad.numpy.editing import tril
from ndgrad.numpy.fallback import through_numpy
from ndgrad.numpy.hosted.linalg import cond, lstsq, matrix_power, matrix_rank, multi_dot, qr
from ndgrad.numpy.operands import ArrayLike, as_array, as_floats, named, promoted
from ndgrad.numpy.shapes import broadcast_to, moveaxis, swapaxes
from ndgrad.numpy.variants import lone_number
from ndgrad.operator.arguments import Axis, as_int, one_of
from ndgrad.operator.kernels.matmul import check_inner, check_square
from ndgrad.operator.shape.arguments import ordered_axes

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "cholesky", "cond", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "matrix_power",
    "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "svd", "tensorinv",
    "tensorsolve",
]  # fmt: skip

_whole_norm = lone_number("norm")


def inv(a: ArrayLike) -> ndarray:
    """The inverse of a matrix. A singular one is refused.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.
    """
    return nd.linalg_inverse(as_floats(a))


def det(a: ArrayLike) -> ndarray:
    """The determinant of a matrix, with shape `a.shape[:-2]`.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.
    """
    return nd.linalg_det(as_floats(a))


def slogdet(a: ArrayLike) -> tuple[ndarray, ndarray]:
    """The pair `(sign(det(a)), log(abs(det(a))))`, which does not overflow as `det` may.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.
    """
    sign, logarithm = nd.linalg_slogdet(as_floats(a))
    return sign, logarithm


def cholesky(a: ArrayLike) -> ndarray:
    """The lower triangular `l` with `a = l @ l.T`, for a positive definite matrix.

    Only the lower triangle of `a` is read. The gradient is symmetric.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.
    """
    return nd.linalg_potrf(as_floats(a))


@named
def solve(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The `x` with `a @ x = b`. A singular matrix is refused.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.
        b: Matrices `(..., n, k)`, whose leading axes broadcast against those of `a`; or a vector
            `(n,)`. Unlike in NumPy 2, the shape `a.shape[:-1]` means a vector for each matrix.

    Examples:
        >>> mx.np.linalg.solve(mx.np.array([[2, 0], [0, 4]]), mx.np.ones(2))
        array([0.5 , 0.25])
    """
    a, b = promoted((a, b), "f")
    check_square(a._spec)
    if not b.ndim:
        raise ValueError("b needs an axis")
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return _solved(a, b[..., None])[..., 0]
    return _solved(a, b)


def _solved(a: ndarray, b: ndarray) -> ndarray:
    check_inner(a.shape[-1], b.shape[-2])
    shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
    return operators.solve(a, b if b.shape == shape else broadcast_to(b, shape))


@named
def eigh(a: ArrayLike, UPLO: str = "L") -> tuple[ndarray, ndarray]:
    """The eigenvalues and eigenvectors of a symmetric matrix: `a = (v * w) @ v.T`.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.
        UPLO: Whether to read the lower ("L") or the upper ("U") triangle. The gradient is
            symmetric.

    Returns:
        `w`, with shape `(..., n)` and in rising order; and `v`, whose columns are orthonormal.
        Their signs may differ from NumPy's.
    """
    one_of(UPLO, ("L", "U"), "UPLO")
    a = as_floats(a)
    check_square(a._spec)
    rows, values = nd.linalg_syevd(a if UPLO == "L" else swapaxes(a, -1, -2))
    return values, swapaxes(rows, -1, -2)


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> ndarray:
    """The eigenvalues of a symmetric matrix, with shape `(..., n)` and in rising order.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.
        UPLO: Whether to read the lower ("L") or the upper ("U") triangle. The gradient is
            symmetric.
    """
    return eigh(a, UPLO)[0]


def eig(a: ArrayLike) -> tuple[ndarray, ndarray]:
    """The eigenvalues and eigenvectors of a square matrix: `a @ v = v * w`.

    Unlike in NumPy, complex eigenvalues are refused.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.

    Returns:
        `w`, with shape `(..., n)` and in no set order; and `v`, whose columns have length 1 and
        their largest entry positive.
    """
    values, columns = factorizations.eig.call_list(as_floats(a))
    return values, columns


def eigvals(a: ArrayLike) -> ndarray:
    """The eigenvalues of a square matrix, in no set order. Unlike NumPy, it refuses complex ones.

    Args:
        a: A square matrix, or a stack of them with shape `(..., n, n)`. Integers give float32.
    """
    return eig(a)[0]


def svd(
    a: ArrayLike, full_matrices: bool = False, compute_uv: bool = True
) -> tuple[ndarray, ndarray, ndarray] | ndarray:
    """The singular value decomposition, `a = (u * s) @ vt`.

    Args:
        a: A matrix, or a stack of them with shape `(..., m, n)`. Integers give float32.
        full_matrices: Whether `u` and `vt` are square. Unlike in NumPy, it is false by default.
            With it, a matrix that is not square has no gradient.
        compute_uv: Whether to give `u` and `vt`, or `s` alone.

    Returns:
        With `k = min(m, n)`: `u` of shape `(..., m, k)`, the singular values `s` of shape
        `(..., k)` in falling order, and `vt` of shape `(..., k, n)`.
    """
    a = as_floats(a)
    if full_matrices and compute_uv and len(set(a.shape[-2:])) > 1:
        return tuple(through_numpy(np.linalg.svd, a))
    u, values, vt = factorizations.svd.call_list(a)
    return (u, values, vt) if compute_uv else values


@named
def pinv(a: ArrayLike, rcond: ArrayLike = 1e-15, hermitian: bool = False) -> ndarray:
    """The Moore-Penrose pseudo-inverse, with shape `(..., n, m)`.

    Args:
        a: A matrix, or a stack of them with shape `(..., m, n)`. Integers give float32.
        rcond: Singular values up to this fraction of the largest count as 0. It is a number, or one
            for each matrix.
        hermitian: Whether `a` is symmetric, so that only its lower triangle is read.
    """
    a = as_floats(a)
    if hermitian:
        check_square(a._spec)
        a = tril(a) + swapaxes(tril(a, -1), -1, -2)
    return factorizations.pinv(a, asarray(rcond, a.dtype, a._ctx))


def _as_square(a: ndarray, split: int) -> tuple[ndarray, Shape]:
    """The matrix whose rows are the axes before `split`, and the shape of a row."""
    rows, columns = math.prod(a.shape[:split]), math.prod(a.shape[split:])
    if rows != columns:
        raise ValueError(f"the shape {a.shape} does not fold into a square at axis {split}")
    return a.reshape(rows, columns), a.shape[split:]


@named
def tensorinv(a: ArrayLike, ind: int = 2) -> ndarray:
    """The inverse of an array under `tensordot(result, a, ind)`.

    Args:
        a: An array whose first `ind` axes have as many entries together as its other axes.
        ind: The number of leading axes that count as the rows.

    Returns:
        An array of shape `a.shape[ind:] + a.shape[:ind]`.
    """
    a = as_floats(a)
    matrix, shape = _as_square(a, as_int(ind, "ind", least=1))
    return inv(matrix).reshape(shape + a.shape[:ind])


@named
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> ndarray:
    """The `x` with `tensordot(a, x, x.ndim) = b`.

    Args:
        a: The coefficients, with shape `b.shape + x.shape`. `b` and `x` have equally many entries.
        b: The right-hand side.
        axes: Axes of `a` that are first moved to its end.
    """
    a, b = promoted((a, b), "f")
    if axes is not None:
        a = moveaxis(a, axes, tuple(range(-len(axes), 0)))
    matrix, shape = _as_square(a, b.ndim)
    return solve(matrix, b.reshape(-1)).reshape(shape)


@named
def norm(
    x: ArrayLike, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False
) -> ndarray:
    """The norm of vectors or of matrices; by default `sqrt(sum(x**2))` over the whole array.

    Args:
        x: An array or a nested list. Integers give float32.
        ord: For vectors, a number `p` gives `sum(|x|**p)**(1/p)`, 0 counts the nonzero entries, and
            inf gives the largest `|x|`. For matrices, "fro" is the default, "nuc" sums the singular
            values, 2 takes the largest of them, and 1 and inf take the largest sum of `|x|` in a
            column and in a row. -inf, and for matrices -1 and -2, take the smallest.
        axis: One axis, along which vectors lie, or two, for the rows and columns of matrices. None
            means all.
        keepdims: Whether those axes stay in the result, with size 1.

    Examples:
        >>> mx.np.linalg.norm(mx.np.array([[3, 4], [0, 1]]), axis=1)
        array([5., 1.])
    """
    (x,) = promoted((x,), "f", keep_sparse=ord is None)
    is_dense = x._spec.stype == "default"
    if ord is None and axis is None and not keepdims and x._spec.ndim and is_dense:
        return _whole_norm._call((x,), (2, None, None, False), None)  # type: ignore[no-any-return]
    axes = tuple(range(x.ndim)) if axis is None else ordered_axes(axis, x.ndim)
    if len(axes) not in (1, 2) and (ord is not None or axis is not None):
        raise ValueError("needs one axis for vectors, or two for matrices")
    if not axes:
        return abs(x)
    if ord is None or ord == (2 if len(axes) == 1 else "fro"):
        norms = as_array(nd.norm(x, 2, axes))
    else:
        norms = _of_vectors(x, ord, *axes) if len(axes) == 1 else _of_matrices(x, ord, *axes)
    shape = reductions.reduced(x._spec, axes, keepdims)[1]
    return norms if norms.shape == shape else norms.reshape(shape)


def _extreme(sizes: ndarray, ord: float, axis: int) -> ndarray:
    """The largest of sizes if `ord` is positive, and else the smallest."""
    if ord < 0:
        return sizes.min(axis, keepdims=True)
    return (sizes.max if sizes.shape[axis] else sizes.sum)(axis, keepdims=True)


def _of_vectors(x: ndarray, ord: float | str, axis: int) -> ndarray:
    if isinstance(ord, str):
        raise ValueError(f"vectors have no norm {ord!r}")
    if ord in (0, 1):
        return nd.norm(x, 1, axis) if ord else (x != 0).sum(axis, x.dtype)
    if math.isinf(ord):
        return _extreme(abs(x), ord, axis)
    return (abs(x) ** ord).sum(axis) ** (1 / ord)


def _of_matrices(x: ndarray, ord: float | str, rows: int, columns: int) -> ndarray:
    one_of(ord, ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf), "ord")
    if isinstance(ord, str) or abs(ord) == 2:
        values = factorizations.svd.call_list(moveaxis(x, (rows, columns), (-2, -1)))[1]
        return values.sum(-1) if isinstance(ord, str) else _extreme(values, ord, -1)
    summed, compared = (rows, columns) if abs(ord) == 1 else (columns, rows)
    return _extreme(abs(x).sum(summed, keepdims=True), ord, compared)
