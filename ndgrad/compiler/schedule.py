"""From primitives to the kernels that compute them, in order, for any device.

A kernel is described without addresses or the size of its outermost loop. So the steps of an
unrolled network share their kernels, and another batch size seldom needs new ones.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ndgrad.compiler import primitives as ops
from ndgrad.compiler.fusion import Group, extent, fuse, streamed
from ndgrad.compiler.primitives import Layout, Primitive, View, needed_for
from ndgrad.core.backend import Buffer
from ndgrad.core.dtypes import Shape

_FIXED = ops.TABLE, ops.CONSTANT


class Access(NamedTuple):
    """An operand's number, a distance from its address, and a stride for each axis of the loop."""

    operand: int
    offset: int
    strides: Shape


class Instruction(NamedTuple):
    """A step of a loop's body. `arguments` are the numbers of earlier steps.

    By `action`, `detail` is: for "constant", the number; for "map", "reduce" and "accumulate", a
    function's name; for "gather", its source's size; and else nothing. "load", "gather", "store",
    "accumulate" and "product" have an `access`.
    """

    action: str
    dtype: str
    arguments: tuple[int, ...] = ()
    detail: Any = None
    access: Any = None


class Launch(NamedTuple):
    """One kernel. Its loop has this `shape`, whose last `row_axes` it reduces or takes as a row."""

    group: Group
    shape: Shape
    row_axes: int
    body: tuple[Instruction, ...]
    operands: list[tuple[Primitive, int]]  # each a node, and an offset in it

    @property
    def name(self) -> str:
        """Those of the operators whose work it does."""
        return "+".join(dict.fromkeys(node.name for node in self.group.members if node.name))


class Schedule(NamedTuple):
    inputs: Sequence[Primitive]
    outputs: Sequence[View]  # each all of a node that is no other's
    launches: list[Launch]
    in_place: bool = False  # outputs may be written over inputs, and subnormal ones become zero
    keeps_arena: bool = True  # between runs; not where ordinary calls could use the memory


def schedule(inputs: Sequence[Primitive], outputs: Sequence[View]) -> Schedule:
    """Only what the outputs need is computed, and only what another kernel reads is stored."""
    given, results = set(inputs), [view.node for view in outputs]
    nodes = [x for x in needed_for(results, given) if x not in given and x.op not in ops.GIVEN]
    groups = fuse(nodes)
    homes = {part.node: x for x in nodes if x.op is ops.ASSEMBLE for part in x.views}
    homes |= {node: node for node in results}
    for group in groups:
        members = set(group.members)
        homes |= {v.node: v.node for x in members for v in x.views if v.node not in members}
    return Schedule(inputs, outputs, [_Printer(group, homes).launch() for group in groups])


def single_loop(outputs: Sequence[View]) -> Launch:
    """One launch for entrywise work on arrays of one size, and on numbers."""
    results = [view.node for view in outputs]
    group = Group(results[0], 0)
    group.members = [node for node in needed_for(results) if node.op not in ops.GIVEN]
    return _Printer(group, {node: node for node in results}).launch()


class _Printer:
    """Writes a group as a loop. `homes` has the nodes that are stored, and in which node."""

    def __init__(self, group: Group, homes: dict[Primitive, Primitive]) -> None:
        self.group, self.homes = group, homes
        cuts = sorted(group.cuts - {0})
        sizes = [outer // inner for inner, outer in itertools.pairwise(cuts)][::-1]
        if not sizes or (group.product and group.product.detail.columns == 1):
            sizes.append(1)
        self.row_axes = cuts.index(group.row) if group.row else 1
        self.shape = (1, *sizes) if len(sizes) == self.row_axes else tuple(sizes)
        self.body: dict[Instruction, int] = {}
        self.operands: dict[Primitive, tuple[int, int]] = {}
        self.values: dict[Primitive, int] = {}

    def launch(self) -> Launch:
        group = self.group
        if group.is_alone:
            (node,) = group.members
            operands = [(node.views[0].node, 0), (self.homes[node], 0)]
            return Launch(group, (), 0, (), operands)
        for node in group.members:
            self.compute(node)
        for node in group.members:  # last, so that a result may overwrite an operand
            self.store(node)
        operands = [(node, offset) for node, (_, offset) in self.operands.items()]
        return Launch(group, self.shape, self.row_axes, tuple(self.body), operands)

    def add(self, action: str, node: Primitive, *rest: Any) -> int:
        return self.body.setdefault(Instruction(action, node.dtype.name, *rest), len(self.body))

    def access(self, node: Primitive, layout: Layout, repeats: int = 1) -> Access:
        """`repeats` is how many steps of the loop stay at each entry."""
        number, offset = self.operands.setdefault(node, (len(self.operands), layout.offset))
        steps = Layout((*layout.shape, repeats), (*layout.strides, 0)).reshaped(self.shape)
        assert steps is not None
        strides = [stride * (size > 1) for size, stride in zip(*steps[:2], strict=True)]
        return Access(number, layout.offset - offset, tuple(strides))

    def whole(self, node: Primitive, offset: int = 0) -> Access:
        return self.access(node, Layout((), (), offset), self.group.size)

    def read(self, view: View, repeats: int) -> int:
        node = view.node
        if node in self.values:
            return self.values[node]
        if node.op is ops.CONSTANT:
            return self.add("constant", node, (), repr(node.detail))
        return self.add("load", node, (), None, self.access(node, view.layout, repeats))

    def compute(self, node: Primitive) -> None:
        repeats = self.group.size // extent(node)
        arguments = tuple([self.read(view, repeats) for view in streamed(node)])
        if node.op is ops.MAP:
            value = self.add("map", node, arguments, node.detail)
        elif node.op is ops.REDUCE:
            value = self.add("reduce", node, arguments, node.detail[0])
        elif node.op is ops.GATHER:
            source = node.views[1].node
            value = self.add("gather", node, arguments, source.size, self.whole(source))
        elif node.op is ops.PRODUCT:
            left, right = node.views
            rows = self.access(left.node, left.layout, node.detail.columns)
            factors = rows, self.whole(right.node, right.layout.offset)
            value = self.add("product", node, (), None, factors)
        else:
            (value,) = arguments
        self.values[node] = value

    def store(self, node: Primitive) -> None:
        if (home := self.homes.get(node)) is None:
            return
        value = (self.values[node],)
        if node.op is ops.ACCUMULATE:
            function, _, layout = node.detail
            self.add("accumulate", node, value, function, self.access(home, layout))
        else:
            layout = node.detail if node.op is ops.PLACE else Layout.dense((node.size,))
            self.add("store", node, value, None, self.access(home, layout, self.repeats(node)))

    def repeats(self, node: Primitive) -> int:
        return self.group.size // node.size


def tables(plan: Schedule) -> dict[Primitive, Buffer]:
    """The fixed values that kernels read from memory, as a product does even a constant."""
    read = (node for launch in plan.launches for node, _ in launch.operands)
    return {node: np.array(node.detail, node.dtype, ndmin=1) for node in read if node.op in _FIXED}


def lifetimes(plan: Schedule) -> dict[Primitive, tuple[int, int]]:
    """The first and the last launch that touches each node between the inputs and the outputs."""
    outside = {*plan.inputs, *(view.node for view in plan.outputs)}
    spans: dict[Primitive, tuple[int, int]] = {}
    for moment, launch in enumerate(plan.launches):
        for node, _ in launch.operands:
            if node not in outside and node.op not in _FIXED:
                spans[node] = spans.get(node, (moment,))[0], moment
    return spans
