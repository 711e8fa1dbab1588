"""Choosing between floats by an array of bools."""

from __future__ import annotations

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_RUN = 1 << 10  # entries in an item of work


@ordered_kernel
def _choose(start: int, stop: int, mask: Buffer, x: Buffer, y: Buffer, out: Buffer) -> None:
    """An operand that is one number comes as a run of copies of it."""
    for item in range(start, stop):
        first = item * _RUN
        flags, target = mask[first : first + _RUN], out[first : first + _RUN]
        left, right = x[first * (len(x) > _RUN) :], y[first * (len(y) > _RUN) :]
        for i in range(len(target)):
            a, b = left[i], right[i]  # both are read, so that the loop has no branch
            target[i] = a if flags[i] else b


@tuned
def by_mask(xp: Xp, x: Buffer, y: Buffer, mask: Buffer, out: Buffer | None) -> Buffer | Declined:
    fit = (z.shape == mask.shape or (z.size == 1 and z.ndim <= mask.ndim) for z in (x, y))
    if x.dtype not in COMPILED_DTYPES or not all(fit):
        return DECLINED
    if out is None or out.shape != mask.shape:
        out = allocator.empty(mask.shape, x.dtype)
    runs = [z.ravel() if z.size > 1 else np.full(_RUN, z.item(), z.dtype) for z in (x, y)]
    flags = mask.ravel().view(np.uint8)
    parallel_for(_choose, -(-mask.size // _RUN), 3 * mask.size, flags, *runs, out.ravel())
    return out
