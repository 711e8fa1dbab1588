"""The layers that MXNet keeps under `gluon.contrib`."""

from ndgrad.gluon.contrib import nn

__all__ = ["nn"]
