"""Convolution and its transpose, in one to three dimensions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.kernels.totals import bias_gradient
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public
from ndgrad.operator.spatial import correlation
from ndgrad.operator.spatial.windows import Sizes, Windows, as_sizes, is_channels_last, slide
from ndgrad.operator.tiers import tunable

__all__ = ["Convolution", "Convolution_v1", "Deconvolution"]


@public("Convolution", "Convolution_v1")
def Convolution(
    data: Array[A],
    weight: Array[A],
    bias: Array[A] | None = None,
    kernel: Sizes = None,
    stride: Sizes = None,
    dilate: Sizes = None,
    pad: Sizes = None,
    num_filter: int | None = None,
    num_group: int = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: str | None = None,
    cudnn_off: bool = False,
    layout: str | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply a convolution layer over 1, 2 or 3 spatial axes.

    The filters are not flipped, so this is a cross-correlation. In one dimension and with one
    group, where `x` is the padded data:

        y[b, f, i] = bias[f] + sum(weight[f, c, k] * x[b, c, i * stride + k * dilate] for c, k)

    A spatial axis of size `n` gives `(n + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1`
    outputs. `kernel`, `stride`, `dilate` and `pad` each take a number for each spatial axis, or one
    for all.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, *spatial)`.
        weight: The filters, of shape `(num_filter, channels / num_group, *kernel)`.
        bias: A vector of shape `(num_filter,)`.
        kernel: The size of a filter. It is required.
        stride: The step from one window to the next; 1 if left out.
        dilate: The step between a window's elements; 1 if left out.
        pad: The number of zeros added at both ends of an axis; 0 if left out.
        num_filter: The number of output channels. It is required.
        num_group: The number of groups into which the channels and the filters are split. A filter
            sees only the channels of its own group.
        workspace: Accepted for compatibility; it has no effect.
        no_bias: Must be true exactly when `bias` is left out.
        cudnn_tune: Accepted for compatibility; it has no effect.
        cudnn_off: Accepted for compatibility; it has no effect.
        layout: "NCW", "NCHW" or "NCDHW" for channels first, which is the default. With "NWC",
            "NHWC" or "NDHWC", the second axis of `data`, `weight` and the result comes last
            instead.

    Returns:
        An array of shape `(batch, num_filter, *output_size)`.

    Examples:
        >>> x, w = mx.nd.array([[[1, 2, 4, 8]]]), mx.nd.array([[[-1, 1]]])
        >>> mx.nd.Convolution(x, w, kernel=(2,), num_filter=1, no_bias=True).asnumpy()
        array([[[1., 2., 4.]]], dtype=float32)
    """
    params = kernel, num_filter, num_group, layout, no_bias, stride, dilate, pad
    return _convolution(data, weight, bias, params=params, out=out)


