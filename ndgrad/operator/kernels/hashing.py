"""A hash table from int64 keys to their positions in a vector, with linear probing.

A bucket holds a position, or -1. Their number is a power of two, and some must stay empty. Nothing
is ever deleted: once a position holds another key, its old bucket only lengthens a search.
"""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.tiers import tunable
from ndgrad.operator.updates.noise import mixed

_TUNED_KEYS = 1 << 9


def _first_buckets(keys: Buffer, count: int) -> Buffer:
    """Where the search for each key starts."""
    return mixed(keys.view(np.uint64)).view(np.int64) & (count - 1)


@tunable(cpu="segments.hashing", by="wanted", least=_TUNED_KEYS)
def find_keys(xp: Xp, buckets: Buffer, keys: Buffer, wanted: Buffer) -> Buffer:
    """The position of each of `wanted` among `keys`, or -1."""
    found, searching = xp.full(len(wanted), -1, np.int64), xp.arange(len(wanted))
    at = _first_buckets(wanted, len(buckets))
    while len(searching):
        positions = buckets[at]
        is_hit = (positions >= 0) & (keys[positions] == wanted[searching])
        found[searching[is_hit]] = positions[is_hit]
        goes_on = (positions >= 0) & ~is_hit
        searching, at = searching[goes_on], (at[goes_on] + 1) % len(buckets)
    return found


@tunable(cpu="segments.hashing", by="keys", least=_TUNED_KEYS)
def enter_keys(xp: Xp, buckets: Buffer, keys: Buffer, positions: Buffer) -> None:
    """Give each of these keys an empty bucket, which then holds its position."""
    at = _first_buckets(keys, len(buckets))
    while len(at):
        is_free = buckets[at] < 0
        buckets[at[is_free]] = positions[is_free]  # of rivals for a bucket, one gets it
        goes_on = buckets[at] != positions
        positions, at = positions[goes_on], (at[goes_on] + 1) % len(buckets)


@tunable(cpu="segments.hashing", by="keys", least=_TUNED_KEYS)
def distinct_keys(xp: Xp, keys: Buffer) -> tuple[Buffer, Buffer]:
    """The distinct keys in the order of their first occurrence, and which of them each key is."""
    _, firsts, which = xp.unique(keys, return_index=True, return_inverse=True)
    return keys[xp.sort(firsts)], xp.argsort(xp.argsort(firsts))[which]
