"""Grid sampling of images with few channels, for which a matrix of weights would cost the most."""

from __future__ import annotations

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.operator.cpu.runtime.compiling import helper, row_kernel
from ndgrad.operator.cpu.runtime.sharing import parallel_for
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_MOST_CHANNELS = 8
_READ_COST = 8  # of one value, in streamed elements


@helper
def _place(grid: Buffer, image: int, plane: int, point: int, size: int) -> tuple[int, float]:
    """The pixel before a point on one axis, and the fraction of the way to the next."""
    real = grid.dtype.type
    at = (grid[image, plane, point] + real(1)) * real((size - 1) / 2)
    at = real(-2) if at < -2 else real(size) if at > size else at
    whole = np.floor(at)
    return int(whole) if whole >= -2 else -2, at - whole


@helper
def _pixel(x: Buffer, image: int, channel: int, row: int, column: int) -> float:
    if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
        return x[image, channel, np.uint64(row), np.uint64(column)]  # type: ignore[no-any-return]
    return x.dtype.type(0)  # type: ignore[no-any-return]


@row_kernel
def _read(start: int, stop: int, x: Buffer, grid: Buffer, y: Buffer) -> None:
    one = x.dtype.type(1)
    for image in range(start, stop):
        for point in range(grid.shape[2]):
            row, down = _place(grid, image, 1, point, x.shape[2])
            column, across = _place(grid, image, 0, point, x.shape[3])
            for c in range(x.shape[1]):
                total = x.dtype.type(0)
                for i in range(2):
                    for j in range(2):
                        weight = (down if i else one - down) * (across if j else one - across)
                        total += weight * _pixel(x, image, c, row + i, column + j)
                y[image, c, point] = total


@row_kernel
def _unread(
    start: int, stop: int, dy: Buffer, x: Buffer, grid: Buffer, dx: Buffer, dgrid: Buffer
) -> None:
    height, width, zero, one = x.shape[2], x.shape[3], x.dtype.type(0), x.dtype.type(1)
    for image in range(start, stop):
        for point in range(grid.shape[2]):
            row, down = _place(grid, image, 1, point, height)
            column, across = _place(grid, image, 0, point, width)
            upper_left = upper_right = lower_left = lower_right = zero
            for c in range(x.shape[1]):
                head = dy[image, c, point]
                upper_left += head * _pixel(x, image, c, row, column)
                upper_right += head * _pixel(x, image, c, row, column + 1)
                lower_left += head * _pixel(x, image, c, row + 1, column)
                lower_right += head * _pixel(x, image, c, row + 1, column + 1)
                for i in range(2):
                    for j in range(2):
                        if 0 <= row + i < height and 0 <= column + j < width:
                            weight = (down if i else one - down) * (across if j else one - across)
                            dx[image, c, np.uint64(row + i), np.uint64(column + j)] += weight * head
            upper, lower = upper_right - upper_left, lower_right - lower_left
            by_row = (lower_left + lower * across) - (upper_left + upper * across)
            dgrid[image, 0, point] = (upper + (lower - upper) * down) * ((width - 1) / 2)
            dgrid[image, 1, point] = by_row * ((height - 1) / 2)


@tuned
def sample(xp: Xp, x: Buffer, grid: Buffer) -> Buffer | Declined:
    if not 0 < x.shape[1] <= _MOST_CHANNELS:
        return DECLINED
    y = allocator.empty((*x.shape[:2], grid[0, 0].size), x.dtype)
    parallel_for(_read, len(x), y.size * _READ_COST, x, grid.reshape(len(x), 2, -1), y)
    return y.reshape(x.shape[:2] + grid.shape[2:])


@tuned
def sample_gradients(
    xp: Xp, dy: Buffer, x: Buffer, grid: Buffer, wanted: tuple[bool, bool]
) -> tuple[Buffer, Buffer] | Declined:
    if not 0 < x.shape[1] <= _MOST_CHANNELS:
        return DECLINED
    dx, dgrid = np.zeros_like(x), np.empty_like(grid)
    heads, points, slopes = (each.reshape(*each.shape[:2], -1) for each in (dy, grid, dgrid))
    parallel_for(_unread, len(x), 2 * dy.size * _READ_COST, heads, x, points, dx, slopes)
    return dx, dgrid
