"""Running a model's function fused, with the results that it would give unfused."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from ndgrad.compiler.deferral import Deferral
from ndgrad.compiler.jitting import Traces
from ndgrad.compiler.observing import is_intercepted
from ndgrad.core.tape import mode

T = TypeVar("T")

_PATIENCE = 32  # calls that need something new, after which they must be the fewer


class Fuser:
    """The compiler's state for one model. A copy of it starts afresh.

    A model whose calls or shapes hardly ever repeat would only wait for the compiler, and so goes
    back to running eagerly.
    """

    def __init__(self) -> None:
        self._calls = self._novel = 0
        self.forget()

    def __reduce__(self) -> tuple[type[Fuser], tuple[()]]:
        return type(self), ()

    def forget(self) -> None:
        """Drop the traces, as the function has changed."""
        self._traces = Traces(strict=False)

    def _stands_aside(self) -> bool:
        has_given_up = self._novel >= _PATIENCE and 2 * self._novel > self._calls
        return mode.capture is not None or has_given_up or is_intercepted()

    def run(
        self, function: Callable[..., T], args: Sequence[object], options: Mapping[str, object]
    ) -> T:
        """Run the function's Python, and defer its calls."""
        if self._stands_aside():
            return function(*args, **options)
        with Deferral() as deferral:
            result = function(*args, **options)
        self._calls, self._novel = self._calls + 1, self._novel + (deferral.compiled > 0)
        return result

    def replay(self, function: Callable[..., T], *args: object) -> T:
        """`run`, for a function whose calls follow from its arrays' specs. Its Python is skipped,
        unless it turns out to read values."""
        traces = self._traces
        if self._stands_aside() or not traces.is_repeatable:
            return self.run(function, args, {})
        count, result = traces.count, traces.call(function, args, {})
        self._calls, self._novel = self._calls + 1, self._novel + traces.count - count
        return result
