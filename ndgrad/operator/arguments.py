"""Checks and conversions of the arguments that many operators share."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.errors import warn
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import is_sparse

Axis: TypeAlias = int | Sequence[int] | None
Axes: TypeAlias = tuple[int, ...]  # sorted, unique and not negative
Scalar: TypeAlias = float | np.number[Any] | np.bool_

SCALAR_TYPES = (float, int, np.number, np.bool_, numbers.Real)


def as_int(value: Any, what: str, least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {value!r}") from None
    if least is not None and number < least:
        raise ValueError(f"{what} must be at least {least}, not {number}")
    return number


def as_float(value: object, what: str, least: float | None = None) -> float:
    if not isinstance(value, SCALAR_TYPES):
        raise TypeError(f"{what} must be a number, not {value!r}")
    if least is not None and not float(value) >= least:
        raise ValueError(f"{what} must be at least {least}, not {value}")
    return float(value)


def as_fraction(value: float, what: str) -> float:
    if as_float(value, what, least=0) > 1:
        raise ValueError(f"{what} must be at most 1, not {value}")
    return float(value)


def as_list(results: Any) -> list[Any]:
    """What a function gave, as a list."""
    return list(results) if isinstance(results, (list, tuple)) else [results]


def as_scalar(value: Any, dtype: DType) -> float:
    """A Python number that takes `dtype` in arithmetic. Integer types drop the fraction."""
    if not isinstance(value, SCALAR_TYPES):
        raise TypeError(f"expected an NDArray or a number, not {type(value).__name__}")
    number: Any = value
    return (
        float(number) if dtype.kind == "f" else bool(number) if dtype.kind == "b" else int(number)
    )


def warn_if_cut(given: Scalar, used: Scalar, dtype: DType) -> None:
    """MXNet drops a number's fraction to match an integer array, and programs rely on that."""
    if given != used:
        message = f"{given} becomes {used} beside an array of {dtype}; convert that with astype"
        warn(message, topic="fraction")


def one_of(value: object, choices: Collection[object], what: str) -> None:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def as_axis(axis: object, ndim: int, what: str = "axis") -> int:
    number = as_int(axis, what)
    if not -ndim <= number < ndim:
        raise ValueError(f"{what} {number} is out of range for {ndim} axes")
    return number % ndim


def as_axes(axis: Axis, ndim: int, exclude: bool = False) -> Axes:
    """The axes that a reduction removes. None and `()` mean all, whatever `exclude` says."""
    given = () if axis is None else axis if isinstance(axis, (tuple, list, range)) else (axis,)
    if not given:
        return tuple(range(ndim))
    axes = {as_axis(each, ndim) for each in given}
    if len(axes) != len(given):
        raise ValueError(f"axis {axis} names an axis twice")
    return tuple(each for each in range(ndim) if (each in axes) != exclude)


def reduced_shape(shape: Shape, axes: Axes, keepdims: bool = True) -> Shape:
    if keepdims:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes) or (1,)


def around(shape: Shape, first: int, last: int) -> tuple[int, int, int]:
    """The sizes before, within and after the run of axes from `first` to `last`."""
    return (
        math.prod(shape[:first]),
        math.prod(shape[first : last + 1]),
        math.prod(shape[last + 1 :]),
    )


def check_count(arrays: Sequence[Shaped], count: int | None, what: str) -> None:
    """Refuse a count, as MXNet's variadic operators take, that is not the number of arrays."""
    if count is not None and count != len(arrays):
        raise ValueError(f"{what} is {count}, but {len(arrays)} arrays were given")


def one_of_them_is_sparse(arrays: list[Shaped], *params: object) -> bool:
    return any(map(is_sparse, arrays))
