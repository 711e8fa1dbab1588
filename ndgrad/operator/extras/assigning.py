"""Copies of an array with a part replaced, which is how a graph spells an assignment."""

from __future__ import annotations

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_scalar, check_count
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import ALL, builtin, like_input
from ndgrad.operator.kernels.regions import Region, region_shape
from ndgrad.operator.kernels.rows import valid_indices
from ndgrad.operator.registry import public
from ndgrad.operator.shape.slices import Bounds, region_between

__all__ = ["fill_element_0index", "reset_arrays"]


@public("slice_assign", "_crop_assign")
def _slice_assign(
    lhs: Array[A],
    rhs: Array[A],
    begin: Bounds,
    end: Bounds,
    step: Bounds = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy of `lhs`, with `rhs` in the part that `slice` would read."""
    return _assign(lhs, rhs, params=(0, begin, end, step), out=out)


@public("slice_assign", "_crop_assign_scalar")
def _slice_assign_scalar(
    data: Array[A],
    scalar: float = 0.0,
    begin: Bounds = None,
    end: Bounds = None,
    step: Bounds = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy of `data`, with `scalar` in the part that `slice` would read."""
    return _assign(data, None, params=(scalar, begin, end, step), out=out)


@builtin("slice_assign", like_input, optional=(1,))
def _assign(xp: Xp, x: Buffer, values: Buffer | None, scalar: float, region: Region) -> Buffer:
    y = x.copy()
    y[region] = scalar if values is None else values
    return y


@_assign.check
def _check_assign(
    x: Shaped, values: Shaped | None, scalar: float, begin: Bounds, end: Bounds, step: Bounds
) -> tuple[float, Region]:
    region = region_between(begin, end, step, x.ndim)
    shape = region_shape(x, region)
    if values is not None and values.shape != shape:
        raise ValueError(f"rhs must have the slice's shape, {shape}")
    return as_scalar(scalar, x.dtype), region


@_assign.backward()
def _backward_assign(xp: Xp, wrt: Wrt, dy: Buffer, scalar: float, region: Region) -> Gradients:
    return wrt[0] and _assign.kernel(xp, dy, None, 0, region), wrt[1] and dy[region]


@public("fill_element_0index")
def fill_element_0index(
    lhs: Array[A], mhs: Array[A], rhs: Array[A], out: A | None = None, name: str | None = None
) -> A:
    """Replace one element in each row of a copy of a matrix: `result[i, rhs[i]] = mhs[i]`.

    Storage types: dense only.

    Args:
        lhs: A matrix of shape `(rows, columns)`.
        mhs: The new values, of shape `(rows,)`.
        rhs: Their columns, of shape `(rows,)`. One that is out of range is refused.
    """
    return _fill(lhs, mhs, rhs, out=out)


@builtin("fill_element_0index", like_input, indices=(2,))
def _fill(xp: Xp, x: Buffer, values: Buffer, columns: Buffer) -> Kept:
    chosen = xp.arange(x.shape[1]) == valid_indices(xp, columns, x.shape[1], "raise")[:, None]
    return Kept(xp.where(chosen, values[:, None], x), chosen)


@_fill.check
def _check_fill(x: Shaped, values: Shaped, columns: Shaped) -> tuple[()]:
    if x.ndim != 2 or not values.shape == columns.shape == x.shape[:1]:
        raise ValueError("needs a matrix, and a value and a column for each of its rows")
    return ()


@_fill.backward(saves=(CHOICE,))
def _backward_fill(xp: Xp, wrt: Wrt, dy: Buffer, chosen: Buffer) -> Gradients:
    return xp.where(chosen, 0, dy), xp.where(chosen, dy, 0).sum(axis=1), None


@public("reset_arrays")
def reset_arrays(*data: Array[A], num_arrays: int | None = None, name: str | None = None) -> A:
    """Set several arrays to zero, in place.

    Storage types: dense only.

    Args:
        *data: Arrays of any shapes and dtypes, on one device.
        num_arrays: The number of arrays, which is checked if it is given.

    Returns:
        The first array.
    """
    return _reset(*data, params=(num_arrays,))


@builtin("reset_arrays", like_input, dtypes="any", variadic=True, mutates=ALL)
def _reset(xp: Xp, arrays: list[Buffer]) -> None:
    for x in arrays:
        x.fill(0)


@_reset.check
def _check_reset(arrays: list[Shaped], num_arrays: int | None) -> tuple[()]:
    check_count(arrays, num_arrays, "num_arrays")
    return ()
