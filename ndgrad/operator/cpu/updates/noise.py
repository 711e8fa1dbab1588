"""Kernels that make their noise in registers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import named_after, row_kernel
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
from ndgrad.operator.cpu.vector.halves import write
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    Vector,
    emit_splat,
    keep_rolled,
    primitive,
)
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned
from ndgrad.operator.updates import formulas, noise
from ndgrad.operator.updates.formulas import N, New, V
from ndgrad.operator.updates.step import Step

_BLOCK = 1 << 8


def _noisy_step(xp: Xp, g: V, w: V, a: V, b: V, rescale: N, clip: N, lr: N, wd: N) -> New:
    (w,) = formulas.sgd(xp, g, w, rescale, clip, lr / 2, wd)
    return (w + xp.sqrt(lr) * noise.normal(xp, a, b),)


_take_noisy_step = vectorised(program_of(_noisy_step))


@primitive(lambda key, at: types.UniTuple(Vector(types.float32), 2))
def _uniforms(builder: ir.IRBuilder, key: ir.Value, at: ir.Value) -> ir.Value:
    """`noise.uniforms` for the positions from `at`."""
    words, floats = ir.VectorType(key.type, LANES), ir.VectorType(ir.FloatType(), LANES)

    def word(value: int | np.uint64) -> ir.Value:
        return words([int(value)] * LANES)

    x = builder.add(emit_splat(builder, at), words(list(range(LANES))))
    x = builder.add(emit_splat(builder, key), builder.mul(x, word(noise.STRIDE)))
    for shift, factor in noise.ROUNDS:
        x = builder.mul(builder.xor(x, builder.lshr(x, word(shift))), word(factor))
    halves = (
        builder.trunc(half, ir.VectorType(ir.IntType(32), LANES))
        for half in (builder.lshr(x, word(32)), x)
    )
    counts = (builder.fadd(builder.uitofp(half, floats), floats([0.5] * LANES)) for half in halves)
    return cgutils.pack_array(
        builder, [builder.fmul(n, floats([2.0**-32] * LANES)) for n in counts]
    )


@row_kernel
def _sgld(
    start: int,
    stop: int,
    grad: Buffer,
    slots: Buffer,
    width: int,
    arrays: Any,
    numbers: Any,
    key: int,
) -> None:
    for row in range(start, stop):
        prefetch_coming_row(arrays, slots, row, width)
        length = min(width, len(grad) - row * width)
        for i in range(0, length, LANES):
            keep_rolled()
            at, own, count = slots[row] * width + i, row * width + i, length - i
            old = read_each((grad,), own, count) + read_each(arrays, at, count)
            write_each(arrays, at, count, _take_noisy_step(old + _uniforms(key, own), numbers))


@tuned
def noisy_step(xp: Xp, step: Step, key: int) -> Declined | None:
    arrays = flattened([step.weight])
    if arrays is None or step.dtype != np.float32:
        return DECLINED
    count, work, grad, slots, width = rows_of(step, arrays, _BLOCK)
    numbers = step.rescale, step.clip, step.lr, step.wd
    parallel_for(_sgld, count, 4 * work, grad, slots, width, arrays, numbers, np.uint64(key))
    return None


@functools.cache
def _filling(kind: Kernel) -> Kernel:
    program = program_of(lambda xp, a, b, scale: scale * kind(xp, a, b))
    draw = vectorised(program)

    @row_kernel
    @named_after(program)
    def fill(start: int, stop: int, out: Buffer, key: int, scale: float) -> None:
        for at in range(start * LANES, stop * LANES, LANES):
            keep_rolled()
            write(out, at, len(out) - at, draw(_uniforms(key, at), (scale,))[0])

    return fill


@tuned
def fill_with_noise(xp: Xp, out: Buffer, kind: Kernel, key: int, scale: float) -> Declined | None:
    if (arrays := flattened([out])) is None or out.dtype == np.float64:
        return DECLINED
    parallel_for(_filling(kind), -(-out.size // LANES), out.size, *arrays, np.uint64(key), scale)
    return None
