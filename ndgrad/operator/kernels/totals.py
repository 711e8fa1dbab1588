"""Accurate sums of dense and sparse storage, on which reductions and gradients are built."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64, DType, Shape
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, to_dense
from ndgrad.operator.arguments import Axes, around, reduced_shape
from ndgrad.operator.tiers import tunable


def arithmetic_dtype(dtype: DType) -> DType:
    """What floats of this dtype are computed in. It is the `Real` of the CUDA kernels."""
    return np.promote_types(dtype, FLOAT32)


def accumulator(dtype: DType) -> DType:
    """The dtype in which values of this dtype are added up or multiplied."""
    return FLOAT64 if dtype.kind == "f" else INT64


def narrowed(totals: Buffer, dtype: DType) -> Buffer:
    """Accumulated values in `dtype`. Integers that do not fit are refused, not wrapped round."""
    result = totals.astype(dtype, copy=False)
    if dtype.kind != "f" and result is not totals and (result != totals).any().item():
        raise ValueError(f"the result does not fit in {dtype}; convert with astype first")
    return result


@tunable(cpu="kernels.totals", cuda="totals")
def dense_totals(xp: Xp, x: Buffer, axes: Axes) -> Buffer:
    """The sums over `axes`, which are kept with size 1, in float64 or int64."""
    return x.sum(axis=axes, dtype=accumulator(x.dtype), keepdims=True)  # type: ignore[no-any-return]


@tunable(cpu="kernels.totals", cuda="totals")
def csr_totals(xp: Xp, x: Csr, axis: int) -> Buffer:
    """The sums over one axis of a CSR array, as a vector of float64 or int64."""
    sums = xp.zeros(x.shape[1 - axis], accumulator(x.dtype))
    xp.add.at(sums, x.rows(xp) if axis == 1 else x.indices, x.data.astype(sums.dtype, copy=False))
    return sums


@tunable(cuda="totals", by="dy")
def bias_gradient(xp: Xp, dy: Buffer, out: Buffer | None) -> Buffer:
    """The sums over all axes but axis 1, in float32 at least. It may write them into `out`."""
    dtype = FLOAT32 if dy.dtype == FLOAT16 else dy.dtype
    if dy.ndim > 2:
        sums = dense_totals(xp, dy.reshape(around(dy.shape, 1, 1)), (0, 2))
        return sums.reshape(dy.shape[1]).astype(dtype)
    if out is not None and out.dtype != FLOAT16:
        return dy.sum(axis=0, out=out)
    return dy.sum(axis=0, dtype=dtype)  # type: ignore[no-any-return]


def totals(xp: Xp, x: Storage, axes: Axes) -> Storage:
    """`dense_totals` of any storage. A row-sparse array that keeps its rows gives a row-sparse."""
    if not isinstance(x, Sparse):
        return dense_totals(xp, x, axes)
    shape = reduced_shape(x.shape, axes)
    if not isinstance(x, Csr):
        sums = dense_totals(xp, x.data, axes)
        return sums if 0 in axes else RowSparse(sums, x.indices, shape)
    if not axes:
        return x.astype(accumulator(x.dtype))
    sums = dense_totals(xp, x.data, (0,)) if len(axes) == 2 else csr_totals(xp, x, axes[0])
    return sums.reshape(shape)


def sum_to_shape(xp: Xp, term: Sparse, shape: Shape) -> Storage:
    """Sum a sparse gradient over the axes along which an array of `shape` was broadcast."""
    if term.shape == shape:
        return term
    padded = (1,) * (term.ndim - len(shape)) + shape
    sums = totals(xp, term, tuple(axis for axis, size in enumerate(padded) if size == 1))
    return sums if sums.shape == shape else to_dense(xp, sums).reshape(shape)
