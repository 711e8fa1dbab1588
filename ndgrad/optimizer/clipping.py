"""Clipping gradients by their joint norm."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from ndgrad.core.array import begin_write, wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import Context
from ndgrad.core.dtypes import FLOAT16, FLOAT32
from ndgrad.core.errors import call_site, naming
from ndgrad.core.storage import Sparse
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_float
from ndgrad.operator.conversion import moved
from ndgrad.operator.updates.algorithms import whole_norm


def clip_global_norm(
    arrays: Iterable[NDArray], max_norm: float, check_isfinite: bool = True
) -> Any:
    """Scale `arrays` in place so that their joint L2 norm is at most `max_norm`.

    They may differ in storage type, dtype and device. Returns the norm before clipping: a NumPy
    scalar, or without `check_isfinite` an array of shape (1,) on the first array's device, which
    the host does not wait for. If the norm is inf or NaN the arrays are left as they are, and
    `check_isfinite` warns.

    >>> grads = [mx.nd.array([3e20]), mx.nd.array([4e20])]
    >>> print(f"{mx.optimizer.clip_global_norm(grads, 1.0):.3g} {grads[0]:.3g}")
    5e+20 0.6
    """
    with naming("clip_global_norm"):
        max_norm = as_float(max_norm, "max_norm", least=0)
        groups = _writable_values(arrays)
    home = next(iter(groups))
    norms = [_on(home, ctx._backend.run(_joint_norm, groups[ctx]), ctx) for ctx in groups]
    total = norms[0] if len(norms) == 1 else home._backend.run(_joint_norm, norms)
    for ctx, values in groups.items():
        ctx._backend.run(_shrink, values, _on(ctx, total, home), max_norm)
    if check_isfinite and not math.isfinite(total.item()):
        message = "clip_global_norm: the arrays hold nan or inf, so they were not clipped"
        warnings.warn(message, stacklevel=call_site()[1])
    dtype = np.result_type(FLOAT32, *{x.dtype for values in groups.values() for x in values})
    total = home._backend.run(lambda xp: total.astype(dtype))
    return dtype.type(total.item()) if check_isfinite else wrap(total, home)


def shrink(arrays: Iterable[NDArray], total: float, max_norm: float) -> None:
    """Clip `arrays` in place, given that they are part of a whole whose norm is `total`."""
    with naming("clip_global_norm"):
        max_norm = as_float(max_norm, "max_norm", least=0)
        groups = _writable_values(arrays)
    for ctx, values in groups.items():
        ctx._backend.run(_shrink, values, ctx._backend.upload(np.array([float(total)])), max_norm)


def _writable_values(arrays: Iterable[NDArray]) -> dict[Context, list[Buffer]]:
    """The stored values by device. An array that is listed twice counts once."""
    if isinstance(arrays, NDArray):
        raise TypeError("needs a list of arrays; put a single one in brackets")
    groups: dict[Context, dict[int, Buffer]] = {}
    for array in arrays:
        if not isinstance(array, NDArray):
            raise TypeError(f"needs NDArrays, not {type(array).__name__}")
        values = array._data.data if isinstance(array._data, Sparse) else array._data
        if values.dtype.kind != "f":
            raise TypeError(f"needs floating-point arrays, not {values.dtype}")
        begin_write("clip_global_norm", array)
        groups.setdefault(array._ctx, {})[id(values)] = values
    if not groups:
        raise ValueError("needs at least one array")
    return {ctx: list(values.values()) for ctx, values in groups.items()}


def _on(target: Context, norm: Buffer, source: Context) -> Buffer:
    return norm if source is target else moved(norm, source, target)


def _joint_norm(xp: Xp, arrays: list[Buffer]) -> Buffer:
    norms = [whole_norm(xp, values) for values in arrays]
    if xp is np:
        return np.array([math.hypot(*[norm.item() for norm in norms])])
    return whole_norm(xp, xp.concatenate(norms))


def _shrink(xp: Xp, arrays: list[Buffer], total: Buffer, max_norm: float) -> None:
    if xp is not np:
        factor = xp.where((total > max_norm) & xp.isfinite(total), max_norm / total, 1.0)
        for values in arrays:
            values *= factor
    elif max_norm < (norm := total.item()) < math.inf:
        factor = max_norm / norm
        for values in arrays:
            # A Python float takes the array's dtype, which is faster, but may not hold it.
            values *= factor if factor > 1e-30 and values.dtype != FLOAT16 else np.float64(factor)
