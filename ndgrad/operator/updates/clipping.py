"""The operators that clip arrays by their joint norm."""

from __future__ import annotations

import math

import numpy as np

from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import FLOAT16, FLOAT64
from ndgrad.core.storage import Storage, stored_values
from ndgrad.operator.arguments import one_of_them_is_sparse
from ndgrad.operator.builtin import ALL, builtin
from ndgrad.operator.plan import Typed
from ndgrad.operator.updates.algorithms import whole_norm


@builtin("joint_norm", lambda arrays: Typed((1,), FLOAT64), dtypes="any", variadic=True, flat=True)
def joint_norm(xp: Xp, arrays: list[Storage]) -> Buffer:
    """The L2 norm of all entries of all the arrays. An array that is listed twice counts once."""
    norms = [whole_norm(xp, values) for values in _distinct(arrays)]
    if xp is np:
        return np.array([math.hypot(*[norm.item() for norm in norms])])
    return whole_norm(xp, xp.concatenate(norms))


@builtin(
    "clip_global_norm",
    lambda inputs, max_norm: inputs[1],
    dtypes="any",
    variadic=True,
    mutates=ALL[1:],
)
def clip_by_norm(xp: Xp, inputs: list[Storage], max_norm: float) -> None:
    """Scale the other inputs in place, if the first, their norm, is finite and over `max_norm`."""
    total, arrays = stored_values(inputs[0]), _distinct(inputs[1:])
    if xp is not np:
        factor = xp.where((total > max_norm) & xp.isfinite(total), max_norm / total, 1.0)
        for values in arrays:
            values *= factor
    elif max_norm < (norm := total.item()) < math.inf:
        ratio = max_norm / norm
        for values in arrays:
            # A Python float takes the array's dtype, which is faster, but may not hold it.
            values *= ratio if ratio > 1e-30 and values.dtype != FLOAT16 else np.float64(ratio)


def _distinct(arrays: list[Storage]) -> list[Buffer]:
    return list({id(values): values for values in map(stored_values, arrays)}.values())


for _operator in (joint_norm, clip_by_norm):
    _operator.route("any", ..., gives="default", when=one_of_them_is_sparse)(_operator.kernel)
