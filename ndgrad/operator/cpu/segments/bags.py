"""The bags of all tables in one pass, and their gradients from one sort."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType
from ndgrad.operator.cpu.runtime.compiling import row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.segments.grouping import group_parts
from ndgrad.operator.cpu.segments.sums import (
    GATHER_COST,
    as_weights,
    runs_starting_in,
    sum_run,
    sum_runs,
)
from ndgrad.operator.cpu.vector.halves import READABLE_DTYPES, bits, entries_at
from ndgrad.operator.kernels.bags import Bags
from ndgrad.operator.kernels.runs import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned


def _compiles(given: DType, result: DType) -> bool:
    alike = arithmetic_dtype(given) == arithmetic_dtype(result)
    return alike and given in READABLE_DTYPES and result in READABLE_DTYPES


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
    """The tables come as addresses, since a tuple would need a kernel for each length."""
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
    addresses = np.array([table.ctypes.data for table in tables], np.int64)
    lefts = np.cumsum([0, *(table.shape[1] for table in tables)])
    out = allocator.empty((bags.batch, int(lefts[-1])), dtype)
    work = bags.size * (out.shape[1] // len(tables) + GATHER_COST)
    layout = bits(np.empty(0, tables[0].dtype)), addresses, lefts, bags.ids, bags.offsets
    parallel_for(_pool, bags.size, work, *layout, as_weights(weights, dtype), bits(out))
    return out


@row_kernel
def _find_bags(
    start: int, stop: int, offsets: Buffer, batch: int, picks: Buffer, owners: Buffer, out: Buffer
) -> None:
    """For each of `picks`, which count from their table's first entry, its bag in that table."""
    for table in range(start, stop):
        first = offsets[table * batch]
        for bag in range(batch):
            for entry in range(offsets[table * batch + bag], offsets[table * batch + bag + 1]):
                owners[np.uint64(entry)] = bag
        for entry in range(first, offsets[(table + 1) * batch]):
            out[np.uint64(entry)] = owners[np.uint64(first + picks[np.uint64(entry)])]


@tuned
def bag_gradients(
    xp: Xp, dy: Buffer, bags: Bags, weights: Buffer | None, dtype: DType
) -> list[tuple[Buffer, Buffer]] | Declined:
    if not _compiles(dy.dtype, dtype):
        return DECLINED
    parts = group_parts(bags.ids, bags.bounds, [rows for rows, _ in bags.shapes])
    if parts is None:
        return DECLINED
    picks, rows = np.concatenate([groups.picks for groups in parts]), np.empty_like(bags.ids)
    layout = bags.offsets, bags.batch, picks, np.empty_like(picks)
    parallel_for(_find_bags, len(parts), 4 * bags.size, *layout, rows)
    found = []
    for groups, (entries, _, columns) in zip(parts, bags.by_table(), strict=True):
        sums = allocator.empty((len(groups.distinct), 1, columns.stop - columns.start), dtype)
        if sums.size:
            factors = None if weights is None else weights[entries][groups.picks]
            sum_runs(dy, columns.start, rows[entries], groups.starts, factors, sums)
        found.append((sums.reshape(len(sums), sums.shape[2]), groups.distinct))
    return found
