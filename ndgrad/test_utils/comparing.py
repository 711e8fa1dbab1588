"""Comparing arrays, within tolerances that suit their dtypes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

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

Comparable: TypeAlias = NDArray | ArrayLike
Tolerance: TypeAlias = float | Mapping[DType, float] | None

# Relative and absolute tolerance, by the size of a float.
_TOLERANCES = {2: (1e-2, 1e-1), 4: (1e-4, 1e-3), 8: (1e-5, 1e-20)}


def on_host(value: Comparable) -> Buffer:
    return value.asnumpy() if isinstance(value, NDArray) else np.asarray(value)


def same(a: Comparable, b: Comparable) -> bool:
    """Whether two arrays have the same shape and exactly the same values.

    Args:
        a: An array of ours or of NumPy's, or a nested list.
        b: The reference, likewise.
    """
    return bool(np.array_equal(on_host(a), on_host(b)))


def assert_almost_equal(
    a: Comparable,
    b: Comparable,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Assert `|a - b| <= atol + rtol * |b|` for every entry. A failure lists the worst ones.

    Args:
        a: An array of ours or of NumPy's, or a nested list.
        b: The reference, likewise.
        rtol: The tolerance relative to `|b|`. By default it is 1e-2, 1e-4 or 1e-5, as the narrower
            float dtype is float16, float32 or float64; and 0 for integers.
        atol: The absolute tolerance. By default it is 0.1, 1e-3 or 1e-20, likewise.
        names: What to call the two arrays in the message.
        equal_nan: Whether NaN counts as equal to NaN.
        use_broadcast: Whether shapes may differ, if they broadcast together.
        mismatches: A pair, whose first number is the most entries that a failure lists. The second
            is a limit on MXNet's search, which is not needed.

    Examples:
        >>> mx.test_utils.assert_almost_equal(mx.nd.array([1, 2]) / 3, [0.3333, 0.6667])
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
    a: Comparable,
    b: Comparable,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` holds for every entry.

    Args:
        a: An array of ours or of NumPy's, or a nested list.
        b: The reference, likewise.
        rtol: The tolerance relative to `|b|`. By default it is 1e-2, 1e-4 or 1e-5, as the narrower
            float dtype is float16, float32 or float64; and 0 for integers.
        atol: The absolute tolerance. By default it is 0.1, 1e-3 or 1e-20, likewise.
        equal_nan: Whether NaN counts as equal to NaN.
        use_broadcast: Whether shapes may differ, if they broadcast together.
    """
    try:
        assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan, use_broadcast=use_broadcast)
    except AssertionError:
        return False
    return True


def default_dtype() -> type[np.float32]:
    """The dtype of arrays that are made without one: float32."""
    return np.float32


def default_rtols() -> dict[DType, float]:
    """A dict with the default relative tolerance for each dtype."""
    return {x: _TOLERANCES[x.itemsize][0] if x.kind == "f" else 0 for x in DTYPES}


def default_atols() -> dict[DType, float]:
    """A dict with the default absolute tolerance for each dtype."""
    return {x: _TOLERANCES[x.itemsize][1] if x.kind == "f" else 0 for x in DTYPES}


def default_numeric_eps() -> dict[DType, float]:
    """A dict with the default step of finite differences for each float dtype."""
    return {np.dtype("float16"): 2**-6, np.dtype("float32"): 2**-9, np.dtype("float64"): 2**-14}


def effective_dtype(dat: Buffer | NDArray) -> DType:
    """The dtype whose precision an array has, which is always its own.

    Args:
        dat: An array of ours or of NumPy's.
    """
    return np.dtype(dat.dtype)


def get_tolerance(
    dat: Buffer | NDArray,
    tol: Tolerance,
    default_tol: Mapping[DType, float],
) -> float:
    """The tolerance that applies to an array.

    Args:
        dat: An array of ours or of NumPy's.
        tol: A number, which is returned; a dict by dtype; or None.
        default_tol: A dict by dtype, for where `tol` has no answer.
    """
    if isinstance(tol, (int, float, np.number)):
        return float(tol)
    return {**default_tol, **(tol or {})}[effective_dtype(dat)]


