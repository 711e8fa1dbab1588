"""MXNet's profiler calls, which drive one `Profile` for the whole process."""

from __future__ import annotations

import atexit
import contextlib
import json
import threading
from typing import Literal

from ndgrad.core.disk import Path
from ndgrad.core.errors import naming
from ndgrad.operator.arguments import one_of
from ndgrad.operator.hooks import hooked
from ndgrad.profiler.kernels import Profile

Process = Literal["worker"]
_COLUMNS = {"count": "Count", "total": "Total", "min": "Min", "max": "Max", "avg": "Avg"}


class _Session:
    def __init__(self) -> None:
        self.filename: Path = "profile.json"
        self.profile = Profile()
        self.times_operators = True
        self.is_running = self.is_paused = False
        self.spans: list[tuple[str, str, float]] = []  # domain, name and seconds, since a reset
        self.calls_before_reset = 0
        self._hook = contextlib.ExitStack()

    @property
    def is_recording(self) -> bool:
        return self.is_running and not self.is_paused

    def place_hook(self) -> None:
        self._hook.close()
        if self.is_recording and self.times_operators:
            self._hook.enter_context(hooked(self.profile._observe, all_threads=True))

    def note(self, name: str, domain: str, phase: str, start: float, **fields: object) -> None:
        """Add an event to the trace. `phase` and `fields` are those of Chrome's format."""
        if self.is_recording:
            event = self.profile._event(name, domain, phase, start)
            self.profile._notes.append(event | {"tid": threading.get_native_id(), **fields})


session = _Session()


def _check_process(caller: str, process: str) -> None:
    with naming(caller):  # there are no servers
        one_of(process, ("worker",), "profile_process")


def set_config(
    *,
    filename: Path = "profile.json",
    profile_all: bool = False,
    profile_symbolic: bool = True,
    profile_imperative: bool = True,
    profile_memory: bool = True,
    profile_api: bool = True,
    continuous_dump: bool = False,
    dump_period: float = 1.0,
    aggregate_stats: bool = False,
    profile_process: Process = "worker",
) -> None:
    """Say what `set_state("run")` records, and where `dump` writes it.

    Args:
        filename: The file for the Chrome trace.
        profile_all: Time operators, whatever the next two say.
        profile_symbolic: Time operators. Graphs and eager calls run the same ones, so both are
            timed.
        profile_imperative: The same. With all three False, only the program's own tasks, counters
            and markers are recorded.
        profile_memory: Changes nothing: the trace has each call's bytes, but no allocations.
        profile_api: Changes nothing: there is no C interface to time.
        continuous_dump: Also write the trace when the program exits.
        dump_period: Changes nothing: the trace is written only by `dump` and at exit.
        aggregate_stats: Changes nothing: `dumps` always has its totals.
        profile_process: Must be "worker"; there are no server processes.
    """
    _check_process("set_config", profile_process)
    session.filename = filename
    session.times_operators = profile_all or profile_symbolic or profile_imperative
    session.place_hook()
    atexit.unregister(dump)
    if continuous_dump:
        atexit.register(dump)


def set_state(state: Literal["run", "stop"] = "stop", profile_process: Process = "worker") -> None:
    """Start or stop recording, in all threads. Read the results with `dumps` or `dump`.

    Args:
        state: "run" or "stop".
        profile_process: Must be "worker"; there are no server processes.

    Examples:
        >>> mx.profiler.set_state("run")
        >>> total = mx.nd.ones(3).sum()
        >>> mx.profiler.set_state("stop")
        >>> "sum" in mx.profiler.dumps(reset=True)
        True
    """
    _check_process("set_state", profile_process)
    with naming("set_state"):
        one_of(state, ("run", "stop"), "state")
    session.is_running, session.is_paused = state == "run", False
    session.place_hook()


def pause(profile_process: Process = "worker") -> None:
    """Record nothing until `resume`.

    Args:
        profile_process: Must be "worker"; there are no server processes.
    """
    _check_process("pause", profile_process)
    session.is_paused = True
    session.place_hook()


def resume(profile_process: Process = "worker") -> None:
    """Go on recording after `pause`.

    Args:
        profile_process: Must be "worker"; there are no server processes.
    """
    _check_process("resume", profile_process)
    session.is_paused = False
    session.place_hook()


def dump(finished: bool = True, profile_process: Process = "worker") -> None:
    """Write all that was recorded to the file of `set_config`, for `chrome://tracing` or Perfetto.

    Args:
        finished: Also stop recording.
        profile_process: Must be "worker"; there are no server processes.
    """
    _check_process("dump", profile_process)
    if finished:
        set_state("stop")
    session.profile.save_chrome_trace(session.filename)


def dumps(
    reset: bool = False,
    format: Literal["table", "json"] = "table",
    sort_by: Literal["total", "avg", "min", "max", "count"] = "total",
    ascending: bool = False,
) -> str:
    """Give the count and the milliseconds of each operator, task, frame and event, as text.

    Args:
        reset: Start these totals afresh afterwards. The trace keeps everything.
        format: "table" or "json".
        sort_by: The column to sort by: "total", "avg", "min", "max" or "count".
        ascending: Put the smallest first.
    """
    with naming("dumps"):
        one_of(format, ("table", "json"), "format")
        one_of(sort_by, tuple(_COLUMNS), "sort_by")
    calls = session.profile._calls[session.calls_before_reset :]
    spans = [("operator", call.operator, call.own_seconds) for call in calls] + session.spans
    if reset:
        session.calls_before_reset += len(calls)
        session.spans = []
    times: dict[tuple[str, str], list[float]] = {}
    for domain, name, seconds in spans:
        times.setdefault((domain, name), []).append(seconds * 1e3)
    totals = {key: _totals(each) for key, each in times.items()}
    domains: dict[str, dict[str, dict[str, float]]] = {}
    for key in sorted(
        totals, key=lambda key: totals[key][_COLUMNS[sort_by]], reverse=not ascending
    ):
        domains.setdefault(key[0], {})[key[1]] = totals[key]
    if format == "json":
        units = {"Time": "ms", "Memory": "kB"}
        return json.dumps({"Time": domains, "Memory": {}, "Unit": units}, indent=4)
    return "\n\n".join(_table(domain, rows) for domain, rows in domains.items())


def _totals(times: list[float]) -> dict[str, float]:
    values = len(times), sum(times), min(times), max(times), sum(times) / len(times)
    return dict(zip(_COLUMNS.values(), values, strict=True))


def _table(domain: str, rows: dict[str, dict[str, float]]) -> str:
    width, (count, *times) = max(map(len, [domain, *rows])), _COLUMNS.values()
    lines = [f"{domain:{width}} {count:>8}" + "".join(f"{f'{c} (ms)':>14}" for c in times)]
    lines += [
        f"{name:{width}} {row[count]:8}" + "".join(f"{row[c]:14.4f}" for c in times)
        for name, row in rows.items()
    ]
    return "\n".join(lines)


def profiler_set_config(
    mode: Literal["symbolic", "all"] = "symbolic", filename: Path = "profile.json"
) -> None:
    """Say where `dump` writes. This is the older form of `set_config`.

    Args:
        mode: "symbolic" or "all". Both time every operator.
        filename: The file for the Chrome trace.
    """
    with naming("profiler_set_config"):
        one_of(mode, ("symbolic", "all"), "mode")
    set_config(filename=filename)


profiler_set_state, dump_profile = set_state, dump
