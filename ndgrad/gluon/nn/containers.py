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
        """Append blocks, in order.

        Args:
            *blocks: The blocks, which become children.
        """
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
    """Runs blocks one after another, feeding each one's output to the next.

    Fill it with `add`. It has a length, and can be iterated, indexed and sliced; a slice shares its
    blocks with the whole. If a block returns a list or a tuple, its items are the next block's
    arguments.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.

    Examples:
        >>> net = mx.gluon.nn.Sequential()
        >>> net.add(mx.gluon.nn.Dense(8, "relu"), mx.gluon.nn.Dense(2))
        >>> net.initialize()
        >>> net(mx.nd.ones((5, 3))).shape, net[:1](mx.nd.ones((5, 3))).shape
        ((5, 2), (5, 8))
    """

    def forward(self, x: Any, *args: Any) -> Any:
        """Run the blocks in order, and return the last one's output.

        Args:
            x: The first block's input.
            *args: Its further inputs.
        """
        return self._chain(x, args)


class HybridSequential(Stack, HybridBlock):
    """Runs blocks one after another, and can be hybridized and exported as a whole.

    Fill it with `add`. It has a length, and can be iterated, indexed and sliced; a slice shares its
    blocks with the whole. If a block returns a list or a tuple, its items are the next block's
    arguments.

    Args:
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
        params: Parameters to share instead of making new ones, such as another block's
            `collect_params()`.
    """

    def hybrid_forward(self, F: ModuleType, x: Any, *args: Any) -> Any:
        """Run the blocks in order, and return the last one's output.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            x: The first block's input.
            *args: Its further inputs.
        """
        return self._chain(x, args)


def _operator(name: str) -> Callable[..., Any]:
    if not callable(found := getattr(nd, name, None)):
        raise InvalidValueError(f"Lambda: nd has no function {name!r}")
    return found  # type: ignore[no-any-return]


class Lambda(Block):
    """Wraps a function of arrays as a block with no parameters.

    Args:
        function: A function that takes the block's arguments, or the name of one in `mx.nd`, such
            as "tanh".
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".
    """

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._function = _operator(function) if isinstance(function, str) else function

    def forward(self, *args: Any) -> Any:
        """Return `function(*args)`."""
        return self._function(*args)

    def __repr__(self) -> str:
        return f"Lambda({getattr(self._function, '__name__', self._function)})"


class HybridLambda(HybridBlock):
    """Wraps a function as a block that can be hybridized and exported.

    Args:
        function: A function `(F, x, *args)` that computes with `F`, which is `mx.nd` or `mx.sym`;
            or the name of an operator, such as "tanh".
        prefix: The start of the names of its parameters and children. By default it is made from
            the kind of block and a number, as in "dense0_".

    Examples:
        >>> mx.gluon.nn.HybridLambda(lambda F, x: F.square(x) + 1)(mx.nd.array([2])).asnumpy()
        array([5.], dtype=float32)
    """

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix)
        self._name = function if isinstance(function, str) else None
        self._function = _operator(function) if isinstance(function, str) else function

    def hybrid_forward(self, F: ModuleType, *args: Any) -> Any:
        """Call the function.

        Args:
            F: `mx.nd` for arrays, or `mx.sym` for symbols.
            *args: Its inputs.
        """
        return getattr(F, self._name)(*args) if self._name else self._function(F, *args)

    def __repr__(self) -> str:
        return f"HybridLambda({getattr(self._function, '__name__', self._function)})"
