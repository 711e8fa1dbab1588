"""The maxima of the bins of regions, all channels at a time."""

from __future__ import annotations

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import INT32
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.tiers import DECLINED, Declined, tuned


@row_kernel
def _pool(
    start: int,
    stop: int,
    table: Buffer,
    starts: Buffer,
    rows: Buffer,
    columns: Buffer,
    width: int,
    values: Buffer,
    winners: Buffer,
) -> None:
    down, across = rows.shape[1], columns.shape[1]
    for number in range(start, stop):
        region, i, j = number // (down * across), number // across % down, number % across
        best, where = values[number], winners[number]
        top, bottom = rows[region, i, 0], rows[region, i, 1]
        left, right = columns[region, j, 0], columns[region, j, 1]
        empty = top >= bottom or left >= right
        for c in range(len(best)):
            best[c] = 0 if empty else -np.inf
            where[c] = -1 if empty else starts[region] + top * width + left
        for row in range(top, bottom):
            line = starts[region] + row * width
            for pixel in range(line + left, line + right):
                found = table[pixel]
                for c in range(len(best)):
                    wins = (not found[c] <= best[c]) & (best[c] == best[c])  # the first NaN stays
                    where[c] = pixel if wins else where[c]
                    best[c] = found[c] if wins else best[c]


@tuned
def maxima(
    xp: Xp, table: Buffer, starts: Buffer, rows: Buffer, columns: Buffer, width: int
) -> tuple[Buffer, Buffer] | Declined:
    if table.dtype not in COMPILED_DTYPES or len(table) >= 2**31:
        return DECLINED
    shape = len(starts) * rows.shape[1] * columns.shape[1], table.shape[1]
    values, winners = allocator.empty(shape, table.dtype), allocator.empty(shape, INT32)
    arguments = table, starts, rows, columns, width, values, winners
    parallel_for(_pool, len(values), 4 * values.size, *arguments)
    return values, winners
