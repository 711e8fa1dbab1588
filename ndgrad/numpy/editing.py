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
    """A copy without the slices at `obj` along `axis`, or along the flattened array."""
    arr = as_array(arr)
    length = arr.size if axis is None else arr.shape[as_axis(axis, arr.ndim)]
    return take(arr, np.delete(np.arange(length), _as_index(obj)), axis)


@named
def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: int | None = None
) -> ndarray:
    """A copy with `values` put before the indices `obj` along `axis`, or the flattened array."""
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
    """A copy with borders. `pad_width` broadcasts to a width before and after for each axis.

    `mode` is "constant" (`constant_values`, which broadcast likewise, or 0), "edge", "reflect",
    "symmetric", "wrap", "maximum", "minimum" or "mean".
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
    """A copy of the diagonal `offset` places above the main one, as a new last axis."""
    a = as_array(a)
    if a.ndim < 2:
        raise ValueError("needs an array with two or more axes")
    return nd.diag(a, offset, axis1, axis2)


@named
def diag(array: ArrayLike, k: int = 0) -> ndarray:
    """A matrix with a vector on its `k`-th diagonal; or of a matrix, that diagonal."""
    array = as_array(array)
    if array.ndim not in (1, 2):
        raise ValueError("needs a vector or a matrix")
    return nd.diag(array, k)


def diagflat(array: ArrayLike, k: int = 0) -> ndarray:
    """A matrix with the flattened array on its `k`-th diagonal."""
    return diag(ravel(array), k)


@named
def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, out: ndarray | None = None
) -> ndarray:
    """The sum along a diagonal."""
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
    """A copy with zeros above the `k`-th diagonal of the last two axes."""
    return _triangle(m, k, lower=True)


@named
def triu(m: ArrayLike, k: int = 0) -> ndarray:
    """A copy with zeros below the `k`-th diagonal of the last two axes."""
    return _triangle(m, k, lower=False)