def get_tols(x: Comparable, y: Comparable, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The relative and the absolute tolerance for two arrays: the looser of those for each dtype.

    Args:
        x: An array of ours or of NumPy's, or a nested list.
        y: The other array.
        rtol: A number, a dict by dtype, or None for `default_rtols`.
        atol: A number, a dict by dtype, or None for `default_atols`.
    """
    pair = on_host(x), on_host(y)
    return (
        max(get_tolerance(each, rtol, default_rtols()) for each in pair),
        max(get_tolerance(each, atol, default_atols()) for each in pair),
    )


def get_rtol(rtol: float | None = None, dtype: DTypeLike = np.float64) -> float:
    """A relative tolerance, or the default for a dtype.

    Args:
        rtol: The tolerance to return, unless it is None.
        dtype: The dtype whose default applies.
    """
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_atol(atol: float | None = None, dtype: DTypeLike = np.float64) -> float:
    """An absolute tolerance, or the default for a dtype.

    Args:
        atol: The tolerance to return, unless it is None.
        dtype: The dtype whose default applies.
    """
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_etol(etol: float | None = None) -> float:
    """The fraction of entries that may differ, with 0 in place of None.

    Args:
        etol: A fraction, or None.
    """
    return etol or 0


def assert_allclose(
    a: Comparable, b: Comparable, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True
) -> None:
    """Assert `|a - b| <= atol + rtol * |b|` for every entry, with strict default tolerances.

    Args:
        a: An array of ours or of NumPy's, or a nested list.
        b: The reference, likewise.
        rtol: The tolerance relative to `|b|`.
        atol: The absolute tolerance.
        equal_nan: Whether NaN counts as equal to NaN.
    """
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_ignore_nan(
    a: Comparable,
    b: Comparable,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
) -> None:
    """Assert `|a - b| <= atol + rtol * |b|`, except where either array is NaN.

    Args:
        a: An array of ours or of NumPy's, or a nested list.
        b: The reference, likewise.
        rtol: The tolerance relative to `|b|`. By default it is 1e-2, 1e-4 or 1e-5, as the narrower
            float dtype is float16, float32 or float64; and 0 for integers.
        atol: The absolute tolerance. By default it is 0.1, 1e-3 or 1e-20, likewise.
        names: What to call the two arrays in the message.
    """
    a, b = on_host(a), on_host(b)
    kept = ~(np.isnan(a) | np.isnan(b))
    assert_almost_equal(np.where(kept, a, 0), np.where(kept, b, 0), rtol, atol, names)


def assert_almost_equal_with_err(
    a: Comparable,
    b: Comparable,
    rtol: float | None = None,
    atol: float | None = None,
    etol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Assert `|a - b| <= atol + rtol * |b|` for all but a fraction of the entries.

    Args:
        a: An array of ours or of NumPy's, or a nested list.
        b: The reference, likewise.
        rtol: The tolerance relative to `|b|`. By default it is 1e-2, 1e-4 or 1e-5, as the narrower
            float dtype is float16, float32 or float64; and 0 for integers.
        atol: The absolute tolerance. By default it is 0.1, 1e-3 or 1e-20, likewise.
        etol: The fraction of entries that may differ; 0 by default.
        names: What to call the two arrays in the message.
        equal_nan: Whether NaN counts as equal to NaN.
        mismatches: A pair, whose first number is the most entries that a failure lists. The second
            is a limit on MXNet's search, which is not needed.
    """
    close = np.isclose(on_host(a), on_host(b), *get_tols(a, b, rtol, atol), equal_nan)
    if (~close).sum() > get_etol(etol) * close.size:
        assert_almost_equal(a, b, rtol, atol, names, equal_nan, mismatches=mismatches)


def assert_exception(
    f: Callable[..., object],
    exception_type: type[BaseException] | tuple[type[BaseException], ...],
    *args: object,
    **kwargs: object,
) -> None:
    """Assert that a call raises an exception.

    Args:
        f: The function to call.
        exception_type: The class of exception that is expected, or a tuple of them.
        *args: Arguments for `f`.
        **kwargs: Keyword arguments for `f`.
    """
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{exception_type} was not raised")


def checkShapes(a: Buffer | NDArray, b: Buffer | NDArray) -> None:
    """Assert that two arrays have the same shape.

    Args:
        a: An array of ours or of NumPy's.
        b: The other.
    """
    if a.shape != b.shape:
        raise AssertionError(f"the shapes {a.shape} and {b.shape} differ")


def locationError(
    a: Buffer, b: Buffer, index: Shape, names: Sequence[str], maxError: bool = False
) -> str:
    """A line of text that shows the entries of two arrays at one place.

    Args:
        a: A NumPy array.
        b: The other.
        index: The place, as an index for each axis.
        names: What to call the two arrays in the message.
        maxError: Whether to call it the largest error.
    """
    what = "largest error" if maxError else "error"
    return f"{what} at {index}: {names[0]}={a[index]}, {names[1]}={b[index]}"


def compare_ndarray_tuple(
    t1: Any, t2: Any, rtol: float | None = None, atol: float | None = None
) -> None:
    """Assert that arrays in nested tuples, such as optimizer states, are almost equal.

    Args:
        t1: An array, None, or a tuple of these. None matches anything.
        t2: The reference, with the same structure.
        rtol: The relative tolerance; by default that of `assert_almost_equal`.
        atol: The absolute tolerance, likewise.
    """
    if isinstance(t1, tuple) and t2 is not None:
        for pair in zip(t1, t2, strict=True):
            compare_ndarray_tuple(*pair, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether two arrays show the same memory, so that a write to one changes the other.

    Args:
        array1: An array, which is written to and then restored.
        array2: The other array.
    """
    saved = array1.copy()
    if not same(saved, array2):
        return False
    (saved == 0).astype(saved.dtype).copyto(array1)  # which differs in every entry
    follows = same(array1, array2)
    saved.copyto(array1)
    return follows
