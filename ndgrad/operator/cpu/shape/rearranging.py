"""Transposing dense and CSR arrays."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import LANES
from ndgrad.operator.cpu.vector.tiles import transpose
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_SIDE = 64  # of a block, whose source and target both stay in the first-level cache


@ordered_kernel
def _transpose(start: int, stop: int, x: Buffer, out: Buffer, height: int, width: int) -> None:
    """Transpose a flat stack of matrices. An item is a block."""
    down, across = -(-height // _SIDE), -(-width // _SIDE)
    for item in range(start, stop):
        first = item // (down * across) * height * width
        top, left = item // across % down * _SIDE, item % across * _SIDE
        source, target = x[first + top * width + left :], out[first + left * height + top :]
        rows, columns = min(_SIDE, height - top), min(_SIDE, width - left)
        transpose(source, width, target, height, rows, columns)


@tuned
def permuted(xp: Xp, x: Buffer, order: tuple[int, ...]) -> Buffer | Declined:
    """Serves orders that exchange the last two runs of axes, such as NCHW to NHWC and back."""
    first = next((place for place, axis in enumerate(order) if axis != place), None)
    if first is None or x.dtype not in COMPILED_DTYPES:
        return DECLINED
    cut = order[first]
    if order[first:] != (*range(cut, x.ndim), *range(first, cut)):
        return DECLINED
    height, width = math.prod(x.shape[first:cut]), math.prod(x.shape[cut:])
    if min(height, width) < LANES // 2:
        return DECLINED
    out = allocator.empty([x.shape[axis] for axis in order], x.dtype)
    blocks = math.prod(x.shape[:first]) * -(-height // _SIDE) * -(-width // _SIDE)
    parallel_for(_transpose, blocks, x.size, x.ravel(), out.ravel(), height, width)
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


@tuned
def by_column(xp: Xp, indices: Buffer, indptr: Buffer, width: int) -> tuple[Buffer, ...]:
    order, rows = np.empty_like(indices), np.empty_like(indices)
    starts = np.zeros(width + 2, np.int64)
    _sort_by_column(indices, indptr, order, rows, starts)
    return order, rows, starts[:-1]
