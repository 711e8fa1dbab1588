"""CSR times dense, and the CSR transpose."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Csr
from ndgrad.core.threads import parallel
from ndgrad.operator.cpu.compiling import COMPILED_DTYPES, helper, kernel, ordered_kernel
from ndgrad.operator.cpu.simd import prefetch

_LANES = 8
_LINE_BYTES = 64
_ENTRIES_AHEAD = 16  # how early a gathered row is asked for
_LINES_AHEAD = 8  # beyond these, the hardware notices that a row is being read in order
_GATHER_COST = 4  # of fetching a row, in streamed elements
_DIGIT_BITS = 11  # the counts of one radix pass stay in the first-level cache


def _address(context: Any, builder: Any, kind: Any, vector: Any, position: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, vector).data, [position])


@intrinsic  # type: ignore[untyped-decorator]
def _add_lanes(typing_context: Any, y: Any, i: Any, weight: Any, x: Any, j: Any) -> Any:
    """`y[i : i + _LANES] += weight * x[j : j + _LANES]`, as one vector operation.

    The compiler's own vector loops start only at several times this length.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = ir.VectorType(args[2].type, _LANES)
        target, source = (
            builder.bitcast(_address(context, builder, kind, *place), lanes.as_pointer())
            for kind, place in ((y, args[:2]), (x, args[3:]))
        )
        weights = lanes(ir.Undefined)
        for lane in range(_LANES):
            weights = builder.insert_element(weights, args[2], cgutils.int32_t(lane))
        terms = builder.fmul(weights, builder.load(source, align=1))
        builder.store(builder.fadd(builder.load(target, align=1), terms), target, align=1)

    return types.void(y, i, weight, x, j), generate


def csr_times_dense(xp: Xp, a: Csr, b: Buffer) -> Buffer:
    if b.dtype not in COMPILED_DTYPES:
        return NotImplemented
    width = b.shape[1]
    y = np.empty((a.shape[0], width), b.dtype)
    # Threads share out entries and not rows, since a few rows may hold most of them.
    work = a.size * (width + _GATHER_COST)
    if width == 1:
        parallel(_times_vector, a.size, work, *a.parts, b.reshape(-1), y.reshape(-1))
    else:
        parallel(_times_matrix, a.size, work, *a.parts, b, y)
    return y


@helper
def _rows_starting_in(start: int, stop: int, indptr: Buffer) -> tuple[int, int]:
    """The rows whose first entry lies in a range. The last range has the empty rows at the end."""
    last = len(indptr) - 1 if stop == indptr[-1] else np.searchsorted(indptr, stop)
    return np.searchsorted(indptr, start), last  # type: ignore[return-value]


@ordered_kernel
def _times_vector(
    start: int, stop: int, data: Buffer, indices: Buffer, indptr: Buffer, b: Buffer, y: Buffer
) -> None:
    first, last = _rows_starting_in(start, stop, indptr)
    final: Any = np.uint64(len(indices) - 1)
    ahead: Any = np.uint64(4 * _ENTRIES_AHEAD)  # an entry takes less time than in a matrix
    for row in range(first, last):
        total = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(b, indices[min(entry + ahead, final)])
            total += np.float64(data[entry]) * b[np.uint64(indices[entry])]
        y[row] = total


@ordered_kernel
def _times_matrix(
    start: int, stop: int, data: Buffer, indices: Buffer, indptr: Buffer, b: Buffer, y: Buffer
) -> None:
    first, last = _rows_starting_in(start, stop, indptr)
    # Unsigned positions in flat vectors: a view per entry would cost more than a narrow row does.
    width, final = np.uint64(b.shape[1]), np.uint64(len(indices) - 1)
    table, sums = b.reshape(-1), y.reshape(-1)
    line = np.uint64(_LINE_BYTES // b.itemsize)
    reach = min(width, np.uint64(_LINES_AHEAD) * line)
    for row in range(np.uint64(first), np.uint64(last)):
        total = row * width
        for j in range(width):
            sums[total + j] = 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + np.uint64(1)])):
            later = np.uint64(indices[min(entry + np.uint64(_ENTRIES_AHEAD), final)]) * width
            offset = np.uint64(0)
            while offset < reach:
                prefetch(table, later + offset)
                offset += line
            prefetch(table, later + reach - np.uint64(1))  # a row may straddle one more line
            weight, source = data[entry], np.uint64(indices[entry]) * width
            whole = width - width % np.uint64(_LANES)
            for j in range(np.uint64(0), whole, np.uint64(_LANES)):
                _add_lanes(sums, total + j, weight, table, source + j)
            for j in range(whole, width):
                sums[total + j] += weight * table[source + j]


def transposed_columns(xp: Xp, a: Csr) -> Any:
    entry_bits, column_bits = (a.size - 1).bit_length(), max(a.shape[1] - 1, 1).bit_length()
    if a.dtype not in COMPILED_DTYPES or entry_bits + column_bits > 64:
        return NotImplemented
    data, rows, indptr, columns = _transpose(
        a.data, a.indices, a.indptr, np.uint64(entry_bits), column_bits
    )
    return Csr(data, rows, indptr, (len(columns), a.shape[0])), columns


@helper
def _sorted_by_bits(keys: Buffer, lowest: Any, bits: int) -> Buffer:
    """A stable radix sort by `bits` bits from the `lowest`. It overwrites `keys`."""
    passes = -(-bits // _DIGIT_BITS)
    digit_bits = -(-bits // passes)
    mask = np.uint64((1 << digit_bits) - 1)
    spare = np.empty_like(keys)
    for number in range(passes):
        shift = np.uint64(lowest + number * digit_bits)
        places = np.zeros(1 << digit_bits, np.uint64)
        for key in keys:
            places[key >> shift & mask] += np.uint64(1)
        place = np.uint64(0)
        for digit in range(len(places)):
            places[digit], place = place, place + places[digit]
        for key in keys:
            digit = key >> shift & mask
            spare[places[digit]] = key
            places[digit] += np.uint64(1)
        keys, spare = spare, keys
    return keys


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
    keys = _sorted_by_bits(keys, np.int64(entry_bits), column_bits)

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
