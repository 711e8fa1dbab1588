"""Saying what was fused, and what stayed apart and why."""

from __future__ import annotations

import collections
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ndgrad.operator.builtin import Composite
from ndgrad.operator.hooks import Call, FusedCall, hooked, observer


class Line(NamedTuple):
    """A kernel and how often it ran. A fused one has several `operators`, or no `reason`."""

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


def explain(function: Callable[..., object], /, *args: object, **options: object) -> Report:
    """Call a hybridized block or a `jit` function once, and report on its kernels.

    >>> f = mx.jit(lambda x: mx.nd.sort(mx.nd.tanh(x * 2)))
    >>> print(mx.compiler.explain(f, mx.nd.ones(4)))
    fused    1 × _mul_scalar + tanh
    apart    1 × sort: it uses `sort`
    """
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
        function(*args, **options)
    lines = [Line(tuple(name.split("+")), calls, why) for (name, why), calls in counts.items()]
    return Report([x for x in lines if not x.reason], [x for x in lines if x.reason])
