"""Printing an entrywise `Program` as LLVM instructions, on numbers or vectors, inside a kernel."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ndgrad.operator.cpu.vector.simd import (
    LANES,
    Vector,
    emit_keep_rolled,
    emit_pointer,
    emit_splat,
    primitive,
)
from ndgrad.operator.kernels.expression import Program
from ndgrad.operator.routes import Kernel

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _like(value: ir.Value, element: ir.Type) -> ir.Type:
    """`element`, or a vector of it if `value` is one."""
    return ir.VectorType(element, LANES) if isinstance(value.type, ir.VectorType) else element


def _constant(kind: ir.Type, number: float) -> ir.Value:
    return kind([number] * LANES if isinstance(kind, ir.VectorType) else number)


def _intrinsic(name: str) -> Kernel:
    def emit(builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        kind = values[0].type
        vector = isinstance(kind, ir.VectorType)
        suffix = f"v{LANES}{kind.element.intrinsic_name}" if vector else kind.intrinsic_name
        signature = ir.FunctionType(kind, [kind] * len(values))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"),
            values,
        )

    return emit


def _on_bits(change: Callable[[ir.IRBuilder, ir.Value, Kernel], ir.Value]) -> Kernel:
    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        words = _like(x, _INT32)
        bits = change(builder, builder.bitcast(x, words), functools.partial(_constant, words))
        return builder.bitcast(bits, x.type)

    return emit


_B = ir.IRBuilder
_SQRT_HALF = 0x3F3504F3
INSTRUCTIONS: dict[str, Kernel] = {
    "add": _B.fadd,
    "subtract": _B.fsub,
    "multiply": _B.fmul,
    "divide": _B.fdiv,
    "negative": _B.fneg,
    "where": _B.select,
    "and": _B.and_,
    "or": _B.or_,
    "xor": _B.xor,
    "not": lambda builder, x: builder.xor(x, _constant(x.type, 1)),
    "less": lambda builder, a, b: builder.fcmp_ordered("<", a, b),
    "less_equal": lambda builder, a, b: builder.fcmp_ordered("<=", a, b),
    "equal": lambda builder, a, b: builder.fcmp_ordered("==", a, b),
    "not_equal": lambda builder, a, b: builder.fcmp_unordered("!=", a, b),
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    "abs": _intrinsic("fabs"),
    "fma": _intrinsic("fmuladd"),
    # For float32 alone. The power of two whose exponent field is the low bits of a number:
    "as_exponent": _on_bits(lambda b, bits, k: b.shl(bits, k(23))),
    # The `m` from sqrt(1/2) to sqrt(2), and the `n` plus 1.5 * 2 ** 23, of a number `m * 2 ** n`:
    "mantissa": _on_bits(
        lambda b, bits, k: b.add(b.and_(b.sub(bits, k(_SQRT_HALF)), k(0x7FFFFF)), k(_SQRT_HALF))
    ),
    "exponent": _on_bits(
        lambda b, bits, k: b.add(b.ashr(b.sub(bits, k(_SQRT_HALF)), k(23)), k(0x4B400000))
    ),
}


def can_emit(program: Program) -> bool:
    return {step.function for step in program.steps} <= {*INSTRUCTIONS, "input", "constant", "real"}


def emit(builder: ir.IRBuilder, program: Program, operands: Sequence[ir.Value]) -> list[ir.Value]:
    """The results for operands of one type. No operations are fused or reordered."""
    kind, values = operands[0].type, []
    for function, arguments in program.steps:
        if function == "input":
            values.append(operands[arguments[0]])
        elif function == "constant":
            values.append(_constant(kind, float.fromhex(arguments[0])))
        elif function == "real":
            values.append(builder.uitofp(values[arguments[0]], kind))
        else:
            values.append(INSTRUCTIONS[function](builder, *(values[i] for i in arguments)))
    return [values[i] for i in program.results]


def _as(builder: ir.IRBuilder, value: ir.Value, element: ir.Type) -> ir.Value:
    wanted = _like(value, element)
    narrows = element == ir.FloatType()
    return (
        value
        if value.type == wanted
        else (builder.fptrunc if narrows else builder.fpext)(value, wanted)
    )


def inlined(program: Program) -> Kernel:
    """A program of one operand, as a function that kernels call on a float32 or a vector."""

    @primitive(lambda x: Vector(types.float32) if isinstance(x, Vector) else types.float32)
    def function(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        return emit(builder, program, [_as(builder, x, ir.FloatType())])[0]

    return function  # type: ignore[no-any-return]


def looped(program: Program) -> Kernel:
    """A program as `loop(count, sources, numbers, targets)`, for kernels to call.

    Its operands are `count` entries from each of the `places` in `sources`, and then `numbers`. All
    are read before a result is written, so a target may be a source.
    """

    @primitive(lambda count, sources, numbers, targets: types.none)
    def loop(builder: ir.IRBuilder, count: ir.Value, *tuples: ir.Value) -> None:
        sources, numbers, targets = (cgutils.unpack_tuple(builder, each) for each in tuples)
        numbers = [_as(builder, x, targets[0].type.pointee) for x in numbers]
        whole = builder.and_(count, _INT64(-LANES))
        vectors = [emit_splat(builder, x) for x in numbers]
        for first, last, step, constants in (
            (_INT64(0), whole, LANES, vectors),
            (whole, count, 1, numbers),
        ):
            with cgutils.for_range_slice(builder, first, last, _INT64(step)) as (at, _):
                emit_keep_rolled(builder)
                places = [
                    emit_pointer(builder, x, at) if step > 1 else builder.gep(x, [at])
                    for x in (*sources, *targets)
                ]
                entries = [builder.load(place, align=4) for place in places[: len(sources)]]
                results = emit(builder, program, entries + constants)
                for result, place in zip(results, places[len(sources) :], strict=True):
                    builder.store(result, place, align=4)

    return loop  # type: ignore[no-any-return]


def _pointers(arrays: types.Type, *positions: types.Type) -> types.Type:
    listed = list(arrays) if isinstance(arrays, types.BaseTuple) else [arrays]
    return types.UniTuple(types.CPointer(listed[0].dtype), len(listed))


@primitive(_pointers)
def places(builder: ir.IRBuilder, arrays: ir.Value, at: ir.Value) -> ir.Value:
    """A tuple with the address of entry `at` of an array, or of each of a tuple of them."""
    listed = arrays if isinstance(arrays, list) else [arrays]
    return cgutils.pack_array(builder, [builder.gep(array, [at]) for array in listed])


def spaced_places(count: int) -> Kernel:
    """`places(array, at, step)` for `count` entries of one array."""

    @primitive(lambda array, at, step: types.UniTuple(types.CPointer(array.dtype), count))
    def spaced(builder: ir.IRBuilder, array: ir.Value, at: ir.Value, step: ir.Value) -> ir.Value:
        positions = (builder.add(at, builder.mul(step, _INT64(i))) for i in range(count))
        return cgutils.pack_array(builder, [builder.gep(array, [i]) for i in positions])

    return spaced  # type: ignore[no-any-return]
