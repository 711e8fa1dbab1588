"""Float32 matrix products on ndgrad's own threads, which BLAS's spinning ones would starve.

A block of the right factor is packed into panels that stay in the second-level cache, and the rows
of the left factor pass over it where they lie. The order of a sum depends on its length alone, so
the way in which threads share out the result does not change it.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.core.threads import get_num_threads
from ndgrad.operator.cpu.runtime.compiling import helper, ordered_kernel, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    emit_between,
    emit_load,
    emit_pointer,
    emit_prefetch,
    emit_stores,
    load,
    primitive,
    store_all,
)
from ndgrad.operator.cpu.vector.tiles import ROWS, emit_sums, transpose_tile
from ndgrad.operator.kernels.matmul import Factors
from ndgrad.operator.tiers import DECLINED, Declined, tuned

PANEL = 3 * LANES  # columns
_DEPTH, _PANELS = 320, 8  # the most in a packed block
_LEAST_SIDE = 4  # a thinner product is bound by memory, and packing would double its traffic
_TERMS_PER_ELEMENT = 32  # multiplied and added in the time that one element is streamed
_BLOCKS_PER_THREAD = 2
_ROWS_TO_REPAY = 128  # the packing of a block
_FIRST: Any = np.intp(0)  # a literal 0 would compile a second specialisation
_LINE = 16  # float32s in a cache line
_ZERO = np.float32(0)
_NO_BIAS = np.empty(0, np.float32)
_INDEX = ir.IntType(64)


def _tile(vectors: int) -> Any:
    """Up to `ROWS` rows times a panel whose `width` columns reach into its last vector."""

    @primitive(lambda *kinds: types.none)
    def tile(builder: ir.IRBuilder, *values: ir.Value) -> None:
        a, left, panels, panel_at, c, target, addend, added, height, width, depth = values
        a_at, a_pitch, a_step = (builder.extract_value(left, i) for i in range(3))
        last = builder.sub(height, _INDEX(1))
        # Rows beyond the last repeat it, and so write what it writes.
        rows = [
            builder.select(builder.icmp_signed("<", _INDEX(i), last), _INDEX(i), last)
            for i in range(ROWS)
        ]

        def places(matrix: Any) -> list[tuple[int, Any]]:
            at, pitch = (builder.extract_value(matrix, i) for i in range(2))
            starts = [builder.add(at, builder.mul(row, pitch)) for row in rows]
            return [(j, builder.add(s, _INDEX(j * LANES))) for s in starts for j in range(vectors)]

        below = builder.mul(builder.extract_value(target, 1), _INDEX(ROWS))
        for _, at in places(target):
            emit_prefetch(builder, c, builder.add(at, below))
        starts = [builder.gep(a, [builder.add(a_at, builder.mul(row, a_pitch))]) for row in rows]

        def steps(k: Any) -> tuple[Any, Any]:
            if vectors < 3:  # with so little to compute, the next rows would not arrive in time
                row = builder.add(builder.and_(k, _INDEX(ROWS - 1)), _INDEX(ROWS))
                emit_prefetch(builder, starts[0], builder.add(builder.mul(row, a_pitch), k))
            return builder.mul(k, a_step), builder.mul(k, _INDEX(PANEL))

        sums = emit_sums(builder, starts, builder.gep(panels, [panel_at]), vectors, depth, steps)
        mask = emit_between(builder, _INDEX(0), builder.sub(width, _INDEX((vectors - 1) * LANES)))
        with builder.if_then(builder.extract_value(added, 2)):
            for total, (j, at) in zip(sums, places(added), strict=True):
                if j == vectors - 1:
                    terms = emit_load(builder, addend, at, mask)
                else:
                    terms = builder.load(emit_pointer(builder, addend, at), align=4)
                builder.store(builder.fadd(builder.load(total), terms), total)
        ends = []
        for total, (j, at) in zip(sums, places(target), strict=True):
            if j == vectors - 1:
                ends.append((at, builder.load(total), mask))
            else:
                builder.store(builder.load(total), emit_pointer(builder, c, at), align=4)
        emit_stores(builder, c, ends, builder.icmp_signed("==", width, _INDEX(vectors * LANES)))

    return tile


_NARROW, _MEDIUM, _WIDE = map(_tile, (1, 2, 3))


@row_kernel
def times_panels(
    a: Buffer,
    left: Shape,
    panels: Buffer,
    first: int,
    c: Buffer,
    target: Any,
    bias: Buffer,
    shape: Shape,
) -> None:
    """Multiply up to `ROWS` rows of `a` by the panels from position `first`, into `c`.

    `left` is the rows' position, pitch and step. `target` is the result's position and pitch, and
    whether to add to what is there; if not, `bias` is added, unless it is empty.
    """
    (height, width, depth), (at, pitch, adds) = shape, target
    addend = c if adds else bias
    for j in range(0, width, PANEL):
        to, added = (at + j, pitch), ((at + j, pitch, True) if adds else (j, 0, len(bias) > 0))
        panel, some = first + j * depth, min(width - j, PANEL)
        if some > 2 * LANES:
            _WIDE(a, left, panels, panel, c, to, addend, added, height, some, depth)
        elif some > LANES:
            _MEDIUM(a, left, panels, panel, c, to, addend, added, height, some, depth)
        else:
            _NARROW(a, left, panels, panel, c, to, addend, added, height, some, depth)


@row_kernel
def pack(b: Buffer, at: int, pitch: int, step: int, depth: int, width: int, panels: Buffer) -> None:
    """Copy `b[at + k * pitch + j * step]` into panels. Either `pitch` or `step` is 1."""
    if step == 1:
        for top in range(0, depth, ROWS):  # a few rows at a time, so that both sides are streams
            for j in range(0, width, LANES):
                to = j // PANEL * PANEL * depth + j % PANEL
                for k in range(top, min(top + ROWS, depth)):
                    row = at + k * pitch
                    store_all(panels, to + k * PANEL, load(b, row + j, row + width, _ZERO))
        return
    for j in range(0, width, LANES):
        to = j // PANEL * PANEL * depth + j % PANEL
        if width - j < LANES:  # spare lanes are computed on, and stray subnormals would be slow
            for k in range(depth):
                store_all(panels, to + k * PANEL, load(b, 0, 0, _ZERO))
        for k in range(0, depth, LANES):
            source, target = at + j * step + k, to + k * PANEL
            transpose_tile(b, source, step, panels, target, PANEL, width - j, depth - k)


@helper
def _part(i: int, parts: int, size: int, unit: int) -> tuple[int, int]:
    """The bounds of one of some nearly equal parts, cut at multiples of `unit`."""
    units = (size + unit - 1) // unit
    return units * i // parts * unit, min(size, units * (i + 1) // parts * unit)


@row_kernel
def _block(
    item: int,
    a: Buffer,
    b: Buffer,
    bias: Buffer,
    c: Buffer,
    plan: Shape,
    strip: Buffer,
    panels: Buffer,
) -> None:
    m, n, depth, a_pitch, a_step, b_pitch, b_step, down, across = plan
    matrix, layers = item // (down * across), (depth + _DEPTH - 1) // _DEPTH
    top, bottom = _part(item // across % down, down, m, LANES)
    left, right = _part(item % across, across, n, PANEL)
    own_bias = bias[left:right]
    for layer in range(layers):
        near, far = _part(layer, layers, depth, LANES)
        at = matrix * depth * n + near * b_pitch + left * b_step
        pack(b, at, b_pitch, b_step, far - near, right - left, panels)
        for i in range(top, bottom, ROWS):
            at = matrix * m * depth + i * a_pitch + near * a_step
            source, rows = a, (at, a_pitch, a_step)
            if a_step > _LINE:  # entries so far apart would evict each other from the cache
                source, rows = strip, (i % LANES, 1, LANES)
                for k in range(far - near if i % LANES == 0 else 0):
                    start = at + k * a_step
                    store_all(strip, k * LANES, load(a, start, start + bottom - i, _ZERO))
            target = (matrix * m + i) * n + left, n, layer > 0
            shape = min(ROWS, bottom - i), right - left, far - near
            times_panels(source, rows, panels, _FIRST, c, target, own_bias, shape)


@ordered_kernel
def _blocks(
    start: int, stop: int, a: Buffer, b: Buffer, bias: Buffer, c: Buffer, plan: Shape
) -> None:
    spare = np.empty(_LINE + _DEPTH * (LANES + _PANELS * PANEL), np.float32)
    strip = spare[_LINE - np.intp(spare.ctypes.data) // 4 % _LINE :]
    for item in range(start, stop):
        _block(item, a, b, bias, c, plan, strip, strip[_DEPTH * LANES :])


@functools.lru_cache(256)
def _grid(count: int, m: int, n: int, threads: int) -> tuple[int, int]:
    """Into how many blocks to cut each result, down and across. Each block packs for itself."""
    down, across, panels = 1, -(-n // (PANEL * _PANELS)), -(-n // PANEL)
    while threads > 1:
        blocks = count * down * across
        if blocks >= threads * _BLOCKS_PER_THREAD * (1 if blocks % threads == 0 else 3):
            break
        may_cut_rows = (down + 1) * (LANES if blocks < threads else _ROWS_TO_REPAY) <= m
        if across < panels and (not may_cut_rows or 2 * n * down > m * across):
            across += 1
        elif may_cut_rows:
            down += 1
        else:
            break
    return down, across


def flattened(x: Buffer) -> tuple[Buffer, int, int]:
    """The entries of a stack of matrices, and the distances between rows and between columns."""
    if not x.flags.c_contiguous and (turned := x.swapaxes(-1, -2)).flags.c_contiguous:
        return turned.ravel(), 1, x.shape[-2]
    return x.ravel(), x.shape[-1], 1


@tuned
def product(xp: Xp, factors: Factors, bias: Buffer | None) -> Buffer | Declined:
    a, b, out = factors
    if LANES < 8 or a.dtype != FLOAT32 or b.dtype != FLOAT32 or a.ndim != b.ndim or a.ndim < 2:
        return DECLINED
    stack, (m, depth), n = a.shape[:-2], a.shape[-2:], b.shape[-1]
    if m < _LEAST_SIDE or n < _LEAST_SIDE or b.shape != (*stack, depth, n):
        return DECLINED
    if (
        out is None
        or out.dtype != FLOAT32
        or not out.flags.c_contiguous
        or np.may_share_memory(out, a)
        or np.may_share_memory(out, b)
    ):
        result = allocator.empty((*stack, m, n), FLOAT32)
    else:
        result = out
    count, work = result.size // (m * n), result.size * (1 + depth // _TERMS_PER_ELEMENT)
    (a, a_pitch, a_step), (b, b_pitch, b_step) = flattened(a), flattened(b)
    down, across = _grid(count, m, n, get_num_threads())
    plan = m, n, depth, a_pitch, a_step, b_pitch, b_step, down, across
    bias = _NO_BIAS if bias is None else bias.astype(FLOAT32, copy=False)
    parallel_for(_blocks, count * down * across, work, a, b, bias, result.ravel(), plan)
    if out is None or out is result:
        return result
    out[...] = result
    return out
