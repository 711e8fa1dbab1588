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


_DOCSTRING = """{summary}, entry by entry.

The result is a symbol, or a number if both arguments are numbers.

Args:
    left: A symbol or a number.
    right: A symbol or a number. The shapes of two symbols are broadcast against each other.
"""


def _mixed(
    name: str, summary: str, stem: str, on_numbers: Mixed, of_symbols: str | None = None
) -> Mixed:
    def function(left: Symbol | float, right: Symbol | float) -> Any:
        if isinstance(left, Symbol) or isinstance(right, Symbol):
            return binary(stem, left, right, of_symbols)
        return on_numbers(left, right)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = _DOCSTRING.format(summary=summary)
    return function


def _truth(name: str, condition: str, test: Mixed) -> Mixed:
    summary = f"1 where {condition}, and 0 elsewhere"
    return _mixed(name, summary, name, lambda a, b: int(test(a, b)), f"broadcast_{name}")


maximum = _mixed("maximum", "The larger of two values", "maximum", max)
minimum = _mixed("minimum", "The smaller of two values", "minimum", min)
hypot = _mixed("hypot", "`sqrt(left**2 + right**2)`", "hypot", math.hypot)  # type: ignore[arg-type]


def power(base: Symbol | float, exp: Symbol | float) -> Any:
    """`base ** exp`, entry by entry. Two numbers give a number.

    Args:
        base: A symbol or a number.
        exp: A symbol or a number. The shapes of two symbols are broadcast against each other.
    """
    return base**exp


pow = power


# MXNet has these in `nd` alone. They are here so that a block that uses them can be exported.
add = _mixed("add", "`left + right`", "plus", operator.add, "broadcast_add")
subtract = _mixed("subtract", "`left - right`", "minus", operator.sub, "broadcast_sub")
multiply = _mixed("multiply", "`left * right`", "mul", operator.mul, "broadcast_mul")
divide = true_divide = _mixed("divide", "`left / right`", "div", operator.truediv, "broadcast_div")
modulo = _mixed("modulo", "`left % right`", "mod", operator.mod, "broadcast_mod")
equal = _truth("equal", "`left == right`", operator.eq)
not_equal = _truth("not_equal", "`left != right`", operator.ne)
greater = _truth("greater", "`left > right`", operator.gt)
greater_equal = _truth("greater_equal", "`left >= right`", operator.ge)
lesser = _truth("lesser", "`left < right`", operator.lt)
lesser_equal = _truth("lesser_equal", "`left <= right`", operator.le)
logical_and = _truth("logical_and", "both values are nonzero", lambda a, b: bool(a and b))
logical_or = _truth("logical_or", "either value is nonzero", lambda a, b: bool(a or b))
logical_xor = _truth("logical_xor", "just one value is nonzero", lambda a, b: bool(a) != bool(b))
