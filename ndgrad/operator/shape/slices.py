"""Copies of a region of an array."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Storage
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import Axis, as_axis, as_int
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import Builtin, builtin
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.kernels.regions import (
    WHOLE,
    Region,
    ranges,
    read_region,
    region_gradient,
    region_shape,
)
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public
from ndgrad.operator.shape.arguments import along, as_tuple, ordered_axes

__all__ = ["crop", "slice", "slice_axis", "slice_like"]

Bounds: TypeAlias = int | Sequence[int | None] | None


def _slicing(check: Callable[..., tuple[Region]]) -> Operator:
    """Make an operator of a check that works out the region."""
    operator = Builtin(
        check.__name__.lstrip("_"), read_region, region_shape, fusion=Fusion.INJECTIVE
    )
    operator.check(check)
    operator.route("sparse", gives="same")(read_region)
    gradient = operator.backward()(
        lambda xp, wrt, dy, region: region_gradient(xp, wrt[0], dy, region)
    )
    gradient.route("sparse", gives="same")(gradient.kernel)
    return operator


def region_between(begin: Bounds, end: Bounds, step: Bounds, ndim: int) -> Region:
    starts, stops = as_tuple(begin), as_tuple(end)
    steps = as_tuple(step) or (None,) * len(starts)
    if not len(starts) == len(stops) == len(steps) <= ndim:
        raise ValueError(
            f"begin {begin}, end {end} and step {step} must be equally long, with at most one "
            "entry for each axis"
        )
    return tuple(map(builtins.slice, starts, stops, steps))


@public("slice", "crop")
def slice(
    data: Array[A],
    begin: Bounds,
    end: Bounds,
    step: Bounds = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy of the region `data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`.

    As in Python, a negative index counts from the end, and a bound beyond the axis is clipped. Axes
    that have no bounds are taken whole.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: An array of any shape.
        begin: The first index on each leading axis. An entry of None means from the start.
        end: The index to stop before on each of those axes. An entry of None means to the end.
        step: The step on each of those axes, by default 1. A negative one goes backwards.

    Examples:
        >>> mx.nd.slice(mx.nd.array([[1, 2, 3], [4, 5, 6]]), (1, None), (2, 2)).asnumpy()
        array([[4., 5.]], dtype=float32)
    """
    return _slice(data, params=(begin, end, step), out=out)


@_slicing
def _slice(x: Shaped, begin: Bounds, end: Bounds, step: Bounds) -> tuple[Region]:
    region = region_between(begin, end, step, x.ndim)
    ranges(x.shape, region)
    return (region,)


@public("slice_axis")
def slice_axis(
    data: Array[A],
    axis: int,
    begin: int,
    end: int | None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy of the part `begin:end` of one axis.

    A negative index counts from the end. Bounds beyond the axis are refused.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: An array of any shape.
        axis: The axis to slice.
        begin: The first index.
        end: The index to stop before, or None for the end of the axis.

    Examples:
        >>> mx.nd.slice_axis(mx.nd.array([[1, 2, 3]]), axis=1, begin=1, end=None).asnumpy()
        array([[2., 3.]], dtype=float32)
    """
    return _slice_axis(data, params=(axis, begin, end), out=out)


@_slicing
def _slice_axis(x: Shaped, axis: int, begin: int, end: int | None) -> tuple[Region]:
    axis = as_axis(axis, x.ndim)
    size = x.shape[axis]
    bounds = as_int(begin, "begin"), size if end is None else as_int(end, "end")
    start, stop = (bound + size if bound < 0 else bound for bound in bounds)
    if not 0 <= start <= stop <= size:
        raise IndexError(f"{begin}:{end} is out of range for axis {axis}")
    return (along(axis, builtins.slice(start, stop)),)


@public("slice_like")
def slice_like(
    data: Array[A],
    shape_like: Array[A],
    axes: Axis = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy of the first entries along each axis, as many as another array has there.

    Storage types: CSR and row-sparse `data` stay sparse, and `shape_like` may have any type.

    Args:
        data: The array to slice.
        shape_like: The array that gives the sizes, which must not exceed those of `data`. Its
            values are not read.
        axes: The axes to slice, numbered as in `data`. By default it is all of them, and the arrays
            must then have equally many.

    Examples:
        >>> mx.nd.slice_like(mx.nd.ones((4, 5)), mx.nd.ones((2, 3)), axes=1).shape
        (4, 3)
    """
    return _slice_like(data, shape_like, params=(axes,), out=out)


@builtin(
    "slice_like",
    lambda x, like, region: region_shape(x, region),
    fusion=Fusion.INJECTIVE,
    dtypes="any",
)
def _slice_like(xp: Xp, x: Storage, like: Storage, region: Region) -> Storage:
    return read_region(xp, x, region)


_slice_like.route("sparse", "any", gives="same")(_slice_like.kernel)
_slice_like.route("default", "sparse", gives="default")(_slice_like.kernel)


@_slice_like.check
def _check_slice_like(x: Shaped, like: Shaped, axes: Axis) -> tuple[Region]:
    chosen = ordered_axes(axes, x.ndim)
    if not chosen and x.ndim != like.ndim:
        raise ValueError("without axes, the inputs must have the same number of axes")
    region = [WHOLE] * x.ndim
    for axis in chosen or range(x.ndim):
        if axis >= like.ndim or like.shape[axis] > x.shape[axis]:
            raise ValueError(f"shape_like does not fit within data on axis {axis}")
        region[axis] = builtins.slice(like.shape[axis])
    return (tuple(region),)


@_slice_like.backward()
def _backward_slice_like(xp: Xp, wrt: Wrt, dy: Storage, region: Region) -> Gradients:
    return wrt[0] and region_gradient(xp, wrt[0], dy, region), None


_backward_slice_like.route("sparse", gives="same")(_backward_slice_like.kernel)
crop = slice
