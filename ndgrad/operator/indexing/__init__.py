"""Operators that select or place entries by arrays of indices."""

from ndgrad.operator.indexing.coordinates import (
    batch_take,
    gather_nd,
    one_hot,
    onehot_encode,
    ravel_multi_index,
    scatter_nd,
    unravel_index,
)
from ndgrad.operator.indexing.sequences import SequenceLast, SequenceMask, SequenceReverse
from ndgrad.operator.indexing.taking import Embedding, retain, take

__all__ = [
    "Embedding",
    "SequenceLast",
    "SequenceMask",
    "SequenceReverse",
    "batch_take",
    "gather_nd",
    "one_hot",
    "onehot_encode",
    "ravel_multi_index",
    "retain",
    "scatter_nd",
    "take",
    "unravel_index",
]
