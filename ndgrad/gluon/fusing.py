"""What `hybridize()` does to a block's calls.

The block's Python runs at every call, and only its arithmetic is deferred. It is skipped only for a
tree of ndgrad's own blocks, in which nothing has been changed, nor in their classes.
"""

from __future__ import annotations

import copyreg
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
    # `functools.wraps` copies `__module__` to a user's wrapper, but not the globals.
    module = getattr(code, "__globals__", {}).get("__name__") or getattr(code, "__module__", "")
    if module == "contextlib":  # a scope as a decorator
        return _is_ours(getattr(code, "__wrapped__", None))
    return str(module).startswith("ndgrad.") and not str(module).startswith("ndgrad.examples")


def _is_plain(block: Block) -> bool:
    """Whether the block itself holds no code of a user's."""
    hooks = block._forward_hooks or block._forward_pre_hooks or getattr(block, "_op_hook", None)
    held = (x for x in vars(block).values() if callable(x) and not isinstance(x, (Block, type)))
    methods = block.forward, getattr(block, "hybrid_forward", block.forward)
    return not hooks and all(map(_is_ours, (*methods, *held)))


def _classes(blocks: Sequence[Block]) -> set[type]:
    """Those of the blocks and of their parameters, with their bases."""
    kinds = {type(x) for block in blocks for x in (block, *block._reg_params.values())}
    return {base for kind in kinds for base in kind.__mro__} - {object}


def _is_unpatched(kind: type) -> bool:
    members = (getattr(x, "__func__", x) for x in vars(kind).values())
    return _is_ours(kind) and all(map(_is_ours, filter(callable, members)))


class Hybridized(Fuser):
    """The compiler's state for a block, with what the block held when it was last traced."""

    def __init__(self) -> None:
        super().__init__()
        self._tables: list[ValuesView[object]] = []  # the blocks' attributes, children and hooks
        self._contents: list[object] = []
        self._class_tables: list[ValuesView[object]] = []
        self._members: list[list[object]] = []  # of those classes
        self._changes, self._is_plain = 0, False
        self._owner = 0  # a shallow copy of the block has this object too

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
        if self._owner == id(vars(block)) and self._is_unchanged():
            self._changes = 0
        else:
            self._look_at(block)
        return self.replay(function, *args) if self._is_plain else self.run(function, args, options)

    def _held(self) -> Iterator[object]:
        return itertools.chain([is_np_array()], *self._tables)

    def _is_unchanged(self) -> bool:
        # Equal lists are quicker to tell, but an array among attributes must not be asked for ==.
        if list(map(list, self._class_tables)) != self._members:
            return False
        is_as_long = 1 + sum(map(len, self._tables)) == len(self._contents)
        return is_as_long and all(map(operator.is_, self._held(), self._contents))

    def _look_at(self, block: Block) -> None:
        blocks, self._owner = list(block._walk()), id(vars(block))
        classes, self._changes = _classes(blocks), self._changes + 1
        self._is_plain = all(map(_is_unpatched, classes)) and all(map(_is_plain, blocks))
        attributes = [vars(each) for each in blocks] if self._is_plain else []
        inner = [x for each in attributes for x in each.values() if type(x) is dict]
        self._tables = [table.values() for table in attributes + inner]
        self._contents = list(self._held())
        for kind in classes if self._is_plain else ():
            # Python notes this in a class at its first copy, which must not count as a change.
            copyreg._slotnames(kind)  # type: ignore[attr-defined]
        self._class_tables = [vars(each).values() for each in classes if self._is_plain]
        self._members = list(map(list, self._class_tables))
        self.forget()
