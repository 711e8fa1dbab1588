"""Random and special arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ndgrad import ndarray as nd
from ndgrad import sparse
from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context
from ndgrad.core.dtypes import Shape, as_dtype, as_shape
from ndgrad.core.errors import naming
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of

__all__ = [
    "assign_each", "assign_each2", "collapse_sum_like", "create_2d_tensor", "create_sparse_array",
    "create_sparse_array_zd", "create_vector", "get_identity_mat", "get_identity_mat_batch",
    "new_matrix_with_real_eigvals_2d", "new_matrix_with_real_eigvals_nd",
    "new_orthonormal_matrix_2d", "new_sym_matrix_with_real_eigvals_2d",
    "new_sym_matrix_with_real_eigvals_nd", "np_reduce", "rand_coord_2d", "rand_ndarray",
    "rand_shape_2d", "rand_shape_3d", "rand_shape_nd", "rand_sparse_ndarray", "random_arrays",
    "random_sample", "random_uniform_arrays", "shuffle_csr_column_indices",
]  # fmt: skip


def _rand_shape(largest: Sequence[int], allow_zero_size: bool) -> Shape:
    return tuple(int(np.random.randint(not allow_zero_size, size + 1)) for size in largest)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """A random shape. Like all these helpers, it draws from `numpy.random`.

    Args:
        num_dim: The number of axes.
        dim: The largest size of each.
        allow_zero_size: Whether a size may be 0.
    """
    return _rand_shape([dim] * num_dim, allow_zero_size)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    """A random shape with two axes.

    Args:
        dim0: The largest size of axis 0.
        dim1: The largest size of axis 1.
        allow_zero_size: Whether a size may be 0.
    """
    return _rand_shape([dim0, dim1], allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> Shape:
    """A random shape with three axes.

    Args:
        dim0: The largest size of axis 0.
        dim1: The largest size of axis 1.
        dim2: The largest size of axis 2.
        allow_zero_size: Whether a size may be 0.
    """
    return _rand_shape([dim0, dim1, dim2], allow_zero_size)


def rand_sparse_ndarray(
    shape: Shape,
    stype: str,
    density: float | None = None,
    dtype: DTypeLike | None = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: ArrayLike | None = None,
    modifier_func: Callable[[Any], Any] | None = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[NDArray, tuple[Buffer | NDArray, ...]]:
    """A random sparse array, and its parts.

    Args:
        shape: The shape of the array.
        stype: "csr" or "row_sparse".
        density: The expected fraction of entries, or of rows for "row_sparse", that are stored.
            None draws it too.
        dtype: The dtype of the values; float32 by default.
        distribution: How entries spread over the rows: "uniform", or for "csr" also "powerlaw".
        data_init: One value for all stored entries. By default they are uniform in [0, 1).
        rsp_indices: For "row_sparse", the rows to store, in place of random ones.
        modifier_func: A function that is applied to each value.
        shuffle_csr_indices: For "csr", whether each row's columns go to the constructor unsorted.
        ctx: The device; by default the current one.

    Returns:
        The array, and a tuple: `(data, indices)` in NumPy for "row_sparse", or the array's
        `(indptr, indices, data)` for "csr".
    """
    with naming("rand_sparse_ndarray"):
        shape, dtype = as_shape(shape), as_dtype(dtype)
        density = np.random.rand() if density is None else density
        one_of(stype, ("csr", "row_sparse"), "stype")
        one_of(distribution, (None, "uniform", "powerlaw")[: 2 + (stype == "csr")], "distribution")
        if not 0 <= density <= 1 or (rsp_indices is not None and stype == "csr"):
            raise ValueError("density must be from 0 to 1, and rsp_indices needs 'row_sparse'")
    rng = np.random.default_rng(np.random.randint(2**31))

    def values(*size: int) -> Any:
        drawn = rng.random(size) if data_init is None else np.full(size, data_init)
        changed = np.vectorize(modifier_func, [dtype])(drawn) if modifier_func else drawn
        return changed.astype(dtype)

    if stype == "row_sparse":
        if rsp_indices is None:
            rsp_indices = rng.choice(shape[0], rng.binomial(shape[0], density), replace=False)
        rows = np.unique(np.asarray(rsp_indices, np.int64))
        data = values(len(rows), *shape[1:])
        return sparse.row_sparse_array((data, rows), shape, ctx), (data, rows)
    weights = 1 / np.arange(1, shape[0] + 1) ** (distribution == "powerlaw")
    counts = rng.binomial(shape[1], np.minimum(1, density * shape[0] * weights / weights.sum()))
    by_row = [rng.choice(shape[1], count, replace=False) for count in counts]
    columns = np.concatenate([[], *(by_row if shuffle_csr_indices else map(np.sort, by_row))])
    parts = values(len(columns)), columns, np.r_[0, counts.cumsum()]
    matrix = sparse.csr_matrix(parts, shape, ctx)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def rand_ndarray(
    shape: Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: DTypeLike | None = None,
    modifier_func: Callable[[Any], Any] | None = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> NDArray:
    """A random array. Dense values are uniform in [-1, 1), and sparse ones in [0, 1).

    Args:
        shape: The shape of the array.
        stype: "default", "csr" or "row_sparse".
        density: The expected fraction of entries, or of rows for "row_sparse", that are not zero.
            By default it is 1 for a dense array, and random for a sparse one.
        dtype: The dtype of the values; float32 by default.
        modifier_func: A function that is applied to each value.
        shuffle_csr_indices: For "csr", whether each row's columns go to the constructor unsorted.
        distribution: For a sparse array, how entries spread over the rows: "uniform", or for "csr"
            also "powerlaw".
        ctx: The device; by default the current one.
    """
    if stype != "default":
        options = distribution, None, None, modifier_func, shuffle_csr_indices, ctx
        return rand_sparse_ndarray(shape, stype, density, dtype, *options)[0]
    values = np.random.uniform(-1, 1, shape)
    if modifier_func is not None:
        values = np.vectorize(modifier_func, [float])(values)
    if density is not None:
        values *= np.random.random(shape) < density
    return nd.array(values, ctx, as_dtype(dtype))


def create_sparse_array(
    shape: Shape,
    stype: str,
    data_init: float | None = None,
    rsp_indices: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    modifier_func: Callable[[Any], Any] | None = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> NDArray:
    """A random sparse array.

    Args:
        shape: The shape of the array.
        stype: "csr" or "row_sparse".
        data_init: One value for all stored entries. By default they are uniform in [0, 1).
        rsp_indices: For "row_sparse", the rows to store, in place of random ones.
        dtype: The dtype of the values; float32 by default.
        modifier_func: A function that is applied to each value.
        density: The expected fraction of entries, or of rows for "row_sparse", that are stored.
        shuffle_csr_indices: For "csr", whether each row's columns go to the constructor unsorted.
    """
    rows = rsp_indices if stype == "row_sparse" else None
    options = None, data_init, rows, modifier_func, shuffle_csr_indices
    return rand_sparse_ndarray(shape, stype, density, dtype, *options)[0]


def create_sparse_array_zd(
    shape: Shape,
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    modifier_func: Callable[[Any], Any] | None = None,
    shuffle_csr_indices: bool = False,
) -> NDArray:
    """A random sparse array, whose `density` must be given and may be 0.

    Args:
        shape: The shape of the array.
        stype: "csr" or "row_sparse".
        density: The expected fraction of entries, or of rows for "row_sparse", that are stored.
        data_init: One value for all stored entries. By default they are uniform in [0, 1).
        rsp_indices: For "row_sparse", the rows to store, in place of random ones.
        dtype: The dtype of the values; float32 by default.
        modifier_func: A function that is applied to each value.
        shuffle_csr_indices: For "csr", whether each row's columns go to the constructor unsorted.
    """
    options = dtype, modifier_func, density, shuffle_csr_indices
    return create_sparse_array(shape, stype, data_init, rsp_indices, *options)


def shuffle_csr_column_indices(csr: Any) -> None:
    """Shuffle the column numbers within each row, in place. The values do not move.

    Args:
        csr: A SciPy CSR matrix.
    """
    for start, end in zip(csr.indptr, csr.indptr[1:], strict=False):
        np.random.shuffle(csr.indices[start:end])


def random_arrays(*shapes: Shape) -> Any:
    """Standard normal NumPy arrays of float32: a list of them, or for one shape the array.

    Args:
        *shapes: The shape of each array.
    """
    arrays = [np.asarray(np.random.randn(*shape), np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Shape, low: float = 0.0, high: float = 1.0, dtype: DTypeLike = np.float32
) -> list[Buffer]:
    """A list of NumPy arrays, uniform from `low` up to `high`.

    Args:
        *shapes: The shape of each array.
        low: The lower end.
        high: The upper end.
        dtype: The dtype of the values; float32 by default.
    """
    return [np.random.uniform(low, high, shape).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """A list of members of a sequence, drawn without replacement.

    Args:
        population: The sequence.
        k: How many to draw.
    """
    return [population[at] for at in np.random.choice(len(population), k, replace=False)]


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """A random point `(x, y)` with whole coordinates.

    Args:
        x_low: The smallest `x`.
        x_high: One more than the largest `x`.
        y_low: The smallest `y`.
        y_high: One more than the largest `y`.
    """
    return int(np.random.randint(x_low, x_high)), int(np.random.randint(y_low, y_high))


def create_vector(size: int, dtype: DTypeLike = np.int64) -> NDArray:
    """The vector `0, 1, ..., size - 1`.

    Args:
        size: Its length.
        dtype: The dtype of the result.
    """
    return nd.arange(0, size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: DTypeLike = np.int64) -> NDArray:
    """A matrix in which each entry of row `i` is `i`.

    Args:
        rows: The number of rows.
        columns: The number of columns.
        dtype: The dtype of the result.
    """
    return create_vector(rows, dtype).reshape(rows, 1).broadcast_to((rows, columns))


def get_identity_mat(size: int) -> NDArray:
    """The identity matrix, in float32.

    Args:
        size: The number of rows and of columns.
    """
    return nd.eye(size)


def get_identity_mat_batch(size: int) -> NDArray:
    """Two identity matrices in float32, with shape `(2, size, size)`.

    Args:
        size: The number of rows and of columns.
    """
    return nd.stack(nd.eye(size), nd.eye(size))


def new_orthonormal_matrix_2d(n: int) -> Buffer:
    """A random NumPy matrix whose columns are orthonormal.

    Args:
        n: The number of rows and of columns.
    """
    return np.linalg.qr(np.random.randn(n, n))[0]


def new_matrix_with_real_eigvals_2d(n: int) -> Buffer:
    """A random NumPy matrix with real, distinct eigenvalues and well-conditioned eigenvectors.

    Args:
        n: The number of rows and of columns.
    """
    basis = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n) @ new_orthonormal_matrix_2d(n)
    matrix: Buffer = basis * (np.arange(n) + np.random.uniform(1, 1.5, n)) @ np.linalg.inv(basis)
    return matrix


def new_sym_matrix_with_real_eigvals_2d(n: int) -> Buffer:
    """A random symmetric NumPy matrix, whose eigenvalues are distinct.

    Args:
        n: The number of rows and of columns.
    """
    basis = new_orthonormal_matrix_2d(n)
    matrix: Buffer = basis * (np.arange(n) + np.random.uniform(1, 1.5, n)) @ basis.T
    return (matrix + matrix.T) / 2  # type: ignore[no-any-return]


def _stack_of(make: Callable[[int], Buffer], shape: Shape) -> Buffer:
    return np.array([make(shape[-1]) for _ in np.ndindex(shape[:-2])]).reshape(shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> Buffer:
    """A NumPy stack of random matrices, each with real and distinct eigenvalues.

    Args:
        shape: The shape of the stack, `(..., n, n)`.
    """
    return _stack_of(new_matrix_with_real_eigvals_2d, shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> Buffer:
    """A NumPy stack of random symmetric matrices, each with distinct eigenvalues.

    Args:
        shape: The shape of the stack, `(..., n, n)`.
    """
    return _stack_of(new_sym_matrix_with_real_eigvals_2d, shape)


def assign_each(the_input: ArrayLike, function: Callable[[Any], Any] | None) -> Buffer:
    """Apply a Python function to each entry, giving a NumPy array of float64.

    Args:
        the_input: A NumPy array or a nested list.
        function: Takes a number and gives one. None copies the input.
    """
    return np.array(np.vectorize(function, [float])(the_input) if function else the_input)


def assign_each2(
    input1: ArrayLike, input2: ArrayLike, function: Callable[[Any, Any], Any] | None
) -> Buffer:
    """Apply a Python function to each pair of entries, giving a NumPy array of float64.

    Args:
        input1: A NumPy array or a nested list.
        input2: Another, which broadcasts against it.
        function: Takes two numbers and gives one. None copies `input1`.
    """
    return np.array(np.vectorize(function, [float])(input1, input2) if function else input1)


def np_reduce(dat: Buffer, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Reduce several axes of a NumPy array, with a function that takes one at a time.

    Args:
        dat: The array.
        axis: The axis or axes to reduce. None means all.
        keepdims: Whether they stay in the result, with size 1.
        numpy_reduce_func: Called as `f(array, axis=i)`, such as `numpy.sum`.
    """
    axes = range(dat.ndim) if axis is None else {each % dat.ndim for each in np.atleast_1d(axis)}
    result: Any = dat
    for each in sorted(axes, reverse=True):
        result = numpy_reduce_func(result, axis=each)
    kept = [1 if each in axes else size for each, size in enumerate(dat.shape)]
    return np.reshape(result, kept) if keepdims else result


def collapse_sum_like(a: Buffer, shape: Shape) -> Buffer:
    """Sum a NumPy array down to a shape that broadcasts to it, as a gradient must be.

    Args:
        a: The array.
        shape: The shape of the result.
    """
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    total: Buffer = a.sum(tuple(axis for axis, size in enumerate(padded) if size == 1))
    return total.reshape(shape)
