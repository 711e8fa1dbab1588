"""Evaluating an entrywise formula for any dtype, and in blocks on all cores when it is large."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.allocator import LARGE
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT32, DType, Shape
from ndgrad.core.threads import parallel_map
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import settings, tunable

_BLOCK = 1 << 16  # entries whose temporaries stay in a core's cache
_MOST_UFUNC_BLOCKS = 64  # a ufunc makes no temporaries, so its blocks may be larger


class Formula:
    """An entrywise function `floats(xp, *operands)` of arrays and numbers, or the name of a ufunc.

    NumPy runs it as it is, and the tuned tiers compile its `Program`. Its result has the dtype of
    its first array. `integers` replaces it for other dtypes, which include bool if it takes
    `bools`. float16 is computed in float32 if it `widens`.
    """

    def __init__(
        self,
        floats: str | Kernel,
        integers: Kernel | None = None,
        *,
        bools: bool = True,
        widens: bool = True,
    ) -> None:
        self.integers, self.widens, self.bools = integers, widens, bools
        self.ufunc: np.ufunc | None = getattr(np, floats) if isinstance(floats, str) else None
        self.function: Kernel = _by_name(floats) if isinstance(floats, str) else floats
        self.on_host: Callable[..., Buffer] = self.ufunc or functools.partial(self.function, np)

    def reversed(self) -> Formula:
        """The same with its two operands exchanged."""
        floats, integers = self.function, self.integers
        backwards = integers and (lambda xp, b, a: integers(xp, a, b))
        return Formula(
            lambda xp, b, a: floats(xp, a, b), backwards, bools=self.bools, widens=self.widens
        )

    def __call__(self, xp: Xp, *operands: Any, out: Buffer | None = None) -> Buffer:
        """The result. It may be left in `out`, which is an operand or overlaps none of them."""
        if xp is np and settings.kernels != "tuned":
            for x in operands:
                if type(x) is not float and (
                    type(x) is not np.ndarray or x.size >= LARGE or x.dtype.char not in "fd"
                ):
                    break
            else:
                return self.on_host(*operands, out=out) if self.ufunc else self.on_host(*operands)
        arrays = [x for x in operands if isinstance(x, xp.ndarray)]
        # NumPy gives scalars in the place of arrays with no axes.
        arrays = arrays or [x for x in operands if hasattr(x, "dtype")]
        dtype, shape = arrays[0].dtype, arrays[0].shape
        if not self.bools:
            refuse_bool(dtype)
        if dtype.kind != "f" and self.integers is not None:
            return self.integers(xp, *operands)  # type: ignore[no-any-return]
        for x in arrays:
            if x.shape != shape:
                shape = broadcast_shape(*arrays)
                break
        if out is not None and (out.shape != shape or out.dtype != dtype):
            out = None
        given = Operands(operands, shape, dtype, math.prod(shape), out)
        # On the host a ufunc is one pass already, and needs no compiler.
        return (_on_numpy if self.ufunc and xp is np else _evaluate)(xp, self, given)


def _by_name(name: str) -> Kernel:
    if getattr(np, name).nin == 1:
        return lambda xp, x: getattr(xp, name)(x)
    return lambda xp, a, b: getattr(xp, name)(a, b)


class Operands(NamedTuple):
    """Those of a formula, with the layout of its result. They reach a tuned kernel as they are."""

    values: Sequence[Any]
    shape: Shape
    dtype: DType
    size: int
    out: Buffer | None

    def split(self, xp: Xp) -> tuple[tuple[bool, ...], list[Buffer], list[float]] | None:
        """Which are arrays, those arrays, and the numbers. None if one is unlike the result."""
        values, shape, dtype, _, _ = self
        kinds: tuple[bool, ...] = ()
        arrays, numbers = [], []
        for x in values:
            if not (is_array := isinstance(x, xp.ndarray)):
                numbers.append(float(x))
            elif x.dtype != dtype:
                return None
            elif x.shape == shape and x.flags.c_contiguous:
                arrays.append(x)
            elif xp is np and not any(x.strides):  # as the gradient of a sum is
                is_array = False
                numbers.append(float(x.flat[0]))
            else:
                return None
            kinds += (is_array,)
        return (kinds, arrays, numbers) if arrays else None


def arrays_first(formula: Formula, kinds: Sequence[bool]) -> Kernel:
    """The formula as a function of the arrays of `Operands.split`, and then its numbers."""
    order = sorted(range(len(kinds)), key=lambda position: not kinds[position])
    return lambda xp, *values: formula.function(
        xp, *(values[order.index(i)] for i in sorted(order))
    )


@tunable(cpu="kernels.formula", cuda="formula", by="operands")
def _evaluate(xp: Xp, formula: Formula, operands: Operands) -> Buffer:
    return _on_numpy(xp, formula, operands)


def _on_numpy(xp: Xp, formula: Formula, operands: Operands) -> Buffer:
    values, shape, dtype, size, out = operands
    if xp is not np or size <= _BLOCK:
        return _whole(xp, formula, dtype, values, out)
    views = [
        np.broadcast_to(x, shape) if isinstance(x, np.ndarray) and x.shape != shape else x
        for x in values
    ]
    arrays = [x for x in views if isinstance(x, np.ndarray)]
    if core := _without_repeats(arrays):
        once = [x[core] if isinstance(x, np.ndarray) else x for x in views]
        return np.broadcast_to(formula(np, *once), shape)
    if out is None:
        out = allocator.empty(shape, dtype)
    single_pass = formula.ufunc is not None and dtype != FLOAT16
    keys = _blocks(shape, max(_BLOCK, size // _MOST_UFUNC_BLOCKS * single_pass))
    parallel_map(_fill, len(keys), size * len(arrays), formula, keys, views, out)
    return out


def _whole(
    xp: Xp,
    formula: Formula,
    dtype: DType,
    values: Sequence[Buffer | float],
    out: Buffer | None,
) -> Buffer:
    widened = dtype == FLOAT16 and formula.widens
    if widened:
        values = [x.astype(FLOAT32) if isinstance(x, xp.ndarray) else x for x in values]
    elif formula.ufunc and out is not None:
        return getattr(xp, formula.ufunc.__name__)(*values, out=out)  # type: ignore[no-any-return]
    result: Buffer = formula.function(xp, *values)
    return result.astype(FLOAT16) if widened else result


def _fill(
    start: int,
    stop: int,
    formula: Formula,
    keys: Sequence[tuple[int | slice, ...]],
    views: Sequence[Buffer | float],
    out: Buffer,
) -> None:
    for key in keys[start:stop]:
        block, values = out[key], [x[key] if isinstance(x, np.ndarray) else x for x in views]
        if (result := _whole(np, formula, out.dtype, values, block)) is not block:
            block[...] = result


def refuse_bool(dtype: DType) -> None:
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


def _blocks(shape: Shape, size: int) -> list[tuple[int | slice, ...]]:
    """Indices of contiguous blocks, of about `size` entries, that cover `shape`."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= size)
    pieces = -(-math.prod(shape[axis:]) // size)
    step = -(-shape[axis] // pieces)
    return [
        (*lead, slice(first, first + step))
        for lead in np.ndindex(shape[:axis])
        for first in range(0, shape[axis], step)
    ]
