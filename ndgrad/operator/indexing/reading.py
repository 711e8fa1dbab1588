"""`x[key]`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ndgrad.core.array import CLASSES, wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import INPUT_ERRORS, MXNetError
from ndgrad.core.storage import Sparse, Storage, to_dense
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.backward import CHOICE, Kept, record
from ndgrad.operator.dispatch import failure
from ndgrad.operator.indexing.keys import Along, Key, parse, resolve
from ndgrad.operator.indexing.taking import take
from ndgrad.operator.registry import register
from ndgrad.operator.shape.regions import WHOLE, Region, ranges, read_region, region_gradient
from ndgrad.operator.shape.rows import summed

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray


def getitem(x: NDArray, key: Any) -> NDArray:
    """`x[key]`, by NumPy's rules, but a single entry has shape `(1,)` and indices may be floats.

    The result is a view if `x` is dense, `key` holds no array and the entries are contiguous.
    A CSR matrix keeps both its axes unless a single entry is read.
    """
    try:
        if type(x) is CLASSES["default"]:
            # Rows are read in every training loop, so they skip the parser and the dispatcher.
            data = x._data
            if type(key) is int and -len(data) <= key < len(data):
                rows = slice(key, key + 1 or None)
                return _view(x, data[key if data.ndim > 1 else rows], rows)
            if type(key) is slice and key.step is None:
                return _view(x, data[key], key)
        parsed = parse(key, x.shape, x._ctx)
        return _read(x, parsed) if x.stype == "default" else _read_sparse(x, parsed)
    except MXNetError:
        raise
    except INPUT_ERRORS as error:
        raise failure("getitem", error, [x._data]) from error


def _view(x: NDArray, values: Buffer, rows: slice) -> NDArray:
    view = wrap(values, x._ctx, x._version)
    if x._source is not None and mode.recording:
        record(_backward_getitem, (x,), (), ((rows,), None), view)
    return view


def _is_whole(part: Any) -> bool:
    return type(part) is slice and part == WHOLE


def _read(x: NDArray, key: Key) -> NDArray:
    if not key.arrays:
        return _getitem(x, params=key.basic(x.shape))
    used = [axis for axis, part in enumerate(key.parts) if not _is_whole(part)]
    if len(used) == 1:
        return take(x, key.arrays[0], used[0], "python")
    return _gather(x, *key.arrays, params=(key.parts,))


def _read_sparse(x: NDArray, key: Key) -> NDArray:
    """Read without making `x` dense, if the key allows: take by its array, slice by the rest."""
    parts = [part for part in key.parts if part is not ...]
    if all(map(_is_whole, parts)):
        return x
    if None in parts or len(key.arrays) > 1:
        return _read(x, key)
    if x.stype == "row_sparse" and type(parts[0]) is Along:
        rows = take(x, key.arrays[0], 0, "python")
        rest = (..., *parts[1:])
        return rows if all(map(_is_whole, parts[1:])) else getitem(rows, rest)
    if x.stype == "row_sparse" and key.arrays:
        return _read(x, key)
    for axis, part in enumerate(parts):
        if type(part) is Along:
            if key.arrays[0].ndim > 1:
                return _read(x, key)
            parts[axis] = WHOLE
            return getitem(take(x, key.arrays[0], axis, "python"), tuple(parts))
    region, shape = key.basic(x.shape)
    keeps_axes = x.stype == "csr" and slice in map(type, parts)
    return _getitem(
        x, params=(region, None if keeps_axes or int not in map(type, parts) else shape)
    )


@register("getitem", view=True)
def _getitem(xp: Xp, x: Storage, region: Region, shape: Shape | None) -> Storage:
    """The region; if `shape` is given, as a dense array of that shape."""
    values = read_region(xp, x, region)
    return values if shape is None else to_dense(xp, values).reshape(shape)


def _no_axis_is_dropped(x: Storage, region: Region, shape: Shape | None) -> bool:
    return shape is None


def _one_row_is_read(x: Storage, region: Region, shape: Shape | None) -> bool:
    return len(range(x.shape[0])[region[0]]) <= 1


_getitem.route("sparse", gives="same", when=_no_axis_is_dropped)(_getitem.kernel)
_getitem.route("sparse", gives="default", when=_one_row_is_read)(_getitem.kernel)


@_getitem.backward()
def _backward_getitem(xp: Xp, wrt: Wrt, dy: Storage, region: Region, shape: Shape | None) -> Any:
    if isinstance(dy, Sparse) and dy.shape != tuple(map(len, ranges(wrt[0].shape, region))):
        dy = to_dense(xp, dy)  # its rows are not rows of the input
    return region_gradient(xp, wrt[0], dy, region)


_backward_getitem.route("sparse", gives="same")(_backward_getitem.kernel)


@register("advanced_getitem", dtypes="any", variadic=True)
def _gather(xp: Xp, inputs: list[Buffer], parts: tuple[Any, ...]) -> Kept:
    key = resolve(xp, parts, inputs[1:])
    return Kept(inputs[0][key], key)


@_gather.backward(saves=(CHOICE,))
def _backward_gather(xp: Xp, wrt: Wrt, dy: Buffer, key: Any, parts: tuple[Any, ...]) -> Any:
    others = [None] * (len(wrt) - 1)
    if wrt[0] is None:
        return [None, *others]
    shape = wrt[0].shape
    origins = xp.arange(math.prod(shape)).reshape(shape)[key]
    return [summed(xp, dy, origins, (math.prod(shape),)).reshape(shape), *others]
