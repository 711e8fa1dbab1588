"""Statistics, and the reductions that leave out NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ndgrad.numpy.fallback import array_through_numpy, given, through_numpy
from ndgrad.numpy.operands import ArrayLike, DTypeLike
from ndgrad.operator.arguments import Axis

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "corrcoef", "correlate", "cov", "cumprod", "digitize", "histogram2d", "histogram_bin_edges",
    "histogramdd", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean",
    "nanmedian", "nanmin", "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
    "ptp",
]  # fmt: skip


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike = None,
) -> ndarray:
    """The covariance matrix of some variables, with a row and a column for each.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        m: A matrix of observations, or a vector for one variable.
        y: More variables, laid out like the first.
        rowvar: Whether each row is a variable and each column an observation, or the reverse.
        bias: Whether to divide by the number of observations `n`, and not by `n - 1`.
        ddof: Divide by `n - ddof`, whatever `bias` says.
        fweights: How many times each observation occurred, as integers.
        aweights: The importance of each observation.
        dtype: The result's dtype; float64 by default.
    """
    return array_through_numpy(np.cov, m, y, rowvar, bias, ddof, fweights, aweights, dtype=dtype)


def corrcoef(
    x: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    dtype: DTypeLike = None,
) -> ndarray:
    """The matrix of Pearson's correlations: `c[i, j] / sqrt(c[i, i] * c[j, j])` of `cov`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: A matrix of observations, or a vector for one variable.
        y: More variables, laid out like the first.
        rowvar: Whether each row is a variable and each column an observation, or the reverse.
        bias: As in `cov`. It cancels out, so it has no effect.
        ddof: As in `cov`. It also cancels out.
        dtype: The result's dtype; float64 by default.
    """
    return array_through_numpy(np.corrcoef, x, y, rowvar, dtype=dtype)


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid") -> ndarray:
    """The cross-correlation of two vectors: `result[k] = sum(a[n + k] * v[n])` over `n`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: A vector.
        v: The vector that slides along it.
        mode: "valid" keeps the full overlaps, "full" all overlaps, and "same" the longer length.
    """
    return array_through_numpy(np.correlate, a, v, mode)


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> ndarray:
    """The bin of each entry: the int64 `i` with `bins[i - 1] <= x < bins[i]` for rising bins.

    NumPy computes it, on the CPU.

    Args:
        x: An array or a nested list.
        bins: A vector of edges, rising or falling.
        right: Whether a bin holds its right edge, and not its left.
    """
    return array_through_numpy(np.digitize, x, bins, right)


def histogram_bin_edges(
    a: ArrayLike,
    bins: ArrayLike | str = 10,
    range: Sequence[float] | None = None,
    weights: ArrayLike | None = None,
) -> ndarray:
    """The edges of the bins that `histogram` would use.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        bins: A number of equal bins, a vector of edges, or a rule such as "auto" or "sqrt".
        range: The lowest and the highest edge; by default the extremes of `a`.
        weights: An array with the shape of `a`. It is checked, but moves no edge.
    """
    return array_through_numpy(np.histogram_bin_edges, a, bins, range, weights)


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: ArrayLike = 10,
    range: ArrayLike | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
    *,
    normed: bool | None = None,
) -> tuple[ndarray, ...]:
    """Count points of a plane in a grid of bins.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: A vector of first coordinates.
        y: A vector of second coordinates.
        bins: A number of equal bins, or for each coordinate a number or a vector of edges.
        range: For each coordinate, the lowest and the highest edge; by default its extremes.
        density: Whether to scale the counts so that their integral is 1.
        weights: What each sample counts for, in place of 1.
        normed: NumPy 1's other name for `density`.

    Returns:
        The counts, with `x` along axis 0; the edges for `x`; and those for `y`.
    """
    return through_numpy(np.histogram2d, x, y, bins, range, density or normed, weights)  # type: ignore[no-any-return]


def histogramdd(
    sample: ArrayLike,
    bins: ArrayLike = 10,
    range: ArrayLike | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
    *,
    normed: bool | None = None,
) -> tuple[ndarray, list[ndarray]]:
    """Count points in a grid of bins with any number of axes.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        sample: A matrix with a row for each point.
        bins: A number of equal bins, or for each coordinate a number or a vector of edges.
        range: For each coordinate, the lowest and the highest edge; by default its extremes.
        density: Whether to scale the counts so that their integral is 1.
        weights: What each sample counts for, in place of 1.
        normed: NumPy 1's other name for `density`.

    Returns:
        The counts, with an axis for each coordinate, and a list of each one's edges.
    """
    return through_numpy(np.histogramdd, sample, bins, range, density or normed, weights)  # type: ignore[no-any-return]


def ptp(
    a: ArrayLike, axis: Axis = None, out: ndarray | None = None, keepdims: bool = False
) -> ndarray:
    """The range of the entries, `max(a) - min(a)`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return array_through_numpy(np.ptp, a, axis, out=out, keepdims=keepdims)


