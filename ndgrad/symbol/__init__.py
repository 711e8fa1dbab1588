"""Symbols: computations that are described first and run later; also `ndgrad.sym`.

Each operator of `nd` has a function of the same name here, made from its schema.

>>> net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="fc")
>>> net.list_arguments()
['data', 'fc_weight', 'fc_bias']
>>> net.infer_shape(data=(2, 3))
([(2, 3), (4, 3), (4,)], [(2, 4)], [])
"""

from typing import Any as _Any

from ndgrad import ndarray as _nd
from ndgrad.core.critical import import_late as _import_late
from ndgrad.symbol import _internal as _internal
from ndgrad.symbol import contrib, image, linalg, op, random, sparse
from ndgrad.symbol.arithmetic import *
from ndgrad.symbol.creation import *
from ndgrad.symbol.namespaces import mirror as _mirror
from ndgrad.symbol.symbol import Symbol

__all__ = ["Symbol", "contrib", "image", "linalg", "op", "random", "sparse"]
_find_operator = _mirror(globals(), _nd, "")
_NUMPY = {"np": "numpy", "numpy": "numpy", "npx": "numpy_extension"}


def __getattr__(name: str) -> _Any:
    """`F.np` and `F.npx`, which load on first use, and operators that were registered later."""
    if name in _NUMPY:
        return _import_late(f"{__name__}.{_NUMPY[name]}")
    return _find_operator(name)
