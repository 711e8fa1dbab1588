"""Weighted sums of picked rows, and products with them."""

from __future__ import annotations

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, helper, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.halves import READABLE_DTYPES, bits, read, write, zeros_for
from ndgrad.operator.cpu.vector.simd import LANES, keep_rolled, prefetch, sum_lanes
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned

GATHER_COST = 16  # of fetching a row, in streamed elements
_AHEAD = 24  # entries whose rows are on their way from memory
_CACHED = 1 << 15  # picked numbers that are still in the cache when they are read again
_BLOCK = 256  # entries that are added up apart, so that a long run loses few digits


@helper
def _first_run_from(starts: Buffer, entry: int) -> int:
    low, high = 0, len(starts) - 1
    while low < high:
        middle = (low + high) // 2
        if starts[middle] < entry:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def runs_starting_in(start: int, stop: int, starts: Buffer) -> tuple[int, int]:
    """The runs whose first entry lies in a range. The last range has the empty runs at the end.

    Threads share out entries and not runs, since a few runs may hold most of them.
    """
    last = len(starts) - 1 if stop == starts[-1] else _first_run_from(starts, stop)
    return _first_run_from(starts, start), last


@helper
def _sum_columns(
    rows: Buffer,
    stride: int,
    left: int,
    count: int,
    picks: Buffer,
    entries: tuple[int, int, int],
    weights: Buffer,
    head: int,
    out: Buffer,
    to: int,
) -> None:
    """`sum_run` for at most two vectors of columns, whose sums stay in registers."""
    entry, end, final = entries
    first = second = p = q = zeros_for(out)
    while entry < end:
        keep_rolled()
        coming = picks[np.uint64(min(entry + _AHEAD, final))] * stride + left
        prefetch(rows, coming)
        prefetch(rows, coming + count - 1)
        at, weight = picks[np.uint64(entry)] * stride + left, weights.dtype.type(1)
        if len(weights):
            weight = weights[np.uint64(entry), np.uint64(head)]
        p += weight * read(rows, at, count)
        if count > LANES:
            q += weight * read(rows, at + LANES, count - LANES)
        entry += 1
        if not entry & (_BLOCK - 1):
            first, second, p, q = first + p, second + q, zeros_for(out), zeros_for(out)
    write(out, to, count, first + p)
    if count > LANES:
        write(out, to + LANES, count - LANES, second + q)


@helper
def sum_run(
    rows: Buffer,
    stride: int,
    left: int,
    width: int,
    picks: Buffer,
    entries: tuple[int, int, int],
    weights: Buffer,
    head: int,
    out: Buffer,
    to: int,
) -> None:
    """Sum `width` columns from `left` of the rows that one run picks, and write them at `to`.

    `entries` has where the run begins and ends, and the last entry that picks from these rows.
    """
    while width >= 2 * LANES:  # with a constant count, no mask is compiled
        _sum_columns(rows, stride, left, 2 * LANES, picks, entries, weights, head, out, to)
        left, to, width = left + 2 * LANES, to + 2 * LANES, width - 2 * LANES
    if width:
        _sum_columns(rows, stride, left, width, picks, entries, weights, head, out, to)


@row_kernel
def _sum_runs(
    start: int,
    stop: int,
    rows: Buffer,
    picks: Buffer,
    starts: Buffer,
    weights: Buffer,
    out: Buffer,
) -> None:
    first, last = runs_starting_in(start, stop, starts)
    _, heads, width = out.shape
    for run in range(first, last):
        entries = starts[run], starts[run + 1], len(picks) - 1
        for head in range(heads):
            at, to = head * width, (run * heads + head) * width
            sum_run(rows, heads * width, at, width, picks, entries, weights, head, out, to)


def as_weights(weights: Buffer | None, dtype: DType) -> Buffer:
    """A matrix for `sum_run`, which has no rows if all the weights are 1."""
    if weights is None:
        return np.empty((0, 1), arithmetic_dtype(dtype))
    return weights.astype(arithmetic_dtype(dtype), copy=False).reshape(len(weights), -1)


@tuned
def run_sums(
    xp: Xp, rows: Buffer, picks: Buffer, starts: Buffer, weights: Buffer | None
) -> Buffer | Declined:
    if rows.dtype not in READABLE_DTYPES:
        return DECLINED
    out = allocator.empty((len(starts) - 1, *rows.shape[1:]), rows.dtype)
    work, factors = len(picks) * (out[0].size + GATHER_COST), as_weights(weights, rows.dtype)
    parallel_for(_sum_runs, len(picks), work, bits(rows), picks, starts, factors, bits(out))
    return out


@row_kernel
def _multiply_runs(
    start: int, stop: int, x: Buffer, rows: Buffer, picks: Buffer, starts: Buffer, out: Buffer
) -> None:
    first, last = runs_starting_in(start, stop, starts)
    _, heads, width = x.shape
    stride, ahead = heads * width, max(2, _AHEAD * 2 * LANES // max(heads * width, 2 * LANES))
    for run in range(first, last):
        for entry in range(starts[run], starts[run + 1]):
            own, picked = run * stride, picks[entry] * stride
            coming = picks[min(entry + ahead, len(picks) - 1)] * stride
            for head in range(heads):
                total, at, count = zeros_for(x), head * width, width
                while count > 0:
                    keep_rolled()
                    prefetch(rows, coming + at)
                    total += read(x, own + at, count) * read(rows, picked + at, count)
                    at, count = at + LANES, count - LANES
                out[np.uint64(entry), np.uint64(head)] = sum_lanes(total)


@tuned
def run_products(
    xp: Xp, x: Buffer, rows: Buffer, picks: Buffer, starts: Buffer
) -> Buffer | Declined:
    if x.dtype not in READABLE_DTYPES:
        return DECLINED
    out = allocator.empty((len(picks), x.shape[1]), arithmetic_dtype(x.dtype))
    work = len(picks) * (x[0].size + GATHER_COST)
    parallel_for(_multiply_runs, len(picks), work, bits(x), bits(rows), picks, starts, out)
    return out.astype(x.dtype, copy=False)


@row_kernel
def _sum_and_multiply(
    start: int, stop: int, given: tuple[Buffer, ...], sums: Buffer, products: Buffer
) -> None:
    x, rows, picks, starts, weights = given
    step = max(1, _CACHED // max(x.shape[1] * x.shape[2], 1))
    for first in range(start, stop, step):
        _multiply_runs(first, min(first + step, stop), x, rows, picks, starts, products)
        _sum_runs(first, min(first + step, stop), rows, picks, starts, weights, sums)


@tuned
def run_sums_and_products(
    xp: Xp, x: Buffer, rows: Buffer, picks: Buffer, starts: Buffer, weights: Buffer
) -> tuple[Buffer, Buffer] | Declined:
    if x.dtype not in COMPILED_DTYPES:
        return DECLINED
    sums, products = allocator.empty(x.shape, x.dtype), allocator.empty(weights.shape, x.dtype)
    work, given = len(picks) * (x[0].size + GATHER_COST), (x, rows, picks, starts, weights)
    parallel_for(_sum_and_multiply, len(picks), 2 * work, given, sums, products)
    return sums, products
