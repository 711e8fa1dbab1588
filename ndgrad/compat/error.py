"""`mxnet.error`."""

from ndgrad.core.errors import MXNetError

__all__ = ["InternalError", "MXNetError"]


class InternalError(MXNetError):
    """What MXNet raised for a fault of its own. Programs catch it; ndgrad does not raise it."""
