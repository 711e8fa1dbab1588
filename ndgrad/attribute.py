"""Attributes for all the symbols that are made in a `with` block."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

from ndgrad.core.errors import InvalidValueError
from ndgrad.core.scopes import Current, Scope

__all__ = ["AttrScope"]


class AttrScope(Scope):
    """A `with` block whose new symbols all get some attributes. Blocks nest, and the inner wins.

    Args:
        **kwargs: The attributes, as strings, such as `lr_mult="0.1"` or `ctx_group="stage1"`.

    Examples:
        >>> with mx.AttrScope(lr_mult="0.1"):
        ...     mx.sym.var("w").attr("lr_mult")
        '0.1'
    """

    def __init__(self, **kwargs: str) -> None:
        if wrong := [key for key, value in kwargs.items() if not isinstance(value, str)]:
            raise InvalidValueError(f"AttrScope: {wrong[0]} must be a string")
        self._own = self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """A new dict of the scope's attributes, together with a symbol's own.

        Args:
            attr: The symbol's own attributes, which take precedence, or None.
        """
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> Self:
        self._attr = AttrScope.current.get(self._own)
        return super().__enter__()


AttrScope._current = Current(AttrScope())
