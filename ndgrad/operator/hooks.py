"""The hook through which every call can be seen, timed, recorded or replaced before it runs."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from ndgrad.core.context import Context
from ndgrad.operator.routes import K, Route, Routed


class Call:
    """A call of a forward or a backward operator. `ForwardCall` says more."""

    operator: Routed
    ctx: Context
    route: Route | None  # None for the dense kernel, or the fallback
    operands: Sequence[object]  # the storage of the inputs
    apart = ""  # why the compiler did not fuse it, if it tried


class FusedCall(Call):
    """One compiled kernel. Its operator is named after those whose work it does."""

    def __init__(self, name: str, ctx: Context, nbytes: int) -> None:
        self.operator, self.ctx, self.nbytes = Routed(name, lambda: None), ctx, nbytes
        self.route, self.operands = None, ()


# It gets a call, and a function that carries it out. What it returns is the call's result.
Hook: TypeAlias = Callable[[Call, Callable[[], object]], object]

# Those of all threads, each with the thread that it watches. So an empty list is the only test that
# an unwatched call pays for.
hooks: list[tuple[Hook, int | None]] = []


def observer(hook: K) -> K:
    """Mark a hook that only watches. It sees `FusedCall`s, where any other stops all fusion."""
    hook.observes = True  # type: ignore[attr-defined]
    return hook


@contextlib.contextmanager
def hooked(hook: Hook, all_threads: bool = False) -> Iterator[None]:
    """A block in which this thread's calls pass through `hook`, and then through older hooks."""
    entry = hook, None if all_threads else threading.get_ident()
    hooks.append(entry)
    try:
        yield
    finally:
        hooks.remove(entry)


def through_hooks(call: Call, proceed: Callable[[], object]) -> object:
    thread = threading.get_ident()
    for hook, watched in tuple(hooks):
        if watched is None or watched == thread:
            proceed = functools.partial(hook, call, proceed)
    return proceed()
