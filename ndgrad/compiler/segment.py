"""A sequence of deferred calls, and the compiled code that gives those results that are needed."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ndgrad.compiler import lowering, taping
from ndgrad.compiler import primitives as ops
from ndgrad.compiler.building import Builder
from ndgrad.compiler.calls import Deferred, Numbers, role
from ndgrad.compiler.executable import Compiled
from ndgrad.compiler.gradients import Gradients
from ndgrad.compiler.observing import is_intercepted
from ndgrad.compiler.symbolic import Namespace, Tensor
from ndgrad.compiler.targets import Target
from ndgrad.core.array import Array
from ndgrad.core.backend import Buffer
from ndgrad.core.spec import Spec
from ndgrad.operator.backward import FLAT

_new: Any = object.__new__


class Segment:
    """It gives the values in `live`, from arrays like `inputs`.

    A live view must share the memory of its base. So the base is an output in its place, and the
    view is *peeled*: taken afterwards, by an ordinary call.
    """

    def __init__(
        self,
        target: Target,
        calls: Sequence[Deferred],
        inputs: Sequence[Array],
        live: Sequence[int],
        heads: Iterable[int] = (),
    ) -> None:
        self.target, self.live, self.ctx = target, live, calls[0].specs[0].ctx
        self.signature = [(x._spec, role(x)) for x in inputs]
        self.classes = [x._result_class for x in inputs]
        self.specs = {~i: x._spec for i, x in enumerate(inputs)}
        self.recorded = {~i for i, x in enumerate(inputs) if role(x)}
        self.makers = {value: call for call in calls for value in call.results}
        self.count_numbers = calls[-1].numbers
        for call in calls:
            self.specs.update(zip(call.results, call.specs, strict=True))
            self.recorded.update(call.results if call.recorded else ())
        self.peeled: list[Deferred] = []
        outputs = set(live)
        for call in reversed(calls):
            if call.operator.view and not outputs.isdisjoint(call.results):
                outputs = outputs - {*call.results} | {*call.used}
                self.peeled.insert(0, call)
        self.outputs = sorted(value for value in outputs if value >= 0)
        self.calls = self.leading_to([*self.outputs, *heads])
        self.is_alone = sum(not call.operator.view for call in self.calls) <= 1
        self.layouts = [(self.makers[x].array_class, self.specs[x]) for x in self.outputs]

    def leading_to(self, values: Iterable[int], known: Collection[int] = ()) -> list[Deferred]:
        """The calls that compute some values from the inputs and from those that are `known`."""
        found: set[Deferred] = set()
        waiting = list(values)
        while waiting:
            call = self.makers.get(value := waiting.pop())
            if call and value not in known and call not in found:
                found.add(call)
                waiting += call.used
        return sorted(found, key=lambda call: call.length)

    def lowering(self, given: Sequence[int] | None = None) -> Lowering:
        """One that starts from some values, or else from the inputs."""
        return Lowering(self, [~i for i in range(len(self.classes))] if given is None else given)

    @functools.cached_property
    def tape(self) -> taping.Taping | None:
        heads = [value for value in self.outputs if value in self.recorded]
        return taping.Taping(self, heads) if heads else None

    @functools.cached_property
    def _forward(self) -> Compiled:
        graph = self.lowering()
        graph.compute(self.calls)
        extra = self.tape.extra if self.tape else []
        return graph.compiled(
            [graph.tensors[value] for value in (*self.outputs, *extra)], self.tape is not None
        )

    def fits(self, inputs: Sequence[Array]) -> bool:
        return [(x._spec, role(x)) for x in inputs] == self.signature

    def run(self, inputs: Sequence[Array], numbers: Numbers) -> list[Array]:
        """The live values, for inputs that fit."""
        if self.is_alone:
            return self.unfused(inputs, numbers, "it has no neighbour to fuse with")
        if is_intercepted():
            return self.unfused(inputs, numbers, "a hook must see each call")
        code, data = self._forward, [x._data for x in inputs]
        buffers = code.run([*data, *numbers.buffers, *code.prepared(inputs)])  # type: ignore[list-item]
        outputs = self.arrays(buffers)
        if self.tape:
            self.tape.record(inputs, outputs, buffers[len(outputs) :], numbers)
        return self.finished(inputs, outputs, numbers)

    def arrays(self, buffers: Sequence[Buffer]) -> list[Array]:
        """The outputs, on their buffers."""
        arrays = []
        for (kind, spec), data in zip(self.layouts, buffers):  # noqa: B905 (others may follow)
            array = _new(kind)
            array._data, array._ctx, array._spec = data, spec.ctx, spec
            array._version, array._source = [0, -1], None
            arrays.append(array)
        return arrays

    def finished(
        self, inputs: Sequence[Array], outputs: list[Array], numbers: Numbers
    ) -> list[Array]:
        """The live values, given the outputs."""
        if not self.peeled:
            return outputs
        arrays = {~i: x for i, x in enumerate(inputs)} | dict(
            zip(self.outputs, outputs, strict=True)
        )
        for call in self.peeled:
            call.replay(arrays, numbers, "its result is a view that is kept")
        return [arrays[value] for value in self.live]

    def unfused(
        self, inputs: Sequence[Array], numbers: Numbers, reason: str, more: Sequence[int] = ()
    ) -> list[Array]:
        """The live values, and then `more`, by ordinary calls."""
        arrays = {~i: x for i, x in enumerate(inputs)}
        for call, spent in self._replays:
            call.replay(arrays, numbers, reason)
            for value in spent.difference(more):
                del arrays[value]
        return [arrays[value] for value in (*self.live, *more)]

    @functools.cached_property
    def _replays(self) -> list[tuple[Deferred, set[int]]]:
        """Each call, with the values that it is the last to need."""
        needed, steps = set(self.live), []
        for call in sorted({*self.calls, *self.peeled}, key=lambda call: -call.length):
            steps.append((call, {*call.used} - needed))
            needed.update(call.used)
        return steps[::-1]


class Lowering:
    """A segment's values as tensors. It starts from those that are `given`, and the numbers."""

    def __init__(self, segment: Segment, given: Sequence[int]) -> None:
        self.segment, self.builder = segment, Builder(segment.target)
        self.xp = Namespace(self.builder)
        self.inputs: list[ops.Primitive] = []
        self.tensors = {value: self.input(segment.specs[value]) for value in given}
        self.numbers = {}
        for dtype in Numbers.DTYPES:
            view = self.builder.input((max(segment.count_numbers, 1),), dtype, ops.NUMBERS)
            self.inputs.append(view.node)
            self.numbers[dtype] = Tensor(self.xp, view)
        self.extras: dict[Deferred, object] = {}

    def input(self, spec: Spec, repeated: Sequence[int] = ()) -> Tensor:
        """A further input, whose buffer has one entry on the axes that are `repeated`."""
        stored = tuple([1 if axis in repeated else size for axis, size in enumerate(spec.shape)])
        view = self.builder.input(stored, spec.dtype)
        self.inputs.append(view.node)
        return self.xp.broadcast_to(Tensor(self.xp, view), spec.shape)

    def _operands(self, call: Deferred) -> tuple[list[Tensor | None], Sequence[Any]]:
        inputs = [self.tensors.get(value) for value in call.arguments]  # type: ignore[arg-type]
        if not call.has_numbers:
            return inputs, call.checked
        numbers = self.numbers[self.segment.specs[call.used[0]].dtype]
        return inputs, [numbers[i] for i in call.own(range(call.numbers))]

    def compute(self, calls: Iterable[Deferred]) -> None:
        for call in calls:
            operands = self._operands(call)
            done = lowering.forward(self.xp, call.operator, *operands, call.specs, call.recorded)
            self.extras[call] = done.extra
            self.tensors.update(zip(call.results, done.results, strict=True))

    def differentiate(
        self, calls: Sequence[Deferred], seeds: Iterable[tuple[int, Tensor]], wanted: Iterable[int]
    ) -> dict[int, Tensor]:
        """The gradients of those `wanted` inputs that the seeds reach through `calls`."""
        specs, wanted = self.segment.specs, list(wanted)
        gradients, active = Gradients(self.xp, specs), set(wanted)
        for call in calls:
            if call.operator.gradient is not FLAT and not active.isdisjoint(call.used):
                active.update(call.results)
        for value, seed in seeds:
            gradients.add(value, seed)
        for call in reversed(calls):
            found = [gradients.total(value) for value in call.results]
            if call.results[0] not in active or all(dy is None for dy in found):
                continue
            dys = [
                self.xp.zeros(spec.shape, spec.dtype) if dy is None else dy
                for dy, spec in zip(found, call.specs, strict=True)
            ]
            results: Any = [self.tensors.get(value) for value in call.results]
            saved = *self._operands(call), results, self.extras.get(call), call.is_list
            wrt = [specs[value] if value in active else None for value in call.arguments]
            terms = lowering.backward(self.xp, call.operator, lowering.Lowered(*saved), dys, wrt)
            for argument, term in zip(call.arguments, terms, strict=True):
                if argument is not None and term is not None:
                    gradients.add(argument, term)
        return {value: dx for value in wanted if (dx := gradients.total(value)) is not None}

    def compiled(self, outputs: Sequence[Tensor], is_taped: bool) -> Compiled:
        return Compiled(
            self.builder, self.inputs, [x.view for x in outputs], self.segment.ctx, is_taped
        )
