"""Products and softmax on the stored entries of a CSR matrix, which are the edges of a graph.

A CSR matrix holds one value for each entry. With several heads, the values are a dense array of
shape `(nnz, heads)` in the matrix's order, and the matrix gives only its pattern.
"""

from __future__ import annotations

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import InvalidValueError
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, Sparse, Storage, stype_of
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.backward import CHOICE, OUTPUT, Gradients, Kept
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.kernels import runs
from ndgrad.operator.kernels.rows import gathered
from ndgrad.operator.linalg.dot import dot
from ndgrad.operator.plan import UNKNOWN, Effect, Typed
from ndgrad.operator.registry import public
from ndgrad.operator.segments.entries import (
    Layout,
    as_gradient,
    stored_part,
    takes_sparse_gradients,
)
from ndgrad.operator.segments.reducing import as_matrix


def _check_pattern(pattern: Shaped) -> tuple[()]:
    if stype_of(pattern) != "csr":
        raise TypeError("the first array must be CSR; convert it with tostype('csr')")
    return ()


def _check_count(pattern: Csr, values: Buffer) -> None:
    if len(values) != pattern.size:
        raise ValueError(f"values needs a row for each of the {pattern.size} stored entries")


def _by_head(x: Buffer, has_heads: bool) -> Buffer:
    return x if has_heads else x[:, None]


def _transposed(xp: Xp, layout: Layout, count: int) -> tuple[Buffer, Buffer, Buffer]:
    """The picks and starts of the transpose of a pattern with `count` columns, and its entries."""
    indices, indptr = layout
    groups = runs.grouped(xp, indices, count)
    picks = runs.owners(xp, indices, indptr)[groups.picks]
    return picks, groups.with_empty_runs(xp, count), groups.picks


def _transposed_sums(xp: Xp, rows: Buffer, layout: Layout, weights: Buffer, count: int) -> Buffer:
    picks, starts, entries = _transposed(xp, layout, count)
    return runs.run_sums(xp, rows, picks, starts, gathered(xp, weights, entries))


@public("sddmm")
def sddmm(
    pattern: Array[A], lhs: Array[A], rhs: Array[A], out: A | None = None, name: str | None = None
) -> A:
    """Compute `lhs @ rhs.T` only at the entries that a CSR matrix stores.

    This is the sampled dense-dense matrix product. For each stored entry `(i, j)`, such as an edge
    of a graph, it gives `dot(lhs[i], rhs[j])`.

    Storage types: `pattern` must be CSR, and `lhs` and `rhs` dense.

    Args:
        pattern: A CSR matrix of shape `(n, m)`. Its values are not used.
        lhs: Floats of shape `(n, width)`, or `(n, heads, width)` for several attention heads.
        rhs: Floats of shape `(m, width)`, or `(m, heads, width)`.

    Returns:
        A CSR matrix with the entries of `pattern`. With heads, a dense array of shape
        `(nnz, heads)`, in the order of the stored entries.

    Examples:
        >>> x = mx.nd.array([[1, 2], [3, 4]])
        >>> mx.nd.sparse.sddmm(mx.nd.eye(2).tostype("csr"), x, x).asnumpy()
        array([[ 5.,  0.],
               [ 0., 25.]], dtype=float32)
    """
    operator = _sddmm_by_head if getattr(lhs, "ndim", 2) == 3 else _sddmm
    return operator(pattern, lhs, rhs, out=out)


def _check_sddmm(pattern: Shaped, a: Shaped, b: Shaped) -> tuple[()]:
    _check_pattern(pattern)
    if stype_of(a) != "default" or stype_of(b) != "default":
        raise TypeError("lhs and rhs must be dense")
    if a.ndim not in (2, 3) or a.shape[1:] != b.shape[1:]:
        raise ValueError("lhs and rhs must both be (rows, width), or both (rows, heads, width)")
    if (a.shape[0], b.shape[0]) != pattern.shape:
        raise ValueError("lhs needs a row for each row of the pattern, and rhs for each column")
    return ()


@builtin("sddmm", lambda pattern, a, b: pattern.shape, dtypes="float", indices=(0,))
def _sddmm(xp: Xp, pattern: Csr, a: Buffer, b: Buffer) -> Kept:
    values = runs.run_products(xp, a[:, None], b[:, None], pattern.indices, pattern.indptr)
    return Kept(pattern.with_data(values.reshape(-1)), pattern.parts[1:])


