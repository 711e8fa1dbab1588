"""What one node says about shapes that are partly unknown.

Operators infer forwards, from whole shapes. So the unknown sizes are given two trial values: a size
of a result is known if both agree on it, and one that moves with them can be solved backwards.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from ndgrad.core.dtypes import Shape
from ndgrad.graph.abstract import Outcome
from ndgrad.graph.attributes import partial_shape
from ndgrad.graph.conventions import BATCH_NORM, BROADCASTING
from ndgrad.graph.functions import FunctionOp
from ndgrad.graph.nodes import Known, Node
from ndgrad.operator.builtin import like_input
from ndgrad.operator.plan import UNKNOWN, Fusion

Evaluate: TypeAlias = Callable[[Sequence[Known], Sequence[bool]], Outcome]
Hole: TypeAlias = tuple[int, int]  # an input, and its axis of unknown size

_SMALL, _LARGE = 840, 1680  # which many strides and group counts divide
_MOST_HOLES = 64  # that are tried one at a time


def merged(a: Shape | None, b: Shape | None) -> Shape | None:
    """All that either says. They must agree."""
    if a is None or b is None or a == b:
        return b if a is None else a
    if len(a) != len(b) or any(UNKNOWN not in (m, n) and m != n for m, n in zip(a, b, strict=True)):
        shown = (tuple(max(size, 0) for size in shape) for shape in (a, b))
        raise ValueError("the shapes {} and {} do not agree".format(*shown))
    return tuple(map(max, a, b))


def _common(a: Shape | None, b: Shape | None) -> Shape | None:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else UNKNOWN for m, n in zip(a, b, strict=True))


def is_open(node: Node) -> bool:
    """Whether a node makes an array from nothing, and leaves its size for the graph to settle."""
    if node.inputs or not isinstance(node.op, FunctionOp) or node.op.name.startswith("_np"):
        return False
    if node.op.name == "_arange":
        return bool(node.attributes.get("infer_range")) and node.attributes.get("stop") is None
    shape = partial_shape(node.attributes.get("shape"))
    return "shape" in node.op.schema.attributes and not Known(shape).has_shape


def _shaped_like_result(node: Node) -> Sequence[int]:
    """The inputs that must have the shape of the first result."""
    name, operator = node.op_name, getattr(node.op, "operator", None)
    if name in BROADCASTING or name == "add_n":
        return range(len(node.inputs))
    if name == "where":
        return 1, 2
    if name in ("Cast", "amp_cast", "Dropout", "LeakyReLU") or BATCH_NORM.fullmatch(name):
        return (0,)
    entrywise = operator and operator.fusion is Fusion.ENTRYWISE and len(node.inputs) == 1
    return (0,) if entrywise or (operator and operator._infer is like_input) else ()


def refine(
    node: Node, inputs: Sequence[Known], results: Sequence[Known], evaluate: Evaluate
) -> list[Known]:
    """What follows for a node's inputs and then its results."""
    inputs, results = list(inputs), list(results)
    if is_open(node):
        shape = (UNKNOWN,) if node.op_name == "_arange" else node.attributes.get("shape")
        return [results[0]._replace(shape=partial_shape(shape))]
    if not all(x.has_shape for x in inputs):
        shape, alike = results[0].shape, _shaped_like_result(node)
        for position in alike:
            shape = merged(shape, inputs[position].shape)
        for position in alike:
            inputs[position] = inputs[position]._replace(shape=shape)
        results[0] = results[0]._replace(shape=shape)
    if all(x.has_shape for x in inputs):
        outcome = evaluate(inputs, [False] * len(inputs))
        if outcome.error is not None:
            raise outcome.error
        return [*inputs, *(outcome.results or results)]
    if inputs[0].shape is None:
        return [*inputs, *results]
    return _Trials(node, inputs, evaluate).refine(results)


