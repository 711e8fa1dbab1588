"""What NumPy's own functions do when they are given an `mx.np` array.

Each goes to the function of its name in `mx.np`, and so is recorded. If there is none, or that
does not take the arguments, NumPy computes it from copies.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.critical import import_late
from ndgrad.core.errors import INPUT_ERRORS, UnsupportedError
from ndgrad.numpy.fallback import through_numpy
from ndgrad.operator.routes import Kernel

_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
# MXNet's functions of these names take their later arguments in another order than NumPy's.
_REORDERED = frozenset({"sum", "max", "min", "amax", "amin", "all", "any", "take", "copy", "trace"})


@functools.cache
def _counterpart(function: Kernel) -> Kernel | None:
    """Our function of the same name."""
    name = function.__name__
    for theirs, path in ((np, "ndgrad.numpy"), (np.linalg, "ndgrad.numpy.linalg")):
        if getattr(theirs, name, None) is function and name in import_late(path).__all__:
            return getattr(import_late(path), name)  # type: ignore[no-any-return]
    return None


def _has_own_rules(value: object) -> bool:
    """Whether it is of a subclass of NumPy's array, such as a masked array."""
    if isinstance(value, (list, tuple)):
        return any(map(_has_own_rules, value))
    return isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap)


def _call(function: Kernel, args: Sequence[object], options: Mapping[str, Any]) -> Any:
    if (ours := _counterpart(function)) is not None and not _has_own_rules(args):
        # NumPy takes more, such as `where=` and complex numbers, and has the last word on the rest.
        with contextlib.suppress(*INPUT_ERRORS):
            return ours(*args, **options)
    return through_numpy(function, *args, **options)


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
    if method == "at" and isinstance(inputs[0], Array):  # it would write to a copy, and say nothing
        raise UnsupportedError(f"{ufunc.__name__}.at: cannot write to an array of mx.np")
    return through_numpy(getattr(ufunc, method), *inputs, **options)
