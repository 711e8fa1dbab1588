"""Reductions, ordering and matrix products."""

from __future__ import annotations

import numpy as np

from ndgrad.core.dtypes import INT64
from ndgrad.graph.onnx.builder import Size, Value
from ndgrad.graph.onnx.shapes import swapped
from ndgrad.graph.onnx.table import Converter, converts
from ndgrad.operator.arguments import Axis, as_axes


def _reduction(kind: str, prepare: Converter = lambda x: x) -> Converter:
    def converter(x: Value, *, axis: Axis, keepdims: bool, exclude: bool = False) -> Value:
        prepared = prepare(x.cast(INT64) if x.dtype == bool else x)
        assert isinstance(prepared, Value)
        return prepared.reduce(kind, as_axes(axis, x.ndim, exclude), keepdims)

    return converter


for _name in "sum", "mean", "max", "min", "prod":
    converts(_name)(_reduction(_name.title()))
converts("logsumexp")(_reduction("LogSumExp"))
converts("_square_sum")(_reduction("Sum", lambda x: x * x))
converts("nansum")(_reduction("Sum", lambda x: x.op("IsNaN").where(0, x)))
converts("nanprod")(_reduction("Prod", lambda x: x.op("IsNaN").where(1, x)))


@converts("norm")
def _norm(x: Value, *, ord: int, axis: Axis, keepdims: bool) -> Value:
    wide = x.cast(np.promote_types(x.dtype, np.float32))
    return wide.reduce(f"L{ord}", as_axes(axis, x.ndim), keepdims)


@converts("moments")
def _moments(x: Value, *, axes: Axis, keepdims: bool) -> list[Value]:
    axes = as_axes(axes, x.ndim)
    distances = x - x.reduce("Mean", axes)
    return [each.reduce("Mean", axes, keepdims) for each in (x, distances * distances)]


def _along(x: Value, axis: int | None) -> tuple[Value, int]:
    return (x.reshape([-1]), 0) if axis is None else (x, axis % x.ndim)


@converts("_np_cumsum")
def _cumsum(x: Value, *, axis: int | None, dtype: str | None) -> Value:
    x, axis = _along(x.cast(dtype or x.dtype), axis)
    return x.op("CumSum", np.array(axis, INT64))


def _position(op: str) -> Converter:
    def converter(x: Value, *, axis: int | None = 1, keepdims: bool = False) -> Value:
        flat, at = _along(x, axis)
        found = flat.op(op, axis=at, keepdims=int(keepdims))
        return found.reshape([1] * x.ndim) if keepdims and axis is None else found

    return converter


converts("argmax", "argmax_channel")(_position("ArgMax"))
converts("argmin")(_position("ArgMin"))


def best(x: Value, axis: int, count: Size, largest: bool = True) -> list[Value]:
    """The first `count` entries in order, and their positions. Equal ones keep their order."""
    found = x.builder.several("TopK", 2, x, [count], axis=axis, largest=int(largest))
    sizes = x.sizes
    sizes[axis] = count
    return [each.knowing(sizes) for each in found]


@converts("topk")
def _topk(x: Value, *, axis: int | None, k: int, ret_typ: str, is_ascend: bool) -> list[Value]:
    flat, axis = _along(x, axis)
    values, positions = best(flat, axis, k if k > 0 else flat.size(axis), not is_ascend)
    if ret_typ == "mask":
        zeros, ones = (x.builder.full(y.sizes, n, x.dtype) for n, y in enumerate((flat, values)))
        return [zeros.op("ScatterElements", positions, ones, axis=axis).reshape(x.sizes)]
    return {"value": [values], "indices": [positions], "both": [values, positions]}[ret_typ]


converts("sort")(
    lambda x, *, axis, is_ascend: _topk(x, axis=axis, k=0, ret_typ="value", is_ascend=is_ascend)
)
converts("argsort")(
    lambda x, *, axis, is_ascend: _topk(x, axis=axis, k=0, ret_typ="indices", is_ascend=is_ascend)
)


@converts("dot")
def _dot(a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    a, b = a.moveaxis(0, -1) if transpose_a else a, b.moveaxis(-1, 0) if transpose_b else b
    if b.ndim <= 2:
        return a @ b
    return (a @ b.op("Flatten", axis=1)).reshape(a.sizes[:-1] + b.sizes[1:])


@converts("batch_dot", "_linalg_gemm2", "_linalg_gemm", "matmul")
def _product(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1,
    beta: float = 1,
    axis: int = -2,
) -> Value:
    a, b = (x if axis == -2 else x.moveaxis(axis, -2) for x in (a, b))
    y = (swapped(a, -1, -2) if transpose_a else a) @ (swapped(b, -1, -2) if transpose_b else b)
    y = y if axis == -2 else y.moveaxis(-2, axis)
    y = y if alpha == 1 else y * alpha
    return y if c is None else y + c * beta
