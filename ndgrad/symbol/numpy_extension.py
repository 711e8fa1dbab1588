"""`mx.npx` on symbols: what `F.npx` is while a block is exported."""

from types import SimpleNamespace

from ndgrad.core.critical import import_late
from ndgrad.symbol import image as image
from ndgrad.symbol.numpy.nodes import mirror
from ndgrad.symbol.numpy.random import drawing

# That package comes later in the order of imports, and has the arguments that these take.
_eager = import_late("ndgrad.numpy_extension")
random = SimpleNamespace(
    **{
        name: drawing(getattr(_eager.random, name))
        for name in ("bernoulli", "normal_n", "uniform_n")
    }
)
__getattr__ = mirror(globals(), _eager.operators)
