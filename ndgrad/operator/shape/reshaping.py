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
    """A copy with the same entries, in row-major order, in another shape.

    The method `NDArray.reshape` gives a view instead. Besides sizes, `shape` may hold these codes,
    which are matched to the axes of `data` from the left:

    | Code | Meaning | From `(2, 3, 4)` |
    |---|---|---|
    | 0 | Keep the size of this axis | `(0, 12)` gives `(2, 12)` |
    | -1 | Infer this size from the others | `(6, -1)` gives `(6, 4)` |
    | -2 | Keep all the remaining axes | `(2, -2, 1)` gives `(2, 3, 4, 1)` |
    | -3 | Merge two axes | `(-3, 4)` gives `(6, 4)` |
    | -4 | Split an axis into the two sizes that follow | `(-4, 1, 2, -2)` gives `(1, 2, 3, 4)` |

    Storage types: dense only.

    Args:
        data: An array of any shape.
        shape: The new sizes, or the codes above.
        reverse: Match the codes to the axes from the right.
        target_shape: The form of `shape` in old models, in which 0 infers a size. It is read only
            if `shape` is missing or empty.
        keep_highest: Keep the size of the first axis, whatever `target_shape` says of it.

    Examples:
        >>> x = mx.nd.zeros((2, 3, 4))
        >>> mx.nd.reshape(x, (0, -1)).shape, mx.nd.reshape(x, (-3, -4, 2, -1)).shape
        ((2, 12), (6, 2, 2))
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
    sizes = _decoded(x.shape[::step], codes[::step])[::step]
    if _INFER in sizes and 0 in sizes and x.shape.count(0) == 1:
        # An empty batch is reshaped as a batch of one would be, so that `(0, -1)` flattens it too.
        one = tuple(size or 1 for size in x.shape)
        whole = completed(_decoded(one[::step], codes[::step])[::step], math.prod(one))
        sizes[sizes.index(_INFER)] = whole[sizes.index(_INFER)]
    return completed(sizes, math.prod(x.shape))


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
    """A copy in the shape of another array, or with a range of its axes in that shape.

    The result's shape is that of `lhs`, with the sizes `lhs.shape[lhs_begin:lhs_end]` replaced by
    `rhs.shape[rhs_begin:rhs_end]`. The number of entries must stay the same.

    Storage types: `lhs` is dense, and `rhs` may have any type.

    Args:
        lhs: The array to reshape.
        rhs: The array that gives the sizes. Its values are not read.
        lhs_begin: The first axis of `lhs` to replace.
        lhs_end: The axis of `lhs` to stop before.
        rhs_begin: The first axis of `rhs` to take.
        rhs_end: The axis of `rhs` to stop before.

    Examples:
        >>> mx.nd.reshape_like(mx.nd.ones((6, 5)), mx.nd.ones((2, 3)), lhs_end=1).shape
        (2, 3, 5)
    """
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
    """A copy as a matrix: the shape `(d0, d1, d2, ...)` becomes `(d0, d1 * d2 * ...)`.

    Storage types: dense only.

    Args:
        data: An array whose first axis is the batch. A vector becomes a column.

    Examples:
        >>> mx.nd.flatten(mx.nd.zeros((2, 3, 4))).shape
        (2, 12)
    """
    return _flatten.copy(data, out=out)


@_Reshaping
def _flatten(x: Shaped) -> Shape:
    return x.shape[0], math.prod(x.shape[1:])


@public("expand_dims")
def expand_dims(data: Array[A], axis: int, out: A | None = None, name: str | None = None) -> A:
    """A copy with a new axis of size 1.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The position of the new axis in the result.

    Examples:
        >>> mx.nd.expand_dims(mx.nd.zeros((2, 3)), 1).shape
        (2, 1, 3)
    """
    return _expand_dims.copy(data, params=(axis,), out=out)


@_Reshaping
def _expand_dims(x: Shaped, axis: int) -> Shape:
    at = as_axis(axis, x.ndim + 1)
    return (*x.shape[:at], 1, *x.shape[at:])


@public("squeeze")
def squeeze(data: Array[A], axis: Axis = None, out: A | None = None, name: str | None = None) -> A:
    """A copy without axes of size 1. If none would be left, the shape is `(1,)`.

    Storage types: dense only.

    Args:
        data: An array of any shape.
        axis: The axis or axes to remove, which must have size 1. By default, all such axes.

    Examples:
        >>> mx.nd.squeeze(mx.nd.zeros((1, 3, 1))).shape
        (3,)
    """
    return _squeeze.copy(data, params=(axis,), out=out)


@_Reshaping
def _squeeze(x: Shaped, axis: Axis) -> Shape:
    single = [at for at, size in enumerate(x.shape) if size == 1]
    dropped = single if axis is None else ordered_axes(axis, x.ndim)
    if not set(dropped) <= set(single):
        raise ValueError(f"axis {axis} does not have size 1")
    return tuple(size for at, size in enumerate(x.shape) if at not in dropped) or (1,)


reshaped_view, flattened_view = _reshape.view, _flatten.view
expanded_view, squeezed_view = _expand_dims.view, _squeeze.view
Flatten = flatten
Reshape = reshape
