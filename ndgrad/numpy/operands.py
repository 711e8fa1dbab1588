"""How functions take their operands: conversion, type promotion and `out=`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from ndgrad.core.array import CLASSES, Array, Pending, is_recorded, wrap
from ndgrad.core.backend import Buffer, quiet_context
from ndgrad.core.context import Context, as_context
from ndgrad.core.dtypes import DTYPES, FLOAT32, INT32, INT64, DType, Shape, ShapeLike, as_dtype
from ndgrad.core.errors import (
    INPUT_ERRORS,
    InvalidTypeError,
    InvalidValueError,
    UnsupportedError,
    naming,
)
from ndgrad.core.tape import mode
from ndgrad.ndarray.creation import host_values, is_scipy_sparse
from ndgrad.numpy.variants import variant
from ndgrad.operator import conversion
from ndgrad.operator.arguments import SCALAR_TYPES, as_scalar
from ndgrad.operator.routes import K
from ndgrad.operator.shape.arguments import as_ints
from ndgrad.operator.shape.joining import stack

if TYPE_CHECKING:
    from ndgrad.numpy.multiarray import ndarray

ArrayLike: TypeAlias = "Array | npt.ArrayLike | Sequence[ArrayLike]"
DTypeLike: TypeAlias = npt.DTypeLike | None
Kind: TypeAlias = Literal["b", "i", "f"]  # bool, integer and float, each of which holds the last

BOOL, _INT8 = np.dtype(bool), np.dtype(np.int8)


def named(function: K) -> K:
    """Have the errors of a function that is made of other calls start with its name."""

    @functools.wraps(function)
    def call(*args: object, **options: object) -> object:
        try:
            return function(*args, **options)
        except INPUT_ERRORS:
            with naming(function.__name__):
                raise

    return cast(K, call)


def sizes_of(shape: ShapeLike | Array, least: int = 0) -> Shape:
    """A shape, which may have no axes."""
    return as_ints(on_host(shape).tolist() if isinstance(shape, Array) else shape, "shape", least)


@variant("full")
def filled(shape: ShapeLike, value: float, dtype: DTypeLike) -> tuple[Shape, float, DType, str]:
    return sizes_of(shape), as_scalar(value, as_dtype(dtype)), as_dtype(dtype), "default"


def held_as(dtype: DType) -> DType:
    """`dtype`, or for integers that arrays cannot have, the next that they can."""
    if dtype.kind in "iu" and dtype.newbyteorder("=") not in DTYPES:
        return INT32 if dtype.itemsize < 4 else INT64
    return as_dtype(dtype.newbyteorder("="))


def on_host(value: ArrayLike) -> Buffer:
    """The values of an argument that says what to do, such as indices, as a NumPy array."""
    return np.asarray(value)


def from_host(values: object, dtype: DType, ctx: Context | None) -> ndarray:
    """A copy of numbers, lists or a NumPy array."""
    ctx = as_context(ctx)
    if mode.recording and isinstance(values, (list, tuple)) and _holds_recorded(values):
        return stack(*(retyped(as_array(item, ctx, dtype), dtype) for item in values))
    copy = host_values(values, dtype, least_rank=0)
    return wrap(ctx._backend.upload(copy), ctx, like=CLASSES["numpy"])  # type: ignore[no-any-return]


def _holds_recorded(value: object) -> bool:
    if not isinstance(value, (list, tuple)):
        return is_recorded(value)
    return not set(map(type, value)) <= {int, float} and any(map(_holds_recorded, value))


def refuse_to_cut(name: str, *values: object) -> None:
    """Raise if a gradient would have to flow to `values` through a function that has none."""
    if mode.recording and _holds_recorded(values):
        raise UnsupportedError(
            f"{name}: it has no gradient, and would cut the recorded graph. "
            "If no gradient should pass, give it x.detach()"
        )


def as_array(value: ArrayLike, ctx: Context | None = None, dtype: DType | None = None) -> ndarray:
    """An operand as an array. `ctx` and `dtype` apply to what is not an array yet."""
    if isinstance(value, Array):
        return value.as_np_ndarray() if value._scalar_shape else value  # type: ignore[attr-defined, return-value]
    if isinstance(value, (np.ndarray, np.generic)):
        dtype = dtype or held_as(value.dtype)
    dtype = dtype or common_dtype([value])
    if isinstance(value, SCALAR_TYPES):
        return filled.create(ctx, ((), value, dtype.name))
    return from_host(value, dtype, ctx)


def as_stored(value: ArrayLike, ctx: Context | None = None, dtype: DType | None = None) -> ndarray:
    """`as_array`, except that a sparse array stays as it is.

    Hand the result only to operators, because a sparse array's methods follow the rules of `nd`.
    """
    if isinstance(value, Array) and not (value._scalar_shape and value._spec.stype == "default"):
        return value  # type: ignore[return-value]
    return as_array(value, ctx, dtype)


def as_indices(value: ArrayLike, ctx: Context | None) -> ndarray:
    """`as_array`, except that Python's integers stay integers."""
    return as_array(value if isinstance(value, Array) else np.asarray(value), ctx)


