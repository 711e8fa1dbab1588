"""Loops and branches as the operators of a graph, in the form of MXNet's files.

Their attributes that end in `_locs` tie the variables of their subgraphs to their inputs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

from ndgrad import ndarray as nd
from ndgrad.graph.abstract import known_of
from ndgrad.graph.attributes import as_literal, parse
from ndgrad.graph.catalogue import catalogue
from ndgrad.graph.functions import NamedOp
from ndgrad.graph.inference import infer, infer_dtypes
from ndgrad.graph.interpreter import Interpreter
from ndgrad.graph.lookup import GRAPH_OPS
from ndgrad.graph.nodes import Graph, Known, Node
from ndgrad.graph.rewrites import for_any_shapes
from ndgrad.graph.shapes import merged
from ndgrad.operator import control_flow
from ndgrad.operator.arguments import as_int
from ndgrad.operator.plan import UNKNOWN
from ndgrad.operator.shape.arguments import as_ints

Places = Sequence[int]


def _joined(a: Known, b: Known) -> Known:
    return Known(merged(a.shape, b.shape), a.dtype or b.dtype, a.stype)


def _stacked(step: Known, length: int) -> Known:
    return Known(None if step.shape is None else (length, *step.shape), step.dtype)


def _infer_through(graph: Graph, places: Places, inputs: list[Known]) -> list[Known]:
    """The subgraph's outputs. It adds what it learns to `inputs`."""
    given = {name: inputs[place] for name, place in zip(graph.variables, places, strict=True)}
    if (key := repr(given)) not in graph.inferred:  # which keeps nested loops from multiplying
        found = (infer if all(x.dtype for x in given.values()) else infer_dtypes)(graph, given)
        graph.inferred[key] = [found[x] for x in graph.variables] + [
            found[x] for x in graph.outputs
        ]
    for place, known in zip(places, graph.inferred[key], strict=False):
        inputs[place] = _joined(inputs[place], known)
    return graph.inferred[key][len(places) :]


class ControlFlow(NamedOp):
    _locations: ClassVar[tuple[str, ...]]

    def checked(self, given: Mapping[str, object]) -> dict[str, Any]:
        expected = catalogue()[self.name].required
        if odd := (given.keys() - {"num_args"}) ^ expected:
            raise TypeError(f"the attribute {min(odd)[:60]!r} is missing or unknown")
        values = {k: as_literal(parse(v) if isinstance(v, str) else v) for k, v in given.items()}
        return {
            key: (as_ints if key.endswith("_locs") else as_int)(values[key], key, 0)
            for key in sorted(expected)
        }

    def places(self, node: Node) -> list[Places]:
        """For each subgraph, the input that each of its variables stands for."""
        return [node.attributes[key] for key in self._locations]

    def _output_counts(self, node: Node) -> list[int]:
        """How many outputs each subgraph must have, or nothing if the attributes conflict."""
        raise NotImplementedError

    def count_outputs(self, node: Node) -> int:
        places = self.places(node)
        if (
            [len(graph.outputs) for graph in node.subgraphs] != self._output_counts(node)
            or [len(graph.variables) for graph in node.subgraphs] != list(map(len, places))
            or any(place >= len(node.inputs) for each in places for place in each)
        ):
            raise ValueError("its attributes do not fit its inputs and subgraphs")
        return int(node.attributes["num_outputs"])

    def auxiliary(self, node: Node) -> Collection[int]:
        updated: set[int] = set()
        for graph, places in zip(node.subgraphs, self.places(node), strict=True):
            updated.update(
                map(dict(zip(graph.variables, places, strict=True)).__getitem__, graph.auxiliary)
            )
        return updated

    def _bodies(self, node: Node) -> list[Callable[[Sequence[Any]], list[Any]]]:
        """Each subgraph as a function of the node's inputs."""

        def run(body: Callable[..., list[Any]], places: Places, inputs: Sequence[Any]) -> list[Any]:
            return body([inputs[place] for place in places])

        return [
            functools.partial(run, for_any_shapes(graph, Interpreter), places)
            for graph, places in zip(node.subgraphs, self.places(node), strict=True)
        ]

    def _without_steps(self, node: Node, inputs: Sequence[Any]) -> list[Any]:
        """The stacked outputs of a loop that took no step."""
        results = self.infer(node, list(map(known_of, inputs))) or ()
        stacked = results[len(inputs) :][: node.attributes["num_out_data"]]
        if not all(known.has_shape for known in stacked):
            raise ValueError("the loop took no step, so the shapes of its outputs are not known")
        return [nd.zeros(known.shape or (), dtype=known.dtype) for known in stacked]


