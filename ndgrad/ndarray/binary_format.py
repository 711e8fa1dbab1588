"""MXNet's binary format for lists of arrays. `docs/formats.md` has the layout."""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray as HostArray

from ndgrad.core import allocator, canonical, storage
from ndgrad.core.dtypes import DTYPES, FLOAT32, DType, Shape
from ndgrad.core.storage import STYPES, Csr, Sparse, Storage

_FILE_MAGIC = 0x112
_DENSE_ONLY, _WITH_STYPE, _WITH_SCALARS = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_HOST = 1, 0  # device type and number
MAX_RANK = 32
# MXNet omits the row pointers of an empty CSR array, so no bytes vouch for its number of rows.
MAX_EMPTY_CSR_ROWS = 1 << 28


def write(
    stream: BinaryIO,
    count: int,
    storages: Iterable[Storage],
    names: Sequence[str],
    for_numpy: bool = False,
) -> None:
    """Write `count` host storages, and their names if they have any.

    MXNet reads a file `for_numpy` only under `set_np`, and its `npx.load` reads no other.
    """
    stream.write(struct.pack("<QQQ", _FILE_MAGIC, 0, count))
    for each in storages:
        _write_array(stream, each, _WITH_SCALARS if for_numpy or not each.shape else _WITH_STYPE)
    stream.write(struct.pack("<Q", len(names)))
    for name in names:
        encoded = name.encode()
        stream.write(struct.pack("<Q", len(encoded)) + encoded)


def _packed(shape: Shape) -> bytes:
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array has {len(shape)} axes, over the limit of {MAX_RANK}")
    return struct.pack(f"<I{len(shape)}q", len(shape), *shape)


def _write_array(stream: BinaryIO, array: Storage, magic: int) -> None:
    header = struct.pack("<Ii", magic, STYPES.index(storage.stype_of(array)))
    data, indices = storage.stored_values(array), []
    if isinstance(array, Sparse):
        indices = [array.indptr, array.indices] if isinstance(array, Csr) else [array.indices]
        header += _packed(data.shape)
    header += _packed(array.shape) + struct.pack("<iii", *_HOST, DTYPES.index(data.dtype))
    for part in indices:
        header += struct.pack("<i", DTYPES.index(part.dtype)) + _packed(part.shape)
    stream.write(header)
    for part in (data, *indices):
        stream.write(part.astype(part.dtype.newbyteorder("<"), copy=False).reshape(-1).data)


class _Reader:
    """Reads fields, checking each size against the bytes that are left before allocating."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.start = stream, stream.tell()
        self.left = stream.seek(0, io.SEEK_END) - self.start
        stream.seek(self.start)

    def expect(self, size: int, what: str) -> None:
        if size > self.left:
            raise ValueError(
                f"it is truncated or damaged: {what} needs {size:,} bytes, "
                f"but {self.left:,} are left"
            )

    def values(self, shape: Shape, dtype: DType, what: str) -> HostArray[Any]:
        self.expect(math.prod(shape) * dtype.itemsize, what)
        values: HostArray[Any] = allocator.empty(shape, dtype.newbyteorder("<"))
        target = values.reshape(-1).view(np.uint8)
        if self.stream.readinto(target) != values.nbytes:  # type: ignore[attr-defined]
            raise ValueError("it shrank while it was being read")
        self.left -= values.nbytes
        if dtype.kind == "b":
            return np.asarray(values.view(np.uint8) != 0)
        return values.astype(dtype, copy=False).view(dtype)

    def numbers(self, layout: str, what: str) -> tuple[int, ...]:
        size = struct.calcsize("<" + layout)
        return struct.unpack("<" + layout, self.values((size,), np.dtype(np.uint8), what).data)

    def shape(self, rank: int | None = None, code: str = "q") -> Shape | None:
        """None for a shape that MXNet did not know."""
        rank = self.numbers("i", "a shape")[0] if rank is None else rank
        if rank == -1:
            return None
        if not 0 <= rank <= MAX_RANK:
            raise ValueError(
                f"it is damaged: an array claims {rank} axes (the limit is {MAX_RANK})"
            )
        sizes = self.numbers(f"{rank}{code}", "a shape")
        if any(size < 0 for size in sizes):
            raise ValueError(f"it is damaged: an array claims the shape {sizes}")
        return sizes

    def dtype(self) -> DType:
        (code,) = self.numbers("i", "a dtype")
        if not 0 <= code < len(DTYPES):
            raise ValueError(f"an array has the unknown dtype code {code}")
        return DTYPES[code]

    def array(self) -> Storage:
        (magic,) = self.numbers("I", "an array")
        stype = self.numbers("i", "an array")[0] if magic in (_WITH_STYPE, _WITH_SCALARS) else 0
        if stype not in (-1, 0, 1, 2):  # -1 goes with a placeholder
            raise ValueError(f"an array has the unknown storage type {stype}")
        stored = self.shape() if stype > 0 else None
        modern = magic in (_DENSE_ONLY, _WITH_STYPE, _WITH_SCALARS)
        shape = self.shape() if modern else self.shape(magic, "I")
        if shape is None or (not shape and magic != _WITH_SCALARS):
            return np.zeros(0, FLOAT32)
        self.numbers("ii", "a device")
        dtype = self.dtype()
        if stype <= 0:
            return self.values(shape, dtype, f"an array of shape {shape}")
        return self.sparse(STYPES[stype], stored or (0,), shape or (1,), dtype)

    def sparse(self, stype: str, stored: Shape, shape: Shape, dtype: DType) -> Storage:
        layouts = [(self.dtype(), self.shape() or (0,)) for _ in range(2 if stype == "csr" else 1)]
        data = self.values(stored, dtype, f"sparse data of shape {stored}")
        parts = [self.values(size, kind, "an index array") for kind, size in layouts]
        if not data.size and not any(part.size for part in parts):
            if stype == "csr" and shape[0] > MAX_EMPTY_CSR_ROWS:
                raise ValueError(f"an empty CSR array claims over {MAX_EMPTY_CSR_ROWS:,} rows")
            return storage.zeros(np, shape, dtype, stype)
        if stype == "csr":
            return canonical.csr(np, data, parts[1], parts[0], shape)
        return canonical.row_sparse(np, data, parts[0], shape)

    def count(self, least_bytes: int, what: str) -> int:
        (count,) = self.numbers("Q", f"the number of {what}")
        self.expect(count * least_bytes, f"a list of {count:,} {what}")
        return count

    def name(self) -> str:
        length = self.count(1, "letters")
        try:
            return self.values((length,), np.dtype(np.uint8), "a name").tobytes().decode()
        except UnicodeDecodeError:
            raise ValueError("it is damaged: a name is not UTF-8") from None


def read(stream: BinaryIO) -> tuple[list[Storage], list[str]]:
    """The host storages in the rest of a stream, and their names: one each, or none.

    A dense one may have no axes.
    """
    reader = _Reader(stream)
    if reader.numbers("Q", "the header")[0] != _FILE_MAGIC:
        stream.seek(reader.start)
        raise ValueError(f"it is not an NDArray file: it starts with {stream.read(16)!r}")
    reader.numbers("Q", "the header")
    storages = [reader.array() for _ in range(reader.count(4, "arrays"))]
    names = [reader.name() for _ in range(reader.count(8, "names"))]
    if (names and len(set(names)) != len(storages)) or len(set(names)) != len(names):
        raise ValueError(f"it has {len(set(names))} different names for {len(storages)} arrays")
    if reader.left:
        raise ValueError(f"it is damaged: {reader.left:,} bytes follow its end")
    return storages, names
