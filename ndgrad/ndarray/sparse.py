"""`nd.sparse`: the package `ndgrad.sparse`, where MXNet has it."""

from ndgrad.sparse import *  # noqa: F403
from ndgrad.sparse import __all__ as __all__
