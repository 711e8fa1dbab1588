"""Float32 matrix products and transposes, one tile at a time in registers.

A product finds its operands through tables of offsets, so it reads them wherever they lie and
nothing needs packing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ndgrad.core.backend import Buffer
from ndgrad.operator.cpu.runtime.compiling import ordered_kernel
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    REGISTERS,
    emit_between,
    emit_call,
    emit_keep_rolled,
    emit_load,
    emit_pointer,
    emit_prefetch,
    emit_shuffle,
    emit_splat,
    emit_stores,
    primitive,
)

ROWS = REGISTERS // 4  # with three vectors to a row, the sums fill three quarters of the registers

_AHEAD = 32  # entries; a transpose has too many streams for the processor to follow
_RUN = 4  # float32s in 128 bits, across which a shuffle costs more
_INDEX = ir.IntType(64)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def emit_zeros(builder: ir.IRBuilder, count: int) -> list[Any]:
    return [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(count)]


def emit_sums(
    builder: ir.IRBuilder,
    starts: list[Any],
    b: ir.Value,
    width: int,
    depth: ir.Value,
    steps: Callable[[Any], Any],
    sums: list[Any] | None = None,
) -> list[Any]:
    """Row by row, the variables that hold a tile's sums. `steps(k)` finds a term's two factors."""
    sums = sums or emit_zeros(builder, len(starts) * width)
    with cgutils.for_range(builder, depth) as loop:
        emit_keep_rolled(builder)
        a_step, b_step = steps(loop.index)
        right = [builder.load(pointer, align=4) for pointer in _vectors(builder, b, b_step, width)]
        for i, start in enumerate(starts):
            left = emit_splat(builder, builder.load(builder.gep(start, [a_step])))
            for factor, total in zip(right, sums[i * width :], strict=False):
                terms = left, factor, builder.load(total)
                builder.store(emit_call(builder, "fmuladd", _VECTOR, *terms), total)
    return sums


def _vectors(builder: ir.IRBuilder, array: ir.Value, at: ir.Value, count: int) -> list[Any]:
    return [emit_pointer(builder, array, builder.add(at, _INDEX(j * LANES))) for j in range(count)]


def _tile(height: int, width: int) -> Any:
    """The product for `height` rows of `width` vectors, with the arguments of `multiply`."""

    @primitive(lambda *kinds: types.none)
    def tile(
        builder: ir.IRBuilder,
        a: ir.Value,
        rows: ir.Value,
        a_steps: ir.Value,
        b: ir.Value,
        b_steps: ir.Value,
        c: ir.Value,
        *numbers: ir.Value,
    ) -> None:
        depth, pitch, adds, column = numbers

        def entry(array: Any, at: Any) -> Any:
            return builder.load(builder.gep(array, [at]))

        def steps(k: Any) -> tuple[Any, Any]:
            return entry(a_steps, k), entry(b_steps, k)

        b, c = builder.gep(b, [column]), builder.gep(c, [column])
        starts = [builder.gep(a, [entry(rows, _INDEX(i))]) for i in range(height)]
        sums = emit_sums(builder, starts, b, width, depth, steps)
        lines = (_vectors(builder, c, builder.mul(pitch, _INDEX(i)), width) for i in range(height))
        pairs = list(zip(sums, (target for line in lines for target in line), strict=True))
        with builder.if_then(adds):
            for total, target in pairs:
                builder.store(
                    builder.fadd(builder.load(total), builder.load(target, align=4)), total
                )
        for total, target in pairs:
            builder.store(builder.load(total), target, align=4)

    return tile


_WIDE, _MEDIUM, _NARROW = _tile(ROWS, 3), _tile(ROWS, 2), _tile(ROWS, 1)
_LONG_ROW, _SHORT_ROW = _tile(1, 6), _tile(1, 1)


@ordered_kernel
def multiply(
    a: Any,
    rows: Any,
    a_steps: Any,
    b: Any,
    b_steps: Any,
    c: Any,
    depth: int,
    pitch: int,
    adds: Any,
    columns: int,
) -> None:
    """Set `c[i * pitch + j]` to the sum of `a[rows[i] + a_steps[k]] * b[b_steps[k] + j]`.

    `k` runs to `depth`, and `j` to `columns` rounded up to whole vectors. There are `ROWS` rows or
    one. If `adds`, the sums are added to `c`.
    """
    column = 0
    while column < columns:
        left = -((column - columns) // LANES)
        if len(rows) == 1 and left >= 6:
            _LONG_ROW(a, rows, a_steps, b, b_steps, c, depth, pitch, adds, column)
            column += 6 * LANES
        elif len(rows) == 1:
            _SHORT_ROW(a, rows, a_steps, b, b_steps, c, depth, pitch, adds, column)
            column += LANES
        elif left == 1:
            _NARROW(a, rows, a_steps, b, b_steps, c, depth, pitch, adds, column)
            column += LANES
        elif left == 2 or left == 4:
            _MEDIUM(a, rows, a_steps, b, b_steps, c, depth, pitch, adds, column)
            column += 2 * LANES
        else:
            _WIDE(a, rows, a_steps, b, b_steps, c, depth, pitch, adds, column)
            column += 3 * LANES


def emit_transpose(
    builder: ir.IRBuilder,
    source: ir.Value,
    at: ir.Value,
    pitch: ir.Value,
    target: ir.Value,
    to: ir.Value,
    target_pitch: ir.Value,
    height: ir.Value,
    width: ir.Value,
) -> None:
    def line(start: Any, step: Any, i: int, lines: Any, length: Any) -> tuple[Any, Any]:
        exists = builder.icmp_signed("<", _INDEX(i), lines)
        mask = emit_between(builder, _INDEX(0), builder.select(exists, length, _INDEX(0)))
        return builder.add(start, builder.mul(step, _INDEX(i))), mask

    rows = []
    for i in range(LANES):
        start, mask = line(at, pitch, i, height, width)
        emit_prefetch(builder, source, builder.add(start, _INDEX(_AHEAD)))
        rows.append(emit_load(builder, source, start, mask))
    stores = []
    for i, row in enumerate(_emit_turned(builder, rows)):
        start, mask = line(to, target_pitch, i, width, height)
        emit_prefetch(builder, target, builder.add(start, _INDEX(_AHEAD)))
        stores.append((start, row, mask))
    whole = (builder.icmp_signed(">=", side, _INDEX(LANES)) for side in (height, width))
    emit_stores(builder, target, stores, builder.and_(*whole))


def _emit_turned(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    """A square of vectors, transposed by perfect shuffles.

    Entries move within each run of four lanes, and then whole runs move: one instruction each.
    """

    def shuffled(group: list[ir.Value], unit: int) -> list[ir.Value]:
        count, half = len(group), len(group) // 2
        for _ in range(count.bit_length() - 1):
            group = [
                emit_shuffle(builder, group[i], group[i + half], _interleaved(count, unit, first))
                for i in range(half)
                for first in (0, half)
            ]
        return group

    rows = [row for top in range(0, LANES, _RUN) for row in shuffled(rows[top : top + _RUN], 1)]
    for i in range(_RUN):
        rows[i::_RUN] = shuffled(rows[i::_RUN], _RUN)
    return rows


def _interleaved(count: int, unit: int, first: int) -> list[int]:
    """The lanes that take units from two vectors in turn, from `first` of every `count`."""
    return [
        start + (first + j // 2) * unit + j % 2 * LANES + lane
        for start in range(0, LANES, count * unit)
        for j in range(count)
        for lane in range(unit)
    ]


transpose_tile = primitive(lambda *kinds: types.none)(emit_transpose)


@ordered_kernel
def transpose(
    source: Buffer, pitch: int, target: Buffer, target_pitch: int, height: int, width: int
) -> None:
    """Set `target[j * target_pitch + i]` to `source[i * pitch + j]`, for `height` by `width`."""
    for i in range(0, height, LANES):
        for j in range(0, width, LANES):
            at, to = i * pitch + j, j * target_pitch + i
            transpose_tile(source, at, pitch, target, to, target_pitch, height - i, width - j)
