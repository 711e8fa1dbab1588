"""Giving the same entries, in the same order, another shape."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.storage import Storage
from ndgrad.core.tape import Wrt
from ndgrad.operator.arguments import Axis, as_axis, as_int
from ndgrad.operator.backward import Gradients
from ndgrad.operator.builtin import Builtin, Options, builtin, last_shape
from ndgrad.operator.plan import Fusion
from ndgrad.operator.registry import public
from ndgrad.operator.shape.arguments import Ints, as_ints, ordered_axes

__all__ = ["Flatten", "Reshape", "expand_dims", "flatten", "reshape", "reshape_like", "squeeze"]

Bound = int | None
_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def _reshaped(xp: Xp, x: Buffer, shape: Shape) -> Buffer:
    return x.reshape(shape)


class _Reshaping:
    """The operators that give a copy or a view the shape `new_shape(x, *params)`."""

    def __init__(self, new_shape: Callable[..., Shape]) -> None:
        name = new_shape.__name__.lstrip("_")
        names = list(inspect.signature(new_shape).parameters)[1:]
        options: Options = {"fusion": Fusion.INJECTIVE, "attributes": names}
        self.copy = Builtin(name, _reshaped, last_shape, **options)
        self.copy.backward()(lambda xp, wrt, dy, shape: dy.reshape(wrt[0].shape))
        options |= {"view": True, "variant": "view", "shares": self.copy}
        self.view = Builtin(name, _reshaped, last_shape, **options)
        for operator in (self.copy, self.view):
            operator.check(lambda *args: (new_shape(*args),))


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
            sizes += completed([next(remaining, _SPLIT), next(remaining, _SPLIT)], read[0])
        else:
            sizes += read
    return sizes


def completed(sizes: list[int], total: int) -> Shape:
    """`sizes` with any `_INFER` worked out, so that they multiply to `total`."""
    known = math.prod(size for size in sizes if size != _INFER)
    shape = tuple(total // known if size == _INFER and known else size for size in sizes)
    if sizes.count(_INFER) > 1 or min(shape, default=0) < 0 or math.prod(shape) != total:
        raise ValueError(f"cannot give {total} entries the shape {tuple(sizes)}")
    return shape or (1,)


@public("reshape", "Reshape")
def reshape(
    data: Array[A],
    shape: Ints | None = None,
    reverse: bool = False,
    target_shape: Ints | None = None,
    keep_highest: bool = False,
    out: A | None = None,
    name: str | None = None,
) -> A:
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
    x: Shaped, shape: Ints | None, reverse: bool, target_shape: Ints | None, keep_highest: bool
) -> Shape:
    codes = as_ints(shape, "shape")
    if not codes and (target := as_ints(target_shape, "target_shape", least=0)):
        codes = (
            _KEEP if keep_highest else target[0] or _INFER,
            *(size or _INFER for size in target[1:]),
        )
    elif shape is None:
        raise TypeError("needs a shape")
    step = -1 if reverse else 1
    return completed(_decoded(x.shape[::step], codes[::step])[::step], math.prod(x.shape))


@public("reshape_like")
def reshape_like(
    lhs: Array[A],
    rhs: Array[A],
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
    out: A | None = None,
    name: str | None = None,
) -> A:
    """`lhs` with its axes `lhs_begin:lhs_end` reshaped to the axes `rhs_begin:rhs_end` of `rhs`."""
    return _reshape_like(lhs, rhs, params=(lhs_begin, lhs_end, rhs_begin, rhs_end), out=out)


@builtin("reshape_like", last_shape, fusion=Fusion.INJECTIVE, dtypes="any")
def _reshape_like(xp: Xp, x: Buffer, like: Storage, shape: Shape) -> Buffer:
    return x.reshape(shape)


_reshape_like.route("default", "sparse", gives="default")(_reshape_like.kernel)


def _run_of_axes(ndim: int, begin: int | None, end: int | None) -> slice:
    for bound in (begin, end):
        if bound is not None and abs(as_int(bound, "an axis")) > ndim:
            raise ValueError(f"axis {bound} is out of range for {ndim} axes")
    return slice(begin, end)


@_reshape_like.check
def _check_reshape_like(
    x: Shaped, like: Shaped, lhs_begin: Bound, lhs_end: Bound, rhs_begin: Bound, rhs_end: Bound
) -> tuple[Shape]:
    sizes = list(x.shape)
    run = like.shape[_run_of_axes(like.ndim, rhs_begin, rhs_end)]
    sizes[_run_of_axes(x.ndim, lhs_begin, lhs_end)] = run
    return (completed(sizes, math.prod(x.shape)),)


@_reshape_like.backward()
def _backward_reshape_like(xp: Xp, wrt: Wrt, dy: Buffer, shape: Shape) -> Gradients:
    return wrt[0] and dy.reshape(wrt[0].shape), None


@public("flatten", "Flatten")
def flatten(data: Array[A], out: A | None = None, name: str | None = None) -> A:
    """A matrix that keeps the first axis and merges the others."""
    return _flatten.copy(data, out=out)


@_Reshaping
def _flatten(x: Shaped) -> Shape:
    return x.shape[0], math.prod(x.shape[1:])


@public("expand_dims")
def expand_dims(data: Array[A], axis: int, out: A | None = None, name: str | None = None) -> A:
    """A copy with a new axis of size 1 at `axis`."""
    return _expand_dims.copy(data, params=(axis,), out=out)


@_Reshaping
def _expand_dims(x: Shaped, axis: int) -> Shape:
    at = as_axis(axis, x.ndim + 1)
    return (*x.shape[:at], 1, *x.shape[at:])


@public("squeeze")
def squeeze(data: Array[A], axis: Axis = None, out: A | None = None, name: str | None = None) -> A:
    """A copy without the given axes of size 1, or without all of them. One axis always stays."""
    return _squeeze.copy(data, params=(axis,), out=out)


@_Reshaping
def _squeeze(x: Shaped, axis: int | Shape | None) -> Shape:
    single = [at for at, size in enumerate(x.shape) if size == 1]
    dropped = single if axis is None else ordered_axes(axis, x.ndim)
    if not set(dropped) <= set(single):
        raise ValueError(f"axis {axis} does not have size 1")
    return tuple(size for at, size in enumerate(x.shape) if at not in dropped) or (1,)


reshaped_view, flattened_view = _reshape.view, _flatten.view
expanded_view, squeezed_view = _expand_dims.view, _squeeze.view
Flatten = flatten
Reshape = reshape
