"""Nested lists as a flat list and a layout, in MXNet's notation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

# 0 for one value, -1 for None, and a list for a list or a tuple.
Layout: TypeAlias = "int | list[Layout]"


def flatten(nested: Any) -> tuple[list[Any], Layout]:
    """The values that are not None, and where they were."""
    if not isinstance(nested, (list, tuple)):
        return ([], -1) if nested is None else ([nested], 0)
    parts = list(map(flatten, nested))
    return [value for values, _ in parts for value in values], [layout for _, layout in parts]


def regroup(values: Iterable[Any], layout: Layout) -> Any:
    """The inverse of `flatten`, with lists for tuples. A positive number is a list of that many."""
    remaining: Iterator[Any] = iter(values)
    if isinstance(layout, int):
        if layout > 0:
            return [next(remaining) for _ in range(layout)]
        return None if layout else next(remaining)
    return [regroup(remaining, part) for part in layout]
