"""Maxima and softmax within runs of rows."""

from __future__ import annotations

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.segments.sums import GATHER_COST, runs_starting_in
from ndgrad.operator.cpu.vector.functions import exp32
from ndgrad.operator.cpu.vector.halves import read, write, zeros_for
from ndgrad.operator.cpu.vector.simd import LANES, converted, maximum, wide
from ndgrad.operator.tiers import DECLINED, Declined, tuned, widened


@row_kernel
def _maxima(
    start: int, stop: int, rows: Buffer, picks: Buffer, starts: Buffer, peaks: Buffer, found: Buffer
) -> None:
    first, last = runs_starting_in(start, stop, starts)
    for run in range(np.uint64(first), np.uint64(last)):
        for column in range(rows.shape[1]):
            peaks[run, column], found[run, column] = 0, -1
        begin = starts[run]
        for entry in range(begin, starts[run + np.uint64(1)]):
            row = np.uint64(picks[entry])
            for column in range(rows.shape[1]):
                value, best = rows[row, column], peaks[run, column]
                wins = (entry == begin) | ((best == best) & (not value <= best))
                peaks[run, column] = value if wins else best
                found[run, column] = entry if wins else found[run, column]


def _work(picks: Buffer, rows: Buffer) -> int:
    return len(picks) * (rows.shape[1] + GATHER_COST)  # type: ignore[no-any-return]


@tuned
def run_maxima(
    xp: Xp, rows: Buffer, picks: Buffer, starts: Buffer
) -> tuple[Buffer, Buffer] | Declined:
    if rows.dtype not in COMPILED_DTYPES:
        return DECLINED
    shape = len(starts) - 1, rows.shape[1]
    peaks, found = allocator.empty(shape, rows.dtype), allocator.empty(shape, np.int64)
    parallel_for(_maxima, len(picks), _work(picks, rows), rows, picks, starts, peaks, found)
    return peaks, found


@row_kernel
def _softmax(start: int, stop: int, x: Buffer, picks: Buffer, starts: Buffer, y: Buffer) -> None:
    first, last = runs_starting_in(start, stop, starts)
    width = x.shape[1]
    for run in range(first, last):
        entries = range(np.uint64(starts[run]), np.uint64(starts[run + 1]))
        for column in range(0, width, LANES):
            count, peak, total = width - column, zeros_for(x) - np.inf, wide(zeros_for(x))
            for entry in entries:
                peak = maximum(peak, read(x, picks[entry] * width + column, count))
            for entry in entries:
                at = picks[entry] * width + column
                power = exp32(read(x, at, count) - peak)
                write(y, at, count, power)
                total += wide(power)
            scale = 1 / converted(total, y)
            for entry in entries:
                at = picks[entry] * width + column
                write(y, at, count, read(y, at, count) * scale)


@tuned
@widened
def run_softmax(xp: Xp, x: Buffer, picks: Buffer, starts: Buffer) -> Buffer | Declined:
    if x.dtype != np.float32:
        return DECLINED
    y = allocator.empty(x.shape, x.dtype)
    parallel_for(_softmax, len(picks), 2 * _work(picks, x), x, picks, starts, y)
    return y


@row_kernel
def _softmax_gradient(
    start: int, stop: int, dy: Buffer, y: Buffer, picks: Buffer, starts: Buffer, dx: Buffer
) -> None:
    first, last = runs_starting_in(start, stop, starts)
    width = y.shape[1]
    for run in range(first, last):
        entries = range(np.uint64(starts[run]), np.uint64(starts[run + 1]))
        for column in range(0, width, LANES):
            count, total = width - column, wide(zeros_for(y))
            for entry in entries:
                at = picks[entry] * width + column
                total += wide(read(dy, at, count) * read(y, at, count))
            mean = converted(total, y)
            for entry in entries:
                at = picks[entry] * width + column
                write(dx, at, count, read(y, at, count) * (read(dy, at, count) - mean))


@tuned
@widened
def run_softmax_gradient(xp: Xp, dy: Buffer, y: Buffer, picks: Buffer, starts: Buffer) -> Buffer:
    dx = allocator.empty(y.shape, y.dtype)
    parallel_for(_softmax_gradient, len(picks), _work(picks, y), dy, y, picks, starts, dx)
    return dx
