"""`MXNetError`, where MXNet has it."""

from ndgrad.core.errors import MXNetError

__all__ = ["MXNetError"]
