"""What parameters that are no plain arrays need done to their storage."""

from __future__ import annotations

from ndgrad.core import storage
from ndgrad.core.array import Array, Variable, begin_write, wrap
from ndgrad.core.backend import Xp
from ndgrad.core.spec import spec_of
from ndgrad.core.storage import RowSparse, Sparse, Storage
from ndgrad.operator.builtin import composite
from ndgrad.operator.kernels.patterns import values_at
from ndgrad.operator.sparse_sources import SparseSpec, fixed_pattern
from ndgrad.operator.updates import noise


@composite("resize_rows", None, mutates=(0,))
def resize_rows(array: Array, count: int) -> Array:
    """Give an array, and any gradient buffer, `count` rows. New ones are zero.

    A lookup that is already recorded stays valid when it grows.
    """
    for each in (array, array._source.grad) if type(array._source) is Variable else (array,):
        data = each._data = each._ctx._backend.run(_resized, each._data, count)
        each._spec, each._version = spec_of(data.shape, data.dtype, each.stype, each._ctx), [0, -1]
    if type(array._source) is Variable:
        array._source.spec = array._source.grad._spec
    return array


def _resized(xp: Xp, old: Storage, count: int) -> Storage:
    shape = count, *old.shape[1:]
    if isinstance(old, Sparse):
        kept = xp.flatnonzero(old.indices < count)
        return RowSparse(old.data[kept], old.indices[kept], shape)
    new = storage.stored_values(storage.zeros(xp, shape, old.dtype))
    new[: len(old)] = old[:count]
    return new


@composite("draw_rows", None, mutates=(0,))
def draw_rows(array: Array, is_normal: bool, scale: float) -> Array:
    """Fill an array with normal or uniform noise in one pass, unlike `nd.random` and a copy."""
    begin_write("draw_rows", array)
    backend, kind = array._ctx._backend, noise.normal if is_normal else noise.uniform
    backend.run(noise.fill_with_noise, array._data, kind, backend.draw_seed(), scale)
    return array


def fix_pattern(array: Array) -> None:
    """Have the gradient of a sparse variable computed at its stored entries alone."""
    variable, data = array._source, array._data
    assert isinstance(data, Sparse)
    if type(variable) is Variable and not data._shares_pattern(fixed_pattern(variable)):
        variable.spec = SparseSpec(variable.spec, data)


@composite("values_view", None, mutates=(0,))
def values_view(array: Array, like: Array) -> Array:
    """Give a sparse array the pattern of another, and return a dense view of its values."""
    data, pattern = array._data, like._data
    assert isinstance(data, Sparse) and isinstance(pattern, Sparse)
    if not data._shares_pattern(pattern):
        data.become(pattern.with_data(array._ctx._backend.run(values_at, data, pattern)))
    view: Array = wrap(data.data, array._ctx, array._version)
    return view
