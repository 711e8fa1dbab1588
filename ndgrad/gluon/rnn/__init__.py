"""Recurrent layers, which take a whole sequence, and cells, which take one step."""

from ndgrad.gluon.rnn.base import HybridRecurrentCell, RecurrentCell
from ndgrad.gluon.rnn.cells import GRUCell, LSTMCell, RNNCell
from ndgrad.gluon.rnn.combinators import (
    BidirectionalCell,
    DropoutCell,
    HybridSequentialRNNCell,
    ModifierCell,
    ResidualCell,
    SequentialRNNCell,
    ZoneoutCell,
)
from ndgrad.gluon.rnn.layers import GRU, LSTM, RNN

__all__ = [
    "GRU", "LSTM", "RNN", "BidirectionalCell", "DropoutCell", "GRUCell", "HybridRecurrentCell",
    "HybridSequentialRNNCell", "LSTMCell", "ModifierCell", "RNNCell", "RecurrentCell",
    "ResidualCell", "SequentialRNNCell", "ZoneoutCell",
]  # fmt: skip
