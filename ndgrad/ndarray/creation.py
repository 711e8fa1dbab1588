"""Making arrays from values, from a constant and from a range."""

from __future__ import annotations

import math
import sys
import warnings
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as HostArray

from ndgrad.core import allocator, canonical, storage
from ndgrad.core.array import wrap
from ndgrad.core.backend import Buffer, Xp, quiet_context
from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import DType, Shape, ShapeLike, as_dtype, as_shape
from ndgrad.core.errors import call_site, naming
from ndgrad.core.storage import Storage, check_stype
from ndgrad.ndarray.ndarray import NDArray
from ndgrad.operator.arguments import Scalar, as_float, as_int, as_scalar
from ndgrad.operator.builtin import builtin, route_by_stype
from ndgrad.operator.plan import Typed
from ndgrad.operator.registry import public

__all__ = ["arange", "array", "empty", "eye", "full", "linspace", "ones", "zeros"]


def is_scipy_sparse(source: Any) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")  # without it, no such matrix can exist
    return scipy_sparse is not None and scipy_sparse.issparse(source)


def host_values(source: Any, dtype: DType, least_rank: int = 1) -> Buffer:
    """A fresh contiguous NumPy array of `source`."""
    if isinstance(source, (np.ndarray, np.generic)) and source.dtype.kind == "c":
        raise TypeError("complex values are not supported")
    if source is None or isinstance(source, (str, bytes)):
        raise TypeError(f"needs numbers, not {type(source).__name__}")
    if type(source) is np.ndarray and source.ndim:
        values: HostArray[Any] = allocator.empty(source.shape, dtype)
        quiet_context().run(np.copyto, values, source, "unsafe")
        return values
    return quiet_context().run(np.array, source, dtype, order="C", ndmin=least_rank)


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """A new array that holds a copy of the given values.

    Storage types: a sparse NDArray keeps its type, a SciPy sparse matrix gives CSR, and anything
    else is dense.

    Args:
        source_array: Nested lists, a NumPy array, an NDArray or a SciPy sparse matrix. A single
            number gives the shape `(1,)`.
        ctx: The device. By default it is the current context.
        dtype: One of float16, float32, float64, int8, uint8, int32, int64 and bool. By default an
            NDArray or a SciPy matrix keeps its dtype, and all else becomes float32, NumPy arrays
            included. There is a warning if that changes an integer, as it can above `2**24`.

    Examples:
        >>> mx.nd.array([[1, 2], [3, 4]]).asnumpy()
        array([[1., 2.],
               [3., 4.]], dtype=float32)
        >>> mx.nd.array([1, 2], dtype="int32").asnumpy()
        array([1, 2], dtype=int32)
    """
    with naming("array"):
        ctx = as_context(ctx)
        if isinstance(source_array, NDArray):
            copy = source_array.copyto(ctx)
            return copy.astype(as_dtype(dtype, copy._spec.dtype), copy=False).as_nd_ndarray()
        if is_scipy_sparse(source_array):
            return _from_scipy(source_array, ctx, dtype)
        values = host_values(source_array, as_dtype(dtype))
        if dtype is None:
            _warn_if_integers_changed(source_array, values)
        return wrap(ctx._backend.upload(values), ctx)


def _from_scipy(source: Any, ctx: Context, dtype: DTypeLike | None) -> NDArray:
    wanted, backend = as_dtype(dtype, source.dtype), ctx._backend
    if source.format == "csr":
        gate, indices = canonical.csr, (source.indices, source.indptr)
    else:
        source = source.tocoo()
        gate, indices = canonical.coordinates, (source.row, source.col)  # type: ignore[assignment]
    parts = host_values(source.data, wanted), *(np.array(part, np.int64) for part in indices)
    return wrap(backend.run(gate, *map(backend.upload, parts), tuple(source.shape)), ctx)


def _warn_if_integers_changed(source: Any, values: Buffer) -> None:
    if isinstance(source, np.ndarray) and (source.dtype.kind not in "iu" or source.itemsize < 4):
        return
    if values.size and (values.max() >= 2**24 or values.min() <= -(2**24)):
        given = np.asarray(source)
        if (
            given.dtype.kind in "iu"
            and (quiet_context().run(values.astype, given.dtype) != given).any()
        ):
            warnings.warn(
                "array: float32 cannot hold these integers exactly; pass dtype='int64'",
                stacklevel=call_site()[1],
            )


