"""Lining up two CSR arrays by merging their rows: one pass counts, and one fills."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Csr, Sparse
from ndgrad.operator.cpu.runtime.compiling import kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_END = np.iinfo(np.int64).max  # beyond every column
_STEP_COST = 8  # of one step of a merge, in streamed elements


@kernel
def _count_shared(
    start: int, stop: int, a: tuple[Buffer, ...], b: tuple[Buffer, ...], counts: Buffer
) -> None:
    (a_columns, a_starts), (b_columns, b_starts) = a, b
    for row in range(start, stop):
        i, j, shared = a_starts[row], b_starts[row], 0
        while i < a_starts[row + 1] and j < b_starts[row + 1]:
            left, right = a_columns[i], b_columns[j]
            shared += left == right
            i += left <= right
            j += right <= left
        counts[row] = shared


@kernel
def _merge(
    start: int, stop: int, a: Any, b: Any, either: bool, result: Any, others: Buffer
) -> None:
    (a_bits, a_columns, a_starts), (b_bits, b_columns, b_starts) = a, b
    data, columns, starts = result
    for row in range(start, stop):
        i, j, slot = a_starts[row], b_starts[row], starts[row]
        while slot < starts[row + 1]:
            left = a_columns[i] if i < a_starts[row + 1] else _END
            right = b_columns[j] if j < b_starts[row + 1] else _END
            # A branch here could not be predicted. So values are masked as bits, every step
            # writes its slot, and only a wanted entry moves on to the next.
            columns[slot] = min(left, right)
            data[slot] = a_bits[min(i, len(a_bits) - 1)] & -np.int64(left <= right)
            others[slot] = b_bits[min(j, len(b_bits) - 1)] & -np.int64(right <= left)
            slot += either | (left == right)
            i += left <= right
            j += right <= left


def _bits(x: Csr) -> tuple[Buffer, Buffer, Buffer]:
    return x.data.view(f"i{x.dtype.itemsize}"), x.indices, x.indptr


def _line_up(a: Sparse, b: Sparse, either: bool) -> Declined | tuple[Csr, Buffer]:
    if not (isinstance(a, Csr) and isinstance(b, Csr) and b.size):
        return DECLINED
    height, work = a.shape[0], (a.size + b.size) * _STEP_COST
    shared = np.zeros(height + 1, np.int64)
    parallel_for(_count_shared, height, work, a.parts[1:], b.parts[1:], shared[1:])
    np.cumsum(shared, out=shared)
    indptr = a.indptr + b.indptr - shared if either else shared
    data, others = np.empty(indptr[-1], a.dtype), np.empty(indptr[-1], a.dtype)
    result = Csr(data, np.empty(len(data), np.int64), indptr, a.shape)
    parallel_for(
        _merge,
        height,
        work,
        _bits(a),
        _bits(b),
        either,
        _bits(result),
        others.view(f"i{others.itemsize}"),
    )
    return result, others


@tuned
def on_either(xp: Xp, a: Sparse, b: Sparse) -> Declined | tuple[Csr, Buffer]:
    return _line_up(a, b, either=True)


@tuned
def on_both(xp: Xp, a: Sparse, b: Sparse) -> Declined | tuple[Csr, Buffer]:
    return _line_up(a, b, either=False)
