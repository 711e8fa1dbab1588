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
        """Write values into a region of the array, in place, and return the array.

        It does `self[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...] = rhs`.

        Args:
            rhs: An array that broadcasts to the region's shape, or a number.
            begin: The first index on each leading axis. An entry of None means from the start.
            end: The index to stop before on each of those axes. An entry of None means to the end.
            step: The step on each of those axes, by default 1.
        """
        with naming("slice_assign"):
            region = region_between(begin, end, step, self.ndim)
        setitem(self, region, rhs)
        return self  # type: ignore[return-value]

    def slice_assign_scalar(
        self, value: Scalar, begin: Bounds, end: Bounds, step: Bounds = None
    ) -> NDArray:
        """Fill a region of the array with a number, in place, and return the array.

        Args:
            value: The number.
            begin: The first index on each leading axis. An entry of None means from the start.
            end: The index to stop before on each of those axes. An entry of None means to the end.
            step: The step on each of those axes, by default 1.
        """
        return self.slice_assign(value, begin, end, step)

    def reshape(self, *sizes: Ints, shape: Ints | None = None, reverse: bool = False) -> NDArray:
        """A view of the same entries with another shape. `nd.reshape` gives a copy instead.

        A size of -1 is inferred from the others, and 0 keeps the size that the axis has.
        `nd.reshape` describes the other codes, -2, -3 and -4.

        Args:
            *sizes: The new shape, as separate numbers or as one sequence.
            shape: The new shape as a keyword, in place of `sizes`.
            reverse: Match the codes to the axes from the right.

        Examples:
            >>> x = mx.nd.zeros((2, 3, 4))
            >>> x.reshape(6, 4).shape, x.reshape((0, -1)).shape
            ((6, 4), (2, 12))
        """
        if shape is not None and sizes:
            raise InvalidValueError("reshape: the shape is given twice")
        codes = sizes[0] if len(sizes) == 1 else sizes or shape
        return reshaping.reshaped_view._call((self,), (codes, reverse, None, False), None)  # type: ignore[no-any-return]

    def flatten(self, inplace: bool = False) -> NDArray:
        """The array as a matrix: `(d0, d1, d2, ...)` becomes `(d0, d1 * d2 * ...)`.

        For a vector of all entries, use `reshape(-1)`.

        Args:
            inplace: Return a view rather than a copy. The array itself keeps its shape.
        """
        return reshaping.flattened_view(self) if inplace else reshaping.flatten(self)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """The array with a new axis of size 1.

        Args:
            axis: The position of the new axis in the result.
            inplace: Return a view rather than a copy. The array itself keeps its shape.
        """
        if inplace:
            return reshaping.expanded_view(self, params=(axis,))
        return reshaping.expand_dims(self, axis)

    def squeeze(self, axis: Axis = None, inplace: bool = False) -> NDArray:
        """The array without axes of size 1. If none would be left, the shape is `(1,)`.

        Args:
            axis: The axis or axes to remove, which must have size 1. By default, all such axes.
            inplace: Return a view rather than a copy. The array itself keeps its shape.
        """
        if inplace:
            return reshaping.squeezed_view(self, params=(axis,))
        return reshaping.squeeze(self, axis)

    def broadcast_like(self, other: NDArray) -> NDArray:
        """A copy broadcast to the shape of another array.

        Args:
            other: The array whose shape the result has. Its values are not read.
        """
        return repeats.broadcast_like(self, other)

    @property
    def T(self) -> NDArray:
        """A copy with the axes in reverse order. A vector gives itself, and a sparse matrix CSR."""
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
