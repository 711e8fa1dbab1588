"""Scaled products of stacks of matrices, and the Khatri-Rao product."""

from __future__ import annotations

import functools
import math

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Source, Wanted, Wrt
from ndgrad.operator.arguments import as_axis, as_float
from ndgrad.operator.backward import INPUTS, Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.kernels.matmul import (
    check_stacks,
    multiply,
    product_gradients,
    transposed,
)
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public
from ndgrad.operator.tiers import widened

__all__ = ["khatri_rao", "linalg_gemm", "linalg_gemm2", "linalg_syrk"]


def _scaled(x: Buffer, factor: float) -> Buffer:
    return x if factor == 1 else x * factor


@public("linalg_gemm2", "_linalg_gemm2")
def linalg_gemm2(
    A: Array[A],
    B: Array[A],
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    axis: int = -2,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Multiply two matrices, or two stacks of matrices: `alpha * A @ B`.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., m, k)`, or `(..., k, m)` with `transpose_a`.
        B: Floats of shape `(..., k, n)`, or `(..., n, k)` with `transpose_b`. The leading axes must
            equal those of `A`.
        transpose_a: Whether to transpose each matrix of `A` first.
        transpose_b: Whether to transpose each matrix of `B` first.
        alpha: The factor on the product.
        axis: The axis that holds the matrices' rows, in the inputs and the result. The columns are
            always on the last axis.

    Returns:
        An array of shape `(..., m, n)`.

    Examples:
        >>> a, b = mx.nd.ones((1, 3)), mx.nd.ones((2, 3))
        >>> mx.nd.linalg.gemm2(a, b, transpose_b=True).asnumpy()
        array([[3., 3.]], dtype=float32)
    """
    return _gemm2(A, B, params=(transpose_a, transpose_b, alpha, axis), out=out)


@builtin(
    "linalg_gemm2",
    lambda a, b, ta, tb, alpha, axis: _product_shape(a, b, ta, tb, axis),
    fusion=Fusion.AT_OUTPUT,
    dtypes="float",
)
@widened
def _gemm2(
    xp: Xp, a: Buffer, b: Buffer, transpose_a: bool, transpose_b: bool, alpha: float, axis: int
) -> Buffer:
    a, b = a.swapaxes(axis, -2), b.swapaxes(axis, -2)
    y = multiply(xp, transposed(a, transpose_a), transposed(b, transpose_b))
    if alpha != 1:
        y *= alpha
    return y.swapaxes(axis, -2)


def _product_shape(a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool, axis: int) -> Shape:
    if a.ndim < 2 or a.ndim != b.ndim:
        raise ValueError("needs matrices, or stacks of them, of one rank")
    if as_axis(axis, a.ndim) == a.ndim - 1:
        raise ValueError("axis names the rows, so it cannot be the last axis")

    def swapped(shape: Shape) -> Shape:
        sizes = list(shape)
        sizes[axis], sizes[-2] = sizes[-2], sizes[axis]
        return tuple(sizes)

    return swapped(check_stacks(swapped(a.shape), swapped(b.shape), transpose_a, transpose_b))


@_gemm2.check
def _check_gemm2(
    a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool, alpha: float, axis: int
) -> tuple[bool, bool, float, int]:
    _product_shape(a, b, transpose_a, transpose_b, axis)
    return bool(transpose_a), bool(transpose_b), as_float(alpha, "alpha"), int(axis)


@_gemm2.backward(saves=(0, 1))
def _backward_gemm2(
    xp: Xp,
    wrt: Wrt,
    dy: Buffer,
    a: Buffer,
    b: Buffer,
    transpose_a: bool,
    transpose_b: bool,
    alpha: float,
    axis: int,
) -> Gradients:
    if axis % a.ndim == a.ndim - 2:
        return [*product_gradients(xp, wrt, _scaled(dy, alpha), a, b, transpose_a, transpose_b)]
    dy, a, b = (x.swapaxes(axis, -2) for x in (_scaled(dy, alpha), a, b))
    # The gradient buffers have the other layout, so they cannot be written directly.
    gradients = product_gradients(
        xp, [source and Source() for source in wrt], dy, a, b, transpose_a, transpose_b
    )
    return [None if each is None else each.swapaxes(axis, -2) for each in gradients]


@public("linalg_gemm", "_linalg_gemm")
def linalg_gemm(
    A: Array[A],
    B: Array[A],
    C: Array[A],
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 1.0,
    axis: int = -2,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Multiply two stacks of matrices and add a third: `alpha * A @ B + beta * C`.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., m, k)`, or `(..., k, m)` with `transpose_a`.
        B: Floats of shape `(..., k, n)`, or `(..., n, k)` with `transpose_b`. The leading axes must
            equal those of `A`.
        C: Floats of shape `(..., m, n)`.
        transpose_a: Whether to transpose each matrix of `A` first.
        transpose_b: Whether to transpose each matrix of `B` first.
        alpha: The factor on the product.
        beta: The factor on `C`. If it is 0, the values of `C` are not read.
        axis: The axis that holds the matrices' rows, in the inputs and the result. The columns are
            always on the last axis.

    Returns:
        An array with the shape of `C`.
    """
    return _gemm(A, B, C, params=(beta, transpose_a, transpose_b, alpha, axis), out=out)


@builtin("linalg_gemm", lambda a, b, c, *_: c, fusion=Fusion.AT_OUTPUT, dtypes="float")
@widened
def _gemm(xp: Xp, a: Buffer, b: Buffer, c: Buffer, beta: float, *params: float) -> Buffer:
    y = _gemm2.kernel(xp, a, b, *params)
    if beta:  # as in BLAS, `c` is otherwise not read, and may hold anything
        y += _scaled(c, beta)
    return y  # type: ignore[no-any-return]


@_gemm.check
def _check_gemm(
    a: Shaped,
    b: Shaped,
    c: Shaped,
    beta: float,
    transpose_a: bool,
    transpose_b: bool,
    alpha: float,
    axis: int,
) -> tuple[float, bool, bool, float, int]:
    shape = _product_shape(a, b, transpose_a, transpose_b, axis)
    if c.shape != shape:
        raise ValueError(f"C has shape {c.shape}, but the product has {shape}")
    return as_float(beta, "beta"), *_check_gemm2(a, b, transpose_a, transpose_b, alpha, axis)


@_gemm.backward(saves=(0, 1))
def _backward_gemm(
    xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, b: Buffer, beta: float, *params: object
) -> Gradients:
    return [*_backward_gemm2.kernel(xp, wrt, dy, a, b, *params), wrt[2] and _scaled(dy, beta)]


@public("linalg_syrk", "_linalg_syrk")
def linalg_syrk(
    A: Array[A],
    transpose: bool = False,
    alpha: float = 1.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Multiply each matrix by its own transpose: `alpha * A @ A.T`.

    Storage types: dense only.

    Args:
        A: Floats of shape `(..., m, n)`.
        transpose: Whether to compute `alpha * A.T @ A` instead.
        alpha: The factor on the product.

    Returns:
        Symmetric matrices of shape `(..., m, m)`, or `(..., n, n)` with `transpose`.
    """
    return _syrk(A, params=(transpose, alpha), out=out)


