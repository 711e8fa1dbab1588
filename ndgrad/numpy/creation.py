"""Making arrays from values, from a constant and from a range."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad import ndarray as nd
from ndgrad.core.array import Array
from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, ShapeLike, as_dtype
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
    """A copy of numbers, nested lists or an array. The dtype is an array's own, or else float32.

    >>> mx.np.array([[1, 2]]), mx.np.array(3, dtype="int32")
    (array([[1., 2.]]), array(3, dtype=int32))
    """
    if isinstance(object, Array):
        copied = as_array(object).copyto(as_context(ctx or object._ctx))
        return retyped(copied, as_dtype(dtype, copied.dtype))
    if dtype is None and hasattr(object, "dtype"):
        dtype = held_as(np.asarray(object).dtype)
    return from_host(object, as_dtype(dtype), ctx)


def asarray(a: ArrayLike, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """`array`, but with no copy of an array that has this dtype and device."""
    if not isinstance(a, Array):
        return array(a, dtype, ctx)
    return retyped(as_array(a), as_dtype(dtype, a._spec.dtype)).as_in_ctx(ctx or a._ctx)


def copy(a: ArrayLike, out: ndarray | None = None) -> ndarray:
    """A copy."""
    return into(out, nd.identity(as_array(a)))


def zeros(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", ctx: Context | None = None
) -> ndarray:
    """An array of zeros."""
    row_major(order)
    return filled.create(ctx, (shape, 0, dtype))


def ones(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", ctx: Context | None = None
) -> ndarray:
    """An array of ones."""
    row_major(order)
    return filled.create(ctx, (shape, 1, dtype))


def empty(
    shape: ShapeLike, dtype: DTypeLike = None, order: str = "C", ctx: Context | None = None
) -> ndarray:
    """An array to be filled. It holds zeros, which cost nothing until they are touched."""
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
    """An array filled with a number, or with an array that broadcasts to `shape`."""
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
    """`full` with the shape of `a`, and by default its dtype and device."""
    a = as_array(a)
    return full(a.shape, fill_value, as_dtype(dtype, a.dtype).name, order, ctx or a._ctx, out)


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str = "C",
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Zeros with the shape of `a`, and by default its dtype and device."""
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
    """Ones with the shape of `a`, and by default its dtype and device."""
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
    """`empty` like `prototype`, or like it but for `dtype` and `shape`."""
    a = as_array(prototype)
    result = zeros(a.shape if shape is None else shape, as_dtype(dtype, a.dtype), order, a._ctx)
    if subok and type(a) is not type(result):
        raise NotImplementedError("empty_like: subok cannot keep a subclass")
    return result


_arange = Variant("arange")


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike = None,
    ctx: Context | None = None,
) -> ndarray:
    """The values from `start` up to `stop`, or from 0 up to `start`; float32 by default."""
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
    """`num` evenly spaced values along a new `axis`; with `retstep`, their step too."""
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
    """`base` to the powers that `linspace` gives."""
    powers, _ = _evenly_spaced(start, stop, num, endpoint, axis, ctx)
    return retyped(base**powers, _spaced_dtype(start, stop, dtype))


@variant("eye")
def _eye(N: int, M: int | None, k: int, dtype: DTypeLike) -> tuple[int, int, int, DType]:
    rows = as_int(N, "N", 0)
    return rows, rows if M is None else as_int(M, "M", 0), as_int(k, "k"), as_dtype(dtype)


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None, ctx: Context | None = None
) -> ndarray:
    """A matrix of `N` rows and `M` (or `N`) columns, with ones `k` places above the diagonal."""
    return _eye.create(ctx, (N, M, k, dtype))


def identity(n: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """The identity matrix."""
    return eye(n, dtype=dtype, ctx=ctx)


@named
def meshgrid(
    *xi: ArrayLike, indexing: str = "xy", sparse: bool = False, copy: bool = True
) -> list[ndarray]:
    """Each vector along its own axis of a grid. "xy" exchanges the first two axes; "ij" does not.

    With `sparse` the other axes have size 1, and without `copy` the results are then views.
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
    """The indices of a grid, one axis after another along a new first axis; int32 by default."""
    dtype = as_dtype(dtype, INT32)
    lines = [arange(size, dtype=dtype, ctx=ctx) for size in sizes_of(dimensions)]
    return nd.stack(*meshgrid(*lines, indexing="ij")) if lines else zeros(0, dtype, ctx=ctx)


@named
def diag_indices_from(arr: ndarray) -> tuple[ndarray, ...]:
    """The indices of the main diagonal of an array whose axes have one size."""
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise ValueError(f"needs two or more axes of one size, not the shape {arr.shape}")
    return tuple(arange(len(arr), dtype=INT64, ctx=arr._ctx) for _ in arr.shape)


def _window(make: Callable[[int], Any], M: int, dtype: DTypeLike, ctx: Context | None) -> ndarray:
    return from_host(make(as_int(M, "M")), as_dtype(dtype, FLOAT32), ctx)


@named
def hanning(M: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """The Hann window of `M` points."""
    return _window(np.hanning, M, dtype, ctx)


@named
def hamming(M: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """The Hamming window of `M` points."""
    return _window(np.hamming, M, dtype, ctx)


@named
def blackman(M: int, dtype: DTypeLike = None, ctx: Context | None = None) -> ndarray:
    """The Blackman window of `M` points."""
    return _window(np.blackman, M, dtype, ctx)


@named
def genfromtxt(*args: Any, ctx: Context | None = None, **options: Any) -> ndarray:
    """What `numpy.genfromtxt` reads with these arguments."""
    return array(np.genfromtxt(*args, **options), ctx=ctx)
