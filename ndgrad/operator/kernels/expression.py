"""Entrywise formulas as data.

A formula is a Python function `formula(xp, *operands)` without branches on values. Run on `Term`s
in place of arrays, it leaves a `Program`, which the CPU and CUDA tiers print as kernels.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ndgrad.core.dtypes import FLOAT32
from ndgrad.operator.routes import Kernel

COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
LOGIC = frozenset({"and", "or", "xor", "not"})


class Step(NamedTuple):
    """A NumPy function, or one of `LOGIC`, of earlier steps.

    "input" has an operand's position, "constant" a number in hex, and "real" makes 0 or 1 of a
    truth value.
    """

    function: str
    arguments: tuple[Any, ...]


class Program(NamedTuple):
    steps: tuple[Step, ...]
    results: tuple[int, ...]


def _binary(function: str) -> tuple[Kernel, Kernel]:
    return lambda a, b: a.xp.apply(function, a, b), lambda b, a: b.xp.apply(function, a, b)


class Term:
    """One entry of an array, or a number, inside a formula."""

    __array_ufunc__ = None
    dtype = FLOAT32  # formulas ask only in order to make numbers of truth values

    def __init__(self, xp: Symbolic, index: int, is_truth: bool) -> None:
        self.xp, self.index, self.is_truth = xp, index, is_truth

    def astype(self, dtype: object, copy: bool = True) -> Term:
        return self.xp.real(self)

    def __neg__(self) -> Term:
        return self.xp.apply("negative", self)

    def __abs__(self) -> Term:
        return self.xp.apply("abs", self)

    def __invert__(self) -> Term:
        return self.xp.apply("not", self)

    def __bool__(self) -> bool:
        raise TypeError("an entrywise formula cannot branch on a value; use xp.where")

    (__add__, __radd__), (__sub__, __rsub__) = _binary("add"), _binary("subtract")
    (__mul__, __rmul__), (__truediv__, __rtruediv__) = _binary("multiply"), _binary("divide")
    (__pow__, __rpow__), (__and__, __rand__) = _binary("power"), _binary("and")
    (__or__, __ror__), (__xor__, __rxor__) = _binary("or"), _binary("xor")
    (__lt__, __gt__), (__le__, __ge__) = _binary("less"), _binary("less_equal")
    __eq__, __ne__ = _binary("equal")[0], _binary("not_equal")[0]


# Functions that are spelled in others, so that no printer needs them.
_SPELLED: dict[str, Kernel] = {
    "asarray": lambda xp, x: x,
    "square": lambda xp, x: x * x,
    "isnan": lambda xp, x: x != x,
    "isinf": lambda xp, x: abs(x) == float("inf"),
    "isfinite": lambda xp, x: abs(x) < float("inf"),
    "maximum": lambda xp, a, b: xp.where((a > b) | (a != a), a, b),
    "minimum": lambda xp, a, b: xp.where((a < b) | (a != a), a, b),
    "clip": lambda xp, x, low, high: xp.minimum(xp.maximum(x, low), high),
    "sign": lambda xp, x: xp.where(x > 0, 1, xp.where(x < 0, -1, abs(x))),
}


class Symbolic:
    """The `xp` of a formula that is being traced. It is its own back end, SciPy and `special`."""

    tier = "symbolic"

    def __init__(self, spelled: Mapping[str, Kernel]) -> None:
        self.steps: dict[Step, int] = {}  # a step that is repeated is taken once
        self._spelled = {**_SPELLED, **spelled}
        self.ndgrad_backend = self.scipy = self.special = self

    def __getattr__(self, function: str) -> Callable[..., Term]:
        return functools.partial(self.apply, function)

    def term(self, function: str, *arguments: object) -> Term:
        index = self.steps.setdefault(Step(function, arguments), len(self.steps))
        return Term(self, index, function in COMPARISONS or function in LOGIC)

    def real(self, value: Term | float) -> Term:
        if not isinstance(value, Term):
            return self.term("constant", float(value).hex())
        return self.term("real", value.index) if value.is_truth else value

    def apply(self, function: str, *operands: Any) -> Term:
        if function in self._spelled:
            terms = (x if isinstance(x, Term) else self.real(x) for x in operands)
            return self._spelled[function](self, *terms)  # type: ignore[no-any-return]
        truths = len(operands) if function in LOGIC else function == "where"
        given = [x if x.is_truth else x != 0 for x in operands[:truths]]
        return self.term(function, *(x.index for x in (*given, *map(self.real, operands[truths:]))))


def trace(formula: Kernel, count: int, spelled: Mapping[str, Kernel] | None = None) -> Program:
    """The program of a formula of `count` operands. `spelled` has formulas for some functions."""
    xp = Symbolic(spelled or {})
    found = formula(xp, *(xp.term("input", position) for position in range(count)))
    results = tuple(xp.real(x).index for x in (found if isinstance(found, tuple) else (found,)))
    return Program(tuple(xp.steps), results)
