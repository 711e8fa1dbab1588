"""Sharing the slices of an array among threads, for the kernels that are built on `slices.cuh`."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import INT64, Shape
from ndgrad.operator.arguments import Axes, around
from ndgrad.operator.cuda.launch import (
    ELEMENTS,
    FULL_CARD,
    MOST_THREADS,
    THREADS,
    bits_for,
    ceil_div,
    kernel,
)

_WHOLE, _MEASURE, _WRITE = range(3)
_PARTIAL_WORDS = 6


class Layout(NamedTuple):
    """The fields of `Slices`, but for the phase."""

    slices: int
    length: int
    inner: int
    run: int
    gap: int
    column_bits: int
    lane_bits: int
    parts: int
    chunks_in_part: int


def layout_of(x: Buffer, axes: Axes) -> Layout | None:
    """How to run over the slices along `axes`.

    None unless `x` is float, and either they or all the other axes are adjacent.
    """
    return _layout(x.shape, tuple(axes), x.itemsize) if x.dtype in ELEMENTS else None


@functools.lru_cache(1024)
def _layout(shape: Shape, axes: Axes, itemsize: int) -> Layout | None:
    long = [axis for axis in axes if shape[axis] > 1]
    outer, length, inner = around(shape, long[0], long[-1]) if long else (math.prod(shape), 1, 1)
    run = gap = 0
    if length != math.prod(shape[axis] for axis in axes):
        kept = [axis for axis, size in enumerate(shape) if size > 1 and axis not in axes]
        runs, outer, run = around(shape, kept[0], kept[-1])
        if outer != math.prod(shape[axis] for axis in kept):
            return None
        length, inner, gap = runs * run, 1, (outer - 1) * run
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
    sharing = column_bits, lane_bits, parts, chunks_in_part
    return Layout(outer * inner, length, inner, run, gap, *sharing)


def for_slices(
    xp: Xp,
    file: str,
    name: str,
    layout: Layout,
    x: Buffer,
    *args: Buffer | float | None,
    measures: bool = True,
    writes: bool = True,
    **macros: object,
) -> None:
    """Launch `name(slices, partials, x, *args)`, whose task `measures`, `writes` or does both."""
    run = kernel(xp, file, name, x.dtype, RUNS=int(layout.run > 0), **macros)
    team = 1 << (layout.column_bits + layout.lane_bits)
    threads, block = ceil_div(layout.slices, 1 << layout.column_bits) * team, max(team, THREADS)
    phase, partials = _WHOLE if measures else _WRITE, None
    if measures and layout.parts > 1:
        phase, partials = _WRITE, xp.empty(layout.parts * layout.slices * _PARTIAL_WORDS, INT64)
        run(threads, (*layout, _MEASURE), partials, x, *args, block=block, parts=layout.parts)
    parts = layout.parts if writes else 1
    run(threads, (*layout, phase), partials, x, *args, block=block, parts=parts)
