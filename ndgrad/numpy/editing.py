"""Copies with entries added, removed or zeroed: borders, insertions, diagonals and triangles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.numpy import reductions
from ndgrad.numpy.creation import arange, asarray, full, zeros
from ndgrad.numpy.indexing import take
from ndgrad.numpy.joining import concatenate
from ndgrad.numpy.maths import chosen, rint
from ndgrad.numpy.operands import ArrayLike, as_array, into, named, on_host, retyped
from ndgrad.numpy.shapes import ravel, repeat
from ndgrad.operator.arguments import Scalar, as_axis, as_int, one_of

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = ["delete", "diag", "diagflat", "diagonal", "insert", "pad", "trace", "tril", "triu"]

_COPYING = "edge", "reflect", "symmetric", "wrap"
_STATISTICS = {"maximum": reductions.max, "minimum": reductions.min, "mean": reductions.mean}


def _as_index(obj: ArrayLike | slice) -> Buffer | slice:
    if isinstance(obj, slice):
        return obj
    values = on_host(obj)
    return values if values.dtype.kind == "b" else values.astype(np.int64)


@named
def delete(arr: ArrayLike, obj: ArrayLike | slice, axis: int | None = None) -> ndarray:
    """A copy without some of the slices along an axis.

    Args:
        arr: An array or a nested list.
        obj: The ones to leave out: an index, a slice, a vector of indices, or a bool for each.
        axis: The axis to work along. None flattens the array first.
    """
    arr = as_array(arr)
    length = arr.size if axis is None else arr.shape[as_axis(axis, arr.ndim)]
    return take(arr, np.delete(np.arange(length), _as_index(obj)), axis)


@named
def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: int | None = None
) -> ndarray:
    """A copy with values put in before some positions along an axis.

    Args:
        arr: An array or a nested list.
        obj: The positions in `arr`: an index, a slice or a vector of indices.
        values: What to insert. It is converted to the dtype of `arr`, and broadcasts to fill the
            new slices.
        axis: The axis to work along. None flattens the array first.
    """
    arr = as_array(arr)
    values = asarray(values, arr.dtype, arr._ctx)
    # Inserting the entries' numbers shows where each entry of the result comes from.
    old, new = np.split(np.arange(arr.size + values.size), [arr.size])
    origins = np.insert(old.reshape(arr.shape), _as_index(obj), new.reshape(values.shape), axis)
    return take(concatenate((arr, values), None), origins)


@named
def pad(
    x: ArrayLike,
    pad_width: ArrayLike,
    mode: str = "constant",
    *,
    constant_values: ArrayLike | None = None,
    reflect_type: str = "even",
) -> ndarray:
    """A copy with a border before and after each axis.

    NumPy's modes "linear_ramp", "median" and "empty", and its `stat_length`, are not offered.

    Args:
        x: An array or a nested list.
        pad_width: The widths: one number, one pair `(before, after)`, or a pair for each axis.
        mode: What fills a border: "constant"; "edge", the nearest entry; "reflect" or "symmetric",
            the mirror image without or with the edge; "wrap", the far side; or the "maximum",
            "minimum" or "mean" along the axis.
        constant_values: The values for "constant", laid out like `pad_width`; 0 by default.
        reflect_type: Must be "even".

    Examples:
        >>> mx.np.pad(mx.np.array([1, 2, 3]), (2, 1), "reflect")
        array([3., 2., 1., 2., 3., 2.])
    """
    one_of(mode, ("constant", *_COPYING, *_STATISTICS), "mode")
    one_of(reflect_type, ("even",), "reflect_type")
    if constant_values is not None and mode != "constant":
        raise ValueError(f"the mode {mode!r} takes no constant_values")
    x = as_array(x)
    widths = np.broadcast_to(on_host(pad_width), (x.ndim, 2)).tolist()
    widths = [[as_int(width, "pad_width", least=0) for width in pair] for pair in widths]
    fills = on_host(0 if constant_values is None else constant_values)
    if not x.ndim:
        return x.copy()
    if mode == "constant" and not fills.ndim:
        return nd.pad(x, mode, widths, fills.item())
    for axis, pair in enumerate(widths):
        if mode in _COPYING:
            x = take(x, np.pad(np.arange(x.shape[axis]), pair, mode), axis)  # type: ignore[call-overload]
        elif any(pair):
            values = np.broadcast_to(fills, (x.ndim, 2))[axis]
            before, after = (
                _border(x, axis, mode, width, value)
                for width, value in zip(pair, values, strict=True)
            )
            x = concatenate((before, x, after), axis)
    return x if np.any(widths) else x.copy()


def _border(x: ndarray, axis: int, mode: str, width: int, value: Scalar) -> ndarray:
    if mode == "constant":
        return full((*x.shape[:axis], width, *x.shape[axis + 1 :]), value, x.dtype, ctx=x._ctx)
    found = _STATISTICS[mode](x, axis, keepdims=True)  # type: ignore[operator]
    return repeat(found if found.dtype == x.dtype else retyped(rint(found), x.dtype), width, axis)


@named
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """The entries `a[i, i + offset]` of each matrix. Unlike NumPy's, it is a copy.

    Args:
        a: An array with two or more axes.
        offset: Which diagonal: 0 is the main one, and positive ones lie above it.
        axis1: The axis of the matrices' rows.
        axis2: The axis of their columns.

    Returns:
        An array without `axis1` and `axis2`, and with the diagonal as its last axis.
    """
    a = as_array(a)
    if a.ndim < 2:
        raise ValueError("needs an array with two or more axes")
    return nd.diag(a, offset, axis1, axis2)


@named
def diag(array: ArrayLike, k: int = 0) -> ndarray:
    """A square matrix with a vector on one diagonal; or, given a matrix, a copy of that diagonal.

    Args:
        array: A vector or a matrix.
        k: Which diagonal: 0 is the main one, and positive ones lie above it.
    """
    array = as_array(array)
    if array.ndim not in (1, 2):
        raise ValueError("needs a vector or a matrix")
    return nd.diag(array, k)


def diagflat(array: ArrayLike, k: int = 0) -> ndarray:
    """A square matrix with the flattened array on one diagonal, and zeros elsewhere.

    Args:
        array: An array or a nested list.
        k: Which diagonal: 0 is the main one, and positive ones lie above it.
    """
    return diag(ravel(array), k)


@named
def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, out: ndarray | None = None
) -> ndarray:
    """The sum of `a[i, i + offset]` over `i`, for each matrix. Unlike NumPy's, it has no `dtype`.

    Args:
        a: An array with two or more axes.
        offset: Which diagonal: 0 is the main one, and positive ones lie above it.
        axis1: The axis of the matrices' rows.
        axis2: The axis of their columns.
    """
    return into(out, reductions.sum(diagonal(a, offset, axis1, axis2), -1))


def _triangle(m: ArrayLike, k: int, lower: bool) -> ndarray:
    m = as_array(m)
    if not m.ndim:
        raise ValueError("needs an array with an axis")
    rows, columns = (arange(size, dtype="int64", ctx=m._ctx) for size in (m.shape * 2)[-2:])
    edge = rows.reshape(len(rows), 1) + as_int(k, "k")
    return chosen(columns <= edge if lower else columns >= edge, m, zeros((), m.dtype, ctx=m._ctx))


@named
def tril(m: ArrayLike, k: int = 0) -> ndarray:
    """The lower triangle: a copy with zeros above a diagonal.

    Args:
        m: A matrix, or a stack of them along leading axes. A vector is repeated as the rows of a
            square.
        k: Which diagonal: 0 is the main one, and positive ones lie above it.
    """
    return _triangle(m, k, lower=True)


@named
def triu(m: ArrayLike, k: int = 0) -> ndarray:
    """The upper triangle: a copy with zeros below a diagonal.

    Args:
        m: A matrix, or a stack of them along leading axes. A vector is repeated as the rows of a
            square.
        k: Which diagonal: 0 is the main one, and positive ones lie above it.
    """
    return _triangle(m, k, lower=False)
