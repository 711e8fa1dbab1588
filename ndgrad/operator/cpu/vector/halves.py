"""Vectors from arrays of any float dtype, with float16 computed in float32.

Numba has no float16, so such an array reaches a kernel as its `bits`.
"""

from __future__ import annotations

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import FLOAT16
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES
from ndgrad.operator.cpu.vector.simd import (
    LANES,
    Vector,
    emit_between,
    emit_load,
    emit_pointer,
    emit_store,
    primitive,
)

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
# Without instructions that convert, LLVM would call a library that Numba does not link.
_CONVERTS = "+f16c" in _FEATURES or _TRIPLE.startswith(("aarch64", "arm64"))
READABLE_DTYPES = (*COMPILED_DTYPES, FLOAT16) if _CONVERTS else COMPILED_DTYPES

_BITS, _INT64 = ir.IntType(16), ir.IntType(64)


def bits(array: Buffer) -> Buffer:
    """The array as kernels take it."""
    return array.view(np.uint16) if array.dtype == FLOAT16 else array


def computed_in(array: types.Array, *others: object) -> Vector:
    """Numba's type for what `read` gives."""
    return Vector(types.float32 if array.dtype == types.uint16 else array.dtype)


def _like(values: ir.Value, element: ir.Type) -> ir.Type:
    return ir.VectorType(element, LANES) if isinstance(values.type, ir.VectorType) else element


def emit_widened(builder: ir.IRBuilder, stored: ir.Value) -> ir.Value:
    """An entry or a vector from an array, in the type that it is computed in."""
    if stored.type != _like(stored, _BITS):
        return stored
    halves = builder.bitcast(stored, _like(stored, ir.HalfType()))
    return builder.fpext(halves, _like(stored, ir.FloatType()))


def emit_narrowed(builder: ir.IRBuilder, values: ir.Value, array: ir.Value) -> ir.Value:
    """The reverse of `emit_widened`, for this array."""
    if array.type.pointee != _BITS:
        return values
    halves = builder.fptrunc(values, _like(values, ir.HalfType()))
    return builder.bitcast(halves, _like(values, _BITS))


def _extent(builder: ir.IRBuilder, count: ir.Value) -> tuple[ir.Value, ir.Value]:
    return builder.icmp_signed(">=", count, _INT64(LANES)), emit_between(builder, _INT64(0), count)


def emit_read(builder: ir.IRBuilder, array: ir.Value, at: ir.Value, count: ir.Value) -> ir.Value:
    is_whole, mask = _extent(builder, count)
    slot = cgutils.alloca_once(builder, ir.VectorType(array.type.pointee, LANES))
    with builder.if_else(is_whole, likely=True) as (plain, ragged):
        with plain:
            builder.store(builder.load(emit_pointer(builder, array, at), align=2), slot)
        with ragged:
            builder.store(emit_load(builder, array, at, mask), slot)
    return emit_widened(builder, builder.load(slot))


def emit_write(
    builder: ir.IRBuilder, array: ir.Value, at: ir.Value, count: ir.Value, values: ir.Value
) -> None:
    values = emit_narrowed(builder, values, array)
    is_whole, mask = _extent(builder, count)
    with builder.if_else(is_whole, likely=True) as (plain, ragged):
        with plain:
            builder.store(values, emit_pointer(builder, array, at), align=2)
        with ragged:
            emit_store(builder, array, at, values, mask)


# `read(array, at, count)` has zeros after its first `count` lanes, and `write` leaves those out.
# A count may be negative, or more than a vector.
read = primitive(computed_in)(emit_read)
write = primitive(lambda array, at, count, values: types.none)(emit_write)


@primitive(computed_in)
def zeros_for(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    element = array.type.pointee
    return ir.VectorType(ir.FloatType() if element == _BITS else element, LANES)(None)


@primitive(lambda address, like: types.CPointer(like.dtype))
def entries_at(builder: ir.IRBuilder, address: ir.Value, like: ir.Value) -> ir.Value:
    """The array at an address, with the dtype of the array `like`."""
    return builder.inttoptr(address, like.type)
