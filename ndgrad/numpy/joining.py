"""Joining arrays along an axis, and splitting them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from ndgrad import ndarray as nd
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import InvalidValueError
from ndgrad.numpy.operands import ArrayLike, as_array, into, named, on_host, promoted
from ndgrad.numpy.shapes import ndim, with_depth, with_rank
from ndgrad.operator.arguments import as_axis, as_int
from ndgrad.operator.shape.arguments import along

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "append", "array_split", "column_stack", "concatenate", "dsplit", "dstack", "hsplit", "hstack",
    "row_stack", "split", "stack", "vsplit", "vstack",
]  # fmt: skip


def concatenate(
    seq: Iterable[ArrayLike], axis: int | None = 0, out: ndarray | None = None
) -> ndarray:
    """Join arrays along an axis that they have. The result has their common dtype.

    Args:
        seq: Arrays whose shapes agree except along `axis`.
        axis: The axis that grows. None flattens each array first.

    Examples:
        >>> mx.np.concatenate([mx.np.ones((2, 3)), mx.np.zeros((1, 3))]).shape
        (3, 3)
    """
    arrays = promoted(tuple(seq))
    if axis is None:
        arrays, axis = [x.reshape(-1) for x in arrays], 0
    return into(out, nd.concat(*arrays, dim=axis))


def stack(arrays: Iterable[ArrayLike], axis: int = 0, out: ndarray | None = None) -> ndarray:
    """Join arrays along a new axis. The result has their common dtype.

    Args:
        arrays: Arrays of one shape.
        axis: The position of the new axis in the result.

    Examples:
        >>> mx.np.stack([mx.np.ones(3), mx.np.zeros(3)], axis=1).shape
        (3, 2)
    """
    return into(out, nd.stack(*promoted(tuple(arrays)), axis=axis))


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    """A copy of an array with values joined on at the end of an axis.

    Args:
        arr: An array or a nested list.
        values: An array whose shape agrees with that of `arr` except along `axis`.
        axis: The axis that grows. None flattens both first.
    """
    return concatenate((arr, values), axis)


def _padded(arrays: Iterable[ArrayLike], padded: Callable[[Shape], Shape]) -> Sequence[ndarray]:
    return [x.reshape(padded(x.shape)) for x in promoted(tuple(arrays))]


def vstack(arrays: Iterable[ArrayLike], out: ndarray | None = None) -> ndarray:
    """Join arrays along axis 0. A vector counts as a row.

    Args:
        arrays: Arrays whose shapes agree along the other axes.
    """
    return concatenate(_padded(arrays, lambda shape: with_rank(shape, 2)), 0, out)


row_stack = vstack


def hstack(arrays: Iterable[ArrayLike]) -> ndarray:
    """Join arrays along axis 1, or vectors end to end.

    Args:
        arrays: Arrays whose shapes agree along the other axes.
    """
    padded = _padded(arrays, lambda shape: with_rank(shape, 1))
    return concatenate(padded, 1 if padded and padded[0].ndim > 1 else 0)


def dstack(arrays: Iterable[ArrayLike]) -> ndarray:
    """Join arrays along axis 2. Shapes `(n,)` and `(m, n)` count as `(1, n, 1)` and `(m, n, 1)`.

    Args:
        arrays: Arrays whose shapes agree along the other axes.
    """
    return concatenate(_padded(arrays, with_depth), 2)


def column_stack(tup: Iterable[ArrayLike]) -> ndarray:
    """Join arrays along axis 1. A vector counts as a column.

    Args:
        tup: Arrays whose shapes agree along the other axes.
    """
    return concatenate(_padded(tup, lambda shape: shape + (1,) * (2 - len(shape))), 1)


@named
def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[ndarray]:
    """Cut an array into a list of parts, whose number need not divide its length.

    Contiguous parts are views. Unlike in NumPy, the others are copies.

    Args:
        ary: An array or a nested list.
        indices_or_sections: A number of parts, of which the first ones may be longer by 1; or a
            vector of the positions at which to cut.
        axis: The axis to cut.
    """
    ary = as_array(ary)
    axis, cuts = as_axis(axis, ary.ndim), on_host(indices_or_sections)
    bounds: list[int | None]
    if cuts.ndim:
        bounds = [0, *map(int, cuts), None]
    else:
        count = as_int(cuts, "the number of parts", least=1)
        least, longer = divmod(ary.shape[axis], count)
        bounds = [part * least + min(part, longer) for part in range(count + 1)]
    return [ary[along(axis, slice(*ends))] for ends in itertools.pairwise(bounds)]


@named
def split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[ndarray]:
    """Cut an array into a list of parts along an axis.

    Contiguous parts are views. Unlike in NumPy, the others are copies.

    Args:
        ary: An array or a nested list.
        indices_or_sections: A number of equal parts, or a vector of the positions at which to cut.
        axis: The axis to cut.

    Examples:
        >>> mx.np.split(mx.np.arange(4), [1])
        [array([0.]), array([1., 2., 3.])]
    """
    parts = array_split(ary, indices_or_sections, axis)
    if parts[0].shape != parts[-1].shape and not ndim(indices_or_sections):
        raise ValueError(f"axis {axis} does not divide into {len(parts)} equal parts")
    return parts


def vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """Cut an array into a list of parts along axis 0. They are views.

    Args:
        ary: An array with two or more axes.
        indices_or_sections: A number of equal parts, or a vector of the positions at which to cut.
    """
    if ndim(ary) < 2:
        raise InvalidValueError("vsplit: needs an array with two or more axes")
    return split(ary, indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """Cut an array into a list of parts along axis 1, or a vector along its only axis.

    Contiguous parts are views. Unlike in NumPy, the others are copies.

    Args:
        ary: An array or a nested list.
        indices_or_sections: A number of equal parts, or a vector of the positions at which to cut.
    """
    return split(ary, indices_or_sections, 1 if ndim(ary) > 1 else 0)


def dsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """Cut an array into a list of parts along axis 2.

    Contiguous parts are views. Unlike in NumPy, the others are copies.

    Args:
        ary: An array with three or more axes.
        indices_or_sections: A number of equal parts, or a vector of the positions at which to cut.
    """
    return split(ary, indices_or_sections, 2)