@public("full")
def zeros(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    stype: str | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An array of zeros.

    Storage types: the result is dense, CSR or row-sparse, as `stype` says.

    Args:
        shape: The size of each axis, or one size for a vector.
        ctx: The device. By default it is that of `out`, or the current context.
        dtype: The dtype, by default float32.
        stype: `"default"` or None for dense; or `"csr"` or `"row_sparse"`, which store no entries.

    Examples:
        >>> mx.nd.zeros((1, 3)).asnumpy()
        array([[0., 0., 0.]], dtype=float32)
    """
    return _full.create(ctx, (shape, 0, dtype, stype or "default"), out)


@public("full")
def ones(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """An array of ones.

    Storage types: the result is dense.

    Args:
        shape: The size of each axis, or one size for a vector.
        ctx: The device. By default it is that of `out`, or the current context.
        dtype: The dtype, by default float32.

    Examples:
        >>> mx.nd.ones(3, dtype="int32").asnumpy()
        array([1, 1, 1], dtype=int32)
    """
    return _full.create(ctx, (shape, 1, dtype, "default"), out)


@public("full")
def full(
    shape: ShapeLike,
    val: Scalar,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    out: NDArray | None = None,
) -> NDArray:
    """An array in which every entry has the same value.

    Storage types: the result is dense.

    Args:
        shape: The size of each axis, or one size for a vector.
        val: The value. An integer dtype drops its fraction.
        ctx: The device. By default it is that of `out`, or the current context.
        dtype: The dtype. By default it is that of `out`, or float32.

    Examples:
        >>> mx.nd.full(2, 7).asnumpy()
        array([7., 7.], dtype=float32)
    """
    val = val.asscalar() if isinstance(val, NDArray) else val
    return _full.create(
        ctx, (shape, val, getattr(out, "dtype", None) if dtype is None else dtype, "default"), out
    )


def empty(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    stype: str | None = None,
) -> NDArray:
    """An array to be filled later. It is the same as `zeros`.

    Args:
        shape: The size of each axis, or one size for a vector.
        ctx: The device. By default it is the current context.
        dtype: The dtype, by default float32.
        stype: `"default"` or None for dense, `"csr"` or `"row_sparse"`.
    """
    return zeros(shape, ctx, dtype, stype)


@builtin("full", lambda shape, val, dtype, stype: Typed(shape, dtype), flat=True)
def _full(xp: Xp, shape: tuple[int, ...], val: float, dtype: DType, stype: str) -> Storage:
    if val == 0 and not np.signbit(val):
        return storage.zeros(xp, shape, dtype, stype)
    values = (allocator if xp is np else xp).empty(shape, dtype)
    values.fill(val)
    return values


route_by_stype(_full, inputs=0)


@_full.check
def _check_full(
    shape: ShapeLike, val: float, dtype: DTypeLike | None, stype: str
) -> tuple[Shape, float, DType, str]:
    dtype = as_dtype(dtype)
    check_stype(stype, as_shape(shape))
    return as_shape(shape), as_scalar(val, dtype), dtype, stype


@public("arange", "_arange")
def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """A vector of the values `start, start + step, ...`, up to but excluding `stop`.

    Storage types: the result is dense.

    Args:
        start: The first value. If `stop` is not given, this is the end, and the values start at 0.
        stop: The end of the range, which is left out.
        step: The distance between values. It may be negative, but not 0.
        repeat: How many times each value appears in a row.
        infer_range: Must be false or None: an array has no graph from which to infer its length.
        ctx: The device. By default it is that of `out`, or the current context.
        dtype: The dtype, by default float32. An integer dtype drops the fractions of `start` and
            `step`.

    Examples:
        >>> mx.nd.arange(3).asnumpy()
        array([0., 1., 2.], dtype=float32)
        >>> mx.nd.arange(1, 3, repeat=2).asnumpy()
        array([1., 1., 2., 2.], dtype=float32)
    """
    return _arange.create(ctx, (start, stop, step, repeat, infer_range, dtype), out)


@builtin(
    "arange", lambda start, step, count, repeat, dtype: Typed((count * repeat,), dtype), flat=True
)
def _arange(xp: Xp, start: float, step: float, count: int, repeat: int, dtype: DType) -> Buffer:
    values = (start + step * xp.arange(count)).astype(dtype, copy=False)
    return values if repeat == 1 else xp.repeat(values, repeat)


def _exact(value: float, what: str) -> float:
    """A finite number; an integer if it is whole, because int64 holds more of those exactly."""
    if not math.isfinite(number := as_float(value, what)):
        raise ValueError(f"{what} must be finite, not {value}")
    whole = number.is_integer() and abs(value) < 2**63
    return int(value) if whole else number


@_arange.check
def _check_arange(
    start: float,
    stop: float | None,
    step: float,
    repeat: int,
    infer_range: bool | None,
    dtype: DTypeLike | None,
) -> tuple[float, float, int, int, DType]:
    if infer_range:
        raise NotImplementedError("infer_range needs a symbolic graph; give stop")
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = _exact(start, "start"), _exact(stop, "stop"), _exact(step, "step")
    if step == 0:
        raise ValueError("step must not be zero")
    count = max(math.ceil((stop - start) / step), 0)
    dtype = as_dtype(dtype)
    if dtype.kind != "f":
        start, step = int(start), int(step)
    return start, step, count, as_int(repeat, "repeat", least=1), dtype


@public("linspace", "_linspace")
def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> NDArray:
    """A vector of `num` evenly spaced values from `start` to `stop`.

    Storage types: the result is dense.

    Args:
        start: The first value.
        stop: The end of the range.
        num: The number of values.
        endpoint: Whether `stop` is the last value. Otherwise the values end one step before it.
        ctx: The device. By default it is the current context.
        dtype: The dtype, by default float32.

    Examples:
        >>> mx.nd.linspace(0, 1, 3).asnumpy()
        array([0. , 0.5, 1. ], dtype=float32)
    """
    return _linspace.create(ctx, (start, stop, num, endpoint, dtype))


@builtin("linspace", lambda start, stop, num, endpoint, dtype: Typed((num,), dtype), flat=True)
def _linspace(xp: Xp, start: float, stop: float, num: int, endpoint: bool, dtype: DType) -> Buffer:
    return xp.linspace(start, stop, num, endpoint).astype(dtype, copy=False)


@_linspace.check
def _check_linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool,
    dtype: DTypeLike | None,
) -> tuple[float, float, int, bool, DType]:
    ends = as_float(start, "start"), as_float(stop, "stop")
    return *ends, as_int(num, "num", least=0), bool(endpoint), as_dtype(dtype)


@public("eye", "_eye")
def eye(
    N: int,
    M: int = 0,
    k: int = 0,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """A matrix with ones on a diagonal, and zeros elsewhere.

    Storage types: the result is dense.

    Args:
        N: The number of rows.
        M: The number of columns. 0 means as many as there are rows.
        k: The diagonal: 0 is the main one, positive ones lie above it and negative ones below.
        ctx: The device. By default it is that of `out`, or the current context.
        dtype: The dtype, by default float32.

    Examples:
        >>> mx.nd.eye(2, 3, k=1).asnumpy()
        array([[0., 1., 0.],
               [0., 0., 1.]], dtype=float32)
    """
    return _eye.create(ctx, (N, M, k, dtype), out)


@builtin("eye", lambda rows, columns, k, dtype: Typed((rows, columns), dtype), flat=True)
def _eye(xp: Xp, rows: int, columns: int, k: int, dtype: DType) -> Buffer:
    return xp.eye(rows, columns, k, dtype)


@_eye.check
def _check_eye(
    rows: int, columns: int, k: int, dtype: DTypeLike | None
) -> tuple[int, int, int, DType]:
    return as_int(rows, "N", 0), as_int(columns or rows, "M", 0), as_int(k, "k"), as_dtype(dtype)
