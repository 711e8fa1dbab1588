"""The shape, dtype and storage type of every edge, without data."""

from __future__ import annotations

import functools
import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ndgrad.core.dtypes import FLOAT16, FLOAT32, DType, as_dtype
from ndgrad.core.errors import INPUT_ERRORS, naming, reworded
from ndgrad.graph import shapes
from ndgrad.graph.abstract import Outcome, evaluate, evaluate_without_shapes
from ndgrad.graph.attributes import check_limits, declared
from ndgrad.graph.conventions import BATCH_NORM
from ndgrad.graph.nodes import Edge, Graph, Known, Node

# From a node, its inputs and its results: what follows for the inputs and then the results.
Rule: TypeAlias = Callable[[Node, list[Known], list[Known]], Sequence[Known]]


class Inference:
    """What is known of a graph's arrays. Index it by an edge, or by the name of a variable."""

    def __init__(self, graph: Graph, given: Mapping[str, Known]) -> None:
        self.graph = graph
        self._variables = {name: slot for slot, name in enumerate(graph.variables)}
        self._known = [Known()] * graph.num_slots
        for name, slot in self._variables.items():
            with naming(name):
                own, told = declared(graph.variables[name]), given.get(name, Known())
                self._known[slot] = Known(
                    told.shape if told.has_shape else shapes.merged(told.shape, own.shape),
                    told.dtype or own.dtype,
                    told.stype if name in given else own.stype,
                )
        self._calls = [node for node in graph.nodes if node.op is not None]
        self._slots = [list(map(graph.slot, (*node.inputs, *node.outputs))) for node in self._calls]
        self._touching: list[list[int]] = [[] for _ in self._known]
        for number, slots in enumerate(self._slots):
            for slot in slots:
                self._touching[slot].append(number)
        self._outcomes: dict[tuple[object, ...], Outcome] = {}

    def __getitem__(self, key: Edge | str) -> Known:
        return self._known[self._variables[key] if isinstance(key, str) else self.graph.slot(key)]

    def _settle(self, rule: Rule, numbers: Iterable[int]) -> None:
        """Apply `rule` to these calls and to all that this affects, forwards and backwards."""
        waiting, direction = set(numbers), 1
        while waiting:
            sweep = sorted(direction * number for number in waiting)
            while sweep:
                number = abs(heapq.heappop(sweep))
                waiting.remove(number)
                for slot in self._apply(rule, number):
                    is_input = slot < self.graph.first_slots[self._calls[number]]
                    for other in self._touching[slot]:
                        if other not in waiting and (other != number or is_input):
                            waiting.add(other)
                            if (other - number) * direction > 0:
                                heapq.heappush(sweep, direction * other)
            direction = -direction

    def _apply(self, rule: Rule, number: int) -> list[int]:
        """The slots of which one call tells more."""
        node, slots, changed = self._calls[number], self._slots[number], []
        known, count = [self._known[slot] for slot in slots], len(node.inputs)
        assert node.op is not None
        try:
            found = node.op.infer(node, known[:count]) or rule(node, known[:count], known[count:])
            for position, (slot, new) in enumerate(zip(slots, found, strict=True)):
                old = self._known[slot]
                if new is not old:
                    shape = shapes.merged(old.shape, new.shape)
                    if position < count:
                        new = Known(shape, old.dtype or new.dtype, old.stype)
                    else:
                        new = Known(shape, new.dtype or old.dtype, new.stype)
                    if new != old or (old.dtype is None and new.dtype):  # float64 == None
                        check_limits(shape or ())
                        self._known[slot] = new
                        changed.append(slot)
        except INPUT_ERRORS as error:
            raise reworded(error, f"{node.name}: {error}") from error
        return changed

    def _remembered(self, how: Callable[..., Outcome], node: Node, *args: Sequence[Any]) -> Outcome:
        key = how, node.op, repr(node.attributes), *map(tuple, args)
        if key not in self._outcomes:
            assert node.op is not None
            self._outcomes[key] = how(node.op.bind(node), *args)
        return self._outcomes[key]

    def _shape_rule(self, node: Node, inputs: list[Known], results: list[Known]) -> list[Known]:
        run = functools.partial(self._remembered, evaluate, node)
        return shapes.refine(node, inputs, results, run)

    def _result_dtypes(self, node: Node, inputs: Sequence[Known]) -> list[DType | None]:
        outcome = self._remembered(evaluate_without_shapes, node, inputs)
        if outcome.results is not None and len(outcome.results) == node.num_outputs:
            return [known.dtype for known in outcome.results]
        if isinstance(outcome.error, TypeError) and "dtype" in str(outcome.error):
            raise outcome.error
        usual = _named_dtype(node) or next(
            (inputs[i].dtype for i in _data_positions(node)), FLOAT32
        )
        return [usual] * node.num_outputs

    def _dtype_rule(self, node: Node, inputs: list[Known], results: list[Known]) -> list[Known]:
        if inputs and all(x.has_shape and x.dtype for x in inputs):
            exact = self._shape_rule(node, inputs, results)
            if all(x.dtype for x in exact):  # or else the operator is opaque
                return exact
        dtypes, wanted = [x.dtype for x in inputs], results[0].dtype
        if any(dtype is None for dtype in dtypes):
            data = _data_positions(node)
            shared = next((dtypes[i] for i in data if dtypes[i]), None)
            if node.op_name in ("Embedding", "_contrib_SparseEmbedding"):
                shared = shared or _named_dtype(node) or FLOAT32
            elif BATCH_NORM.fullmatch(node.op_name) and not dtypes[0]:
                shared = None
            elif not shared and _named_dtype(node):
                wanted = _named_dtype(node) if len(results) == 1 else wanted
            elif not shared and wanted and self._keeps_dtype(node):
                shared = wanted
            if not shared:
                return [*inputs, Known(dtype=wanted), *results[1:]]
            dtypes = [x or _companion(node, i, i in data, shared) for i, x in enumerate(dtypes)]
        pairs = zip(dtypes, inputs, strict=True)
        found = self._result_dtypes(node, [Known(None, x or FLOAT32, y.stype) for x, y in pairs])
        return [Known(dtype=x) for x in (*dtypes, *found)]

    def _keeps_dtype(self, node: Node) -> bool:
        trial = [Known(None, FLOAT16)] * len(node.inputs)
        results = self._remembered(evaluate_without_shapes, node, trial).results
        return not results or results[0].dtype == FLOAT16


