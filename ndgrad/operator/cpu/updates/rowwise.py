"""Lazy steps that are no formula of single entries: they need a row's norm, or that of all."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.updates.lanes import (
    flattened,
    prefetch_coming_row,
    program_of,
    read_each,
    rows_of,
    vectorised,
    write_each,
)
from ndgrad.operator.cpu.updates.step import update_rows
from ndgrad.operator.cpu.vector.halves import read, write, zeros_for
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    flush_subnormals,
    keep_rolled,
    prefetch,
    sum_lanes,
    wide,
)
from ndgrad.operator.tiers import DECLINED, Declined, tuned
from ndgrad.operator.updates import formulas
from ndgrad.operator.updates.algorithms import lamb_constants, lamb_trust
from ndgrad.operator.updates.formulas import N, New, V
from ndgrad.operator.updates.step import Step

_SUMS_AHEAD, _SCALES_AHEAD = 16, 4  # rows
_GRADIENT_AHEAD = 1024  # entries


def _clipped(xp: Xp, g: V, rescale: N, clip: N) -> New:
    return (formulas.clipped(xp, rescale * g, clip),)


def _scaled_step(xp: Xp, g: V, w: V, rescale: N, clip: N, lr: N, wd: N, scale: N) -> New:
    return formulas.sgd(xp, _clipped(xp, g, rescale, clip)[0], w, scale, math.inf, lr, wd)


_clip, _take_scaled_step, _find_direction = (
    vectorised(program_of(formula)) for formula in (_clipped, _scaled_step, formulas.lamb_direction)
)


@row_kernel
def _group_adagrad(
    start: int,
    stop: int,
    grad: Buffer,
    slots: Buffer,
    width: int,
    arrays: Any,
    history: Buffer,
    numbers: tuple[float, float, float, float],
    epsilon: float,
    scales: Buffer,
) -> None:
    """A row's scale is found some rows before it is used, so that nothing waits for the root."""
    flushed, share = flush_subnormals(True), history.dtype.type(1 / width)
    for row in range(start, stop + _SCALES_AHEAD):
        if row < stop:
            prefetch_coming_row(arrays, slots, row, width)
            prefetch(history, slots[np.uint64(min(row + _SUMS_AHEAD, len(slots) - 1))])
            squares, own, count = zeros_for(grad), row * width, width
            while count > 0:
                keep_rolled()
                prefetch(grad, own + _GRADIENT_AHEAD)
                (g,) = _clip((read(grad, own, count),), numbers[:2])
                squares, own, count = squares + g * share * g, own + LANES, count - LANES
            slot = np.uint64(slots[np.uint64(row)])
            history[slot] = total = history[slot] + sum_lanes(squares)
            scales[np.uint64(row)] = history.dtype.type(1) / np.sqrt(total + epsilon)
        due = row - _SCALES_AHEAD
        if due >= start:
            settings = (*numbers, scales[np.uint64(due)])
            at, own, count = slots[np.uint64(due)] * width, due * width, width
            while count > 0:
                keep_rolled()
                old = read_each((grad,), own, count) + read_each(arrays, at, count)
                write_each(arrays, at, count, _take_scaled_step(old, settings))
                at, own, count = at + LANES, own + LANES, count - LANES
    flush_subnormals(flushed)


@tuned
def group_adagrad(xp: Xp, step: Step, epsilon: float) -> Declined | None:
    arrays, history = flattened([step.weight]), step.states[0].ravel()
    if arrays is None or history.dtype != step.dtype or not (step.lazy or step.slots is None):
        return DECLINED
    *numbers, floor = map(history.dtype.type, (step.rescale, step.clip, step.lr, step.wd, epsilon))
    scales = np.empty(len(step.grad), history.dtype)
    parallel_for(
        _group_adagrad, *rows_of(step, arrays), arrays, history, (*numbers,), floor, scales
    )
    return None


@row_kernel
def _lamb_direction(
    start: int,
    stop: int,
    grad: Buffer,
    slots: Buffer,
    width: int,
    arrays: Any,
    numbers: Any,
    direction: Buffer,
    squares: Buffer,
) -> None:
    flushed = flush_subnormals(True)
    for row in range(start, stop):
        prefetch_coming_row(arrays, slots, row, width)
        size = slope = wide(zeros_for(grad))
        for i in range(0, width, LANES):
            keep_rolled()
            at, own, count = slots[row] * width + i, row * width + i, width - i
            old = read_each((grad,), own, count) + read_each(arrays, at, count)
            new = _find_direction(old, numbers)
            write_each(arrays[1:], at, count, new[1:])
            write(direction, own, count, new[0])
            w, d = wide(old[1]), wide(read(direction, own, count))  # without the spare lanes
            size, slope = size + w * w, slope + d * d
        squares[0, row], squares[1, row] = sum_lanes(size), sum_lanes(slope)
    flush_subnormals(flushed)


@tuned
def lamb(
    xp: Xp, step: Step, beta1: float, beta2: float, epsilon: float, t: float, *bounds: float
) -> Declined | None:
    arrays = flattened([step.weight, *step.states])
    if arrays is None or step.slots is None or not step.lazy or step.dtype != np.float32:
        return DECLINED  # the squares of float64 could overflow
    numbers = step.rescale, step.clip, step.lr, step.wd, *lamb_constants(beta1, beta2, epsilon, t)
    direction, squares = allocator.empty((step.size,), step.dtype), np.empty((2, len(step.grad)))
    parallel_for(_lamb_direction, *rows_of(step, arrays), arrays, numbers, direction, squares)
    size, slope = np.sqrt(squares.sum(axis=1))
    settings = 1.0, math.inf, step.lr * lamb_trust(xp, size, slope, *bounds).item(), 0.0
    return update_rows(xp, formulas.sgd, step.weight, (), direction, step.slots, settings)
