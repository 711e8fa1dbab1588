"""Factories that turn one formula and its derivative into an operator and a public function.

A derivative is `derivative(xp, dy, *saved, *params)`, like a backward kernel. It is linear in `dy`,
so a sparse `dy` gives a sparse gradient.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, Unpack

import numpy as np

from ndgrad.core.backend import HOST, Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Spec
from ndgrad.core.storage import Sparse, Storage, to_dense
from ndgrad.core.tape import Wanted
from ndgrad.operator import fast_paths
from ndgrad.operator.builtin import Builtin, Options
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.elementwise.signatures import UnaryFunction
from ndgrad.operator.kernels.formula import Formula, as_formula, broadcast_shape
from ndgrad.operator.kernels.patterns import values_at
from ndgrad.operator.plan import Fusion
from ndgrad.operator.publishing import DENSE_ONLY, STAYS_SPARSE, docstring, publish
from ndgrad.operator.routes import Kernel, fallback_refusal
from ndgrad.operator.tiers import settings

FormulaLike: TypeAlias = Formula | str | Kernel


def unchanged(xp: Xp, dy: Storage) -> Storage:
    """The derivative that hands `dy` on without a copy."""
    return dy


class Entrywise(Builtin):
    """The operator `formula(xp, *inputs, *params)`, for inputs that broadcast together."""

    def __init__(self, name: str, formula: FormulaLike, **options: Unpack[Options]) -> None:
        self.formula = as_formula(formula)
        options = {"fusion": Fusion.ENTRYWISE, "takes_out": True} | options
        super().__init__(name, self.formula.__call__, _broadcast, **options)


def _broadcast(*args: object) -> Shape:
    return broadcast_shape(*(x for x in args if isinstance(x, Spec)))


def keep_sparse(operator: Operator, *, always: bool = False) -> None:
    """Let an operator on one array work on the stored values, if its result for zero is zero."""

    def the_result_for_zero_is_zero(x: Sparse, *params: float) -> bool:
        try:
            return not HOST.run(operator.kernel, np.zeros(1, x.dtype), *params)[0]
        except ValueError:  # an integer has no result at zero
            return False

    operator.route("sparse", gives="same", when=None if always else the_result_for_zero_is_zero)(
        lambda xp, x, *params: x.with_data(operator.kernel(xp, x.data, *params))
    )


def differentiate(operator: Operator, derivative: FormulaLike, saves: Sequence[int] = (0,)) -> None:
    """Give an operator on one array its backward operator, with sparse routes."""
    if derivative is unchanged:
        backward = operator.backward()(lambda xp, wrt, dy, *params: dy)
        backward.route("sparse", gives="same")(backward.kernel)
        return
    formula = as_formula(derivative)
    on_host = formula.on_host

    @operator.backward(saves=saves)
    def gradient(xp: Xp, wrt: Wanted, dy: Buffer, *values: Buffer | float) -> Buffer:
        if xp is np and wrt[0].spec.is_small and settings.kernels != "tuned":
            return on_host(dy, *values)
        return formula(xp, dy, *values, out=wrt[0].out)

    def on_pattern(xp: Xp, pattern: Sparse, dy: Storage, values: Sequence[object]) -> Sparse:
        return derivative_on(xp, formula, pattern, dy, *values)

    def the_slope_at_zero_is_zero(dy: Buffer, *values: object) -> bool:
        zeros = [np.zeros(1) if isinstance(value, Sparse) else value for value in values]
        return not HOST.run(formula.function, np.ones(1), *zeros)[0]

    gradient.route("sparse", *["any"] * len(saves), gives="same")(
        lambda xp, wrt, dy, *values: on_pattern(xp, dy, dy, values)
    )
    if saves:
        stypes = "default", *["sparse"] * len(saves)
        gradient.route(*stypes, gives="same", when=the_slope_at_zero_is_zero)(
            lambda xp, wrt, dy, *values: on_pattern(xp, values[0], dy, values)
        )
        # Otherwise the gradient is dense by its nature.
        gradient.route(*stypes, gives="default", when=a_dense_gradient_is_within_the_limit)(
            lambda xp, wrt, *values: gradient.kernel(xp, wrt, *(to_dense(xp, x) for x in values))
        )


def a_dense_gradient_is_within_the_limit(dy: Buffer, saved: Sparse, *rest: object) -> bool:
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
    saves: Sequence[int] = (0,),
    keeps_zero: bool = False,
    exact: bool = False,
    example: tuple[str, str] = ("", ""),
) -> UnaryFunction:
    """The operator `formula(xp, x)`, whose `derivative` gets what it `saves`; None means zero.

    If it `keeps_zero`, sparse inputs stay sparse. Integers go through float64 and back unless the
    formula is `exact` for them. The docstring's `example` is a list of inputs and their results.
    """
    general = as_formula(formula)

    def through_floats(xp: Xp, x: Buffer) -> Buffer:
        floats = general(xp, x.astype(np.float64))
        result = floats.astype(x.dtype)
        if not (result == xp.trunc(floats)).all().item():
            raise ValueError(f"a result does not fit in {x.dtype}; convert with astype first")
        return result

    returns = "An array with the shape and dtype of `data`."
    if not exact and general.integers is None:
        returns += " Integer results drop their fraction, and are refused if they do not fit."
        formula = Formula(formula if isinstance(formula, str) else general.function, through_floats)
    operator = Entrywise(name, formula, flat=derivative is None)
    if keeps_zero:
        keep_sparse(operator, always=True)
    if derivative is not None:
        differentiate(operator, derivative, saves)
    else:
        returns += " Its gradient is zero."
    storage = STAYS_SPARSE if keeps_zero else DENSE_ONLY
    call = f"mx.nd.{name}(mx.nd.array({example[0]}))"
    doc = docstring(doc, storage, {"data": "An array of any shape."}, returns, call, example[1])
    return publish(fast_paths.unary(operator, general.ufunc), name, doc, name, *aliases)
