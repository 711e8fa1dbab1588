"""The rows of a table that have the largest dot products with some queries."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import INT64
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import as_int
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Out
from ndgrad.operator.kernels.matmul import check_inner, multiply
from ndgrad.operator.kernels.rows import table_gradient
from ndgrad.operator.kernels.runs import run_sums
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.plan import Inferred, Typed
from ndgrad.operator.reduction.ordering import first_in_order
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

__all__ = ["topk_dot"]

_QUERIES = 512  # that share one pass over the table
_HOST_SCORES, _CARD_SCORES = 1 << 19, 1 << 24  # held at once; on the host, they stay in the cache


@public("topk_dot")
def topk_dot(
    queries: Array[A], table: Array[A], k: int, out: Out[A] = None, name: str | None = None
) -> list[A]:
    """For each query, the `k` rows of a table with which it has the largest dot products.

    It is the top `k` of each row of `queries @ table.T`, but scores one block of the table at a
    time, so that the whole product is never held. In a tie the earlier row comes first. The scores
    have a gradient.

    Storage types: dense only.

    Args:
        queries: Floats of shape `(n, width)`.
        table: Floats of shape `(rows, width)`, in the same dtype.
        k: How many rows to choose, from 1 to `rows`.

    Returns:
        A list of the scores, largest first, and their row numbers as int64. Both have shape
        `(n, k)`.

    Examples:
        >>> table = mx.nd.array([[1, 0], [0, 1], [1, 1]])
        >>> scores, rows = mx.nd.topk_dot(mx.nd.array([[1, 2]]), table, 2)
        >>> scores.asnumpy(), rows.asnumpy()
        (array([[3., 2.]], dtype=float32), array([[2, 1]]))
    """
    return _topk_dot.call_list(queries, table, params=(k,), out=out)


def blocks_of_scores(
    xp: Xp, queries: Buffer, table: Buffer, k: int
) -> Iterator[tuple[int, Buffer]]:
    """The products with one stretch of the table after another, each with its first row."""
    most = _HOST_SCORES if xp is np else _CARD_SCORES
    length = max(k, most // max(len(queries), table.shape[1], 1))
    for first in range(0, len(table), length):
        rows = table[first : first + length].astype(queries.dtype, copy=False)
        yield first, multiply(xp, queries, rows.T)


@tunable(cpu="reduction.selecting", by="table")
def _best_products(xp: Xp, queries: Buffer, table: Buffer, k: int) -> list[Buffer]:
    best, rows = xp.empty((len(queries), 0), queries.dtype), xp.empty((len(queries), 0), np.int64)
    for first, scores in blocks_of_scores(xp, queries, table, k):
        numbers = xp.broadcast_to(xp.arange(first, first + scores.shape[1]), scores.shape)
        best, rows = xp.concatenate([best, scores], 1), xp.concatenate([rows, numbers], 1)
        order = first_in_order(xp, best, 1, k, False)
        best, rows = xp.take_along_axis(best, order, 1), xp.take_along_axis(rows, order, 1)
    return [best, rows]


def _types(queries: Shaped, table: Shaped, k: int) -> list[Inferred]:
    return [(queries.shape[0], k), Typed((queries.shape[0], k), INT64)]


@builtin("topk_dot", _types, dtypes="float")
def _topk_dot(xp: Xp, queries: Buffer, table: Buffer, k: int) -> Kept:
    wide = queries.astype(arithmetic_dtype(queries.dtype), copy=False)
    parts = [
        _best_products(xp, wide[first : first + _QUERIES], table, k)
        for first in range(0, len(queries) or 1, _QUERIES)
    ]
    scores, rows = map(xp.concatenate, zip(*parts, strict=True))
    return Kept([scores.astype(queries.dtype, copy=False), rows], rows.copy())


@_topk_dot.check
def _check(queries: Shaped, table: Shaped, k: int) -> tuple[int]:
    if queries.ndim != 2 or table.ndim != 2:
        raise ValueError("queries and table must be matrices")
    check_inner(queries.shape[1], table.shape[1])
    if (k := as_int(k, "k", 1)) > table.shape[0]:
        raise ValueError(f"k is {k}, but the table has only {table.shape[0]} rows")
    return (k,)


@_topk_dot.backward(saves=(0, 1, CHOICE))
def _backward_topk_dot(
    xp: Xp, wrt: Wrt, dy: list[Buffer], queries: Buffer, table: Buffer, rows: Buffer, k: int
) -> Gradients:
    slopes, starts = dy[0], xp.arange(len(rows) + 1) * k
    picked = table[:, None], rows.reshape(-1), starts, slopes.reshape(-1, 1)
    return (
        wrt[0] and run_sums(xp, *picked)[:, 0],
        wrt[1] and table_gradient(xp, wrt[1], slopes[:, :, None] * queries[:, None], rows),
    )
