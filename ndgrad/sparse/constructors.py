"""Making sparse arrays from components, dense arrays and SciPy matrices."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import FLOAT32, DType, Shape, ShapeLike, as_dtype, as_shape
from ndgrad.core.errors import InvalidTypeError, naming
from ndgrad.ndarray import creation
from ndgrad.ndarray.ndarray import NDArray
from ndgrad.operator.segments.entries import csr_from_parts, rows_from_parts
from ndgrad.sparse.arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray


def csr_matrix(
    arg1: Any,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> CSRNDArray:
    """A CSR matrix, from its components, from coordinates or from another matrix.

    | `arg1` | Meaning |
    |---|---|
    | `(data, indices, indptr)` | Row `i` has the values and columns at `indptr[i]:indptr[i + 1]` |
    | `(data, (rows, columns))` | `data[k]` is the entry at `rows[k], columns[k]` |
    | `(height, width)` | A matrix of zeros |
    | A nested list, NumPy array, NDArray or SciPy matrix | A copy of it |

    Components may be lists, NumPy arrays or NDArrays, and gradients flow back to `data`. Entries
    may come in any order. Repeated ones are summed, and those out of range are refused.

    Args:
        arg1: The contents, in one of the forms above.
        shape: The numbers of rows and columns. By default they are just enough for the entries.
        ctx: The device. By default it is the current context.
        dtype: The dtype. By default it is that of the values, or float32 if they are a list.

    Examples:
        >>> mx.nd.sparse.csr_matrix(([5, 7], [2, 0], [0, 2, 2]), shape=(2, 3)).asnumpy()
        array([[7., 0., 5.],
               [0., 0., 0.]], dtype=float32)
    """
    with naming("csr_matrix"):
        ctx = as_context(ctx)
        if not isinstance(arg1, tuple) or _is_shape(arg1):
            return cast(CSRNDArray, _from_whole("csr", arg1, shape, ctx, dtype))
        by_rows = len(arg1) == 3
        if not (by_rows or (len(arg1) == 2 and isinstance(arg1[1], tuple) and len(arg1[1]) == 2)):
            raise ValueError("a tuple must be (data, indices, indptr) or (data, (rows, columns))")
        data = _values(arg1[0], ctx, dtype)
        first, second = (_indices(x, ctx) for x in (arg1[1:] if by_rows else arg1[1]))
        if shape is None and by_rows:
            shape = len(second) - 1, _extent(first)
        elif shape is None:
            shape = _extent(first), _extent(second)
        params = as_shape(shape), by_rows
        return cast(CSRNDArray, csr_from_parts(data, first, second, params=params))


def row_sparse_array(
    arg1: Any,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> RowSparseNDArray:
    """A row-sparse array, from its rows and their numbers, or from another array.

    | `arg1` | Meaning |
    |---|---|
    | `(data, indices)` | Row `indices[k]` is `data[k]` |
    | A tuple of integers | An array of zeros with that shape |
    | A nested list, NumPy array, NDArray or SciPy matrix | A copy of it |

    Components may be lists, NumPy arrays or NDArrays, and gradients flow back to `data`. Rows may
    come in any order. Repeated ones are summed, and those out of range are refused.

    Args:
        arg1: The contents, in one of the forms above.
        shape: The shape of the whole array. By default it ends at the last row that is given.
        ctx: The device. By default it is the current context.
        dtype: The dtype. By default it is that of the values, or float32 if they are a list.

    Examples:
        >>> mx.nd.sparse.row_sparse_array(([[1, 2]], [1]), shape=(2, 2)).asnumpy()
        array([[0., 0.],
               [1., 2.]], dtype=float32)
    """
    with naming("row_sparse_array"):
        ctx = as_context(ctx)
        if not isinstance(arg1, tuple) or _is_shape(arg1):
            return cast(RowSparseNDArray, _from_whole("row_sparse", arg1, shape, ctx, dtype))
        if len(arg1) != 2:
            raise ValueError("a tuple must be (data, indices) or a shape")
        data, indices = _values(arg1[0], ctx, dtype), _indices(arg1[1], ctx)
        full = (_extent(indices), *data.shape[1:]) if shape is None else as_shape(shape)
        if data.shape == (0,):  # an empty list does not say how wide its rows are
            data = creation.zeros((0, *full[1:]), ctx, data.dtype)
        return cast(RowSparseNDArray, rows_from_parts(data, indices, params=(full,)))


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """A copy of a sparse array. For dense values, use `csr_matrix` or `row_sparse_array`.

    Args:
        source_array: A sparse NDArray, which keeps its storage type, or a SciPy sparse matrix,
            which gives CSR.
        ctx: The device. By default it is the current context.
        dtype: The dtype, by default that of the source.
    """
    if not (isinstance(source_array, BaseSparseNDArray) or creation.is_scipy_sparse(source_array)):
        raise InvalidTypeError(
            f"sparse.array: needs a sparse array, not {type(source_array).__name__}; "
            "use csr_matrix or row_sparse_array for dense values"
        )
    return creation.array(source_array, ctx, dtype)


def zeros(
    stype: str,
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | None = None,
) -> NDArray:
    """A sparse array of zeros, which stores no entries.

    Args:
        stype: `"csr"` or `"row_sparse"`; or `"default"`, for a dense array.
        shape: The size of each axis. CSR has two axes.
        ctx: The device. By default it is that of `out`, or the current context.
        dtype: The dtype, by default float32.

    Examples:
        >>> mx.nd.sparse.zeros("row_sparse", (10**9, 64)).nnz
        0
    """
    return creation.zeros(shape, ctx, dtype, stype, out=out)


def empty(
    stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """A sparse array to be filled later. It is the same as `zeros`.

    Args:
        stype: `"csr"` or `"row_sparse"`; or `"default"`, for a dense array.
        shape: The size of each axis. CSR has two axes.
        ctx: The device. By default it is the current context.
        dtype: The dtype, by default float32.
    """
    return zeros(stype, shape, ctx, dtype)


def _is_shape(given: tuple[Any, ...]) -> bool:
    return all(isinstance(size, (int, np.integer)) for size in given)


def _dtype_of(source: Any, dtype: DTypeLike | None) -> DType:
    return as_dtype(dtype, np.dtype(getattr(source, "dtype", FLOAT32)))


def _from_whole(
    stype: str, source: Any, shape: ShapeLike | None, ctx: Context, dtype: DTypeLike | None
) -> NDArray:
    if isinstance(source, tuple):
        result = zeros(stype, source, ctx, dtype)
    else:
        result = creation.array(source, ctx, _dtype_of(source, dtype))
    wanted: Shape = result.shape if shape is None else as_shape(shape)
    if wanted != result.shape:
        raise ValueError(f"shape is {wanted}, but the source has shape {result.shape}")
    return result if result.stype == stype else result.tostype(stype)


def _values(source: Any, ctx: Context, dtype: DTypeLike | None) -> NDArray:
    if not isinstance(source, NDArray):
        source = creation.array(source, ctx, _dtype_of(source, dtype))
    source._dense("a component")
    return source.as_in_context(ctx).astype(_dtype_of(source, dtype), copy=False)  # type: ignore[no-any-return]


def _indices(source: ArrayLike | NDArray, ctx: Context) -> NDArray:
    """Indices on `ctx`. Floats stay floats, for the gate to check."""
    if isinstance(source, NDArray):
        return _values(source.detach(), ctx, None)
    given = np.asarray(source)
    if given.dtype.kind not in "iuf":
        raise TypeError(f"indices must be integers, not {given.dtype}")
    return _values(given, ctx, np.float64 if given.dtype.kind == "f" else np.int64)


def _extent(indices: NDArray) -> int:
    if not indices.size:
        raise ValueError("with no entries, the shape must be given")
    return max(0, int(indices.max()) + 1)
