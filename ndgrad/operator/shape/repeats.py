"""Repeating entries: by broadcasting, whole, or one by one."""

from __future__ import annotations

import math
from collections.abc import Callable

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Storage
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import Axis, around, as_axis, as_int
from ndgrad.operator.builtin import Builtin, builtin, last_shape
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public
from ndgrad.operator.shape.arguments import Ints, as_ints, as_tuple, ordered_axes
from ndgrad.operator.tiers import widened

__all__ = ["broadcast_axes", "broadcast_axis", "broadcast_like", "broadcast_to", "repeat", "tile"]


def _broadcast(xp: Xp, x: Buffer, shape: Shape) -> Buffer:
    return xp.broadcast_to(x, shape)


def _broadcasting(check: Callable[..., tuple[Shape]]) -> Operator:
    """Make an operator of a check that works out the shape. The tape sums the gradient."""
    operator = Builtin(check.__name__.lstrip("_"), _broadcast, last_shape, fusion=Fusion.INJECTIVE)
    operator.check(check)
    operator.backward()(lambda xp, wrt, dy, shape: dy)
    return operator


def _reachable(old: Shape, new: Shape) -> tuple[Shape]:
    pairs = zip(old[::-1], new[::-1], strict=False)
    if len(new) < len(old) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"cannot broadcast shape {old} to {new}")
    return (new,)


def _with_sizes(old: Shape, axes: tuple[int, ...], sizes: Shape) -> tuple[Shape]:
    if len(axes) != len(sizes):
        raise ValueError(f"there are {len(sizes)} sizes for {len(axes)} axes")
    changes = dict(zip(axes, sizes, strict=True))
    return _reachable(old, tuple(changes.get(axis, size) for axis, size in enumerate(old)))


@public("broadcast_to")
def broadcast_to(data: Array[A], shape: Ints, out: A | None = None, name: str | None = None) -> A:
    """A copy with its axes of size 1 repeated to fill a larger shape.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        shape: The result's shape, which may have more axes at the front. A size of 0 keeps the size
            that the axis has.

    Examples:
        >>> mx.nd.broadcast_to(mx.nd.ones((1, 3)), (2, 0)).shape
        (2, 3)
    """
    return _broadcast_to(data, params=(shape,), out=out)


@_broadcasting
def _broadcast_to(x: Shaped, shape: Ints) -> tuple[Shape]:
    sizes = as_ints(shape, "shape", least=0)
    old = (1,) * (len(sizes) - x.ndim) + x.shape
    return _reachable(x.shape, tuple(new or size for new, size in zip(sizes, old, strict=False)))


