"""The bags of all tables in one pass, and their gradients from one sort."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType
from ndgrad.operator.cpu.runtime.compiling import ordered_kernel, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.segments.grouping import group_parts
from ndgrad.operator.cpu.segments.sums import (
    GATHER_COST,
    as_weights,
    runs_starting_in,
    sum_run,
)
from ndgrad.operator.cpu.vector.halves import READABLE_DTYPES, bits, entries_at
from ndgrad.operator.cpu.vector.simd import prefetch
from ndgrad.operator.kernels.bags import Bags
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_ROWS_AHEAD = 32  # of a gradient, whose lines are asked for before they are written


def _compiles(given: DType, result: DType) -> bool:
    alike = arithmetic_dtype(given) == arithmetic_dtype(result)
    return alike and given in READABLE_DTYPES and result in READABLE_DTYPES


def _layout(tables: Sequence[Buffer]) -> tuple[Buffer, Buffer, Buffer]:
    """An array of their dtype, their addresses, and where each starts in a row of all.

    They cannot come as a tuple, which would need a kernel for each length.
    """
    addresses = np.array([table.ctypes.data for table in tables], np.int64)
    lefts = np.array([0, *itertools.accumulate(table.shape[1] for table in tables)])
    return bits(np.empty(0, tables[0].dtype)), addresses, lefts


def _work(bags: Bags, pooled: Buffer) -> int:
    return bags.size * (pooled[0].size // len(bags.shapes) + GATHER_COST)  # type: ignore[no-any-return]


@row_kernel
def _pool(
    start: int,
    stop: int,
    like: Buffer,
    addresses: Buffer,
    lefts: Buffer,
    ids: Buffer,
    offsets: Buffer,
    weights: Buffer,
    out: Buffer,
) -> None:
    first, last = runs_starting_in(start, stop, offsets)
    batch, total_width = out.shape
    for table in range(first // batch, -(-last // batch)):
        rows, width = entries_at(addresses[table], like), lefts[table + 1] - lefts[table]
        final = offsets[(table + 1) * batch] - 1
        for bag in range(max(first, table * batch), min(last, (table + 1) * batch)):
            entries = offsets[bag], offsets[bag + 1], final
            to = (bag - table * batch) * total_width + lefts[table]
            sum_run(rows, width, 0, width, ids, entries, weights, 0, out, to)


@tuned
def bag_sums(
    xp: Xp, tables: Sequence[Buffer], bags: Bags, weights: Buffer | None, dtype: DType
) -> Buffer | Declined:
    if not _compiles(tables[0].dtype, dtype):
        return DECLINED
    out = allocator.empty((bags.batch, sum(width for _, width in bags.shapes)), dtype)
    given = bags.ids, bags.offsets, as_weights(weights, dtype)
    parallel_for(_pool, bags.size, _work(bags, out), *_layout(tables), *given, bits(out))
    return out


@ordered_kernel
def _find_bags(start: int, stop: int, offsets: Buffer, batch: int, picks: Buffer) -> None:
    """Replace each of `picks`, which count from their table's first entry, by its bag there."""
    for table in range(start, stop):
        first, last = offsets[table * batch], offsets[(table + 1) * batch]
        owners = np.zeros(last - first + 1, np.int64)
        for bag in range(table * batch + 1, (table + 1) * batch):
            owners[np.uint64(offsets[np.uint64(bag)] - first)] += 1
        passed = 0
        for entry in range(len(owners)):
            owners[entry] = passed = passed + owners[entry]
        for place in range(np.uint64(first), np.uint64(last)):
            picks[place] = owners[np.uint64(picks[place])]


@row_kernel
def _sum_groups(
    start: int,
    stop: int,
    like: Buffer,
    addresses: Buffer,
    lefts: Buffer,
    groups: tuple[Buffer, Buffer, Buffer, Buffer],
    weights: Buffer,
    dy: Buffer,
) -> None:
    bounds, counts, all_starts, rows = groups
    for table in range(len(counts)):
        base, end = bounds[table], bounds[table + 1]
        if max(start, base) >= min(stop, end):
            continue
        starts = all_starts[base + table : base + table + counts[table] + 1]
        first, last = runs_starting_in(max(start, base) - base, min(stop, end) - base, starts)
        sums, left = entries_at(addresses[table], like), lefts[table]
        width = lefts[table + 1] - left
        for run in range(first, last):
            prefetch(sums, (run + _ROWS_AHEAD) * width)
            prefetch(sums, (run + _ROWS_AHEAD) * width + width // 2)
            entries = base + starts[np.uint64(run)], base + starts[np.uint64(run + 1)], end - 1
            sum_run(dy, dy.shape[1], left, width, rows, entries, weights, 0, sums, run * width)


@tuned
def bag_gradients(
    xp: Xp, dy: Buffer, bags: Bags, weights: Buffer | None, dtype: DType
) -> list[tuple[Buffer, Buffer]] | Declined:
    bounds, (heights, widths) = np.array(bags.bounds), zip(*bags.shapes, strict=True)
    found = group_parts(bags.ids, bounds, heights) if _compiles(dy.dtype, dtype) else None
    if found is None:
        return DECLINED
    (picks, starts, distinct), counts = found
    if weights is not None:
        weights = weights[picks + np.repeat(bounds[:-1], np.diff(bounds))]
    parallel_for(_find_bags, len(counts), 4 * bags.size, bags.offsets, bags.batch, picks)
    sums = [allocator.empty(shape, dtype) for shape in zip(counts, widths, strict=True)]
    groups, factors = (bounds, np.array(counts), starts, picks), as_weights(weights, dtype)
    work = _work(bags, dy)
    parallel_for(_sum_groups, bags.size, work, *_layout(sums), groups, factors, bits(dy))
    firsts = (first + table for table, first in enumerate(bags.bounds))
    return [(x, distinct[at : at + len(x)]) for x, at in zip(sums, firsts, strict=False)]
