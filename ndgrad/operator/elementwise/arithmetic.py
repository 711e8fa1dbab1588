"""Arithmetic on two arrays, or on an array and a number."""

from __future__ import annotations

import operator

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.canonical import add_into
from ndgrad.core.dtypes import DType
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Sparse, Storage, is_sparse
from ndgrad.core.tape import Source, Wrt
from ndgrad.operator.arguments import Scalar
from ndgrad.operator.backward import OUTPUT, Gradients
from ndgrad.operator.elementwise.binary import SPARSE_PAIRS, UNCHANGED, Binary, Derivative, Meaning
from ndgrad.operator.elementwise.families import derivative_on
from ndgrad.operator.kernels.formula import Formula, broadcast_shape, refuse_bool
from ndgrad.operator.kernels.patterns import intersection, values_at
from ndgrad.operator.kernels.totals import sum_to_shape
from ndgrad.operator.registry import public

__all__ = [
    "add", "broadcast_add", "broadcast_div", "broadcast_hypot", "broadcast_maximum",
    "broadcast_minimum", "broadcast_minus", "broadcast_mod", "broadcast_mul", "broadcast_plus",
    "broadcast_power", "broadcast_sub", "divide", "elemwise_add", "elemwise_div", "elemwise_mul",
    "elemwise_sub", "left_shift", "maximum", "minimum", "modulo", "multiply", "power",
    "right_shift", "subtract", "true_divide",
]  # fmt: skip


def _integer_dtype(a: Buffer | float, b: Buffer | float) -> DType:
    dtype = (a if hasattr(a, "dtype") else b).dtype
    if dtype.kind not in "iu":
        raise TypeError(f"needs an integer dtype, not {dtype}; convert with astype")
    return dtype


def _anywhere(condition: Buffer | bool) -> bool:
    return condition if isinstance(condition, bool) else bool(condition.any().item())


def _divide_integers(xp: Xp, a: Buffer, b: Buffer | int) -> Buffer:
    _integer_dtype(a, b)
    if _anywhere(b == 0):
        raise ValueError("integer division by zero")
    floor = a // b
    return floor + ((floor < 0) & (floor * b != a))  # type: ignore[no-any-return]  # towards zero, as in C


def _remainder(xp: Xp, a: Buffer | float, b: Buffer | float) -> Buffer:
    rest = xp.fmod(a, b)  # exact on a card too, which `mod` is not
    rest = xp.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
    return xp.where(xp.asarray(b == 0), 0, rest)  # MXNet's x % 0 is 0


def _remainder_of_integers(xp: Xp, a: Buffer | int, b: Buffer | int) -> Buffer:
    dtype = _integer_dtype(a, b)
    return xp.where(xp.asarray(b == 0), 0, xp.mod(a, b)).astype(dtype, copy=False)


def _remainder_by_divisor(xp: Xp, dy: Buffer, a: Buffer | float, b: Buffer) -> Buffer:
    return xp.where(b == 0, 0, -dy * xp.floor_divide(a, b + (b == 0)))


def _power_of_integers(xp: Xp, a: Buffer | int, b: Buffer | int) -> Buffer:
    _integer_dtype(a, b)
    if _anywhere(b < 0):
        raise ValueError("a negative power of an integer is no integer; convert with astype")
    return a**b  # type: ignore[no-any-return]


def _power_by_base(xp: Xp, dy: Buffer, a: Buffer, b: Buffer | float) -> Buffer:
    return dy * b * a ** (b - 1 + (b == 0))  # type: ignore[no-any-return]  # so that x ** 0 has slope 0 at 0 too


def _power_by_exponent(xp: Xp, dy: Buffer, a: Buffer | float, y: Buffer) -> Buffer:
    return dy * y * xp.log(a + (a == 0))  # type: ignore[no-any-return]  # 0 ** b does not change with b


def _shift(ufunc: str) -> Formula:
    def shift(xp: Xp, a: Buffer | float, b: Buffer | float) -> Buffer:
        dtype = _integer_dtype(a, b)
        if _anywhere(b < 0):
            raise ValueError("cannot shift by a negative count")
        # A card leaves a shift by the whole width or more undefined, so two shorter ones do it.
        last = dtype.itemsize * 8 - 1
        count = xp.asarray(b, dtype)
        move = getattr(xp, ufunc)
        return move(move(a, xp.minimum(count, last)), (count > last).astype(dtype))  # type: ignore[no-any-return]

    return Formula(shift, shift, widens=False)


def _add_in_place(xp: Xp, target: Buffer, addend: Storage) -> None:
    refuse_bool(target.dtype)
    add_into(xp, target, addend)


def _negated(x: Storage) -> Storage:
    return x.with_data(-x.data) if isinstance(x, Sparse) else -x


_BY_DIVISOR = Derivative(lambda xp, dy, a, b: -dy * (a / b) / b, 0, 1)

# fmt: off
ADD = Binary("add", Formula("add", bools=False), UNCHANGED, UNCHANGED, stem="plus", mirror="plus",
             keeps_zero=True, adds_sparse=_add_in_place)
