"""How the NumPy functions that backward kernels call are differentiated in their turn.

Each is recorded as a registered operator, or spelled in functions that are. Their backward kernels
use only such functions, so any order can be reached.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ndgrad.autograd.higher_order import operators
from ndgrad.core.array import is_recorded
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.operator.backward import record_call
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.registry import OPERATORS

if TYPE_CHECKING:
    from ndgrad.autograd.higher_order.tracing import TracingNamespace as Tracing


def _written(xp: Xp, target: Buffer, key: Any, values: Buffer | float) -> Buffer:
    result = target.copy()
    result[key] = values
    return result


def _added_at(xp: Xp, target: Buffer, key: Buffer, values: Buffer) -> Buffer:
    result = target.copy()
    xp.add.at(result, key, values)
    return result


# Functional forms of what NumPy spells as syntax or does in place.
PLAIN: dict[str, Callable[..., Any]] = {
    "astype": lambda xp, x, dtype: x.astype(dtype),
    "getitem": lambda xp, x, key: x[key],
    "setitem": _written,
    "added_at": _added_at,
}

# Functions with float results but no gradient. Integer and boolean results never have one.
FLAT = frozenset(
    {"sign", "floor", "ceil", "rint", "trunc", "floor_divide", "frexp"}
    | {"zeros_like", "ones_like", "empty_like"}
)

# These functions share the backward operator of the registered operator named here.
_OPERATORS = {
    **{name: name for name in ("abs", "negative", "square", "sqrt", "cbrt", "reciprocal")},
    **{name: name for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "arctan")},
    **{name: name for name in ("sinh", "cosh", "tanh")},
    **{name: f"broadcast_{name}" for name in ("add", "power", "maximum", "minimum", "hypot")},
    "subtract": "broadcast_sub",
    "multiply": "broadcast_mul",
    "divide": "broadcast_div",
    "scipy.special.erf": "erf",
    "scipy.special.expit": "sigmoid",
    "scipy.special.digamma": "digamma",
    "linalg.inv": "linalg_inverse",
}

# Functions that only change the shape.
_RESHAPING = {"reshape", "ravel", "expand_dims", "squeeze", "ascontiguousarray"}
# Functions whose gradient is `dy`, once the tape has undone the broadcast and the cast.
_COPYING = {"copy", "astype", "array", "asarray", "broadcast_to"}
# Functions each of whose results is an entry of the first argument, or zero.
_MOVING = {
    *("getitem", "take", "take_along_axis", "transpose", "swapaxes", "moveaxis", "flip", "roll"),
    *("repeat", "tile", "diag", "diagonal", "tril", "triu", "pad"),
    "lib.stride_tricks.sliding_window_view",
}

_RULES: dict[str, Callable[..., Any]] = {}


def differentiate(xp: Tracing, path: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Call the function at `path` and record it, or raise if there is no rule for it."""
    if path not in ("concatenate", "stack"):
        args = tuple(_stacked(xp, arg) for arg in args)
    if path in _RULES:
        return _RULES[path](xp, *args, **options)
    result = xp.constant(path, *args, **options)
    if getattr(result, "dtype", np.dtype(float)).kind != "f":
        return result
    if _holds_recorded([*options.values(), *(() if path in _OPERATORS else args[1:])]):
        raise NotImplementedError(f"xp.{path} can be differentiated only by its first argument")
    if path in _OPERATORS:
        return _as(xp, _OPERATORS[path], result, args)
    if path in _RESHAPING:
        return _as(xp, "reshape", result, args[:1], result.shape)
    if path in _COPYING:
        return _as(xp, "identity", result, args[:1])
    if path in _MOVING:
        x = args[0]
        if path == "pad":
            options = {name: v for name, v in options.items() if name != "constant_values"}
        # Moving the entries' numbers, counted from 1, shows where each result came from.
        numbers = xp.real.arange(1, x.size + 1).reshape(x.shape)
        origins = xp.constant(path, numbers, *args[1:], **options)._data
        flat = xp.concatenate([xp.zeros(1, x.dtype), x.reshape(-1)])
        record_call(OPERATORS["take"].gradient, [flat, None], (), (0, "clip"), result, origins)
        return result
    raise NotImplementedError(f"xp.{path} cannot be differentiated, so create_graph cannot pass it")


