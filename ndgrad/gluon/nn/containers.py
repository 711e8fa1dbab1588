"""Blocks made of other blocks, or of a function."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ndgrad import ndarray as nd
from ndgrad.core.errors import InvalidValueError
from ndgrad.gluon.block import Block
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.ndarray import NDArray

__all__ = ["HybridLambda", "HybridSequential", "Lambda", "Sequential"]


class Stack(Block):
    """A block whose children form a sequence."""

    def add(self, *blocks: Block) -> None:
        """Put blocks at the end."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children.values())

    def __getitem__(self, key: int | slice) -> Any:
        chosen = list(self._children.values())[key]
        if not isinstance(chosen, list):
            return chosen
        part = copy.copy(self)  # a subclass's constructor may take anything
        part._children, part._forward_pre_hooks, part._forward_hooks = {}, {}, {}
        part._reg_params = dict(self._reg_params)
        if isinstance(part, HybridBlock):
            part._forget_calls()
        part.add(*chosen)
        return part

    def _chain(self, x: NDArray, args: Any) -> Any:
        for block in self._children.values():
            x, args = block(x, *args), ()
            if isinstance(x, (list, tuple)):
                x, *args = x
        return (x, *args) if args else x


class Sequential(Stack):
    """Feeds each block's results to the next."""

    def forward(self, x: Any, *args: Any) -> Any:
        return self._chain(x, args)


class HybridSequential(Stack, HybridBlock):
    """Feeds each block's results to the next."""

    def hybrid_forward(self, F: ModuleType, x: Any, *args: Any) -> Any:
        return self._chain(x, args)


def _operator(name: str) -> Callable[..., Any]:
    if not callable(found := getattr(nd, name, None)):
        raise InvalidValueError(f"Lambda: nd has no function {name!r}")
    return found  # type: ignore[no-any-return]


class Lambda(Block):
    """A function of arrays, or the name of one in `nd`, as a block."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._function = _operator(function) if isinstance(function, str) else function

    def forward(self, *args: Any) -> Any:
        return self._function(*args)

    def __repr__(self) -> str:
        return f"Lambda({getattr(self._function, '__name__', self._function)})"


class HybridLambda(HybridBlock):
    """A function `(F, x, *args)`, or the name of one in `nd`, as a block."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._name = function if isinstance(function, str) else None
        self._function = _operator(function) if isinstance(function, str) else function

    def hybrid_forward(self, F: ModuleType, *args: Any) -> Any:
        return getattr(F, self._name)(*args) if self._name else self._function(F, *args)

    def __repr__(self) -> str:
        return f"HybridLambda({getattr(self._function, '__name__', self._function)})"
