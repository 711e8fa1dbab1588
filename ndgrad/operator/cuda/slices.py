"""Sharing the slices of an array among threads, for the kernels that are built on `slices.cuh`."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.operator.arguments import Axes, around
from ndgrad.operator.cuda.launch import ELEMENTS, MOST_THREADS, THREADS, bits_for, ceil_div, kernel

FULL_CARD = 1 << 18  # threads that keep the largest cards busy
_WHOLE, _MEASURE, _WRITE = range(3)
_PARTIAL_WORDS = 5


class Layout(NamedTuple):
    """The fields of `Slices`, but for the phase."""

    slices: int
    length: int
    inner: int
    column_bits: int
    lane_bits: int
    parts: int
    chunks_in_part: int


def layout_of(x: Buffer, axes: Axes) -> Layout | None:
    """How to run over the slices along `axes`. None unless they are adjacent and `x` is float."""
    return _layout(x.shape, tuple(axes), x.itemsize) if x.dtype in ELEMENTS else None


@functools.lru_cache(1024)
def _layout(shape: Shape, axes: Axes, itemsize: int) -> Layout | None:
    long = [axis for axis in axes if shape[axis] > 1]
    outer, length, inner = around(shape, long[0], long[-1]) if long else (math.prod(shape), 1, 1)
    if length != math.prod(shape[axis] for axis in axes):
        return None
    held = 8 if itemsize == 8 else 16
    column_bits = bits_for(min(inner, 32))
    # Even a short row gets a few lanes, so that neighbouring threads touch neighbouring memory.
    wanted = max(ceil_div(length, held), min(length // 4, 4) if inner == 1 else 1)
    lane_bits = bits_for(min(wanted, MOST_THREADS >> column_bits))
    chunks = ceil_div(length, held << lane_bits)
    # Each part merges the measures of all, so there are never more than about √length.
    parts = min(FULL_CARD // (outer * inner << lane_bits), chunks // 2, math.isqrt(length // 4))
    chunks_in_part = ceil_div(chunks, max(parts, 1))
    parts = ceil_div(chunks, chunks_in_part)
    return Layout(outer * inner, length, inner, column_bits, lane_bits, parts, chunks_in_part)


def for_slices(
    xp: Xp,
    file: str,
    name: str,
    layout: Layout,
    x: Buffer,
    *args: Buffer | float | None,
    measures: bool = True,
    writes: bool = True,
) -> None:
    """Launch `name(slices, partials, x, *args)`, whose task `measures`, `writes` or does both."""
    run = kernel(xp, file, name, x.dtype)
    team = 1 << (layout.column_bits + layout.lane_bits)
    threads, block = ceil_div(layout.slices, 1 << layout.column_bits) * team, max(team, THREADS)
    phase, partials = _WHOLE if measures else _WRITE, None
    if measures and layout.parts > 1:
        phase, partials = _WRITE, xp.empty(layout.parts * layout.slices * _PARTIAL_WORDS)
        run(threads, (*layout, _MEASURE), partials, x, *args, block=block, parts=layout.parts)
    parts = layout.parts if writes else 1
    run(threads, (*layout, phase), partials, x, *args, block=block, parts=parts)
