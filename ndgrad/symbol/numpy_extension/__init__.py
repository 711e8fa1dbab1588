"""`mx.npx` on symbols: what `F.npx` is while a block is exported."""

from ndgrad.core.critical import import_late
from ndgrad.symbol import image as image
from ndgrad.symbol.numpy.nodes import mirror
from ndgrad.symbol.numpy_extension import random as random

# That package comes later in the order of imports.
__getattr__ = mirror(globals(), import_late("ndgrad.numpy_extension").operators)
