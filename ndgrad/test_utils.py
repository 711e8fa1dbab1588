"""Helpers for users' own tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ndgrad import autograd, sparse
from ndgrad import ndarray as nd
from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context, current_context, num_gpus
from ndgrad.core.dtypes import Shape, as_dtype, as_shape
from ndgrad.core.errors import naming
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import one_of

__all__ = [
    "almost_equal", "assert_almost_equal", "check_numeric_gradient", "default_context", "list_gpus",
    "rand_ndarray", "rand_shape_2d", "rand_shape_3d", "rand_shape_nd", "rand_sparse_ndarray",
    "same",
]  # fmt: skip

# Relative and absolute tolerance, by the size of a float.
_TOLERANCES = {2: (1e-2, 1e-1), 4: (1e-4, 1e-3), 8: (1e-5, 1e-20)}


def default_context() -> Context:
    """Where arrays are made when no `ctx` is given."""
    return current_context()


def list_gpus() -> range:
    """The numbers of the cards."""
    return range(num_gpus())


def _on_host(value: Buffer | NDArray | Sequence[float | Sequence[float]]) -> Buffer:
    return value.asnumpy() if isinstance(value, NDArray) else np.asarray(value)


def same(a: Any, b: Any) -> bool:
    """Whether shapes and values are equal."""
    return bool(np.array_equal(_on_host(a), _on_host(b)))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    names: tuple[str, str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Assert `|a - b| <= atol + rtol * |b|`. Tolerances default by the narrower float dtype.

    A failure lists up to `mismatches[0]` entries that differ, the worst first.
    """
    a, b = _on_host(a), _on_host(b)
    stretches = all(
        m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1], strict=False)
    )
    if a.shape != b.shape and not (use_broadcast and stretches):
        raise AssertionError(f"{names[0]} has shape {a.shape}, but {names[1]} has {b.shape}")
    widths = [x.dtype.itemsize for x in (a, b) if x.dtype.kind == "f"]
    defaults = _TOLERANCES[min(*widths, 8)] if widths else (0, 0)
    rtol, atol = defaults[0] if rtol is None else rtol, defaults[1] if atol is None else atol
    a, b = np.broadcast_arrays(np.atleast_1d(a), np.atleast_1d(b))
    wrong = ~np.isclose(a, b, rtol, atol, equal_nan) if rtol or atol or widths else a != b
    if wrong.any():
        with np.errstate(all="ignore"):
            worst = np.argsort(-np.abs(a[wrong].astype(float) - b[wrong]))[: mismatches[0]]
        places = [tuple(place) for place in np.argwhere(wrong)[worst].tolist()]
        raise AssertionError(
            f"{names[0]} and {names[1]} differ in {wrong.sum()} of {wrong.size} entries "
            f"(rtol={rtol}, atol={atol}):"
            + "".join(f"\n  at {place}: {a[place]} and {b[place]}" for place in places)
        )


def almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `assert_almost_equal` would pass."""
    try:
        assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan, use_broadcast=use_broadcast)
    except AssertionError:
        return False
    return True


def _rand_shape(largest: Sequence[int], allow_zero_size: bool) -> Shape:
    return tuple(int(np.random.randint(not allow_zero_size, size + 1)) for size in largest)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """A shape with sizes up to `dim`. Like the helpers below, it draws from `np.random`."""
    return _rand_shape([dim] * num_dim, allow_zero_size)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    """A shape no larger than `(dim0, dim1)`."""
    return _rand_shape([dim0, dim1], allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> Shape:
    """A shape no larger than `(dim0, dim1, dim2)`."""
    return _rand_shape([dim0, dim1, dim2], allow_zero_size)


def rand_sparse_ndarray(
    shape: Shape,
    stype: str,
    density: float | None = None,
    dtype: DTypeLike | None = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: object = None,
    modifier_func: Callable[[Any], Any] | None = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[NDArray, tuple[Buffer | NDArray, ...]]:
    """A random sparse array, with `(data, indices)` or, for CSR, `(indptr, indices, data)`.

    Values are `data_init` or uniform in [0, 1), passed through `modifier_func`. CSR entries are
    placed by a "uniform" or a "powerlaw" `distribution` over the rows.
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
        return (np.vectorize(modifier_func, [dtype])(drawn) if modifier_func else drawn).astype(
            dtype
        )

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
    """A random array: dense and uniform in [-1, 1), or else as from `rand_sparse_ndarray`."""
    if stype != "default":
        options = distribution, None, None, modifier_func, shuffle_csr_indices, ctx
        return rand_sparse_ndarray(shape, stype, density, dtype, *options)[0]
    values = np.random.uniform(-1, 1, shape)
    if modifier_func is not None:
        values = np.vectorize(modifier_func, [float])(values)
    if density is not None:
        values *= np.random.random(shape) < density
    return nd.array(values, ctx, as_dtype(dtype))


def check_numeric_gradient(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    numeric_eps: float = 1e-6,
    rtol: float = 1e-4,
    atol: float = 1e-6,
) -> None:
    """Assert that autograd's gradient of `function(*inputs)` agrees with central differences.

    Float inputs are checked, entry by entry, in float64. The others are passed on as they are.

    >>> mx.test_utils.check_numeric_gradient(lambda x: x.norm(axis=1), [[[1.0, 2.0], [3.0, 4.0]]])
    """
    points = [_on_host(x) for x in inputs]
    checked = [i for i, point in enumerate(points) if point.dtype.kind == "f"]
    points = [np.array(x, float if x.dtype.kind == "f" else None, ndmin=1) for x in points]

    def evaluate() -> tuple[list[NDArray], NDArray]:
        arrays = [
            nd.array(point, getattr(x, "context", None), point.dtype).tostype(
                getattr(x, "stype", "default")
            )
            for point, x in zip(points, inputs, strict=True)
        ]
        for i in checked:
            arrays[i].attach_grad(stype="default")
        rng = np.random.default_rng(0)
        with autograd.record():
            results = function(*arrays)
            results = results if isinstance(results, (list, tuple)) else [results]
            weights = [nd.array(rng.uniform(0.5, 2, y.shape), y.context, y.dtype) for y in results]
            terms = [(y * w).sum().astype(float) for y, w in zip(results, weights, strict=True)]
            return arrays, nd.add_n(*terms)

    arrays, loss = evaluate()
    loss.backward()
    for i in checked:
        slopes = np.zeros_like(points[i])
        for place in np.ndindex(slopes.shape):
            centre = points[i][place]
            for sign in (1, -1):
                points[i][place] = centre + sign * numeric_eps
                slopes[place] += sign * float(evaluate()[1]) / (2 * numeric_eps)
            points[i][place] = centre
        names = f"the gradient of input {i}", "its central differences"
        assert_almost_equal(arrays[i].grad, slopes, rtol, atol, names)
