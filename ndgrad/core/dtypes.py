"""The element types and shapes that an array may have."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.errors import InvalidTypeError, InvalidValueError

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]

# In the order of MXNet's type codes, which its files store.
DTYPES: tuple[DType, ...] = tuple(
    np.dtype(name)
    for name in ("float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool")
)
FLOAT32, FLOAT64, FLOAT16, _, INT32, _, INT64, _ = DTYPES


def as_dtype(dtype: DTypeLike | None, default: DType = FLOAT32) -> DType:
    """`dtype` as one of `DTYPES`; `None` means `default`, and an array its own dtype."""
    if hasattr(dtype, "astype") and not isinstance(dtype, type):
        dtype = getattr(dtype, "dtype", dtype)
    try:
        return DTYPES[DTYPES.index(default if dtype is None else np.dtype(dtype))]
    except (TypeError, ValueError):
        names = ", ".join(known.name for known in DTYPES)
        given = default if dtype is None else dtype
        raise InvalidTypeError(f"dtype {given!r} is not one of {names}") from None


def as_shape(shape: ShapeLike) -> Shape:
    """`shape` as a tuple of sizes. No array has rank 0, so `()` becomes `(1,)`."""
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise InvalidTypeError(f"shape {shape!r} is not made of integers") from None
    if any(size < 0 for size in sizes):
        raise InvalidValueError(f"shape {sizes} has a negative size")
    return sizes or (1,)
