"""Arithmetic, comparisons and the other functions that work entry by entry."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.array import Array
from ndgrad.core.dtypes import FLOAT64
from ndgrad.numpy import formulas
from ndgrad.numpy.indexing import nonzero
from ndgrad.numpy.operands import (
    ArrayLike,
    as_array,
    common_dtype,
    device_of,
    into,
    named,
    on_numbers,
    promoted,
    retyped,
)
from ndgrad.numpy.ufuncs import Arithmetic, comparison, property_test, unary
from ndgrad.operator.arguments import SCALAR_TYPES, as_int
from ndgrad.operator.elementwise import arithmetic

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "abs", "absolute", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "around", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "cbrt", "ceil",
    "clip", "copysign", "cos", "cosh", "deg2rad", "degrees", "divide", "equal", "exp", "expm1",
    "fabs", "fix", "floor", "floor_divide", "greater", "greater_equal", "hypot", "invert",
    "isfinite", "isinf", "isnan", "isneginf", "isposinf", "lcm", "ldexp", "left_shift", "less",
    "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "maximum", "minimum", "mod", "multiply", "nan_to_num", "negative",
    "not_equal", "polyval", "positive", "power", "rad2deg", "radians", "reciprocal", "remainder",
    "right_shift", "rint", "round", "round_", "sign", "sin", "sinh", "sqrt", "square", "subtract",
    "tan", "tanh", "true_divide", "trunc", "where",
]  # fmt: skip


def _rint(x: ndarray, out: ndarray | None = None) -> ndarray:
    """The nearest whole number. Halves go to the even one."""
    return formulas.RINT(x, out=out)


def _invert(x: ndarray, out: ndarray | None = None) -> ndarray:
    """`~x`, for integers and bools."""
    return formulas.INVERT(x, out=out)


abs = absolute = unary("absolute", nd.abs, "b")
arccos, arccosh = unary("arccos", nd.arccos), unary("arccosh", nd.arccosh)
arcsin, arcsinh = unary("arcsin", nd.arcsin), unary("arcsinh", nd.arcsinh)
arctan, arctanh = unary("arctan", nd.arctan), unary("arctanh", nd.arctanh)
cos, cosh = unary("cos", nd.cos), unary("cosh", nd.cosh)
sin, sinh = unary("sin", nd.sin), unary("sinh", nd.sinh)
tan, tanh = unary("tan", nd.tan), unary("tanh", nd.tanh)
degrees = rad2deg = unary("degrees", nd.degrees)
radians = deg2rad = unary("radians", nd.radians)
exp, expm1 = unary("exp", nd.exp), unary("expm1", nd.expm1)
log, log1p = unary("log", nd.log), unary("log1p", nd.log1p)
log2, log10 = unary("log2", nd.log2), unary("log10", nd.log10)
sqrt, cbrt = unary("sqrt", nd.sqrt), unary("cbrt", nd.cbrt)
ceil, floor = unary("ceil", nd.ceil, "b"), unary("floor", nd.floor, "b")
fix = trunc = unary("trunc", nd.trunc, "b")
fabs, rint = unary("fabs", nd.abs), unary("rint", _rint)
negative, positive = unary("negative", nd.negative, "b"), unary("positive", nd.identity, "b")
reciprocal, square = unary("reciprocal", nd.reciprocal, "i"), unary("square", nd.square, "i")
sign = unary("sign", nd.sign, "b")
invert = bitwise_not = unary("invert", _invert, "b")

ADD = Arithmetic("add", "x1 + x2", arithmetic.ADD, on_bools=arithmetic.MAXIMUM)
SUBTRACT = Arithmetic("subtract", "x1 - x2", arithmetic.SUB)
MULTIPLY = Arithmetic("multiply", "x1 * x2", arithmetic.MUL)
DIVIDE = Arithmetic("divide", "x1 / x2 as floats", arithmetic.DIV, "f")
FLOOR_DIVIDE = Arithmetic("floor_divide", "x1 // x2", formulas.FLOOR_DIVIDE, "i")
REMAINDER = Arithmetic("remainder", "x1 % x2, which has the sign of x2", formulas.REMAINDER, "i")
POWER = Arithmetic("power", "x1 ** x2", arithmetic.POWER, "i")
AND = Arithmetic("bitwise_and", "x1 & x2", formulas.BITWISE_AND)
OR = Arithmetic("bitwise_or", "x1 | x2", formulas.BITWISE_OR)
XOR = Arithmetic("bitwise_xor", "x1 ^ x2", formulas.BITWISE_XOR)
LEFT_SHIFT = Arithmetic("left_shift", "x1 << x2", arithmetic.LEFT_SHIFT, "i")
RIGHT_SHIFT = Arithmetic("right_shift", "x1 >> x2", arithmetic.RIGHT_SHIFT, "i")

add, subtract, multiply = ADD.function, SUBTRACT.function, MULTIPLY.function
divide = true_divide = DIVIDE.function
mod = remainder = REMAINDER.function
floor_divide, power = FLOOR_DIVIDE.function, POWER.function
bitwise_and, bitwise_or, bitwise_xor = AND.function, OR.function, XOR.function
left_shift, right_shift = LEFT_SHIFT.function, RIGHT_SHIFT.function
maximum = Arithmetic("maximum", "The larger of x1 and x2", arithmetic.MAXIMUM).function
minimum = Arithmetic("minimum", "The smaller of x1 and x2", arithmetic.MINIMUM).function
hypot = Arithmetic("hypot", "sqrt(x1 ** 2 + x2 ** 2)", arithmetic.HYPOT, "f").function
arctan2 = Arithmetic("arctan2", "The angle of the point (x2, x1)", formulas.ARCTAN2, "f").function
copysign = Arithmetic("copysign", "|x1| with the sign of x2", formulas.COPYSIGN, "f").function
logaddexp = Arithmetic("logaddexp", "log(exp(x1) + exp(x2))", formulas.LOGADDEXP, "f").function
lcm = Arithmetic("lcm", "The least common multiple of integers", formulas.LCM, "i").function

equal, not_equal = comparison("equal", "x1 == x2"), comparison("not_equal", "x1 != x2")
less, less_equal = comparison("less", "x1 < x2"), comparison("less_equal", "x1 <= x2")
greater, greater_equal = comparison("greater", "x1 > x2"), comparison("greater_equal", "x1 >= x2")
logical_and = comparison("logical_and", "neither operand is 0")
logical_or = comparison("logical_or", "either operand is not 0")
logical_xor = comparison("logical_xor", "just one operand is 0")
logical_not = property_test("logical_not", "x is 0")
isnan, isinf = property_test("isnan", "x is NaN"), property_test("isinf", "x is infinite")
isfinite = property_test("isfinite", "x is neither infinite nor NaN")


def isposinf(x: ArrayLike, out: ndarray | None = None) -> ndarray:
    """True where x is +inf."""
    return equal(x, np.inf, out)


def isneginf(x: ArrayLike, out: ndarray | None = None) -> ndarray:
    """True where x is -inf."""
    return equal(x, -np.inf, out)


@named
def ldexp(x1: ArrayLike, x2: ArrayLike, out: ndarray | None = None) -> ndarray:
    """x1 * 2 ** x2, with broadcasting. The exponents need not be whole."""
    ctx = device_of((x1, x2))
    # The power alone may overflow where the product does not.
    scaled = multiply(x1, power(2.0, retyped(as_array(x2, ctx), FLOAT64)))
    return into(out, retyped(scaled, common_dtype((x1, x2), "f")))


@named
def around(x: ArrayLike, decimals: int = 0, out: ndarray | None = None) -> ndarray:
    """`x` rounded to a number of decimal places, which may be negative. Halves go to even."""
    if out is None and isinstance(x, SCALAR_TYPES):
        return on_numbers("around", x, decimals)
    x, scale = as_array(x), 10.0 ** np.abs(as_int(decimals, "decimals")).item()
    if x.dtype.kind != "f" and decimals >= 0:
        return into(out, x.copy())
    wide = x if x.dtype.kind == "f" else retyped(x, FLOAT64)
    if decimals < 0:
        return into(out, retyped(rint(wide / scale) * scale, x.dtype))
    return into(out, rint(wide * scale) / scale if decimals else rint(wide))


round = round_ = around


@named
def clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """The values, limited to a range. A limit is a number, an array that broadcasts, or None."""
    a = as_array(a)
    low, high = -np.inf if a_min is None else a_min, np.inf if a_max is None else a_max
    are_numbers = isinstance(low, (int, float)) and isinstance(high, (int, float))
    if are_numbers and a._spec.dtype.kind == "f" and low <= high:  # type: ignore[operator]
        return into(out, nd.clip(a, low, high))  # type: ignore[arg-type]
    raised = a.copy() if a_min is None else maximum(a, a_min)
    return into(out, raised if a_max is None else minimum(raised, a_max))


def where(
    condition: ArrayLike, x: ArrayLike | None = None, y: ArrayLike | None = None
) -> ndarray | tuple[ndarray, ...]:
    """`x` where `condition` holds and `y` elsewhere, with broadcasting; without them, `nonzero`.

    >>> mx.np.where(mx.np.arange(3) > 0, mx.np.arange(3), -1)
    array([-1.,  1.,  2.])
    """
    if x is None and y is None:
        return nonzero(condition)
    return chosen(condition, x, y)  # type: ignore[arg-type]


def chosen(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> ndarray:
    """`where` with all its arguments."""
    if not (isinstance(condition, Array) and isinstance(x, Array) and isinstance(y, Array)):
        ctx, dtype = device_of((condition, x, y)), common_dtype((x, y))
        condition, x, y = as_array(condition, ctx), as_array(x, ctx, dtype), as_array(y, ctx, dtype)
    mask, (x, y) = as_array(condition), promoted((x, y))
    # To the operator, a vector chooses rows.
    if mask._spec.ndim == 1 and (rank := max(x._spec.ndim, y._spec.ndim)) > 1:
        mask = mask.reshape((1,) * (rank - 1) + mask.shape)
    return nd.where(mask, x, y)


@named
def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> ndarray:
    """`x` with numbers for NaN and the infinities: by default 0 and the largest that there are."""
    x = as_array(x)
    if x.dtype.kind != "f":
        return x.copy() if copy else x
    largest = float(np.finfo(x.dtype).max)
    result = chosen(isnan(x), nan, x)
    result = chosen(isposinf(x), largest if posinf is None else posinf, result)
    result = chosen(isneginf(x), -largest if neginf is None else neginf, result)
    return into(None if copy else x, result)


@named
def polyval(p: ArrayLike, x: ArrayLike) -> ndarray:
    """The polynomial with the coefficients `p`, highest power first, at `x`."""
    p, x = promoted((p, x))
    total = nd.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total
