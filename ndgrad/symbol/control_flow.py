"""Loops and branches on symbols. Each body is called once, and becomes a subgraph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ndgrad.core.errors import InvalidTypeError, InvalidValueError, naming
from ndgrad.core.nesting import Layout, regroup
from ndgrad.graph import Edge, Graph, Node, call, find_op, variable
from ndgrad.graph.nodes import next_order, ordered
from ndgrad.name import NameManager
from ndgrad.operator.arguments import as_int
from ndgrad.symbol.symbol import Symbol, annotations_for, flatten_outputs


def _edges(caller: str, what: str, nested: object) -> tuple[list[Edge], Layout]:
    symbols, layout = flatten_outputs(nested)
    if not all(isinstance(each, Symbol) for each in symbols):
        raise InvalidTypeError(f"{caller}: {what} must be a Symbol or nested lists of them")
    return [each._outputs[0] for each in symbols], layout


class _Builder:
    """The node for one loop or branch. What is made after this object is inside it."""

    def __init__(self, caller: str, name: str, example: object) -> None:
        self.caller, self.start = caller, next_order()
        self.name: str = NameManager.current.get(None, f"_{name}")
        symbols = (x for x in flatten_outputs(example)[0] if isinstance(x, Symbol))
        self.kind = type(next(symbols, Symbol([])))
        self.inputs: list[Edge] = []
        self.subgraphs: list[Graph] = []
        self._places: dict[Edge | str, int] = {}  # among the inputs; variables go by name

    def stand_ins(self, what: str, nested: object) -> Any:
        """Variables for values that change from step to step. They become the next inputs."""
        edges, layout = _edges(self.caller, what, nested)
        made = [variable(f"{self.name}_input{len(self.inputs) + i}") for i in range(len(edges))]
        for edge, stand_in in zip(edges, made, strict=True):
            self._places[stand_in.name] = len(self.inputs)
            self.inputs.append(edge)
        return self.symbols(made, layout)

    def symbols(self, edges: Sequence[Edge], layout: Layout) -> Any:
        return regroup((self.kind([edge]) for edge in edges), layout)

    def add_subgraph(self, outputs: Sequence[Edge]) -> list[int]:
        """Cut out what gives `outputs`. It returns the input for each variable of the subgraph."""
        copies: dict[Node, Node] = {}
        variables: dict[int, Edge] = {}

        def is_inside(node: Node) -> bool:
            return node.op is not None and node.order > self.start

        def inner(edge: Edge) -> Edge:
            if is_inside(edge.node):
                return Edge(copies[edge.node], edge.position)
            place = self._places.setdefault(edge if edge.node.op else edge.name, len(self.inputs))
            if place == len(self.inputs):
                self.inputs.append(edge)
            if place not in variables:
                notes = None if edge.node.op else edge.node.annotations
                name = f"{self.name}_input{place}" if edge.node.op else edge.name
                variables[place] = variable(name, notes)
            return variables[place]

        for node in ordered(outputs, lambda node: node.inputs if is_inside(node) else ()):
            if is_inside(node):
                copies[node] = node.replace(inputs=map(inner, node.inputs))
        heads: list[Edge] = []
        for edge in map(inner, outputs):  # MXNet wants each output to have memory of its own
            is_shared = edge.node.op is None or edge in heads
            heads.append(
                call("_copy", f"{self.name}_copy{len(heads)}", [edge]) if is_shared else edge
            )
        self.subgraphs.append(Graph(heads))
        place_of = {edge.name: place for place, edge in variables.items()}
        return [place_of[name] for name in self.subgraphs[-1].variables]

    def locate(self, places: list[int], count: int) -> list[int]:
        """Which of a subgraph's variables stands for each of the first inputs."""
        where = {place: at for at, place in enumerate(places)}
        if not where.keys() >= set(range(count)):
            raise InvalidValueError(f"{self.caller}: the body must use all its data and states")
        return [where[place] for place in range(count)]

    def finish(self, **attributes: object) -> list[Edge]:
        op = find_op(f"_{self.caller}")
        assert op is not None
        with naming(self.caller):
            given = op.checked(attributes), annotations_for(None), self.subgraphs
            return Node(op, self.name, self.inputs, *given).outputs


