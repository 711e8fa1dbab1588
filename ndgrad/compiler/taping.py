"""A segment as one node of the tape.

One node cannot serve every case as ordinary ones do: higher derivatives, a backward pass from only
some results, a sparse gradient, or a write to what it needs. Then it is *split* into the nodes that
ordinary calls would have left, so that results and errors are theirs.
"""

from __future__ import annotations

import heapq
import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.autograd.gradients import before_backward
from ndgrad.autograd.sweep import Sweep
from ndgrad.compiler import saving
from ndgrad.compiler.calls import Numbers
from ndgrad.compiler.executable import Compiled
from ndgrad.core.array import Array, Variable
from ndgrad.core.backend import Buffer, Xp
from ndgrad.core.capture import uncaptured
from ndgrad.core.spec import Spec, spec_of
from ndgrad.core.storage import Sparse
from ndgrad.core.tape import Node, Source, Version, Wrt
from ndgrad.operator.backward import FLAT, PART, Backward, attach_part, next_order, record_call

if TYPE_CHECKING:
    from ndgrad.compiler.segment import Segment

_FUSED = Backward("_backward_fused", lambda xp, wrt, dy, replay: replay.backward(xp, wrt, dy))
_SAME = Backward("_backward_fused", lambda xp, wrt, dy: dy)
for _backward in (_FUSED, _SAME):
    _backward.route("any", ..., gives="default")(_backward.kernel)

_irregular: weakref.WeakSet[Replay] = weakref.WeakSet()  # those that a pass must look at first


def _node(backward: Backward, spec: Spec, parents: Sequence[Source | None], *params: Any) -> Node:
    node = Node()
    node.order, node.backward, node.params, node.parents = next_order(), backward, params, parents
    node.spec, node.outputs, node.saved, node.stamps = spec, None, (), ()
    return node


class Taping:
    """How the runs of a segment are recorded. `heads` are its outputs that gradients can reach."""

    def __init__(self, segment: Segment, heads: list[int]) -> None:
        self.segment, self.heads = segment, heads
        self.reach = saving.reach(segment, heads)
        self.saved = saving.choose(segment, self.reach.calls)
        self.extra = [x for x in self.saved.kept if x >= 0 and x not in segment.outputs]
        places = {x: i for i, x in enumerate((*segment.outputs, *self.extra))}
        self._heads, self._kept = (
            [places[x] for x in heads],
            [places.get(x, x) for x in self.saved.kept],
        )
        # The tape gives zeros for a result that no gradient reaches, and these are empty.
        self._absent = [spec_of((0,), np.dtype(bool), "default", segment.ctx)] * len(heads)
        self._covers: dict[frozenset[int], bool] = {}
        self._backwards: dict[Hashable, tuple[Compiled, list[int | None], list[int | None]]] = {}

    def record(
        self, inputs: Sequence[Array], outputs: list[Array], extra: list[Buffer], numbers: Numbers
    ) -> None:
        replay = Replay(self, [x._source for x in inputs], numbers)
        heads = [outputs[i] for i in self._heads]
        parents = [inputs[~value]._source for value in self.reach.inputs]
        if behind := self.reach.behind_flat:
            parents.append(_node(FLAT, heads[0]._spec, [inputs[~x]._source for x in behind]))
        node = _node(_FUSED, heads[0]._spec, parents, replay)
        replay.order, warning, stamps = node.order, weakref.ref(replay), []
        for place in self._kept:
            if place >= len(outputs):
                replay.kept.append((extra[place - len(outputs)], [0, -1]))
                continue
            array = outputs[place] if place >= 0 else inputs[~place]
            version = array._version
            while len(version) > 2 and version[-1]() is None:
                version.pop()
            version.append(warning)
            version[1] = version[0]
            stamps.append((0, version, version[0]))
            replay.kept.append((array._data, version))
        node.stamps = stamps
        if len(heads) == 1:
            heads[0]._source = node
            return
        node.outputs = [head._spec for head in heads]
        for position, head in enumerate(heads):
            attach_part(node, position, head)
        node.outputs = self._absent
        _irregular.add(replay)

    def covers(self, positions: frozenset[int]) -> bool:
        """Whether a pass from these heads goes wherever one from all would."""
        if positions not in self._covers:
            some = saving.reach(self.segment, [self.heads[i] for i in positions])
            self._covers[positions] = some == self.reach
        return self._covers[positions]

    def backward(
        self, repeats: tuple[tuple[int, ...] | None, ...], wanted: tuple[bool, ...]
    ) -> tuple[Compiled, list[int | None], list[int | None]]:
        """The code; where each input's gradient is among its outputs and then the head gradients;
        and for each output, the input whose gradient buffer may take it."""
        if (repeats, wanted) not in self._backwards:
            graph = self.segment.lowering(self.saved.kept)
            seeds = [
                (head, graph.input(self.segment.specs[head], axes))
                for head, axes in zip(self.heads, repeats, strict=True)
                if axes is not None
            ]
            graph.compute(self.saved.recomputed)
            inputs = [
                x for x, is_wanted in zip(self.reach.inputs, wanted, strict=False) if is_wanted
            ]
            found = graph.differentiate(self.reach.calls, seeds, inputs)
            given = [seed.view for _, seed in seeds]
            new = {x.view: x for x in found.values() if x.view not in given}
            places = {view: i for i, view in enumerate([*new, *given])}
            where = [places[found[x].view] if x in found else None for x in self.reach.inputs]
            takers = [where.index(i) if where.count(i) == 1 else None for i in range(len(new))]
            self._backwards[repeats, wanted] = graph.compiled([*new.values()], True), where, takers
        return self._backwards[repeats, wanted]