@public("Deconvolution")
def Deconvolution(
    data: Array[A],
    weight: Array[A],
    bias: Array[A] | None = None,
    kernel: Sizes = None,
    stride: Sizes = None,
    dilate: Sizes = None,
    pad: Sizes = None,
    adj: Sizes = None,
    target_shape: Sizes = None,
    num_filter: int | None = None,
    num_group: int = 1,
    workspace: int = 512,
    no_bias: bool = True,
    cudnn_tune: str | None = None,
    cudnn_off: bool = False,
    layout: str | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Apply a transposed convolution layer over 1, 2 or 3 spatial axes.

    This is the gradient of `Convolution` with respect to its data: each input element adds a scaled
    copy of the filters to the result. A spatial axis of size `n` grows to

        (n - 1) * stride + dilate * (kernel - 1) + 1 - 2 * pad + adj

    The sizes each take a number for each spatial axis, or one for all.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, *spatial)`.
        weight: The filters, of shape `(channels, num_filter / num_group, *kernel)`.
        bias: A vector of shape `(num_filter,)`.
        kernel: The size of a filter. It is required.
        stride: The step in the result from one input element to the next; 1 if left out.
        dilate: The step between a window's elements; 1 if left out.
        pad: How much to cut from both ends of the result; 0 if left out.
        adj: How much to add at the far end of the result, as PyTorch's `output_padding` does. It
            must be less than `stride` or `dilate`.
        target_shape: The spatial shape of the result. If it is given, it overrides `pad` and `adj`,
            and cannot exceed the size that no padding would give.
        num_filter: The number of output channels. It is required.
        num_group: The number of groups into which the channels and the filters are split. A filter
            sees only the channels of its own group.
        workspace: Accepted for compatibility; it has no effect.
        no_bias: Must be true exactly when `bias` is left out.
        cudnn_tune: Accepted for compatibility; it has no effect.
        cudnn_off: Accepted for compatibility; it has no effect.
        layout: "NCW", "NCHW" or "NCDHW" for channels first, which is the default. With "NWC",
            "NHWC" or "NDHWC", the second axis of `data`, `weight` and the result comes last
            instead.

    Returns:
        An array of shape `(batch, num_filter, *output_size)`.

    Examples:
        >>> x, w = mx.nd.array([[[1, 2]]]), mx.nd.array([[[1, 10]]])
        >>> mx.nd.Deconvolution(x, w, kernel=(2,), stride=(2,), num_filter=1).asnumpy()
        array([[[ 1., 10.,  2., 20.]]], dtype=float32)
    """
    params = kernel, num_filter, num_group, layout, no_bias, stride, dilate, pad, adj, target_shape
    return _deconvolution(data, weight, bias, params=params, out=out)


@tunable(cpu="spatial.convolution")
def _transposed(xp: Xp, x: Buffer) -> Buffer:
    """Each of a stack of matrices, transposed."""
    return x.swapaxes(1, 2)


def _channels_first(xp: Xp, x: Buffer, channels_last: bool) -> Buffer:
    if not channels_last:
        return x
    batch, *extent, channels = x.shape
    return _transposed(xp, x.reshape(batch, math.prod(extent), channels)).reshape(
        batch, channels, *extent
    )


def _in_layout(xp: Xp, x: Buffer, channels_last: bool) -> Buffer:
    if not channels_last or x is None:
        return x
    batch, channels, *extent = x.shape
    return _transposed(xp, x.reshape(batch, channels, math.prod(extent))).reshape(
        batch, *extent, channels
    )


def define(
    name: str, product: correlation.Product, attributes: Sequence[str] | None = None
) -> Operator:
    """An operator of (data, weight, bias), whose check gives (windows, groups, channels_last)."""

    def infer(
        x: Shaped, weight: Shaped, bias: object, windows: Windows, groups: int, channels_last: bool
    ) -> Shape:
        channels, size = weight.shape[0], windows.count
        if product is correlation.images:
            channels, size = weight.shape[-1 if channels_last else 1] * groups, windows.extent
        return (x.shape[0], *size, channels) if channels_last else (x.shape[0], channels, *size)

    @builtin(
        name, infer, dtypes="float", optional=(2,), fusion=Fusion.AT_OUTPUT, attributes=attributes
    )
    def forward(
        xp: Xp,
        x: Buffer,
        weight: Buffer,
        bias: Buffer | None,
        windows: Windows,
        groups: int,
        channels_last: bool,
    ) -> Buffer:
        x, weight = (_channels_first(xp, each, channels_last) for each in (x, weight))
        return _in_layout(xp, product.kernel(xp, x, weight, windows, groups, bias), channels_last)

    @forward.backward(saves=(0, 1))
    def backward(
        xp: Xp,
        wrt: Wrt,
        dy: Buffer,
        x: Buffer,
        weight: Buffer,
        windows: Windows,
        groups: int,
        channels_last: bool,
    ) -> Gradients:
        dy, x, weight = (_channels_first(xp, each, channels_last) for each in (dy, x, weight))
        gradients = product.gradient.kernel(xp, wrt, dy, x, weight, windows, groups)
        dx, dw = (_in_layout(xp, each, channels_last) for each in gradients)
        return dx, dw, wrt[2] and bias_gradient(xp, dy, None)

    return forward


class _Attributes(NamedTuple):
    kernel: Sizes
    num_filter: int
    num_group: int
    layout: str | None
    no_bias: bool
    stride: Sizes
    dilate: Sizes
    pad: Sizes
    adj: Sizes = None
    target_shape: Sizes = None


_convolution = define("Convolution", correlation.responses, _Attributes._fields[:-2])
_deconvolution = define("Deconvolution", correlation.images, _Attributes._fields)


def filter_shapes(
    transposed: bool,
    shape: Shape,
    kernel: Sizes,
    filters: int,
    groups: int,
    layout: str | None,
    *_: object,
) -> dict[int, Shape]:
    """The shapes of the weight and the bias, by their positions as inputs."""
    channels_last = is_channels_last(layout, len(shape))
    channels = shape[-1 if channels_last else 1]
    size = as_sizes(kernel, len(shape) - 2, "kernel", 1)
    filters, groups = as_int(filters, "num_filter", 1), as_int(groups, "num_group", 1)
    if channels % groups or filters % groups:
        raise ValueError(
            f"{groups} groups must divide both {channels} channels and {filters} filters"
        )
    whole, split = (channels, filters // groups) if transposed else (filters, channels // groups)
    return {1: (whole, *size, split) if channels_last else (whole, split, *size), 2: (filters,)}


_convolution.parameter_shapes(functools.partial(filter_shapes, False))
_deconvolution.parameter_shapes(functools.partial(filter_shapes, True))


def _checked(
    transposed: bool, x: Shaped, weight: Shaped, bias: Shaped | None, given: _Attributes
) -> tuple[bool, Shape, Shape, Shape, Shape, Shape]:
    """Whether channels come last; then the extent, window size, stride, dilation and padding."""
    shapes, no_bias = filter_shapes(transposed, x.shape, *given), given.no_bias
    if weight.shape != shapes[1]:
        raise ValueError(f"weight must have shape {shapes[1]}, not {weight.shape}")
    if (bias is None) != bool(no_bias):
        raise ValueError(
            f"no_bias is {bool(no_bias)}, but {'no' if bias is None else 'a'} bias is given"
        )
    if bias is not None and bias.shape != shapes[2]:
        raise ValueError(f"bias must have shape {shapes[2]}, not {bias.shape}")
    channels_last, rank = is_channels_last(given.layout, x.ndim), x.ndim - 2
    spatial = slice(1, -1) if channels_last else slice(2, None)
    return (
        channels_last,
        x.shape[spatial],
        weight.shape[spatial],
        as_sizes(given.stride, rank, "stride", 1, default=1),
        as_sizes(given.dilate, rank, "dilate", 1, default=1),
        as_sizes(given.pad, rank, "pad", 0, default=0),
    )


@_convolution.check
def _check_convolution(
    x: Shaped, weight: Shaped, bias: Shaped | None, *params: Any
) -> tuple[Windows, int, bool]:
    given = _Attributes(*params)
    channels_last, extent, size, stride, dilate, pad = _checked(False, x, weight, bias, given)
    return slide(extent, size, stride, dilate, pad, pad), int(given.num_group), channels_last


@_deconvolution.check
def _check_deconvolution(
    x: Shaped, weight: Shaped, bias: Shaped | None, *params: Any
) -> tuple[Windows, int, bool]:
    given = _Attributes(*params)
    channels_last, count, size, stride, dilate, pad = _checked(True, x, weight, bias, given)
    adj = as_sizes(given.adj, len(size), "adj", 0, default=0)
    extent = as_sizes(given.target_shape, len(size), "target_shape", 0, default=0)
    axes = range(len(size))
    full = tuple((count[i] - 1) * stride[i] + (size[i] - 1) * dilate[i] + 1 for i in axes)
    if any(extent):
        if any(extent[i] > full[i] for i in axes):
            raise ValueError(f"target_shape {extent} is larger than the unpadded result {full}")
        pad = tuple((full[i] - extent[i] + 1) // 2 for i in axes)
    elif any(adj[i] >= max(stride[i], dilate[i]) for i in axes):
        raise ValueError(f"adj {adj} must be smaller than stride {stride} or dilate {dilate}")
    else:
        extent = tuple(full[i] - 2 * pad[i] + adj[i] for i in axes)
    if min(extent) < 1:
        raise ValueError(f"the result would have the spatial shape {extent}")
    return Windows(extent, size, stride, dilate, pad, count), int(given.num_group), channels_last


Convolution_v1 = Convolution
