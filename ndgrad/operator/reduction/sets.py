"""Distinct values, their counts, and places in a sorted vector."""

from __future__ import annotations

import itertools
import math

import numpy as np

from ndgrad.core import canonical
from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import INT64
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.kernels.rows import summed
from ndgrad.operator.kernels.totals import accumulator, narrowed
from ndgrad.operator.plan import UNKNOWN, Effect, Inferred, Typed
from ndgrad.operator.registry import public

__all__ = ["bincount", "searchsorted", "unique"]

_MOST_BINS = 1 << 32


@public("unique")
def unique(
    data: Array[A],
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """The distinct entries of an array, as a sorted vector.

    All NaNs count as one value, which comes last. The gradient of a value goes to its first
    occurrence.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        return_index: Also return where each value first occurs in the flattened array.
        return_inverse: Also return the position of each entry among the values, in the shape of
            `data`.
        return_counts: Also return how often each value occurs.

    Returns:
        The values. With any of the options, a list of the values and then the int64 arrays that
        were asked for, in the order above.

    Examples:
        >>> [x.asnumpy() for x in mx.nd.unique(mx.nd.array([7, 2, 7]), return_counts=True)]
        [array([2., 7.], dtype=float32), array([1, 2])]
    """
    return _unique.call_multi(data, params=(return_index, return_inverse, return_counts), out=out)


def _unique_types(x: Shaped, *wanted: bool) -> list[Inferred]:
    extras = Typed((UNKNOWN,), INT64), Typed(x.shape, INT64), Typed((UNKNOWN,), INT64)
    return [Typed((UNKNOWN,), x.dtype), *itertools.compress(extras, wanted)]


@builtin("unique", _unique_types, effects=Effect.DATA_DEPENDENT_SIZE)
def _unique(
    xp: Xp, x: Buffer, return_index: bool, return_inverse: bool, return_counts: bool
) -> Kept:
    wanted = return_index, return_inverse, return_counts
    if not any(wanted) and x.dtype.kind != "f":  # nothing needs the positions, not even a gradient
        return Kept(xp.unique(x), None)
    values, firsts, inverse, counts = xp.unique(x.reshape(-1), True, True, True)
    extras = [*itertools.compress((firsts, inverse.reshape(x.shape), counts), wanted)]
    return Kept([values, *extras] if extras else values, firsts.copy())


@_unique.backward(saves=(CHOICE,))
def _backward_unique(
    xp: Xp, wrt: Wanted, dy: Buffer | list[Buffer], firsts: Buffer | None, *wanted: bool
) -> Buffer | None:
    if firsts is None:
        return None
    shape, slopes = wrt[0].shape, dy[0] if isinstance(dy, list) else dy
    return summed(xp, slopes, firsts, (math.prod(shape),)).reshape(shape)


@public("bincount")
def bincount(
    data: Array[A],
    weights: Array[A] | None = None,
    minlength: int = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """How often each of the numbers 0, 1, 2, ... occurs in a vector.

    Storage types: dense only.

    Args:
        data: A vector of whole numbers, at least 0 and below `2**32`. Its dtype may be a float.
        weights: A weight for each entry, which is added up in place of 1.
        minlength: The least length of the result.

    Returns:
        A vector of length `max(data.max() + 1, minlength)`: int64, or in the dtype of `weights`.

    Examples:
        >>> mx.nd.bincount(mx.nd.array([2, 0, 2]), minlength=4).asnumpy()
        array([1, 0, 2, 0])
    """
    return _bincount(data, weights, params=(minlength,), out=out)


@builtin(
    "bincount",
    lambda x, weights, minlength: Typed((UNKNOWN,), INT64 if weights is None else weights.dtype),
    indices=(0,),
    optional=(1,),
    effects=Effect.DATA_DEPENDENT_SIZE,
)
def _bincount(xp: Xp, x: Buffer, weights: Buffer | None, minlength: int) -> Kept:
    ids = canonical.as_indices(xp, x, "the entries").copy()
    canonical.check_range(ids, _MOST_BINS, "entry")
    count = max(minlength, ids.max().item() + 1 if len(ids) else 0)
    if weights is None:
        return Kept(canonical.add_rows(xp, ids, xp.ones(len(ids), np.int64), count), ids)
    sums = canonical.add_rows(xp, ids, weights.astype(accumulator(weights.dtype)), count)
    return Kept(narrowed(sums, weights.dtype), ids)


@_bincount.check
def _check_bincount(x: Shaped, weights: Shaped | None, minlength: int) -> tuple[int]:
    if x.ndim != 1 or (weights is not None and weights.shape != x.shape):
        raise ValueError("needs a vector, and if there are weights, one for each entry")
    return (as_int(minlength, "minlength", 0),)


@_bincount.backward(saves=(CHOICE,))
def _backward_bincount(xp: Xp, wrt: Wrt, dy: Buffer, ids: Buffer, minlength: int) -> Gradients:
    return None, wrt[1] and dy[ids]


@public("searchsorted")
def searchsorted(
    data: Array[A],
    values: Array[A],
    side: str = "left",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The indices at which values would be inserted into a sorted vector to keep it sorted.

    Storage types: dense only.

    Args:
        data: A vector in ascending order. The order is not checked.
        values: The values to look up, of any shape and dtype.
        side: `"left"` for the position before any equal entries, or `"right"` for that after them.

    Returns:
        Indices from 0 to `len(data)`, as int64, in the shape of `values`.

    Examples:
        >>> mx.nd.searchsorted(mx.nd.array([1, 3, 3]), mx.nd.array([3, 9])).asnumpy()
        array([1, 3])
    """
    return _searchsorted(data, values, params=(side,), out=out)


@builtin(
    "searchsorted", lambda x, values, side: Typed(values.shape, INT64), dtypes="any", flat=True
)
def _searchsorted(xp: Xp, x: Buffer, values: Buffer, side: str) -> Buffer:
    dtype = np.promote_types(x.dtype, values.dtype)
    found = xp.searchsorted(
        x.astype(dtype, copy=False), values.astype(dtype, copy=False), side=side
    )
    return found.astype(np.int64, copy=False)


@_searchsorted.check
def _check_searchsorted(x: Shaped, values: Shaped, side: str) -> tuple[str]:
    one_of(side, ("left", "right"), "side")
    if x.ndim != 1:
        raise ValueError("data must be a vector")
    return (side,)
