"""Operators that rearrange entries, or that use only an array's shape."""

from ndgrad.operator.shape.axes import (
    depth_to_space,
    flip,
    moveaxis,
    space_to_depth,
    swapaxes,
    transpose,
)
from ndgrad.operator.shape.joining import concat, concatenate, split, split_v2, stack
from ndgrad.operator.shape.like import ones_like, shape_array, size_array, zeros_like
from ndgrad.operator.shape.padding import diag, pad
from ndgrad.operator.shape.repeats import broadcast_axis, broadcast_like, broadcast_to, repeat, tile
from ndgrad.operator.shape.reshaping import expand_dims, flatten, reshape, reshape_like, squeeze
from ndgrad.operator.shape.slices import slice, slice_axis, slice_like

Concat, Flatten, Reshape, SliceChannel, SwapAxis = concat, flatten, reshape, split, swapaxes
Pad, broadcast_axes, crop, reverse = pad, broadcast_axis, slice, flip

__all__ = [
    "Concat",
    "Flatten",
    "Pad",
    "Reshape",
    "SliceChannel",
    "SwapAxis",
    "broadcast_axes",
    "broadcast_axis",
    "broadcast_like",
    "broadcast_to",
    "concat",
    "concatenate",
    "crop",
    "depth_to_space",
    "diag",
    "expand_dims",
    "flatten",
    "flip",
    "moveaxis",
    "ones_like",
    "pad",
    "repeat",
    "reshape",
    "reshape_like",
    "reverse",
    "shape_array",
    "size_array",
    "slice",
    "slice_axis",
    "slice_like",
    "space_to_depth",
    "split",
    "split_v2",
    "squeeze",
    "stack",
    "swapaxes",
    "tile",
    "transpose",
    "zeros_like",
]
