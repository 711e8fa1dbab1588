"""Copies: to another dtype, storage type or device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad.core.array import wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import Context
from ndgrad.core.dtypes import DType, as_dtype
from ndgrad.core.storage import Sparse, Storage, check_stype, convert
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.backward import Backward, record_call
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.registry import public, register

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

__all__ = ["Cast", "cast", "cast_storage", "identity"]


def _passes_gradient(operator: Operator) -> None:
    """Hand `dy` on as it is; the tape gives it the input's dtype."""
    gradient = operator.backward()(lambda xp, wrt, dy, *params: dy)
    gradient.route("sparse", gives="same")(gradient.kernel)


@public("identity", "_copy")
def identity(data: NDArray, out: NDArray | None = None, name: str | None = None) -> NDArray:
    """A copy."""
    return _identity(data, out=out)


@register("identity")
def _identity(xp: Xp, x: Storage) -> Storage:
    return x  # the dispatcher copies a result that is an input


_identity.route("sparse", gives="same")(_identity.kernel)
_passes_gradient(_identity)


@public("cast", "Cast")
def cast(
    data: NDArray, dtype: DTypeLike, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """A copy with another dtype. Floats become integers by dropping the fraction.

    >>> mx.nd.cast(mx.nd.array([1.7, -1.7]), "int32").asnumpy()
    array([ 1, -1], dtype=int32)
    """
    return _cast(data, params=(dtype,), out=out)


Cast = cast


@register("cast")
def _cast(xp: Xp, x: Storage, dtype: DType) -> Storage:
    return x.astype(dtype)


_cast.check(lambda x, dtype: (as_dtype(dtype),))
_cast.route("sparse", gives="same")(_cast.kernel)
_passes_gradient(_cast)


@public("cast_storage")
def cast_storage(
    data: NDArray, stype: str, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """A copy with the storage type "default", "csr" or "row_sparse". Zeros are left out.

    >>> mx.nd.cast_storage(mx.nd.array([[0, 0], [3, 0]]), "row_sparse").indices.asnumpy()
    array([1])
    """
    return _cast_storage(data, params=(stype,), out=out)


@register("cast_storage")
def _cast_storage(xp: Xp, x: Storage, stype: str) -> Storage:
    return convert(xp, x, stype)


@_cast_storage.check
def _check_cast_storage(x: Storage, stype: str) -> tuple[str]:
    check_stype(stype, x.shape)
    return (stype,)


def _casts_to(target: str) -> None:
    def it_is_asked_for(x: Storage, stype: str) -> bool:
        return stype == target

    _cast_storage.route("any", gives=target, when=it_is_asked_for)(_cast_storage.kernel)


for _stype in ("default", "csr", "row_sparse"):
    _casts_to(_stype)
_passes_gradient(_cast_storage)


def moved(storage: Storage, source: Context, target: Context) -> Storage:
    """A copy of `storage` on another device."""

    def move(buffer: Buffer) -> Buffer:
        if source.device_type == target.device_type == "gpu":
            return target._backend.run(lambda xp: buffer.copy())  # to the current card
        values = source._backend.download(buffer)
        copied = target._backend.upload(values)
        return np.array(values, order="C") if copied is buffer else copied

    return storage.map_parts(move) if isinstance(storage, Sparse) else move(storage)


def _move_back(xp: Xp, wrt: Wrt, dy: Any, ctx: Context) -> Any:
    if not hasattr(dy, "_source"):
        return moved(dy, ctx, wrt[0].ctx)
    result = type(dy)(moved(dy._data, ctx, wrt[0].ctx), wrt[0].ctx)  # under create_graph
    record_call(_TRANSFER, (dy,), (), (wrt[0].ctx,), result)
    return result


_TRANSFER = Backward("_backward_copyto", _move_back)
_TRANSFER.route("sparse", gives="same")(_move_back)


def transfer(data: NDArray, ctx: Context) -> NDArray:
    """A copy of `data` on `ctx`, through which gradients flow back."""
    result = wrap(moved(data._data, data._ctx, ctx), ctx)
    if mode.recording:
        record_call(_TRANSFER, (data,), (), (ctx,), result)
    return result
