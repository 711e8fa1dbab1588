"""Calls that are kept without their arrays, to be made again or compiled."""

from __future__ import annotations

import marshal
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ndgrad.core.array import Array
from ndgrad.core.backend import quiet_context
from ndgrad.core.context import Context
from ndgrad.core.dtypes import FLOAT32, FLOAT64
from ndgrad.core.spec import Spec
from ndgrad.core.tape import mode
from ndgrad.graph.nodes import Recorded
from ndgrad.operator.dispatch import ForwardCall, Params
from ndgrad.operator.hooks import hooks
from ndgrad.operator.results import Inputs

if TYPE_CHECKING:
    from ndgrad.compiler.segment import Segment

CONSTANT, DENSE, SPARSE = range(3)  # the gradient that an array wants
_PLAIN = (type(None), type(...), bool, int, str, type, np.dtype, Context)


def role(array: Array) -> int:
    source = array._source
    if source is None or source.parents is None:
        return CONSTANT
    return DENSE if source.spec.stype == "default" else SPARSE


def frozen(params: object) -> Hashable:
    """A key that tells 1 from 1.0 and True, and 0.0 from -0.0. A TypeError if there is none."""
    if type(params) in (tuple, list):
        try:
            return marshal.dumps(params, 2)  # type: ignore[arg-type]
        except ValueError:
            pass
    if isinstance(params, (tuple, list)):
        return tuple(map(frozen, params))
    if isinstance(params, (slice, float, np.generic)):
        return repr(params)
    if isinstance(params, _PLAIN):
        return type(params), params
    raise TypeError(f"a {type(params).__name__} is among its attributes")


class Numbers:
    """The numbers that calls take as operands, and so are no part of what is compiled."""

    DTYPES = FLOAT32, FLOAT64

    def __init__(self, values: Sequence[float]) -> None:
        self.values, wide = values, np.array(values, FLOAT64)
        self.buffers = [quiet_context().run(wide.astype, FLOAT32), wide]


NO_NUMBERS = Numbers(())


class Repeatable(Recorded):
    """A call with the modes in which it was made."""

    def __init__(self, call: ForwardCall) -> None:
        super().__init__(call)
        self.recording, self.training = call.recording, call.training

    def run(self, inputs: Inputs, params: Params, out: object = None, apart: str = "") -> Any:
        outer = mode.recording, mode.training
        mode.recording, mode.training = self.recording, self.training
        try:
            if not hooks:
                return self.operator._call(inputs, params, out, self.ctx)
            call = ForwardCall(self.operator, inputs, params, out, self.ctx)
            call.apart = apart
            return call.dispatch()
        finally:
            mode.recording, mode.training = outer


class Link:
    """The end of a sequence of deferred calls. All sequences that have been seen form a tree."""

    previous: Link | None = None
    values = numbers = length = 0  # how many results, numbers and calls lead up to here

    def __init__(self) -> None:
        self.following: dict[Hashable, Deferred | str] = {}  # or why that call is not deferred
        self.segments: dict[Hashable, Segment] = {}

    def calls(self) -> list[Deferred]:
        found, link = [], self
        while isinstance(link, Deferred):
            found.append(link)
            link = link.previous
        return found[::-1]


class Deferred(Link, Repeatable):
    """A call on *values*. From 0 up, those are the results of calls, and `~i` is input `i`."""

    previous: Link

    def __init__(
        self,
        previous: Link,
        call: ForwardCall,
        arguments: Sequence[int | None],
        recorded: bool,
        has_numbers: bool,
        is_list: bool,
    ) -> None:
        Link.__init__(self)
        Repeatable.__init__(self, call)
        plan, self.checked = call.planned
        self.specs: list[Spec] = plan.results or []
        self.previous, self.arguments, self.array_class = previous, arguments, plan.array_class
        self.recorded, self.has_numbers, self.is_list = recorded, has_numbers, is_list
        self.values, self.length = previous.values + len(self.specs), previous.length + 1
        self.numbers = previous.numbers + len(self.checked) * has_numbers
        self.results = range(previous.values, self.values)
        self.used = [value for value in arguments if value is not None]
        self.params = _copied(self.params)

    def own(self, numbers: Sequence[Any]) -> Sequence[Any]:
        return numbers[self.previous.numbers : self.numbers]

    def replay(self, arrays: dict[int, Array], numbers: Numbers, apart: str = "") -> None:
        """Make the call in the ordinary way, and add its results to `arrays`."""
        inputs = [None if value is None else arrays[value] for value in self.arguments]
        params = self.own(numbers.values) if self.has_numbers else self.params
        found = self.run(inputs, params, None, apart)
        arrays.update(zip(self.results, found if self.is_list else [found], strict=True))


def _copied(params: Any) -> Any:
    """With new lists, which the caller cannot change."""
    return type(params)(map(_copied, params)) if type(params) in (list, tuple) else params
