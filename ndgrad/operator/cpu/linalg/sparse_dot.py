"""CSR times dense, and the CSR transpose."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.allocator import LINE_BYTES
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Csr
from ndgrad.operator.cpu.runtime.compiling import (
    COMPILED_DTYPES,
    helper,
    kernel,
    ordered_kernel,
    row_kernel,
)
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.segments.grouping import sorted_by_bits
from ndgrad.operator.cpu.segments.sums import runs_starting_in
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    is_double,
    keep_rolled,
    load,
    load_all,
    prefetch,
    splat,
    store,
    store_all,
)
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_ENTRIES_AHEAD: Any = np.uint64(128)  # how early a gathered row is asked for
_GATHER_COST = 4  # of fetching a row, in streamed elements


@tuned
def csr_times_dense(xp: Xp, a: Csr, b: Buffer) -> Buffer | Declined:
    if b.dtype not in COMPILED_DTYPES:
        return DECLINED
    width = b.shape[1]
    y = allocator.empty((a.shape[0], width), b.dtype)
    work = a.size * (width + _GATHER_COST)
    if width == 1:
        parallel_for(_times_vector, a.size, work, *a.parts, b.reshape(-1), y.reshape(-1))
    else:
        parallel_for(_times_matrix, a.size, work, *a.parts, b, y)
    return y


@ordered_kernel
def _times_vector(
    start: int, stop: int, data: Buffer, indices: Buffer, indptr: Buffer, b: Buffer, y: Buffer
) -> None:
    first, last = runs_starting_in(start, stop, indptr)
    final: Any = np.uint64(len(indices) - 1)
    for row in range(first, last):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(b, indices[min(entry + _ENTRIES_AHEAD, final)])
            total += np.float64(data[entry]) * b[np.uint64(indices[entry])]
        y[row] = total


@helper
def _ask_for_vector(b: Buffer, at: int) -> None:
    prefetch(b, at)
    if is_double(b):
        prefetch(b, at + LANES // 2)


@row_kernel
def _times_matrix(
    start: int, stop: int, data: Buffer, indices: Buffer, indptr: Buffer, b: Buffer, y: Buffer
) -> None:
    """A row's sums stay in registers: five vectors of them at a time, and then one."""
    first, last = runs_starting_in(start, stop, indptr)
    width, zero = b.shape[1], b.dtype.type(0)
    final: Any = np.uint64(len(indices) - 1)
    straddles = (np.int64(b.ctypes.data) | b.strides[0]) % LINE_BYTES != 0
    for row in range(first, last):
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        left, to = 0, row * width
        while width - left > LANES:
            # At a ragged end the vectors overlap, which is cheaper than masking them.
            fifth = min(left + 4 * LANES, width - LANES)
            second, third = min(left + LANES, fifth), min(left + 2 * LANES, fifth)
            fourth, end = min(left + 3 * LANES, fifth), fifth + LANES
            irregular = fifth > fourth or straddles
            p = q = r = s = t = splat(zero)
            for entry in entries:
                keep_rolled()
                coming = indices[min(entry + _ENTRIES_AHEAD, final)] * width
                for column in (left, second, third, fourth):
                    _ask_for_vector(b, coming + column)
                weight, at = data[entry], indices[entry] * width
                p += weight * load_all(b, at + left)
                q += weight * load_all(b, at + second)
                r += weight * load_all(b, at + third)
                s += weight * load_all(b, at + fourth)
                if irregular:
                    _ask_for_vector(b, coming + fifth)
                    prefetch(b, coming + end - 1)
                    t += weight * load_all(b, at + fifth)
            store_all(y, to + left, p)
            store_all(y, to + second, q)
            store_all(y, to + third, r)
            store_all(y, to + fourth, s)
            if irregular:
                store_all(y, to + fifth, t)
            left = end
        if left < width:
            p = splat(zero)
            for entry in entries:
                keep_rolled()
                coming = indices[min(entry + _ENTRIES_AHEAD, final)] * width
                _ask_for_vector(b, coming + left)
                prefetch(b, coming + width - 1)
                at = indices[entry] * width
                p += data[entry] * load(b, at + left, at + width, zero)
            store(y, to + left, to + width, p)


@tuned
def transposed_columns(xp: Xp, a: Csr) -> Declined | tuple[Csr, Buffer]:
    entry_bits, column_bits = (a.size - 1).bit_length(), max(a.shape[1] - 1, 1).bit_length()
    if a.dtype not in COMPILED_DTYPES or entry_bits + column_bits > 64:
        return DECLINED
    data, rows, indptr, columns = _transpose(
        a.data, a.indices, a.indptr, np.uint64(entry_bits), column_bits
    )
    return Csr(data, rows, indptr, (len(columns), a.shape[0])), columns


@kernel
def _transpose(
    data: Buffer, indices: Buffer, indptr: Buffer, entry_bits: Any, column_bits: int
) -> tuple[Buffer, Buffer, Buffer, Buffer]:
    count = len(data)
    # A key is a column above the entry's own position, so that sorting moves only one word.
    keys, owners = np.empty(count, np.uint64), np.empty(count, np.int64)
    for entry in range(count):
        keys[entry] = np.uint64(indices[entry]) << entry_bits | np.uint64(entry)
    for row in range(len(indptr) - 1):
        owners[indptr[row] : indptr[row + 1]] = row
    keys = sorted_by_bits(keys, np.int64(entry_bits), column_bits)  # type: ignore[arg-type]

    values, rows = np.empty_like(data), np.empty(count, np.int64)
    starts, columns = np.empty(count + 1, np.int64), np.empty(count + 1, np.int64)
    mask = (np.uint64(1) << entry_bits) - np.uint64(1)
    used, previous = np.uint64(0), np.int64(-1)
    for place in range(count):
        entry, column = keys[place] & mask, np.int64(keys[place] >> entry_bits)
        values[place], rows[place] = data[entry], owners[entry]
        # Always writing, and then advancing or not, avoids a branch that cannot be predicted.
        starts[used], columns[used] = place, column
        used += np.uint64(column != previous)
        previous = column
    starts[used] = count
    return values, rows, starts[: np.int64(used) + 1], columns[: np.int64(used)]
