"""Turning a user's indices into valid ones; gathering rows by them, and summing rows back."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core import canonical
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.storage import RowSparse, Storage, zeros
from ndgrad.core.tape import Source
from ndgrad.operator.sparse_sources import handed_over
from ndgrad.operator.tiers import tunable

_BEYOND_ANY_AXIS = float(2**62)


def as_integers(xp: Xp, indices: Buffer) -> Buffer:
    """An int64 copy. Floats drop their fraction, and NaN becomes hugely negative."""
    if indices.dtype.kind == "f":
        indices = xp.fmin(xp.fmax(indices.astype(np.float64), -_BEYOND_ANY_AXIS), _BEYOND_ANY_AXIS)
    return indices.astype(np.int64)


def valid_indices(xp: Xp, indices: Buffer, size: int, mode: str) -> Buffer:
    """An int64 copy of `indices`, within `range(size)`.

    `mode` says what becomes of the others: "clip", "wrap", "raise", or "python", which counts
    negative ones from the end and refuses the rest.
    """
    ids = as_integers(xp, indices)
    if not ids.size:
        return ids
    if mode == "raise" or size == 0:
        canonical.check_range(ids, size, "index")
        return ids
    if mode == "clip":
        return xp.minimum(xp.maximum(ids, 0), size - 1)
    if mode == "python":
        low, high = ids.min().item(), ids.max().item()
        if low < -size or high >= size:
            wrong = low if low < -size else high
            raise IndexError(f"index {wrong} is out of range for size {size}")
        if low >= 0:
            return ids
    return ids % size  # type: ignore[no-any-return]


@tunable(cpu="kernels.rows", by="ids", least=1 << 10)
def gather_rows(xp: Xp, table: Buffer, ids: Buffer) -> Buffer:
    """The rows of a matrix that a vector of valid int64 `ids` names."""
    return table.take(ids, axis=0)


@tunable(cpu="kernels.rows", cuda="rows", by="rows")
def sum_rows(xp: Xp, rows: Buffer, ids: Buffer, count: int, out: Buffer | None) -> Buffer:
    """A matrix of `count` rows, of which row `i` is the sum of the `rows` whose id is `i`."""
    return canonical.add_rows(xp, ids, rows, count)


@tunable(cpu="kernels.rows", cuda="rows", by="rows")
def sum_distinct_rows(xp: Xp, rows: Buffer, ids: Buffer, count: int) -> tuple[Buffer, Buffer]:
    """The rows of `sum_rows` that some id names, and those ids in order."""
    distinct, slots = xp.unique(ids, return_inverse=True)
    return canonical.add_rows(xp, slots, rows, len(distinct)), distinct


def gathered(xp: Xp, table: Buffer, ids: Buffer) -> Buffer:
    """`table[ids]`, for valid ids of any shape."""
    matrix = table.reshape(len(table), math.prod(table.shape[1:]))
    return gather_rows(xp, matrix, ids.reshape(-1)).reshape(ids.shape + table.shape[1:])


def summed(xp: Xp, rows: Buffer, ids: Buffer, shape: Shape, out: Buffer | None = None) -> Buffer:
    """The reverse of `gathered`: zeros of `shape`, with each of `rows` added at its id."""
    count, width = shape[0], math.prod(shape[1:])
    matrix = None if out is None else out.reshape(count, width)
    sums = sum_rows(xp, rows.reshape(ids.size, width), ids.reshape(-1), count, matrix)
    return out if out is not None and sums is matrix else sums.reshape(shape)


def merged_rows(xp: Xp, rows: Buffer, ids: Buffer, shape: Shape) -> RowSparse:
    """`summed` as row-sparse storage, in new buffers."""
    matrix = rows.reshape(ids.size, math.prod(shape[1:]))
    sums, distinct = sum_distinct_rows(xp, matrix, ids.reshape(-1), shape[0])
    return RowSparse(sums.reshape(len(distinct), *shape[1:]), distinct, shape)


def table_gradient(xp: Xp, table: Source, dy: Buffer, ids: Buffer, sparse: bool = False) -> Storage:
    """The gradient of `gathered`: row-sparse if `sparse` is true or the table asks for that."""
    if (sparse and table.may_be_sparse) or table.stype != "default":
        return handed_over(table, merged_rows(xp, dy, ids, table.shape))
    return summed(xp, dy, ids, table.shape, table.out)


def cell_gradient(xp: Xp, table: Source, dy: Buffer, ids: Buffer, axes: int) -> Storage:
    """`table_gradient`, for ids that are row-major positions on the table's first `axes`."""
    shape = table.shape
    rows, per_row = None, math.prod(shape[1:axes])
    if table.stype != "default" and ids.size:
        rows, slots = xp.unique(ids.reshape(-1) // per_row, return_inverse=True)
        ids, shape = slots * per_row + ids.reshape(-1) % per_row, (len(rows), *shape[1:])
    elif table.stype != "default":
        return zeros(xp, shape, dy.dtype, table.stype)
    sums = summed(xp, dy, ids, (shape[0] * per_row, *shape[axes:])).reshape(shape)
    return sums if rows is None else RowSparse(sums, rows, table.shape)
