"""Operators that MXNet's sparse models call."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import INT64, Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, stored_values, stype_of, to_dense
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import Axes, as_axis, reduced_shape
from ndgrad.operator.builtin import builtin, last_shape
from ndgrad.operator.indexing.taking import Embedding
from ndgrad.operator.kernels.patterns import values_at
from ndgrad.operator.kernels.totals import arithmetic_dtype, totals
from ndgrad.operator.plan import Fusion, Typed
from ndgrad.operator.reduction.family import reduction
from ndgrad.operator.registry import public

__all__ = ["SparseEmbedding", "getnnz"]


@public("Embedding", "_contrib_SparseEmbedding")
def SparseEmbedding(
    data: Array[A],
    weight: Array[A],
    input_dim: int | None = None,
    output_dim: int | None = None,
    dtype: DTypeLike | None = None,
    sparse_grad: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Look up rows of a table, `weight[data]`, as `Embedding` does with a row-sparse gradient.

    Storage types: `weight` may be row-sparse. The result is dense.

    Args:
        data: Row numbers, of any shape.
        weight: The table, of shape `(input_dim, output_dim)`.
        input_dim: The number of rows, which is checked if it is given.
        output_dim: The width of a row, which is checked if it is given.
        dtype: Accepted for compatibility. The result has the dtype of `weight`.
        sparse_grad: Whether the table's gradient is row-sparse.

    Returns:
        An array of shape `(*data.shape, output_dim)`.
    """
    return Embedding(data, weight, input_dim, output_dim, dtype, sparse_grad, out)


def _squares(xp: Xp, x: Storage, axis: Axes) -> Storage:
    values = xp.square(stored_values(x), dtype=arithmetic_dtype(x.dtype))
    return totals(xp, x.with_data(values) if isinstance(x, Sparse) else values, axis)


@builtin("_square_sum", last_shape, dtypes="float", fusion=Fusion.REDUCTION)
def _sum_of_squares(xp: Xp, x: Storage, axis: Axes, shape: Shape) -> Buffer:
    return to_dense(xp, _squares(xp, x, axis)).reshape(shape).astype(x.dtype)


def each_row_gives_a_row(x: Shaped, axis: Axes, shape: Shape) -> bool:
    return 0 not in axis and len(shape) == x.ndim


@_sum_of_squares.route("row_sparse", gives="row_sparse", when=each_row_gives_a_row)
def _sum_of_squares_by_row(xp: Xp, x: RowSparse, axis: Axes, shape: Shape) -> Storage:
    return _squares(xp, x, axis).astype(x.dtype)


_sum_of_squares.route("sparse", gives="default")(_sum_of_squares.kernel)


@_sum_of_squares.backward(saves=(0,))
def _backward_squares(xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
    return x * (2 * dy.reshape(reduced_shape(x.shape, axis)))  # type: ignore[no-any-return]


@_backward_squares.route("any", "sparse", gives="same")
def _backward_sparse(xp: Xp, wrt: Wrt, dy: Storage, x: Sparse, axis: Axes, shape: Shape) -> Sparse:
    if (
        isinstance(dy, RowSparse)
        and isinstance(x, RowSparse)
        and each_row_gives_a_row(x, axis, shape)
    ):
        # Only the rows that a batch reached, so that a lazy update leaves the others alone.
        return RowSparse(x.take(xp, dy.indices) * (2 * dy.data), dy.indices, x.shape)
    heads = values_at(xp, to_dense(xp, dy).reshape(reduced_shape(x.shape, axis)), x)
    return x.with_data(x.data * (2 * heads))


_square_sum = reduction(
    _sum_of_squares,
    "Sum the squares of the elements along the given axes: `sum(data**2)`.",
    storage="row-sparse stays so with `keepdims`, unless axis 0 is reduced. Others give dense.",
)


@public("getnnz", "_contrib_getnnz")
def getnnz(
    data: Array[A], axis: int | None = None, out: A | None = None, name: str | None = None
) -> A:
    """Count the entries that a CSR matrix stores, including any stored zeros.

    Storage types: `data` must be CSR. The result is dense.

    Args:
        data: A CSR matrix.
        axis: 0 for a count of each column, 1 for a count of each row, or None for the total.

    Returns:
        An int64 vector, of shape `(1,)` for the total.
    """
    return _getnnz(data, params=(axis,), out=out)


@builtin(
    "getnnz", lambda x, axis: Typed((1 if axis is None else x.shape[1 - axis],), INT64), flat=True
)
def _getnnz(xp: Xp, x: Csr, axis: int | None) -> Buffer:
    if axis is None:
        return xp.full(1, x.size, np.int64)
    return to_dense(xp, totals(xp, x.with_data(xp.ones(x.size, np.int64)), (axis,))).reshape(-1)


@_getnnz.check
def _check_getnnz(x: Csr, axis: int | None) -> tuple[int | None]:
    if stype_of(x) != "csr":
        raise TypeError("needs a CSR array")
    return (None if axis is None else as_axis(axis, 2),)


_getnnz.route("csr", gives="default")(_getnnz.kernel)
