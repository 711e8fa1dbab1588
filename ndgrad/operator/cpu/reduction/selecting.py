"""The first few entries of each row, kept in a heap whose root is the one to be dropped next.

Values are multiplied by a `sign`, so that the first are the largest. In a tie the earliest wins.
"""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, helper, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.reduction.retrieval import blocks_of_scores
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_ALWAYS_WORTH_A_HEAP = 32  # up to this k
_ENTRIES_PER_KEPT = 32  # above it, how many times k a row must be for a heap to beat a partition
_STRETCH = 32  # entries that are compared with the root at once


@helper
def _loses(a: float, a_place: int, b: float, b_place: int, sign: float) -> bool:
    """Whether `a` comes after `b`. NaN is larger than every number before the sign is applied."""
    if a < b or a > b:
        return a < b
    if (a == a) == (b == b):
        return a_place > b_place
    return (a == a) == (sign > 0)


@helper
def _replace_root(
    values: Buffer, places: Buffer, size: int, value: float, place: int, sign: float
) -> None:
    slot, child = 0, 1
    while child < size:
        other = min(child + 1, size - 1)
        if _loses(values[other], places[other], values[child], places[child], sign):
            child = other
        if not _loses(values[child], places[child], value, place, sign):
            break
        values[slot], places[slot] = values[child], places[child]
        slot, child = child, 2 * child + 1
    values[slot], places[slot] = value, place


@helper
def _insert(values: Buffer, places: Buffer, value: float, place: int, sign: float) -> None:
    """Add to a heap that holds `place` entries."""
    slot = place
    while slot and _loses(value, place, values[(slot - 1) // 2], places[(slot - 1) // 2], sign):
        values[slot], places[slot] = values[(slot - 1) // 2], places[(slot - 1) // 2]
        slot = (slot - 1) // 2
    values[slot], places[slot] = value, place


@row_kernel
def _offer(
    start: int,
    stop: int,
    x: Buffer,
    first: int,
    is_last: bool,
    sign: float,
    all_values: Buffer,
    all_places: Buffer,
) -> None:
    """Offer each heap a row of `x`, whose places count from `first`. The last block sorts them."""
    k, length = all_values.shape[1], x.shape[1]
    filling = min(max(k - first, 0), length)
    for row in range(start, stop):
        entries, values, places = x[row], all_values[row], all_places[row]
        for i in range(filling):
            _insert(values, places, entries[i] * sign, first + i, sign)
        for left in range(filling, length, _STRETCH):
            if left + _STRETCH <= length:
                root, rivals = values[0], np.int32(0)
                for i in range(_STRETCH):
                    rivals |= np.int32(not entries[np.uint64(left + i)] * sign <= root)
                if not rivals:
                    continue
            for i in range(left, min(left + _STRETCH, length)):
                value = entries[np.uint64(i)] * sign
                if not value <= values[0] and _loses(values[0], places[0], value, first + i, sign):
                    _replace_root(values, places, k, value, first + i, sign)
        for size in range(k - 1 if is_last else 0, 0, -1):
            value, place = values[size], places[size]
            values[size], places[size] = values[0], places[0]
            _replace_root(values, places, size, value, place, sign)


def _suits_a_heap(x: Buffer, k: int, length: int) -> bool:
    return x.dtype in COMPILED_DTYPES and k <= max(
        _ALWAYS_WORTH_A_HEAP, length // _ENTRIES_PER_KEPT
    )


@tuned
def first_in_order(xp: Xp, x: Buffer, axis: int, k: int, is_ascend: bool) -> Buffer | Declined:
    if not _suits_a_heap(x, k, x.shape[axis]):
        return DECLINED
    lined = np.ascontiguousarray(np.moveaxis(x, axis, -1))
    rows, sign = lined.reshape(-1, x.shape[axis]), x.dtype.type(-1 if is_ascend else 1)
    values, places = np.empty((len(rows), k), x.dtype), np.empty((len(rows), k), np.int64)
    parallel_for(_offer, len(rows), x.size, rows, 0, True, sign, values, places)
    return np.moveaxis(places.reshape(*lined.shape[:-1], k), -1, axis)


@tuned
def best_products(xp: Xp, queries: Buffer, table: Buffer, k: int) -> list[Buffer] | Declined:
    if not _suits_a_heap(queries, k, len(table)):
        return DECLINED
    shape, sign = (len(queries), k), queries.dtype.type(1)
    values, places = np.empty(shape, queries.dtype), np.empty(shape, np.int64)
    for first, scores in blocks_of_scores(xp, queries, table, k):
        block = scores, first, first + scores.shape[1] == len(table)
        parallel_for(_offer, len(scores), scores.size, *block, sign, values, places)
    return [values, places]
