"""Where the time goes, by operator and route. It costs nothing outside `profile()`."""

from __future__ import annotations

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ndgrad.core.array import Array, stored_bytes
from ndgrad.core.disk import Path, replacing
from ndgrad.operator.builtin import Composite
from ndgrad.operator.dispatch import ForwardCall
from ndgrad.operator.hooks import Call, FusedCall, hooked, observer
from ndgrad.operator.routes import stypes_of
from ndgrad.operator.tiers import tally


class Row(NamedTuple):
    """The totals for one operator and one kind of kernel, in a `Profile`.

    Args:
        operator: The operator's name.
        route: "portable" for NumPy's or CuPy's functions, "tuned" for a kernel of ndgrad's own,
            "fused" for several operators compiled together, "sparse" for a sparse kernel, or
            "fallback" where sparse inputs were made dense.
        calls: How many times it ran.
        seconds: Their time, without that of operators called from within them.
        bytes: The size of their inputs and results.
    """

    operator: str
    route: str
    calls: int
    seconds: float
    bytes: int


class _Timing(NamedTuple):
    operator: str
    route: str
    thread: int
    start: float
    seconds: float
    own_seconds: float
    bytes: int


def _bytes(value: object) -> int:
    if isinstance(value, Array):
        return stored_bytes(value)
    if isinstance(value, (list, tuple)):
        return sum(map(_bytes, value))
    return int(getattr(value, "nbytes", 0))


class Profile:
    """The operators that ran, in any thread, during a `profile()` block.

    `print` shows its table. Once the block has ended, `seconds` is the time that it took.
    """

    def __init__(self) -> None:
        self._calls: list[_Timing] = []
        self._notes: list[dict[str, object]] = []  # a user's own events, in the trace's form
        self._counted: dict[int, float] = {}  # by thread, the time in kernels so far
        self._start = time.perf_counter()
        self.seconds = 0.0  # the whole block's time, once it has ended

    @observer
    def _observe(self, call: Call, proceed: Callable[[], object]) -> object:
        if isinstance(call.operator, Composite) and call.operator.nests:
            return proceed()
        backend, route, operands = call.ctx._backend, call.route, call.operands
        sparse, size = set(stypes_of(operands)) - {"default"}, _bytes(operands)
        thread, tuned_before = threading.get_native_id(), tally.tuned_calls
        counted = self._counted.get(thread, 0.0)
        backend.synchronize()
        start = time.perf_counter()
        result = proceed()
        backend.synchronize()
        seconds = time.perf_counter() - start
        own = seconds - (self._counted.get(thread, 0.0) - counted)
        self._counted[thread] = counted + seconds
        if isinstance(call, FusedCall):
            kind, size = "fused", call.nbytes
        elif sparse:
            is_routed = route is not None or isinstance(call.operator, Composite)
            kind = "sparse" if is_routed else "fallback"
        else:
            kind = "tuned" if tally.tuned_calls > tuned_before else "portable"
        if not (isinstance(call, ForwardCall) and any(result is x for x in call.inputs)):
            size += _bytes(result)
        self._calls.append(_Timing(call.operator.name, kind, thread, start, seconds, own, size))
        return result

    def rows(self) -> list[Row]:
        """Give a `Row` of totals for each operator and kind of kernel, the slowest first."""
        groups: dict[tuple[str, str], list[_Timing]] = {}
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

    def _event(self, name: str, category: str, phase: str, start: float) -> dict[str, object]:
        when = (start - self._start) * 1e6
        return {"name": name, "cat": category, "ph": phase, "ts": when, "pid": os.getpid()}

    def save_chrome_trace(self, path: Path) -> None:
        """Write every call, with its start and length, as JSON for `chrome://tracing` or Perfetto.

        Args:
            path: The file to write.
        """
        events = [
            self._event(call.operator, call.route, "X", call.start)
            | {"dur": call.seconds * 1e6, "tid": call.thread, "args": {"bytes": call.bytes}}
            for call in self._calls
        ]
        with replacing("save_chrome_trace", path) as stream:
            stream.write(json.dumps({"traceEvents": events + self._notes}).encode())


@contextlib.contextmanager
def profile(trace: Path | None = None) -> Iterator[Profile]:
    """Time every operator that runs in a `with` block, in any thread.

    On a GPU it waits for each kernel, so that the time is the kernel's own.

    Args:
        trace: A file to which a Chrome trace is written when the block ends without an error.

    Yields:
        A `Profile`, which fills as the block runs.

    Examples:
        >>> x = mx.nd.ones((2, 3))
        >>> with mx.profiler.profile() as p:
        ...     y = x.norm()
        >>> p.rows()[0][:3]
        ('norm', 'portable', 1)
    """
    recorded = Profile()
    try:
        with hooked(recorded._observe, all_threads=True):
            yield recorded
    finally:
        recorded.seconds = time.perf_counter() - recorded._start
    if trace is not None:
        recorded.save_chrome_trace(trace)
