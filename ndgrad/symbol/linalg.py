"""`sym.linalg`: the operators `sym.linalg_*`, without the prefix."""

from ndgrad.ndarray import linalg as _arrays
from ndgrad.symbol.namespaces import mirror

__getattr__ = mirror(globals(), _arrays, "_linalg_")
