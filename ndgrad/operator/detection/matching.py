"""Pairing rows with columns, best score first."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_float, as_int
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Out
from ndgrad.operator.plan import Inferred
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["bipartite_matching"]


def greedy_pairs(xp: Xp, scores: Buffer, threshold: float) -> tuple[Buffer, Buffer, Buffer]:
    """The matrix, row and column of each pair that a greedy matching takes above `threshold`.

    A pair that is the best of both its row and its column is one that the greedy order would take,
    so each round takes all of those at once.
    """
    if scores.shape[1] > scores.shape[2]:
        matrices, columns, rows = greedy_pairs(xp, scores.swapaxes(1, 2), threshold)
        return matrices, rows, columns
    left = xp.ascontiguousarray(xp.where(scores > threshold, scores, -np.inf))
    partners = xp.full(scores.shape[:2], -1, np.int64)
    while left.size:
        wishes = left.argmax(axis=2)
        rivals = xp.take_along_axis(left, wishes[:, None, :], 2)
        mutual = rivals.argmax(axis=1) == xp.arange(left.shape[1])
        matrices, rows = xp.nonzero(mutual & (rivals.max(axis=1) > -np.inf))
        if not len(rows):
            break
        partners[matrices, rows] = columns = wishes[matrices, rows]
        left[matrices, rows] = left[matrices, :, columns] = -np.inf
    matrices, rows = xp.nonzero(partners >= 0)
    return matrices, rows, partners[matrices, rows]


@public("bipartite_matching", "_contrib_bipartite_matching")
def bipartite_matching(
    data: Array[A],
    is_ascend: bool = False,
    threshold: float | None = None,
    topk: int = -1,
    out: Out[A] = None,
    name: str | None = None,
) -> list[A]:
    """Pair the rows and columns of score matrices greedily, taking the best score first.

    Each row and each column is in at most one pair.

    Storage types: dense only.

    Args:
        data: Scores, of shape `(..., rows, columns)`.
        is_ascend: Whether lower scores are better.
        threshold: Only scores that are better than this can pair. It is required.
        topk: If positive, the largest number of pairs in one matrix.

    Returns:
        A list of each row's column, of shape `(..., rows)`, and each column's row, of shape
        `(..., columns)`. They have the dtype of `data`, and hold -1 where there is no partner.

    Examples:
        >>> scores = mx.nd.array([[0.5, 0.6], [0.1, 0.2], [0.3, 0.4]])
        >>> [x.asnumpy() for x in mx.nd.contrib.bipartite_matching(scores, threshold=0)]
        [array([ 1., -1.,  0.], dtype=float32), array([2., 0.], dtype=float32)]
    """
    return _matching.call_list(data, params=(is_ascend, threshold, topk), out=out)


def _partner_shapes(x: Shaped, *params: object) -> list[Inferred]:
    return [x.shape[:-1], (*x.shape[:-2], x.shape[-1])]


@builtin("bipartite_matching", _partner_shapes, dtypes="float", flat=True)
@widened
def _matching(xp: Xp, x: Buffer, is_ascend: bool, threshold: float, topk: int) -> list[Buffer]:
    *leading, height, width = x.shape
    scores = (-x if is_ascend else x).reshape(math.prod(leading), height, width)
    matrices, rows, columns = greedy_pairs(xp, scores, -threshold if is_ascend else threshold)
    if topk > 0 and len(rows):
        order = xp.lexsort(xp.stack([rows, -scores[matrices, rows, columns], matrices]))
        best = order[xp.arange(len(rows)) - xp.searchsorted(matrices, matrices) < topk]
        matrices, rows, columns = matrices[best], rows[best], columns[best]
    of_rows, of_columns = (xp.full((len(scores), size), -1, x.dtype) for size in (height, width))
    of_rows[matrices, rows], of_columns[matrices, columns] = columns, rows
    return [of_rows.reshape(*leading, height), of_columns.reshape(*leading, width)]


@_matching.check
def _check_matching(
    x: Shaped, is_ascend: bool, threshold: float | None, topk: int
) -> tuple[bool, float, int]:
    if x.ndim < 2:
        raise ValueError("data must be (..., rows, columns)")
    if max(x.shape[-2:]) > 2 ** (np.finfo(x.dtype).nmant + 1):
        raise ValueError(f"{x.dtype} cannot hold the number of every row and column")
    return bool(is_ascend), as_float(threshold, "threshold"), as_int(topk, "topk")
