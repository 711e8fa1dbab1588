"""Parameters, blocks, layers, losses, data loading and the Trainer."""

from ndgrad.gluon import block, contrib, data, loss, model_zoo, nn, parameter, rnn, utils
from ndgrad.gluon.block import Block
from ndgrad.gluon.hybrid import HybridBlock
from ndgrad.gluon.parameter import Constant, DeferredInitializationError, Parameter
from ndgrad.gluon.parameter_dict import ParameterDict
from ndgrad.gluon.symbol_block import SymbolBlock
from ndgrad.gluon.trainer import Trainer
from ndgrad.migration import explain_absent_parts
from ndgrad.ndarray import NDArray
from ndgrad.symbol import Symbol

__all__ = [
    "Block", "Constant", "DeferredInitializationError", "HybridBlock", "Parameter", "ParameterDict",
    "SymbolBlock", "Trainer", "contrib", "data", "loss", "model_zoo", "nn", "rnn", "tensor_types",
    "utils",
]  # fmt: skip

tensor_types = Symbol, NDArray

explain_absent_parts(__name__)

# Programs also import these from the files in which MXNet defines them, without the alias.
vars(block).update(HybridBlock=HybridBlock, SymbolBlock=SymbolBlock)
vars(parameter).update(ParameterDict=ParameterDict)
