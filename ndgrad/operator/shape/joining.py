"""Joining arrays along an axis, and splitting them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Csr, RowSparse, Sparse, Storage
from ndgrad.core.tape import Wanted, Wrt
from ndgrad.operator.arguments import as_axis, as_int, check_count
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import builtin
from ndgrad.operator.dispatch import Out, Results
from ndgrad.operator.kernels.regions import Region, read_region
from ndgrad.operator.plan import Fusion, Inferred
from ndgrad.operator.registry import public
from ndgrad.operator.shape.arguments import Ints, along, as_ints

__all__ = ["Concat", "SliceChannel", "concat", "concatenate", "split", "split_v2", "stack"]


def _regions(axis: int, bounds: Sequence[int]) -> list[Region]:
    return [along(axis, slice(start, stop)) for start, stop in itertools.pairwise(bounds)]


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


@public("concat", "Concat")
def concat(
    *data: Array[A],
    dim: int = 1,
    num_args: int | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Arrays joined along an existing axis, which by default is axis 1.

    Storage types: the result is CSR if all inputs are, and row-sparse if all inputs are.

    Args:
        *data: Arrays of one dtype, as separate arguments. Their shapes may differ only on `dim`.
        dim: The axis to join along.
        num_args: The number of arrays. If it is given, it is checked.

    Examples:
        >>> x = mx.nd.ones((2, 3))
        >>> mx.nd.concat(x, x).shape, mx.nd.concat(x, x, dim=0).shape
        ((2, 6), (4, 3))
    """
    return _concat(*data, params=(dim, num_args), out=out)


@public("concat")
def concatenate(arrays: Sequence[Array[A]], axis: int = 0, always_copy: bool = True) -> A:
    """A list of arrays joined along an existing axis, which by default is axis 0.

    Storage types: the result is CSR if all inputs are, and row-sparse if all inputs are.

    Args:
        arrays: Arrays of one dtype. Their shapes may differ only on `axis`.
        axis: The axis to join along.
        always_copy: If false, a list of one array gives that array itself.
    """
    return arrays[0] if len(arrays) == 1 and not always_copy else concat(*arrays, dim=axis)  # type: ignore[return-value]


@builtin(
    "concat",
    lambda arrays, dim, bounds: _resized(arrays[0].shape, dim, bounds[-1]),
    fusion=Fusion.INJECTIVE,
    variadic=True,
)
def _concat(xp: Xp, arrays: list[Buffer], dim: int, bounds: list[int]) -> Buffer:
    return xp.concatenate(arrays, dim)


@_concat.check
def _check_concat(arrays: list[Shaped], dim: int, num_args: int | None) -> tuple[int, list[int]]:
    check_count(arrays, num_args, "num_args")
    first = arrays[0].shape
    dim, bounds = as_axis(dim, len(first), "dim"), [0]
    for x in arrays:
        if x.ndim != len(first) or x.shape != _resized(first, dim, x.shape[dim]):
            raise ValueError(f"shapes {first} and {x.shape} differ outside axis {dim}")
        bounds.append(bounds[-1] + x.shape[dim])
    return dim, bounds


@_concat.route("csr", ..., gives="csr")
def _concat_csr(xp: Xp, arrays: list[Csr], dim: int, bounds: list[int]) -> Csr:
    shape = _resized(arrays[0].shape, dim, bounds[-1])
    if dim == 0:
        offsets = itertools.accumulate((x.size for x in arrays), initial=0)
        ends = [x.indptr[1:] + offset for x, offset in zip(arrays, offsets, strict=False)]
        data, indices = (xp.concatenate([x.parts[part] for x in arrays]) for part in (0, 1))
        return Csr(data, indices, xp.concatenate([xp.zeros(1, np.int64), *ends]), shape)
    indptr = functools.reduce(xp.add, [x.indptr for x in arrays])
    count = sum(x.size for x in arrays)
    data, indices = xp.empty(count, arrays[0].dtype), xp.empty(count, np.int64)
    free = indptr[:-1]
    for x, offset in zip(arrays, bounds, strict=False):
        places = xp.arange(x.size) + (free - x.indptr[:-1])[x.rows(xp)]
        data[places], indices[places] = x.data, x.indices + offset
        free = free + xp.diff(x.indptr)
    return Csr(data, indices, indptr, shape)


