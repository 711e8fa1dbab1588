"""What is known of an array without its values."""

from __future__ import annotations

import functools
import math
from typing import Protocol

from ndgrad.core.allocator import LARGE
from ndgrad.core.context import CPU, Context
from ndgrad.core.dtypes import FLOAT32, FLOAT64, DType, Shape


class Shaped(Protocol):
    """A `Spec`, or storage. Checks and conditions may read no more than this."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def ndim(self) -> int: ...


class Spec:
    """An array's shape, dtype, storage type and device. `spec_of` makes one."""

    __slots__ = ("ctx", "dtype", "is_small", "ndim", "shape", "stype")

    def __init__(self, shape: Shape, dtype: DType, stype: str, ctx: Context) -> None:
        self.shape, self.dtype, self.stype, self.ndim = shape, dtype, stype, len(shape)
        self.ctx = ctx
        plain = stype == "default" and ctx is CPU and dtype in (FLOAT32, FLOAT64)
        self.is_small = plain and math.prod(shape) < LARGE  # so a lone ufunc serves it best

    def __repr__(self) -> str:
        return f"{self.stype} {self.dtype} {self.shape}".removeprefix("default ")


# Equal specs are mostly one object, so that caches can compare them by identity.
spec_of = functools.lru_cache(maxsize=1 << 14)(Spec)
