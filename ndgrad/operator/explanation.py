"""Asking the dispatcher what it would do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ndgrad.core.errors import InvalidValueError
from ndgrad.operator.builtin import Composite
from ndgrad.operator.hooks import Call, hooked
from ndgrad.operator.registry import FUNCTIONS, OPERATORS
from ndgrad.operator.routes import Route, Routed, fallback_refusal, stypes_of


@dataclass(frozen=True)
class Explanation:
    """Which route a call would take, the storage type of its result, and why."""

    operator: str
    route: Literal["dense", "sparse", "fallback"]
    stype: str
    reason: str

    def __str__(self) -> str:
        return f"{self.operator}: {self.route} route, {self.stype} result; {self.reason}"


class _Explained(BaseException):
    """Carries the answer out of the dispatcher before any kernel runs."""


def explain(name: str, /, *inputs: Any, **params: Any) -> Explanation:
    """Say, without computing, how `nd.<name>(*inputs, **params)` would be dispatched.

    >>> x = mx.nd.ones((2, 3)).tostype("csr")
    >>> print(mx.operator.explain("norm", x, axis=1))
    norm: sparse route, default result; it has a kernel for (csr)
    >>> mx.operator.explain("exp", x).route
    'fallback'
    """
    if name not in FUNCTIONS and name not in OPERATORS:
        raise InvalidValueError(f"explain: there is no operator {name!r}")

    def intercept(call: Call, proceed: Callable[[], object]) -> object:
        if isinstance(call.operator, Composite) and (call.operator.nests or name in FUNCTIONS):
            return proceed()
        raise _Explained(_explanation(call.operator, call.route, call.operands))

    try:
        with hooked(intercept):
            if name in FUNCTIONS:
                FUNCTIONS[name].call(*inputs, **params)
            else:
                OPERATORS[name].several(*inputs, params=tuple(params.values()))
    except _Explained as explained:
        return explained.args[0]  # type: ignore[no-any-return]
    raise InvalidValueError(f"explain: {name} runs no operator for these arguments")


def _explanation(operator: Routed, route: Route | None, inputs: Sequence[Any]) -> Explanation:
    stypes = stypes_of(inputs)
    given = f"({', '.join(stypes)})"
    if route is not None:
        reason = f"it has a kernel for {given}"
        return Explanation(operator.name, "sparse", route.result_stype(stypes), reason)
    if set(stypes) <= {"default"}:
        return Explanation(operator.name, "dense", "default", "no input is sparse")
    unmet = dict.fromkeys(condition(route) for route in operator.candidates(stypes))
    reason = f"it has no kernel for {given}"
    if unmet:
        reason = f"its kernel for {given} applies only when: {' or '.join(unmet)}"
    if refusal := fallback_refusal(inputs):
        reason += f"; the call would fail, because {refusal}"
    return Explanation(operator.name, "fallback", "default", reason)


def condition(route: Route) -> str:
    """A route's condition in words: the name of its `when` function."""
    return getattr(route.when, "__name__", "").strip("_<>").replace("_", " ")
