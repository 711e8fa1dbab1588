"""Convolution, pooling, resizing and warping."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from ndgrad.core.dtypes import FLOAT32, INT64, Shape
from ndgrad.graph.onnx.builder import Builder, Size, Value
from ndgrad.graph.onnx.formulas import printed
from ndgrad.graph.onnx.table import converts
from ndgrad.operator.spatial.resampling import PARITIES
from ndgrad.operator.spatial.windows import Sizes, as_sizes, is_channels_last


def _channels_first(x: Value, layout: str | None) -> Value:
    return x.moveaxis(-1, 1) if is_channels_last(layout, x.ndim) else x


def _in_layout(x: Value, layout: str | None) -> Value:
    return x.moveaxis(1, -1) if is_channels_last(layout, x.ndim) else x


def _per_axis(x: Value, value: Sizes, default: int) -> Shape:
    return as_sizes(value, x.ndim - 2, "a size", 0, default)


@converts("Convolution", "Convolution_v1")
def _convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    *,
    kernel: Sizes,
    stride: Sizes,
    dilate: Sizes,
    pad: Sizes,
    num_group: int,
    layout: str | None,
) -> Value:
    y = _channels_first(x, layout).op(
        "Conv",
        _channels_first(weight, layout),
        bias,
        kernel_shape=_per_axis(x, kernel, 1),
        strides=_per_axis(x, stride, 1),
        dilations=_per_axis(x, dilate, 1),
        pads=_per_axis(x, pad, 0) * 2,
        group=num_group,
    )
    return _in_layout(y, layout)


@converts("Deconvolution")
def _deconvolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    *,
    kernel: Sizes,
    stride: Sizes,
    dilate: Sizes = None,
    pad: Sizes,
    adj: Sizes = None,
    target_shape: Sizes = None,
    num_group: int,
    layout: str | None = None,
) -> Value:
    x = _channels_first(x, layout)
    size, steps, gaps = (np.array(_per_axis(x, each, 1)) for each in (kernel, stride, dilate))
    before, extra, target = (np.array(_per_axis(x, each, 0)) for each in (pad, adj, target_shape))
    after = before - extra
    if target.any():
        if not all(isinstance(each, int) for each in x.sizes[2:]):
            raise NotImplementedError("target_shape needs images of a fixed size")
        spare = (np.array(x.sizes[2:]) - 1) * steps + (size - 1) * gaps + 1 - target
        before, after = (spare + 1) // 2, spare // 2
    y = x.op(
        "ConvTranspose",
        _channels_first(weight, layout),
        bias,
        kernel_shape=size.tolist(),
        strides=steps.tolist(),
        dilations=gaps.tolist(),
        pads=[*before.tolist(), *after.clip(0).tolist()],
        output_padding=(-after).clip(0).tolist(),
        group=num_group,
    )
    return _in_layout(y, layout)


@converts("_contrib_DeformableConvolution", "_contrib_ModulatedDeformableConvolution")
def _deformable(
    x: Value,
    offset: Value,
    *others: Value | None,
    builder: Builder,
    kernel: Sizes,
    stride: Sizes,
    dilate: Sizes,
    pad: Sizes,
    num_group: int,
    num_deformable_group: int,
    layout: str | None,
) -> Value:
    """Each tap of each channel is sampled into a channel of its own, for a 1 by 1 convolution."""
    mask, weight, bias = (None, *others)[-3:]
    assert weight is not None
    size, count = _per_axis(x, kernel, 1), offset.sizes[2:]
    taps, grid = np.indices(size).reshape(2, -1, 1, 1), []
    offset = offset.reshape([-1, taps.shape[1], 2, *count])
    scales = mask and mask.reshape([-1, taps.shape[1], *count])
    for axis in (1, 0):
        first = taps[axis] * _per_axis(x, dilate, 1)[axis] - _per_axis(x, pad, 0)[axis]
        starts = builder.arange(count[axis]).along(axis, 2) * _per_axis(x, stride, 1)[axis]
        at = offset.at(2, axis) + (starts + first).cast(x.dtype)
        extent = builder.real(x.size(2 + axis), x.dtype)
        if mask is None:  # the images then end abruptly
            inside = ((at >= 0) & (at < extent)).cast(x.dtype)
            at, scales = at.op("Min", extent - 1), inside if scales is None else inside * scales
        grid.append(((2 * at + 1) / extent - 1).unsqueeze(4))
    points = builder.concat(grid, 4).reshape([offset.size(0), taps.shape[1], -1, 2])
    groups = x.reshape([-1, x.size(1) // num_deformable_group, *x.sizes[2:]])
    assert scales is not None
    read = groups.op("GridSample", points) * scales.reshape([offset.size(0), 1, taps.shape[1], -1])
    filters = weight.reshape([weight.size(0), -1, 1, 1])
    return read.reshape([x.size(0), -1, *count]).op("Conv", filters, bias, group=num_group)


def _padded(x: Value, before: Sequence[int], after: Sequence[int], number: float) -> Value:
    return x.op("Pad", [0, 0, *before, 0, 0, *after], number) if any([*before, *after]) else x


def _pool(
    x: Value, kind: str, size: Shape, stride: Shape, pad: Shape, after: Shape, counts_pad: bool
) -> Value:
    """The "max", "avg" or "sum" of windows. `after` is the padding and the overhang at the end."""
    window: dict[str, object] = {"kernel_shape": size, "strides": stride}
    if all(map(operator.lt, after, size)):  # so every window meets data, as runtimes require
        if kind == "max":
            return x.op("MaxPool", pads=pad + after, **window)
        if kind == "avg" and (pad == after or not counts_pad or not any(pad)):
            counted = int(counts_pad and pad == after)
            return x.op("AveragePool", pads=pad + after, count_include_pad=counted, **window)
    if kind == "sum":
        return _padded(x, pad, after, 0).op("AveragePool", **window) * math.prod(size)
    ones = x.builder.full([1, 1, *x.sizes[2:]], 1, x.dtype)
    mask = _padded(ones, pad, pad, kind == "avg" and counts_pad)
    overhang = list(map(operator.sub, after, pad))
    shares = _padded(mask, [0] * len(pad), overhang, 0).op("AveragePool", **window)
    if kind == "max":
        y = _padded(x, pad, after, -math.inf).op("MaxPool", **window)
    else:
        y = _padded(x, pad, after, 0).op("AveragePool", **window) / shares
    return (shares > 0).where(y, 0)


@converts("Pooling", "Pooling_v1")
def _pooling(
    x: Value,
    *,
    kernel: Sizes,
    pool_type: str,
    global_pool: bool,
    pooling_convention: str,
    stride: Sizes,
    pad: Sizes,
    p_value: int | None,
    count_include_pad: bool | None,
    layout: str | None,
) -> Value:
    x, power = _channels_first(x, layout), p_value if pool_type == "lp" else 1
    kind = "sum" if pool_type == "lp" else pool_type
    x = x if power == 1 else x.op("Pow", power)
    if global_pool and kind == "sum":
        y = x.reduce("Sum", range(2, x.ndim))
    elif global_pool:
        y = x.op("GlobalMaxPool" if kind == "max" else "GlobalAveragePool")
    else:
        size, steps, before = _per_axis(x, kernel, 1), _per_axis(x, stride, 1), _per_axis(x, pad, 0)
        # With this much overhang, the windows that fit are the convention's for any image size.
        reach = {"valid": (1,) * len(size), "full": steps, "same": size}[pooling_convention]
        after = tuple(a + b - 1 for a, b in zip(before, reach, strict=True))
        y = _pool(x, kind, size, steps, before, after, count_include_pad in (None, True))
    if power != 1:
        y = printed(lambda xp, y: xp.sqrt(y) if power == 2 else xp.cbrt(y), y)
    return _in_layout(y, layout)


def _averaging(x: Value, old: Size, new: int) -> Value:
    """The matrix, (new, old), of an adaptive average along one axis."""
    bins, pixels = x.builder.value(np.arange(new)[:, None]), x.builder.arange(old)
    inside = ((pixels >= bins * old // new) & (pixels * new < (bins + 1) * old)).cast(x.dtype)
    return inside / inside.reduce("Sum", [1])


@converts("_contrib_AdaptiveAvgPooling2D")
def _adaptive(x: Value, *, output_size: Sizes) -> Value:
    is_single = isinstance(output_size, tuple) and len(output_size) == 1
    size = _per_axis(x, output_size * 2 if is_single else output_size, 1)  # type: ignore[operator]
    if size == (1, 1):
        return x.op("GlobalAveragePool")
    pairs = list(zip(x.sizes[2:], size, strict=True))
    if all(isinstance(old, int) and old % new == 0 for old, new in pairs):
        blocks = [old // new for old, new in pairs]
        return x.op("AveragePool", kernel_shape=blocks, strides=blocks)
    down, across = (_averaging(x, *pair) for pair in pairs)
    return down @ (x @ across.transpose((1, 0)))


def _resized(x: Value, size: Sequence[Size], mode: str, coordinates: str) -> Value:
    sizes = [*x.sizes[:2], *size]
    options = {"mode": mode, "nearest_mode": "floor", "coordinate_transformation_mode": coordinates}
    return x.op("Resize", None, None, sizes, **options).knowing(sizes)


@converts("UpSampling")
def _upsampling(*inputs: Value, scale: int, sample_type: str, multi_input_mode: str) -> Value:
    x = inputs[0]
    if sample_type == "bilinear":
        if not inputs[1].is_fixed:
            raise NotImplementedError("it needs a weight of a fixed size")
        groups, _, size, _ = inputs[1].example
        return _deconvolution(
            x, inputs[1], None, kernel=size, stride=scale, pad=scale // 2, num_group=groups
        )
    target = [size * scale for size in x.sizes[2:]]
    large = [_resized(each, target, "nearest", "asymmetric") for each in inputs]
    if multi_input_mode == "concat":
        return x.builder.concat(large, 1)
    return functools.reduce(operator.add, large)


def _scaled(old: Size, scale: float) -> Size:
    if isinstance(old, int):
        return int(np.float32(old) * np.float32(scale))
    return (old.cast(FLOAT32) * scale).cast(INT64)


@converts("_contrib_BilinearResize2D")
def _bilinear_resize(
    x: Value,
    like: Value | None,
    *,
    height: int,
    width: int,
    scale_height: float | None,
    scale_width: float | None,
    mode: str,
    align_corners: bool,
) -> Value:
    def new_size(old: Size, given: int, scale: float | None) -> Size:
        if mode in PARITIES:
            remainder, move = PARITIES[mode]
            return old + (old + remainder) % 2 * move
        if scale is None:
            return given
        return (
            _scaled(old - old % 2, scale) + old % 2 if mode == "odd_scale" else _scaled(old, scale)
        )

    size = list(map(new_size, x.sizes[2:], (height, width), (scale_height, scale_width)))
    coordinates = "align_corners" if align_corners else "half_pixel"
    return _resized(x, size if like is None else like.sizes[2:], "linear", coordinates)


@converts("Crop")
def _crop(x: Value, *like: Value, offset: Sizes, h_w: Sizes, center_crop: bool) -> Value:
    size: Sequence[Size] = like[0].sizes[2:] if like else _per_axis(x, h_w, 0)
    for axis, (start, length) in enumerate(zip(_per_axis(x, offset, 0), size, strict=True), 2):
        first = (x.size(axis) - length) // 2 if center_crop else start
        x = x.part(axis, first, first + length)
    return x


@converts("BilinearSampler")
def _sampler(x: Value, grid: Value) -> Value:
    return x.op("GridSample", grid.moveaxis(1, -1), align_corners=1)


@converts("GridGenerator")
def _grid(x: Value, *, builder: Builder, transform_type: str, target_shape: Shape) -> Value:
    if transform_type == "affine":
        down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in target_shape), indexing="ij")
        even = np.stack([across, down, np.ones(target_shape)]).astype(x.dtype).reshape(3, -1)
        return (x.reshape([-1, 3]) @ even).reshape([-1, 2, *target_shape])
    planes = []
    for plane, axis in enumerate((3, 2)):
        moved = x.part(1, plane, plane + 1) + builder.arange(x.size(axis)).cast(x.dtype).along(
            axis, 4
        )
        planes.append(moved * 2 / builder.real(x.size(axis) - 1, x.dtype).op("Max", 1) - 1)
    return builder.concat(planes, 1)


@converts("SpatialTransformer")
def _transformer(x: Value, loc: Value, *, builder: Builder, target_shape: Shape) -> Value:
    grid = _grid(loc, builder=builder, transform_type="affine", target_shape=target_shape)
    return _sampler(x, grid)
