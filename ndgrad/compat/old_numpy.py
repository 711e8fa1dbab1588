"""Names that NumPy 1.24 and NumPy 2 removed, and that code of MXNet's time uses."""

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def _asscalar(a: NDArray[np.generic]) -> object:
    return a.item()


def _asfarray(a: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[np.generic]:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def _in1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> NDArray[np.bool_]:
    return np.isin(ar1, ar2, assume_unique, invert).ravel()


_ALIASES: dict[str, object] = {
    "float": float, "int": int, "complex": complex, "object": object, "str": str, "unicode": str,
    "float_": np.float64, "complex_": np.complex128, "cfloat": np.complex128, "bool8": np.bool_,
    "longfloat": np.longdouble, "int0": np.intp, "uint0": np.uintp, "string_": np.bytes_,
    "unicode_": np.str_, "NaN": np.nan, "NAN": np.nan, "Inf": np.inf, "Infinity": np.inf,
    "infty": np.inf, "PINF": np.inf, "NINF": -np.inf, "PZERO": 0.0, "NZERO": -0.0,
    "product": np.prod, "cumproduct": np.cumprod, "alltrue": np.all, "sometrue": np.any,
    "round_": np.round, "row_stack": np.vstack, "trapz": np.trapezoid, "mat": np.asmatrix,
    "asscalar": _asscalar, "asfarray": _asfarray, "in1d": _in1d, "math": math, "warnings": warnings,
    "AxisError": np.exceptions.AxisError, "ComplexWarning": np.exceptions.ComplexWarning,
    "RankWarning": np.exceptions.RankWarning,
    "VisibleDeprecationWarning": np.exceptions.VisibleDeprecationWarning,
}  # fmt: skip


def restore_aliases() -> None:
    for name, value in _ALIASES.items():
        vars(np).setdefault(name, value)
