"""Running a function once, and keeping what it did as a `Program`.

The first run is a real one, through the same compiled segments that replays use. So it gives the
same bits as they do, and needs no rule for what only running can tell.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ndgrad.autograd import Function
from ndgrad.compiler import program
from ndgrad.compiler.calls import Numbers, Repeatable
from ndgrad.compiler.deferral import Deferral
from ndgrad.compiler.joint import Joint
from ndgrad.compiler.program import Program, Slot, Step
from ndgrad.compiler.segment import Segment
from ndgrad.compiler.trees import mapped
from ndgrad.core.array import Array, Variable, wrap
from ndgrad.core.capture import uncaptured
from ndgrad.core.context import Context
from ndgrad.core.errors import InvalidTypeError, MXNetError, call_site
from ndgrad.core.spec import Spec
from ndgrad.core.tape import Source, mode
from ndgrad.operator.builtin import Composite
from ndgrad.operator.dispatch import ForwardCall
from ndgrad.operator.plan import Effect

T = TypeVar("T")

_IMMUTABLE = (type(None), int, float, str, bytes, np.generic, np.dtype, type, Context)


def _site() -> str:
    frame = call_site()[0]
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@functools.cache
def _sized_by_data(kind: Any) -> type:
    """What an array of a class is during a trace, if its shape may differ at a replay."""

    def shape(self: Array) -> tuple[int, ...]:
        if isinstance(mode.capture, Trace):
            mode.capture.pin(self)
        return self._spec.shape

    ndim = property(lambda self: self._spec.ndim)
    members = {"__slots__": (), "shape": property(shape), "ndim": ndim}
    watched: Any = type(kind.__name__, (kind,), members)
    watched._result_class = kind
    return watched  # type: ignore[no-any-return]


def _alias(array: Array) -> Array:
    """Another array with the same memory and place on the tape."""
    alias: Array = wrap(array._data, array._ctx, array._version, array)
    alias._source = array._source
    return alias


def gradients_of(arrays: Sequence[Array]) -> list[Array]:
    """The gradient buffers, which a function can reach through its arguments."""
    return [x._source.grad for x in arrays if type(x._source) is Variable]


class Trace(Deferral):
    """One run. Unless it is `strict`, what a replay cannot repeat only clears `is_repeatable`."""

    _minds_sharing = False  # no Python runs between the calls of a replay

    def __init__(self, strict: bool) -> None:
        super().__init__()
        self.strict, self.is_repeatable = strict, True
        self.steps: list[Step] = []
        self.initial: list[Array | None] = []
        self.slots: dict[int, tuple[weakref.ref[Array], int]] = {}
        self.sized: list[weakref.ref[Array]] = []  # by data
        self.escaping: set[int] = set()  # the slots that may be written, or viewed

    def run(
        self, function: Callable[..., T], arguments: Any, arrays: list[Array]
    ) -> tuple[T, Program]:
        """The result, and the program. The function gets new arrays on its arguments' memory,
        which tell those from the same arrays where it holds them itself."""
        aliases = list(map(_alias, arrays))
        for array in (*aliases, *gradients_of(arrays)):
            self._new_slot(array)
        given, sources = iter(aliases), [x._source for x in arrays]
        args, options = mapped(lambda _: next(given), arguments)
        try:
            with self:
                result = function(*args, **options)
        finally:
            for array in filter(lambda x: x is not None, (ref() for ref in self.sized)):  # type: ignore[assignment]
                array.__class__ = array._result_class
            for alias, array, source in zip(aliases, arrays, sources, strict=True):
                if alias._source is not source:
                    array._source = alias._source
        originals = {id(alias): array for alias, array in zip(aliases, arrays, strict=True)}
        return mapped(lambda x: originals.get(id(x), x), result), self._finished(result)

    def _finished(self, result: object) -> Program:
        returned = self._outline(result)
        self._check_result(returned)
        steps = []
        for step in self.steps:
            if isinstance(step, program.Renewal) and step.results[0] not in self.escaping:
                self.initial[step.results[0]] = step.original
            else:
                steps.append(step)
        return Program(steps, self.initial, returned)

    def _check_result(self, tree: Any) -> None:
        if isinstance(tree, (list, tuple)) or type(tree) is dict:
            for item in tree.values() if type(tree) is dict else tree:
                self._check_result(item)
        elif not isinstance(tree, (Slot, *_IMMUTABLE)):
            self.is_repeatable = False
            if self.strict:
                raise InvalidTypeError(
                    "jit: the function may return arrays, numbers and strings, in lists, tuples "
                    f"and dicts, but not a {type(tree).__name__}"
                )

    def held_variables(self) -> list[tuple[Array, Source]]:
        """The arrays that the function holds and that have gradient buffers, with their sources."""
        held = [x for x in self.initial if x is not None]
        marked = [s for s in self.steps if isinstance(s, program.Ordinary)]
        own = {id(self.initial[s.inputs[0] or 0]) for s in marked if s.call.name == "mark_variable"}
        return [(x, x._source) for x in held if type(x._source) is Variable and id(x) not in own]

    # Slots

    def _new_slot(self, array: Array) -> int:
        self.slots[id(array)] = weakref.ref(array), len(self.initial)
        self.initial.append(None)
        return len(self.initial) - 1

    def _slot(self, array: Array) -> int:
        """An array that was not seen before is one that the function holds."""
        ref, number = self.slots.get(id(array), (None, 0))
        if ref is None or ref() is not array:
            number = self._new_slot(array)
            self.initial[number] = array
        return number

    def _outline(self, tree: object) -> Any:
        """With slots in place of its arrays, of which anything may become."""
        found = mapped(lambda x: Slot(self._slot(x)), tree)
        self.escaping.update(program.numbers_in(found))
        return found

    def _new_slots(self, tree: object) -> list[int]:
        numbers: list[int] = []
        mapped(lambda x: numbers.append(self._new_slot(x)), tree)
        return numbers

    # What happens

    def created(self, array: Array) -> None:
        if isinstance(array._data, Spec):  # it only stands for one
            return
        with uncaptured():
            self.steps.append(program.Renewal(program.duplicate(array), [self._new_slot(array)]))

    def reading(self) -> None:
        self.is_repeatable = False
        if self.strict:
            raise MXNetError(
                f"jit: {_site()} reads an array's values while the function is traced, and a "
                "replay could not. Return the array and read it outside; choose with nd.where in "
                "place of `if`; or use hybridize(), which runs the Python at every call"
            )

    def pin(self, array: Array) -> None:
        self.steps.append(program.SizeCheck([self._slot(array)], array._spec.shape, _site()))

    def call_back(
        self, function: Callable[..., T], args: Sequence[object], options: Mapping[str, object]
    ) -> T:
        if not self.strict:
            self.is_repeatable = False
            return super().call_back(function, args, options)
        self.flush()
        arguments, modes = self._outline((args, options)), (mode.recording, mode.training)
        given: set[int] = set()
        mapped(lambda x: given.add(id(x)), (args, options))
        with uncaptured():
            found: Any = program.called_back(function, args, options)
            # What it hands back unchanged now, it may not at a replay.
            found = mapped(lambda x: _alias(x) if id(x) in given else x, found)
        reads, results = program.numbers_in(arguments), self._new_slots(found)
        self.steps.append(program.Callback(function, arguments, reads, results, modes))
        return found  # type: ignore[no-any-return]

    def refusal(self, call: ForwardCall) -> str:
        if self.sized and self._has_unknown_size(call):
            return "the size of an input depends on data"
        return super().refusal(call)

    def _has_unknown_size(self, call: ForwardCall) -> bool:
        return any(isinstance(x, Array) and _is_sized_by_data(x) for x in call.inputs)

    def run_call(self, call: ForwardCall, proceed: Callable[[], object]) -> object:
        operator = call.operator
        if not all(x is None or isinstance(x, Array) for x in call.inputs):
            return proceed()  # which refuses it
        inputs = [None if x is None else self._slot(x) for x in call.inputs]
        params, out = program.with_leaves(call.params, self._outline), self._outline(call.out)
        is_plain = not program.numbers_in(params) and not any(
            isinstance(x, Function) for x in params
        )
        may_keep = operator.view or isinstance(operator, Composite)
        if may_keep or operator.mutates or Effect.OPAQUE in operator.effects:
            self.escaping.update(i for i in inputs if i is not None)
        found = proceed()
        details = self._new_slots(found), call.apart, _site(), is_plain
        self.steps.append(program.Ordinary(Repeatable(call), inputs, params, out, *details))
        if Effect.DATA_DEPENDENT_SIZE in operator.effects or self._has_unknown_size(call):
            mapped(lambda x: self._watch(x, call), found)
        return found

    def _watch(self, array: Array, call: ForwardCall) -> None:
        is_new = call.out is None and all(array is not x for x in call.inputs)
        kind = array._result_class
        if is_new and array.stype == "default":
            array.__class__ = _sized_by_data(kind)
            self.sized.append(weakref.ref(array))

    def run_segment(
        self, segment: Segment | Joint, inputs: list[Array], numbers: Numbers, lazy: list[Array]
    ) -> list[Array]:
        reads, found = list(map(self._slot, inputs)), segment.run(inputs, numbers)
        if (segment if isinstance(segment, Segment) else segment.segment).peeled:
            self.escaping.update(reads)
        self.steps.append(program.Fused(segment, reads, numbers, self._new_slots(lazy)))
        return found


def _is_sized_by_data(array: Array) -> bool:
    kind = array._result_class
    return type(array) is not kind and type(array) is _sized_by_data(kind)
