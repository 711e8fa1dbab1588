"""Raw CSR and row-sparse storage, and conversions between storage types.

A dense array's storage is a plain C-contiguous buffer of rank 1 or more. Sparse storage is always
canonical: int64 indices, sorted, unique and in range (see `canonical`). Index buffers are never
written, so results share them freely.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self, TypeAlias, cast, overload

import numpy as np

from ndgrad.core import allocator
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import DType, Shape

STYPES = ("default", "row_sparse", "csr")


class Sparse:
    """What the two sparse layouts share."""

    __slots__ = ("data", "indices", "shape")
    stype: ClassVar[str]
    data: Buffer
    indices: Buffer
    shape: Shape

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of `data`."""
        return self.data.dtype

    @property
    def ndim(self) -> int:
        """The number of axes of the dense array that it stands for."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of stored entries, as in SciPy."""
        return int(self.data.size)

    @property
    def nbytes(self) -> int:
        """The bytes that the values and the indices take together."""
        return sum(part.nbytes for part in self.parts)

    @property
    def parts(self) -> tuple[Buffer, ...]:
        """The data, then the index buffers, in the constructor's order."""
        raise NotImplementedError

    def with_data(self, data: Buffer) -> Self:
        """Return storage that shares these indices and holds other values.

        Args:
            data: A buffer with the shape of `self.data`. It is not copied.
        """
        return type(self)(data, *self.parts[1:], self.shape)  # type: ignore[call-arg]

    def _shares_pattern(self, other: object) -> bool:
        """Whether they have the same index buffers, as an array and a function of it do."""
        if not isinstance(other, type(self)):
            return False
        return all(a is b for a, b in zip(self.parts[1:], other.parts[1:], strict=True))

    def map_parts(self, function: Callable[[Buffer], Buffer]) -> Self:
        """Return storage of the same shape, made of a function of each of the `parts`.

        Args:
            function: It gets a buffer and returns one, such as its copy on another device.
        """
        return type(self)(*map(function, self.parts), self.shape)  # type: ignore[call-arg]

    def astype(self, dtype: DType, copy: bool = True) -> Self:
        """Return storage that shares these indices and holds the values in another dtype.

        Args:
            dtype: The new dtype.
            copy: Whether to copy the values even if they have that dtype.
        """
        return self.with_data(self.data.astype(dtype, copy=copy))

    def copy(self) -> Self:
        """Return storage with a copy of the values. It shares the indices, which never change."""
        return self.with_data(self.data.copy())

    def become(self, other: Self) -> None:
        """Replace the contents in place, so that every array on this storage sees the new ones.

        Args:
            other: Storage of the same class, whose buffers are taken over without a copy.
        """
        type(self).__init__(self, *other.parts, other.shape)  # type: ignore[call-arg]

    def positions(self, xp: Xp) -> Any:
        """Return the index of the stored values: `dense[x.positions(xp)]` equals `x.data`.

        Args:
            xp: The module that the kernel was given, `numpy` or `cupy`.
        """
        raise NotImplementedError


Storage: TypeAlias = Buffer | Sparse


class Csr(Sparse):
    """A CSR matrix as the kernel of a registered operator gets and returns it.

    Row `i` holds `data[indptr[i]:indptr[i + 1]]`, at the columns in that range of `indices`. The
    buffers are NumPy's or CuPy's, and the constructor neither copies nor checks them. Outside a
    kernel, use `mx.nd.sparse.csr_matrix`.

    Args:
        data: The stored values, of shape `(nnz,)`.
        indices: Their columns, as int64: in range, and strictly rising within each row.
        indptr: Where each row starts, and then `nnz`: int64, of shape `(rows + 1,)`.
        shape: The pair `(rows, columns)`.
    """

    __slots__ = ("indptr",)
    stype = "csr"

    def __init__(self, data: Buffer, indices: Buffer, indptr: Buffer, shape: Shape) -> None:
        self.data, self.indices, self.indptr, self.shape = data, indices, indptr, shape

    @classmethod
    def from_sorted(cls, xp: Xp, data: Buffer, rows: Buffer, columns: Buffer, shape: Shape) -> Csr:
        """Build a matrix from coordinates that are unique and in row-major order, unchecked.

        Args:
            xp: The module that the kernel was given, `numpy` or `cupy`.
            data: The values, of shape `(nnz,)`.
            rows: The row of each value.
            columns: The column of each value.
            shape: The numbers of rows and of columns.
        """
        indptr = xp.searchsorted(rows, xp.arange(shape[0] + 1)).astype(np.int64, copy=False)
        return cls(data, xp.ascontiguousarray(columns, dtype=np.int64), indptr, shape)

    @property
    def parts(self) -> tuple[Buffer, ...]:
        return self.data, self.indices, self.indptr

    def rows(self, xp: Xp) -> Buffer:
        """Return the row of each stored value, as integers of shape `(nnz,)`.

        Args:
            xp: The module that the kernel was given, `numpy` or `cupy`.
        """
        if xp is np:
            return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))
        # On a card, `repeat` would wait for the host to learn the result's size.
        return xp.searchsorted(self.indptr, xp.arange(self.size), side="right") - 1  # type: ignore[no-any-return]

    def positions(self, xp: Xp) -> tuple[Buffer, Buffer]:
        return self.rows(xp), self.indices


