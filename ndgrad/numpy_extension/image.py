"""`mx.npx.image`: the image operators, and all of `mx.image`."""

from ndgrad.core.critical import import_late as _import_late
from ndgrad.ndarray import image as _operators
from ndgrad.ndarray.image import *  # noqa: F403

_tools = _import_late("ndgrad.image")  # which comes later in the order of imports
globals().update({name: getattr(_tools, name) for name in _tools.__all__ if name not in globals()})
__all__ = sorted({*_operators.__all__, *_tools.__all__})