SUB = Binary("sub", Formula("subtract", bools=False), UNCHANGED, Derivative(lambda xp, dy: -dy),
             stem="minus", keeps_zero=True,
             adds_sparse=lambda xp, a, b: _add_in_place(xp, a, _negated(b)))
MUL = Binary("mul", "multiply", Derivative("multiply", 1), Derivative("multiply", 0), mirror="mul")
DIV = Binary("div", Formula("divide", _divide_integers), Derivative("divide", 1),
             _BY_DIVISOR, dense_reflection=True)
MOD = Binary("mod", Formula(_remainder, _remainder_of_integers),
             Derivative(lambda xp, dy, b: dy * (b != 0), 1),
             Derivative(_remainder_by_divisor, 0, 1))
POWER = Binary("power", Formula(lambda xp, a, b: a**b, _power_of_integers),
               Derivative(_power_by_base, 0, 1), Derivative(_power_by_exponent, 0, OUTPUT),
               dense_reflection=True)
MAXIMUM = Binary("maximum", Formula("maximum", widens=False),
                 Derivative(lambda xp, dy, a, b: dy * (a >= b), 0, 1),
                 Derivative(lambda xp, dy, a, b: dy * (a < b), 0, 1),
                 mirror="maximum", keeps_zero=True)
MINIMUM = Binary("minimum", Formula("minimum", widens=False),
                 Derivative(lambda xp, dy, a, b: dy * (a <= b), 0, 1),
                 Derivative(lambda xp, dy, a, b: dy * (a > b), 0, 1),
                 mirror="minimum", keeps_zero=True)
HYPOT = Binary("hypot", Formula("hypot", lambda xp, a, b: xp.hypot(a * 1.0, b).astype(a.dtype)),
               Derivative(lambda xp, dy, a, y: dy * (a / (y + (y == 0))), 0, OUTPUT),
               Derivative(lambda xp, dy, b, y: dy * (b / (y + (y == 0))), 1, OUTPUT),
               mirror="hypot", keeps_zero=True)
LEFT_SHIFT = Binary("left_shift", _shift("left_shift"))
RIGHT_SHIFT = Binary("right_shift", _shift("right_shift"))
# fmt: on


def the_sparse_array_has_the_shape_of_the_result(a: Shaped, b: Shaped) -> bool:
    return (a if is_sparse(a) else b).shape == broadcast_shape(a, b)


_FITS = the_sparse_array_has_the_shape_of_the_result


# Sums and differences


def _add_to_dense(xp: Xp, a: Storage, b: Storage) -> Buffer:
    sparse, dense = (a, b) if isinstance(a, Sparse) else (b, a)
    total = xp.broadcast_to(dense, sparse.shape).copy()
    _add_in_place(xp, total, sparse)
    return total


for _stypes in (("sparse", "default"), ("default", "sparse")):
    ADD.arrays.route(*_stypes, gives="default", when=_FITS)(_add_to_dense)
    SUB.arrays.route(*_stypes, gives="default", when=_FITS)(
        lambda xp, a, b: _add_to_dense(xp, a, _negated(b))
    )


# Products and quotients. An entry that is not stored stays zero, whatever it meets.


@MUL.arrays.route("sparse", "default", gives="same", when=_FITS)
@MUL.arrays.route("default", "sparse", gives="same", when=_FITS)
def _scale_sparse(xp: Xp, a: Storage, b: Storage) -> Sparse:
    if not isinstance(a, Sparse):
        return _scale_sparse(xp, b, a)
    return a.with_data(MUL.arrays.kernel(xp, a.data, values_at(xp, b, a)))


@DIV.arrays.route("sparse", "default", gives="same", when=_FITS)
def _divide_sparse(xp: Xp, a: Sparse, b: Buffer) -> Sparse:
    return a.with_data(DIV.arrays.kernel(xp, a.data, values_at(xp, b, a)))


MUL.route_sparse_pairs(intersection)


@MUL.arrays.gradient.route("default", "any", "any", gives="same")
def _backward_mul_sparse(xp: Xp, wrt: Wrt, dy: Storage, a: Storage, b: Storage) -> Gradients:
    def gradient(source: Source, other: Storage) -> Storage:
        if not isinstance(other, Sparse):
            return MUL.formula(xp, dy, other, out=source.out)
        return sum_to_shape(xp, derivative_on(xp, MUL.formula, other, dy, other), source.shape)

    return [wrt[0] and gradient(wrt[0], b), wrt[1] and gradient(wrt[1], a)]


@DIV.arrays.gradient.route("default", "sparse", "default", gives="default")
def _backward_div_sparse(xp: Xp, wrt: Wrt, dy: Buffer, a: Sparse, b: Buffer) -> Gradients:
    return [
        wrt[0] and DIV.formula(xp, dy, b, out=wrt[0].out),
        wrt[1] and sum_to_shape(xp, derivative_on(xp, _BY_DIVISOR, a, dy, a, b), b.shape),
    ]


