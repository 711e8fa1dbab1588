"""Turning a graph's nodes into ONNX's, one after another."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ndgrad import autograd, numpy
from ndgrad import ndarray as nd
from ndgrad.core.context import CPU
from ndgrad.core.dtypes import FLOAT32
from ndgrad.core.errors import INPUT_ERRORS
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.functions import FunctionOp
from ndgrad.graph.inference import Inference, infer
from ndgrad.graph.lookup import find_op
from ndgrad.graph.nodes import Edge, Graph, Known, Node, variable
from ndgrad.graph.onnx import formulas, table
from ndgrad.graph.onnx.builder import Builder, Size, Value
from ndgrad.graph.shapes import is_open
from ndgrad.operator.arguments import as_list
from ndgrad.operator.dispatch import ForwardCall
from ndgrad.operator.hooks import Call, hooked
from ndgrad.operator.plan import UNKNOWN, Effect
from ndgrad.operator.registry import FUNCTIONS

_MOST_GROWTH = 1 << 12  # entries by which working out a constant may enlarge the file


class _Random(Exception):
    """A call draws numbers, so its result is no constant."""


def _unless_random(call: Call, proceed: Callable[[], object]) -> object:
    if isinstance(call, ForwardCall) and Effect.RANDOM in call.effects:
        raise _Random
    return proceed()


def _folded(builder: Builder, node: Node, inputs: Sequence[Value]) -> list[Value] | None:
    """The results as constants, if the inputs are."""
    assert node.op is not None
    if any(x.array is None for x in inputs):
        return None
    with contextlib.suppress(_Random), CPU, autograd.pause():
        arrays = [(nd if x.ndim else numpy).array(x.array, dtype=x.dtype) for x in inputs]
        with hooked(_unless_random):
            results = as_list(node.op.bind(node)(*arrays))
        return [builder.constant(x.asnumpy(), node.name) for x in results]
    return None


def _open_sizes(
    graph: Graph, values: Mapping[str, Value], example: Inference
) -> dict[Node, list[Size]]:
    """The sizes of arrays that take their shape from what they meet, as first states do.

    Inference is told the fixed sizes and one other at a time, to see which of them each follows.
    One that follows none is 1, and so is broadcast.
    """
    nodes = list(filter(is_open, graph.nodes))
    found: dict[tuple[Node, int], Size] = {}
    free = [
        (x, axis)
        for x in values.values()
        for axis in range(x.ndim)
        if not isinstance(x.size(axis), int)
    ]
    for told in (None, *free) if nodes else ():

        def known(x: Value, told: tuple[Value, int] | None = told) -> Known:
            hidden = {axis for each, axis in free if each is x and (each, axis) != told}
            return Known(
                tuple(UNKNOWN if i in hidden else n for i, n in enumerate(x.example)), x.dtype
            )

        inferred = infer(graph, {name: known(x) for name, x in values.items()})
        for node in nodes:
            for axis, size in enumerate(inferred[Edge(node)].shape or ()):
                if size != UNKNOWN and (told is None or size == told[0].example[told[1]]):
                    found.setdefault((node, axis), size if told is None else told[0].size(told[1]))
    ranks = {node: len(example[Edge(node)].shape or ()) for node in nodes}
    return {node: [found.get((node, axis), 1) for axis in range(ranks[node])] for node in nodes}


def _filled(builder: Builder, node: Node, sizes: Sequence[Size], known: Known) -> Value:
    given, dtype = node.attributes, np.dtype(known.dtype)
    if node.op_name == "_arange":
        steps = (builder.arange(sizes[0]) // int(given.get("repeat", 1))).cast(dtype)
        return steps * float(given.get("step", 1)) + float(given["start"])
    numbers = {"_zeros": 0, "_zeros_without_dtype": 0, "_ones": 1, "_full": given.get("value", 0)}
    if node.op_name not in numbers:
        raise NotImplementedError
    return builder.full(sizes, numbers[node.op_name], dtype)


def _results(
    builder: Builder, node: Node, inputs: Sequence[Value], knowns: Sequence[Known]
) -> list[Value]:
    has_converter = node.op_name in table.CONVERTERS
    growth = sum(math.prod(x.shape or ()) for x in knowns) - sum(
        math.prod(x.example) for x in inputs
    )
    if (growth <= _MOST_GROWTH or not has_converter) and (folded := _folded(builder, node, inputs)):
        return folded
    return table.convert(builder, node, inputs) if has_converter else formulas.convert(node, inputs)


def _settled(value: Value, known: Known, is_fixed: bool) -> Value:
    """A result with the dtype and the rank that our operator gives."""
    shape = value.array.shape if value.array is not None else known.shape
    if shape is None or known.dtype is None:
        raise NotImplementedError("its result's shape cannot be inferred")
    if value.dims == () and shape:  # an array of `nd` has at least one axis
        value = value.reshape(shape)
    value = value.cast(known.dtype).knowing(shape if is_fixed else [UNKNOWN] * len(shape))
    value.example = shape
    return value


def translate(builder: Builder, graph: Graph, values: Mapping[str, Value]) -> list[Value]:
    """The graph's outputs, for these values of its variables. It lists all that it cannot write."""
    example = infer(graph, {name: Known(x.example, x.dtype) for name, x in values.items()})
    open_sizes = _open_sizes(graph, values, example)
    results: dict[Node, Sequence[Value]] = {}
    refused: dict[str, str] = {}
    for node in graph.nodes:
        if node.op is None:
            results[node] = [values[node.name]]
            continue
        inputs = [results[source][position] for source, position in node.inputs]
        builder.prefix, knowns = node.name, [example[edge] for edge in node.outputs]
        is_fixed = node not in open_sizes and all(x.is_fixed for x in inputs)
        try:
            if node in open_sizes:
                found = [_filled(builder, node, open_sizes[node], knowns[0])]
            else:
                found = _results(builder, node, inputs, knowns)
            results[node] = [_settled(*each, is_fixed) for each in zip(found, knowns, strict=True)]
        except NotImplementedError as error:
            cause = f" (node {node.name!r}: {error})" if str(error) else ""
            refused.setdefault(f"{node.op_name}{error}", node.op_name + cause)
            if not all(known.shape is not None and known.dtype for known in knowns):
                break
            # Stand-ins let the walk go on, to find what else is lacking.
            stand_ins = (Value(builder, node.name, np.dtype(x.dtype), None) for x in knowns)
            results[node] = [
                _settled(*each, is_fixed) for each in zip(stand_ins, knowns, strict=True)
            ]
    if refused:
        raise NotImplementedError(f"these cannot be written in ONNX: {', '.join(refused.values())}")
    return [results[source][position] for source, position in graph.outputs]


def supported_operators() -> list[str]:
    """The names of the operators that can be written for inputs that are not constants."""
    names = set(table.CONVERTERS)
    for op in map(find_op, [*catalogue(), *FUNCTIONS]):
        if isinstance(op, FunctionOp) and op.name not in names and op.schema.inputs:
            x = Value(Builder(["x"]), "x", FLOAT32, (2,))
            x.example, count = (2,), len(op.schema.inputs)
            with contextlib.suppress(*INPUT_ERRORS):  # it is not entrywise, or ONNX lacks a part
                node = Node(op, op.name, [variable("x")] * count, op.checked({}))
                if formulas.convert(node, [x] * count) != [x]:
                    names.add(op.name)
    return sorted(names)
