"""The functions that NumPy itself computes, on the host and with no gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.critical import import_late
from ndgrad.core.dtypes import DTYPES, DType
from ndgrad.core.errors import MXNetError, naming
from ndgrad.numpy.operands import (
    ArrayLike,
    DTypeLike,
    common_dtype,
    device_of,
    from_host,
    into,
    refuse_to_cut,
)
from ndgrad.numpy.ufuncs import described

__all__ = [
    "allclose", "apply_along_axis", "apply_over_axes", "argpartition", "argwhere", "array_equal",
    "array_equiv", "choose", "compress", "corrcoef", "correlate", "count_nonzero", "cov", "cumprod",
    "digitize", "divmod", "extract", "flatnonzero", "float_power", "frexp", "heaviside",
    "histogram2d", "histogram_bin_edges", "histogramdd", "i0", "in1d", "interp", "intersect1d",
    "isclose", "isin", "ix_", "lexsort", "min_scalar_type", "mirr", "modf", "msort", "nanargmax",
    "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin",
    "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar", "npv", "packbits",
    "partition", "piecewise", "poly", "polyadd", "polydiv", "polyfit", "polyint", "polymul",
    "polysub", "ppmt", "promote_types", "ptp", "pv", "rate", "real", "result_type", "rollaxis",
    "roots", "searchsorted", "select", "setdiff1d", "setxor1d", "signbit", "spacing",
    "take_along_axis", "trapz", "tril_indices_from", "trim_zeros", "triu_indices_from", "union1d",
    "unpackbits", "unwrap", "vander",
]  # fmt: skip


class HostFunction(Protocol):
    """Its arguments and results are those of the NumPy function, whatever they are."""

    def __call__(self, *args: object, **options: object) -> Any: ...


def _mapped(function: Callable[[Any], object], value: Any) -> Any:
    if not isinstance(value, (list, tuple)):
        return function(value)
    items = [_mapped(function, item) for item in value]
    return value._make(items) if hasattr(value, "_make") else type(value)(items)


def through_numpy(
    function: Callable[..., object], args: Sequence[object], options: Mapping[str, Any]
) -> Any:
    """Call a function of NumPy's on copies of arrays. Its results go to the first one's device.

    Floats are refused while they would cut a recorded graph. Results of a dtype that arrays cannot
    have, such as complex, stay NumPy's.
    """
    arrays: list[Array] = []

    def lower(value: Any) -> object:
        if not isinstance(value, Array):
            return value
        arrays.append(value)
        copy = np.asarray(value)
        copy.flags.writeable = False  # so that a write, which would be lost, is refused
        return copy

    def lift(value: Any) -> object:
        if (
            isinstance(value, (float, np.ndarray, np.generic))
            and np.result_type(value).kind in "fc"
        ):
            refuse_to_cut(function.__name__, arrays)
        if (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype in DTYPES:
            return from_host(value, value.dtype, device_of(arrays))
        return value

    named = dict(options)
    out = named.get("out")
    target = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if isinstance(target, Array):
        named["out"] = np.asarray(target)
    else:
        target = None
    with naming(function.__name__):
        lowered = _mapped(lower, args), {name: _mapped(lower, x) for name, x in named.items()}
        found = function(*lowered[0], **lowered[1])
        if found is None:  # it wrote their values somewhere
            refuse_to_cut(function.__name__, arrays)
        lifted = _mapped(lift, found)
        if target is not None:
            return into(target, lifted.as_in_ctx(target._ctx))  # type: ignore[arg-type]
        return lifted if out is None else found


def on_numpy(function: Callable[..., object], name: str | None = None) -> HostFunction:
    """A public function that is `through_numpy`."""

    @functools.wraps(function, ())
    def call(*args: object, **options: object) -> Any:
        return through_numpy(function, args, options)

    doc = f"`numpy.{function.__name__}`, computed on the host. It has no gradient."
    return described(call, name or function.__name__, function.__doc__ if name else doc)


def _financial(name: str) -> HostFunction:
    def function(*args: object, **options: object) -> object:
        try:
            library = import_late("numpy_financial")
        except ImportError:
            raise MXNetError(f"{name}: it has left NumPy; install numpy-financial") from None
        return getattr(library, name)(*args, **options)

    return on_numpy(described(function, name, f"`numpy_financial.{name}`, if installed."), name)


def in1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, invert: bool = False) -> Any:
    """`isin`, flattened."""
    return isin(ar1, ar2, assume_unique, invert).reshape(-1)


def msort(a: ArrayLike) -> Any:
    """A copy sorted along axis 0, computed on the host. It has no gradient."""
    return through_numpy(np.sort, (a, 0), {})


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
    """The dtype that arithmetic on these arrays, numbers and dtypes gives."""
    is_dtype = str, type, np.dtype
    return common_dtype(
        [np.empty(0, x) if isinstance(x, is_dtype) else x for x in arrays_and_dtypes]
    )


def promote_types(type1: DTypeLike, type2: DTypeLike) -> DType:
    """The dtype that arithmetic on arrays of these two gives."""
    return result_type(type1, type2)


allclose, isclose = on_numpy(np.allclose), on_numpy(np.isclose)
array_equal, array_equiv = on_numpy(np.array_equal), on_numpy(np.array_equiv)
apply_along_axis, apply_over_axes = on_numpy(np.apply_along_axis), on_numpy(np.apply_over_axes)
argpartition, partition = on_numpy(np.argpartition), on_numpy(np.partition)
lexsort, searchsorted = on_numpy(np.lexsort), on_numpy(np.searchsorted)
argwhere, flatnonzero = on_numpy(np.argwhere), on_numpy(np.flatnonzero)
count_nonzero, trim_zeros = on_numpy(np.count_nonzero), on_numpy(np.trim_zeros)
choose, select, piecewise = on_numpy(np.choose), on_numpy(np.select), on_numpy(np.piecewise)
compress, extract = on_numpy(np.compress), on_numpy(np.extract)
take_along_axis, ix_ = on_numpy(np.take_along_axis), on_numpy(np.ix_)
tril_indices_from = on_numpy(np.tril_indices_from)
triu_indices_from = on_numpy(np.triu_indices_from)
corrcoef, correlate, cov = on_numpy(np.corrcoef), on_numpy(np.correlate), on_numpy(np.cov)
digitize, histogram_bin_edges = on_numpy(np.digitize), on_numpy(np.histogram_bin_edges)
histogram2d, histogramdd = on_numpy(np.histogram2d), on_numpy(np.histogramdd)
divmod, modf, frexp = on_numpy(np.divmod), on_numpy(np.modf), on_numpy(np.frexp)
float_power, heaviside, i0 = on_numpy(np.float_power), on_numpy(np.heaviside), on_numpy(np.i0)
real, signbit, spacing = on_numpy(np.real), on_numpy(np.signbit), on_numpy(np.spacing)
interp, trapz, unwrap = on_numpy(np.interp), on_numpy(np.trapezoid), on_numpy(np.unwrap)
cumprod, ptp, rollaxis = on_numpy(np.cumprod), on_numpy(np.ptp), on_numpy(np.rollaxis)
isin, intersect1d, union1d = on_numpy(np.isin), on_numpy(np.intersect1d), on_numpy(np.union1d)
setdiff1d, setxor1d = on_numpy(np.setdiff1d), on_numpy(np.setxor1d)
nanargmax, nanargmin = on_numpy(np.nanargmax), on_numpy(np.nanargmin)
nancumprod, nancumsum = on_numpy(np.nancumprod), on_numpy(np.nancumsum)
nanmax, nanmin, nanmedian = on_numpy(np.nanmax), on_numpy(np.nanmin), on_numpy(np.nanmedian)
nanmean, nanstd, nanvar = on_numpy(np.nanmean), on_numpy(np.nanstd), on_numpy(np.nanvar)
nanpercentile, nanquantile = on_numpy(np.nanpercentile), on_numpy(np.nanquantile)
nanprod, nansum = on_numpy(np.nanprod), on_numpy(np.nansum)
packbits, unpackbits = on_numpy(np.packbits), on_numpy(np.unpackbits)
poly, polyfit, roots = on_numpy(np.poly), on_numpy(np.polyfit), on_numpy(np.roots)
polyadd, polysub, polyint = on_numpy(np.polyadd), on_numpy(np.polysub), on_numpy(np.polyint)
polymul, polydiv, vander = on_numpy(np.polymul), on_numpy(np.polydiv), on_numpy(np.vander)
min_scalar_type = on_numpy(np.min_scalar_type)
mirr, npv, ppmt, pv, rate = map(_financial, ("mirr", "npv", "ppmt", "pv", "rate"))
