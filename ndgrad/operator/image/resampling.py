"""Resizing, with OpenCV's codes and conventions."""

from __future__ import annotations

import functools
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import as_int, one_of
from ndgrad.operator.builtin import builtin
from ndgrad.operator.image.pixels import as_floats, check_image, rounded
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import tunable

NEAREST, LINEAR, CUBIC, AREA, LANCZOS = range(5)
AUTOMATIC, RANDOM = 9, 10
INTERPOLATIONS = (NEAREST, LINEAR, CUBIC, AREA, LANCZOS, AUTOMATIC, RANDOM)


class Taps(NamedTuple):
    """For each position on a new axis, those on the old one that it mixes, and their weights."""

    sources: Buffer
    weights: Buffer

    def window(self, start: int, size: int) -> Taps:
        return Taps(self.sources[start : start + size], self.weights[start : start + size])


def chosen_interpolation(interp: int, sizes: Sequence[int] = ()) -> int:
    """One of the first five codes. `sizes` are the old height and width, then the new."""
    one_of(interp, INTERPOLATIONS, "the interpolation")
    if interp != AUTOMATIC:
        return random.randint(NEAREST, LANCZOS) if interp == RANDOM else interp
    if not sizes or (sizes[2] > sizes[0] and sizes[3] > sizes[1]):
        return CUBIC
    return AREA if sizes[2] < sizes[0] and sizes[3] < sizes[1] else LINEAR


def _kernel(distance: Buffer, interp: int) -> Buffer:
    if interp == LINEAR:
        return np.asarray(1 - distance)
    if interp == LANCZOS:
        return np.asarray(np.sinc(distance) * np.sinc(distance / 4))
    near = (1.25 * distance - 2.25) * distance**2 + 1  # Keys's cubic, with a = -0.75
    return np.asarray(np.where(distance < 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2))


@functools.lru_cache(maxsize=2048)
def _axis_taps(old: int, new: int, interp: int, shrinks: bool) -> Taps:
    step = 1 / (new / old)  # rounded as OpenCV's, which decides ties
    starts = np.arange(new)[:, None] * step
    first = np.floor(starts).astype(np.int64)
    if interp == NEAREST:
        sources, weights = first, np.ones((new, 1))
    elif interp == AREA and shrinks:
        sources = first + np.arange(-(-old // new) + (old % new > 0))
        weights = (np.minimum(sources + 1, starts + step) - np.maximum(sources, starts)).clip(0)
    elif interp == AREA:
        past = (starts + step - first - 1).clip(0) / step % 1
        sources, weights = first + np.arange(2), np.hstack([1 - past, past])
    else:
        centres, reach = starts + step / 2 - 0.5, {LINEAR: 1, CUBIC: 2, LANCZOS: 4}[interp]
        sources = np.floor(centres).astype(np.int64) + np.arange(1 - reach, 1 + reach)
        weights = _kernel(np.abs(sources - centres), interp)
    return Taps(sources.clip(0, old - 1), weights / weights.sum(axis=1, keepdims=True))


def taps(old: Shape, new: Shape, interp: int) -> tuple[Taps, Taps]:
    """Those of the rows and of the columns, from one (height, width) to another."""
    interp = chosen_interpolation(interp, (*old, *new))
    shrinks = interp == AREA and old[0] >= new[0] and old[1] >= new[1]
    return _axis_taps(old[0], new[0], interp, shrinks), _axis_taps(old[1], new[1], interp, shrinks)


@tunable(cpu="image.pixels", least=1 << 13)
def resample(xp: Xp, x: Buffer, rows: Taps, columns: Taps) -> Buffer:
    values, upload = as_floats(x), backend_of(xp).upload
    for axis, (sources, weights) in ((-3, rows), (-2, columns)):
        spread = weights.astype(values.dtype).reshape(*weights.shape, *[1] * (-1 - axis))
        values = (xp.take(values, upload(sources), x.ndim + axis) * upload(spread)).sum(axis=axis)
    return rounded(xp, values, x.dtype)


def shorter_side_at(length: int, height: int, width: int) -> tuple[int, int]:
    shorter = min(height, width)
    return height * length // shorter, width * length // shorter


@public("_image_resize", "_image_resize")
def image_resize(
    data: Array[A],
    size: int | Sequence[int] = (),
    keep_ratio: bool = False,
    interp: int = 1,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Resize an image, or each image of a batch.

    The result has the dtype of `data`. Integers are rounded, and clipped to their range.

    Storage types: dense only.

    Args:
        data: An image of shape `(height, width, channels)`, or a batch of them.
        size: The new `(width, height)`, or one number for both.
        keep_ratio: Whether a single `size` is that of the shorter side, with the other side in
            proportion.
        interp: The interpolation: 0 for nearest, 1 for bilinear, 2 for bicubic, 3 for area, or 4
            for Lanczos. 9 chooses bicubic to enlarge, area to shrink, and otherwise bilinear.

    Examples:
        >>> mx.nd.image.resize(mx.nd.ones((4, 6, 3)), 2, keep_ratio=True).shape
        (2, 3, 3)
    """
    return _resize(data, params=(size, keep_ratio, interp), out=out)


@builtin("_image_resize", lambda x, size, interp: (*x.shape[:-3], *size, x.shape[-1]))
def _resize(xp: Xp, x: Buffer, size: Shape, interp: int) -> Buffer:
    old = x.shape[-3:-1]
    return x if size == old else resample(xp, x, *taps(old, size, interp))


@_resize.check
def _check(
    x: Shaped, size: int | Sequence[int], keep_ratio: bool, interp: int
) -> tuple[Shape, int]:
    check_image(x)
    one_of(interp, INTERPOLATIONS[:-1], "interp")
    sides = [as_int(n, "size", least=1) for n in (size if isinstance(size, Sequence) else [size])]
    if len(sides) not in (1, 2):
        raise ValueError(f"size must be one number, or (width, height), not {size}")
    if keep_ratio and len(sides) == 1:
        return shorter_side_at(sides[0], *x.shape[-3:-1]), interp
    return (sides[-1], sides[0]), interp


@_resize.backward()
def _backward_resize(xp: Xp, wrt: Wanted, dy: Buffer, size: Shape, interp: int) -> Buffer:
    *batch, height, width, channels = wrt[0].shape
    rows, columns = (
        backend_of(xp).upload(_transposed_matrix(each, old).astype(dy.dtype))
        for each, old in zip(taps((height, width), size, interp), (height, width), strict=True)
    )
    narrowed = xp.matmul(columns, dy).reshape(*batch, size[0], width * channels)
    return xp.matmul(rows, narrowed).reshape(wrt[0].shape)


def _transposed_matrix(mixing: Taps, old: int) -> Buffer:
    matrix = np.zeros((old, len(mixing.sources)))
    np.add.at(matrix, (mixing.sources, np.arange(matrix.shape[1])[:, None]), mixing.weights)
    return matrix
