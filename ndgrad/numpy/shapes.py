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
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import stored_values
from ndgrad.numpy.indexing import take
from ndgrad.numpy.operands import (
    ArrayLike,
    as_array,
    as_stored,
    device_of,
    into,
    named,
    on_host,
    sizes_of,
)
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
    """The size of each axis, as a tuple.

    Args:
        a: An array, a nested list or a number.
    """
    return a.shape if isinstance(a, Array) else on_host(a).shape


def ndim(a: ArrayLike) -> int:
    """The number of axes.

    Args:
        a: An array, a nested list or a number.
    """
    return len(shape(a))


def size(a: ArrayLike, axis: int | None = None) -> int:
    """The number of entries.

    Args:
        a: An array, a nested list or a number.
        axis: An axis, to count only along it.
    """
    return math.prod(shape(a)) if axis is None else shape(a)[axis]


def may_share_memory(a: ArrayLike, b: ArrayLike, max_work: int | None = None) -> bool:
    """Whether two arrays overlap in memory. Unlike NumPy's, the answer is always exact.

    Args:
        a: An array. Anything else, such as a NumPy array, gives False.
        b: The other array.
        max_work: A limit on NumPy's search. Contiguous arrays need no search.
    """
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
    """The same entries in another shape, as a view that shares their memory.

    Args:
        a: An array, a nested list or a number.
        newshape: The sizes, of which one may be -1 to have it worked out. Unlike in `nd`, 0 is an
            empty axis.
        order: "C" reads and writes the entries row by row, as do "A" and "K". "F" goes column by
            column, and gives a copy.

    Examples:
        >>> mx.np.reshape(mx.np.arange(6), (-1, 2)).shape
        (3, 2)
    """
    if order == "C":
        return into(out, reshaped._call((as_array(a),), (newshape,), None))
    with naming("reshape"):
        one_of(order, ("C", "F", "A", "K"), "order")
        if order != "F":
            return reshape(a, newshape, out=out)
        return into(out, transpose(reshape(transpose(a), sizes_of(newshape, least=-1)[::-1])))


def ravel(x: ArrayLike, order: str = "C") -> ndarray:
    """The entries as a vector, which is a view that shares their memory.

    Args:
        x: An array, a nested list or a number.
        order: "C" reads and writes the entries row by row, as do "A" and "K". "F" goes column by
            column, and gives a copy.
    """
    return reshape(x, -1, order)


@variant("expand_dims view")
def _expand_dims(x: Shaped, axis: Ints) -> tuple[Shape]:
    rank = x.ndim + len(as_tuple(axis))
    new, old = ordered_axes(axis, rank), iter(x.shape)
    return (tuple(1 if each in new else next(old) for each in range(rank)),)


def expand_dims(a: ArrayLike, axis: Ints) -> ndarray:
    """A view with new axes of size 1.

    Args:
        a: An array, a nested list or a number.
        axis: The position of the new axis in the result, or those of several.
    """
    return _expand_dims._call((as_array(a),), (axis,), None)  # type: ignore[no-any-return]


@variant("squeeze view")
def _squeeze(x: Shaped, axis: Axis) -> tuple[Shape]:
    single = {each for each, length in enumerate(x.shape) if length == 1}
    dropped = single if axis is None else set(ordered_axes(axis, x.ndim))
    if not dropped <= single:
        raise ValueError(f"axis {axis} does not have size 1")
    return (tuple(length for each, length in enumerate(x.shape) if each not in dropped),)


def squeeze(a: ArrayLike, axis: Axis = None, out: ndarray | None = None) -> ndarray:
    """A view without axes of size 1.

    Args:
        a: An array, a nested list or a number.
        axis: The axis or axes to drop, which must have size 1. None means all that do.
    """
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
    """A view of each array with at least one axis.

    Args:
        *arys: Arrays, nested lists or numbers. One gives an array, and several give a list.
    """
    return _at_least(arys, lambda sizes: with_rank(sizes, 1))


def atleast_2d(*arys: ArrayLike) -> ndarray | list[ndarray]:
    """A view of each array with at least two axes. A vector becomes a row.

    Args:
        *arys: Arrays, nested lists or numbers. One gives an array, and several give a list.
    """
    return _at_least(arys, lambda sizes: with_rank(sizes, 2))


def atleast_3d(*arys: ArrayLike) -> ndarray | list[ndarray]:
    """A view of each array with at least three axes: `(1, n, 1)` or `(m, n, 1)`.

    Args:
        *arys: Arrays, nested lists or numbers. One gives an array, and several give a list.
    """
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
    """Repeat an array along new leading axes, and along its axes of size 1.

    Unlike NumPy's, the result is a copy, so it takes memory and can be written to.

    Args:
        array: An array, a nested list or a number.
        shape: The shape of the result. Unlike in NumPy, -2 keeps the size that the array has.
    """
    return _broadcast_to(as_array(array), params=(shape,))


@named
def broadcast_arrays(*args: ArrayLike) -> list[ndarray]:
    """A list of the arrays, broadcast to one shape. Unlike in NumPy, those that grow are copies.

    Args:
        *args: Arrays, nested lists or numbers.
    """
    arrays = [as_array(x, device_of(args)) for x in args]
    whole = np.broadcast_shapes(*(x.shape for x in arrays))
    return [x if x.shape == whole else broadcast_to(x, whole) for x in arrays]


