"""Reading and placing entries by their coordinates, and converting between kinds of index."""

from __future__ import annotations

import math

from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape, ShapeLike, as_dtype, as_shape
from ndgrad.core.errors import InvalidTypeError
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import Scalar, as_int, as_scalar
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin, last_shape, like_input
from ndgrad.operator.kernels.rows import as_integers, cell_gradient, gathered, summed, valid_indices
from ndgrad.operator.plan import Typed
from ndgrad.operator.registry import public
from ndgrad.operator.shape.arguments import Ints, as_ints

__all__ = [
    "batch_take", "gather_nd", "one_hot", "onehot_encode", "ravel_multi_index", "scatter_nd",
    "unravel_index",
]  # fmt: skip


def _flat_ids(xp: Xp, coordinates: Buffer, shape: Shape, mode: str = "python") -> Buffer:
    """Row-major positions on the leading axes of `shape`, from one row of coordinates for each."""
    if coordinates.ndim == 1:
        coordinates = coordinates[:, None]
    ids = 0
    for axis in range(len(coordinates)):
        ids = ids * shape[axis] + valid_indices(xp, coordinates[axis], shape[axis], mode)
    return ids  # type: ignore[return-value]


def _merged(shape: Shape, count: int) -> Shape:
    return (math.prod(shape[:count]), *shape[count:])


def _addressed_shape(indices: Shaped, shape: Shape) -> Shape:
    """The shape of what `indices` address in an array of `shape`."""
    count = indices.shape[0]
    if not 1 <= count <= len(shape):
        raise ValueError(f"indices has coordinates for {count} axes of shape {shape}")
    return indices.shape[1:] + shape[count:] or (1,)


@public("gather_nd")
def gather_nd(
    data: Array[A], indices: Array[A], out: A | None = None, name: str | None = None
) -> A:
    """The entries or slices at the given coordinates: `data[indices[0], indices[1], ...]`.

    A negative coordinate counts from the end, and one out of range is refused.

    Storage types: dense only.

    Args:
        data: The array to read.
        indices: Coordinates of shape `(m, ...)`, where `indices[i]` holds those on axis `i` of
            `data`. The axes are listed first here, not last as in TensorFlow and ONNX.

    Returns:
        An array of shape `indices.shape[1:] + data.shape[m:]`.

    Examples:
        >>> mx.nd.gather_nd(mx.nd.array([[1, 2], [3, 4]]), mx.nd.array([[1, 0], [0, 1]])).asnumpy()
        array([3., 2.], dtype=float32)
    """
    return _gather_nd(data, indices, out=out)


@builtin("gather_nd", last_shape, indices=(1,))
def _gather_nd(xp: Xp, x: Buffer, indices: Buffer, count: int, shape: Shape) -> Kept:
    ids = _flat_ids(xp, indices, x.shape)
    return Kept(gathered(xp, x.reshape(_merged(x.shape, count)), ids).reshape(shape), ids)


_gather_nd.check(lambda x, indices: (indices.shape[0], _addressed_shape(indices, x.shape)))


@_gather_nd.backward(saves=(CHOICE,))
def _backward_gather_nd(
    xp: Xp, wrt: Wrt, dy: Buffer, ids: Buffer, count: int, shape: Shape
) -> Gradients:
    return wrt[0] and cell_gradient(xp, wrt[0], dy, ids, count), None


