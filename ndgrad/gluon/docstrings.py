"""One description for a family of layers or networks that take the same arguments."""

import inspect
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def documented_by(family: type) -> Callable[[T], T]:
    """Put the family's docstring, less its summary, between a member's text and its examples."""
    shared = inspect.cleandoc(family.__doc__ or "").partition("\n\n")[2]

    def complete(member: T) -> T:
        text, heading, examples = inspect.cleandoc(member.__doc__ or "").partition("\n\nExamples:")
        member.__doc__ = f"{text}\n\n{shared}{heading}{examples}"
        return member

    return complete
