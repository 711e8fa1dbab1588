"""The launches of `updates.cu`, into which each optimizer's formula is printed as C."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cuda.launch import ELEMENTS, ceil_div, kernel
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import tuned
from ndgrad.operator.updates.step import Buffers, Numbers

_STATES, _NUMBERS, _LEARNING_RATE = 4, 16, 2


def _printer(template: str) -> Callable[..., _Code]:
    return lambda *operands: _Code(template.format(*(each.text for each in operands)))


class _Code:
    """A C expression. The compiler merges the parts that a formula repeats."""

    def __init__(self, text: str) -> None:
        self.text = text

    __add__, __sub__ = _printer("({} + {})"), _printer("({} - {})")
    __mul__, __truediv__ = _printer("({} * {})"), _printer("({} / {})")
    __neg__ = _printer("(-{})")


_FUNCTIONS = types.SimpleNamespace(
    abs=_printer("fabs({})"),
    maximum=_printer("maximum({}, {})"),
    minimum=_printer("minimum({}, {})"),
    sign=_printer("sign({})"),
    sqrt=_printer("sqrt({})"),
)


@functools.cache
def macros(formula: Kernel, arrays: int, numbers: int) -> dict[str, Any]:
    """What makes `updates.cu` run `formula`."""
    values = [_Code(f"v[{k}]") for k in range(arrays)]
    new = formula(_FUNCTIONS, _Code("g"), *values, *(_Code(f"n[{k}]") for k in range(numbers)))
    computed = [f"const Real new{k} = {each.text};" for k, each in enumerate(new)]
    stored = [f"v[{k}] = new{k};" for k in range(arrays)]
    return {"ARRAYS": arrays, "FORMULA": " ".join(computed + stored)}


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
    grad: Buffer,
    slots: Buffer | None,
    numbers: Numbers,
) -> Any:
    if weight.dtype not in ELEMENTS or len(states) > _STATES or len(numbers) > _NUMBERS:
        return NotImplemented
    if states and states[0].dtype != weight.dtype:
        return NotImplemented
    size, width = (weight.size,) * 2 if slots is None else (grad.size, grad.size // len(slots))
    values, rate = list(numbers), None
    if isinstance(numbers[_LEARNING_RATE], xp.ndarray):  # it was computed on the card
        values[_LEARNING_RATE], rate = 0.0, numbers[_LEARNING_RATE]
    padded = np.array(values + [0.0] * (_NUMBERS - len(values)), np.float64)
    arrays = weight, *states, *[None] * (_STATES - len(states))
    defined = macros(formula, 1 + len(states), len(numbers))
    run = kernel(xp, "updates.cu", "update", weight.dtype, **defined)
    run(ceil_div(weight.itemsize * size, 16), *arrays, grad, size, slots, width, padded, rate)
    return None
