"""Where CuPy 14 differs from NumPy, as read from its source. The strict device applies these."""

import functools
import inspect
import re

import cupy
import numpy as np


class StrictDeviceError(AssertionError):
    """This would fail on a card, give another answer there, or go through the host unasked."""


UPLOADS = {"array", "asarray", "asanyarray"}
# These wait for the card, because the size of their result depends on its data.
WAITING = {
    *("argwhere", "bincount", "compress", "extract", "flatnonzero", "nonzero", "unique"),
    *("intersect1d", "setdiff1d", "union1d", "trim_zeros", "tolist", "tobytes"),
    *("tril_indices", "triu_indices"),
}
# Other functions need an array first, where NumPy would also take a list or a number.
_NO_ARRAY_FIRST = UPLOADS | {
    *("arange", "linspace", "logspace", "eye", "identity", "tri", "indices", "einsum"),
    *("empty", "zeros", "ones", "full", "tril_indices", "triu_indices", "diag_indices"),
    *("concatenate", "stack", "hstack", "vstack", "dstack", "column_stack", "ravel_multi_index"),
    *("result_type", "promote_types", "can_cast", "issubdtype", "broadcast_shapes"),
    *("isscalar", "ndim", "shape", "size", "atleast_1d"),
}
_SCATTER_DTYPES = {"int32", "int64", "uint32", "uint64", "float32", "float64"}
_UFUNC_METHODS = {
    "at": {"add", "maximum", "minimum"},
    "reduce": {"add", "multiply"},
    "accumulate": {"add", "multiply"},
    "reduceat": {"add"},
}
# These index with arrays, and on a card an index that is out of range wraps around.
WRAPPING = {"take", "take_along_axis", "put_along_axis", "at", "getitem", "setitem"}


def require(condition, complaint):
    if not condition:
        raise StrictDeviceError(complaint)


@functools.cache
def _signature(real):
    """Compiled methods give their signature only in the first line of their docstring."""
    try:
        return inspect.signature(real)
    except (TypeError, ValueError):
        listed = re.match(r"[\w.]+\((self.*?)\)( ->.*)?$", (real.__doc__ or "").split("\n")[0])
    if listed is None or "*" in listed[1]:
        return None
    names = [part.split("=")[0].split()[-1] for part in listed[1].split(", ")]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind, default=None) for name in names])


def _is_array(value):
    return isinstance(value, np.ndarray)


def check_call(name, real, args, options):
    """Refuse what CuPy's function `real` would. Device arrays are given as their NumPy values."""
    require(not {"where", "initial", "subok"} & set(options), f"CuPy's {name} lacks a keyword")
    if isinstance(real, cupy.ufunc) or name.startswith("__"):
        require(set(options) <= {"out", "dtype", "casting"}, f"CuPy's {name} lacks a keyword")
        require(
            not any(isinstance(arg, (list, tuple, range)) for arg in args),
            f"CuPy's {name} takes arrays and numbers, not sequences",
        )
    elif callable(real) and (signature := _signature(real)):
        try:
            signature.bind(*args, **options)
        except TypeError as error:
            raise StrictDeviceError(f"CuPy's {name}{signature}: {error}") from None
        if args and name not in _NO_ARRAY_FIRST and getattr(cupy, name, None) is real:
            require(_is_array(args[0]), f"CuPy's {name} needs an array first")
    if rule := _RULES.get(name):
        rule(*args, **options)


def _sort(a, axis=-1, kind=None):
    require(kind in (None, "stable"), "CuPy sorts only with kind None or 'stable'")


def _searchsorted(a, v, *args, **options):
    require(isinstance(v, (np.ndarray, int, float)), "CuPy searches for arrays or Python numbers")


def _einsum(*operands, **options):
    require(set(options) <= {"dtype", "optimize"}, "CuPy's einsum takes only dtype and optimize")


def _astype(a, dtype, order="K", casting=None, copy=True):
    require(casting is None, "CuPy's astype does not take casting")


def _windows(*args, writeable=False, **options):
    require(not writeable, "CuPy's sliding_window_view refuses writeable")


def _where(condition, *choices):
    require(not any(isinstance(x, (list, tuple)) for x in choices), "CuPy's where takes no lists")


def _power(base, exponent, *args, **options):
    if np.result_type(base, exponent).kind == "i":
        require(np.all(exponent >= 0), "CuPy does not refuse negative powers of integers")


def _drawing(generator, *parameters, **options):
    require(
        not any(isinstance(value, np.generic) for value in (*parameters, *options.values())),
        "CuPy's generator takes device arrays and Python numbers, not NumPy scalars",
    )


