"""Sorting and ranking. Equal entries keep their order, and NaN counts as the largest value."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import as_axis, as_int, one_of
from ndgrad.operator.backward import CHOICE, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.plan import Inferred, Typed
from ndgrad.operator.reduction.extremes import holds_indices
from ndgrad.operator.reduction.family import in_slabs
from ndgrad.operator.reduction.picking import flat_positions, placed
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["argsort", "sort", "topk"]

_WORTH_SELECTING = 8  # how many times k an axis must be for a partition to beat a sort


def _along(x: Buffer, axis: int | None) -> tuple[Buffer, int]:
    return (x.reshape(x.size), 0) if axis is None else (x, axis)


@tunable(cpu="reduction.ranking")
def _order(xp: Xp, x: Buffer, axis: int, is_ascend: bool) -> Buffer:
    """The indices that sort `x` along `axis`."""
    if is_ascend:
        return xp.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - xp.flip(xp.argsort(xp.flip(x, axis), axis, kind="stable"), axis)  # type: ignore[no-any-return]


@tunable(cpu="reduction.selecting")
def first_in_order(xp: Xp, x: Buffer, axis: int, k: int, is_ascend: bool) -> Buffer:
    """The first `k` of `_order`."""
    return in_slabs(xp, lambda part: _select(xp, part, axis, k, is_ascend), x, (axis,))


def _select(xp: Xp, x: Buffer, axis: int, k: int, is_ascend: bool) -> Buffer:
    length = x.shape[axis]
    if xp is not np or length < _WORTH_SELECTING * k or not x.size:
        return _order(xp, x, axis, is_ascend)[(slice(None),) * axis + (slice(k),)]
    rows = np.moveaxis(x, axis, -1)
    edge, taken = (k - 1, slice(k)) if is_ascend else (length - k, slice(-k, None))
    ranked = np.argpartition(rows, edge)
    limit = np.take_along_axis(rows, ranked[..., edge : edge + 1], -1)
    chosen = np.sort(ranked[..., taken])
    by_value = _order(np, np.take_along_axis(rows, chosen, -1), rows.ndim - 1, is_ascend)
    chosen = np.take_along_axis(chosen, by_value, -1)
    # Where a tie or a NaN straddles the edge, the partition chose arbitrarily.
    unsure = (rows > limit if is_ascend else rows < limit).sum(-1) != length - k
    chosen[unsure] = _order(np, rows[unsure], 1, is_ascend)[:, :k]
    return np.moveaxis(chosen, -1, axis)


def _checked_axis(x: Shaped, axis: int | None) -> tuple[int | None, int]:
    """The axis, and the number of entries along it."""
    if axis is None:
        return None, math.prod(x.shape)
    axis = as_axis(axis, x.ndim)
    return axis, x.shape[axis]


def _index_dtype(dtype: DTypeLike, length: int) -> DType:
    chosen = as_dtype(dtype)
    if not holds_indices(chosen, length):
        raise ValueError(f"{chosen} cannot hold indices up to {length - 1}; pass dtype='int64'")
    return chosen


@public("sort")
def sort(
    data: Array[A],
    axis: int | None = -1,
    is_ascend: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy with the entries sorted along an axis. NaN counts as the largest value.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The axis to sort along. None sorts all entries, and gives a vector.
        is_ascend: Put the smallest entry first. Otherwise the largest comes first.

    Examples:
        >>> mx.nd.sort(mx.nd.array([2, 3, 1]), is_ascend=False).asnumpy()
        array([3., 2., 1.], dtype=float32)
    """
    return _sort(data, params=(axis, is_ascend), out=out)


def _lined(x: Shaped, axis: int | None) -> Shape:
    return (math.prod(x.shape),) if axis is None else x.shape


@builtin("sort", lambda x, axis, is_ascend: _lined(x, axis))
def _sort(xp: Xp, x: Buffer, axis: int | None, is_ascend: bool) -> Buffer:
    x, along = _along(x, axis)
    rising = in_slabs(xp, lambda part: xp.sort(part, along), x, (along,))
    return rising if is_ascend else xp.flip(rising, along)


_sort.check(lambda x, axis, is_ascend: (_checked_axis(x, axis)[0], bool(is_ascend)))


@_sort.backward(saves=(0,))
def _backward_sort(
    xp: Xp, wrt: Wanted, dy: Buffer, x: Buffer, axis: int | None, is_ascend: bool
) -> Buffer:
    x, along = _along(x, axis)
    order = in_slabs(xp, lambda part: _order(xp, part, along, is_ascend), x, (along,))
    return placed(xp, dy, flat_positions(xp, x.shape, along, order), wrt[0].shape)


