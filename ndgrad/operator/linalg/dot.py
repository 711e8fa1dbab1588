"""`dot`, `batch_dot` and `matmul`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ndgrad.core.array import A, Array, is_recorded
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import (
    STYPES,
    Csr,
    Sparse,
    Storage,
    check_stype,
    convert,
    stype_of,
)
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.conversion import component
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.kernels.matmul import (
    check_inner,
    check_stacks,
    multiply,
    product_gradients,
    reshaped,
    transposed,
)
from ndgrad.operator.kernels.patterns import values_at
from ndgrad.operator.linalg import blocks
from ndgrad.operator.linalg.folding import folded, folds, unfolded
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public
from ndgrad.operator.updates.backlog import may_lag, with_current_rows

__all__ = ["batch_dot", "dot", "matmul"]


@public("dot")
def dot(
    lhs: Array[A],
    rhs: Array[A],
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: str | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Multiply two arrays, summing over the last axis of `lhs` and the first axis of `rhs`.

    For matrices, `result[i, j] = sum(lhs[i, k] * rhs[k, j] for k)`. Sparse matrices are never made
    dense, and the gradient of `w` in `dot(csr, w)` is row-sparse, with a row for each column that
    `csr` uses.

    Storage types: either matrix may be CSR or row-sparse. By default the product is CSR if `rhs` is
    CSR; row-sparse if `lhs` is CSR and transposed, or row-sparse and not; and otherwise dense.

    Args:
        lhs: An array of shape `(..., k)`.
        rhs: An array of shape `(k, ...)`.
        transpose_a: Whether to sum over the first axis of `lhs` instead.
        transpose_b: Whether to sum over the last axis of `rhs` instead.
        forward_stype: The storage type of the result: "default", "row_sparse" or "csr".

    Returns:
        An array with the remaining axes of `lhs` and then those of `rhs`. Two vectors give shape
        `(1,)`.

    Examples:
        >>> x = mx.nd.array([[0, 2, 0], [0, 3, 0]]).tostype("csr")
        >>> y = mx.nd.dot(x, mx.nd.ones((2, 1)), transpose_a=True)
        >>> y.indices.asnumpy(), y.data.asnumpy()
        (array([1]), array([[5.]], dtype=float32))
    """
    if not (transpose_a or transpose_b):
        rhs = _with_rows_in_use(lhs, rhs)
    return _dot(lhs, rhs, params=(transpose_a, transpose_b, forward_stype), out=out)


def _with_rows_in_use(lhs: Array[A], rhs: Array[A]) -> Array[A]:
    """A constant CSR matrix reads only the rows of `rhs` that its columns name."""
    if may_lag(rhs) and stype_of(lhs) == "csr" and not is_recorded(lhs):
        return with_current_rows(rhs, component(lhs, params=("indices",)))
    return rhs


def _splits(a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool) -> tuple[int, int]:
    """Where each operand's axes divide into the rows and the columns of a matrix."""
    return 1 if transpose_a else a.ndim - 1, b.ndim - 1 if transpose_b else 1


def _matrices(a: Storage, b: Storage, transpose_a: bool, transpose_b: bool) -> tuple[Any, Any]:
    split_a, split_b = _splits(a, b, transpose_a, transpose_b)
    return folded(a, split_a), folded(b, split_b)


def _shape(a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool) -> Shape:
    left = a.shape[1:] if transpose_a else a.shape[:-1]
    right = b.shape[:-1] if transpose_b else b.shape[1:]
    return left + right or (1,)


@builtin(
    "dot", lambda a, b, ta, tb, stype: _shape(a, b, ta, tb), takes_out=True, fusion=Fusion.AT_OUTPUT
)
def _dot(
    xp: Xp,
    a: Buffer,
    b: Buffer,
    transpose_a: bool,
    transpose_b: bool,
    forward_stype: str,
    out: Buffer | None = None,
) -> Buffer:
    left, right = _matrices(a, b, transpose_a, transpose_b)
    y = multiply(xp, transposed(left, transpose_a), transposed(right, transpose_b), out)
    return reshaped(y, _shape(a, b, transpose_a, transpose_b), out)


