"""Operators that select or place entries by arrays of indices."""

from ndgrad.operator.indexing.taking import Embedding, retain, take

__all__ = ["Embedding", "retain", "take"]
