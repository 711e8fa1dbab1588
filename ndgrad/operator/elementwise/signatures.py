"""The types of the public functions that the factories make."""

from __future__ import annotations

from typing import Protocol, Self, overload

from ndgrad.core.array import A, Array
from ndgrad.operator.arguments import Scalar


class UnaryMethod(Protocol[A]):
    def __call__(self, out: A | None = None, name: str | None = None) -> A: ...


class UnaryFunction(Protocol):
    def __call__(self, data: Array[A], out: A | None = None, name: str | None = None) -> A: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Array[A], owner: type) -> UnaryMethod[A]: ...


class BinaryFunction(Protocol):
    def __call__(
        self, lhs: Array[A], rhs: Array[A], out: A | None = None, name: str | None = None
    ) -> A: ...


class MixedFunction(Protocol):
    def __call__(
        self, lhs: Array[A] | Scalar, rhs: Array[A] | Scalar, out: A | None = None
    ) -> A: ...
