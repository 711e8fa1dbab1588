"""CSR times dense, and the CSR transpose."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ndgrad.core import allocator
from ndgrad.core.allocator import LINE_BYTES
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Csr
from ndgrad.operator.cpu.runtime.compiling import (
    COMPILED_DTYPES,
    kernel,
    ordered_kernel,
    row_kernel,
)
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.segments.grouping import sorted_by_bits
from ndgrad.operator.cpu.segments.sums import runs_starting_in
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    emit_call,
    emit_keep_rolled,
    emit_pointer,
    emit_prefetch,
    emit_splat,
    keep_rolled,
    load,
    prefetch,
    primitive,
    splat,
    store,
)
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_LINES_AHEAD = 128  # of the cache; so early is a gathered row asked for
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
            prefetch(b, indices[min(entry + np.uint64(_LINES_AHEAD), final)])
            total += np.float64(data[entry]) * b[np.uint64(indices[entry])]
        y[row] = total


def _row_times(vectors: int) -> Kernel:
    """One row's product for `width` columns, which end within `vectors` vectors of sums.

    At a ragged end the vectors overlap, which is cheaper than masking them.
    """

    @primitive(lambda *kinds: types.none)
    def row_times(builder: ir.IRBuilder, *values: ir.Value) -> None:
        data, indices, first, stop, final, b, pitch, y, to, left, width = values
        element, word = b.type.pointee, pitch.type
        vector = ir.VectorType(element, LANES)
        per_line = LINE_BYTES // (8 if element == ir.DoubleType() else 4)

        def least(x: ir.Value, other: ir.Value) -> ir.Value:
            return builder.select(builder.icmp_signed("<", x, other), x, other)

        def row_of(entry: ir.Value) -> ir.Value:
            at = builder.mul(builder.load(builder.gep(indices, [entry])), pitch)
            return builder.gep(b, [builder.add(at, left)])

        last, end = builder.sub(width, word(LANES)), builder.sub(width, word(1))
        places = [word(i * LANES) for i in range(vectors // 2)]  # which are surely whole
        places += [least(word(i * LANES), last) for i in range(vectors // 2, vectors)]
        lines = [least(word(i), end) for i in range(0, vectors * LANES, per_line)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in places]
        with cgutils.for_range_slice(builder, first, stop, word(1)) as (entry, _):
            emit_keep_rolled(builder)
            coming = row_of(least(builder.add(entry, word(_LINES_AHEAD // len(lines))), final))
            for at in (*lines, end):
                emit_prefetch(builder, coming, at, level=2)
            weight = emit_splat(builder, builder.load(builder.gep(data, [entry])))
            row = row_of(entry)
            for at, total in zip(places, sums, strict=True):
                terms = weight, builder.load(emit_pointer(builder, row, at), align=4)
                builder.store(
                    emit_call(builder, "fmuladd", vector, *terms, builder.load(total)), total
                )
        for at, total in zip(places, sums, strict=True):
            target = emit_pointer(builder, y, builder.add(builder.add(to, left), at))
            builder.store(builder.load(total), target, align=4)

    return row_times  # type: ignore[no-any-return]


_TWO, _FOUR, _EIGHT = map(_row_times, (2, 4, 8))


@row_kernel
def _times_matrix(
    start: int, stop: int, data: Buffer, indices: Buffer, indptr: Buffer, b: Buffer, y: Buffer
) -> None:
    """A row's sums stay in registers, up to eight vectors of them at a time."""
    first, last = runs_starting_in(start, stop, indptr)
    width, final, zero = b.shape[1], len(indices) - 1, b.dtype.type(0)
    for row in range(first, last):
        begin, end, to = indptr[row], indptr[row + 1], row * width
        if width < LANES:
            total = splat(zero)
            for entry in range(begin, end):
                keep_rolled()
                coming = indices[min(entry + _LINES_AHEAD, final)] * width
                prefetch(b, coming)
                prefetch(b, coming + width - 1)
                at = indices[entry] * width
                total += data[entry] * load(b, at, at + width, zero)
            store(y, to, to + width, total)
            continue
        for column in range(0, width, 8 * LANES):
            left = min(column, width - LANES)
            some = min(width - left, 8 * LANES)
            if some > 4 * LANES:
                _EIGHT(data, indices, begin, end, final, b, width, y, to, left, some)
            elif some > 2 * LANES:
                _FOUR(data, indices, begin, end, final, b, width, y, to, left, some)
            else:
                _TWO(data, indices, begin, end, final, b, width, y, to, left, some)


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
