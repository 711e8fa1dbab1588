"""Running a graph, one call after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ndgrad.core.errors import INPUT_ERRORS, reworded
from ndgrad.graph.nodes import Graph, Node
from ndgrad.operator.arguments import as_list

# It gets a node that has just run, with its inputs and its results.
Watcher: TypeAlias = Callable[[Node, Sequence[Any], Sequence[Any]], None]


class _Step(NamedTuple):
    node: Node
    function: Callable[..., Any]
    reads: list[int]
    writes: int  # the first of its slots
    spent: list[int]  # the slots that nothing later reads


class Interpreter:
    """A graph as a function from the arrays of `graph.variables` to the list of its outputs.

    A result is dropped after its last use, so that prediction holds few at a time.
    """

    def __init__(self, graph: Graph) -> None:
        self._steps = [
            _Step(node, node.op.bind(node), list(map(graph.slot, node.inputs)), slot, [])
            for node, slot in graph.first_slots.items()
            if node.op is not None
        ]
        self._outputs = list(map(graph.slot, graph.outputs))
        self._room = [None] * (graph.num_slots - len(graph.variables))
        last_use = {}
        for step in self._steps:
            for slot in (*step.reads, *range(step.writes, step.writes + step.node.num_outputs)):
                last_use[slot] = step
        for slot in last_use.keys() - set(self._outputs):
            last_use[slot].spent.append(slot)

    def __call__(self, inputs: Sequence[Any], watcher: Watcher | None = None) -> list[Any]:
        values = [*inputs, *self._room]
        read = values.__getitem__
        for node, function, reads, writes, spent in self._steps:
            try:
                result = function(*map(read, reads))
                if isinstance(result, (list, tuple)) or node.num_outputs > 1:
                    if len(result := as_list(result)) != node.num_outputs:
                        raise ValueError(f"it gave {len(result)} results, not {node.num_outputs}")
                    values[writes : writes + len(result)] = result
                else:
                    values[writes] = result
            except INPUT_ERRORS as error:
                raise reworded(error, f"{node.name}: {error}") from error
            if watcher is not None:
                watcher(node, list(map(read, reads)), as_list(result))
            for slot in spent:
                values[slot] = None
        return list(map(read, self._outputs))
