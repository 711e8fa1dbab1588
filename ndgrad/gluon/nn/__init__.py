"""Layers."""

from ndgrad.gluon.block import Block as Block
from ndgrad.gluon.hybrid import HybridBlock as HybridBlock
from ndgrad.gluon.nn.activations import *
from ndgrad.gluon.nn.basic import *
from ndgrad.gluon.nn.containers import *
from ndgrad.gluon.nn.convolution import *
from ndgrad.gluon.nn.embeddings import *
from ndgrad.gluon.nn.normalization import *
from ndgrad.gluon.nn.pooling import *
from ndgrad.gluon.symbol_block import SymbolBlock as SymbolBlock
