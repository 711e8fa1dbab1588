"""`mx.npx.random` on symbols."""

from ndgrad.core.critical import import_late
from ndgrad.symbol.numpy.random import drawing

__all__ = ["bernoulli", "normal_n", "uniform_n"]

_eager = import_late("ndgrad.numpy_extension").random
bernoulli, normal_n, uniform_n = (drawing(getattr(_eager, name)) for name in __all__)
