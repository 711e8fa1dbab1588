"""The loops behind segments, bags and sparse attention.

Entries are laid out in runs, as in a CSR matrix: run `s` has the entries `starts[s]:starts[s + 1]`,
and entry `e` stands for row `picks[e]` of some array. All indices are valid int64. A run may be
empty, and `starts` rises from 0 to the number of entries.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ndgrad.core import canonical
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType
from ndgrad.core.storage import Csr
from ndgrad.operator.kernels.totals import accumulator, arithmetic_dtype, narrowed
from ndgrad.operator.tiers import tunable, widened

TUNED_ENTRIES = 1 << 10
_CHUNK_TERMS = 1 << 22  # bounds the portable kernels' temporaries


class Groups(NamedTuple):
    """Run `s` has the positions, in rising order, at which a vector holds `distinct[s]`."""

    picks: Buffer
    starts: Buffer
    distinct: Buffer

    def with_empty_runs(self, xp: Xp, count: int) -> Buffer:
        """The starts if there is a run for every id below `count`."""
        lengths = xp.zeros(count + 1, np.int64)
        lengths[self.distinct + 1] = self.starts[1:] - self.starts[:-1]
        return xp.cumsum(lengths)


def checked_ids(xp: Xp, ids: Buffer, count: int, what: str) -> Buffer:
    """An int64 copy of a vector of whole numbers below `count`. Any other is refused."""
    whole = canonical.as_indices(xp, ids, f"{what}s")
    canonical.check_range(whole, count, what)
    return whole.copy() if whole is ids else whole


def owners(xp: Xp, picks: Buffer, starts: Buffer) -> Buffer:
    """The run of each entry."""
    return Csr(picks, picks, starts, (len(starts) - 1, 0)).rows(xp)


def run_shares(xp: Xp, starts: Buffer, dtype: DType) -> Buffer:
    """A column with one over the length of each run."""
    lengths = xp.maximum(starts[1:] - starts[:-1], 1)
    return (1 / lengths).astype(arithmetic_dtype(dtype))[:, None]  # type: ignore[no-any-return]


def mean_weights(xp: Xp, picks: Buffer, starts: Buffer, dtype: DType) -> Buffer:
    """The weights with which `run_sums` gives means. Unlike their sum, they cannot overflow."""
    return run_shares(xp, starts, dtype).take(owners(xp, picks, starts), axis=0)


def _chunks(entries: int, width: int) -> Iterator[slice]:
    step = max(_CHUNK_TERMS // max(width, 1), 1)
    return (slice(first, first + step) for first in range(0, entries or 1, step))


@tunable(cpu="segments.grouping", by="ids", least=TUNED_ENTRIES)
def grouped(xp: Xp, ids: Buffer, count: int) -> Groups:
    """The positions of a vector of ids below `count`, by id."""
    picks = xp.argsort(ids, kind="stable")
    ids, is_start = ids[picks], xp.ones(len(ids) + 1, bool)
    is_start[1:-1] = ids[1:] != ids[:-1]
    starts = xp.flatnonzero(is_start)
    return Groups(picks, starts, ids[starts[:-1]])


@tunable(cpu="segments.sums", cuda="runs", by="picks", least=TUNED_ENTRIES)
def run_sums(xp: Xp, rows: Buffer, picks: Buffer, starts: Buffer, weights: Buffer | None) -> Buffer:
    """`result[s, h]` is the sum of `weights[e, h] * rows[picks[e], h]` over run `s`.

    `rows` has the axes (row, head, column), and the result has its dtype.
    """
    count, runs = len(starts) - 1, owners(xp, picks, starts)
    total = None
    for chunk in _chunks(len(picks), math.prod(rows.shape[1:])):
        terms = rows[picks[chunk]].astype(accumulator(rows.dtype))
        if weights is not None:
            terms = terms * weights[chunk][:, :, None]
        sums = canonical.add_rows(xp, runs[chunk], terms, count)
        total = sums if total is None else total + sums
    assert total is not None
    return narrowed(total, rows.dtype)


@tunable(cpu="segments.sums", cuda="runs", by="picks", least=TUNED_ENTRIES)
def run_products(xp: Xp, x: Buffer, rows: Buffer, picks: Buffer, starts: Buffer) -> Buffer:
    """`result[e, h]` is the dot product of `x[s, h]` and `rows[picks[e], h]`; `e` is in run `s`."""
    runs, wide = owners(xp, picks, starts), accumulator(x.dtype)
    parts = [
        (x[runs[chunk]].astype(wide) * rows[picks[chunk]]).sum(axis=2)
        for chunk in _chunks(len(picks), math.prod(x.shape[1:]))
    ]
    return xp.concatenate(parts).astype(x.dtype, copy=False)


@tunable(cpu="segments.sums", by="picks", least=TUNED_ENTRIES)
def run_sums_and_products(
    xp: Xp, x: Buffer, rows: Buffer, picks: Buffer, starts: Buffer, weights: Buffer
) -> tuple[Buffer, Buffer]:
    """`run_sums` and `run_products`, which a tuned kernel takes from one reading of the rows."""
    return run_sums(xp, rows, picks, starts, weights), run_products(xp, x, rows, picks, starts)


@tunable(cpu="segments.extremes", cuda="runs", by="picks", least=TUNED_ENTRIES)
def run_maxima(xp: Xp, rows: Buffer, picks: Buffer, starts: Buffer) -> tuple[Buffer, Buffer]:
    """For each run and each column of a matrix: the largest value, and the first entry with it.

    NaN counts as the largest. An empty run gives 0 and -1.
    """
    shape, count = (len(starts) - 1, rows.shape[1]), len(picks)
    if not count or not rows.shape[1]:
        return xp.zeros(shape, rows.dtype), xp.full(shape, -1, np.int64)
    runs, columns = owners(xp, picks, starts), xp.arange(shape[1])
    terms, cells = rows[picks].astype(accumulator(rows.dtype)), runs[:, None] * shape[1] + columns
    peaks = terms[xp.minimum(starts[:-1], count - 1)].reshape(-1)
    xp.maximum.at(peaks, cells.reshape(-1), terms.reshape(-1))
    entries = xp.arange(count)[:, None]
    ranks = xp.where(
        terms != terms, entries - count, xp.where(terms == peaks[cells], entries, count)
    )
    firsts = xp.full(math.prod(shape), count, np.int64)
    xp.minimum.at(firsts, cells.reshape(-1), ranks.reshape(-1))
    winners, filled = firsts.reshape(shape) % count, (starts[1:] > starts[:-1])[:, None]
    values = xp.where(filled, rows[picks[winners], columns], rows.dtype.type(0))
    return values, xp.where(filled, winners, -1)


def maxima_gradient(xp: Xp, dy: Buffer, winners: Buffer, picks: Buffer, count: int) -> Buffer:
    """A matrix of `count` rows, with each entry of `dy` added where `run_maxima` found it."""
    width = dy.shape[1]
    if not len(picks):
        return xp.zeros((count, width), dy.dtype)
    rows = xp.where(winners < 0, count, picks[winners])  # a spare row takes those of empty runs
    cells = (rows * width + xp.arange(width)).reshape(-1)
    sums = canonical.add_rows(xp, cells, dy.reshape(-1), (count + 1) * width)
    return sums[: count * width].reshape(count, width)


def _per_entry(xp: Xp, per_run: Buffer, picks: Buffer, starts: Buffer) -> Buffer:
    """A row of `per_run` for each row that the runs pick."""
    runs = xp.zeros(len(picks), np.int64)
    runs[picks] = owners(xp, picks, starts)
    return per_run.take(runs, axis=0)


def _run_totals(xp: Xp, x: Buffer, picks: Buffer, starts: Buffer) -> Buffer:
    return _per_entry(xp, run_sums(xp, x[:, None], picks, starts, None)[:, 0], picks, starts)


@tunable(cpu="segments.extremes", cuda="runs", by="picks", least=TUNED_ENTRIES)
@widened
def run_softmax(xp: Xp, x: Buffer, picks: Buffer, starts: Buffer) -> Buffer:
    """The softmax of each column of a matrix within each run. The runs pick every row once."""
    y = xp.exp(x - _per_entry(xp, run_maxima(xp, x, picks, starts)[0], picks, starts))
    return xp.divide(y, _run_totals(xp, y, picks, starts))


@tunable(cpu="segments.extremes", cuda="runs", by="picks", least=TUNED_ENTRIES)
@widened
def run_softmax_gradient(xp: Xp, dy: Buffer, y: Buffer, picks: Buffer, starts: Buffer) -> Buffer:
    """The gradient of `run_softmax`, from its result `y`."""
    return y * (dy - _run_totals(xp, dy * y, picks, starts))  # type: ignore[no-any-return]


@tunable(cpu="segments.grouping", by="runs", least=TUNED_ENTRIES)
def find_in_runs(xp: Xp, picks: Buffer, starts: Buffer, runs: Buffer, wanted: Buffer) -> Buffer:
    """For each `i`, the entry of run `runs[i]` that picks `wanted[i]`, or -1. Each run rises."""
    count = len(picks)
    if not count:
        return xp.full(len(runs), -1, np.int64)
    low, end = starts[runs], starts[runs + 1]
    for power in reversed(range(count.bit_length())):
        ahead = low + (1 << power)
        passes = (ahead <= end) & (picks[xp.minimum(ahead, count) - 1] < wanted)
        low = xp.where(passes, ahead, low)
    return xp.where((low < end) & (picks[xp.minimum(low, count - 1)] == wanted), low, -1)
