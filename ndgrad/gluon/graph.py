"""Reading the JSON graphs that MXNet 0.8 to 1.9 export. Attributes are literals, never code."""

from __future__ import annotations

import ast
import inspect
import json
import re
from dataclasses import dataclass, field
from typing import Any

from ndgrad import initializer
from ndgrad.core.errors import MXNetError
from ndgrad.gluon.graph_operators import function_named

MAX_BYTES = 1 << 28
MAX_ATTRIBUTE = 4096  # characters

Edge = tuple[int, int]  # a node, and which of its results

# Annotations of a node that are no arguments of its operator.
_ANNOTATIONS = re.compile(
    r"__\w+__|(\w+_)?(lr_mult|wd_mult)|ctx_group|force_mirroring|mirror_stage"
)
_LITERAL = re.compile(r"[\[(][\w\s,.+-]*[\])]|True|False|None")
_BATCH_NORMS = ("BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm")
# Their second input is a label, which prediction does without.
_OUTPUT_LAYERS = re.compile(r"Softmax|SoftmaxOutput|\w+RegressionOutput")


@dataclass
class GraphNode:
    """A variable, or else a call of `operator`."""

    name: str
    operator: str | None = None
    inputs: list[Edge] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)  # the names of the last inputs, if needed
    arguments: dict[str, Any] = field(default_factory=dict)
    annotations: dict[str, Any] = field(default_factory=dict)


@dataclass
class Graph:
    nodes: list[GraphNode]  # each after its inputs
    heads: list[Edge]
    auxiliary: set[int]  # variables that operators update, and training does not
    labels: set[int]  # variables that only output layers read
    statistics: set[int]  # BatchNorm's variables, which are too large for float16


def _literal(text: object) -> Any:
    """A number, a tuple of numbers, a truth value or None; any other text stays text."""
    if not isinstance(text, str) or len(text) > MAX_ATTRIBUTE:
        raise ValueError(f"an attribute is not a string of at most {MAX_ATTRIBUTE} characters")
    text = {"true": "True", "false": "False"}.get(text, text)
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    if not _LITERAL.fullmatch(text):
        return text
    try:
        value = ast.literal_eval(re.sub(r"(?<=\d)L", "", text))  # Python 2 wrote 3L
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(f"the attribute {text[:60]!r} is not a literal") from None
    return tuple(value) if isinstance(value, list) else value


def _edges(listed: object, places: list[int]) -> list[Edge]:
    match listed:
        case list() if all(isinstance(edge, list) and len(edge) in (2, 3) for edge in listed):
            if all(
                type(a) is type(b) is int and 0 <= a < len(places) and b >= 0 for a, b, *_ in listed
            ):
                return [(places[edge[0]], edge[1]) for edge in listed]
    raise ValueError(f"{str(listed)[:60]} is not a list of results of earlier nodes")


