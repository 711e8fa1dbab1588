"""Operators that select or place entries by arrays of indices."""
