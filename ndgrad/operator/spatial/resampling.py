"""Changing the height and width of images."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.arguments import as_float, as_int, check_count, one_of
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.registry import public
from ndgrad.operator.spatial import convolution, correlation, pools
from ndgrad.operator.spatial.windows import Sizes, Windows, as_sizes, image_size, slide
from ndgrad.operator.tiers import tunable, widened

__all__ = ["UpSampling"]


@public("UpSampling")
def UpSampling(
    *data: Array[A],
    scale: int,
    num_filter: int = 0,
    sample_type: str,
    multi_input_mode: str = "concat",
    num_args: int | None = None,
    workspace: int = 512,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Enlarge images by a whole factor, by repeating pixels or by a learnable bilinear filter.

    "nearest" takes one or more arrays of images. It enlarges the first by `scale` and the others to
    the same size, and then joins them.

    "bilinear" takes the images and a weight of shape `(channels, 1, k, k)`, where
    `k = 2 * scale - scale % 2`. It applies a transposed convolution to each channel.
    `mx.init.Bilinear` makes the weight that interpolates.

    Storage types: dense only.

    Args:
        *data: Images of shape `(batch, channels, height, width)`, and then any further inputs.
        scale: The factor on the height and the width.
        num_filter: For "bilinear", the number of channels, which is checked unless it is 0.
        sample_type: "nearest" or "bilinear".
        multi_input_mode: How "nearest" joins its inputs: "concat" along the channels, or "sum".
        num_args: For "nearest", the number of arrays, which is checked if it is given.
        workspace: Accepted for compatibility; it has no effect.

    Returns:
        An array of shape `(batch, channels, scale * height, scale * width)`. With "concat", it has
        the channels of all inputs.

    Examples:
        >>> mx.nd.UpSampling(mx.nd.array([[[[1, 2]]]]), scale=2, sample_type="nearest").asnumpy()
        array([[[[1., 1., 2., 2.],
                 [1., 1., 2., 2.]]]], dtype=float32)
    """
    if sample_type == "bilinear" and len(data) == 2:
        return _bilinear(*data, None, params=(scale, num_filter), out=out)
    return _nearest(*data, params=(scale, sample_type, multi_input_mode, num_args), out=out)


