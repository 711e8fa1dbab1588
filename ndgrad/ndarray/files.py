"""Saving and loading arrays."""

from __future__ import annotations

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from ndgrad.core.array import wrap
from ndgrad.core.context import CPU, Context, as_context
from ndgrad.core.disk import Path, accessing, as_path, replacing
from ndgrad.core.dtypes import as_dtype
from ndgrad.core.errors import MXNetError, naming
from ndgrad.core.storage import Sparse, Storage, stored_values
from ndgrad.ndarray import binary_format
from ndgrad.ndarray.ndarray import NDArray

__all__ = ["load", "load_frombuffer", "save"]

Saveable: TypeAlias = NDArray | Sequence[NDArray] | Mapping[str, NDArray]

_SAFETENSORS = ".safetensors"
_SAFETENSORS_DTYPES = "F16", "F32", "F64", "U8", "I8", "I32", "I64", "BOOL"
_LIST_MARK = {"ndgrad": "list"}  # the metadata of a safetensors file that was saved from a list


def save(fname: Path, data: Saveable) -> None:
    """Save arrays to a file, in a format that MXNet can load too.

    Shapes, dtypes and storage types are kept, but devices and gradients are not. The save is
    atomic: an existing file is replaced only once the new one is complete.

    Args:
        fname: The file's path. If it ends in `.safetensors`, that format is written instead. It
            holds only dense arrays, and needs the extra `ndgrad[safetensors]`.
        data: One array, a list of arrays, or a dict from names to arrays.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     mx.nd.save(f"{folder}/model.params", {"weight": mx.nd.ones(2)})
        ...     mx.nd.load(f"{folder}/model.params")["weight"].asnumpy()
        array([1., 1.], dtype=float32)
    """
    path = as_path("save", fname)
    with naming(f"save: {path}"):
        arrays, names = _unpacked(data)
        with replacing("save", path) as stream:
            if path.endswith(_SAFETENSORS):
                stream.write(_to_safetensors(arrays, names))
            else:
                write(stream, data)


def write(stream: BinaryIO, data: Saveable) -> None:
    """Write what `save` would."""
    arrays, names = _unpacked(data)
    dense = all(array.stype == "default" for array in arrays)
    for_numpy = dense and any(not array._scalar_shape for array in arrays)
    binary_format.write(stream, len(arrays), _on_host(arrays), names, for_numpy)


def load(fname: Path, ctx: Context | None = None) -> Any:
    """Load the arrays in a file that `save`, or any version of MXNet, wrote.

    Loading never runs code. A file that is truncated, malformed or of another kind raises an
    `MXNetError` that gives the cause.

    Args:
        fname: The file's path. If it ends in `.safetensors`, it is read in that format.
        ctx: The device for the arrays. By default it is the CPU, wherever they were when saved.

    Returns:
        A dict from names to arrays if the file has names, and otherwise a list, even of one array.
    """
    return load_as(NDArray, fname, ctx)


def load_as(kind: type[NDArray], fname: Path, ctx: Context | None) -> Any:
    """`load`, with dense arrays of this class."""
    with accessing("load", fname) as path, naming(f"load: {path}"), open(path, "rb") as stream:
        if path.endswith(_SAFETENSORS):
            return _packed(*_from_safetensors(path), ctx, kind)
        return _packed(*binary_format.read(stream), ctx, kind)


def load_frombuffer(buf: bytes | bytearray | memoryview, ctx: Context | None = None) -> Any:
    """Load arrays from the bytes of a file that `save`, or any version of MXNet, wrote.

    Args:
        buf: The whole contents of the file, which cannot be in the safetensors format.
        ctx: The device for the arrays, by default the CPU.

    Returns:
        A dict from names to arrays if the file has names, and otherwise a list.
    """
    with naming("load_frombuffer"):
        return read(io.BytesIO(buf), ctx)


def read(stream: BinaryIO, ctx: Context | None = None) -> Any:
    """`load`, from the rest of a stream."""
    return _packed(*binary_format.read(stream), ctx)


def _packed(
    storages: list[Storage], names: list[str], ctx: Context | None, kind: type[NDArray] = NDArray
) -> dict[str, NDArray] | list[NDArray]:
    shaped = (x if x.shape else stored_values(x).reshape(kind._scalar_shape) for x in storages)
    on_host: list[NDArray] = [wrap(each, CPU, like=kind) for each in shaped]
    arrays = [each.as_in_context(as_context(ctx or CPU)) for each in on_host]
    return dict(zip(names, arrays, strict=True)) if names else arrays


def _unpacked(data: Saveable) -> tuple[list[NDArray], list[str]]:
    names = list(data) if isinstance(data, Mapping) else []
    given = data.values() if isinstance(data, Mapping) else data
    arrays: list[Any] = list(given) if isinstance(data, (Mapping, list, tuple)) else [data]
    for array in arrays:
        if not isinstance(array, NDArray):
            raise TypeError(f"only NDArrays can be saved, not {type(array).__name__}")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"names must be strings, not {name!r}")
    return arrays, names


def _on_host(arrays: list[NDArray]) -> Iterator[Storage]:
    for array in arrays:
        data, download = array._data, array._ctx._backend.download
        yield data.map_parts(download) if isinstance(data, Sparse) else download(data)


def _safetensors() -> Any:
    try:
        import safetensors.numpy
    except ImportError:
        raise MXNetError("this format needs ndgrad's extra [safetensors]") from None
    return safetensors


def _to_safetensors(arrays: list[NDArray], names: list[str]) -> bytes:
    if any(array.stype != "default" for array in arrays):
        raise TypeError("safetensors holds only dense arrays; use another file name")
    if "__metadata__" in names:
        raise ValueError("safetensors reserves the name '__metadata__'")
    tensors = dict(zip(names or map(str, range(len(arrays))), _on_host(arrays), strict=True))
    return bytes(_safetensors().numpy.save(tensors, None if names else _LIST_MARK))


def _from_safetensors(path: str) -> tuple[list[Storage], list[str]]:
    library = _safetensors()
    try:
        with library.safe_open(path, "numpy") as file:
            names = list(file.keys())
            listed = file.metadata() == _LIST_MARK
            keys = list(map(str, range(len(names)))) if listed else names
            for key in keys:
                if (kind := file.get_slice(key).get_dtype()) not in _SAFETENSORS_DTYPES:
                    raise TypeError(f"{key!r} has the dtype {kind}, which ndgrad lacks")
            tensors = [file.get_tensor(key) for key in keys]
    except library.SafetensorError as error:
        raise ValueError(f"it is not a whole safetensors file: {error}") from error
    return [np.array(x, as_dtype(x.dtype)) for x in tensors], [] if listed else names
