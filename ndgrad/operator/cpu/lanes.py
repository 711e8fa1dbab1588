"""Explicit SIMD vectors for kernels that visit many short rows.

The compiler's own vector loops leave most of a short row to scalar code. With these, a row is a
range of positions in a contiguous array, and its ragged end is one masked access:

    for at in range(begin, end, LANES):
        store(out, at, end, load(x, at, end, zero) * scale)

Vectors take `+`, `-` and `*`, with each other or with numbers. Nothing checks bounds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from ndgrad.operator.cpu.compiling import _compiler

*_, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
LANES = 16 if "+avx512f" in _FEATURES else 8  # Numba's cache is keyed by the same features

# An `ordered_kernel` that allocates nothing, and so need not count references to arrays. Counting
# them is an atomic operation each time that one is sliced or passed to a helper.
row_kernel = _compiler("contract", _nrt=False)

_intrinsic: Callable[[Callable[..., Any]], Any] = intrinsic
_I32 = ir.IntType(32)
_INTEGERS = ir.VectorType(_I32, LANES)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, LANES))


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _I32(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _as(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """A vector or a number of type `kind`, as a vector of `dtype`."""
    if not isinstance(kind, _Vector):
        return _splat(builder, context.cast(builder, value, kind, dtype))
    if kind.dtype == dtype:
        return value
    convert = builder.fpext if dtype.bitwidth > kind.dtype.bitwidth else builder.fptrunc
    return convert(value, context.get_value_type(_Vector(dtype)))


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _place(context: Any, builder: Any, array: Any, args: Any) -> tuple[Any, Any, Any]:
    """The address of `at`, whether a whole vector lies before `end`, and the lanes that do."""
    values, at, end = args[:3]
    address = builder.gep(context.make_array(array)(context, builder, values).data, [at])
    address = builder.bitcast(address, context.get_value_type(_Vector(array.dtype)).as_pointer())
    left = builder.sub(end, at)
    count = _splat(builder, builder.trunc(left, _I32))  # only used where it is below LANES
    mask = builder.icmp_signed("<", _INTEGERS(list(range(LANES))), count)
    return address, builder.icmp_signed(">=", left, left.type(LANES)), mask


@_intrinsic
def load(typing_context: Any, array: Any, at: Any, end: Any, fill: Any) -> Any:
    """The entries from flat position `at`, with `fill` from `end` on, in the type of `fill`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, is_whole, mask = _place(context, builder, array, args)
        stored = _Vector(array.dtype)
        raw = context.get_value_type(stored)
        result = cgutils.alloca_once(builder, context.get_value_type(_Vector(fill)))
        with builder.if_else(is_whole, likely=True) as (plain, ragged):
            with plain:
                values = builder.load(address, align=1)
                builder.store(_as(context, builder, values, stored, fill), result)
            with ragged:
                name = f"llvm.masked.load.v{LANES}f{array.dtype.bitwidth}.p0"
                values = _call(builder, name, raw, address, _I32(1), mask, raw(None))
                values = _as(context, builder, values, stored, fill)
                builder.store(builder.select(mask, values, _splat(builder, args[3])), result)
        return builder.load(result)

    return _Vector(fill)(array, types.intp, types.intp, fill), generate


@_intrinsic
def store(typing_context: Any, array: Any, at: Any, end: Any, values: Any) -> Any:
    """Write a vector, or a number in each lane, from flat position `at`, stopping at `end`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, is_whole, mask = _place(context, builder, array, args)
        vector = _as(context, builder, args[3], values, array.dtype)
        with builder.if_else(is_whole, likely=True) as (plain, ragged):
            with plain:
                builder.store(vector, address, align=1)
            with ragged:
                name = f"llvm.masked.store.v{LANES}f{array.dtype.bitwidth}.p0"
                _call(builder, name, ir.VoidType(), vector, address, _I32(1), mask)

    return types.void(array, types.intp, types.intp, values), generate


@_intrinsic
def prefetch(typing_context: Any, array: Any, at: Any) -> Any:
    """Ask for flat position `at` to be brought into the cache. It never faults."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        address = builder.bitcast(address, cgutils.voidptr_t)
        for_reading, keep, is_data = map(_I32, (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep, is_data)

    return types.void(array, types.intp), generate


@_intrinsic
def full(typing_context: Any, value: Any) -> Any:
    return _Vector(value)(value), lambda context, builder, _, args: _splat(builder, args[0])


@_intrinsic
def whole(typing_context: Any, array: Any, at: Any) -> Any:
    """`load` where a whole vector is known to be there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_place(context, builder, array, (*args, args[1]))[0], align=1)

    return _Vector(array.dtype)(array, types.intp), generate


@_intrinsic
def wide(typing_context: Any, values: Any) -> Any:
    """The vector in float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as(context, builder, args[0], values, types.float64)

    return _Vector(types.float64)(values), generate


@_intrinsic
def as_exponent(typing_context: Any, values: Any) -> Any:
    """The powers of two whose exponent fields are the low bits of these float32s."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.shl(builder.bitcast(args[0], _INTEGERS), _INTEGERS([23] * LANES))
        return builder.bitcast(bits, args[0].type)

    return values(values), generate


def _lanewise(combine: Callable[..., Any]) -> Any:
    @_intrinsic
    def apply(typing_context: Any, a: Any, b: Any) -> Any:
        result = a if isinstance(a, _Vector) else b
        if isinstance(b, _Vector) and b != result:
            return None  # vectors change their type only through `wide` and `store`

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(args, (a, b), strict=True)
            return combine(builder, *(_as(context, builder, *pair, result.dtype) for pair in pairs))

        return result(a, b), generate

    return apply


def _folded(combine: Callable[..., Any]) -> Any:
    @_intrinsic
    def fold(typing_context: Any, values: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector, size = args[0], LANES
            while size := size // 2:
                halves = (list(range(start, start + size)) for start in (0, size))
                orders = (ir.VectorType(_I32, size)(half) for half in halves)
                low, high = [builder.shuffle_vector(vector, vector, order) for order in orders]
                vector = combine(builder, low, high)
            return builder.extract_element(vector, _I32(0))

        return values.dtype(values), generate

    return fold


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _define(instruction: str, *spellings: Any) -> None:
    apply = _lanewise(_arithmetic(instruction))

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants it to match the lambda
        if isinstance(a, _Vector) or isinstance(b, _Vector):
            return lambda a, b: apply(a, b)
        return None

    for spelling in spellings:
        overload(spelling, jit_options={"forceinline": True})(choose)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul, operator.imul)
maximum = _lanewise(_larger)  # its first argument, if either is NaN
largest = _folded(_larger)
total = _folded(_arithmetic("fadd"))
