"""Writing a graph as MXNet's JSON."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterable

from ndgrad.core.errors import naming
from ndgrad.graph.attributes import as_text, is_annotation
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.functions import NamedOp
from ndgrad.graph.nodes import Edge, Graph, Node

VERSION = 10901  # of the MXNet whose format this is


def written_attributes(node: Node) -> dict[str, str]:
    """A node's attributes and annotations, as text."""
    texts = {key: as_text(value) for key, value in node.attributes.items()}
    if (entry := catalogue().get(node.op_name)) and entry.counter:
        texts[entry.counter] = str(len(node.inputs) + len(node.subgraphs))
    return texts | node.annotations


def to_json(graph: Graph) -> str:
    """The text of a symbol file. Operators that MXNet lacks keep their own names."""
    attributes: dict[str, object] = {"mxnet_version": ["int", VERSION]}
    document = _document(graph) | {"attrs": attributes}
    nodes = ",\n    ".join(map(json.dumps, document.pop("nodes")))  # type: ignore[call-overload]
    rest = ",\n  ".join(f'"{key}": {json.dumps(value)}' for key, value in document.items())
    return f'{{\n  "nodes": [\n    {nodes}\n  ],\n  {rest}\n}}\n'


def _document(graph: Graph) -> dict[str, object]:
    nodes = [node for node in graph.nodes if node.op or graph.variables[node.name] is node]
    numbers = {node: number for number, node in enumerate(nodes)}

    def edges(listed: Iterable[Edge], updated: Collection[int] = ()) -> list[list[int]]:
        return [
            [numbers[node if node.op else graph.variables[node.name]], position, int(at in updated)]
            for at, (node, position) in enumerate(listed)
        ]

    def entry(node: Node) -> dict[str, object]:
        with naming(f"node {node.name!r}"):
            if node.op is not None and not isinstance(node.op, NamedOp):
                raise NotImplementedError(f"a graph file cannot hold this call of {node.op.name}")
            texts = written_attributes(node)
        for key in node.annotations if node.op else ():
            if not is_annotation(key) and key not in node.attributes:  # or it would read as one
                texts[f"__{key}__"] = texts.pop(key)
        described: dict[str, object] = {"op": node.op_name, "name": node.name}
        if texts:
            described["attrs"] = dict(sorted(texts.items()))
        described["inputs"] = edges(node.inputs, node.op.auxiliary(node) if node.op else ())
        if node.subgraphs:
            described["subgraphs"] = list(map(_document, node.subgraphs))
        return described

    return {
        "nodes": list(map(entry, nodes)),
        "arg_nodes": [number for number, node in enumerate(nodes) if node.op is None],
        "node_row_ptr": [0, *itertools.accumulate(node.num_outputs for node in nodes)],
        "heads": edges(graph.outputs),
    }
