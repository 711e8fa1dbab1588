"""Pooling in one to three dimensions, under MXNet's and TensorFlow's spellings."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Backend, Buffer, Xp, backend_of
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted, mode
from ndgrad.operator.arguments import one_of
from ndgrad.operator.backward import CHOICE, Kept
from ndgrad.operator.builtin import Builtin
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.registry import public
from ndgrad.operator.spatial import pools
from ndgrad.operator.spatial.windows import Sizes, Windows, as_sizes, is_channels_last, slide
from ndgrad.operator.tiers import statistics_dtype

__all__ = ["Pooling", "Pooling_v1", "avg_pool3d", "max_pool3d"]


@public("Pooling", "Pooling_v1")
def Pooling(
    data: Array[A],
    kernel: Sizes = None,
    pool_type: str = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: str = "valid",
    stride: Sizes = None,
    pad: Sizes = None,
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: str | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Reduce each sliding window to its maximum, mean, sum or p-norm, over 1 to 3 spatial axes.

    The number of outputs for a spatial axis of size `n` depends on `pooling_convention`:

        "valid"  floor((n + 2 * pad - kernel) / stride) + 1
        "full"   ceil((n + 2 * pad - kernel) / stride) + 1
        "same"   ceil(n / stride)

    With "full" and "same", the last windows may overhang the end, and a mean never counts the
    overhang. In max pooling, padding never wins, NaN always does, and the first of equal values
    gets the gradient. A window that holds only padding gives 0.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, *spatial)`.
        kernel: The size of a window: a number for each spatial axis, or one for all.
        pool_type: "max", "avg", "sum", or "lp" for `sum(x**p_value) ** (1 / p_value)`.
        global_pool: Whether to reduce all spatial axes to size 1. `kernel`, `stride` and `pad` are
            then not used.
        cudnn_off: Accepted for compatibility; it has no effect.
        pooling_convention: "valid", "full" or "same".
        stride: The step from one window to the next; 1 if left out.
        pad: The padding at both ends of an axis; 0 if left out. It must be 0 with "same".
        p_value: The power for "lp": 1, 2 or 3.
        count_include_pad: Whether a mean counts the padding as zeros, which it does if this is left
            out.
        layout: "NCW", "NCHW" or "NCDHW" for channels first, which is the default. With "NWC",
            "NHWC" or "NDHWC", the channels come last in `data` and the result.

    Returns:
        An array of shape `(batch, channels, *output_size)`.

    Examples:
        >>> mx.nd.Pooling(mx.nd.array([[[1, 5, 2, 3]]]), kernel=(2,), stride=(2,)).asnumpy()
        array([[[5., 3.]]], dtype=float32)
    """
    params = kernel, pool_type, global_pool, pooling_convention, stride, pad, p_value
    return _pooling(data, params=(*params, count_include_pad, layout), out=out)


