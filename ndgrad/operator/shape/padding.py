"""Surrounding entries with others: borders, and the zeros around a diagonal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import Scalar, as_int, as_scalar, one_of
from ndgrad.operator.builtin import builtin
from ndgrad.operator.registry import public
from ndgrad.operator.shape.arguments import Ints, along, as_ints, as_tuple, ordered_axes
from ndgrad.operator.tiers import widened

__all__ = ["Pad", "diag", "pad"]

Widths: TypeAlias = tuple[tuple[int, int], ...]  # before and after, for each axis


@public("pad", "Pad")
def pad(
    data: Array[A],
    mode: str = "constant",
    pad_width: Sequence[Ints] = (),
    constant_value: Scalar = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy with borders added before and after each axis.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        mode: What fills the borders: `"constant"` for `constant_value`, `"edge"` for the outermost
            entry, or `"reflect"` for the entries mirrored about that one.
        pad_width: The widths for every axis, first axis first:
            `(before0, after0, before1, after1, ...)`, or the same in pairs. With `"reflect"`, each
            must be less than the size of its axis.
        constant_value: The value of the borders in mode `"constant"`.

    Examples:
        >>> mx.nd.pad(mx.nd.array([[1, 2]]), "constant", (0, 0, 1, 1)).asnumpy()
        array([[0., 1., 2., 0.]], dtype=float32)
        >>> mx.nd.pad(mx.nd.array([1, 2, 3]), "reflect", (2, 1)).asnumpy()
        array([3., 2., 1., 2., 3., 2.], dtype=float32)
    """
    return _pad(data, params=(mode, pad_width, constant_value), out=out)


@builtin("pad", lambda x, mode, widths, value: tuple(map(sum, widths, x.shape)))
def _pad(xp: Xp, x: Buffer, mode: str, widths: Widths, value: float) -> Buffer:
    if mode == "constant":
        return xp.pad(x, widths, constant_values=x.dtype.type(value))
    return xp.pad(x, widths, mode)


@_pad.check
def _check_pad(
    x: Shaped, mode: str, pad_width: Sequence[Ints], value: Scalar
) -> tuple[str, Widths, float]:
    one_of(mode, ("constant", "edge", "reflect"), "mode")
    flat = [width for item in as_tuple(pad_width) for width in as_ints(item, "pad_width", least=0)]
    if len(flat) != 2 * x.ndim:
        raise ValueError(f"pad_width needs two numbers for each axis, but is {pad_width}")
    widths = tuple(zip(flat[::2], flat[1::2], strict=True))
    for axis, size in enumerate(x.shape):
        widest = max(widths[axis])
        if widest and ((mode == "reflect" and widest >= size) or (mode == "edge" and not size)):
            raise ValueError(f"axis {axis} is too short for a border of {widest} in mode {mode!r}")
    return mode, widths, as_scalar(value, x.dtype)


@_pad.backward()
@widened
def _backward_pad(
    xp: Xp, wrt: Wanted, dy: Buffer, mode: str, widths: Widths, value: float
) -> Buffer:
    for axis, ((before, after), size) in enumerate(zip(widths, wrt[0].shape, strict=True)):
        head, tail = dy[along(axis, slice(before))], dy[along(axis, slice(before + size, None))]
        dy = dy[along(axis, slice(before, before + size))]
        if mode == "constant" or not (before or after):
            continue
        if mode == "edge":
            head, tail = head.sum(axis=axis, keepdims=True), tail.sum(axis=axis, keepdims=True)
            origins = slice(1), slice(size - 1, size)
        else:
            head, tail = xp.flip(head, axis), xp.flip(tail, axis)
            origins = slice(1, before + 1), slice(size - 1 - after, size - 1)
        dy = dy.copy()
        dy[along(axis, origins[0])] += head
        dy[along(axis, origins[1])] += tail
    return dy


@public("diag")
def diag(
    data: Array[A],
    k: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A diagonal of an array; or, given a vector, a square matrix with that vector on a diagonal.

    Storage types: dense only.

    Args:
        data: A vector, or an array with two or more axes.
        k: The diagonal: 0 is the main one, positive ones lie above it and negative ones below.
        axis1: The axis of the rows, unless `data` is a vector.
        axis2: The axis of the columns, unless `data` is a vector.

    Returns:
        For a vector, a matrix of `len(data) + abs(k)` rows. Otherwise an array without the two
        axes, and with the diagonal as its last axis.

    Examples:
        >>> mx.nd.diag(mx.nd.array([[1, 2], [3, 4]])).asnumpy()
        array([1., 4.], dtype=float32)
    """
    return _diag(data, params=(k, axis1, axis2), out=out)


def _diag_shape(x: Shaped, k: int, axes: tuple[int, ...]) -> Shape:
    if not axes:
        return (x.shape[0] + abs(k),) * 2
    length = min(x.shape[axes[0]] + min(k, 0), x.shape[axes[1]] - max(k, 0))
    return *(size for axis, size in enumerate(x.shape) if axis not in axes), max(length, 0)


@builtin("diag", _diag_shape)
def _diag(xp: Xp, x: Buffer, k: int, axes: tuple[int, ...]) -> Buffer:
    return xp.diagonal(x, k, *axes) if axes else xp.diag(x, k)


@_diag.check
def _check_diag(x: Shaped, k: int, axis1: int, axis2: int) -> tuple[int, tuple[int, ...]]:
    return as_int(k, "k"), () if x.ndim == 1 else ordered_axes((axis1, axis2), x.ndim)


@_diag.backward()
def _backward_diag(xp: Xp, wrt: Wanted, dy: Buffer, k: int, axes: tuple[int, ...]) -> Buffer:
    if not axes:
        return xp.diagonal(dy, k)
    dx = xp.zeros(dy.shape[:-1] + tuple(wrt[0].shape[axis] for axis in axes), dy.dtype)
    steps = xp.arange(dy.shape[-1])
    dx[..., steps + max(-k, 0), steps + max(k, 0)] = dy
    return xp.moveaxis(dx, (-2, -1), axes)


Pad = pad
