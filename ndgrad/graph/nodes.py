"""Nodes, edges and graphs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ndgrad.core.dtypes import DType, Shape
from ndgrad.operator.dispatch import ForwardCall
from ndgrad.operator.plan import UNKNOWN

MAX_RESULTS = 1 << 18  # of one node; and of all the nodes of a file, beyond the first of each

Attributes: TypeAlias = Mapping[str, Any]

next_order = itertools.count().__next__


class Known(NamedTuple):
    """What is known of an array. None is unknown, and so is a size of `UNKNOWN`."""

    shape: Shape | None = None
    dtype: DType | None = None
    stype: str = "default"

    @property
    def has_shape(self) -> bool:
        return self.shape is not None and UNKNOWN not in self.shape


class Op:
    """What a node calls. Its methods take the node, for its attributes and inputs."""

    name: str

    def bind(self, node: Node) -> Callable[..., Any]:
        """A function of the node's input arrays, which gives its result or a list of them."""
        raise NotImplementedError

    def input_names(self, node: Node) -> Sequence[str]:
        return [f"arg{position}" for position in range(len(node.inputs))]

    def count_outputs(self, node: Node) -> int:
        return 1

    def output_name(self, node: Node, index: int) -> str:
        return "output" if node.num_outputs == 1 else f"output{index}"

    def auxiliary(self, node: Node) -> Collection[int]:
        """The positions of the inputs that the call updates, and training does not."""
        return ()

    def infer(self, node: Node, inputs: Sequence[Known]) -> Sequence[Known] | None:
        """What follows for the inputs and then the results, or None to ask the operators."""
        return None


class Recorded(Op):
    """A call as a hook saw it, without its arrays. The inputs that were None have no edges."""

    def __init__(self, call: ForwardCall, num_outputs: int = 1) -> None:
        self.operator, self.params, self.ctx = call.operator, call.params, call._ctx
        self.name, self.num_outputs = call.operator.name, num_outputs
        self.present = [x is not None for x in call.inputs]

    def bind(self, node: Node) -> Callable[..., Any]:
        def replay(*arrays: Any) -> Any:
            remaining = iter(arrays)
            inputs = [next(remaining) if present else None for present in self.present]
            return self.operator._call(inputs, self.params, None, self.ctx)

        return replay

    def count_outputs(self, node: Node) -> int:
        return self.num_outputs


class Node:
    """A call of `op`, or a variable if that is None.

    `attributes` are the call's other arguments, as Python values. `annotations` are texts that the
    call does not see, such as `__lr_mult__`. Loops and branches have `subgraphs`.
    """

    __slots__ = (
        "annotations", "attributes", "inputs", "name", "num_outputs", "op", "order", "subgraphs",
    )  # fmt: skip

    def __init__(
        self,
        op: Op | None,
        name: str,
        inputs: Iterable[Edge] = (),
        attributes: Attributes | None = None,
        annotations: Mapping[str, str] | None = None,
        subgraphs: Sequence[Graph] = (),
    ) -> None:
        self.op, self.name, self.inputs, self.subgraphs = op, name, tuple(inputs), subgraphs
        self.attributes: Attributes = attributes or {}
        self.annotations = dict(annotations or {})
        self.order = next_order()  # later nodes have higher numbers
        self.num_outputs: int = 1 if op is None else op.count_outputs(self)
        if not 0 < self.num_outputs <= MAX_RESULTS:
            raise ValueError(f"it cannot have {self.num_outputs} results")

    @property
    def op_name(self) -> str:
        """As in a graph file, where a variable's is "null"."""
        return "null" if self.op is None else self.op.name

    @property
    def outputs(self) -> list[Edge]:
        return [Edge(self, index) for index in range(self.num_outputs)]

    def replace(self, **changes: Any) -> Node:
        """A new node, with these of the constructor's arguments changed."""
        keys = "op", "name", "inputs", "attributes", "annotations", "subgraphs"
        return Node(**{key: getattr(self, key) for key in keys} | changes)

    def __repr__(self) -> str:
        return f"<Node {self.name}: {self.op_name}>"


class Edge(NamedTuple):
    """One result of a node."""

    node: Node
    position: int = 0

    @property
    def name(self) -> str:
        """As MXNet lists it: a variable's own name, or one such as `fc1_output`."""
        node = self.node
        suffix = "" if node.op is None else f"_{node.op.output_name(node, self.position)}"
        return node.name + suffix


def variable(name: str, annotations: Mapping[str, str] | None = None) -> Edge:
    return Edge(Node(None, name, annotations=annotations))


class Graph:
    """The nodes behind some outputs, each after its inputs, in MXNet's depth-first order."""

    unused: frozenset[str] = frozenset()  # variables of its file that no output reads

    def __init__(self, outputs: Iterable[Edge]) -> None:
        self.outputs = tuple(outputs)
        self.nodes = ordered(self.outputs)
        self.inferred: dict[str, list[Known]] = {}  # what a loop or a branch knows of its subgraph

    @functools.cached_property
    def variables(self) -> dict[str, Node]:
        """The first variable of each name. Running takes arrays in this order."""
        found: dict[str, Node] = {}
        for node in self.nodes:
            if node.op is None:
                found.setdefault(node.name, node)
        return found

    @functools.cached_property
    def auxiliary(self) -> list[str]:
        """The variables that operators update, and training does not."""
        updated = {
            source.name
            for node in self.nodes
            for position in (node.op.auxiliary(node) if node.op else ())
            if (source := node.inputs[position].node).op is None
        }
        return [name for name in self.variables if name in updated]

    @functools.cached_property
    def arguments(self) -> list[str]:
        """The other variables."""
        auxiliary = set(self.auxiliary)
        return [name for name in self.variables if name not in auxiliary]

    @functools.cached_property
    def first_slots(self) -> dict[Node, int]:
        """See `slot`."""
        of_variable = {name: slot for slot, name in enumerate(self.variables)}
        slots, count = {}, len(of_variable)
        for node in self.nodes:
            slots[node] = of_variable[node.name] if node.op is None else count
            count += 0 if node.op is None else node.num_outputs
        return slots

    @property
    def num_slots(self) -> int:
        return max((slot + node.num_outputs for node, slot in self.first_slots.items()), default=0)

    def slot(self, edge: Edge) -> int:
        """A number for each distinct value: the variables in order, and then the results."""
        return self.first_slots[edge.node] + edge.position

    def rewritten(self, rewrite: Callable[[Node, Node], Sequence[Edge] | None]) -> Graph:
        """The graph with each node's results replaced by `rewrite(original, node)`, unless None.

        `node` is the original on inputs that have been rewritten.
        """
        new: dict[Node, Sequence[Edge]] = {}
        for original in self.nodes:
            inputs = tuple(new[source][position] for source, position in original.inputs)
            node = original if inputs == original.inputs else original.replace(inputs=inputs)
            new[original] = rewrite(original, node) or node.outputs
        return Graph(new[source][position] for source, position in self.outputs)


def ordered(
    outputs: Iterable[Edge], follow: Callable[[Node], Iterable[Edge]] = lambda node: node.inputs
) -> list[Node]:
    """The nodes that are reached from `outputs` along the edges that `follow` gives."""
    nodes: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    waiting = [iter(outputs)]
    while waiting:
        for node, _ in waiting[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                waiting.append(iter(follow(node)))
                break
        else:
            waiting.pop()
            if path:
                nodes.append(path.pop())
    return nodes