class Replay:
    """What one run of a segment keeps for its backward pass."""

    __slots__ = ("__weakref__", "kept", "numbers", "order", "sources", "split", "taping")
    order: int

    def __init__(self, taping: Taping, sources: list[Source | None], numbers: Numbers) -> None:
        self.taping, self.sources, self.numbers = taping, sources, numbers
        self.kept: list[tuple[Any, Version]] = []
        self.split: list[Source] | None = None  # the ordinary nodes of the heads

    def __call__(self) -> None:
        """Split, as must happen before a write to what is kept."""
        if self.split is None:
            self.split = self._ordinary_nodes(self.sources)
            _irregular.add(self)

    def backward(self, xp: Xp, wrt: Wrt, dy: Any) -> list[Any]:
        dys = [None if x.shape == (0,) else x for x in dy] if type(dy) is list else [dy]
        if any(isinstance(x, Sparse) for x in dys):
            return self._sparse_backward(wrt, dys)
        repeats = tuple([None if x is None else _repeated_axes(x) for x in dys])
        code, where, takers = self.taping.backward(repeats, tuple([x is not None for x in wrt]))
        given = [x for x in dys if x is not None]
        compact = [_compact(xp, x) for x in given]
        out = [None if i is None else wrt[i].out for i in takers]  # type: ignore[union-attr]
        buffers = [*(data for data, _ in self.kept), *self.numbers.buffers, *compact]
        found = code.run(buffers, out) + given
        return [None if i is None else found[i] for i in where] + [None] * (len(wrt) - len(where))

    def _sparse_backward(self, wrt: Wrt, dys: list[Any]) -> list[Any]:
        """A pass of its own over ordinary nodes, whose sparse routes keep the gradients sparse."""
        leaves: list[Source | None] = [None] * len(self.sources)
        for value, source in zip(self.taping.reach.inputs, wrt, strict=False):
            if source is not None:
                leaf = leaves[~value] = object.__new__(Variable)
                leaf.spec, leaf.parents = source.spec, ()
        heads = zip(self._ordinary_nodes(leaves), dys, strict=True)
        seeds = [(head, dy) for head, dy in heads if head is not None and dy is not None]
        sweep = Sweep([head for head, _ in seeds])
        for head, dy in seeds:
            sweep.add(head, dy)
        sweep.run(retain_graph=True)
        found = [sweep.gradients.get(leaves[~x]) for x in self.taping.reach.inputs]  # type: ignore[arg-type]
        return found + [None] * (len(wrt) - len(found))

    def _ordinary_nodes(self, sources: Sequence[Source | None]) -> list[Any]:
        """Those of the heads. What they save is computed again from what was kept."""
        segment, saved = self.taping.segment, self.taping.saved
        kept = dict(zip(saved.kept, self.kept, strict=True))
        arrays: dict[int, Any] = {}
        for value, spec in segment.specs.items():
            kind = segment.makers[value].array_class if value >= 0 else segment.classes[~value]
            array = arrays[value] = object.__new__(kind)
            array._data, array._version = kept.get(value) or (None, [0, -1])
            array._ctx, array._spec, array._source = spec.ctx, spec, None
        nodes: list[Node] = []
        for i, source in enumerate(sources):
            if source is not None and ~i in segment.recorded:  # even if it has been freed since
                nodes.append(_node(_SAME, source.spec, (source,)))
                arrays[~i]._source = nodes[-1]
        again = set(saved.recomputed)
        for call in segment.calls:
            if call in again:
                with uncaptured():
                    call.replay(arrays, self.numbers, "its fused node was split")
            elif call.recorded:
                inputs = [arrays.get(value) for value in call.arguments]  # type: ignore[arg-type]
                params = call.own(self.numbers.values) if call.has_numbers else call.checked
                results = [arrays[value] for value in call.results]
                storages = [None if x is None else x._data for x in inputs]
                result = results if call.is_list else results[0]
                record_call(call.operator.gradient, inputs, storages, params, result)
            made = [node for value in call.results if (node := arrays[value]._source) is not None]
            nodes += [*made[0].parents, *made] if made and made[0].backward is PART else made
        for i, node in enumerate(nodes, 1):  # they take the place of the fused node in time, too
            node.order = self.order - 1 + i / (len(nodes) + 1)  # type: ignore[assignment]
        return [arrays[head]._source for head in self.taping.heads]


