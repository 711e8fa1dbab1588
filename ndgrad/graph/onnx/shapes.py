"""Reshaping, slicing, joining and repeating."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from ndgrad.core.dtypes import INT64, Shape
from ndgrad.graph.onnx.builder import Builder, Size, Value
from ndgrad.graph.onnx.table import converts
from ndgrad.operator.arguments import Axis
from ndgrad.operator.shape.arguments import Ints, as_ints, ordered_axes
from ndgrad.operator.shape.slices import Bounds, region_between

_END = np.iinfo(INT64).max
_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def decoded(builder: Builder, old: Sequence[Size], codes: Shape) -> list[Size]:
    """The sizes that the codes of `Reshape` stand for, of which one may be -1."""
    sizes: list[Size] = []
    remaining = iter(codes)
    for code in remaining:
        used = len(old) if code == _KEEP_REST else 2 if code == _MERGE else 1
        read, old = old[:used], old[used:]
        if code == _MERGE:
            sizes.append(builder.count(read))
        elif code == _SPLIT:
            pair = next(remaining), next(remaining)
            sizes += [read[0] // max(pair) if size == _INFER else size for size in pair]
        else:
            sizes += read if code in (_KEEP, _KEEP_REST) else [code]
    return sizes


@converts("Reshape")
def _reshape(
    x: Value, *, shape: Ints | None, reverse: bool, target_shape: Ints | None, keep_highest: bool
) -> Value:
    codes, step = as_ints(shape, "shape"), -1 if reverse else 1
    if not codes and (target := as_ints(target_shape, "target_shape")):
        codes = tuple(size or _INFER for size in target)
        codes = (_KEEP, *codes[1:]) if keep_highest else codes
    return x.reshape(decoded(x.builder, x.sizes[::step], codes[::step])[::step])


@converts("reshape_like")
def _reshape_like(
    x: Value,
    like: Value,
    *,
    lhs_begin: int | None,
    lhs_end: int | None,
    rhs_begin: int | None,
    rhs_end: int | None,
) -> Value:
    sizes = x.sizes
    sizes[lhs_begin:lhs_end] = like.sizes[rhs_begin:rhs_end]
    return x.reshape(sizes)


converts("Flatten")(lambda x: x.op("Flatten", axis=1))
converts("expand_dims")(lambda x, *, axis: x.unsqueeze(axis))
converts("transpose")(lambda x, *, axes: x.transpose(axes or range(x.ndim)[::-1]))
converts("SwapAxis")(lambda x, *, dim1, dim2: swapped(x, dim1, dim2))
converts("moveaxis")(lambda x, *, source, destination: x.moveaxis(source, destination))
converts("depth_to_space")(lambda x, *, block_size: x.op("DepthToSpace", blocksize=block_size))
converts("space_to_depth")(lambda x, *, block_size: x.op("SpaceToDepth", blocksize=block_size))
converts("Concat")(lambda *inputs, builder, dim: builder.concat(inputs, dim))
converts("stack")(lambda *xs, builder, axis: builder.concat([x.unsqueeze(axis) for x in xs], axis))
converts("shape_array")(lambda x: x.op("Shape"))
converts("size_array")(lambda x: x.op("Size"))
converts("zeros_like")(lambda x: x.builder.full(x.sizes, 0, x.dtype))
converts("ones_like")(lambda x: x.builder.full(x.sizes, 1, x.dtype))


def swapped(x: Value, first: int, second: int) -> Value:
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return x.transpose(order)


@converts("squeeze")
def _squeeze(x: Value, *, axis: Axis) -> Value:
    axes = ordered_axes(axis, x.ndim) or [i for i, size in enumerate(x.example) if size == 1]
    return x.op("Squeeze", axes) if axes else x


@converts("slice")
def _slice(x: Value, *, begin: Bounds, end: Bounds, step: Bounds) -> Value:
    rows = []
    for axis, part in enumerate(region_between(begin, end, step, x.ndim)):
        first, last = (0, _END) if (part.step or 1) > 0 else (_END, -_END)
        start, stop = (b if a is None else a for a, b in ((part.start, first), (part.stop, last)))
        if (start, stop, part.step or 1) != (0, _END, 1):
            rows.append((start, stop, axis, part.step or 1))
    return x.op("Slice", *zip(*rows, strict=True)) if rows else x


@converts("slice_axis")
def _slice_axis(x: Value, *, axis: int, begin: int, end: int | None) -> Value:
    return x.part(axis, begin, _END if end is None else end)


@converts("slice_like")
def _slice_like(x: Value, like: Value, *, axes: Axis) -> Value:
    for axis in ordered_axes(axes, x.ndim) or range(x.ndim):
        x = x.part(axis, 0, like.size(axis))
    return x


@converts("reverse")
def flipped(x: Value, *, axis: Axis) -> Value:
    axes = ordered_axes(axis, x.ndim)
    return x.op("Slice", [_END] * len(axes), [-_END] * len(axes), axes, [-1] * len(axes))


@converts("SliceChannel")
def _split(x: Value, *, num_outputs: int, axis: int, squeeze_axis: bool) -> list[Value]:
    parts = x.builder.several("Split", num_outputs, x, axis=axis, num_outputs=num_outputs)
    return [part.op("Squeeze", [axis]) for part in parts] if squeeze_axis else parts


@converts("_split_v2")
def _split_v2(
    x: Value, *, indices: Shape, axis: int, squeeze_axis: bool, sections: int
) -> list[Value]:
    if sections:
        return _split(x, num_outputs=sections, axis=axis, squeeze_axis=squeeze_axis)
    bounds = itertools.pairwise([0, *indices[1:], _END])
    return [
        x.at(axis, start) if squeeze_axis else x.part(axis, start, stop) for start, stop in bounds
    ]


@converts("Pad")
def _pad(x: Value, *, mode: str, pad_width: Shape, constant_value: float) -> Value:
    widths = np.reshape(pad_width, (-1, 2)).T.reshape(-1)
    return x.op("Pad", widths.tolist(), constant_value if mode == "constant" else None, mode=mode)


def _stretched(x: Value, axes: Sequence[int], sizes: Sequence[Size]) -> Value:
    wanted: list[Size] = [1] * x.ndim
    for axis, size in zip(axes, sizes, strict=True):
        wanted[axis] = size
    return x.expand(wanted)


@converts("broadcast_to")
def _broadcast_to(x: Value, *, shape: Ints) -> Value:
    return x.expand([size or 1 for size in as_ints(shape, "shape")])


@converts("broadcast_axis")
def _broadcast_axis(x: Value, *, axis: Ints, size: Ints) -> Value:
    return _stretched(x, as_ints(axis, "axis"), as_ints(size, "size"))


@converts("broadcast_like")
def _broadcast_like(x: Value, like: Value, *, lhs_axes: Axis, rhs_axes: Axis) -> Value:
    if lhs_axes is None:
        return x.expand(like.sizes)
    sizes = list(map(like.size, as_ints(rhs_axes, "rhs_axes")))
    return _stretched(x, as_ints(lhs_axes, "lhs_axes"), sizes)


@converts("tile")
def _tile(x: Value, *, reps: Ints) -> Value:
    counts = as_ints(reps, "reps")
    x = x.unsqueeze(*range(len(counts) - x.ndim))
    return x.op("Tile", (1,) * (x.ndim - len(counts)) + counts)


@converts("repeat")
def _repeat(x: Value, *, repeats: int, axis: int | None) -> Value:
    x, axis = (x.reshape([-1]), 0) if axis is None else (x, axis % x.ndim)
    sizes = x.sizes
    sizes[axis] *= repeats
    return _stretched(x.unsqueeze(axis + 1), [axis + 1], [repeats]).reshape(sizes)


@converts("_contrib_arange_like")
def _arange_like(x: Value, *, start: float, step: float, repeat: int, axis: int | None) -> Value:
    sizes = x.sizes if axis is None else [x.size(axis)]
    steps = x.builder.arange(x.builder.count(sizes)) // repeat
    return (steps.cast(np.promote_types(x.dtype, np.float32)) * step + start).reshape(sizes)
