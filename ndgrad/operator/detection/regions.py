"""Pooling each region of interest to a fixed size.

A region is a row of five numbers: its image's number, and its corners in pixels of the input image,
which `spatial_scale` takes to the feature map. A negative image number marks padding.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ndgrad.core import canonical
from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import convert
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.detection.geometry import as_floats
from ndgrad.operator.kernels import csr
from ndgrad.operator.kernels.rows import as_integers
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.registry import public
from ndgrad.operator.spatial.interpolation import as_images, as_table, blend, spread
from ndgrad.operator.spatial.windows import Sizes, as_sizes, image_size
from ndgrad.operator.tiers import tunable

__all__ = ["PSROIPooling", "ROIAlign", "ROIPooling"]

_TAPS_AT_ONCE = 1 << 23

_Matrix = tuple[Buffer, Buffer, Buffer]  # the data, indices and indptr of a CSR matrix


@public("ROIPooling")
def ROIPooling(
    data: Array[A],
    rois: Array[A],
    pooled_size: Sizes,
    spatial_scale: float,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Max-pool each region of interest to a fixed size, as Fast R-CNN does.

    The corners are scaled, and rounded to the region's first and last pixels. The region is then
    divided into a grid of bins. An empty bin gives 0. Only `data` gets a gradient.

    Storage types: dense only.

    Args:
        data: Feature maps, of shape `(batch, channels, height, width)`.
        rois: Rows of (image number, left, top, right, bottom), of shape `(regions, 5)`. A negative
            image number gives a result of zeros.
        pooled_size: The number of bins down and across, or one number for both.
        spatial_scale: The factor from the coordinates of `rois` to those of `data`, such as
            `1 / 16`.

    Returns:
        An array of shape `(regions, channels, *pooled_size)`.

    Examples:
        >>> x, rois = mx.nd.arange(16).reshape(1, 1, 4, 4), mx.nd.array([[0, 0, 0, 3, 1]])
        >>> mx.nd.ROIPooling(x, rois, pooled_size=(1, 2), spatial_scale=1).asnumpy()
        array([[[[5., 7.]]]], dtype=float32)
    """
    return _pooling(data, rois, params=(pooled_size, spatial_scale), out=out)


