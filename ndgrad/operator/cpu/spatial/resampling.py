"""Resizing images one row at a time."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import COMPILED_DTYPES, ordered_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.tiers import DECLINED, Declined, tuned


@ordered_kernel
def _mix_planes(
    start: int,
    stop: int,
    x: Buffer,
    rows: Buffer,
    row_weights: Buffer,
    columns: Buffer,
    column_weights: Buffer,
    y: Buffer,
) -> None:
    width = x.shape[2]
    line = np.empty(width + 1, x.dtype)  # the last entry stays 0, for spare terms
    for plane in range(start, stop):
        for r in range(y.shape[1]):
            for i in range(len(line)):
                line[i] = 0
            for term in range(len(rows)):
                source, weight = rows[term, r], row_weights[term, r]
                for i in range(width if weight > 0 else 0):
                    line[i] += weight * x[plane, source, i]
            for i in range(y.shape[2]):
                y[plane, r, i] = column_weights[0, i] * line[columns[0, i]]
            for term in range(1, len(columns)):
                for i in range(y.shape[2]):
                    y[plane, r, i] += column_weights[term, i] * line[columns[term, i]]


@tuned
def mix(
    xp: Xp, x: Buffer, rows: tuple[Buffer, Buffer], columns: tuple[Buffer, Buffer]
) -> Buffer | Declined:
    if x.dtype not in COMPILED_DTYPES:
        return DECLINED
    y = np.empty((len(x) * x.shape[1], rows[0].shape[1], columns[0].shape[1]), x.dtype)
    sources = np.where(columns[1] > 0, columns[0], x.shape[3]).astype(np.uint64)
    tables = rows[0], rows[1].astype(x.dtype), sources, columns[1].astype(x.dtype)
    parallel_for(_mix_planes, len(y), x.size + 4 * y.size, x.reshape(-1, *x.shape[2:]), *tables, y)
    return y.reshape(*x.shape[:2], *y.shape[1:])
