"""Seeing arrays of any rank and storage type as matrices, and back."""

from __future__ import annotations

import math
from typing import Any

from ndgrad.core.backend import Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import RowSparse, Storage, is_sparse, stored_values, to_dense


def folds(x: Shaped, split: int) -> bool:
    """Whether `folded` can keep the storage type of `x`."""
    return split == 1 or not is_sparse(x)


def folded(x: Storage, split: int) -> Any:
    """`x` as a matrix whose rows are its first `split` axes."""
    if split == 1 and x.ndim == 2:
        return x
    shape = math.prod(x.shape[:split]), math.prod(x.shape[split:])
    if isinstance(x, RowSparse):
        return RowSparse(x.data.reshape(len(x.indices), shape[1]), x.indices, shape)
    return stored_values(x).reshape(shape)


def unfolded(xp: Xp, matrix: Any, shape: Shape) -> Any:
    """A matrix, or None, in `shape`. Row-sparse storage stays so if it keeps its rows."""
    if matrix is None or matrix.shape == shape:
        return matrix
    if isinstance(matrix, RowSparse) and matrix.shape[0] == shape[0]:
        rows = matrix.indices
        return RowSparse(matrix.data.reshape(len(rows), *shape[1:]), rows, shape)
    return to_dense(xp, matrix).reshape(shape)