def nansum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    initial: float = 0,
    where: ArrayLike = True,
) -> ndarray:
    """The sum of the entries that are not NaN.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        dtype: The dtype of the computation and of the result.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        initial: A value that takes part beside the entries.
        where: Bools that broadcast to `a`, and say which entries take part.
    """
    return array_through_numpy(
        np.nansum, a, axis, dtype, out=out, keepdims=keepdims, initial=initial, where=where
    )


def nanprod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    initial: float = 1,
    where: ArrayLike = True,
) -> ndarray:
    """The product of the entries that are not NaN.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        dtype: The dtype of the computation and of the result.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        initial: A value that takes part beside the entries.
        where: Bools that broadcast to `a`, and say which entries take part.
    """
    return array_through_numpy(
        np.nanprod, a, axis, dtype, out=out, keepdims=keepdims, initial=initial, where=where
    )


def nanmax(
    a: ArrayLike,
    axis: Axis = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    initial: float | None = None,
    where: ArrayLike = True,
) -> ndarray:
    """The largest entry that is not NaN, or NaN if there is none.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        initial: A value that takes part beside the entries. `where` needs one.
        where: Bools that broadcast to `a`, and say which entries take part.
    """
    return array_through_numpy(
        np.nanmax, a, axis, out=out, keepdims=keepdims, initial=initial, where=where
    )


def nanmin(
    a: ArrayLike,
    axis: Axis = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    initial: float | None = None,
    where: ArrayLike = True,
) -> ndarray:
    """The smallest entry that is not NaN, or NaN if there is none.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        initial: A value that takes part beside the entries. `where` needs one.
        where: Bools that broadcast to `a`, and say which entries take part.
    """
    return array_through_numpy(
        np.nanmin, a, axis, out=out, keepdims=keepdims, initial=initial, where=where
    )


def nanmean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
) -> ndarray:
    """The mean of the entries that are not NaN.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        dtype: The dtype of the computation and of the result.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: Bools that broadcast to `a`, and say which entries take part.
    """
    return array_through_numpy(np.nanmean, a, axis, dtype, out=out, keepdims=keepdims, where=where)


