"""`x[key] = value`. All is checked before the write begins, so a refused one changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ndgrad.core import storage
from ndgrad.core.array import Array, begin_write, wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import INPUT_ERRORS
from ndgrad.core.storage import Sparse, Storage, stored_values
from ndgrad.operator.arguments import SCALAR_TYPES, Scalar, as_scalar
from ndgrad.operator.builtin import composite, like_input
from ndgrad.operator.conversion import on_device
from ndgrad.operator.dispatch import failure
from ndgrad.operator.indexing.keys import Key, parse, resolve, selected_shape
from ndgrad.operator.kernels.regions import ranges
from ndgrad.operator.routes import announce_fallback, fallback_refusal

_NAME = "setitem"


def setitem(x: Array, key: Any, value: Any) -> None:
    """`x[key] = value`, for a number, a list, a NumPy array or an NDArray on any device.

    The value is broadcast and takes the dtype of `x`. A sparse `x` takes only `x[:] = value`.
    """
    try:
        parts = (key,)
        arrays: list[Array] = []
        if x.stype != "default" or not (type(key) is slice or (type(key) is int and x.ndim > 1)):
            parts, arrays = parse(key, x.shape, x._ctx)
        if isinstance(value, SCALAR_TYPES):
            _assign._call((x, None, *arrays), (parts, value), None)
        else:
            _assign._call((x, _as_array(x, value), *arrays), (parts, None), None)
    except INPUT_ERRORS as error:
        raise failure(_NAME, error, [x._spec]) from error


def _as_array(x: Array, value: object) -> Array:
    if isinstance(value, Array):
        return on_device(value, x._ctx)  # type: ignore[no-any-return]
    values = np.asarray(value)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"cannot assign {type(value).__name__} of dtype {values.dtype}")
    values = np.atleast_1d(values.astype(x._data.dtype, order="C", copy=False))
    array: Array = wrap(x._ctx._backend.upload(values), x._ctx)
    return array


@composite(_NAME, like_input, variadic=True, mutates=(0,))
def _assign(inputs: Sequence[Any], parts: tuple[object, ...], number: Scalar | None) -> Array:
    """The inputs are the target, the value unless that is a `number`, and the index arrays."""
    x, value, *arrays = inputs
    dtype = x._data.dtype
    values = dtype.type(as_scalar(number, dtype)) if value is None else value._data
    write = _write_sparse if x.stype != "default" else _scatter if arrays else _write_view
    x._ctx._backend.run(write, x, Key(parts, arrays), values, value)
    return x  # type: ignore[no-any-return]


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


def _scatter(xp: Xp, x: Array, key: Key, values: Buffer, value: Array | None) -> None:
    data, *arrays = (stored_values(each._data) for each in (x, *key.arrays))
    index = resolve(xp, key.parts, arrays)
    if values.ndim:
        values = _fitted(xp, values, selected_shape(data.shape, key.parts, arrays))
        values = values.astype(data.dtype, copy=bool(xp.may_share_memory(values, data)))
    begin_write(_NAME, x, value)
    data[index] = values


def _write_view(xp: Xp, x: Array, key: Key, values: Storage, value: Array | None) -> None:
    view = stored_values(x._data)[(*key.parts, ...)]  # with the ellipsis, even one entry is a view
    if values.shape and values.shape != view.shape:
        values = _fitted(xp, values, view.shape)
    begin_write(_NAME, x, value)
    storage.assign(xp, view, values)


def _write_sparse(xp: Xp, x: Array, key: Key, values: Storage, value: Array | None) -> None:
    data, shape, parts = x._data, x.shape, key.parts
    if set(map(type, parts)) != {slice} or ranges(shape, parts) != ranges(shape, ()):
        raise NotImplementedError("a sparse array can only be written whole: x[:] = value")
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
