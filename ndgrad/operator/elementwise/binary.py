"""The factory for operators with two operands. See `families` for how derivatives are written."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ndgrad.core.allocator import LARGE
from ndgrad.core.array import A, Array, is_recorded
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Sparse, Storage
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.arguments import SCALAR_TYPES, Scalar, as_scalar, warn_if_cut
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.builtin import Builtin, like_input
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.elementwise.families import (
    Entrywise,
    FormulaLike,
    derivative_on,
    differentiate,
    keep_sparse,
    unchanged,
)
from ndgrad.operator.elementwise.signatures import BinaryFunction, MixedFunction
from ndgrad.operator.kernels.formula import Formula, as_formula, broadcast_shape
from ndgrad.operator.kernels.patterns import union
from ndgrad.operator.kernels.totals import sum_to_shape
from ndgrad.operator.publishing import DENSE_ONLY, docstring, publish
from ndgrad.operator.registry import OPERATORS
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import settings


def _check_broadcast(a: Shaped, b: Shaped) -> tuple[()]:
    broadcast_shape(a, b)
    return ()


def same_shapes(a: Shaped, b: Shaped) -> bool:
    return bool(a.shape == b.shape)


def _as_number(x: Shaped, scalar: Scalar) -> tuple[float]:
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


class Derivative(Formula):
    """`function(xp, dy, *saved)` for one operand. It `saves` some of 0, 1 and OUTPUT, in order."""

    def __init__(self, function: str | Kernel, *saves: int) -> None:
        super().__init__(function)
        self.saves = saves


UNCHANGED = Derivative(unchanged)


class Meaning(NamedTuple):
    """What the docstrings of an operation's public functions have in common."""

    summary: str  # without its full stop
    example: str = ""  # the result for the operands `[1, 2, 3]` and 2
    notes: str = ""
    storage: str = ""  # the sparse routes for two arrays

    def _docstring(
        self, form: str, storage: str, args: dict[str, str], returns: str, call: str
    ) -> str:
        text = "\n\n".join(filter(None, [f"{self.summary}, {form}.", self.notes]))
        return docstring(text, storage, args, returns, call, self.example)

    def of_arrays(self, name: str, *, broadcasts: bool) -> str:
        fitting = "of a shape that broadcasts with it" if broadcasts else "of the same shape"
        return self._docstring(
            "with broadcasting" if broadcasts else "for two arrays of one shape",
            self.storage or DENSE_ONLY,
            {"lhs": "An array of any shape.", "rhs": f"An array in the dtype of `lhs`, {fitting}."},
            f"An array of the {'broadcast' if broadcasts else 'same'} shape, in the inputs' dtype.",
            f"mx.nd.{name}(mx.nd.array([1, 2, 3]), mx.nd.array({[2] if broadcasts else [2] * 3}))",
        )

    def of_arrays_or_numbers(self, name: str) -> str:
        return self._docstring(
            "for arrays or numbers",
            f"{self.storage or 'with two arrays, dense only.'} With a number, a sparse array "
            "stays sparse if the result for 0 is 0.",
            {
                "lhs": "An array or a number.",
                "rhs": "An array or a number. Two arrays must have one dtype, and shapes that "
                "broadcast together.",
            },
            "An array of the broadcast shape, in the arrays' dtype. Two numbers give a number.",
            f"mx.nd.{name}(mx.nd.array([1, 2, 3]), 2)",
        )


SPARSE_PAIRS = "two sparse arrays of one shape give row-sparse if both are, and otherwise CSR."


