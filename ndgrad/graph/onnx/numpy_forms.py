"""The operators that blocks written with `mx.np` leave in a graph, beyond the entrywise ones."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ndgrad.core.dtypes import INT32, INT64, Shape
from ndgrad.graph.onnx import layers, reductions  # noqa: F401  # whose converters serve here too
from ndgrad.graph.onnx.builder import Builder, Size, Value
from ndgrad.graph.onnx.shapes import decoded, flipped
from ndgrad.graph.onnx.table import CONVERTERS, Converter, converts
from ndgrad.operator.arguments import Axis
from ndgrad.operator.shape.arguments import Ints, as_ints

_ALIKE = {
    "_np_copy": "_copy", "_np_moveaxis": "moveaxis", "_np_squeeze": "squeeze",
    "_np_transpose": "transpose", "_npi_argmax": "argmax", "_npi_argmin": "argmin",
    "_npi_matmul": "matmul", "_npi_stack": "stack", "_npx_relu": "relu", "_npx_sigmoid": "sigmoid",
}  # fmt: skip
CONVERTERS.update({name: CONVERTERS[other] for name, other in _ALIKE.items()})

# The codes of `npx.reshape` as those of `Reshape`. An axis to drop first gets an impossible size.
_DROPPED = np.iinfo(INT64).max
_RESHAPE_CODES = {-2: 0, -3: _DROPPED, -4: -2, -5: -3, -6: -4}


def _axes(x: Value, axis: Axis) -> Shape:
    return normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)


def _floats(x: Value, dtype: str | None) -> Value:
    return x.cast(dtype or (x.dtype if x.dtype.kind == "f" else np.float32))


def _reduction(kind: str) -> Converter:
    def converter(x: Value, *, axis: Axis, keepdims: bool, dtype: str | None = None) -> Value:
        x = _floats(x, dtype) if kind == "Mean" else x.cast(dtype or x.dtype)
        return (x.cast(INT64) if x.dtype == bool else x).reduce(kind, _axes(x, axis), keepdims)

    return converter


def _test(kind: str) -> Converter:
    return lambda x, *, axis, keepdims: (
        x.cast(bool).cast(INT32).reduce(kind, _axes(x, axis), keepdims)
    )


for _name in "_np_sum", "_np_max", "_np_min", "_np_prod", "_npi_mean":
    converts(_name)(_reduction(_name.rpartition("_")[2].title()))
converts("_np_all")(_test("Min"))
converts("_np_any")(_test("Max"))


@converts("_npi_var")
def _variance(x: Value, *, axis: Axis, dtype: str | None, ddof: int, keepdims: bool) -> Value:
    x, axes = _floats(x, dtype), _axes(x, axis)
    distances, count = x - x.reduce("Mean", axes), x.builder.count(map(x.size, axes)) - ddof
    divisor = x.builder.real(count, x.dtype).reshape([])
    return (distances * distances).reduce("Sum", axes, keepdims) / divisor


@converts("_npi_std")
def _deviation(x: Value, *, axis: Axis, dtype: str | None, ddof: int, keepdims: bool) -> Value:
    return _variance(x, axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims).op("Sqrt")


converts("_np_reshape")(lambda x, *, newshape: x.reshape(as_ints(newshape, "newshape")))
converts("_npi_tril")(lambda x, *, k: x.op("Trilu", np.array(k, INT64), upper=0))
converts("_npi_full_like")(
    lambda x, *, fill_value, dtype: x.builder.full(x.sizes, fill_value, np.dtype(dtype or x.dtype))
)


@converts("_npx_reshape")
def _coded_reshape(x: Value, *, newshape: Ints, reverse: bool) -> Value:
    step = -1 if reverse else 1
    codes = tuple(_RESHAPE_CODES.get(code, code) for code in as_ints(newshape, "newshape"))
    sizes = decoded(x.builder, x.sizes[::step], codes[::step])
    return x.reshape([size for size in sizes if size != _DROPPED][::step])


@converts("_npi_broadcast_to")
def _broadcast_to(x: Value, *, shape: Ints) -> Value:
    return x.expand([max(size, 1) for size in as_ints(shape, "shape")])


@converts("_npi_concatenate")
def _concatenate(*inputs: Value, builder: Builder, axis: int | None) -> Value:
    return builder.concat([x.reshape([-1]) if axis is None else x for x in inputs], axis or 0)


@converts("_npi_flip")
def _flip(x: Value, *, axis: Axis) -> Value:
    return flipped(x, axis=_axes(x, axis))


converts("_npi_where")(lambda condition, x, y: condition.cast(bool).where(x, y))
converts("_npi_where_lscalar")(
    lambda condition, y, *, scalar: condition.cast(bool).where(scalar, y)
)
converts("_npi_where_rscalar")(
    lambda condition, x, *, scalar: condition.cast(bool).where(x, scalar)
)
converts("_npi_einsum")(
    lambda *xs, builder, subscripts, optimize=0: builder.op("Einsum", *xs, equation=subscripts)
)


@converts("_npi_tensordot")
def _tensordot(a: Value, b: Value, *, a_axes_summed: Axis, b_axes_summed: Axis) -> Value:
    left, right = _axes(a, a_axes_summed), _axes(b, b_axes_summed)
    a = a.moveaxis(left, range(-len(left), 0))
    b = b.moveaxis(right, range(len(right)))
    cut = a.ndim - len(left)
    sizes: list[Size] = a.sizes[:cut] + b.sizes[len(right) :]
    return (a.op("Flatten", axis=cut) @ b.op("Flatten", axis=len(right))).reshape(sizes)


@converts("_npi_tensordot_int_axes")
def _tensordot_of_ends(a: Value, b: Value, *, axes: int) -> Value:
    return _tensordot(a, b, a_axes_summed=range(-axes, 0), b_axes_summed=range(axes))


@converts("_np_dot")
def _dot(a: Value, b: Value) -> Value:
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else _tensordot(a, b, a_axes_summed=-1, b_axes_summed=-2)
