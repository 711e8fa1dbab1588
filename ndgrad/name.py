"""Automatic names for symbols and blocks."""

from __future__ import annotations

import itertools
from collections import defaultdict

from ndgrad.core.scopes import Current, Scope

__all__ = ["NameManager", "Prefix"]


class NameManager(Scope):
    """Numbers what has no name, by kind. Inside `with NameManager():` the numbers start at 0."""

    def __init__(self) -> None:
        self._counters: defaultdict[str, itertools.count[int]] = defaultdict(itertools.count)

    def get(self, name: str | None, hint: str) -> str:
        """`name`, or else `hint` with the next number."""
        return name or f"{hint}{next(self._counters[hint])}"


class Prefix(NameManager):
    """A `with` block in which every new name starts with `prefix`.

    >>> with mx.name.Prefix("net_"):
    ...     mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, name="fc").list_arguments()
    ['x', 'net_fc_weight', 'net_fc_bias']
    """

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


NameManager._current = Current(NameManager())
