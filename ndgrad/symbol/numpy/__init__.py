"""`mx.np` on symbols: what `F.np` is while a block is exported.

A function is here if MXNet has operators for it that need no shapes.
"""

from ndgrad import numpy as _eager
from ndgrad.symbol.numpy import functions as _functions
from ndgrad.symbol.numpy import linalg as linalg
from ndgrad.symbol.numpy import random as random
from ndgrad.symbol.numpy.functions import *
from ndgrad.symbol.numpy.nodes import _Symbol as _Symbol
from ndgrad.symbol.numpy.nodes import mirror as _mirror

__all__ = ["linalg", "random"]
__all__ += _functions.__all__
__getattr__ = _mirror(globals(), _eager)
