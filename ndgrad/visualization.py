"""Seeing a graph, as a table or a drawing; also `ndgrad.viz`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

from ndgrad.core.dtypes import ShapeLike
from ndgrad.core.errors import InvalidTypeError, UnsupportedError, naming
from ndgrad.graph import Edge, Inference, Known, Node, infer
from ndgrad.graph.conventions import OUTPUT_LAYER
from ndgrad.symbol import Symbol

__all__ = ["plot_network", "print_summary"]

_WEIGHT_ENDINGS = (
    "_weight", "_bias", "_beta", "_gamma", "_parameters", "_moving_var", "_moving_mean",
    "_running_var", "_running_mean",
)  # fmt: skip
_COLOURS = {
    "null": "#8dd3c7", "Convolution": "#fb8072", "Deconvolution": "#fb8072",
    "FullyConnected": "#fb8072", "BatchNorm": "#bebada", "Activation": "#ffffb3",
    "LeakyReLU": "#ffffb3", "Pooling": "#80b1d3", "Concat": "#fdb462", "Flatten": "#fdb462",
    "Reshape": "#fdb462", "SoftmaxOutput": "#b3de69",
}  # fmt: skip


def _inferred(
    caller: str,
    symbol: Symbol,
    shapes: Mapping[str, ShapeLike] | None,
    dtypes: Mapping[str, DTypeLike] | None = None,
) -> Inference:
    if not isinstance(symbol, Symbol):
        raise InvalidTypeError(f"{caller}: needs a Symbol, not {type(symbol).__name__}")
    with naming(caller):
        return infer(symbol._graph, symbol._described(symbol._named((), shapes or {}), dtypes))


def _of_one_example(known: Known) -> str:
    return "x".join(str(size) if size >= 0 else "?" for size in (known.shape or ())[1:])


def _is_weight(node: Node) -> bool:
    return node.op is None and node.name.endswith(_WEIGHT_ENDINGS)


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, ShapeLike] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print a table of the layers, with their output shapes, parameter counts and inputs.

    Shapes are shown without the batch axis. A shared weight is counted once, and auxiliary states
    are not counted.

    Args:
        symbol: The network.
        shape: The shapes of the inputs, by name. Without them, only what the symbol declares is
            known.
        line_length: The width of the table, in characters.
        positions: Where each of the four columns ends: in characters, or as fractions of
            `line_length` if the last is at most 1.
    """
    inferred = _inferred("print_summary", symbol, shape)
    graph = inferred.graph
    ends = [int(line_length * end if positions[-1] <= 1 else end) for end in positions]
    layers = [node for node in graph.nodes if node.op is not None]
    labels = {
        x.name for node in layers if OUTPUT_LAYER.fullmatch(node.op_name) for x in node.inputs[1:]
    }
    first = {x.name for node in layers for x in node.inputs[:1] if not _is_weight(x.node)}
    inputs = set(shape) if shape else first
    uncounted = set(graph.arguments) - inputs - labels

    def row(*fields: object) -> str:
        line = ""
        for field, end in zip(fields, ends, strict=True):
            text = str(field)
            line = (line + (text if text.isprintable() else repr(text)))[:end].ljust(end)
        return line

    blocks, total = [], 0
    for node in graph.nodes:
        if node.op is None and not (node.name in inputs and graph.variables[node.name] is node):
            continue
        own = {x.name for x in node.inputs if x.node.op is None} & uncounted
        uncounted -= own
        count = sum(math.prod(inferred[x].shape or ()) for x in own if inferred[x].has_shape)
        total += count
        earlier = [x.node.name for x in node.inputs if x.node.op or x.name in inputs] or [""]
        title = f"{node.name}({node.op_name})"
        lines = [row(title, _of_one_example(inferred[Edge(node)]), count, earlier[0])]
        blocks.append("\n".join(lines + [row("", "", "", name) for name in earlier[1:]]))
    thin, thick = "_" * line_length, "=" * line_length
    header = row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    body = f"\n{thin}\n".join(blocks)
    print(thin, header, thick, body, thick, f"Total params: {total}", thin, sep="\n")


def _label(node: Node) -> str:
    def sizes(key: str, default: object = 1) -> str:
        value = given.get(key, default)
        return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)

    given, name = node.attributes, node.op_name
    match name:
        case "null":
            return node.name
        case "Convolution" | "Deconvolution":
            return f"{name}\n{sizes('kernel')}/{sizes('stride')}, {sizes('num_filter', '')}"
        case "Pooling":
            window = (
                "global" if given.get("global_pool") else f"{sizes('kernel')}/{sizes('stride')}"
            )
            return f"{name}\n{sizes('pool_type', 'max')}, {window}"
        case "FullyConnected":
            return f"{name}\n{sizes('num_hidden', '')}"
        case "Activation" | "LeakyReLU":
            return f"{name}\n{sizes('act_type', 'leaky')}"
    return str(given["op_type"]) if name == "Custom" else node.name


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, ShapeLike] | None = None,
    dtype: Mapping[str, DTypeLike] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """Draw a symbol's graph. It needs the `graphviz` package.

    Args:
        symbol: The network.
        title: The name of the drawing, and so of its file.
        save_format: The format of that file, such as "pdf", "png" or "svg".
        shape: The shapes of the inputs, by name. Each edge then shows its shape, without the batch
            axis.
        dtype: The dtypes of the inputs, by name. Each edge then shows its dtype.
        node_attrs: Graphviz attributes for every node, such as `{"shape": "oval"}`.
        hide_weights: Leave out variables whose names end like those of parameters, as in "_weight",
            "_bias" or "_moving_mean".

    Returns:
        A `graphviz.Digraph`. A notebook shows it, and its `render` method writes the file.
    """
    inferred = _inferred("plot_network", symbol, shape, dtype)
    try:
        import graphviz
    except ImportError:
        raise UnsupportedError("plot_network needs graphviz: pip install 'ndgrad[viz]'") from None
    graph, drawing = inferred.graph, graphviz.Digraph(name=title, format=save_format)
    box = {"shape": "box", "style": "filled", "width": "1.3", "height": "0.8"}
    # Nodes go by number, since names may repeat and a colon in one would mean a port.
    for node in graph.nodes:
        if (hide_weights and _is_weight(node)) or (
            not node.op and graph.variables[node.name] is not node
        ):
            continue
        look = box | {"fillcolor": _COLOURS.get(node.op_name, "#fccde5")}
        look |= {"shape": "oval"} if node.op is None else {}
        number = str(graph.first_slots[node])
        label, tip = graphviz.escape(_label(node)), graphviz.escape(node.name)
        drawing.node(number, label, **look | {"tooltip": tip, **(node_attrs or {})})
        for edge in node.inputs:
            if not (hide_weights and _is_weight(edge.node)):
                known = inferred[edge]
                notes = [_of_one_example(known)] * bool(shape) + [f"({known.dtype})"] * bool(dtype)
                source = str(graph.first_slots[edge.node])
                drawing.edge(number, source, "".join(notes), dir="back", arrowtail="open")
    return drawing
