"""Reordering axes, and the entries along them."""

from __future__ import annotations

from collections.abc import Callable

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, Sparse
from ndgrad.core.tape import Wanted
from ndgrad.operator.arguments import Axes, Axis, as_axis, as_int
from ndgrad.operator.builtin import Builtin, builtin, last_shape, like_input
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.kernels import csr
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public
from ndgrad.operator.shape.arguments import Ints, ordered_axes
from ndgrad.operator.tiers import tunable

__all__ = [
    "SwapAxis", "depth_to_space", "flip", "moveaxis", "reverse", "space_to_depth", "swapaxes",
    "transpose",
]  # fmt: skip

Order = tuple[int, ...]  # for each axis of the result, the input's axis


@tunable(cpu="shape.rearranging", least=1 << 17)
def permuted(xp: Xp, x: Buffer, order: Order) -> Buffer:
    return x.transpose(order)


def _permuted_shape(x: Shaped, order: Order) -> Shape:
    return tuple(x.shape[axis] for axis in order)


def _unpermuted(dy: Buffer, order: Order) -> Buffer:
    return dy.transpose(tuple(map(order.index, range(len(order)))))


def _it_transposes_a_matrix(x: Shaped, order: Order) -> bool:
    return order == (1, 0)


def _transposed_sparse(xp: Xp, x: Sparse, order: Order) -> Csr:
    if isinstance(x, Csr):
        return csr.transposed(xp, x)
    columns, slots = xp.nonzero(x.data.T)
    return Csr.from_sorted(xp, x.data[slots, columns], columns, x.indices[slots], x.shape[::-1])


def _permuting(check: Callable[..., tuple[Order]]) -> Operator:
    """Make an operator of a check that works out the order of the axes."""
    operator = Builtin(
        check.__name__.lstrip("_"), permuted, _permuted_shape, fusion=Fusion.INJECTIVE
    )
    operator.check(check)
    operator.route("sparse", gives="csr", when=_it_transposes_a_matrix)(_transposed_sparse)
    gradient = operator.backward()(lambda xp, wrt, dy, order: _unpermuted(dy, order))
    gradient.route("sparse", gives="csr", when=_it_transposes_a_matrix)(
        lambda xp, wrt, dy, order: _transposed_sparse(xp, dy, order)
    )
    return operator


@public("transpose")
def transpose(
    data: Array[A], axes: Axis = None, out: A | None = None, name: str | None = None
) -> A:
    """A copy with the axes in another order.

    Storage types: the transpose of a CSR or row-sparse matrix is CSR.

    Args:
        data: An array of any shape.
        axes: For each axis of the result, the axis of `data` that it is. By default the order is
            reversed.

    Examples:
        >>> mx.nd.transpose(mx.nd.zeros((2, 3, 4)), (0, 2, 1)).shape
        (2, 4, 3)
    """
    return _transpose(data, params=(axes,), out=out)


@_permuting
def _transpose(x: Shaped, axes: Axis) -> tuple[Order]:
    order = ordered_axes(axes, x.ndim, "axes") or tuple(reversed(range(x.ndim)))
    if len(order) != x.ndim:
        raise ValueError(f"axes {axes} must name every axis")
    return (order,)


