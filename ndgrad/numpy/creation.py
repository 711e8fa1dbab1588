"""Making arrays from values, from a constant and from a range."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.array import Array
from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, ShapeLike, as_dtype
from ndgrad.core.errors import UnsupportedError
from ndgrad.numpy.maths import floor
from ndgrad.numpy.operands import (
    ArrayLike,
    DTypeLike,
    as_array,
    common_dtype,
    device_of,
    filled,
    from_host,
    held_as,
    into,
    named,
    refuse_scipy,
    retyped,
    row_major,
    sizes_of,
)
from ndgrad.numpy.shapes import broadcast_to, moveaxis
from ndgrad.numpy.variants import Variant, variant
from ndgrad.operator.arguments import SCALAR_TYPES, as_int, one_of

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

__all__ = [
    "arange", "array", "asarray", "blackman", "copy", "diag_indices_from", "empty", "empty_like",
    "eye", "full", "full_like", "genfromtxt", "hamming", "hanning", "identity", "indices",
    "linspace", "logspace", "meshgrid", "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


@named
def array(object: ArrayLike, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """Make an array by copying numbers, nested lists or another array.

    Unlike NumPy, it makes float32 of Python's numbers, whole ones too. While recording, gradients
    reach the arrays that it copies, even from within a list.

    Args:
        object: A number, nested lists, a NumPy array, or an array of `mx.np` or `nd`.
        dtype: The dtype of the result. By default an array keeps its own, and the rest give
            float32.
        ctx: The device. By default one of our arrays keeps its own, and the rest go to the current
            one.

    Examples:
        >>> mx.np.array([[1, 2]]), mx.np.array(3, dtype="int32")
        (array([[1., 2.]]), array(3, dtype=int32))
    """
    if isinstance(object, Array):
        copied = as_array(object).copyto(as_context(ctx or object._ctx))
        return retyped(copied, as_dtype(dtype, copied.dtype))
    refuse_scipy(object)
    if dtype is None and hasattr(object, "dtype"):
        dtype = held_as(np.asarray(object).dtype)
    return from_host(object, as_dtype(dtype), ctx)


def asarray(a: ArrayLike, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """Convert to an array, with no copy of one that has the dtype and the device already.

    Unlike in NumPy, Python's numbers give float32. A NumPy array is always copied.

    Args:
        a: A number, nested lists, a NumPy array, or an array of `mx.np` or `nd`.
        dtype: The dtype of the result. By default an array keeps its own.
        ctx: The device. By default one of our arrays keeps its own, and the rest go to the current
            one.
    """
    if not isinstance(a, Array):
        return array(a, dtype, ctx)
    return retyped(as_array(a), as_dtype(dtype, a._spec.dtype)).as_in_ctx(ctx or a._ctx)


def copy(a: ArrayLike, out: ndarray | None = None) -> ndarray:
    """A copy on the same device, through which gradients pass.

    Args:
        a: An array, a nested list or a number.
    """
    return into(out, nd.identity(as_array(a)))


def zeros(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", ctx: Context | None = None
) -> ndarray:
    """An array filled with 0.

    Args:
        shape: The size of each axis, or one number for a vector. `()` gives an array with no axes.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        ctx: The device; by default the current one.

    Examples:
        >>> mx.np.zeros((1, 2))
        array([[0., 0.]])
    """
    row_major(order)
    return filled.create(ctx, (shape, 0, dtype))


def ones(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", ctx: Context | None = None
) -> ndarray:
    """An array filled with 1.

    Args:
        shape: The size of each axis, or one number for a vector. `()` gives an array with no axes.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        ctx: The device; by default the current one.
    """
    row_major(order)
    return filled.create(ctx, (shape, 1, dtype))


def empty(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", ctx: Context | None = None
) -> ndarray:
    """An array that is meant to be written to. Unlike NumPy's, it starts as zeros.

    Args:
        shape: The size of each axis, or one number for a vector. `()` gives an array with no axes.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        ctx: The device; by default the current one.
    """
    return zeros(shape, dtype, order, ctx)


@named
def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """An array filled with one value.

    Args:
        shape: The size of each axis, or one number for a vector. `()` gives an array with no axes.
        fill_value: A number, or an array that broadcasts to `shape`.
        dtype: The dtype of the result. By default it is that of an array or a bool, and for any
            other number float32, where NumPy would keep an integer.
        order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        ctx: The device; by default the current one.
    """
    row_major(order)
    if not isinstance(fill_value, SCALAR_TYPES):
        return into(out, broadcast_to(asarray(fill_value, dtype, ctx), shape))
    if dtype is None and isinstance(fill_value, (bool, np.bool_)):
        dtype = "bool"
    return into(out, filled.create(ctx or device_of((out,)), (shape, fill_value, dtype)))


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """An array filled with one value, in the shape of another.

    Args:
        a: The array whose shape the result has.
        fill_value: A number, or an array that broadcasts to the shape of `a`.
        dtype: The dtype of the result; by default that of `a`.
        order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        ctx: The device; by default that of `a`.
    """
    a = as_array(a)
    return full(a.shape, fill_value, as_dtype(dtype, a.dtype).name, order, ctx or a._ctx, out)


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Zeros in the shape of another array.

    Args:
        a: The array whose shape the result has.
        dtype: The dtype of the result; by default that of `a`.
        order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        ctx: The device; by default that of `a`.
    """
    if order == "C" and ctx is None and out is None:
        return nd.zeros_like(as_array(a), dtype=dtype)
    return full_like(a, 0, dtype, order, ctx, out)


