"""The financial functions that NumPy once had, by the package `numpy-financial`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ndgrad.core.critical import import_late
from ndgrad.core.errors import MXNetError
from ndgrad.numpy.fallback import through_numpy
from ndgrad.numpy.operands import ArrayLike

__all__ = ["mirr", "npv", "ppmt", "pv", "rate"]


def _from_package(name: str) -> Callable[..., object]:
    try:
        return getattr(import_late("numpy_financial"), name)  # type: ignore[no-any-return]
    except ImportError:
        raise MXNetError(f"{name}: it has left NumPy; install numpy-financial") from None


def npv(rate: ArrayLike, values: ArrayLike) -> Any:
    """The net present value, `sum(values[t] / (1 + rate)**t)`.

    It needs the package `numpy-financial`, which computes it on the CPU. It has no gradient, and
    raises if it would cut one off.

    Args:
        rate: The interest rate for one period.
        values: The cash flow of each period, starting now. Payments are negative.
    """
    return through_numpy(_from_package("npv"), rate, values)


def mirr(values: ArrayLike, finance_rate: ArrayLike, reinvest_rate: ArrayLike) -> Any:
    """The modified internal rate of return of some cash flows.

    It needs the package `numpy-financial`, which computes it on the CPU. It has no gradient, and
    raises if it would cut one off.

    Args:
        values: The cash flow of each period, starting now. Payments are negative.
        finance_rate: The interest rate that is paid on negative flows.
        reinvest_rate: The interest rate that positive flows earn.
    """
    return through_numpy(_from_package("mirr"), values, finance_rate, reinvest_rate)


def ppmt(
    rate: ArrayLike,
    per: ArrayLike,
    nper: ArrayLike,
    pv: ArrayLike,
    fv: ArrayLike = 0,
    when: str = "end",
) -> Any:
    """The part of one payment on a loan that repays the principal.

    It needs the package `numpy-financial`, which computes it on the CPU. It has no gradient, and
    raises if it would cut one off.

    Args:
        rate: The interest rate for one period.
        per: The number of the period, from 1.
        nper: The number of periods.
        pv: The present value.
        fv: The future value, after the last payment.
        when: Whether payments are due at the "begin" or the "end" of a period.
    """
    return through_numpy(_from_package("ppmt"), rate, per, nper, pv, fv, when)


def pv(
    rate: ArrayLike, nper: ArrayLike, pmt: ArrayLike, fv: ArrayLike = 0, when: str = "end"
) -> Any:
    """The present value of a series of equal payments and a future value.

    It needs the package `numpy-financial`, which computes it on the CPU. It has no gradient, and
    raises if it would cut one off.

    Args:
        rate: The interest rate for one period.
        nper: The number of periods.
        pmt: The payment in each period.
        fv: The future value, after the last payment.
        when: Whether payments are due at the "begin" or the "end" of a period.
    """
    return through_numpy(_from_package("pv"), rate, nper, pmt, fv, when)


def rate(
    nper: ArrayLike,
    pmt: ArrayLike,
    pv: ArrayLike,
    fv: ArrayLike,
    when: str = "end",
    guess: float | None = None,
    tol: float | None = None,
    maxiter: int = 100,
) -> Any:
    """The interest rate for one period at which payments turn a present value into a future one.

    It needs the package `numpy-financial`, which computes it on the CPU. It has no gradient, and
    raises if it would cut one off.

    Args:
        nper: The number of periods.
        pmt: The payment in each period.
        pv: The present value.
        fv: The future value, after the last payment.
        when: Whether payments are due at the "begin" or the "end" of a period.
        guess: Where Newton's method starts; 0.1 by default.
        tol: The step at which it stops; 1e-6 by default.
        maxiter: The most steps that it takes.
    """
    return through_numpy(_from_package("rate"), nper, pmt, pv, fv, when, guess, tol, maxiter)
