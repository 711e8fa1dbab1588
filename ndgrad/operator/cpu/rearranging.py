"""Transposing dense and CSR arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.threads import parallel
from ndgrad.operator.cpu.compiling import COMPILED_DTYPES, ordered_kernel

_TILE = 32  # a tile's source and target both stay in the first-level cache


@ordered_kernel
def _transpose(start: int, stop: int, x: Buffer, out: Buffer) -> None:
    """Transpose a stack of matrices. An item is a band of `_TILE` rows of one result."""
    _, height, width = x.shape
    bands = (width + _TILE - 1) // _TILE
    for item in range(start, stop):
        source, target, left = x[item // bands], out[item // bands], item % bands * _TILE
        for top in range(0, height, _TILE):
            for column in range(left, min(left + _TILE, width)):
                run = target[column, top : top + _TILE]
                for i in range(len(run)):
                    run[i] = source[np.uint64(top + i), np.uint64(column)]


def permuted(xp: Xp, x: Buffer, order: tuple[int, ...]) -> Any:
    """Serves orders that exchange the last two runs of axes, such as NCHW to NHWC and back."""
    first = next((place for place, axis in enumerate(order) if axis != place), None)
    if first is None or x.dtype not in COMPILED_DTYPES:
        return NotImplemented
    cut = order[first]
    if order[first:] != (*range(cut, x.ndim), *range(first, cut)):
        return NotImplemented
    stack = x.reshape(-1, math.prod(x.shape[first:cut]), math.prod(x.shape[cut:]))
    count, height, width = stack.shape
    if min(height, width) < _TILE // 4:
        return NotImplemented
    out = np.empty([x.shape[axis] for axis in order], x.dtype)
    bands = count * math.ceil(width / _TILE)
    parallel(_transpose, bands, x.size, stack, out.reshape(count, width, height))
    return out


@ordered_kernel
def _sort_by_column(
    indices: Buffer, indptr: Buffer, order: Buffer, rows: Buffer, starts: Buffer
) -> None:
    # Counting two places ahead leaves each start in its own place once the entries are dealt.
    for column in indices:
        starts[column + 2] += 1
    for column in range(2, len(starts)):
        starts[column] += starts[column - 1]
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            place = starts[indices[entry] + 1]
            order[place], rows[place] = entry, row
            starts[indices[entry] + 1] = place + 1


def by_column(xp: Xp, indices: Buffer, indptr: Buffer, width: int) -> tuple[Buffer, ...]:
    order, rows = np.empty_like(indices), np.empty_like(indices)
    starts = np.zeros(width + 2, np.int64)
    _sort_by_column(indices, indptr, order, rows, starts)
    return order, rows, starts[:-1]
