"""Factories that turn one formula and its derivative into operators and public functions.

A derivative is `derivative(xp, dy, ...)`. Its other parameters name the values that it needs, and
only those are saved. It is linear in `dy`, so a sparse `dy` gives a sparse gradient.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ndgrad.core.array import Array, is_recorded
from ndgrad.core.backend import HOST, Buffer, Xp
from ndgrad.core.errors import InvalidTypeError, naming
from ndgrad.core.storage import Sparse, Storage, to_dense
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import SCALAR_TYPES, Scalar, as_scalar
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.elementwise.formula import NATIVE, SMALL, Formula, as_formula, broadcast_shape
from ndgrad.operator.elementwise.patterns import union, values_at
from ndgrad.operator.elementwise.signatures import (
    BinaryFunction,
    MixedFunction,
    UnaryFunction,
    publish,
)
from ndgrad.operator.reduction.totals import sum_to_shape
from ndgrad.operator.registry import register
from ndgrad.operator.routes import Kernel

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

FormulaLike: TypeAlias = Formula | str | Kernel


def unchanged(xp: Xp, dy: Storage) -> Storage:
    """The derivative that hands `dy` on without a copy."""
    return dy


def _uses(derivative: Formula) -> list[str]:
    assert not isinstance(derivative.floats, str)
    return [use for use in inspect.signature(derivative.floats).parameters if use != "out"][2:]


def entrywise(name: str, formula: FormulaLike, *, flat: bool = False) -> Operator:
    """The operator `formula(xp, x, *params)`."""
    general = as_formula(formula)
    direct = general.direct

    def kernel(xp: Xp, x: Buffer, *params: Any) -> Buffer:
        if xp is np and x.size < SMALL and x.dtype.char in NATIVE:
            return direct(x, *params)
        return general(xp, x, *params)

    return register(name, flat=flat)(kernel)


def keep_sparse(operator: Operator, *, always: bool = False) -> None:
    """Let an `entrywise` operator work on the stored values, if its result for zero is zero."""

    def the_result_for_zero_is_zero(x: Sparse, *params: Any) -> bool:
        try:
            return not HOST.run(operator.kernel, np.zeros(1, x.dtype), *params)[0]
        except ValueError:  # an integer has no result at zero
            return False

    operator.route("sparse", gives="same", when=None if always else the_result_for_zero_is_zero)(
        lambda xp, x, *params: x.with_data(operator.kernel(xp, x.data, *params))
    )


def differentiate(operator: Operator, derivative: FormulaLike, array: str = "x") -> None:
    """Give an `entrywise` operator its backward operator, with sparse routes.

    `derivative` calls the input `array` and the result `y`. Other names are the parameters.
    """
    if derivative is unchanged:
        backward = operator.backward()(lambda xp, wrt, dy, *params: dy)
        backward.route("sparse", gives="same")(backward.kernel)
        return
    general, slots = as_formula(derivative), {array: 0, "y": OUTPUT}
    uses = _uses(general)
    saved = [use for use in uses if use in slots]
    given = saved + [use for use in uses if use not in slots]
    order, direct = [given.index(use) for use in uses], general.direct

    @operator.backward(saves=[slots[use] for use in saved])
    def gradient(xp: Xp, wrt: Wrt, dy: Buffer, *values: Any) -> Buffer:
        if len(values) != 1 or not order:
            values = tuple(map(values.__getitem__, order))
        if xp is np and dy.size < SMALL and dy.dtype.char in NATIVE:
            return direct(dy, *values)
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
        gradient.route(*stypes, gives="default")(  # the gradient is dense by its nature
            lambda xp, wrt, *values: gradient.kernel(xp, wrt, *(to_dense(xp, x) for x in values))
        )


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
    call = operator.__call__

    def function(data: NDArray, out: NDArray | None = None, name: str | None = None) -> NDArray:
        return call(data, out=out)

    return publish(function, name, doc, name, *aliases)


def same_shapes(a: Storage, b: Storage) -> bool:
    return bool(a.shape == b.shape)


def _as_number(x: Storage, scalar: Scalar) -> tuple[Any]:
    """The check of an operator with a number, which takes the array's dtype."""
    kind = x.dtype.kind
    if kind == "f" and (type(scalar) is float or type(scalar) is int):
        return (float(scalar),)
    number = as_scalar(scalar, x.dtype)
    if kind == "b" and number != scalar:
        raise ValueError(f"a bool array cannot be combined with {scalar}; convert it with astype")
    if kind in "iu" and not np.iinfo(x.dtype).min <= number <= np.iinfo(x.dtype).max:
        raise ValueError(f"{scalar} does not fit in {x.dtype}; convert the array with astype")
    return (number,)


