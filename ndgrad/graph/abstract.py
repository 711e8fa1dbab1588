"""Calling operators on placeholders, which have a spec and no data. Only their plans are made."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ndgrad.core.array import CLASSES, Array, Pending, wrap
from ndgrad.core.context import CPU
from ndgrad.core.dtypes import FLOAT32, Shape
from ndgrad.core.errors import INPUT_ERRORS, MXNetError
from ndgrad.core.numpy_mode import is_np_array
from ndgrad.core.spec import Spec, spec_of
from ndgrad.core.tape import mode
from ndgrad.graph.nodes import Known
from ndgrad.ndarray import NDArray
from ndgrad.operator.arguments import as_list
from ndgrad.operator.dispatch import ForwardCall
from ndgrad.operator.hooks import Call, hooked

_REFUSALS: tuple[type[Exception], ...] = (*INPUT_ERRORS, MXNetError)
_TRIAL_RANKS, _TRIAL_SIZE = (2, 4, 3, 1, 5), 96


class Undetermined(Exception):
    """The results do not follow from what is known."""


def placeholder(spec: Spec, kind: type[Array] | None = None) -> Any:
    """An array for `without_data`. Its spec stands in for its storage."""
    is_numpy = not spec.shape or (kind is None and is_np_array())
    like = CLASSES.get("numpy") if is_numpy else kind
    return wrap(spec, spec.ctx, like=like)  # type: ignore[arg-type]


def known_of(array: Array) -> Known:
    spec = array._spec
    return Known(spec.shape, spec.dtype, spec.stype)


def _plan_only(call: Call, proceed: Callable[[], object]) -> object:
    assert isinstance(call, ForwardCall)
    plan = call.plan
    if plan.results is None:
        raise Undetermined
    if call.out is not None:
        return call.out
    if not plan.results:
        return call.inputs[plan.writes[0]] if plan.writes else None
    kind = None if plan.array_class is Array else plan.array_class
    results = [placeholder(spec, kind) for spec in plan.results]
    return results[0] if len(results) == 1 else results


@contextlib.contextmanager
def without_data() -> Iterator[None]:
    """A block in which operators give placeholders, or raise `Undetermined` if they are opaque."""
    recording, mode.recording = mode.recording, False
    try:
        with hooked(_plan_only):
            yield
    finally:
        mode.recording = recording


def _spec(known: Known, shape: Shape) -> Spec:
    return spec_of(shape, known.dtype or FLOAT32, known.stype, CPU)


class _Open(NDArray, Pending):
    """An input that takes the shape that its operator asks for, or else a guess."""

    __slots__ = ("_guess", "_settled_shape")

    def __init__(self, guess: Known) -> None:
        Pending.__init__(self, CPU)
        self._guess = guess
        self._settled_shape: Shape | None = None

    def _settled(self, shape: Shape | None) -> Any:
        self._settled_shape = self._guess.shape if shape is None else shape
        if self._settled_shape is None:
            raise Undetermined
        return placeholder(_spec(self._guess, self._settled_shape))


class Outcome(NamedTuple):
    shapes: list[Shape | None]  # of the inputs, with those that the operator settled
    results: list[Known] | None
    error: Exception | None = None  # if the operator refused


def evaluate(
    function: Callable[..., Any], inputs: Sequence[Known], guessed: Sequence[bool]
) -> Outcome:
    """Call `function` on placeholders. An operator may overrule the `guessed` shapes."""
    arrays = [
        _Open(known) if is_open or known.shape is None else placeholder(_spec(known, known.shape))
        for known, is_open in zip(inputs, guessed, strict=True)
    ]
    results, refusal = None, None
    try:
        with CPU, without_data():
            results = list(map(known_of, as_list(function(*arrays))))
    except _REFUSALS as error:
        refusal = error
    except (Undetermined, AttributeError):  # a user's function may read values
        pass
    shapes = [x._settled_shape if isinstance(x, _Open) else x.shape for x in arrays]
    return Outcome(shapes, results, refusal)


def evaluate_without_shapes(function: Callable[..., Any], inputs: Sequence[Known]) -> Outcome:
    """The outcome for the first of some plain shapes that `function` accepts."""
    for rank in _TRIAL_RANKS:
        trial = [known._replace(shape=(_TRIAL_SIZE,) * rank) for known in inputs]
        outcome = evaluate(function, trial, [position > 0 for position in range(len(trial))])
        if isinstance(outcome.error, TypeError):  # it may lack the attributes that size its weights
            outcome = evaluate(function, trial, [False] * len(trial))
        if not isinstance(outcome.error, (ValueError, IndexError, NotImplementedError)):
            break
    return outcome
