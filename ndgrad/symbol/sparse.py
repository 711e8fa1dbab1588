"""`sym.sparse`: the operators of `nd.sparse`."""

from ndgrad import sparse as _arrays
from ndgrad.symbol.namespaces import mirror

__getattr__ = mirror(globals(), _arrays, "_sparse_")