def _as(xp: Tracing, name: str, result: Any, inputs: Sequence[Any], *params: object) -> Any:
    """Put `result` on the tape as a call of an operator, with these checked parameters."""
    return xp.recorded(result, OPERATORS[name].gradient, inputs, *params)


def _call(xp: Tracing, operator: Operator, inputs: Sequence[Any], *params: object) -> Any:
    given = [list(xp.lower(inputs))] if operator.variadic else xp.lower(inputs)
    result = xp.lift(operator.kernel(xp.real, *given, *params))
    return xp.recorded(result, operator.gradient, inputs, *params)


def _holds_recorded(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_holds_recorded, value))
    return is_recorded(value)


def _stacked(xp: Tracing, value: Any) -> Any:
    """One recorded array in place of nested lists that hold some, as NumPy would read them."""
    if isinstance(value, (list, tuple)) and _holds_recorded(value):
        return xp.stack([xp.asarray(item) for item in value])
    return value


def _rule(*paths: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def define(function: Callable[..., Any]) -> Callable[..., Any]:
        _RULES.update(dict.fromkeys(paths, function))
        return function

    return define


@_rule("added_at")
def _add_at(xp: Tracing, target: Buffer, key: Buffer, values: Buffer) -> Any:
    origins = xp.real.arange(target.size).reshape(target.shape)[xp.lower(key)]
    spread = xp.broadcast_to(xp.asarray(values), origins.shape)
    return target + _call(xp, operators.sum_at, [spread], origins, target.shape)


@_rule("setitem")
def _setitem(xp: Tracing, target: Buffer, key: Any, values: Buffer | float) -> Any:
    """The result takes each entry from the target, or from the values, which follow it."""
    values, real = xp.asarray(values).astype(target.dtype), xp.real
    origins = real.arange(target.size).reshape(target.shape)
    origins[xp.lower(key)] = real.arange(target.size, target.size + values.size).reshape(
        values.shape
    )
    return xp.concatenate([target.reshape(-1), values.reshape(-1)])[origins]


def _axes(x: Buffer, axis: int | Shape | None) -> tuple[int, ...]:
    return normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else axis, x.ndim)


@_rule("sum")
def _sum(
    xp: Tracing, x: Any, axis: Any = None, dtype: object = None, keepdims: bool = False
) -> Any:
    result = xp.constant("sum", x, axis=axis, dtype=dtype, keepdims=keepdims)
    return _as(xp, "sum", result, [x], _axes(x, axis), result.shape)


