"""NDArray's indexing, and its methods that rearrange entries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.operator import fast_paths, indexing
from ndgrad.operator import shape as rearranging
from ndgrad.operator.arguments import Axis, Scalar
from ndgrad.operator.indexing.reading import basic_getitem, getitem
from ndgrad.operator.indexing.writing import setitem
from ndgrad.operator.shape import reshaping
from ndgrad.operator.shape.arguments import Ints
from ndgrad.operator.shape.slices import Bounds, region_between

if TYPE_CHECKING:
    from ndgrad.ndarray.ndarray import NDArray


class ShapeMethods:
    __slots__ = ()

    __getitem__ = fast_paths.indexing(getitem, basic_getitem)
    __setitem__ = setitem

    def __iter__(self: Any) -> Iterator[NDArray]:
        return (self[row] for row in range(len(self)))

    def slice_assign(
        self: Any, rhs: NDArray | Scalar, begin: Bounds, end: Bounds, step: Bounds = None
    ) -> NDArray:
        """Write `rhs` into the region that `nd.slice` would read, and return this array."""
        with naming("slice_assign"):
            region = region_between(begin, end, step, self.ndim)
        setitem(self, region, rhs)
        return self  # type: ignore[no-any-return]

    def slice_assign_scalar(
        self, value: Scalar, begin: Bounds, end: Bounds, step: Bounds = None
    ) -> NDArray:
        """`slice_assign` of a number."""
        return self.slice_assign(value, begin, end, step)

    def reshape(
        self: Any, *sizes: Ints, shape: Ints | None = None, reverse: bool = False
    ) -> NDArray:
        """A view with another shape, given as numbers or as a sequence. See `nd.reshape`."""
        if shape is not None and sizes:
            raise InvalidValueError("reshape: the shape is given twice")
        codes = sizes[0] if len(sizes) == 1 else sizes or shape
        return reshaping.reshaped_view._call((self,), (codes, reverse, None, False), None)  # type: ignore[no-any-return]

    def flatten(self: Any, inplace: bool = False) -> NDArray:
        """`nd.flatten` of this array: a copy, or with `inplace` a view."""
        return reshaping.flattened_view(self) if inplace else reshaping.flatten(self)

    def expand_dims(self: Any, axis: int, inplace: bool = False) -> NDArray:
        """`nd.expand_dims` of this array: a copy, or with `inplace` a view."""
        if inplace:
            return reshaping.expanded_view(self, params=(axis,))
        return reshaping.expand_dims(self, axis)

    def squeeze(self: Any, axis: Axis = None, inplace: bool = False) -> NDArray:
        """`nd.squeeze` of this array: a copy, or with `inplace` a view."""
        if inplace:
            return reshaping.squeezed_view(self, params=(axis,))
        return reshaping.squeeze(self, axis)

    def broadcast_like(self: Any, other: NDArray) -> NDArray:
        """A copy broadcast to the shape of `other`."""
        return rearranging.broadcast_like(self, other)

    @property
    def T(self: Any) -> NDArray:
        """A copy with the axes reversed. A vector gives itself."""
        return self if self.ndim == 1 else rearranging.transpose(self)

    broadcast_axes = rearranging.broadcast_axis
    broadcast_to = rearranging.broadcast_to
    depth_to_space = rearranging.depth_to_space
    diag = rearranging.diag
    flip = rearranging.flip
    one_hot = indexing.one_hot
    ones_like = rearranging.ones_like
    pad = rearranging.pad
    repeat = rearranging.repeat
    reshape_like = rearranging.reshape_like
    shape_array = rearranging.shape_array
    size_array = rearranging.size_array
    slice = rearranging.slice
    slice_axis = rearranging.slice_axis
    slice_like = rearranging.slice_like
    space_to_depth = rearranging.space_to_depth
    split = rearranging.split
    split_v2 = rearranging.split_v2
    swapaxes = rearranging.swapaxes
    take = indexing.take
    tile = rearranging.tile
    transpose = rearranging.transpose
    zeros_like = rearranging.zeros_like
