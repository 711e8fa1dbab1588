"""A segment and the backward pass that ends it, as one schedule that needs no tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ndgrad import autograd
from ndgrad.compiler import saving
from ndgrad.compiler.calls import Numbers
from ndgrad.compiler.executable import Compiled
from ndgrad.compiler.observing import is_intercepted
from ndgrad.compiler.segment import Segment
from ndgrad.core.array import Array, Variable
from ndgrad.core.tape import count_write


class Joint:
    """It runs a segment, and `backward` from the values `heads` with the gradients `seeds`."""

    def __init__(self, segment: Segment, heads: Sequence[int], seeds: Sequence[int | None]) -> None:
        self.segment, self.heads, self.seeds, self.fits = segment, heads, seeds, segment.fits
        self.reach = saving.reach(segment, heads)
        self.leaves = [~value for value in (*self.reach.inputs, *self.reach.behind_flat)]
        reached = {value for call in self.reach.calls for value in call.results}
        self.leaves_no_tape = reached >= segment.recorded.intersection(segment.outputs)
        self._codes: dict[tuple[str, ...], Compiled] = {}

    def variables(self, inputs: Sequence[Array]) -> list[Any] | None:
        """Those that get gradients. None if gradients go further, or their buffers are shared."""
        variables: list[Any] = [inputs[i]._source for i in self.leaves]
        buffers = {id(x.grad._version) for x in variables if type(x) is Variable}
        apart = buffers.isdisjoint([id(x._version) for x in inputs])
        return variables if apart and len(buffers) == len(variables) else None

    def run(self, inputs: Sequence[Array], numbers: Numbers) -> list[Array]:
        variables = self.variables(inputs)
        if variables is None or is_intercepted():
            return self.unfused(inputs, numbers, "its gradients cannot be written directly")
        requests = tuple([x.grad_req for x in variables])
        code = self._codes.get(requests) or self._compile(requests)
        buffers: list[Any] = [x._data for x in inputs] + numbers.buffers
        out: list[Any] = [None] * len(self.segment.outputs)
        for variable in variables:
            count_write(variable.grad._version)
            out.append(variable.grad._data)
            variable.fresh = True
        if "add" in requests:
            buffers += [x.grad._data for x in variables if x.grad_req == "add"]
        outputs = self.segment.arrays(code.run(buffers + code.prepared(inputs), out))
        return self.segment.finished(inputs, outputs, numbers)

    def unfused(self, inputs: Sequence[Array], numbers: Numbers, reason: str) -> list[Array]:
        given = [value for value in self.seeds if value is not None]
        arrays = self.segment.unfused(inputs, numbers, reason, [*self.heads, *given])
        count = len(self.segment.live)
        found = dict(zip([*self.heads, *given], arrays[count:], strict=True))
        autograd.backward([found[x] for x in self.heads], [found.get(x) for x in self.seeds])  # type: ignore[arg-type]
        return arrays[:count]

    def _compile(self, requests: tuple[str, ...]) -> Compiled:
        segment = self.segment
        graph = segment.lowering()
        graph.compute(segment.calls)
        xp, tensors = graph.xp, graph.tensors
        seeds = [
            (head, xp.ones_like(tensors[head]) if seed is None else tensors[seed])
            for head, seed in zip(self.heads, self.seeds, strict=True)
        ]
        found = graph.differentiate(self.reach.calls, seeds, self.reach.inputs)
        outputs = [tensors[value] for value in segment.outputs]
        for position, request in zip(self.leaves, requests, strict=True):
            dx = found[~position] if ~position in found else xp.zeros_like(tensors[~position])
            outputs.append(graph.input(segment.specs[~position]) + dx if request == "add" else dx)
        self._codes[requests] = graph.compiled(outputs, is_taped=False)
        return self._codes[requests]
