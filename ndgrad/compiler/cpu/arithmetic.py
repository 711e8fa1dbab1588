"""Entrywise functions and casts as LLVM instructions, on numbers or vectors of any dtype."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from ndgrad.compiler.primitives import NotLowered
from ndgrad.core.dtypes import DType
from ndgrad.operator.cpu.vector.emitting import can_emit, emit
from ndgrad.operator.cpu.vector.functions import FLOAT32_FUNCTIONS
from ndgrad.operator.cpu.vector.simd import LANES
from ndgrad.operator.kernels.expression import Program, Symbolic, Term, trace
from ndgrad.operator.routes import Kernel

TYPES: dict[str, ir.Type] = {
    "float32": ir.FloatType(),
    "float64": ir.DoubleType(),
    "bool": ir.IntType(1),
    "uint8": ir.IntType(8),
    **{f"int{bits}": ir.IntType(bits) for bits in (8, 32, 64)},
}

_B = ir.IRBuilder
_SIGNS = {"less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}
_BITWISE: dict[str, Kernel] = {"and": _B.and_, "or": _B.or_, "xor": _B.xor, "not": _B.not_}
_ON_INTEGERS: dict[str, Kernel] = {
    "add": _B.add,
    "subtract": _B.sub,
    "multiply": _B.mul,
    "negative": lambda builder, x: builder.sub(x.type(None), x),
}
_EXTREMES = ("maximum", "minimum")
_BINARY = {*_SIGNS, *_EXTREMES, "add", "subtract", "multiply", "divide", "copysign"}
_SAME_IN_C = (
    "exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh cbrt erf hypot fmod fmin fmax"
)
_C_NAMES = {
    **{name: name for name in _SAME_IN_C.split()},
    **{f"arc{f}{h}": f"a{f}{h}" for f in ("sin", "cos", "tan") for h in ("", "h")},
    "power": "pow",
}
_MOST_FOR_C = 1 << 12  # entries; for more, NumPy's vectors repay a pass of their own


def _exp(xp: Symbolic, x: Term) -> Term:
    """With subnormal results, as NumPy's has, so that the logarithm of one stays finite."""
    tiny = x < -87
    raised: Term = FLOAT32_FUNCTIONS["exp"](xp, xp.where(tiny, x + 32, x))
    return xp.multiply(raised, xp.where(tiny, math.exp(-32), 1))


@functools.cache
def _program(function: str, dtype: str) -> Program | None:
    spelled = FLOAT32_FUNCTIONS | {"exp": _exp} if dtype == "float32" else None
    count = 3 if function == "fma" else 1 + (function in _BINARY)
    program = trace(lambda xp, *x: getattr(xp, function)(*x), count, spelled)
    last = program.steps[program.results[0]]
    if last.function == "real":  # a truth value stays one
        program = program._replace(results=last.arguments)
    return program if can_emit(program) else None


def check_map(function: str, operand: DType, result: DType, size: int) -> None:
    if operand.name not in TYPES or result.name not in TYPES:
        raise NotLowered(f"it computes in {result if operand.name in TYPES else operand}")
    if function in ("cast", "where"):
        return
    if operand.kind == "f":
        known = _program(function, operand.name) or (function in _C_NAMES and size <= _MOST_FOR_C)
    else:
        arithmetic = operand.kind != "b" and function in _ON_INTEGERS
        known = arithmetic or function in {*_SIGNS, *_BITWISE, *_EXTREMES}
    if not known:
        raise NotLowered(f"NumPy's `{function}` is faster in {operand}")


def like(value: ir.Value, element: ir.Type) -> ir.Type:
    """`element`, or a vector of it if `value` is one."""
    return ir.VectorType(element, LANES) if isinstance(value.type, ir.VectorType) else element


def filled(kind: ir.Type, number: float) -> ir.Value:
    return kind([number] * LANES if isinstance(kind, ir.VectorType) else number)


def emit_map(
    builder: ir.IRBuilder, function: str, values: Sequence[ir.Value], operand: str, result: str
) -> ir.Value:
    """`operand` and `result` are the dtypes of the last value and of the result."""
    if function == "cast":
        return _cast(builder, values[0], operand, result)
    if function == "where":
        return builder.select(*values)
    if operand.startswith("float"):
        if program := _program(function, operand):
            return emit(builder, program, values)[0]
        return builder.call(_from_c(builder.module, function, operand, values), values)
    compare = builder.icmp_signed if operand.startswith("int") else builder.icmp_unsigned
    if function in _SIGNS:
        return compare(_SIGNS[function], *values)
    if function in _EXTREMES:
        return builder.select(compare(">" if function == "maximum" else "<", *values), *values)
    return (_BITWISE | _ON_INTEGERS)[function](builder, *values)


def _cast(builder: ir.IRBuilder, value: ir.Value, old: str, new: str) -> ir.Value:
    kind, zero, signed = like(value, TYPES[new]), value.type(None), old.startswith("int")
    if old == new:
        return value
    if not old.startswith("float"):
        if new == "bool":
            return builder.icmp_unsigned("!=", value, zero)
        if new.startswith("float"):
            return (builder.sitofp if signed else builder.uitofp)(value, kind)
        if TYPES[new].width < TYPES[old].width:
            return builder.trunc(value, kind)
        return (builder.sext if signed else builder.zext)(value, kind)
    if new == "bool":
        return builder.fcmp_unordered("!=", value, zero)
    if new.startswith("float"):
        return (builder.fpext if new == "float64" else builder.fptrunc)(value, kind)
    # What does not fit would be undefined. It becomes the least integer, as on x86.
    whole = "int64" if new == "int64" else "int32"
    kind, limit = like(value, TYPES[whole]), 2 ** (TYPES[whole].width - 1)
    size = emit_map(builder, "abs", [value], old, old)
    fits = builder.fcmp_ordered("<", size, filled(value.type, float(limit)))
    value = builder.select(fits, builder.fptosi(value, kind), filled(kind, -limit))
    return _cast(builder, value, whole, new)


def _from_c(
    module: ir.Module, function: str, dtype: str, values: Sequence[ir.Value]
) -> ir.Function:
    """The C library's function, or one that calls it for each lane."""
    name, count = _C_NAMES[function] + "f" * (dtype == "float32"), len(values)
    element, kind = TYPES[dtype], values[0].type
    scalar = cgutils.get_or_insert_function(
        module, ir.FunctionType(element, [element] * count), name
    )
    if kind == element:
        return scalar
    signature = ir.FunctionType(kind, [kind] * count)
    each = cgutils.get_or_insert_function(module, signature, f"each.{name}")
    if each.is_declaration:
        each.linkage = "internal"
        builder = ir.IRBuilder(each.append_basic_block())
        result = kind(None)
        for lane in map(ir.IntType(32), range(LANES)):
            entry = builder.call(scalar, [builder.extract_element(x, lane) for x in each.args])
            result = builder.insert_element(result, entry, lane)
        builder.ret(result)
    return each
