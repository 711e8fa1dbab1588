"""One fused kernel for each update formula: a single pass over dense arrays or scattered rows."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import named_after, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.updates.lanes import (
    flattened,
    prefetch_coming_row,
    prefetch_each,
    program_of,
    read_each,
    read_entries,
    row_work,
    vectorised,
    write_each,
    write_entries,
)
from ndgrad.operator.cpu.vector.halves import bits
from ndgrad.operator.cpu.vector.simd import LANES, flush_subnormals, keep_rolled
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned
from ndgrad.operator.updates.step import Buffers, Numbers

_BLOCK = 1 << 7  # entries of a dense array that are handled as one row
_NARROW = 4  # below this, single entries beat a masked vector
_DENSE_AHEAD = 512  # entries
_IN_ORDER = np.empty(0, np.int64)  # in place of slots


@functools.cache
def _kernel(formula: Kernel) -> Kernel:
    program = program_of(formula)
    run = vectorised(program)

    @row_kernel
    @named_after(program)
    def update(
        start: int,
        stop: int,
        arrays: Any,
        grad: Buffer,
        stride: int,
        slots: Buffer,
        width: int,
        numbers: Any,
    ) -> None:
        flushed = flush_subnormals(True)
        for row in range(start, stop):
            first = (slots[row] if len(slots) else row) * width
            prefetch_coming_row(arrays, slots, row, width)
            length = min(width, len(arrays[0]) - first)
            if length < _NARROW:
                for i in range(length):
                    keep_rolled()
                    entries = read_entries((grad,), row * stride + i) + read_entries(
                        arrays, first + i
                    )
                    write_entries(arrays, first + i, run(entries, numbers))
                continue
            for i in range(0, length, LANES):
                keep_rolled()
                at, own, count = first + i, row * stride + i, length - i
                if not len(slots):
                    prefetch_each(arrays, at + _DENSE_AHEAD)
                    prefetch_each((grad,), own + _DENSE_AHEAD)
                old = read_each((grad,), own, count) + read_each(arrays, at, count)
                write_each(arrays, at, count, run(old, numbers))
        flush_subnormals(flushed)

    return update


@tuned
def update_all(
    xp: Xp, formula: Kernel, weight: Buffer, states: Buffers, grad: Buffer | None, numbers: Numbers
) -> Declined | None:
    if (arrays := flattened((weight, *states))) is None:
        return DECLINED
    values, stride = (np.zeros(_BLOCK, weight.dtype), 0) if grad is None else (grad.ravel(), _BLOCK)
    blocks, work = -(-weight.size // _BLOCK), weight.size * len(arrays)
    layout = bits(values), stride, _IN_ORDER, _BLOCK
    parallel_for(_kernel(formula), blocks, work, arrays, *layout, numbers)
    return None


@tuned
def update_rows(
    xp: Xp,
    formula: Kernel,
    weight: Buffer,
    states: Buffers,
    grad: Buffer,
    slots: Buffer,
    numbers: Numbers,
) -> Declined | None:
    if (arrays := flattened((weight, *states))) is None:
        return DECLINED
    width = grad.size // len(slots)
    layout, work = (bits(grad.ravel()), width, slots, width), row_work(len(slots), width, arrays)
    parallel_for(_kernel(formula), len(slots), work, arrays, *layout, numbers)
    return None


@functools.cache
def _catching_up(formula: Kernel, operands: int) -> Kernel:
    program = program_of(formula, operands)
    run = vectorised(program)

    @row_kernel
    @named_after(program)
    def catch_up(
        start: int, stop: int, arrays: Any, rows: Buffer, width: int, steps: Buffer, table: Buffer
    ) -> None:
        flushed = flush_subnormals(True)
        for row in range(start, stop):
            prefetch_coming_row(arrays, rows, row, width)
            first, numbers = rows[row] * width, table[steps[row]]
            for i in range(0, width, LANES):
                keep_rolled()
                old = read_each(arrays, first + i, width - i)
                write_each(arrays, first + i, width - i, run(old, numbers))
        flush_subnormals(flushed)

    return catch_up


@tuned
def catch_up_rows(
    xp: Xp, formula: Kernel, buffers: Buffers, rows: Buffer, steps: Buffer, table: Buffer
) -> Declined | None:
    if (arrays := flattened(buffers)) is None:
        return DECLINED
    kernel, width = _catching_up(formula, len(arrays) + table.shape[1]), buffers[0][0].size
    work = row_work(len(rows), width, arrays)
    parallel_for(kernel, len(rows), work, arrays, rows, width, steps, table)
    return None
