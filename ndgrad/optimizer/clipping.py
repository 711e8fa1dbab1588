"""Clipping gradients by their joint norm."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable

import numpy as np

from ndgrad.core.array import check_write
from ndgrad.core.backend import quiet_context
from ndgrad.core.capture import replayed
from ndgrad.core.context import CPU, Context
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.errors import call_site, naming
from ndgrad.ndarray import NDArray, array
from ndgrad.operator.arguments import as_float
from ndgrad.operator.updates.clipping import clip_by_norm, joint_norm


@replayed
def clip_global_norm(
    arrays: Iterable[NDArray], max_norm: float, check_isfinite: bool = True
) -> NDArray | float:
    """Scale arrays in place, so that the L2 norm of all their entries is at most `max_norm`.

    Arrays whose joint norm is within the limit, or is inf or NaN, are left as they are. The squares
    do not overflow.

    Args:
        arrays: Floating-point arrays, usually gradients. They may differ in storage type, dtype and
            device.
        max_norm: The limit.
        check_isfinite: Wait for the norm, and warn if it is inf or NaN.

    Returns:
        The norm before clipping, as a NumPy scalar. Without `check_isfinite`, it is an array of
        shape `(1,)` on the first array's device.

    Examples:
        >>> grads = [mx.nd.array([3e20]), mx.nd.array([4e20])]
        >>> print(f"{mx.optimizer.clip_global_norm(grads, 1.0):.3g} {grads[0]:.3g}")
        5e+20 0.6
    """
    with naming("clip_global_norm"):
        max_norm = as_float(max_norm, "max_norm", least=0)
        groups = _by_device(arrays)
    home = next(iter(groups))
    norms = [joint_norm(*group).as_in_context(home) for group in groups.values()]
    total = norms[0] if len(norms) == 1 else joint_norm(*norms)
    _clip(groups, total, max_norm)
    dtype = np.result_type(FLOAT32, *{x.dtype for group in groups.values() for x in group})
    if not check_isfinite:
        return total.astype(dtype)
    if not math.isfinite(norm := total.asscalar()):
        message = "clip_global_norm: the arrays hold nan or inf, so they were not clipped"
        warnings.warn(message, stacklevel=call_site()[1])
    return quiet_context().run(dtype.type, norm)  # type: ignore[no-any-return]


def shrink(arrays: Iterable[NDArray], total: float, max_norm: float) -> None:
    """Clip `arrays` in place, given that they are part of a whole whose norm is `total`."""
    with naming("clip_global_norm"):
        groups = _by_device(arrays)
    _clip(groups, array([total], CPU, "float64"), max_norm)


def _clip(groups: dict[Context, list[NDArray]], total: NDArray, max_norm: float) -> None:
    for ctx, group in groups.items():
        clip_by_norm(total.as_in_context(ctx), *group, params=(max_norm,))


def _by_device(arrays: Iterable[NDArray]) -> dict[Context, list[NDArray]]:
    if isinstance(arrays, NDArray):
        raise TypeError("needs a list of arrays; put a single one in brackets")
    groups: dict[Context, list[NDArray]] = {}
    for x in arrays:
        if not isinstance(x, NDArray):
            raise TypeError(f"needs NDArrays, not {type(x).__name__}")
        if np.dtype(x.dtype).kind != "f":
            raise TypeError(f"needs floating-point arrays, not {np.dtype(x.dtype)}")
        check_write("clip_global_norm", x)  # refused now, before any device's arrays change
        groups.setdefault(x.context, []).append(x)
    if not groups:
        raise ValueError("needs at least one array")
    return groups
