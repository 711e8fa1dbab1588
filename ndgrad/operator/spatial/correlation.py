"""The three products that convolutions and all their derivatives are made of.

With channels first, images are (batch, channels, *extent), responses are (batch, filters, *count)
and weights are (filters, channels / groups, *size). Each product makes one from the other two.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.tape import Wrt
from ndgrad.operator.backward import Backward, Gradients
from ndgrad.operator.routes import Kernel
from ndgrad.operator.spatial.windows import Windows, fold, unfold
from ndgrad.operator.tiers import tunable, widened

_HOST_WORKSPACE = 1 << 20  # entries unfolded at a time, or one row of windows if that is more
_CARD_WORKSPACE = 1 << 26


def pieces(
    xp: Xp, batch: int, channels: int, windows: Windows
) -> Iterator[tuple[Any, Any, Windows]]:
    """Which images and responses to take at a time, and the windows of those responses."""
    workspace = _CARD_WORKSPACE if backend_of(xp).tier == "cuda" else _HOST_WORKSPACE
    height = windows.count[0]
    row = channels * math.prod(windows.size) * math.prod(windows.count[1:])
    rows = max(1, workspace // max(1, row))
    step = max(1, rows // max(1, height))
    for first in range(0, batch, step):
        some = slice(first, first + step)
        for top in range(0, height, rows):
            bottom = min(top + rows, height)
            yield some, (some, slice(None), slice(top, bottom)), windows.rows(top, bottom)


def _matrices(x: Buffer, groups: int, windows: Windows) -> Buffer:
    """Responses or unfolded images as (batch, groups, rows, windows)."""
    rows = math.prod(x.shape[1 : -len(windows.count)]) // groups
    return x.reshape(len(x), groups, rows, math.prod(windows.count))


def grouped_filters(weight: Buffer, groups: int) -> Buffer:
    return weight.reshape(groups, len(weight) // groups, math.prod(weight.shape[1:]))


# A card takes float16 as it is, for its tensor cores.
@tunable(cuda="convolution")
@widened
@tunable(cpu="spatial.convolution", least=1 << 13)
def _responses(
    xp: Xp, x: Buffer, weight: Buffer, windows: Windows, groups: int, bias: Buffer | None = None
) -> Buffer:
    y = xp.empty((len(x), len(weight), *windows.count), x.dtype)
    for batch, held, part in pieces(xp, len(x), x.shape[1], windows):
        patches = _matrices(unfold(xp, x[batch], part), groups, part)
        y[held] = (grouped_filters(weight, groups) @ patches).reshape(y[held].shape)
    if bias is not None:
        y += bias.reshape(len(bias), *[1] * len(windows.size))
    return y


@tunable(cuda="convolution", by="y")
@widened
@tunable(cpu="spatial.convolution", by="y", least=1 << 13)
def _images(
    xp: Xp, y: Buffer, weight: Buffer, windows: Windows, groups: int, bias: Buffer | None = None
) -> Buffer:
    channels = weight.shape[1] * groups
    x = xp.zeros((len(y), channels, *windows.extent), y.dtype)
    for batch, held, part in pieces(xp, len(y), channels, windows):
        taps = grouped_filters(weight, groups).swapaxes(1, 2) @ _matrices(y[held], groups, part)
        fold(taps.reshape(len(taps), channels, *part.size, *part.count), part, x[batch])
    if bias is not None:
        x += bias.reshape(channels, *[1] * len(windows.size))
    return x


@tunable(cuda="convolution")
@widened
@tunable(cpu="spatial.convolution", least=1 << 13)
def _weights(xp: Xp, x: Buffer, y: Buffer, windows: Windows, groups: int) -> Buffer:
    weight = xp.zeros((y.shape[1], x.shape[1] // groups, *windows.size), x.dtype)
    total = grouped_filters(weight, groups)
    for batch, held, part in pieces(xp, len(x), x.shape[1], windows):
        patches = _matrices(unfold(xp, x[batch], part), groups, part)
        heads = _matrices(y[held], groups, part)
        # The batch joins the summed axis, so that no weight-sized product is made for each image.
        length = len(heads) * heads.shape[3]
        left = heads.transpose(1, 2, 0, 3).reshape(groups, heads.shape[2], length)
        right = patches.transpose(1, 2, 0, 3).reshape(groups, patches.shape[2], length)
        total += left @ right.swapaxes(1, 2)
    return weight


def _backward_responses(
    xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, weight: Buffer, *params: Any
) -> Gradients:
    return wrt[0] and images(xp, dy, weight, *params), wrt[1] and weights(xp, x, dy, *params)


def _backward_images(
    xp: Xp, wrt: Wrt, dx: Buffer, y: Buffer, weight: Buffer, *params: Any
) -> Gradients:
    return wrt[0] and responses(xp, dx, weight, *params), wrt[1] and weights(xp, dx, y, *params)


def _backward_weights(
    xp: Xp, wrt: Wrt, dw: Buffer, x: Buffer, y: Buffer, *params: Any
) -> Gradients:
    return wrt[0] and images(xp, y, dw, *params), wrt[1] and responses(xp, x, dw, *params)


class Product:
    """A kernel of two arrays that `create_graph` records as one call.

    Higher derivatives then run on the same kernels as the first, and keep no unfolded images.
    """

    def __init__(self, kernel: Kernel, gradient: Kernel) -> None:
        self.kernel, self.gradient = kernel, Backward(gradient.__name__, gradient, saves=(0, 1))

    def __call__(self, xp: Xp, a: Buffer, b: Buffer, windows: Windows, groups: int) -> Buffer:
        return backend_of(xp).primitive(self.kernel, self.gradient, (a, b), windows, groups)


responses = Product(_responses, _backward_responses)
images = Product(_images, _backward_images)
weights = Product(_weights, _backward_weights)
