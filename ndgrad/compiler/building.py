"""Making a graph of primitives. Repeated work gives the node that is already there."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

import numpy as np

from ndgrad.compiler import primitives as ops
from ndgrad.compiler.primitives import Kind, Layout, NotLowered, Primitive, View
from ndgrad.compiler.targets import Target
from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import FLOAT64, INT64, DType, Shape

Key = tuple[slice, ...]

_BLOCK = 1 << 15  # entries in a partial sum, fixed so that threads do not change the result
_MOST_BLOCKS = 32
_NARROW = 8  # entries; a shorter row is better scattered than transposed
_DEEPEST = 2304  # terms; a panel and the next then fit the second-level cache
_FEW_ROWS = 16  # are too few to share out


class Builder:
    """The operations on views. Their operands already have the right dtypes."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.name = ""  # of the operator that is being lowered
        self.weights: set[Primitive] = set()  # inputs that are seldom written
        self.nodes: dict[Hashable, Primitive] = {}
        self.factors: dict[View, tuple[View, View]] = {}  # of each product of two matrices

    def node(
        self, kind: Kind, views: Sequence[View], size: int, dtype: DType, detail: Hashable = None
    ) -> Primitive:
        key = kind, tuple(views), dtype, detail
        if (found := self.nodes.get(key)) is None:
            found = self.nodes[key] = Primitive(kind, self.name, views, size, dtype, detail)
        return found

    def input(self, shape: Shape, dtype: DType, kind: Kind = ops.INPUT) -> View:
        return View(Primitive(kind, "", (), math.prod(shape), dtype), Layout.dense(shape))

    def constant(self, value: float, dtype: DType) -> View:
        number = np.asarray(value).astype(dtype).item()
        key = dtype, repr(number)  # which tells -0.0 from 0.0, and matches NaN
        node = self.nodes.setdefault(key, Primitive(ops.CONSTANT, "", (), 1, dtype, number))
        return View(node, Layout((), ()))

    def table(self, values: Buffer) -> View:
        flat = np.ascontiguousarray(values).reshape(-1)
        node = Primitive(ops.TABLE, "", (), flat.size, flat.dtype, flat)
        node = self.nodes.setdefault((flat.dtype, flat.tobytes()), node)
        return View(node, Layout.dense(values.shape))

    def map(self, function: str, views: Sequence[View], dtype: DType) -> View:
        """It runs in the order in which an operand was computed, and once where all repeat."""
        shape = np.broadcast_shapes(*{view.shape for view in views})
        layouts = [view.layout.broadcast(shape) for view in views]
        axes = [a for a, size in enumerate(shape) if size > 1 and any(x[1][a] for x in layouts)]
        self.target.check_map(function, views[-1].node.dtype, dtype, math.prod(shape))
        full = [i for i, layout in enumerate(layouts) if all(layout.strides[a] for a in axes)]
        if computed := [i for i in full if views[i].node.op not in ops.GIVEN]:
            lead = layouts[computed[0]]
            axes.sort(key=lambda axis: -abs(lead.strides[axis]))
        read = [View(v.node, x.along(axes).merged()) for v, x in zip(views, layouts, strict=True)]
        size = math.prod(shape[axis] for axis in axes)
        if not self.target.reduces:
            read = [self._cast_as_read(view) for view in read]
        return View(self.node(ops.MAP, read, size, dtype, function), _stored(shape, axes))

    def _cast_as_read(self, view: View) -> View:
        """On a card, a cast of each repeated entry costs less than a launch of its own."""
        node = view.node
        if node.op is ops.MAP and node.detail == "cast" and node.size < view.size:
            (source,) = node.views
            if source.is_whole():
                node = self.node(
                    ops.MAP, [View(source.node, view.layout)], view.size, node.dtype, "cast"
                )
                return View(node, Layout.dense((view.size,)))
        return view

    def cast(self, view: View, dtype: DType) -> View:
        if view.node.dtype == dtype:
            return view
        if view.node.op is ops.CONSTANT:
            return View(self.constant(view.node.detail, dtype).node, view.layout)
        return self.map("cast", [view], dtype)

    def contiguous(self, view: View) -> View:
        """The same entries, as all of a node."""
        if view.is_whole():
            return view
        node = self.node(ops.MAP, [view.merged()], view.size, view.node.dtype, "cast")
        return View(node, Layout.dense(view.shape))

    def reshape(self, view: View, shape: Shape) -> View:
        if layout := view.layout.reshaped(shape):
            return View(view.node, layout)
        return View(self.contiguous(view).node, Layout.dense(shape))

    def gather(self, source: View, positions: View) -> View:
        read = positions.merged(), self.contiguous(source).merged()
        node = self.node(ops.GATHER, read, positions.size, source.node.dtype)
        return View(node, Layout.dense(positions.shape))

    def reduce(self, function: str, view: View, axes: Sequence[int]) -> View:
        """Combine along `axes`, which keep the size 1. Floats are added up in float64."""
        shape = tuple([1 if axis in axes else size for axis, size in enumerate(view.shape)])
        if function == "add":
            view = self.cast(view, FLOAT64 if view.node.dtype.kind == "f" else INT64)
        if shape == view.shape:
            return view
        if not self.target.reduces:
            if function != "add":
                raise NotLowered("the device has its own kernel for it")
            return self._total(view, axes, shape)
        order = view.layout.memory_order()
        length = 1
        view, sizes = View(view.node, view.layout.along(order)), view.shape
        while order and order[-1] in axes:
            length *= sizes[order.pop()]
        if length > 1:
            view = self._reduce_runs(function, view, length)
        kept = [axis for axis in order if axis not in axes]
        if kept != order:
            view = self._accumulate(function, view, _stored(sizes, kept).along(order))
        return View(view.node, _stored(shape, kept))

    def _total(self, view: View, axes: Sequence[int], shape: Shape) -> View:
        node = view.node
        if node.op is ops.MAP and node.detail == "cast" and view.is_whole():
            view = self.reshape(node.views[0], view.shape)  # the kernel widens as it reads
        whole = self.contiguous(view).merged()
        detail = view.shape, tuple(axes)
        total = self.node(ops.TOTAL, [whole], math.prod(shape), node.dtype, detail)
        return View(total, Layout.dense(shape))

    def _reduce_runs(self, function: str, view: View, length: int) -> View:
        rows = view.size // length
        if length > _BLOCK and rows < _FEW_ROWS:
            inner = view.layout.merged().shape[-1]
            parts = (n for n in range(1 << 13, 1 << 8, -1) if not inner % n and not length % n)
            if part := next(parts, None):
                view, length = self._reduce_runs(function, view, part), length // part
        node = self.node(ops.REDUCE, [view.merged()], rows, view.node.dtype, (function, length))
        return View(node, Layout.dense((rows,)))

    def _accumulate(self, function: str, view: View, target: Layout, shared: bool = True) -> View:
        size = math.prod(n for n, stride in zip(*target[:2], strict=True) if stride)
        blocks = min(max(view.size // max(_BLOCK, 16 * size), 1), _MOST_BLOCKS) if shared else 1
        detail = function, blocks, target.merged()
        node = self.node(ops.ACCUMULATE, [view.merged()], blocks * size, view.node.dtype, detail)
        partial = View(node, Layout.dense((blocks, size)))
        if blocks == 1:
            return partial
        return self._accumulate(function, partial, Layout(partial.shape, (0, 1)), shared=False)

    def assemble(self, shape: Shape, pieces: Sequence[tuple[Key, View]], fill: float = 0) -> View:
        """An array with each view at its key, and `fill` elsewhere. No keys overlap."""
        whole, dtype = Layout.dense(shape), pieces[0][1].node.dtype
        places = []
        for key, view in pieces:
            target = whole.sliced(key)
            view = self.reshape(view, target.shape)
            order = view.layout.memory_order()
            is_narrow = target.shape[-1] < _NARROW
            if order and (is_narrow or target.strides[order[-1]] == 1):  # to share its loop
                view, target = View(view.node, view.layout.along(order)), target.along(order)
            places.append((view.merged(), target.merged()))
        identity = ops.ASSEMBLE, shape, tuple(places), fill
        if identity not in self.nodes:
            parts = [Primitive(ops.PLACE, self.name, [v], v.size, dtype, at) for v, at in places]
            if sum(part.size for part in parts) < math.prod(shape):
                runs = self.table(_gaps(shape, [key for key, _ in pieces]))
                parts.append(Primitive(ops.CLEAR, self.name, [runs], 0, dtype, fill))
            views = [View(part, Layout((), ())) for part in parts]
            node = Primitive(ops.ASSEMBLE, self.name, views, math.prod(shape), dtype)
            self.nodes[identity] = node
        return View(self.nodes[identity], whole)

    def product(self, left: View, right: View, depth_axes: int = 1) -> View:
        """Contract the last axes of `left` with all but the last of `right`."""
        split = len(left.shape) - depth_axes
        rows, columns = left.layout.along(range(split)), right.shape[-1]
        depth = left.layout.along(range(split, len(left.shape))).merged()._replace(offset=0)
        count, length = math.prod(rows.shape), math.prod(depth.shape)
        if length > _DEEPEST and right.shape[0] > 1:
            return self._product_in_layers(left, right, depth_axes, -(-length // _DEEPEST))
        height, width = self.target.tile(count, columns, left.node.dtype)
        flat, factors = right.layout.reshaped((length, columns)), (left, right)
        in_rows = flat and flat.strides[1] == 1 and not columns % width
        if flat and in_rows and (count <= height or self.target.stays_cached(length * columns)):
            pitch, panel_step, right = flat.strides[0], width, View(right.node, flat)
        else:
            pitch, panel_step, right = width, length * width, self._panels(right, width)
        tiling = ops.Tiling(count, columns, depth, height, width, pitch, panel_step)
        read = View(left.node, rows.merged()), right
        node = self.node(ops.PRODUCT, read, count * columns, left.node.dtype, tiling)
        result = View(node, Layout.dense((*rows.shape, columns)))
        if len(left.shape) == 2:
            self.factors[result] = factors
        return result

    def _product_in_layers(self, left: View, right: View, depth_axes: int, layers: int) -> View:
        """A sum of products, each of which is added to the last within its tiles."""
        size, rows = right.shape[0], [slice(None)] * (len(left.shape) - depth_axes)
        step, total = -(-size // layers), None
        for first in range(0, size, step):
            part = slice(first, first + step)
            a, b = left.layout.sliced([*rows, part]), right.layout.sliced([part])
            term = self.product(View(left.node, a), View(right.node, b), depth_axes)
            total = term if total is None else self.map("add", [total, term], term.node.dtype)
        return total  # type: ignore[return-value]

    def _panels(self, right: View, width: int) -> View:
        """The columns in panels of `width`, each of which is one run of memory."""
        (*depth, columns), (*steps, step), offset = right.layout
        whole, rest = divmod(columns, width)
        pieces = []
        for first, count, used in ((0, whole, width), (whole, 1, rest)):
            if count * used:
                key = slice(first, first + count), *[slice(None)] * len(depth), slice(used)
                at = offset + first * width * step
                layout = Layout((count, *depth, used), (width * step, *steps, step), at)
                pieces.append((key, View(right.node, layout)))
        return self.assemble((whole + bool(rest), *depth, width), pieces)


def _stored(shape: Shape, order: Sequence[int]) -> Layout:
    """That of an array that is stored with its axes in `order`, and repeats along the others."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return Layout(shape, tuple(strides))


def _gaps(shape: Shape, keys: Sequence[Key]) -> Buffer:
    """The start and the end of each run of entries that no key selects."""
    empty = np.zeros(math.prod(shape) + 2, bool)
    empty[1:-1] = True
    for key in keys:
        empty[1:-1].reshape(shape)[key] = False
    return np.flatnonzero(empty[1:] != empty[:-1]).astype(INT64)
