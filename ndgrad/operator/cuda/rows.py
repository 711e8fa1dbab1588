"""The launches of `rows.cu`. Unlike atomic additions, they give the same bits every time."""

from __future__ import annotations

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cuda.launch import ELEMENTS, ceil_div, kernel
from ndgrad.operator.kernels.runs import grouped
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_RUN = 64


def sum_segments(
    xp: Xp,
    rows: Buffer,
    weights: Buffer | None,
    order: Buffer,
    starts: Buffer,
    out: Buffer | None = None,
) -> Buffer:
    """Row `s` is the sum of `weights[i] * rows[order[i]]` over `range(*starts[s : s + 2])`.

    `rows` may have an axis of heads before its last, and then so has `weights`.
    """
    segments, runs, width = len(starts) - 1, len(order) // _RUN, rows.shape[-1]
    heads = rows.shape[1] if rows.ndim == 3 else 1
    args = rows, weights, order, heads, width, starts, segments
    packs = heads * ceil_div(width * rows.itemsize, 16)
    run_sums = xp.empty((runs, heads, width), arithmetic_dtype(rows.dtype))
    out = xp.empty((segments, *rows.shape[1:]), rows.dtype) if out is None else out
    if runs:
        kernel(xp, "rows.cu", "sum_runs", rows.dtype)(runs * packs, *args, runs, run_sums)
    kernel(xp, "rows.cu", "sum_segments", rows.dtype)(segments * packs, *args, run_sums, out)
    return out


@tuned
def sum_rows(
    xp: Xp, rows: Buffer, ids: Buffer, count: int, out: Buffer | None
) -> Buffer | Declined:
    if rows.dtype not in ELEMENTS:
        return DECLINED
    order = ids.argsort()
    starts = xp.searchsorted(ids[order], xp.arange(count + 1))
    return sum_segments(xp, rows, None, order, starts, out)


@tuned
def sum_distinct_rows(
    xp: Xp, rows: Buffer, ids: Buffer, count: int
) -> tuple[Buffer, Buffer] | Declined:
    if rows.dtype not in ELEMENTS:
        return DECLINED
    order, starts, distinct = grouped(xp, ids, count)
    return sum_segments(xp, rows, None, order, starts), distinct
