"""Operators: updates."""

__all__: list[str] = []
