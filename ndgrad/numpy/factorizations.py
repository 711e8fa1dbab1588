"""The operators of `np.linalg` that `nd.linalg` lacks."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.matmul import check_square, transposed
from ndgrad.operator.linalg.decompositions import refusing
from ndgrad.operator.plan import Inferred
from ndgrad.operator.tiers import widened


def _check_matrices(a: Shaped) -> tuple[()]:
    if a.ndim < 2:
        raise ValueError("needs a matrix, or a stack of them")
    return ()


def _inverse_or_zero(x: Buffer) -> Buffer:
    return (x != 0) / (x + (x == 0))  # type: ignore[no-any-return]


def _column_signs(xp: Xp, columns: Buffer) -> Buffer:
    """The factors that make each column's largest entry positive, as a row."""
    return xp.sign(xp.take_along_axis(columns, abs(columns).argmax(axis=-2)[..., None, :], -2))


def _svd_shapes(a: Shaped) -> list[Inferred]:
    *stack, rows, columns = a.shape
    rank = min(rows, columns)
    return [(*stack, rows, rank), (*stack, rank), (*stack, rank, columns)]


@builtin("svd", _svd_shapes, dtypes="float")
@widened
def svd(xp: Xp, a: Buffer) -> list[Buffer]:
    if not a.size:
        return [xp.zeros(shape, a.dtype) for shape in _svd_shapes(a)]
    with refusing(xp, "the singular values did not converge; is every entry finite?"):
        u, values, vt = xp.linalg.svd(a, full_matrices=False)
    signs = _column_signs(xp, u)
    return [u * signs, values, vt * transposed(signs)]


svd.check(_check_matrices)


@svd.backward(saves=(OUTPUT,))
@widened
def _backward_svd(xp: Xp, wrt: Wrt, dy: list[Buffer], results: list[Buffer]) -> Buffer:
    (u, values, vt), (du, dvalues, dvt) = results, dy
    row, column = values[..., None, :], values[..., None]
    left, right = transposed(u) @ du, vt @ transposed(dvt)
    turns = (left - transposed(left)) * row + column * (right - transposed(right))
    core = turns * _inverse_or_zero(row * row - column * column)
    core = core + xp.eye(values.shape[-1], dtype=u.dtype) * dvalues[..., None]
    # What leaves the spaces that the singular vectors span.
    beyond_u = (du - u @ left) * _inverse_or_zero(row)
    beyond_v = (dvt - transposed(right) @ vt) * _inverse_or_zero(column)
    return (u @ core + beyond_u) @ vt + u @ beyond_v  # type: ignore[no-any-return]


def _transposed_shape(a: Shaped, *others: object) -> Shape:
    return *a.shape[:-2], a.shape[-1], a.shape[-2]


@builtin("pinv", _transposed_shape, dtypes="float")
@widened
def pinv(xp: Xp, a: Buffer, rcond: Buffer) -> Buffer:
    u, values, vt = svd.kernel(xp, a)
    kept = values * (values > rcond[..., None] * values[..., :1])
    return transposed(vt) @ (transposed(u) * _inverse_or_zero(kept)[..., None])  # type: ignore[no-any-return]


@pinv.check
def _check_pinv(a: Shaped, rcond: Shaped) -> tuple[()]:
    if np.broadcast_shapes(rcond.shape, a.shape[:-2]) != a.shape[:-2]:
        raise ValueError("rcond must be a number, or one for each matrix")
    return _check_matrices(a)


@pinv.backward(saves=(0, OUTPUT))
@widened
def _backward_pinv(xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, y: Buffer) -> tuple[Buffer, None]:
    """It holds while the rank stays the same."""
    yt, dyt = transposed(y), transposed(dy)
    left, right = (dyt @ y) @ yt, yt @ (y @ dyt)
    return left - a @ (y @ left) + right - (right @ y) @ a - yt @ (dy @ yt), None


@builtin("eig", lambda a: [a.shape[:-1], a], dtypes="float")
@widened
def eig(xp: Xp, a: Buffer) -> list[Buffer]:
    backend = backend_of(xp)
    with refusing(xp, "the eigenvalues did not converge; is every entry finite?"):
        values, columns = np.linalg.eig(backend.download(a))
    if values.imag.any():  # from 2.5, NumPy gives a complex dtype whatever the values
        raise ValueError("an eigenvalue is complex; use numpy.linalg.eig(x.asnumpy())")
    values, columns = backend.upload(values.real.copy()), backend.upload(columns.real.copy())
    return [values, columns * _column_signs(xp, columns) if a.size else columns]


eig.check(check_square)


@eig.backward(saves=(OUTPUT,))
@widened
def _backward_eig(xp: Xp, wrt: Wrt, dy: list[Buffer], results: list[Buffer]) -> Buffer:
    (values, v), (dvalues, dv) = results, dy
    # Each eigenvector has length 1, so it cannot move along itself.
    turns = transposed(v) @ (dv - v * (v * dv).sum(axis=-2, keepdims=True))
    core = turns * _inverse_or_zero(values[..., None, :] - values[..., None])
    core = core + xp.eye(values.shape[-1], dtype=v.dtype) * dvalues[..., None]
    with refusing(xp, "the matrix has too few eigenvectors to have a gradient"):
        return xp.linalg.solve(transposed(v), core @ transposed(v))  # type: ignore[no-any-return]
