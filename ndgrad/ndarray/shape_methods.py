"""NDArray's indexing, and its methods that rearrange entries."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ndgrad.core.array import Array
from ndgrad.core.errors import InvalidValueError, naming
from ndgrad.operator import fast_paths
from ndgrad.operator.arguments import Axis, Scalar
from ndgrad.operator.indexing import coordinates, taking
from ndgrad.operator.indexing.reading import basic_getitem, getitem
from ndgrad.operator.indexing.writing import setitem
from ndgrad.operator.shape import axes, joining, like, padding, repeats, reshaping, slices
from ndgrad.operator.shape.arguments import Ints
from ndgrad.operator.shape.slices import Bounds, region_between

if TYPE_CHECKING:
    from ndgrad.ndarray.ndarray import NDArray


class ShapeMethods(Array["NDArray"]):
    __slots__ = ()

    __getitem__ = fast_paths.indexing(getitem, basic_getitem)
    __setitem__ = setitem

    def __iter__(self) -> Iterator[NDArray]:
        return (self[row] for row in range(self.shape[0]))

    def slice_assign(
        self, rhs: NDArray | Scalar, begin: Bounds, end: Bounds, step: Bounds = None
    ) -> NDArray:
        """Write `rhs` into the region that `nd.slice` would read, and return this array."""
        with naming("slice_assign"):
            region = region_between(begin, end, step, self.ndim)
        setitem(self, region, rhs)
        return self  # type: ignore[return-value]

    def slice_assign_scalar(
        self, value: Scalar, begin: Bounds, end: Bounds, step: Bounds = None
    ) -> NDArray:
        """`slice_assign` of a number."""
        return self.slice_assign(value, begin, end, step)

    def reshape(self, *sizes: Ints, shape: Ints | None = None, reverse: bool = False) -> NDArray:
        """A view with another shape, given as numbers or as a sequence. See `nd.reshape`."""
        if shape is not None and sizes:
            raise InvalidValueError("reshape: the shape is given twice")
        codes = sizes[0] if len(sizes) == 1 else sizes or shape
        return reshaping.reshaped_view._call((self,), (codes, reverse, None, False), None)  # type: ignore[no-any-return]

    def flatten(self, inplace: bool = False) -> NDArray:
        """`nd.flatten` of this array: a copy, or with `inplace` a view."""
        return reshaping.flattened_view(self) if inplace else reshaping.flatten(self)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """`nd.expand_dims` of this array: a copy, or with `inplace` a view."""
        if inplace:
            return reshaping.expanded_view(self, params=(axis,))
        return reshaping.expand_dims(self, axis)

    def squeeze(self, axis: Axis = None, inplace: bool = False) -> NDArray:
        """`nd.squeeze` of this array: a copy, or with `inplace` a view."""
        if inplace:
            return reshaping.squeezed_view(self, params=(axis,))
        return reshaping.squeeze(self, axis)

    def broadcast_like(self, other: NDArray) -> NDArray:
        """A copy broadcast to the shape of `other`."""
        return repeats.broadcast_like(self, other)

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed. A vector gives itself."""
        return self if self.ndim == 1 else axes.transpose(self)  # type: ignore[return-value]

    broadcast_axes = repeats.broadcast_axis
    broadcast_to = repeats.broadcast_to
    depth_to_space = axes.depth_to_space
    diag = padding.diag
    flip = axes.flip
    one_hot = coordinates.one_hot
    ones_like = like.ones_like
    pad = padding.pad
    repeat = repeats.repeat
    reshape_like = reshaping.reshape_like
    shape_array = like.shape_array
    size_array = like.size_array
    slice = slices.slice
    slice_axis = slices.slice_axis
    slice_like = slices.slice_like
    space_to_depth = axes.space_to_depth
    split = joining.split
    split_v2 = joining.split_v2
    swapaxes = axes.swapaxes
    take = taking.take
    tile = repeats.tile
    transpose = axes.transpose
    zeros_like = like.zeros_like
