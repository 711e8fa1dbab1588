"""Plain, slow float64 references, written from the definitions. Channels come first."""

import numpy as np


def lrn(x, nsize, alpha=1e-4, beta=0.75, knorm=2.0, axis=1):
    x = np.moveaxis(np.asarray(x, np.float64), axis, 0)
    y = np.empty_like(x)
    for channel in range(len(x)):
        near = x[max(0, channel - nsize // 2) : channel + nsize // 2 + 1]
        y[channel] = x[channel] / (knorm + alpha / nsize * (near**2).sum(axis=0)) ** beta
    return np.moveaxis(y, 0, axis)


def l2_normalize(x, axis, eps, clamp=False):
    """`x / sqrt(sum(x²) + eps)`, or with `clamp`, `x / sqrt(max(sum(x²), eps))`."""
    x = np.asarray(x, np.float64)
    squares = (x**2).sum(axis=axis, keepdims=True)
    return x / np.sqrt(np.maximum(squares, eps) if clamp else squares + eps)


def pooling(x, pool_type, size, stride, before, after, round_up=False, count_include_pad=True, p=2):
    """With `round_up`, a last window may overhang the padding. One that holds no data gives 0."""
    x = np.asarray(x, np.float64)
    axes = tuple(range(2, x.ndim))
    extent, size, stride, before = map(np.array, (x.shape[2:], size, stride, before))
    steps = (extent + before + after - size) / stride
    count = (np.ceil(steps) if round_up else np.floor(steps)).astype(int) + 1
    y = np.zeros((*x.shape[:2], *count))
    for index in np.ndindex(*count):
        start = index * stride - before
        stop = np.minimum(start + size, extent + after)
        window = x[(..., *map(slice, np.maximum(start, 0), np.maximum(stop, 0)))]
        if window.size == 0:
            continue
        if pool_type == "max":
            value = window.max(axis=axes)
        elif pool_type == "lp":
            total = (window**p).sum(axis=axes)
            value = np.sign(total) * abs(total) ** (1 / p)
        else:
            value = window.sum(axis=axes)
        if pool_type == "avg":
            value = value / np.prod(stop - start if count_include_pad else window.shape[2:])
        y[(..., *index)] = value
    return y


def convolution(x, weight, bias=None, stride=1, dilate=1, pad=0, groups=1):
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    stride, dilate, pad = (np.broadcast_to(each, x.ndim - 2) for each in (stride, dilate, pad))
    x = np.pad(x, [(0, 0), (0, 0), *zip(pad, pad, strict=True)])
    span = (np.array(weight.shape[2:]) - 1) * dilate + 1
    count = (x.shape[2:] - span) // stride + 1
    y = np.zeros((len(x), len(weight), *count))
    filters = weight.reshape(groups, len(weight) // groups, -1)
    for index in np.ndindex(*count):
        window = x[(..., *map(slice, index * stride, index * stride + span, dilate))]
        products = np.einsum("ngk,gfk->ngf", window.reshape(len(x), groups, -1), filters)
        y[(..., *index)] = products.reshape(len(x), -1) + (0 if bias is None else bias)
    return y


def deconvolution(x, weight, bias=None, stride=1, dilate=1, pad=0, adj=0, groups=1):
    x, weight = np.asarray(x, np.float64), np.asarray(weight, np.float64)
    stride, dilate, pad = (np.broadcast_to(each, x.ndim - 2) for each in (stride, dilate, pad))
    span = (np.array(weight.shape[2:]) - 1) * dilate + 1
    full = (np.array(x.shape[2:]) - 1) * stride + span + adj
    y = np.zeros((len(x), weight.shape[1] * groups, *full))
    filters = weight.reshape(groups, len(weight) // groups, -1)
    for index in np.ndindex(*x.shape[2:]):
        window = y[(..., *map(slice, index * stride, index * stride + span, dilate))]
        stamp = np.einsum("ngc,gck->ngk", x[(..., *index)].reshape(len(x), groups, -1), filters)
        window += stamp.reshape(window.shape)
    y = y[(..., *map(slice, pad, full - pad))]
    return y if bias is None else y + np.reshape(bias, (-1, *[1] * len(full)))
