"""What `hybridize()` does to a block's calls.

The block's Python runs at every call, and only its arithmetic is deferred. It is skipped only for a
tree of ndgrad's own blocks, in which nothing has been changed.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence, ValuesView
from typing import Any

from ndgrad.compiler.fuser import Fuser
from ndgrad.core.array import Array
from ndgrad.core.numpy_mode import is_np_array
from ndgrad.gluon.block import Block

_CALLS_TO_SETTLE = 4  # after which a block that still changes itself, as a cell does, always will


def _is_ours(code: object) -> bool:
    module = getattr(code, "__module__", None) or ""
    return module.startswith("ndgrad.") and not module.startswith("ndgrad.examples")


def _is_plain(block: Block) -> bool:
    """Whether no code of a user's runs in a call of the block itself."""
    hooks = block._forward_hooks or block._forward_pre_hooks or getattr(block, "_op_hook", None)
    held = (x for x in vars(block).values() if callable(x) and not isinstance(x, (Block, type)))
    methods = block.forward, getattr(block, "hybrid_forward", block.forward)
    kinds = type(block), *map(type, block._reg_params.values())
    return not hooks and all(map(_is_ours, (*kinds, *methods, *held)))


class Hybridized(Fuser):
    """The compiler's state for a block, with what the block held when it was last traced."""

    def __init__(self) -> None:
        super().__init__()
        self._tables: list[ValuesView[object]] = []  # the blocks' attributes, children and hooks
        self._contents: list[object] = []
        self._changes, self._is_plain = 0, False

    def call(
        self,
        block: Block,
        function: Callable[..., Any],
        args: Sequence[object],
        options: Mapping[str, object],
    ) -> Any:
        if (
            options
            or self._changes > _CALLS_TO_SETTLE
            or not all(isinstance(x, Array) for x in args)
        ):
            return self.run(function, args, options)
        if self._is_unchanged():
            self._changes = 0
        else:
            self._look_at(block)
        return self.replay(function, *args) if self._is_plain else self.run(function, args, options)

    def _held(self) -> Iterator[object]:
        return itertools.chain([is_np_array()], *self._tables)

    def _is_unchanged(self) -> bool:
        is_as_long = 1 + sum(map(len, self._tables)) == len(self._contents)
        return is_as_long and all(map(operator.is_, self._held(), self._contents))

    def _look_at(self, block: Block) -> None:
        blocks = list(block._walk())
        self._is_plain, self._changes = all(map(_is_plain, blocks)), self._changes + 1
        attributes = [vars(each) for each in blocks] if self._is_plain else []
        inner = [x for each in attributes for x in each.values() if type(x) is dict]
        self._tables = [table.values() for table in attributes + inner]
        self._contents = list(self._held())
        self.forget()