class Binary:
    """The operators for `formula(xp, a, b)`: on two arrays, and with a number on either side.

    `left` and `right` are the derivatives for `a` and `b`; they may use `a`, `b` and `y`. Without
    them the gradient is zero. `stem` is the name in MXNet's internal names, if it is another.
    With `keeps_zero`, two sparse arrays give a sparse result.
    """

    def __init__(
        self,
        name: str,
        formula: FormulaLike,
        left: Kernel | None = None,
        right: Kernel | None = None,
        *,
        stem: str | None = None,
        commutes: bool = False,
        keeps_zero: bool = False,
        as_number: Callable[[Storage, Scalar], tuple[Any]] = _as_number,
    ) -> None:
        self.name, self.stem, self._as_number = name, stem or name, as_number
        self.formula = general = as_formula(formula)
        direct = general.direct

        def kernel(xp: Xp, a: Buffer, b: Buffer) -> Buffer:
            if xp is np and a.size < SMALL and b.size < SMALL and a.dtype.char in NATIVE:
                return direct(a, b)
            return general(xp, a, b)

        self.arrays = register(f"broadcast_{name}", flat=left is None)(kernel)
        if keeps_zero:
            self.route_sparse_pairs(union)
        if left is not None and right is not None:
            _differentiate_both(self.arrays, Formula(left), Formula(right))
        self.scalar = self.reflected = self._with_number(self.stem, general, left, "a")
        if not commutes:
            swapped = Formula(lambda xp, x, scalar: general(xp, scalar, x), widens=False)
            self.reflected = self._with_number(f"r{self.stem}", swapped, right, "b")
        self.update: Operator | None = None
        self.update_scalar: Operator | None = None

    def _with_number(
        self, stem: str, formula: Formula, derivative: Kernel | None, array: str
    ) -> Operator:
        operator = entrywise(f"_{stem}_scalar", formula, flat=derivative is None)
        operator.check(self._as_number)
        keep_sparse(operator)
        if derivative is not None:
            differentiate(operator, derivative, array)

        def function(
            data: NDArray,
            scalar: Scalar = 1.0,
            is_int: bool = True,
            out: NDArray | None = None,
            name: str | None = None,
        ) -> NDArray:
            return operator(data, params=(scalar,), out=out)

        doc = f"`{self.arrays.name}` with a number, in the array's dtype whatever `is_int` says."
        old_name = f"_{'R' * (array == 'b')}{self.stem.title().replace('_', '')}Scalar"
        publish(function, operator.name, doc, operator.name, old_name)
        return operator

    def route_sparse_pairs(self, line_up: Callable[..., tuple[Sparse, Buffer]]) -> None:
        """Compute on the entries of two sparse arrays that `line_up` chooses."""

        def kernel(xp: Xp, a: Sparse, b: Sparse) -> Sparse:
            left, right = line_up(xp, a, b)
            return left.with_data(self.arrays.kernel(xp, left.data, right))

        self.arrays.route("row_sparse", "row_sparse", gives="same", when=same_shapes)(kernel)
        self.arrays.route("sparse", "sparse", gives="csr", when=same_shapes)(kernel)

    def allow_updates(self) -> Operator:
        """Register the operators that write into their first operand without a temporary."""

        def kernel(xp: Xp, a: Buffer, b: Any) -> None:
            if isinstance(b, xp.ndarray) and b is not a and xp.may_share_memory(a, b):
                b = b.copy()
            result = self.formula(xp, a, b, out=a)
            if result is not a:
                a[...] = result

        def check(a: Storage, b: Storage) -> tuple[()]:
            if a.shape != b.shape and a.shape != broadcast_shape(a, b):
                raise ValueError("the result would not have the shape of the array being updated")
            return ()

        self.update_scalar = register(f"_i{self.name}_scalar", mutates=(0,))(kernel)
        self.update_scalar.check(self._as_number)
        self.update = register(f"_i{self.name}", mutates=(0,))(kernel)
        self.update.check(check)
        return self.update

    def apply(self, lhs: Any, rhs: Any, out: NDArray | None = None) -> NDArray:
        """The result for arrays or numbers, at least one of them an array."""
        if isinstance(rhs, Array):
            if isinstance(lhs, Array):
                return self.arrays(lhs, rhs, out=out)
            return self.reflected(rhs, params=(lhs,), out=out)
        return self.scalar(lhs, params=(rhs,), out=out)

    def apply_in_place(self, target: NDArray, other: Any) -> NDArray:
        """Write the result for `target` and `other` into `target`, which keeps its storage type."""
        if self.update and self.update_scalar and target.stype == "default":
            if not isinstance(other, Array):
                return self.update_scalar(target, params=(other,))
            routed = other.stype == "default" or (
                self.update.routes and other._data.shape == target._data.shape
            )
            if routed and not is_recorded(other):  # `out=` knows when to refuse a recorded one
                return self.update(target, other)
        return self.apply(target, other, target)

    def broadcasting(self, doc: str, *aliases: str) -> BinaryFunction:
        """The public function `broadcast_<name>`."""
        return _of_two_arrays(self.arrays, doc, aliases)

    def same_shape(self, doc: str, *aliases: str) -> BinaryFunction:
        """The public function `elemwise_<name>`, which refuses to broadcast."""
        operator = register(f"elemwise_{self.name}")(self.arrays.kernel)
        operator.routes, operator.gradient = self.arrays.routes, self.arrays.gradient
        operator.differentiable = True

        @operator.check
        def check(a: Storage, b: Storage) -> tuple[()]:
            if a.shape != b.shape:
                raise ValueError(f"the shapes differ; {self.arrays.name} broadcasts")
            return ()

        return _of_two_arrays(operator, doc, aliases)

    def mixed(self, name: str, doc: str, on_numbers: Kernel, *aliases: str) -> MixedFunction:
        """A public function that takes arrays or numbers. Two numbers go to `on_numbers`."""

        def function(lhs: Any, rhs: Any, out: NDArray | None = None) -> Any:
            if not (isinstance(lhs, SCALAR_TYPES) and isinstance(rhs, SCALAR_TYPES)):
                return self.apply(lhs, rhs, out)
            if out is not None:
                raise InvalidTypeError(f"{name}: out needs an NDArray among the operands")
            with naming(name):
                return on_numbers(lhs, rhs)

        return publish(function, name, doc, self.arrays.name, *aliases)


