"""Running an update formula on one vector from each of several arrays, of any float dtypes."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ndgrad.core.allocator import LINE_BYTES
from ndgrad.core.backend import Buffer
from ndgrad.operator.cpu.runtime.compiling import helper
from ndgrad.operator.cpu.vector.emitting import emit
from ndgrad.operator.cpu.vector.functions import FLOAT32_FUNCTIONS
from ndgrad.operator.cpu.vector.halves import (
    READABLE_DTYPES,
    bits,
    computed_in,
    emit_narrowed,
    emit_read,
    emit_widened,
    emit_write,
)
from ndgrad.operator.cpu.vector.simd import emit_prefetch, emit_splat, keep_rolled, primitive
from ndgrad.operator.kernels.expression import Program, trace
from ndgrad.operator.routes import Kernel
from ndgrad.operator.updates.step import Step

_LEAD = 512  # entries of a row to ask for; the processor then follows a longer row by itself
_INT64 = ir.IntType(64)


def flattened(arrays: Sequence[Buffer]) -> tuple[Buffer, ...] | None:
    """The arrays as the functions here take them, or None if one has a dtype that they cannot."""
    if any(array.dtype not in READABLE_DTYPES for array in arrays):
        return None
    return tuple([bits(array.ravel()) for array in arrays])


def row_work(rows: int, width: int, arrays: Sequence[Buffer]) -> int:
    """The cost of updating scattered rows, each of which starts with a cache miss."""
    return rows * len(arrays) * (width + LINE_BYTES // arrays[0].itemsize)


def rows_of(
    step: Step, arrays: tuple[Buffer, ...], block: int = 0
) -> tuple[int, int, Buffer, Buffer, int]:
    """The count and work for `parallel_for`, then the gradient, its slots and its width.

    With a `block`, a dense step is cut into rows of that width, of which the last may be short.
    """
    width = block if block and step.slots is None else step.grad[0].size
    count = -(-step.size // width)
    slots = np.arange(count) if step.slots is None else step.slots
    return count, row_work(count, width, arrays), bits(step.grad.ravel()), slots, width


@primitive(lambda arrays, at, count: types.UniTuple(computed_in(arrays[0]), len(arrays)))
def read_each(
    builder: ir.IRBuilder, arrays: list[ir.Value], at: ir.Value, count: ir.Value
) -> ir.Value:
    return cgutils.pack_array(builder, [emit_read(builder, array, at, count) for array in arrays])


@primitive(lambda arrays, at, count, values: types.none)
def write_each(
    builder: ir.IRBuilder, arrays: list[ir.Value], at: ir.Value, count: ir.Value, values: ir.Value
) -> None:
    for array, vector in zip(arrays, cgutils.unpack_tuple(builder, values), strict=True):
        emit_write(builder, array, at, count, vector)


@primitive(lambda arrays, at: types.UniTuple(computed_in(arrays[0]).element, len(arrays)))
def read_entries(builder: ir.IRBuilder, arrays: list[ir.Value], at: ir.Value) -> ir.Value:
    entries = [emit_widened(builder, builder.load(builder.gep(array, [at]))) for array in arrays]
    return cgutils.pack_array(builder, entries)


@primitive(lambda arrays, at, values: types.none)
def write_entries(
    builder: ir.IRBuilder, arrays: list[ir.Value], at: ir.Value, values: ir.Value
) -> None:
    for array, value in zip(arrays, cgutils.unpack_tuple(builder, values), strict=True):
        builder.store(emit_narrowed(builder, value, array), builder.gep(array, [at]))


@primitive(lambda arrays, at: types.none)
def prefetch_each(builder: ir.IRBuilder, arrays: list[ir.Value], at: ir.Value) -> None:
    for array in arrays:
        emit_prefetch(builder, array, at, level=2)


@helper
def prefetch_coming_row(arrays: Any, slots: Buffer, row: int, width: int) -> None:
    """Ask for a row that `slots` names some way after `row`."""
    coming = row + (16 if width <= 32 else 8 if width <= 128 else 2)
    if coming < len(slots):
        at = slots[np.uint64(coming)] * width
        last = at + min(width, _LEAD) - 1
        while at < last:
            keep_rolled()
            prefetch_each(arrays, at)
            at += LINE_BYTES // 4
        prefetch_each(arrays, last)  # a row need not start on a line


def program_of(formula: Kernel, count: int | None = None) -> Program:
    count = count or len(inspect.signature(formula).parameters) - 1
    return trace(formula, count, {"log": FLOAT32_FUNCTIONS["log"]})


def vectorised(program: Program) -> Kernel:
    """`run(vectors, numbers)` for kernels to call, which gives a tuple of the program's results.

    `numbers` are its other operands, as a tuple or as a row of a matrix. Single entries may stand
    for the vectors.
    """
    count = sum(step.function == "input" for step in program.steps)

    @primitive(lambda vectors, numbers: types.UniTuple(vectors[0], len(program.results)))
    def run(builder: ir.IRBuilder, vectors: ir.Value, numbers: ir.Value) -> ir.Value:
        operands = cgutils.unpack_tuple(builder, vectors)
        if isinstance(numbers.type, ir.PointerType):
            places = (builder.gep(numbers, [_INT64(i)]) for i in range(count - len(operands)))
            others = list(map(builder.load, places))
        else:
            others = cgutils.unpack_tuple(builder, numbers)
        element = getattr(operands[0].type, "element", operands[0].type)
        others = [x if x.type == element else builder.fptrunc(x, element) for x in others]
        operands += (
            others if operands[0].type == element else [emit_splat(builder, x) for x in others]
        )
        return cgutils.pack_array(builder, emit(builder, program, operands))

    return run  # type: ignore[no-any-return]
