"""Between sparse arrays and vectors of their entries, with gradients at the stored ones alone."""

from __future__ import annotations

import numpy as np

from ndgrad.core import canonical
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped, Spec
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage, convert, stype_of
from ndgrad.core.tape import Source, Wanted, Wrt
from ndgrad.operator.backward import CHOICE, Backward, Gradients, Kept
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.patterns import values_at
from ndgrad.operator.kernels.rows import gathered, valid_indices
from ndgrad.operator.kernels.runs import find_in_runs
from ndgrad.operator.plan import UNKNOWN, Effect, Typed
from ndgrad.operator.routes import announce_fallback

Layout = tuple[Buffer, ...]  # the index buffers of sparse storage, as a call keeps them


def on_layout(data: Buffer, layout: Layout, shape: Shape) -> Sparse:
    if len(layout) == 2:
        return Csr(data, layout[0], layout[1], shape)
    return RowSparse(data, layout[0], shape)


def stored_part(xp: Xp, dy: Storage, layout: Layout) -> Buffer:
    """The gradient of a sparse result, at the entries that it stores."""
    pattern = on_layout(layout[0], layout, dy.shape)
    if not isinstance(dy, Sparse):
        return dy[pattern.positions(xp)]  # type: ignore[no-any-return]
    if isinstance(pattern, RowSparse):  # `values_at` reads the shape of its data
        pattern.data = xp.broadcast_to(xp.zeros(1, bool), (len(layout[0]), *dy.shape[1:]))
    return values_at(xp, dy, pattern)  # type: ignore[no-any-return]


def as_gradient(xp: Xp, source: Source, term: Sparse) -> Storage:
    """`term`, or its dense form where `create_graph` needs that."""
    if source.may_be_sparse:
        return term
    announce_fallback("grad", [term], "create_graph=True")
    dense = xp.zeros(term.shape, term.dtype)
    dense[term.positions(xp)] = term.data
    return dense


def takes_sparse_gradients(backward: Backward) -> None:
    """For an operator whose result has the same pattern whatever the values of its inputs."""
    backward.route("sparse", "any", ..., gives="default")(backward.kernel)
    backward.fixes_pattern = True


def _values_type(x: Spec) -> Typed:
    return Typed((UNKNOWN, *(() if x.stype == "csr" else x.shape[1:])), x.dtype)


@builtin("sparse_values", _values_type, effects=Effect.DATA_DEPENDENT_SIZE)
def stored_entries(xp: Xp, x: Sparse) -> Kept:
    """A copy of the stored values."""
    return Kept(x.data.copy(), x.parts[1:])


stored_entries.route("sparse", gives="default")(stored_entries.kernel)


@stored_entries.backward(saves=(CHOICE,))
def _backward_values(xp: Xp, wrt: Wanted, dy: Buffer, layout: Layout) -> Storage:
    data = xp.ascontiguousarray(dy)
    return as_gradient(xp, wrt[0], on_layout(data, layout, wrt[0].shape))


@builtin("sparse_with_values", lambda x, values: Typed(x.shape, values.dtype), dtypes="any")
def with_entries(xp: Xp, x: Sparse, values: Buffer) -> Kept:
    """The pattern of `x`, holding `values`."""
    if values.shape != x.data.shape:
        raise ValueError(f"values must have the shape of those stored, {x.data.shape}")
    return Kept(x.with_data(values), x.parts[1:])


with_entries.route("sparse", "default", gives="same")(with_entries.kernel)


@with_entries.check
def _check_with_entries(x: Shaped, values: Shaped) -> tuple[()]:
    if stype_of(values) != "default":
        raise TypeError("values must be a dense array")
    return ()


@with_entries.backward(saves=(CHOICE,))
def _backward_with_values(xp: Xp, wrt: Wrt, dy: Storage, layout: Layout) -> Gradients:
    return None, wrt[1] and stored_part(xp, dy, layout)


