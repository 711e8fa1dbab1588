"""Operators: nn."""

__all__: list[str] = []