@_dot.check
def _check_dot(
    a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool, forward_stype: str | None
) -> tuple[bool, bool, str]:
    check_inner(a.shape[0 if transpose_a else -1], b.shape[-1 if transpose_b else 0])
    if a.dtype.kind == "b":
        raise TypeError("needs numbers, not bool; convert with astype")
    if forward_stype is not None:
        check_stype(forward_stype, _shape(a, b, transpose_a, transpose_b))
    elif stype_of(b) == "csr":
        forward_stype = "csr" if a.ndim == 2 else "default"
    else:
        has_empty_rows = a.ndim == 2 and stype_of(a) == ("csr" if transpose_a else "row_sparse")
        forward_stype = "row_sparse" if has_empty_rows else "default"
    # A vector is the same either way. It is taken as a column, which may be row-sparse.
    return bool(transpose_a or a.ndim == 1), bool(transpose_b and b.ndim > 1), forward_stype


def _both_are_csr(operands: Sequence[Storage | None]) -> bool:
    return all(isinstance(x, Csr) for x in operands)


def _dot_sparse(
    xp: Xp, a: Storage, b: Storage, transpose_a: bool, transpose_b: bool, forward_stype: str
) -> Storage:
    left, right = _matrices(a, b, transpose_a, transpose_b)
    y = blocks.product(xp, left, right, transpose_a, transpose_b, forward_stype)
    if mode.recording and isinstance(y, Csr) and _both_are_csr([a, b]):
        # An entry that came to zero has been dropped, but it has a gradient.
        ones = [x.with_data(xp.ones(x.size, np.float32)) for x in (left, right)]
        pattern = blocks.product(xp, ones[0], ones[1], transpose_a, transpose_b, "csr")
        assert isinstance(pattern, Csr)
        y = y if pattern.size == y.size else pattern.with_data(values_at(xp, y, pattern))
    return convert(xp, unfolded(xp, y, _shape(a, b, transpose_a, transpose_b)), forward_stype)


@_dot.backward(saves=(0, 1))
def _backward_dot(
    xp: Xp, wrt: Wrt, dy: Storage, a: Any, b: Any, transpose_a: bool, transpose_b: bool, *_: object
) -> Gradients:
    left, right = _matrices(a, b, transpose_a, transpose_b)
    sparse = isinstance(a, Sparse) or isinstance(b, Sparse) or isinstance(dy, Sparse)
    gradients = blocks.product_gradients if sparse else product_gradients
    da, db = gradients(xp, wrt, folded(dy, a.ndim - 1), left, right, transpose_a, transpose_b)
    return unfolded(xp, da, a.shape), unfolded(xp, db, b.shape)


@public("matmul")
def matmul(lhs: Array[A], rhs: Array[A], out: A | None = None, name: str | None = None) -> A:
    """Multiply matrices, or stacks of matrices whose leading axes broadcast: `lhs @ rhs`.

    A vector counts as a row on the left and as a column on the right, and the result then lacks
    that axis.

    Storage types: either matrix may be CSR or row-sparse if `rhs` is not a stack. The product is
    CSR if `rhs` is CSR, row-sparse if only `lhs` is row-sparse, and otherwise dense.

    Args:
        lhs: An array of shape `(..., m, k)` or `(k,)`.
        rhs: An array of shape `(..., k, n)` or `(k,)`.

    Returns:
        An array of shape `(..., m, n)`.

    Examples:
        >>> mx.nd.matmul(mx.nd.ones((5, 1, 2, 3)), mx.nd.ones((4, 3, 6))).shape
        (5, 4, 2, 6)
    """
    is_matrix = may_lag(rhs) and rhs.ndim <= 2
    return _matmul(lhs, _with_rows_in_use(lhs, rhs) if is_matrix else rhs, out=out)


def _matmul_shape(a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool, _: str) -> Shape:
    if b.ndim <= 2:
        return _shape(a, b, transpose_a, transpose_b)
    return *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], b.shape[-1]


@builtin("matmul", _matmul_shape, takes_out=True, fusion=Fusion.AT_OUTPUT)
def _matmul(xp: Xp, a: Buffer, b: Buffer, *params: bool | str, out: Buffer | None = None) -> Buffer:
    # With a single matrix on the right, one large product is faster than a stack of small ones.
    return _dot.kernel(xp, a, b, *params, out=out) if b.ndim <= 2 else multiply(xp, a, b, out)


