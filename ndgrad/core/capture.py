"""What `jit` and `hybridize` must know beside the calls, which they see through a hook."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ParamSpec, Protocol, TypeVar

from ndgrad.core.tape import mode

if TYPE_CHECKING:
    from ndgrad.core.array import Array

P = ParamSpec("P")
T = TypeVar("T")


class Capture(Protocol):
    """What takes this thread's calls, as `mode.capture`. It is unset while one of them runs."""

    def created(self, array: Array) -> None:
        """An array was made of host values, and not by a call."""

    def reading(self) -> None:
        """Values are about to leave an array."""

    def call_back(
        self, function: Callable[..., T], args: Sequence[object], options: Mapping[str, object]
    ) -> T:
        """Run a `replayed` function."""


def announce_read() -> None:
    if mode.capture is not None:
        mode.capture.reading()


@contextlib.contextmanager
def uncaptured() -> Iterator[None]:
    """A block that no replay repeats, such as filling a parameter. It writes only new arrays."""
    outer, mode.capture = mode.capture, None
    try:
        yield
    finally:
        mode.capture = outer


def replayed(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function that keeps state in Python or reads values, so that every replay runs it.

    It gets that replay's arrays. A number that it returns becomes an array under `jit`.
    """

    @functools.wraps(function)
    def run(*args: P.args, **options: P.kwargs) -> T:
        if mode.capture is None:
            return function(*args, **options)
        return mode.capture.call_back(function, args, options)

    return run


class _Traces:
    epoch = 0

    def outdate(self) -> None:
        """Have every function traced again, because arrays that it may hold have been replaced."""
        self.epoch += 1


traces = _Traces()
