"""Sparse arrays, and the operators that have sparse kernels; also `nd.sparse`."""

from typing import Any

from ndgrad.operator.registry import FUNCTIONS
from ndgrad.sparse.arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from ndgrad.sparse.constructors import array, csr_matrix, empty, row_sparse_array, zeros

__all__ = [
    "BaseSparseNDArray",
    "CSRNDArray",
    "RowSparseNDArray",
    "array",
    "csr_matrix",
    "empty",
    "row_sparse_array",
    "zeros",
]


def __getattr__(name: str) -> Any:
    if name in FUNCTIONS:
        return FUNCTIONS[name].call
    raise AttributeError(name)
