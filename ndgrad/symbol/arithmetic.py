"""The functions of two symbols, or of a symbol and a number."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from ndgrad.symbol.symbol import Symbol, binary

__all__ = [
    "add", "divide", "equal", "greater", "greater_equal", "hypot", "lesser", "lesser_equal",
    "logical_and", "logical_or", "logical_xor", "maximum", "minimum", "modulo", "multiply",
    "not_equal", "pow", "power", "subtract", "true_divide",
]  # fmt: skip

Mixed = Callable[[Symbol | float, Symbol | float], Any]


def _mixed(name: str, stem: str, on_numbers: Mixed, of_symbols: str | None = None) -> Mixed:
    def function(left: Symbol | float, right: Symbol | float) -> Any:
        if isinstance(left, Symbol) or isinstance(right, Symbol):
            return binary(stem, left, right, of_symbols)
        return on_numbers(left, right)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}` of two symbols or numbers, entry by entry."
    return function


def _truth(name: str, test: Mixed) -> Mixed:
    return _mixed(name, name, lambda a, b: int(test(a, b)), f"broadcast_{name}")


maximum = _mixed("maximum", "maximum", max)
minimum = _mixed("minimum", "minimum", min)
hypot = _mixed("hypot", "hypot", math.hypot)  # type: ignore[arg-type]


def power(base: Symbol | float, exp: Symbol | float) -> Any:
    """`base ** exp`, for symbols or numbers."""
    return base**exp


pow = power


# MXNet has these in `nd` alone. They are here so that a block that uses them can be exported.
add = _mixed("add", "plus", operator.add, "broadcast_add")
subtract = _mixed("subtract", "minus", operator.sub, "broadcast_sub")
multiply = _mixed("multiply", "mul", operator.mul, "broadcast_mul")
divide = true_divide = _mixed("divide", "div", operator.truediv, "broadcast_div")
modulo = _mixed("modulo", "mod", operator.mod, "broadcast_mod")
equal, not_equal = _truth("equal", operator.eq), _truth("not_equal", operator.ne)
greater, greater_equal = _truth("greater", operator.gt), _truth("greater_equal", operator.ge)
lesser, lesser_equal = _truth("lesser", operator.lt), _truth("lesser_equal", operator.le)
logical_and = _truth("logical_and", lambda a, b: bool(a and b))
logical_or = _truth("logical_or", lambda a, b: bool(a or b))
logical_xor = _truth("logical_xor", lambda a, b: bool(a) != bool(b))
