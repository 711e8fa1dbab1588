"""The few operations that calls are lowered to, as nodes of a graph.

A node is a flat array that is never written again. All shapes live in the `View`s through which
other nodes read it, so reshaping, slicing, transposing and broadcasting make no node.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ndgrad.core.dtypes import DType, Shape
from ndgrad.graph.nodes import Edge, Node, Op, ordered


class Kind(Op):
    """What a primitive does. The comments below say what its `detail` is."""

    def __init__(self, name: str) -> None:
        self.name = name


INPUT = Kind("input")
NUMBERS = Kind("numbers")  # an input that is on the host, whatever the device
CONSTANT = Kind("constant")  # a number
TABLE = Kind("table")  # a host array
MAP = Kind("map")  # the name of an entrywise NumPy function, or "cast"
GATHER = Kind("gather")  # it reads its second view at the positions in its first
REDUCE = Kind("reduce")  # the function that combines, and the length of the runs that it combines
ACCUMULATE = Kind("accumulate")  # the function, a count of partial results, and a `Layout` in one
TOTAL = Kind("total")  # a shape and the axes to sum, for a device's own kernel
PRODUCT = Kind("product")  # a `Tiling`; it reads the rows of the left factor, and the right one
PLACE = Kind("place")  # the `Layout` at which its view lies in an `ASSEMBLE`
CLEAR = Kind("clear")  # the number for the runs of an `ASSEMBLE` that its view lists
ASSEMBLE = Kind("assemble")  # it is made of the `PLACE`s and `CLEAR`s that it reads

GIVEN = (INPUT, NUMBERS, CONSTANT, TABLE)


class Layout(NamedTuple):
    """Where the entries of an array lie in a flat one. Strides and offset count entries."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def dense(cls, shape: Shape) -> Layout:
        strides, step = [], 1
        for size in reversed(shape):
            strides.append(step)
            step *= size
        return cls(shape, tuple(reversed(strides)))

    def merged(self) -> Layout:
        """The same entries in the same order, on as few axes as can be."""
        sizes: list[int] = []
        strides: list[int] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size == 1:
                continue
            if sizes and strides[-1] == size * stride:
                sizes[-1], strides[-1] = sizes[-1] * size, stride
            else:
                sizes.append(size)
                strides.append(stride)
        return Layout(tuple(sizes), tuple(strides), self.offset)

    def reshaped(self, shape: Shape) -> Layout | None:
        """None if the entries would have to be copied."""
        old = self.merged()
        axes, strides = list(zip(old.shape, old.strides, strict=True)), []
        left, step = 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, step = axes.pop()
            if left % size:
                return None
            strides.append(step)
            left, step = left // size, step * size
        return Layout(shape, tuple(reversed(strides)), self.offset)

    def along(self, axes: Iterable[int]) -> Layout:
        """These axes, in this order, at position 0 of the others."""
        axes = tuple(axes)
        sizes, strides = (tuple([each[axis] for axis in axes]) for each in self[:2])
        return Layout(sizes, strides, self.offset)

    def broadcast(self, shape: Shape) -> Layout:
        if shape == self.shape:
            return self
        pairs = zip(self.shape, self.strides, strict=True)
        strides = [stride if size > 1 else 0 for size, stride in pairs]
        return Layout(shape, (*[0] * (len(shape) - len(strides)), *strides), self.offset)

    def sliced(self, key: Sequence[int | slice | None]) -> Layout:
        sizes, strides, offset, axis = [], [], self.offset, 0
        for part in key:
            if part is None:
                sizes.append(1)
                strides.append(0)
                continue
            chosen = range(self.shape[axis])[part]
            if isinstance(chosen, range):
                sizes.append(len(chosen))
                strides.append(self.strides[axis] * chosen.step)
            offset += self.strides[axis] * (chosen.start if isinstance(chosen, range) else chosen)
            axis += 1
        return Layout((*sizes, *self.shape[axis:]), (*strides, *self.strides[axis:]), offset)

    def cuts(self) -> set[int]:
        """The periods, in entries, at which a loop over them must start a new axis."""
        return set(Layout.dense(self.shape).strides)

    def memory_order(self) -> list[int]:
        """The axes from the longest stride to the shortest, unless some repeat entries."""
        axes = [axis for axis, size in enumerate(self.shape) if size > 1]
        if all(self.strides[axis] for axis in axes):
            axes.sort(key=lambda axis: -abs(self.strides[axis]))
        return axes


class Primitive(Node):
    """`size` entries of one dtype. Its `name` is that of the operator that it came from."""

    __slots__ = ("detail", "dtype", "size", "views")

    def __init__(
        self,
        kind: Kind,
        name: str,
        views: Sequence[View],
        size: int,
        dtype: DType,
        detail: object = None,
    ) -> None:
        super().__init__(kind, name, [Edge(view.node) for view in views])
        self.views, self.size, self.dtype = tuple(views), size, dtype
        self.detail: Any = detail


class View(NamedTuple):
    node: Primitive
    layout: Layout

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def size(self) -> int:
        return math.prod(self.layout.shape)

    def merged(self) -> View:
        return View(self.node, self.layout.merged())

    def is_whole(self) -> bool:
        """Whether it is all of its node, in order."""
        _, strides, offset = self.layout.merged()
        return strides in ((), (1,)) and not offset and self.size == self.node.size


def needed_for(outputs: Iterable[Primitive], given: Iterable[Primitive] = ()) -> list[Primitive]:
    """The nodes that some need, as far back as those `given`, in the order of their making."""
    known = set(given)
    nodes: Any = ordered(map(Edge, outputs), lambda node: () if node in known else node.inputs)
    return sorted(nodes, key=lambda node: node.order)


class Tiling(NamedTuple):
    """How a product of `rows` by `depth` by `columns` is cut into tiles that fit the registers."""

    rows: int
    columns: int
    depth: Layout  # of a row of the left factor
    height: int  # of a tile
    width: int  # of a tile, and of a panel of the right factor
    pitch: int  # between a panel's rows
    panel_step: int


class NotLowered(Exception):
    """Why a call cannot be made of primitives, and so stays an ordinary call."""