def _named_dtype(node: Node) -> DType | None:
    named = node.attributes.get("dtype") or node.attributes.get("out_dtype")
    return as_dtype(named) if named else None


def _data_positions(node: Node) -> Sequence[int]:
    """Those of the inputs that are not indices or labels."""
    indices = getattr(getattr(node.op, "operator", None), "indices", ())
    if not indices:
        return range(len(node.inputs))
    return [position for position in range(len(node.inputs)) if position not in indices]


def _companion(node: Node, position: int, is_data: bool, dtype: DType) -> DType | None:
    """The dtype of an input that nobody has described, beside data of `dtype`."""
    if BATCH_NORM.fullmatch(node.op_name) and dtype == FLOAT16:
        return FLOAT32
    assert node.op is not None
    return dtype if is_data or node.op.input_names(node)[position] == "label" else None


def infer_dtypes(graph: Graph, given: Mapping[str, Known]) -> Inference:
    """The dtypes that follow from those `given` for variables. It needs no shapes."""
    inference = Inference(graph, given)
    inference._settle(inference._dtype_rule, range(len(inference._calls)))
    return inference


def infer(graph: Graph, given: Mapping[str, Known]) -> Inference:
    """All that follows from what is `given` and declared for variables.

    A variable whose dtype does not follow is float32. An error names the node that refused.
    """
    inference = infer_dtypes(graph, given)
    for slot in inference._variables.values():
        if inference._known[slot].dtype is None:
            inference._known[slot] = inference._known[slot]._replace(dtype=FLOAT32)
            inference._settle(inference._dtype_rule, inference._touching[slot])
    inference._settle(inference._shape_rule, range(len(inference._calls)))
    return inference
