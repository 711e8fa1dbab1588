"""One fused kernel for each update formula: a single pass over dense arrays or scattered rows."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from ndgrad.core.allocator import LINE_BYTES
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, named_after, row_kernel
from ndgrad.operator.cpu.runtime.handoff import intrinsic
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.emitting import looped, places
from ndgrad.operator.cpu.vector.simd import IS_X86, emit_prefetch, primitive
from ndgrad.operator.kernels.expression import trace
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned
from ndgrad.operator.updates.step import Buffers, Numbers

_BLOCK = 1 << 7  # entries of a dense array that are handled as one row
_LINES_AHEAD = 16  # of each array, asked for before they are needed
_DENSE_AHEAD = 512  # entries
_IN_ORDER = np.empty(0, np.int64)  # in place of slots


@intrinsic
def _flush_subnormals(typing: object, wanted: Any) -> Any:
    """Set whether this thread turns subnormal results into zero, and return the old setting.

    Momentum and unused weights decay into subnormals and stay there, and x86 is slow on those.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        if not IS_X86:
            return args[0]
        word, bit = ir.IntType(32), 1 << 15
        slot = cgutils.alloca_once(builder, word)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])

        def transfer(instruction: str) -> None:
            name = f"llvm.x86.sse.{instruction}"
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])

        transfer("stmxcsr")
        old = builder.load(slot)
        on, off = builder.or_(old, word(bit)), builder.and_(old, word(~bit))
        builder.store(builder.select(args[0], on, off), slot)
        transfer("ldmxcsr")
        return builder.icmp_unsigned("==", old, on)

    return types.boolean(types.boolean), generate


@primitive(lambda arrays, at: types.none)
def _prefetch(builder: ir.IRBuilder, arrays: list[ir.Value], at: ir.Value) -> None:
    for array in arrays:
        emit_prefetch(builder, array, at, level=2)


@functools.cache
def _kernel(formula: Kernel) -> Kernel:
    program = trace(formula, len(inspect.signature(formula).parameters) - 1)
    loop = looped(program)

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
        per_line = LINE_BYTES // grad.itemsize
        reach = min(width, _LINES_AHEAD * per_line)
        ahead = _LINES_AHEAD // -(-reach // per_line)
        flushed = _flush_subnormals(True)
        for row in range(start, stop):
            first = (slots[row] if len(slots) else row) * width
            if row + ahead < len(slots):
                coming = slots[row + ahead] * width
                for i in range(0, reach, per_line):
                    _prefetch(arrays, coming + i)
                _prefetch(arrays, coming + reach - 1)  # a row need not start on a line
            if not len(slots):
                for i in range(_DENSE_AHEAD, _DENSE_AHEAD + width, per_line):
                    _prefetch(arrays, first + i)
                    _prefetch((grad,), row * stride + i)
            targets = places(arrays, first)
            loop(
                min(width, len(arrays[0]) - first),
                places(grad, row * stride) + targets,
                numbers,
                targets,
            )
        _flush_subnormals(flushed)

    return update


@tuned
def update_all(
    xp: Xp, formula: Kernel, weight: Buffer, states: Buffers, grad: Buffer | None, numbers: Numbers
) -> Declined | None:
    if weight.dtype not in COMPILED_DTYPES:
        return DECLINED
    values, stride = (np.zeros(_BLOCK, weight.dtype), 0) if grad is None else (grad.ravel(), _BLOCK)
    arrays = (weight.ravel(), *[state.ravel() for state in states])
    blocks, work = -(-weight.size // _BLOCK), weight.size * len(arrays)
    parallel_for(_kernel(formula), blocks, work, arrays, values, stride, _IN_ORDER, _BLOCK, numbers)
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
) -> Any:
    if weight.dtype not in COMPILED_DTYPES:
        return DECLINED
    arrays = (weight.ravel(), *[state.ravel() for state in states])
    width = grad.size // len(slots)
    work = len(slots) * len(arrays) * (width + LINE_BYTES // weight.itemsize)  # a row costs a miss
    parallel_for(
        _kernel(formula), len(slots), work, arrays, grad.ravel(), width, slots, width, numbers
    )
    return None
