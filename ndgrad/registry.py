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
    """A copy of the table of `base_class`, by lower-case name."""
    return dict(TABLES[base_class])


def get_register_func(base_class: type, nickname: str) -> _Register:
    """The decorator `register(klass, name=None)`. Messages call such a class a `nickname`."""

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
    """The function `alias(*names)`, whose result is a decorator that lists a class under each."""
    register = get_register_func(base_class, nickname)

    def alias(*aliases: str) -> Callable[[Class], Class]:
        def register_all(klass: Class) -> Class:
            for name in aliases:
                register(klass, name)
            return klass

        return register_all

    return alias


def get_create_func(base_class: type[T], nickname: str) -> Callable[..., T]:
    """The function `create(name, *args, **kwargs)`, which makes an instance of a listed class.

    In place of a name it takes an instance, a dict with the name under `nickname`, that dict as
    JSON, or the JSON `[name, kwargs]`.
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
