"""The launches of `updates.cu`, into which each optimizer's formula is printed as C."""

from __future__ import annotations

import functools
from typing import Any

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cuda.formula import NUMBERS, padded, printed
from ndgrad.operator.cuda.launch import ELEMENTS, ceil_div, kernel
from ndgrad.operator.kernels.expression import trace
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import DECLINED, tuned
from ndgrad.operator.updates.step import Buffers, Numbers

_STATES, _LEARNING_RATE = 4, 2


@functools.cache
def macros(formula: Kernel, arrays: int, numbers: int) -> dict[str, object]:
    """What makes `updates.cu` run `formula`."""
    operands = ["g", *(f"v[{k}]" for k in range(arrays)), *(f"n[{k}]" for k in range(numbers))]
    return {"ARRAYS": arrays, "FORMULA": printed(trace(formula, len(operands)), operands)}


@tuned
def update_all(
    xp: Xp, formula: Kernel, weight: Buffer, states: Buffers, grad: Buffer | None, numbers: Numbers
) -> Any:
    return update_rows(xp, formula, weight, states, grad, None, numbers)


@tuned
def update_rows(
    xp: Xp,
    formula: Kernel,
    weight: Buffer,
    states: Buffers,
    grad: Buffer | None,
    slots: Buffer | None,
    numbers: Numbers,
) -> Any:
    if weight.dtype not in ELEMENTS or len(states) > _STATES or len(numbers) > NUMBERS:
        return DECLINED
    if states and states[0].dtype != weight.dtype:
        return DECLINED
    size, width = (weight.size,) * 2 if slots is None else (grad.size, grad.size // len(slots))  # type: ignore[union-attr]
    values, rate = list(numbers), None
    if isinstance(numbers[_LEARNING_RATE], xp.ndarray):  # it was computed on the card
        values[_LEARNING_RATE], rate = 0.0, numbers[_LEARNING_RATE]
    arrays = weight, *states, *[None] * (_STATES - len(states))
    defined = macros(formula, 1 + len(states), len(numbers))
    run = kernel(xp, "updates.cu", "update", weight.dtype, **defined)
    run(
        ceil_div(weight.itemsize * size, 16),
        *arrays,
        grad,
        size,
        slots,
        width,
        padded(values, weight.dtype),
        rate,
    )
    return None
