"""Giving each intermediate result a place in one arena, which later ones use again."""

from __future__ import annotations

import bisect

from ndgrad.compiler.primitives import Primitive
from ndgrad.compiler.schedule import Schedule, lifetimes
from ndgrad.core.allocator import LINE_BYTES


def arrange(plan: Schedule) -> tuple[dict[Primitive, int], int]:
    """Their offsets and the size of the arena, in bytes. Each takes the first gap that fits."""
    offsets: dict[Primitive, int] = {}
    live: list[tuple[int, int, int]] = []  # each a start, an end and the last launch that needs it
    total = 0
    for node, (first, last) in lifetimes(plan).items():
        size = -(-node.size * node.dtype.itemsize // LINE_BYTES) * LINE_BYTES
        live, start = [span for span in live if span[2] >= first], 0
        for begin, end, _ in live:
            if begin - start >= size:
                break
            start = end
        bisect.insort(live, (start, start + size, last))
        offsets[node], total = start, max(total, start + size)
    return offsets, total
