"""The sparse array classes."""

from __future__ import annotations

from typing import Any, Self, cast

import numpy as np

from ndgrad.core import canonical
from ndgrad.core.backend import HOST
from ndgrad.core.errors import naming
from ndgrad.core.storage import Sparse
from ndgrad.core.tape import mode
from ndgrad.ndarray.ndarray import NDArray
from ndgrad.operator.conversion import component
from ndgrad.operator.indexing.taking import retain
from ndgrad.operator.segments.entries import stored_entries, with_entries


class BaseSparseNDArray(NDArray):
    """The base class of `CSRNDArray` and `RowSparseNDArray`.

    Indices are always sorted, unique and in range. The components (`data`, `indices`, `indptr`) are
    returned as copies, so writing to them does not change the array. A sparse array is written only
    as a whole, by `x[:] = value` or by `*=` and the like.
    """

    __slots__ = ()
    _data: Sparse

    def _component(self, name: str) -> NDArray:
        return component(self.detach(), params=(name,))

    def values(self) -> NDArray:
        """A copy of the stored values, in the order of `indices`. Gradients flow back through it.

        Returns:
            A dense array: of shape `(nnz,)` for CSR, and `(stored rows, *shape[1:])` for
            row-sparse.
        """
        return stored_entries(self)

    def with_values(self, values: NDArray) -> Self:
        """A sparse array that stores other values at the same positions.

        Gradients flow to `values`, and are computed only at the stored positions. None flows to
        this array.

        Args:
            values: A dense array of the shape of `values()`. The result has its dtype.

        Examples:
            >>> x = mx.nd.eye(2).tostype("csr")
            >>> x.with_values(mx.nd.array([3, 4])).asnumpy()
            array([[3., 0.],
                   [0., 4.]], dtype=float32)
        """
        return cast(Self, with_entries(self.detach(), values))

    @property
    def data(self) -> NDArray:
        """A copy of the stored values; the same as `values()`."""
        return self.values()

    @property
    def nnz(self) -> int:
        """The number of stored entries, including any that are zero."""
        if mode.capture is not None:  # `jit` checks the shapes that depend on data at each replay
            return stored_entries(self.detach()).size
        return self._data.size

    @property
    def indices(self) -> NDArray:
        """A copy of the stored values' columns (CSR) or the stored rows' numbers, as int64."""
        return self._component("indices")

    def check_format(self, full_check: bool = True) -> None:
        """Raise an `MXNetError` if the components are malformed.

        There is no need to call it, since the constructors refuse such components.

        Args:
            full_check: Whether every index must be checked. It always is, even if this is false.
        """
        gate = canonical.csr if self.stype == "csr" else canonical.row_sparse
        with naming("check_format"):
            self._ctx._backend.run(gate, *self._data.parts, self.shape)


class CSRNDArray(BaseSparseNDArray, stype="csr"):
    """A matrix in compressed sparse row (CSR) form, for sparse features and the edges of graphs.

    Row `i` holds the values `data[indptr[i]:indptr[i + 1]]`, in the columns
    `indices[indptr[i]:indptr[i + 1]]`. All other entries are zero. Make one with
    `nd.sparse.csr_matrix` or `x.tostype("csr")`.

    Slices such as `x[a:b]` and `x[:, a:b]` stay CSR, and `x[i]` is a CSR matrix of one row.
    `x[rows, columns]`, with two arrays of indices, reads single entries.

    Examples:
        >>> x = mx.nd.array([[0, 5, 0], [7, 0, 8]]).tostype("csr")
        >>> x.data.asnumpy(), x.indices.asnumpy(), x.indptr.asnumpy()
        (array([5., 7., 8.], dtype=float32), array([1, 0, 2]), array([0, 1, 3]))
    """

    __slots__ = ()

    @property
    def indptr(self) -> NDArray:
        """A copy of the offset in `data` at which each row starts, followed by `nnz`, as int64."""
        return self._component("indptr")

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix` of the same dtype.

        SciPy cannot compute with float16, so convert such an array with `astype` first.
        """
        parts = tuple(np.array(self._ctx._backend.download(part)) for part in self._data.parts)
        with naming("asscipy"):
            return HOST.scipy.sparse.csr_matrix(parts, shape=self.shape)


class RowSparseNDArray(BaseSparseNDArray, stype="row_sparse"):
    """An array that stores only some of its rows, such as the gradient of an embedding table.

    Row `indices[i]` is `data[i]`, and all other rows are zero. A row is a slice along the first
    axis, and there may be any number of axes. Make one with `nd.sparse.row_sparse_array` or
    `x.tostype("row_sparse")`.

    Examples:
        >>> x = mx.nd.array([[0, 0], [1, 2], [0, 0]]).tostype("row_sparse")
        >>> x.data.asnumpy(), x.indices.asnumpy()
        (array([[1., 2.]], dtype=float32), array([1]))
    """

    __slots__ = ()

    def retain(self, indices: NDArray, out: NDArray | None = None) -> NDArray:
        """A row-sparse copy that keeps only the given rows. The others become zero.

        Args:
            indices: An array of row numbers, in any order. One that is out of range is refused.
        """
        return retain(self, indices, out=out)
