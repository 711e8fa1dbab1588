"""The launches of `runs.cu`, behind segments, bags and sparse attention."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cuda.launch import ELEMENTS, MOST_THREADS, THREADS, bits_for, kernel
from ndgrad.operator.cuda.rows import sum_segments
from ndgrad.operator.kernels.runs import owners
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "runs.cu"


def _suits(x: Buffer, *others: Buffer) -> bool:
    return x.dtype in ELEMENTS and x.size > 0 and all(other.dtype == x.dtype for other in others)


def _by_column(xp: Xp, name: str, picks: Buffer, starts: Buffer, x: Buffer, *args: Buffer) -> None:
    runs, width = len(starts) - 1, x.shape[1]
    # Four lanes at least, since a few runs may be far longer than the mean.
    lane_bits = bits_for(min(max(len(picks) // runs // 2, 4), MOST_THREADS))
    given = picks, starts, runs, width, lane_bits, x, *args
    run = kernel(xp, _FILE, name, x.dtype)
    run(runs * width << lane_bits, *given, block=max(1 << lane_bits, THREADS))


@tuned
def run_sums(
    xp: Xp, rows: Buffer, picks: Buffer, starts: Buffer, weights: Buffer | None
) -> Buffer | Declined:
    if not _suits(rows):
        return DECLINED
    if weights is not None:
        weights = xp.broadcast_to(weights, (len(picks), rows.shape[1]))
    return sum_segments(xp, rows, weights, picks, starts)


@tuned
def run_products(
    xp: Xp, x: Buffer, rows: Buffer, picks: Buffer, starts: Buffer
) -> Buffer | Declined:
    if not _suits(x, rows):
        return DECLINED
    heads, width = x.shape[1:]
    out, lane_bits = xp.empty((len(picks), heads), x.dtype), bits_for(min(width // 4, 32))
    args = x, rows, picks, owners(xp, picks, starts), len(picks), heads, width, lane_bits, out
    kernel(xp, _FILE, "run_products", x.dtype)(out.size << lane_bits, *args)
    return out


@tuned
def run_maxima(
    xp: Xp, rows: Buffer, picks: Buffer, starts: Buffer
) -> tuple[Buffer, Buffer] | Declined:
    if not _suits(rows):
        return DECLINED
    shape = len(starts) - 1, rows.shape[1]
    values, winners = xp.empty(shape, rows.dtype), xp.empty(shape, np.int64)
    _by_column(xp, "run_maxima", picks, starts, rows, values, winners)
    return values, winners


@tuned
def run_softmax(xp: Xp, x: Buffer, picks: Buffer, starts: Buffer) -> Buffer | Declined:
    if not _suits(x):
        return DECLINED
    y = xp.empty(x.shape, x.dtype)
    _by_column(xp, "run_softmax", picks, starts, x, y)
    return y


@tuned
def run_softmax_gradient(
    xp: Xp, dy: Buffer, y: Buffer, picks: Buffer, starts: Buffer
) -> Buffer | Declined:
    if not _suits(dy, y):
        return DECLINED
    dx = xp.empty(y.shape, y.dtype)
    _by_column(xp, "run_softmax_gradient", picks, starts, dy, y, dx)
    return dx
