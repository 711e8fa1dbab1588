"""Sampling images on a grid of points, as spatial transformers and optical flow do."""

from __future__ import annotations

from collections.abc import Sequence

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape
from ndgrad.core.errors import naming
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.arguments import one_of
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import Builtin, builtin
from ndgrad.operator.registry import public
from ndgrad.operator.spatial.interpolation import Points, as_images, as_table, locate
from ndgrad.operator.spatial.windows import Sizes, as_sizes, image_size
from ndgrad.operator.tiers import tunable, widened

__all__ = ["BilinearSampler", "GridGenerator", "SpatialTransformer"]


@public("BilinearSampler")
def BilinearSampler(
    data: Array[A],
    grid: Array[A],
    cudnn_off: bool | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Sample images at the points of a grid, by bilinear interpolation.

    A coordinate of -1 is the centre of the first pixel, and 1 that of the last. The images are zero
    outside. This is PyTorch's `grid_sample` with `align_corners=True`, but with the coordinates on
    axis 1.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, height, width)`.
        grid: The x and then the y coordinates, of shape `(batch, 2, new_height, new_width)`.
        cudnn_off: Accepted for compatibility; it has no effect.

    Returns:
        An array of shape `(batch, channels, new_height, new_width)`.

    Examples:
        >>> grid = mx.nd.array([[[[0, 2]], [[0, 0]]]])
        >>> mx.nd.BilinearSampler(mx.nd.array([[[[2, 4]]]]), grid).asnumpy()
        array([[[[3., 2.]]]], dtype=float32)
    """
    return _sampler(data, grid, out=out)


def _points(xp: Xp, x: Buffer, grid: Buffer) -> Points:
    rows, columns = ((grid[:, 1 - i] + 1) * ((x.shape[2 + i] - 1) / 2) for i in (0, 1))
    return locate(xp, x.shape, xp.arange(len(x))[:, None, None], rows, columns)


@widened
@tunable(cpu="spatial.warping", by="grid", least=1 << 12)
def _sample(xp: Xp, x: Buffer, grid: Buffer) -> Buffer:
    points = _points(xp, x, grid)
    return as_images(xp, points.read(xp, points.table(xp, x)), x.shape[:2] + grid.shape[2:])


_sampler = Builtin(
    "BilinearSampler", _sample, lambda x, grid: x.shape[:2] + grid.shape[2:], dtypes="float"
)


@_sampler.check
def _check_sampler(x: Shaped, grid: Shaped) -> tuple[()]:
    image_size(x.shape)
    if grid.ndim != 4 or grid.shape[:2] != (x.shape[0], 2):
        raise ValueError(f"grid must be ({x.shape[0]}, 2, height, width)")
    return ()


@widened
@tunable(cpu="spatial.warping", by="grid", least=1 << 12)
def _sample_gradients(
    xp: Xp, dy: Buffer, x: Buffer, grid: Buffer, wanted: tuple[bool, bool]
) -> Gradients:
    points, dy, dgrid = _points(xp, x, grid), as_table(xp, dy), None
    if wanted[1]:
        slopes = points.gradients(xp, dy, points.table(xp, x))
        planes = [slopes[i].reshape(grid[:, 0].shape) * ((x.shape[2 + i] - 1) / 2) for i in (1, 0)]
        dgrid = xp.stack(planes, 1)
    return points.image_gradient(xp, dy) if wanted[0] else None, dgrid


@_sampler.backward(saves=(0, 1))
def _backward_sampler(xp: Xp, wrt: Wrt, dy: Buffer, x: Buffer, grid: Buffer) -> Gradients:
    return _sample_gradients(xp, dy, x, grid, (wrt[0] is not None, wrt[1] is not None))


@public("GridGenerator")
def GridGenerator(
    data: Array[A],
    transform_type: str,
    target_shape: Sequence[int] = (0, 0),
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Make a sampling grid for `BilinearSampler`, from affine transforms or an optical flow.

    With "affine", each 2 by 3 matrix is applied to `(x, y, 1)` at the points of an even grid from
    -1 to 1. With "warp", each point lies at its own pixel plus the flow.

    Storage types: dense only.

    Args:
        data: For "affine", the matrices row by row, of shape `(batch, 6)`. For "warp", the flow in
            pixels, right and then down, of shape `(batch, 2, height, width)`.
        transform_type: "affine" or "warp".
        target_shape: The grid's height and width, which only "affine" uses.

    Returns:
        The x and then the y coordinates, of shape `(batch, 2, height, width)`.
    """
    return _grid(data, params=(transform_type, target_shape), out=out)


def _even_grid(xp: Xp, size: Shape, dtype: DType) -> Buffer:
    """The planes x, y and 1."""
    grid = xp.ones((3, *size), dtype)
    grid[0], grid[1] = xp.linspace(-1, 1, size[1]), xp.linspace(-1, 1, size[0])[:, None]
    return grid


def _pixel_widths(xp: Xp, size: Shape, dtype: DType) -> Buffer:
    return xp.asarray([2 / max(n - 1, 1) for n in size[::-1]], dtype).reshape(2, 1, 1)


@builtin("GridGenerator", lambda x, affine, size: (x.shape[0], 2, *size), dtypes="float")
@widened
def _grid(xp: Xp, x: Buffer, affine: bool, size: Shape) -> Buffer:
    even = _even_grid(xp, size, x.dtype)
    if affine:
        return (x.reshape(-1, 3) @ even.reshape(3, -1)).reshape(len(x), 2, *size)  # type: ignore[no-any-return]
    return x * _pixel_widths(xp, size, x.dtype) + even[:2]  # type: ignore[no-any-return]


@_grid.check
def _check_grid(x: Shaped, transform_type: str, target_shape: Sizes) -> tuple[bool, Shape]:
    one_of(transform_type, ("affine", "warp"), "transform_type")
    if transform_type == "affine":
        if x.shape[1:] != (6,):
            raise ValueError("an affine transform needs data of shape (batch, 6)")
        return True, as_sizes(target_shape, 2, "target_shape", 1)
    size = image_size(x.shape)
    if x.shape[1] != 2:
        raise ValueError("a flow must be (batch, 2, height, width)")
    return False, size


@_grid.backward()
@widened
def _backward_grid(xp: Xp, wrt: Wanted, dy: Buffer, affine: bool, size: Shape) -> Buffer:
    if affine:
        even = _even_grid(xp, size, dy.dtype).reshape(3, -1)
        return (dy.reshape(2 * len(dy), even.shape[1]) @ even.T).reshape(len(dy), 6)  # type: ignore[no-any-return]
    return dy * _pixel_widths(xp, size, dy.dtype)  # type: ignore[no-any-return]


@public("BilinearSampler")
def SpatialTransformer(
    data: Array[A],
    loc: Array[A],
    target_shape: Sequence[int] = (0, 0),
    transform_type: str = "affine",
    sampler_type: str = "bilinear",
    cudnn_off: bool | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Warp each image by an affine transform, as a spatial transformer network does.

    The result is `BilinearSampler(data, GridGenerator(loc, "affine", target_shape))`.

    Storage types: dense only.

    Args:
        data: Floats of shape `(batch, channels, height, width)`.
        loc: A 2 by 3 matrix for each image, row by row, of shape `(batch, 6)`. It maps `(x, y, 1)`
            in the result to a point in `data`, both on a scale from -1 to 1.
        target_shape: The height and width of the result. It is required.
        transform_type: Only "affine" is supported.
        sampler_type: Only "bilinear" is supported.
        cudnn_off: Accepted for compatibility; it has no effect.

    Returns:
        An array of shape `(batch, channels, *target_shape)`.
    """
    with naming("SpatialTransformer"):
        one_of(transform_type, ("affine",), "transform_type")
        one_of(sampler_type, ("bilinear",), "sampler_type")
    return BilinearSampler(data, GridGenerator(loc, transform_type, target_shape), out=out)
