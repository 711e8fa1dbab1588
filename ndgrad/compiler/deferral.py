"""Putting calls off until their results are needed, and then running them together.

The Python that makes the calls runs as ever, so nothing about it has to be assumed. A deferred
result is an array that knows its spec. Touching its data runs all that is waiting, and so does any
call that cannot be deferred and might care. Only results that someone still holds are stored.
"""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self, TypeVar

from ndgrad.compiler import lowering
from ndgrad.compiler.calls import NO_NUMBERS, SPARSE, Deferred, Link, Numbers, frozen, role
from ndgrad.compiler.joint import Joint
from ndgrad.compiler.observing import is_intercepted
from ndgrad.compiler.segment import Segment
from ndgrad.compiler.targets import target_of
from ndgrad.core.allocator import LARGE
from ndgrad.core.array import Array, Pending
from ndgrad.core.capture import uncaptured
from ndgrad.core.spec import Spec
from ndgrad.core.tape import is_shared, mode
from ndgrad.operator.builtin import Composite
from ndgrad.operator.conversion import detach
from ndgrad.operator.dispatch import ForwardCall, Operator
from ndgrad.operator.hooks import Call, hooks
from ndgrad.operator.plan import Effect, Fusion
from ndgrad.operator.tiers import settings

T = TypeVar("T")

_LONGEST = 1 << 11  # calls in a segment
_MOST_REMEMBERED = 1 << 15  # calls in all kept sequences and segments, at about 10 kB each
_EFFECTS = {
    Effect.RANDOM: "it draws random numbers",
    Effect.DATA_DEPENDENT_SIZE: "its size depends on data",
    Effect.OPAQUE: "it declares nothing",
}
_new: Any = object.__new__


class _Memory:
    """The sequences that have been seen, for each choice of kernels. When it is full, all go."""

    def __init__(self) -> None:
        self.roots: dict[str, Link] = {}
        self.verdicts: dict[Hashable, lowering.Verdict] = {}
        self.size = 0

    def root(self) -> Link:
        if self.size > _MOST_REMEMBERED:
            self.roots, self.verdicts, self.size = {}, {}, 0
        return self.roots.get(settings.kernels) or self.roots.setdefault(settings.kernels, Link())


_memory = _Memory()
_active: list[Deferral] = []  # of all threads
_LAZY_CLASSES: set[type] = set()


@functools.cache
def _lazy_class(kind: Any) -> type:
    """What an array of a class is until it has been computed."""

    def compute(self: Array, name: str) -> object:
        if name in ("_data", "_version", "_source"):
            for deferral in tuple(_active):
                deferral.flush_for(self)
        return object.__getattribute__(self, name)

    members = {
        "__slots__": (),
        "__getattr__": compute,
        "shape": property(lambda self: self._spec.shape),
        "dtype": property(lambda self: kind.dtype.fget(_described(self._spec))),
    }
    lazy: Any = type(kind.__name__, (kind,), members)
    lazy._result_class = kind
    _LAZY_CLASSES.add(lazy)
    return lazy  # type: ignore[no-any-return]


def _described(spec: Spec) -> object:
    return types.SimpleNamespace(_data=spec, _spec=spec)


@functools.cache
def _refusal(operator: Operator) -> str:
    """Why no call of an operator is deferred, if none is."""
    if isinstance(operator, Composite) and operator is not detach:
        return "it writes into an array" if operator.mutates else "it works on whole arrays"
    if operator.mutates:
        return "it writes into an array"
    if operator.gradient.is_loss:  # the tape must find it, even behind a `BlockGrad`
        return "it makes a gradient of its own"
    return next((why for effect, why in _EFFECTS.items() if effect in operator.effects), "")


