"""Tables of a base class's subclasses by name, and the functions that fill and use them.

>>> class Tokenizer:
...     def __init__(self, lower=False):
...         self.lower = lower
>>> register = mx.registry.get_register_func(Tokenizer, "tokenizer")
>>> @register
... class Spaces(Tokenizer): ...
>>> mx.registry.get_create_func(Tokenizer, "tokenizer")("spaces", lower=True).lower
True
"""

from __future__ import annotations

import collections
import json
from collections.abc import Callable, Mapping
from typing import Protocol, TypeVar

from ndgrad.core.errors import InvalidTypeError, InvalidValueError, naming, warn

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]

T = TypeVar("T")
Class = TypeVar("Class", bound=type)

TABLES: collections.defaultdict[type, dict[str, type]] = collections.defaultdict(dict)


class _Register(Protocol):
    def __call__(self, klass: Class, name: str | None = None) -> Class: ...


def get_registry(base_class: type) -> dict[str, type]:
    """Give a copy of a table of registered classes, by lower-case name.

    Args:
        base_class: The class whose subclasses the table lists.
    """
    return dict(TABLES[base_class])


def get_register_func(base_class: type, nickname: str) -> _Register:
    """Make the decorator `register(klass, name=None)`, which adds a class to a table.

    The class is listed under `name` or its own, in any case. It replaces an earlier one of that
    name, with a warning.

    Args:
        base_class: The class whose subclasses the table lists.
        nickname: What messages call such a class, such as "tokenizer".
    """

    def register(klass: Class, name: str | None = None) -> Class:
        """List a class under `name`, or its own, in any case."""
        if not (isinstance(klass, type) and issubclass(klass, base_class)):
            raise InvalidTypeError(f"register: {klass!r} is no subclass of {base_class.__name__}")
        table, key = TABLES[base_class], (name or klass.__name__).lower()
        if key in table:
            warn(f"register: the {nickname} {key!r} was {table[key]!r}, and is now {klass!r}")
        table[key] = klass
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Callable[[Class], Class]]:
    """Make the function `alias(*names)`, which gives a decorator that registers under each name.

    Args:
        base_class: The class whose subclasses the table lists.
        nickname: What messages call such a class, such as "tokenizer".
    """
    register = get_register_func(base_class, nickname)

    def alias(*aliases: str) -> Callable[[Class], Class]:
        """Make a class decorator that registers a class under other names, for `create`.

        Args:
            *aliases: The names, in any case.
        """

        def register_all(klass: Class) -> Class:
            for name in aliases:
                register(klass, name)
            return klass

        return register_all

    return alias


def get_create_func(base_class: type[T], nickname: str) -> Callable[..., T]:
    """Make the function `create(name, *args, **kwargs)`, which instantiates a registered class.

    In place of a name it takes an instance, which it gives back; a dict of arguments with the name
    under `nickname`; that dict as JSON; or the JSON `[name, kwargs]`.

    Args:
        base_class: The class whose subclasses the table lists.
        nickname: What messages call such a class, such as "tokenizer".
    """

    def create(*args: object, **kwargs: object) -> T:
        given, *rest = args or (kwargs.pop(nickname, None),)
        if isinstance(given, base_class):
            if rest or kwargs:
                raise InvalidValueError(f"create: the {nickname} is made, and takes no arguments")
            return given
        with naming("create"):
            klass, settings = look_up(base_class, nickname, given)
        made: T = klass(*rest, **settings | kwargs)
        return made

    return create


def look_up(base_class: type, nickname: str, given: object) -> tuple[type, dict[str, object]]:
    """The class and the arguments that a name, a dict or JSON describes."""
    settings: Mapping[str, object] = {}
    if isinstance(given, str) and given.startswith("["):
        given, settings = json.loads(given)
    elif isinstance(given, str) and given.startswith("{"):
        given = json.loads(given)
    if isinstance(given, Mapping):
        settings = dict(given)
        given = settings.pop(nickname, None)
    table = TABLES[base_class]
    if not isinstance(given, str) or given.lower() not in table:
        raise ValueError(f"{given!r} is not one of {', '.join(table)}")
    return table[given.lower()], dict(settings)
