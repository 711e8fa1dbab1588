"""Reading images between their pixels.

With channels last, images are a *table* with a row for each pixel, and a value read is a weighted
sum of rows. So reading is a sparse matrix times the table, whatever the number of channels.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import Shape
from ndgrad.core.storage import Csr
from ndgrad.core.tape import Wrt
from ndgrad.operator.backward import Backward, Gradients
from ndgrad.operator.kernels import csr, runs
from ndgrad.operator.linalg.csr import times_dense
from ndgrad.operator.shape.axes import permuted

_BORDER = 2  # rings of zeros, so that a point far outside has only zeros for neighbours


def as_table(xp: Xp, x: Buffer) -> Buffer:
    """(images, channels, ...) as (pixels, channels)."""
    pixels = math.prod(x.shape[2:])
    swapped = permuted(xp, x.reshape(*x.shape[:2], pixels), (0, 2, 1))
    return xp.ascontiguousarray(swapped).reshape(len(x) * pixels, x.shape[1])


def as_images(xp: Xp, table: Buffer, shape: Shape) -> Buffer:
    """The reverse of `as_table`."""
    stack = table.reshape(shape[0], math.prod(shape[2:]), shape[1])
    return permuted(xp, stack, (0, 2, 1)).reshape(shape)


# The three products of the matrix, the table and the values read. Each makes one from the other
# two, and `create_graph` records it as one call. `indices` and `indptr` are the matrix's.
def _blend(xp: Xp, weights: Buffer, table: Buffer, indices: Buffer, indptr: Buffer) -> Buffer:
    return times_dense(xp, Csr(weights, indices, indptr, (len(indptr) - 1, len(table))), table)


def _spread(
    xp: Xp, weights: Buffer, values: Buffer, indices: Buffer, indptr: Buffer, pixels: int
) -> Buffer:
    matrix = Csr(weights, indices, indptr, (len(values), pixels))
    return times_dense(xp, csr.transposed(xp, matrix), values)


def _dots(xp: Xp, values: Buffer, table: Buffer, indices: Buffer, indptr: Buffer) -> Buffer:
    return runs.run_products(xp, values[:, None], table[:, None], indices, indptr).reshape(-1)


def _backward_blend(
    xp: Xp, wrt: Wrt, dy: Buffer, weights: Buffer, table: Buffer, *pattern: Buffer
) -> Gradients:
    dtable = wrt[1] and spread(xp, len(table), weights, dy, *pattern)
    return wrt[0] and dots(xp, dy, table, *pattern), dtable, None, None


def _backward_spread(
    xp: Xp, wrt: Wrt, dy: Buffer, weights: Buffer, values: Buffer, *rest: Buffer
) -> Gradients:
    dvalues = wrt[1] and blend(xp, weights, dy, *rest[:2])
    return wrt[0] and dots(xp, values, dy, *rest[:2]), dvalues, None, None


def _backward_dots(
    xp: Xp, wrt: Wrt, dy: Buffer, values: Buffer, table: Buffer, *pattern: Buffer
) -> Gradients:
    dtable = wrt[1] and spread(xp, len(table), dy, values, *pattern)
    return wrt[0] and blend(xp, dy, table, *pattern), dtable, None, None


_BLEND, _SPREAD, _DOTS = (
    Backward(kernel.__name__, kernel, saves=range(4))
    for kernel in (_backward_blend, _backward_spread, _backward_dots)
)


def blend(xp: Xp, *operands: Buffer) -> Buffer:
    """The values that (weights, table, indices, indptr) read."""
    return backend_of(xp).primitive(_blend, _BLEND, operands)


def spread(xp: Xp, pixels: int, *operands: Buffer) -> Buffer:
    """The table that (weights, values, indices, indptr) add up to: the transpose of `blend`."""
    return backend_of(xp).primitive(_spread, _SPREAD, operands, pixels)


def dots(xp: Xp, *operands: Buffer) -> Buffer:
    """For each weight of (values, table, indices, indptr), the product of the two rows it joins."""
    return backend_of(xp).primitive(_dots, _DOTS, operands)


class Points(NamedTuple):
    """Places in images that are zero outside, with the four pixels around each."""

    shape: Shape  # of the images, NCHW
    down: Buffer  # from the upper left pixel, from 0 to 1
    across: Buffer
    indices: Buffer
    indptr: Buffer

    def table(self, xp: Xp, x: Buffer) -> Buffer:
        """The images within their border."""
        table = xp.zeros(self._bordered, x.dtype)
        inner = as_table(xp, x).reshape(len(x), *x.shape[2:], x.shape[1])
        table[:, _BORDER:-_BORDER, _BORDER:-_BORDER] = inner
        return table.reshape(math.prod(table.shape[:3]), x.shape[1])

    @property
    def _bordered(self) -> Shape:
        count, channels, height, width = self.shape
        return count, height + 2 * _BORDER, width + 2 * _BORDER, channels

    def _weights(self, xp: Xp, scales: Buffer | None) -> Buffer:
        upper, lower = 1 - self.down, self.down
        if scales is not None:
            upper, lower = upper * scales, lower * scales
        left, right = 1 - self.across, self.across
        return xp.stack([upper * left, upper * right, lower * left, lower * right], 1).reshape(-1)

    def read(self, xp: Xp, table: Buffer, scales: Buffer | None = None) -> Buffer:
        """The values at the points, as (points, channels), each times its scale."""
        return blend(xp, self._weights(xp, scales), table, self.indices, self.indptr)

    def image_gradient(self, xp: Xp, dy: Buffer, scales: Buffer | None = None) -> Buffer:
        pixels = math.prod(self._bordered[:3])
        table = spread(xp, pixels, self._weights(xp, scales), dy, self.indices, self.indptr)
        inner = table.reshape(self._bordered)[:, _BORDER:-_BORDER, _BORDER:-_BORDER]
        return as_images(xp, inner, self.shape)

    def gradients(self, xp: Xp, dy: Buffer, table: Buffer) -> tuple[Buffer, Buffer, Buffer]:
        """Those for the points' rows and columns, at a scale of 1; and for their scales."""
        corners = dots(xp, dy, table, self.indices, self.indptr).reshape(len(dy), 2, 2)
        slopes = corners[..., 1] - corners[..., 0]
        lines = corners[..., 0] + slopes * self.across[:, None]
        by_row = lines[:, 1] - lines[:, 0]
        by_column = slopes[:, 0] + (slopes[:, 1] - slopes[:, 0]) * self.down
        return by_row, by_column, lines[:, 0] + by_row * self.down


def locate(xp: Xp, shape: Shape, images: Buffer, rows: Buffer, columns: Buffer) -> Points:
    """The points at these pixel coordinates. The images' numbers broadcast to their shape."""
    first, fractions = images, []
    for at, size in zip((rows, columns), shape[2:], strict=True):
        at = xp.minimum(xp.maximum(at, -_BORDER), size)
        whole = xp.floor(at)
        fractions.append((at - whole).reshape(-1))
        pixel = xp.fmax(whole, -_BORDER).astype(np.int64)  # NaN, too, gets a place
        first = first * (size + 2 * _BORDER) + (pixel + _BORDER)
    first, width = first.reshape(-1), shape[3] + 2 * _BORDER
    indices = xp.stack([first, first + 1, first + width, first + (width + 1)], 1).reshape(-1)
    return Points(shape, fractions[0], fractions[1], indices, xp.arange(0, len(indices) + 1, 4))