@builtin(
    "sddmm",
    lambda pattern, a, b: (UNKNOWN, a.shape[1]),
    dtypes="float",
    indices=(0,),
    effects=Effect.DATA_DEPENDENT_SIZE,
    variant="heads",
)
def _sddmm_by_head(xp: Xp, pattern: Csr, a: Buffer, b: Buffer) -> Kept:
    return Kept(runs.run_products(xp, a, b, pattern.indices, pattern.indptr), pattern.parts[1:])


def _backward_sddmm(
    xp: Xp, wrt: Wrt, dy: Storage, a: Buffer, b: Buffer, layout: Layout
) -> Gradients:
    has_heads = a.ndim == 3
    weights = (
        dy if has_heads and not isinstance(dy, Sparse) else stored_part(xp, dy, layout)[:, None]
    )
    left, right = _by_head(a, has_heads), _by_head(b, has_heads)
    return (
        None,
        wrt[1] and runs.run_sums(xp, right, layout[0], layout[1], weights).reshape(a.shape),
        wrt[2] and _transposed_sums(xp, left, layout, weights, len(b)).reshape(b.shape),
    )


for _operator, _stype in (_sddmm, "csr"), (_sddmm_by_head, "default"):
    _operator.check(_check_sddmm)
    _operator.route("csr", "default", "default", gives=_stype)(_operator.kernel)
    _operator.backward(saves=(1, 2, CHOICE))(_backward_sddmm)
takes_sparse_gradients(_sddmm.gradient)


@public("sparse_softmax")
def sparse_softmax(
    data: Array[A], values: Array[A] | None = None, out: A | None = None, name: str | None = None
) -> A:
    """Apply softmax over the stored entries of each row of a CSR matrix.

    Entries that are not stored take no part, and stay zero.

    Storage types: `data` must be CSR, and `values` dense.

    Args:
        data: A CSR matrix of scores.
        values: Scores to use in place of the matrix's own, of shape `(nnz,)` or `(nnz, heads)`, in
            the order of the stored entries. Each head is normalised separately.

    Returns:
        A CSR matrix with the entries of `data`. With `values`, a dense array of their shape.

    Examples:
        >>> x = mx.nd.sparse.csr_matrix(([7, 7, 0], [0, 2, 1], [0, 2, 3]))
        >>> mx.nd.sparse.softmax(x).asnumpy()
        array([[0.5, 0. , 0.5],
               [0. , 1. , 0. ]], dtype=float32)
    """
    return _softmax(data, out=out) if values is None else _softmax_by_head(data, values, out=out)


def _row_softmax(xp: Xp, values: Buffer, indptr: Buffer) -> Buffer:
    y = runs.run_softmax(xp, as_matrix(values), xp.arange(len(values)), indptr)
    return y.reshape(values.shape)


def _row_softmax_gradient(xp: Xp, dy: Buffer, y: Buffer, indptr: Buffer) -> Buffer:
    dx = runs.run_softmax_gradient(xp, as_matrix(dy), as_matrix(y), xp.arange(len(y)), indptr)
    return dx.reshape(y.shape)


@builtin("sparse_softmax", like_input, dtypes="float")
def _softmax(xp: Xp, x: Csr) -> Kept:
    return Kept(x.with_data(_row_softmax(xp, x.data, x.indptr)), x.parts[1:])


_softmax.check(_check_pattern)
_softmax.route("csr", gives="csr")(_softmax.kernel)


@_softmax.backward(saves=(OUTPUT, CHOICE))
def _backward_softmax(xp: Xp, wrt: Wanted, dy: Storage, y: Storage, layout: Layout) -> Storage:
    slopes, values = stored_part(xp, dy, layout), stored_part(xp, y, layout)
    dx = _row_softmax_gradient(xp, slopes, values, layout[1])
    return as_gradient(xp, wrt[0], Csr(dx, layout[0], layout[1], y.shape))


_backward_softmax.route("any", "csr", "default", gives="csr")(_backward_softmax.kernel)
_backward_softmax.fixes_pattern = True


@builtin(
    "sparse_softmax", lambda pattern, values: values, dtypes="float", indices=(0,), variant="heads"
)
def _softmax_by_head(xp: Xp, pattern: Csr, values: Buffer) -> Kept:
    _check_count(pattern, values)
    return Kept(_row_softmax(xp, values, pattern.indptr), pattern.indptr)


@_softmax_by_head.check
def _check_values(pattern: Shaped, values: Shaped) -> tuple[()]:
    _check_pattern(pattern)
    if stype_of(values) != "default" or values.ndim > 2:
        raise ValueError("values must be dense, of shape (nnz,) or (nnz, heads)")
    return ()


