"""Explicit vectors for kernels that the compiler cannot vectorise alone.

They are LLVM's portable vector types, as wide as one register of float32 on the host. Arrays are
addressed by a flat index, whatever their shape, and a lane that is masked out touches no memory.
A row is a range of positions, and its ragged end is one masked access:

    for at in range(begin, end, LANES):
        store(out, at, end, load(x, at, end, zero) * scale)

A number beside a vector stands for itself in every lane. Nothing checks bounds.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

from ndgrad.core.backend import Buffer
from ndgrad.operator.cpu.runtime.compiling import helper

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
IS_X86 = _TRIPLE.startswith("x86_64")
REGISTERS = 16 if IS_X86 and LANES < 16 else 32

_AHEAD = 1024  # entries; windows jump between rows, which hides the stream from the processor
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    """Numba's type for `LANES` numbers or truth values."""

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


MASK = Vector(types.boolean)


def primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable in kernels; `result(*types)` gives its type.

    An array arrives as a pointer to its first entry, and a tuple of arrays as a list of those.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            values: Sequence[ir.Value],
        ) -> ir.Value:
            def lower(kind: types.Type, value: ir.Value) -> object:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.BaseTuple) and any(
                    isinstance(k, types.Array) for k in kind
                ):
                    return list(map(lower, kind, cgutils.unpack_tuple(builder, value)))
                return value

            lowered = map(lower, signature.args, values)
            made = emit(builder, *lowered)
            return context.get_dummy_value() if signature.return_type is types.none else made

        def name(*args: object) -> None:
            raise NotImplementedError(f"{emit.__name__} exists only inside compiled kernels")

        class Typing(AbstractTemplate):
            key = name

            def generic(self, kinds: Any, keywords: Any) -> Any:
                return result(*kinds)(*kinds)

        infer_global(name, types.Function(Typing))
        lower_builtin(name, types.VarArg(types.Any))(generate)
        return name

    return define