@builtin(
    "linalg_syrk",
    lambda a, transpose, alpha: check_stacks(a.shape, a.shape, transpose, not transpose),
    dtypes="float",
)
def _syrk(xp: Xp, a: Buffer, transpose: bool, alpha: float) -> Buffer:
    return _gemm2.kernel(xp, a, a, transpose, not transpose, alpha, -2)  # type: ignore[no-any-return]


@_syrk.check
def _check_syrk(a: Shaped, transpose: bool, alpha: float) -> tuple[bool, float]:
    check_stacks(a.shape, a.shape, False, True)
    return bool(transpose), as_float(alpha, "alpha")


@_syrk.backward(saves=(0,))
def _backward_syrk(
    xp: Xp, wrt: Wanted, dy: Buffer, a: Buffer, transpose: bool, alpha: float
) -> Buffer:
    both = _scaled(dy + transposed(dy), alpha)
    return multiply(xp, a, both, wrt[0].out) if transpose else multiply(xp, both, a, wrt[0].out)


@public("khatri_rao")
def khatri_rao(*args: Array[A], out: A | None = None, name: str | None = None) -> A:
    """Compute the Khatri-Rao product, which is the Kronecker product column by column.

    For two matrices, `result[i * len(b) + j, k] = a[i, k] * b[j, k]`.

    Storage types: dense only.

    Args:
        *args: Matrices of shapes `(m1, n)`, `(m2, n)` and so on.

    Returns:
        A matrix of shape `(m1 * m2 * ..., n)`.

    Examples:
        >>> mx.nd.khatri_rao(mx.nd.array([[1, 2]]), mx.nd.array([[1, 1], [3, 4]])).asnumpy()
        array([[1., 2.],
               [3., 8.]], dtype=float32)
    """
    return _khatri_rao(*args, out=out)


def _spread(matrices: list[Buffer]) -> list[Buffer]:
    """Views in which each matrix has its rows on an axis of its own, and its columns last."""
    count = len(matrices)
    return [
        x.reshape((1,) * i + x.shape[:1] + (1,) * (count - 1 - i) + x.shape[1:])
        for i, x in enumerate(matrices)
    ]


@builtin(
    "khatri_rao",
    lambda arrays: (math.prod(x.shape[0] for x in arrays), arrays[0].shape[1]),
    variadic=True,
)
def _khatri_rao(xp: Xp, matrices: list[Buffer]) -> Buffer:
    y = functools.reduce(xp.multiply, _spread(matrices))
    return y.reshape(math.prod(y.shape[:-1]), y.shape[-1])


@_khatri_rao.check
def _check_khatri_rao(matrices: list[Shaped]) -> tuple[()]:
    if any(x.ndim != 2 or x.shape[1] != matrices[0].shape[1] for x in matrices):
        raise ValueError("needs matrices with equally many columns")
    return ()


@_khatri_rao.backward(saves=(INPUTS,))
@widened
def _backward_khatri_rao(xp: Xp, wrt: Wrt, dy: Buffer, matrices: list[Buffer]) -> Gradients:
    factors = _spread(matrices)
    dy = dy.reshape((*map(len, matrices), dy.shape[1]))

    def gradient(position: int) -> Buffer:
        others = tuple(i for i in range(len(factors)) if i != position)
        return functools.reduce(xp.multiply, [factors[i] for i in others], dy).sum(axis=others)  # type: ignore[no-any-return]

    return [source and gradient(position) for position, source in enumerate(wrt)]
