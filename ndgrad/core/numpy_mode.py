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
    """Return whether Gluon's parameters, data and states are `mx.np` arrays in this thread."""
    return _ARRAY.get()


def is_np_shape() -> bool:
    """Return whether parameters and symbols follow NumPy's rules for shapes in this thread.

    An unknown size is then -1 instead of 0, and `()` is the shape of a scalar. Arrays of `mx.np`
    follow those rules in any case.
    """
    return _SHAPE.get()


def set_np(shape: bool = True, array: bool = True) -> None:
    """Have Gluon's parameters, data and states be `mx.np` arrays, in all threads.

    Call it before you build a model. The functions of `mx.np` themselves work without it. Inside a
    `np_shape` or `np_array` block, the change to that block's setting lasts only until its end.

    Args:
        shape: What `is_np_shape()` becomes: whether an unknown size is -1 instead of 0.
        array: What `is_np_array()` becomes: whether Gluon makes `mx.np` arrays. It needs `shape`.
    """
    if array and not shape:
        raise InvalidValueError("set_np: array=True needs shape=True")
    _SHAPE.set(shape)
    _ARRAY.set(array)


def reset_np() -> None:
    """Undo `set_np`, so that Gluon makes `mx.nd` arrays again."""
    set_np(False, False)


def set_np_shape(active: bool) -> bool:
    """Set whether parameters and symbols mark an unknown size by -1 instead of 0, in all threads.

    Args:
        active: What `is_np_shape()` becomes. It cannot be false while `is_np_array()` is true.

    Returns:
        What `is_np_shape()` was before.
    """
    before = is_np_shape()
    set_np(active, is_np_array())
    return before


def np_shape(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """Start a `with` block that sets `is_np_shape()` for this thread alone.

    Args:
        active: Whether parameters and symbols mark an unknown size by -1 instead of 0.
    """
    return _SHAPE.scope(active)


def np_array(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """Start a `with` block that sets `is_np_array()` for this thread alone.

    Args:
        active: Whether Gluon makes `mx.np` arrays within the block.
    """
    return _ARRAY.scope(active)


def use_np_shape(func: Decorated) -> Decorated:
    """Decorate a function or a class, so that it runs within `np_shape()`.

    Args:
        func: A function, or a class, whose methods and property getters are wrapped in place. Of
            the special methods, only `__init__` is.
    """
    return _SHAPE.decorate(func)


def use_np_array(func: Decorated) -> Decorated:
    """Decorate a function or a class, so that it runs within `np_array()`.

    Args:
        func: A function, or a class, whose methods and property getters are wrapped in place. Of
            the special methods, only `__init__` is.
    """
    return _ARRAY.decorate(func)


def use_np(func: Decorated) -> Decorated:
    """Decorate a function or a class, so that it runs as if after `set_np()`.

    Args:
        func: A function, or a class, whose methods and property getters are wrapped in place. Of
            the special methods, only `__init__` is.

    Examples:
        >>> mx.npx.use_np(mx.npx.is_np_array)(), mx.npx.is_np_array()
        (True, False)
    """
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