@_rule("mean")
def _mean(xp: Tracing, x: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    count = math.prod(x.shape[each] for each in _axes(x, axis))
    return x.sum(axis=axis, dtype=dtype, keepdims=keepdims) / count


def _extreme(path: str) -> None:
    @_rule(path)
    def extreme(xp: Tracing, x: Any, axis: object = None, keepdims: bool = False) -> Any:
        winners = x == xp.constant(path, x, axis=axis, keepdims=True)
        shares = winners / winners.sum(axis=axis, keepdims=True)
        result = (xp.where(winners, x, 0) * shares.astype(x.dtype)).sum(axis, keepdims=keepdims)
        result._data = xp.constant(path, x, axis=axis, keepdims=keepdims)._data  # exact, NaN too
        return result


_extreme("max")
_extreme("min")


@_rule("cumsum")
def _cumsum(xp: Tracing, x: Any, axis: int) -> Any:
    return _as(xp, "cumsum", xp.constant("cumsum", x, axis), [x], axis, x.dtype)


@_rule("where")
def _where(xp: Tracing, condition: Any, x: Any, y: Any) -> Any:
    result = xp.constant("where", condition, x, y)
    whole = xp.constant("broadcast_to", condition, result.shape)  # or a vector would choose rows
    return _as(xp, "where", result, (whole, x, y))


@_rule("clip")
def _clip(xp: Tracing, x: Buffer, low: float | None, high: float | None) -> Any:
    x = x if low is None else xp.maximum(x, low)
    return x if high is None else xp.minimum(x, high)


@_rule("concatenate")
def _concatenate(xp: Tracing, arrays: Any, axis: int = 0) -> Any:
    result = xp.constant("concatenate", arrays, axis)
    bounds = [0, *itertools.accumulate(x.shape[axis] for x in arrays)]
    return _as(xp, "concat", result, arrays, axis % result.ndim, bounds)


@_rule("stack")
def _stack(xp: Tracing, arrays: Sequence[Buffer], axis: int = 0) -> Any:
    return xp.concatenate([xp.expand_dims(x, axis) for x in arrays], axis)


@_rule("split")
def _split(xp: Tracing, x: Any, sections: Any, axis: int = 0) -> Any:
    pieces = xp.real.split(xp.real.arange(x.shape[axis]), sections)
    return [xp.take(x, piece, axis=axis) for piece in pieces]


@_rule("matmul")
def _matmul(xp: Tracing, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return (a @ b.reshape(-1, 1)).squeeze(-1)
    if a.ndim == 1:
        return (a.reshape(1, -1) @ b).squeeze(-2)
    return _as(xp, "batch_dot", xp.constant("matmul", a, b), [a, b], False, False)


@_rule("tensordot")
def _tensordot(xp: Tracing, a: Any, b: Any, axes: Any = 2) -> Any:
    if isinstance(axes, int):
        axes = tuple(range(-axes, 0)), tuple(range(axes))
    inner_a, inner_b = _axes(a, axes[0]), _axes(b, axes[1])
    a = xp.moveaxis(a, inner_a, tuple(range(-len(inner_a), 0)))
    b = xp.moveaxis(b, inner_b, tuple(range(len(inner_b))))
    left, right = a.shape[: a.ndim - len(inner_a)], b.shape[len(inner_b) :]
    inner = math.prod(b.shape[: len(inner_b)])
    product = a.reshape(math.prod(left), inner) @ b.reshape(inner, math.prod(right))
    return product.reshape(left + right)


@_rule("dot")
def _dot(xp: Tracing, a: Any, b: Any) -> Any:
    return xp.tensordot(a, b, (-1, max(b.ndim - 2, 0)))


@_rule("einsum")
def _einsum(xp: Tracing, spec: str, *operands: Buffer, optimize: bool = False) -> Any:
    terms = spec.replace("...", "").split("->")[0].split(",")
    if "->" not in spec or any(len(set(term)) < len(term) for term in terms):
        raise NotImplementedError(f"einsum {spec!r} needs '->' and no diagonal under create_graph")
    return _call(xp, operators.einsum, operands, spec, optimize)


@_rule("linalg.solve")
def _solve(xp: Tracing, a: Buffer, b: Buffer) -> Any:
    return _call(xp, operators.solve, [a, b])


@_rule("scipy.linalg.solve_triangular")
def _solve_triangular(xp: Tracing, a: object, b: object, lower: bool, check_finite: bool) -> Any:
    return _solve(xp, xp.tril(a) if lower else xp.triu(a), b)


@_rule("scipy.special.polygamma")
def _polygamma(xp: Tracing, order: Buffer | int, x: Buffer) -> Any:
    return _call(xp, operators.polygamma, [x], int(xp.asarray(order).item()))


@_rule("scipy.special.ndtr")
def _ndtr(xp: Tracing, x: Buffer) -> Any:
    return 0.5 + 0.5 * xp.call("scipy.special.erf", x * math.sqrt(0.5))
