"""Changing an array's shape, and the order of its axes and entries.

Arrays are contiguous, so a function that only changes the shape gives a view, and the others copy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.array import Array
from ndgrad.core.dtypes import Shape, ShapeLike
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import stored_values
from ndgrad.numpy.indexing import take
from ndgrad.numpy.operands import ArrayLike, as_array, device_of, into, named, on_host, sizes_of
from ndgrad.numpy.variants import variant
from ndgrad.operator.arguments import Axis, as_axis, as_int, one_of
from ndgrad.operator.shape.arguments import Ints, along, as_ints, as_tuple, ordered_axes
from ndgrad.operator.shape.reshaping import completed

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_to", "expand_dims",
    "flip", "fliplr", "flipud", "may_share_memory", "moveaxis", "ndim", "ravel", "repeat",
    "reshape", "resize", "roll", "rot90", "shape", "shares_memory", "size", "squeeze", "swapaxes",
    "tile", "transpose",
]  # fmt: skip

_SAME_SIZE = -2  # in `broadcast_to`


def shape(a: ArrayLike) -> Shape:
    """The size of each axis."""
    return a.shape if isinstance(a, Array) else on_host(a).shape


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike, axis: int | None = None) -> int:
    """The number of entries, or of those along `axis`."""
    return math.prod(shape(a)) if axis is None else shape(a)[axis]


def may_share_memory(a: ArrayLike, b: ArrayLike, max_work: int | None = None) -> bool:
    """Whether two arrays overlap. They are contiguous, so the answer is exact and takes no work."""
    if not (isinstance(a, Array) and isinstance(b, Array) and a._ctx is b._ctx):
        return False
    buffers = stored_values(a._data), stored_values(b._data)
    return bool(a._ctx._backend.run(lambda xp: xp.may_share_memory(*buffers)))


shares_memory = may_share_memory


@variant("reshape view")
def reshaped(x: Shaped, newshape: ShapeLike) -> tuple[Shape]:
    if newshape is None:
        raise TypeError("needs a shape")
    sizes = sizes_of(newshape, least=-1)
    return (completed(list(sizes), math.prod(x.shape))[: len(sizes)],)


def reshape(
    a: ArrayLike, newshape: ShapeLike, order: str = "C", out: ndarray | None = None
) -> ndarray:
    """A view with another shape, in which one size may be -1. The order "F" gives a copy.

    >>> mx.np.reshape(mx.np.arange(6), (-1, 2)).shape
    (3, 2)
    """
    if order == "C":
        return into(out, reshaped._call((as_array(a),), (newshape,), None))
    return into(out, _by_columns(a, newshape, order))


@named
def _by_columns(a: ArrayLike, newshape: ShapeLike, order: str) -> ndarray:
    one_of(order, ("C", "F", "A", "K"), "order")
    if order != "F":
        return reshape(a, newshape)
    return transpose(reshape(transpose(a), sizes_of(newshape, least=-1)[::-1]))


def ravel(x: ArrayLike, order: str = "C") -> ndarray:
    """The entries as a vector."""
    return reshape(x, -1, order)


@variant("expand_dims view")
def _expand_dims(x: Shaped, axis: Ints) -> tuple[Shape]:
    rank = x.ndim + len(as_tuple(axis))
    new, old = ordered_axes(axis, rank), iter(x.shape)
    return (tuple(1 if each in new else next(old) for each in range(rank)),)


def expand_dims(a: ArrayLike, axis: Ints) -> ndarray:
    """A view with new axes of size 1 at these places."""
    return _expand_dims._call((as_array(a),), (axis,), None)  # type: ignore[no-any-return]


@variant("squeeze view")
def _squeeze(x: Shaped, axis: Axis) -> tuple[Shape]:
    single = {each for each, length in enumerate(x.shape) if length == 1}
    dropped = single if axis is None else set(ordered_axes(axis, x.ndim))
    if not dropped <= single:
        raise ValueError(f"axis {axis} does not have size 1")
    return (tuple(length for each, length in enumerate(x.shape) if each not in dropped),)


def squeeze(a: ArrayLike, axis: Axis = None, out: ndarray | None = None) -> ndarray:
    """A view without the given axes of size 1, or without all of them."""
    return into(out, _squeeze._call((as_array(a),), (axis,), None))


def _at_least(
    arrays: Sequence[ArrayLike], padded: Callable[[Shape], Shape]
) -> ndarray | list[ndarray]:
    views = [reshape(x, padded(shape(x))) for x in arrays]
    return views[0] if len(views) == 1 else views


def with_rank(sizes: Shape, rank: int) -> Shape:
    """A shape with leading axes of size 1 added, until it has at least `rank`."""
    return (1,) * (rank - len(sizes)) + sizes


def with_depth(sizes: Shape) -> Shape:
    """The shape that `atleast_3d` gives."""
    return sizes if len(sizes) > 2 else (*with_rank(sizes, 2), 1)


def atleast_1d(*arys: ArrayLike) -> ndarray | list[ndarray]:
    """A view of each array with at least one axis."""
    return _at_least(arys, lambda sizes: with_rank(sizes, 1))


def atleast_2d(*arys: ArrayLike) -> ndarray | list[ndarray]:
    """A view of each array with at least two axes. A vector becomes a row."""
    return _at_least(arys, lambda sizes: with_rank(sizes, 2))


def atleast_3d(*arys: ArrayLike) -> ndarray | list[ndarray]:
    """A view of each array with at least three axes: `(1, n, 1)` or `(m, n, 1)`."""
    return _at_least(arys, with_depth)


@variant("broadcast_to")
def _broadcast_to(x: Shaped, shape: ShapeLike) -> tuple[Shape]:
    sizes = sizes_of(shape, least=_SAME_SIZE)
    pairs = zip(sizes, with_rank(x.shape, len(sizes)), strict=False)
    sizes = tuple(old if new == _SAME_SIZE else new for new, old in pairs)
    if np.broadcast_shapes(x.shape, sizes) != sizes:
        raise ValueError(f"cannot broadcast shape {x.shape} to {sizes}")
    return (sizes,)


def broadcast_to(array: ArrayLike, shape: ShapeLike) -> ndarray:
    """A copy broadcast to `shape`, in which -2 keeps a size."""
    return _broadcast_to(as_array(array), params=(shape,))


@named
def broadcast_arrays(*args: ArrayLike) -> list[ndarray]:
    """The arrays, broadcast to one shape."""
    arrays = [as_array(x, device_of(args)) for x in args]
    whole = np.broadcast_shapes(*(x.shape for x in arrays))
    return [x if x.shape == whole else broadcast_to(x, whole) for x in arrays]


def transpose(a: ArrayLike, axes: Axis = None) -> ndarray:
    """A copy with the axes in the order `axes`, or reversed."""
    return nd.transpose(as_array(a), axes)


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> ndarray:
    """A copy with two axes exchanged."""
    return nd.swapaxes(as_array(a), axis1, axis2)


def moveaxis(a: ArrayLike, source: Ints, destination: Ints) -> ndarray:
    """A copy with the axes `source` moved to `destination`. The others keep their order."""
    return nd.moveaxis(as_array(a), source, destination)


def flip(m: ArrayLike, axis: Axis = None, out: ndarray | None = None) -> ndarray:
    """A copy with the entries in reverse order along some axes, or along all."""
    m = as_array(m)
    return into(out, nd.flip(m, tuple(range(m.ndim)) if axis is None else axis))


def flipud(m: ArrayLike) -> ndarray:
    """`flip` along axis 0."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> ndarray:
    """`flip` along axis 1."""
    return flip(m, 1)


