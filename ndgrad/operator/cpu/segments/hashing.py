"""Probing a hash table, with the buckets of later keys already on their way from memory."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import helper, row_kernel
from ndgrad.operator.cpu.vector.simd import prefetch
from ndgrad.operator.tiers import tuned
from ndgrad.operator.updates.noise import mixed

_AHEAD = 16
_mixed = helper(mixed)


@row_kernel
def _hash(words: Buffer, mask: np.uint64, out: Buffer) -> None:
    for i in range(len(words)):
        out[i] = _mixed(words[i]) & mask


def _first_buckets(keys: Buffer, buckets: Buffer) -> Buffer:
    starts = np.empty_like(keys)
    _hash(keys.view(np.uint64), np.uint64(len(buckets) - 1), starts)
    return starts


@helper
def _probe(buckets: Buffer, keys: Buffer, key: int, at: int) -> int:
    """The bucket that leads to a key, or else the empty one at which its search ends."""
    while buckets[at] >= 0 and keys[buckets[at]] != key:
        at = (at + 1) & (len(buckets) - 1)
    return at


@row_kernel
def _find(buckets: Buffer, keys: Buffer, wanted: Buffer, starts: Buffer, found: Buffer) -> None:
    last = len(wanted) - 1
    for i in range(len(wanted)):
        prefetch(buckets, starts[min(i + 2 * _AHEAD, last)])
        prefetch(keys, max(buckets[starts[min(i + _AHEAD, last)]], 0))
        found[i] = buckets[_probe(buckets, keys, wanted[i], starts[i])]


@tuned
def find_keys(xp: Xp, buckets: Buffer, keys: Buffer, wanted: Buffer) -> Buffer:
    found = np.empty_like(wanted)
    _find(buckets, keys, wanted, _first_buckets(wanted, buckets), found)
    return found


@row_kernel
def _enter(buckets: Buffer, starts: Buffer, positions: Buffer) -> None:
    for i in range(len(starts)):
        prefetch(buckets, starts[min(i + _AHEAD, len(starts) - 1)])
        at = starts[i]
        while buckets[at] >= 0:
            at = (at + 1) & (len(buckets) - 1)
        buckets[at] = positions[i]


@tuned
def enter_keys(xp: Xp, buckets: Buffer, keys: Buffer, positions: Buffer) -> None:
    _enter(buckets, _first_buckets(keys, buckets), positions)


@row_kernel
def _distinct(buckets: Buffer, keys: Buffer, starts: Buffer, distinct: Buffer) -> int:
    """It replaces each of `starts` by the number of its key."""
    count = 0
    for i in range(len(keys)):
        at = _probe(buckets, distinct, keys[i], starts[i])
        if buckets[at] < 0:
            buckets[at], distinct[count], count = count, keys[i], count + 1
        starts[i] = buckets[at]
    return count


@tuned
def distinct_keys(xp: Xp, keys: Buffer) -> tuple[Buffer, Buffer]:
    buckets, distinct = np.full(2 << len(keys).bit_length(), -1), np.empty_like(keys)
    which = _first_buckets(keys, buckets)
    return distinct[: _distinct(buckets, keys, which, distinct)], which
