"""Recurrent cells on symbols, and batches of sentences, for `Module`. Gluon has `gluon.rnn`."""

from ndgrad.rnn.base import BaseRNNCell, RNNParams, rnn_unroll
from ndgrad.rnn.cells import (
    BaseConvRNNCell,
    ConvGRUCell,
    ConvLSTMCell,
    ConvRNNCell,
    GRUCell,
    LSTMCell,
    RNNCell,
)
from ndgrad.rnn.checkpoints import do_rnn_checkpoint, load_rnn_checkpoint, save_rnn_checkpoint
from ndgrad.rnn.combinators import (
    BidirectionalCell,
    DropoutCell,
    ModifierCell,
    ResidualCell,
    SequentialRNNCell,
    ZoneoutCell,
)
from ndgrad.rnn.fused import FusedRNNCell
from ndgrad.rnn.sentences import BucketSentenceIter, encode_sentences

__all__ = [
    "BaseConvRNNCell", "BaseRNNCell", "BidirectionalCell", "BucketSentenceIter", "ConvGRUCell",
    "ConvLSTMCell", "ConvRNNCell", "DropoutCell", "FusedRNNCell", "GRUCell", "LSTMCell",
    "ModifierCell", "RNNCell", "RNNParams", "ResidualCell", "SequentialRNNCell", "ZoneoutCell",
    "do_rnn_checkpoint", "encode_sentences", "load_rnn_checkpoint", "rnn_unroll",
    "save_rnn_checkpoint",
]  # fmt: skip
