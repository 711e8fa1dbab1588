"""Reading the region of an array that one slice per axis selects, and the gradient of that."""

from __future__ import annotations

import itertools
from typing import TypeAlias

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.canonical import merge_entries
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, convert, to_dense
from ndgrad.core.tape import Source
from ndgrad.operator.backward import Patch
from ndgrad.operator.kernels import csr

Region: TypeAlias = tuple[slice, ...]  # for the leading axes

WHOLE = slice(None)


def ranges(shape: Shape, region: Region) -> list[range]:
    """The indices that `region` selects on each axis. A slice that makes no sense raises."""
    pairs = itertools.zip_longest(shape, region, fillvalue=WHOLE)
    return [range(size)[part] for size, part in pairs]  # type: ignore[arg-type]


def region_shape(x: Shaped, region: Region) -> Shape:
    return tuple(map(len, ranges(x.shape, region)))


def _rising(data: Buffer, rows: Buffer, step: int, shape: Shape) -> RowSparse:
    if step < 0:
        data, rows = data[::-1].copy(), rows[::-1].copy()
    return RowSparse(data, rows, shape)


def read_region(xp: Xp, x: Storage, region: Region) -> Storage:
    if not isinstance(x, Sparse):
        return x[region] if region else x  # NumPy would make a scalar of an array with no axes
    rows, *others = ranges(x.shape, region)
    if isinstance(x, Csr):
        return csr.slice_columns(xp, csr.slice_rows(xp, x, rows), *others)
    low, high = sorted((rows[0], rows[-1])) if rows else (0, -1)
    first, last = (xp.searchsorted(x.indices, xp.asarray(row)).item() for row in (low, high + 1))
    slots, indices = csr.within(xp, x.indices[first:last], rows)
    data = xp.ascontiguousarray(x.data[(slice(first, last), *region[1:])][slots])
    return _rising(data, indices, rows.step, (len(rows), *data.shape[1:]))


def with_shape(xp: Xp, x: Storage, shape: Shape) -> Storage:
    """`x` with axes of size 1 added or dropped. It stays sparse if its rows stay rows."""
    if x.shape == shape:
        return x
    if isinstance(x, RowSparse) and x.shape[0] == shape[0]:
        return RowSparse(x.data.reshape(len(x.indices), *shape[1:]), x.indices, shape)
    return to_dense(xp, x).reshape(shape)


def region_gradient(xp: Xp, source: Source, dy: Storage, region: Region) -> Storage | Patch:
    """`dy` within `region` and zero elsewhere: sparse if `dy` is, or if `source` asks for that."""
    shape = source.shape
    selected = ranges(shape, region)
    dy = with_shape(xp, dy, tuple(map(len, selected)))
    if not isinstance(dy, Sparse) and source.stype == "default":
        return Patch(region, dy)
    rows = selected[0]
    if not isinstance(dy, Sparse):
        dy = RowSparse(dy, xp.arange(len(rows)), dy.shape)
        if source.stype == "csr":
            dy = convert(xp, dy, "csr")
    if isinstance(dy, Csr):
        pairs = zip(selected, dy.positions(xp), strict=True)
        down, across = (axis.start + axis.step * places for axis, places in pairs)
        return merge_entries(xp, dy.data, down, across, shape)
    data = xp.zeros((len(dy.indices), *shape[1:]), dy.dtype)
    data[(WHOLE, *region[1:])] = dy.data
    return _rising(data, rows.start + rows.step * dy.indices, rows.step, shape)
