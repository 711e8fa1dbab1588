"""`jit`: a function that is traced once for each kind of arguments, and then replayed."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, ParamSpec, Self, TypeVar, overload

from ndgrad.compiler.deferral import Deferral
from ndgrad.compiler.program import Program
from ndgrad.compiler.tracing import Trace, gradients_of
from ndgrad.compiler.trees import outline
from ndgrad.core.array import Array, Variable
from ndgrad.core.capture import traces, uncaptured
from ndgrad.core.context import current_context
from ndgrad.core.errors import InvalidTypeError, warn
from ndgrad.core.tape import Source, mode
from ndgrad.operator.explanation import Report, explain
from ndgrad.operator.tiers import settings

P = ParamSpec("P")
T = TypeVar("T")

MOST_TRACES = 32  # that one function keeps
_PATIENCE = 10  # traces, before a warning if most calls have needed one


class _Entry(NamedTuple):
    program: Program
    epoch: int
    variables: list[tuple[Array, Source]]

    def is_current(self) -> bool:
        for array, source in self.variables:
            if array._source is not source:
                return False
        return self.epoch == traces.epoch


class Traces:
    """The programs of one function, by all that a trace may depend on. The least used one goes."""

    def __init__(self, strict: bool) -> None:
        self.strict, self.calls, self.count = strict, 0, 0
        self.is_repeatable = True
        self._entries: dict[Hashable, _Entry] = {}
        self._last: _Entry | None = None

    def call(self, function: Callable[..., T], args: Any, options: Any) -> T:
        arrays: list[Array] = []
        key: list[Any] = [outline(args, arrays), options and outline(options, arrays)]
        key[1:] = key[1] or None, mode.recording, mode.training, current_context(), settings.kernels
        sources: list[Source] = []
        for x in arrays:
            source = x._source
            key += (
                x._spec,
                x._result_class,
                source and source.parents is not None and source.spec.stype,
            )
            if type(source) is Variable:  # two arguments may share a gradient buffer
                sources.append(source)
                key += Variable, sources.index(source)
        try:
            entry = self._entries.get(signature := tuple(key))
        except TypeError as error:
            raise InvalidTypeError(
                f"jit: an argument that is no NDArray must be hashable ({error}). "
                "Convert NumPy's arrays with nd.array"
            ) from None
        self.calls += 1
        if entry is not None and entry.is_current():
            if entry is not self._last:
                self._last = self._entries[signature] = self._entries.pop(signature, entry)
            return entry.program(arrays + gradients_of(arrays) if sources else arrays)  # type: ignore[no-any-return]
        trace = Trace(self.strict)
        result, program = trace.run(function, (args, options), arrays)
        self.count, self.is_repeatable = self.count + 1, trace.is_repeatable
        if trace.is_repeatable:
            self._entries[signature] = _Entry(program, traces.epoch, trace.held_variables())
            for old in list(self._entries)[:-MOST_TRACES]:
                self._entries.pop(old, None)
        return result


class Jitted(Generic[P, T]):
    """What `jit` gives."""

    def __init__(self, function: Callable[P, T]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._traces = function, Traces(strict=True)

    def __call__(self, *args: P.args, **options: P.kwargs) -> T:
        if (outer := mode.capture) is not None:
            if isinstance(outer, Trace) and outer.strict:
                return self._function(*args, **options)
            assert isinstance(outer, Deferral)
            outer.reading()
            outer.flush()
            with uncaptured():
                return self(*args, **options)
        known, count = self._traces, self._traces.count
        result = known.call(self._function, args, options)
        if known.count > count >= _PATIENCE - 1 and 2 * known.count > known.calls:
            name = getattr(self._function, "__qualname__", type(self._function).__name__)
            warn(
                f"jit: {name} keeps being traced again, since the shapes or dtypes of its arrays, "
                "or its other arguments, keep changing. Pass a number that changes as an array, "
                "and pad batches to a few shapes"
            )
        return result

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[..., T]: ...
    def __get__(self, instance: object, owner: type) -> Self | Callable[..., T]:
        return self if instance is None else types.MethodType(self, instance)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # as a function is

    @property
    def num_traces(self) -> int:
        """How often the function's own Python has run."""
        return self._traces.count

    def explain(self, *args: P.args, **options: P.kwargs) -> Report:
        """Make the call, and say what was fused, and what stayed apart and why."""
        return explain(self, *args, **options)


def jit(function: Callable[P, T]) -> Jitted[P, T]:
    """Compile a function of arrays, such as a whole training step. It also serves as a decorator.

    The first call runs the function and traces what it does to arrays. Later calls replay that with
    fused kernels, and skip its Python. It is traced again when an array argument has a new shape,
    dtype, storage type or device, when another argument has a new value, or when the recording or
    training mode around the call differs. It keeps the 32 most recently used traces.

    Parameters, gradients, optimizers, schedules, metrics, ndgrad's random state and BatchNorm's
    statistics keep advancing at each replay. Python's own numbers, branches and side effects are
    fixed by the trace, so pass a number that changes as an array. Reading an array's values inside
    the function, as `asnumpy`, `float` and `if` do, raises an `MXNetError`.

    Args:
        function: A function or a block. Its arguments and results may hold arrays in lists, tuples
            and dicts. Other arguments must be hashable.

    Returns:
        A function with the same arguments and, up to rounding, the same results. Its `num_traces`
        counts the traces, and its `explain(*args)` makes a call and says what was fused.

    Examples:
        >>> w = mx.nd.zeros(2)
        >>> w.attach_grad()
        >>> @mx.jit
        ... def step(target):
        ...     with mx.autograd.record():
        ...         loss = ((w - target) ** 2).sum()
        ...     loss.backward()
        ...     w[:] -= 0.25 * w.grad
        ...     return loss
        >>> [float(step(mx.nd.array([4, 0]))) for _ in range(3)], step.num_traces
        ([16.0, 4.0, 1.0], 1)
    """
    if not callable(function):
        raise InvalidTypeError(f"jit: needs a function, not a {type(function).__name__}")
    return Jitted(function)