_ADDS = f"{SPARSE_PAIRS} A sparse and a dense array give dense, with no fallback."
_SCALES = "stays sparse if it has the result's shape"
_TIES = "A NaN in either gives NaN. In a tie between arrays, the gradient goes to `lhs`."
_SHIFTS = "It needs an integer dtype, and refuses a negative count."

# fmt: off
_SUM = Meaning("The sum `lhs + rhs`", "[3., 4., 5.]", storage=_ADDS)
_DIFFERENCE = Meaning("The difference `lhs - rhs`", "[-1.,  0.,  1.]", storage=_ADDS)
_PRODUCT = Meaning("The entrywise product `lhs * rhs`", "[2., 4., 6.]",
                   "Where a sparse array stores nothing, its product with another array is 0, even "
                   "if that holds an infinity or NaN.",
                   f"{SPARSE_PAIRS} A sparse array times a dense one {_SCALES}.")
_QUOTIENT = Meaning("The quotient `lhs / rhs`", "[0.5, 1. , 1.5]",
                    "Integers give integers, rounded towards zero, and refuse a divisor of 0. "
                    "Where a sparse `lhs` stores nothing, its quotient by a dense array is 0.",
                    f"a sparse `lhs` over a dense `rhs` {_SCALES}.")
_REMAINDER = Meaning("The remainder `lhs % rhs`", "[1., 0., 1.]",
                     "It has the sign of `rhs`, as in Python, and an array's remainder by 0 is 0.")
_POWER = Meaning("The power `lhs ** rhs`", "[1., 4., 9.]", "Integers refuse a negative exponent.")
_LARGER = Meaning("The larger of `lhs` and `rhs` at each entry", "[2., 2., 3.]", _TIES,
                  SPARSE_PAIRS)
_SMALLER = Meaning("The smaller of `lhs` and `rhs` at each entry", "[1., 2., 2.]", _TIES,
                   SPARSE_PAIRS)
_HYPOTENUSE = Meaning("The hypotenuse `sqrt(lhs ** 2 + rhs ** 2)`", storage=SPARSE_PAIRS)
_LEFT = Meaning("The bits of `lhs` shifted left by `rhs` places", notes=_SHIFTS)
_RIGHT = Meaning("The bits of `lhs` shifted right by `rhs` places",
                 notes=f"The sign is kept. {_SHIFTS}")
# fmt: on

broadcast_add = broadcast_plus = ADD.broadcasting(_SUM, "broadcast_plus")
broadcast_sub = broadcast_minus = SUB.broadcasting(_DIFFERENCE, "broadcast_minus")
broadcast_mul = MUL.broadcasting(_PRODUCT)
broadcast_div = DIV.broadcasting(_QUOTIENT)
broadcast_mod = MOD.broadcasting(_REMAINDER, "_mod", "_Mod")
broadcast_power = POWER.broadcasting(_POWER, "_power", "_Power")
broadcast_maximum = MAXIMUM.broadcasting(_LARGER, "_maximum", "_Maximum")
broadcast_minimum = MINIMUM.broadcasting(_SMALLER, "_minimum", "_Minimum")
broadcast_hypot = HYPOT.broadcasting(_HYPOTENUSE, "_hypot", "_Hypot")

elemwise_add = ADD.same_shape(_SUM, "_plus", "_Plus", "_add", "_grad_add")
elemwise_sub = SUB.same_shape(_DIFFERENCE, "_minus", "_Minus", "_sub")
elemwise_mul = MUL.same_shape(_PRODUCT, "_mul", "_Mul")
elemwise_div = DIV.same_shape(_QUOTIENT, "_div", "_Div")

add = ADD.mixed("add", _SUM, operator.add)
subtract = SUB.mixed("subtract", _DIFFERENCE, operator.sub)
multiply = MUL.mixed("multiply", _PRODUCT, operator.mul)
divide = true_divide = DIV.mixed("divide", _QUOTIENT, operator.truediv, "true_divide")
modulo = MOD.mixed("modulo", _REMAINDER, operator.mod)
maximum = MAXIMUM.mixed("maximum", _LARGER, max)
minimum = MINIMUM.mixed("minimum", _SMALLER, min)
left_shift = LEFT_SHIFT.mixed("left_shift", _LEFT, operator.lshift)
right_shift = RIGHT_SHIFT.mixed("right_shift", _RIGHT, operator.rshift)


@public("broadcast_power")
def power(base: Array[A] | Scalar, exp: Array[A] | Scalar, out: A | None = None) -> A:
    """The power `base ** exp`, for arrays or numbers.

    Integers refuse a negative exponent.

    Storage types: a sparse `base` stays sparse if `exp` is a positive number. Otherwise dense only.

    Args:
        base: An array or a number.
        exp: An array or a number. Two arrays must have one dtype, and shapes that broadcast
            together.

    Returns:
        An array of the broadcast shape, in the arrays' dtype. Two numbers give a number.

    Examples:
        >>> mx.nd.power(2, mx.nd.array([1, 2, 3])).asnumpy()
        array([2., 4., 8.], dtype=float32)
    """
    return POWER.apply_to_any("power", operator.pow, base, exp, out)
