"""Comparisons and logic. The result is 0 or 1 in the operands' dtype."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT64
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import Scalar, as_scalar
from ndgrad.operator.elementwise.binary import SPARSE_PAIRS, Binary, Meaning
from ndgrad.operator.elementwise.families import unary
from ndgrad.operator.elementwise.signatures import BinaryFunction, MixedFunction
from ndgrad.operator.kernels.formula import Formula

__all__ = [
    "broadcast_equal", "broadcast_greater", "broadcast_greater_equal", "broadcast_lesser",
    "broadcast_lesser_equal", "broadcast_logical_and", "broadcast_logical_or",
    "broadcast_logical_xor", "broadcast_not_equal", "equal", "greater", "greater_equal", "lesser",
    "lesser_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "not_equal",
]  # fmt: skip


def _as_written(x: Shaped, scalar: Scalar) -> tuple[float]:
    """An integer array is compared with the number itself, so that 2 < 2.5 holds."""
    if x.dtype.kind in "iu" and isinstance(scalar, numbers.Integral):
        limits = np.iinfo(x.dtype)
        if limits.min <= int(scalar) <= limits.max:
            return (int(scalar),)
    return (as_scalar(scalar, FLOAT64),)


def _test(
    name: str, condition: str, holds: Callable[[Any, Any], Any], mirror: str | None = None
) -> tuple[Binary, BinaryFunction, MixedFunction]:
    def truth(xp: Xp, a: Any, b: Any) -> Buffer:
        return holds(a, b).astype((a if hasattr(a, "dtype") else b).dtype, copy=False)  # type: ignore[no-any-return]

    formula = Formula(truth, truth, widens=False)
    keeps_zero = not holds(0, 0)
    family = Binary(
        name, formula, mirror=mirror or name, keeps_zero=keeps_zero, as_number=_as_written
    )
    example = ", ".join("1." if holds(x, 2) else "0." for x in (1, 2, 3))
    meaning = Meaning(
        f"1 where {condition} and 0 elsewhere",
        f"[{example}]",
        "The gradient is zero.",
        SPARSE_PAIRS if keeps_zero else "",
    )
    return (
        family,
        family.broadcasting(meaning, f"_{name}", f"_{name.title()}"),
        family.mixed(name, meaning, lambda a, b: int(holds(a, b))),
    )


EQUAL, broadcast_equal, equal = _test("equal", "`lhs == rhs`", lambda a, b: a == b)
NOT_EQUAL, broadcast_not_equal, not_equal = _test("not_equal", "`lhs != rhs`", lambda a, b: a != b)
GREATER, broadcast_greater, greater = _test("greater", "`lhs > rhs`", lambda a, b: a > b, "lesser")
GREATER_EQUAL, broadcast_greater_equal, greater_equal = _test(
    "greater_equal", "`lhs >= rhs`", lambda a, b: a >= b, "lesser_equal"
)
LESSER, broadcast_lesser, lesser = _test("lesser", "`lhs < rhs`", lambda a, b: a < b, "greater")
LESSER_EQUAL, broadcast_lesser_equal, lesser_equal = _test(
    "lesser_equal", "`lhs <= rhs`", lambda a, b: a <= b, "greater_equal"
)
_, broadcast_logical_and, logical_and = _test(
    "logical_and", "both operands are nonzero", lambda a, b: (a != 0) & (b != 0)
)
_, broadcast_logical_or, logical_or = _test(
    "logical_or", "at least one operand is nonzero", lambda a, b: (a != 0) | (b != 0)
)
_, broadcast_logical_xor, logical_xor = _test(
    "logical_xor", "exactly one operand is nonzero", lambda a, b: (a != 0) ^ (b != 0)
)

# fmt: off
logical_not = unary("logical_not", "1 where an entry is 0, and 0 elsewhere.",
                    lambda xp, x: (x == 0).astype(x.dtype), None, exact=True)
isnan = unary("isnan", "1 where an entry is NaN, and 0 elsewhere.",
              lambda xp, x: xp.isnan(x).astype(x.dtype), None, keeps_zero=True, exact=True)
isinf = unary("isinf", "1 where an entry is infinite, and 0 elsewhere.",
              lambda xp, x: xp.isinf(x).astype(x.dtype), None, keeps_zero=True, exact=True)
isfinite = unary("isfinite", "1 where an entry is neither infinite nor NaN, and 0 elsewhere.",
                 lambda xp, x: xp.isfinite(x).astype(x.dtype), None, exact=True)
# fmt: on