@public("max_pool3d")
def max_pool3d(
    data: Array[A],
    pool_size: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    padding: str | Sequence[int] = "VALID",
    layout: str = "NCDHW",
    ceil_mode: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Take the maximum of each sliding window of a volume, with TensorFlow-style arguments.

    An axis of size `n` gives `(n + before + after - pool_size) // strides + 1` outputs, where
    `before` and `after` are its padding.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, depth, height, width)`.
        pool_size: The size of a window: one number, three, or five in the order of `layout`.
        strides: The step from one window to the next, in the same forms.
        padding: "VALID" for none. "SAME" for enough to give `ceil(n / strides)` outputs, with any
            odd cell at the end. Three numbers, for both ends of each axis. Or six: the three
            before, and then the three after.
        layout: "NCDHW", or "NDHWC" if the channels come last.
        ceil_mode: Whether to round the number of outputs up, so that the last window may overhang.

    Returns:
        An array in the layout of `data`, with the new depth, height and width.

    Examples:
        >>> mx.nd.max_pool3d(mx.nd.ones((1, 2, 5, 6, 7)), 2, strides=2, padding="SAME").shape
        (1, 2, 3, 3, 4)
    """
    params = "max", pool_size, strides, padding, layout, ceil_mode, False
    return _max_pool3d(data, params=params, out=out)


@public("avg_pool3d")
def avg_pool3d(
    data: Array[A],
    pool_size: int | Sequence[int],
    strides: int | Sequence[int] = 1,
    padding: str | Sequence[int] = "VALID",
    layout: str = "NCDHW",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Take the mean of each sliding window of a volume, with TensorFlow-style arguments.

    An axis of size `n` gives `(n + before + after - pool_size) // strides + 1` outputs, where
    `before` and `after` are its padding.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, depth, height, width)`.
        pool_size: The size of a window: one number, three, or five in the order of `layout`.
        strides: The step from one window to the next, in the same forms.
        padding: "VALID" for none. "SAME" for enough to give `ceil(n / strides)` outputs, with any
            odd cell at the end. Three numbers, for both ends of each axis. Or six: the three
            before, and then the three after.
        layout: "NCDHW", or "NDHWC" if the channels come last.
        ceil_mode: Whether to round the number of outputs up, so that the last window may overhang.
        count_include_pad: Whether the mean counts the padding as zeros.

    Returns:
        An array in the layout of `data`, with the new depth, height and width.
    """
    params = "avg", pool_size, strides, padding, layout, ceil_mode, count_include_pad
    return _avg_pool3d(data, params=params, out=out)


def _volumes(x: Buffer, channels_last: bool) -> Buffer:
    ones = (1,) * (5 - x.ndim)
    if channels_last:
        return x.reshape(len(x), *ones, *x.shape[1:])
    return x.reshape(len(x) * x.shape[1], *ones, *x.shape[2:], 1)


@functools.lru_cache(maxsize=32)
def _divisors(windows: Windows, margins: tuple[Shape, Shape] | None) -> Buffer:
    """How many taps of each window lie within these margins of the data; ones without margins."""
    if margins is None:
        return np.ones(windows.in_3d().count)
    lengths = []
    for axis, (low, high) in enumerate(zip(*margins, strict=True)):
        starts = np.arange(windows.count[axis]) * windows.stride[axis] - windows.before[axis]
        stops = np.minimum(starts + windows.size[axis], windows.extent[axis] + high)
        lengths.append(np.maximum(stops - np.maximum(starts, -low), 1.0))
    return np.reshape(math.prod(np.ix_(*lengths)), windows.in_3d().count)


@functools.lru_cache(maxsize=32)
def _uploaded_divisors(
    card: Backend, dtype: DType, windows: Windows, margins: tuple[Shape, Shape] | None
) -> Buffer:
    return card.upload(_divisors(windows, margins).astype(dtype))


def _device_divisors(
    xp: Xp, x: Buffer, windows: Windows, margins: tuple[Shape, Shape] | None
) -> Buffer:
    backend = backend_of(xp)
    if backend.tier == "cuda":
        return _uploaded_divisors(backend, statistics_dtype(xp, x.dtype), windows, margins)
    return backend.upload(_divisors(windows, margins))


def _pooled_shape(
    x: Shaped, pool_type: str, windows: Windows, channels_last: bool, *_: object
) -> Shape:
    return (
        (x.shape[0], *windows.count, x.shape[-1]) if channels_last else x.shape[:2] + windows.count
    )


def _pool(
    xp: Xp, x: Buffer, pool_type: str, windows: Windows, channels_last: bool, detail: Any
) -> Buffer | Kept:
    """`detail` is the margins that an average counts, or the power of an Lp norm."""
    volumes, shape = _volumes(x, channels_last), _pooled_shape(x, pool_type, windows, channels_last)
    if pool_type == "max":
        y, places = pools.max_pool(xp, volumes, windows.in_3d(), mode.recording)
        return Kept(y.reshape(shape), places)
    if pool_type == "lp":
        return pools.lp_pool(xp, volumes, windows.in_3d(), detail).reshape(shape)
    divisors = _device_divisors(xp, x, windows, detail)
    return pools.sum_pool(xp, volumes, windows.in_3d(), divisors).reshape(shape)


def _pool_gradient(
    xp: Xp,
    wrt: Wanted,
    dy: Buffer,
    x: Buffer,
    places: Buffer,
    pool_type: str,
    windows: Windows,
    channels_last: bool,
    detail: Any,
) -> Buffer:
    dy, target = _volumes(dy, channels_last), wrt[0].out
    out = None if target is None else _volumes(target, channels_last)
    if pool_type == "max":
        dx = pools.max_pool_gradient(xp, dy, places, windows.in_3d(), out)
    elif pool_type == "lp":
        dx = pools.lp_pool_gradient(xp, dy, _volumes(x, channels_last), windows.in_3d(), detail)
    else:
        divisors = _device_divisors(xp, dy, windows, detail)
        dx = pools.sum_pool_gradient(xp, dy, windows.in_3d(), divisors, out)
    return target if target is not None and dx is out else dx.reshape(x.shape)


def _operator(name: str) -> Operator:
    operator = Builtin(name, _pool, _pooled_shape, dtypes="float")
    operator.backward(saves=(0, CHOICE))(_pool_gradient)
    return operator


_pooling, _max_pool3d, _avg_pool3d = map(_operator, ("Pooling", "max_pool3d", "avg_pool3d"))


def _same_padding(extent: Shape, size: Shape, stride: Shape) -> Shape:
    """The padding in all that gives `ceil(n / stride)` windows on each axis."""
    return tuple(max(0, k - 1 - (n - 1) % s) for n, k, s in zip(extent, size, stride, strict=True))


@_pooling.check
def _check(
    x: Shaped,
    kernel: Sizes,
    pool_type: str,
    global_pool: bool,
    convention: str,
    stride: Sizes,
    pad: Sizes,
    p_value: Any,
    count_include_pad: bool | None,
    layout: str | None,
) -> tuple[object, ...]:
    one_of(pool_type, ("max", "avg", "sum", "lp"), "pool_type")
    one_of(convention, ("valid", "full", "same"), "pooling_convention")
    channels_last, rank = is_channels_last(layout, x.ndim), x.ndim - 2
    extent, ones, zeros = x.shape[1:-1] if channels_last else x.shape[2:], (1,) * rank, (0,) * rank
    if global_pool:
        kernel, stride, pad, convention = extent, ones, zeros, "valid"
    size, stride = (
        as_sizes(kernel, rank, "kernel", 1),
        as_sizes(stride, rank, "stride", 1, default=1),
    )
    pad = after = as_sizes(pad, rank, "pad", 0, default=0)
    if convention == "same":
        if any(pad):
            raise ValueError(f"the convention 'same' chooses its own padding, but pad is {pad}")
        after = _same_padding(extent, size, stride)
    windows = slide(extent, size, stride, ones, pad, after, round_up=convention == "full")
    if pool_type == "lp":
        one_of(p_value, (1, 2, 3), "p_value")
        if p_value > 1:
            return "lp", windows, channels_last, int(p_value)
    if pool_type == "avg":
        margin = pad if count_include_pad is None or count_include_pad else zeros
        return "avg", windows, channels_last, (margin, margin)
    return "max" if pool_type == "max" else "sum", windows, channels_last, None


def _three(value: int | Shape, what: str, channels_last: bool) -> Shape:
    if isinstance(value, (tuple, list)) and len(value) == 5:
        if (value[0], value[-1 if channels_last else 1]) != (1, 1):
            raise ValueError(f"{what} {value} must be 1 on the batch and channel axes")
        value = value[1:4] if channels_last else value[2:]
    elif isinstance(value, (tuple, list)) and len(value) == 1:
        value = value[0]
    return as_sizes(value, 3, what, 1)


@_max_pool3d.check
@_avg_pool3d.check
def _check_3d(
    x: Shaped,
    pool_type: str,
    size: int | Shape,
    stride: int | Shape,
    padding: object,
    layout: str,
    ceil_mode: bool,
    count_include_pad: bool,
) -> tuple[object, ...]:
    if x.ndim != 5:
        raise ValueError("data needs a batch axis, a channel axis and 3 spatial axes")
    channels_last = is_channels_last(layout, 5)
    extent = x.shape[1:4] if channels_last else x.shape[2:]
    size, stride = (
        _three(size, "pool_size", channels_last),
        _three(stride, "strides", channels_last),
    )
    zeros: Shape = (0, 0, 0)
    before = after = zeros
    if isinstance(padding, str):
        one_of(padding.upper(), ("VALID", "SAME"), "padding")
        if padding.upper() == "SAME":
            total, ceil_mode = _same_padding(extent, size, stride), False
            before, after = tuple(n // 2 for n in total), tuple(n - n // 2 for n in total)
    elif isinstance(padding, (tuple, list)) and len(padding) == 6:
        before, after = (as_sizes(half, 3, "padding", 0) for half in (padding[:3], padding[3:]))
    else:
        before = after = as_sizes(padding, 3, "padding", 0)
    windows = slide(extent, size, stride, (1, 1, 1), before, after, round_up=bool(ceil_mode))
    margins = (before, after) if count_include_pad else (zeros, zeros)
    return pool_type, windows, channels_last, margins if pool_type == "avg" else None


Pooling_v1 = Pooling
