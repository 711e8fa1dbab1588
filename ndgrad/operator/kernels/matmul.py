"""The product of two matrices, or stacks of them, and its gradients."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import FLOAT16, FLOAT32, Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.tiers import tunable


def transposed(x: Buffer, transpose: bool = True) -> Buffer:
    """A view of `x` with each matrix transposed, if `transpose`."""
    return x.swapaxes(-1, -2) if transpose else x


class Factors(NamedTuple):
    """The arrays of a product. Held together, they reach a tuned kernel as the views they are."""

    a: Buffer
    b: Buffer
    out: Buffer | None

    @property
    def size(self) -> int:
        """The number of multiplications, unless `a` is broadcast."""
        return int(self.a.size * self.b.shape[-1])


@tunable(cpu="kernels.matmul", cuda="matmul", by="factors", least=1 << 21)
def _product(xp: Xp, factors: Factors, bias: Buffer | None) -> Buffer:
    a, b, out = factors
    if a.dtype == FLOAT16 and backend_of(xp).tier != "cuda":  # the host has no float16 BLAS
        return multiply(xp, a.astype(FLOAT32), b.astype(FLOAT32), bias=bias).astype(FLOAT16)
    y = a @ b if out is None else xp.matmul(a, b, out=out)
    if bias is not None:
        y += bias
    return y


def multiply(
    xp: Xp, a: Buffer, b: Buffer, out: Buffer | None = None, bias: Buffer | None = None
) -> Buffer:
    """`a @ b`, plus a vector `bias` in each row. It may be written into `out`, if that fits."""
    if out is not None and out.shape != (shape := (*a.shape[:-1], b.shape[-1])):
        out = out.reshape(shape) if out.size == math.prod(shape) and a.ndim == 2 else None
    if a.shape[:-2] != b.shape[:-2]:
        out = None
    return _product(xp, Factors(a, b, out), bias)


def reshaped(product: Buffer, shape: Shape, out: Buffer | None) -> Buffer:
    """What `multiply` gave in its final shape, which is `out` itself if it went there."""
    owner = None if out is None else out if out.base is None else out.base
    if out is not None and (product is out or product.base is owner):
        return out
    return product if product.shape == shape else product.reshape(shape)


def product_gradients(
    xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, b: Buffer, transpose_a: bool, transpose_b: bool
) -> tuple[Any, Any]:
    """The wanted gradients of `transposed(a, transpose_a) @ transposed(b, transpose_b)`."""
    dy = xp.ascontiguousarray(dy)  # BLAS cannot read a broadcast view
    da = db = None
    if wrt[0] is not None:
        if transpose_a:
            da = multiply(xp, transposed(b, transpose_b), transposed(dy), wrt[0].out)
        else:
            da = multiply(xp, dy, transposed(b, not transpose_b), wrt[0].out)
    if wrt[1] is not None:
        if transpose_b:
            db = multiply(xp, transposed(dy), transposed(a, transpose_a), wrt[1].out)
        else:
            db = multiply(xp, transposed(a, not transpose_a), dy, wrt[1].out)
    return da, db


def check_inner(left: int, right: int) -> None:
    if left != right:
        raise ValueError(f"the axes to multiply have sizes {left} and {right}, which differ")


def check_stacks(a: Shape, b: Shape, transpose_a: bool, transpose_b: bool) -> Shape:
    """The shape of the product of two stacks of matrices, which must pair up."""
    if len(a) < 2 or len(b) < 2:
        raise ValueError("needs matrices, or stacks of them")
    if a[:-2] != b[:-2]:
        raise ValueError(f"the stacks have shapes {a[:-2]} and {b[:-2]}, which differ")
    check_inner(a[-2 if transpose_a else -1], b[-1 if transpose_b else -2])
    return (*a[:-2], a[-1 if transpose_a else -2], b[-2 if transpose_b else -1])


def check_square(a: Shaped) -> tuple[()]:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError("needs a square matrix, or a stack of them")
    return ()
