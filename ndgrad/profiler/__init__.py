"""Where the time goes: `profile()` for a block of code, or MXNet's calls for a whole program."""

from ndgrad.profiler.annotations import Counter, Domain, Event, Frame, Marker, Task
from ndgrad.profiler.kernels import Profile, Row, profile
from ndgrad.profiler.session import (
    dump,
    dump_profile,
    dumps,
    pause,
    profiler_set_config,
    profiler_set_state,
    resume,
    set_config,
    set_state,
)

__all__ = [
    "Counter", "Domain", "Event", "Frame", "Marker", "Profile", "Row", "Task", "dump",
    "dump_profile", "dumps", "pause", "profile", "profiler_set_config", "profiler_set_state",
    "resume", "set_config", "set_state",
]  # fmt: skip