@public("ROIAlign", "_contrib_ROIAlign")
def ROIAlign(
    data: Array[A],
    rois: Array[A],
    pooled_size: Sizes,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Pool each region of interest to a fixed size without rounding, as Mask R-CNN does.

    Each bin of a region is the mean of a grid of points, which are interpolated bilinearly. Only
    `data` gets a gradient.

    Storage types: dense only.

    Args:
        data: Feature maps, of shape `(batch, channels, height, width)`.
        rois: Rows of (image number, left, top, right, bottom), of shape `(regions, 5)`. A negative
            image number gives a result of zeros.
        pooled_size: The number of bins down and across, or one number for both.
        spatial_scale: The factor from the coordinates of `rois` to those of `data`, such as
            `1 / 16`.
        sample_ratio: The number of points along each side of a bin. If it is not positive, it is
            that side's length in pixels, rounded up.
        position_sensitive: Whether each bin reads channels of its own. The result's channel `c` of
            bin `b` then comes from channel `c * bins + b`.
        aligned: Whether to subtract half a pixel from the scaled corners, and allow regions smaller
            than a pixel.

    Returns:
        An array of shape `(regions, channels, *pooled_size)`. With `position_sensitive`, it has
        `channels / bins` channels.
    """
    params = pooled_size, spatial_scale, sample_ratio, position_sensitive, aligned
    return _align(data, rois, params=params, out=out)


@public("PSROIPooling", "_contrib_PSROIPooling")
def PSROIPooling(
    data: Array[A],
    rois: Array[A],
    spatial_scale: float,
    output_dim: int,
    pooled_size: int,
    group_size: int = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Average each bin of each region from channels that depend on its position, as R-FCN does.

    A region is divided into `group_size` by `group_size` parts. A bin in part `(i, j)` reads its
    channel `c` from channel `(c * group_size + i) * group_size + j`. The corners are rounded before
    they are scaled. Only `data` gets a gradient.

    Storage types: dense only.

    Args:
        data: Score maps, of shape `(batch, output_dim * group_size**2, height, width)`.
        rois: Rows of (image number, left, top, right, bottom), of shape `(regions, 5)`. A negative
            image number gives a result of zeros.
        spatial_scale: The factor from the coordinates of `rois` to those of `data`, such as
            `1 / 16`.
        output_dim: The number of channels of the result.
        pooled_size: The number of bins along each side.
        group_size: The number of parts along each side; 0 means `pooled_size`.

    Returns:
        An array of shape `(regions, output_dim, pooled_size, pooled_size)`.
    """
    params = spatial_scale, output_dim, pooled_size, group_size
    return _sensitive(data, rois, params=params, out=out)


class _Bins(NamedTuple):
    shape: Shape  # of the result
    scale: float
    parts: Shape = (1, 1)  # of a region, each with channels of its own


def _bins(x: Shaped, rois: Shaped, size: Sizes, scale: float, parts: Shape = (1, 1)) -> _Bins:
    image_size(x.shape)
    if rois.shape[1:] != (5,):
        raise ValueError("rois must be (regions, 5): an image's number and four corners")
    if x.shape[1] % math.prod(parts):
        raise ValueError(f"{x.shape[1]} channels do not divide among {parts} parts of a region")
    shape = rois.shape[0], x.shape[1] // math.prod(parts), *as_sizes(size, 2, "pooled_size", 1)
    return _Bins(shape, as_floats(scale, "spatial_scale", 1, positive=True)[0], parts)


def _result_shape(x: Shaped, rois: Shaped, bins: _Bins, *params: object) -> Shape:
    return bins.shape


def _regions(xp: Xp, x: Buffer, rois: Buffer) -> tuple[Buffer, list[Buffer]]:
    """The images' numbers; and, for rows and then columns, each region's two edges."""
    images = as_integers(xp, rois[:, 0])
    canonical.check_range(images[images >= 0], len(x), "a region's image")
    corners = rois.astype(arithmetic_dtype(x.dtype))
    return images, [corners[:, 2::2], corners[:, 1::2]]


def _rounded(xp: Xp, x: Buffer) -> Buffer:
    return xp.trunc(x + xp.copysign(x.dtype.type(0.5), x))


@tunable(cpu="detection.regions", by="table")
def _maxima(
    xp: Xp, table: Buffer, starts: Buffer, rows: Buffer, columns: Buffer, width: int
) -> tuple[Buffer, Buffer]:
    """Each bin's maximum and the row of the table that holds it; or 0 and -1 if it is empty.

    Both are (bins, channels). `starts` has the row at which each region's image begins, and `rows`
    and `columns` are spans.
    """
    down, across = (
        xp.minimum(
            s[..., :1] + xp.arange(max(1, (s[..., 1] - s[..., 0]).max().item())), s[..., 1:] - 1
        )
        for s in (rows, columns)
    )  # a short span repeats its last pixel
    down = starts[:, None, None] + down * width
    filled = (rows[..., 0] < rows[..., 1])[:, :, None] & (columns[..., 0] < columns[..., 1])[
        :, None
    ]
    winners = xp.full((filled.size, table.shape[1]), -1, np.int64)
    regions, i, j = xp.nonzero(filled)
    places, taps = xp.flatnonzero(filled), down.shape[2] * across.shape[2]
    step = _TAPS_AT_ONCE // (taps * table.shape[1]) + 1
    for start in range(0, len(places), step):
        some = slice(start, start + step)
        ids = down[regions[some], i[some]][:, :, None] + across[regions[some], j[some]][:, None]
        ids = ids.reshape(-1, taps)
        winners[places[some]] = xp.take_along_axis(ids, table[ids].argmax(axis=1), 1)
    return xp.where(winners < 0, 0, xp.take_along_axis(table, xp.maximum(winners, 0), 0)), winners


@builtin("ROIPooling", _result_shape, dtypes="float", indices=(1,))
def _pooling(xp: Xp, x: Buffer, rois: Buffer, bins: _Bins) -> Kept:
    (images, edges), spans = _regions(xp, x, rois), []
    if not x.size or not rois.size:
        return Kept(xp.zeros(bins.shape, x.dtype), None)
    for pair, count, size in zip(edges, bins.shape[2:], x.shape[2:], strict=True):
        pair = _rounded(xp, pair * bins.scale)
        side = xp.maximum(pair[:, 1:] - pair[:, :1] + 1, 1) / count
        borders = xp.arange(count + 1).astype(side.dtype) * side
        ends = xp.stack([xp.floor(borders[:, :-1]), xp.ceil(borders[:, 1:])], 2) + pair[:, :1, None]
        spans.append(xp.clip(as_integers(xp, ends), 0, size) * (images >= 0)[:, None, None])
    starts = xp.maximum(images, 0) * math.prod(x.shape[2:])
    values, winners = _maxima(xp, as_table(xp, x), starts, spans[0], spans[1], x.shape[3])
    return Kept(as_images(xp, values, bins.shape), winners)


@_pooling.check
def _check_pooling(
    x: Shaped, rois: Shaped, pooled_size: Sizes, spatial_scale: float
) -> tuple[_Bins]:
    return (_bins(x, rois, pooled_size, spatial_scale),)


@_pooling.backward(saves=(CHOICE,))
def _backward_pooling(
    xp: Xp, wrt: Wrt, dy: Buffer, winners: Buffer | None, bins: _Bins
) -> Gradients:
    if wrt[0] is None or winners is None:
        return None, None
    shape, channels = wrt[0].shape, dy.shape[1]
    # Empty bins go to a spare first row.
    cells = (winners.astype(np.int64) + 1) * channels + xp.arange(channels)
    sums = canonical.add_rows(
        xp, cells.reshape(-1), as_table(xp, dy).reshape(-1), channels + math.prod(shape)
    )
    return as_images(xp, sums[channels:], shape), None


def _matrix(xp: Xp, images: Buffer, down: Buffer, across: Buffer, bins: _Bins) -> _Matrix:
    """A row for each bin, of the products of its weights for the rows and for the columns.

    Those are (regions, bins on the axis, pixels on the axis).
    """
    (count, height, rows), (_, width, columns) = down.shape, across.shape
    by_row, by_column = (
        convert(xp, weights.reshape(-1, weights.shape[2]), "csr")
        for weights in (xp.where(images[:, None, None] < 0, 0, down), across)
    )
    numbers = xp.arange(count * height * width)
    regions, i, j = numbers // (height * width), numbers // width % height, numbers % width
    parts = i * bins.parts[0] // height * bins.parts[1] + j * bins.parts[1] // width
    planes = images[regions] * math.prod(bins.parts) + parts
    # First a strip for each row of pixels that a bin reads, and then the entries of each strip.
    strips = csr.take_rows(xp, by_row, numbers // width)
    owners = strips.rows(xp)
    starts = (planes[owners] * rows + strips.indices) * columns
    entries = csr.take_rows(xp, by_column, (regions * width + j)[owners])
    owners = entries.rows(xp)
    indices, indptr = starts[owners] + entries.indices, entries.indptr[strips.indptr]
    return strips.data[owners] * entries.data, indices, indptr


def _averaged(xp: Xp, x: Buffer, matrix: _Matrix, bins: _Bins) -> Kept:
    planes = x.reshape(len(x), bins.shape[1], math.prod(bins.parts) * math.prod(x.shape[2:]))
    table = as_table(xp, planes.astype(matrix[0].dtype, copy=False))
    values = blend(xp, matrix[0], table, *matrix[1:])
    return Kept(as_images(xp, values, bins.shape).astype(x.dtype, copy=False), matrix)


def _backward_averaged(
    xp: Xp, wrt: Wrt, dy: Buffer, matrix: _Matrix, bins: _Bins, *params: object
) -> Gradients:
    if wrt[0] is None:
        return None, None
    shape, (weights, *pattern) = wrt[0].shape, matrix
    planes = shape[0], bins.shape[1], math.prod(bins.parts) * math.prod(shape[2:])
    heads = as_table(xp, dy.astype(weights.dtype, copy=False))
    table = spread(xp, planes[0] * planes[2], weights, heads, *pattern)
    return as_images(xp, table, planes).reshape(shape), None


def _sampled(xp: Xp, starts: Buffer, sides: Buffer, size: int, ratio: int) -> Buffer:
    """Each pixel's weight in the mean of the evenly spaced points of each bin on one axis."""
    counts = xp.full_like(sides, ratio) if ratio > 0 else xp.ceil(sides)
    gaps, first = sides / counts, xp.zeros_like(starts)
    if ratio <= 0:  # points lie over half a pixel apart, so only so many can meet the image
        ratio = int(min(xp.where(counts > 0, counts, 0).max().item(), 2 * size + 4))
        first = xp.maximum(xp.floor((-1 - starts) / gaps - 0.5), 0)
    steps = first + xp.arange(ratio).astype(starts.dtype)
    at = starts + (steps + 0.5) * gaps
    inside = (steps < counts) & (at >= -1) & (at <= size)
    at, share = xp.where(inside, xp.clip(at, 0, size - 1), 0), xp.where(inside, 1 / counts, 0)
    low = xp.floor(at)
    weights = xp.zeros(starts.size * (size + 1), starts.dtype)
    cells = xp.arange(starts.size).reshape(starts.shape) * (size + 1) + low.astype(np.int64)
    xp.add.at(weights, cells.reshape(-1), (share * (low + 1 - at)).reshape(-1))
    xp.add.at(weights, cells.reshape(-1) + 1, (share * (at - low)).reshape(-1))
    return weights.reshape(*starts.shape[:2], size + 1)[..., :size]


@builtin("ROIAlign", _result_shape, dtypes="float", indices=(1,))
def _align(xp: Xp, x: Buffer, rois: Buffer, bins: _Bins, ratio: int, aligned: bool) -> Kept:
    (images, edges), weights = _regions(xp, x, rois), []
    for pair, count, size in zip(edges, bins.shape[2:], x.shape[2:], strict=True):
        pair = (pair * bins.scale - 0.5 * aligned)[:, :, None]
        extent = pair[:, 1:] - pair[:, :1]
        sides = (extent if aligned else xp.maximum(extent, 1)) / count
        starts = pair[:, :1] + xp.arange(count).astype(pair.dtype)[:, None] * sides
        weights.append(_sampled(xp, starts, sides, size, ratio if len(rois) else 1))
    return _averaged(xp, x, _matrix(xp, images, weights[0], weights[1], bins), bins)


@_align.check
def _check_align(
    x: Shaped,
    rois: Shaped,
    pooled_size: Sizes,
    spatial_scale: float,
    sample_ratio: int,
    position_sensitive: bool,
    aligned: bool,
) -> tuple[_Bins, int, bool]:
    parts = as_sizes(pooled_size, 2, "pooled_size", 1) if position_sensitive else (1, 1)
    bins = _bins(x, rois, pooled_size, spatial_scale, parts)
    return bins, as_int(sample_ratio, "sample_ratio"), bool(aligned)


@builtin("PSROIPooling", _result_shape, dtypes="float", indices=(1,))
def _sensitive(xp: Xp, x: Buffer, rois: Buffer, bins: _Bins) -> Kept:
    (images, edges), weights = _regions(xp, x, rois), []
    for pair, count, size in zip(edges, bins.shape[2:], x.shape[2:], strict=True):
        pair = _rounded(xp, pair)[:, :, None]
        start, stop = pair[:, :1] * bins.scale, (pair[:, 1:] + 1) * bins.scale
        side = xp.maximum(stop - start, 0.1) / count
        borders, pixels = (
            xp.arange(count + 1).astype(pair.dtype)[:, None] * side + start,
            xp.arange(size),
        )
        inside = (pixels >= xp.floor(borders[:, :-1])) & (pixels < xp.ceil(borders[:, 1:]))
        weights.append(
            (inside / xp.maximum(inside.sum(axis=2, keepdims=True), 1)).astype(pair.dtype)
        )
    return _averaged(xp, x, _matrix(xp, images, weights[0], weights[1], bins), bins)


@_sensitive.check
def _check_sensitive(
    x: Shaped,
    rois: Shaped,
    spatial_scale: float,
    output_dim: int,
    pooled_size: int,
    group_size: int,
) -> tuple[_Bins]:
    size = as_int(pooled_size, "pooled_size", least=1)
    parts = as_int(group_size, "group_size", least=0) or size
    bins = _bins(x, rois, size, spatial_scale, (parts, parts))
    if bins.shape[1] != as_int(output_dim, "output_dim"):
        raise ValueError(f"data must have {output_dim} * {parts} * {parts} channels")
    return (bins,)


_align.backward(saves=(CHOICE,))(_backward_averaged)
_sensitive.backward(saves=(CHOICE,))(_backward_averaged)
