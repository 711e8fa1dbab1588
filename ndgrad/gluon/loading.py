"""Loading named arrays into parameters: all of them, or none."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.disk import Path
from ndgrad.core.errors import warn
from ndgrad.gluon.parameter import Contexts, Parameter, as_contexts
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of


def without_roles(arrays: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """The arrays without the `arg:` and `aux:` that `export` puts before their names."""
    return {
        name[4:] if name.startswith(("arg:", "aux:")) else name: x for name, x in arrays.items()
    }


def read_named(filename: Path) -> dict[str, NDArray]:
    arrays = nd.load(filename)
    if arrays and not isinstance(arrays, dict):
        raise ValueError("its arrays have no names")
    return without_roles(arrays or {})


def some(names: Collection[str]) -> str:
    """A list of names short enough for a message."""
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(map(repr, list(names)[:6])) + more or "nothing"


def _equal(a: NDArray, b: NDArray) -> bool:
    return np.array_equal(a.asnumpy(), b.asnumpy(), equal_nan=True)


def check_fit(
    params: Iterable[Parameter], found: Mapping[Parameter, NDArray], cast_dtype: bool = False
) -> None:
    """Refuse values that were `found` for some of `params`, if they cannot be loaded."""
    for param, values in found.items():
        param._check_values(values)
        if values.dtype != param.dtype and not cast_dtype:
            raise TypeError(
                f"{param.name} is {param._dtype}, but was saved as {np.dtype(values.dtype)}; "
                "cast_dtype=True converts it"
            )
    for param in params:
        param._check_among(found)


def _stored_as(param: Parameter, values: NDArray) -> NDArray:
    """Values that are dense if the parameter is."""
    if values.stype == "default" or param._stype != "default":
        return values
    try:
        return values.tostype("default")
    except MemoryError:  # a sparse array in a small file can declare any shape
        raise ValueError(f"{param.name} of shape {values.shape} does not fit in memory") from None


def load_into(
    params: Mapping[str, Parameter],
    arrays: Mapping[str, NDArray],
    ctx: Contexts,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Check everything, then load. A shared parameter needs only one of its names."""
    one_of(dtype_source, ("current", "saved"), "dtype_source")
    contexts = None if ctx is None else as_contexts(ctx)
    found: dict[Parameter, NDArray] = {}
    for name, param in params.items():
        if name in arrays and found.setdefault(param, arrays[name]).shape != arrays[name].shape:
            raise ValueError(f"it gives the shared parameter {param.name} two shapes")
    for name, param in params.items():
        if (
            name in arrays
            and (first := found[param]) is not arrays[name]
            and not _equal(first, arrays[name])
        ):
            warn(
                f"the model shares the parameter {param.name}, but the file gives it different "
                f"values under different names; those under {name!r} are not loaded"
            )
    missing = [name for name, param in params.items() if param not in found]
    if missing and not allow_missing:
        raise ValueError(
            f"it lacks {some(missing)}, and has {some(arrays)}; allow_missing=True skips them"
        )
    extra = [name for name in arrays if name not in params]
    if extra and not ignore_extra:
        raise ValueError(
            f"it has {some(extra)}, but the model has {some(params)}; ignore_extra=True skips them"
        )
    check_fit(params.values(), found, cast_dtype)
    found = {param: _stored_as(param, values) for param, values in found.items()}
    for each in contexts or ():
        nd.zeros(1, each)  # a missing card is refused before anything changes
    for param, values in found.items():
        if dtype_source == "saved" and values.dtype != param.dtype:
            param.cast(values.dtype)
        placed = param._arrays or param._deferred
        param._load(values, contexts or (param.list_ctx() if placed else as_contexts(None)))
