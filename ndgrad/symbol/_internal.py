"""MXNet's operators whose names start with an underscore."""

from ndgrad.symbol.namespaces import mirror

__getattr__ = mirror(globals(), None, "", private=True)
