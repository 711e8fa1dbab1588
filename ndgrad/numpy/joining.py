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
    """The arrays joined along an axis that they have, or with None, flattened and joined.

    >>> mx.np.concatenate([mx.np.ones((2, 3)), mx.np.zeros((1, 3))]).shape
    (3, 3)
    """
    arrays = promoted(tuple(seq))
    if axis is None:
        arrays, axis = [x.reshape(-1) for x in arrays], 0
    return into(out, nd.concat(*arrays, dim=axis))


def stack(arrays: Iterable[ArrayLike], axis: int = 0, out: ndarray | None = None) -> ndarray:
    """Arrays of one shape, joined along a new axis."""
    return into(out, nd.stack(*promoted(tuple(arrays)), axis=axis))


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> ndarray:
    """`concatenate` of two arrays, which by default are flattened."""
    return concatenate((arr, values), axis)


def _padded(arrays: Iterable[ArrayLike], padded: Callable[[Shape], Shape]) -> Sequence[ndarray]:
    return [x.reshape(padded(x.shape)) for x in promoted(tuple(arrays))]


def vstack(arrays: Iterable[ArrayLike], out: ndarray | None = None) -> ndarray:
    """The arrays joined along axis 0. Vectors are rows."""
    return concatenate(_padded(arrays, lambda shape: with_rank(shape, 2)), 0, out)


row_stack = vstack


def hstack(arrays: Iterable[ArrayLike]) -> ndarray:
    """The arrays joined along axis 1, or vectors end to end."""
    padded = _padded(arrays, lambda shape: with_rank(shape, 1))
    return concatenate(padded, 1 if padded and padded[0].ndim > 1 else 0)


def dstack(arrays: Iterable[ArrayLike]) -> ndarray:
    """The arrays joined along axis 2, after `atleast_3d`."""
    return concatenate(_padded(arrays, with_depth), 2)


def column_stack(tup: Iterable[ArrayLike]) -> ndarray:
    """The arrays joined along axis 1. Vectors are columns."""
    return concatenate(_padded(tup, lambda shape: shape + (1,) * (2 - len(shape))), 1)


@named
def array_split(ary: ArrayLike, indices_or_sections: ArrayLike, axis: int = 0) -> list[ndarray]:
    """`split`, except that the first parts may be one longer than the others."""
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
    """A number of equal parts along `axis`, or the parts between some indices.

    >>> mx.np.split(mx.np.arange(4), [1])
    [array([0.]), array([1., 2., 3.])]
    """
    parts = array_split(ary, indices_or_sections, axis)
    if parts[0].shape != parts[-1].shape and not ndim(indices_or_sections):
        raise ValueError(f"axis {axis} does not divide into {len(parts)} equal parts")
    return parts


def vsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """`split` along axis 0 of an array with two or more axes."""
    if ndim(ary) < 2:
        raise InvalidValueError("vsplit: needs an array with two or more axes")
    return split(ary, indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """`split` along axis 1, or along a vector."""
    return split(ary, indices_or_sections, 1 if ndim(ary) > 1 else 0)


def dsplit(ary: ArrayLike, indices_or_sections: ArrayLike) -> list[ndarray]:
    """`split` along axis 2."""
    return split(ary, indices_or_sections, 2)