def _integers(generator, *bounds, **options):
    require(not any(map(_is_array, bounds)), "CuPy's integers takes only numbers as bounds")


def _polygamma(n, x):
    require(_is_array(n), "CuPy's polygamma needs its order as an array")


def _histogram(*args, **options):
    require(False, "CuPy's histogram treats NaN and the last edge otherwise")


_RULES = {
    "histogram": _histogram,
    "polygamma": _polygamma,
    **dict.fromkeys(("sort", "argsort"), _sort),
    **dict.fromkeys(("power", "__pow__", "__ipow__"), _power),
    **dict.fromkeys(("poisson", "gamma", "standard_gamma", "binomial", "beta"), _drawing),
    "integers": _integers,
    "searchsorted": _searchsorted,
    "einsum": _einsum,
    "astype": _astype,
    "sliding_window_view": _windows,
    "where": _where,
}


def check_ufunc_method(ufunc, method):
    require(ufunc in _UFUNC_METHODS.get(method, [ufunc]), f"CuPy has no {ufunc}.{method}")


def check_scatter(ufunc, dtype):
    known = dtype.name in _SCATTER_DTYPES or (ufunc, dtype.name) == ("add", "float16")
    require(known, f"CuPy has no {ufunc}.at for {dtype}")


def waits(name, args):
    """Whether this call makes the host wait for the card."""
    if name in ("getitem", "setitem", "at"):
        return any(part.dtype == bool for part in index_arrays(args[1]))
    repeats_vary = name == "repeat" and len(args) > 1 and not np.isscalar(args[1])
    return name in WAITING or repeats_vary or (name == "where" and len(args) == 1)


def is_work(name, args, result):
    """Whether this call launches a kernel or a copy, rather than making a view or allocating."""
    if name in ("empty", "empty_like") or not (name == "fill" or hasattr(result, "dtype")):
        return False
    writes = name == "fill" or name.startswith("__i") or isinstance(getattr(np, name, 0), np.ufunc)
    return writes or not (args and _is_array(args[0]) and np.may_share_memory(args[0], result))


def index_arrays(key):
    parts = key if isinstance(key, tuple) else (key,)
    return [np.asarray(part) for part in parts if isinstance(part, (np.ndarray, list, tuple))]


def assign(target, key, value):
    """`target[key] = value`, where CuPy does the same as NumPy."""
    if not index_arrays(key):
        require(not isinstance(value, (list, tuple)), "CuPy cannot assign a sequence to a slice")
    view = target[key]
    require(np.ndim(value) <= np.ndim(view), "CuPy does not drop leading axes in an assignment")
    if _is_array(value) and np.may_share_memory(target, value):
        if index_arrays(key):
            raise StrictDeviceError("CuPy scatters from the target itself without a copy")
        copied = _is_array(view) and view.flags.c_contiguous and view.strides == value.strides
        overlap = np.may_share_memory(view, value) and view.ctypes.data != value.ctypes.data
        require(not (copied and overlap), "CuPy assigns overlapping memory with a plain memcpy")
    target[key] = value
    if index_arrays(key) and np.ndim(value):
        wanted = np.broadcast_to(value, view.shape).astype(target.dtype)
        if not np.array_equal(target[key], wanted, equal_nan=True):
            # At a repeated index any value may win on a card. Let it be the first, unlike NumPy.
            places = np.arange(target.size).reshape(target.shape)[key]
            target.flat[places.ravel()[::-1]] = wanted.ravel()[::-1]


def scatterer(ufunc):
    """NumPy's `at` for CuPy's: its atomic extremes ignore NaN."""
    return {"add": np.add, "maximum": np.fmax, "minimum": np.fmin}[ufunc].at


def as_on_a_card(name, real, args, result):
    """NumPy's new array `result`, with the dtype and contents that CuPy's would have."""
    if name in ("empty", "empty_like"):
        result.fill(np.nan if result.dtype.kind == "f" else 113)  # a pool's memory is not fresh
    kind = result.dtype.kind
    if name == "fmod" and kind in "iu":
        result[...] = np.nan_to_num(np.fmod(*args[:2], dtype=np.float64))
    if name in ("floor_divide", "__floordiv__") and kind == "f":
        result[...] = np.floor(args[0] / args[1])
    if name in ("mod", "remainder", "__mod__") and kind == "f":
        result[...] = args[0] - np.floor(args[0] / args[1]) * args[1]
    if isinstance(real, cupy.ufunc) and real.nin == 1 and _is_array(args[0]):
        loops = dict(loop.split("->") for loop in real.types)
        if loops.get(args[0].dtype.char) == "d":  # as the special functions do for float16
            result = result.astype(np.float64, copy=False)
    return result
