"""The factory for operators with two operands. See `families` for how derivatives are written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import Array, is_recorded
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.errors import naming
from ndgrad.core.storage import Sparse, Storage
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.arguments import SCALAR_TYPES, Scalar, as_scalar, warn_if_cut
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.elementwise.families import (
    FormulaLike,
    derivative_on,
    differentiate,
    keep_sparse,
    needs_of,
    unchanged,
)
from ndgrad.operator.elementwise.signatures import (
    BinaryFunction,
    MixedFunction,
    publish,
)
from ndgrad.operator.kernels.formula import NATIVE, SMALL, Formula, as_formula, broadcast_shape
from ndgrad.operator.kernels.patterns import union
from ndgrad.operator.kernels.totals import sum_to_shape
from ndgrad.operator.registry import register
from ndgrad.operator.routes import Kernel

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray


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
    warn_if_cut(scalar, number, x.dtype)
    return (number,)


class Binary:
    """The operators for `formula(xp, a, b)`: on two arrays, and with a number on either side.

    `left` and `right` are the derivatives for `a` and `b`; they may use `a`, `b` and `y`. Without
    them the gradient is zero. `stem` is the name in MXNet's internal names, if it is another.
    With `keeps_zero`, two sparse arrays give a sparse result. A number on the left has an operator
    of its own if it `reflects`, and otherwise shares that for a number on the right.
    """

    def __init__(
        self,
        name: str,
        formula: FormulaLike,
        left: Kernel | None = None,
        right: Kernel | None = None,
        *,
        stem: str | None = None,
        reflects: bool = True,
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
        self.scalar = self.reflected = self._with_number(left, "a")
        if reflects:
            self.reflected = self._with_number(right, "b")
        self.update: Operator | None = None
        self.update_scalar: Operator | None = None

    def _with_number(self, derivative: Kernel | None, array: str) -> Operator:
        """The operator whose operand `array`, "a" or "b", is an array and the other a number."""
        general, direct, reflected = self.formula, self.formula.direct, array == "b"

        @register(f"_{'r' * reflected}{self.stem}_scalar", flat=derivative is None)
        def operator(xp: Xp, x: Buffer, scalar: float) -> Buffer:
            if xp is np and x.size < SMALL and x.dtype.char in NATIVE:
                return direct(scalar, x) if reflected else direct(x, scalar)
            return general(xp, scalar, x) if reflected else general(xp, x, scalar)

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
        old_name = f"_{'R' * reflected}{self.stem.title().replace('_', '')}Scalar"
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

    def apply_to_any(
        self, name: str, on_numbers: Kernel, lhs: Any, rhs: Any, out: NDArray | None
    ) -> NDArray:
        """`apply`, except that two numbers go to `on_numbers` and give a number."""
        if isinstance(lhs, Array) or isinstance(rhs, Array):
            return self.apply(lhs, rhs, out)
        with naming(name):
            if out is not None or not all(isinstance(x, SCALAR_TYPES) for x in (lhs, rhs)):
                raise TypeError("needs an NDArray among its operands, or two numbers and no out")
            return on_numbers(lhs, rhs)  # type: ignore[no-any-return]

    def apply_in_place(self, target: NDArray, other: Any) -> NDArray:
        """Write the result for `target` and `other` into `target`, which keeps its storage type."""
        if self.update and self.update_scalar and target.stype == "default":
            if not isinstance(other, Array):
                return self.update_scalar(target, params=(other,))
            routed = other.stype == "default" or (
                self.update.routes and other._data.shape == target._data.shape
            )
            if routed and not (mode.recording and is_recorded(other)):  # `out=` refuses that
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
        """A public function that takes arrays or numbers. See `apply_to_any`."""

        def function(lhs: Any, rhs: Any, out: NDArray | None = None) -> NDArray:
            return self.apply_to_any(name, on_numbers, lhs, rhs, out)

        return publish(function, name, doc, self.arrays.name, *aliases)


def _of_two_arrays(operator: Operator, doc: str, aliases: Sequence[str]) -> BinaryFunction:
    def function(
        lhs: NDArray, rhs: NDArray, out: NDArray | None = None, name: str | None = None
    ) -> NDArray:
        return operator(lhs, rhs, out=out)

    return publish(function, operator.name, doc, operator.name, *aliases)


def _differentiate_both(operator: Operator, left: Formula, right: Formula) -> None:
    uses = sorted({*needs_of(left), *needs_of(right)})
    sides = [(side, [uses.index(use) for use in needs_of(side)]) for side in (left, right)]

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

    if left.floats is right.floats is unchanged:
        gradients.kernel = lambda xp, wrt, dy: (dy, dy)

    @gradients.route("sparse", *["any"] * len(uses), gives="same")
    def sparse_gradients(xp: Xp, wrt: Wrt, dy: Sparse, *saved: Any) -> list[Storage]:
        return [
            source
            and sum_to_shape(
                xp, derivative_on(xp, side, dy, dy, *map(saved.__getitem__, order)), source.shape
            )
            for source, (side, order) in zip(wrt, sides, strict=True)
        ]
