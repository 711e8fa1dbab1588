"""Choosing between values: `clip` and `where`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ndgrad.core.allocator import LARGE
from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Sparse, Storage, is_sparse, to_dense
from ndgrad.core.tape import Source, Wrt
from ndgrad.operator.arguments import as_float, warn_if_cut
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.elementwise.families import (
    Entrywise,
    derivative_on,
    differentiate,
    keep_sparse,
)
from ndgrad.operator.kernels.formula import Formula, broadcast_shape
from ndgrad.operator.kernels.patterns import union, values_at
from ndgrad.operator.kernels.totals import sum_to_shape
from ndgrad.operator.plan import Typed
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["clip", "where"]


@public("clip")
def clip(
    data: Array[A],
    a_min: float | None = None,
    a_max: float | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Each entry limited to a range: `min(max(x, a_min), a_max)`.

    The gradient is zero where an entry lies outside the range.

    Storage types: CSR and row-sparse stay sparse if the range includes 0.

    Args:
        data: An array of any shape.
        a_min: The lower limit, or None for no limit.
        a_max: The upper limit, or None for no limit.

    Examples:
        >>> mx.nd.clip(mx.nd.array([-2, 0.5, 3]), 0, 1).asnumpy()
        array([0. , 0.5, 1. ], dtype=float32)
    """
    return _clip(data, params=(a_min, a_max), out=out)


_clip = Entrywise(
    "clip",
    Formula(lambda xp, x, a_min, a_max: xp.clip(x, a_min, a_max), widens=False),
    attributes=("a_min", "a_max"),
)
keep_sparse(_clip)
differentiate(_clip, lambda xp, dy, x, a_min, a_max: dy * ~((x < a_min) | (x > a_max)))


@_clip.check_numbers
def _check_clip(x: Shaped, a_min: float | None, a_max: float | None) -> tuple[float, float]:
    low = -math.inf if a_min is None else as_float(a_min, "a_min")
    high = math.inf if a_max is None else as_float(a_max, "a_max")
    if not low <= high:
        raise ValueError(f"a_min must not exceed a_max, but they are {a_min} and {a_max}")
    if x.dtype.kind == "f":
        return float(x.dtype.type(_within(low, x))), float(x.dtype.type(_within(high, x)))
    if x.dtype.kind == "b":
        raise TypeError("needs numbers, not bool; convert with astype")
    least, most = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    if low > most or high < least:
        raise ValueError(f"no {x.dtype} lies between {a_min} and {a_max}")
    for limit in (low, high):
        if least < limit < most:
            warn_if_cut(limit, int(limit), x.dtype)
    return (
        least if a_min is None or low <= least else int(a_min),
        most if a_max is None or high >= most else int(a_max),
    )


def _within(limit: float, x: Shaped) -> float:
    """The limit, or an infinity if it is beyond every finite value of the array's dtype."""
    return limit if abs(limit) <= float(np.finfo(x.dtype).max) else math.copysign(math.inf, limit)


@public("where")
def where(
    condition: Array[A], x: Array[A], y: Array[A], out: A | None = None, name: str | None = None
) -> A:
    """The entries of `x` where `condition` is not zero, and those of `y` elsewhere.

    The three arrays broadcast together, except that a `condition` with one axis lines up with the
    first axis, and so chooses whole rows.

    Storage types: sparse `x` and `y` give row-sparse if both are, and otherwise CSR. A sparse
    `condition` with a dense `y` gives dense. Sparse inputs must have the result's shape.

    Args:
        condition: An array of any dtype.
        x: The array of values for where the condition holds.
        y: The array of values for where it does not, with the dtype of `x`.

    Examples:
        >>> mx.nd.where(mx.nd.array([1, 0]), mx.nd.ones((2, 2)), mx.nd.zeros((2, 2))).asnumpy()
        array([[1., 1.],
               [0., 0.]], dtype=float32)
    """
    return _where(condition, x, y, out=out)


_CHOOSE = Formula(lambda xp, x, y, condition: xp.where(condition != 0, x, y), widens=False)
_WHERE_CHOSEN = Formula(lambda xp, dy, condition: xp.where(condition != 0, dy, 0), widens=False)
_ELSEWHERE = Formula(lambda xp, dy, condition: xp.where(condition != 0, 0, dy), widens=False)


