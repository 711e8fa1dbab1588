"""The functions whose operators take other arguments. `mx.np` says what each computes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ndgrad.core.context import Context
from ndgrad.core.dtypes import ShapeLike
from ndgrad.numpy.operands import DTypeLike, named, row_major
from ndgrad.numpy.statistics import check_sorting
from ndgrad.operator.arguments import Axis
from ndgrad.operator.shape.arguments import Ints, as_tuple
from ndgrad.symbol.numpy.nodes import Operand, _Symbol, binary, listed, node
from ndgrad.symbol.symbol import Symbol

__all__ = [
    "append", "arange", "argsort", "average", "bincount", "clip", "column_stack", "concatenate",
    "cumsum", "delete", "diff", "dsplit", "dstack", "ediff1d", "einsum", "empty_like",
    "expand_dims", "fabs", "flip", "fliplr", "flipud", "full", "full_like", "histogram", "hsplit",
    "hstack", "identity", "inner", "linspace", "logical_and", "logical_or", "logical_xor",
    "logspace", "maximum", "minimum", "ones_like", "outer", "pad", "percentile", "quantile",
    "ravel", "repeat", "row_stack", "sort", "split", "stack", "swapaxes", "take", "tensordot",
    "tile", "triu", "vdot", "vsplit", "vstack", "where", "zeros_like",
]  # fmt: skip


def maximum(x1: Operand, x2: Operand) -> _Symbol:
    return binary("maximum", x1, x2)


def minimum(x1: Operand, x2: Operand) -> _Symbol:
    return binary("minimum", x1, x2)


def _truth(x: Symbol) -> _Symbol:
    return node("cast", x, dtype="bool")


def logical_and(x1: Symbol, x2: Symbol) -> _Symbol:
    return _truth(x1) & _truth(x2)


def logical_or(x1: Symbol, x2: Symbol) -> _Symbol:
    return _truth(x1) | _truth(x2)


def logical_xor(x1: Symbol, x2: Symbol) -> _Symbol:
    return _truth(x1) ^ _truth(x2)


def fabs(x: Symbol) -> _Symbol:
    return node("_npi_absolute", x)


def clip(a: Symbol, a_min: Operand | None = None, a_max: Operand | None = None) -> _Symbol:
    low, high = -math.inf if a_min is None else a_min, math.inf if a_max is None else a_max
    if isinstance(low, Symbol) or isinstance(high, Symbol):
        return minimum(maximum(a, low), high)
    return node("clip", a, a_min=low, a_max=high)


def where(condition: Symbol, x: Operand, y: Operand) -> _Symbol:
    if isinstance(x, Symbol) and isinstance(y, Symbol):
        return node("_npi_where", condition, x, y)
    if isinstance(x, Symbol):
        return node("_npi_where_rscalar", condition, x, scalar=y)
    if isinstance(y, Symbol):
        return node("_npi_where_lscalar", condition, y, scalar=x)
    return node("_npi_where_scalar2", condition, x=x, y=y)


def full_like(
    a: Symbol,
    fill_value: float,
    dtype: DTypeLike = None,
    order: str = "C",
    ctx: Context | None = None,
) -> _Symbol:
    row_major(order)
    return node("_npi_full_like", a, fill_value=float(fill_value), dtype=dtype, ctx=ctx)


def zeros_like(
    a: Symbol, dtype: DTypeLike = None, order: str = "C", ctx: Context | None = None
) -> _Symbol:
    return full_like(a, 0, dtype, order, ctx)


def ones_like(
    a: Symbol, dtype: DTypeLike = None, order: str = "C", ctx: Context | None = None
) -> _Symbol:
    return full_like(a, 1, dtype, order, ctx)


def empty_like(prototype: Symbol, dtype: DTypeLike = None, order: str = "C") -> _Symbol:
    return zeros_like(prototype, dtype, order)


def full(
    shape: ShapeLike,
    fill_value: Operand,
    dtype: DTypeLike = None,
    order: str = "C",
    ctx: Context | None = None,
) -> _Symbol:
    if not isinstance(fill_value, Symbol):
        dtype = "bool" if dtype is None and isinstance(fill_value, bool) else dtype
        return full_like(node("_npi_zeros", shape=shape), fill_value, dtype, order, ctx)
    row_major(order)
    spread = node("_npi_broadcast_to", fill_value, shape=shape)
    return spread if dtype is None else node("cast", spread, dtype=dtype)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> _Symbol:
    start, stop = (0, start) if stop is None else (start, stop)
    return node("_npi_arange", start=start, stop=stop, step=step, dtype=dtype, ctx=ctx)


def linspace(
    start: float, stop: float, num: int = 50, endpoint: bool = True, **options: object
) -> _Symbol:
    return node("_linspace", start=start, stop=stop, num=num, endpoint=endpoint, **options)


def logspace(
    start: float, stop: float, num: int = 50, endpoint: bool = True, **options: object
) -> _Symbol:
    return node("_npi_logspace", start=start, stop=stop, num=num, endpoint=endpoint, **options)


def identity(n: int, dtype: DTypeLike = None, ctx: Context | None = None) -> _Symbol:
    return node("_npi_identity", shape=(n, n), dtype=dtype, ctx=ctx)


def ravel(x: Symbol, order: str = "C") -> _Symbol:
    return node("_np_reshape", x, newshape=-1, order=order)


def expand_dims(a: Symbol, axis: int) -> _Symbol:
    return node("expand_dims", a, axis=axis)


def swapaxes(a: Symbol, axis1: int, axis2: int) -> _Symbol:
    return node("swapaxes", a, dim1=axis1, dim2=axis2)


def flip(m: Symbol, axis: Axis = None) -> _Symbol:
    return node("_npi_flip", m, axis=axis)


def flipud(m: Symbol) -> _Symbol:
    return flip(m, 0)


def fliplr(m: Symbol) -> _Symbol:
    return flip(m, 1)


def triu(m: Symbol, k: int = 0) -> _Symbol:
    return swapaxes(node("_npi_tril", swapaxes(m, -1, -2), k=-k), -1, -2)


def tile(A: Symbol, reps: Ints) -> _Symbol:
    return node("tile", A, reps=reps)


def repeat(a: Symbol, repeats: int, axis: int | None = None) -> _Symbol:
    return node("repeat", a, repeats=repeats, axis=axis)


def take(a: Symbol, indices: Symbol, axis: int | None = None, mode: str = "raise") -> _Symbol:
    return node("take", ravel(a) if axis is None else a, indices, axis=axis or 0, mode=mode)


@named
def pad(
    x: Symbol,
    pad_width: Sequence[Sequence[int]],
    mode: str = "constant",
    *,
    constant_values: float = 0,
    reflect_type: str = "even",
) -> _Symbol:
    if constant_values and mode != "constant":
        raise ValueError(f"the mode {mode!r} takes no constant_values")
    options = {"mode": mode, "constant_value": constant_values, "reflect_type": reflect_type}
    return node("_npi_pad", x, pad_width=pad_width, **options)


def concatenate(seq: Iterable[Symbol], axis: int | None = 0) -> _Symbol:
    # With no axis, MXNet's operator infers wrong shapes for its inputs.
    return node("_npi_concatenate", *(map(ravel, seq) if axis is None else seq), axis=axis or 0)


def append(arr: Symbol, values: Symbol, axis: int | None = None) -> _Symbol:
    return concatenate((arr, values), axis)


def stack(arrays: Iterable[Symbol], axis: int = 0) -> _Symbol:
    return node("_npi_stack", *arrays, axis=axis)


def vstack(arrays: Iterable[Symbol]) -> _Symbol:
    return node("_npi_vstack", *arrays)


row_stack = vstack


def hstack(arrays: Iterable[Symbol]) -> _Symbol:
    return node("_npi_hstack", *arrays)


def dstack(arrays: Iterable[Symbol]) -> _Symbol:
    return node("_npi_dstack", *arrays)


def column_stack(tup: Iterable[Symbol]) -> _Symbol:
    return node("_npi_column_stack", *tup)


def _parts(operator: str, ary: Symbol, cuts: Ints, axis: int) -> list[_Symbol]:
    indices, sections = ((0, *cuts), 0) if isinstance(cuts, Sequence) else ((), cuts)
    return listed(node(operator, ary, indices=indices, sections=sections, axis=axis))


def split(ary: Symbol, indices_or_sections: Ints, axis: int = 0) -> list[_Symbol]:
    return _parts("_split_v2", ary, indices_or_sections, axis)


def vsplit(ary: Symbol, indices_or_sections: Ints) -> list[_Symbol]:
    return split(ary, indices_or_sections, 0)


def hsplit(ary: Symbol, indices_or_sections: Ints) -> list[_Symbol]:
    return _parts("_npi_hsplit", ary, indices_or_sections, 1)


def dsplit(ary: Symbol, indices_or_sections: Ints) -> list[_Symbol]:
    return split(ary, indices_or_sections, 2)


def cumsum(a: Symbol, axis: int | None = None, dtype: DTypeLike = None) -> _Symbol:
    return node("_np_cumsum", a, axis=axis, dtype=dtype)


def diff(a: Symbol, n: int = 1, axis: int = -1) -> _Symbol:
    return node("_npi_diff", a, n=n, axis=axis)


def ediff1d(ary: Symbol, to_end: float | None = None, to_begin: float | None = None) -> _Symbol:
    return node("_npi_ediff1d", ary, to_begin_scalar=to_begin, to_end_scalar=to_end)


def delete(arr: Symbol, obj: int | slice, axis: int | None = None) -> _Symbol:
    if not isinstance(obj, slice):
        return node("_npi_delete", arr, int_ind=obj, axis=axis)
    return node("_npi_delete", arr, start=obj.start, stop=obj.stop, step=obj.step or 1, axis=axis)


def bincount(x: Symbol, weights: Symbol | None = None, minlength: int = 0) -> _Symbol:
    inputs = (x,) if weights is None else (x, weights)
    return node("_npi_bincount", *inputs, minlength=minlength, has_weights=len(inputs) > 1)


def histogram(
    a: Symbol, bins: Symbol | int = 10, range: Sequence[float] | None = None
) -> list[_Symbol]:
    if isinstance(bins, Symbol):
        return listed(node("_histogram", a, bins, range=range))
    return listed(node("_histogram", a, bin_cnt=bins, range=range))


@named
def sort(a: Symbol, axis: int | None = -1, kind: str | None = None) -> _Symbol:
    check_sorting(kind)
    return node("sort", a, axis=axis)


@named
def argsort(a: Symbol, axis: int | None = -1, kind: str | None = None) -> _Symbol:
    check_sorting(kind)
    return node("argsort", a, axis=axis, dtype="int64")


def average(
    a: Symbol, axis: Axis = None, weights: Symbol | None = None, returned: bool = False
) -> _Symbol | list[_Symbol]:
    inputs = (a,) if weights is None else (a, weights)
    result = node("_npi_average", *inputs, axis=axis, returned=returned, weighted=len(inputs) > 1)
    return listed(result) if returned else result


def percentile(
    a: Symbol, q: float, axis: Axis = None, *, interpolation: str = "linear", keepdims: bool = False
) -> _Symbol:
    options = {"axis": axis, "interpolation": interpolation, "keepdims": keepdims}
    return node("_npi_percentile", a, q_scalar=float(q), **options)


def quantile(
    a: Symbol, q: float, axis: Axis = None, *, interpolation: str = "linear", keepdims: bool = False
) -> _Symbol:
    return percentile(a, 100 * q, axis, interpolation=interpolation, keepdims=keepdims)


def einsum(subscripts: str, *operands: Symbol, optimize: object = False) -> _Symbol:
    return node("_npi_einsum", *operands, subscripts=subscripts, optimize=int(bool(optimize)))


def tensordot(a: Symbol, b: Symbol, axes: int | Sequence[Ints] = 2) -> _Symbol:
    if not isinstance(axes, Sequence):
        return node("_npi_tensordot_int_axes", a, b, axes=axes)
    of_a, of_b = map(as_tuple, axes)
    return node("_npi_tensordot", a, b, a_axes_summed=of_a, b_axes_summed=of_b)


def inner(a: Symbol, b: Symbol) -> _Symbol:
    return tensordot(a, b, (-1, -1))


def outer(a: Symbol, b: Symbol) -> _Symbol:
    return tensordot(ravel(a), ravel(b), 0)


def vdot(a: Symbol, b: Symbol) -> _Symbol:
    return tensordot(ravel(a), ravel(b), 1)
