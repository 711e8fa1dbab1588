"""Objects that a `with` block makes current for its thread."""

from __future__ import annotations

import threading
from typing import Any, ClassVar, Self


class Current(threading.local):
    """Each thread's current object, as `value`, and those that it hides."""

    def __init__(self, default: object) -> None:
        self.value: Any = default
        self.hidden: list[object] = []


class _WithCurrent(type):
    _current: Current

    @property
    def current(cls) -> Any:
        """The one in force in this thread."""
        return cls._current.value

    @current.setter
    def current(cls, scope: object) -> None:
        cls._current.value = scope


class Scope(metaclass=_WithCurrent):
    _current: ClassVar[Current]

    def __enter__(self) -> Self:
        self._current.hidden.append(self._current.value)
        self._current.value = self
        return self

    def __exit__(self, *exception: object) -> None:
        self._current.value = self._current.hidden.pop()
