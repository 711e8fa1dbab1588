"""Convolutions whose taps are moved by learned offsets."""

from __future__ import annotations

import math
from typing import NamedTuple

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.matmul import multiply, transposed
from ndgrad.operator.kernels.totals import bias_gradient
from ndgrad.operator.registry import public
from ndgrad.operator.spatial.convolution import filter_shapes
from ndgrad.operator.spatial.interpolation import Points, locate
from ndgrad.operator.spatial.windows import Sizes, Windows, as_windows, image_size
from ndgrad.operator.tiers import widened

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


@public("DeformableConvolution", "_contrib_DeformableConvolution")
def DeformableConvolution(
    data: Array[A],
    offset: Array[A],
    weight: Array[A],
    bias: Array[A] | None = None,
    kernel: Sizes = None,
    stride: Sizes = None,
    dilate: Sizes = None,
    pad: Sizes = None,
    num_filter: int | None = None,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    layout: str | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply a 2-D convolution in which each element of each window is moved by an offset.

    Points between pixels are interpolated bilinearly. A point that lies before the first pixel, or
    a whole pixel past the last, reads zero. An axis of size `n` gives
    `(n + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1` outputs.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, height, width)`.
        offset: Displacements in pixels, of shape `(batch, num_deformable_group * kernel_height *
            kernel_width * 2, *output_size)`. Each pair of channels holds the move down and then the
            move right.
        weight: The filters, of shape `(num_filter, channels / num_group, *kernel)`.
        bias: A vector of shape `(num_filter,)`.
        kernel: The size of a filter. It is required.
        stride: The step from one window to the next; 1 if left out.
        dilate: The step between a window's elements; 1 if left out.
        pad: The number of zeros added at both ends of an axis; 0 if left out.
        num_filter: The number of output channels. It is required.
        num_group: The number of groups into which the channels and the filters are split. A filter
            sees only the channels of its own group.
        num_deformable_group: The number of groups of channels, each with offsets of its own.
        workspace: Accepted for compatibility; it has no effect.
        no_bias: Must be true exactly when `bias` is left out.
        layout: Only "NCHW" is supported.

    Returns:
        An array of shape `(batch, num_filter, *output_size)`.
    """
    params = kernel, stride, dilate, pad, num_filter, num_group, num_deformable_group, no_bias
    return _deformable(data, offset, None, weight, bias, params=(*params, layout), out=out)


@public("DeformableConvolution", "_contrib_ModulatedDeformableConvolution")
def ModulatedDeformableConvolution(
    data: Array[A],
    offset: Array[A],
    mask: Array[A],
    weight: Array[A],
    bias: Array[A] | None = None,
    kernel: Sizes = None,
    stride: Sizes = None,
    dilate: Sizes = None,
    pad: Sizes = None,
    num_filter: int | None = None,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    im2col_step: int = 64,
    layout: str | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply a deformable convolution that also scales each sampled value by a mask (DCNv2).

    Points between pixels are interpolated bilinearly, with zeros all around the image. An axis of
    size `n` gives `(n + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1` outputs.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, height, width)`.
        offset: Displacements in pixels, of shape `(batch, num_deformable_group * kernel_height *
            kernel_width * 2, *output_size)`. Each pair of channels holds the move down and then the
            move right.
        mask: The factors, shaped like `offset` but with half as many channels.
        weight: The filters, of shape `(num_filter, channels / num_group, *kernel)`.
        bias: A vector of shape `(num_filter,)`.
        kernel: The size of a filter. It is required.
        stride: The step from one window to the next; 1 if left out.
        dilate: The step between a window's elements; 1 if left out.
        pad: The number of zeros added at both ends of an axis; 0 if left out.
        num_filter: The number of output channels. It is required.
        num_group: The number of groups into which the channels and the filters are split. A filter
            sees only the channels of its own group.
        num_deformable_group: The number of groups of channels, each with offsets of its own.
        workspace: Accepted for compatibility; it has no effect.
        no_bias: Must be true exactly when `bias` is left out.
        im2col_step: Accepted for compatibility; it has no effect.
        layout: Only "NCHW" is supported.

    Returns:
        An array of shape `(batch, num_filter, *output_size)`.
    """
    params = kernel, stride, dilate, pad, num_filter, num_group, num_deformable_group, no_bias
    return _deformable(data, offset, mask, weight, bias, params=(*params, layout), out=out)


class _Layout(NamedTuple):
    """Taps are read in the order (image, window, tap, deformable group), with channels last."""

    windows: Windows
    groups: int
    deformable_groups: int

    def by_tap(self, x: Buffer) -> Buffer:
        """Offsets on one axis, or a mask, as (batch, *count, *size, deformable groups)."""
        split = x.reshape(len(x), self.deformable_groups, *self.windows.size, *self.windows.count)
        return split.transpose(0, 4, 5, 2, 3, 1)

    def by_channel(self, values: Buffer, batch: int) -> Buffer:
        """The reverse of `by_tap`."""
        size, count = math.prod(self.windows.size), self.windows.count
        split = values.reshape(batch, *count, size, self.deformable_groups)
        return split.transpose(0, 4, 3, 1, 2).reshape(batch, self.deformable_groups * size, *count)

    def grouped(self, taps: Buffer, batch: int, channels: int) -> Buffer:
        """Values of taps as (groups, windows, taps * channels of a group)."""
        count, size = batch * math.prod(self.windows.count), math.prod(self.windows.size)
        split = taps.reshape(count, size, self.groups, channels)
        return split.transpose(2, 0, 1, 3).reshape(self.groups, count, size * channels)

    def filters(self, weight: Buffer) -> Buffer:
        """As (groups, filters of a group, taps * channels of a group)."""
        rest = len(weight) // self.groups, math.prod(weight.shape[1:])
        return weight.transpose(0, 2, 3, 1).reshape(self.groups, *rest)


def _split(x: Buffer, layout: _Layout) -> Buffer:
    """Each deformable group as an image of its own."""
    groups = layout.deformable_groups
    return x.reshape(len(x) * groups, x.shape[1] // groups, *x.shape[2:])


def _points(
    xp: Xp, x: Buffer, offset: Buffer, layout: _Layout, fades: bool
) -> tuple[Points, list[Buffer]]:
    """Where the taps lie; and, unless the images fade, which taps can move on each axis."""
    windows, places, free = layout.windows, [], []
    for axis in (0, 1):
        starts = xp.arange(windows.count[axis]) * windows.stride[axis] - windows.before[axis]
        plain = starts[:, None, None] + xp.arange(windows.size[axis]) * windows.dilate[axis]
        plain = plain.reshape(len(starts), 1, windows.size[axis], *[1] * (2 - axis))
        at = layout.by_tap(offset[:, axis::2]) + plain.astype(x.dtype)
        if not fades:
            last = windows.extent[axis] - 1
            free.append((at < last).reshape(-1))
            at = xp.where((at < 0) | (at >= last + 1), -2, xp.minimum(at, last))
        places.append(at)
    images = xp.arange(len(x) * layout.deformable_groups)
    images = images.reshape(len(x), 1, 1, 1, 1, layout.deformable_groups)
    return locate(xp, _split(x, layout).shape, images, *places), free


def _shape(
    x: Shaped, offset: Shaped, mask: object, weight: Shaped, bias: object, layout: _Layout
) -> Shape:
    return x.shape[0], weight.shape[0], *layout.windows.count


class _Attributes(NamedTuple):
    kernel: Sizes
    stride: Sizes
    dilate: Sizes
    pad: Sizes
    num_filter: int
    num_group: int
    num_deformable_group: int
    no_bias: bool
    layout: str | None


@builtin(
    "DeformableConvolution", _shape, dtypes="float", optional=(2, 4), attributes=_Attributes._fields
)
@widened
def _deformable(
    xp: Xp,
    x: Buffer,
    offset: Buffer,
    mask: Buffer | None,
    weight: Buffer,
    bias: Buffer | None,
    layout: _Layout,
) -> Buffer:
    points, _ = _points(xp, x, offset, layout, mask is not None)
    scales = None if mask is None else layout.by_tap(mask).reshape(-1)
    taps = points.read(xp, points.table(xp, _split(x, layout)), scales)
    taps = layout.grouped(taps, len(x), weight.shape[1])
    y = multiply(xp, layout.filters(weight), transposed(taps))
    y = y.reshape(len(weight), len(x), *layout.windows.count).swapaxes(0, 1)
    return y if bias is None else y + bias[:, None, None]


@_deformable.parameter_shapes
def _parameter_shapes(shape: Shape, *params: object) -> dict[int, Shape]:
    given = _Attributes._make(params)
    image_size(shape)
    shapes = filter_shapes(False, shape, given.kernel, given.num_filter, given.num_group, None)
    return {3: shapes[1], 4: shapes[2]}


@_deformable.check
def _check(
    x: Shaped,
    offset: Shaped,
    mask: Shaped | None,
    weight: Shaped,
    bias: Shaped | None,
    *params: object,
) -> tuple[_Layout]:
    given, shapes = _Attributes._make(params), _parameter_shapes(x.shape, *params)
    one_of(given.layout, (None, "NCHW"), "layout")
    windows = as_windows(x.shape[2:], given.kernel, given.stride, given.dilate, given.pad)
    groups = as_int(given.num_deformable_group, "num_deformable_group", least=1)
    if x.shape[1] % groups:
        raise ValueError(f"{groups} deformable groups must divide {x.shape[1]} channels")
    if (bias is None) != bool(given.no_bias):
        raise ValueError(f"no_bias must be {bias is None} for these inputs")
    batch, taps = x.shape[0], groups * math.prod(windows.size)
    for name, array, wanted in (
        ("offset", offset, (batch, 2 * taps, *windows.count)),
        ("mask", mask, (batch, taps, *windows.count)),
        ("weight", weight, shapes[3]),
        ("bias", bias, shapes[4]),
    ):
        if array is not None and array.shape != wanted:
            raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    return (_Layout(windows, int(given.num_group), groups),)


@_deformable.backward(saves=range(4))
@widened
def _backward(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    x: Buffer,
    offset: Buffer,
    mask: Buffer | None,
    weight: Buffer,
    layout: _Layout,
) -> Gradients:
    (points, free), images = _points(xp, x, offset, layout, mask is not None), _split(x, layout)
    scales = None if mask is None else layout.by_tap(mask).reshape(-1)
    table, filters = points.table(xp, images), layout.filters(weight)
    count, size = dy.size // len(weight), layout.windows.size
    heads = xp.ascontiguousarray(dy.swapaxes(0, 1)).reshape(*filters.shape[:2], count)
    dx = doffset = dmask = dweight = None
    if any(wrt[:3]):
        dtaps = multiply(xp, transposed(heads), filters)
        dtaps = dtaps.reshape(layout.groups, count, math.prod(size), weight.shape[1])
        dtaps = dtaps.transpose(1, 2, 0, 3).reshape(len(points.down), images.shape[1])
        dx = wrt[0] and points.image_gradient(xp, dtaps, scales).reshape(x.shape)
        if wrt[1] or wrt[2]:
            *slopes, dscales = points.gradients(xp, dtaps, table)
            moves = [
                xp.where(free[i], slopes[i], 0) if free else slopes[i] * scales for i in (0, 1)
            ]
            doffset = xp.stack([layout.by_channel(each, len(x)) for each in moves], 2)
            doffset, dmask = doffset.reshape(offset.shape), layout.by_channel(dscales, len(x))
    if wrt[3]:
        taps = layout.grouped(points.read(xp, table, scales), len(x), weight.shape[1])
        dweight = multiply(xp, heads, taps).reshape(len(weight), *size, weight.shape[1])
        dweight = dweight.transpose(0, 3, 1, 2)
    return dx, doffset, wrt[2] and dmask, dweight, wrt[4] and bias_gradient(xp, dy, None)
