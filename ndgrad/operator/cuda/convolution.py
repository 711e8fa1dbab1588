"""The three products of convolution, through cuBLAS and `convolution.cu`.

Responses and unfolded taps are both seen as (batch, groups, rows, windows).
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.operator.cuda.launch import FULL_CARD, THREADS, ceil_div, kernel
from ndgrad.operator.cuda.matmul import Gemm
from ndgrad.operator.cuda.windows import geometry
from ndgrad.operator.kernels.totals import arithmetic_dtype
from ndgrad.operator.spatial.correlation import grouped_filters, pieces
from ndgrad.operator.spatial.windows import Windows
from ndgrad.operator.tiers import DECLINED, Declined, tuned

_FILE = "convolution.cu"
_LEAST_WINDOWS = 256  # in an image that fills cuBLAS's tiles by itself
_WIDEST_DEPTHWISE = 64  # taps in a row, each of which a thread sums


def _suits(windows: Windows, batch: int, channels: int, filters: int) -> bool:
    sizes = channels * math.prod(windows.extent), filters * math.prod(windows.count)
    return geometry(windows) is not None and min(sizes) > 0 and batch * max(sizes) < 1 << 31


def _is_depthwise(windows: Windows, channels: int, groups: int) -> bool:
    return channels == groups > 1 and windows.size[-1] <= _WIDEST_DEPTHWISE


def _is_pointwise(windows: Windows) -> bool:
    """Whether the taps are the images themselves."""
    is_plain = max(*windows.size, *windows.stride) == 1 and not any(windows.before)
    return is_plain and windows.count == windows.extent


def _launch(
    xp: Xp, name: str, size: int, windows: Windows, counts: Shape, x: Buffer, *args: object
) -> None:
    run = kernel(xp, _FILE, name, x.dtype, WIDTH=windows.size[-1])
    run(size, size, geometry(windows), *counts, x, *args)


def _grouped(x: Buffer, groups: int) -> Buffer:
    return x.reshape(len(x), groups, x.shape[1] // groups, -1)


def _parts(
    xp: Xp, x: Buffer, y: Buffer, windows: Windows, groups: int
) -> Iterator[tuple[Buffer, Buffer, Windows]]:
    """Some images, some of their responses, and the windows of those."""
    line, heads = math.prod(windows.count[1:]), _grouped(y, groups)
    for batch, (_, _, rows), part in pieces(xp, len(x), x.shape[1], windows):
        yield x[batch], heads[batch, :, :, rows.start * line : rows.stop * line], part


def _room_for_taps(xp: Xp, x: Buffer, windows: Windows, groups: int) -> tuple[Buffer, Buffer]:
    """As the kernels lay them out, and as the products see them."""
    rows = x.shape[1] // groups * math.prod(windows.size)
    taps = xp.empty((groups, rows, len(x), math.prod(windows.count)), x.dtype)
    return taps, taps.transpose(2, 0, 1, 3)


def _unfolded(xp: Xp, x: Buffer, windows: Windows, groups: int) -> Buffer:
    if _is_pointwise(windows):
        return _grouped(x, groups)
    taps, seen = _room_for_taps(xp, x, windows, groups)
    _launch(xp, "unfold", taps.size // math.prod(windows.size), windows, x.shape[:2], x, taps)
    return seen


def _goes_by_image(heads: Buffer) -> bool:
    """Whether each image is a product of its own, which saves rearranging the responses."""
    batch, groups, filters, windows = heads.shape
    return bool(batch == 1 or (groups == 1 and windows >= max(_LEAST_WINDOWS, filters)))


def _stack(x: Buffer, by_image: bool) -> Buffer:
    """A view with a matrix for each image, or else the images side by side, which may be a copy."""
    if by_image:
        return x[0] if len(x) == 1 else x[:, 0]
    return x.transpose(1, 2, 0, 3).reshape(*x.shape[1:3], -1)


def _multiply(xp: Xp, filters: Buffer, x: Buffer, out: Buffer, by_image: bool) -> None:
    side_by_side = out.transpose(1, 2, 0, 3)
    if by_image or side_by_side.flags.c_contiguous:
        Gemm(xp, filters, _stack(x, by_image), _stack(out, by_image))()
    else:
        found = xp.empty(side_by_side.shape, out.dtype).transpose(2, 0, 1, 3)
        _multiply(xp, filters, x, found, False)
        out[...] = found


def _biased(x: Buffer, bias: Buffer | None) -> Buffer:
    if bias is not None:
        x += bias.reshape(-1, *[1] * (x.ndim - 2))
    return x


@tuned
def responses(
    xp: Xp, x: Buffer, weight: Buffer, windows: Windows, groups: int, bias: Buffer | None = None
) -> Buffer | Declined:
    batch, channels = x.shape[:2]
    if not _suits(windows, batch, channels, len(weight)):
        return DECLINED
    y = xp.empty((batch, len(weight), *windows.count), x.dtype)
    if _is_depthwise(windows, channels, groups):
        counts = channels, len(weight) // channels
        _launch(xp, "depthwise_responses", y.size, windows, counts, x, weight, y)
        return _biased(y, bias)
    filters = grouped_filters(weight, groups)
    for some, heads, part in _parts(xp, x, y, windows, groups):
        _multiply(xp, filters, _unfolded(xp, some, part, groups), heads, _goes_by_image(heads))
    return _biased(y, bias)


@tuned
def images(
    xp: Xp, y: Buffer, weight: Buffer, windows: Windows, groups: int, bias: Buffer | None = None
) -> Buffer | Declined:
    channels = weight.shape[1] * groups
    if not _suits(windows, len(y), channels, len(weight)):
        return DECLINED
    x = xp.empty((len(y), channels, *windows.extent), y.dtype)
    if _is_depthwise(windows, channels, groups):
        counts = channels, len(weight) // channels
        _launch(xp, "depthwise_images", x.size, windows, counts, y, weight, x)
        return _biased(x, bias)
    filters = grouped_filters(weight, groups).swapaxes(1, 2)
    for some, heads, part in _parts(xp, x, y, windows, groups):
        if _is_pointwise(part):
            _multiply(xp, filters, heads, _grouped(some, groups), _goes_by_image(heads))
            continue
        taps, seen = _room_for_taps(xp, some, part, groups)
        _multiply(xp, filters, heads, seen, _goes_by_image(heads))
        is_later = part.before != windows.before  # than the first rows of its image
        _launch(xp, "fold", some.size, part, some.shape[:2], taps, is_later, some)
        del taps, seen
    return _biased(x, bias)


@tuned
def weights(xp: Xp, x: Buffer, y: Buffer, windows: Windows, groups: int) -> Buffer | Declined:
    (batch, channels), real = x.shape[:2], arithmetic_dtype(x.dtype)
    if not _suits(windows, batch, channels, y.shape[1]):
        return DECLINED
    shape = y.shape[1], channels // groups, *windows.size
    if _is_depthwise(windows, channels, groups):
        threads = math.prod(shape[:-1]) * THREADS
        parts = min(ceil_div(4 * FULL_CARD, threads), ceil_div(y.size // shape[0], 16 * THREADS))
        sums = xp.empty((parts, *shape), real)
        args = batch, geometry(windows), channels, shape[0] // channels, x, y, sums
        kernel(xp, _FILE, "depthwise_weights", x.dtype, WIDTH=shape[-1])(
            threads, *args, parts=parts
        )
        return sums.sum(axis=0).astype(x.dtype, copy=False)  # type: ignore[no-any-return]
    total = grouped_filters(xp.zeros(shape, real), groups)
    for some, heads, part in _parts(xp, x, y, windows, groups):
        by_image = _goes_by_image(heads)
        left = _stack(heads, by_image)
        right = _stack(_unfolded(xp, some, part, groups), by_image).swapaxes(1, 2)
        if len(left) == groups:
            Gemm(xp, left, right, total, add=True)()
        else:
            each = xp.empty((len(left), *total.shape[1:]), real)
            Gemm(xp, left, right, each)()
            total += each.sum(axis=0)
        del left, right
    return total.reshape(shape).astype(x.dtype, copy=False)