@public("scatter_nd")
def scatter_nd(
    data: Array[A],
    indices: Array[A],
    shape: ShapeLike,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """An array of zeros with values placed at the given coordinates; the reverse of `gather_nd`.

    It sets `result[indices[0], indices[1], ...] = data`. If coordinates repeat, any one of their
    values is kept: they are not summed.

    Storage types: dense only.

    Args:
        data: The values, of shape `indices.shape[1:] + shape[m:]`.
        indices: Coordinates of shape `(m, ...)`, where `indices[i]` holds those on axis `i` of the
            result. A negative one counts from the end, and one out of range is refused.
        shape: The result's shape.

    Examples:
        >>> mx.nd.scatter_nd(mx.nd.array([5, 7]), mx.nd.array([[0, 1], [1, 0]]), (2, 2)).asnumpy()
        array([[0., 5.],
               [7., 0.]], dtype=float32)
    """
    return _scatter_nd(data, indices, params=(shape,), out=out)


@builtin("scatter_nd", lambda x, indices, shape, merged: shape, indices=(1,))
def _scatter_nd(xp: Xp, x: Buffer, indices: Buffer, shape: Shape, merged: Shape) -> Kept:
    ids = _flat_ids(xp, indices, shape)
    result = xp.zeros(merged, x.dtype)
    result[ids] = x
    return Kept(result.reshape(shape), ids)


@_scatter_nd.check
def _check_scatter_nd(x: Shaped, indices: Shaped, shape: ShapeLike) -> tuple[Shape, Shape]:
    shape = as_shape(shape)
    if x.shape != (wanted := _addressed_shape(indices, shape)):
        raise ValueError(f"data must have shape {wanted} for these indices into {shape}")
    return shape, _merged(shape, indices.shape[0])


@_scatter_nd.backward(saves=(CHOICE,))
def _backward_scatter_nd(
    xp: Xp, wrt: Wrt, dy: Buffer, ids: Buffer, shape: Shape, merged: Shape
) -> Gradients:
    return wrt[0] and gathered(xp, dy.reshape(merged), ids), None


@public("batch_take")
def batch_take(a: Array[A], indices: Array[A], out: A | None = None, name: str | None = None) -> A:
    """One entry from each row of a matrix: `result[i] = a[i, indices[i]]`.

    Storage types: dense only.

    Args:
        a: A matrix. If there are more axes, all but the last count as rows.
        indices: A column for each row. One that is out of range is clipped.

    Returns:
        An array of the shape of `indices`.
    """
    return _batch_take(a, indices, out=out)


@builtin("batch_take", lambda x, indices: indices.shape, indices=(1,))
def _batch_take(xp: Xp, x: Buffer, indices: Buffer) -> Kept:
    starts = xp.arange(indices.size).reshape(indices.shape) * x.shape[-1]
    ids = starts + valid_indices(xp, indices, x.shape[-1], "clip")
    return Kept(x.take(ids), ids)


@_batch_take.check
def _check_batch_take(x: Shaped, indices: Shaped) -> tuple[()]:
    if x.ndim < 2 or math.prod(x.shape[:-1]) != math.prod(indices.shape):
        raise ValueError("needs a matrix, and one index for each of its rows")
    return ()


@_batch_take.backward(saves=(CHOICE,))
def _backward_batch_take(xp: Xp, wrt: Wrt, dy: Buffer, ids: Buffer) -> Gradients:
    x = wrt[0]
    return x and summed(xp, dy, ids, (math.prod(x.shape),)).reshape(x.shape), None


@public("index_copy", "_contrib_index_copy")
def index_copy(
    old_tensor: Array[A],
    index_vector: Array[A],
    new_tensor: Array[A],
    out: A | None = None,
    name: str | None = None,
) -> A:
    """A copy of `old_tensor` in which row `index_vector[i]` is `new_tensor[i]`.

    Storage types: dense only.

    Args:
        old_tensor: An array of shape `(rows, ...)`, which is not changed.
        index_vector: The `n` rows to replace, which should be distinct. A negative one counts from
            the end, and one out of range is refused.
        new_tensor: The new rows, of shape `(n, ...)`.
    """
    return _index_copy(old_tensor, index_vector, new_tensor, out=out)


@builtin("index_copy", like_input, indices=(1,))
def _index_copy(xp: Xp, old: Buffer, indices: Buffer, new: Buffer) -> Kept:
    ids = valid_indices(xp, indices, len(old), "python")
    result = old.copy()
    result[ids] = new
    return Kept(result, ids)


@_index_copy.check
def _check_index_copy(old: Shaped, indices: Shaped, new: Shaped) -> tuple[()]:
    if indices.ndim != 1 or new.shape != indices.shape + old.shape[1:]:
        raise ValueError("needs a vector of indices, and for each a new row shaped like the old")
    return ()


@_index_copy.backward(saves=(CHOICE,))
def _backward_index_copy(xp: Xp, wrt: Wrt, dy: Buffer, ids: Buffer) -> Gradients:
    kept = wrt[0] and dy.copy()
    if kept is not None:
        kept[ids] = 0
    return kept, None, wrt[2] and dy[ids]


@public("one_hot")
def one_hot(
    indices: Array[A],
    depth: int,
    on_value: Scalar = 1,
    off_value: Scalar = 0,
    dtype: DTypeLike | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """One-hot vectors: for each index, `on_value` at that position and `off_value` elsewhere.

    Storage types: dense only.

    Args:
        indices: Indices of any shape and dtype. One that is negative, or `depth` or more, gives
            only `off_value`.
        depth: The length of each vector, which is the number of classes.
        on_value: The value at the index.
        off_value: The value at every other position.
        dtype: The result's dtype, by default float32.

    Returns:
        An array of shape `(*indices.shape, depth)`.

    Examples:
        >>> mx.nd.one_hot(mx.nd.array([1, 7]), 2).asnumpy()
        array([[0., 1.],
               [0., 0.]], dtype=float32)
    """
    return _one_hot(indices, params=(depth, on_value, off_value, dtype), out=out)


@public("one_hot")
def onehot_encode(indices: Array[A], out: A) -> A:
    """Write one-hot vectors into `out`, and return it. `one_hot` is the more general form.

    Storage types: dense only.

    Args:
        indices: Indices of any shape and dtype.
        out: The array to fill, of shape `(*indices.shape, depth)`.
    """
    if not isinstance(out, Array):
        raise InvalidTypeError(f"onehot_encode: out must be an NDArray, not {type(out).__name__}")
    return one_hot(indices, out.shape[-1], dtype=out.dtype, out=out)


@builtin("one_hot", lambda ids, depth, on, off, dtype: Typed((*ids.shape, depth), dtype), flat=True)
def _one_hot(xp: Xp, indices: Buffer, depth: int, on: float, off: float, dtype: DType) -> Buffer:
    given = as_integers(xp, indices).reshape(-1)
    result = xp.full((len(given), depth), off, dtype)
    if depth:
        ids = valid_indices(xp, given, depth, "clip")
        result[xp.arange(len(ids)), ids] = xp.where(ids == given, dtype.type(on), dtype.type(off))
    return result.reshape(*indices.shape, depth)


@_one_hot.check
def _check_one_hot(
    indices: Shaped, depth: int, on: Scalar, off: Scalar, dtype: DTypeLike | None
) -> tuple[int, float, float, DType]:
    dtype = as_dtype(dtype)
    return as_int(depth, "depth", least=0), as_scalar(on, dtype), as_scalar(off, dtype), dtype


def _open_shape(shape: Ints) -> Shape:
    """`shape`, with a first size of -1 replaced by the largest that int64 positions allow."""
    sizes = as_ints(shape, "shape")
    if sizes[:1] == (-1,):
        sizes = (2**62 // max(math.prod(sizes[1:]), 1), *sizes[1:])
    if min(sizes, default=0) < 1 or math.prod(sizes) >= 2**63:
        raise ValueError(f"shape {shape} must be positive, with fewer than 2**63 entries")
    return sizes


def _exactly(ids: Buffer, dtype: DType) -> Buffer:
    result = ids.astype(dtype)
    if (result.astype(ids.dtype) != ids).any().item():
        raise ValueError(f"{dtype} cannot hold the result exactly; convert the input to int64")
    return result


@public("ravel_multi_index", "_ravel_multi_index")
def ravel_multi_index(
    data: Array[A], shape: Ints, out: A | None = None, name: str | None = None
) -> A:
    """The positions in a flattened array of the given coordinates, in row-major order.

    Storage types: dense only.

    Args:
        data: Coordinates of shape `(len(shape), ...)`, where `data[i]` holds those on axis `i`. One
            that is out of range is refused.
        shape: The shape that they refer to. Its first size may be -1, for no limit.

    Returns:
        An array of shape `data.shape[1:]`, in the dtype of `data`, which must hold the positions
        exactly.

    Examples:
        >>> mx.nd.ravel_multi_index(mx.nd.array([[0, 1], [2, 1]]), (2, 3)).asnumpy()
        array([2., 4.], dtype=float32)
    """
    return _ravel(data, params=(shape,), out=out)


@builtin("ravel_multi_index", lambda x, shape: x.shape[1:], flat=True)
def _ravel(xp: Xp, coordinates: Buffer, shape: Shape) -> Buffer:
    return _exactly(_flat_ids(xp, coordinates, shape, "raise"), coordinates.dtype)


@_ravel.check
def _check_ravel(coordinates: Shaped, shape: Ints) -> tuple[Shape]:
    sizes = _open_shape(shape)
    if coordinates.shape[0] != len(sizes):
        raise ValueError(f"data must have one row for each axis of shape {shape}")
    return (sizes,)


@public("unravel_index", "_unravel_index")
def unravel_index(data: Array[A], shape: Ints, out: A | None = None, name: str | None = None) -> A:
    """The coordinates of positions in a flattened array; the inverse of `ravel_multi_index`.

    Storage types: dense only.

    Args:
        data: Row-major positions, of any shape. One that is out of range is refused.
        shape: The shape that they refer to. Its first size may be -1, for no limit.

    Returns:
        An array of shape `(len(shape), *data.shape)`, in the dtype of `data`.

    Examples:
        >>> mx.nd.unravel_index(mx.nd.array([2, 4]), (2, 3)).asnumpy()
        array([[0., 1.],
               [2., 1.]], dtype=float32)
    """
    return _unravel(data, params=(shape,), out=out)


@builtin("unravel_index", lambda x, shape: (len(shape), *x.shape), flat=True)
def _unravel(xp: Xp, positions: Buffer, shape: Shape) -> Buffer:
    ids = valid_indices(xp, positions, math.prod(shape), "raise")
    rows = [ids // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]
    return _exactly(xp.stack(rows), positions.dtype)


_unravel.check(lambda positions, shape: (_open_shape(shape),))