def ones_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Ones in the shape of another array.

    Args:
        a: The array whose shape the result has.
        dtype: The dtype of the result; by default that of `a`.
        order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        ctx: The device; by default that of `a`.
    """
    if order == "C" and ctx is None and out is None:
        return nd.ones_like(as_array(a), dtype=dtype)
    return full_like(a, 1, dtype, order, ctx, out)


def empty_like(
    prototype: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    subok: bool = False,
    shape: ShapeLike | None = None,
) -> ndarray:
    """An array like another, meant to be written to. Unlike NumPy's, it starts as zeros.

    Args:
        prototype: The array whose device the result has, and by default its shape and dtype.
        dtype: Another dtype for the result.
        order: The layout. Arrays are always row-major, so NumPy's "F" is refused.
        subok: Whether to keep the class of `prototype`. If so, a subclass is refused.
        shape: Another shape for the result.
    """
    a = as_array(prototype)
    result = zeros(a.shape if shape is None else shape, as_dtype(dtype, a.dtype), order, a._ctx)
    if subok and type(a) is not type(result):
        raise UnsupportedError("empty_like: subok cannot keep a subclass")
    return result


_arange = Variant("arange")


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> ndarray:
    """The vector `start, start + step, ...`, which ends before `stop`.

    Args:
        start: The first value. Without `stop` it is the end, and the values start at 0.
        stop: The end, which is left out.
        step: The distance between values. It may be negative.
        dtype: The dtype of the result; float32 by default, even where NumPy gives integers.
        ctx: The device; by default the current one.

    Examples:
        >>> mx.np.arange(3), mx.np.arange(5, 0, -2, dtype="int32")
        (array([0., 1., 2.]), array([5, 3, 1], dtype=int32))
    """
    if isinstance(start, Array) or isinstance(stop, Array) or isinstance(step, Array):
        start, stop, step = (x.item() if isinstance(x, Array) else x for x in (start, stop, step))
    return _arange.create(ctx, (start, stop, step, 1, None, dtype))


def _evenly_spaced(
    start: ArrayLike, stop: ArrayLike, num: int, endpoint: bool, axis: int, ctx: Context | None
) -> tuple[ndarray, ndarray]:
    """The values and their step, in float64."""
    ctx = ctx or device_of((start, stop))
    first, last = (asarray(end, FLOAT64, ctx) for end in (start, stop))
    intervals = as_int(num, "num", least=0) - bool(endpoint)
    span = last - first
    shares = arange(num, dtype="float64", ctx=ctx).reshape(num, *(1,) * span.ndim)
    shares = shares / max(intervals, 1)
    # From both ends, so that each is met exactly.
    values = nd.where(
        broadcast_to(shares < 0.5, (num, *span.shape)),
        first + shares * span,
        last - (1 - shares) * span,
    )
    return moveaxis(values, 0, axis), span / (intervals if intervals > 0 else np.nan)


def _spaced_dtype(start: ArrayLike, stop: ArrayLike, dtype: DTypeLike) -> DType:
    return as_dtype(dtype, common_dtype((start, stop), "f"))


@named
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> ndarray | tuple[ndarray, ndarray | float]:
    """Evenly spaced values from `start` to `stop`. Gradients reach both.

    Args:
        start: The first value, as a number or an array.
        stop: The last value, which broadcasts against `start`.
        num: The number of values.
        endpoint: Whether `stop` is the last value, or lies one step beyond it.
        retstep: Whether to give a pair: the values, and the step between them.
        dtype: The dtype of the result: by default that of float arrays among the ends, or else
            float32. For an integer dtype, values are rounded down.
        axis: Where the new axis goes, when `start` or `stop` has axes.
        ctx: The device; by default that of an array among the ends, or else the current one.

    Examples:
        >>> mx.np.linspace(0, 1, 3)
        array([0. , 0.5, 1. ])
    """
    values, step = _evenly_spaced(start, stop, num, endpoint, axis, ctx)
    dtype = _spaced_dtype(start, stop, dtype)
    if dtype.kind in "iu":  # a whole number may have come out a rounding error too low
        values = floor(values + abs(values) * 2.0**-50)
    values = retyped(values, dtype)
    if not retstep:
        return values
    return values, float(step) if device_of((start, stop)) is None and not step.ndim else step


@named
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike = None,
    axis: int = 0,
    ctx: Context | None = None,
) -> ndarray:
    """Values from `base**start` to `base**stop`, whose exponents are evenly spaced.

    Args:
        start: The first exponent, as a number or an array.
        stop: The last exponent, which broadcasts against `start`.
        num: The number of values.
        endpoint: Whether `stop` is the last exponent, or lies one step beyond it.
        base: The number that is raised to each exponent.
        dtype: The dtype of the result: by default that of float arrays among the ends, or else
            float32.
        axis: Where the new axis goes, when `start` or `stop` has axes.
        ctx: The device; by default that of an array among the ends, or else the current one.
    """
    powers, _ = _evenly_spaced(start, stop, num, endpoint, axis, ctx)
    return retyped(base**powers, _spaced_dtype(start, stop, dtype))


@variant("eye")
def _eye(N: int, M: int | None, k: int, dtype: DTypeLike) -> tuple[int, int, int, DType]:
    rows = as_int(N, "N", 0)
    return rows, rows if M is None else as_int(M, "M", 0), as_int(k, "k"), as_dtype(dtype)


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None, ctx: Context | None = None
) -> ndarray:
    """A matrix with ones on one diagonal, and zeros elsewhere.

    Args:
        N: The number of rows.
        M: The number of columns; `N` by default.
        k: The diagonal: 0 is the main one, and positive ones lie above it.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        ctx: The device; by default the current one.
    """
    return _eye.create(ctx, (N, M, k, dtype))


def identity(n: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """The square matrix with ones on the main diagonal, and zeros elsewhere.

    Args:
        n: The number of rows and of columns.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        ctx: The device; by default the current one.
    """
    return eye(n, dtype=dtype, ctx=ctx)


@named
def meshgrid(
    *xi: ArrayLike, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> list[ndarray]:
    """The coordinates of each point of a grid, from the positions along each of its axes.

    Args:
        *xi: A vector of positions for each coordinate.
        indexing: With "ij", vector `i` runs along axis `i`. "xy" exchanges the first two axes.
        sparse: Whether each result has size 1 along the other axes, ready to broadcast.
        copy: If false, sparse results are views. Unlike in NumPy, the others are always copies.

    Returns:
        A list with an array for each vector.
    """
    one_of(indexing, ("xy", "ij"), "indexing")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        as_array(x, device_of(xi)).reshape([-1 if each == axis else 1 for each in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    if sparse:
        return [line.copy() for line in lines] if copy else lines
    shape = np.broadcast_shapes(*(line.shape for line in lines))
    return [broadcast_to(line, shape) for line in lines]


@named
def indices(
    dimensions: Sequence[int], dtype: DTypeLike = None, ctx: Context | None = None
) -> ndarray:
    """The indices of each point of a grid: `result[k, i0, i1, ...]` is `ik`.

    Args:
        dimensions: The shape of the grid.
        dtype: The dtype of the result; int32 by default, where NumPy has int64.
        ctx: The device; by default the current one.

    Returns:
        An array of shape `(len(dimensions), *dimensions)`.
    """
    dtype = as_dtype(dtype, INT32)
    lines = [arange(size, dtype=dtype, ctx=ctx) for size in sizes_of(dimensions)]
    return nd.stack(*meshgrid(*lines, indexing="ij")) if lines else zeros(0, dtype, ctx=ctx)


@named
def diag_indices_from(arr: ndarray) -> tuple[ndarray, ...]:
    """The int64 indices of an array's main diagonal, as a vector for each axis.

    Args:
        arr: An array with two or more axes, all of one size.
    """
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise ValueError(f"needs two or more axes of one size, not the shape {arr.shape}")
    return tuple(arange(len(arr), dtype=INT64, ctx=arr._ctx) for _ in arr.shape)


def _window(make: Callable[[int], Any], M: int, dtype: DTypeLike, ctx: Context | None) -> ndarray:
    return from_host(make(as_int(M, "M")), as_dtype(dtype, FLOAT32), ctx)


@named
def hanning(M: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """The Hann window, `0.5 - 0.5 * cos(2 * pi * n / (M - 1))`.

    Args:
        M: The number of points, with `n` from 0 to `M - 1`. One point gives 1.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        ctx: The device; by default the current one.
    """
    return _window(np.hanning, M, dtype, ctx)


@named
def hamming(M: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """The Hamming window, `0.54 - 0.46 * cos(2 * pi * n / (M - 1))`.

    Args:
        M: The number of points, with `n` from 0 to `M - 1`. One point gives 1.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        ctx: The device; by default the current one.
    """
    return _window(np.hamming, M, dtype, ctx)


@named
def blackman(M: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """The Blackman window, `0.42 - 0.5 * cos(t) + 0.08 * cos(2 * t)`, `t = 2 * pi * n / (M - 1)`.

    Args:
        M: The number of points, with `n` from 0 to `M - 1`. One point gives 1.
        dtype: The dtype of the result; float32 by default, where NumPy has float64.
        ctx: The device; by default the current one.
    """
    return _window(np.blackman, M, dtype, ctx)


@named
def genfromtxt(*args: Any, ctx: Context | None = None, **options: Any) -> ndarray:
    """Read a table of numbers from a text file, with NaN where a value is missing.

    NumPy's function of this name parses it, so the dtype is float64 unless `dtype` is given.
    Strings and named columns are refused.

    Args:
        *args: The file's name, an open file, or a list of lines.
        ctx: The device; by default the current one.
        **options: The parser's options, such as `delimiter`, `skip_header`, `usecols` and `dtype`.
    """
    return array(np.genfromtxt(*args, **options), ctx=ctx)