class RowSparse(Sparse):
    """A row-sparse array as the kernel of a registered operator gets and returns it.

    Row `indices[i]` is `data[i]`, and every other row is zero. The buffers are NumPy's or CuPy's,
    and the constructor neither copies nor checks them. Outside a kernel, use
    `mx.nd.sparse.row_sparse_array`.

    Args:
        data: The stored rows, of shape `(len(indices), *shape[1:])`.
        indices: Their row numbers, as int64: in range, and strictly rising.
        shape: The shape of the dense array that it stands for.
    """

    __slots__ = ()
    stype = "row_sparse"

    def __init__(self, data: Buffer, indices: Buffer, shape: Shape) -> None:
        self.data, self.indices, self.shape = data, indices, shape

    @property
    def parts(self) -> tuple[Buffer, ...]:
        return self.data, self.indices

    def positions(self, xp: Xp) -> Buffer:
        return self.indices

    def take(self, xp: Xp, rows: Buffer) -> Buffer:
        """Gather rows into a dense buffer of shape `(*rows.shape, *shape[1:])`.

        Args:
            xp: The module that the kernel was given, `numpy` or `cupy`.
            rows: Row numbers, which must be in range. A row that is not stored gives zeros.
        """
        if len(self.indices) == self.shape[0]:
            return self.data[rows]  # type: ignore[no-any-return]
        if len(self.indices) == 0:
            return xp.zeros(rows.shape + self.shape[1:], self.dtype)
        slots = xp.minimum(xp.searchsorted(self.indices, rows), len(self.indices) - 1)
        stored = (self.indices[slots] == rows).reshape(rows.shape + (1,) * (self.ndim - 1))
        return xp.where(stored, self.data[slots], self.dtype.type(0))


def stype_of(storage: object) -> str:
    """That of storage or of a `Spec`. An absent input or a number counts as dense."""
    return getattr(storage, "stype", "default")


def is_sparse(storage: object) -> bool:
    return stype_of(storage) != "default"


def stored_values(storage: Storage) -> Buffer:
    return storage.data if isinstance(storage, Sparse) else storage


def check_stype(stype: str, shape: Shape) -> None:
    if stype not in STYPES:
        raise ValueError(f"storage type {stype!r} is not one of {', '.join(STYPES)}")
    if stype == "csr" and len(shape) != 2:
        raise ValueError(f"a CSR array has two axes, but the shape is {shape}")


def zeros(xp: Xp, shape: Shape, dtype: DType, stype: str = "default") -> Storage:
    check_stype(stype, shape)
    if stype == "default":
        return (allocator if xp is np else xp).zeros(shape, dtype)
    nothing = xp.zeros(0, np.int64)
    if stype == "csr":
        return Csr(xp.zeros(0, dtype), nothing, xp.zeros(shape[0] + 1, np.int64), shape)
    return RowSparse(xp.zeros((0, *shape[1:]), dtype), nothing, shape)


def to_dense(xp: Xp, storage: Storage) -> Buffer:
    if not isinstance(storage, Sparse):
        return storage
    dense = xp.zeros(storage.shape, storage.dtype)
    dense[storage.positions(xp)] = storage.data
    return dense


@overload
def convert(xp: Xp, storage: Storage, stype: Literal["csr"]) -> Csr: ...
@overload
def convert(xp: Xp, storage: Storage, stype: Literal["row_sparse"]) -> RowSparse: ...
@overload
def convert(xp: Xp, storage: Storage, stype: str) -> Storage: ...
def convert(xp: Xp, storage: Storage, stype: str) -> Storage:
    """`storage` as `stype`; itself if it has that type. Sparse to sparse is never dense between."""
    if stype_of(storage) == stype:
        return storage
    shape = storage.shape
    check_stype(stype, shape)
    if stype == "default":
        return to_dense(xp, storage)
    if isinstance(storage, Csr):
        used, slots = xp.unique(storage.rows(xp), return_inverse=True)
        data = xp.zeros((len(used), shape[1]), storage.dtype)
        data[slots, storage.indices] = storage.data
        return RowSparse(data, used, shape)
    block = stored_values(storage)
    if stype == "row_sparse":
        flat = block.reshape(shape[0], math.prod(shape[1:]))
        used = xp.flatnonzero((flat != 0).any(axis=1))
        return RowSparse(block[used], used, shape)
    rows, columns = xp.nonzero(block)
    data = block[rows, columns]
    if isinstance(storage, RowSparse):
        rows = storage.indices[rows]
    return Csr.from_sorted(xp, data, rows, columns, shape)


def assign(xp: Xp, target: Storage, source: Storage) -> None:
    """Give `target` the values of `source`, keeping its dtype and storage type."""
    if isinstance(target, Sparse):
        converted = cast(Sparse, convert(xp, source, target.stype))
        target.become(converted.astype(target.dtype, copy=converted is source))
    elif isinstance(source, Sparse):
        target.fill(0)
        target[source.positions(xp)] = source.data
    elif source is not target:
        # NumPy sees to an overlap by itself, but CuPy may use a plain memcpy.
        if xp is not np and isinstance(source, xp.ndarray) and xp.may_share_memory(source, target):
            source = source.copy()
        target[...] = source
