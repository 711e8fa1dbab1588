"""Parameters, blocks, layers, losses, data loading and the Trainer. Execution is always eager."""

from ndgrad.gluon import contrib, data, loss, nn, rnn, utils
from ndgrad.gluon.block import Block
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.parameter import Constant, DeferredInitializationError, Parameter
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.symbol_block import SymbolBlock
from ndgrad.gluon.trainer import Trainer

__all__ = [
    "Block",
    "Constant",
    "DeferredInitializationError",
    "HybridBlock",
    "Parameter",
    "ParameterDict",
    "SymbolBlock",
    "Trainer",
    "contrib",
    "data",
    "loss",
    "nn",
    "rnn",
    "utils",
]
