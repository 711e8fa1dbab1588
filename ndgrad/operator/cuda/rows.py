"""The launches of `rows.cu`. Unlike atomic additions, they give the same bits every time."""

from __future__ import annotations

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cuda.launch import ELEMENTS, ceil_div, kernel, real_type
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
    """Row `s` is the sum of `weights[i] * rows[order[i]]` over `range(*starts[s : s + 2])`."""
    segments, width, runs = len(starts) - 1, rows.shape[1], len(order) // _RUN
    args, packs = (
        (rows, weights, order, width, starts, segments),
        ceil_div(width * rows.itemsize, 16),
    )
    run_sums = xp.empty((runs, width), real_type(rows.dtype))
    out = xp.empty((segments, width), rows.dtype) if out is None else out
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
    order = ids.argsort()
    ids, is_start = ids[order], xp.ones(len(ids) + 1, bool)
    xp.not_equal(ids[1:], ids[:-1], out=is_start[1:-1])
    starts = xp.flatnonzero(is_start)  # the one wait: how many rows there are depends on the ids
    return sum_segments(xp, rows, None, order, starts), ids[starts[:-1]]
