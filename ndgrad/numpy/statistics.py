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


def _sortable(a: ArrayLike, kind: str | None, order: None) -> ndarray:
    if kind is not None or order is not None:
        one_of(kind, _KINDS, "kind")
        one_of(order, (None,), "order")
    return as_array(a)


@named
def sort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: None = None
) -> ndarray:
    """A sorted copy along `axis`, or of the flattened array. Every `kind` is stable."""
    return nd.sort(_sortable(a, kind, order), axis)


@named
def argsort(
    a: ArrayLike, axis: int | None = -1, kind: str | None = None, order: None = None
) -> ndarray:
    """The int64 indices that sort along `axis`. Equal entries keep their order."""
    a = _sortable(a, kind, order)
    return nd.argsort(a if a._spec.ndim else ravel(a), axis, True, "int64")


@named
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> ndarray | tuple[ndarray, ...]:
    """The distinct entries, or slices along `axis`, in order. The first of each gets its gradient.

    The flags add where each first is, which of them each entry is, and how often each occurs.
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
    """How often each integer from 0 occurs in a vector, or the sum of its `weights`."""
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
    """The count, weight or `density` in each bin, and the bins' edges. There is no gradient."""
    one_of(normed, (None,), "normed")
    a = as_array(a).detach()  # the counts do not vary smoothly with it
    options = {"weights": weights, "density": density}
    return through_numpy(np.histogram, (a, bins, range), options)  # type: ignore[no-any-return]


@named
def unravel_index(indices: ArrayLike, shape: ShapeLike, order: str = "C") -> tuple[ndarray, ...]:
    """For flat indices into an array of this shape, the indices along each of its axes."""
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
    """The mean, by `weights` of the shape of `a` or of its `axis`; if `returned`, their sum too."""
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
    """The values below which the shares `q` of the entries lie. The axes of `q` come first.

    Between two entries, `interpolation` (or `method`) is "linear", "lower", "higher", "midpoint"
    or "nearest". The input is never overwritten.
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
    """`quantile`, with `q` in percent."""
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
    """The middle entry, or the mean of the two middle ones."""
    return quantile(a, 0.5, axis, out, overwrite_input, "linear", keepdims)


@named
def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> ndarray:
    """The `n`-th differences along `axis`, after joining on `prepend` and `append`."""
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
    """The differences along the flattened array, between `to_begin` and `to_end`."""
    steps = diff(ravel(ary))
    parts: list[Any] = [x for x in (to_begin, steps, to_end) if x is not None]
    return concatenate([asarray(x, steps.dtype, steps._ctx) for x in parts], None)
