"""Probing a hash table, with the buckets of later keys already on their way from memory."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import row_kernel
from ndgrad.operator.cpu.vector.simd import prefetch
from ndgrad.operator.kernels.hashing import first_buckets
from ndgrad.operator.tiers import tuned

_AHEAD = 16


@row_kernel
def _find(buckets: Buffer, keys: Buffer, wanted: Buffer, starts: Buffer, found: Buffer) -> None:
    last = len(wanted) - 1
    for i in range(len(wanted)):
        prefetch(buckets, starts[min(i + 2 * _AHEAD, last)])
        prefetch(keys, max(buckets[starts[min(i + _AHEAD, last)]], 0))
        at = starts[i]
        while buckets[at] >= 0 and keys[buckets[at]] != wanted[i]:
            at = (at + 1) & (len(buckets) - 1)
        found[i] = buckets[at]


@tuned
def find_keys(xp: Xp, buckets: Buffer, keys: Buffer, wanted: Buffer) -> Buffer:
    found = np.empty_like(wanted)
    _find(buckets, keys, wanted, first_buckets(wanted, len(buckets)), found)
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
    _enter(buckets, first_buckets(keys, len(buckets)), positions)
