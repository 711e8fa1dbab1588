"""Where sliding windows lie, for convolution and pooling alike."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.operator.arguments import as_int, one_of

Sizes: TypeAlias = int | Sequence[int] | None

_LAYOUTS = {3: ("NCW", "NWC"), 4: ("NCHW", "NHWC"), 5: ("NCDHW", "NDHWC")}


class Windows(NamedTuple):
    """One number for each spatial axis in every field.

    Tap `t` of window `i` is at `i * stride + t * dilate - before`. Outside `range(extent)` it is
    in the padding.
    """

    extent: Shape
    size: Shape
    stride: Shape
    dilate: Shape
    before: Shape
    count: Shape  # type: ignore[assignment]

    def in_3d(self) -> Windows:
        """The same windows with leading axes of size 1, to make three."""
        missing = 3 - len(self.extent)
        return Windows(
            *((fill,) * missing + v for fill, v in zip((1, 1, 1, 1, 0, 1), self, strict=True))
        )

    def is_global(self) -> bool:
        """Whether there is one window, which holds all the data and no padding."""
        return self.size == self.extent and max(self.count) == 1 and not any(self.before)

    def overlap(self, axis: int, tap: int) -> tuple[slice, slice]:
        """The windows whose `tap` on `axis` misses the padding, and the entries that it meets."""
        stride, shift = self.stride[axis], tap * self.dilate[axis] - self.before[axis]
        first = max(0, -(shift // stride))
        stop = max(first, min(self.count[axis], -((shift - self.extent[axis]) // stride)))
        return slice(first, stop), slice(first * stride + shift, stop * stride + shift, stride)

    def rows(self, start: int, stop: int) -> Windows:
        """The windows from `start` to `stop` on the first axis."""
        return self._replace(
            before=(self.before[0] - start * self.stride[0], *self.before[1:]),
            count=(stop - start, *self.count[1:]),
        )


def as_sizes(value: object, rank: int, what: str, least: int, default: int | None = None) -> Shape:
    """One number for each spatial axis, from one for all of them or, if it has a default, none."""
    given = () if value is None else value if isinstance(value, (tuple, list)) else (value,) * rank
    if not given and default is not None:
        return (default,) * rank
    if len(given) != rank:
        raise ValueError(f"{what} needs {rank} numbers, one for each axis, not {value!r}")
    return tuple([as_int(each, what, least) for each in given])


def image_size(shape: Shape) -> tuple[int, int]:
    if len(shape) != 4 or 0 in shape[2:]:
        raise ValueError(f"needs images as (batch, channels, height, width), not {shape}")
    return shape[2], shape[3]


def is_channels_last(layout: str | None, ndim: int) -> bool:
    if ndim not in _LAYOUTS:
        raise ValueError("data needs a batch axis, a channel axis and 1 to 3 spatial axes")
    if layout is not None:
        one_of(layout, _LAYOUTS[ndim], f"the layout of {ndim} axes")
    return layout == _LAYOUTS[ndim][1]


def slide(
    extent: Shape,
    size: Shape,
    stride: Shape,
    dilate: Shape,
    before: Shape,
    after: Shape,
    round_up: bool = False,
) -> Windows:
    """The windows that fit in the padded extent; with `round_up` a last one may overhang it."""
    count = []
    for n, k, step, gap, low, high in zip(extent, size, stride, dilate, before, after, strict=True):
        room = n + low + high - (k - 1) * gap - 1
        if room < 0:
            dilated = f" with dilation {dilate}" if max(dilate) > 1 else ""
            padded = tuple(map(sum, zip(extent, before, after, strict=True)))
            raise ValueError(f"the window {size}{dilated} is larger than the padded input {padded}")
        count.append((room + (step - 1) * round_up) // step + 1)
    return Windows(extent, size, stride, dilate, before, tuple(count))


def as_windows(extent: Shape, kernel: Sizes, stride: Sizes, dilate: Sizes, pad: Sizes) -> Windows:
    if not (rank := len(extent)):
        raise ValueError("the images need a batch axis, a channel axis and spatial axes")
    padding = as_sizes(pad, rank, "pad", 0, default=0)
    return slide(
        extent,
        as_sizes(kernel, rank, "kernel", 1),
        as_sizes(stride, rank, "stride", 1, default=1),
        as_sizes(dilate, rank, "dilate", 1, default=1),
        padding,
        padding,
    )


def unfold(xp: Xp, x: Buffer, windows: Windows) -> Buffer:
    """(a, b, *extent) as (a, b, *size, *count): each tap of each window, or 0 in the padding."""
    taps = xp.zeros((*x.shape[:2], *windows.size, *windows.count), x.dtype)
    for held, met in _overlaps(windows):
        taps[held] = x[met]
    return taps


def fold(taps: Buffer, windows: Windows, sums: Buffer) -> None:
    """Add each tap to the entry of `sums` that `unfold` would take it from."""
    for held, met in _overlaps(windows):
        sums[met] += taps[held]


@functools.lru_cache(maxsize=64)
def _overlaps(windows: Windows) -> list[tuple[Any, Any]]:
    """Keys into the unfolded and the plain array that pair off all taps outside the padding."""
    # Taps and windows play alike parts, so the loop runs over whichever are fewer.
    swap = math.prod(windows.count) < math.prod(windows.size)
    if swap:
        extent, size, stride, dilate, before, count = windows
        windows = Windows(extent, count, dilate, stride, before, size)
    axes = [
        [(tap, *windows.overlap(axis, tap)) for tap in range(length)]
        for axis, length in enumerate(windows.size)
    ]
    keys = (zip(*choice, strict=True) for choice in itertools.product(*axes))
    return [((..., *(runs + at if swap else at + runs)), (..., *met)) for at, runs, met in keys]