class Binary:
    """The operators for `formula(xp, a, b)`: on two arrays, and with a number on either side.

    Args:
        left, right: The derivatives for `a` and `b`. Without them the gradient is zero.
        stem: The name in MXNet's internal names, if it is another.
        mirror: The stem whose operator for a number on the right serves for one on the left.
        keeps_zero: Two sparse arrays give a sparse result.
        dense_reflection: With a number on the left, zero never gives zero.
        dense: Sparse arrays take the fallback, as they do throughout `mx.np`.
        adds_sparse: The kernel that updates a dense array by a sparse one in place.
    """

    def __init__(
        self,
        name: str,
        formula: FormulaLike,
        left: Derivative | None = None,
        right: Derivative | None = None,
        *,
        stem: str | None = None,
        mirror: str | None = None,
        keeps_zero: bool = False,
        dense_reflection: bool = False,
        dense: bool = False,
        adds_sparse: Kernel | None = None,
        as_number: Callable[[Shaped, Scalar], tuple[Scalar]] = _as_number,
    ) -> None:
        self.name, self.stem, self._mirror, self._as_number = name, stem or name, mirror, as_number
        self.formula = formula = as_formula(formula)
        self.arrays = Entrywise(f"broadcast_{name}", formula, flat=left is None)
        self.arrays.check(_check_broadcast)
        if keeps_zero:
            self.route_sparse_pairs(union)
        if left is not None and right is not None:
            _differentiate_both(self.arrays, left, right)
        self.scalar = self._with_number(formula, left, 0)
        if not dense:
            keep_sparse(self.scalar)
        if mirror is None:
            reflected = self._with_number(formula.reversed(), right, 1)
            if not (dense or dense_reflection):
                keep_sparse(reflected)
        self.update = None
        if adds_sparse is not None:
            self.update = Builtin(f"_i{name}", adds_sparse, like_input, mutates=(0,))
            self.update.route("default", "sparse", gives="default")(adds_sparse)

    @functools.cached_property
    def reflected(self) -> Operator:
        """The operator for a number on the left."""
        return OPERATORS[f"_{self._mirror or 'r' + self.stem}_scalar"]

    def _with_number(self, formula: Formula, derivative: Derivative | None, side: int) -> Operator:
        """The operator whose operand on one `side` is an array, and on the other a number."""
        name = f"_{'r' * side}{self.stem}_scalar"
        operator = Entrywise(name, formula, flat=derivative is None, attributes=("scalar",))
        operator.check_numbers(self._as_number)
        if derivative is UNCHANGED:
            differentiate(operator, unchanged)
        elif derivative is not None:
            kept = [slot for slot in derivative.saves if slot != 1 - side]
            order, slope = (
                [[*kept, 1 - side].index(slot) for slot in derivative.saves],
                derivative.function,
            )
            saves = [min(slot, 0) for slot in kept]
            differentiate(
                operator, lambda xp, dy, *known: slope(xp, dy, *[known[i] for i in order]), saves
            )

        def function(
            data: Array[A],
            scalar: Scalar = 1.0,
            is_int: bool = True,
            out: A | None = None,
            name: str | None = None,
        ) -> A:
            return operator(data, params=(scalar,), out=out)

        doc = f"`{self.arrays.name}` with a number, in the array's dtype whatever `is_int` says."
        old_name = f"_{'R' * side}{self.stem.title().replace('_', '')}Scalar"
        publish(function, operator.name, doc, operator.name, old_name)
        return operator

    def route_sparse_pairs(self, line_up: Callable[..., tuple[Sparse, Buffer]]) -> None:
        """Compute on the entries of two sparse arrays that `line_up` chooses."""

        def kernel(xp: Xp, a: Sparse, b: Sparse) -> Sparse:
            left, right = line_up(xp, a, b)
            return left.with_data(self.arrays.kernel(xp, left.data, right))

        self.arrays.route("row_sparse", "row_sparse", gives="same", when=same_shapes)(kernel)
        self.arrays.route("sparse", "sparse", gives="csr", when=same_shapes)(kernel)

    def apply(self, lhs: Any, rhs: Any, out: A | None = None) -> A:
        """The result for arrays or numbers, at least one of them an array."""
        if isinstance(rhs, Array):
            if isinstance(lhs, Array):
                return self.arrays(lhs, rhs, out=out)
            return self.reflected(rhs, params=(lhs,), out=out)
        return self.scalar(lhs, params=(rhs,), out=out)

    def apply_to_any(self, name: str, on_numbers: Kernel, lhs: Any, rhs: Any, out: A | None) -> A:
        """`apply`, except that two numbers go to `on_numbers` and give a number."""
        if isinstance(lhs, Array) or isinstance(rhs, Array):
            return self.apply(lhs, rhs, out)
        with naming(name):
            if out is not None or not all(isinstance(x, SCALAR_TYPES) for x in (lhs, rhs)):
                raise TypeError("needs an NDArray among its operands, or two numbers and no out")
            return on_numbers(lhs, rhs)  # type: ignore[no-any-return]

    def apply_in_place(self, target: Array[A], other: Any) -> A:
        """Write the result for `target` and `other` into `target`, which keeps its storage type."""
        sparse = isinstance(other, Array) and target.stype == "default" != other.stype
        if (
            self.update
            and sparse
            and other.shape == target.shape
            and not (mode.recording and is_recorded(other))
        ):
            return self.update(target, other)
        return self.apply(target, other, target)  # type: ignore[return-value]

    def broadcasting(self, meaning: Meaning, *aliases: str) -> BinaryFunction:
        """The public function `broadcast_<name>`."""
        return _of_two_arrays(
            self.arrays, meaning.of_arrays(self.arrays.name, broadcasts=True), aliases
        )

    def same_shape(self, meaning: Meaning, *aliases: str) -> BinaryFunction:
        """The public function `elemwise_<name>`, which refuses to broadcast."""
        operator = Entrywise(f"elemwise_{self.name}", self.formula, shares=self.arrays)

        @operator.check
        def check(a: Shaped, b: Shaped) -> tuple[()]:
            if a.shape != b.shape:
                raise ValueError(f"the shapes differ; {self.arrays.name} broadcasts")
            return ()

        return _of_two_arrays(operator, meaning.of_arrays(operator.name, broadcasts=False), aliases)

    def mixed(
        self, name: str, meaning: Meaning, on_numbers: Kernel, *aliases: str
    ) -> MixedFunction:
        """A public function that takes arrays or numbers. See `apply_to_any`."""

        def function(lhs: Array[A] | Scalar, rhs: Array[A] | Scalar, out: A | None = None) -> A:
            return self.apply_to_any(name, on_numbers, lhs, rhs, out)

        return publish(
            function, name, meaning.of_arrays_or_numbers(name), self.arrays.name, *aliases
        )


