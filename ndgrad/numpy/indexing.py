"""`x[key]`, assignment, and the functions that take or give indices."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.array import Array
from ndgrad.core.errors import InvalidValueError
from ndgrad.numpy.operands import ArrayLike, as_array, as_indices, into
from ndgrad.operator.indexing import reading, writing
from ndgrad.operator.indexing.keys import true_places
from ndgrad.operator.kernels.regions import WHOLE

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = ["nonzero", "take"]

_PLAIN = frozenset({int, slice, type(None), type(...)})


def _mask_rank(part: object) -> int | None:
    """The number of axes of a part that is made of bools."""
    if type(part) in _PLAIN:
        return None
    found = part._spec if isinstance(part, Array) else np.asarray(part)
    return found.ndim if found.dtype.kind == "b" else None


def _without_lone_bools(x: ndarray, key: object) -> tuple[ndarray, object]:
    """A bool in a key is a mask for a new axis. That axis is added to `x` here, as a view."""
    parts = key if isinstance(key, tuple) else (key,)
    ranks = [_mask_rank(part) for part in parts]
    if 0 not in ranks:
        return x, key
    expanding: list[object] = []
    for part, rank in zip(parts, ranks, strict=True):
        if part is not None:
            expanding += [part] if part is ... else [None] if rank == 0 else [WHOLE] * (rank or 1)
    masks = (
        as_array(part, x._ctx).reshape(1) if rank == 0 else part
        for part, rank in zip(parts, ranks, strict=True)
    )
    return reading.getitem(x, tuple(expanding)), tuple(masks)


def getitem(x: ndarray, key: object) -> ndarray:
    """`x[key]`, by NumPy's rules. Index arrays may also hold floats.

    The result is a view if `key` holds no array and the entries are contiguous.
    """
    return reading.getitem(*_without_lone_bools(x, key))


def setitem(x: ndarray, key: object, value: ArrayLike) -> None:
    """`x[key] = value`, by NumPy's rules. As in MXNet, `x[:]` also serves an array with no axes."""
    if type(key) is slice:
        writing.setitem(x, ... if not x._spec.ndim and key == WHOLE else key, value)
    elif type(key) is int:
        writing.setitem(x, key, value)
    else:
        writing.setitem(*_without_lone_bools(x, key), value)


def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = None,
    mode: str = "raise",
    out: ndarray | None = None,
) -> ndarray:
    """Gather slices along an axis. Where an index repeats, the gradients add up.

    Args:
        a: An array or a nested list.
        indices: The positions, of any shape. Unlike in NumPy, they may be floats.
        axis: The axis to work along. None flattens the array first.
        mode: For an index out of range, "raise" is an error, "wrap" takes it modulo the length, and
            "clip" takes the nearest end. With "raise", negative ones count from the end.

    Returns:
        An array of shape `a.shape[:axis] + indices.shape + a.shape[axis + 1:]`.

    Examples:
        >>> mx.np.take(mx.np.array([[1, 2], [3, 4]]), [1, 1], axis=0)
        array([[3., 4.],
               [3., 4.]])
    """
    a = as_array(a)
    if not isinstance(indices, Array):
        indices = as_indices(indices, a._ctx)
    if axis is None:
        a, axis = a.reshape(-1), 0
    return into(out, nd.take(a, indices, axis, "python" if mode == "raise" else mode))


def nonzero(a: ArrayLike) -> tuple[ndarray, ...]:
    """The indices of the nonzero entries, as a tuple with an int64 vector for each axis.

    Args:
        a: An array with at least one axis.
    """
    a = as_array(a)
    if not a.ndim:
        raise InvalidValueError("nonzero: needs an array with an axis")
    return tuple(true_places.call_list(a))
