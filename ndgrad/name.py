"""Automatic names for symbols and blocks."""

from __future__ import annotations

import itertools
from collections import defaultdict

from ndgrad.core.scopes import Current, Scope

__all__ = ["NameManager", "Prefix"]


class NameManager(Scope):
    """Gives names such as "convolution0" to symbols and blocks that have none.

    Use it in a `with` block to start the numbers at 0 again. `NameManager.current` is the one in
    effect.
    """

    def __init__(self) -> None:
        self._counters: defaultdict[str, itertools.count[int]] = defaultdict(itertools.count)

    def get(self, name: str | None, hint: str) -> str:
        """The name for a new symbol or block.

        Args:
            name: The name that the user gave, or None.
            hint: The kind of thing. Without a `name`, the result is this and the next number for
                it.
        """
        return name or f"{hint}{next(self._counters[hint])}"


class Prefix(NameManager):
    """A `with` block in which the name of each new operator starts with a prefix.

    So do those of the weights that it creates, but not the names given to `sym.var`.

    Args:
        prefix: The text to put first.

    Examples:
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
