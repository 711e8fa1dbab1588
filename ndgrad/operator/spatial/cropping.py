"""Cutting a window out of images."""

from __future__ import annotations

from collections.abc import Sequence

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import check_count
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.regions import WHOLE, Region, region_gradient, region_shape
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public
from ndgrad.operator.spatial.windows import Sizes, as_sizes

__all__ = ["Crop"]


@public("Crop")
def Crop(
    *data: Array[A],
    num_args: int | None = None,
    offset: Sequence[int] = (0, 0),
    h_w: Sequence[int] = (0, 0),
    center_crop: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Cut a rectangle out of a batch of images.

    Storage types: dense only.

    Args:
        *data: The images, of shape `(batch, channels, height, width)`. If a second array of four
            axes is given, its height and width are used in place of `h_w`.
        num_args: The number of arrays, which is checked if it is given.
        offset: The row and column of the rectangle's top left corner.
        h_w: The rectangle's height and width.
        center_crop: Whether to centre the rectangle, in place of using `offset`.

    Returns:
        An array of shape `(batch, channels, *h_w)`.

    Examples:
        >>> x = mx.nd.arange(9).reshape(1, 1, 3, 3)
        >>> mx.nd.Crop(x, h_w=(1, 2), offset=(1, 1)).asnumpy()
        array([[[[4., 5.]]]], dtype=float32)
    """
    return _crop(*data, params=(num_args, offset, h_w, center_crop), out=out)


@builtin(
    "Crop",
    lambda images, region: region_shape(images[0], region),
    dtypes="any",
    variadic=True,
    fusion=Fusion.INJECTIVE,
)
def _crop(xp: Xp, images: list[Buffer], region: Region) -> Buffer:
    return images[0][region]


@_crop.check
def _check_crop(
    images: list[Shaped], num_args: int | None, offset: Sizes, h_w: Sizes, center_crop: bool
) -> tuple[Region]:
    check_count(images, num_args, "num_args")
    if len(images) > 2 or any(x.ndim != 4 for x in images):
        raise ValueError("needs one or two inputs, as (batch, channels, height, width)")
    whole = images[0].shape[2:]
    size = images[1].shape[2:] if len(images) == 2 else as_sizes(h_w, 2, "h_w", 1)
    corner = as_sizes(offset, 2, "offset", 0, default=0)
    if center_crop:
        corner = tuple((whole[i] - size[i]) // 2 for i in (0, 1))
    if not all(0 <= corner[i] <= whole[i] - size[i] for i in (0, 1)):
        raise ValueError(f"a window of {size} at {corner} does not fit in images of {whole}")
    return ((WHOLE, WHOLE, *(slice(corner[i], corner[i] + size[i]) for i in (0, 1))),)


@_crop.backward()
def _backward_crop(xp: Xp, wrt: Wrt, dy: Buffer, region: Region) -> Gradients:
    return [wrt[0] and region_gradient(xp, wrt[0], dy, region), None][: len(wrt)]
