"""The layers that MXNet keeps under `gluon.contrib`."""

from ndgrad.gluon.contrib import nn
from ndgrad.migration import explain_absent_parts

__all__ = ["nn"]

explain_absent_parts(__name__)
