"""Products of vectors, matrices and tensors. Each ends in the shared matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ndgrad import ndarray as nd
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.errors import InvalidValueError
from ndgrad.numpy.operands import BOOL, ArrayLike, as_array, into, named, promoted, retyped
from ndgrad.numpy.shapes import ravel, transpose
from ndgrad.numpy.variants import lone_number
from ndgrad.operator.arguments import as_int
from ndgrad.operator.registry import OPERATORS
from ndgrad.operator.shape.arguments import Ints, ordered_axes

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = ["dot", "inner", "kron", "matmul", "outer", "tensordot", "vdot"]

_of_matrices, _of_vectors = OPERATORS["matmul"], lone_number("matmul")


def matmul(a: ArrayLike, b: ArrayLike, out: ndarray | None = None) -> ndarray:
    """The matrix product `a @ b`: `(..., m, k)` by `(..., k, n)` gives `(..., m, n)`.

    Storage types: either matrix may be sparse if `b` is not a stack. The product is dense unless
    both are sparse.

    Args:
        a: A matrix, or a stack of them. A vector counts as a row, whose axis the result lacks.
        b: Likewise, but a vector counts as a column. The leading axes of the two broadcast.

    Examples:
        >>> mx.np.matmul(mx.np.ones((5, 2, 3)), mx.np.ones((3, 4))).shape
        (5, 2, 4)
    """
    a, b = promoted((a, b), keep_sparse=True)
    return into(out, _product(a, b))


def _product(a: ndarray, b: ndarray) -> ndarray:
    left, right = a._spec, b._spec
    if not (left.ndim and right.ndim):
        raise InvalidValueError("matmul: an operand has no axes; use * for a number")
    if left.dtype.kind == "b":
        return retyped(_product(retyped(a, FLOAT32), retyped(b, FLOAT32)), BOOL)
    if not left.stype == right.stype == "default":
        if right.ndim <= 2 < left.ndim + right.ndim:
            stype = "default" if "default" in (left.stype, right.stype) else None
            return nd.dot(a, b, forward_stype=stype)
        a, b = as_array(a), as_array(b)
    operator = _of_vectors if left.ndim == right.ndim == 1 else _of_matrices
    return operator._call((a, b), (), None)  # type: ignore[no-any-return]


def dot(a: ArrayLike, b: ArrayLike, out: ndarray | None = None) -> ndarray:
    """The sum of products along the last axis of `a` and the second last, or only, axis of `b`.

    For vectors that is the inner product, and for matrices the matrix product. With a number it is
    `a * b`.

    Storage types: either matrix may be sparse if `b` has at most two axes. The product is dense
    unless both are sparse.

    Args:
        a: An array or a nested list.
        b: An array or a nested list.

    Returns:
        An array with the other axes of `a`, and then the other axes of `b`.

    Examples:
        >>> mx.np.dot(mx.np.arange(3), mx.np.ones(3))
        array(3.)
    """
    a, b = promoted((a, b), keep_sparse=True)
    if a._spec.ndim and 0 < b._spec.ndim <= 2:
        return into(out, _product(a, b))
    return into(out, tensordot(a, b, (-1, -2)) if a.ndim and b.ndim else a * b)


def arranged(x: ndarray, *groups: Sequence[int]) -> ndarray:
    """`x` with one axis for each group of its axes."""
    order = [axis for group in groups for axis in group]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in groups]
    return (x if order == sorted(order) else transpose(x, order)).reshape(sizes)


@named
def tensordot(a: ArrayLike, b: ArrayLike, axes: int | Sequence[Ints] = 2) -> ndarray:
    """The sum of products along pairs of axes.

    Args:
        a: An array or a nested list.
        b: An array or a nested list.
        axes: A number `n`, which pairs the last `n` axes of `a` with the first `n` of `b`; or the
            axes of `a` and those of `b`, as two lists.

    Returns:
        An array with the other axes of `a`, and then the other axes of `b`.
    """
    a, b = promoted((a, b))
    if not isinstance(axes, Sequence):
        count = as_int(axes, "axes", least=0)
        axes = range(-count, 0), range(count)
    inner_a, inner_b = (ordered_axes(each, x.ndim) for each, x in zip(axes, (a, b), strict=True))
    if [a.shape[axis] for axis in inner_a] != [b.shape[axis] for axis in inner_b]:
        raise ValueError(f"axes {inner_a} of {a.shape} and {inner_b} of {b.shape} do not pair up")
    outer_a = [axis for axis in range(a.ndim) if axis not in inner_a]
    outer_b = [axis for axis in range(b.ndim) if axis not in inner_b]
    product = _product(arranged(a, outer_a, inner_a), arranged(b, inner_b, outer_b))
    return product.reshape([a.shape[i] for i in outer_a] + [b.shape[i] for i in outer_b])


@named
def inner(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The sum of products along the last axis of each array. With a number it is `a * b`.

    Args:
        a: An array or a nested list.
        b: An array or a nested list.

    Returns:
        An array of shape `a.shape[:-1] + b.shape[:-1]`.
    """
    a, b = promoted((a, b))
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def outer(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The matrix with `result[i, j] = a[i] * b[j]`, once both arrays are flattened.

    Args:
        a: An array or a nested list.
        b: An array or a nested list.
    """
    a, b = promoted((a, b))
    return a.reshape(a.size, 1) * ravel(b)


@named
def vdot(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The inner product of two flattened arrays of one size, as an array with no axes.

    Args:
        a: An array or a nested list.
        b: An array or a nested list.
    """
    return dot(*map(ravel, promoted((a, b))))


def kron(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The Kronecker product: a block `a[i, j] * b` for each entry of `a`.

    Args:
        a: An array or a nested list.
        b: An array or a nested list.

    Returns:
        An array whose size along each axis is the product of the two arrays' sizes there.
    """
    a, b = promoted((a, b))
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    blocks = nd.broadcast_mul(
        a.reshape([size for each in left for size in (each, 1)]),
        b.reshape([size for each in right for size in (1, each)]),
    )
    return blocks.reshape(list(map(int.__mul__, left, right)))
