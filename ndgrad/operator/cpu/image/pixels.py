"""Resizing and standardising. Each image runs on one thread, since loaders have their own."""

from __future__ import annotations

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT32
from ndgrad.operator.cpu.runtime.compiling import helper, ordered_kernel, row_kernel
from ndgrad.operator.image.resampling import Taps
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_UINT8 = np.dtype(np.uint8)


@helper
def _mix_columns(
    line: Buffer, columns: Buffer, weights: Buffer, channels: int, count: int, mixed: Buffer
) -> None:
    """`columns` count entries of `line`, not pixels."""
    for i in range(len(columns)):
        for c in range(channels):
            total = np.float32(0)
            for tap in range(count):
                total += weights[i, tap] * line[columns[i, tap] + np.uint64(c)]
            mixed[i * channels + c] = total


@ordered_kernel
def _resample(
    x: Buffer,
    rows: Buffer,
    row_weights: Buffer,
    first: int,
    span: int,
    columns: Buffer,
    column_weights: Buffer,
    rounds: bool,
    y: Buffer,
) -> None:
    line, mixed = np.empty(span, np.float32), np.empty(y.shape[2], np.float32)
    channels, count = len(mixed) // len(columns), columns.shape[1]
    for n in range(len(x)):
        for r in range(len(rows)):
            source, weight = x[n, rows[r, 0], first:], row_weights[r, 0]
            for i in range(span):
                line[i] = weight * source[i]
            for tap in range(1, rows.shape[1]):
                source, weight = x[n, rows[r, tap], first:], row_weights[r, tap]
                for i in range(span):
                    line[i] += weight * source[i]
            # The usual sizes are spelled out, so that their loops unroll.
            if channels == 3 and count == 2:
                _mix_columns(line, columns, column_weights, 3, 2, mixed)
            elif channels == 3 and count == 4:
                _mix_columns(line, columns, column_weights, 3, 4, mixed)
            else:
                _mix_columns(line, columns, column_weights, channels, count, mixed)
            target = y[n, r]
            if rounds:
                for i in range(len(mixed)):
                    target[i] = min(max(np.int32(np.rint(mixed[i])), np.int32(0)), np.int32(255))
            else:
                for i in range(len(mixed)):
                    target[i] = mixed[i]


@tuned
def resample(xp: Xp, x: Buffer, rows: Taps, columns: Taps) -> Buffer | Declined:
    if x.dtype not in (_UINT8, FLOAT32):
        return DECLINED
    *batch, height, width, channels = x.shape
    y = np.empty((*batch, len(rows.sources), len(columns.sources), channels), x.dtype)
    first, last = int(columns.sources[0, 0]), int(columns.sources[-1, -1])
    _resample(
        x.reshape(-1, height, width * channels),
        *(rows.sources, rows.weights.astype(FLOAT32)),
        *(first * channels, (last + 1 - first) * channels),
        ((columns.sources - first) * channels).astype(np.uint64),
        columns.weights.astype(FLOAT32),
        x.dtype == _UINT8,
        y.reshape(-1, y.shape[-3], y.shape[-2] * channels),
    )
    return y


@helper
def _write_row(
    row: Buffer, c: int, channels: int, mean: float, std: float, mirror: bool, target: Buffer
) -> None:
    width = np.uint64(len(target))
    if mirror:
        for i in range(width):
            target[width - np.uint64(1) - i] = (
                row[i * np.uint64(channels) + np.uint64(c)] - mean
            ) / std
    else:
        for i in range(width):
            target[i] = (row[i * np.uint64(channels) + np.uint64(c)] - mean) / std


@row_kernel
def _write_planes(x: Buffer, mean: Buffer, std: Buffer, mirror: bool, y: Buffer) -> None:
    channels = y.shape[1]
    for n in range(len(x)):
        for r in range(x.shape[1]):
            for c in range(channels):
                if channels == 3:  # a known stride vectorises
                    _write_row(x[n, r], c, 3, mean[c], std[c], mirror, y[n, c, r])
                else:
                    _write_row(x[n, r], c, channels, mean[c], std[c], mirror, y[n, c, r])


@tuned
def write_planes(
    xp: Xp, x: Buffer, mean: Buffer, std: Buffer, mirror: bool, out: Buffer
) -> Buffer | Declined:
    if x.dtype != _UINT8 or out.dtype != FLOAT32:
        return DECLINED
    height, width, channels = x.shape[-3:]
    rows, planes = x.reshape(-1, height, width * channels), out.reshape(-1, channels, height, width)
    _write_planes(rows, mean, std, mirror, planes)
    return out
