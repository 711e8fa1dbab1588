"""Asking the dispatcher what it would do, and the compiler what it fused."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, overload

from ndgrad.core.errors import InvalidValueError
from ndgrad.operator.builtin import Composite
from ndgrad.operator.hooks import Call, FusedCall, hooked, observer
from ndgrad.operator.registry import FUNCTIONS, OPERATORS
from ndgrad.operator.routes import Route, Routed, fallback_refusal, stypes_of


@dataclass(frozen=True)
class Explanation:
    """How one call would run, as `explain` returns it for an operator. `print` shows it.

    Args:
        operator: The name of the operator that would do the work.
        route: "dense" for the dense kernel, "sparse" for a sparse one, or "fallback" if sparse
            inputs would be made dense first.
        stype: The storage type of the result.
        reason: Why, in words.
    """

    operator: str
    route: Literal["dense", "sparse", "fallback"]
    stype: str
    reason: str

    def __str__(self) -> str:
        return f"{self.operator}: {self.route} route, {self.stype} result; {self.reason}"


class Line(NamedTuple):
    """A kernel and how often it ran. `reason` says why it was not fused, if it was not."""

    operators: tuple[str, ...]
    calls: int
    reason: str


@dataclass(frozen=True)
class Report:
    """The kernels of one call, in the order of their first runs. `print` shows them."""

    fused: list[Line]
    apart: list[Line]

    def __str__(self) -> str:
        lines = [f"fused {x.calls:4} × {' + '.join(x.operators)}" for x in self.fused]
        lines += [f"apart {x.calls:4} × {x.operators[0]}: {x.reason}" for x in self.apart]
        return "\n".join(lines)


class _Explained(BaseException):
    """Carries the answer out of the dispatcher before any kernel runs."""


@overload
def explain(name: str, /, *inputs: Any, **params: Any) -> Explanation: ...
@overload
def explain(name: Callable[..., object], /, *inputs: Any, **params: Any) -> Report: ...
def explain(
    name: str | Callable[..., object], /, *inputs: Any, **params: Any
) -> Explanation | Report:
    """Say which kernel an operator would use, or what the compiler fuses in a model.

    Args:
        name: The name of a function in `mx.nd`, in which case nothing is computed. Or a hybridized
            block or a `jit` function, which is really called once, with all its effects.
        *inputs: The positional arguments of the call.
        **params: Its keyword arguments.

    Returns:
        For a name, an `Explanation`. Otherwise a report to `print`, with the lists `fused` and
        `apart`. Each of their items has the `operators` in one kernel, its number of `calls`, and
        the `reason` why it was not fused.

    Examples:
        >>> x = mx.nd.ones((2, 3)).tostype("csr")
        >>> print(mx.operator.explain("norm", x, axis=1))
        norm: sparse route, default result; it has a kernel for (csr)
        >>> mx.operator.explain("exp", x).route
        'fallback'
        >>> step = mx.jit(lambda x: mx.nd.sort(mx.nd.tanh(x * 2)))
        >>> print(mx.operator.explain(step, mx.nd.ones(4)))
        fused    1 × _mul_scalar + tanh
        apart    1 × sort: it has a kernel of its own
    """
    if callable(name):
        return _report(functools.partial(name, *inputs, **params))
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


def _report(run: Callable[[], object]) -> Report:
    counts: collections.Counter[tuple[str, str]] = collections.Counter()

    @observer
    def count(call: Call, proceed: Callable[[], object]) -> object:
        name = call.operator.name
        nests = isinstance(call.operator, Composite) and call.operator.nests
        if isinstance(call, FusedCall):
            counts[name, ""] += 1
        elif name not in ("backward", "_backward_fused") and (call.apart or not nests):
            otherwise = "so is its forward call" if "_backward" in name else "it is not compiled"
            counts[name, call.apart or otherwise] += 1
        return proceed()

    with hooked(count):
        run()
    lines = [Line(tuple(name.split("+")), calls, why) for (name, why), calls in counts.items()]
    return Report([x for x in lines if not x.reason], [x for x in lines if x.reason])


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
