"""Showing fused kernels to hooks, such as the profiler's."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from ndgrad.core.context import Context
from ndgrad.operator.hooks import FusedCall, hooks, through_hooks

if TYPE_CHECKING:
    from ndgrad.compiler.schedule import Launch


def is_observed() -> bool:
    """Whether a hook wants to time or list kernels."""
    return bool(hooks) and any(getattr(hook, "observes", False) for hook, _ in hooks)


def is_intercepted() -> bool:
    """Whether a hook must see each call, so that none may be fused."""
    return bool(hooks) and any(
        watched in (threading.get_ident(), None) and not hasattr(hook, "observes")
        for hook, watched in hooks
    )


def observed(launch: Launch, ctx: Context, run: Callable[..., object], *args: object) -> None:
    traffic = sum(node.size * node.dtype.itemsize for node, _ in launch.operands)
    through_hooks(FusedCall(launch.name or "copy", ctx, traffic), lambda: run(*args))
