"""Writing a graph so that MXNet 1.9.1 runs it: with its operators, and its stricter arguments."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping

from ndgrad.core.errors import naming
from ndgrad.core.numpy_mode import is_np_shape
from ndgrad.graph import Edge, Graph, Known, Node, infer
from ndgrad.graph.attributes import partial_shape
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.conventions import BROADCASTING
from ndgrad.graph.functions import FunctionOp
from ndgrad.graph.rewrites import broadcasting
from ndgrad.graph.shapes import is_open
from ndgrad.name import Prefix
from ndgrad.symbol import restrictions  # noqa: F401  # which adds to the rules
from ndgrad.symbol.equivalents import EQUIVALENTS, Operand


def _larger_batch(known: Known, axis: int) -> Known:
    shape = known.shape or ()
    if shape[axis : axis + 1] != (1,):
        return known
    return known._replace(shape=(*shape[:axis], 2, *shape[axis + 1 :]))


def _with_broadcasting(graph: Graph, given: Mapping[str, Known]) -> tuple[Graph, dict[Edge, Known]]:
    """The graph in which arithmetic broadcasts where it may have to, and what is known of it.

    Elsewhere it keeps to one shape, through which MXNet infers the batch size of a first state.
    """
    twins: dict[Node, Node] = {}
    loose = graph.rewritten(lambda old, node: twins.setdefault(old, broadcasting(node)).outputs)
    trials = [infer(loose, given)]
    for axis in (0, 1):  # where a batch lies, in the usual layouts
        if (larger := {name: _larger_batch(x, axis) for name, x in given.items()}) != given:
            with contextlib.suppress(ValueError):  # an axis of size 1 need not be the batch
                trials.append(infer(loose, larger))
    known: dict[Edge, Known] = {}
    after_open: set[Node] = set()

    def choose(old: Node, node: Node) -> list[Edge]:
        if is_open(old) or any(source in after_open for source, _ in old.inputs):
            after_open.add(old)
        for trial in trials if node.op_name in BROADCASTING else ():
            left, right = (trial[edge] for edge in twins[old].inputs)
            is_known = left.has_shape and right.has_shape
            if left.shape != right.shape if is_known else old not in after_open:
                node = broadcasting(node)
        known.update(zip(node.outputs, (trials[0][x] for x in twins[old].outputs), strict=True))
        return node.outputs

    return graph.rewritten(choose), known


def _completed(node: Node, inputs: list[Known]) -> Node:
    """The node with the attributes that MXNet requires, and that ndgrad reads off the weights."""
    given, name = dict(node.attributes), node.op_name
    weight = inputs[1].shape if len(inputs) > 1 and inputs[1].has_shape else None
    if weight and name == "FullyConnected":
        given.setdefault("num_hidden", weight[0])
    elif weight and name == "Embedding":
        given = {
            "input_dim": weight[0],
            "output_dim": weight[1],
            "dtype": str(inputs[1].dtype),
        } | given
    if name in ("FullyConnected", "Convolution", "Deconvolution"):
        given["no_bias"] = len(inputs) < 3
    if name in ("Convolution", "Deconvolution", "Pooling") and (shape := weight or inputs[0].shape):
        for key in given.keys() & {"kernel", "stride", "pad", "dilate", "adj"}:
            given[key] = (
                (given[key],) * (len(shape) - 2) if isinstance(given[key], int) else given[key]
            )
    if is_np_shape() and is_open(node) and "shape" in given:  # where 0 is a size like any other
        given["shape"] = partial_shape(given["shape"]) or given["shape"]
    if weight and name == "UpSampling" and given["sample_type"] == "bilinear":
        given["num_filter"] = weight[0]
    if counted := {"amp_multicast": "num_outputs", "multi_sum_sq": "num_arrays"}.get(name):
        given[counted] = len(inputs)
    if name == "clip":
        given = {"a_min": -math.inf, "a_max": math.inf} | given
    return node if given == node.attributes else node.replace(attributes=given)


def _as_mxnet_takes_it(node: Node) -> Node:
    if (entry := catalogue().get(node.op_name)) is None:
        raise NotImplementedError("MXNet has no such operator")
    if not isinstance(node.op, FunctionOp):
        return node
    defaults = node.op.schema.attributes
    given = {key: defaults[key] for key in entry.required if defaults.get(key) is not None}
    for key, value in node.attributes.items():
        if key in entry.attributes and str(value) in entry.choices.get(key, [str(value)]):
            given[key] = value
        elif value != defaults[key]:
            raise NotImplementedError(f"MXNet does not take {key}={value!r}")
    if missing := entry.required - given.keys():
        raise NotImplementedError(f"MXNet needs {min(missing)} to be given")
    return node if given == node.attributes else node.replace(attributes=given)


def for_mxnet(graph: Graph, given: Mapping[str, Known]) -> Graph:
    """The same computation for MXNet, on inputs like those `given`, or an error that says why."""
    graph, known = _with_broadcasting(graph, given)

    def lower(old: Node, node: Node) -> list[Edge] | None:
        if node.op is None:
            return None
        inputs = [known[edge] for edge in old.inputs]
        with naming(f"{node.op_name} (node {node.name!r})"), Prefix(f"{node.name}_"):
            if node.subgraphs:
                return node.replace(subgraphs=list(map(_subgraph, node.subgraphs))).outputs
            node = _completed(node, inputs)
            if isinstance(node.op, FunctionOp) and (rule := EQUIVALENTS.get(node.op_name)):
                operands = map(Operand, node.inputs, inputs)
                if (
                    result := rule(*operands, **node.op.with_defaults(node.attributes))
                ) is not None:
                    return list(result._outputs)
            return _as_mxnet_takes_it(node).outputs

    return graph.rewritten(lower)


def _subgraph(graph: Graph) -> Graph:
    lowered = for_mxnet(graph, {})
    if list(lowered.variables) != list(graph.variables):  # which go by position
        raise NotImplementedError("its body has an operator that MXNet lacks")
    return lowered
