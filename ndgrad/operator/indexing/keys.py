"""What may stand between an array's square brackets."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndgrad.core.array import Array, wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import Context
from ndgrad.core.dtypes import INT64, Shape
from ndgrad.core.spec import Shaped
from ndgrad.operator.builtin import builtin
from ndgrad.operator.conversion import on_device
from ndgrad.operator.kernels.regions import WHOLE, Region
from ndgrad.operator.kernels.rows import valid_indices
from ndgrad.operator.plan import UNKNOWN, Effect, Typed


class Along(NamedTuple):
    """Stands in a key for an array of indices into an axis of this size."""

    size: int


class Key(NamedTuple):
    """An index in plain form, with at least one part for each axis.

    A part is an integer in range, a slice, None, an `Along`, or an Ellipsis that spans no axis but
    still separates index arrays, as it does in NumPy. `arrays` has an array for each `Along`.
    """

    parts: tuple[Any, ...]
    arrays: list[Array]

    def basic(self, x: Array) -> tuple[Region, Shape]:
        """The region that a key with no arrays selects, and the shape of the result."""
        region: list[slice] = []
        sizes = []
        for part in self.parts:
            if part is None:
                sizes.append(1)
            elif type(part) is slice:
                sizes.append(len(range(x.shape[len(region)])[part]))
                region.append(part)
            else:
                region.append(slice(part, part + 1))
        return tuple(region), tuple(sizes) or x._scalar_shape


def _as_part(part: Any, ctx: Context) -> Any:
    """A slice, None, Ellipsis, an integer, or a dense array on `ctx`."""
    if type(part) in (int, slice) or part is None or part is ...:
        return part
    if isinstance(part, Array):
        if part.stype != "default":
            raise TypeError("an index array must be dense")
        return on_device(part, ctx)
    if isinstance(part, (list, tuple, range)) or (isinstance(part, np.ndarray) and part.ndim):
        values = np.array(part, order="C")
        if values.dtype.kind not in "biuf":
            raise TypeError(f"an index array must hold numbers, not {values.dtype}")
        if values.dtype.kind in "iu":
            # Through float64, the largest unsigned numbers stay out of range.
            values = values.astype(np.float64 if values.dtype == np.uint64 else np.int64)
        return wrap(ctx._backend.upload(values), ctx)
    try:
        return operator.index(part)
    except TypeError:
        raise TypeError(f"cannot index with {type(part).__name__}") from None


def _is_mask(part: Array | int | slice | None) -> bool:
    return isinstance(part, Array) and part._spec.dtype.kind == "b"


def _axes_used(part: Any) -> int:
    return 0 if part is None or part is ... else part.ndim if _is_mask(part) else 1


@builtin(
    "nonzero",
    lambda mask: [Typed((UNKNOWN,), INT64)] * mask.ndim,
    flat=True,
    effects=Effect.DATA_DEPENDENT_SIZE,
)
def true_places(xp: Xp, mask: Buffer) -> list[Buffer]:
    return list(xp.nonzero(mask))


def parse(key: Any, shape: Shape, ctx: Context) -> Key:
    """Check a user's index against `shape`. The values of index arrays are left to `resolve`."""
    given = [_as_part(part, ctx) for part in (key if isinstance(key, tuple) else (key,))]
    spare = len(shape) - sum(map(_axes_used, given))
    if spare < 0:
        raise IndexError(f"too many indices for {len(shape)} axes")
    if sum(part is ... for part in given) > 1:
        raise IndexError("an index may hold only one ellipsis")
    parts: list[Any] = []
    arrays: list[Array] = []
    axis = 0
    for part in given:
        used = _axes_used(part)
        if part is ...:
            parts += [WHOLE] * spare or [...]
            used, spare = spare, 0
        elif type(part) is int:
            if not -shape[axis] <= part < shape[axis]:
                raise IndexError(f"index {part} is out of range for axis {axis}")
            parts.append(part % shape[axis])
        elif _is_mask(part):
            if part.shape != shape[axis : axis + used]:
                raise IndexError(f"a mask of shape {part.shape} does not fit at axis {axis}")
            parts += map(Along, part.shape)
            arrays += true_places.call_list(part)
        elif isinstance(part, Array):
            parts.append(Along(shape[axis]))
            arrays.append(part)
        else:
            parts.append(part)
        axis += used
    if not arrays:
        parts = [part for part in parts if part is not ...]
    return Key((*parts, *(WHOLE,) * spare), arrays)


def resolve(xp: Xp, parts: Sequence[Any], arrays: Sequence[Buffer]) -> tuple[Any, ...]:
    """An index for `xp`, in which every array is an int64 copy that is known to be in range."""
    remaining = iter(arrays)
    return tuple(
        valid_indices(xp, next(remaining), part.size, "python") if type(part) is Along else part
        for part in parts
    )


def selected_shape(shape: Shape, parts: Sequence[Any], arrays: Sequence[Shaped]) -> Shape:
    """The shape that a key selects, found on stand-ins whose entries take no memory."""
    remaining = iter(arrays)
    index = (np.broadcast_to(0, next(remaining).shape) if type(p) is Along else p for p in parts)
    return np.empty(shape, np.dtype([]))[tuple(index)].shape  # type: ignore[no-any-return]