def transpose(a: ArrayLike, axes: Axis = None) -> ndarray:
    """Put the axes in another order. Unlike NumPy's, the result is a copy.

    Args:
        a: An array, a nested list or a number.
        axes: For each axis of the result, the axis of `a` that it is. None reverses them.

    Examples:
        >>> mx.np.transpose(mx.np.ones((2, 3, 4)), (2, 0, 1)).shape
        (4, 2, 3)
    """
    return as_stored(nd.transpose(as_stored(a), axes))


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> ndarray:
    """Exchange two axes. Unlike NumPy's, the result is a copy.

    Args:
        a: An array, a nested list or a number.
        axis1: One axis.
        axis2: The other.
    """
    return nd.swapaxes(as_array(a), axis1, axis2)


def moveaxis(a: ArrayLike, source: Ints, destination: Ints) -> ndarray:
    """Move some axes, while the others keep their order. Unlike NumPy's, the result is a copy.

    Args:
        a: An array, a nested list or a number.
        source: The axis or axes to move.
        destination: The position of each in the result.
    """
    return nd.moveaxis(as_array(a), source, destination)


def flip(m: ArrayLike, axis: Axis = None, out: ndarray | None = None) -> ndarray:
    """Reverse the order of the entries along some axes. Unlike NumPy's, the result is a copy.

    Args:
        m: An array, a nested list or a number.
        axis: The axis or axes to reverse. None means all.
    """
    m = as_array(m)
    return into(out, nd.flip(m, tuple(range(m.ndim)) if axis is None else axis))


def flipud(m: ArrayLike) -> ndarray:
    """Reverse the order along axis 0, that of the rows. Unlike NumPy's, the result is a copy.

    Args:
        m: An array with at least one axis.
    """
    return flip(m, 0)


def fliplr(m: ArrayLike) -> ndarray:
    """Reverse the order along axis 1, that of the columns. Unlike NumPy's, the result is a copy.

    Args:
        m: An array with two or more axes.
    """
    return flip(m, 1)


@named
def rot90(m: ArrayLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> ndarray:
    """Turn an array by right angles. Unlike NumPy's, the result is a copy.

    Args:
        m: An array with two or more axes.
        k: The number of quarter turns, which may be negative.
        axes: The plane. The turn is from the first axis towards the second, which is anticlockwise
            for a matrix.
    """
    first, second = ordered_axes(axes, ndim(m), "axes")
    turns = as_int(k, "k") % 4
    flipped = flip(m, [(), (second,), (first, second), (first,)][turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


@named
def roll(a: ArrayLike, shift: Ints, axis: Axis = None) -> ndarray:
    """A copy with the entries shifted along some axes. Those that leave one end enter the other.

    Args:
        a: An array, a nested list or a number.
        shift: The number of places towards higher indices, or one for each axis.
        axis: The axis or axes. None shifts the flattened array, and keeps the shape.
    """
    a = as_array(a)
    if axis is None:
        return roll(ravel(a), shift, 0).reshape(a.shape)
    for steps, each in np.broadcast(as_ints(shift, "shift"), as_ints(axis, "axis")):
        each = as_axis(each, a.ndim)
        cut = int(-steps % max(a.shape[each], 1))
        a = nd.concat(a[along(each, slice(cut, None))], a[along(each, slice(cut))], dim=each)
    return a


def tile(A: ArrayLike, reps: Ints) -> ndarray:
    """Repeat the whole array along each axis.

    Args:
        A: An array, a nested list or a number.
        reps: The number of copies along each axis. If it is shorter or longer than the shape, the
            shorter of the two gets leading ones.

    Examples:
        >>> mx.np.tile(mx.np.array([1, 2]), 2)
        array([1., 2., 1., 2.])
    """
    return nd.tile(as_array(A), reps)


@named
def repeat(a: ArrayLike, repeats: ArrayLike, axis: int | None = None) -> ndarray:
    """Repeat each slice along an axis, with its copies next to it.

    Args:
        a: An array, a nested list or a number.
        repeats: The number of copies, or a vector with one number for each slice.
        axis: The axis that grows. None flattens `a` first.

    Examples:
        >>> mx.np.repeat(mx.np.array([1, 2]), 2)
        array([1., 1., 2., 2.])
    """
    a = as_array(a)
    if isinstance(repeats, (int, np.integer)):
        return nd.repeat(a, int(repeats), axis)
    length = a.size if axis is None else a.shape[as_axis(axis, a.ndim)]
    return take(a, np.repeat(np.arange(length), on_host(repeats).astype(np.int64)), axis)


@named
def resize(a: ArrayLike, new_shape: ShapeLike) -> ndarray:
    """Fill another shape with the flattened entries, repeated or cut short as needed.

    Args:
        a: An array or a nested list. An empty one gives zeros.
        new_shape: The shape of the result.
    """
    flat, sizes = ravel(a), sizes_of(new_shape)
    if not flat.size:
        return broadcast_to(flat.sum(dtype=flat.dtype), sizes)
    count = math.prod(sizes)
    return tile(flat, -(-count // flat.size))[:count].reshape(sizes)