class Deferral:
    """The hook, and the calls that wait. `Trace` adds a record of all that is run."""

    observes = False
    _minds_sharing = True

    def __init__(self) -> None:
        self.compiled = 0  # how many new segments it has needed
        self._lock = threading.RLock()  # another thread may be handed a deferred array
        self._reset()

    def _reset(self) -> None:
        self.link = _memory.root()
        self.inputs: list[Array] = []
        self.numbers: list[float] = []
        self.results: list[weakref.ref[Array]] = []
        self.values: dict[int, int] = {}  # by the id of a result, which may be gone
        self.positions: dict[int, int] = {}  # by that of an input
        self.recorded: set[int] = set()

    def __enter__(self) -> Self:
        self._outer, mode.capture = mode.capture, self
        _active.append(self)
        hooks.append((self, threading.get_ident()))
        return self

    def __exit__(self, *error: object) -> None:
        hooks.remove((self, threading.get_ident()))
        try:
            self.flush()
        finally:
            _active.remove(self)
            mode.capture = self._outer

    # What `Capture` asks for

    def created(self, array: Array) -> None:
        pass

    def reading(self) -> None:
        self.flush()  # the reader may get the memory of an input, and write it

    def call_back(
        self, function: Callable[..., T], args: Sequence[object], options: Mapping[str, object]
    ) -> T:
        self.flush()
        with uncaptured():
            return function(*args, **options)

    # Calls

    def __call__(self, call: Call, proceed: Callable[[], object]) -> object:
        if mode.capture is not self or not isinstance(call, ForwardCall):
            return proceed()
        mode.capture = None
        try:
            with self._lock:
                if any(isinstance(x, Pending) for x in call.inputs):
                    call.inputs = _settled(call)
                apart = self.refusal(call)
                if not apart:
                    result = self._defer(call)
                    if not isinstance(result, str):
                        return result
                    apart = result
                elif call.operator.name == "backward" and self._with_backward(call):
                    return None
                may_write = call.out is not None or call.operator.mutates
                is_opaque = Effect.OPAQUE in call.operator.effects or _nests(call.operator)
                if may_write or is_opaque or any(type(x) in _LAZY_CLASSES for x in call.inputs):
                    self.flush()
            call.apart = apart
            return self.run_call(call, proceed)
        finally:
            mode.capture = self

    def refusal(self, call: ForwardCall) -> str:
        """Why a call is not deferred, as far as that can be told at once."""
        if call.out is not None:
            return "it writes into an array"
        if is_intercepted():
            return "a hook must see each call"
        is_idle = call.operator.name == "Dropout" and not (call.training or "always" in call.params)
        return "" if is_idle else _refusal(call.operator)

    def run_call(self, call: ForwardCall, proceed: Callable[[], object]) -> object:
        return proceed()

    def run_segment(
        self, segment: Segment | Joint, inputs: list[Array], numbers: Numbers, lazy: list[Array]
    ) -> list[Array]:
        return segment.run(inputs, numbers)

    def _defer(self, call: ForwardCall) -> object:
        """The results, or why the call must be an ordinary one."""
        if self.link.length >= _LONGEST:
            self.flush()
        operator, params = call.operator, call.params
        key: list[Any] = [operator, call.recording, call._ctx]
        arguments: list[int | None] = []
        new: dict[int, tuple[int, Array]] = {}
        for x in call.inputs:
            if x is None:
                value = None
            elif type(x) in _LAZY_CLASSES and self._holds(x):
                value = self.values[id(x)]
            elif (value := self.positions.get(id(x))) is None:
                if not isinstance(x, Array):
                    return "an input is no array"
                if self._minds_sharing and type(x) not in _LAZY_CLASSES and is_shared(x._version):
                    return "another library may write an input meanwhile"
                value = new.setdefault(id(x), (~(len(self.inputs) + len(new)), x))[0]
                key += x._spec, x._result_class, role(x)
            arguments.append(value)
        numbers = _numbers(call)
        try:
            key += *arguments, None if numbers else frozen(params)
        except TypeError as error:
            return str(error)
        link = self.link.following.get(signature := tuple(key))
        if link is None:
            link = self.link.following[signature] = self._judge(call, arguments, key[-1])
            _memory.size += 1
        if isinstance(link, str):
            return link
        for identity, (value, x) in new.items():
            self.positions[identity] = value
            self.inputs.append(x)
        self.link, kind, results = link, _lazy_class(link.array_class), []
        self.numbers += numbers
        if link.recorded:
            self.recorded.update(link.results)
        for spec in link.specs:
            array = _new(kind)
            array._ctx, array._spec, self.values[id(array)] = spec.ctx, spec, len(self.results)
            self.results.append(weakref.ref(array))
            results.append(array)
        return results if link.is_list else results[0]

    def _holds(self, array: Array) -> bool:
        value = self.values.get(id(array))
        return value is not None and self.results[value]() is array

    def _judge(
        self, call: ForwardCall, arguments: list[int | None], params: Hashable
    ) -> Deferred | str:
        plan, checked = call.planned
        operator, results, link = call.operator, plan.results or [], self.link
        if any(spec and spec.stype != "default" for spec in (*plan.specs, *results)):
            return "it is sparse"
        if (target := target_of(plan.ctx)) is None:
            return "only portable kernels are in use"
        if isinstance(link, Deferred) and link.specs[0].ctx is not plan.ctx:
            return "it is on another device than the calls before it"
        roles = [
            0 if value is None else value in self.recorded if value >= 0 else role(x)  # type: ignore[arg-type]
            for x, value in zip(call.inputs, arguments, strict=True)
        ]
        wanted = tuple([bool(each) and call.recording and operator is not detach for each in roles])
        if any(wanted) and SPARSE in roles:
            return "an input has a sparse gradient"
        has_numbers = params is None
        key = operator, params, tuple(plan.specs), tuple(results), wanted
        if key not in _memory.verdicts:
            details = plan.specs, checked, has_numbers, results, wanted
            _memory.verdicts[key] = lowering.probe(target, operator, *details)
        apart, is_list, patches = _memory.verdicts[key]
        if patches and arguments[0] < 0 and math.prod(plan.specs[0].shape) >= LARGE:  # type: ignore[operator, union-attr]
            return "the tape adds its gradient in place"
        return apart or Deferred(link, call, arguments, any(wanted), has_numbers, is_list)

    # Running what waits

    def flush_for(self, array: Array) -> None:
        with self._lock:
            if self._holds(array):
                self.flush()

    def flush(self) -> None:
        with self._lock:
            live = self._live()
            if live:
                self._run(self._segment(tuple(live), self.inputs), live, self.inputs)
            elif self.results:
                self._reset()

    def _live(self) -> dict[int, Array]:
        return {i: x for i, ref in enumerate(self.results) if (x := ref()) is not None}

    def _segment(
        self, live: tuple[int, ...], inputs: list[Array], backward: tuple[Any, ...] = ()
    ) -> Any:
        link = self.link
        if (live, backward) not in link.segments:
            calls = link.calls()
            target: Any = target_of(calls[0].specs[0].ctx)
            ends = [value for values in backward for value in values if value is not None]
            segment = Segment(target, calls, inputs, live, ends)
            link.segments[live, backward] = Joint(segment, *backward) if backward else segment  # type: ignore[assignment]
            _memory.size += link.length
            self.compiled += not segment.is_alone
        return link.segments[live, backward]

    def _run(self, segment: Segment | Joint, live: dict[int, Array], inputs: list[Array]) -> None:
        numbers = Numbers(self.numbers) if self.numbers else NO_NUMBERS
        lazy = list(live.values())
        outer, mode.capture = mode.capture, None
        try:
            found = self.run_segment(segment, inputs, numbers, lazy)
        finally:
            mode.capture = outer
        for array, new in zip(lazy, found, strict=True):
            array._data, array._version, array._source = new._data, new._version, new._source
            array.__class__ = array._result_class
        self._reset()

    def _with_backward(self, call: ForwardCall) -> bool:
        """Run what waits together with a backward pass that stays within it, if this is one."""
        count, inputs, ends = len(call.inputs) // 2, list(self.inputs), []
        for x, head in zip(call.inputs, [*call.inputs[:count]] * 2, strict=True):
            if x is not None and x._spec is not head._spec:  # type: ignore[union-attr]
                return False
            if x is None or self._holds(x):
                ends.append(None if x is None else self.values[id(x)])
            else:
                ends.append(~len(inputs))
                inputs.append(x)
        if call.params[0] or not count or not self.recorded.issuperset(ends[:count]):
            return False
        live = self._live()
        joint = self._segment(tuple(live), inputs, (tuple(ends[:count]), tuple(ends[count:])))
        if not joint.leaves_no_tape or joint.variables(inputs) is None:
            return False
        self._run(joint, live, inputs)
        return True


def _nests(operator: Operator) -> bool:
    return isinstance(operator, Composite) and operator.nests


def _settled(call: ForwardCall) -> list[Any]:
    """The inputs, with the arrays of deferred parameters in place of their stand-ins."""
    _ = call.plan
    return [x._settled(x._spec.shape) if isinstance(x, Pending) else x for x in call.inputs]


def _numbers(call: ForwardCall) -> Sequence[float]:
    """The parameters, if they are operands that may change at every call. A power is not."""
    operator, first = call.operator, call.inputs[0] if call.inputs else None
    check = operator._check_numbers
    if check is None or operator.fusion is not Fusion.ENTRYWISE or "power" in operator.name:
        return ()
    if first is None or first._spec.dtype not in Numbers.DTYPES:
        return ()
    if len(call.params) == 1 and type(call.params[0]) in (int, float):
        with contextlib.suppress(OverflowError):
            return check(first._spec, *call.params)  # type: ignore[no-any-return]
    return call.planned[1]