def _of_two_arrays(operator: Operator, doc: str, aliases: Sequence[str]) -> BinaryFunction:
    def function(lhs: Array[A], rhs: Array[A], out: A | None = None, name: str | None = None) -> A:
        return operator(lhs, rhs, out=out)

    return publish(function, operator.name, doc, operator.name, *aliases)


def _differentiate_both(operator: Operator, left: Derivative, right: Derivative) -> None:
    saves = [slot for slot in (0, 1, OUTPUT) if slot in left.saves + right.saves]
    of_left, of_right = (_selecting(side.saves, saves) for side in (left, right))
    by_left, by_right = left.on_host, right.on_host

    def both(xp: Xp, wrt: Wrt, dy: Buffer, *saved: Buffer) -> tuple[Buffer | None, ...]:
        a, b = wrt
        if xp is np and dy.size < LARGE and dy.dtype.char in "fd" and settings.kernels != "tuned":
            return a and by_left(dy, *saved[of_left]), b and by_right(dy, *saved[of_right])
        return (
            a and (dy if left is UNCHANGED else left(xp, dy, *saved[of_left], out=a.out)),
            b and right(xp, dy, *saved[of_right], out=b.out),
        )

    gradients = operator.backward(saves=saves)(
        (lambda xp, wrt, dy: (dy, dy)) if right is UNCHANGED else both
    )

    @gradients.route("sparse", *["any"] * len(saves), gives="same")
    def sparse_gradients(xp: Xp, wrt: Wrt, dy: Sparse, *saved: Storage) -> list[Storage | None]:
        return [
            source and sum_to_shape(xp, derivative_on(xp, side, dy, dy, *saved[own]), source.shape)
            for source, side, own in zip(wrt, (left, right), (of_left, of_right), strict=True)
        ]


def _selecting(some: Sequence[int], saves: list[int]) -> slice:
    """Where `some` are among `saves`. Of at most three, any that are in order form a slice."""
    places = [saves.index(slot) for slot in some]
    return slice(places[0], places[-1] + 1, 2 if places == [0, 2] else 1) if places else slice(0)
