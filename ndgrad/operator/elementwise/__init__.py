"""Operators that work entry by entry."""

from ndgrad.operator.elementwise.arithmetic import add, broadcast_add, broadcast_mul, multiply
from ndgrad.operator.elementwise.maths import abs, exp, negative, sqrt, square, tanh

__all__ = [
    "abs",
    "add",
    "broadcast_add",
    "broadcast_mul",
    "exp",
    "multiply",
    "negative",
    "sqrt",
    "square",
    "tanh",
]
