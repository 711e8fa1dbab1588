"""Sharing memory with other libraries, and pickling."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad.core import canonical
from ndgrad.core.allocator import writable_alias
from ndgrad.core.array import wrap
from ndgrad.core.backend import Buffer
from ndgrad.core.context import CPU, Context, gpu
from ndgrad.core.dtypes import Shape, as_dtype
from ndgrad.core.errors import InvalidTypeError, naming
from ndgrad.core.storage import Sparse
from ndgrad.core.tape import mark_shared
from ndgrad.ndarray.ndarray import NDArray

__all__ = ["from_dlpack", "from_numpy", "to_dlpack_for_read", "to_dlpack_for_write"]

# DLPack's device types: the host's own and pinned memory; a card's own and managed memory.
_ON_HOST, _ON_CARD = (1, 3), (2, 13)


def _adopted(buffer: Buffer, ctx: Context, is_shared: bool = True) -> NDArray:
    if not buffer.flags.c_contiguous or not getattr(buffer.flags, "aligned", True):
        raise ValueError("only contiguous memory can be shared; nd.array makes a copy")
    array: NDArray = wrap(buffer.reshape(buffer.shape or (1,)).view(as_dtype(buffer.dtype)), ctx)
    if is_shared:
        mark_shared(array._version)
    return array


def from_numpy(ndarray: HostArray[Any], zero_copy: bool = True) -> NDArray:
    """A CPU array that shares the memory of a NumPy array, and has its dtype.

    A write to either one shows in the other. Autograd cannot see the writes that are made through
    NumPy, so make none between a forward pass and its backward pass.

    Args:
        ndarray: The NumPy array. To be shared, it must be C-contiguous.
        zero_copy: If false, the values are copied, and may have any layout.

    Examples:
        >>> import numpy
        >>> values = numpy.zeros(2)
        >>> mx.nd.from_numpy(values)[0] = 5
        >>> values
        array([5., 0.])
    """
    with naming("from_numpy"):
        if not isinstance(ndarray, np.ndarray):
            raise TypeError(f"needs a NumPy array, not {type(ndarray).__name__}")
        if not zero_copy:
            ndarray = np.array(ndarray, ndarray.dtype.newbyteorder("="), order="C")
        return _adopted(np.asarray(ndarray), CPU, zero_copy)


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Where the device lies in the struct that each kind of capsule holds, by dlpack.h.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}


class _Capsule:
    """A bare DLPack capsule, in the form that NumPy and CuPy accept."""

    def __init__(self, capsule: object) -> None:
        self.capsule, self.name = capsule, _capsule_name(capsule)
        if self.name not in _DEVICE_OFFSETS:
            raise ValueError("the capsule has been used already, or is not one of DLPack")

    def __dlpack__(self, **options: object) -> object:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        address = _capsule_pointer(self.capsule, self.name) + _DEVICE_OFFSETS[self.name]
        kind, number = (ctypes.c_int32 * 2).from_address(address)
        return kind, number


def from_dlpack(dlpack: Any) -> NDArray:
    """An array that shares the memory of another library's array, such as a PyTorch tensor.

    The memory must be C-contiguous, and on the CPU or a CUDA GPU. Under NumPy 2.0, CPU memory may
    come out read-only.

    Args:
        dlpack: An object with a `__dlpack__` method, or an unused DLPack capsule. On a GPU, prefer
            the object: its queued work is then ordered before ndgrad's, whereas a capsule's values
            must be ready already.
    """
    with naming("from_dlpack"):
        if isinstance(dlpack, NDArray):
            return dlpack.detach()
        if type(dlpack).__name__ == "PyCapsule":
            dlpack = _Capsule(dlpack)
        if not hasattr(dlpack, "__dlpack_device__"):
            raise TypeError(f"{type(dlpack).__name__} does not support DLPack")
        kind, number = dlpack.__dlpack_device__()
        if kind not in _ON_HOST + _ON_CARD:
            raise ValueError(f"DLPack's device type {int(kind)} is neither the host nor CUDA")
        ctx = gpu(number) if kind in _ON_CARD else CPU
        # An unversioned capsule cannot say whether it is writable, and NumPy assumes not.
        unversioned = ctx is CPU and isinstance(dlpack, _Capsule) and dlpack.name == b"dltensor"
        adopt = writable_alias if unversioned else lambda buffer: buffer
        try:
            return ctx._backend.run(lambda xp: _adopted(adopt(xp.from_dlpack(dlpack)), ctx))
        except BufferError as refusal:
            raise ValueError(str(refusal)) from refusal


def _exported(name: str, data: object) -> NDArray:
    if not isinstance(data, NDArray):
        raise InvalidTypeError(f"{name}: needs an NDArray, not {type(data).__name__}")
    return data


def to_dlpack_for_read(data: NDArray) -> Any:
    """A DLPack capsule through which another library can read an array's memory.

    Args:
        data: A dense array.
    """
    return _exported("to_dlpack_for_read", data).to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """A DLPack capsule through which another library can write an array's memory.

    Autograd counts the call as a write, and refuses a backward pass that needs the old values.

    Args:
        data: A dense array.
    """
    return _exported("to_dlpack_for_write", data).to_dlpack_for_write()


def pickled(array: NDArray) -> tuple[Callable[..., NDArray], tuple[Any, ...]]:
    data, download = array._data, array._ctx._backend.download
    parts = data.parts if isinstance(data, Sparse) else (data,)
    return unpickled, (array.stype, array.shape, array._ctx, *map(download, parts))


def unpickled(stype: str, shape: Shape, ctx: Context, *parts: HostArray[Any]) -> NDArray:
    """Stored pickles name this function, so its path and arguments must not change."""
    backend = ctx._backend
    buffers = [backend.upload(np.require(part, as_dtype(part.dtype), ["C", "W"])) for part in parts]
    if stype == "default":
        return wrap(buffers[0], ctx)
    gate = canonical.csr if stype == "csr" else canonical.row_sparse
    return wrap(backend.run(gate, *buffers, shape), ctx)