@_matmul.check
def _check_matmul(a: Shaped, b: Shaped) -> tuple[bool, bool, str]:
    if b.ndim <= 2:
        return _check_dot(a, b, False, False, None)
    check_inner(a.shape[-1], b.shape[-2])
    np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return False, False, "default"


@_matmul.backward(saves=(0, 1))
def _backward_matmul(
    xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, b: Buffer, *params: bool | str
) -> Any:
    if b.ndim <= 2:
        return _backward_dot.kernel(xp, wrt, dy, a, b, *params)
    if a.ndim == 1:
        a, dy = a[None], dy[..., None, :]
    return product_gradients(xp, wrt, dy, a, b, False, False)


def _operands_fold(a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool) -> bool:
    split_a, split_b = _splits(a, b, transpose_a, transpose_b)
    return folds(a, split_a) and folds(b, split_b)


def _route_products(operator: Operator, is_dot: Callable[[Shaped], bool]) -> None:
    """Give sparse routes to an operator that is `dot` when `is_dot(rhs)`."""

    def route(stype: str) -> None:
        def sparse_operands_are_matrices_and_the_result_has_this_type(
            a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool, forward_stype: str
        ) -> bool:
            if forward_stype != stype or stype_of(a) == stype_of(b) == stype == "default":
                return False
            return is_dot(b) and _operands_fold(a, b, transpose_a, transpose_b)

        when = sparse_operands_are_matrices_and_the_result_has_this_type
        operator.route("any", "any", gives=stype, when=when)(_dot_sparse)

    def sparse_operands_are_matrices(
        dy: Storage, a: Storage, b: Storage, transpose_a: bool, transpose_b: bool, _: str
    ) -> bool:
        fold = folds(dy, a.ndim - 1) and _operands_fold(a, b, transpose_a, transpose_b)
        return is_dot(b) and fold

    for stype in STYPES:
        route(stype)
    operator.gradient.drops_zeros = lambda operands: not _both_are_csr(operands)
    operator.gradient.route(
        "any", "any", "any", gives="row_sparse", when=sparse_operands_are_matrices
    )(_backward_dot.kernel)


_route_products(_dot, lambda b: True)
_route_products(_matmul, lambda b: b.ndim <= 2)


@public("batch_dot")
def batch_dot(
    lhs: Array[A],
    rhs: Array[A],
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: str | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Multiply two stacks of matrices, pair by pair: `result[i] = lhs[i] @ rhs[i]`.

    Storage types: dense only.

    Args:
        lhs: An array of shape `(..., m, k)`, or `(..., k, m)` with `transpose_a`.
        rhs: An array of shape `(..., k, n)`, or `(..., n, k)` with `transpose_b`. The leading axes
            must equal those of `lhs`.
        transpose_a: Whether to transpose each matrix of `lhs` first.
        transpose_b: Whether to transpose each matrix of `rhs` first.
        forward_stype: The storage type of the result, which can only be "default".

    Returns:
        An array of shape `(..., m, n)`.

    Examples:
        >>> mx.nd.batch_dot(mx.nd.ones((5, 2, 3)), mx.nd.ones((5, 4, 3)), transpose_b=True).shape
        (5, 2, 4)
    """
    return _batch_dot(lhs, rhs, params=(transpose_a, transpose_b, forward_stype), out=out)


@builtin(
    "batch_dot",
    lambda a, b, ta, tb: check_stacks(a.shape, b.shape, ta, tb),
    takes_out=True,
    fusion=Fusion.AT_OUTPUT,
)
def _batch_dot(
    xp: Xp, a: Buffer, b: Buffer, transpose_a: bool, transpose_b: bool, out: Buffer | None = None
) -> Buffer:
    return multiply(xp, transposed(a, transpose_a), transposed(b, transpose_b), out)


@_batch_dot.check
def _check_batch_dot(
    a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool, forward_stype: str | None
) -> tuple[bool, bool]:
    if forward_stype not in (None, "default"):
        raise ValueError(f"the result is dense, so forward_stype cannot be {forward_stype!r}")
    check_stacks(a.shape, b.shape, transpose_a, transpose_b)
    return bool(transpose_a), bool(transpose_b)


_batch_dot.backward(saves=(0, 1))(product_gradients)
