"""Selecting from CSR storage and transposing it, at a cost that follows the stored entries."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.canonical import merge_entries
from ndgrad.core.storage import Csr
from ndgrad.operator.tiers import tunable


def _spans(xp: Xp, starts: Buffer, stops: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    """Ranges laid end to end: their numbers, the range that each is from, and the boundaries."""
    bounds = xp.zeros(len(starts) + 1, np.int64)
    bounds[1:] = xp.cumsum(stops - starts)
    numbers = xp.arange(bounds[-1].item())
    owners = Csr(numbers, numbers, bounds, (len(starts), len(numbers))).rows(xp)
    numbers += (starts - bounds[:-1])[owners]
    return numbers, owners, bounds


def take_rows(xp: Xp, x: Csr, ids: Buffer) -> Csr:
    entries, _, indptr = _spans(xp, x.indptr[ids], x.indptr[ids + 1])
    return Csr(x.data[entries], x.indices[entries], indptr, (len(ids), x.shape[1]))


def take_columns(xp: Xp, x: Csr, ids: Buffer) -> Csr:
    order = xp.argsort(ids)
    first, last = (xp.searchsorted(ids[order], x.indices, side=side) for side in ("left", "right"))
    places, entries, _ = _spans(xp, first, last)
    rows = x.rows(xp)[entries]
    return merge_entries(xp, x.data[entries], rows, order[places], (x.shape[0], len(ids)))


def within(xp: Xp, indices: Buffer, wanted: range) -> tuple[Buffer, Buffer]:
    """Where `indices` holds a member of `wanted`, and which member each is."""
    offsets = indices - wanted.start
    members = offsets // wanted.step
    found = (members >= 0) & (members < len(wanted)) & (members * wanted.step == offsets)
    places = xp.flatnonzero(found)
    return places, members[places]


def slice_rows(xp: Xp, x: Csr, rows: range) -> Csr:
    if rows.step != 1 or not rows:
        return take_rows(xp, x, rows.start + rows.step * xp.arange(len(rows)))
    indptr = x.indptr[rows.start : rows.stop + 1]
    first, last = indptr[0].item(), indptr[-1].item()
    return Csr(x.data[first:last], x.indices[first:last], indptr - first, (len(rows), x.shape[1]))


def slice_columns(xp: Xp, x: Csr, columns: range) -> Csr:
    if columns == range(x.shape[1]):
        return x
    entries, indices = within(xp, x.indices, columns)
    indptr = xp.searchsorted(entries, x.indptr)
    kept = Csr(x.data[entries], indices, indptr, (x.shape[0], len(columns)))
    if columns.step > 0:
        return kept
    return merge_entries(xp, kept.data, kept.rows(xp), indices, kept.shape)


@tunable(cpu="shape.rearranging", by="indices")
def _by_column(xp: Xp, indices: Buffer, indptr: Buffer, width: int) -> tuple[Buffer, ...]:
    """The entries in column-major order: their numbers, their rows, and where columns start."""
    order = xp.argsort(indices, kind="stable")
    rows = Csr(indices, indices, indptr, (len(indptr) - 1, width)).rows(xp)
    return order, rows[order], xp.searchsorted(indices[order], xp.arange(width + 1))


def transposed(xp: Xp, x: Csr) -> Csr:
    order, rows, indptr = _by_column(xp, x.indices, x.indptr, x.shape[1])
    return Csr(x.data[order], rows, indptr, x.shape[::-1])