@public("broadcast_axis", "broadcast_axes")
def broadcast_axis(
    data: Array[A],
    axis: Ints = (),
    size: Ints = (),
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy with the given axes of size 1 repeated to the given sizes.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The axis or axes to repeat.
        size: The new size of each of them.

    Examples:
        >>> mx.nd.broadcast_axis(mx.nd.ones((2, 1)), axis=1, size=3).shape
        (2, 3)
    """
    return _broadcast_axis(data, params=(axis, size), out=out)


@_broadcasting
def _broadcast_axis(x: Shaped, axis: Ints, size: Ints) -> tuple[Shape]:
    return _with_sizes(x.shape, ordered_axes(axis, x.ndim), as_ints(size, "size", least=0))


@public("broadcast_like")
def broadcast_like(
    lhs: Array[A],
    rhs: Array[A],
    lhs_axes: Axis = None,
    rhs_axes: Axis = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy with its axes of size 1 repeated to match the shape of another array.

    Storage types: `lhs` is dense, and `rhs` may have any type.

    Args:
        lhs: The array to broadcast.
        rhs: The array that gives the sizes. Its values are not read.
        lhs_axes: The only axes of `lhs` to broadcast. It is given together with `rhs_axes`.
        rhs_axes: For each of `lhs_axes`, the axis of `rhs` whose size it takes.
    """
    return _broadcast_like(lhs, rhs, params=(lhs_axes, rhs_axes), out=out)


@builtin("broadcast_like", last_shape, fusion=Fusion.INJECTIVE, dtypes="any")
def _broadcast_like(xp: Xp, x: Buffer, like: Storage, shape: Shape) -> Buffer:
    return xp.broadcast_to(x, shape)


_broadcast_like.route("default", "sparse", gives="default")(_broadcast_like.kernel)
_broadcast_like.backward()(lambda xp, wrt, dy, shape: (dy, None))


@_broadcast_like.check
def _check_broadcast_like(x: Shaped, like: Shaped, axes: Axis, like_axes: Axis) -> tuple[Shape]:
    if axes is None and like_axes is None:
        return _reachable(x.shape, like.shape)
    sizes = tuple(like.shape[as_axis(axis, like.ndim, "rhs_axes")] for axis in as_tuple(like_axes))
    return _with_sizes(x.shape, ordered_axes(axes, x.ndim, "lhs_axes"), sizes)


@public("tile")
def tile(data: Array[A], reps: Ints, out: A | None = None, name: str | None = None) -> A:
    """The whole array repeated along each axis, like tiles.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        reps: The number of repetitions along each axis. If it and the shape differ in length, ones
            are put in front of the shorter.

    Examples:
        >>> mx.nd.tile(mx.nd.array([1, 2]), 2).asnumpy()
        array([1., 2., 1., 2.], dtype=float32)
    """
    return _tile(data, params=(reps,), out=out)


def _tiled_shape(x: Shaped, reps: Shape) -> Shape:
    return tuple(map(int.__mul__, reps, (1,) * (len(reps) - x.ndim) + x.shape))


@builtin("tile", _tiled_shape, fusion=Fusion.INJECTIVE)
def _tile(xp: Xp, x: Buffer, reps: Shape) -> Buffer:
    return xp.tile(x, reps)


@_tile.check
def _check_tile(x: Shaped, reps: Ints) -> tuple[Shape]:
    counts = as_ints(reps, "reps", least=0)
    return ((1,) * (x.ndim - len(counts)) + counts,)


@_tile.backward()
@widened
def _backward_tile(xp: Xp, wrt: Wanted, dy: Buffer, reps: Shape) -> Buffer:
    shape = wrt[0].shape
    pairs = zip(reps, (1,) * (len(reps) - len(shape)) + shape, strict=True)
    tiles = dy.reshape(tuple(size for pair in pairs for size in pair))
    return tiles.sum(axis=tuple(range(0, tiles.ndim, 2))).reshape(shape)  # type: ignore[no-any-return]


@public("repeat")
def repeat(
    data: Array[A],
    repeats: int,
    axis: int | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy in which each entry appears several times in a row along an axis.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        repeats: How many times each entry appears.
        axis: The axis to repeat along. By default the array is flattened, and the result is a
            vector.

    Examples:
        >>> mx.nd.repeat(mx.nd.array([[1], [2]]), 2).asnumpy()
        array([1., 1., 2., 2.], dtype=float32)
    """
    return _repeat(data, params=(repeats, axis), out=out)


def _repeated_shape(x: Shaped, repeats: int, axis: int | None) -> Shape:
    if axis is None:
        return (math.prod(x.shape) * repeats,)
    return *x.shape[:axis], x.shape[axis] * repeats, *x.shape[axis + 1 :]


@builtin("repeat", _repeated_shape, fusion=Fusion.INJECTIVE)
def _repeat(xp: Xp, x: Buffer, repeats: int, axis: int | None) -> Buffer:
    return xp.repeat(x, repeats, axis)


@_repeat.check
def _check_repeat(x: Shaped, repeats: int, axis: int | None) -> tuple[int, int | None]:
    return as_int(repeats, "repeats", least=0), None if axis is None else as_axis(axis, x.ndim)


@_repeat.backward()
@widened
def _backward_repeat(xp: Xp, wrt: Wanted, dy: Buffer, repeats: int, axis: int | None) -> Buffer:
    shape = wrt[0].shape
    before, size, after = (1, math.prod(shape), 1) if axis is None else around(shape, axis, axis)
    return dy.reshape(before * size, repeats, after).sum(axis=1).reshape(shape)  # type: ignore[no-any-return]


broadcast_axes = broadcast_axis
