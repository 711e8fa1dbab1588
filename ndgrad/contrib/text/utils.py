"""Counting tokens."""

from ndgrad.gluon.contrib.data.vocabulary import count_tokens_from_str

__all__ = ["count_tokens_from_str"]
