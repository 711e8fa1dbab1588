"""Convolutions, pooling and BatchNorm as primitives, for prediction.

Channels come last in memory, which is only a matter of strides, so a chain of these never changes
layout. The windows are a view of the padded data. A convolution is then a product, in whose tiles
the bias, BatchNorm, residual and activation are finished.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from ndgrad.compiler.primitives import Layout, NotLowered, View
from ndgrad.compiler.symbolic import Namespace, Tensor
from ndgrad.core.dtypes import FLOAT32, FLOAT64, Shape
from ndgrad.operator.spatial.pooling import _divisors
from ndgrad.operator.spatial.windows import Windows

_MOST_TAPS = 49  # that are written out in a loop


def _to_last(x: Tensor, channels_last: bool) -> Tensor:
    return x if channels_last else x.transpose(0, *range(2, x.ndim), 1)


def _from_last(x: Tensor, channels_last: bool) -> Tensor:
    return x if channels_last else x.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


def _slide(xp: Namespace, x: Tensor, windows: Windows, fill: float) -> Tensor:
    """A view with the axes (example, *windows, *taps, channel)."""
    if not xp.builder.target.reduces:
        raise NotLowered("the device has its own kernel for it")
    key, padded = [], []
    for extent, size, stride, dilate, before, count in zip(*windows, strict=True):
        key.append(slice(before, before + extent))
        padded.append(max(before + extent, (count - 1) * stride + (size - 1) * dilate + 1))
    if tuple(padded) == windows.extent:
        view = xp.builder.contiguous(x.view)
    else:
        shape = len(x), *padded, x.shape[-1]
        view = xp.builder.assemble(shape, [((slice(None), *key), x.view)], fill)
    first, *steps, last = Layout.dense(view.shape).strides
    between, within = (map(math.prod, zip(steps, x, strict=True)) for x in windows[2:4])
    shape = len(x), *windows.count, *windows.size, x.shape[-1]
    return Tensor(xp, View(view.node, Layout(shape, (first, *between, *within, last))))


def _taps(slid: Tensor, windows: Windows) -> list[Tensor]:
    if math.prod(windows.size) > _MOST_TAPS:
        raise NotLowered("its window is large")
    return [slid[(..., *tap, slice(None))] for tap in np.ndindex(windows.size)]


def convolution(
    xp: Namespace,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    windows: Windows,
    groups: int,
    channels_last: bool,
) -> Tensor:
    builder = xp.builder
    slid = _slide(xp, _to_last(x, channels_last), windows, 0)
    filters = _to_last(weight, channels_last).transpose(*range(1, weight.ndim), 0)
    if groups == 1:
        y = Tensor(xp, builder.product(slid.view, filters.view, weight.ndim - 1))
    elif groups == len(weight) == slid.shape[-1]:
        rows = Tensor(xp, builder.contiguous(filters.view)).reshape(-1, groups)
        first, *others = _taps(slid, windows)
        y = first * rows[0]
        for i, tap in enumerate(others, 1):
            y = Tensor(xp, builder.map("fma", [tap.view, rows[i].view, y.view], y.dtype))
    else:
        raise NotLowered("it has groups")
    return _from_last(y if bias is None else y + bias, channels_last)


def pooling(
    xp: Namespace,
    x: Tensor,
    pool_type: str,
    windows: Windows,
    channels_last: bool,
    margins: tuple[Shape, Shape] | None,
) -> Tensor:
    x, largest = _to_last(x, channels_last), pool_type == "max"
    meets_data = all(
        before < size and (count - 1) * stride < before + extent
        for extent, size, stride, _, before, count in zip(*windows, strict=True)
    )
    if pool_type == "lp" or not meets_data:
        raise NotLowered("it has a kernel of its own")
    if windows.is_global():
        axes = range(1, x.ndim - 1)
        y = x.max(axes, True) if largest else x.sum(axes, FLOAT64, True)
    else:
        taps = _taps(_slide(xp, x, windows, -math.inf if largest else 0), windows)
        y = functools.reduce(xp.maximum if largest else xp.add, taps)
    if pool_type == "avg":
        y = y / xp.asarray(_divisors(windows, margins).reshape(*windows.count, 1), y.dtype)
    return _from_last(y.astype(x.dtype), channels_last)


def batch_norm(
    xp: Namespace,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    var: Tensor,
    shape: Shape,
    eps: float,
    momentum: float,
    fix_gamma: bool,
    output_mean_var: bool,
) -> Tensor:
    """The statistics are folded into a factor for each channel, kept with the weights."""
    if output_mean_var or any(each.dtype != FLOAT32 for each in (x, gamma, beta, mean, var)):
        raise NotLowered("only its usual form, in float32, is folded")
    scale = (var.astype(FLOAT64) + eps) ** -0.5
    scale = (scale if fix_gamma else scale * gamma).astype(FLOAT32)
    centred = x.reshape(shape) - mean[:, None]
    terms = centred.view, scale[:, None].view, beta[:, None].view
    return Tensor(xp, xp.builder.map("fma", terms, FLOAT32)).reshape(x.shape)