@tunable(cpu="kernels.masks", by="mask")
def _by_mask(xp: Xp, x: Buffer, y: Buffer, mask: Buffer, out: Buffer | None) -> Buffer:
    return _CHOOSE(xp, x, y, mask, out=out)


def _is_large_mask(xp: Xp, condition: Buffer) -> bool:
    """A formula's kernel takes operands of one dtype, so bools on the host have their own."""
    return xp is np and condition.dtype.kind == "b" and condition.size >= LARGE


def _by_rows(condition: Any, ndim: int) -> Any:
    """The condition, shaped to broadcast against an array of `ndim` axes."""
    if condition.ndim > 1 or ndim == 1:
        return condition
    return condition.reshape(condition.shape + (1,) * (ndim - 1))


@builtin("where", lambda *inputs: _where_shape(*inputs), indices=(0,), takes_out=True)
def _where(xp: Xp, condition: Buffer, x: Buffer, y: Buffer, out: Buffer | None = None) -> Buffer:
    condition = _by_rows(condition, max(x.ndim, y.ndim))
    if _is_large_mask(xp, condition):
        return _by_mask(xp, x, y, condition, out)
    if xp is np and condition.dtype.kind == "b" and max(x.size, y.size) < LARGE:
        return np.where(condition, x, y)
    return _CHOOSE(xp, x, y, condition, out=out)


def _where_shape(condition: Shaped, x: Shaped, y: Shaped) -> Shape:
    missing = max(x.ndim, y.ndim) - 1 if condition.ndim == 1 else 0
    return broadcast_shape(Typed(condition.shape + (1,) * missing, condition.dtype), x, y)


@_where.check
def _check_where(condition: Shaped, x: Shaped, y: Shaped) -> tuple[()]:
    _where_shape(condition, x, y)
    return ()


def the_sparse_arrays_have_the_shape_of_the_result(*arrays: Shaped) -> bool:
    return all(each.shape == _where_shape(*arrays) for each in arrays if is_sparse(each))


_FIT = the_sparse_arrays_have_the_shape_of_the_result


@_where.route("any", "row_sparse", "row_sparse", gives="row_sparse", when=_FIT)
def _where_of_sparse(xp: Xp, condition: Storage, x: Sparse, y: Sparse) -> Sparse:
    left, right = union(xp, x, y)
    chosen = values_at(xp, _by_rows(condition, x.ndim), left)
    return left.with_data(_CHOOSE(xp, left.data, right, chosen))


_where.route("any", "sparse", "sparse", gives="csr", when=_FIT)(_where_of_sparse)


@_where.route("sparse", "any", "default", gives="default", when=_FIT)
def _where_sparse_condition(xp: Xp, condition: Sparse, x: Storage, y: Buffer) -> Buffer:
    result = xp.broadcast_to(y, condition.shape).copy()
    positions = condition.positions(xp)
    result[positions] = _CHOOSE(xp, values_at(xp, x, condition), result[positions], condition.data)
    return result


@_where.backward(saves=(0,))
def _backward_where(xp: Xp, wrt: Wrt, dy: Buffer, condition: Buffer) -> Gradients:
    condition = _by_rows(condition, dy.ndim)
    if _is_large_mask(xp, condition):
        zero = np.zeros((), dy.dtype)
        return (
            None,
            wrt[1] and _by_mask(xp, dy, zero, condition, wrt[1].out),
            wrt[2] and _by_mask(xp, zero, dy, condition, wrt[2].out),
        )
    return (
        None,
        wrt[1] and _WHERE_CHOSEN(xp, dy, condition, out=wrt[1].out),
        wrt[2] and _ELSEWHERE(xp, dy, condition, out=wrt[2].out),
    )


@_backward_where.route("any", "any", gives="same")
def _backward_where_sparse(xp: Xp, wrt: Wrt, dy: Storage, condition: Storage) -> Gradients:
    condition = _by_rows(condition, dy.ndim)

    def gradient(formula: Formula, pattern: Storage, source: Source) -> Storage:
        if not isinstance(pattern, Sparse):
            return formula(xp, dy, to_dense(xp, condition))
        return sum_to_shape(xp, derivative_on(xp, formula, pattern, dy, condition), source.shape)

    return (
        None,
        wrt[1] and gradient(_WHERE_CHOSEN, dy if isinstance(dy, Sparse) else condition, wrt[1]),
        wrt[2] and gradient(_ELSEWHERE, dy, wrt[2]),
    )