def _attributes(entry: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A node's arguments and annotations. Where there is "param", "attr" holds only the latter."""
    groups = [entry.get(key) or {} for key in ("param", "attr", "attrs")]
    if not all(isinstance(group, dict) for group in groups):
        raise ValueError(f"the attributes of {entry['name']!r} are not an object")
    arguments, annotations = {}, {}
    for key, text in (groups[0] | groups[1] | groups[2]).items():
        if _ANNOTATIONS.fullmatch(key) or ("param" in entry and key not in groups[0]):
            annotations[key.strip("_")] = text
        elif entry["op"] != "null":
            arguments[key] = _literal(text)
    wanted = ("lr_mult", "wd_mult", "shape", "dtype")
    notes = {
        key: _literal(text)
        for key, text in annotations.items()
        if key in wanted or key.endswith(wanted[:2])
    }
    if _is_initializer(annotations.get("init")):
        notes["init"] = annotations["init"]
    return arguments, notes


def _is_initializer(text: object) -> bool:
    try:
        return isinstance(text, str) and initializer.create(text) is not None
    except (MXNetError, TypeError):  # a class of the exporting program's own
        return False


def _version(document: dict[str, Any]) -> int:
    """That of the MXNet that wrote it, such as 10901. Files from 0.8 have none."""
    match document.get("attrs"):
        case {"mxnet_version": [_, int(version)]}:
            return version
    return 800


def _upgrade(node: GraphNode, operator: str, version: int, earlier: list[GraphNode]) -> None:
    """Give a node of an old graph the meaning that it had."""
    if version < 905 and operator in ("argmax", "argmin") and node.arguments.get("axis") == -1:
        del node.arguments["axis"]  # it meant the flattened array
    variables = [earlier[source] for source, _ in node.inputs[1:] if not earlier[source].operator]
    for variable in variables:
        for kind in ("lr_mult", "wd_mult"):  # once kept on the operator, as `weight_lr_mult`
            if (key := f"{variable.name.rpartition('_')[2]}_{kind}") in node.annotations:
                variable.annotations.setdefault(kind, node.annotations[key])
        if version < 904 and node.arguments.get("act_type") == "prelu":
            variable.annotations.setdefault("init", initializer.Constant(0.25))
        if version < 904 and node.arguments.get("sample_type") == "bilinear":
            variable.annotations.setdefault("init", initializer.Bilinear())


def _bind(node: GraphNode, operator: str) -> list[str]:
    """Fit a node to its function's signature; list what does not fit."""
    if (function := function_named(operator)) is None:
        return [operator]
    node.operator = operator
    signature = inspect.signature(function)
    if "num_args" not in signature.parameters:
        node.arguments.pop("num_args", None)  # it only repeats the number of inputs
    # A graph lists only the inputs that are present, so those after a gap need their names.
    if operator == "RNN" and node.arguments.get("use_sequence_length"):
        node.keywords = ["sequence_length"]
    if "ctc" in operator.lower() and node.arguments.get("use_label_lengths"):
        node.keywords = ["label_lengths"]
    for placeholder in ("ctx", "dtype", "out_dtype"):
        if node.arguments.get(placeholder) in ("", None) or placeholder == "ctx":
            node.arguments.pop(placeholder, None)
    try:
        if "out" in node.arguments:
            raise TypeError("'out' is no attribute")
        positional = node.inputs[: len(node.inputs) - len(node.keywords)]
        signature.bind(*positional, **dict.fromkeys(node.keywords), **node.arguments)
    except TypeError as error:
        return [f"{operator} ({error})"]
    return []


def parse(text: bytes) -> Graph:
    """The graph in a symbol file, or a ValueError that lists all that ndgrad cannot run."""
    if len(text) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("nodes"), list):
        raise ValueError("it is not an MXNet symbol file: it has no list of nodes")
    graph = Graph([], [], set(), set(), set())
    version = _version(document)
    places: list[int] = []  # where each of the file's nodes is in the graph
    unsupported: list[str] = []
    needed: set[int] = set()
    for entry in document["nodes"]:
        if not isinstance(entry, dict) or not all(
            isinstance(entry.get(k), str) for k in ("op", "name")
        ):
            raise ValueError(f"node {len(places)} has no op or no name")
        operator, node = entry["op"], GraphNode(entry["name"])
        node.inputs = _edges(entry.get("inputs", []), places)
        if operator in _BATCH_NORMS and len(node.inputs) == 3:  # old graphs leave these out
            for role in ("moving_mean", "moving_var"):
                node.inputs.append((len(graph.nodes), 0))
                graph.nodes.append(GraphNode(f"{node.name}_{role}"))
        if operator == "null" or function_named(operator):
            node.arguments, node.annotations = _attributes(entry)
        if operator != "null":
            _upgrade(node, operator, version, graph.nodes)
            unsupported += _bind(node, operator)
        sources = [source for source, _ in node.inputs]
        graph.auxiliary.update(sources[3:] if operator in _BATCH_NORMS else ())
        graph.statistics.update(sources[1:] if operator in _BATCH_NORMS else ())
        graph.labels.update(sources[1:] if _OUTPUT_LAYERS.fullmatch(operator) else ())
        needed.update(sources[:1] if _OUTPUT_LAYERS.fullmatch(operator) else sources)
        places.append(len(graph.nodes))
        graph.nodes.append(node)
    if unsupported:
        raise NotImplementedError(f"ndgrad cannot run these: {', '.join(sorted(set(unsupported)))}")
    graph.heads = _edges(document.get("heads"), places)
    if not graph.heads:
        raise ValueError("it has no outputs")
    graph.labels -= needed | {source for source, _ in graph.heads}
    return graph
