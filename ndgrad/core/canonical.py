"""The one gate through which components become sparse storage.

Unsorted indices are sorted, repeated ones are summed, and impossible ones are refused.
"""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT32, Shape
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, check_stype, convert


def as_indices(xp: Xp, values: Buffer, what: str) -> Buffer:
    """A vector of whole numbers, as int64."""
    if values.ndim != 1:
        raise ValueError(f"{what} must have one axis, but has shape {values.shape}")
    if values.dtype.kind == "b":
        raise TypeError(f"{what} must be integers, not bool")
    indices = xp.ascontiguousarray(values, dtype=np.int64)
    if values.dtype.kind == "f" and (indices != values).any().item():
        raise ValueError(f"{what} must be whole numbers")
    return indices


def check_range(indices: Buffer, size: int, what: str) -> None:
    """Refuse int64 `indices` outside `range(size)`."""
    # Seen as unsigned, a negative index is huge, so one pass finds both faults.
    if indices.size and indices.view(np.uint64).max().item() >= size:
        low, high = indices.min().item(), indices.max().item()
        raise IndexError(f"{what} {low if low < 0 else high} is out of range for size {size}")


def add_rows(xp: Xp, slots: Buffer, rows: Buffer, count: int) -> Buffer:
    """`count` rows, of which row `i` is the sum of the `rows` whose slot is `i`."""
    dtype, width = rows.dtype, math.prod(rows.shape[1:])
    # Narrow types are summed wide: float16 would stall, and CuPy's `add.at` lacks the others.
    wide = FLOAT32 if dtype == FLOAT16 else np.dtype(np.int32) if dtype.itemsize == 1 else dtype
    sums = xp.zeros(count * width, wide)
    # NumPy's `add.at` is fast only on vectors.
    cells = slots if width == 1 else (slots[:, None] * width + xp.arange(width)).reshape(-1)
    xp.add.at(sums, cells, rows.reshape(-1).astype(wide, copy=False))
    return sums.reshape(count, *rows.shape[1:]).astype(dtype, copy=False)


def merge_rows(xp: Xp, data: Buffer, rows: Buffer, shape: Shape) -> RowSparse:
    """Row-sparse storage from valid row numbers in any order, with repeats."""
    used, slots = xp.unique(rows, return_inverse=True)
    return RowSparse(add_rows(xp, slots, data, len(used)), used, shape)


def merge_entries(xp: Xp, data: Buffer, rows: Buffer, columns: Buffer, shape: Shape) -> Csr:
    """CSR storage from valid coordinates in any order, with repeats."""
    if shape[0] * shape[1] < 2**63:
        order = xp.argsort(rows * shape[1] + columns, kind="stable")
    else:
        order = xp.lexsort(xp.stack([columns, rows]))
    rows, columns = rows[order], columns[order]
    first = xp.ones(len(rows), bool)
    first[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
    rows, columns = rows[first], columns[first]
    sums = add_rows(xp, xp.cumsum(first) - 1, data[order], len(rows))
    return Csr.from_sorted(xp, sums, rows, columns, shape)


def row_sparse(xp: Xp, data: Buffer, indices: Buffer, shape: Shape) -> RowSparse:
    """Row-sparse storage from untrusted components, which it may keep."""
    indices = as_indices(xp, indices, "indices")
    if data.shape != (len(indices), *shape[1:]):
        raise ValueError(
            f"data has shape {data.shape}, but {len(indices)} indices into shape {shape} "
            f"need {(len(indices), *shape[1:])}"
        )
    check_range(indices, shape[0], "row")
    if (indices[1:] > indices[:-1]).all().item():
        return RowSparse(xp.ascontiguousarray(data), indices, shape)
    return merge_rows(xp, data, indices, shape)


def csr(xp: Xp, data: Buffer, indices: Buffer, indptr: Buffer, shape: Shape) -> Csr:
    """CSR storage from untrusted components, which it may keep."""
    check_stype("csr", shape)
    indices, indptr = as_indices(xp, indices, "indices"), as_indices(xp, indptr, "indptr")
    if data.shape != indices.shape:
        raise ValueError(f"data has shape {data.shape}, but indices has shape {indices.shape}")
    if len(indptr) != shape[0] + 1:
        raise ValueError(
            f"indptr has {len(indptr)} entries, but shape {shape} needs one per row + 1"
        )
    rises = (indptr[0] == 0) & (indptr[-1] == len(indices)) & (indptr[1:] >= indptr[:-1]).all()
    if not rises.item():
        raise ValueError(f"indptr must rise from 0 to the number of entries, {len(indices)}")
    check_range(indices, shape[1], "column")
    matrix = Csr(xp.ascontiguousarray(data), indices, indptr, shape)
    in_order = xp.ones(len(indices) + 1, bool)
    in_order[1:-1] = indices[1:] > indices[:-1]
    in_order[indptr] = True
    if in_order.all().item():
        return matrix
    return merge_entries(xp, data, matrix.rows(xp), indices, shape)


def coordinates(xp: Xp, data: Buffer, rows: Buffer, columns: Buffer, shape: Shape) -> Csr:
    """CSR storage from untrusted coordinates."""
    check_stype("csr", shape)
    rows, columns = as_indices(xp, rows, "rows"), as_indices(xp, columns, "columns")
    if not data.shape == rows.shape == columns.shape:
        raise ValueError(
            f"data, rows and columns differ in shape: {data.shape}, {rows.shape}, {columns.shape}"
        )
    check_range(rows, shape[0], "row")
    check_range(columns, shape[1], "column")
    return merge_entries(xp, data, rows, columns, shape)


def add_into(xp: Xp, target: Buffer, addend: Storage) -> None:
    """`target += addend`, for a dense target and any addend of its shape."""
    if isinstance(addend, Sparse):
        target[addend.positions(xp)] += addend.data
    else:
        target += addend


def add(xp: Xp, a: Storage, b: Storage) -> Storage:
    """The sum of two storages of one shape, in new buffers; sparse if both are."""
    if not isinstance(a, Sparse):
        if not isinstance(b, Sparse):
            return a + b
        total = a.copy()
        add_into(xp, total, b)
        return total
    if not isinstance(b, Sparse):
        return add(xp, b, a)
    if isinstance(a, RowSparse) and isinstance(b, RowSparse):
        used = xp.unique(xp.concatenate([a.indices, b.indices]))
        data = xp.zeros((len(used), *a.shape[1:]), a.dtype)
        data[xp.searchsorted(used, a.indices)] = a.data
        data[xp.searchsorted(used, b.indices)] += b.data
        return RowSparse(data, used, a.shape)
    terms = convert(xp, a, "csr"), convert(xp, b, "csr")
    parts = zip(*((term.data, term.rows(xp), term.indices) for term in terms), strict=True)
    data, rows, columns = (xp.concatenate(pair) for pair in parts)
    return merge_entries(xp, data, rows, columns, a.shape)
