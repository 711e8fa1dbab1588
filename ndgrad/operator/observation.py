"""The hook through which `explain` and the profiler see each call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ndgrad.core.context import Context
from ndgrad.operator.routes import Route, Routed


class Observer(Protocol):
    def __call__(
        self,
        operator: Routed,
        ctx: Context,
        inputs: Sequence[Any],
        route: Route | None,
        compute: Callable[[], Any],
    ) -> Any:
        """Return `compute()`, which runs `route`, or else the dense kernel or the fallback."""


observers: list[Observer] = []


def observed(
    operator: Routed,
    ctx: Context,
    inputs: Sequence[Any],
    route: Route | None,
    compute: Callable[[], Any],
    pending: Sequence[Observer] | None = None,
) -> Any:
    """`compute()`, inside every observer."""
    pending = tuple(observers) if pending is None else pending
    if not pending:
        return compute()
    call = operator, ctx, inputs, route
    return pending[-1](*call, lambda: observed(*call, compute, pending[:-1]))
