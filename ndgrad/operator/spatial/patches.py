"""Windows laid out as columns, and the similarity of windows in two images."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.regions import WHOLE, Region
from ndgrad.operator.registry import public
from ndgrad.operator.shape.arguments import as_ints
from ndgrad.operator.spatial.windows import (
    Sizes,
    Windows,
    as_windows,
    fold,
    image_size,
    unfold,
)
from ndgrad.operator.tiers import widened

__all__ = ["Correlation", "col2im", "im2col"]


@public("im2col")
def im2col(
    data: Array[A],
    kernel: Sizes,
    stride: Sizes = None,
    dilate: Sizes = None,
    pad: Sizes = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Copy each sliding window into a column, as PyTorch's `unfold` does.

    A spatial axis of size `n` has `(n + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1`
    windows. The sizes each take a number for each spatial axis, or one for all.

    Storage types: dense only.

    Args:
        data: An array of shape `(batch, channels, *spatial)`.
        kernel: The size of a window.
        stride: The step from one window to the next; 1 if left out.
        dilate: The step between a window's elements; 1 if left out.
        pad: The number of zeros added at both ends of an axis; 0 if left out.

    Returns:
        An array of shape `(batch, channels * prod(kernel), windows)`, where `windows` counts them
        over all spatial axes.

    Examples:
        >>> mx.nd.im2col(mx.nd.array([[[1, 2, 3]]]), kernel=(2,)).asnumpy()
        array([[[1., 2.],
                [2., 3.]]], dtype=float32)
    """
    return _im2col(data, params=(kernel, stride, dilate, pad), out=out)