def _of_two_arrays(operator: Operator, doc: str, aliases: Sequence[str]) -> BinaryFunction:
    def function(
        lhs: NDArray, rhs: NDArray, out: NDArray | None = None, name: str | None = None
    ) -> NDArray:
        return operator(lhs, rhs, out=out)

    return publish(function, operator.name, doc, operator.name, *aliases)


def _differentiate_both(operator: Operator, left: Formula, right: Formula) -> None:
    uses = sorted({*_uses(left), *_uses(right)})
    sides = [(side, [uses.index(use) for use in _uses(side)]) for side in (left, right)]

    @operator.backward(saves=[{"a": 0, "b": 1, "y": OUTPUT}[use] for use in uses])
    def gradients(xp: Xp, wrt: Wrt, dy: Buffer, *saved: Any) -> list[Buffer]:
        small = xp is np and dy.size < SMALL and dy.dtype.char in NATIVE
        terms = []
        for source, (side, order) in zip(wrt, sides, strict=True):
            if source is None or side.floats is unchanged:
                terms.append(dy)
            elif small:
                terms.append(side.direct(dy, *map(saved.__getitem__, order)))
            else:
                terms.append(side(xp, dy, *map(saved.__getitem__, order), out=source.out))
        return terms

    @gradients.route("sparse", *["any"] * len(uses), gives="same")
    def sparse_gradients(xp: Xp, wrt: Wrt, dy: Sparse, *saved: Any) -> list[Storage]:
        return [
            source
            and sum_to_shape(
                xp, derivative_on(xp, side, dy, dy, *map(saved.__getitem__, order)), source.shape
            )
            for source, (side, order) in zip(wrt, sides, strict=True)
        ]
