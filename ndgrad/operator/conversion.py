"""Copies: to another dtype, storage type or device."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.array import A, Array, wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import Context
from ndgrad.core.dtypes import INT64, DType, as_dtype
from ndgrad.core.spec import Shaped, Spec
from ndgrad.core.storage import Sparse, Storage, check_stype, convert, stype_of
from ndgrad.core.tape import Wanted, mode
from ndgrad.operator.backward import record_call
from ndgrad.operator.builtin import builtin, composite, like_input, route_by_stype
from ndgrad.operator.elementwise.families import differentiate, unchanged
from ndgrad.operator.plan import UNKNOWN, Effect, Fusion, Typed
from ndgrad.operator.registry import public

__all__ = ["Cast", "cast", "cast_storage", "identity"]


@public("identity", "_copy")
def identity(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """A copy of an array. The gradient passes through unchanged.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: The array to copy.
    """
    return _identity(data, out=out)


@builtin("identity", like_input, fusion=Fusion.INJECTIVE)
def _identity(xp: Xp, x: Storage) -> Storage:
    return x  # the dispatcher copies a result that is an input


_identity.route("sparse", gives="same")(_identity.kernel)
differentiate(_identity, unchanged)


@public("cast", "Cast")
def cast(data: Array[A], dtype: DTypeLike, out: A | None = None, name: str | None = None) -> A:
    """A copy with another dtype. Floats become integers by dropping the fraction.

    Storage types: CSR and row-sparse stay sparse.

    Args:
        data: The array to convert.
        dtype: One of float16, float32, float64, int8, uint8, int32, int64 and bool.

    Examples:
        >>> mx.nd.cast(mx.nd.array([1.7, -1.7]), "int32").asnumpy()
        array([ 1, -1], dtype=int32)
    """
    return _cast(data, params=(dtype,), out=out)


Cast = cast


@builtin("cast", lambda x, dtype: Typed(x.shape, dtype))
def _cast(xp: Xp, x: Storage, dtype: DType) -> Storage:
    return x.astype(dtype)


_cast.check(lambda x, dtype: (as_dtype(dtype),))
_cast.route("sparse", gives="same")(_cast.kernel)
differentiate(_cast, unchanged)  # the tape gives the gradient the input's dtype


@public("cast_storage")
def cast_storage(data: Array[A], stype: str, out: A | None = None, name: str | None = None) -> A:
    """A copy with another storage type.

    A conversion to CSR drops the zeros, and one to row-sparse drops the rows that hold nothing. An
    array that has the storage type already is copied as it is.

    Storage types: any to any. Between CSR and row-sparse, no dense copy is made.

    Args:
        data: The array to convert.
        stype: `"default"` for dense, `"csr"` for a matrix, or `"row_sparse"`.

    Examples:
        >>> mx.nd.cast_storage(mx.nd.array([[0, 0], [3, 0]]), "row_sparse").indices.asnumpy()
        array([1])
    """
    return _cast_storage(data, params=(stype,), out=out)


@builtin("cast_storage", like_input)
def _cast_storage(xp: Xp, x: Storage, stype: str) -> Storage:
    return convert(xp, x, stype)


@_cast_storage.check
def _check_cast_storage(x: Shaped, stype: str) -> tuple[str]:
    check_stype(stype, x.shape)
    return (stype,)


route_by_stype(_cast_storage)
differentiate(_cast_storage, unchanged)
_cast_storage.gradient.drops_zeros = lambda inputs: stype_of(inputs[0]) != "csr"


def moved(storage: Storage, source: Context, target: Context) -> Storage:
    """A copy of `storage` on another device."""

    def move(buffer: Buffer) -> Buffer:
        if source.device_type == target.device_type == "gpu":
            return target._backend.run(lambda xp: buffer.copy())  # to the current card
        values = source._backend.download(buffer)
        copied = target._backend.upload(values)
        return np.array(values, order="C") if copied is buffer else copied

    return storage.map_parts(move) if isinstance(storage, Sparse) else move(storage)


@composite("copyto", like_input)
def _transfer(data: Array, ctx: Context) -> Array:
    result: Array = wrap(moved(data._data, data._ctx, ctx), ctx, like=data)
    if mode.recording:
        record_call(_move_back, (data,), (), (ctx,), result)
    return result


@_transfer.backward()
def _move_back(xp: Xp, wrt: Wanted, dy: Storage, ctx: Context) -> Storage:
    source = wrt[0].ctx
    if not isinstance(dy, Array):
        return moved(dy, ctx, source)
    result = type(dy)(moved(dy._data, ctx, source), source)  # under create_graph
    record_call(_move_back, (dy,), (), (source,), result)
    return result


_move_back.route("sparse", gives="same")(_move_back.kernel)


def transfer(data: Array[A], ctx: Context) -> A:
    """A copy of `data` on `ctx`, through which gradients flow back."""
    return _transfer(data, params=(ctx,))


def on_device(data: Array[A], ctx: Context) -> A:
    """`data` itself if it is on `ctx`, or else `transfer`."""
    return data if data._ctx is ctx else transfer(data, ctx)  # type: ignore[return-value]


@composite("detach", like_input, view=True)
def detach(data: Array) -> Array:
    """A view of the same values through which no gradient flows."""
    view: Array = wrap(data._data, data._ctx, data._version, data)
    return view


@composite("alias_variable", like_input, view=True)
def alias_variable(data: Array, variable: Array) -> Array:
    """A view of `data` whose gradient goes where that of `variable` would."""
    view: Array = wrap(data._data, data._ctx, data._version, data)
    view._source = variable._source
    return view


@builtin(
    "sparse_component", lambda x, name: _component_type(x, name), effects=Effect.DATA_DEPENDENT_SIZE
)
def component(xp: Xp, x: Sparse, name: str) -> Buffer:
    """A copy of the "indices" or "indptr" of a sparse array."""
    part: Buffer = getattr(x, name)
    return part.copy()


component.route("sparse", gives="default")(component.kernel)


def _component_type(x: Spec, name: str) -> Typed:
    return Typed((x.shape[0] + 1 if name == "indptr" else UNKNOWN,), INT64)
