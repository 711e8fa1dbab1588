"""One fused kernel for each update formula: a single pass over dense arrays or scattered rows."""

from __future__ import annotations

import functools
import inspect
import zlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from ndgrad.core.allocator import LINE_BYTES
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, ordered_kernel
from ndgrad.operator.cpu.runtime.handoff import intrinsic
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.simd import IS_X86, emit_prefetch
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import tuned
from ndgrad.operator.updates import formulas
from ndgrad.operator.updates.step import Buffers, Numbers

_BLOCK = 1 << 7  # entries of a dense array that are handled as one row
_LINES_AHEAD = 16  # of each array, asked for before they are needed
_DENSE_AHEAD = 512  # entries
_IN_ORDER = np.empty(0, np.int64)  # in place of slots

_inlined = extending.register_jitable(error_model="numpy", fastmath={"contract"}, forceinline=True)
_inlined(formulas.clipped)


def _addresses(context: Any, builder: Any, kind: Any, arrays: Any, position: Any) -> list[Any]:
    views = (
        context.make_array(kind.dtype)(context, builder, x)
        for x in cgutils.unpack_tuple(builder, arrays)
    )
    return [builder.gep(view.data, [position], inbounds=True) for view in views]


@intrinsic
def _load(typing: Any, arrays: Any, position: Any) -> Any:
    """The entries at `position` of a tuple of arrays."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.load(at) for at in _addresses(context, builder, arrays, *args)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(arrays.dtype.dtype, len(arrays))(arrays, types.intp), generate


@intrinsic
def _store(typing: Any, arrays: Any, position: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for i, at in enumerate(_addresses(context, builder, arrays, *args[:2])):
            builder.store(builder.extract_value(args[2], i), at)

    if values != types.UniTuple(arrays.dtype.dtype, len(arrays)):
        return None  # a formula that widens its entries would not vectorise well
    return types.void(arrays, types.intp, values), generate


@intrinsic
def _flush_subnormals(typing: Any, wanted: Any) -> Any:
    """Set whether this thread turns subnormal results into zero, and return the old setting.

    Momentum and unused weights decay into subnormals and stay there, and x86 is slow on those.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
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


@intrinsic
def _prefetch(typing: Any, arrays: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for address in _addresses(context, builder, arrays, *args):
            emit_prefetch(builder, address, cgutils.intp_t(0), level=2)

    return types.void(arrays, types.intp), generate


@intrinsic
def _narrowed(typing: Any, numbers: Any, like: Any) -> Any:
    """A tuple of floats in the dtype of an array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[0])
        narrow = [
            context.cast(builder, x, kind, like.dtype)
            for x, kind in zip(values, numbers, strict=True)
        ]
        return context.make_tuple(builder, signature.return_type, narrow)

    return types.UniTuple(like.dtype, len(numbers))(numbers, like), generate


@functools.cache
def _kernel(formula: Kernel) -> Kernel:
    _inlined(formula)

    def update(
        start: int,
        stop: int,
        arrays: Any,
        grad: Any,
        stride: int,
        slots: Any,
        width: int,
        numbers: Any,
    ) -> None:
        constants = _narrowed(numbers, grad)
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
            for i in range(min(width, len(arrays[0]) - first)):
                entries = _load((grad,), row * stride + i) + _load(arrays, first + i)
                _store(arrays, first + i, formula(np, *(entries + constants)))
        _flush_subnormals(flushed)

    # The name keys the cache on disk, which would not notice a change in another file.
    version = zlib.crc32(inspect.getsource(formulas).encode())
    update.__qualname__ = f"{formula.__name__}_{version:x}"
    return ordered_kernel(update)


@tuned
def update_all(
    xp: Xp, formula: Kernel, weight: Buffer, states: Buffers, grad: Buffer | None, numbers: Numbers
) -> Any:
    if weight.dtype not in COMPILED_DTYPES:
        return NotImplemented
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
        return NotImplemented
    arrays = (weight.ravel(), *[state.ravel() for state in states])
    width = grad.size // len(slots)
    work = len(slots) * len(arrays) * (width + LINE_BYTES // weight.itemsize)  # a row costs a miss
    parallel_for(
        _kernel(formula), len(slots), work, arrays, grad.ravel(), width, slots, width, numbers
    )
    return None
