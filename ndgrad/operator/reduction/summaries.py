"""Figures that describe whole arrays: histograms, finiteness and sums of squares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32, FLOAT64
from ndgrad.core.storage import Sparse, Storage
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_float, as_int, check_count, one_of_them_is_sparse
from ndgrad.operator.backward import INPUTS
from ndgrad.operator.kernels.power_sums import power_sums
from ndgrad.operator.registry import public, register

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray


@public("histogram")
def histogram(
    a: NDArray, bins: int | NDArray = 10, range: Sequence[float] | None = None
) -> list[NDArray]:
    """How many entries fall in each bin, as int64, and the bins' edges.

    `bins` is an array of rising edges, or a number of equal bins that cover `range`; by default
    that is from the smallest entry to the largest. Only the last bin includes its upper edge.

    >>> mx.nd.histogram(mx.nd.array([0, 1, 1, 4]), bins=2)[0].asnumpy()
    array([3, 1])
    """
    edges, count = (bins, None) if isinstance(bins, Array) else (None, bins)
    return _histogram(a, edges, count, range)


@public("histogram")
def _histogram(
    data: NDArray,
    bins: NDArray | None = None,
    bin_cnt: int | None = None,
    range: Sequence[float] | None = None,
) -> list[NDArray]:
    """`histogram` as exported models call it."""
    return _count_bins.several(data, bins, params=(bin_cnt, range))  # type: ignore[no-any-return]


@register("histogram", dtypes="any", optional=(1,), flat=True)
def _count_bins(xp: Xp, x: Buffer, edges: Buffer, bins: int, range: Any) -> list[Buffer]:
    values = x.reshape(-1).astype(FLOAT32 if x.dtype == FLOAT32 else FLOAT64, copy=False)
    if edges is not None:
        if not (edges[1:] >= edges[:-1]).all().item():
            raise ValueError("the edges must rise")
        return [xp.histogram(values, edges.astype(FLOAT64))[0].astype(np.int64), edges]
    counts, edges = xp.histogram(values, bins, range)
    return [counts.astype(np.int64), edges.astype(x.dtype if x.dtype.kind == "f" else FLOAT32)]


@_count_bins.check
def _check_histogram(x: Storage, edges: Storage, bins: Any, range: Any) -> tuple[Any, Any]:
    if edges is not None:
        if edges.ndim != 1 or edges.shape[0] < 2 or range is not None or bins is not None:
            raise ValueError("bins must be a vector of at least two edges, given without a range")
        return None, None
    if range is not None:
        low, high = range = tuple(as_float(end, "range") for end in range)
        if not -math.inf < low <= high < math.inf:
            raise ValueError(f"range must be finite and rising, not {range}")
    return as_int(bins, "bins", 1), range


def _stored(x: Storage) -> Buffer:
    return x.data if isinstance(x, Sparse) else x


@public("multi_all_finite")
def all_finite(
    data: NDArray, init_output: bool = True, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """`multi_all_finite` of one array."""
    return multi_all_finite(data, init_output=init_output, out=out)


@public("multi_all_finite")
def multi_all_finite(
    *data: NDArray,
    num_arrays: int | None = None,
    init_output: bool = True,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """A float32 1 if no array holds an infinity or NaN, and otherwise 0.

    If `init_output` is false, a 0 already in `out` stays, so that several calls add up.
    """
    earlier = () if init_output or out is None else (out,)
    return _all_finite(*data, *earlier, params=(num_arrays, len(data)), out=out)


@register("multi_all_finite", dtypes="any", variadic=True, flat=True)
def _all_finite(xp: Xp, arrays: list[Storage], count: int) -> Buffer:
    verdicts = [xp.isfinite(_stored(x)).all() for x in arrays[:count]]
    verdicts += [earlier.all() for earlier in arrays[count:]]
    return xp.stack(verdicts).all().astype(FLOAT32)


@_all_finite.check
def _check_all_finite(arrays: list[Storage], num_arrays: int | None, count: int) -> tuple[int]:
    check_count(arrays[:count], num_arrays, "num_arrays")
    return (count,)


_all_finite.route("any", ..., gives="default", when=one_of_them_is_sparse)(_all_finite.kernel)


@public("multi_sum_sq")
def multi_sum_sq(
    *data: NDArray,
    num_arrays: int | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Each array's sum of squares, as one vector: float64 if any array is, and otherwise float32.

    >>> mx.nd.multi_sum_sq(mx.nd.array([3, 4]), mx.nd.ones((2, 2)).tostype("csr")).asnumpy()
    array([25.,  4.], dtype=float32)
    """
    return _sum_squares(*data, params=(num_arrays,), out=out)


@register("multi_sum_sq", dtypes="any", variadic=True)
def _sum_squares(xp: Xp, arrays: list[Storage]) -> Buffer:
    sums = [power_sums(xp, _stored(x).reshape(-1), (0,), 2, 0.0) for x in arrays]
    dtype = FLOAT64 if any(x.dtype == FLOAT64 for x in arrays) else FLOAT32
    return xp.concatenate([total * scale * scale for scale, total in sums]).astype(dtype)


@_sum_squares.check
def _check_sum_squares(arrays: list[Storage], num_arrays: int | None) -> tuple[()]:
    check_count(arrays, num_arrays, "num_arrays")
    return ()


_sum_squares.route("any", ..., gives="default", when=one_of_them_is_sparse)(_sum_squares.kernel)


@_sum_squares.backward(saves=(INPUTS,))
def _backward_sum_squares(xp: Xp, wrt: Wrt, dy: Buffer, arrays: list[Storage]) -> list[Storage]:
    def gradient(position: int, x: Storage) -> Storage:
        values = _stored(x) * (2 * dy[position : position + 1])
        return x.with_data(values) if isinstance(x, Sparse) else values

    return [wrt[position] and gradient(position, x) for position, x in enumerate(arrays)]


_backward_sum_squares.route("default", "any", ..., gives="same")(_backward_sum_squares.kernel)
