"""Operators: shape."""

__all__: list[str] = []