@public("col2im")
def col2im(
    data: Array[A],
    output_size: Sizes,
    kernel: Sizes,
    stride: Sizes = None,
    dilate: Sizes = None,
    pad: Sizes = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Add columns back into the sliding windows that they stand for, as PyTorch's `fold` does.

    This is the transpose of `im2col`: where windows overlap, their values are summed.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels * prod(kernel), windows)`.
        output_size: The spatial shape of the result.
        kernel: The size of a window.
        stride: The step from one window to the next; 1 if left out.
        dilate: The step between a window's elements; 1 if left out.
        pad: The number of zeros added at both ends of an axis; 0 if left out.

    Returns:
        An array of shape `(batch, channels, *output_size)`.

    Examples:
        >>> mx.nd.col2im(mx.nd.ones((1, 2, 2)), output_size=(3,), kernel=(2,)).asnumpy()
        array([[[1., 2., 1.]]], dtype=float32)
    """
    return _col2im(data, params=(output_size, kernel, stride, dilate, pad), out=out)


def _columns_shape(x: Shaped, windows: Windows) -> Shape:
    return x.shape[0], x.shape[1] * math.prod(windows.size), math.prod(windows.count)


def _images_shape(x: Shaped, windows: Windows) -> Shape:
    return x.shape[0], x.shape[1] // math.prod(windows.size), *windows.extent


@builtin("im2col", _columns_shape)
def _im2col(xp: Xp, x: Buffer, windows: Windows) -> Buffer:
    return unfold(xp, x, windows).reshape(_columns_shape(x, windows))


@builtin("col2im", _images_shape, dtypes="float")
@widened
def _col2im(xp: Xp, x: Buffer, windows: Windows) -> Buffer:
    images = xp.zeros(_images_shape(x, windows), x.dtype)
    fold(x.reshape(*images.shape[:2], *windows.size, *windows.count), windows, images)
    return images


@_im2col.check
def _check_im2col(
    x: Shaped, kernel: Sizes, stride: Sizes, dilate: Sizes, pad: Sizes
) -> tuple[Windows]:
    return (as_windows(x.shape[2:], kernel, stride, dilate, pad),)


@_col2im.check
def _check_col2im(
    x: Shaped, output_size: Sizes, kernel: Sizes, stride: Sizes, dilate: Sizes, pad: Sizes
) -> tuple[Windows]:
    windows = as_windows(as_ints(output_size, "output_size", 1), kernel, stride, dilate, pad)
    taps, count = math.prod(windows.size), math.prod(windows.count)
    if x.shape[2:] != (count,) or x.shape[1] % taps:
        raise ValueError(f"data must be (batch, channels * {taps}, {count})")
    return (windows,)


_im2col.backward()(lambda xp, wrt, dy, windows: _col2im.kernel(xp, dy, windows))
_col2im.backward()(lambda xp, wrt, dy, windows: _im2col.kernel(xp, dy, windows))


@public("Correlation")
def Correlation(
    data1: Array[A],
    data2: Array[A],
    kernel_size: int = 1,
    max_displacement: int = 1,
    stride1: int = 1,
    stride2: int = 1,
    pad_size: int = 0,
    is_multiply: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compare each patch of one image with the nearby patches of another, as FlowNet does.

    For each displacement `d`, the result is the mean of `data1[p] * data2[p + d]` over the channels
    and the pixels `p` of the patch. An axis of size `n` gives `(n + 2 * pad_size - 2 *
    max_displacement - kernel_size) // stride1 + 1` outputs.

    Storage types: dense only.

    Args:
        data1: Floats of shape `(batch, channels, height, width)`.
        data2: Floats of the same shape.
        kernel_size: The side of a patch, which must be odd.
        max_displacement: The largest displacement in each direction, in pixels.
        stride1: The step from one patch of `data1` to the next.
        stride2: The step from one displacement to the next.
        pad_size: The number of zeros added on each side of both images.
        is_multiply: Whether to compare by the product, rather than by the absolute difference.

    Returns:
        An array of shape `(batch, m * m, *output_size)`, with a channel for each displacement, row
        by row. Here `m = 2 * (max_displacement // stride2) + 1`.
    """
    params = kernel_size, max_displacement, stride1, stride2, pad_size, is_multiply
    return _correlation(data1, data2, params=params, out=out)


class _Search(NamedTuple):
    windows: Windows  # over the part of the padded images that keeps `margin` from the edges
    margin: int
    shifts: range
    pad: int
    is_multiply: bool

    def region(self, down: int, across: int) -> Region:
        corner = self.margin + down, self.margin + across
        return WHOLE, WHOLE, *(slice(corner[i], corner[i] + self.windows.extent[i]) for i in (0, 1))

    def regions(self) -> Iterator[Region]:
        return itertools.starmap(self.region, itertools.product(self.shifts, repeat=2))

    def padded(self, xp: Xp, x: Buffer) -> Buffer:
        return xp.pad(x, ((0, 0), (0, 0), (self.pad, self.pad), (self.pad, self.pad)))


@builtin(
    "Correlation",
    lambda a, b, search: (a.shape[0], len(search.shifts) ** 2, *search.windows.count),
    dtypes="float",
)
@widened
def _correlation(xp: Xp, a: Buffer, b: Buffer, search: _Search) -> Buffer:
    a, b = search.padded(xp, a)[search.region(0, 0)], search.padded(xp, b)
    if search.is_multiply:
        costs = [xp.einsum("nchw,nchw->nhw", a, b[region]) for region in search.regions()]
    else:
        costs = [abs(a - b[region]).sum(axis=1) for region in search.regions()]
    sums = unfold(xp, xp.stack(costs, 1), search.windows).sum(axis=(2, 3))
    return sums / (a.shape[1] * math.prod(search.windows.size))  # type: ignore[no-any-return]


@_correlation.check
def _check_correlation(
    a: Shaped,
    b: Shaped,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
    pad_size: int,
    is_multiply: bool,
) -> tuple[_Search]:
    if a.shape != b.shape or not a.shape[1:2] > (0,):
        raise ValueError("the inputs must have one shape, with at least one channel")
    if as_int(kernel_size, "kernel_size", least=1) % 2 == 0:
        raise ValueError(f"kernel_size must be odd, not {kernel_size}")
    margin, pad = as_int(max_displacement, "max_displacement", 0), as_int(pad_size, "pad_size", 0)
    extent = tuple(size + 2 * (pad - margin) for size in image_size(a.shape))
    if min(extent) < kernel_size:
        raise ValueError(f"no window of {kernel_size} keeps {margin} from the padded edges")
    step = as_int(stride2, "stride2", least=1)
    shifts = range(-(margin // step) * step, margin + 1, step)
    windows = as_windows(extent, kernel_size, as_int(stride1, "stride1", least=1), 1, 0)
    return (_Search(windows, margin, shifts, pad, bool(is_multiply)),)


@_correlation.backward(saves=(0, 1))
@widened
def _backward_correlation(
    xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, b: Buffer, search: _Search
) -> Gradients:
    windows, centre = search.windows, search.region(0, 0)
    inner = WHOLE, WHOLE, *(slice(search.pad, search.pad + size) for size in a.shape[2:])
    shares = dy[:, :, None, None] / (a.shape[1] * math.prod(windows.size))
    dcosts = xp.zeros((*dy.shape[:2], *windows.extent), dy.dtype)
    fold(xp.broadcast_to(shares, (*dy.shape[:2], *windows.size, *windows.count)), windows, dcosts)
    a, b = search.padded(xp, a)[centre], search.padded(xp, b)
    da, db = xp.zeros(b.shape, b.dtype), xp.zeros(b.shape, b.dtype)
    for place, region in enumerate(search.regions()):
        head = dcosts[:, place, None]
        if search.is_multiply:
            da[centre] += head * b[region]
            db[region] += head * a
        else:
            slope = head * xp.sign(a - b[region])
            da[centre] += slope
            db[region] -= slope
    return da[inner], db[inner]
