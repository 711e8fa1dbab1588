"""Reading the JSON graphs of MXNet 0.8 to 1.9. A file is data: nothing in it is evaluated."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from ndgrad.core.disk import Path, accessing
from ndgrad.core.errors import naming
from ndgrad.graph.attributes import annotation_key, declared, is_annotation
from ndgrad.graph.catalogue import QUANTIZED
from ndgrad.graph.control_flow import ControlFlow
from ndgrad.graph.conventions import BATCH_NORM, default_initializer
from ndgrad.graph.functions import NamedOp
from ndgrad.graph.lookup import find_op
from ndgrad.graph.nodes import MAX_RESULTS, Edge, Graph, Node, variable

MAX_BYTES = 1 << 28
MAX_NESTING = 8  # of loops and branches

Entry = dict[str, Any]


class Obstacle(NamedTuple):
    """Why a node cannot run. Without a `cause`, ndgrad lacks its operator."""

    op: str
    node: str
    cause: str = ""

    def __str__(self) -> str:
        return f"{self.op} (node {self.node!r}: {self.cause})" if self.cause else self.op


def distinct(obstacles: Sequence[Obstacle]) -> list[Obstacle]:
    """The first for each operator and cause, sorted by those."""
    first = {(each.op, each.cause): each for each in reversed(obstacles)}
    return [first[key] for key in sorted(first)]


def read_text(caller: str, path: Path) -> bytes:
    with accessing(caller, path) as name, open(name, "rb") as stream:
        return stream.read(MAX_BYTES + 1)


def load(path: Path, caller: str = "load") -> Graph:
    """The graph in a symbol file."""
    text = read_text(caller, path)
    with naming(f"{caller}: {path}"):
        return from_json(text)


def from_json(text: str | bytes) -> Graph:
    """The graph in a symbol file's text, or an error that lists all that ndgrad cannot run."""
    graph, obstacles = examine(text)
    if graph is not None:
        return graph
    if quantized := sorted({each.op for each in obstacles if QUANTIZED.fullmatch(each.op)}):
        raise NotImplementedError(
            f"it is quantized, or optimized for oneDNN ({', '.join(quantized)}), which ndgrad does "
            "not run; use the float model from which it was made"
        )
    listed = [str(each)[:300] for each in distinct(obstacles)]
    more = f", and {len(listed) - 40} more" if len(listed) > 40 else ""
    nodes = [each.node[:60] for each in obstacles if not each.cause]
    where = f"; the first is at node {nodes[0]!r}" if nodes else ""
    raise NotImplementedError(f"ndgrad cannot run these: {', '.join(listed[:40])}{more}{where}")


def examine(text: str | bytes) -> tuple[Graph | None, list[Obstacle]]:
    """The graph, or else what stands in its way. A malformed file raises a ValueError."""
    if len(text) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    match document:
        case {"attrs": {"mxnet_version": [_, int(version)]}}:
            reader = _Reader(version)
        case _:
            reader = _Reader(800)  # which wrote no version
    return reader.graph(document), reader.obstacles


