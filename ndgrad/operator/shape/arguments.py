"""What the operators that rearrange entries share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ndgrad.core.dtypes import Shape
from ndgrad.operator.arguments import as_axis, as_int

Ints: TypeAlias = int | Sequence[int]


def as_tuple(value: Any) -> tuple[float | str | Shape | None, ...]:
    """The items of a sequence, a lone item by itself, and nothing for None."""
    if isinstance(value, (tuple, list, range, np.ndarray)):
        return tuple(value)
    return () if value is None else (value,)


def as_ints(value: object, what: str, least: int | None = None) -> tuple[int, ...]:
    return tuple(as_int(item, what, least) for item in as_tuple(value))


def ordered_axes(value: object, ndim: int, what: str = "axis") -> tuple[int, ...]:
    """Distinct axes, made non-negative, in the order given."""
    axes = tuple(as_axis(item, ndim, what) for item in as_tuple(value))
    if len(set(axes)) != len(axes):
        raise ValueError(f"{what} {value} names an axis twice")
    return axes


def along(axis: int, part: int | slice) -> tuple[Any, ...]:
    """The index that applies `part` to one axis."""
    return (*(slice(None),) * axis, part)
