"""Arithmetic, comparisons and the other functions that work entry by entry."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.array import Array
from ndgrad.core.dtypes import FLOAT64, DType
from ndgrad.numpy import formulas
from ndgrad.numpy.indexing import nonzero
from ndgrad.numpy.operands import (
    ArrayLike,
    DTypeLike,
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
    "not_equal", "polyval", "positive", "power", "promote_types", "rad2deg", "radians",
    "reciprocal", "remainder", "result_type", "right_shift", "rint", "round", "round_", "sign",
    "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh", "true_divide", "trunc", "where",
]  # fmt: skip


def _rint(x: ndarray, out: ndarray | None = None) -> ndarray:
    return formulas.RINT(x, out=out)


def _invert(x: ndarray, out: ndarray | None = None) -> ndarray:
    return formulas.INVERT(x, out=out)


_FLAT = "\n\nIts gradient is zero."
_TIES = "\n\nNaN in either operand gives NaN. Where the two are equal, `x1` gets the gradient."
_WHOLE = "\n\nFloats are refused, so it has no gradient."
_BY_ZERO = "\n\nFor integers, a divisor of 0 gives 0."

abs = absolute = unary("absolute", "The absolute value `|x|`. Its gradient at 0 is 0.", nd.abs, "b")
fabs = unary("fabs", "The absolute value `|x|`, as floats. Its gradient at 0 is 0.", nd.abs)
sin = unary("sin", "The sine of each angle, given in radians.", nd.sin)
cos = unary("cos", "The cosine of each angle, given in radians.", nd.cos)
tan = unary("tan", "The tangent of each angle, given in radians.", nd.tan)
arcsin = unary("arcsin", "The angle from -pi/2 to pi/2 whose sine is `x`.", nd.arcsin)
arccos = unary("arccos", "The angle from 0 to pi whose cosine is `x`.", nd.arccos)
arctan = unary("arctan", "The angle from -pi/2 to pi/2 whose tangent is `x`.", nd.arctan)
sinh = unary("sinh", "The hyperbolic sine, `(exp(x) - exp(-x)) / 2`.", nd.sinh)
cosh = unary("cosh", "The hyperbolic cosine, `(exp(x) + exp(-x)) / 2`.", nd.cosh)
tanh = unary("tanh", "The hyperbolic tangent, `sinh(x) / cosh(x)`.", nd.tanh)
arcsinh = unary("arcsinh", "The inverse of `sinh`, `log(x + sqrt(x**2 + 1))`.", nd.arcsinh)
arccosh = unary("arccosh", "The inverse of `cosh`, `log(x + sqrt(x**2 - 1))`.", nd.arccosh)
arctanh = unary("arctanh", "The inverse of `tanh`, `log((1 + x) / (1 - x)) / 2`.", nd.arctanh)
degrees = rad2deg = unary("degrees", "Radians as degrees, `x * 180 / pi`.", nd.degrees)
radians = deg2rad = unary("radians", "Degrees as radians, `x * pi / 180`.", nd.radians)
exp = unary("exp", "The exponential, `e ** x`.", nd.exp)
expm1 = unary("expm1", "`exp(x) - 1`, which stays accurate for `x` near 0.", nd.expm1)
log = unary("log", "The natural logarithm. It is -inf at 0, and NaN below 0.", nd.log)
log1p = unary("log1p", "`log(1 + x)`, which stays accurate for `x` near 0.", nd.log1p)
log2 = unary("log2", "The logarithm to base 2.", nd.log2)
log10 = unary("log10", "The logarithm to base 10.", nd.log10)
sqrt = unary("sqrt", "The square root. It is NaN below 0.", nd.sqrt)
cbrt = unary("cbrt", "The real cube root, which has the sign of `x`.", nd.cbrt)
ceil = unary("ceil", "Each entry rounded up to a whole number." + _FLAT, nd.ceil, "b")
floor = unary("floor", "Each entry rounded down to a whole number." + _FLAT, nd.floor, "b")
fix = trunc = unary("trunc", "Each entry rounded towards 0." + _FLAT, nd.trunc, "b")
rint = unary("rint", "The nearest whole number. Halves go to the even one." + _FLAT, _rint)
sign = unary(
    "sign", "-1 for a negative entry, 1 for a positive, and 0 for 0." + _FLAT, nd.sign, "b"
)
negative = unary("negative", "`-x`. Bools are refused.", nd.negative, "b")
positive = unary("positive", "`+x`, which is a copy.", nd.identity, "b")
square = unary("square", "`x * x`.", nd.square, "i")
reciprocal = unary(
    "reciprocal", "`1 / x`. For integers it is an integer, and 0 is refused.", nd.reciprocal, "i"
)
invert = bitwise_not = unary("invert", "`~x`, which flips every bit." + _WHOLE, _invert, "b")

ADD = Arithmetic(
    "add",
    "`x1 + x2`. For two bools it is their logical or.",
    arithmetic.ADD,
    on_bools=arithmetic.MAXIMUM,
)
SUBTRACT = Arithmetic("subtract", "`x1 - x2`. Two bools are refused.", arithmetic.SUB)
MULTIPLY = Arithmetic("multiply", "`x1 * x2`, entry by entry.", arithmetic.MUL)
DIVIDE = Arithmetic(
    "divide", "`x1 / x2`, which gives floats even for integers.", arithmetic.DIV, "f"
)
FLOOR_DIVIDE = Arithmetic(
    "floor_divide",
    "`x1 // x2`, the quotient rounded down." + _BY_ZERO + _FLAT,
    formulas.FLOOR_DIVIDE,
    "i",
)
REMAINDER = Arithmetic(
    "remainder", "`x1 % x2`, which has the sign of `x2`." + _BY_ZERO, formulas.REMAINDER, "i"
)
POWER = Arithmetic(
    "power", "`x1 ** x2`. Negative integer powers of integers are refused.", arithmetic.POWER, "i"
)
AND = Arithmetic("bitwise_and", "`x1 & x2`, the bits set in both." + _WHOLE, formulas.BITWISE_AND)
OR = Arithmetic("bitwise_or", "`x1 | x2`, the bits set in either." + _WHOLE, formulas.BITWISE_OR)
XOR = Arithmetic("bitwise_xor", "`x1 ^ x2`, the bits that differ." + _WHOLE, formulas.BITWISE_XOR)
LEFT_SHIFT = Arithmetic(
    "left_shift", "`x1 << x2`, which is `x1 * 2**x2`." + _WHOLE, arithmetic.LEFT_SHIFT, "i"
)
RIGHT_SHIFT = Arithmetic(
    "right_shift", "`x1 >> x2`, which is `x1 // 2**x2`." + _WHOLE, arithmetic.RIGHT_SHIFT, "i"
)

add, subtract, multiply = ADD.function, SUBTRACT.function, MULTIPLY.function
divide = true_divide = DIVIDE.function
mod = remainder = REMAINDER.function
floor_divide, power = FLOOR_DIVIDE.function, POWER.function
bitwise_and, bitwise_or, bitwise_xor = AND.function, OR.function, XOR.function
left_shift, right_shift = LEFT_SHIFT.function, RIGHT_SHIFT.function
maximum = Arithmetic("maximum", "The larger of each pair." + _TIES, arithmetic.MAXIMUM).function
minimum = Arithmetic("minimum", "The smaller of each pair." + _TIES, arithmetic.MINIMUM).function
hypot = Arithmetic("hypot", "The length `sqrt(x1**2 + x2**2)`.", arithmetic.HYPOT, "f").function
arctan2 = Arithmetic(
    "arctan2",
    "The angle, from -pi to pi, of the point with `y = x1` and `x = x2`.",
    formulas.ARCTAN2,
    "f",
).function
copysign = Arithmetic("copysign", "`|x1|` with the sign of `x2`.", formulas.COPYSIGN, "f").function
logaddexp = Arithmetic(
    "logaddexp", "`log(exp(x1) + exp(x2))`, without overflow.", formulas.LOGADDEXP, "f"
).function
lcm = Arithmetic("lcm", "The least common multiple." + _WHOLE, formulas.LCM, "i").function

equal = comparison("equal", "`x1 == x2`")
not_equal = comparison("not_equal", "`x1 != x2`")
less, less_equal = comparison("less", "`x1 < x2`"), comparison("less_equal", "`x1 <= x2`")
greater = comparison("greater", "`x1 > x2`")
greater_equal = comparison("greater_equal", "`x1 >= x2`")
logical_and = comparison("logical_and", "both operands are nonzero")
logical_or = comparison("logical_or", "at least one operand is nonzero")
logical_xor = comparison("logical_xor", "exactly one operand is nonzero")
logical_not = property_test("logical_not", "`x` is 0")
isnan, isinf = property_test("isnan", "`x` is NaN"), property_test("isinf", "`x` is infinite")
isfinite = property_test("isfinite", "`x` is neither infinite nor NaN")


def isposinf(x: ArrayLike, out: ndarray | None = None) -> ndarray:
    """True where `x` is +inf, as bools with the shape of `x`.

    Args:
        x: An array, a nested list or a number.
    """
    return equal(x, np.inf, out)


def isneginf(x: ArrayLike, out: ndarray | None = None) -> ndarray:
    """True where `x` is -inf, as bools with the shape of `x`.

    Args:
        x: An array, a nested list or a number.
    """
    return equal(x, -np.inf, out)


@named
def ldexp(x1: ArrayLike, x2: ArrayLike, out: ndarray | None = None) -> ndarray:
    """`x1 * 2**x2`, as floats.

    Args:
        x1: An array, a nested list or a number.
        x2: The exponents, which broadcast against `x1`. Unlike in NumPy, they need not be whole.
    """
    ctx = device_of((x1, x2))
    # The power alone may overflow where the product does not.
    scaled = multiply(x1, power(2.0, retyped(as_array(x2, ctx), FLOAT64)))
    return into(out, retyped(scaled, common_dtype((x1, x2), "f")))


@named
def around(x: ArrayLike, decimals: int = 0, out: ndarray | None = None) -> ndarray:
    """Round each entry to a number of decimal places. Halves go to the even digit.

    The dtype is kept, and the gradient is zero.

    Args:
        x: An array, a nested list or a number.
        decimals: The number of places after the point. -1 rounds to tens, and -2 to hundreds.
    """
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
    """Limit each entry to a range: `minimum(maximum(a, a_min), a_max)`.

    Args:
        a: An array, a nested list or a number.
        a_min: The lower limit: a number, an array that broadcasts against `a`, or None for no
            limit.
        a_max: The upper limit, likewise.

    Examples:
        >>> mx.np.clip(mx.np.arange(4), 1, 2)
        array([1., 1., 2., 2.])
    """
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
    """Take `x` where a condition holds, and `y` elsewhere. All three broadcast together.

    Without `x` and `y`, it gives the indices at which the condition holds, as `nonzero` does.

    Args:
        condition: An array whose nonzero entries count as true.
        x: The values for those places, as an array or a number.
        y: The values for the other places.

    Examples:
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
    """Replace NaN and the infinities with finite numbers. The other entries pass gradients on.

    Args:
        x: An array, a nested list or a number.
        copy: Whether to make a new array, or to write to `x`.
        nan: What replaces NaN.
        posinf: What replaces +inf; by default the largest number of the dtype.
        neginf: What replaces -inf; by default the most negative number of the dtype.
    """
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
    """The polynomial `p[0] * x**(n - 1) + ... + p[n - 1]`. Gradients reach `p` and `x`.

    Args:
        p: The `n` coefficients, highest power first.
        x: The points at which to evaluate it, of any shape.
    """
    p, x = promoted((p, x))
    total = nd.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
    """The dtype that arithmetic on some arrays, numbers and dtypes gives.

    It is the widest float dtype among them, or else an integer dtype that holds them all. Numbers
    and lists can turn bools into integers and integers into floats, but widen nothing. Unlike in
    NumPy, integers never widen floats, and float32 is the default.

    Args:
        *arrays_and_dtypes: Arrays, lists, numbers, dtypes or their names.

    Examples:
        >>> mx.np.result_type("int64", "float16"), mx.np.result_type("int8", 0.5)
        (dtype('float16'), dtype('float32'))
    """
    is_dtype = str, type, np.dtype
    return common_dtype(
        [np.empty(0, x) if isinstance(x, is_dtype) else x for x in arrays_and_dtypes]
    )


def promote_types(type1: DTypeLike, type2: DTypeLike) -> DType:
    """The dtype that arithmetic on arrays of two dtypes gives.

    Unlike in NumPy, integers never widen floats: int64 with float32 gives float32.

    Args:
        type1: A dtype or its name.
        type2: The other.
    """
    return result_type(type1, type2)
