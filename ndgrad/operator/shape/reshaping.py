"""Giving the same entries, in the same order, another shape."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import CLASSES, wrap
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.context import CPU
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import INPUT_ERRORS
from ndgrad.core.storage import Storage
from ndgrad.core.tape import Wrt, mode
from ndgrad.operator.arguments import Axis, as_axis, as_int
from ndgrad.operator.backward import record_call
from ndgrad.operator.dispatch import failure
from ndgrad.operator.registry import public, register
from ndgrad.operator.shape.arguments import Ints, as_ints, ordered_axes

if TYPE_CHECKING:
    from ndgrad.ndarray import NDArray

_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def _reshaped(xp: Xp, x: Buffer, shape: Shape) -> Buffer:
    return x.reshape(shape)


class _Reshaping:
    """An operator that gives its input the shape `new_shape(x, *params)`."""

    def __init__(self, new_shape: Callable[..., Shape]) -> None:
        self.new_shape = new_shape
        self.copy = register(new_shape.__name__.lstrip("_"))(_reshaped)
        self.copy.check(lambda *args: (new_shape(*args),))
        self.copy.backward()(lambda xp, wrt, dy, shape: dy.reshape(wrt[0].shape))

    def view(self, data: NDArray, *params: Any) -> NDArray:
        """The same on the memory of `data`, if that is dense. It skips the dispatcher for speed."""
        if type(data) is not CLASSES["default"]:
            return self.copy(data, params=params)
        x, ctx = data._data, data._ctx
        try:
            shape = self.new_shape(x, *params)
            values = x.reshape(shape) if ctx is CPU else ctx._backend.run(_reshaped, x, shape)
        except INPUT_ERRORS as error:
            raise failure(self.copy.name, error, [x]) from error
        view = wrap(values, ctx, data._version)
        if data._source is not None and mode.recording:
            record_call(self.copy.gradient, (data,), (), (shape,), view)
        return view


def _needs_no_decoding(codes: Shape) -> bool:
    return _KEEP not in codes and min(codes) >= _INFER


def _decoded(old: Shape, codes: Shape) -> list[int]:
    """The sizes that `codes` stand for, of which one may still be `_INFER`."""
    sizes: list[int] = []
    axis, remaining = 0, iter(codes)
    for code in remaining:
        used = len(old[axis:]) if code == _KEEP_REST else 2 if code == _MERGE else 1
        read = old[axis : axis + used]
        axis += used
        if code > 0 or code == _INFER:
            sizes.append(code)
        elif code < _SPLIT or len(read) < used:
            raise ValueError(f"the shape code {code} does not apply here")
        elif code == _MERGE:
            sizes.append(math.prod(read))
        elif code == _SPLIT:
            sizes += _completed([next(remaining, _SPLIT), next(remaining, _SPLIT)], read[0])
        else:
            sizes += read
    return sizes


def _completed(sizes: list[int], total: int) -> Shape:
    """`sizes` with any `_INFER` worked out, so that they multiply to `total`."""
    known = math.prod(size for size in sizes if size != _INFER)
    shape = tuple(total // known if size == _INFER and known else size for size in sizes)
    if sizes.count(_INFER) > 1 or min(shape, default=0) < 0 or math.prod(shape) != total:
        raise ValueError(f"cannot give {total} entries the shape {tuple(sizes)}")
    return shape or (1,)


@public("reshape", "Reshape")
def reshape(
    data: NDArray,
    shape: Ints | None = None,
    reverse: bool = False,
    target_shape: Ints | None = None,
    keep_highest: bool = False,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """A copy with another shape. The method `NDArray.reshape` gives a view instead.

    In `shape`, 0 keeps a size, -1 infers one, -2 keeps all that remain, -3 merges two axes, and -4
    splits one into the two sizes that follow it. `reverse` reads the codes from the right. Old
    models give `target_shape`, in which 0 infers, and `keep_highest` to keep the first size.

    >>> mx.nd.reshape(mx.nd.zeros((2, 3, 4)), (-3, -4, 2, -1)).shape
    (6, 2, 2)
    """
    return _reshape.copy(data, params=(shape, reverse, target_shape, keep_highest), out=out)


@_Reshaping
def _reshape(
    x: Storage, shape: Any, reverse: bool = False, target_shape: Any = None, keep: bool = False
) -> Shape:
    if type(shape) is tuple and shape and type(x) is np.ndarray and _needs_no_decoding(shape):
        return shape
    codes = as_ints(shape, "shape")
    if not codes and (target := as_ints(target_shape, "target_shape", least=0)):
        codes = (_KEEP if keep else target[0] or _INFER, *(size or _INFER for size in target[1:]))
    elif shape is None:
        raise TypeError("needs a shape")
    step = -1 if reverse else 1
    return _completed(_decoded(x.shape[::step], codes[::step])[::step], math.prod(x.shape))


@public("reshape_like")
def reshape_like(
    lhs: NDArray,
    rhs: NDArray,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """`lhs` with its axes `lhs_begin:lhs_end` reshaped to the axes `rhs_begin:rhs_end` of `rhs`."""
    return _reshape_like(lhs, rhs, params=(lhs_begin, lhs_end, rhs_begin, rhs_end), out=out)


@register("reshape_like", dtypes="any")
def _reshape_like(xp: Xp, x: Buffer, like: Storage, shape: Shape) -> Buffer:
    return x.reshape(shape)


_reshape_like.route("default", "sparse", gives="default")(_reshape_like.kernel)


def _run_of_axes(ndim: int, begin: Any, end: Any) -> slice:
    for bound in (begin, end):
        if bound is not None and abs(as_int(bound, "an axis")) > ndim:
            raise ValueError(f"axis {bound} is out of range for {ndim} axes")
    return slice(begin, end)


@_reshape_like.check
def _check_reshape_like(x: Storage, like: Storage, *bounds: Any) -> tuple[Shape]:
    sizes = list(x.shape)
    sizes[_run_of_axes(x.ndim, *bounds[:2])] = like.shape[_run_of_axes(like.ndim, *bounds[2:])]
    return (_completed(sizes, math.prod(x.shape)),)


@_reshape_like.backward()
def _backward_reshape_like(xp: Xp, wrt: Wrt, dy: Buffer, shape: Shape) -> Any:
    return wrt[0] and dy.reshape(wrt[0].shape), None


@public("flatten", "Flatten")
def flatten(data: NDArray, out: NDArray | None = None, name: str | None = None) -> NDArray:
    """A matrix that keeps the first axis and merges the others."""
    return _flatten.copy(data, out=out)


@_Reshaping
def _flatten(x: Storage) -> Shape:
    return x.shape[0], math.prod(x.shape[1:])


@public("expand_dims")
def expand_dims(
    data: NDArray, axis: int, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """A copy with a new axis of size 1 at `axis`."""
    return _expand_dims.copy(data, params=(axis,), out=out)


@_Reshaping
def _expand_dims(x: Storage, axis: Any) -> Shape:
    at = as_axis(axis, x.ndim + 1)
    return (*x.shape[:at], 1, *x.shape[at:])


@public("squeeze")
def squeeze(
    data: NDArray, axis: Axis = None, out: NDArray | None = None, name: str | None = None
) -> NDArray:
    """A copy without the given axes of size 1, or without all of them. One axis always stays."""
    return _squeeze.copy(data, params=(axis,), out=out)


@_Reshaping
def _squeeze(x: Storage, axis: Any) -> Shape:
    single = [at for at, size in enumerate(x.shape) if size == 1]
    dropped = single if axis is None else ordered_axes(axis, x.ndim)
    if not set(dropped) <= set(single):
        raise ValueError(f"axis {axis} does not have size 1")
    return tuple(size for at, size in enumerate(x.shape) if at not in dropped) or (1,)


reshaped_view, flattened_view = _reshape.view, _flatten.view
expanded_view, squeezed_view = _expand_dims.view, _squeeze.view
