"""Finding the arrays in nested lists, tuples and dicts, and putting others in their places."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndgrad.core.array import Array


def mapped(function: Callable[[Any], Any], tree: Any, kind: type = Array) -> Any:
    """A like tree with `function(leaf)` in place of each leaf of this kind."""
    if isinstance(tree, kind):
        return function(tree)
    if type(tree) in (tuple, list):
        return type(tree)([mapped(function, item, kind) for item in tree])
    if type(tree) is dict:
        return {key: mapped(function, item, kind) for key, item in tree.items()}
    if isinstance(tree, tuple) and hasattr(tree, "_make"):
        return tree._make([mapped(function, item, kind) for item in tree])
    return tree


def outline(tree: Any, arrays: list[Array]) -> object:
    """A key for all of a tree but its arrays, which are added to `arrays`."""
    if isinstance(tree, Array):
        arrays.append(tree)
        return Array
    kind = type(tree)
    if kind is tuple or kind is list or (isinstance(tree, tuple) and hasattr(tree, "_make")):
        return kind, *[outline(item, arrays) for item in tree]
    if kind is dict:
        return kind, *[(key, outline(item, arrays)) for key, item in tree.items()]
    return kind, tree.hex() if isinstance(tree, float) else tree