_softmax_by_head.route("csr", "default", gives="default")(_softmax_by_head.kernel)


@_softmax_by_head.backward(saves=(OUTPUT, CHOICE))
def _backward_softmax_by_head(xp: Xp, wrt: Wrt, dy: Buffer, y: Buffer, indptr: Buffer) -> Gradients:
    return None, wrt[1] and _row_softmax_gradient(xp, dy, y, indptr)


@public("dot")
def sparse_dot(
    lhs: Array[A],
    rhs: Array[A],
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: str | None = None,
    out: A | None = None,
    name: str | None = None,
    values: Array[A] | None = None,
) -> A:
    """Multiply matrices of any storage types, optionally with other values in a CSR matrix.

    Without `values`, this is `nd.dot`. With them, row `i` of the result is the sum of
    `values[e] * rhs[j]` over the entries `e` that `lhs` stores at `(i, j)`, for each head
    separately. Nothing can then be transposed.

    Storage types: without `values`, either matrix may be CSR or row-sparse, as in `nd.dot`. With
    `values`, `lhs` must be CSR, and the other arrays and the result are dense.

    Args:
        lhs: A matrix of shape `(n, m)`.
        rhs: A matrix of shape `(m, width)`, or `(m, heads, width)` if `values` has heads.
        transpose_a: Whether to transpose `lhs` first.
        transpose_b: Whether to transpose `rhs` first.
        forward_stype: The storage type of the result: "default", "row_sparse" or "csr".
        values: An array of shape `(nnz,)` or `(nnz, heads)`, in the order of the stored entries of
            `lhs`.

    Returns:
        An array of shape `(n, width)`, or `(n, heads, width)`.

    Examples:
        >>> pattern, values = mx.nd.ones((1, 2)).tostype("csr"), mx.nd.array([[1, 10], [2, 20]])
        >>> mx.nd.sparse.dot(pattern, mx.nd.ones((2, 2, 1)), values=values).asnumpy()
        array([[[ 3.],
                [30.]]], dtype=float32)
    """
    if values is None:
        return dot(lhs, rhs, transpose_a, transpose_b, forward_stype, out)
    if transpose_a or transpose_b or forward_stype not in (None, "default"):
        raise InvalidValueError("dot: with values, nothing is transposed and the result is dense")
    return _dot_by_head(lhs, rhs, values, out=out)


def _product_type(pattern: Shaped, b: Shaped, values: Shaped) -> Typed:
    return Typed((pattern.shape[0], *b.shape[1:]), b.dtype)


@builtin("dot", _product_type, dtypes="float", indices=(0,), variant="heads")
def _dot_by_head(xp: Xp, pattern: Csr, b: Buffer, values: Buffer) -> Kept:
    _check_count(pattern, values)
    rows, weights = (_by_head(x, values.ndim == 2) for x in (b, values))
    y = runs.run_sums(xp, rows, pattern.indices, pattern.indptr, weights)
    return Kept(y.reshape(len(y), *b.shape[1:]), pattern.parts[1:])


@_dot_by_head.check
def _check_dot(pattern: Shaped, b: Shaped, values: Shaped) -> tuple[()]:
    _check_values(pattern, values)
    leading: Shape = (pattern.shape[1], *values.shape[1:])
    if stype_of(b) != "default" or b.shape[:-1] != leading:
        raise ValueError(f"rhs must be dense, with the shape {leading} and then a width")
    return ()


_dot_by_head.route("csr", "default", "default", gives="default")(_dot_by_head.kernel)


@_dot_by_head.backward(saves=(1, 2, CHOICE))
def _backward_dot_by_head(
    xp: Xp, wrt: Wrt, dy: Buffer, b: Buffer, values: Buffer, layout: Layout
) -> Gradients:
    slopes, rows, weights = (_by_head(x, values.ndim == 2) for x in (dy, b, values))
    slopes = xp.ascontiguousarray(slopes)
    if wrt[1] is not None and wrt[2] is not None:
        picks, starts, entries = _transposed(xp, layout, len(b))
        weights, places = gathered(xp, weights, entries), xp.zeros(len(entries), entries.dtype)
        db, products = runs.run_sums_and_products(xp, rows, slopes, picks, starts, weights)
        places[entries] = xp.arange(len(entries))
        return None, db.reshape(b.shape), gathered(xp, products, places).reshape(values.shape)
    return (
        None,
        wrt[1] and _transposed_sums(xp, slopes, layout, weights, len(b)).reshape(b.shape),
        wrt[2] and runs.run_products(xp, slopes, rows, *layout).reshape(values.shape),
    )
