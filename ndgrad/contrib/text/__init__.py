"""Vocabularies, and word vectors from files."""

from ndgrad.contrib.text import embedding, utils, vocab

__all__ = ["embedding", "utils", "vocab"]
