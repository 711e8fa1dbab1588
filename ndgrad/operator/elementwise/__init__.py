"""Operators that work entry by entry."""
