"""Scaling slices to unit L2 length."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core import canonical
from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, RowSparse, Storage, convert, to_dense
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.arguments import Axes, Axis, as_axes, as_float, one_of
from ndgrad.operator.builtin import Builtin, like_input
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.kernels.patterns import values_at
from ndgrad.operator.kernels.power_sums import Sums, csr_power_sums, power_sums
from ndgrad.operator.registry import public
from ndgrad.operator.routes import Kernel
from ndgrad.operator.tiers import tunable

__all__ = ["L2Normalization", "l2_normalize"]


@public("L2Normalization")
def L2Normalization(
    data: Array[A],
    eps: float = 1e-10,
    mode: str = "instance",
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The array with its slices scaled to unit length: `x / sqrt(sum(x ** 2) + eps)`.

    The sum of squares does not overflow, even for very large entries.

    Storage types: CSR and row-sparse stay sparse if `eps` is positive.

    Args:
        data: An array of floats, of shape `(batch, channels, ...)`.
        eps: What is added to the sum, so that a slice of zeros gives zeros.
        mode: The axes of the sum: all but the first for `"instance"`, axis 1 for `"channel"`, and
            those after axis 1 for `"spatial"`.

    Examples:
        >>> mx.nd.L2Normalization(mx.nd.array([[3, 4], [0, 0]])).asnumpy()
        array([[0.6, 0.8],
               [0. , 0. ]], dtype=float32)
    """
    return _by_mode(data, params=(mode, eps), out=out)


