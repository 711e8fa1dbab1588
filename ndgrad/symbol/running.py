"""The one place where an `Executor`, a `Module` or a `SymbolBlock` runs a graph."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ndgrad.compiler.fuser import Fuser
from ndgrad.core.context import Context
from ndgrad.graph import Edge, Graph, Interpreter, Node, Op
from ndgrad.graph.interpreter import Watcher
from ndgrad.graph.rewrites import Run, for_any_shapes
from ndgrad.operator.conversion import on_device

# Compiling takes about as long as 64 plain passes, so a large graph first shows that it is reused.
_NODES_A_WAIT, _LONGEST_WAIT = 500, 64


def runner(graph: Graph, watcher: Watcher | None = None) -> Run:
    """The graph as a function from the arrays of its variables to the list of its outputs."""
    if watcher is not None:
        return for_any_shapes(graph, lambda x: functools.partial(Interpreter(x), watcher=watcher))
    fuser, interpret = Fuser(), for_any_shapes(graph, Interpreter)
    calls, waits = itertools.count(), min(len(graph.nodes) // _NODES_A_WAIT, _LONGEST_WAIT)
    return lambda arrays: (
        interpret(arrays) if next(calls) < waits else fuser.replay(interpret, arrays)
    )


def monitor(callback: Callable[[str, str, Any], object], inputs_too: bool) -> Watcher:
    """What calls `callback(name, operator, array)` for each result, or each input too."""

    def watch(node: Node, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        assert node.op is not None
        roles = node.op.input_names(node) if inputs_too else ()
        for role, array in zip(roles, inputs, strict=False):
            callback(f"{node.name}_{role}", node.op.name, array.detach())
        for edge, array in zip(node.outputs, results, strict=True):
            callback(edge.name, node.op.name, array.detach())

    return watch


class _Move(Op):
    name = "_CrossDeviceCopy"

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    def bind(self, node: Node) -> Callable[..., Any]:
        return functools.partial(on_device, ctx=self.ctx)


def devices(graph: Graph, ctx: Context, group2ctx: Mapping[str, Context]) -> dict[Node, Context]:
    """Where each node runs: on the device of its "ctx_group", or else on `ctx`."""
    return {x: group2ctx.get(x.annotations.get("__ctx_group__", ""), ctx) for x in graph.nodes}


def placed(graph: Graph, ctx: Context, group2ctx: Mapping[str, Context]) -> Graph:
    """The graph with each call's inputs moved to its device, wherever they are."""
    homes = devices(graph, ctx, group2ctx)

    def move(original: Node, node: Node) -> list[Edge] | None:
        if node.op is None:
            return None
        updated, op = node.op.auxiliary(node), _Move(homes[original])
        inputs = [
            edge if position in updated else Edge(Node(op, f"{edge.node.name}_moved", [edge]))
            for position, edge in enumerate(node.inputs)
        ]
        return node.replace(inputs=inputs).outputs

    return graph.rewritten(move)
