"""Factories that turn one formula and its derivative into an operator and a public function.

A derivative is `derivative(xp, dy, ...)`. Its other parameters name the values that it needs, and
only those are saved. It is linear in `dy`, so a sparse `dy` gives a sparse gradient.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ndgrad.core.backend import HOST, Buffer, Xp
from ndgrad.core.storage import Sparse, Storage, to_dense
from ndgrad.core.tape import Wrt
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.dispatch import DTypes, Operator
from ndgrad.operator.elementwise.shortcuts import unary_function
from ndgrad.operator.elementwise.signatures import (
    UnaryFunction,
    publish,
)
from ndgrad.operator.kernels.formula import NATIVE, SMALL, Formula, as_formula
from ndgrad.operator.kernels.patterns import values_at
from ndgrad.operator.registry import register
from ndgrad.operator.routes import Kernel, fallback_refusal

FormulaLike: TypeAlias = Formula | str | Kernel


def unchanged(xp: Xp, dy: Storage) -> Storage:
    """The derivative that hands `dy` on without a copy."""
    return dy


def needs_of(derivative: Formula) -> list[str]:
    """The names of the values that a derivative asks for."""
    assert not isinstance(derivative.floats, str)
    return [use for use in inspect.signature(derivative.floats).parameters if use != "out"][2:]


def entrywise(
    name: str, formula: FormulaLike, *, dtypes: DTypes = "same", flat: bool = False
) -> Operator:
    """The operator `formula(xp, x, *params)`."""
    general = as_formula(formula)
    direct = general.direct

    def kernel(xp: Xp, x: Buffer, *params: Any) -> Buffer:
        if xp is np and x.size < SMALL and x.dtype.char in NATIVE:
            return direct(x, *params)
        return general(xp, x, *params)

    if not general.is_ufunc and not general.fused:
        kernel.__wrapped__ = general.floats  # type: ignore[attr-defined]  # names the parameters
    return register(name, dtypes=dtypes, flat=flat)(kernel)


def keep_sparse(operator: Operator, *, always: bool = False) -> None:
    """Let an operator on one array work on the stored values, if its result for zero is zero."""

    def the_result_for_zero_is_zero(x: Sparse, *params: Any) -> bool:
        try:
            return not HOST.run(operator.kernel, np.zeros(1, x.dtype), *params)[0]
        except ValueError:  # an integer has no result at zero
            return False

    operator.route("sparse", gives="same", when=None if always else the_result_for_zero_is_zero)(
        lambda xp, x, *params: x.with_data(operator.kernel(xp, x.data, *params))
    )


def differentiate(operator: Operator, derivative: FormulaLike, array: str = "x") -> None:
    """Give an operator on one array its backward operator, with sparse routes.

    `derivative` calls the input `array` and the result `y`. Other names are the parameters.
    """
    if derivative is unchanged:
        backward = operator.backward()(lambda xp, wrt, dy, *params: dy)
        backward.route("sparse", gives="same")(backward.kernel)
        return
    general, slots = as_formula(derivative), {array: 0, "y": OUTPUT}
    uses = needs_of(general)
    saved = [use for use in uses if use in slots]
    given = saved + [use for use in uses if use not in slots]
    order, direct = [given.index(use) for use in uses], inspect.unwrap(general.floats)  # type: ignore[arg-type]

    @operator.backward(saves=[slots[use] for use in saved])
    def gradient(xp: Xp, wrt: Wrt, dy: Buffer, *values: Any) -> Buffer:
        if len(values) != 1 or not order:
            values = tuple(map(values.__getitem__, order))
        if xp is np and dy.size < SMALL and dy.dtype.char in NATIVE:
            return direct(xp, dy, *values)
        return general(xp, dy, *values, out=wrt[0].out)

    def on_pattern(xp: Xp, pattern: Sparse, dy: Storage, values: Sequence[Any]) -> Sparse:
        return derivative_on(xp, general, pattern, dy, *map(values.__getitem__, order))

    def the_slope_at_zero_is_zero(dy: Buffer, *values: Any) -> bool:
        zeros = [np.zeros(1) if isinstance(value, Sparse) else value for value in values]
        return not HOST.run(general, np.ones(1), *map(zeros.__getitem__, order))[0]

    gradient.route("sparse", *["any"] * len(saved), gives="same")(
        lambda xp, wrt, dy, *values: on_pattern(xp, dy, dy, values)
    )
    if saved:
        stypes = "default", *["sparse"] * len(saved)
        gradient.route(*stypes, gives="same", when=the_slope_at_zero_is_zero)(
            lambda xp, wrt, dy, *values: on_pattern(xp, values[0], dy, values)
        )
        # Otherwise the gradient is dense by its nature.
        gradient.route(*stypes, gives="default", when=a_dense_gradient_is_within_the_limit)(
            lambda xp, wrt, *values: gradient.kernel(xp, wrt, *(to_dense(xp, x) for x in values))
        )


def a_dense_gradient_is_within_the_limit(dy: Buffer, saved: Sparse, *rest: Any) -> bool:
    return fallback_refusal([saved]) is None


def derivative_on(xp: Xp, derivative: Formula, pattern: Sparse, *operands: Any) -> Sparse:
    """`derivative(xp, *operands)` at the entries that `pattern` stores."""
    values = derivative(xp, *(values_at(xp, operand, pattern) for operand in operands))
    if values.shape != pattern.data.shape:
        values = xp.broadcast_to(values, pattern.data.shape).copy()
    return pattern.with_data(values)


def unary(
    name: str,
    doc: str,
    formula: FormulaLike,
    derivative: FormulaLike | None,
    *aliases: str,
    keeps_zero: bool = False,
    exact: bool = False,
) -> UnaryFunction:
    """The operator `formula(xp, x)`, whose `derivative` may use `x` and `y`; None means zero.

    If it `keeps_zero`, sparse inputs stay sparse. Integers go through float64 and back unless the
    formula is `exact` for them.
    """
    general = as_formula(formula)

    def through_floats(xp: Xp, x: Buffer) -> Buffer:
        floats = general(xp, x.astype(np.float64))
        result = floats.astype(x.dtype)
        if not (result == xp.trunc(floats)).all().item():
            raise ValueError(f"a result does not fit in {x.dtype}; convert with astype first")
        return result

    if not exact and general.integers is None:
        general.integers = through_floats
    operator = entrywise(name, general, flat=derivative is None)
    if keeps_zero:
        keep_sparse(operator, always=True)
    if derivative is not None:
        differentiate(operator, derivative)
    return publish(unary_function(operator, general), name, doc, name, *aliases)