@public("l2_normalize")
def l2_normalize(
    data: Array[A],
    axis: Axis = None,
    eps: float = 1e-12,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """The array scaled to unit length along an axis: `x / sqrt(max(sum(x ** 2), eps))`.

    The sum of squares does not overflow, even for very large entries.

    Storage types: CSR and row-sparse stay sparse if `eps` is positive.

    Args:
        data: An array of floats, of any shape.
        axis: The axis or axes of the sum. By default it runs over all entries.
        eps: The lower bound of the sum, so that a slice of zeros gives zeros.

    Examples:
        >>> mx.nd.l2_normalize(mx.nd.array([[3, 0], [4, 2]]), axis=0).asnumpy()
        array([[0.6, 0. ],
               [0.8, 1. ]], dtype=float32)
    """
    return _by_axis(data, params=(axis, eps), out=out)


def _check_mode(x: Shaped, mode: str, eps: float) -> tuple[Axes, float, bool]:
    one_of(mode, ("instance", "channel", "spatial"), "mode")
    least = {"instance": 1, "channel": 2, "spatial": 3}[mode]
    if x.ndim < least:
        raise ValueError(f"mode {mode!r} needs at least {least} axes")
    axes = (1,) if mode == "channel" else tuple(range(1 if mode == "instance" else 2, x.ndim))
    return axes, as_float(eps, "eps", least=0), False


def _check_axis(x: Shaped, axis: Axis, eps: float) -> tuple[Axes, float, bool]:
    return as_axes(axis, x.ndim), as_float(eps, "eps", least=0), True


def _lengths(xp: Xp, sums: Sums, eps: float, clamp: bool) -> tuple[Buffer, Buffer | bool]:
    """The scaled length of each slice, and whether it depends on the slice."""
    scale, total = sums
    least = (math.sqrt(eps) / scale) ** 2
    if clamp:
        return xp.sqrt(xp.maximum(total, least)), total >= least
    return xp.sqrt(total + least), True


@tunable(cpu="norms.l2_normalization", cuda="l2_normalization")
def _unit(xp: Xp, x: Buffer, axis: Axes, eps: float, clamp: bool) -> Buffer:
    sums = power_sums(xp, x, axis, 2, math.sqrt(eps))
    return (x / sums[0] / _lengths(xp, sums, eps, clamp)[0]).astype(x.dtype, copy=False)  # type: ignore[no-any-return]


@tunable(cpu="norms.l2_normalization", cuda="l2_normalization")
def _unit_gradient(
    xp: Xp, dy: Buffer, x: Buffer, axis: Axes, eps: float, clamp: bool, out: Buffer | None
) -> Buffer:
    sums = power_sums(xp, x, axis, 2, math.sqrt(eps))
    length, free = _lengths(xp, sums, eps, clamp)
    y = x / sums[0] / length
    along = xp.where(xp.asarray(free), (dy * y).sum(axis=axis, keepdims=True), 0)
    return ((dy - y * along) / length / sums[0]).astype(x.dtype, copy=False)  # type: ignore[no-any-return]


def _backward_unit(
    xp: Xp, wrt: Wanted, dy: Buffer, x: Buffer, axis: Axes, eps: float, clamp: bool
) -> Buffer:
    return _unit_gradient(xp, dy, x, axis, eps, clamp, wrt[0].out)


def _eps_is_positive(x: Shaped, axis: Axes, eps: float, clamp: bool) -> bool:
    return eps > 0  # otherwise an empty slice is 0 / 0


def _unit_row_sparse(xp: Xp, x: RowSparse, axis: Axes, eps: float, clamp: bool) -> RowSparse:
    return x.with_data(_unit(xp, x.data, axis, eps, clamp))


def _csr_scaling(
    xp: Xp, x: Csr, axis: Axes, eps: float, clamp: bool
) -> tuple[Buffer, Buffer, Buffer, Buffer | bool, Buffer]:
    """Each entry's slice; the slices' scales, lengths and freedom; and the normalised entries."""
    if len(axis) == 2:
        groups, sums = xp.zeros(x.size, np.int64), power_sums(xp, x.data, (0,), 2, math.sqrt(eps))
    else:
        groups = x.rows(xp) if axis == (1,) else x.indices
        sums = csr_power_sums(xp, x, axis[0], 2, math.sqrt(eps))
    length, free = _lengths(xp, sums, eps, clamp)
    scale = sums[0] * xp.ones_like(length)
    return groups, scale, length, free, x.data / scale[groups] / length[groups]


def _unit_csr(xp: Xp, x: Csr, axis: Axes, eps: float, clamp: bool) -> Csr:
    return x.with_data(_csr_scaling(xp, x, axis, eps, clamp)[-1].astype(x.dtype, copy=False))


def _slices_lie_within_rows(dy: Storage, x: Storage, axis: Axes, *_: object) -> bool:
    return 0 not in axis


def _backward_unit_rows(
    xp: Xp, wrt: Wrt, dy: RowSparse, x: Buffer | RowSparse, axis: Axes, eps: float, clamp: bool
) -> RowSparse:
    rows = x.take(xp, dy.indices) if isinstance(x, RowSparse) else x[dy.indices]
    return dy.with_data(_unit_gradient(xp, dy.data, rows, axis, eps, clamp, None))


def _backward_unit_of_sparse(
    xp: Xp, wrt: Wanted, dy: Buffer, x: Storage, axis: Axes, eps: float, clamp: bool
) -> Buffer:
    # A dense `dy` gives a dense gradient, so a dense `x` costs no more than what exists already.
    return _backward_unit(xp, wrt, dy, to_dense(xp, x), axis, eps, clamp)


def _backward_unit_csr(
    xp: Xp, wrt: Wrt, dy: Storage, x: Csr, axis: Axes, eps: float, clamp: bool
) -> Storage:
    groups, scale, length, free, y = _csr_scaling(xp, x, axis, eps, clamp)
    dy = convert(xp, dy, "csr")
    dy_rows = dy.rows(xp)
    dy_groups = xp.zeros_like(dy_rows) if len(axis) == 2 else dy_rows if 1 in axis else dy.indices
    along = xp.zeros_like(length)
    xp.add.at(along, groups, values_at(xp, dy, x) * y)
    direct = dy.with_data(dy.data / length[dy_groups] / scale[dy_groups])
    radial = x.with_data(-y * (along * free / length / scale)[groups])
    return canonical.add(xp, direct, radial).astype(x.dtype)


def _unit_operator(name: str, check: Kernel) -> Operator:
    operator = Builtin(name, _unit, like_input, dtypes="float")
    operator.check(check)
    operator.route("row_sparse", gives="row_sparse", when=_eps_is_positive)(_unit_row_sparse)
    operator.route("csr", gives="csr", when=_eps_is_positive)(_unit_csr)
    gradient = operator.backward(saves=(0,))(_backward_unit)
    gradient.route("default", "sparse", gives="default")(_backward_unit_of_sparse)
    gradient.route("sparse", "csr", gives="csr")(_backward_unit_csr)
    gradient.route("row_sparse", "any", gives="row_sparse", when=_slices_lie_within_rows)(
        _backward_unit_rows
    )
    return operator


_by_mode = _unit_operator("L2Normalization", _check_mode)
_by_axis = _unit_operator("l2_normalize", _check_axis)
