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
    """A heading under which a program's own tasks, frames, counters and markers are listed.

    They are recorded between `set_state("run")` and `set_state("stop")`.

    Args:
        name: The heading.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def new_task(self, name: str) -> Task:
        """Make a `Task`, a span of time, in this domain.

        Args:
            name: Its name in the trace.
        """
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        """Make a `Frame`, a span of time that recurs, in this domain.

        Args:
            name: Its name in the trace.
        """
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        """Make a `Counter` in this domain.

        Args:
            name: Its name in the trace.
            value: A first value to record. Without one, it counts from 0.
        """
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        """Make a `Marker`, a moment in time, in this domain.

        Args:
            name: Its name in the trace.
        """
        return Marker(self, name)


class Task(_Named):
    """A span of time from `start` to `stop`, which may be repeated.

    Each span appears in the trace, and their totals in `dumps`.

    Args:
        domain: The heading to list it under.
        name: Its name in the trace.
    """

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
    """A span of time from `start` to `stop` that recurs, such as a training step.

    Args:
        domain: The heading to list it under.
        name: Its name in the trace.
    """


class Event(Task):
    """A span of time from `start` to `stop`, listed under the heading "event".

    Args:
        name: Its name in the trace.
    """

    def __init__(self, name: str) -> None:
        super().__init__(Domain("event"), name)


class Counter(_Named):
    """An integer whose changes are drawn in the trace. It takes `+=` and `-=`.

    Args:
        domain: The heading to list it under.
        name: Its name in the trace.
        value: A first value to record. Without one, it counts from 0.
    """

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        self.domain, self.name, self._value = domain, name, 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        """Set the counter, and record that.

        Args:
            value: The new value.
        """
        self._value = int(value)
        values = {self.name: self._value}
        session.note(self.name, self.domain.name, "C", time.perf_counter(), args=values)

    def increment(self, delta: int = 1) -> None:
        """Raise the counter, and record that.

        Args:
            delta: What to add.
        """
        self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        """Lower the counter, and record that.

        Args:
            delta: What to subtract.
        """
        self.increment(-delta)

    def __iadd__(self, delta: int) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Self:
        self.decrement(delta)
        return self


class Marker(_Named):
    """A named moment, which each call of `mark` puts in the trace.

    Args:
        domain: The heading to list it under.
        name: Its name in the trace.
    """

    def __init__(self, domain: Domain, name: str) -> None:
        self.domain, self.name = domain, name

    def mark(
        self, scope: Literal["global", "process", "thread", "task", "marker"] = "process"
    ) -> None:
        """Record this moment.

        Args:
            scope: How far its line reaches across the trace: "global", "process" or "thread".
                "task" and "marker" are drawn as "thread".
        """
        with naming("mark"):
            one_of(scope, ("global", "process", "thread", "task", "marker"), "scope")
        reach = scope[0] if scope in ("global", "process") else "t"
        session.note(self.name, self.domain.name, "i", time.perf_counter(), s=reach)
