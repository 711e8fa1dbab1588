"""Sorting, counting, weighted means, quantiles and differences."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.dtypes import FLOAT64, ShapeLike
from ndgrad.numpy import reductions
from ndgrad.numpy.creation import asarray
from ndgrad.numpy.fallback import through_numpy
from ndgrad.numpy.indexing import take
from ndgrad.numpy.joining import concatenate
from ndgrad.numpy.maths import chosen, isnan
from ndgrad.numpy.operands import (
    ArrayLike,
    as_array,
    as_floats,
    as_indices,
    device_of,
    into,
    named,
    on_host,
    promoted,
    refuse_to_cut,
    sizes_of,
)
from ndgrad.numpy.shapes import broadcast_to, moveaxis, ravel, transpose
from ndgrad.operator.arguments import Axis, as_axis, as_int, one_of
from ndgrad.operator.shape.arguments import along, ordered_axes

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "argsort", "average", "bincount", "diff", "ediff1d", "histogram", "median", "percentile",
    "quantile", "sort", "unique", "unravel_index",
]  # fmt: skip

_KINDS = None, "quicksort", "mergesort", "heapsort", "stable"
_METHODS = "linear", "lower", "higher", "midpoint", "nearest"


def check_sorting(kind: str | None, order: None = None) -> None:
    """Refuse an unknown algorithm, and the fields that only structured arrays have."""
    if kind is not None or order is not None:
        one_of(kind, _KINDS, "kind")
        one_of(order, (None,), "order")


@named
def sort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: None = None
) -> ndarray:
    """A copy in rising order along an axis, with NaN last. Gradients follow the entries.

    Args:
        a: An array or a nested list.
        axis: The axis to sort along. None flattens the array first.
        kind: "quicksort", "mergesort", "heapsort" or "stable". Unlike in NumPy, all are stable.
        order: Must be None, since arrays have no named fields.
    """
    check_sorting(kind, order)
    return nd.sort(as_array(a), axis)


@named
def argsort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: None = None
) -> ndarray:
    """The int64 indices that put an array in rising order. Equal entries keep their order.

    Args:
        a: An array or a nested list.
        axis: The axis to sort along. None flattens the array first.
        kind: "quicksort", "mergesort", "heapsort" or "stable". Unlike in NumPy, all are stable.
        order: Must be None, since arrays have no named fields.

    Examples:
        >>> mx.np.argsort(mx.np.array([3, 1, 2]))
        array([1, 2, 0], dtype=int64)
    """
    check_sorting(kind, order)
    a = as_array(a)
    return nd.argsort(a if a._spec.ndim else ravel(a), axis, True, "int64")


@named
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> ndarray | tuple[ndarray, ...]:
    """The distinct entries, in rising order. The first occurrence of each gets its gradient.

    Args:
        ar: An array or a nested list.
        return_index: Whether to add the position at which each first occurs.
        return_inverse: Whether to add, for each entry of `ar`, its position among the distinct
            ones.
        return_counts: Whether to add how often each occurs.
        axis: An axis whose slices are compared whole. None flattens `ar` first.

    Returns:
        The distinct entries; or a tuple of them and the int64 arrays that were asked for.
    """
    ar = as_array(ar)
    flags = return_index, return_inverse, return_counts
    if axis is None:
        results = nd.unique(ar, *flags)
        return tuple(results) if isinstance(results, list) else results
    _, *found = np.unique(ar.asnumpy(), True, True, True, axis)
    extras = [as_array(each, ar._ctx) for each, flag in zip(found, flags, strict=True) if flag]
    values = take(ar, found[0], axis)
    return (values, *extras) if extras else values


@named
def bincount(x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0) -> ndarray:
    """Count how often each integer from 0 occurs.

    Args:
        x: A vector of whole numbers, none of them negative.
        weights: What each entry counts for, in place of 1. Gradients reach it.
        minlength: The least length of the result.

    Returns:
        A vector of length `max(x.max() + 1, minlength)`: int64 counts, or float sums of `weights`.
    """
    ctx = device_of((x, weights))
    ids = as_indices(x, ctx)
    if ids.ndim != 1:
        raise ValueError("needs a vector")
    return nd.bincount(
        ids, None if weights is None else as_floats(as_array(weights, ctx)), minlength
    )


@named
def histogram(
    a: ArrayLike,
    bins: ArrayLike | str = 10,
    range: Sequence[float] | None = None,
    normed: None = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[ndarray, ndarray]:
    """Count the entries in each of a row of bins. The last bin holds its right edge too.

    NumPy computes it, on the CPU, and no gradient passes through it.

    Args:
        a: An array or a nested list, which is flattened.
        bins: A number of equal bins, a rising vector of edges, or a rule such as "auto".
        range: The lowest and the highest edge of equal bins; by default the extremes of `a`.
        normed: Must be None. Unlike NumPy 2's, the function still has this argument, before
            `weights`.
        weights: What each entry counts for, in place of 1, with the shape of `a`.
        density: Whether to scale the counts so that their integral is 1.

    Returns:
        The counts, and the edges, of which there is one more.
    """
    one_of(normed, (None,), "normed")
    a = as_array(a).detach()  # the counts do not vary smoothly with it
    return through_numpy(np.histogram, a, bins, range, density, weights)  # type: ignore[no-any-return]


@named
def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[ndarray, ...]:
    """Turn positions in a flattened array into a tuple with the int64 indices along each axis.

    Args:
        indices: The flat positions, of any shape.
        shape: The shape of the array.
        order: "C" if it was flattened row by row, or "F" if column by column.
    """
    found = np.unravel_index(on_host(indices).astype(np.int64), sizes_of(shape), order)  # type: ignore[call-overload]
    return tuple(as_indices(each, device_of((indices,))) for each in found)


@named
def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    out: ndarray | None = None,
) -> ndarray | tuple[ndarray, ndarray]:
    """The weighted mean, `sum(a * weights) / sum(weights)`. Gradients reach both arrays.

    Unlike NumPy's, it has no `keepdims`, and weights that sum to 0 give NaN or an infinity.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        weights: An array with the shape of `a`, or with its sizes along `axis`. None counts all
            alike.
        returned: Whether to give a pair: the mean, and the sum of the weights.
    """
    if weights is None:
        a = as_floats(a)
        weights = nd.ones_like(a) if returned else None
    if weights is None:
        return reductions.mean(a, axis, out=out)
    a, weights = promoted((a, weights), "f")
    if weights.shape != a.shape:
        axes = ordered_axes(axis, a.ndim)
        if axis is None or weights.shape != tuple(a.shape[each] for each in axes):
            raise ValueError(f"weights of shape {weights.shape} fit neither {a.shape} nor its axis")
        weights = weights.reshape(weights.shape + (1,) * (a.ndim - len(axes)))
        weights = broadcast_to(moveaxis(weights, tuple(range(len(axes))), axes), a.shape)
    total = weights.sum(axis)
    result = into(out, (a * weights).sum(axis) / total)
    return (result, total) if returned else result


@named
def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: ndarray | None = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
    *,
    method: str | None = None,
) -> ndarray:
    """The value at position `q * (n - 1)` among the `n` sorted entries. Gradients reach `a`.

    Args:
        a: An array or a nested list.
        q: A fraction from 0 to 1, or an array of them, whose axes come first in the result.
        axis: The axis or axes to reduce. None means all.
        overwrite_input: Permission to overwrite `a`, which is never used.
        interpolation: What to give between two entries: "linear", "lower", "higher", "midpoint" or
            "nearest". NumPy's other methods are not offered.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        method: NumPy's newer name for `interpolation`, which it overrides.
    """
    one_of(method := method or interpolation, _METHODS, "interpolation")
    refuse_to_cut("q", q)
    a, shares = as_array(a), on_host(q).astype(FLOAT64)
    axes, shape = reductions.reduced(a._spec, axis, keepdims)
    if not (count := math.prod(a.shape[each] for each in axes)):
        raise ValueError("an axis of size 0 has no quantiles")
    others = [each for each in range(a.ndim) if each not in axes]
    ranked = sort(transpose(a, (*axes, *others)).reshape(count, math.prod(shape)), 0)
    ranks = np.asarray(np.quantile(np.arange(count), shares, method=method))  # type: ignore[call-overload]
    if ranks.dtype.kind == "f":
        ranked = as_floats(ranked)
        low, high = (take(ranked, whole(ranks), 0) for whole in (np.floor, np.ceil))
        part = asarray(ranks[..., None] % 1, ranked.dtype, a._ctx)
        result = chosen(part == 0, low, low + (high - low) * part)
    else:
        result = take(ranked, ranks, 0)
    if a.dtype.kind == "f":  # NaN sorts last
        result = chosen(isnan(ranked[-1]), np.nan, result)
    return into(out, result.reshape(shares.shape + shape))


@named
def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: ndarray | None = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
    *,
    method: str | None = None,
) -> ndarray:
    """The value at position `q / 100 * (n - 1)` among the `n` sorted entries. Gradients reach `a`.

    Args:
        a: An array or a nested list.
        q: A percentage from 0 to 100, or an array of them, whose axes come first in the result.
        axis: The axis or axes to reduce. None means all.
        overwrite_input: Permission to overwrite `a`, which is never used.
        interpolation: What to give between two entries: "linear", "lower", "higher", "midpoint" or
            "nearest". NumPy's other methods are not offered.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        method: NumPy's newer name for `interpolation`, which it overrides.
    """
    refuse_to_cut("q", q)
    shares = on_host(q).astype(FLOAT64) / 100
    return quantile(a, shares, axis, out, overwrite_input, method or interpolation, keepdims)


@named
def median(
    a: ArrayLike,
    axis: Axis = None,
    out: ndarray | None = None,
    overwrite_input: bool | None = None,
    keepdims: bool = False,
) -> ndarray:
    """The middle one of the sorted entries, or the mean of the middle two, as floats.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        overwrite_input: Permission to overwrite `a`, which is never used.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return quantile(a, 0.5, axis, out, overwrite_input, "linear", keepdims)


@named
def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> ndarray:
    """The differences of neighbours along an axis: `a[i + 1] - a[i]`, or `!=` for bools.

    Args:
        a: An array or a nested list.
        n: How many times to take differences. The axis gets shorter by this much.
        axis: The axis to work along.
        prepend: A number or slices to join on before `a` first.
        append: A number or slices to join on after it.
    """
    a = as_array(a)
    if not as_int(n, "n", least=0):
        return a
    axis = as_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        slab = *a.shape[:axis], 1, *a.shape[axis + 1 :]
        parts = promoted([x for x in (prepend, a, append) if x is not None])
        a = concatenate([x if x.ndim else broadcast_to(x, slab) for x in parts], axis)
    for _ in range(min(n, a.shape[axis])):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


@named
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> ndarray:
    """The differences of neighbours in the flattened array: `ary[i + 1] - ary[i]`.

    Args:
        ary: An array or a nested list.
        to_end: Numbers to put after the differences.
        to_begin: Numbers to put before them.
    """
    steps = diff(ravel(ary))
    parts: list[Any] = [x for x in (to_begin, steps, to_end) if x is not None]
    return concatenate([asarray(x, steps.dtype, steps._ctx) for x in parts], None)
