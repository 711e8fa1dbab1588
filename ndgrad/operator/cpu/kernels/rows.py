"""Gathering rows and summing them back, in a time that follows the ids and not the table."""

from __future__ import annotations

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.allocator import LINE_BYTES
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import prefetch
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_AHEAD = 16  # rows that are on their way from memory while one is handled
_LEAD = 128  # entries of a row to ask for; the processor then follows a longer row by itself
_DIGIT_BITS = 11  # the counts for one digit fit in the first-level cache
_NARROW = 16  # on narrower rows, threads would mostly scan each other's ids


@ordered_kernel
def _gather(start: int, stop: int, table: Buffer, ids: Buffer, out: Buffer) -> None:
    width = table.shape[1]
    cells, lead = table.reshape(-1), min(width, _LEAD)
    for i in range(start, stop):
        coming = ids[min(i + _AHEAD, stop - 1)] * width
        for j in range(0, lead, LINE_BYTES // table.itemsize):
            prefetch(cells, coming + j)
        prefetch(cells, coming + lead - 1)  # a row need not start on a line
        source, target = np.uint64(ids[i]), np.uint64(i)
        for j in range(width):
            out[target, j] = table[source, j]


@tuned
def gather_rows(xp: Xp, table: Buffer, ids: Buffer) -> Buffer | Declined:
    if table.dtype not in COMPILED_DTYPES:
        return DECLINED
    out = allocator.empty((len(ids), table.shape[1]), table.dtype)
    parallel_for(_gather, len(ids), out.size, table, ids, out)
    return out


@ordered_kernel
def _sum(start: int, stop: int, rows: Buffer, slots: Buffer, out: Buffer) -> None:
    """Fill one range of `out`. Each sum runs in the order of `rows`, whatever the range."""
    cells = out[start:stop].reshape(-1)
    for j in range(len(cells)):
        cells[j] = 0
    for i in range(len(slots)):
        if start <= slots[i] < stop:
            source, target = np.uint64(i), np.uint64(slots[i])
            for j in range(out.shape[1]):
                out[target, j] += rows[source, j]


@tuned
def sum_rows(
    xp: Xp, rows: Buffer, ids: Buffer, count: int, out: Buffer | None
) -> Buffer | Declined:
    if rows.dtype not in COMPILED_DTYPES:
        return DECLINED
    width = rows.shape[1]
    if out is None:
        out = allocator.empty((count, width), rows.dtype)
    parallel_for(
        _sum, count, (rows.size + out.size) // 4 if width >= _NARROW else 0, rows, ids, out
    )
    return out


@ordered_kernel
def _distinct(ids: Buffer, bits: int) -> tuple[Buffer, Buffer]:
    """`np.unique` with its inverse, by a radix sort of ids that have at most `bits` bits."""
    count, mask = len(ids), (1 << _DIGIT_BITS) - 1
    order: Buffer = np.empty(count, np.int64)
    spare = np.empty(count, np.int64)
    starts = np.empty(mask + 1, np.int64)
    for i in range(count):
        order[i] = i
    for shift in range(0, bits, _DIGIT_BITS):
        for digit in range(mask + 1):
            starts[digit] = 0
        for i in range(count):
            starts[ids[i] >> shift & mask] += 1
        total = 0
        for digit in range(mask + 1):
            starts[digit], total = total, total + starts[digit]
        for i in order:
            digit = ids[i] >> shift & mask
            spare[starts[digit]] = i
            starts[digit] += 1
        order, spare = spare, order
    distinct, slots = np.empty(count, np.int64), spare
    slot = previous = -1
    for i in order:
        slot += ids[i] != previous
        distinct[slot] = previous = ids[i]
        slots[i] = slot
    return distinct[: slot + 1], slots


@tuned
def sum_distinct_rows(
    xp: Xp, rows: Buffer, ids: Buffer, count: int
) -> Declined | tuple[Buffer, Buffer]:
    if rows.dtype not in COMPILED_DTYPES:
        return DECLINED
    distinct, slots = _distinct(ids, count.bit_length())
    sums = sum_rows(xp, rows, slots, len(distinct), None)
    return DECLINED if sums is DECLINED else (sums, distinct)