@_concat.route("row_sparse", ..., gives="row_sparse")
def _concat_row_sparse(xp: Xp, arrays: list[RowSparse], dim: int, bounds: list[int]) -> RowSparse:
    shape = _resized(arrays[0].shape, dim, bounds[-1])
    if dim == 0:
        rows = [x.indices + offset for x, offset in zip(arrays, bounds, strict=False)]
        return RowSparse(xp.concatenate([x.data for x in arrays]), xp.concatenate(rows), shape)
    used = xp.unique(xp.concatenate([x.indices for x in arrays]))
    return RowSparse(xp.concatenate([x.take(xp, used) for x in arrays], dim), used, shape)


@_concat.backward()
def _backward_concat(xp: Xp, wrt: Wrt, dy: Storage, dim: int, bounds: list[int]) -> Gradients:
    pairs = zip(wrt, _regions(dim, bounds), strict=True)
    return [source and read_region(xp, dy, region) for source, region in pairs]


_backward_concat.route("sparse", gives="same")(_backward_concat.kernel)


@public("stack")
def stack(
    *data: Array[A],
    axis: int = 0,
    num_args: int | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """Arrays of one shape, joined along a new axis.

    Storage types: dense only.

    Args:
        *data: Arrays of one shape and dtype, as separate arguments.
        axis: The position of the new axis in the result.
        num_args: The number of arrays. If it is given, it is checked.

    Examples:
        >>> x = mx.nd.ones(3)
        >>> mx.nd.stack(x, x).shape, mx.nd.stack(x, x, axis=1).shape
        ((2, 3), (3, 2))
    """
    return _stack(*data, params=(axis, num_args), out=out)


def _stacked_shape(arrays: list[Shaped], axis: int) -> Shape:
    return *arrays[0].shape[:axis], len(arrays), *arrays[0].shape[axis:]


@builtin("stack", _stacked_shape, fusion=Fusion.INJECTIVE, variadic=True)
def _stack(xp: Xp, arrays: list[Buffer], axis: int) -> Buffer:
    return xp.stack(arrays, axis)


@_stack.check
def _check_stack(arrays: list[Shaped], axis: int, num_args: int | None) -> tuple[int]:
    check_count(arrays, num_args, "num_args")
    for x in arrays:
        if x.shape != arrays[0].shape:
            raise ValueError(f"shapes {arrays[0].shape} and {x.shape} differ")
    return (as_axis(axis, arrays[0].ndim + 1),)


@_stack.backward()
def _backward_stack(xp: Xp, wrt: Wrt, dy: Buffer, axis: int) -> Gradients:
    return [source and dy[along(axis, position)] for position, source in enumerate(wrt)]


@public("split", "SliceChannel")
def split(
    data: Array[A],
    num_outputs: int,
    axis: int = 1,
    squeeze_axis: bool = False,
    out: Out[A] = None,
    name: str | None = None,
) -> Results[A]:
    """An array divided into equal parts along an axis, which by default is axis 1.

    Storage types: CSR and row-sparse stay sparse, unless `squeeze_axis` is true.

    Args:
        data: The array to divide.
        num_outputs: The number of parts, which must divide the size of the axis.
        axis: The axis to cut.
        squeeze_axis: Remove that axis from the parts, in which it must have size 1.

    Returns:
        A list of copies of the parts, or the part itself if there is only one.

    Examples:
        >>> [part.shape for part in mx.nd.split(mx.nd.ones((3, 2)), 2, squeeze_axis=True)]
        [(3,), (3,)]
    """
    return _split.call_multi(data, params=(num_outputs, axis, squeeze_axis), out=out)


@public("split")
def split_v2(
    ary: Array[A], indices_or_sections: Ints, axis: int = 0, squeeze_axis: bool = False
) -> Results[A]:
    """An array divided along an axis, into equal parts or at the given indices.

    Storage types: CSR and row-sparse stay sparse, unless `squeeze_axis` is true.

    Args:
        ary: The array to divide.
        indices_or_sections: The number of equal parts, or the ascending indices at which to cut:
            `(2, 5)` gives the parts `[:2]`, `[2:5]` and `[5:]`.
        axis: The axis to cut.
        squeeze_axis: Remove that axis from the parts, in which it must have size 1.

    Returns:
        A list of copies of the parts, or the part itself if there is only one.

    Examples:
        >>> [part.shape for part in mx.nd.split_v2(mx.nd.ones(6), (2, 5))]
        [(2,), (3,), (1,)]
    """
    return _split.call_multi(ary, params=(indices_or_sections, axis, squeeze_axis))


@public("split")
def _split_v2(
    data: Array[A],
    indices: Sequence[int] = (),
    axis: int = 1,
    squeeze_axis: bool = False,
    sections: int = 0,
) -> Results[A]:
    """`split_v2` as exported models spell it: their indices start with the first part's 0."""
    return split_v2(data, sections or indices[1:], axis, squeeze_axis)


def _split_shapes(
    x: Shaped, axis: int, bounds: Sequence[int], squeeze_axis: bool
) -> list[Inferred]:
    sizes = [() if squeeze_axis else (stop - start,) for start, stop in itertools.pairwise(bounds)]
    return [x.shape[:axis] + size + x.shape[axis + 1 :] for size in sizes]


@builtin("split", _split_shapes, fusion=Fusion.INJECTIVE)
def _split(
    xp: Xp, x: Storage, axis: int, bounds: Sequence[int], squeeze_axis: bool
) -> Storage | Sequence[Storage]:
    if squeeze_axis:
        parts = [x[along(axis, start)] for start in bounds[:-1]]  # type: ignore[index]
    else:
        parts = [read_region(xp, x, region) for region in _regions(axis, bounds)]
    return parts if len(parts) > 1 else parts[0]


def _the_axis_stays(x: Shaped, axis: int, bounds: Sequence[int], squeeze_axis: bool) -> bool:
    return not squeeze_axis


_split.route("sparse", gives="same", when=_the_axis_stays)(_split.kernel)


@_split.check
def _check_split(
    x: Shaped, cuts: Ints, axis: int, squeeze_axis: bool
) -> tuple[int, list[int], bool]:
    axis = as_axis(axis, x.ndim)
    size = x.shape[axis]
    if np.iterable(cuts):
        bounds = [0, *as_ints(cuts, "an index"), size]
        if bounds != sorted(bounds):
            raise ValueError(f"the indices {cuts} must rise within the size of axis {axis}")
    else:
        count = as_int(cuts, "the number of parts", least=1)
        if size % count:
            raise ValueError(f"axis {axis} does not divide into {count} equal parts")
        bounds = [size // count * part for part in range(count + 1)]
    if squeeze_axis and bounds != list(range(size + 1)):
        raise ValueError(f"squeeze_axis needs parts of size 1 on axis {axis}")
    return axis, bounds, bool(squeeze_axis)


@_split.backward()
def _backward_split(
    xp: Xp,
    wrt: Wanted,
    dy: Buffer | Sequence[Buffer],
    axis: int,
    bounds: list[int],
    squeeze_axis: bool,
) -> Buffer:
    parts = dy if type(dy) is list else [dy]
    return (xp.stack if squeeze_axis else xp.concatenate)(parts, axis).reshape(wrt[0].shape)


def _the_gradients_keep_the_axis(
    dy: Sparse | Sequence[Sparse], axis: int, bounds: list[int], squeezed: bool
) -> bool:
    return not squeezed


def _join_gradients(stype: str, join: Callable[..., Sparse]) -> None:
    @_backward_split.route(stype, ..., gives=stype, when=_the_gradients_keep_the_axis)
    def joined(
        xp: Xp,
        wrt: Wrt,
        dy: Sparse | Sequence[Sparse],
        axis: int,
        bounds: list[int],
        squeeze_axis: bool,
    ) -> Sparse:
        return dy if isinstance(dy, Sparse) else join(xp, dy, axis, bounds)


_join_gradients("csr", _concat_csr)
_join_gradients("row_sparse", _concat_row_sparse)
Concat = concat
SliceChannel = split
