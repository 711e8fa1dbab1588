"""Printing an entrywise `Program` as C, and the launch of `formula.cu`."""

from __future__ import annotations

import functools
import struct
from collections.abc import Sequence

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16
from ndgrad.operator.cuda.launch import ELEMENTS, ceil_div, kernel
from ndgrad.operator.kernels.expression import Program, trace
from ndgrad.operator.kernels.formula import Formula, Operands, arrays_first
from ndgrad.operator.tiers import DECLINED, Declined, tuned

NUMBERS = 16
_ARRAYS, _ENTRIES_PER_THREAD = 4, 4
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "and": "&&", "or": "||"}
_SIGNS |= {"xor": "!=", "less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}
_SAME_NAMES = (
    "sqrt cbrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh erf floor ceil trunc rint"
)
_TEMPLATES = {
    **{function: f"{{}} {sign} {{}}" for function, sign in _SIGNS.items()},
    **{function: f"{function}({{}})" for function in _SAME_NAMES.split()},
    **{f"arc{f}{h}": f"a{f}{h}({{}})" for f in ("sin", "cos", "tan") for h in ("", "h")},
    **{function: f"{function}({{}}, {{}})" for function in ("copysign", "fmod", "hypot")},
    "negative": "-{}",
    "not": "!{}",
    "real": "Real({})",
    "where": "{} ? {} : {}",
    "abs": "fabs({})",
    "power": "pow({}, {})",
    "ndtr": "Real(0.5) * erfc(Real(-0.7071067811865476) * {})",
}


def printed(program: Program, operands: Sequence[str]) -> str | None:
    """Statements that leave the results in `v`. None if C lacks one of the functions."""
    lines = []
    for index, (function, arguments) in enumerate(program.steps):
        if function == "input":
            value = operands[arguments[0]]
        elif function == "constant":  # by its bits, which also serves inf and NaN
            (bits,) = struct.unpack("q", struct.pack("d", float.fromhex(arguments[0])))
            value = f"Real(__longlong_as_double((Index){bits % 2**64}ULL))"
        elif function in _TEMPLATES:
            value = _TEMPLATES[function].format(*(f"t{i}" for i in arguments))
        else:
            return None
        lines.append(f"[[maybe_unused]] const auto t{index} = {value};")
    return " ".join(lines + [f"v[{k}] = t{i};" for k, i in enumerate(program.results)])


@functools.cache
def macros(formula: Formula, kinds: tuple[bool, ...]) -> dict[str, object] | None:
    """What makes `formula.cu` run `formula`."""
    arrays = sum(kinds)
    operands = [f"v[{k}]" if k < arrays else f"n[{k - arrays}]" for k in range(len(kinds))]
    code = printed(trace(arrays_first(formula, kinds), len(kinds)), operands)
    return {"ARRAYS": arrays, "FORMULA": code} if code and arrays <= _ARRAYS else None


def padded(numbers: Sequence[float]) -> Buffer:
    return np.array([*numbers, *[0.0] * (NUMBERS - len(numbers))], np.float64)


@tuned
def evaluate(xp: Xp, formula: Formula, operands: Operands) -> Buffer | Declined:
    _, shape, dtype, size, out = operands
    one_launch_already = formula.ufunc and dtype != FLOAT16
    split = dtype in ELEMENTS and not one_launch_already and operands.split(xp)
    if not split or not (defined := macros(formula, split[0])):
        return DECLINED
    out, arrays = xp.empty(shape, dtype) if out is None else out, [*split[1], *[None] * _ARRAYS]
    run = kernel(xp, "formula.cu", "entrywise", dtype, **defined)
    run(ceil_div(size, _ENTRIES_PER_THREAD), out, *arrays[:_ARRAYS], size, padded(split[2]))
    return out
