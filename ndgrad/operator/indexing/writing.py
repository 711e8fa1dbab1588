"""`x[key] = value`. All is checked before the write begins, so a refused one changes nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core import storage
from ndgrad.core.array import Array, begin_write
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.errors import INPUT_ERRORS
from ndgrad.core.storage import Sparse, Storage
from ndgrad.operator.arguments import SCALAR_TYPES, as_scalar
from ndgrad.operator.conversion import moved
from ndgrad.operator.dispatch import failure
from ndgrad.operator.indexing.keys import parse, resolve
from ndgrad.operator.kernels.regions import ranges
from ndgrad.operator.routes import announce_fallback, fallback_refusal

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

_NAME = "setitem"


def setitem(x: NDArray, key: Any, value: Any) -> None:
    """`x[key] = value`, for a number, a list, a NumPy array or an NDArray on any device.

    The value is broadcast and takes the dtype of `x`. A sparse `x` takes only `x[:] = value`.
    """
    try:
        x._ctx._backend.run(_write if x.stype == "default" else _write_sparse, x, key, value)
    except INPUT_ERRORS as error:
        raise failure(_NAME, error, [x._data]) from error


def _as_values(x: NDArray, value: Any) -> Storage:
    """`value` as a NumPy scalar, or as storage on the device of `x`."""
    dtype: DType = x._data.dtype
    if isinstance(value, Array):
        return value._data if value._ctx is x._ctx else moved(value._data, value._ctx, x._ctx)
    if isinstance(value, SCALAR_TYPES):
        return dtype.type(as_scalar(value, dtype))
    values = np.asarray(value)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"cannot assign {type(value).__name__} of dtype {values.dtype}")
    return x._ctx._backend.upload(values.astype(dtype, copy=False))


def _fitted(xp: Xp, values: Storage, shape: Shape) -> Buffer:
    """`values`, dense and without spare leading axes, if they broadcast to `shape`."""
    given = values.shape
    spare = max(len(given) - len(shape), 0)
    pairs = zip(given[::-1], (*shape[::-1], *(1,) * spare), strict=False)
    if any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"cannot assign values of shape {given} to a part of shape {shape}")
    if isinstance(values, Sparse):
        announce_fallback(_NAME, [values], "")
        values = storage.to_dense(xp, values)
    return values.reshape(given[spare:]) if spare else values


def _write(xp: Xp, x: NDArray, key: Any, value: Any) -> None:
    data = x._data
    if type(key) is slice or (type(key) is int and data.ndim > 1):
        _write_view(xp, x, data[key], value)
    elif (parsed := parse(key, data.shape, x._ctx)).arrays:
        _scatter(xp, x, resolve(xp, parsed.parts, [each._data for each in parsed.arrays]), value)
    else:
        region, shape = parsed.basic(data.shape)
        # Only axes of size 1 come and go, so this is still a view.
        _write_view(xp, x, data[region].reshape(shape), value)


def _scatter(xp: Xp, x: NDArray, index: tuple[Any, ...], value: Any) -> None:
    data, values = x._data, _as_values(x, value)
    if values.ndim:
        values = _fitted(xp, values, _selected_shape(xp, data.shape, index))
        values = values.astype(data.dtype, copy=xp.may_share_memory(values, data))
    begin_write(_NAME, x, value)
    data[index] = values


def _selected_shape(xp: Xp, shape: Shape, index: tuple[Any, ...]) -> Shape:
    """The shape that `index` selects, found on stand-ins whose entries take no memory."""
    zeros = (np.broadcast_to(0, p.shape) if isinstance(p, xp.ndarray) else p for p in index)
    return tuple(np.empty(shape, np.dtype([]))[tuple(zeros)].shape)


def _write_view(xp: Xp, x: NDArray, view: Buffer, value: Any) -> None:
    values = _as_values(x, value)
    if values.shape and values.shape != view.shape:
        values = _fitted(xp, values, view.shape)
    # NumPy sees to an overlap by itself.
    if xp is not np and isinstance(values, xp.ndarray) and xp.may_share_memory(values, view):
        values = values.copy()
    begin_write(_NAME, x, value)
    storage.assign(xp, view, values)


def _write_sparse(xp: Xp, x: NDArray, key: Any, value: Any) -> None:
    data, shape, parts = x._data, x.shape, parse(key, x.shape, x._ctx).parts
    if set(map(type, parts)) != {slice} or ranges(shape, parts) != ranges(shape, ()):
        raise NotImplementedError("a sparse array can only be written whole: x[:] = value")
    values = _as_values(x, value)
    if isinstance(values, np.generic) and values == 0:
        values = storage.zeros(xp, shape, data.dtype, x.stype)
    elif values.shape != shape:
        values = _fitted(xp, values, shape)
        if refusal := fallback_refusal([data]):
            raise ValueError(f"the value fills every entry, and {refusal}")
        values = xp.broadcast_to(xp.asarray(values), shape)
    begin_write(_NAME, x, value)
    if values is not data:
        storage.assign(xp, data, values)
