"""Selecting along one axis by an array of indices."""

from __future__ import annotations

from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.canonical import merge_entries
from ndgrad.core.dtypes import Shape, as_dtype
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, convert
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.core.tape import mode as tape_mode
from ndgrad.operator.arguments import around, as_axis, as_int, one_of
from ndgrad.operator.backward import CHOICE, Gradients, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.kernels import csr
from ndgrad.operator.kernels.rows import gathered, summed, table_gradient, valid_indices
from ndgrad.operator.plan import UNKNOWN, Effect
from ndgrad.operator.registry import public
from ndgrad.operator.updates.backlog import with_current_rows

__all__ = ["Embedding", "retain", "take"]


@public("take")
def take(
    a: Array[A],
    indices: Array[A],
    axis: int = 0,
    mode: str = "clip",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The slices of an array at the given indices along an axis; by default, its rows.

    Storage types: CSR with a vector of indices gives CSR. Row-sparse with `axis=0` gives dense
    rows, without making the rest dense.

    Args:
        a: The array to take from.
        indices: A dense array of any shape and dtype. Floats drop their fraction.
        axis: The axis that the indices refer to.
        mode: For an index out of range, `"clip"` takes the nearer end, `"wrap"` takes it modulo the
            size, and `"raise"` refuses it. `"python"` counts a negative index from the end and
            refuses the rest, as `a[indices]` does.

    Returns:
        An array of shape `a.shape[:axis] + indices.shape + a.shape[axis + 1:]`.

    Examples:
        >>> mx.nd.take(mx.nd.array([10, 20, 30]), mx.nd.array([1, 7])).asnumpy()
        array([20., 30.], dtype=float32)
    """
    if axis == 0:
        a = with_current_rows(a, indices, mode in ("wrap", "python"))
    return _take(a, indices, params=(axis, mode), out=out)


@builtin(
    "take",
    lambda x, ids, axis, mode: x.shape[:axis] + ids.shape + x.shape[axis + 1 :],
    indices=(1,),
)
def _take(xp: Xp, x: Buffer, indices: Buffer, axis: int, mode: str) -> Kept:
    ids = valid_indices(xp, indices, x.shape[axis], mode)
    return Kept(x.take(ids, axis=axis) if axis else gathered(xp, x, ids), ids)


@_take.check
def _check_take(x: Shaped, indices: Shaped, axis: int, mode: str) -> tuple[int, str]:
    one_of(mode, ("clip", "wrap", "raise", "python"), "mode")
    return as_axis(axis, x.ndim), mode


def _the_indices_are_a_vector(x: Shaped, indices: Buffer, axis: int, mode: str) -> bool:
    return bool(indices.ndim == 1)


def _it_takes_rows(x: Shaped, indices: Buffer, axis: int, mode: str) -> bool:
    return axis == 0


@_take.route("csr", "default", gives="csr", when=_the_indices_are_a_vector)
def _take_csr(xp: Xp, x: Csr, indices: Buffer, axis: int, mode: str) -> Kept:
    ids = valid_indices(xp, indices, x.shape[axis], mode)
    return Kept((csr.take_columns if axis else csr.take_rows)(xp, x, ids), ids)


@_take.route("row_sparse", "default", gives="default", when=_it_takes_rows)
def _take_row_sparse(xp: Xp, x: RowSparse, indices: Buffer, axis: int, mode: str) -> Kept:
    ids = valid_indices(xp, indices, x.shape[0], mode)
    return Kept(_rows_of(xp, x, ids), ids)


def _rows_of(xp: Xp, x: Buffer | RowSparse, ids: Buffer) -> Buffer:
    if not isinstance(x, Sparse):
        return gathered(xp, x, ids)
    return gathered(xp, x.data, ids) if len(x.indices) == x.shape[0] else x.take(xp, ids)


@_take.backward(saves=(CHOICE,))
def _backward_take(xp: Xp, wrt: Wrt, dy: Buffer, ids: Buffer, axis: int, mode: str) -> Gradients:
    if wrt[0] is None:
        return None, None
    if wrt[0].stype == "csr" and ids.ndim == 1:
        return _backward_take_csr(xp, wrt, convert(xp, dy, "csr"), ids, axis, mode)
    if axis == 0:
        return table_gradient(xp, wrt[0], dy, ids), None
    before, size, after = around(wrt[0].shape, axis, axis)
    rows = dy.reshape(before, ids.size, after).swapaxes(0, 1)
    return summed(xp, rows, ids, (size, before, after)).swapaxes(0, 1).reshape(wrt[0].shape), None


@_backward_take.route("csr", "default", gives="csr", when=_the_indices_are_a_vector)
def _backward_take_csr(xp: Xp, wrt: Wrt, dy: Csr, ids: Buffer, axis: int, mode: str) -> Gradients:
    rows, columns = dy.positions(xp)
    rows, columns = (rows, ids[columns]) if axis else (ids[rows], columns)
    return wrt[0] and merge_entries(xp, dy.data, rows, columns, wrt[0].shape), None


@_backward_take.route("row_sparse", "default", gives="row_sparse", when=_it_takes_rows)
def _backward_take_rows(
    xp: Xp, wrt: Wrt, dy: RowSparse, ids: Buffer, axis: int, mode: str
) -> Gradients:
    return wrt[0] and table_gradient(xp, wrt[0], dy.data, ids[dy.indices], sparse=True), None


@public("boolean_mask", "_contrib_boolean_mask")
def boolean_mask(
    data: Array[A],
    index: Array[A],
    axis: int = 0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The slices of an array along an axis at which a mask is not zero.

    The size of the result depends on the values of the mask.

    Storage types: dense only.

    Args:
        data: The array to select from.
        index: The mask: a vector of any dtype, as long as the axis.
        axis: The axis to select along.

    Examples:
        >>> mx.nd.contrib.boolean_mask(mx.nd.array([4, 5, 6]), mx.nd.array([1, 0, 1])).asnumpy()
        array([4., 6.], dtype=float32)
    """
    return _boolean_mask(data, index, params=(axis,), out=out)


@builtin(
    "boolean_mask",
    lambda x, mask, axis, mode: (*x.shape[:axis], UNKNOWN, *x.shape[axis + 1 :]),
    effects=Effect.DATA_DEPENDENT_SIZE,
    indices=(1,),
)
def _boolean_mask(xp: Xp, x: Buffer, mask: Buffer, axis: int, mode: str) -> Kept:
    kept: Kept = _take.kernel(xp, x, xp.flatnonzero(mask), axis, mode)
    return kept


@_boolean_mask.check
def _check_boolean_mask(x: Shaped, mask: Shaped, axis: int) -> tuple[int, str]:
    axis = as_axis(axis, x.ndim)
    if mask.shape != (x.shape[axis],):
        raise ValueError(f"index must be a vector with an entry for each slice on axis {axis}")
    return axis, "clip"


_boolean_mask.backward(saves=(CHOICE,))(_backward_take.kernel)


@public("Embedding")
def Embedding(
    data: Array[A],
    weight: Array[A],
    input_dim: int | None = None,
    output_dim: int | None = None,
    dtype: DTypeLike | None = None,
    sparse_grad: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The row of an embedding table for each id: `weight[data]`.

    An id out of range is clipped. It is refused instead if the table is row-sparse, or if
    `sparse_grad` is true while recording.

    Storage types: `weight` may be dense or row-sparse, and the result is dense.

    Args:
        data: Ids of any shape and dtype. Use an integer dtype for ids above `2**24`, which float32
            cannot hold.
        weight: The table, of shape `(input_dim, output_dim)`.
        input_dim: The number of rows. If it is given, it is checked.
        output_dim: The width of a row. If it is given, it is checked.
        dtype: The dtype for a table that a symbol has yet to allocate. An existing table's own
            dtype prevails.
        sparse_grad: Compute the table's gradient as row-sparse, with only the rows in use. That
            also happens if its gradient buffer is row-sparse.

    Returns:
        An array of shape `(*data.shape, output_dim)`, in the dtype of `weight`.

    Examples:
        >>> table = mx.nd.array([[0, 1], [2, 3], [4, 5]])
        >>> table.attach_grad(stype="row_sparse")
        >>> with mx.autograd.record():
        ...     rows = mx.nd.Embedding(mx.nd.array([2, 2]), table, 3, 2, sparse_grad=True)
        >>> rows.backward()
        >>> table.grad.indices.asnumpy(), table.grad.data.asnumpy()
        (array([2]), array([[2., 2.]], dtype=float32))
    """
    weight = with_current_rows(weight, data)
    return _embedding(data, weight, params=(input_dim, output_dim, dtype, sparse_grad), out=out)


@builtin("Embedding", lambda ids, weight, sparse_grad: (*ids.shape, weight.shape[1]), indices=(0,))
def _embedding(xp: Xp, data: Buffer, weight: Buffer | RowSparse, sparse_grad: bool) -> Kept:
    strict = isinstance(weight, RowSparse) or (sparse_grad and tape_mode.recording)
    ids = valid_indices(xp, data, weight.shape[0], "raise" if strict else "clip")
    return Kept(_rows_of(xp, weight, ids), ids)


_embedding.route("default", "row_sparse", gives="default")(_embedding.kernel)


@_embedding.check
def _check_embedding(
    data: Shaped,
    weight: Shaped,
    input_dim: int | None,
    output_dim: int | None,
    dtype: DTypeLike | None,
    sparse_grad: bool,
) -> tuple[bool]:
    if weight.ndim != 2:
        raise ValueError("weight must have two axes")
    for size, given, what in zip(
        weight.shape, (input_dim, output_dim), ("input_dim", "output_dim"), strict=True
    ):
        if given is not None and as_int(given, what) != size:
            raise ValueError(f"{what} is {given}, but weight has shape {weight.shape}")
    if dtype is not None:
        as_dtype(dtype)
    return (bool(sparse_grad),)


@_embedding.parameter_shapes
def _table_shape(
    shape: Shape, input_dim: object, output_dim: object, *others: object
) -> dict[int, Shape]:
    return {1: (as_int(input_dim, "input_dim", 1), as_int(output_dim, "output_dim", 1))}


@_embedding.backward(saves=(CHOICE,))
def _backward_embedding(xp: Xp, wrt: Wrt, dy: Buffer, ids: Buffer, sparse_grad: bool) -> Gradients:
    return None, wrt[1] and table_gradient(xp, wrt[1], dy, ids, sparse_grad)


@_backward_embedding.route("row_sparse", "default", gives="row_sparse")
def _backward_embedding_rows(
    xp: Xp, wrt: Wrt, dy: RowSparse, ids: Buffer, sparse_grad: bool
) -> Gradients:
    return None, wrt[1] and table_gradient(xp, wrt[1], dy.data, ids[dy.indices], sparse_grad)


@public("retain", "_sparse_retain")
def retain(data: Array[A], indices: Array[A], out: A | None = None, name: str | None = None) -> A:
    """A copy that keeps only the given rows. The others become zero.

    Storage types: row-sparse stays row-sparse, and stores exactly the given rows, or none if `data`
    stores none. Dense stays dense.

    Args:
        data: The array whose rows are kept.
        indices: Row numbers, in any order. One that is out of range is refused.

    Examples:
        >>> x = mx.nd.ones((4, 2)).tostype("row_sparse")
        >>> mx.nd.sparse.retain(x, mx.nd.array([3, 1, 3])).indices.asnumpy()
        array([1, 3])
    """
    return _retain(data, indices, out=out)


@builtin("retain", like_input, indices=(1,))
def _retain(xp: Xp, x: Storage, indices: Buffer) -> Kept:
    ids = valid_indices(xp, indices, x.shape[0], "raise").reshape(-1)
    return Kept(_retained(xp, x, ids), ids)


_retain.route("row_sparse", "default", gives="row_sparse")(_retain.kernel)


def _retained(xp: Xp, x: Storage, ids: Buffer) -> Storage:
    if not isinstance(x, RowSparse):
        wanted = xp.zeros(x.shape[0], bool)
        wanted[ids] = True
        return xp.where(wanted.reshape(x.shape[:1] + (1,) * (x.ndim - 1)), x, x.dtype.type(0))
    if not len(x.indices):
        return x
    ids = xp.unique(ids)
    return RowSparse(_rows_of(xp, x, ids), ids, x.shape)


@_retain.backward(saves=(CHOICE,))
def _backward_retain(xp: Xp, wrt: Wanted, dy: Buffer | RowSparse, ids: Buffer) -> Gradients:
    if wrt[0] is None:
        return None, None
    if wrt[0].stype == "row_sparse" and not isinstance(dy, RowSparse):
        ids = xp.unique(ids)
        return RowSparse(dy[ids], ids, dy.shape), None
    return _retained(xp, dy, ids), None


_backward_retain.route("row_sparse", "default", gives="row_sparse")(_backward_retain.kernel)
