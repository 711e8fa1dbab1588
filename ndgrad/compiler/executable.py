"""From lowered outputs to code, with the work on weights alone done once for each version."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from ndgrad.compiler import primitives as ops
from ndgrad.compiler.building import Builder
from ndgrad.compiler.primitives import Layout, Primitive, View, needed_for
from ndgrad.compiler.schedule import schedule
from ndgrad.core.array import Array
from ndgrad.core.backend import Buffer
from ndgrad.core.context import Context
from ndgrad.core.tape import is_shared


def owned(views: Sequence[View]) -> list[View]:
    """The same values, each as a computed node of its own."""
    found: dict[Primitive, View] = {}
    for view in views:
        node = view.node
        if node in found or node.op in ops.GIVEN or not view.is_whole():
            node = Primitive(ops.MAP, node.name, [view.merged()], view.size, node.dtype, "cast")
        found[node] = View(node, Layout.dense(view.shape))
    return list(found.values())


class Compiled:
    """`run(buffers)` gives the outputs. They are the inputs', and then `prepared(arrays)`."""

    def __init__(
        self,
        builder: Builder,
        inputs: Sequence[Primitive],
        outputs: Sequence[View],
        ctx: Context,
        is_taped: bool,
    ) -> None:
        outputs = owned(outputs)
        self.weights = [i for i, node in enumerate(inputs) if node in builder.weights]
        steady = _from_weights_alone(builder.weights, outputs) if self.weights else []
        plan = schedule([*inputs, *steady], outputs)._replace(keeps_arena=not is_taped)
        self.run = builder.target.load(plan, ctx)
        if steady:
            packed = [View(node, Layout.dense((node.size,))) for node in steady]
            plan = schedule([inputs[i] for i in self.weights], packed)._replace(keeps_arena=False)
            self._prepare = builder.target.load(plan, ctx)
        else:
            self.weights = []
        self._kept: dict[int, tuple[object, list[Buffer], object]] = {}

    def prepared(self, arrays: Sequence[Array]) -> list[Buffer]:
        """What follows from the weights among `arrays`. A write to one outdates it."""
        if not self.weights:
            return []
        weights = [arrays[i] for i in self.weights]
        if any(is_shared(x._version) for x in weights):
            return self._prepare([x._data for x in weights])  # type: ignore[misc]
        key, stamps = id(weights[0]), [(id(x), id(x._version), x._version[0]) for x in weights]
        if (entry := self._kept.get(key)) is None or entry[0] != stamps:
            entry, kept = None, self._kept
            kept.pop(key, None)
            held = [(weakref.ref(x, lambda _: kept.pop(key, None)), x._version) for x in weights]
            entry = kept[key] = stamps, self._prepare([x._data for x in weights]), held  # type: ignore[misc]
        return entry[1]


def _from_weights_alone(weights: set[Primitive], outputs: Sequence[View]) -> list[Primitive]:
    """The nodes that need no other input, and are read by some that do."""
    changing = {view.node for view in outputs}
    nodes = needed_for(changing)
    for node in nodes:
        is_data = node.op in (ops.INPUT, ops.NUMBERS) and node not in weights
        if is_data or any(view.node in changing for view in node.views):
            changing.add(node)
    read = {view.node for node in changing for view in node.views} - changing
    return [node for node in nodes if node in read and node.op not in (*ops.GIVEN, *_PARTS)]


_PARTS = ops.PLACE, ops.CLEAR
