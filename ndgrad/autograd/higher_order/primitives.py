"""How the NumPy functions that backward kernels call are differentiated in their turn.

Every rule here is written with functions that have a rule here, so any order can be reached.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ndgrad.core.array import is_recorded
from ndgrad.core.backend import Xp, backend_of
from ndgrad.operator.arguments import reduced_shape
from ndgrad.operator.backward import CHOICE, INPUTS, OUTPUT, Backward, record_call
from ndgrad.operator.registry import OPERATORS

if TYPE_CHECKING:
    from ndgrad.autograd.higher_order.tracing import TracingNamespace as Tracing


def _written(xp: Xp, target: Any, key: Any, values: Any) -> Any:
    result = target.copy()
    result[key] = values
    return result


def _added_at(xp: Xp, target: Any, key: Any, values: Any) -> Any:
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

# Elementwise functions share the backward operator of the registered operator named here.
_ELEMENTWISE = {
    **{name: name for name in ("abs", "negative", "square", "sqrt", "cbrt", "reciprocal")},
    **{name: name for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "arctan")},
    **{name: name for name in ("sinh", "cosh", "tanh")},
    **{name: f"broadcast_{name}" for name in ("add", "power", "maximum", "minimum", "hypot")},
    "subtract": "broadcast_sub",
    "multiply": "broadcast_mul",
    "divide": "broadcast_div",
    "scipy.special.erf": "erf",
    "scipy.special.expit": "sigmoid",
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
    if _holds_recorded([*options.values(), *(() if path in _ELEMENTWISE else args[1:])]):
        raise NotImplementedError(f"xp.{path} can be differentiated only by its first argument")
    if path in _ELEMENTWISE:
        return xp.recorded(result, OPERATORS[_ELEMENTWISE[path]].gradient, args)
    if path in _RESHAPING:
        return xp.recorded(result, _reshape, args[:1])
    if path in _COPYING:
        return xp.recorded(result, _copy, args[:1])
    if path in _MOVING:
        x = args[0]
        if path == "pad":
            options = {name: v for name, v in options.items() if name != "constant_values"}
        # Moving the entries' numbers, counted from 1, shows where each result came from.
        numbers = xp.real.arange(1, x.size + 1).reshape(x.shape)
        origins = xp.constant(path, numbers, *args[1:], **options)._data
        record_call(_move, [x], (), (), result, origins)
        return result
    raise NotImplementedError(f"xp.{path} cannot be differentiated, so create_graph cannot pass it")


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


def _backward(*saves: int) -> Callable[[Callable[..., Any]], Backward]:
    return lambda kernel: Backward(f"_backward{kernel.__name__}", kernel, saves)


@_backward()
def _reshape(xp: Xp, wrt: Any, dy: Any) -> Any:
    return dy.reshape(wrt[0].shape)


@_backward()
def _copy(xp: Xp, wrt: Any, dy: Any) -> Any:
    return dy


@_backward(CHOICE)
def _move(xp: Xp, wrt: Any, dy: Any, origins: Any) -> Any:
    sums = xp.zeros(math.prod(wrt[0].shape) + 1, dy.dtype)
    xp.add.at(sums, origins.reshape(-1), dy.reshape(-1))
    return sums[1:].reshape(wrt[0].shape)


@_backward(CHOICE)
def _scatter(xp: Xp, wrt: Any, dy: Any, key: Any, overwrites: bool) -> Any:
    kept = dy
    if overwrites:
        kept = dy.copy()
        kept[key] = 0
    return kept, dy[key]


def _scattering(path: str) -> None:
    @_rule(path)
    def scatter(xp: Tracing, target: Any, key: Any, values: Any) -> Any:
        result = xp.constant(path, target, key, values)
        inputs = [target, values if isinstance(values, xp.ndarray) else None]
        record_call(_scatter, inputs, (), (path == "setitem",), result, xp.lower(key))
        return result


_scattering("setitem")
_scattering("added_at")


@_backward()
def _spread(xp: Xp, wrt: Any, dy: Any, axes: tuple[int, ...]) -> Any:
    return xp.broadcast_to(dy.reshape(reduced_shape(wrt[0].shape, axes)), wrt[0].shape)


def _axes(x: Any, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(tuple(range(x.ndim)) if axis is None else axis, x.ndim)


@_rule("sum")
def _sum(xp: Tracing, x: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    result = xp.constant("sum", x, axis=axis, dtype=dtype, keepdims=keepdims)
    return xp.recorded(result, _spread, [x], _axes(x, axis))


@_rule("mean")
def _mean(xp: Tracing, x: Any, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    count = math.prod(x.shape[each] for each in _axes(x, axis))
    return x.sum(axis=axis, dtype=dtype, keepdims=keepdims) / count


def _extreme(path: str) -> None:
    @_rule(path)
    def extreme(xp: Tracing, x: Any, axis: Any = None, keepdims: bool = False) -> Any:
        winners = x == xp.constant(path, x, axis=axis, keepdims=True)
        shares = winners / winners.sum(axis=axis, keepdims=True)
        result = (xp.where(winners, x, 0) * shares.astype(x.dtype)).sum(axis, keepdims=keepdims)
        result._data = xp.constant(path, x, axis=axis, keepdims=keepdims)._data  # exact, NaN too
        return result


_extreme("max")
_extreme("min")


@_backward()
def _running_sum(xp: Xp, wrt: Any, dy: Any, axis: int) -> Any:
    return xp.flip(xp.cumsum(xp.flip(dy, axis), axis), axis)


@_rule("cumsum")
def _cumsum(xp: Tracing, x: Any, axis: int) -> Any:
    return xp.recorded(xp.constant("cumsum", x, axis), _running_sum, [x], axis)


@_backward(0)
def _choose(xp: Xp, wrt: Any, dy: Any, condition: Any) -> Any:
    return None, xp.where(condition, dy, 0), xp.where(condition, 0, dy)


@_rule("where")
def _where(xp: Tracing, *args: Any) -> Any:
    return xp.recorded(xp.constant("where", *args), _choose, args)


@_rule("clip")
def _clip(xp: Tracing, x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else xp.maximum(x, low)
    return x if high is None else xp.minimum(x, high)


@_backward()
def _join(xp: Xp, wrt: Any, dy: Any, axis: int, sizes: list[int]) -> Any:
    ends = np.cumsum(sizes).tolist()
    lead = (slice(None),) * axis
    return [dy[(*lead, slice(end - size, end))] for end, size in zip(ends, sizes, strict=True)]


@_rule("concatenate")
def _concatenate(xp: Tracing, arrays: Any, axis: int = 0) -> Any:
    result = xp.constant("concatenate", arrays, axis)
    return xp.recorded(result, _join, arrays, axis % result.ndim, [x.shape[axis] for x in arrays])


@_rule("stack")
def _stack(xp: Tracing, arrays: Any, axis: int = 0) -> Any:
    return xp.concatenate([xp.expand_dims(x, axis) for x in arrays], axis)


@_rule("split")
def _split(xp: Tracing, x: Any, sections: Any, axis: int = 0) -> Any:
    pieces = xp.real.split(xp.real.arange(x.shape[axis]), sections)
    return [xp.take(x, piece, axis=axis) for piece in pieces]


@_backward(0, 1)
def _product(xp: Xp, wrt: Any, dy: Any, a: Any, b: Any) -> Any:
    return wrt[0] and dy @ b.swapaxes(-1, -2), wrt[1] and a.swapaxes(-1, -2) @ dy


@_rule("matmul")
def _matmul(xp: Tracing, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return (a @ b.reshape(-1, 1)).squeeze(-1)
    if a.ndim == 1:
        return (a.reshape(1, -1) @ b).squeeze(-2)
    return xp.recorded(xp.constant("matmul", a, b), _product, [a, b])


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


@_backward(INPUTS)
def _contract(xp: Xp, wrt: Any, dy: Any, operands: list[Any], spec: str) -> Any:
    given, result = spec.split("->")
    terms = given.split(",")

    def gradient(position: int) -> Any:
        # Ones stand in for the operand, so that indices which it alone has survive.
        factors = [xp.ones_like(x) if i == position else x for i, x in enumerate(operands)]
        return xp.einsum(f"{result},{given}->{terms[position]}", dy, *factors)

    return [source and gradient(position) for position, source in enumerate(wrt)]


@_rule("einsum")
def _einsum(xp: Tracing, spec: str, *operands: Any, optimize: bool = False) -> Any:
    terms = spec.replace("...", "").split("->")[0].split(",")
    if "->" not in spec or any(len(set(term)) < len(term) for term in terms):
        raise NotImplementedError(f"einsum {spec!r} needs '->' and no diagonal under create_graph")
    result = xp.constant("einsum", spec, *operands, optimize=optimize)
    return xp.recorded(result, _contract, operands, spec)


@_backward(OUTPUT)
def _invert(xp: Xp, wrt: Any, dy: Any, inverse: Any) -> Any:
    transposed = inverse.swapaxes(-1, -2)
    return -(transposed @ dy @ transposed)


@_rule("linalg.inv")
def _inv(xp: Tracing, a: Any) -> Any:
    return xp.recorded(xp.constant("linalg.inv", a), _invert, [a])


@_backward(0, OUTPUT)
def _solution(xp: Xp, wrt: Any, dy: Any, a: Any, x: Any) -> Any:
    db = xp.linalg.solve(a.swapaxes(-1, -2), dy)
    return -(db @ x.swapaxes(-1, -2)), db


@_rule("linalg.solve")
def _solve(xp: Tracing, a: Any, b: Any) -> Any:
    return xp.recorded(xp.constant("linalg.solve", a, b), _solution, [a, b])


@_backward(0)
def _next_polygamma(xp: Xp, wrt: Any, dy: Any, x: Any, order: Any) -> Any:
    return dy * backend_of(xp).scipy.special.polygamma(xp.asarray(order + 1), x)


@_rule("scipy.special.polygamma")
def _polygamma(xp: Tracing, order: Any, x: Any) -> Any:
    order = xp.asarray(order)  # CuPy needs an array
    result = xp.constant("scipy.special.polygamma", order, x).astype(x.dtype)
    return xp.recorded(result, _next_polygamma, [x], xp.lower(order))


@_rule("scipy.special.digamma")
def _digamma(xp: Tracing, x: Any) -> Any:
    return xp.recorded(xp.constant("scipy.special.digamma", x), _next_polygamma, [x], 0)