def _repeated_axes(dy: Buffer) -> tuple[int, ...]:
    """The gradient of a sum is a view that repeats its entries."""
    return () if dy.flags.c_contiguous else tuple([i for i, x in enumerate(dy.strides) if not x])


def _compact(xp: Xp, dy: Buffer) -> Buffer:
    if axes := _repeated_axes(dy):
        dy = dy[tuple([slice(1 if axis in axes else None) for axis in range(dy.ndim)])]
    return xp.ascontiguousarray(dy)


def _split_where_needed(heads: Sequence[Source], create_graph: bool) -> None:
    """Visit the tape from its end, so that a fused node comes after all its results that count."""
    if not (create_graph or _irregular):
        return
    waiting: list[tuple[float, int, Node]] = []
    seen: set[Source | None] = set()
    parts: dict[Source | None, list[Node]] = {}

    def visit(sources: Sequence[Source | None]) -> None:
        for node in sources:
            if type(node) is Node and node.parents is not None and node not in seen:
                seen.add(node)
                heapq.heappush(waiting, (-node.order, id(node), node))

    visit(heads)
    while waiting:
        node = heapq.heappop(waiting)[2]
        parents = node.parents or ()
        if node.backward is PART:
            parts.setdefault(parents[0], []).append(node)
        elif node.backward is _FUSED:
            (replay,) = node.params
            ends = {part.params[0]: part for part in parts.get(node, ())} or {0: node}
            if create_graph or replay.split or not replay.taping.covers(frozenset(ends)):
                replay()
                parents = [replay.split[position] for position in ends]
                for end, parent in zip(ends.values(), parents, strict=True):
                    end.backward, end.parents, end.params, end.stamps = _SAME, (parent,), (), ()
        visit(parents)


before_backward.append(_split_where_needed)