def emit_call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic, whose name goes on with the type of vector that it works on."""
    vector = result if isinstance(result, ir.VectorType) else values[0].type
    stem, _, suffix = name.partition("*")
    full = f"llvm.{stem}.v{LANES}{vector.element.intrinsic_name}{suffix}"
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full), values)


def emit_shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, lanes: Iterable[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, LANES)(list(lanes)))


def emit_splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
    return emit_shuffle(builder, first, first, [0] * LANES)


def emit_pointer(builder: ir.IRBuilder, array: ir.Value, at: ir.Value) -> ir.Value:
    """The address of the vector that starts at entry `at`."""
    vector = ir.VectorType(array.type.pointee, LANES)
    return builder.bitcast(builder.gep(array, [at]), vector.as_pointer())


def emit_load(builder: ir.IRBuilder, array: ir.Value, at: ir.Value, mask: ir.Value) -> ir.Value:
    pointer, vector = emit_pointer(builder, array, at), ir.VectorType(array.type.pointee, LANES)
    return emit_call(builder, "masked.load*.p0", vector, pointer, _INT32(4), mask, vector(None))


def emit_store(
    builder: ir.IRBuilder, array: ir.Value, at: ir.Value, values: ir.Value, mask: ir.Value
) -> None:
    pointer = emit_pointer(builder, array, at)
    emit_call(builder, "masked.store*.p0", ir.VoidType(), values, pointer, _INT32(4), mask)


def emit_stores(
    builder: ir.IRBuilder,
    array: ir.Value,
    stores: Sequence[tuple[ir.Value, ir.Value, ir.Value]],
    are_whole: ir.Value,
) -> None:
    """`emit_store` for each position, vector and mask, where the masks usually hide nothing.

    Before AVX-512, a masked store may take twenty times as long as a plain one.
    """
    with builder.if_else(are_whole, likely=True) as (plain, ragged):
        with plain:
            for at, values, _ in stores:
                builder.store(values, emit_pointer(builder, array, at), align=4)
        with ragged:
            for each in stores:
                emit_store(builder, array, *each)


def emit_between(builder: ir.IRBuilder, first: ir.Value, stop: ir.Value) -> ir.Value:
    lanes = ir.VectorType(_INT32, LANES)(list(range(LANES)))
    low, high = (emit_splat(builder, builder.trunc(each, _INT32)) for each in (first, stop))
    return builder.and_(
        builder.icmp_signed(">=", lanes, low), builder.icmp_signed("<", lanes, high)
    )


def emit_prefetch(builder: ir.IRBuilder, array: ir.Value, at: ir.Value, level: int = 1) -> None:
    """Ask for an entry, which need not exist, to be brought as near as a `level` of data cache."""
    address = builder.bitcast(builder.gep(array, [at]), cgutils.voidptr_t)
    values = address, *map(_INT32, (0, 4 - level, 1))
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), values)


def _emit_as(builder: ir.IRBuilder, values: ir.Value, element: ir.Type) -> ir.Value:
    """A vector or a number, as a vector of a floating-point `element`."""
    if not isinstance(values.type, ir.VectorType):
        values = emit_splat(builder, values)
    vector = ir.VectorType(element, LANES)
    if isinstance(values.type.element, ir.IntType):
        return builder.sitofp(values, vector)
    if values.type == vector:
        return values
    return (builder.fpext if element == ir.DoubleType() else builder.fptrunc)(values, vector)


def _emit_extent(builder: ir.IRBuilder, at: ir.Value, end: ir.Value) -> tuple[Any, Any]:
    """Whether a whole vector lies between two positions, and if not, the lanes that do."""
    left = builder.sub(end, at)
    return builder.icmp_signed(">=", left, left.type(LANES)), emit_between(builder, _INT64(0), left)


def emit_keep_rolled(builder: ir.IRBuilder) -> None:
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("convergent", "readnone", "nounwind"))


def emit_flush_subnormals(builder: ir.IRBuilder, wanted: ir.Value) -> ir.Value:
    """Set whether this thread turns subnormal results into zero, and give the old setting.

    Momentum and unused weights decay into subnormals and stay there, and x86 is slow on those.
    """
    if not IS_X86:
        return wanted
    bit, slot = 1 << 15, cgutils.alloca_once(builder, _INT32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])

    def transfer(instruction: str) -> None:
        name = f"llvm.x86.sse.{instruction}"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])

    transfer("stmxcsr")
    old = builder.load(slot)
    on, off = builder.or_(old, _INT32(bit)), builder.and_(old, _INT32(~bit))
    builder.store(builder.select(wanted, on, off), slot)
    transfer("ldmxcsr")
    return builder.icmp_unsigned("==", old, on)


def _entries(array: Any, *others: object) -> Vector:
    return Vector(array.dtype)


# Stops LLVM from unrolling the enclosing loop, which spills registers and slows short loops down.
keep_rolled = primitive(lambda: types.none)(emit_keep_rolled)
flush_subnormals = primitive(lambda wanted: types.boolean)(emit_flush_subnormals)
splat = primitive(Vector)(emit_splat)
# The mask of the lanes from `first` up to `stop`. Both may be out of range, but must fit int32.
between = primitive(lambda first, stop: MASK)(emit_between)


@primitive(lambda array, at: types.none)
def prefetch(builder: ir.IRBuilder, array: ir.Value, at: ir.Value) -> None:
    """Into the second level, which can wait on many more lines at once than the first."""
    emit_prefetch(builder, array, at, level=2)


# Into the first level, for a stream that is read within the next few hundred cycles.
prefetch_near = primitive(lambda array, at: types.none)(emit_prefetch)


@primitive(_entries)
def load_all(builder: ir.IRBuilder, array: ir.Value, at: ir.Value) -> ir.Value:
    return builder.load(emit_pointer(builder, array, at), align=4)


@primitive(lambda array, at, values: types.none)
def store_all(builder: ir.IRBuilder, array: ir.Value, at: ir.Value, values: ir.Value) -> None:
    builder.store(values, emit_pointer(builder, array, at), align=4)


@primitive(lambda array, at, end, fill: Vector(fill))
def load(
    builder: ir.IRBuilder, array: ir.Value, at: ir.Value, end: ir.Value, fill: ir.Value
) -> Any:
    """The entries from `at`, with `fill` from `end` on, in the type of `fill`."""
    is_whole, mask = _emit_extent(builder, at, end)
    result = cgutils.alloca_once(builder, ir.VectorType(fill.type, LANES))
    with builder.if_else(is_whole, likely=True) as (plain, ragged):
        with plain:
            values = builder.load(emit_pointer(builder, array, at), align=4)
            builder.store(_emit_as(builder, values, fill.type), result)
        with ragged:
            values = _emit_as(builder, emit_load(builder, array, at, mask), fill.type)
            builder.store(builder.select(mask, values, emit_splat(builder, fill)), result)
    return builder.load(result)


def emit_write(
    builder: ir.IRBuilder,
    array: ir.Value,
    at: ir.Value,
    end: ir.Value,
    values: ir.Value,
    uncached: bool = False,
) -> None:
    is_whole, mask = _emit_extent(builder, at, end)
    if not isinstance(array.type.pointee, ir.IntType):
        values = _emit_as(builder, values, array.type.pointee)
    with builder.if_else(is_whole, likely=True) as (plain, ragged):
        with plain:
            pointer = emit_pointer(builder, array, at)
            written = builder.store(values, pointer, align=4 * LANES if uncached else 4)
            if uncached:
                written.set_metadata("nontemporal", builder.module.add_metadata([_INT32(1)]))
        with ragged:
            emit_store(builder, array, at, values, mask)


# Writes `values` from `at`, stopping at `end`. Floats take the array's dtype.
store = primitive(lambda array, at, end, values: types.none)(emit_write)


@primitive(lambda array: types.boolean)
def is_double(builder: ir.IRBuilder, array: ir.Value) -> ir.Value:
    """Whether an array holds float64, as a constant."""
    return ir.IntType(1)(array.type.pointee == ir.DoubleType())


@primitive(lambda mask, a, b: a)
def where(builder: ir.IRBuilder, mask: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(mask, a, b)


@primitive(lambda: Vector(types.int32))
def lane_numbers(builder: ir.IRBuilder) -> ir.Value:
    return ir.VectorType(_INT32, LANES)(list(range(LANES)))


@primitive(lambda values: values)
def count_bits(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
    return emit_call(builder, "ctpop", values.type, values)


def _emit_maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    b = _emit_as(builder, b, a.type.element)
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _folded(combine: Callable[..., Any]) -> Any:
    @primitive(lambda values: values.element)
    def fold(builder: ir.IRBuilder, values: ir.Value) -> Any:
        for power in reversed(range(LANES.bit_length() - 1)):
            partners = (lane ^ 1 << power for lane in range(LANES))
            values = combine(builder, values, emit_shuffle(builder, values, values, partners))
        return builder.extract_element(values, _INT32(0))

    return fold


maximum = primitive(lambda a, b: a)(_emit_maximum)  # its first argument, if either is NaN
max_lanes = _folded(_emit_maximum)
sum_lanes = _folded(ir.IRBuilder.fadd)


@primitive(lambda values, like: Vector(like.dtype))
def converted(builder: ir.IRBuilder, values: ir.Value, like: ir.Value) -> ir.Value:
    """`values` in the floating-point dtype of the array `like`."""
    return _emit_as(builder, values, like.type.pointee)


@primitive(lambda values: Vector(types.float64))
def wide(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
    return _emit_as(builder, values, ir.DoubleType())


@primitive(lambda a, b: a)
def _evens(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return emit_shuffle(builder, a, b, range(0, 2 * LANES, 2))


@primitive(lambda a, b: a)
def interleaved(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """The entries of the first halves of two vectors, in turn."""
    return emit_shuffle(builder, a, b, (lane // 2 + lane % 2 * LANES for lane in range(LANES)))


@primitive(_entries)
def _gather(
    builder: ir.IRBuilder, array: ir.Value, at: ir.Value, step: ir.Value, mask: ir.Value
) -> ir.Value:
    vector = ir.VectorType(array.type.pointee, LANES)
    start, second = (
        builder.ptrtoint(builder.gep(array, [i]), _INT64) for i in (at, builder.add(at, step))
    )
    lanes = ir.VectorType(_INT64, LANES)(list(range(LANES)))
    offsets = builder.mul(lanes, emit_splat(builder, builder.sub(second, start)))
    addresses = builder.add(emit_splat(builder, start), offsets)
    pointers = builder.inttoptr(addresses, ir.VectorType(array.type, LANES))
    return emit_call(
        builder, f"masked.gather*.v{LANES}p0", vector, pointers, _INT32(4), mask, vector(None)
    )


def _common(a: Any, b: Any) -> Any:
    """The type of two vectors that agree, or of a vector beside a number; else None."""
    vector, other = (a, b) if isinstance(a, Vector) else (b, a)
    fits = isinstance(vector, Vector) and (other == vector or isinstance(other, types.Number))
    return vector if fits else None


def _define(function: Any, on_integers: Any, on_floats: Any = None, compares: bool = False) -> None:
    @type_callable(function)
    def typing(context: BaseContext) -> Any:
        return lambda a, b: MASK if compares and _common(a, b) else _common(a, b)

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        element = _common(*signature.args).element
        vectors = [
            value
            if isinstance(kind, Vector)
            else emit_splat(builder, context.cast(builder, value, kind, element))
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return (on_floats if isinstance(element, types.Float) else on_integers)(builder, *vectors)


def _fusing(instruction: Any) -> Any:
    return lambda builder, a, b: instruction(builder, a, b, flags=("contract",))


_Builder = ir.IRBuilder
_define(operator.add, _Builder.add, _fusing(_Builder.fadd))
_define(operator.iadd, _Builder.add, _fusing(_Builder.fadd))
_define(operator.sub, _Builder.sub, _fusing(_Builder.fsub))
_define(operator.mul, _Builder.mul, _fusing(_Builder.fmul))
_define(operator.imul, _Builder.mul, _fusing(_Builder.fmul))
_define(operator.truediv, None, _Builder.fdiv)
_define(operator.and_, _Builder.and_)
_define(operator.or_, _Builder.or_)
_define(operator.xor, _Builder.xor)
_define(
    operator.ge, lambda b, *v: b.icmp_signed(">=", *v), lambda b, *v: b.fcmp_ordered(">=", *v), True
)
_define(operator.ne, None, lambda b, *v: b.fcmp_unordered("!=", *v), True)


@helper
def load_spaced(array: Buffer, at: int, step: int, mask: Vector) -> Vector:
    """`array[at + lane * step]` in the lanes of `mask`, and zeros in the rest.

    Plain loads are preferred, because some processors prefetch nothing for masked ones.
    """
    keep_rolled()
    if step > 2 or np.uint64(at) >= np.uint64(max(0, array.size - 2 * LANES)):
        return _gather(array, at, step, mask)  # type: ignore[no-any-return]
    prefetch(array, at + _AHEAD)
    values = load_all(array, at)
    if step == 2:
        prefetch(array, at + _AHEAD + LANES)
        values = _evens(values, load_all(array, at + LANES))
    return where(mask, values, splat(array.dtype.type(0)))  # type: ignore[no-any-return]


@helper
def store_first(array: Buffer, at: int, values: Vector, count: int) -> None:
    """Store the first `count` lanes, or all if there are fewer."""
    keep_rolled()
    store(array, at, at + count, values)


@helper
def scratch(size: int) -> Buffer:
    """Float32 that starts on a cache line, with room for a vector to overrun it.

    It is zeroed because spare lanes are computed on too, and stray subnormals would be slow.
    """
    spare = np.zeros(size + 2 * 16, np.float32)
    return spare[-np.intp(spare.ctypes.data) % 64 // 4 :]
