"""Grouping equal ids by a radix sort, and searching sorted runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import helper, ordered_kernel, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.kernels.runs import Groups
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_DIGIT_BITS = 11  # the counts of one radix pass stay in the first-level cache
_SORT_COST = 16  # of one id, in streamed elements


@helper
def sorted_by_bits(keys: Buffer, lowest: int, bits: int) -> Buffer:
    """A stable radix sort of uint64 by `bits` bits from the `lowest`. It overwrites `keys`."""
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


@ordered_kernel
def _group(
    start: int,
    stop: int,
    ids: Buffer,
    bounds: Buffer,
    id_bits: Buffer,
    entry_bits: int,
    found: tuple[Buffer, Buffer, Buffer, Buffer],
) -> None:
    picks, starts, distinct, counts = found
    shift = np.uint64(entry_bits)
    mask = (np.uint64(1) << shift) - np.uint64(1)
    for part in range(start, stop):
        first, count = bounds[part], bounds[part + 1] - bounds[part]
        # A key is an id above its own position, so that sorting moves only one word.
        keys = np.empty(count, np.uint64)
        for entry in range(count):
            keys[entry] = np.uint64(ids[np.uint64(first + entry)]) << shift | np.uint64(entry)
        keys = sorted_by_bits(keys, entry_bits, id_bits[part])
        used, previous = first + part, -1
        for place in range(count):
            value = np.int64(keys[place] >> shift)
            picks[np.uint64(first + place)] = keys[place] & mask
            # Always writing, and then advancing or not, avoids a branch that cannot be predicted.
            starts[np.uint64(used)], distinct[np.uint64(used)] = place, value
            used += value != previous
            previous = value  # type: ignore[assignment]
        starts[used], counts[part] = count, used - first - part


def group_parts(
    ids: Buffer, bounds: Buffer, counts: Sequence[int]
) -> tuple[Groups, list[int]] | None:
    """`grouped` for each part of `ids` between two `bounds`, and how many runs each has.

    Part `i` has its picks from `bounds[i]`, and its starts and ids from `bounds[i] + i`. It gives
    None if the ids are too large.
    """
    entry_bits = len(ids).bit_length()
    id_bits = [max(count - 1, 1).bit_length() for count in counts]
    if entry_bits + max(id_bits) > 64:
        return None
    picks, used = np.empty_like(ids), np.empty(len(counts), np.int64)
    starts, distinct = (np.empty(len(ids) + len(counts), np.int64) for _ in range(2))
    layout, found = (bounds, np.array(id_bits), entry_bits), (picks, starts, distinct, used)
    parallel_for(_group, len(counts), len(ids) * _SORT_COST, ids, *layout, found)
    return Groups(picks, starts, distinct), used.tolist()


@tuned
def grouped(xp: Xp, ids: Buffer, count: int) -> Groups | Declined:
    if (found := group_parts(ids, np.array([0, len(ids)]), (count,))) is None:
        return DECLINED
    (picks, starts, distinct), (runs,) = found
    return Groups(picks, starts[: runs + 1], distinct[:runs])


@row_kernel
def _find(
    start: int, stop: int, picks: Buffer, starts: Buffer, runs: Buffer, wanted: Buffer, out: Buffer
) -> None:
    for i in range(start, stop):
        low = starts[runs[i]]
        high = end = starts[runs[i] + 1]
        while low < high:
            middle = (low + high) // 2
            if picks[middle] < wanted[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low if low < end and picks[low] == wanted[i] else -1


@tuned
def find_in_runs(xp: Xp, picks: Buffer, starts: Buffer, runs: Buffer, wanted: Buffer) -> Buffer:
    out = np.empty_like(runs)
    parallel_for(_find, len(runs), len(runs) * _SORT_COST, picks, starts, runs, wanted, out)
    return out
