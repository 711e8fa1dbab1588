"""The types of the public functions that the factories make."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, Self, overload

from ndgrad.operator.arguments import Scalar
from ndgrad.operator.registry import public
from ndgrad.operator.routes import K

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


def publish(function: K, name: str, doc: str, operator: str, *aliases: str) -> K:
    """Give a function that a factory made its name and docstring, and list it as public."""
    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__module__ = doc, "ndgrad.ndarray"
    return public(operator, *aliases)(function)
