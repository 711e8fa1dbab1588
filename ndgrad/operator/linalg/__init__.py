"""Operators: linalg."""

__all__: list[str] = []
