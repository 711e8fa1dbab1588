"""Loops and branches, whose subgraphs become ONNX's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx

from ndgrad.core.dtypes import INT64
from ndgrad.graph.control_flow import ControlFlow, Foreach, WhileLoop
from ndgrad.graph.nodes import Node
from ndgrad.graph.onnx.builder import Builder, Dims, Value
from ndgrad.graph.onnx.table import converts
from ndgrad.graph.onnx.translation import translate


def _run(builder: Builder, node: Node, which: int, inputs: Sequence[Value]) -> list[Value]:
    """The outputs of one of a node's subgraphs."""
    assert isinstance(node.op, ControlFlow)
    graph, places = node.subgraphs[which], node.op.places(node)[which]
    values = {name: inputs[place] for name, place in zip(graph.variables, places, strict=True)}
    return translate(builder, graph, values)


def _truth(values: Sequence[Value]) -> Value:
    return values[0].cast(bool).reshape([])


def _argument(x: Value, first_axis: int = 0) -> Value:
    """An input of a subgraph that is like `x` from one axis on."""
    value = Value(x.builder, x.builder.new_name(x.name), x.dtype, (x.dims or ())[first_axis:])
    value.example = x.example[first_axis:]
    return value


def _body(builder: Builder, inputs: Sequence[Value], outputs: Sequence[Value]) -> onnx.GraphProto:
    return builder.graph(builder.new_name("body"), inputs, list(map(builder.output, outputs)))


def _call(
    builder: Builder,
    op: str,
    inputs: Sequence[Value],
    like: Sequence[Value],
    stacked: Sequence[Value],
    **attributes: object,
) -> list[Value]:
    """A node whose results are `like` some values, and then others `stacked` on a new axis."""
    names = builder.add(op, inputs, len(like) + len(stacked), attributes).output
    dims: list[Dims] = [(None,) * x.ndim for x in like]
    dims += [(None, *(x.dims or ())) for x in stacked]
    rows = zip(names, [*like, *stacked], dims, strict=True)
    return [Value(builder, name, x.dtype, each) for name, x, each in rows]


@converts("_foreach")
def _foreach(*inputs: Value, builder: Builder, node: Node) -> list[Value]:
    count, stop, stacked = Foreach().sizes(node)
    data = [x.unsqueeze(1) if x.ndim == 1 else x for x in inputs[:count]]
    states = inputs[count:stop]
    for x, original in zip(data, inputs, strict=False):
        x.example = (*original.example, 1)[: x.ndim]
    with builder.subgraph():
        slices, current = [_argument(x, 1) for x in data], list(map(_argument, states))
        found = _run(builder, node, 0, [*slices, *current, *inputs[stop:]])
        outputs, new = found[:stacked], found[stacked:]
        body = _body(builder, [*current, *slices], [*new, *outputs])
    found = _call(builder, "Scan", [*states, *data], new, outputs, body=body, num_scan_inputs=count)
    return found[len(new) :] + found[: len(new)]


@converts("_while_loop")
def _while_loop(*inputs: Value, builder: Builder, node: Node) -> list[Value]:
    stacked, limit = node.attributes["num_out_data"], node.attributes["max_iterations"]
    places = WhileLoop().loop_variables(node)

    def with_(variables: Sequence[Value]) -> list[Value]:
        replaced = dict(zip(places, variables, strict=True))
        return [replaced.get(place, x) for place, x in enumerate(inputs)]

    first = [builder.value(np.array(limit, INT64)), _truth(_run(builder, node, 0, inputs))]
    first += [inputs[place] for place in places]
    with builder.subgraph():
        arguments = list(map(_argument, first))
        found = _run(builder, node, 1, with_(arguments[2:]))
        outputs, new = found[:stacked], found[stacked:]
        going_on = _truth(_run(builder, node, 0, with_(new)))
        body = _body(builder, arguments, [going_on, *new, *outputs])
    found = _call(builder, "Loop", first, new, outputs, body=body)
    padded = [x.op("Pad", [0, limit - x.size(0)], None, [0]) for x in found[len(new) :]]
    return padded + found[: len(new)]


@converts("_cond")
def _cond(*inputs: Value, builder: Builder, node: Node) -> list[Value]:
    condition, branches = _truth(_run(builder, node, 0, inputs)), {}
    for which, key in (1, "then_branch"), (2, "else_branch"):
        with builder.subgraph():
            outputs = _run(builder, node, which, inputs)
            branches[key] = _body(builder, [], outputs)
    return _call(builder, "If", [condition], outputs, [], **branches)
