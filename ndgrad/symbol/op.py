"""`sym.op`: the operators alone, without the other functions of `sym`."""

from ndgrad.symbol.namespaces import mirror

__getattr__ = mirror(globals(), None, "")
