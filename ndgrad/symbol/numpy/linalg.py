"""`mx.np.linalg` on symbols."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ndgrad.core.errors import UnsupportedError
from ndgrad.numpy import linalg
from ndgrad.operator.arguments import Axis
from ndgrad.operator.shape.arguments import as_tuple
from ndgrad.symbol.numpy.nodes import _Symbol, listed, mirror, node
from ndgrad.symbol.symbol import Symbol

_FLAGS: dict[object, int] = {None: 1, "fro": 1, "nuc": 2}  # the operator's codes


def inv(a: Symbol) -> _Symbol:
    return node("_linalg_inverse", a)


def det(a: Symbol) -> _Symbol:
    return node("_linalg_det", a)


def slogdet(a: Symbol) -> list[_Symbol]:
    return listed(node("_linalg_slogdet", a))


def pinv(a: Symbol, rcond: float = 1e-15, hermitian: bool = False) -> _Symbol:
    return node("_npi_pinv_scalar_rcond", a, rcond=rcond, hermitian=hermitian)


def tensorsolve(a: Symbol, b: Symbol, axes: Sequence[int] | None = None) -> _Symbol:
    return node("_npi_tensorsolve", a, b, a_axes=axes)


def norm(
    x: Symbol, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False
) -> _Symbol:
    axes = as_tuple(axis)
    if ord in (math.inf, -math.inf):  # which MXNet's operator leaves to its caller
        if not axes:
            raise UnsupportedError("norm: on a symbol, an infinite order needs an axis")
        sizes = node("_np_sum", abs(x), axis=axes[1:], keepdims=True) if axes[1:] else abs(x)
        return node(
            "_np_max" if ord == math.inf else "_np_min", sizes, axis=axes, keepdims=keepdims
        )
    flag = -2 if ord is None and axis is None else _FLAGS.get(ord, -1)
    options = {"axis": axes or None, "keepdims": keepdims, "flag": flag}
    return node("_npi_norm", x, ord=2 if ord in _FLAGS else ord, **options)


__getattr__ = mirror(globals(), linalg)
