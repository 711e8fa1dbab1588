"""Products of CSR matrices, at a cost that follows their stored entries."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.canonical import add_rows
from ndgrad.core.dtypes import FLOAT16, FLOAT32
from ndgrad.core.storage import Csr, zeros
from ndgrad.operator.tiers import tunable, widened

_TUNED_ENTRIES = 1 << 13
_SCIPY_TERMS = 1 << 13  # below this many multiplications, calling SciPy costs more than it saves
_CHUNK_TERMS = 1 << 24  # bounds a card's temporaries


def times_dense(xp: Xp, a: Csr, b: Buffer) -> Buffer:
    """`a @ b`, for a dense matrix `b` of any layout."""
    if not a.size or not b.size:
        return xp.zeros((a.shape[0], b.shape[1]), b.dtype)
    if (b.dtype == FLOAT16 or not b.flags.c_contiguous) and len(b) > a.size:
        # `b` has to be copied, so copy only the rows that are read.
        b = b[a.indices]
        a = Csr(a.data, xp.arange(a.size), a.indptr, (a.shape[0], a.size))
    if b.dtype == FLOAT16:
        return _csr_times_dense(xp, a.astype(FLOAT32), b.astype(FLOAT32)).astype(FLOAT16)
    return _csr_times_dense(xp, a, b)


@tunable(cpu="linalg.sparse_dot", cuda="sparse_dot", by="a", least=_TUNED_ENTRIES)
def _csr_times_dense(xp: Xp, a: Csr, b: Buffer) -> Buffer:
    width = b.shape[1]
    if xp is np and a.size * width >= _SCIPY_TERMS:
        return backend_of(xp).scipy.sparse.csr_matrix(a.parts, shape=a.shape) @ b  # type: ignore[no-any-return]
    rows, step = a.rows(xp), max(_CHUNK_TERMS // width, 1)
    result = None
    for start in range(0, a.size, step):
        chunk = slice(start, start + step)
        terms = a.data[chunk, None] * b[a.indices[chunk]]
        sums = add_rows(xp, rows[chunk], terms, a.shape[0])
        result = sums if result is None else xp.add(result, sums, out=result)
    return result  # type: ignore[return-value]


@widened
def times_csr(xp: Xp, a: Csr, b: Csr) -> Csr:
    """`a @ b`."""
    if not a.size or not b.size:
        return zeros(xp, (a.shape[0], b.shape[1]), a.dtype, "csr")  # type: ignore[return-value]
    # SciPy and cuSPARSE need scratch space for every column, so they see only the used ones.
    used, slots = xp.unique(b.indices, return_inverse=True)
    matrix = backend_of(xp).scipy.sparse.csr_matrix
    narrow = matrix((b.data, slots, b.indptr), shape=(b.shape[0], len(used)))
    product = matrix(a.parts, shape=a.shape) @ narrow
    product.sort_indices()
    data, indptr = product.data.astype(a.dtype, copy=False), product.indptr.astype(np.int64)
    return Csr(data, used[product.indices], indptr, (a.shape[0], b.shape[1]))


@tunable(cpu="linalg.sparse_dot", by="a", least=_TUNED_ENTRIES)
def transposed_columns(xp: Xp, a: Csr) -> tuple[Csr, Buffer]:
    """The transpose of `a` without its empty rows, and the column that each row was."""
    order = xp.argsort(a.indices, kind="stable")
    columns = a.indices[order]
    bounds = xp.ones(a.size + 1, bool)
    bounds[1:-1] = columns[1:] != columns[:-1]
    indptr = xp.flatnonzero(bounds)
    shape = len(indptr) - 1, a.shape[0]
    return Csr(a.data[order], a.rows(xp)[order], indptr, shape), columns[indptr[:-1]]


def filled_rows(xp: Xp, a: Csr) -> tuple[Csr, Buffer]:
    """`a` without its empty rows, and the numbers of the others."""
    rows = xp.flatnonzero(a.indptr[1:] != a.indptr[:-1])
    indptr = xp.concatenate([a.indptr[rows], a.indptr[-1:]])
    return Csr(a.data, a.indices, indptr, (len(rows), a.shape[1])), rows


def locate(xp: Xp, wanted: Buffer, among: Buffer) -> tuple[Buffer, Buffer]:
    """The positions of those `wanted` that are `among` some sorted numbers, in both vectors."""
    if not len(among):
        return among, among
    slots = xp.minimum(xp.searchsorted(among, wanted), len(among) - 1)
    found = xp.flatnonzero(among[slots] == wanted)
    return found, slots[found]


def only_columns(xp: Xp, a: Csr, columns: Buffer) -> Csr:
    """`a[:, columns]`, for sorted `columns`."""
    kept, slots = locate(xp, a.indices, columns)
    return Csr(a.data[kept], slots, xp.searchsorted(kept, a.indptr), (a.shape[0], len(columns)))
