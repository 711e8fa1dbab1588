"""Small entrywise operators, some with a gradient that is not their derivative."""

from __future__ import annotations

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import INT32
from ndgrad.core.spec import Shaped
from ndgrad.operator.arguments import as_float
from ndgrad.operator.builtin import builtin
from ndgrad.operator.elementwise import maths
from ndgrad.operator.elementwise.families import (
    Entrywise,
    differentiate,
    keep_sparse,
    unary,
    unchanged,
)
from ndgrad.operator.elementwise.signatures import UnaryFunction
from ndgrad.operator.plan import Typed
from ndgrad.operator.registry import FUNCTIONS, OPERATORS, public

__all__ = ["allclose", "gradientmultiplier", "quadratic", "round_ste", "sign_ste"]


def _straight_through(function: UnaryFunction) -> UnaryFunction:
    name = function.__name__  # type: ignore[attr-defined]
    operator = OPERATORS[FUNCTIONS[name].operator]
    assert isinstance(operator, Entrywise)
    doc = (
        f"Compute `{name}(data)`, but pass the gradient back unchanged.\n\n"
        "This is the straight-through estimator, which lets quantised and binary networks train."
    )
    alias = f"_contrib_{name}_ste"
    return unary(
        f"{name}_ste", doc, operator.formula, unchanged, alias, keeps_zero=True, exact=True
    )


round_ste, sign_ste = _straight_through(maths.round), _straight_through(maths.sign)


@public("gradientmultiplier", "_contrib_gradientmultiplier")
def gradientmultiplier(
    data: Array[A],
    scalar: float = 1.0,
    is_int: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Copy an array, and multiply its gradient by `scalar` in the backward pass.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: Floats of any shape.
        scalar: The factor on the gradient. With -1, this is a gradient reversal layer.
        is_int: Accepted for compatibility; it has no effect.
    """
    return _multiplier(data, params=(scalar,), out=out)


_multiplier = Entrywise("gradientmultiplier", lambda xp, x, scalar: x * 1, dtypes="float")
_multiplier.check(lambda x, scalar: (as_float(scalar, "scalar"),))
keep_sparse(_multiplier, always=True)
differentiate(_multiplier, lambda xp, dy, scalar: dy * scalar, saves=())


@public("quadratic", "_contrib_quadratic")
def quadratic(
    data: Array[A],
    a: float = 0.0,
    b: float = 0.0,
    c: float = 0.0,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Compute `a * x**2 + b * x + c` for each element `x`.

    Storage types: CSR and row-sparse stay sparse if `c` is 0.

    Args:
        data: Floats of any shape.
        a: The coefficient of `x**2`.
        b: The coefficient of `x`.
        c: The constant term.
    """
    return _quadratic(data, params=(a, b, c), out=out)


_quadratic = Entrywise("quadratic", lambda xp, x, a, b, c: (a * x + b) * x + c, dtypes="float")
_quadratic.check(lambda x, a, b, c: tuple(map(as_float, (a, b, c), "abc")))
keep_sparse(_quadratic)
differentiate(_quadratic, lambda xp, dy, x, a, b, c: dy * (2 * a * x + b))


@public("allclose", "_contrib_allclose")
def allclose(
    a: Array[A],
    b: Array[A],
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = True,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Test whether `abs(a - b) <= atol + rtol * abs(b)` holds for every element.

    Storage types: dense only.

    Args:
        a: An array of any shape.
        b: An array of the same shape and dtype.
        rtol: The relative tolerance.
        atol: The absolute tolerance.
        equal_nan: Whether two NaNs count as close.

    Returns:
        An int32 array of shape `(1,)`, which holds 1 or 0.
    """
    return _allclose(a, b, params=(rtol, atol, equal_nan), out=out)


@builtin("allclose", lambda *args: Typed((1,), INT32), flat=True)
def _allclose(xp: Xp, a: Buffer, b: Buffer, rtol: float, atol: float, equal_nan: bool) -> Buffer:
    return xp.isclose(a, b, rtol, atol, equal_nan).reshape(1, a.size).all(axis=1).astype(INT32)


@_allclose.check
def _check_allclose(
    a: Shaped, b: Shaped, rtol: float, atol: float, equal_nan: bool
) -> tuple[float, float, bool]:
    if a.shape != b.shape:
        raise ValueError("the shapes differ")
    return as_float(rtol, "rtol", least=0), as_float(atol, "atol", least=0), bool(equal_nan)