class _Trials:
    """Calls of one node, with values for the unknown sizes of its inputs."""

    def __init__(self, node: Node, inputs: list[Known], evaluate: Evaluate) -> None:
        self.node, self.inputs, self.evaluate = node, inputs, evaluate
        self.sizes: dict[Hole, int] = {}  # those that have been found
        self.holes = [
            (position, axis)
            for position, known in enumerate(inputs)
            for axis, size in enumerate(known.shape or ())
            if size == UNKNOWN
        ]

    def _filled(self, sizes: dict[Hole, int], rest: int) -> list[Known]:
        def size_of(hole: Hole, size: int) -> int:
            return sizes.get(hole, rest) if size == UNKNOWN else size

        return [
            x._replace(shape=x.shape and tuple(size_of((i, a), n) for a, n in enumerate(x.shape)))
            for i, x in enumerate(self.inputs)
        ]

    def _run(self, sizes: dict[Hole, int], rest: int = _SMALL) -> Outcome:
        guessed = [position > 0 and not x.has_shape for position, x in enumerate(self.inputs)]
        return self.evaluate(self._filled(self.sizes | sizes, rest), guessed)

    def refine(self, results: list[Known]) -> list[Known]:
        if self._run({}).error is not None and len(self.holes) <= _MOST_HOLES:
            self._match_other_inputs()
        small, large = self._run({}), self._run({}, _LARGE)
        if small.results and large.results and len(self.holes) <= _MOST_HOLES:
            for index, known in enumerate(results):
                moving = _common(small.results[index].shape, large.results[index].shape) or ()
                for axis, size in enumerate(merged(known.shape, moving) or () if moving else ()):
                    if moving[axis] == UNKNOWN != size:
                        self._solve(index, axis, size)
            small, large = self._run({}), self._run({}, _LARGE)
        found = [
            x._replace(shape=merged(x.shape, _common(a, b)))
            for x, a, b in zip(
                self._filled(self.sizes, UNKNOWN), small.shapes, large.shapes, strict=True
            )
        ]
        if small.results and large.results:
            pairs = zip(small.results, large.results, strict=True)
            results = [a._replace(shape=_common(a.shape, b.shape)) for a, b in pairs]
        return found + results

    def _match_other_inputs(self) -> None:
        """Take the sizes that other inputs have on the same axis, where nothing else will do."""
        guesses = {}
        for position, axis in self.holes:
            rank = len(self.inputs[position].shape or ())
            others = (x.shape[axis] for x in self.inputs if x.shape and len(x.shape) == rank)
            if (size := max(others)) != UNKNOWN:
                guesses[position, axis] = size
        if guesses and self._run(guesses).results:
            self.sizes = {
                hole: size
                for hole, size in guesses.items()
                if self._run(guesses | {hole: _LARGE}).error is not None
            }

    def _solve(self, index: int, axis: int, wanted: int) -> None:
        """Find the unknown sizes that make one size of a result `wanted`."""

        def size_with(holes: Collection[Hole], value: int) -> int | None:
            results = self._run(dict.fromkeys(holes, value)).results
            return results[index].shape[axis] if results else None  # type: ignore[index]

        start = size_with((), 0)
        alone = {hole: size_with([hole], _LARGE) for hole in self.holes if hole not in self.sizes}
        causes = [hole for hole, size in alone.items() if size not in (None, start)]
        # Both directions of a recurrent layer have one input size. Other sums are ambiguous.
        if len(causes) > 1 and self.node.op_name != "_rnn_param_concat":
            return
        causes = causes or [hole for hole, size in alone.items() if size is None]  # tied ones
        end = size_with(causes, _LARGE)
        if start is not None and end is not None and end != start:
            value = _SMALL + (wanted - start) * (_LARGE - _SMALL) // (end - start)
            near = [size_with(causes, size) == wanted for size in (value - 1, value, value + 1)]
            if value > 0 and near == [False, True, False]:  # a stride leaves several solutions
                self.sizes |= dict.fromkeys(causes, value)
