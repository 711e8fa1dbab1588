"""The product of a CSR matrix and a dense one, as sums of weighted rows."""

from __future__ import annotations

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.storage import Csr
from ndgrad.operator.cuda.launch import ELEMENTS
from ndgrad.operator.cuda.rows import sum_segments
from ndgrad.operator.tiers import DECLINED, Declined, tuned


@tuned
def csr_times_dense(xp: Xp, a: Csr, b: Buffer) -> Buffer | Declined:
    if b.dtype not in ELEMENTS:
        return DECLINED
    return sum_segments(xp, b, a.data, a.indices, a.indptr)
