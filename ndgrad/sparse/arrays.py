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
    """What CSR and row-sparse arrays share. Their components are handed out as copies."""

    __slots__ = ()
    _data: Sparse

    def _component(self, name: str) -> NDArray:
        return component(self.detach(), params=(name,))

    def values(self) -> NDArray:
        """A copy of the stored values, or rows, in order. Gradients flow back through it."""
        return stored_entries(self)

    def with_values(self, values: NDArray) -> Self:
        """An array with the same pattern that holds `values`, whose gradient is computed alone.

        >>> x = mx.nd.eye(2).tostype("csr")
        >>> x.with_values(mx.nd.array([3, 4])).asnumpy()
        array([[3., 0.],
               [0., 4.]], dtype=float32)
        """
        return cast(Self, with_entries(self.detach(), values))

    @property
    def data(self) -> NDArray:
        """MXNet's name for `values()`."""
        return self.values()

    @property
    def nnz(self) -> int:
        """The number of stored entries, zeros among them included."""
        if mode.capture is not None:  # `jit` checks the shapes that depend on data at each replay
            return stored_entries(self.detach()).size
        return self._data.size

    @property
    def indices(self) -> NDArray:
        """A copy of the stored values' columns (CSR) or rows (row-sparse), as int64."""
        return self._component("indices")

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the components are malformed. Constructors already refuse such components."""
        gate = canonical.csr if self.stype == "csr" else canonical.row_sparse
        with naming("check_format"):
            self._ctx._backend.run(gate, *self._data.parts, self.shape)


class CSRNDArray(BaseSparseNDArray, stype="csr"):
    """A matrix in compressed sparse row form. Make one with `nd.sparse.csr_matrix`."""

    __slots__ = ()

    @property
    def indptr(self) -> NDArray:
        """A copy of the position in `data` at which each row starts, then the end."""
        return self._component("indptr")

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        parts = tuple(np.array(self._ctx._backend.download(part)) for part in self._data.parts)
        with naming("asscipy"):
            return HOST.scipy.sparse.csr_matrix(parts, shape=self.shape)


class RowSparseNDArray(BaseSparseNDArray, stype="row_sparse"):
    """An array that stores only some of its rows. Make one with `nd.sparse.row_sparse_array`."""

    __slots__ = ()

    def retain(self, indices: NDArray, out: NDArray | None = None) -> NDArray:
        """`nd.sparse.retain` of this array."""
        return retain(self, indices, out=out)
