"""Factories that turn one formula and its derivative into operators and a public function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, Self, overload

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.errors import InvalidTypeError
from ndgrad.core.storage import Sparse
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import SCALAR_TYPES, Scalar, as_scalar
from ndgrad.operator.backward import OUTPUT
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.registry import public, register
from ndgrad.operator.routes import K, Kernel

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray


class UnaryMethod(Protocol):
    def __call__(self, out: NDArray | None = None, name: str | None = None) -> NDArray: ...


class UnaryFunction(Protocol):
    def __call__(
        self, data: NDArray, out: NDArray | None = None, name: str | None = None
    ) -> NDArray: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> UnaryMethod: ...


class BinaryFunction(Protocol):
    def __call__(
        self, lhs: NDArray, rhs: NDArray, out: NDArray | None = None, name: str | None = None
    ) -> NDArray: ...


class MixedFunction(Protocol):
    def __call__(
        self, lhs: NDArray | Scalar, rhs: NDArray | Scalar, out: NDArray | None = None
    ) -> NDArray: ...


def _publish(function: K, name: str, doc: str, operator: str, *aliases: str) -> K:
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "ndgrad.ndarray"
    return public(operator, *aliases)(function)


def _uses(derivative: Kernel) -> list[str]:
    """The values that a derivative asks for, by the names of its parameters after `xp, dy`."""
    return list(inspect.signature(derivative).parameters)[2:]


def unary(
    name: str,
    doc: str,
    formula: Kernel,
    derivative: Kernel | None,
    *aliases: str,
    keeps_zero: bool = False,
    exact: bool = False,
) -> UnaryFunction:
    """The operator `formula(xp, x)`.

    `derivative(xp, dy, ...)` names what else it needs, `x` or `y`, and only that is saved; None
    means a zero gradient. If it `keeps_zero`, sparse inputs stay sparse. Integers go through
    float64 and back unless the formula is `exact` for them.
    """

    def through_floats(xp: Xp, x: Buffer) -> Buffer:
        if x.dtype.kind == "f":
            return formula(xp, x)
        return formula(xp, x.astype(np.float64)).astype(x.dtype)

    kernel = formula if exact else through_floats
    operator = register(name, flat=derivative is None)(kernel)
    if keeps_zero:
        operator.route("sparse", gives="same")(lambda xp, x: x.with_data(kernel(xp, x.data)))
    if derivative is not None:
        saves = [{"x": 0, "y": OUTPUT}[use] for use in _uses(derivative)]
        operator.backward(saves=saves)(lambda xp, wrt, *values: derivative(xp, *values))

    def function(data: NDArray, out: NDArray | None = None, name: str | None = None) -> NDArray:
        return operator(data, out=out)

    return _publish(function, name, doc, name, *aliases)


class Binary:
    """The operators for `formula(xp, a, b)`: on two arrays, and with a number on either side.

    `left(xp, dy, ...)` and `right(xp, dy, ...)` are the gradients for `a` and `b`. Each names what
    else it needs among `a`, `b` and `y`. Without them the gradient is zero.
    """

    def __init__(
        self,
        name: str,
        formula: Kernel,
        left: Kernel | None = None,
        right: Kernel | None = None,
        *,
        commutes: bool = False,
    ) -> None:
        self.name = name
        self.arrays = register(f"broadcast_{name}", flat=left is None)(formula)
        if left is not None and right is not None:
            _two_sided_backward(self.arrays, left, right)
        self.scalar = _scalar_operator(f"_{name}_scalar", formula, left, "a")
        self.reflected = self.scalar
        if not commutes:
            self.reflected = _scalar_operator(
                f"_r{name}_scalar", lambda xp, x, scalar: formula(xp, scalar, x), right, "b"
            )

    def apply(self, lhs: Any, rhs: Any, out: NDArray | None = None) -> NDArray:
        """The result for arrays or numbers, at least one of them an array."""
        if isinstance(rhs, Array):
            if isinstance(lhs, Array):
                return self.arrays(lhs, rhs, out=out)
            return self.reflected(rhs, params=(lhs,), out=out)
        return self.scalar(lhs, params=(rhs,), out=out)

    def broadcasting(self, doc: str, *aliases: str) -> BinaryFunction:
        """The public function `broadcast_<name>`."""

        def function(
            lhs: NDArray, rhs: NDArray, out: NDArray | None = None, name: str | None = None
        ) -> NDArray:
            return self.arrays(lhs, rhs, out=out)

        return _publish(function, self.arrays.name, doc, self.arrays.name, *aliases)

    def mixed(self, name: str, doc: str, *aliases: str) -> MixedFunction:
        """A public function that takes arrays or numbers. Two numbers give a number."""

        def function(lhs: Any, rhs: Any, out: NDArray | None = None) -> Any:
            if not (isinstance(lhs, SCALAR_TYPES) and isinstance(rhs, SCALAR_TYPES)):
                return self.apply(lhs, rhs, out)
            if out is not None:
                raise InvalidTypeError(f"{name}: out needs an NDArray among the operands")
            return self.arrays.kernel(np, np.float64(lhs), np.float64(rhs)).item()

        return _publish(function, name, doc, self.arrays.name, *aliases)


def _two_sided_backward(operator: Operator, left: Kernel, right: Kernel) -> None:
    uses = sorted({*_uses(left), *_uses(right)})
    for_left, for_right = ([uses.index(use) for use in _uses(side)] for side in (left, right))

    @operator.backward(saves=[{"a": 0, "b": 1, "y": OUTPUT}[use] for use in uses])
    def gradients(xp: Xp, wrt: Wrt, dy: Buffer, *saved: Buffer) -> tuple[Buffer, Buffer]:
        pick = saved.__getitem__
        return (
            wrt[0] and left(xp, dy, *map(pick, for_left)),
            wrt[1] and right(xp, dy, *map(pick, for_right)),
        )


def _scalar_operator(name: str, formula: Kernel, derivative: Kernel | None, side: str) -> Operator:
    """The operator `formula(xp, x, scalar)`, whose `derivative` calls the array `side`."""

    def kernel(xp: Xp, x: Buffer, scalar: float) -> Buffer:
        return formula(xp, x, scalar)

    def the_result_for_zero_is_zero(x: Sparse, scalar: float) -> bool:
        with np.errstate(all="ignore"):
            return not formula(np, np.zeros(1, x.dtype), scalar)[0]

    operator = register(name, flat=derivative is None)(kernel)
    operator.check(lambda x, scalar: (as_scalar(scalar, x.dtype),))
    operator.route("sparse", gives="same", when=the_result_for_zero_is_zero)(
        lambda xp, x, scalar: x.with_data(formula(xp, x.data, scalar))
    )
    if derivative is not None:
        slots = {side: 0, "y": OUTPUT}
        saved = [use for use in _uses(derivative) if use in slots]
        # The number is the parameter, which comes after the saved values.
        order = [saved.index(use) if use in slots else -1 for use in _uses(derivative)]

        @operator.backward(saves=[slots[use] for use in saved])
        def gradient(xp: Xp, wrt: Wrt, dy: Buffer, *values: Any) -> Buffer:
            return derivative(xp, dy, *map(values.__getitem__, order))

    return operator


def truth(predicate: Callable[[Xp, Any, Any], Buffer]) -> Kernel:
    """A formula that gives a predicate's result as 0 or 1 in the operands' dtype."""
    return lambda xp, a, b: predicate(xp, a, b).astype((a if hasattr(a, "dtype") else b).dtype)