def nanvar(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> ndarray:
    """The variance of the entries that are not NaN.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        dtype: The dtype of the computation and of the result.
        ddof: The sum of squares is divided by the number of entries less this.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: Bools that broadcast to `a`, and say which entries take part.
        mean: The mean if it is already known, with the reduced axes kept.
        correction: Another name for `ddof`.
    """
    return array_through_numpy(
        np.nanvar,
        a,
        axis,
        dtype,
        out=out,
        ddof=ddof,
        keepdims=keepdims,
        where=where,
        **given(mean=mean, correction=correction),
    )


def nanstd(
    a: ArrayLike,
    axis: Axis = None,
    dtype: DTypeLike = None,
    out: ndarray | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> ndarray:
    """The standard deviation of the entries that are not NaN.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        dtype: The dtype of the computation and of the result.
        ddof: The sum of squares is divided by the number of entries less this.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        where: Bools that broadcast to `a`, and say which entries take part.
        mean: The mean if it is already known, with the reduced axes kept.
        correction: Another name for `ddof`.
    """
    return array_through_numpy(
        np.nanstd,
        a,
        axis,
        dtype,
        out=out,
        ddof=ddof,
        keepdims=keepdims,
        where=where,
        **given(mean=mean, correction=correction),
    )


def nanmedian(
    a: ArrayLike,
    axis: Axis = None,
    out: ndarray | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> ndarray:
    """The median of the entries that are not NaN.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis or axes to reduce. None means all.
        overwrite_input: Permission to overwrite `a`, which is never used.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return array_through_numpy(np.nanmedian, a, axis, out=out, keepdims=keepdims)


def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: ndarray | None = None,
    overwrite_input: bool = False,
    interpolation: str = "linear",
    keepdims: bool = False,
    *,
    method: str | None = None,
    weights: ArrayLike | None = None,
) -> ndarray:
    """The quantiles of the entries that are not NaN.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        q: Fractions from 0 to 1. Its axes come first in the result.
        axis: The axis or axes to reduce. None means all.
        overwrite_input: Permission to overwrite `a`, which is never used.
        interpolation: What to give between two entries, such as "linear", "lower", "higher",
            "midpoint" or "nearest".
        keepdims: Whether the reduced axes stay in the result, with size 1.
        method: NumPy's newer name for `interpolation`, which it overrides.
        weights: What each entry counts for. It needs the method "inverted_cdf".
    """
    return array_through_numpy(
        np.nanquantile,
        a,
        q,
        axis,
        out=out,
        keepdims=keepdims,
        method=method or interpolation,
        weights=weights,
    )


def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: Axis = None,
    out: ndarray | None = None,
    overwrite_input: bool = False,
    interpolation: str = "linear",
    keepdims: bool = False,
    *,
    method: str | None = None,
    weights: ArrayLike | None = None,
) -> ndarray:
    """The percentiles of the entries that are not NaN.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        q: Percentages from 0 to 100. Its axes come first in the result.
        axis: The axis or axes to reduce. None means all.
        overwrite_input: Permission to overwrite `a`, which is never used.
        interpolation: What to give between two entries, such as "linear", "lower", "higher",
            "midpoint" or "nearest".
        keepdims: Whether the reduced axes stay in the result, with size 1.
        method: NumPy's newer name for `interpolation`, which it overrides.
        weights: What each entry counts for. It needs the method "inverted_cdf".
    """
    return array_through_numpy(
        np.nanpercentile,
        a,
        q,
        axis,
        out=out,
        keepdims=keepdims,
        method=method or interpolation,
        weights=weights,
    )


def nanargmax(
    a: ArrayLike, axis: int | None = None, out: ndarray | None = None, *, keepdims: bool = False
) -> ndarray:
    """The int64 index of the largest entry that is not NaN. Only NaN is an error.

    NumPy computes it, on the CPU.

    Args:
        a: An array or a nested list.
        axis: The axis to work along. None flattens `a` first.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return array_through_numpy(np.nanargmax, a, axis, out=out, keepdims=keepdims)


def nanargmin(
    a: ArrayLike, axis: int | None = None, out: ndarray | None = None, *, keepdims: bool = False
) -> ndarray:
    """The int64 index of the smallest entry that is not NaN. Only NaN is an error.

    NumPy computes it, on the CPU.

    Args:
        a: An array or a nested list.
        axis: The axis to work along. None flattens `a` first.
        keepdims: Whether the reduced axes stay in the result, with size 1.
    """
    return array_through_numpy(np.nanargmin, a, axis, out=out, keepdims=keepdims)


def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: ndarray | None = None
) -> ndarray:
    """The running product: `result[i] = a[0] * ... * a[i]`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis to work along. None flattens `a` first.
        dtype: The dtype of the computation and of the result.
    """
    return array_through_numpy(np.cumprod, a, axis, dtype, out=out)


def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: ndarray | None = None
) -> ndarray:
    """The running sum, in which NaN counts as 0.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis to work along. None flattens `a` first.
        dtype: The dtype of the computation and of the result.
    """
    return array_through_numpy(np.nancumsum, a, axis, dtype, out=out)


def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike = None, out: ndarray | None = None
) -> ndarray:
    """The running product, in which NaN counts as 1.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        a: An array or a nested list.
        axis: The axis to work along. None flattens `a` first.
        dtype: The dtype of the computation and of the result.
    """
    return array_through_numpy(np.nancumprod, a, axis, dtype, out=out)
