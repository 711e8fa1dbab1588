"""Figures that describe whole arrays: histograms, finiteness and sums of squares."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, FLOAT64, INT64
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Sparse, Storage, stored_values
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_float, as_int, check_count, one_of_them_is_sparse
from ndgrad.operator.backward import INPUTS, Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.power_sums import power_sums
from ndgrad.operator.plan import Inferred, Typed
from ndgrad.operator.registry import public

__all__ = ["all_finite", "histogram", "multi_all_finite", "multi_sum_sq"]


@public("histogram")
def histogram(
    a: Array[A], bins: int | Array[A] = 10, range: Sequence[float] | None = None
) -> list[A]:
    """How many entries of an array fall in each of some bins.

    A bin includes its lower edge, and only the last includes its upper edge too. Entries outside
    all bins are not counted.

    Storage types: dense only.

    Args:
        a: An array of any shape.
        bins: The number of bins of equal width, or an NDArray of their edges in ascending order.
        range: The lowest and the highest edge, if `bins` is a number. By default they are the
            smallest and the largest entry.

    Returns:
        A list of the counts, as int64, and the edges, of which there is one more.

    Examples:
        >>> mx.nd.histogram(mx.nd.array([0, 1, 1, 4]), bins=2)[0].asnumpy()
        array([3, 1])
    """
    edges, count = (bins, None) if isinstance(bins, Array) else (None, bins)
    return _histogram(a, edges, count, range)


@public("histogram")
def _histogram(
    data: Array[A],
    bins: Array[A] | None = None,
    bin_cnt: int | None = None,
    range: Sequence[float] | None = None,
) -> list[A]:
    """`histogram` as exported models call it."""
    return _count_bins.call_list(data, bins, params=(bin_cnt, range))


def _histogram_types(x: Shaped, edges: Shaped | None, bins: int, range: object) -> list[Inferred]:
    edges = edges or Typed((bins + 1,), x.dtype if x.dtype.kind == "f" else FLOAT32)
    return [Typed((edges.shape[0] - 1,), INT64), edges]


@builtin("histogram", _histogram_types, dtypes="any", optional=(1,), flat=True)
def _count_bins(
    xp: Xp, x: Buffer, edges: Buffer | None, bins: int, range: tuple[float, float] | None
) -> list[Buffer]:
    values = x.reshape(-1).astype(FLOAT32 if x.dtype == FLOAT32 else FLOAT64, copy=False)
    if edges is not None:
        if not (edges[1:] >= edges[:-1]).all().item():
            raise ValueError("the edges must rise")
        return [_counts(xp, values, edges.astype(FLOAT64)), edges]
    if xp is np:
        counts, edges = np.histogram(values, bins, range)
    else:
        ends = [] if range or not values.size else [values.min().item(), values.max().item()]
        edges = xp.asarray(np.histogram_bin_edges(np.array(ends, values.dtype), bins, range))
        counts = _counts(xp, values, edges)
    return [counts.astype(np.int64), edges.astype(x.dtype if x.dtype.kind == "f" else FLOAT32)]


def _counts(xp: Xp, values: Buffer, edges: Buffer) -> Buffer:
    """NumPy's counts. CuPy's `histogram` puts NaN in the first bin, and may miss the last edge."""
    ordered = xp.sort(values).astype(edges.dtype, copy=False)
    before = xp.searchsorted(ordered, edges[:-1]), xp.searchsorted(ordered, edges[-1:], "right")
    return xp.diff(xp.concatenate(before)).astype(np.int64)


@_count_bins.check
def _check_histogram(
    x: Shaped, edges: Shaped | None, bins: int | None, range: Sequence[float] | None
) -> tuple[int | None, tuple[float, float] | None]:
    if edges is not None:
        if edges.ndim != 1 or edges.shape[0] < 2 or range is not None or bins is not None:
            raise ValueError("bins must be a vector of at least two edges, given without a range")
        return None, None
    if range is not None:
        ends = [as_float(end, "range") for end in range] if np.iterable(range) else []
        if len(ends) != 2 or not -math.inf < ends[0] <= ends[1] < math.inf:
            raise ValueError(f"range must be two numbers, finite and rising, not {range}")
        return as_int(bins, "bins", 1), (ends[0], ends[1])
    return as_int(bins, "bins", 1), None


@public("multi_all_finite")
def all_finite(
    data: Array[A], init_output: bool = True, out: A | None = None, name: str | None = None
) -> A:
    """A float32 array of shape `(1,)`: 1 if no entry is infinite or NaN, and otherwise 0.

    Storage types: CSR and row-sparse are not made dense, and give a dense result.

    Args:
        data: The array to check.
        init_output: If false, a 0 that `out` already holds stays, so that several calls can share
            one result.
    """
    return multi_all_finite(data, init_output=init_output, out=out)


@public("multi_all_finite")
def multi_all_finite(
    *data: Array[A],
    num_arrays: int | None = None,
    init_output: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A float32 array of shape `(1,)`: 1 if no array holds an infinity or NaN, and otherwise 0.

    Storage types: CSR and row-sparse are not made dense, and give a dense result.

    Args:
        *data: The arrays to check, of any shapes and dtypes, as separate arguments.
        num_arrays: The number of arrays. If it is given, it is checked.
        init_output: If false, a 0 that `out` already holds stays, so that several calls can share
            one result.
    """
    earlier = () if init_output or out is None else (out,)
    return _all_finite(*data, *earlier, params=(num_arrays, len(data)), out=out)


