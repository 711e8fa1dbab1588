"""Work that must not be left half done: a large import, or compiling a kernel.

Neither Python's imports nor Numba recover from a Ctrl-C in their middle, and a child that is forked
there inherits locks that nobody will release.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType, ModuleType

_lock = threading.RLock()


@functools.cache
def _make_fork_wait() -> None:
    # Handlers run latest first. Ours must wait before logging's takes a lock that Numba needs.
    importlib.import_module("logging")
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )


@contextlib.contextmanager
def critical_section() -> Iterator[None]:
    """A block that Ctrl-C and `fork` wait for."""
    _make_fork_wait()
    with _lock:
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(handler):
            yield
            return
        pressed: list[FrameType | None] = []
        signal.signal(signal.SIGINT, lambda number, frame: pressed.append(frame))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            if pressed:
                handler(signal.SIGINT, pressed[0])


@functools.cache
def import_late(name: str) -> ModuleType:
    """Import a module in the middle of a program."""
    with critical_section():
        return importlib.import_module(name)
