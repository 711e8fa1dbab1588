"""What NumPy's own functions do when they are given an `mx.np` array.

Each goes to the function of its name in `mx.np`, and so is recorded. If there is none, or that
does not take the arguments, NumPy computes it from copies.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.critical import import_late
from ndgrad.numpy.fallback import through_numpy
from ndgrad.operator.routes import Kernel

_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
# MXNet's functions of these names take their later arguments in another order than NumPy's.
_REORDERED = frozenset({"sum", "max", "min", "amax", "amin", "all", "any", "take", "copy", "trace"})


@functools.cache
def _counterpart(function: Kernel) -> tuple[Kernel, inspect.Signature] | None:
    """Our function of the same name."""
    name = function.__name__
    for theirs, path in ((np, "ndgrad.numpy"), (np.linalg, "ndgrad.numpy.linalg")):
        module = import_late(path)
        if getattr(theirs, name, None) is function and name in module.__all__:
            return getattr(module, name), inspect.signature(getattr(module, name))
    return None


@functools.lru_cache(maxsize=1024)
def _taker(function: Kernel, count: int, *keywords: str) -> Kernel | None:
    """The counterpart, if it takes this many arguments and these keywords."""
    if (found := _counterpart(function)) is None:
        return None
    try:
        found[1].bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return None
    return found[0]


def _is_foreign(value: object) -> bool:
    """Whether only NumPy can compute with it, as with masked arrays, complex numbers and dates."""
    if isinstance(value, (list, tuple)):
        return any(map(_is_foreign, value))
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind not in "biuf" or isinstance(value, (np.ma.MaskedArray, np.matrix))
    return isinstance(value, complex)


def _call(function: Kernel, args: Sequence[object], options: Mapping[str, Any]) -> Any:
    ours, out = _taker(function, len(args), *options), options.get("out")
    if ours is None or not (out is None or isinstance(out, Array)) or _is_foreign(args):
        return through_numpy(function, args, options)
    return ours(*args, **options)


def array_function(
    self: Array,
    function: Callable[..., Any],
    types: Collection[type],
    args: Sequence[object],
    options: Mapping[str, Any],
) -> Any:
    """`ndarray.__array_function__`."""
    if not all(issubclass(kind, (Array, np.ndarray)) for kind in types):
        return NotImplemented
    if function.__name__ in _REORDERED and len(args) > 1:
        names = list(inspect.signature(function).parameters)[1:]
        args, options = args[:1], {**dict(zip(names, args[1:], strict=False)), **options}
    if function is np.linalg.svd and len(args) == 1:  # MXNet's has another default
        options = {"full_matrices": True, **options}
    return _call(function, args, options)


def array_ufunc(self: Array, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> Any:
    """`ndarray.__array_ufunc__`."""
    for x in inputs:
        if hasattr(x, "__array_ufunc__") and not isinstance(x, (Array, np.ndarray)):
            return NotImplemented
    if len(options.get("out", ())) == 1:
        options["out"] = options["out"][0]
    if method == "__call__":
        return _call(ufunc, inputs, options)
    if method == "reduce" and ufunc.__name__ in _REDUCTIONS:
        return _call(getattr(np, _REDUCTIONS[ufunc.__name__]), inputs, {"axis": 0, **options})
    return through_numpy(getattr(ufunc, method), inputs, options)
