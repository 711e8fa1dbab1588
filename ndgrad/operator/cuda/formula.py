"""Printing an entrywise `Program` as C, and the launch of `formula.cu`."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Sequence

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, DType, Shape
from ndgrad.operator.cuda.launch import ELEMENTS, ceil_div, kernel
from ndgrad.operator.kernels.expression import Program, trace
from ndgrad.operator.kernels.formula import Formula, Operands, arrays_first
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned

NUMBERS = 16
_FILE = "formula.cu"
_ARRAYS = _AXES = _AT_ONCE = 4
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "and": "&&", "or": "||"}
_SIGNS |= {"xor": "!=", "less": "<", "less_equal": "<=", "equal": "==", "not_equal": "!="}
_SAME_NAMES = (
    "sqrt cbrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh erf floor ceil trunc rint"
)
_TEMPLATES = {
    **{function: f"{{}} {sign} {{}}" for function, sign in _SIGNS.items()},
    **{function: f"{function}({{}})" for function in _SAME_NAMES.split()},
    **{f"arc{f}{h}": f"a{f}{h}({{}})" for f in ("sin", "cos", "tan") for h in ("", "h")},
    **{function: f"{function}({{}}, {{}})" for function in ("copysign", "fmax", "fmod", "hypot")},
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


def padded(numbers: Sequence[float], dtype: DType) -> Buffer:
    """The `Numbers` of a kernel for `dtype`."""
    values = np.zeros(NUMBERS, arithmetic_dtype(dtype))
    values[: len(numbers)] = numbers
    return values


@functools.lru_cache(1024)
def _steps(shape: Shape, itemsize: int, *views: tuple[Shape, Shape]) -> Shape | None:
    """The `Steps` of views with these shapes and strides. None if too many axes stay apart."""
    axes: list[list[int]] = []  # each a size, and then the steps
    for axis in range(-1, -len(shape) - 1, -1):
        steps = [
            strides[axis] // itemsize if -axis <= len(own) and own[axis] > 1 else 0
            for own, strides in views
        ]
        if axes and steps == [step * axes[-1][0] for step in axes[-1][1:]]:
            axes[-1][0] *= shape[axis]
        elif shape[axis] > 1:
            axes.append([shape[axis], *steps])
    if len(axes) > _AXES:
        return None
    table = np.zeros((1 + _ARRAYS, _AXES), np.int64)
    table[: 1 + len(views), : len(axes)] = np.transpose(axes)
    return (len(axes), *table.ravel().tolist())


@tuned
def evaluate(xp: Xp, formula: Formula, operands: Operands) -> Buffer | Declined:
    values, shape, dtype, size, out = operands
    if dtype not in ELEMENTS or (formula.ufunc and dtype != FLOAT16):  # that is one launch already
        return DECLINED
    kinds = tuple([isinstance(x, xp.ndarray) for x in values])
    arrays = list(itertools.compress(values, kinds))
    if any(x.dtype != dtype for x in arrays) or not (defined := macros(formula, kinds)):
        return DECLINED
    numbers = padded([x for x, is_array in zip(values, kinds, strict=True) if not is_array], dtype)
    out = xp.empty(shape, dtype) if out is None else out
    args = out, *arrays, *[None] * (_ARRAYS - len(arrays)), size, numbers
    if all(x.shape == shape and x.flags.c_contiguous for x in arrays):
        kernel(xp, _FILE, "entrywise", dtype, **defined)(ceil_div(out.nbytes, 16), *args)
        return out
    steps = _steps(shape, dtype.itemsize, *[(x.shape, x.strides) for x in arrays])
    if steps is None or size >= 1 << 31:
        return DECLINED
    kernel(xp, _FILE, "entrywise_strided", dtype, **defined)(ceil_div(size, _AT_ONCE), *args, steps)
    return out
