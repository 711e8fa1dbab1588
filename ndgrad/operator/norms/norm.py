"""The L1 and L2 norms, dense and sparse."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT64, DType, Shape, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, RowSparse, to_dense
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.arguments import Axes, Axis, as_axes, one_of, reduced_shape
from ndgrad.operator.backward import CACHE, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.formula import Formula
from ndgrad.operator.kernels.power_sums import Sums, csr_power_sums, power_sums, root
from ndgrad.operator.plan import Fusion, Typed
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["norm"]


@public("norm")
def norm(
    data: Array[A],
    ord: int = 2,
    axis: Axis = None,
    out_dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The L2 norm `sqrt(sum(x ** 2))` or the L1 norm `sum(abs(x))`, along axes or of all entries.

    Over two axes, the L2 norm is the Frobenius norm. It neither overflows nor underflows where the
    result fits in the dtype. The gradient of a norm of zero is zero.

    Storage types: CSR and row-sparse are not made dense, and give a dense result. Their gradients
    stay sparse.

    Args:
        data: An array of any shape.
        ord: 1 or 2.
        axis: The axis or axes to reduce. By default it is all of them.
        out_dtype: The result's dtype, by default that of `data`. An integer dtype drops the
            fraction, and refuses a norm that does not fit.
        keepdims: Keep the reduced axes, with size 1.

    Returns:
        An array without the reduced axes, or of shape `(1,)` if none is left.

    Examples:
        >>> mx.nd.norm(mx.nd.array([3, -4])).asnumpy()
        array([5.], dtype=float32)
        >>> mx.nd.norm(mx.nd.array([[3, 4], [3e30, 4e30]]), axis=1).asnumpy()
        array([5.e+00, 5.e+30], dtype=float32)
    """
    return _norm(data, params=(ord, axis, out_dtype, keepdims), out=out)


@builtin(
    "norm",
    lambda x, ord, axis, dtype, keepdims: Typed(reduced_shape(x.shape, axis, keepdims), dtype),
    fusion=Fusion.REDUCTION,
)
def _norm(xp: Xp, x: Buffer, ord: int, axis: Axes, out_dtype: DType, keepdims: bool) -> Kept:
    sums = power_sums(xp, x.astype(FLOAT64) if _widens(xp, x, out_dtype) else x, axis, ord, 0.0)
    return _norms(xp, sums, ord, reduced_shape(x.shape, axis, keepdims), out_dtype)


def _widens(xp: Xp, x: Shaped, out_dtype: DType) -> bool:
    """A card sums in float32, unless it is handed float64."""
    return xp is not np and out_dtype == FLOAT64 != x.dtype


def _norms(xp: Xp, sums: Sums, ord: int, shape: Shape, dtype: DType) -> Kept:
    # An L1 norm is its total, which the gradient keeps.
    return Kept(root(xp, sums, ord, dtype).reshape(shape).astype(dtype, copy=ord == 1), sums)


@_norm.check
def _check(
    x: Shaped, ord: int, axis: Axis, out_dtype: DTypeLike | None, keepdims: bool
) -> tuple[int, Shape, DType, bool]:
    one_of(ord, (1, 2), "ord")
    return int(ord), as_axes(axis, x.ndim), as_dtype(out_dtype, x.dtype), bool(keepdims)


@_norm.route("csr", gives="default")
def _norm_csr(xp: Xp, x: Csr, ord: int, axis: Axes, out_dtype: DType, keepdims: bool) -> Kept:
    x = x.astype(FLOAT64) if _widens(xp, x, out_dtype) else x
    if len(axis) == 2:
        sums = power_sums(xp, x.data, (0,), ord, 0.0)
    else:
        sums = csr_power_sums(xp, x, axis[0], ord, 0.0)
    return _norms(xp, sums, ord, reduced_shape(x.shape, axis, keepdims), out_dtype)


@_norm.route("row_sparse", gives="default")
def _norm_row_sparse(
    xp: Xp, x: RowSparse, ord: int, axis: Axes, out_dtype: DType, keepdims: bool
) -> Kept:
    norms, sums = _norm.kernel(xp, x.data, ord, axis, out_dtype, keepdims)
    if 0 not in axis:
        norms = to_dense(xp, RowSparse(norms, x.indices, (x.shape[0], *norms.shape[1:])))
    return Kept(norms, sums)


@_norm.backward("_backward_norm", saves=(0, CACHE))
def _backward_norm(
    xp: Xp, wrt: Wanted, dy: Buffer, x: Buffer, sums: Sums | None, ord: int, axis: Axes, *_: object
) -> Buffer:
    scale, total = sums or power_sums(xp, x, axis, ord, 0.0)
    slopes = _slopes(xp, dy.reshape(total.shape), total, ord)
    return _spread_slopes(xp, x, scale, slopes, ord, wrt[0].out)


@_backward_norm.route("default", "csr", "default", gives="csr")
def _backward_norm_csr(
    xp: Xp, wrt: Wrt, dy: Buffer, x: Csr, sums: Sums, ord: int, axis: Axes, *_: object
) -> Csr:
    scale, total = sums
    slopes = _slopes(xp, dy.reshape(-1), total, ord)
    if len(axis) == 1:
        groups = x.rows(xp) if axis == (1,) else x.indices
        scale, slopes = scale if isinstance(scale, float) else scale[groups], slopes[groups]
    return x.with_data(_spread_slopes(xp, x.data, scale, slopes, ord, None))


@_backward_norm.route("default", "row_sparse", "default", gives="row_sparse")
def _backward_norm_row_sparse(
    xp: Xp, wrt: Wrt, dy: Buffer, x: RowSparse, sums: Sums, ord: int, axis: Axes, *_: object
) -> RowSparse:
    scale, total = sums
    dy = dy if 0 in axis else dy[x.indices]
    slopes = _slopes(xp, dy.reshape(total.shape), total, ord)
    return x.with_data(_spread_slopes(xp, x.data, scale, slopes, ord, None))


_over_root = Formula(lambda xp, total, dy: dy * (total != 0) / xp.sqrt(total + (total == 0)))


def _slopes(xp: Xp, dy: Buffer, total: Buffer, ord: int) -> Buffer:
    """What each slice's gradient is, as a multiple of its scaled entries or of their signs."""
    return dy.astype(total.dtype) if ord == 1 else _over_root(xp, total, dy)


@tunable(cpu="kernels.power_sums", cuda="norms")
def _spread_slopes(
    xp: Xp, x: Buffer, scale: Buffer | float, slopes: Buffer, ord: int, out: Buffer | None
) -> Buffer:
    directions = xp.sign(x) if ord == 1 else x if isinstance(scale, float) else x / scale
    return (directions * slopes).astype(x.dtype, copy=False)  # type: ignore[no-any-return]
