"""Products along axes."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT64, INT64, Shape
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import Axes
from ndgrad.operator.builtin import builtin, last_shape
from ndgrad.operator.kernels.totals import accumulator, narrowed
from ndgrad.operator.plan import Fusion
from ndgrad.operator.reduction.family import reduction

__all__ = ["nanprod", "prod"]

_HUGE = 2**62


@builtin("prod", last_shape, fusion=Fusion.REDUCTION)
def _prod(xp: Xp, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
    product = x.prod(axis=axis, dtype=accumulator(x.dtype))
    if x.dtype.kind in "iu" and x.dtype != INT64:  # int64 may have wrapped round, even to 0
        product = xp.where(xp.abs(x.prod(axis=axis, dtype=FLOAT64)) > _HUGE, _HUGE, product)
    return narrowed(product.reshape(shape), x.dtype)


@_prod.backward(saves=(0,))
def _backward_prod(xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
    last = tuple(range(x.ndim - len(axis), x.ndim))
    moved = xp.moveaxis(x.astype(np.float64), axis, last)
    rows = moved.reshape(dy.size, math.prod(x.shape[each] for each in axis))
    gradient = dy.reshape(dy.size, 1) * _product_of_others(xp, rows)
    return xp.moveaxis(gradient.reshape(moved.shape), last, axis)


def _product_of_others(xp: Xp, rows: Buffer) -> Buffer:
    """For each entry, the product of the rest of its row. It never divides, so zeros are safe."""
    height, width = rows.shape
    if width <= 1:
        return xp.ones_like(rows)
    half = (width + 1) // 2
    left, right = rows[:, :half], rows[:, half:]
    if width % 2:
        right = xp.concatenate([right, xp.ones((height, 1))], 1)
    other_pairs = _product_of_others(xp, left * right)
    return xp.concatenate([other_pairs * right, other_pairs * left], 1)[:, :width]


@builtin("nanprod", last_shape, fusion=Fusion.REDUCTION)
def _nanprod(xp: Xp, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
    return _prod.kernel(xp, xp.where(xp.isnan(x), x.dtype.type(1), x), axis, shape)  # type: ignore[no-any-return]


@_nanprod.backward(saves=(0,))
def _backward_nanprod(xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
    missing = xp.isnan(x)
    gradient = _backward_prod.kernel(xp, wrt, dy, xp.where(missing, 1, x), axis, shape)
    return xp.where(missing, 0, gradient)


prod = reduction(
    _prod,
    "The product along axes, or of all entries, in the dtype of `data`.\n\nFor int8, uint8 and "
    "int32, a product that does not fit is refused.",
    example="[ 2., 12.]",
)
nanprod = reduction(_nanprod, "The product along axes, or of all entries, with NaN counted as 1.")
