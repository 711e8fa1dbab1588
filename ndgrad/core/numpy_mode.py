"""The switches by which a program asks for `mx.np` arrays. No operator reads them.

`set_np` holds for all threads. A scope holds for the thread or task that enters it.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from ndgrad.core.array import Array
from ndgrad.core.errors import InvalidTypeError, InvalidValueError

__all__ = [
    "is_np_array", "is_np_shape", "np_array", "np_shape", "reset_np", "set_np", "set_np_shape",
    "use_np", "use_np_array", "use_np_shape",
]  # fmt: skip

T = TypeVar("T")
Decorated = TypeVar("Decorated", bound=Callable[..., object])


class _Switch:
    def __init__(self, name: str) -> None:
        self._everywhere = False
        self._in_scope: ContextVar[bool | None] = ContextVar(name, default=None)

    def get(self) -> bool:
        scoped = self._in_scope.get()
        return self._everywhere if scoped is None else scoped

    def set(self, active: bool) -> None:
        """Within a scope, this lasts until its end."""
        if self._in_scope.get() is None:
            self._everywhere = bool(active)
        else:
            self._in_scope.set(bool(active))

    @contextlib.contextmanager
    def scope(self, active: bool) -> Iterator[None]:
        token = self._in_scope.set(bool(active))
        try:
            yield
        finally:
            self._in_scope.reset(token)

    def decorate(self, target: Decorated) -> Decorated:
        if not callable(target):
            raise InvalidTypeError(f"use_np: needs a function or a class, not {target!r}")
        within = self.scope(True)
        if not isinstance(target, type):
            return within(target)
        for name in dir(target):
            member = inspect.getattr_static(target, name)
            if name.startswith("__") and name != "__init__":
                continue
            if inspect.isfunction(member):
                setattr(target, name, within(member))
            elif isinstance(member, (staticmethod, classmethod)):
                setattr(target, name, type(member)(within(member.__func__)))
            elif isinstance(member, property) and member.fget is not None:
                setattr(target, name, member.getter(within(member.fget)))
        return target


_SHAPE, _ARRAY = _Switch("np_shape"), _Switch("np_array")


def is_np_array() -> bool:
    """Whether Gluon makes `mx.np` arrays."""
    return _ARRAY.get()


def is_np_shape() -> bool:
    """Whether a parameter of shape `()` has no axes. `mx.np` arrays may always have none."""
    return _SHAPE.get()


def set_np(shape: bool = True, array: bool = True) -> None:
    """Have Gluon's parameters, data and states be `mx.np` arrays, in all threads."""
    if array and not shape:
        raise InvalidValueError("set_np: array=True needs shape=True")
    _SHAPE.set(shape)
    _ARRAY.set(array)


def reset_np() -> None:
    """Undo `set_np`."""
    set_np(False, False)


def set_np_shape(active: bool) -> bool:
    """Set what `is_np_shape` says, and return what it said before."""
    before = is_np_shape()
    set_np(active, is_np_array())
    return before


def np_shape(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """A `with` block in which `is_np_shape()` is `active`."""
    return _SHAPE.scope(active)


def np_array(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """A `with` block in which `is_np_array()` is `active`."""
    return _ARRAY.scope(active)


def use_np_shape(func: Decorated) -> Decorated:
    """Run a function, or a class's methods and properties, within `np_shape()`."""
    return _SHAPE.decorate(func)


def use_np_array(func: Decorated) -> Decorated:
    """Run a function, or a class's methods and properties, within `np_array()`."""
    return _ARRAY.decorate(func)


def use_np(func: Decorated) -> Decorated:
    """Run a function, or a class's methods and properties, as if after `set_np()`."""
    return use_np_shape(use_np_array(func))


def as_active(value: T) -> T:
    """What to hand a user: under `set_np`, dense arrays, in lists and tuples too, as `mx.np`'s."""
    if not is_np_array():
        return value
    if isinstance(value, (list, tuple)) and type(value) in (list, tuple):
        return type(value)(map(as_active, value))
    if isinstance(value, Array) and value.stype == "default":
        return value.as_np_ndarray()  # type: ignore[attr-defined, no-any-return]
    return value
