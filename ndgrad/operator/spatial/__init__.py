"""Operators: spatial."""

__all__: list[str] = []