def _blocks(small: Shape, large: Shape) -> Windows:
    """The windows that cut a large image into one block for each pixel of a small one."""
    size = tuple(whole // parts for whole, parts in zip(large, small, strict=True))
    return slide(large, size, size, (1, 1), (0, 0), (0, 0)).in_3d()


def _block_sums(xp: Xp, x: Buffer, size: Shape, divisor: int) -> Buffer:
    windows, planes = _blocks(size, x.shape[2:]), len(x) * x.shape[1]
    volumes, divisors = (
        x.reshape(planes, *windows.extent, 1),
        xp.full(windows.count, float(divisor)),
    )
    return pools.sum_pool(xp, volumes, windows, divisors).reshape(*x.shape[:2], *size)


def _nearest_shape(images: list[Shaped], size: Shape, channels: list[slice] | None) -> Shape:
    return images[0].shape[0], channels[-1].stop if channels else images[0].shape[1], *size


@builtin("UpSampling", _nearest_shape, variadic=True)
def _nearest(xp: Xp, images: list[Buffer], size: Shape, channels: Sequence[slice] | None) -> Buffer:
    large = [x.repeat(size[1] // x.shape[3], 3).repeat(size[0] // x.shape[2], 2) for x in images]
    return (
        xp.concatenate(large, 1) if channels and len(large) > 1 else functools.reduce(xp.add, large)
    )


@_nearest.check
def _check_nearest(
    images: list[Shaped], scale: int, sample_type: str, mode: str, num_args: int | None
) -> tuple[Shape, list[slice] | None]:
    """The result's size; and each input's channels in it, unless the inputs are summed."""
    one_of(sample_type, ("nearest", "bilinear"), "sample_type")
    one_of(mode, ("concat", "sum"), "multi_input_mode")
    if sample_type == "bilinear":
        raise ValueError("sample_type 'bilinear' takes two inputs: the data and a weight")
    check_count(images, num_args, "num_args")
    size = tuple(n * as_int(scale, "scale", least=1) for n in image_size(images[0].shape))
    shared = 1 if mode == "concat" else 2
    for x in images:
        height, width = image_size(x.shape)
        if size[0] % height or size[1] % width or x.shape[:shared] != images[0].shape[:shared]:
            raise ValueError(
                f"{x.shape} cannot be enlarged to {images[0].shape[:shared]} by {size}"
            )
    ends = list(itertools.accumulate(x.shape[1] for x in images))
    return size, list(map(slice, [0, *ends], ends)) if mode == "concat" else None


@_nearest.backward()
def _backward_nearest(
    xp: Xp, wrt: Wrt, dy: Buffer, size: Shape, channels: Sequence[slice] | None
) -> Gradients:
    heads = [dy] * len(wrt) if channels is None else [dy[:, each] for each in channels]
    return [x and _block_sums(xp, head, x.shape[2:], 1) for x, head in zip(wrt, heads, strict=True)]


_bilinear = convolution.define("BilinearUpSampling", correlation.images)


@_bilinear.parameter_shapes
def _bilinear_shapes(shape: Shape, scale: int, num_filter: int) -> dict[int, Shape]:
    image_size(shape)
    size = 2 * as_int(scale, "scale", least=1) - scale % 2
    return {1: (shape[1], 1, size, size)}


@_bilinear.check
def _check_bilinear(
    x: Shaped, weight: Shaped, bias: None, scale: int, num_filter: int
) -> tuple[Windows, int, bool]:
    channels, _, size, _ = shape = _bilinear_shapes(x.shape, scale, num_filter)[1]
    if weight.shape != shape:
        raise ValueError(f"weight must have shape {shape}, not {weight.shape}")
    if num_filter not in (0, channels):
        raise ValueError(f"num_filter is {num_filter}, but there are {channels} channels")
    extent, pad = tuple(n * scale for n in x.shape[2:]), (scale // 2,) * 2
    return slide(extent, (size, size), (scale, scale), (1, 1), pad, pad), max(1, channels), False


@public("AdaptiveAvgPooling2D", "_contrib_AdaptiveAvgPooling2D")
def AdaptiveAvgPooling2D(
    data: Array[A], output_size: Sizes = None, out: A | None = None, name: str | None = None
) -> A:
    """Average images over a grid of windows, to give a chosen height and width.

    On an axis that goes from size `n` to size `m`, output `i` is the mean of the inputs from
    `floor(i * n / m)` up to but excluding `ceil((i + 1) * n / m)`.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, height, width)`.
        output_size: The new height and width, or one number for both; 1 if left out.

    Returns:
        An array of shape `(batch, channels, *output_size)`.

    Examples:
        >>> x = mx.nd.array([[[[1, 3, 5, 7]]]])
        >>> mx.nd.contrib.AdaptiveAvgPooling2D(x, output_size=(1, 2)).asnumpy()
        array([[[[2., 6.]]]], dtype=float32)
    """
    return _adaptive(data, params=(output_size,), out=out)


@public("BilinearResize2D", "_contrib_BilinearResize2D")
def BilinearResize2D(
    data: Array[A],
    like: Array[A] | None = None,
    height: int = 1,
    width: int = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: str = "size",
    align_corners: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Resize images by bilinear interpolation.

    `mode` chooses the new size of an axis of size `n`:

        "size"          int(n * scale) if the axis has a scale, else height or width
        "odd_scale"     int(n * scale) if n is even, else int((n - 1) * scale) + 1
        "like"          the size of that axis in `like`
        "to_even_down"  n if it is even, else n - 1
        "to_even_up"    n if it is even, else n + 1
        "to_odd_down"   n if it is odd, else n - 1
        "to_odd_up"     n if it is odd, else n + 1

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, height, width)`.
        like: An array of four axes whose height and width the result takes, in mode "like".
        height: The new height, in mode "size".
        width: The new width, in mode "size".
        scale_height: The factor on the height.
        scale_width: The factor on the width.
        mode: One of the names above.
        align_corners: Whether to line up the centres of the corner pixels, rather than their outer
            edges.

    Returns:
        An array of shape `(batch, channels, new_height, new_width)`.

    Examples:
        >>> x = mx.nd.array([[[[0, 4]]]])
        >>> mx.nd.contrib.BilinearResize2D(x, height=1, width=3).asnumpy()
        array([[[[0., 2., 4.]]]], dtype=float32)
    """
    params = (height, width), (scale_height, scale_width), mode, align_corners
    return _resize(data, like, params=params, out=out)


# A mixing lists, for a new axis made from an old one, (new position, old position, weight).
Mixing = Callable[[int, int], tuple[Buffer, Buffer, Buffer]]


def _averaging(old: int, new: int) -> tuple[Buffer, Buffer, Buffer]:
    starts, stops = np.arange(new) * old // new, -(-np.arange(1, new + 1) * old // new)
    targets = np.repeat(np.arange(new), stops - starts)
    return (
        targets,
        np.concatenate(list(map(np.arange, starts, stops))),
        1 / (stops - starts)[targets],
    )


def _interpolating(at: Buffer) -> tuple[Buffer, Buffer, Buffer]:
    left = np.floor(at).astype(np.int64)
    weights = np.concatenate([left + 1 - at, at - left])
    used = weights > 0
    return np.tile(np.arange(len(at)), 2)[used], np.append(left, left + 1)[used], weights[used]


def _corners_aligned(old: int, new: int) -> tuple[Buffer, Buffer, Buffer]:
    return _interpolating(np.arange(new) * (old - 1) / max(1, new - 1))


def _edges_aligned(old: int, new: int) -> tuple[Buffer, Buffer, Buffer]:
    return _interpolating(np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1))


@functools.lru_cache(maxsize=32)
def _tables(mixing: Mixing, old: int, new: int, transposed: bool) -> tuple[Buffer, Buffer]:
    """Each result's sources and their weights, as (terms, results). Spare terms have weight 0."""
    targets, sources, weights = mixing(old, new)
    if transposed:
        targets, sources = sources, targets
    order = np.argsort(targets, kind="stable")
    targets = targets[order]
    terms = np.arange(len(targets)) - np.searchsorted(targets, targets)
    shape = terms.max() + 1, old if transposed else new
    source_table, weight_table = np.zeros(shape, np.int64), np.zeros(shape)
    source_table[terms, targets], weight_table[terms, targets] = sources[order], weights[order]
    return source_table, weight_table


@tunable(cpu="spatial.resampling")
@widened
def _mix(xp: Xp, x: Buffer, rows: tuple[Buffer, Buffer], columns: tuple[Buffer, Buffer]) -> Buffer:
    """Mix the rows and the columns of images by two pairs of host tables."""
    for axis, tables in ((2, rows), (3, columns)):
        sources, weights = map(backend_of(xp).upload, tables)
        weights = weights.astype(x.dtype).reshape(*weights.shape, *[1] * (3 - axis))
        terms = xp.take(x, sources, axis) * weights
        x = (terms if tables[1].all() else xp.where(weights > 0, terms, 0)).sum(axis=axis)
    return x


def _mixed(xp: Xp, x: Buffer, mixing: Mixing, old: Shape, new: Shape, transposed: bool) -> Buffer:
    return _mix(xp, x, *(_tables(mixing, old[axis], new[axis], transposed) for axis in (0, 1)))


@builtin("AdaptiveAvgPooling2D", lambda x, size: x.shape[:2] + size, dtypes="float")
def _adaptive(xp: Xp, x: Buffer, size: Shape) -> Buffer:
    if x.shape[2] % size[0] or x.shape[3] % size[1]:
        return _mixed(xp, x, _averaging, x.shape[2:], size, False)
    return _block_sums(xp, x, size, x.shape[2] * x.shape[3] // (size[0] * size[1]))


@_adaptive.check
def _check_adaptive(x: Shaped, size: int | str | Shape) -> tuple[Shape]:
    image_size(x.shape)
    size = size[0] if isinstance(size, (tuple, list)) and len(size) == 1 else size
    return (as_sizes(size, 2, "output_size", 1, default=1),)


@_adaptive.backward()
def _backward_adaptive(xp: Xp, wrt: Wanted, dy: Buffer, size: Shape) -> Buffer:
    return _mixed(xp, dy, _averaging, wrt[0].shape[2:], size, True)


@builtin(
    "BilinearResize2D",
    lambda x, like, size, mixing: x.shape[:2] + size,
    dtypes="float",
    optional=(1,),
    indices=(1,),
)
def _resize(xp: Xp, x: Buffer, like: Buffer | None, size: Shape, mixing: Mixing) -> Buffer:
    return _mixed(xp, x, mixing, x.shape[2:], size, False)


# The remainder that each mode wants, and the way in which it moves a size to get it.
PARITIES = {
    "to_even_down": (0, -1),
    "to_even_up": (0, 1),
    "to_odd_down": (1, -1),
    "to_odd_up": (1, 1),
}


def _new_size(old: int, given: int, scale: float | None, mode: str) -> int:
    if mode in PARITIES:
        remainder, move = PARITIES[mode]
        return old + move * (old % 2 != remainder)
    if mode == "size" and scale is None:
        return as_int(given, "a size")
    odd = old % 2 if mode == "odd_scale" else 0
    # In float32, as exported models expect: 10 * 0.7 is 7.
    return int(np.float32(old - odd) * np.float32(as_float(scale, "a scale", least=0))) + odd


@_resize.check
def _check_resize(
    x: Shaped,
    like: Shaped | None,
    given: tuple[int, int],
    scales: tuple[float | None, float | None],
    mode: str,
    align_corners: bool,
) -> tuple[Shape, Mixing]:
    one_of(mode, ("size", "odd_scale", "like", *PARITIES), "mode")
    if (mode == "like") == (like is None):
        raise ValueError("the mode 'like' and a second input go together")
    old = image_size(x.shape)
    size = (
        tuple(map(_new_size, old, given, scales, [mode] * 2))
        if like is None
        else image_size(like.shape)
    )
    if min(size) < 1:
        raise ValueError(f"the new size would be {size}")
    return size, _corners_aligned if align_corners else _edges_aligned


@_resize.backward()
def _backward_resize(xp: Xp, wrt: Wrt, dy: Buffer, size: Shape, mixing: Mixing) -> Gradients:
    dx = wrt[0] and _mixed(xp, dy, mixing, wrt[0].shape[2:], size, True)
    return dx, wrt[1] and xp.zeros(wrt[1].shape, wrt[1].dtype)
