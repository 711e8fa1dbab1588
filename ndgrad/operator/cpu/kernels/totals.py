"""Sums in float64 that read an array once. The array is seen as (outer, reduced, inner)."""

from __future__ import annotations

from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Csr
from ndgrad.operator.arguments import Axes, around, reduced_shape
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_BLOCK = 1 << 14  # entries in one partial sum, fixed so that threads do not change the result
_TILE = 1 << 11  # inner positions handled together
_LEAST_DEPTH = 128  # rows in one partial sum, so that partial sums are few beside the entries


@kernel
def _total(values: Any) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def _sum_runs(start: int, stop: int, x: Buffer, sums: Buffer) -> None:
    row, block = divmod(start, sums.shape[1])
    for _ in range(start, stop):
        sums[row, block] = _total(x[row, block * _BLOCK : (block + 1) * _BLOCK])
        block += 1
        if block == sums.shape[1]:
            row, block = row + 1, 0


@kernel
def _sum_tiles(start: int, stop: int, x: Buffer, depth: int, sums: Buffer) -> None:
    tiles = -(-x.shape[2] // _TILE)
    for item in range(start, stop):
        slab, tile = divmod(item, tiles)
        outer, block = divmod(slab, sums.shape[1])
        total = sums[outer, block, tile * _TILE : (tile + 1) * _TILE]
        total[:] = 0
        for row in range(block * depth, min((block + 1) * depth, x.shape[1])):
            values = x[outer, row, tile * _TILE : (tile + 1) * _TILE]
            for i in range(len(values)):
                total[i] += values[i]


@tuned
def dense_totals(xp: Xp, x: Buffer, axes: Axes) -> Buffer | Declined:
    if x.dtype not in COMPILED_DTYPES or not axes:
        return DECLINED
    run = 1  # the last adjacent axes are summed here, and NumPy sums what little is left
    while run < len(axes) and axes[-run - 1] == axes[-run] - 1:
        run += 1
    outer, length, inner = around(x.shape, axes[-run], axes[-1])
    if inner == 1:
        sums = np.empty((outer, -(-length // _BLOCK)))
        parallel_for(_sum_runs, sums.size, x.size, x.reshape(outer, length), sums)
    else:
        depth = max(_LEAST_DEPTH, _BLOCK // inner)
        sums = np.empty((outer, -(-length // depth), inner))
        items = outer * sums.shape[1] * -(-inner // _TILE)
        parallel_for(_sum_tiles, items, x.size, x.reshape(outer, length, inner), depth, sums)
    if sums.shape[1] > 1:
        sums = sums.sum(axis=1)
    sums = sums.reshape(reduced_shape(x.shape, axes[-run:]))
    return sums.sum(axis=axes[:-run], keepdims=True) if run < len(axes) else sums


@kernel
def _sum_stored_rows(start: int, stop: int, data: Buffer, indptr: Buffer, sums: Buffer) -> None:
    for row in range(start, stop):
        sums[row] = _total(data[indptr[row] : indptr[row + 1]])


@kernel
def _sum_stored_columns(data: Buffer, indices: Buffer, sums: Buffer) -> None:
    for i in range(len(data)):
        sums[np.uint64(indices[i])] += data[i]


@tuned
def csr_totals(xp: Xp, x: Csr, axis: int) -> Buffer | Declined:
    if x.dtype not in COMPILED_DTYPES:
        return DECLINED
    sums = np.zeros(x.shape[1 - axis])
    if axis == 1:
        parallel_for(_sum_stored_rows, len(sums), x.size, x.data, x.indptr, sums)
    else:
        _sum_stored_columns(x.data, x.indices, sums)
    return sums
