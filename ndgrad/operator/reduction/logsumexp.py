"""The logarithm of a sum of exponentials."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import Axes, reduced_shape
from ndgrad.operator.builtin import builtin, last_shape
from ndgrad.operator.kernels.formula import Formula
from ndgrad.operator.kernels.totals import dense_totals
from ndgrad.operator.reduction.family import reduction
from ndgrad.operator.tiers import widened

__all__ = ["logsumexp"]

_SHIFTED_EXP = Formula(lambda xp, x, shift: xp.exp(x - shift))


def _powers(xp: Xp, x: Buffer, axes: Axes) -> tuple[Buffer, Buffer]:
    """`exp(x - shift)` and the shift, which keeps it from overflowing."""
    peaks = x.max(axis=axes, keepdims=True)
    shift = xp.where(xp.isfinite(peaks), peaks, x.dtype.type(0))
    return _SHIFTED_EXP(xp, x, shift), shift


@builtin("logsumexp", last_shape, dtypes="float")
@widened
def _logsumexp(xp: Xp, x: Buffer, axis: Axes, shape: Shape) -> Buffer:
    if not x.size:
        return xp.full(shape, -np.inf, x.dtype)
    powers, shift = _powers(xp, x, axis)
    return (xp.log(dense_totals(xp, powers, axis)) + shift).astype(x.dtype).reshape(shape)  # type: ignore[no-any-return]


@_logsumexp.backward(saves=(0,))
@widened
def _backward_logsumexp(
    xp: Xp, wrt: Wanted, dy: Buffer, x: Buffer, axis: Axes, shape: Shape
) -> Buffer:
    if not x.size:
        return xp.zeros(x.shape, x.dtype)
    powers, _ = _powers(xp, x, axis)
    scale = dy.reshape(reduced_shape(x.shape, axis)) / dense_totals(xp, powers, axis)
    return powers * scale.astype(x.dtype)  # type: ignore[no-any-return]


logsumexp = reduction(
    _logsumexp,
    "`log(sum(exp(x)))` along axes, or of all entries.\n\nIt takes floats, and does not "
    "overflow for large ones. An axis of size 0 gives `-inf`.",
)
