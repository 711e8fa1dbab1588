"""A program's own spans, counts and moments, which appear beside the operators in a trace."""

from __future__ import annotations

import time
from typing import Literal, Self

from ndgrad.core.errors import MXNetError, naming
from ndgrad.operator.arguments import one_of
from ndgrad.profiler.session import session


class _Named:
    name: str

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A heading under which tasks, frames, counters and markers are listed."""

    def __init__(self, name: str) -> None:
        self.name = name

    def new_task(self, name: str) -> Task:
        """A `Task` in this domain."""
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        """A `Frame` in this domain."""
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        """A `Counter` in this domain."""
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        """A `Marker` in this domain."""
        return Marker(self, name)


class Task(_Named):
    """A span of time from `start` to `stop`, which may come many times."""

    def __init__(self, domain: Domain, name: str) -> None:
        self.domain, self.name = domain, name
        self._start: float | None = None

    def start(self) -> None:
        """Begin a span."""
        self._start = time.perf_counter()

    def stop(self) -> None:
        """End the span, and record it if the profiler is running."""
        if self._start is None:
            raise MXNetError(f"{type(self).__name__} {self.name}: stop comes before start")
        seconds = time.perf_counter() - self._start
        session.note(self.name, self.domain.name, "X", self._start, dur=seconds * 1e6)
        if session.is_recording:
            session.spans.append((self.domain.name, self.name, seconds))
        self._start = None


class Frame(Task):
    """A span that recurs, such as a training step."""


class Event(Task):
    """A span in the domain "event"."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("event"), name)


class Counter(_Named):
    """A number whose changes are drawn in the trace. It takes `+=` and `-=`."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        self.domain, self.name, self._value = domain, name, 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        """Make it `value`."""
        self._value = int(value)
        values = {self.name: self._value}
        session.note(self.name, self.domain.name, "C", time.perf_counter(), args=values)

    def increment(self, delta: int = 1) -> None:
        """Add `delta`."""
        self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        """Subtract `delta`."""
        self.increment(-delta)

    def __iadd__(self, delta: int) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Self:
        self.decrement(delta)
        return self


class Marker(_Named):
    """A moment to be shown in the trace."""

    def __init__(self, domain: Domain, name: str) -> None:
        self.domain, self.name = domain, name

    def mark(
        self, scope: Literal["global", "process", "thread", "task", "marker"] = "process"
    ) -> None:
        """Record this moment. `scope` says across how much of the trace its line is drawn."""
        with naming("mark"):
            one_of(scope, ("global", "process", "thread", "task", "marker"), "scope")
        reach = scope[0] if scope in ("global", "process") else "t"
        session.note(self.name, self.domain.name, "i", time.perf_counter(), s=reach)