@builtin(
    "multi_all_finite", lambda *_: Typed((1,), FLOAT32), dtypes="any", variadic=True, flat=True
)
def _all_finite(xp: Xp, arrays: list[Storage], count: int) -> Buffer:
    verdicts = [xp.isfinite(stored_values(x)).all() for x in arrays[:count]]
    verdicts += [stored_values(earlier).all() for earlier in arrays[count:]]
    return xp.stack(verdicts).all().astype(FLOAT32)  # type: ignore[no-any-return]


@_all_finite.check
def _check_all_finite(arrays: list[Shaped], num_arrays: int | None, count: int) -> tuple[int]:
    check_count(arrays[:count], num_arrays, "num_arrays")
    return (count,)


_all_finite.route("any", ..., gives="default", when=one_of_them_is_sparse)(_all_finite.kernel)


@public("multi_sum_sq")
def multi_sum_sq(
    *data: Array[A],
    num_arrays: int | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The sum of squares of each of several arrays, as one vector.

    Storage types: CSR and row-sparse are not made dense, and give a dense result.

    Args:
        *data: Arrays of any shapes and dtypes, as separate arguments.
        num_arrays: The number of arrays. If it is given, it is checked.

    Returns:
        A vector with an entry for each array: float64 if any array is, and otherwise float32.

    Examples:
        >>> mx.nd.multi_sum_sq(mx.nd.array([3, 4]), mx.nd.ones((2, 2)).tostype("csr")).asnumpy()
        array([25.,  4.], dtype=float32)
    """
    return _sum_squares(*data, params=(num_arrays,), out=out)


def _squares_type(arrays: Sequence[Shaped]) -> Typed:
    return Typed((len(arrays),), FLOAT64 if any(x.dtype == FLOAT64 for x in arrays) else FLOAT32)


@builtin("multi_sum_sq", _squares_type, dtypes="any", variadic=True)
def _sum_squares(xp: Xp, arrays: list[Storage]) -> Buffer:
    sums = [power_sums(xp, stored_values(x).reshape(-1), (0,), 2, 0.0) for x in arrays]
    dtype = _squares_type(arrays).dtype
    return xp.concatenate([total * scale * scale for scale, total in sums]).astype(dtype)


@_sum_squares.check
def _check_sum_squares(arrays: list[Shaped], num_arrays: int | None) -> tuple[()]:
    check_count(arrays, num_arrays, "num_arrays")
    return ()


_sum_squares.route("any", ..., gives="default", when=one_of_them_is_sparse)(_sum_squares.kernel)


@_sum_squares.backward(saves=(INPUTS,))
def _backward_sum_squares(xp: Xp, wrt: Wrt, dy: Buffer, arrays: list[Storage]) -> Gradients:
    def gradient(position: int, x: Storage) -> Storage:
        values = stored_values(x) * (2 * dy[position : position + 1])
        return x.with_data(values) if isinstance(x, Sparse) else values

    return [wrt[position] and gradient(position, x) for position, x in enumerate(arrays)]


_backward_sum_squares.route("default", "any", ..., gives="same")(_backward_sum_squares.kernel)
