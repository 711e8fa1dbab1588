"""Operators: reduction."""

__all__: list[str] = []
