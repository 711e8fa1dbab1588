"""Entrywise operators, printed from the formulas that every tier of kernel shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.context import CPU
from ndgrad.core.dtypes import FLOAT64
from ndgrad.core.spec import Spec, spec_of
from ndgrad.graph.abstract import placeholder
from ndgrad.graph.functions import FunctionOp
from ndgrad.graph.nodes import Node
from ndgrad.graph.onnx.builder import Value
from ndgrad.numpy import ndarray
from ndgrad.numpy.ufuncs import Predicate
from ndgrad.operator.arguments import as_list
from ndgrad.operator.dispatch import ForwardCall
from ndgrad.operator.elementwise.families import Entrywise
from ndgrad.operator.hooks import Call, hooked
from ndgrad.operator.kernels.expression import trace
from ndgrad.operator.routes import Kernel

# Those that serve integers as they are.
_EXACT = {
    "abs": "Abs", "add": "Add", "and": "And", "equal": "Equal", "less": "Less",
    "less_equal": "LessOrEqual", "max": "Max", "min": "Min", "multiply": "Mul", "negative": "Neg",
    "not": "Not", "or": "Or", "subtract": "Sub", "where": "Where", "xor": "Xor",
}  # fmt: skip
_FUNCTIONS = _EXACT | {
    **{name: name.title() for name in ("ceil", "cos", "cosh", "erf", "exp", "floor", "log")},
    **{name: name.title() for name in ("sin", "sinh", "sqrt", "tan", "tanh")},
    **{f"arc{name}": f"A{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")},
    "divide": "Div",
    "expit": "Sigmoid",
    "fmod": "Mod",
    "power": "Pow",
    "rint": "Round",
}
_SPELLED: dict[str, Kernel] = {
    "maximum": lambda xp, a, b: xp.max(a, b),
    "minimum": lambda xp, a, b: xp.min(a, b),
    "not_equal": lambda xp, a, b: ~(a == b),
    "trunc": lambda xp, x: xp.where(x < 0, xp.ceil(x), xp.floor(x)),
    "copysign": lambda xp, a, b: xp.where(b < 0, -abs(a), abs(a)),
    "cbrt": lambda xp, x: xp.copysign(abs(x) ** (1 / 3), x),
    "hypot": lambda xp, a, b: xp.sqrt(a * a + b * b),
    "log2": lambda xp, x: xp.log(x) / math.log(2),
    "log10": lambda xp, x: xp.log(x) / math.log(10),
    # These two stay accurate near zero.
    "expm1": lambda xp, x: xp.tanh(x / 2) * (xp.exp(x) + 1),
    "log1p": lambda xp, x: xp.where(abs(x) < 0.5, 2 * xp.arctanh(x / (2 + x)), xp.log(1 + x)),
}
# The tests of `mx.np` that formulas spell with operators.
_PREDICATES: dict[str, Kernel] = {
    "greater": lambda xp, a, b: a > b,
    "greater_equal": lambda xp, a, b: a >= b,
    "logical_and": lambda xp, a, b: a & b,
    "logical_not": lambda xp, x: ~x,
    "logical_or": lambda xp, a, b: a | b,
    "logical_xor": lambda xp, a, b: a ^ b,
}


def printed(formula: Kernel, *operands: Value | float) -> Value:
    """`formula(xp, *operands)`. Integers go through float64 unless it is exact for them."""
    try:
        program = trace(formula, len(operands), _SPELLED)
    except TypeError:  # it is for integers only, and has no form on symbols
        raise NotImplementedError from None
    first = next(x for x in operands if isinstance(x, Value))
    builder = first.builder
    dtype = np.result_type(*(x.dtype for x in operands if isinstance(x, Value)))
    numbers = [x for x in operands if not isinstance(x, Value)]
    numbers += [float.fromhex(step[1][0]) for step in program.steps if step[0] == "constant"]
    functions = {step.function for step in program.steps} - {"input", "constant", "real"}
    if missing := functions - _FUNCTIONS.keys():
        raise NotImplementedError(f"ONNX has no {min(missing)}")
    exact = functions <= _EXACT.keys() and all(float(x).is_integer() for x in numbers)
    dtype = dtype if dtype.kind == "f" or (exact and dtype.kind == "i") else FLOAT64
    values: list[Value] = []
    for function, arguments in program.steps:
        if function == "input":
            value = builder.value(operands[arguments[0]], dtype).cast(dtype)
        elif function == "constant":
            value = builder.value(float.fromhex(arguments[0]), dtype)
        elif function == "real":
            value = values[arguments[0]].cast(dtype)
        else:
            options = {"fmod": 1} if function == "fmod" else {}
            value = builder.op(_FUNCTIONS[function], *(values[i] for i in arguments), **options)
        values.append(value)
    return values[program.results[0]]


def _result(call: ForwardCall, operands: Sequence[Value | None]) -> Value:
    operator, numbers = call.operator, call.planned[1]
    present = list(filter(None, operands))
    if isinstance(operator, Entrywise):
        return printed(operator.formula.function, *present, *numbers)
    if isinstance(operator, Predicate):
        test = _PREDICATES.get(operator.name) or (lambda xp, *xs: getattr(xp, operator.name)(*xs))
        return printed(test, *present, *(x for x in numbers if x is not None))
    if operator.name == "cast":
        return present[0]
    raise NotImplementedError


def convert(node: Node, inputs: Sequence[Value]) -> list[Value]:
    """The results of a node whose function calls only entrywise operators."""
    if not isinstance(node.op, FunctionOp):
        raise NotImplementedError
    values: dict[int, tuple[Array, Value]] = {}  # holding an array keeps its id from being reused

    def array_for(value: Value, spec: Spec) -> Array:
        array: Array = placeholder(spec, ndarray if node.op_name.startswith("_np") else None)
        values[id(array)] = array, value.cast(spec.dtype)
        return array

    def print_call(call: Call, proceed: Callable[[], object]) -> Array:
        if not isinstance(call, ForwardCall) or call.out is not None:
            raise NotImplementedError
        value = _result(call, [None if x is None else values[id(x)][1] for x in call.inputs])
        return array_for(value, (call.plan.results or [])[0])

    arrays = [array_for(x, spec_of(x.example, x.dtype, "default", CPU)) for x in inputs]
    try:
        with CPU, hooked(print_call):
            return [values[id(x)][1] for x in as_list(node.op.bind(node)(*arrays))]
    except (AttributeError, KeyError):  # the function reads values, or makes arrays of its own
        raise NotImplementedError from None