def retyped(x: ndarray, dtype: DType) -> ndarray:
    """`x` itself if it has this dtype, and else a copy that does."""
    return x if x._spec.dtype == dtype else conversion.cast(x, dtype.name)


def common_dtype(values: Sequence[object], least: Kind = "b") -> DType:
    """The dtype in which to combine arrays, lists and numbers. It is of kind `least` or above.

    It is NumPy's, except that floats are never widened for the sake of integers, and that float32
    is the default. Lists and numbers can raise the kind, but not the width.
    """
    dtypes, kinds = [], set()
    for x in values:
        if isinstance(x, Array):
            dtypes.append(x._data.dtype if isinstance(x, Pending) else x._spec.dtype)  # settles it
        elif isinstance(x, np.ndarray):
            dtypes.append(held_as(x.dtype))
        elif (kind := "f" if type(x) is float else np.asarray(x).dtype.kind) in "biuf":
            kinds.add(kind)
        else:
            refuse_scipy(x)
            raise InvalidTypeError(f"needs arrays or real numbers, not {type(x).__name__}")
    if floats := [dtype for dtype in dtypes if dtype.kind == "f"]:
        return max(floats)
    if least == "f" or "f" in kinds or (not dtypes and kinds != {"b"}):
        return FLOAT32
    dtype = held_as(np.result_type(BOOL, *dtypes))
    if dtype != BOOL:
        return dtype
    return INT64 if kinds - {"b"} else _INT8 if least == "i" else BOOL


def refuse_scipy(value: object) -> None:
    if is_scipy_sparse(value):
        raise InvalidTypeError("mx.np takes no SciPy matrix; convert it with nd.sparse.csr_matrix")


def device_of(values: Sequence[object]) -> Context | None:
    """That of the first array, if there is one."""
    return next((x._ctx for x in values if isinstance(x, Array)), None)


def promoted(
    values: Sequence[ArrayLike], least: Kind = "b", *, keep_sparse: bool = False
) -> Sequence[ndarray]:
    """Operands as arrays of their common dtype."""
    first: Any = values[0] if len(values) else None
    if type(first) is CLASSES["numpy"] and (least == "b" or first._spec.dtype.kind == "f"):
        for x in values:
            if type(x) is not type(first) or x._spec.dtype is not first._spec.dtype:
                break
        else:
            return values  # type: ignore[return-value]
    dtype, ctx = common_dtype(values, least), device_of(values)
    convert = as_stored if keep_sparse else as_array
    return [retyped(convert(x, ctx, dtype), dtype) for x in values]


def as_floats(value: ArrayLike) -> ndarray:
    """An operand as an array of floats."""
    return promoted((value,), "f")[0]


def into(out: ndarray | None, result: ndarray) -> ndarray:
    """`result`, or `out` once it holds that. As in NumPy, floats do not go into integers."""
    if out is None or out is result:
        return result
    if not isinstance(out, Array):
        raise InvalidTypeError(f"out must be an ndarray, not {type(out).__name__}")
    if out.shape != result.shape:
        raise InvalidValueError(f"out has shape {out.shape}, but the result has {result.shape}")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise InvalidTypeError(f"out has dtype {out._spec.dtype}, too low for {result.dtype}")
    return conversion.identity(retyped(result, out._spec.dtype), out=out)


def on_numbers(name: str, *numbers: object) -> ndarray:
    """NumPy's function of Python numbers, which gives a number."""
    return quiet_context().run(getattr(np, name), *numbers)  # type: ignore[no-any-return]


def row_major(order: str | None) -> None:
    """Refuse a layout that arrays cannot have."""
    if order not in ("C", "K", "A", None):
        raise UnsupportedError(f"arrays are row-major, so order cannot be {order!r}")
