"""Evaluating an entrywise formula for any dtype, and in blocks on all cores when it is large."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT32, Shape
from ndgrad.core.threads import parallel_map
from ndgrad.operator.routes import Kernel

SMALL = 1 << 15  # below this many entries, kernels call `Formula.direct` and skip all the rest
NATIVE = "fd"  # the dtype characters that `direct` serves: float32 and float64
_BLOCK = 1 << 16  # entries whose temporaries stay in a core's cache
_MOST_UFUNC_BLOCKS = 64  # a ufunc makes no temporaries, so its blocks may be larger


class Formula:
    """A function `floats(xp, *operands)` of arrays and numbers, or the name of a ufunc.

    Its result has the dtype of its first array. `integers` replaces it for other dtypes, which
    include bool if it takes `bools`. float16 is computed in float32 if it `widens`. A `fused`
    function is `@tunable`, takes a last parameter `out`, and is given whole arrays.
    """

    def __init__(
        self,
        floats: str | Kernel,
        integers: Kernel | None = None,
        *,
        bools: bool = True,
        widens: bool = True,
        fused: bool = False,
    ) -> None:
        self.floats, self.integers, self.widens, self.fused = floats, integers, widens, fused
        self.bools, self.is_ufunc = bools, isinstance(floats, str)
        self.direct: Callable[..., Any] = (
            getattr(np, floats)
            if isinstance(floats, str)
            else functools.partial(inspect.unwrap(floats), np)
        )

    def __call__(self, xp: Xp, *operands: Any, out: Buffer | None = None) -> Buffer:
        """The result. It may be left in `out`, which is an operand or overlaps none of them."""
        arrays = [x for x in operands if isinstance(x, xp.ndarray)] or operands
        dtype = arrays[0].dtype
        if not self.bools:
            refuse_bool(dtype)
        if dtype.kind != "f" and self.integers is not None:
            return self.integers(xp, *operands)
        if self.fused and dtype != FLOAT16:
            return self.floats(xp, *operands, out)  # type: ignore[operator]
        shape = arrays[0].shape
        if any(x.shape != shape for x in arrays):
            shape = broadcast_shape(*arrays)
        if out is not None and (out.shape != shape or out.dtype != dtype):
            out = None
        if xp is not np or math.prod(shape) <= _BLOCK:
            return self._whole(xp, dtype, operands, out)
        views = [
            np.broadcast_to(x, shape) if isinstance(x, np.ndarray) and x.shape != shape else x
            for x in operands
        ]
        if core := _without_repeats([x for x in views if isinstance(x, np.ndarray)]):
            once = [x[core] if isinstance(x, np.ndarray) else x for x in views]
            return np.broadcast_to(self(np, *once), shape)
        if out is None:
            out = allocator.empty(shape, dtype)
        single_pass = self.is_ufunc and dtype != FLOAT16
        keys = _blocks(shape, max(_BLOCK, out.size // _MOST_UFUNC_BLOCKS * single_pass))
        parallel_map(self._fill, len(keys), out.size * len(arrays), keys, views, out)
        return out

    def _whole(self, xp: Xp, dtype: Any, operands: Sequence[Any], out: Buffer | None) -> Buffer:
        widened = dtype == FLOAT16 and self.widens
        if widened:
            operands = [x.astype(FLOAT32) if isinstance(x, xp.ndarray) else x for x in operands]
        if not isinstance(self.floats, str):
            result = (inspect.unwrap(self.floats) if self.fused else self.floats)(xp, *operands)
        else:
            result = getattr(xp, self.floats)(*operands, out=None if widened else out)
        return result.astype(FLOAT16) if widened else result

    def _fill(self, start: int, stop: int, keys: list[Any], views: list[Any], out: Buffer) -> None:
        for key in keys[start:stop]:
            block = out[key]
            operands = [x[key] if isinstance(x, np.ndarray) else x for x in views]
            result = self._whole(np, out.dtype, operands, block)
            if result is not block:
                block[...] = result


def refuse_bool(dtype: Any) -> None:
    if dtype.kind == "b":
        raise TypeError("needs numbers, not bool; use the logical operators, or astype")


def as_formula(formula: Formula | str | Kernel) -> Formula:
    return formula if isinstance(formula, Formula) else Formula(formula)


def broadcast_shape(*arrays: Any) -> Shape:
    """The shape that arrays, dense or sparse, broadcast to."""
    rank = max(len(x.shape) for x in arrays)
    shape = []
    for sizes in zip(*((1,) * (rank - len(x.shape)) + x.shape for x in arrays), strict=True):
        stretched = set(sizes) - {1}
        if len(stretched) > 1:
            raise ValueError("the shapes cannot be broadcast together")
        shape.append(stretched.pop() if stretched else 1)
    return tuple(shape)


def _without_repeats(views: list[Buffer]) -> tuple[slice, ...] | None:
    """An index that drops the repeats along axes where all views are broadcast, if there are any.

    The gradient of a sum is such a view, and over a sparse array it may be too large to compute.
    """
    shape, strides = views[0].shape, zip(*(x.strides for x in views), strict=True)
    repeats = [size > 1 and not any(steps) for size, steps in zip(shape, strides, strict=True)]
    return tuple(slice(1 if each else None) for each in repeats) if any(repeats) else None


def _blocks(shape: Shape, size: int) -> list[tuple[Any, ...]]:
    """Indices of contiguous blocks, of about `size` entries, that cover `shape`."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= size)
    pieces = -(-math.prod(shape[axis:]) // size)
    step = -(-shape[axis] // pieces)
    return [
        (*lead, slice(first, first + step))
        for lead in np.ndindex(shape[:axis])
        for first in range(0, shape[axis], step)
    ]
