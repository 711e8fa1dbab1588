"""An entrywise formula in one pass over memory. NumPy serves the formulas that it cannot print."""

from __future__ import annotations

import functools

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, DType
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, named_after, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.cpu.vector.emitting import can_emit, looped, places
from ndgrad.operator.cpu.vector.functions import FLOAT32_FUNCTIONS
from ndgrad.operator.kernels.expression import trace
from ndgrad.operator.kernels.formula import Formula, Operands, arrays_first
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_RUN = 1 << 10  # entries in an item of work


@functools.cache
def _kernel(formula: Formula, kinds: tuple[bool, ...], dtype: DType) -> Kernel | None:
    functions = FLOAT32_FUNCTIONS if dtype == FLOAT32 else None
    program = trace(arrays_first(formula, kinds), len(kinds), functions)
    if not can_emit(program):
        return None
    loop = looped(program)

    @row_kernel
    @named_after(program)
    def entrywise(
        start: int, stop: int, arrays: tuple[Buffer, ...], numbers: tuple[float, ...], out: Buffer
    ) -> None:
        first = start * _RUN
        loop(min(stop * _RUN, len(out)) - first, places(arrays, first), numbers, places(out, first))

    return entrywise


@tuned
def evaluate(xp: Xp, formula: Formula, operands: Operands) -> Buffer | Declined:
    _, shape, dtype, size, out = operands
    split = dtype in COMPILED_DTYPES and operands.split(np)
    if not split or not (kernel := _kernel(formula, split[0], dtype)):
        return DECLINED
    out = allocator.empty(shape, dtype) if out is None else out
    arrays: tuple[Buffer, ...] = ()
    for x in split[1]:
        arrays += ((x if x.flags.writeable else allocator.writable_alias(x)).ravel(),)
    parallel_for(
        kernel, -(-size // _RUN), size * (len(arrays) + 1), arrays, tuple(split[2]), out.ravel()
    )
    return out