@public("swapaxes", "SwapAxis")
def swapaxes(
    data: Array[A],
    dim1: int = 0,
    dim2: int = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy with two axes exchanged.

    Storage types: the transpose of a CSR or row-sparse matrix is CSR.

    Args:
        data: An array of any shape.
        dim1: One axis.
        dim2: The other axis.

    Examples:
        >>> mx.nd.swapaxes(mx.nd.zeros((2, 3, 4)), 0, 2).shape
        (4, 3, 2)
    """
    return _swapaxes(data, params=(dim1, dim2), out=out)


@_permuting
def _swapaxes(x: Shaped, dim1: int, dim2: int) -> tuple[Order]:
    first, second = as_axis(dim1, x.ndim, "dim1"), as_axis(dim2, x.ndim, "dim2")
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return (tuple(order),)


@public("moveaxis")
def moveaxis(tensor: Array[A], source: Ints, destination: Ints) -> A:
    """A copy with some axes moved to new positions. The other axes keep their order.

    Storage types: the transpose of a CSR or row-sparse matrix is CSR.

    Args:
        tensor: An array of any shape.
        source: The axis or axes to move.
        destination: The position of each of them in the result.

    Examples:
        >>> mx.nd.moveaxis(mx.nd.zeros((2, 3, 4)), 0, -1).shape
        (3, 4, 2)
    """
    return _moveaxis(tensor, params=(source, destination))


@_permuting
def _moveaxis(x: Shaped, source: Ints, destination: Ints) -> tuple[Order]:
    moved = ordered_axes(source, x.ndim, "source")
    places = ordered_axes(destination, x.ndim, "destination")
    if len(moved) != len(places):
        raise ValueError(f"source {source} and destination {destination} differ in length")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return (tuple(order),)


@public("flip", "reverse")
def flip(data: Array[A], axis: Ints, out: A | None = None, name: str | None = None) -> A:
    """A copy with the entries in reverse order along one or more axes.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The axis or axes to reverse.

    Examples:
        >>> mx.nd.flip(mx.nd.array([[1, 2, 3]]), axis=1).asnumpy()
        array([[3., 2., 1.]], dtype=float32)
    """
    return _flip(data, params=(axis,), out=out)


@builtin("flip", like_input, fusion=Fusion.INJECTIVE)
def _flip(xp: Xp, x: Buffer, axes: Axes) -> Buffer:
    return xp.flip(x, axes)


@_flip.check
def _check_flip(x: Shaped, axis: Ints) -> tuple[Axes]:
    if axis is None:
        raise TypeError("needs an axis")
    return (ordered_axes(axis, x.ndim),)


_flip.backward()(lambda xp, wrt, dy, axes: xp.flip(dy, axes))


def _regrouping(check: Callable[..., tuple[Shape, Order, Shape]]) -> Operator:
    """Make an operator that splits axes, reorders them and merges them, as its check says."""

    @builtin(check.__name__.lstrip("_"), last_shape, fusion=Fusion.INJECTIVE)
    def operator(xp: Xp, x: Buffer, split: Shape, order: Order, merged: Shape) -> Buffer:
        return x.reshape(split).transpose(order).reshape(merged)

    @operator.backward()
    def gradient(
        xp: Xp, wrt: Wanted, dy: Buffer, split: Shape, order: Order, merged: Shape
    ) -> Buffer:
        blocks = dy.reshape(tuple(split[axis] for axis in order))
        return _unpermuted(blocks, order).reshape(wrt[0].shape)

    operator.check(check)
    return operator


def _images_and_block(x: Shaped, block_size: int) -> tuple[int, ...]:
    if x.ndim != 4:
        raise ValueError("data must have four axes: batch, channel, height and width")
    return (*x.shape, as_int(block_size, "block_size", least=1))


@public("depth_to_space")
def depth_to_space(
    data: Array[A], block_size: int, out: A | None = None, name: str | None = None
) -> A:
    """Larger images with fewer channels, made by spreading channels over square blocks of pixels.

    With `b = block_size` and `D = C // b**2`:

        result[n, d, h * b + i, w * b + j] = data[n, (i * b + j) * D + d, h, w]

    That is the order that ONNX calls "DCR". PyTorch's `pixel_shuffle` uses another.

    Storage types: dense only.

    Args:
        data: Images of shape `(N, C, H, W)`, where `C` is a multiple of `block_size ** 2`.
        block_size: The height and width of a block.

    Returns:
        Images of shape `(N, D, H * b, W * b)`.
    """
    return _depth_to_space(data, params=(block_size,), out=out)


@_regrouping
def _depth_to_space(x: Shaped, block_size: int) -> tuple[Shape, Order, Shape]:
    n, c, h, w, block = _images_and_block(x, block_size)
    depth, rest = divmod(c, block * block)
    if rest:
        raise ValueError(f"the channels are not a multiple of block_size squared, {block * block}")
    return (n, block, block, depth, h, w), (0, 3, 4, 1, 5, 2), (n, depth, h * block, w * block)


@public("space_to_depth")
def space_to_depth(
    data: Array[A], block_size: int, out: A | None = None, name: str | None = None
) -> A:
    """Smaller images with more channels, made by moving square blocks of pixels into channels.

    It is the inverse of `depth_to_space`. With `b = block_size`:

        result[n, (i * b + j) * C + c, h, w] = data[n, c, h * b + i, w * b + j]

    Storage types: dense only.

    Args:
        data: Images of shape `(N, C, H, W)`, where `H` and `W` are multiples of `block_size`.
        block_size: The height and width of a block.

    Returns:
        Images of shape `(N, C * b * b, H // b, W // b)`.
    """
    return _space_to_depth(data, params=(block_size,), out=out)


@_regrouping
def _space_to_depth(x: Shaped, block_size: int) -> tuple[Shape, Order, Shape]:
    n, c, h, w, block = _images_and_block(x, block_size)
    if h % block or w % block:
        raise ValueError(f"the height and width are not multiples of block_size, {block}")
    h, w = h // block, w // block
    return (n, c, h, block, w, block), (0, 3, 5, 1, 2, 4), (n, c * block * block, h, w)


SwapAxis = swapaxes
reverse = flip
