"""Numbering tokens."""

from ndgrad.gluon.contrib.data.vocabulary import Vocabulary

__all__ = ["Vocabulary"]
