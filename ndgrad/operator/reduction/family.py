"""What the operators that reduce over axes, or over several arrays, share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, Self, overload

import numpy as np

from ndgrad.core.array import A, Array
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.dtypes import Shape
from ndgrad.core.spec import Shaped
from ndgrad.core.threads import parallel_map
from ndgrad.operator.arguments import Axes, Axis, as_axes, reduced_shape
from ndgrad.operator.dispatch import Operator
from ndgrad.operator.publishing import DENSE_ONLY, docstring, publish

SHARED = 1 << 18  # entries from which the cores share the work
SPARSE_INPUTS = "CSR and row-sparse are not made dense, and give a dense result."

_ARGS = {
    "data": "An array of any shape.",
    "axis": "The axis or axes to reduce. By default, or if it is empty, all of them.",
    "keepdims": "Keep the reduced axes, with size 1.",
    "exclude": "Reduce all axes except those in `axis`.",
}


class ReductionMethod(Protocol[A]):
    def __call__(
        self,
        axis: Axis = None,
        keepdims: bool = False,
        exclude: bool = False,
        out: A | None = None,
        name: str | None = None,
    ) -> A: ...


class ReductionFunction(Protocol):
    def __call__(
        self,
        data: Array[A],
        axis: Axis = None,
        keepdims: bool = False,
        exclude: bool = False,
        out: A | None = None,
        name: str | None = None,
    ) -> A: ...
    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Array[A], owner: type) -> ReductionMethod[A]: ...


def reduction(
    operator: Operator, doc: str, *aliases: str, storage: str = DENSE_ONLY, example: str = ""
) -> ReductionFunction:
    """The public function of an operator whose kernel is `kernel(xp, x, axis, shape)`.

    The kernel gets the axes to remove and the shape of its result. The docstring's `example` is
    the result for the rows of `[[1, 2], [3, 4]]`.
    """

    def function(
        data: Array[A],
        axis: Axis = None,
        keepdims: bool = False,
        exclude: bool = False,
        out: A | None = None,
        name: str | None = None,
    ) -> A:
        return operator(data, params=(axis, keepdims, exclude), out=out)

    operator.check(_check)
    returns = "An array without the reduced axes, or of shape `(1,)` if none is left."
    call = f"mx.nd.{operator.name}(mx.nd.array([[1, 2], [3, 4]]), axis=1)"
    doc = docstring(doc, storage, _ARGS, returns, call, example)
    return publish(function, operator.name, doc, operator.name, *aliases)


def _check(x: Shaped, axis: Axis, keepdims: bool, exclude: bool) -> tuple[Shape, Shape]:
    if axis is None and not keepdims:
        return tuple(range(x.ndim)), (1,)
    axes = as_axes(axis, x.ndim, bool(exclude))
    return axes, reduced_shape(x.shape, axes, keepdims)


def in_slabs(xp: Xp, function: Callable[[Buffer], Buffer], x: Buffer, axes: Axes) -> Buffer:
    """`function(x)`, which works along `axes` and keeps the rank, on all cores if `x` is large."""
    free = [axis for axis, size in enumerate(x.shape) if axis not in axes and size > 1]
    if xp is not np or x.size < SHARED or not free or (axes and free[0] == x.ndim - 1):
        return function(x)  # slabs across the last axis would not be read in runs
    lead = (slice(None),) * free[0]
    slabs = parallel_map(
        lambda start, stop: function(x[(*lead, slice(start, stop))]), x.shape[free[0]], x.size
    )
    return slabs[0] if len(slabs) == 1 else np.concatenate(slabs, free[0])