@public("argsort")
def argsort(
    data: Array[A],
    axis: int | None = -1,
    is_ascend: bool = True,
    dtype: DTypeLike = "float32",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The indices that would sort an array along an axis.

    Equal entries keep their order, and NaN counts as the largest value.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The axis to sort along. None gives a vector of indices into the flattened array.
        is_ascend: Put the smallest entry first. Otherwise the largest comes first.
        dtype: The dtype of the indices. One that cannot hold them all exactly is refused.

    Examples:
        >>> mx.nd.argsort(mx.nd.array([20, 30, 10])).asnumpy()
        array([2., 0., 1.], dtype=float32)
    """
    return _argsort(data, params=(axis, is_ascend, dtype), out=out)


@builtin("argsort", lambda x, axis, is_ascend, dtype: Typed(_lined(x, axis), dtype), flat=True)
def _argsort(xp: Xp, x: Buffer, axis: int | None, is_ascend: bool, dtype: DType) -> Buffer:
    x, along = _along(x, axis)
    return in_slabs(xp, lambda part: _order(xp, part, along, is_ascend).astype(dtype), x, (along,))


@_argsort.check
def _check_argsort(
    x: Shaped, axis: int | None, is_ascend: bool, dtype: DTypeLike
) -> tuple[int | None, bool, DType]:
    axis, length = _checked_axis(x, axis)
    return axis, bool(is_ascend), _index_dtype(dtype, length)


@public("topk")
def topk(
    data: Array[A],
    axis: int | None = -1,
    k: int = 1,
    ret_typ: str = "indices",
    is_ascend: bool = False,
    dtype: DTypeLike = "float32",
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """The indices or values of the `k` largest entries along an axis, largest first.

    Equal entries keep their order, and NaN counts as the largest value. Only the values have a
    gradient.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The axis to choose along. None chooses from the flattened array.
        k: How many entries to choose. 0 or less means all of them.
        ret_typ: What to return: `"indices"`, `"value"`, `"both"` or `"mask"`.
        is_ascend: Choose the smallest entries instead, smallest first.
        dtype: The dtype of the indices. One that cannot hold them all exactly is refused.

    Returns:
        The indices or the values, with size `k` on `axis`; for `"both"`, the list
        `[values, indices]`. A mask has the shape and dtype of `data`, with 1 at the chosen entries
        and 0 elsewhere.

    Examples:
        >>> mx.nd.topk(mx.nd.array([2, 9, 4]), k=2).asnumpy()
        array([1., 2.], dtype=float32)
        >>> mx.nd.topk(mx.nd.array([2, 9, 4]), k=2, ret_typ="value").asnumpy()
        array([9., 4.], dtype=float32)
    """
    return _topk.call_multi(data, params=(axis, k, ret_typ, is_ascend, dtype), out=out)


def _topk_types(
    x: Shaped, axis: int | None, k: int, ret_typ: str, _: bool, dtype: DType
) -> list[Inferred]:
    shape = (k,) if axis is None else (*x.shape[:axis], k, *x.shape[axis + 1 :])
    both: list[Inferred] = [shape, Typed(shape, dtype)]
    return {"value": both[:1], "indices": both[1:], "both": both}.get(ret_typ, [x])


@builtin("topk", _topk_types)
def _topk(
    xp: Xp, x: Buffer, axis: int | None, k: int, ret_typ: str, is_ascend: bool, dtype: DType
) -> Buffer | Kept:
    lined, along = _along(x, axis)
    order = first_in_order(xp, lined, along, k, is_ascend)
    if ret_typ == "indices":
        return order.astype(dtype)
    positions = flat_positions(xp, lined.shape, along, order)
    if ret_typ == "mask":
        return placed(xp, xp.ones(order.shape, x.dtype), positions, x.shape)
    values = x.take(positions)
    return Kept(values if ret_typ == "value" else [values, order.astype(dtype)], positions)


@_topk.check
def _check_topk(
    x: Shaped, axis: int | None, k: int, ret_typ: str, is_ascend: bool, dtype: DTypeLike
) -> tuple[int | None, int, str, bool, DType]:
    one_of(ret_typ, ("indices", "value", "both", "mask"), "ret_typ")
    axis, length = _checked_axis(x, axis)
    k = as_int(k, "k")
    if k > length:
        raise ValueError(f"k is {k}, but there are only {length} entries to choose from")
    dtype = _index_dtype(dtype, length) if ret_typ in ("indices", "both") else as_dtype(dtype)
    return axis, k if k > 0 else length, ret_typ, bool(is_ascend), dtype


@_topk.backward(saves=(CHOICE,))
def _backward_topk(
    xp: Xp, wrt: Wanted, dy: Buffer | list[Buffer], positions: Buffer | None, *_: object
) -> Buffer:
    if positions is None:  # indices and masks have no gradient
        return xp.zeros(wrt[0].shape, wrt[0].dtype)
    return placed(xp, dy[0] if isinstance(dy, list) else dy, positions, wrt[0].shape)
