"""Changes that prepare a graph for running."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

from ndgrad.graph.abstract import known_of
from ndgrad.graph.conventions import BROADCASTING, OUTPUT_LAYER
from ndgrad.graph.inference import infer
from ndgrad.graph.lookup import call, find_op
from ndgrad.graph.nodes import Edge, Graph, Known, Node, ordered
from ndgrad.graph.shapes import is_open
from ndgrad.operator.plan import Effect

Run: TypeAlias = Callable[[Sequence[Any]], list[Any]]  # from a graph's variables to its outputs

_MOST_SHAPES = 64  # for which one graph is kept ready


def broadcasting(node: Node) -> Node:
    """The node, or its twin that broadcasts if it needs inputs of one shape."""
    twin = BROADCASTING.get(node.op_name)
    return node if twin is None else node.replace(op=find_op(twin))


def closed(graph: Graph, inputs: Sequence[Known]) -> Graph:
    """The graph for these inputs, with the sizes settled that it leaves open.

    A recurrent layer's first state is so: `zeros((0, 8))` has the batch size of what it meets. A
    size that does not follow, as after an opaque operator, becomes 1 and is broadcast.
    """
    inferred = infer(graph, dict(zip(graph.variables, inputs, strict=True)))
    unsettled = any(is_open(x) and not inferred[Edge(x)].has_shape for x in graph.nodes)

    def close(original: Node, node: Node) -> list[Edge]:
        if is_open(node) and (shape := inferred[Edge(original)].shape):
            given, sizes = node.attributes, tuple(max(size, 1) for size in shape)
            settled: dict[str, object] = {"shape": sizes}
            if node.op_name == "_arange":
                count = sizes[0] // given.get("repeat", 1)
                stop = given["start"] + (count - 0.5) * given.get("step", 1)
                settled = {"stop": stop, "infer_range": False}
            return node.replace(attributes={**given, **settled}).outputs
        if unsettled and node.op_name == "RNN":
            inputs, states = list(node.inputs), range(2, 3 + (node.attributes["mode"] == "lstm"))
            for at in states:
                pair = inputs[at], inputs[0]
                inputs[at] = call("broadcast_like", node.name, pair, lhs_axes=(1,), rhs_axes=(1,))
            return node.replace(inputs=inputs).outputs
        return (broadcasting(node) if unsettled else node).outputs

    return graph.rewritten(close)


def for_any_shapes(graph: Graph, prepare: Callable[[Graph], Run]) -> Run:
    """`prepare(graph)`; if the graph leaves sizes open, that of its `closed` form for each call."""
    if not any(map(is_open, graph.nodes)):
        return prepare(graph)

    @functools.lru_cache(_MOST_SHAPES)
    def prepared(inputs: tuple[Known, ...]) -> Run:
        return prepare(closed(graph, inputs))

    return lambda arrays: prepared(tuple(map(known_of, arrays)))(arrays)


def is_repeatable(graph: Graph) -> bool:
    """Whether predicting twice has the same results and effects as predicting once."""
    for node in graph.nodes:
        effects = getattr(getattr(node.op, "operator", None), "effects", Effect.NONE)
        acts = Effect.READS_MODE not in effects or node.attributes.get("mode") == "always"
        if node.op_name == "Custom" or (acts and effects & ~Effect.DATA_DEPENDENT_SIZE):
            return False
    return all(is_repeatable(each) for node in graph.nodes for each in node.subgraphs)


def without_labels(graph: Graph, given: Collection[str]) -> Graph:
    """The graph in which output layers lack the labels that need a variable that is not `given`."""

    def data(node: Node) -> Sequence[Edge]:
        return node.inputs[:1] if OUTPUT_LAYER.fullmatch(node.op_name) else node.inputs

    present = {node.name for node in ordered(graph.outputs, data) if node.op is None} | {*given}
    absent: set[Node] = set()

    def prune(original: Node, node: Node) -> list[Edge] | None:
        is_missing = original.op is None and original.name not in present
        if is_missing or any(source in absent for source, _ in data(original)):
            absent.add(original)
        elif any(source in absent for source, _ in original.inputs):
            return node.replace(inputs=data(node)).outputs
        return None

    return graph if present >= graph.variables.keys() else graph.rewritten(prune)