@named
def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> ndarray:
    """A copy turned `k` times by a right angle, from the first of `axes` towards the second."""
    first, second = ordered_axes(axes, ndim(m), "axes")
    turns = as_int(k, "k") % 4
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@named
def roll(a: ArrayLike, shift: Ints, axis: Axis = None) -> ndarray:
    """A copy shifted round along some axes, or along the flattened array."""
    a = as_array(a)
    if axis is None:
        return roll(ravel(a), shift, 0).reshape(a.shape)
    for steps, each in np.broadcast(as_ints(shift, "shift"), as_ints(axis, "axis")):
        each = as_axis(each, a.ndim)
        cut = int(-steps % max(a.shape[each], 1))
        a = nd.concat(a[along(each, slice(cut, None))], a[along(each, slice(cut))], dim=each)
    return a


def tile(A: ArrayLike, reps: Ints) -> ndarray:
    """The whole array repeated `reps[i]` times along axis `i`. Both align at the last axis."""
    return nd.tile(as_array(A), reps)


@named
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> ndarray:
    """Each entry a number of times, or its own number, along `axis` or the flattened array."""
    a = as_array(a)
    if isinstance(repeats, (int, np.integer)):
        return nd.repeat(a, int(repeats), axis)
    length = a.size if axis is None else a.shape[as_axis(axis, a.ndim)]
    return take(a, np.repeat(np.arange(length), on_host(repeats).astype(np.int64)), axis)


@named
def resize(a: ArrayLike, new_shape: ShapeLike) -> ndarray:
    """The entries repeated, or cut short, to fill another shape. No entries give zeros."""
    flat, sizes = ravel(a), sizes_of(new_shape)
    if not flat.size:
        return broadcast_to(flat.sum(dtype=flat.dtype), sizes)
    count = math.prod(sizes)
    return tile(flat, -(-count // flat.size))[:count].reshape(sizes)