class Foreach(ControlFlow):
    """Its inputs are the data, the states and the rest; its results the outputs and the states."""

    name = "_foreach"

    def places(self, node: Node) -> list[Places]:
        given = node.attributes
        variables = given["in_data_locs"] + given["in_state_locs"] + given["remain_locs"]
        if sorted(variables) != list(range(len(node.inputs))) or not given["in_data_locs"]:
            raise ValueError("its attributes do not place each of its inputs once")
        return [sorted(range(len(variables)), key=variables.__getitem__)]

    def _output_counts(self, node: Node) -> list[int]:
        given = node.attributes
        count = given["num_out_data"] + len(given["in_state_locs"])
        return [count] * (count == given["num_outputs"])

    def sizes(self, node: Node) -> tuple[int, int, int]:
        """Where the data and the states end among the inputs, and the outputs among the results."""
        given = node.attributes
        data = len(given["in_data_locs"])
        return data, data + len(given["in_state_locs"]), given["num_out_data"]

    def bind(self, node: Node) -> Callable[..., Any]:
        (body,), (data, states, outputs) = self._bodies(node), self.sizes(node)

        def run(*inputs: Any) -> list[Any]:
            def step(slices: list[Any], current: list[Any]) -> tuple[list[Any], list[Any]]:
                results = body([*slices, *current, *inputs[states:]])
                return results[:outputs], results[outputs:]

            stacked, last = control_flow.foreach(step, inputs[:data], inputs[data:states])
            return [*(stacked or (self._without_steps(node, inputs) if outputs else ())), *last]

        return run

    def infer(self, node: Node, inputs: Sequence[Known]) -> Sequence[Known]:
        data, states, outputs = self.sizes(node)
        length = max(x.shape[0] if x.shape else UNKNOWN for x in inputs[:data])
        inner = [x._replace(shape=x.shape and (x.shape[1:] or (1,))) for x in inputs[:data]]
        inner += inputs[data:]
        results = _infer_through(node.subgraphs[0], self.places(node)[0], inner)
        for at, outer in enumerate(inputs[:data]):
            is_vector = outer.shape is not None and len(outer.shape) == 1
            inner[at] = outer if is_vector else _stacked(inner[at], length)
        inner[data:states] = map(_joined, inner[data:states], results[outputs:])
        return [*inner, *(_stacked(x, length) for x in results[:outputs]), *inner[data:states]]


class WhileLoop(ControlFlow):
    """Its subgraphs are the condition and the body; its results the outputs and the variables."""

    name, _locations = "_while_loop", ("cond_input_locs", "func_input_locs")

    def _output_counts(self, node: Node) -> list[int]:
        given = node.attributes
        count = given["num_out_data"] + len(given["func_var_locs"])
        fits = all(at < len(given["func_input_locs"]) for at in given["func_var_locs"])
        return [1, count] * (fits and count == given["num_outputs"])

    def loop_variables(self, node: Node) -> Places:
        return [node.attributes["func_input_locs"][at] for at in node.attributes["func_var_locs"]]

    def bind(self, node: Node) -> Callable[..., Any]:
        (condition, body), places = self._bodies(node), self.loop_variables(node)
        outputs, limit = node.attributes["num_out_data"], node.attributes["max_iterations"]

        def run(*inputs: Any) -> list[Any]:
            def with_(current: Sequence[Any]) -> list[Any]:
                new = dict(zip(places, current, strict=True))
                return [new.get(place, x) for place, x in enumerate(inputs)]

            def step(*current: Any) -> tuple[list[Any], list[Any]]:
                results = body(with_(current))
                return results[:outputs], results[outputs:]

            first = [inputs[place] for place in places]
            stacked, last = control_flow.while_loop(
                lambda *current: condition(with_(current))[0], step, first, limit
            )
            return [*(stacked or (self._without_steps(node, inputs) if outputs else ())), *last]

        return run

    def infer(self, node: Node, inputs: Sequence[Known]) -> Sequence[Known]:
        outputs, limit = node.attributes["num_out_data"], node.attributes["max_iterations"]
        inner, variables = list(inputs), self.loop_variables(node)
        for graph, places in zip(node.subgraphs, self.places(node), strict=True):
            results = _infer_through(graph, places, inner)
        for place, result in zip(variables, results[outputs:], strict=True):
            inner[place] = _joined(inner[place], result)
        stacked = [_stacked(x, limit) for x in results[:outputs]]
        return [*inner, *stacked, *(inner[place] for place in variables)]


class Cond(ControlFlow):
    """Its subgraphs are the condition and the two branches."""

    name, _locations = "_cond", ("cond_input_locs", "then_input_locs", "else_input_locs")

    def _output_counts(self, node: Node) -> list[int]:
        return [1, *[node.attributes["num_outputs"]] * 2]

    def bind(self, node: Node) -> Callable[..., Any]:
        condition, then, otherwise = self._bodies(node)
        return lambda *inputs: (then if condition(inputs)[0] else otherwise)(inputs)

    def infer(self, node: Node, inputs: Sequence[Known]) -> Sequence[Known]:
        inner, pairs = list(inputs), zip(node.subgraphs, self.places(node), strict=True)
        _, then, otherwise = (_infer_through(graph, places, inner) for graph, places in pairs)
        return [*inner, *map(_joined, then, otherwise)]


GRAPH_OPS.update({op.name: op for op in (Foreach(), WhileLoop(), Cond())})
