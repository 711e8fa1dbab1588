"""Functions that work entry by entry, and comparisons with a tolerance."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ndgrad.core.dtypes import DType
from ndgrad.numpy.fallback import array_through_numpy, through_numpy
from ndgrad.numpy.operands import ArrayLike

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "allclose", "array_equal", "array_equiv", "divmod", "float_power", "frexp", "heaviside", "i0",
    "isclose", "min_scalar_type", "modf", "packbits", "real", "signbit", "spacing", "unpackbits",
]  # fmt: skip


def isclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> ndarray:
    """True where `|a - b| <= atol + rtol * |b|`.

    NumPy computes it, on the CPU.

    Args:
        a: An array or a nested list.
        b: The reference values, which broadcast against `a`.
        rtol: The tolerance relative to `|b|`.
        atol: The absolute tolerance.
        equal_nan: Whether NaN counts as equal to NaN.
    """
    return array_through_numpy(np.isclose, a, b, rtol, atol, equal_nan)


def allclose(
    a: ArrayLike, b: ArrayLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` holds for every entry.

    NumPy computes it, on the CPU.

    Args:
        a: An array or a nested list.
        b: The reference values, which broadcast against `a`.
        rtol: The tolerance relative to `|b|`.
        atol: The absolute tolerance.
        equal_nan: Whether NaN counts as equal to NaN.
    """
    return through_numpy(np.allclose, a, b, rtol, atol, equal_nan)  # type: ignore[no-any-return]


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and the same entries.

    NumPy computes it, on the CPU.

    Args:
        a1: An array or a nested list.
        a2: The array to compare it with.
        equal_nan: Whether NaN counts as equal to NaN.
    """
    return through_numpy(np.array_equal, a1, a2, equal_nan)  # type: ignore[no-any-return]


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Whether two arrays broadcast together, and then have the same entries.

    NumPy computes it, on the CPU.

    Args:
        a1: An array or a nested list.
        a2: The array to compare it with.
    """
    return through_numpy(np.array_equiv, a1, a2)  # type: ignore[no-any-return]


def divmod(x1: ArrayLike, x2: ArrayLike, **options: object) -> tuple[ndarray, ndarray]:
    """The quotient `x1 // x2` and the remainder `x1 % x2`, as a pair.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Python's `divmod(x1, x2)` gives the same for an array, with gradients.

    Args:
        x1: An array or a nested list.
        x2: The second operand, which broadcasts against `x1`.
        **options: The keywords of a NumPy ufunc, such as `dtype`, `casting` and `where`.
    """
    return through_numpy(np.divmod, x1, x2, **options)  # type: ignore[no-any-return]


def modf(x: ArrayLike, **options: object) -> tuple[ndarray, ndarray]:
    """The fractional and the whole part of each entry, as a pair. Both have the sign of `x`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: An array or a nested list.
        **options: The keywords of a NumPy ufunc, such as `dtype`, `casting` and `where`.
    """
    return through_numpy(np.modf, x, **options)  # type: ignore[no-any-return]


def frexp(x: ArrayLike, **options: object) -> tuple[ndarray, ndarray]:
    """The pair `(m, e)` with `x = m * 2**e`, int32 `e`, and `|m|` in [0.5, 1) unless `x` is 0.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: An array or a nested list.
        **options: The keywords of a NumPy ufunc, such as `dtype`, `casting` and `where`.
    """
    return through_numpy(np.frexp, x, **options)  # type: ignore[no-any-return]


def float_power(
    x1: ArrayLike, x2: ArrayLike, out: ndarray | None = None, **options: object
) -> ndarray:
    """`x1 ** x2`, computed and returned in float64.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x1: An array or a nested list.
        x2: The second operand, which broadcasts against `x1`.
        **options: The keywords of a NumPy ufunc, such as `dtype`, `casting` and `where`.
    """
    return array_through_numpy(np.float_power, x1, x2, out=out, **options)


def heaviside(
    x1: ArrayLike, x2: ArrayLike, out: ndarray | None = None, **options: object
) -> ndarray:
    """The step function: 0 where `x1 < 0`, `x2` where `x1 == 0`, and 1 where `x1 > 0`.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x1: An array or a nested list.
        x2: The second operand, which broadcasts against `x1`.
        **options: The keywords of a NumPy ufunc, such as `dtype`, `casting` and `where`.
    """
    return array_through_numpy(np.heaviside, x1, x2, out=out, **options)


def i0(x: ArrayLike) -> ndarray:
    """The modified Bessel function of the first kind and of order 0.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: An array or a nested list.
    """
    return array_through_numpy(np.i0, x)


def real(val: ArrayLike) -> ndarray:
    """The real part, which is a copy, since arrays cannot be complex.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        val: An array or a nested list.
    """
    return array_through_numpy(np.real, val)


def signbit(x: ArrayLike, out: ndarray | None = None, **options: object) -> ndarray:
    """True where the sign bit is set: for negative numbers and for -0.0.

    NumPy computes it, on the CPU.

    Args:
        x: An array or a nested list.
        **options: The keywords of a NumPy ufunc, such as `dtype`, `casting` and `where`.
    """
    return array_through_numpy(np.signbit, x, out=out, **options)


def spacing(x: ArrayLike, out: ndarray | None = None, **options: object) -> ndarray:
    """The signed distance from each entry to the next float further from 0.

    NumPy computes it, on the CPU. It has no gradient, and raises if it would cut one off.

    Args:
        x: An array or a nested list.
        **options: The keywords of a NumPy ufunc, such as `dtype`, `casting` and `where`.
    """
    return array_through_numpy(np.spacing, x, out=out, **options)


def min_scalar_type(a: ArrayLike) -> DType:
    """The smallest NumPy dtype that holds a number, or an array's own dtype.

    NumPy computes it, on the CPU.

    It may be one that arrays cannot have, such as uint16.

    Args:
        a: A number or an array.
    """
    return through_numpy(np.min_scalar_type, a)  # type: ignore[no-any-return]


def packbits(a: ArrayLike, axis: int | None = None, bitorder: str = "big") -> ndarray:
    """Pack each 8 entries into the bits of a uint8, with zeros after the last.

    NumPy computes it, on the CPU.

    Args:
        a: Integers or bools. An entry that is not 0 sets its bit.
        axis: The axis to pack. None flattens `a` first.
        bitorder: "big" puts the first entry in the highest bit, and "little" in the lowest.
    """
    return array_through_numpy(np.packbits, a, axis=axis, bitorder=bitorder)


def unpackbits(
    a: ArrayLike, axis: int | None = None, count: ArrayLike | None = None, bitorder: str = "big"
) -> ndarray:
    """Expand each uint8 into 8 entries of 0 or 1.

    NumPy computes it, on the CPU.

    Args:
        a: An array of uint8.
        axis: The axis that grows. None flattens `a` first.
        count: How many bits to keep along it, or if negative, how many to drop from the end.
        bitorder: "big" gives the highest bit first, and "little" the lowest.
    """
    return array_through_numpy(np.unpackbits, a, axis=axis, count=count, bitorder=bitorder)
