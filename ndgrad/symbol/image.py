"""`sym.image`: the operators of `nd.image`."""

from ndgrad.symbol.namespaces import mirror

__getattr__ = mirror(globals(), None, "_image_")
