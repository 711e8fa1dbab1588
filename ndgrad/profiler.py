"""Where the time goes, by operator and route. It costs nothing outside `profile()`."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ndgrad.core.context import Context
from ndgrad.core.disk import Path, replacing
from ndgrad.operator.backward import Kept
from ndgrad.operator.observation import observers
from ndgrad.operator.routes import Route, Routed, stypes_of
from ndgrad.operator.tiers import tally

__all__ = ["Profile", "Row", "profile"]


class Row(NamedTuple):
    """The calls of one operator on one route: "tuned", "portable", "sparse" or "fallback".

    `seconds` leaves out operators called from within it. `bytes` counts inputs and results.
    """

    operator: str
    route: str
    calls: int
    seconds: float
    bytes: int


class _Call(NamedTuple):
    operator: str
    route: str
    thread: int
    start: float
    seconds: float
    own_seconds: float
    bytes: int


def _bytes(value: Any) -> int:
    if type(value) is Kept:
        return _bytes(value.result)
    if isinstance(value, (list, tuple)):
        return sum(map(_bytes, value))
    return int(getattr(value, "nbytes", 0))


class Profile:
    """The kernels that ran, in any thread, during `profile()`. `print` shows its table."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._counted: dict[int, float] = {}  # by thread, the time in kernels so far
        self._start = time.perf_counter()
        self.seconds = 0.0  # the whole block's time, once it has ended

    def _observe(
        self,
        operator: Routed,
        ctx: Context,
        inputs: Sequence[Any],
        route: Route | None,
        compute: Callable[[], Any],
    ) -> Any:
        sparse, size = set(stypes_of(inputs)) - {"default"}, _bytes(inputs)
        thread, tuned_before = threading.get_native_id(), tally.tuned_calls
        counted = self._counted.get(thread, 0.0)
        ctx._backend.synchronize()
        start = time.perf_counter()
        result = compute()
        ctx._backend.synchronize()
        seconds = time.perf_counter() - start
        own = seconds - (self._counted.get(thread, 0.0) - counted)
        self._counted[thread] = counted + seconds
        if sparse:
            kind = "fallback" if route is None else "sparse"
        else:
            kind = "tuned" if tally.tuned_calls > tuned_before else "portable"
        self._calls.append(
            _Call(operator.name, kind, thread, start, seconds, own, size + _bytes(result))
        )
        return result

    def rows(self) -> list[Row]:
        """The totals, the slowest first."""
        groups: dict[tuple[str, str], list[_Call]] = {}
        for call in self._calls:
            groups.setdefault((call.operator, call.route), []).append(call)
        totals = [
            Row(*key, len(calls), sum(c.own_seconds for c in calls), sum(c.bytes for c in calls))
            for key, calls in groups.items()
        ]
        return sorted(totals, key=lambda row: -row.seconds)

    def table(self) -> str:
        """`rows` as text, with the time spent outside any kernel."""
        rows = self.rows()
        width = max([8, *(len(row.operator) for row in rows)])
        lines = [f"{'operator':{width}}  route       calls         ms         MB"]
        lines += [
            f"{name:{width}}  {route:8} {calls:8} {seconds * 1e3:10.3f} {size / 1e6:10.1f}"
            for name, route, calls, seconds, size in rows
        ]
        if self.seconds:
            outside = max(0.0, self.seconds - sum(row.seconds for row in rows))
            lines.append(f"{'(other)':{width + 19}} {outside * 1e3:10.3f}")
        return "\n".join(lines)

    __str__ = table

    def save_chrome_trace(self, path: Path) -> None:
        """Write the calls as JSON for `chrome://tracing` or Perfetto."""
        events = [
            {
                "name": call.operator,
                "cat": call.route,
                "ph": "X",
                "ts": (call.start - self._start) * 1e6,
                "dur": call.seconds * 1e6,
                "pid": os.getpid(),
                "tid": call.thread,
                "args": {"bytes": call.bytes},
            }
            for call in self._calls
        ]
        with replacing("save_chrome_trace", path) as stream:
            stream.write(json.dumps({"traceEvents": events}).encode())


@contextlib.contextmanager
def profile(trace: Path | None = None) -> Iterator[Profile]:
    """Time every kernel in a `with` block; with `trace`, write a Chrome trace there at its end.

    On a GPU it waits for each kernel, so that the time is the kernel's own.

    >>> x = mx.nd.ones((2, 3))
    >>> with mx.profiler.profile() as p:
    ...     y = x.norm()
    >>> p.rows()[0][:3]
    ('norm', 'portable', 1)
    """
    recorded = Profile()
    observers.append(recorded._observe)
    try:
        yield recorded
    finally:
        observers.remove(recorded._observe)
        recorded.seconds = time.perf_counter() - recorded._start
    if trace is not None:
        recorded.save_chrome_trace(trace)