def _read_entries(xp: Xp, x: Storage, rows: Buffer, columns: Buffer) -> Buffer:
    """`x[rows, columns]`, for vectors of valid indices."""
    if not isinstance(x, Sparse):
        return x[rows, columns]  # type: ignore[no-any-return]
    if not x.size:
        return xp.zeros(len(rows), x.dtype)
    if isinstance(x, Csr):
        slots = find_in_runs(xp, x.indices, x.indptr, rows, columns)
        return xp.where(slots >= 0, x.data[slots], x.dtype.type(0))
    slots = xp.minimum(xp.searchsorted(x.indices, rows), len(x.indices) - 1)
    return xp.where(x.indices[slots] == rows, x.data[slots, columns], x.dtype.type(0))


@builtin(
    "sparse_getitem",
    lambda x, rows, columns: np.broadcast_shapes(rows.shape, columns.shape),
    indices=(1, 2),
)
def entries_at(xp: Xp, x: Sparse, rows: Buffer, columns: Buffer) -> Kept:
    """`x[rows, columns]` of a sparse matrix, for arrays of indices that broadcast together."""
    shape = np.broadcast_shapes(rows.shape, columns.shape)
    down, across = (
        xp.broadcast_to(valid_indices(xp, each, size, "python"), shape).reshape(-1)
        for each, size in zip((rows, columns), x.shape, strict=True)
    )
    return Kept(_read_entries(xp, x, down, across).reshape(shape), (down, across))


entries_at.route("sparse", "default", "default", gives="default")(entries_at.kernel)


@entries_at.backward(saves=(CHOICE,))
def _backward_entries_at(xp: Xp, wrt: Wrt, dy: Buffer, places: Layout) -> Gradients:
    x, (rows, columns) = wrt[0], places
    if x is None:
        return None, None, None
    term = canonical.merge_entries(xp, dy.reshape(-1), rows, columns, x.shape)
    return as_gradient(xp, x, term), None, None


@builtin("csr_matrix", lambda data, first, second, shape, by_rows: shape, indices=(1, 2))
def csr_from_parts(
    xp: Xp, data: Buffer, first: Buffer, second: Buffer, shape: Shape, by_rows: bool
) -> Kept:
    """A CSR array from columns and `indptr` if `by_rows`, and otherwise from rows and columns."""
    first, second = first.copy(), second.copy()  # the result may keep them
    gate = canonical.csr if by_rows else canonical.coordinates
    return Kept(gate(xp, data, first, second, shape), (first, second))


csr_from_parts.route(*["default"] * 3, gives="csr")(csr_from_parts.kernel)


@csr_from_parts.backward(saves=(CHOICE,))
def _backward_csr_matrix(
    xp: Xp, wrt: Wrt, dy: Storage, given: Layout, shape: Shape, by_rows: bool
) -> Gradients:
    first, second = (each.astype(np.int64, copy=False) for each in given)
    rows, columns = Csr(first, first, second, shape).positions(xp) if by_rows else (first, second)
    return wrt[0] and _read_entries(xp, dy, rows, columns), None, None


@builtin("row_sparse_array", lambda data, indices, shape: shape, indices=(1,))
def rows_from_parts(xp: Xp, data: Buffer, indices: Buffer, shape: Shape) -> Kept:
    """A row-sparse array from rows and their numbers."""
    indices = indices.copy()
    return Kept(canonical.row_sparse(xp, data, indices, shape), indices)


rows_from_parts.route("default", "default", gives="row_sparse")(rows_from_parts.kernel)


@rows_from_parts.backward(saves=(CHOICE,))
def _backward_row_sparse_array(
    xp: Xp, wrt: Wrt, dy: Storage, indices: Buffer, shape: Shape
) -> Gradients:
    rows = indices.astype(np.int64, copy=False)
    if not isinstance(dy, Sparse):
        return gathered(xp, dy, rows), None
    return convert(xp, dy, "row_sparse").take(xp, rows), None


for _backward in (_backward_with_values, _backward_csr_matrix, _backward_row_sparse_array):
    takes_sparse_gradients(_backward)
