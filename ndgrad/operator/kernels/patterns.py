"""Lining up the values of sparse and dense operands, at a cost that follows the stored entries."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, convert
from ndgrad.operator.tiers import tunable


def values_at(xp: Xp, operand: Storage | float, pattern: Sparse) -> Any:
    """The values of `operand` where `pattern` stores entries; they broadcast with its data.

    The operand is a number, a dense array that broadcasts to the pattern's shape, or a sparse
    array of that shape.
    """
    if isinstance(operand, Sparse):
        return _sparse_values_at(xp, operand, pattern)
    if not isinstance(operand, xp.ndarray):
        return operand
    operand = operand.reshape((1,) * (pattern.ndim - operand.ndim) + operand.shape)
    if isinstance(pattern, RowSparse):
        return operand if len(operand) == 1 else operand[pattern.indices]
    assert isinstance(pattern, Csr)
    if operand.shape[0] == 1:
        return operand[0] if operand.shape[1] == 1 else operand[0][pattern.indices]
    if operand.shape[1] == 1:
        return operand[:, 0][pattern.rows(xp)]
    return operand[pattern.positions(xp)]


def _sparse_values_at(xp: Xp, x: Any, pattern: Any) -> Buffer:
    if x._shares_pattern(pattern):
        return x.data  # type: ignore[no-any-return]
    if not x.size:
        return xp.zeros(pattern.data.shape, x.dtype)
    if isinstance(pattern, RowSparse):
        if isinstance(x, RowSparse):
            return x.take(xp, pattern.indices)
        block = xp.zeros(pattern.data.shape, x.dtype)
        slots, found = _search(xp, pattern.indices, x.rows(xp))
        block[slots[found], x.indices[found]] = x.data[found]
        return block
    if isinstance(x, RowSparse):
        slots, found = _search(xp, x.indices, pattern.rows(xp))
        values = x.data[slots * found, pattern.indices]
    else:
        slots, found = _search(xp, *_keys(xp, x, pattern))
        values = x.data[slots * found]
    return xp.where(found, values, x.dtype.type(0))


def union(xp: Xp, a: Sparse, b: Sparse) -> tuple[Sparse, Buffer]:
    """`a` on the entries that either array stores, and the values of `b` there."""
    a, b = _alike(xp, a, b)
    return (a, b.data) if a._shares_pattern(b) else _on_either(xp, a, b)


@tunable(cpu="kernels.patterns", by="a")
def _on_either(xp: Xp, a: Sparse, b: Sparse) -> tuple[Sparse, Buffer]:
    slots, found = _search(xp, *_keys(xp, a, b))
    added = _counts_before(xp, ~found)
    places = slots + added[:-1]
    from_a = xp.ones(len(a.indices) + added[-1].item(), bool)
    from_a[places] = found
    indices = xp.empty(len(from_a), np.int64)
    left, right = (xp.zeros((len(from_a), *a.data.shape[1:]), a.dtype) for _ in range(2))
    indices[from_a], left[from_a] = a.indices, a.data
    indices[places], right[places] = b.indices, b.data
    if isinstance(a, Csr) and isinstance(b, Csr):
        return Csr(left, indices, a.indptr + added[b.indptr], a.shape), right
    return RowSparse(left, indices, a.shape), right


def intersection(xp: Xp, a: Sparse, b: Sparse) -> tuple[Sparse, Buffer]:
    """`a` on the entries that both arrays store, and the values of `b` there."""
    a, b = _alike(xp, a, b)
    return (a, b.data) if a._shares_pattern(b) else _on_both(xp, a, b)


@tunable(cpu="kernels.patterns", by="a")
def _on_both(xp: Xp, a: Sparse, b: Sparse) -> tuple[Sparse, Buffer]:
    slots, found = _search(xp, *_keys(xp, b, a))
    kept = xp.flatnonzero(found)
    left, indices, right = a.data[kept], a.indices[kept], b.data[slots[kept]]
    if isinstance(a, Csr):
        return Csr(left, indices, _counts_before(xp, found)[a.indptr], a.shape), right
    return RowSparse(left, indices, a.shape), right


def _alike(xp: Xp, a: Sparse, b: Sparse) -> tuple[Sparse, Sparse]:
    return (a, b) if a.stype == b.stype else (convert(xp, a, "csr"), convert(xp, b, "csr"))


def _keys(xp: Xp, a: Any, b: Any) -> tuple[Buffer, Buffer]:
    """A rising number for each stored entry or row, on one scale for both arrays."""
    if isinstance(a, RowSparse):
        return a.indices, b.indices
    (height, width), columns = a.shape, [a.indices, b.indices]
    if height * width >= 2**63:
        used = xp.unique(xp.concatenate(columns))
        width, columns = len(used), [xp.searchsorted(used, each) for each in columns]
    return a.rows(xp) * width + columns[0], b.rows(xp) * width + columns[1]


def _search(xp: Xp, keys: Buffer, wanted: Buffer) -> tuple[Buffer, Buffer]:
    """Where each of `wanted` belongs among the sorted `keys`, and whether it is there."""
    if not len(keys):
        return xp.zeros(len(wanted), np.int64), xp.zeros(len(wanted), bool)
    slots = xp.searchsorted(keys, wanted)
    return slots, keys[xp.minimum(slots, len(keys) - 1)] == wanted


def _counts_before(xp: Xp, flags: Buffer) -> Buffer:
    """How many flags are set before each position, and then in all."""
    counts = xp.zeros(len(flags) + 1, np.int64)
    counts[1:] = xp.cumsum(flags)
    return counts
