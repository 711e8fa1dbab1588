"""The operators that higher derivatives need, and `nd` has no function for."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.backend import Buffer, Xp, backend_of
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.tape import Wrt
from ndgrad.operator.backward import INPUTS, OUTPUT
from ndgrad.operator.builtin import builtin, like_input
from ndgrad.operator.kernels.matmul import transposed
from ndgrad.operator.linalg.decompositions import refusing
from ndgrad.operator.tiers import widened


@builtin("_sum_at", lambda x, positions, shape: shape)
def sum_at(xp: Xp, x: Buffer, positions: Buffer, shape: Shape) -> Buffer:
    """Zeros of `shape`, with each entry of `x` added at its flat position."""
    sums = xp.zeros(math.prod(shape), x.dtype)
    xp.add.at(sums, xp.asarray(positions).reshape(-1), x.reshape(-1))
    return sums.reshape(shape)


sum_at.backward()(lambda xp, wrt, dy, positions, shape: dy.reshape(-1)[xp.asarray(positions)])


def _contracted(operands: list[Shaped], spec: str, optimize: bool) -> Shape:
    given, result = spec.split("->")
    sizes: dict[str, int] = {}
    leading = []
    for term, x in zip(given.split(","), operands, strict=True):
        before, _, after = term.partition("...")
        end = x.ndim - len(after)
        named = zip(before + after, x.shape[: len(before)] + x.shape[end:], strict=True)
        sizes |= {letter: size for letter, size in named if sizes.get(letter, 1) == 1}
        leading.append(x.shape[len(before) : end])
    before, _, after = result.partition("...")
    return (
        *map(sizes.__getitem__, before),
        *np.broadcast_shapes(*leading),
        *map(sizes.__getitem__, after),
    )


@builtin("_einsum", _contracted, variadic=True)
def einsum(xp: Xp, operands: list[Buffer], spec: str, optimize: bool) -> Buffer:
    return xp.einsum(spec, *operands, optimize=optimize)


@einsum.backward(saves=(INPUTS,))
def _backward_einsum(
    xp: Xp, wrt: Wrt, dy: Buffer, operands: list[Buffer], spec: str, _: bool
) -> list[Buffer | None]:
    given, result = spec.split("->")

    def gradient(position: int) -> Buffer:
        # Ones stand in for the operand, so that indices which it alone has survive.
        factors = [xp.ones_like(x) if i == position else x for i, x in enumerate(operands)]
        term = given.split(",")[position]
        kept = "" if "..." in term else "..."  # for the tape to sum over
        return xp.einsum(f"{result},{given}->{kept}{term}", dy, *factors)

    return [source and gradient(position) for position, source in enumerate(wrt)]


@builtin("_solve", lambda a, b: b, dtypes="float")
@widened
def solve(xp: Xp, a: Buffer, b: Buffer) -> Buffer:
    with refusing(xp, "the matrix is singular"):
        return xp.linalg.solve(a, b)  # type: ignore[no-any-return]


@solve.backward(saves=(0, OUTPUT))
@widened
def _backward_solve(xp: Xp, wrt: Wrt, dy: Buffer, a: Buffer, x: Buffer) -> tuple[Buffer, Buffer]:
    db = xp.linalg.solve(transposed(a), dy)
    return -(db @ transposed(x)), db


@builtin("_polygamma", like_input, dtypes="float")
def polygamma(xp: Xp, x: Buffer, order: int) -> Buffer:
    special = backend_of(xp).scipy.special
    return special.polygamma(xp.asarray(order), x).astype(x.dtype)  # type: ignore[no-any-return]  # CuPy needs an array


polygamma.backward(saves=(0,))(
    lambda xp, wrt, dy, x, order: dy * polygamma.kernel(xp, x, order + 1)
)