class _Reader:
    def __init__(self, version: int) -> None:
        self.version = version
        self.obstacles: list[Obstacle] = []
        self.further_results = 0  # which take memory, but no room in the file

    def graph(self, document: object, depth: int = 0) -> Graph | None:
        if not isinstance(document, dict) or not isinstance(document.get("nodes"), list):
            raise ValueError("it is not an MXNet symbol file: it has no list of nodes")
        if depth > MAX_NESTING:
            raise ValueError(f"its subgraphs are nested more than {MAX_NESTING} deep")
        nodes: list[Node | None] = []  # None for one that cannot run
        names: set[str] = set()
        for entry in document["nodes"]:
            match entry:
                case {"op": str(op), "name": str(name)}:
                    if depth and op == "null":  # a subgraph's variables go by position
                        while entry["name"] in names:
                            entry["name"] += f"_{len(nodes)}"
                        names.add(entry["name"])
                    with naming(f"node {name[:60]!r}"):
                        nodes.append(self._node(entry, nodes, depth))
                case _:
                    raise ValueError(f"node {len(nodes)} has no op or no name")
        with naming("heads"):
            if not (heads := _edges(document.get("heads"), nodes)):
                raise ValueError("it has no outputs")
        if self.obstacles:
            return None
        graph = Graph(heads)
        graph.unused = frozenset(x.name for x in nodes if x and not x.op).difference(
            graph.variables
        )
        return graph

    def _node(self, entry: Entry, earlier: Sequence[Node | None], depth: int) -> Node | None:
        name, inputs = entry["name"], _edges(entry.get("inputs", []), earlier)
        arguments, annotations = _attributes(entry)
        if entry["op"] == "null":
            if inputs:
                raise ValueError("a variable has no inputs")
            node = Node(None, name, annotations=arguments | annotations)
            declared(node)  # which refuses a bad shape or dtype
            return node
        if (op := find_op(entry["op"])) is None:
            self.obstacles.append(Obstacle(entry["op"], name))
            return None
        if not isinstance(listed := entry.get("subgraphs", []), list):
            raise ValueError("its subgraphs are not a list")
        if listed and not isinstance(op, ControlFlow):
            raise ValueError(f"it has subgraphs, but {op.name} takes none")
        subgraphs = [self.graph(each, depth + 1) for each in listed]
        try:
            attributes = op.checked(arguments)
            self._upgrade(op, name, inputs, attributes, annotations)
            if None in subgraphs:
                return None
            node = Node(op, name, inputs, attributes, annotations, subgraphs)  # type: ignore[arg-type]
        except (TypeError, NotImplementedError) as error:
            self.obstacles.append(Obstacle(entry["op"], name, str(error)))
            return None
        self.further_results += node.num_outputs - 1
        if self.further_results > MAX_RESULTS:
            raise ValueError(f"the nodes have more than {MAX_RESULTS:,} results beyond their first")
        if self.version < 904:
            start_by_default(node)
        return node

    def _upgrade(
        self, op: NamedOp, name: str, inputs: list[Edge], attributes: Entry, annotations: Entry
    ) -> None:
        """Give a node of an old graph the meaning that it had."""
        if BATCH_NORM.fullmatch(op.name) and len(inputs) == 3:
            inputs += (variable(f"{name}_moving_{part}", annotations) for part in ("mean", "var"))
        if self.version < 905 and op.name in ("argmax", "argmin") and attributes.get("axis") == -1:
            del attributes["axis"]  # it meant the flattened array
        for source, _ in inputs[1:] if annotations else ():
            for kind in ("lr_mult", "wd_mult"):  # once kept on the operator, as `weight_lr_mult`
                key = f"{source.name.rpartition('_')[2]}_{kind}"
                if source.op is None and key in annotations:
                    source.annotations.setdefault(f"__{kind}__", annotations[key])


def start_by_default(node: Node) -> None:
    """Give the variables among a node's inputs the initializers that its operator assumes."""
    assert node.op is not None
    for name, (source, _) in zip(node.op.input_names(node), node.inputs, strict=True):
        if source.op is None and (init := default_initializer(node.op.name, name)):
            source.annotations.setdefault("__init__", init)


def _edges(listed: object, earlier: Sequence[Node | None]) -> list[Edge]:
    if not isinstance(listed, list):
        raise ValueError(f"{str(listed)[:60]} is not a list of results of earlier nodes")
    edges = []
    for edge in listed:
        match edge:
            case [int(source), int(position), *_] if 0 <= source < len(earlier) and position >= 0:
                if (node := earlier[source]) is not None and position >= node.num_outputs:
                    raise ValueError(f"node {node.name[:60]!r} has no result {position}")
                edges.append(variable("") if node is None else Edge(node, position))
            case _:
                raise ValueError(
                    f"{str(edge)[:60]} is not a result of an earlier node, so the graph has a "
                    "cycle or a bad reference"
                )
    return edges


def _attributes(entry: Entry) -> tuple[dict[str, str], dict[str, str]]:
    """A node's arguments and annotations. Where there is "param", "attr" holds only the latter."""
    groups = [entry.get(key) or {} for key in ("param", "attr", "attrs")]
    if not all(isinstance(group, dict) for group in groups):
        raise ValueError("its attributes are not an object")
    arguments, annotations = {}, {}
    for key, text in (groups[0] | groups[1] | groups[2]).items():
        if not isinstance(text, str):
            raise ValueError(f"the attribute {key[:60]!r} is not a string")
        if is_annotation(key) or ("param" in entry and key not in groups[0]):
            annotations[annotation_key(key)] = text
        else:
            arguments[key] = text
    return arguments, annotations
