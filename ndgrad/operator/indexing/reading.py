"""`x[key]`."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import INPUT_ERRORS, MXNetError
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import RowSparse, Storage, to_dense
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import failure
from ndgrad.operator.indexing.keys import Along, Key, parse, resolve, selected_shape
from ndgrad.operator.indexing.taking import take
from ndgrad.operator.kernels.regions import (
    WHOLE,
    Region,
    read_region,
    region_gradient,
    region_shape,
    with_shape,
)
from ndgrad.operator.kernels.rows import summed
from ndgrad.operator.plan import Fusion
from ndgrad.operator.segments.entries import entries_at


def getitem(x: Array[A], key: Any) -> A:
    """`x[key]`, by NumPy's rules, but a single entry has shape `(1,)` and indices may be floats.

    The result is a view if `x` is dense, `key` holds no array and the entries are contiguous.
    A CSR matrix keeps both its axes unless a single entry is read.
    """
    try:
        parsed = parse(key, x.shape, x._ctx)
        return _read(x, parsed) if x.stype == "default" else _read_sparse(x, parsed)
    except MXNetError:
        raise
    except INPUT_ERRORS as error:
        raise failure("getitem", error, [x._spec]) from error


def _is_whole(part: object) -> bool:
    return type(part) is slice and part == WHOLE


def _read(x: Array[A], key: Key) -> A:
    if not key.arrays:
        return basic_getitem(x, params=key.basic(x))
    used = [axis for axis, part in enumerate(key.parts) if not _is_whole(part)]
    if len(used) == 1:
        return take(x, key.arrays[0], used[0], "python")
    return _gather(x, *key.arrays, params=(key.parts,))


def _read_sparse(x: Array[A], key: Key) -> A:
    """Read without making `x` dense, if the key allows: take by its array, slice by the rest."""
    parts = [part for part in key.parts if part is not ...]
    kinds = list(map(type, parts))
    if all(map(_is_whole, parts)):
        return x  # type: ignore[return-value]
    if x.ndim == 2 and kinds == [Along, Along]:
        return entries_at(x, *key.arrays)
    if None in parts or len(key.arrays) > 1:
        return _read(x, key)
    if not key.arrays:
        region, shape = key.basic(x)
        keeps_axes = int not in kinds or (x.stype == "csr" and slice in kinds)
        return basic_getitem(x, params=(region, None if keeps_axes else shape))
    axis, (indices,) = kinds.index(Along), key.arrays
    if indices.ndim > 1 if x.stype == "csr" else axis > 0:
        return _read(x, key)
    taken = take(x, indices, axis, "python")
    parts[axis] = WHOLE
    return taken if all(map(_is_whole, parts)) else getitem(taken, (..., *parts))


@builtin(
    "getitem",
    lambda x, region, shape: region_shape(x, region) if shape is None else shape,
    attributes=("region", "shape"),
    fusion=Fusion.INJECTIVE,
    view=True,
)
def basic_getitem(xp: Xp, x: Storage, region: Region, shape: Shape | None) -> Storage:
    values = read_region(xp, x, region)
    return values if shape is None else with_shape(xp, values, shape)


def _no_axis_is_dropped(x: Shaped, region: Region, shape: Shape | None) -> bool:
    return shape is None


def _one_row_is_read(x: Shaped, region: Region, shape: Shape) -> bool:
    return len(range(x.shape[0])[region[0]]) == 1


def _rows_stay_rows(x: Shaped, region: Region, shape: Shape) -> bool:
    return len(range(x.shape[0])[region[0]]) == shape[0]


basic_getitem.route("sparse", gives="same", when=_no_axis_is_dropped)(basic_getitem.kernel)


@basic_getitem.route("sparse", gives="default", when=_one_row_is_read)
def _get_row(xp: Xp, x: Storage, region: Region, shape: Shape) -> Buffer:
    return to_dense(xp, read_region(xp, x, region)).reshape(shape)


basic_getitem.route("row_sparse", gives="row_sparse", when=_rows_stay_rows)(basic_getitem.kernel)


@basic_getitem.backward()
def _backward_getitem(
    xp: Xp, wrt: Wanted, dy: Storage, region: Region, shape: Shape | None
) -> Gradients:
    return region_gradient(xp, wrt[0], dy, region)


_backward_getitem.route("sparse", gives="same")(_backward_getitem.kernel)


@builtin(
    "advanced_getitem",
    lambda inputs, parts: selected_shape(inputs[0].shape, parts, inputs[1:]),
    dtypes="any",
    variadic=True,
)
def _gather(xp: Xp, inputs: list[Buffer], parts: tuple[object, ...]) -> Kept:
    key = resolve(xp, parts, inputs[1:])
    return Kept(inputs[0][key], key)


@_gather.backward(saves=(CHOICE,))
def _backward_gather(
    xp: Xp, wrt: Wrt, dy: Buffer, key: Any, parts: tuple[object, ...]
) -> Gradients:
    x, others = wrt[0], [None] * (len(wrt) - 1)
    if x is None:
        return [None, *others]
    if x.stype == "default" or type(parts[0]) is not Along:
        return [_added_at(xp, dy, key, x.shape), *others]
    rows = xp.unique(key[0])
    data = _added_at(xp, dy, (xp.searchsorted(rows, key[0]), *key[1:]), (len(rows), *x.shape[1:]))
    return [RowSparse(data, rows, x.shape), *others]


def _added_at(xp: Xp, values: Buffer, key: Any, shape: Shape) -> Buffer:
    """Zeros of `shape`, with `values` added at `key`."""
    places = 0
    for axis, size in enumerate(shape):
        steps = xp.arange(size).reshape((size,) + (1,) * (len(shape) - axis - 1))
        places = places * size + xp.broadcast_to(steps, shape)[key]
    return summed(xp, values, places, (math.prod(shape),)).reshape(shape)  # type: ignore[arg-type]
