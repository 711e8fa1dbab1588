"""What a traced function did, as steps that can be taken again without it.

Steps find their arrays in numbered *slots*. Each is a fused segment, an ordinary call, or a
function that must run at every replay.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ndgrad.autograd import Function
from ndgrad.compiler.calls import Numbers, Repeatable
from ndgrad.compiler.joint import Joint
from ndgrad.compiler.segment import Segment
from ndgrad.compiler.trees import mapped
from ndgrad.compiler.updating import within
from ndgrad.core.array import Array, wrap
from ndgrad.core.context import CPU
from ndgrad.core.dtypes import Shape
from ndgrad.core.errors import MXNetError
from ndgrad.core.tape import mode
from ndgrad.ndarray import array as new_array

Slots = list[Any]


class Slot:
    """Stands for an array in a tree."""

    def __init__(self, number: int) -> None:
        self.number = number


def filled(tree: object, slots: Slots) -> Any:
    return mapped(lambda slot: slots[slot.number], tree, Slot)


def numbers_in(tree: object) -> list[int]:
    found: list[int] = []
    mapped(lambda slot: found.append(slot.number), tree, Slot)
    return found


def _store(found: object, results: Sequence[int], slots: Slots) -> None:
    arrays: list[Array] = []
    mapped(arrays.append, found)
    for number, array in zip(results, arrays, strict=True):
        slots[number] = array


class Step(Protocol):
    @property
    def reads(self) -> Iterable[int]: ...
    @property
    def results(self) -> Sequence[int]: ...
    def run(self, slots: Slots) -> None: ...


class Fused(NamedTuple):
    segment: Segment | Joint
    reads: list[int]
    numbers: Numbers
    results: list[int]

    def run(self, slots: Slots) -> None:
        segment, reads, numbers, results = self
        inputs = [slots[i] for i in reads]
        if segment.fits(inputs):
            found = segment.run(inputs, numbers)
        else:
            found = segment.unfused(inputs, numbers, "its inputs are not as they were traced")
        for number, array in zip(results, found):  # noqa: B905
            slots[number] = array


class Ordinary(NamedTuple):
    call: Repeatable
    inputs: list[int | None]
    params: Any
    out: object
    results: list[int]
    apart: str
    site: str
    is_plain: bool  # its parameters can be used as they are

    @property
    def reads(self) -> list[int]:
        own = [vars(each) for each in self.params if isinstance(each, Function)]
        return [i for i in self.inputs if i is not None] + numbers_in([self.params, self.out, own])

    def run(self, slots: Slots) -> None:
        inputs = [None if i is None else slots[i] for i in self.inputs]
        params = self.params
        if not self.is_plain:
            params = with_leaves(params, lambda tree: filled(tree, slots))
        try:
            found = self.call.run(inputs, params, self.out and filled(self.out, slots), self.apart)
        except MXNetError as error:
            error.args = f"{error}, called at {self.site}", *error.args[1:]
            raise
        if len(self.results) == 1 and isinstance(found, Array):
            slots[self.results[0]] = found
        elif self.results:
            _store(found, self.results, slots)


def with_leaves(params: Any, change: Callable[[Any], Any]) -> Any:
    """`change(params)`. A `Function` holds one call's state, so a copy of it is changed."""

    def renewed(function: Function) -> Function:
        function = copy.copy(function)
        vars(function).update(change(vars(function)))
        return function

    return mapped(renewed, change(params), Function)


class Callback(NamedTuple):
    function: Callable[..., object]
    arguments: Any  # those by position, and those by name
    reads: list[int]
    results: list[int]
    modes: tuple[bool, bool]

    def run(self, slots: Slots) -> None:
        args, options = filled(self.arguments, slots) if self.reads else self.arguments
        outer, (mode.recording, mode.training) = (mode.recording, mode.training), self.modes
        try:
            found = called_back(self.function, args, options)
        finally:
            mode.recording, mode.training = outer
        if self.results:
            _store(found, self.results, slots)


def called_back(
    function: Callable[..., object], args: Sequence[object], options: Mapping[str, object]
) -> object:
    """A number that it gives becomes an array, or a trace would take it for a constant."""
    outer, within.jit = within.jit, True
    try:
        result = function(*args, **options)
    finally:
        within.jit = outer
    if isinstance(result, float) or (hasattr(result, "dtype") and not hasattr(result, "__len__")):
        return new_array([result], CPU, getattr(result, "dtype", "float64"))
    return result


def duplicate(array: Array) -> Array:
    data = array._ctx._backend.run(lambda xp: array._data.copy())
    return wrap(data, array._ctx, like=array)  # type: ignore[no-any-return]


class Renewal(NamedTuple):
    """An array that the function made from host values, and may write or hand out."""

    original: Array
    results: list[int]
    reads: Sequence[int] = ()

    def run(self, slots: Slots) -> None:
        slots[self.results[0]] = duplicate(self.original)


class SizeCheck(NamedTuple):
    """The function looked at a shape that depends on data."""

    reads: list[int]
    shape: Shape
    site: str
    results: Sequence[int] = ()

    def run(self, slots: Slots) -> None:
        if (shape := slots[self.reads[0]].shape) != self.shape:
            raise MXNetError(
                f"jit: {self.site} uses a shape that depends on data. It was {self.shape} when the "
                f"function was traced, and is now {shape}. Compute that outside the function, or "
                "use nd.where or a mask in place of selecting entries"
            )


class Program:
    """`initial` has the arrays that the function holds, after a slot for each that it is given."""

    def __init__(self, steps: Sequence[Step], initial: Slots, result: object) -> None:
        self.initial, self.result = initial, result
        self.steps: list[tuple[Callable[[Slots], None], set[int]]] = []
        needed = {*numbers_in(result), *(i for i, x in enumerate(initial) if x is not None)}
        for step in reversed(steps):
            used = {*step.reads, *step.results}
            self.steps.append((step.run, used - needed))
            needed |= used
        self.steps.reverse()

    def __call__(self, arrays: list[Array]) -> Any:
        slots: Slots = arrays + self.initial[len(arrays) :]
        for run, spent in self.steps:
            run(slots)
            for number in spent:
                slots[number] = None
        result = self.result
        return slots[result.number] if type(result) is Slot else filled(result, slots)