def foreach(
    body: Callable[[Any, Any], tuple[Any, Any]], data: Any, init_states: Any, name: str = "foreach"
) -> tuple[Any, Any]:
    """Put in a graph a loop over the first axis of some data.

        for i in range(len(data)):
            outputs[i], states = body(data[i], states)

    `body` is called once, on symbols, to build the graph of a step. The number of steps follows the
    data at each run.

    Args:
        body: A function of a slice and the states, which returns the step's output and the new
            states. It must use all of the data and the states, and may use other symbols.
        data: A symbol, or a list of symbols of the same length along axis 0.
        init_states: The first states: a symbol, or a list of them.
        name: The stem of the node's name, which gets a number.

    Returns:
        The pair of the outputs, stacked along a new first axis, and the last states.

    Examples:
        >>> x, zero = mx.sym.var("x"), mx.sym.zeros((1,))
        >>> sums, _ = mx.sym.contrib.foreach(lambda row, s: (s + row, s + row), x, zero)
        >>> sums.eval(x=mx.nd.array([[1], [2], [3]]))[0].asnumpy().ravel()
        array([1., 3., 6.], dtype=float32)
    """
    builder = _Builder("foreach", name, data)
    rows = builder.stand_ins("data", data)
    data_end = len(builder.inputs)
    states = builder.stand_ins("init_states", init_states)
    states_end = len(builder.inputs)
    output, states = body(rows, states)
    outputs, output_layout = _edges("foreach", "the body's output", output)
    last, state_layout = _edges("foreach", "the body's states", states)
    if len(last) != states_end - data_end:
        raise InvalidValueError(
            f"foreach: the body gave {len(last)} of {states_end - data_end} states"
        )
    places = builder.locate(builder.add_subgraph(outputs + last), len(builder.inputs))
    results = builder.finish(
        in_data_locs=places[:data_end],
        in_state_locs=places[data_end:states_end],
        remain_locs=places[states_end:],
        num_out_data=len(outputs),
        num_outputs=len(outputs) + len(last),
    )
    stacked, last = results[: len(outputs)], results[len(outputs) :]
    return builder.symbols(stacked, output_layout), builder.symbols(last, state_layout)


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., tuple[Any, Any]],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Put in a graph a loop that runs for as long as a condition holds.

        while steps < max_iterations and cond(*loop_vars):
            outputs[steps], loop_vars = func(*loop_vars)

    `cond` and `func` are called once, on symbols, to build the graph of a step.

    Args:
        cond: A function of the loop variables that returns a symbol of one element. The loop ends
            when that is zero.
        func: A function of the loop variables that returns the step's output, or None, and the new
            loop variables, with the same shapes. It must use all of them.
        loop_vars: The first loop variables: a symbol, or a list of them.
        max_iterations: The largest number of steps. It is required.
        name: The stem of the node's name, which gets a number.

    Returns:
        The pair of the outputs and the last loop variables. The outputs are stacked along a new
        first axis of size `max_iterations`, with zeros for the steps not taken.
    """
    with naming("while_loop"):
        limit = as_int(max_iterations, "max_iterations", least=0)
    builder = _Builder("while_loop", name, loop_vars)
    current = builder.stand_ins("loop_vars", loop_vars)
    current, count = current if isinstance(current, list) else [current], len(builder.inputs)
    test, _ = _edges("while_loop", "the result of cond", cond(*current))
    output, new = func(*current)
    outputs, output_layout = _edges("while_loop", "the output", [] if output is None else output)
    last, variable_layout = _edges("while_loop", "loop_vars", new)
    if len(last) != count or not count:
        raise InvalidValueError(f"while_loop: func gave {len(last)} of {count} loop_vars")
    test_places, places = builder.add_subgraph(test), builder.add_subgraph(outputs + last)
    results = builder.finish(
        cond_input_locs=test_places,
        func_input_locs=places,
        func_var_locs=builder.locate(places, count),
        max_iterations=limit,
        num_out_data=len(outputs),
        num_outputs=len(outputs) + count,
    )
    stacked, last = results[: len(outputs)], results[len(outputs) :]
    return builder.symbols(stacked, output_layout), builder.symbols(last, variable_layout)


def cond(
    pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond"
) -> Any:
    """Put in a graph a choice between two computations, of which only one runs each time.

    Both functions are called once, to build their graphs.

    Args:
        pred: A symbol of one element.
        then_func: A function without arguments, which returns the symbol or the list of symbols to
            compute if `pred` is not zero.
        else_func: The same for when it is zero. It must give as many results, of the same shapes.
        name: The stem of the node's name, which gets a number.

    Returns:
        The chosen results, nested as `then_func` returns them.
    """
    builder = _Builder("cond", name, pred)
    test, _ = _edges("cond", "pred", pred)
    then, layout = _edges("cond", "the result of then_func", then_func())
    otherwise, _ = _edges("cond", "the result of else_func", else_func())
    if len(then) != len(otherwise):
        raise InvalidValueError(f"cond: the branches give {len(then)} and {len(otherwise)} results")
    results = builder.finish(
        cond_input_locs=builder.add_subgraph(test),
        then_input_locs=builder.add_subgraph(then),
        else_input_locs=builder.add_subgraph(otherwise),
        num_outputs=len(then),
    )
    return builder.symbols(results, layout)
