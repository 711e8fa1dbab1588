"""Random integers, choices and orders."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.canonical import add_rows
from ndgrad.core.context import Context
from ndgrad.core.dtypes import FLOAT64, DType, Shape, ShapeLike, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import CHOICE, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.dispatch import Out
from ndgrad.operator.plan import Effect, Inferred, Typed
from ndgrad.operator.registry import public
from ndgrad.operator.sampling.distributions import draws_shape
from ndgrad.operator.sampling.functions import layout

if TYPE_CHECKING:
    from ndgrad.ndarray.ndarray import NDArray

__all__ = ["random_randint", "sample_multinomial", "shuffle"]

_INT32 = np.dtype(np.int32)
_SUM_TOLERANCE = 1e-2  # loose enough for float16 probabilities


@public("random_randint", "_random_randint")
def random_randint(
    low: int,
    high: int,
    shape: ShapeLike | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw integers uniformly from `low` up to but excluding `high`.

    Storage types: the result is dense.

    Args:
        low: The smallest value.
        high: One more than the largest value.
        shape: The shape of the result. If left out, it is that of `out`, or `(1,)`.
        ctx: The device. If left out, it is that of `out`, or the current context.
        dtype: An integer type. If left out, it is that of `out`, or int32.
    """
    return _randint.create(ctx, (*layout(shape, dtype, out), low, high), out)


@builtin(
    "random_randint", lambda shape, dtype, *_: Typed(shape, dtype), effects=Effect.RANDOM, flat=True
)
def _randint(xp: Xp, shape: Shape, dtype: DType, low: int, high: int) -> Buffer:
    if 0 in shape:
        return xp.zeros(shape, dtype)
    return backend_of(xp).generator.integers(low, high, shape).astype(dtype, copy=False)


@_randint.check
def _check_randint(
    shape: ShapeLike | None, dtype: DTypeLike | None, low: int, high: int
) -> tuple[Shape, DType, int, int]:
    dtype, low, high = as_dtype(dtype, _INT32), as_int(low, "low"), as_int(high, "high")
    if dtype.kind not in "iu":
        raise TypeError(f"dtype must be an integer type, not {dtype}")
    if low >= high:
        raise ValueError(f"needs low < high, not {low} and {high}")
    if low < np.iinfo(dtype).min or high - 1 > np.iinfo(dtype).max:
        raise ValueError(f"{dtype} cannot hold every integer from {low} to {high - 1}")
    return draws_shape(shape) or (1,), dtype, low, high


@public("sample_multinomial", "_sample_multinomial")
def sample_multinomial(
    data: NDArray,
    shape: ShapeLike | None = None,
    get_prob: bool = False,
    dtype: DTypeLike | None = None,
    out: Out[NDArray] = None,
    name: str | None = None,
) -> NDArray | list[NDArray]:
    """Draw class numbers from categorical distributions, with replacement.

    Class `k` is drawn with a probability in proportion to `data[..., k]`.

    Storage types: dense only.

    Args:
        data: Non-negative weights, of shape `(..., classes)`.
        shape: The shape of the draws from each distribution; one draw if left out.
        get_prob: Whether to return the log-probability of each draw as well. It has a gradient, as
            REINFORCE needs. The weights must then sum to 1.
        dtype: The type of the class numbers; int32 if left out.

    Returns:
        An array of shape `data.shape[:-1] + shape`. With `get_prob`, a list of that and the
        log-probabilities, of the same shape.

    Examples:
        >>> mx.nd.sample_multinomial(mx.nd.array([[0, 1, 0], [0, 0, 1]]), shape=2).asnumpy()
        array([[1, 1],
               [2, 2]], dtype=int32)
    """
    return _multinomial.call_multi(data, params=(shape, get_prob, dtype), out=out)


def _multinomial_types(x: Shaped, shape: Shape, get_prob: bool, dtype: DType) -> list[Inferred]:
    return [Typed(x.shape[:-1] + shape, each) for each in (dtype, x.dtype)[: 1 + get_prob]]


@builtin("sample_multinomial", _multinomial_types, effects=Effect.RANDOM, dtypes="float")
def _multinomial(xp: Xp, x: Buffer, shape: Shape, get_prob: bool, dtype: DType) -> Kept:
    classes = x.shape[-1]
    weights = x.reshape(-1, classes)
    sums = xp.cumsum(weights, axis=1, dtype=FLOAT64)
    totals = sums[:, -1:]
    if not ((weights >= 0).all() & ((totals > 0) & xp.isfinite(totals)).all()).item():
        raise ValueError("probabilities must be finite, not negative and not all zero")
    if get_prob and (abs(totals - 1) > _SUM_TOLERANCE).any().item():
        raise ValueError("with get_prob, the probabilities along the last axis must sum to 1")

    draws = backend_of(xp).generator.random((len(weights), math.prod(shape)))
    cells = _first_above(xp, sums / totals, draws).reshape(x.shape[:-1] + shape or (1,))
    indices = (cells % classes).astype(dtype)
    return Kept([indices, xp.log(x.reshape(-1)[cells])] if get_prob else indices, cells)


def _first_above(xp: Xp, sums: Buffer, draws: Buffer) -> Buffer:
    """For each draw, the flat position of the first greater entry in its row of `sums`."""
    rows, span = sums.shape
    flat = sums.reshape(-1)
    cells = xp.zeros(draws.shape, np.int64) + xp.arange(rows)[:, None] * span
    while span > 1:  # one bisection for all rows at once
        half = span // 2
        cells += (flat[cells + (half - 1)] <= draws) * half
        span -= half
    return cells  # type: ignore[no-any-return]


@_multinomial.check
def _check_multinomial(
    x: Shaped, shape: ShapeLike | None, get_prob: bool, dtype: DTypeLike | None
) -> tuple[Shape, bool, DType]:
    dtype, last = as_dtype(dtype, _INT32), x.shape[-1] - 1
    if last < 0:
        raise ValueError("needs at least one probability")
    if dtype.kind == "b":
        raise TypeError("dtype must be a numeric type, not bool")
    if last > (2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max):
        raise ValueError(f"{dtype} cannot hold every index up to {last}")
    return draws_shape(shape), bool(get_prob), dtype


@_multinomial.backward(saves=(0, CHOICE))
def _backward_multinomial(
    xp: Xp,
    wrt: Wrt,
    dy: Sequence[Buffer],
    x: Buffer,
    cells: Buffer,
    shape: Shape,
    get_prob: bool,
    dtype: DType,
) -> Buffer | None:
    if not get_prob:
        return xp.zeros_like(x)
    cells = cells.reshape(-1)
    slopes = dy[1].reshape(-1) / x.reshape(-1)[cells]
    return add_rows(xp, cells, slopes, x.size).reshape(x.shape)


@public("shuffle", "_shuffle")
def shuffle(data: NDArray, out: NDArray | None = None, name: str | None = None) -> NDArray:
    """Copy an array with its first axis in a random order.

    Storage types: dense only.

    Args:
        data: An array of any shape.
    """
    return _shuffle(data, out=out)


@builtin("shuffle", like_input, effects=Effect.RANDOM)
def _shuffle(xp: Xp, x: Buffer) -> Kept:
    generator = backend_of(xp).generator
    # CuPy's generator has no `permutation`.
    order = generator.permutation(len(x)) if xp is np else xp.argsort(generator.random(len(x)))
    return Kept(x[order], order)


@_shuffle.backward(saves=(CHOICE,))
def _backward_shuffle(xp: Xp, wrt: Wrt, dy: Buffer, order: Buffer) -> Buffer:
    return dy[xp.argsort(order)]  # type: ignore[no-any-return]
