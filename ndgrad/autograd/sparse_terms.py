"""The terms of a sparse array's gradient: which of their entries count, and how they add up."""

from __future__ import annotations

import functools

from ndgrad.core import canonical, storage
from ndgrad.core.backend import Xp
from ndgrad.core.storage import RowSparse, Sparse, Storage
from ndgrad.core.tape import Source
from ndgrad.operator.kernels.patterns import values_at
from ndgrad.operator.kernels.rows import merged_rows
from ndgrad.operator.sparse_sources import SparseSpec, announce_full_gradient


def needed_part(xp: Xp, source: Source, term: Storage) -> Storage:
    """`term` at the source's fixed pattern, if any. A dense one for a variable is announced."""
    if not isinstance(spec := source.spec, SparseSpec):
        return term
    if spec.pattern is not None:
        values = values_at(xp, term, spec.pattern)
        if values.shape != spec.pattern.data.shape:  # an axis of size 1 looks like a broadcast
            values = xp.broadcast_to(values, spec.pattern.data.shape).copy()
        return spec.pattern.with_data(values)
    if not isinstance(term, Sparse):
        announce_full_gradient(xp, source)
    return term


class SparseTerms(list[Sparse]):
    """Terms that wait to be merged all at once, since merging each in turn would be quadratic."""

    def total(self, xp: Xp) -> Sparse:
        first = self[0]
        if all(map(first._shares_pattern, self)):
            return first.with_data(functools.reduce(xp.add, [term.data for term in self]))
        if all(isinstance(term, RowSparse) for term in self):
            rows, ids = map(xp.concatenate, zip(*(term.parts for term in self), strict=True))
            return merged_rows(xp, rows, ids, first.shape)
        matrices = [storage.convert(xp, term, "csr") for term in self]
        parts = zip(*((term.data, *term.positions(xp)) for term in matrices), strict=True)
        data, rows, columns = map(xp.concatenate, parts)
        return canonical.merge_entries(xp, data, rows, columns, first.shape)
