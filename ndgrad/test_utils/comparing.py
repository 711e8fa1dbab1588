"""Comparing arrays, within tolerances that suit their dtypes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import DTYPES, DType, Shape
from ndgrad.ndarray import NDArray

__all__ = [
    "almost_equal", "assert_allclose", "assert_almost_equal", "assert_almost_equal_ignore_nan",
    "assert_almost_equal_with_err", "assert_exception", "checkShapes", "compare_ndarray_tuple",
    "default_atols", "default_dtype", "default_numeric_eps", "default_rtols", "effective_dtype",
    "get_atol", "get_etol", "get_rtol", "get_tolerance", "get_tols", "locationError", "same",
    "same_array",
]  # fmt: skip

# Relative and absolute tolerance, by the size of a float.
_TOLERANCES = {2: (1e-2, 1e-1), 4: (1e-4, 1e-3), 8: (1e-5, 1e-20)}


def on_host(value: Buffer | NDArray | Sequence[float | Sequence[float]]) -> Buffer:
    return value.asnumpy() if isinstance(value, NDArray) else np.asarray(value)


def same(a: Any, b: Any) -> bool:
    """Whether shapes and values are equal."""
    return bool(np.array_equal(on_host(a), on_host(b)))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Assert `|a - b| <= atol + rtol * |b|`. Tolerances default by the narrower float dtype.

    A failure lists up to `mismatches[0]` entries that differ, the worst first.
    """
    a, b = on_host(a), on_host(b)
    stretches = all(
        m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False)
    )
    if a.shape != b.shape and not (use_broadcast and stretches):
        raise AssertionError(f"{names[0]} has shape {a.shape}, but {names[1]} has {b.shape}")
    widths = [x.dtype.itemsize for x in (a, b) if x.dtype.kind == "f"]
    defaults = _TOLERANCES[min(*widths, 8)] if widths else (0, 0)
    rtol, atol = defaults[0] if rtol is None else rtol, defaults[1] if atol is None else atol
    a, b = np.broadcast_arrays(np.atleast_1d(a), np.atleast_1d(b))
    wrong = ~np.isclose(a, b, rtol, atol, equal_nan) if rtol or atol or widths else a != b
    if wrong.any():
        with np.errstate(all="ignore"):
            worst = np.argsort(-np.abs(a[wrong].astype(float) - b[wrong]))[: mismatches[0]]
        places = [tuple(place) for place in np.argwhere(wrong)[worst].tolist()]
        raise AssertionError(
            f"{names[0]} and {names[1]} differ in {wrong.sum()} of {wrong.size} entries "
            f"(rtol={rtol}, atol={atol}):"
            + "".join(f"\n  at {place}: {a[place]} and {b[place]}" for place in places)
        )


def almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `assert_almost_equal` would pass."""
    try:
        assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan, use_broadcast=use_broadcast)
    except AssertionError:
        return False
    return True


def default_dtype() -> type[np.float32]:
    """That of arrays that are made without one."""
    return np.float32


def default_rtols() -> dict[DType, float]:
    """The relative tolerance for each dtype."""
    return {x: _TOLERANCES[x.itemsize][0] if x.kind == "f" else 0 for x in DTYPES}


def default_atols() -> dict[DType, float]:
    """The absolute tolerance for each dtype."""
    return {x: _TOLERANCES[x.itemsize][1] if x.kind == "f" else 0 for x in DTYPES}


def default_numeric_eps() -> dict[DType, float]:
    """The step of finite differences for each float dtype."""
    return {np.dtype("float16"): 2**-6, np.dtype("float32"): 2**-9, np.dtype("float64"): 2**-14}


def effective_dtype(dat: Buffer | NDArray) -> DType:
    """The dtype whose precision the array has."""
    return np.dtype(dat.dtype)


def get_tolerance(
    dat: Buffer | NDArray,
    tol: float | Mapping[DType, float] | None,
    default_tol: Mapping[DType, float],
) -> float:
    """`tol` if it is a number, or the entry for the array's dtype there or in `default_tol`."""
    if isinstance(tol, (int, float, np.number)):
        return float(tol)
    return {**default_tol, **(tol or {})}[effective_dtype(dat)]


def get_tols(x: Any, y: Any, rtol: Any, atol: Any) -> tuple[float, float]:
    """The relative and absolute tolerance: those given, or the looser of the two arrays'."""
    pair = on_host(x), on_host(y)
    return (
        max(get_tolerance(each, rtol, default_rtols()) for each in pair),
        max(get_tolerance(each, atol, default_atols()) for each in pair),
    )


def get_rtol(rtol: float | None = None, dtype: DTypeLike = np.float64) -> float:
    """`rtol`, or the default for `dtype`."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_atol(atol: float | None = None, dtype: DTypeLike = np.float64) -> float:
    """`atol`, or the default for `dtype`."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_etol(etol: float | None = None) -> float:
    """The share of entries that may differ: `etol`, or 0."""
    return etol or 0


def assert_allclose(
    a: Any, b: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True
) -> None:
    """`assert_almost_equal`, with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_ignore_nan(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
) -> None:
    """`assert_almost_equal`, apart from the places where either is NaN."""
    a, b = on_host(a), on_host(b)
    kept = ~(np.isnan(a) | np.isnan(b))
    assert_almost_equal(np.where(kept, a, 0), np.where(kept, b, 0), rtol, atol, names)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    etol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """`assert_almost_equal`, except for a share `etol` of the entries."""
    close = np.isclose(on_host(a), on_host(b), *get_tols(a, b, rtol, atol), equal_nan)
    if (~close).sum() > get_etol(etol) * close.size:
        assert_almost_equal(a, b, rtol, atol, names, equal_nan, mismatches=mismatches)


def assert_exception(
    f: Callable[..., object], exception_type: Any, *args: object, **kwargs: object
) -> None:
    """Assert that `f(*args, **kwargs)` raises an `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{exception_type} was not raised")


def checkShapes(a: Buffer | NDArray, b: Buffer | NDArray) -> None:
    """Assert that two arrays have one shape."""
    if a.shape != b.shape:
        raise AssertionError(f"the shapes {a.shape} and {b.shape} differ")


def locationError(
    a: Buffer, b: Buffer, index: Shape, names: Sequence[str], maxError: bool = False
) -> str:
    """A line that shows the entries of two arrays at one place."""
    what = "largest error" if maxError else "error"
    return f"{what} at {index}: {names[0]}={a[index]}, {names[1]}={b[index]}"


def compare_ndarray_tuple(
    t1: Any, t2: Any, rtol: float | None = None, atol: float | None = None
) -> None:
    """`assert_almost_equal` of arrays in nested tuples. None matches anything."""
    if isinstance(t1, tuple) and t2 is not None:
        for pair in zip(t1, t2, strict=True):
            compare_ndarray_tuple(*pair, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether two arrays show the same memory, so that a write to one changes the other."""
    saved = array1.copy()
    if not same(saved, array2):
        return False
    (saved == 0).astype(saved.dtype).copyto(array1)  # which differs in every entry
    follows = same(array1, array2)
    saved.copyto(array1)
    return follows
